"""The chains that keep one assignment a token. They differ in their `Sweep`."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.conditionals.global_state import GlobalState
from ppl_hdp.inference.conditionals.statistics import CountHistogram, SufficientStatistics
from ppl_hdp.inference.draws import ChainDraws, SavedState, Snapshot
from ppl_hdp.inference.initialization.mode_search import ModeSearch, assign_pending_tokens
from ppl_hdp.inference.initialization.warmup import WarmupSchedule, sample_documents, search_mode
from ppl_hdp.inference.protocols import Chain, ChainFactory, ProgressCallback, Sweep, ignore_progress
from ppl_hdp.inference.recording import Recorder
from ppl_hdp.inference.samplers import count_tokens
from ppl_hdp.inference.settings import Settings, choose_token_draw_count
from ppl_hdp.inference.token_gibbs.collapsed import CollapsedSweep, DirectAssignmentSweep
from ppl_hdp.inference.token_gibbs.document import compute_document_histogram
from ppl_hdp.inference.token_gibbs.partially_collapsed import PartiallyCollapsedSweep
from ppl_hdp.inference.token_gibbs.polya_urn import PolyaUrnSweep
from ppl_hdp.inference.token_gibbs.sharded import ShardedSweep
from ppl_hdp.inference.token_gibbs.tokens import TOPIC_DTYPE, Tokens
from ppl_hdp.models.admixtures import AdmixtureModel
from ppl_hdp.numerics.compiled import compile_cached
from ppl_hdp.numerics.randomness import create_rng_state
from ppl_hdp.numerics.simd import pad_to_lanes
from ppl_hdp.numerics.threads import Parallel, serial

if TYPE_CHECKING:
    from distributed import Client


class TokenChain(Chain):
    """A step is one sweep, then the global updates. Subclasses replace the collapsed sweep."""

    sweep_class: Callable[[Tokens, np.ndarray, int, Parallel], Sweep] = CollapsedSweep
    # The number of term groups, which bounds a sweep's threads, from each number of tokens up.
    group_counts: ClassVar[dict[int, int]] = {0: 1, 100_000: 2, 1_000_000: 4, 4_000_000: 8}
    plain_sticks: ClassVar[bool] = False
    sweep: Sweep

    def __init__(
        self,
        model: AdmixtureModel,
        counts: sp.csr_matrix,
        settings: Settings,
        seed: np.random.SeedSequence,
        parallel: Parallel = serial,
        tokens: Tokens | None = None,
        cluster: Client | None = None,
    ) -> None:
        self.model = model
        self.counts = counts
        self.settings = settings
        self.parallel = parallel
        self.cluster = cluster
        self.tokens = self.build_tokens(counts) if tokens is None else tokens
        self.rng = np.random.default_rng(seed)
        lengths = np.diff(self.tokens.doc_starts)
        self.state = GlobalState(model, lengths, counts.shape[1], create_rng_state(seed), self.plain_sticks)
        self.recorder = Recorder(self.state)

    @classmethod
    def build_factory(
        cls,
        model: AdmixtureModel,
        counts: sp.csr_matrix,
        settings: Settings,
        parallel: Parallel,
        cluster: Client | None,
    ) -> ChainFactory:
        tokens = cls.build_tokens(counts)
        return partial(cls, model, counts, settings, parallel=parallel, tokens=tokens, cluster=cluster)

    @classmethod
    def build_tokens(cls, counts: sp.csr_matrix) -> Tokens:
        """The number of term groups depends on the data alone, so that the draws do too."""
        token_count = count_tokens(counts)
        group_count = max(count for start, count in cls.group_counts.items() if token_count >= start)
        return Tokens.from_counts(counts, min(group_count, counts.shape[1]))

    @property
    def topics(self) -> np.ndarray:
        return self.sweep.topics

    def warm_up(self, on_progress: ProgressCallback = ignore_progress) -> int:
        if self.settings.warmup == 0:
            topic_count = self.settings.initial_topics or self.model.min_slot_count
            self.initialize(self.rng.integers(0, topic_count, len(self.tokens), TOPIC_DTYPE))
            return 0
        self.schedule = WarmupSchedule(self.settings.warmup, on_progress)
        self._initialize_by_search(self.schedule)
        topic_count = int(np.count_nonzero(self.statistics.topic_tokens))
        self.schedule.choose_window(choose_token_draw_count(self.model, self.counts), topic_count)
        return self._finish_warmup()

    def export_warmup_state(self) -> SavedState:
        return self.export_state() | self.schedule.export_state() if self.schedule.fits else {}

    def resume_warmup(self, state: SavedState, on_progress: ProgressCallback) -> int:
        self.restore_state(state)
        self.schedule = WarmupSchedule(self.settings.warmup, on_progress)
        self.schedule.restore_state(state)
        return self._finish_warmup()

    def _finish_warmup(self) -> int:
        while not self.schedule.is_finished:
            self.step()
            self.schedule.count_exact_sweep(self.log_predictive, self.statistics.topic_tokens)
        return self.schedule.sweep_count

    def _initialize_by_search(self, schedule: WarmupSchedule) -> None:
        sample = sample_documents(self.tokens, self.state.topic_limit, self.rng)
        tokens = self.tokens if sample is None else self.tokens.select_documents(sample)
        search = ModeSearch(tokens, self.state, self.parallel, schedule.count_sweep)
        search_mode(search, schedule, self.counts, self.settings.initial_topics)
        if sample is None:
            self.initialize(search.topics)
            return
        topics = np.full(len(self.tokens), len(search.psi), TOPIC_DTYPE)
        topics[np.repeat(sample, np.diff(self.tokens.doc_starts))] = search.topics
        prior = search.build_pending_prior()
        del search, tokens
        self.assign_pending_tokens(topics, prior)
        self.initialize(self.topics)

    def assign_pending_tokens(self, topics: np.ndarray, prior: np.ndarray) -> None:
        self.rebuild_sweep(topics, len(prior))
        assign_pending_tokens(self.sweep, prior, self.state.beta.value, self.state.rng_state)

    def choose_slot_count(self, topic_count: int) -> int:
        return pad_to_lanes(max(topic_count, self.model.min_slot_count))

    def initialize(self, topics: np.ndarray) -> None:
        """Begin from these assignments, which are in the order of `tokens`."""
        self.rebuild_sweep(topics, self.choose_slot_count(int(topics.max()) + 1))
        self.statistics = self.compute_statistics()
        self.state.initialize(self.statistics)
        self.recorder = Recorder(self.state)
        self.recorder.update_ids(self.statistics)

    def rebuild_sweep(self, topics: np.ndarray, slot_count: int) -> None:
        vars(self).pop("sweep", None)  # frees the old sweep's memory first
        if self.cluster is None:
            self.sweep = self.sweep_class(self.tokens, topics, slot_count, self.parallel)
        else:
            self.sweep = ShardedSweep(self.tokens, topics, slot_count, self.cluster)

    def compute_doc_prior(self) -> np.ndarray:
        return self.state.compute_doc_prior()

    def step(self) -> None:
        state = self.state
        result = self.sweep(self.compute_doc_prior(), state.beta.value, state.rng_state)
        self.statistics = result.statistics
        log_denominator = _sum_log_denominators(state.alpha.value, state.length_terms)
        self.log_predictive = (result.log_normalizer - log_denominator) / len(self.tokens)
        state.update(self.statistics)
        self.recorder.update_ids(self.statistics)

    def record_draw(self, draws: ChainDraws) -> None:
        self.recorder.record_draw(draws, self.statistics, self.log_predictive)

    def take_snapshot(self, draw: int) -> Snapshot:
        doc_topic = self.tokens.count_doc_topics(self.topics, self.sweep.slot_count)
        return self.recorder.take_snapshot(draw, self.sweep.count_term_topics().tocsc(), doc_topic)

    def compute_statistics(self) -> SufficientStatistics:
        slot_count = self.sweep.slot_count
        term_topic = self.sweep.count_term_topics()
        documents = compute_document_histogram(self.tokens, self.topics, slot_count)
        sizes = np.bincount(term_topic.indices, term_topic.data, slot_count).astype(np.int64)
        return SufficientStatistics(sizes, documents, CountHistogram.from_counts(term_topic.data))

    def export_state(self) -> SavedState:
        state = {"topics": self.topics, "width": np.array([self.sweep.slot_count])}
        return state | self.state.export_state() | self.recorder.export_state() | self.sweep.export_state()

    def restore_state(self, state: SavedState) -> None:
        topics = np.array(state["topics"], TOPIC_DTYPE)
        slot_count = int(state["width"][0])
        if len(topics) != len(self.tokens) or topics.max() >= slot_count:
            raise ValueError("the saved state of the sampler does not belong to these counts")
        self.rebuild_sweep(topics, slot_count)
        for part in (self.state, self.recorder, self.sweep):
            part.restore_state(state)


class DirectAssignmentChain(TokenChain):
    sweep_class = DirectAssignmentSweep
    group_counts: ClassVar[dict[int, int]] = {0: 1}


class PartiallyCollapsedChain(TokenChain):
    sweep_class = PartiallyCollapsedSweep
    group_counts: ClassVar[dict[int, int]] = {0: 1, 100_000: 4, 4_000_000: 8}


class PolyaUrnChain(TokenChain):
    sweep_class = PolyaUrnSweep
    plain_sticks = True


@compile_cached
def _sum_log_denominators(alpha: float, length_terms: np.ndarray) -> float:
    """The sum over tokens of log(length - 1 + alpha), which a sweep's `log_normalizer` omits."""
    total = 0.0
    for index in range(length_terms.shape[1]):
        length = length_terms[1, index]
        total += length_terms[2, index] * length * math.log(length - 1 + alpha)
    return total
