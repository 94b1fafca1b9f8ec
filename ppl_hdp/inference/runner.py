"""Running several chains at once, with progress, checkpoints and a clean stop."""

import copy
import math
import pkgutil
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.backends import JAX_CHAIN_PATH, has_gpu
from ppl_hdp.inference.cluster import get_worker_memory_limit, get_worker_threads, run_segments, should_shard
from ppl_hdp.inference.draws import ChainDraws
from ppl_hdp.inference.memory import check_memory, estimate_memory
from ppl_hdp.inference.protocols import Chain, ChainFactory, ProgressCallback, ignore_progress
from ppl_hdp.inference.recording import keep_snapshot
from ppl_hdp.inference.samplers import SAMPLERS
from ppl_hdp.inference.settings import Settings, estimate_sweep_cost
from ppl_hdp.models.admixtures import AdmixtureModel
from ppl_hdp.numerics.threads import Parallel, build_parallel_map, resolve_thread_count, serial

if TYPE_CHECKING:
    from distributed import Client

_ROUND_SECONDS = 2.0
_POLL_SECONDS = 0.1
_MAX_SHARDS = 8  # the most term groups that a token chain has
_MIN_TOKENS_PER_THREAD = 2000  # with less work, threads only contend for the GIL
_TYPICAL_WARMUP_SWEEPS = 150  # for the progress bar


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with the draws so far."""

    def __init__(self, chains: list[ChainDraws]) -> None:
        super().__init__()
        self.chains = chains


class _WarmupCancelled(Exception):
    pass


class _Checkpointer:
    """Passes the chains to `save`, if there is one, at most once in `interval` seconds."""

    def __init__(self, save: Callable[[list[ChainDraws]], None] | None, interval: float) -> None:
        self.save = save
        self.interval = interval if save else math.inf
        self.last_saved = time.monotonic()

    def save_if_due(self, export_chains: Callable[[], list[ChainDraws]]) -> None:
        if self.save and time.monotonic() - self.last_saved >= self.interval:
            self.save(export_chains())
            self.last_saved = time.monotonic()


class _ChainTask:
    """One chain and its draws. It can stop between any two sweeps of the warm-up, or any two kept draws.

    Until `is_ready`, the chain's own thread keeps the latest resumable state in `draws.state`.
    """

    def __init__(
        self,
        build_chain: Callable[[], Chain],
        settings: Settings,
        draws: ChainDraws,
        stop: threading.Event,
        export_interval: float,
    ) -> None:
        self.build_chain = build_chain
        self.settings = settings
        self.draws = draws.copy()
        self.stop = stop
        self.export_interval = export_interval
        self.last_exported = time.monotonic()
        self.warmup_fraction = float(draws.is_warmed_up)
        self.is_ready = False

    def start(self) -> None:
        if self.stop.is_set():
            return
        self.chain = self.build_chain()
        if self.draws.is_warmed_up:
            self.chain.restore_state(self.draws.state)
        elif self.draws.state:
            self.draws.warmup += self.chain.resume_warmup(self.draws.state, self._on_warmup_progress)
        else:
            self.draws.warmup += self.chain.warm_up(self._on_warmup_progress)
        self.warmup_fraction = 1.0
        self.is_ready = True

    def _on_warmup_progress(self, fraction: float) -> None:
        self.warmup_fraction = max(self.warmup_fraction, min(fraction, 1.0))
        is_stopping = self.stop.is_set()
        if is_stopping or time.monotonic() - self.last_exported >= self.export_interval:
            self.draws.state = copy.deepcopy(self.chain.export_warmup_state()) or self.draws.state
            self.last_exported = time.monotonic()
        if is_stopping:
            raise _WarmupCancelled

    def advance(self, draw_count: int) -> None:
        self.draws.state = {}  # superseded by the chain's own
        while len(self.draws) < draw_count and not self.stop.is_set():
            for _ in range(self.settings.thin):
                self.chain.step()
            self.chain.record_draw(self.draws)
            keep_snapshot(self.draws, self.chain.take_snapshot, self.settings.draws or 0)

    def export_draws(self, copy_state: bool) -> ChainDraws:
        """Safe while `start` runs on another thread, but not while `advance` does."""
        if not self.is_ready:
            return self.draws.copy()
        state = self.chain.export_state()
        return replace(self.draws.copy(), state=copy.deepcopy(state) if copy_state else state)


def build_chain_factory(
    model: AdmixtureModel,
    counts: sp.csr_matrix,
    settings: Settings,
    parallel: Parallel = serial,
    cluster: Client | None = None,
) -> ChainFactory:
    """Import the sampler that `settings` names, and return the function from a seed to one of its chains."""
    uses_jax = settings.backend == "jax" and (not settings.on_gpu or has_gpu())
    path = JAX_CHAIN_PATH if uses_jax else SAMPLERS[settings.sampler].chain_path
    if model.is_informed:
        path = str(SAMPLERS[settings.sampler].informed_chain_path)
    chain_class: type[Chain] = pkgutil.resolve_name(path)
    return chain_class.build_factory(model, counts, settings, parallel, cluster)


def check_run_memory(
    model: AdmixtureModel, counts: sp.csr_matrix, settings: Settings, cluster: Client | None = None
) -> None:
    """Raise a ValueError if the run does not fit in this process, or in the workers of `cluster`."""
    sampler = SAMPLERS[settings.sampler]
    size = estimate_memory(model, counts, sampler, settings.draws or 0)
    chain_bytes = size.draws + size.state + size.workspace + size.tables
    advice = "use fewer chains, draws, topics or terms" + (
        ', or sampler="cells"' if sampler.visits_tokens else ""
    )
    if cluster is None:
        check_memory(size.shared + settings.chains * chain_bytes, advice)
        return
    threads = get_worker_threads(cluster)
    client_bytes = settings.chains * (size.draws + size.state)
    if should_shard(settings, cluster):
        client_bytes += size.shared
        token_bytes = (size.shared + size.state + size.workspace) / min(len(threads), _MAX_SHARDS)
        worker_bytes = settings.chains * (token_bytes + size.tables)
    else:
        concurrent_chains = min(max(threads), math.ceil(settings.chains / len(threads)))
        worker_bytes = concurrent_chains * (size.shared + chain_bytes)
    check_memory(client_bytes, advice)
    check_memory(worker_bytes, advice, get_worker_memory_limit(cluster))


def run_chains(
    model: AdmixtureModel,
    counts: sp.csr_matrix,
    settings: Settings,
    *,
    previous: list[ChainDraws] | None = None,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
    checkpoint: Callable[[list[ChainDraws]], None] | None = None,
    checkpoint_seconds: float = 30.0,
    cluster: Client | None = None,
) -> list[ChainDraws]:
    """Run until every chain has `settings.draws` draws, continuing from `previous` as if never stopped."""
    check_run_memory(model, counts, settings, cluster)
    chains = list(previous or [ChainDraws() for _ in range(settings.chains)])
    draw_count = settings.draws or 0
    on_progress = progress or ignore_progress
    checkpointer = _Checkpointer(checkpoint, checkpoint_seconds)
    if cluster is None or should_shard(settings, cluster):
        indexed = dict(enumerate(chains))
        return _run_locally(
            model, settings, counts, indexed, draw_count, threads, on_progress, checkpointer, cluster
        )
    try:
        for _ in run_segments(cluster, partial(_run_locally, model, settings), counts, chains, draw_count):
            checkpointer.save_if_due(chains.copy)
            on_progress(sum(min(len(chain), draw_count) for chain in chains) / (len(chains) * draw_count))
    except KeyboardInterrupt:
        raise Interrupted(chains) from None
    return chains


def _derive_seed(settings: Settings, index: int, draws: ChainDraws) -> np.random.SeedSequence:
    """A restarted chain has sweeps behind it, and their number gives it a new random stream."""
    is_restarted = draws.warmup and not draws.is_warmed_up
    return np.random.SeedSequence(
        settings.seed, spawn_key=(index, draws.warmup) if is_restarted else (index,)
    )


def _run_locally(
    model: AdmixtureModel,
    settings: Settings,
    counts: sp.csr_matrix,
    chains: dict[int, ChainDraws],
    draw_count: int,
    threads: int | None,
    on_progress: ProgressCallback = ignore_progress,
    checkpointer: _Checkpointer | None = None,
    cluster: Client | None = None,
) -> list[ChainDraws]:
    """The chains advance in rounds on a pool. This thread only polls, so Ctrl-C never interrupts a sweep."""
    threads = min(resolve_thread_count(threads), 1 + estimate_sweep_cost(counts) // _MIN_TOKENS_PER_THREAD)
    checkpointer = checkpointer or _Checkpointer(None, _ROUND_SECONDS)
    round_seconds = min(_ROUND_SECONDS, checkpointer.interval)
    stop = threading.Event()
    warmup_sweeps = _TYPICAL_WARMUP_SWEEPS if settings.warmup is None else settings.warmup
    if all(draws.is_warmed_up for draws in chains.values()):
        warmup_sweeps = 0
    first_draw = min(map(len, chains.values()))
    total_sweeps = max(warmup_sweeps + (draw_count - first_draw) * settings.thin, 1)

    with ThreadPoolExecutor(threads, "ppl_hdp") as pool:
        factory = build_chain_factory(model, counts, settings, build_parallel_map(pool, threads), cluster)
        tasks = [
            _ChainTask(
                partial(factory, _derive_seed(settings, index, draws)),
                settings,
                draws,
                stop,
                checkpointer.interval,
            )
            for index, draws in chains.items()
        ]

        def export_chains(copy_state: bool = True) -> list[ChainDraws]:
            return [task.export_draws(copy_state) for task in tasks]

        def run_tasks(method: Callable[[_ChainTask], None], checkpoint_meanwhile: bool = False) -> None:
            pending = {pool.submit(method, task) for task in tasks}
            while pending:
                finished, pending = wait(pending, _POLL_SECONDS, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                sweep_count = sum(
                    task.warmup_fraction * warmup_sweeps + (len(task.draws) - first_draw) * settings.thin
                    for task in tasks
                )
                on_progress(sweep_count / len(tasks) / total_sweeps)
                if checkpoint_meanwhile and any(task.is_ready or task.draws.state for task in tasks):
                    checkpointer.save_if_due(export_chains)

        try:
            run_tasks(_ChainTask.start, checkpoint_meanwhile=True)
            batch_size = 1
            while (shortest := min(len(task.draws) for task in tasks)) < draw_count:
                started = time.monotonic()
                run_tasks(partial(_ChainTask.advance, draw_count=min(shortest + batch_size, draw_count)))
                growth = min(round_seconds / (time.monotonic() - started + 1e-4), 10)
                batch_size = max(1, int(batch_size * growth))
                checkpointer.save_if_due(export_chains)
        except BaseException as error:
            stop.set()
            # Queued behind the chains' own tasks, these finish only once every thread is free.
            barrier = threading.Barrier(threads)
            wait([pool.submit(barrier.wait) for _ in range(threads)])
            if isinstance(error, KeyboardInterrupt):
                raise Interrupted(export_chains(copy_state=False)) from None
            raise
        return export_chains(copy_state=False)
