"""Output paths: checked and locked before the work starts, and written as far as possible after it."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ppl_hdp.cli import printing

if TYPE_CHECKING:
    from ppl_hdp.results.storage.checkpoint import Checkpoint

_SUFFIXES = {
    "--report": (".html", ".htm"),
    "--save": (".nc",),
    "--plot": (".pdf", ".png", ".svg"),
    "--prefix": (".q", ".p"),
}

# The state of the running command.
_cleanups = ExitStack()
_locks: dict[Path, Checkpoint] = {}
failed_paths: list[Path] = []


@contextmanager
def track_outputs() -> Iterator[None]:
    """Hold a command's locks until it ends."""
    _locks.clear()
    failed_paths.clear()
    with _cleanups:
        yield


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[Path | None], overwrite: bool) -> None:
    """Lock the paths, given by their options, and refuse any that could not or must not be written."""
    taken = {path.resolve(): "an input" for path in inputs if path}
    for option, path in outputs.items():
        if path is None:
            continue
        suffixes = _SUFFIXES.get(option, (".csv", ".tsv", ".json"))
        if path.resolve() in taken:
            raise ValueError(f"{option} {path} is also {taken[path.resolve()]}; give another name")
        if path.is_dir():
            raise ValueError(f"{option} {path} is a directory; give the name of a file")
        if path.suffix.lower() not in suffixes:
            raise ValueError(f"{option} {path}: the name must end in {' or '.join(suffixes)}")
        check_directory(path.resolve().parent, option)
        lock_output(path)
        if path.exists() and not overwrite:
            hint = " (ppl-hdp resume continues a saved fit)" if option == "--save" else ""
            raise ValueError(f"{path} exists; give {option} another name, or add --overwrite{hint}")
        taken[path.resolve()] = f"given to {option}"


def check_directory(directory: Path, option: str) -> None:
    if not directory.is_dir():
        raise ValueError(
            f"the directory {directory} does not exist; create it, or give {option} another path"
        )
    if not os.access(directory, os.W_OK | os.X_OK):
        raise ValueError(f"the directory {directory} is not writable; give {option} a path elsewhere")


def lock_output(path: Path) -> Checkpoint:
    """Lock `path` until the command ends. Given as `checkpoint=`, the result re-enters that lock."""
    from ppl_hdp.results.storage.checkpoint import Checkpoint

    if path not in _locks:
        _locks[path] = _cleanups.enter_context(Checkpoint(path))
    return _locks[path]


def reserve_path(stem: str, suffix: str) -> Path:
    """Create the first of STEM.SUFFIX, STEM-2.SUFFIX, ... that neither exists nor is locked."""
    check_directory(Path(stem).absolute().parent, "the output")
    for number in itertools.count(1):
        path = Path(f"{stem}-{number}{suffix}" if number > 1 else stem + suffix)
        with suppress(FileExistsError, ValueError):
            if not path.exists():
                lock = lock_output(path)
                path.touch(exist_ok=False)
                break
    _cleanups.callback(lambda: path.unlink(missing_ok=True) if lock.is_empty else None)
    return path


def write_output(path: Path | None, write: Callable[[Path], object]) -> None:
    """Call `write(path)`, if there is a path. A failure sets the exit status, but the command continues."""
    if path is None:
        return
    try:
        write(path)
    except OSError as error:
        record_failure(path, error)
    else:
        printing.print_note(f"Wrote {path}")


def record_failure(path: Path, error: Exception) -> None:
    printing.print_note(f"error: could not write {path}: {getattr(error, 'strerror', None) or error}")
    failed_paths.append(path)


def get_dataset_name(path: Path) -> str:
    """The name of a data set: that of its file or directory, without suffixes."""
    name = path.resolve().name
    return name if path.is_dir() else Path(name.removesuffix(".gz")).stem
