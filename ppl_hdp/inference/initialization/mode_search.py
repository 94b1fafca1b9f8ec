"""The heuristic part of the warm-up: a collapsed sampler with annealing, merges and splits."""

import math
from collections.abc import Callable

import numpy as np

from ppl_hdp.inference.conditionals.concentrations import build_length_terms
from ppl_hdp.inference.conditionals.global_state import GlobalState
from ppl_hdp.inference.conditionals.tables import draw_tables
from ppl_hdp.inference.initialization.split_merge import SplitMergeProposer
from ppl_hdp.inference.protocols import Sweep
from ppl_hdp.inference.samplers import FINE_TOPIC_COUNT
from ppl_hdp.inference.token_gibbs.collapsed import CollapsedSweep
from ppl_hdp.inference.token_gibbs.tokens import TOPIC_DTYPE, Tokens
from ppl_hdp.models.admixtures import MAX_TOPICS
from ppl_hdp.numerics.simd import LANES, pad_to_lanes
from ppl_hdp.numerics.threads import Parallel

MIN_ANNEALING_SWEEPS = 70  # fewer sweeps stop at a larger beta, which predicts better than a faster decrease
_ZIPF_EXPONENT = 0.35  # real topics' sizes are unequal, and Gibbs sweeps are slow to make them so
_ANNEALING_ALPHAS = (30.0, 15.0)  # first and last
_REHEATING_PRIORS = (1.0, 0.03)  # each topic's first and last pseudo-count in a document
_SCORING_SWEEPS = 8
_INITIAL_TOTAL_BETA = 450.0  # beta times the number of terms
_FINAL_TOTAL_BETA = 25.0
_SPLIT_MARGIN = 10.0  # the search picks the best of many splits, so it must clear more than even odds
_MIN_TOPIC_TOKENS = 20  # the exact sweeps create and remove smaller topics by themselves


