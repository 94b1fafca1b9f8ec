"""A Choquet fit whose documents share a learnt prior or a dispersion. It advances and resumes by draws."""

import time
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ppl_hdp.data.corpus import Corpus
from ppl_hdp.diagnostics.choquet_verdict import find_slow_mixing
from ppl_hdp.inference.choquet.joint import JointChain, JointSampler, JointState, draw_prior_weights
from ppl_hdp.inference.settings import Settings
from ppl_hdp.models.choquet import Choquet
from ppl_hdp.models.priors import LOG_DISPERSION_BOUNDS, is_fixed
from ppl_hdp.numerics.randomness import create_rng_state
from ppl_hdp.numerics.threads import Parallel, open_parallel_map
from ppl_hdp.results.choquet.run import ChoquetRun, check_draw_memory, resolve_settings
from ppl_hdp.results.progress import Progress, ProgressCallback, show_progress
from ppl_hdp.results.storage.checkpoint import Checkpoint
from ppl_hdp.results.storage.groups import Group
from ppl_hdp.results.storage.netcdf import SavedFile

type Draws = dict[str, np.ndarray]  # each by chain and draw; the keys are part of the saved format

_BLOCK_NANOSECONDS = 5e8  # of a chain, between two progress updates, checkpoints or interrupts
_MAX_BLOCK_DRAWS = 250
_DISPERSION_INTERVAL = 4  # sweeps; an update costs about as much as one
_MAX_STAGES = 12
# A stage may take this long, or this many times as long as the first.
_AFFORDABLE_NANOSECONDS = 1.2e11
_AFFORDABLE_FACTOR = 4
_MAX_THIN_FACTOR = 8
_MAX_REFINEMENTS = 5  # in a row; if they fail, the shared prior is what mixes slowly
_MAX_REFINED_FRACTION = 0.5  # of the cost
_DIMENSIONS = {
    "weights": ("document", "component"),
    "total_exposure": ("document",),
    "prevalence": ("component",),
    "rate": ("component",),
    "mean_prevalence": (),
    "dispersion": (),
    "dispersion_spread": (),
    "dispersion_scores": ("term",),
}


class Schedule(NamedTuple):
    """How far a fit with the default number of draws has raised its effort where the chains mix slowly."""

    is_adapting: bool
    stage: int = 0
    thin_factor: int = 1
    refinement_count: int = 0  # since `thin_factor` last changed


