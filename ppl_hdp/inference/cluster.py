"""Whole chains on the workers of a Dask cluster, in segments, so that a lost worker costs one segment.

Inputs travel inside tasks, which the scheduler keeps and can run again. Scattered data would be lost with the
last worker that holds it, and the scheduler drops idle replicas within seconds.
"""

import copy
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import scipy.sparse as sp

from ppl_hdp.inference.draws import ChainDraws
from ppl_hdp.inference.memory import MemoryLimit, get_memory_limit
from ppl_hdp.inference.samplers import SAMPLERS
from ppl_hdp.inference.settings import Settings

if TYPE_CHECKING:
    from distributed import Client, Future

_SEGMENT_COUNT = 4  # after the warm-up, which is a segment of its own

# Takes the counts, and by keyword: chains (by index), draw_count (to reach) and threads.
type SegmentRunner = Callable[..., list[ChainDraws]]


def get_worker_threads(client: Client) -> list[int]:
    if not hasattr(client, "nthreads"):
        raise ValueError(f"cluster must be a dask.distributed.Client, not {client!r}")
    if not (threads := list(client.nthreads().values())):
        raise ValueError("the Dask cluster has no workers")
    return threads


def should_shard(settings: Settings, client: Client) -> bool:
    """Whether to divide each chain's documents among the workers, rather than give each worker a chain."""
    is_shardable = SAMPLERS[settings.sampler].shardable and settings.backend != "jax"
    return is_shardable and settings.chains < len(get_worker_threads(client))


def get_worker_memory_limit(client: Client) -> MemoryLimit:
    """That of the smallest worker, since a task may run on any."""
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    byte_counts = [worker["memory_limit"] for worker in workers if worker["memory_limit"]]
    byte_counts += (limit.byte_count for limit in client.run(get_memory_limit, on_error="ignore").values())
    return MemoryLimit(min(byte_counts, default=2**63), "the smallest Dask worker's limit")


def run_segments(
    client: Client, run: SegmentRunner, counts: sp.csr_matrix, chains: list[ChainDraws], draw_count: int
) -> Iterator[None]:
    """Advance `chains` in place to `draw_count` draws, and yield after each chain's segment."""
    import dask
    from distributed import as_completed

    worker_threads = get_worker_threads(client)
    threads = max(min(worker_threads) * len(worker_threads) // len(chains), 1)

    def submit_task(function: Callable[..., object], *arguments: object) -> Future:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": 2**63}):
            return client.submit(function, *arguments, pure=False)

    def submit_segment(index: int) -> None:
        chain = chains[index]
        if len(chain) < draw_count:
            length = math.ceil(draw_count / _SEGMENT_COUNT) if chain.is_warmed_up else 0
            end = min(len(chain) + length, draw_count)
            segment = partial(run, chains={index: chain}, draw_count=end, threads=threads)
            future = submit_task(segment, shared_counts)
            indices[future] = index
            pending.add(future)

    shared_counts = submit_task(copy.copy, counts)
    indices: dict[Future, int] = {}
    pending = as_completed()
    try:
        for index in range(len(chains)):
            submit_segment(index)
        for future in pending:
            index = indices.pop(future)
            (chains[index],) = future.result()
            submit_segment(index)
            yield
    finally:
        client.cancel([shared_counts, *indices])
