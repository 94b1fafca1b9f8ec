"""A mode search that starts each keyword topic from the documents that resemble its keywords.

A few pseudo-counts are too weak to decide which mode annealing finds. So a naive Bayes classifier is trained
on the documents that contain keywords, then on its own predictions, and those guide the annealing.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.conditionals.global_state import GlobalState
from ppl_hdp.inference.informed.keyword_tokens import KeywordTokens
from ppl_hdp.inference.initialization.mode_search import ModeSearch, assign_pending_tokens
from ppl_hdp.inference.token_gibbs.collapsed import CollapsedSweep
from ppl_hdp.inference.token_gibbs.document import DocumentFactors
from ppl_hdp.inference.token_gibbs.tokens import TOPIC_DTYPE
from ppl_hdp.numerics.simd import pad_to_lanes
from ppl_hdp.numerics.sparse import compute_column_sums, compute_row_sums
from ppl_hdp.numerics.threads import Parallel

_TRAINING_ROUNDS = 6
_SMOOTHING = 0.1  # of a class's term distribution, with the corpus's and with the uniform one
_KEYWORD_LOG_ODDS = 2.0  # for each distinct keyword in a document
_GUIDED_ALPHA = 3.0  # divided among the keyword topics by the classifier
_FREE_ALPHA = 3.0  # divided among the other topics
_LARGE_FREE_TOPICS = 20  # among many, these get that much again, or filler words would go to keyword topics
_MIN_PROBABILITY = 1e-3
_TOTAL_BETAS = (450.0, 100.0)  # beta times the number of terms, first and last
_MAX_GUIDED_SWEEPS = 20  # where all topics have keywords


class KeywordSearch(ModeSearch):
    """Keyword topics keep the first slots, and no two of them merge."""

    tokens: KeywordTokens

    def __init__(
        self,
        tokens: KeywordTokens,
        counts: sp.csr_matrix,
        state: GlobalState,
        parallel: Parallel,
        on_sweep: Callable[[], None],
    ) -> None:
        super().__init__(tokens, state, parallel, on_sweep)
        self.counts = counts
        self.length_terms = state.length_terms
        self.pinned_count = tokens.keyword_count

    def anneal_beta(self, topic_count: int, sweep_count: int) -> None:
        pinned_count = self.pinned_count
        has_free_topics = self.state.topic_limit != pinned_count
        free_count = max(topic_count - pinned_count, 1) if has_free_topics else 0
        keyword_counts = self.state.model.prior_data.keyword_counts
        probabilities = classify_documents(self.counts, keyword_counts, has_free_topics)
        factors = np.pad(probabilities + _MIN_PROBABILITY, ((0, 0), (0, 1)), constant_values=1)
        pending_slot = pinned_count + free_count
        prior = np.zeros(pad_to_lanes(pending_slot + 1))
        prior[:pending_slot] = _FREE_ALPHA / max(free_count, 1)
        if free_count > 2 * _LARGE_FREE_TOPICS:
            prior[pinned_count:][:_LARGE_FREE_TOPICS] = _FREE_ALPHA / _LARGE_FREE_TOPICS
        prior[:pinned_count] = _GUIDED_ALPHA
        prior[pending_slot] = -1
        topics = np.full(len(self.tokens), pending_slot, TOPIC_DTYPE)
        self.tokens.reset_pseudo_tokens(topics)
        sweep = CollapsedSweep(self.tokens, topics, len(prior), self.parallel)
        sweep.doc_factors = DocumentFactors(np.arange(len(factors)), factors.astype(np.float32))
        betas = np.divide(_TOTAL_BETAS, max(self.tokens.num_terms, 2000))
        sweep_count = sweep_count if has_free_topics else min(sweep_count, _MAX_GUIDED_SWEEPS)
        for beta in np.geomspace(betas[0], betas[-1], sweep_count):
            sweep(prior, beta, self.state.rng_state)
            self.on_sweep()
        assign_pending_tokens(sweep, prior, betas[-1], self.state.rng_state)
        self.state.alpha.initialize(_GUIDED_ALPHA)
        self.state.beta.initialize(betas[-1])
        self.sort_topics(sweep.topics)

    def reheat_alpha(self, sweep_count: int) -> None:
        """A large alpha would dissolve the topics that the keywords chose."""

    def sort_topics(self, topics: np.ndarray) -> None:
        """After a split, the part with most of the pseudo-tokens is the keyword topic."""
        starts = self.tokens.doc_starts[self.tokens.document_count :]
        labels = np.arange(topics.max() + 1, dtype=TOPIC_DTYPE)
        for topic in range(self.pinned_count):
            slot = int(np.bincount(topics[starts[topic] : starts[topic + 1]]).argmax())
            labels[[topic, slot]] = slot, topic
        topics = labels[topics]
        self.tokens.reset_pseudo_tokens(topics)
        super().sort_topics(topics)

    def _set_psi(self, tables: np.ndarray) -> None:
        super()._set_psi(tables + (np.arange(len(tables)) < self.pinned_count))


def classify_documents(counts: sp.csr_matrix, keywords: sp.csr_matrix, has_other_class: bool) -> np.ndarray:
    """(document, keyword topic) probabilities. The other class has the whole corpus's term distribution."""
    presence = counts.sign().astype(np.float32)
    keyword_hits = (presence @ keywords.sign().T).toarray()
    frequencies = compute_column_sums(presence, float) / presence.nnz
    floor = _SMOOTHING * (frequencies + 1 / len(frequencies))
    # Scaling by the root of the length tempers long documents, whose terms are far from independent.
    presence = sp.diags(1 / np.sqrt(np.maximum(compute_row_sums(presence), 1))) @ presence
    other_scores = (
        presence @ np.log(frequencies + floor) if has_other_class else np.full(len(keyword_hits), -np.inf)
    )
    probabilities = keyword_hits / np.maximum(keyword_hits.sum(1, keepdims=True), 1)
    for _ in range(_TRAINING_ROUNDS):
        by_term = presence.T @ probabilities
        scores = presence @ np.log(by_term / (by_term.sum(0) + 1e-30) + floor[:, None])
        scores = np.column_stack([scores + _KEYWORD_LOG_ODDS * keyword_hits, other_scores])
        weights = np.exp(scores - scores.max(1, keepdims=True))
        probabilities = weights[:, :-1] / weights.sum(1, keepdims=True)
    return probabilities
