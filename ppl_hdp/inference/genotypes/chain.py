"""The sampler for genotypes: blocked Gibbs, and a move of the proportions with the assignments summed out.

A sweep draws theta and phi given the counts, moves each sample's theta, assigns every allele copy, and makes
the shared global updates. The assignments are never stored. So no slot of an HDP can be closed; instead
every stick with more than a millionth of a table's weight gets a slot, and the passes over the genotypes
skip the slots whose drawn proportions are too small for float32 ever to select.
"""

from dataclasses import replace
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from ppl_hdp.data.genotypes.packed import Genotypes
from ppl_hdp.inference.conditionals.global_state import GlobalState
from ppl_hdp.inference.conditionals.statistics import CountHistogram, SufficientStatistics
from ppl_hdp.inference.draws import ChainDraws, SavedState, Snapshot
from ppl_hdp.inference.genotypes.allocation import ComponentCounts, allocate_copies
from ppl_hdp.inference.genotypes.frequency_prior import FrequencyPrior, draw_frequencies
from ppl_hdp.inference.genotypes.initialization import SpectralInitializer, project_on_simplex
from ppl_hdp.inference.genotypes.likelihood import Ancestry, Likelihood
from ppl_hdp.inference.genotypes.optimizer import maximize_likelihood
from ppl_hdp.inference.genotypes.proportion_move import (
    Proportions,
    build_surrogate,
    draw_log_proportions,
    move_proportions,
)
from ppl_hdp.inference.genotypes.size_search import SizeSearch
from ppl_hdp.inference.protocols import Chain, ChainFactory, ProgressCallback, ignore_progress
from ppl_hdp.inference.recording import Recorder
from ppl_hdp.inference.settings import Settings
from ppl_hdp.models.admixtures import AdmixtureModel
from ppl_hdp.numerics.generators import MIN_CONCENTRATION
from ppl_hdp.numerics.randomness import create_rng_state, draw_key
from ppl_hdp.numerics.simd import pad_to_lanes
from ppl_hdp.numerics.threads import Parallel

if TYPE_CHECKING:
    from distributed import Client

WARMUP_SWEEPS = 100

_MAX_INITIAL_COMPONENTS = 20  # of an HDP
_START_ITERATIONS = 8
_ANCHOR_INTERVAL = 10  # warm-up sweeps
_PRIOR_UPDATE_PROBABILITY = 0.4  # in a sweep; these updates cost as much as a pass over 300 samples
_MIN_PROPORTION = 1e-10


class SharedStart:
    """A point near the maximum likelihood, which the first chain that needs it finds for all."""

    def __init__(self, model: AdmixtureModel, likelihood: Likelihood, settings: Settings) -> None:
        self.model = model
        self.likelihood = likelihood
        self.settings = settings
        self._lock = Lock()
        self._ancestry: Ancestry | None = None

    def get_ancestry(self, on_progress: ProgressCallback) -> Ancestry:
        with self._lock:
            if self._ancestry is None:
                self._ancestry = self._find_ancestry(on_progress)
            return self._ancestry

    def _find_ancestry(self, on_progress: ProgressCallback) -> Ancestry:
        """An HDP starts at the size that predicts held-out calls best."""
        rng = np.random.default_rng(self.settings.seed)
        genotypes = self.likelihood.genotypes
        limit = self.model.topic_limit
        size = self.settings.initial_topics if self.model.stick_breaking else limit
        if size is None:
            max_size = min(limit or _MAX_INITIAL_COMPONENTS, _MAX_INITIAL_COMPONENTS, genotypes.sample_count)
            fits = SizeSearch(genotypes, max_size, rng, self.likelihood.parallel).iterate_sizes(on_progress)
            return max(fits, key=lambda fit: fit.log_likelihoods.sum()).ancestry
        size = min(size, limit or size)
        start = SpectralInitializer(self.likelihood, size, rng).build_start(size)
        return maximize_likelihood(self.likelihood, start, _START_ITERATIONS).ancestry


