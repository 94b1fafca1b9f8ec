"""One pool of threads that runs both whole chains and the tiles of a sweep. Kernels release the GIL."""

import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Protocol

from ppl_hdp.checks import validate_integer


class Parallel(Protocol):
    """A map that returns its results in the order of `items`."""

    def __call__[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item], /
    ) -> list[Result]: ...


def serial[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [function(item) for item in items]


def resolve_thread_count(threads: int | None) -> int:
    """The validated `threads` or, for None, the number of cores that this process may use."""
    if threads is None:
        return os.process_cpu_count() or 1
    return validate_integer("threads", threads)


@contextmanager
def open_parallel_map(threads: int | None) -> Iterator[Parallel]:
    """A parallel map over a pool of `threads` threads (None: every core), shut down on exit."""
    thread_count = resolve_thread_count(threads)
    with ThreadPoolExecutor(thread_count, "ppl_hdp") as pool:
        yield build_parallel_map(pool, thread_count)


def create_parallel_map(threads: int | None) -> Parallel:
    """For a long-lived owner: the pool's threads exit when the map is garbage collected."""
    thread_count = resolve_thread_count(threads)
    return build_parallel_map(ThreadPoolExecutor(thread_count, "ppl_hdp"), thread_count)


def build_parallel_map(pool: ThreadPoolExecutor, threads: int) -> Parallel:
    """A map in which the calling thread also processes items, so that nesting cannot deadlock."""

    def map_items[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        results: list[Any] = [None] * len(items)
        pending = iter(range(len(items)))

        def process_pending() -> None:
            for index in pending:
                results[index] = function(items[index])

        # A cancelled task stays queued until a thread is free, so it must not keep the results alive.
        task = weakref.proxy(process_pending)
        futures = [pool.submit(task) for _ in range(min(threads, len(items)) - 1)]
        process_pending()
        for future in futures:
            if not future.cancel():
                future.result()
        return results

    return map_items if threads > 1 else serial
