"""Merging and splitting whole topics by their evidence. These moves are not reversible.

The joint density of the assignments cannot compare two topics with one, as it ignores how many assignments
are about as probable. Dividing it by the product of the tokens' conditionals, as in Chib's estimate, counts
them roughly.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.token_gibbs.document import multiply_product
from ppl_hdp.inference.token_gibbs.tokens import Tokens
from ppl_hdp.numerics.compiled import compile_cached, compile_inline
from ppl_hdp.numerics.randomness import draw_key, draw_keyed_float32
from ppl_hdp.numerics.threads import Parallel

_TOKEN, _DOC, _TERM, _SIDE = range(4)  # the columns of `members`, which lists the tokens topic by topic
_INITIAL_SPLIT_BETA = 0.3
_SPLIT_SWEEPS = 8


class Merge(NamedTuple):
    evidence: float  # the log odds of keeping the topics apart
    pair: list[int]


class SideCounts(NamedTuple):
    """The tokens on each of a split's two sides. All zero between uses."""

    by_doc: np.ndarray
    by_term: np.ndarray
    totals: np.ndarray


class SplitMergeProposer:
    """Proposals for one state of `topics`, which `merge_topics` and `split_topic` edit in place."""

    def __init__(
        self,
        tokens: Tokens,
        topics: np.ndarray,
        prior: np.ndarray,
        beta: float,
        gamma: float,
        parallel: Parallel,
    ) -> None:
        self.tokens = tokens
        self.topics = topics
        self.prior = prior
        self.beta = beta
        self.gamma = float(gamma)
        self.parallel = parallel
        self.sizes = np.bincount(topics, minlength=len(prior))
        self.bounds = np.append(0, np.cumsum(self.sizes))
        self.members = _group_by_topic(tokens.terms, tokens.doc_starts.copy(), topics, self.bounds)

    def score_pairs(self, pairs: np.ndarray) -> np.ndarray:
        """For each pair of topics, the log odds of keeping them apart."""

        def score_pair(index: int, counts: SideCounts) -> float:
            pair = pairs[index]
            members = np.concatenate([self._get_members(topic) for topic in pair])
            members[:, _SIDE] = np.arange(len(members)) >= self.sizes[pair[0]]
            return _compute_evidence(members, self.prior[pair].sum(), self.beta, self.gamma, counts)

        return self._score_in_parallel(score_pair, len(pairs))

    def propose_merges(
        self, term_topic: sp.spmatrix, min_size: int, required_count: int, pinned_count: int = 0
    ) -> tuple[list[Merge], list[Merge]]:
        """The merges to make and a reserve, by increasing evidence, with each topic at most once.

        Each topic of `min_size` tokens is paired with the most similar one by terms, and by documents. A
        merge is made if its evidence is negative, or among the `required_count` lowest of all pairs. One of
        the first `pinned_count` topics takes in only a later topic, and only on negative evidence.
        """
        large = np.flatnonzero(self.sizes >= min_size)
        if len(large) < 2:
            return [], []
        doc_topic = self.tokens.count_doc_topics(self.topics, len(self.sizes))
        unpinned = large[large >= pinned_count]
        partners = [
            np.c_[topics, topics[_find_most_similar(counts[:, topics])]]
            for topics in ([large, unpinned] if 2 <= len(unpinned) < len(large) else [large])
            for counts in (term_topic, doc_topic)
        ]
        pairs = np.unique(np.sort(np.vstack(partners)), axis=0)
        pairs = pairs[pairs[:, 1] >= pinned_count]
        scored = sorted(map(Merge, self.score_pairs(pairs), pairs.tolist(), strict=True))
        candidates = [merge for merge in scored if merge.pair[0] >= pinned_count or merge.evidence < 0]
        merges: list[Merge] = []
        reserve: list[Merge] = []
        taken = set[int]()
        for rank, merge in enumerate(candidates):
            if taken.isdisjoint(merge.pair):
                taken.update(merge.pair)
                is_due = merge.evidence < 0 or rank < min(required_count, len(candidates) / 2)
                (merges if is_due else reserve).append(merge)
        return merges, reserve

    def propose_splits(self, min_size: int, rng_state: np.ndarray) -> list[tuple[float, int]]:
        """(evidence for the split found, topic), by decreasing evidence."""
        large = np.flatnonzero(self.sizes >= min_size)
        # A large beta lets terms change sides freely while the documents separate.
        betas = np.geomspace(max(self.beta, _INITIAL_SPLIT_BETA), self.beta, _SPLIT_SWEEPS)
        evidence = self._search_splits(large, betas, np.ones(len(large), bool), rng_state)
        return sorted(zip(evidence, large.tolist(), strict=True), reverse=True)

    def advance_sides(
        self, topics: np.ndarray, sides: np.ndarray, restart: np.ndarray, rng_state: np.ndarray
    ) -> np.ndarray:
        """One sweep of each token's side, in place. Returns the evidence for each topic's split."""
        self.members[:, _SIDE] = sides[self.members[:, _TOKEN]]
        evidence = self._search_splits(topics, np.array([self.beta]), restart, rng_state)
        sides[self.members[:, _TOKEN]] = self.members[:, _SIDE]
        return evidence

    def merge_topics(self, first: int, second: int) -> int:
        """Returns the size of the smaller part, as `split_topic` does."""
        self.topics[self._get_members(second)[:, _TOKEN]] = first
        return int(self.sizes[[first, second]].min())

    def split_topic(self, topic: int, new_topic: int) -> int:
        members = self._get_members(topic)
        moved = members[members[:, _SIDE] == 1, _TOKEN]
        self.topics[moved] = new_topic
        return min(len(moved), len(members) - len(moved))

    def _get_members(self, topic: int) -> np.ndarray:
        return self.members[self.bounds[topic] : self.bounds[topic + 1]]

    def _search_splits(
        self, topics: np.ndarray, betas: np.ndarray, restart: np.ndarray, rng_state: np.ndarray
    ) -> np.ndarray:
        keys = [draw_key(rng_state) for _ in topics]

        def score_split(index: int, counts: SideCounts) -> float:
            members = self._get_members(topics[index])
            prior = self.prior[topics[index]]
            _sweep_sides(members, prior, betas, restart[index], keys[index], counts)
            return _compute_evidence(members, prior, self.beta, self.gamma, counts)

        return self._score_in_parallel(score_split, len(topics))

    def _score_in_parallel(self, score: Callable[[int, SideCounts], float], item_count: int) -> np.ndarray:
        tokens = self.tokens
        scores = np.empty(item_count)

        def score_part(part: int) -> None:
            counts = SideCounts(
                np.zeros((len(tokens.doc_starts), 2)), np.zeros((tokens.num_terms, 2)), np.zeros(2)
            )
            for index in range(part, item_count, tokens.group_count):
                scores[index] = score(index, counts)

        self.parallel(score_part, range(tokens.group_count))
        return scores