class GenotypeChain(Chain):
    """The anchor is a fixed estimate of the parameters, near which the move's surrogate is built."""

    def __init__(self, start: SharedStart, seed: np.random.SeedSequence) -> None:
        self.start = start
        self.model = start.model
        self.likelihood = start.likelihood
        self.genotypes = start.likelihood.genotypes
        # One term and a fixed beta make the shared state's term prior a constant.
        self.state = GlobalState(
            replace(self.model, beta=1.0), self.genotypes.sample_totals, 1, create_rng_state(seed)
        )
        self.state.threshold_scale = 1e-6
        self.prior = FrequencyPrior(self.genotypes, self.model.beta)
        self.recorder = Recorder(self.state)
        self.log_likelihood = 0.0

    @classmethod
    def build_factory(
        cls,
        model: AdmixtureModel,
        counts: Genotypes,
        settings: Settings,
        parallel: Parallel,
        cluster: Client | None,
    ) -> ChainFactory:
        return partial(cls, SharedStart(model, Likelihood(counts, parallel), settings))

    def warm_up(self, on_progress: ProgressCallback = ignore_progress) -> int:
        rng = self._spawn_rng()
        self.anchor = self.start.get_ancestry(lambda fraction: on_progress(0.0))
        slots = np.arange(len(self.anchor.frequencies))
        self._allocate(self.anchor, slots, pad_to_lanes(max(len(slots), self.model.min_slot_count)))
        self.state.initialize(self.statistics)
        self.prior.concentrations = np.full(len(self.state.psi), 10.0)
        for _ in range(10):
            self._update_prior(rng, 1.0, max_step=1.0)
        self.recorder.update_ids(self.statistics)
        sweep_count = WARMUP_SWEEPS if self.start.settings.warmup is None else self.start.settings.warmup
        for sweep in range(sweep_count):
            on_progress(sweep / sweep_count)
            ancestry = self._sweep(max_step=0.3 if 2 * sweep < sweep_count else 0.0)
            if sweep % _ANCHOR_INTERVAL == 0:
                self.anchor = ancestry
        return sweep_count

    def step(self) -> None:
        self._sweep()

    def _sweep(self, max_step: float = 0.0) -> Ancestry:
        rng = self._spawn_rng()
        slot_count = len(self.state.psi)
        sample_prior = self.state.alpha.value * self.state.psi
        slots = np.flatnonzero(sample_prior)
        # Which slots move must not depend on the proportions, so psi decides.
        is_moving = sample_prior[slots] >= min(1 / self.genotypes.sample_count, sample_prior.max())
        by_sample = _take_slots(self.counts.by_sample, slots, axis=1)
        logs = draw_log_proportions(rng, by_sample + sample_prior[slots])
        is_resting = ~is_moving & (logs.max(axis=0) > np.log(_MIN_PROPORTION))
        kept = np.concatenate([np.flatnonzero(is_moving), np.flatnonzero(is_resting)])
        slots = slots[kept]
        logs = logs[:, kept]

        self.prior.redraw_empty_slots(rng, np.flatnonzero(self.statistics.topic_tokens), slot_count)
        shapes = _take_slots(self.counts.by_term, slots, axis=0) + self.prior.get_pseudo_counts(slots)
        frequencies = draw_frequencies(rng, self.genotypes, shapes)

        surrogate = build_surrogate(self.likelihood, self._project_anchor(frequencies[: is_moving.sum()]))
        current = Proportions(logs, self.likelihood.evaluate(Ancestry(np.exp(logs), frequencies)))
        prior = np.broadcast_to(sample_prior[slots], logs.shape)
        moved = move_proportions(
            self.state.rng_state, self.likelihood, surrogate, frequencies, prior, current
        )
        self.log_likelihood = float(moved.log_likelihoods.sum())

        ancestry = Ancestry(np.exp(moved.logs), frequencies)
        self._allocate(ancestry, slots, slot_count)
        self._update_prior(rng, _PRIOR_UPDATE_PROBABILITY, max_step)
        self.state.update(self.statistics)
        self.recorder.update_ids(self.statistics)
        return ancestry

    def _project_anchor(self, frequencies: np.ndarray) -> Ancestry:
        """The mixtures of `frequencies` nearest to the anchor's predictions, whatever the labels."""
        pooled = self.likelihood.pooled_frequencies
        offsets = frequencies - pooled
        weighted = offsets / pooled
        inner_products = self.anchor.proportions @ ((self.anchor.frequencies - pooled) @ weighted.T)
        proportions = np.full(inner_products.shape, 1 / len(frequencies))
        project_on_simplex(inner_products, offsets @ weighted.T, proportions)
        return Ancestry(proportions, frequencies)

    def _update_prior(self, rng: np.random.Generator, probability: float, max_step: float) -> None:
        slots = np.flatnonzero(self.statistics.topic_tokens)
        for update in (self.prior.update_concentrations, self.prior.update_ancestral):
            if self.prior.is_correlated and rng.random() < probability:
                update(rng, slots, self.counts.by_term[slots], max_step)

    def _allocate(self, ancestry: Ancestry, slots: np.ndarray, slot_count: int) -> None:
        drawn = allocate_copies(self.likelihood, ancestry, draw_key(self.state.rng_state))
        by_sample = np.zeros((self.genotypes.sample_count, slot_count), np.int32)
        by_term = np.zeros((slots.max() + 1, self.genotypes.shape[1]), np.int32)
        by_sample[:, slots] = drawn.by_sample
        by_term[slots] = drawn.by_term
        self._set_counts(ComponentCounts(by_sample, by_term))

    def _set_counts(self, counts: ComponentCounts) -> None:
        self.counts = counts
        samples, slots = np.nonzero(counts.by_sample)
        sizes = counts.by_sample.sum(axis=0, dtype=np.int64)
        histogram = CountHistogram.from_entries(slots, counts.by_sample[samples, slots], len(sizes))
        self.statistics = SufficientStatistics(sizes, histogram, CountHistogram.from_counts(sizes[sizes > 0]))

    def _spawn_rng(self) -> np.random.Generator:
        return np.random.default_rng(draw_key(self.state.rng_state))

    def record_draw(self, draws: ChainDraws) -> None:
        """`log_predictive` is the log likelihood of the drawn parameters, for one allele copy."""
        self.recorder.record_draw(
            draws, self.statistics, self.log_likelihood / self.genotypes.sample_totals.sum()
        )
        draws.scalars["beta"][-1] = self.prior.beta.value
        del draws.scalars["log_joint"]  # it lacks the frequencies' part, which would cost a tenth of a sweep

    def take_snapshot(self, draw: int) -> Snapshot:
        """The prior differs between components, so the term counts include it, with 11 significant bits."""
        slots = np.flatnonzero(self.statistics.topic_tokens)
        shapes = (self.counts.by_term[slots] + self.prior.get_pseudo_counts(slots)).astype(np.float32)
        rounded = (shapes.view(np.uint32) + 0x1000 & 0xFFFFE000).view(np.float32)
        by_sample = sp.csc_matrix(self.counts.by_sample)
        snapshot = self.recorder.take_snapshot(draw, sp.csc_matrix((1, by_sample.shape[1])), by_sample)
        term_prior = np.broadcast_to(MIN_CONCENTRATION, shapes.shape[1])
        return replace(snapshot, topic_word_counts=sp.csr_matrix(rounded), term_prior=term_prior)

    def export_state(self) -> SavedState:
        state = {
            "sample_counts": self.counts.by_sample,
            "term_counts": self.counts.by_term,
            "anchor_proportions": self.anchor.proportions,
            "anchor_frequencies": self.anchor.frequencies,
        }
        return state | self.prior.export_state() | self.state.export_state() | self.recorder.export_state()

    def restore_state(self, state: SavedState) -> None:
        counts = ComponentCounts(np.array(state["sample_counts"]), np.array(state["term_counts"]))
        if not np.array_equal(counts.by_term.sum(axis=0), self.genotypes.term_totals):
            raise ValueError("the saved state of the sampler does not belong to these genotypes")
        self._set_counts(counts)
        self.anchor = Ancestry(np.array(state["anchor_proportions"]), np.array(state["anchor_frequencies"]))
        for part in (self.prior, self.state, self.recorder):
            part.restore_state(state)


def _take_slots(counts: np.ndarray, slots: np.ndarray, axis: int) -> np.ndarray:
    """Slots that were added after `counts` was drawn are empty."""
    return counts.take(slots, axis, mode="clip") * np.expand_dims(slots < counts.shape[axis], 1 - axis)
