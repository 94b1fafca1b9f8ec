"""The decorators behind every Numba function, and the only use of Numba's private options and cache.

If a release of Numba drops one of them, kernels still run: without that option, or without a disk cache.
"""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_REORDERED = {"reassoc", "contract"}


def compile_cached[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls: cached on disk, and free of the GIL."""
    return _cached(function)


def compile_cached_loop[Function: Callable[..., Any]](function: Function) -> Function:
    """As `compile_cached`, without allocation: array views then need no atomic reference count."""
    return _cached(function, _nrt=False)


def compile_cached_reduction[Function: Callable[..., Any]](function: Function) -> Function:
    """A `compile_cached` whose sums may be reordered, and so vectorised."""
    return _cached(function, fastmath=_REORDERED)


def compile_inline_allocating[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline a function that may allocate. Only compiled code can call it."""
    return cast(Function, _compile(forceinline=True, no_cpython_wrapper=True)(function))


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline a function that allocates nothing and may fuse its multiplications and additions."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False, "fastmath": {"contract"}}
    return cast(Function, _compile(**options)(function))


def compile_reduction[Function: Callable[..., Any]](function: Function) -> Function:
    """A `compile_internal` that allocates nothing, and whose sums may be reordered and so vectorised."""
    return cast(Function, _compile(no_cpython_wrapper=True, _nrt=False, fastmath=_REORDERED)(function))


def compile_inline_reduction[Function: Callable[..., Any]](function: Function) -> Function:
    """A `compile_reduction` that is always inlined, and may ignore the sign of zero."""
    options = {"forceinline": True, "_nrt": False, "fastmath": _REORDERED | {"nsz"}}
    return cast(Function, _compile(no_cpython_wrapper=True, **options)(function))


def compile_internal[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only compiled code calls, and that is not worth inlining."""
    return cast(Function, _compile(no_cpython_wrapper=True)(function))


def _compile(**options: Any) -> Any:
    options |= {"nogil": True, "no_cfunc_wrapper": True}
    supported = getattr(numba.core.cpu, "CPUTargetOptions", None)
    return numba.njit(
        error_model="numpy", **{key: options[key] for key in options if hasattr(supported, key)}
    )


def _cached[Function: Callable[..., Any]](function: Function, **options: object) -> Function:
    dispatcher = _compile(**options)(function)
    with suppress(ImportError, AttributeError, TypeError):
        dispatcher._cache = _define_cache_factory()(function)
    return cast(Function, dispatcher)


@cache
def _define_cache_factory() -> Callable[[Callable[..., Any]], object]:
    """Raises ImportError or AttributeError if one of the private names is gone."""
    from numba.core.caching import FunctionCache, NullCache
    from numba.core.runtime import rtsys

    compute_key = FunctionCache._index_key
    load_compiled = FunctionCache._load_overload
    initialize_runtime = rtsys.initialize

    class PackageCache(FunctionCache):
        """Numba's own key would miss an edit to a function called from another file."""

        def _index_key(self, *arguments: object) -> object:
            return compute_key(self, *arguments), _hash_package()

        def load_overload(self, sig: object, target_context: object) -> object:
            # Numba's own method first imports its whole compiler, which takes a third of a second.
            with suppress(OSError, TypeError):
                initialize_runtime(target_context)
                if (compiled := load_compiled(self, sig, target_context)) is not None:
                    return compiled
            _print_once("compiling kernels for this machine; later runs reuse them.")
            return None

        def save_overload(self, *arguments: object) -> None:
            with suppress(OSError):  # a full disk costs only a later compilation
                super().save_overload(*arguments)

    class UnwritableCache(NullCache):
        def load_overload(self, sig: object, target_context: object) -> None:
            _print_once("compiling kernels; set NUMBA_CACHE_DIR to a writable directory to reuse them.")

    def create_cache(function: Callable[..., Any]) -> object:
        try:
            return PackageCache(function)
        except RuntimeError:  # neither the installation nor the user's cache directory is writable
            return UnwritableCache()

    return create_cache


@cache
def _hash_package() -> str:
    """Any module can supply a kernel with a function or a constant, so all of them are hashed."""
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE_DIRECTORY.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


@cache
def _print_once(message: str) -> None:
    print(f"ppl_hdp: {message}", file=sys.stderr)