def _find_most_similar(counts: sp.spmatrix) -> np.ndarray:
    """For each column, the other one with the largest Hellinger affinity."""
    roots = sp.csr_matrix(counts, dtype=np.float32).sqrt()
    affinity = (roots.T @ roots).toarray()
    affinity /= np.sqrt(affinity.diagonal())
    np.fill_diagonal(affinity, -1)
    return affinity.argmax(1)


@compile_cached
def _group_by_topic(
    terms: np.ndarray, doc_starts: np.ndarray, topics: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """`members`, with topic k in rows bounds[k] to bounds[k + 1]."""
    members = np.empty((len(topics), 4), np.uint32)
    next_row = bounds.copy()
    for doc in range(len(doc_starts) - 1):
        for token in range(doc_starts[doc], doc_starts[doc + 1]):
            row = members[next_row[topics[token]]]
            row[_TOKEN] = token
            row[_DOC] = doc
            row[_TERM] = terms[token]
            next_row[topics[token]] += 1
    return members


@compile_inline
def _update_counts(row: np.ndarray, change: float, counts: SideCounts) -> None:
    side = row[_SIDE]
    counts.by_doc[row[_DOC], side] += change
    counts.by_term[row[_TERM], side] += change
    counts.totals[side] += change


@compile_inline
def _compute_weight(
    row: np.ndarray, side: int, own_count: float, prior: float, beta: float, counts: SideCounts
) -> float:
    by_doc, by_term, totals = counts
    phi = (by_term[row[_TERM], side] - own_count + beta) / (totals[side] - own_count + beta * len(by_term))
    return phi * (by_doc[row[_DOC], side] - own_count + prior)


@compile_inline
def _clear_counts(members: np.ndarray, counts: SideCounts) -> None:
    by_doc, by_term, totals = counts
    totals[0] = totals[1] = 0
    for row in members:
        by_doc[row[_DOC], 0] = by_doc[row[_DOC], 1] = by_term[row[_TERM], 0] = by_term[row[_TERM], 1] = 0


@compile_cached
def _compute_evidence(
    members: np.ndarray, prior: float, beta: float, gamma: float, counts: SideCounts
) -> float:
    """The log odds of two topics, as the side column has them, against one whose alpha psi is `prior`."""
    by_doc, by_term, totals = counts
    first_tables = second_tables = 0.0
    for row in members:
        is_first = by_doc[row[_DOC], row[_SIDE]] == 0
        first_tables += is_first * (1 - row[_SIDE])
        second_tables += is_first * row[_SIDE]
        by_doc[row[_DOC], row[_SIDE]] = 1
    _clear_counts(members, counts)
    if first_tables == 0 or second_tables == 0:
        return -math.inf
    tables = first_tables + second_tables
    priors = (prior * first_tables / tables, prior * second_tables / tables)
    log_odds = math.log(gamma) + math.log(2 * math.pi * tables / first_tables / second_tables) / 2
    product = 1.0
    for row in members:
        term_count = by_term[row[_TERM], 0] + by_term[row[_TERM], 1]
        phi = (term_count + beta) / (totals[0] + totals[1] + beta * len(by_term))
        merged = phi * (by_doc[row[_DOC], 0] + by_doc[row[_DOC], 1] + prior)
        split = _compute_weight(row, row[_SIDE], 0.0, priors[row[_SIDE]], beta, counts)
        log_odds, product = multiply_product(log_odds, product, split / merged)
        _update_counts(row, 1.0, counts)
    for row in members:
        own_side = _compute_weight(row, row[_SIDE], 1.0, priors[row[_SIDE]], beta, counts)
        other_side = _compute_weight(row, 1 - row[_SIDE], 0.0, priors[1 - row[_SIDE]], beta, counts)
        log_odds, product = multiply_product(log_odds, product, 1 + other_side / own_side)
    _clear_counts(members, counts)
    return log_odds + math.log(product)


@compile_cached
def _sweep_sides(
    members: np.ndarray, prior: float, betas: np.ndarray, restart: bool, key: int, counts: SideCounts
) -> None:
    """Redraw the side column once for each beta. With `restart`, the first sweep begins from zero counts."""
    if not restart:
        for row in members:
            _update_counts(row, 1.0, counts)
    shift = int(draw_keyed_float32(key, -1) * len(members))
    for sweep in range(len(betas)):
        for index in range(len(members)):
            row = members[index + shift - (len(members) if index + shift >= len(members) else 0)]
            if sweep or not restart:
                _update_counts(row, -1.0, counts)
            first = _compute_weight(row, 0, 0.0, prior / 2, betas[sweep], counts)
            second = _compute_weight(row, 1, 0.0, prior / 2, betas[sweep], counts)
            row[_SIDE] = draw_keyed_float32(key, sweep * len(members) + index) * (first + second) >= first
            _update_counts(row, 1.0, counts)
    _clear_counts(members, counts)