@dataclass(frozen=True, eq=False)
class JointChoquetRun(ChoquetRun):
    """`weights` holds the first draws of all documents, and `shared` the other variables of those draws."""

    shared: Draws
    round_counts: np.ndarray  # of a sweep, for each document that is not empty
    schedule: Schedule

    @classmethod
    def create(cls, model: Choquet, corpus: Corpus, settings: Settings) -> JointChoquetRun:
        schedule = Schedule(is_adapting=settings.draws is None)
        settings = resolve_settings(settings, model, len(corpus))
        check_draw_memory(model, len(corpus), settings.chains * (settings.draws or 0))
        sizes = {"document": len(corpus), "component": len(model.vertices), "term": corpus.shape[1]}
        names = [
            "total_exposure",
            *["dispersion", "dispersion_spread", "dispersion_scores"] * model.is_overdispersed,
        ]
        names += ["prevalence", "rate", "mean_prevalence"] * model.is_learnt
        shared = {
            name: np.empty((settings.chains, 0, *(sizes[dim] for dim in _DIMENSIONS[name]))) for name in names
        }
        weights = np.empty((settings.chains, 0, len(corpus), len(model.vertices)), np.float32)
        round_counts = np.ones(np.count_nonzero(corpus.lengths), np.int64)
        diverging = np.zeros((settings.chains, 0), bool)
        return cls(model, corpus, settings, weights, diverging, 0.0, shared, round_counts, schedule)

    @classmethod
    def from_saved(cls, saved: SavedFile) -> JointChoquetRun:
        arrays = saved.groups["posterior"].arrays
        return cls(
            **vars(ChoquetRun.from_saved(saved)),
            shared={name: arrays[name] for name in _DIMENSIONS if name in arrays and name != "weights"},
            round_counts=saved.groups["model"].arrays["round_counts"].astype(np.int64),
            schedule=Schedule(*saved.header["schedule"]),
        )

    @property
    def complete(self) -> bool:
        return self.weights.shape[1] == self.settings.draws and not self.schedule.is_adapting

    def compute_dispersions(self) -> np.ndarray:
        """(chain, draw, term), of an overdispersed model."""
        spreads = self.shared["dispersion_spread"][..., None] * self.shared["dispersion_scores"]
        return np.exp(np.clip(np.log(self.shared["dispersion"][..., None]) + spreads, *LOG_DISPERSION_BOUNDS))

    def describe_progress(self) -> str:
        return f"{self.weights.shape[1]:,} of {self.settings.draws:,} draws a chain"

    def advance(
        self, threads: int | None, progress: Progress, checkpoint: Checkpoint | None = None
    ) -> JointChoquetRun:
        """Sample the remaining draws. With a `checkpoint`, Ctrl-C returns those that are finished."""
        start_time = time.perf_counter()
        run = self
        self.write_first_checkpoint(checkpoint)

        def record(updated: JointChoquetRun, force: bool = False) -> JointChoquetRun:
            updated = replace(updated, seconds=self.seconds + time.perf_counter() - start_time)
            if checkpoint is not None:
                checkpoint.write(updated.save, force=force)
            return updated

        try:
            with open_parallel_map(threads) as parallel:
                while not run.complete:
                    title = "Sampling weights" + " further" * bool(run.schedule.stage)
                    with show_progress(title, progress) as on_progress:
                        draws = run._allocate_draws()
                        target = self.settings.draws or 0
                        while (done := run.weights.shape[1]) < target:
                            block = range(done, min(done + run._count_block_draws(self._sampler), target))
                            parallel(partial(run._sample_block, self._sampler, draws, block), self._chains)
                            run = record(run._with_draws(draws, block.stop))
                            on_progress(block.stop / target)
                        if run.schedule.is_adapting:
                            run = record(run._adapt(self._sampler, parallel, on_progress))
        except KeyboardInterrupt:
            if checkpoint is None or not run.weights.size:
                raise
        return record(run, force=True)

    def extend(self, draws: int, threads: int | None, progress: Progress) -> JointChoquetRun:
        """`advance` then samples the added draws."""
        total = self.weights.shape[1] + draws
        check_draw_memory(self.model, len(self.corpus), self.settings.chains * (2 * total - draws))
        return replace(self, settings=replace(self.settings, draws=total))

    def build_draw_groups(self) -> dict[str, Group]:
        groups = super().build_draw_groups()
        group = groups["posterior"]
        dims = {name: ("chain", "draw", *_DIMENSIONS[name]) for name in ("weights", *self.shared)}
        return groups | {"posterior": Group(group.arrays | self.shared, dims, group.attrs)}

    def pack(self) -> SavedFile:
        kind, header, groups = super().pack()
        model = Group({**groups["model"].arrays, "round_counts": self.round_counts})
        return SavedFile(kind, header | {"schedule": list(self.schedule)}, groups | {"model": model})

    @cached_property
    def _sampler(self) -> JointSampler:
        return JointSampler(self.model, self.corpus.counts[self._rows]).tune()

    @cached_property
    def _rows(self) -> np.ndarray:
        return np.flatnonzero(self.corpus.lengths)

    @property
    def _chains(self) -> range:
        return range(self.settings.chains)

    @property
    def _thin(self) -> int:
        return self.settings.thin * self.schedule.thin_factor

    def _count_block_draws(self, sampler: JointSampler) -> int:
        cost = self._thin * self.round_counts @ sampler.estimate_round_costs()
        return int(np.clip(_BLOCK_NANOSECONDS / cost, 1, _MAX_BLOCK_DRAWS))

    def _allocate_draws(self) -> Draws:
        """Copies that have the final number of draws."""
        draws = {"weights": self.weights, **self.shared}
        for name, values in draws.items():
            if missing := (self.settings.draws or 0) - values.shape[1]:
                draws[name] = np.pad(values, [(0, 0), (0, missing), *[(0, 0)] * (values.ndim - 2)])
        return draws

    def _with_draws(self, draws: Draws, count: int) -> JointChoquetRun:
        shared = {name: draws[name][:, :count] for name in self.shared}
        diverging = np.zeros((self.settings.chains, count), bool)
        return replace(self, weights=draws["weights"][:, :count], shared=shared, diverging=diverging)

    def _create_chain(self, sampler: JointSampler, *key: int) -> JointChain:
        seed = np.random.SeedSequence(self.settings.seed, spawn_key=(self.schedule.stage, *key))
        return JointChain(sampler, create_rng_state(seed))

    def _sample_block(self, sampler: JointSampler, draws: Draws, block: range, index: int) -> None:
        """A block starts from the stored draw before it, so that stopping there changes no draw."""
        chain = self._create_chain(sampler, index, block.start)
        if block.start:
            state = self._load_state(draws, index, block.start - 1, chain)
        else:
            state = sampler.start_chain(chain)
            warmup = self.settings.warmup or 0
            for sweep in range(warmup):
                state = chain.sweep(state, self.round_counts, is_wide=sweep < warmup / 3)
                if sweep % 2:
                    chain.update_dispersions(state)
        for draw in block:
            for sweep in range(draw * self._thin, (draw + 1) * self._thin):
                state = chain.sweep(state, self.round_counts)
                if sweep % _DISPERSION_INTERVAL == 0:
                    chain.update_dispersions(state)
            self._store_state(draws, index, draw, chain, state)

    def _load_state(self, draws: Draws, index: int, draw: int, chain: JointChain) -> JointState:
        values = {name: each[index, draw] for name, each in draws.items()}
        if self.model.is_overdispersed:
            scalars = values["dispersion"], values["dispersion_spread"]
            chain.dispersions.restore_values(np.append(scalars, values["dispersion_scores"]))
        return JointState(
            values["weights"][self._rows] * values["total_exposure"][self._rows, None],
            np.array(values.get("rate", ())),
            float(values.get("mean_prevalence", 0)),
        )

    def _store_state(self, draws: Draws, index: int, draw: int, chain: JointChain, state: JointState) -> None:
        totals = state.exposures.sum(1)
        weights = draws["weights"][index, draw]
        weights[self._rows] = state.exposures / totals[:, None]
        draws["total_exposure"][index, draw, self._rows] = totals
        if self.model.is_overdispersed:
            draws["dispersion"][index, draw] = chain.dispersions.median.value
            draws["dispersion_spread"][index, draw] = chain.dispersions.spread * (
                not is_fixed(self.model.dispersion)
            )
            draws["dispersion_scores"][index, draw] = chain.dispersions.scores
        if self.model.is_learnt:
            draws["prevalence"][index, draw] = chain.draw_prevalences(state)
            draws["rate"][index, draw] = state.rates
            draws["mean_prevalence"][index, draw] = state.mean_prevalence
        if empty_count := len(weights) - len(totals):
            weights[self.corpus.lengths == 0] = (
                draw_prior_weights(chain.rng, draws["prevalence"][index, draw], state.rates, empty_count)
                if self.model.is_learnt
                else chain.rng.dirichlet(self.model.concentration, empty_count)
            )

    def _adapt(
        self, sampler: JointSampler, parallel: Parallel, on_progress: ProgressCallback
    ) -> JointChoquetRun:
        """Where the draws are too correlated, refine the slow documents or else thin the chains further."""
        schedule = self.schedule
        stopped = replace(self, schedule=schedule._replace(is_adapting=False))
        if schedule.stage == _MAX_STAGES:
            return stopped
        has_slow_shares, is_slow = find_slow_mixing(self.weights, self.corpus.lengths)
        if not (has_slow_shares or is_slow.any()):
            return stopped
        is_slow = is_slow[self._rows]
        initial_costs = self.diverging.size * self.settings.thin * sampler.estimate_round_costs()
        costs = initial_costs * schedule.thin_factor * self.round_counts
        max_cost = max(_AFFORDABLE_NANOSECONDS, _AFFORDABLE_FACTOR * initial_costs.sum())
        run = replace(self, schedule=schedule._replace(stage=schedule.stage + 1))
        can_thin = schedule.thin_factor < _MAX_THIN_FACTOR and costs.sum() <= max_cost
        can_refine = self.model.is_learnt and 0 < 2 * costs[is_slow].sum() <= max_cost
        is_global = (
            has_slow_shares
            or costs[is_slow].sum() > _MAX_REFINED_FRACTION * costs.sum()
            or schedule.refinement_count >= _MAX_REFINEMENTS
        )
        if can_thin and (is_global or not can_refine):
            return run._double_thin()
        if can_refine and not has_slow_shares and schedule.refinement_count < _MAX_REFINEMENTS:
            return run._refine(sampler, is_slow, parallel, on_progress)
        return stopped

    def _double_thin(self) -> JointChoquetRun:
        """Keep every second draw, up to the last. `advance` then fills the other half."""
        count = self.weights.shape[1]
        draws = {name: each[:, (count - 1) % 2 :: 2] for name, each in self._allocate_draws().items()}
        schedule = self.schedule._replace(thin_factor=2 * self.schedule.thin_factor, refinement_count=0)
        return replace(self._with_draws(draws, (count + 1) // 2), schedule=schedule)

    def _refine(
        self, sampler: JointSampler, is_slow: np.ndarray, parallel: Parallel, on_progress: ProgressCallback
    ) -> JointChoquetRun:
        """Continue the slow documents from every draw. That keeps the posterior, and decorrelates them."""
        draws = {name: each.copy() for name, each in self._allocate_draws().items()}
        extra_rounds = 2 * self.round_counts * is_slow

        chains = [self._create_chain(sampler, index) for index in self._chains]

        def refine_block(block: range, index: int) -> None:
            chain = chains[index]
            for draw in block:
                state = self._load_state(draws, index, draw, chain)
                chain.update_exposures(state, self._thin * extra_rounds)
                self._store_state(draws, index, draw, chain, state)

        count = self.weights.shape[1]
        step = self._count_block_draws(sampler)
        for first in range(0, count, step):
            parallel(partial(refine_block, range(first, min(first + step, count))), self._chains)
            on_progress(first / count)
        schedule = self.schedule._replace(refinement_count=self.schedule.refinement_count + 1)
        refined = self._with_draws(draws, count)
        return replace(refined, round_counts=self.round_counts + extra_rounds, schedule=schedule)