class ModeSearch:
    """Keeps its topics in slots 0, 1, ... by size, and updates alpha and beta in the chain's `state`."""

    pinned_count = 0  # the first slots, which keep their order and never merge with each other
    sweep: CollapsedSweep

    def __init__(
        self, tokens: Tokens, state: GlobalState, parallel: Parallel, on_sweep: Callable[[], None]
    ) -> None:
        self.tokens = tokens
        self.state = state
        self.parallel = parallel
        self.on_sweep = on_sweep
        self.length_terms = build_length_terms(np.diff(tokens.doc_starts))

    @property
    def topics(self) -> np.ndarray:
        return self.sweep.topics

    @property
    def excess_topic_count(self) -> int:
        """How many more topics there are than the model allows."""
        return max(int(np.count_nonzero(self.psi)) - (self.state.topic_limit or MAX_TOPICS), 0)

    @property
    def has_fine_topics(self) -> bool:
        return compute_topic_entropy(np.bincount(self.topics)) > math.log(FINE_TOPIC_COUNT)

    def anneal_beta(self, topic_count: int, sweep_count: int) -> None:
        """Assign the tokens one by one to `topic_count` topics, then sweep while beta decreases."""
        weights = np.arange(1.0, topic_count + 1) ** (0 if self.state.model.symmetric else -_ZIPF_EXPONENT)
        prior = np.zeros(pad_to_lanes(topic_count + 1))
        prior[:topic_count] = weights / weights.sum()
        prior[topic_count] = -1  # the slot of pending tokens
        topics = np.full(len(self.tokens), topic_count, TOPIC_DTYPE)
        sweep = CollapsedSweep(self.tokens, topics, len(prior), self.parallel)
        first_beta = _INITIAL_TOTAL_BETA / max(self.tokens.num_terms, 2000)
        min_beta = _FINAL_TOTAL_BETA / max(self.tokens.num_terms, 500)
        last_beta = first_beta * (min_beta / first_beta) ** min(sweep_count / MIN_ANNEALING_SWEEPS, 1)
        alphas = np.geomspace(*_ANNEALING_ALPHAS, sweep_count)
        for alpha, beta in zip(alphas, np.geomspace(first_beta, last_beta, sweep_count), strict=True):
            sweep(alpha * prior, beta, self.state.rng_state)
            self.on_sweep()
        assign_pending_tokens(sweep, alphas[-1] * prior, last_beta, self.state.rng_state)
        self.state.beta.initialize(last_beta)
        self.sort_topics(sweep.topics)

    def run_sweeps(self, sweep_count: int) -> float:
        """Learn alpha, beta and psi. Returns the last sweep's log predictive probability of the tokens."""
        state = self.state
        for _ in range(sweep_count):
            alpha = state.alpha.value
            prior = alpha * self.psi
            result = self.sweep(prior, state.beta.value, state.rng_state)
            tables = draw_tables(state.rng_state, *result.statistics.documents, prior)
            state.alpha.update(state.rng_state, tables.sum(), self.length_terms)
            state.update_beta(result.statistics)
            self._set_psi(tables)
            self.on_sweep()
        _, lengths, document_counts = self.length_terms
        return result.log_normalizer - (document_counts * lengths) @ np.log(lengths - 1 + alpha)

    def reheat_alpha(self, sweep_count: int) -> None:
        """Sweep while alpha decreases from a large value, and keep the result if it fits better.

        Merges leave documents in the topics of a finer model. A small alpha then keeps each where it is.
        """
        state = self.state
        earlier_fit = self.run_sweeps(_SCORING_SWEEPS)
        earlier_topics = self.topics.copy()
        is_slot = np.arange(len(self.psi)) < (state.topic_limit or 0)
        for topic_prior in np.geomspace(*_REHEATING_PRIORS, sweep_count):
            state.update_beta(self.sweep(topic_prior * is_slot, state.beta.value, state.rng_state).statistics)
            self.on_sweep()
        self.sort_topics(self.topics)
        is_worse = self.run_sweeps(_SCORING_SWEEPS) < earlier_fit
        self.sort_topics(earlier_topics if is_worse else self.topics)

    def merge_and_split(self, allow_splits: bool = True) -> float:
        """One round of merges and splits. Returns the fraction of the tokens that it moved."""
        state = self.state
        topic_count = int(np.count_nonzero(self.psi))
        gamma = state.gamma.value if state.gamma.prior is None else max(topic_count / 6, 1)
        proposer = SplitMergeProposer(
            self.tokens, self.topics, state.alpha.value * self.psi, state.beta.value, gamma, self.parallel
        )
        min_size = 1 if self.excess_topic_count else _MIN_TOPIC_TOKENS
        merges, reserve = proposer.propose_merges(
            self.sweep.count_term_topics(), min_size, self.excess_topic_count, self.pinned_count
        )
        taken = {topic for merge in merges for topic in merge.pair}
        capacity = (state.topic_limit or MAX_TOPICS) - topic_count + len(merges)
        splits: list[int] = []
        # While many topics still merge, splits would only be undone.
        if allow_splits and capacity >= 0 and len(merges) <= topic_count / 5:
            for evidence, topic in proposer.propose_splits(2 * _MIN_TOPIC_TOKENS, state.rng_state):
                if topic in taken or evidence < _SPLIT_MARGIN:
                    continue
                if len(splits) >= capacity:  # free a slot, if a merge costs less than the split gains
                    merge = next((each for each in reserve if {topic, *taken}.isdisjoint(each.pair)), None)
                    if merge is None or merge.evidence + _SPLIT_MARGIN > evidence:
                        continue
                    merges.append(merge)
                    taken.update(merge.pair)
                taken.add(topic)
                splits.append(topic)
        moved = sum(proposer.merge_topics(*merge.pair) for merge in merges)
        moved += sum(proposer.split_topic(topic, slot) for slot, topic in enumerate(splits, len(self.psi)))
        self.sort_topics(proposer.topics)
        return moved / len(self.tokens)

    def build_pending_prior(self) -> np.ndarray:
        """The prior for `assign_pending_tokens`, with the pending tokens in slot len(psi)."""
        return np.concatenate([self.state.alpha.value * self.psi, np.full(LANES, -1.0)])

    def sort_topics(self, topics: np.ndarray) -> None:
        """Continue from these assignments, relabelled by size."""
        sizes = np.bincount(topics)
        order = np.lexsort((-sizes, np.minimum(np.arange(len(sizes)), self.pinned_count)))
        topics = np.argsort(order).astype(TOPIC_DTYPE)[topics]
        slot_count = pad_to_lanes(int(np.count_nonzero(sizes)))
        self.sweep = CollapsedSweep(self.tokens, topics, slot_count, self.parallel)
        self._set_psi(np.diff(self.tokens.count_doc_topics(topics, slot_count).indptr))

    def _set_psi(self, tables: np.ndarray) -> None:
        weights = tables > 0 if self.state.model.symmetric else tables
        self.psi = weights / weights.sum()


def compute_topic_entropy(topic_tokens: np.ndarray) -> float:
    """The log of the effective number of topics."""
    shares = topic_tokens[topic_tokens > 0] / topic_tokens.sum()
    return -shares @ np.log(shares)


def assign_pending_tokens(sweep: Sweep, prior: np.ndarray, beta: float, rng_state: np.ndarray) -> None:
    """Empty the last slots, whose prior is negative. One sweep does it, unless rounding voids a draw."""
    while prior[sweep.topics.max()] < 0:
        sweep(prior, beta, rng_state)
