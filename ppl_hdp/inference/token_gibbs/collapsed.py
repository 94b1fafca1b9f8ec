"""Collapsed Gibbs sampling that is exact and still runs on several threads.

Terms are partitioned into groups. Each sweep draws only the mass that a topic gives to each group, from its
Dirichlet conditional, and leaves phi integrated out within the groups. Given those masses, tokens that
share neither a document nor a group are independent, so the tiles on one diagonal of the (document block,
term group) grid run at once.
"""

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.conditionals.statistics import CountHistogram, SufficientStatistics, SweepResult
from ppl_hdp.inference.draws import SavedState
from ppl_hdp.inference.token_gibbs.document import DocumentFactors, Tile, TileParameters
from ppl_hdp.inference.token_gibbs.term_lists import TermLists
from ppl_hdp.inference.token_gibbs.term_table import TermTable, should_use_dense_counts
from ppl_hdp.inference.token_gibbs.tokens import TokenArrays, Tokens
from ppl_hdp.numerics.compiled import compile_cached
from ppl_hdp.numerics.randomness import draw_dirichlet, draw_key
from ppl_hdp.numerics.threads import Parallel


class CollapsedSweep:
    """Takes over the array `topics`, which is current only as read through the property."""

    allows_dense_counts = True
    doc_factors: DocumentFactors | None = None  # set where the prior differs between documents

    def __init__(self, tokens: Tokens, topics: np.ndarray, slot_count: int, parallel: Parallel) -> None:
        self.tokens = tokens
        self.parallel = parallel
        count = tokens.group_count
        self.group_sizes = np.bincount(tokens.group_of_term, minlength=count)
        blocks = tokens.split_documents(count)
        self.diagonals = [
            [
                Tile(
                    *block,
                    (index + shift) % count,
                    (index + shift) % count + 1,
                    shift == 0,
                    shift == count - 1,
                )
                for index, block in enumerate(blocks)
            ]
            for shift in range(count)
        ]
        self._build_counts(topics, slot_count)

    @property
    def topics(self) -> np.ndarray:
        return self.counts.topics

    def _build_counts(self, topics: np.ndarray, slot_count: int) -> None:
        self.slot_count = slot_count
        is_dense = self.allows_dense_counts and should_use_dense_counts(self.tokens, slot_count)
        self.counts: TermTable | TermLists = (TermTable if is_dense else TermLists)(
            self.tokens, topics, slot_count
        )
        self.group_tokens = _count_groups(self.tokens.arrays, topics, slot_count)

    def __call__(self, prior: np.ndarray, beta: float, rng_state: np.ndarray) -> SweepResult:
        if len(prior) > self.slot_count:
            self._build_counts(self.topics, len(prior))
        smoothing = beta * self.group_sizes
        masses = _draw_group_masses(rng_state, self.group_tokens, smoothing, prior)
        key = draw_key(rng_state)
        prior32 = prior.astype(np.float32)

        def sweep_tile(tile: Tile) -> tuple[float, CountHistogram]:
            group = tile.first_group
            parameters = TileParameters(
                key, prior32, beta, smoothing[group], masses[group], self.group_tokens[group]
            )
            size = (
                (self.slot_count, self.tokens.count_tokens(tile.first_doc, tile.end_doc))
                if tile.is_last
                else (0, 0)
            )
            output = CountHistogram.allocate(*size)
            log_sum, used = self.counts.sweep_tile(tile, parameters, output, self.doc_factors)
            return log_sum, output.trim(used)

        log_normalizer = 0.0
        for tiles in self.diagonals:
            log_sums, histograms = zip(*self.parallel(sweep_tile, tiles), strict=True)
            log_normalizer += sum(log_sums)
        documents = CountHistogram.merge(histograms)
        statistics = SufficientStatistics(
            self.group_tokens.sum(0), documents, self.counts.compute_histogram()
        )
        return SweepResult(statistics, log_normalizer)

    def count_term_topics(self) -> sp.csr_matrix:
        return self.counts.to_matrix()

    def export_state(self) -> SavedState:
        """The order of each list, on which the next draws depend."""
        if not isinstance(self.counts, TermLists):
            return {}
        matrix = self.counts.to_matrix()
        return {"list_ends": matrix.indptr, "list_topics": matrix.indices, "list_counts": matrix.data}

    def restore_state(self, state: SavedState) -> None:
        if isinstance(self.counts, TermLists) and "list_ends" in state:
            arrays = (state["list_counts"], state["list_topics"], state["list_ends"])
            self.counts.restore_order(sp.csr_matrix(arrays, self.counts.shape))


class DirectAssignmentSweep(CollapsedSweep):
    """The sequential algorithm, one token after another."""

    allows_dense_counts = False


@compile_cached
def _count_groups(corpus: TokenArrays, topics: np.ndarray, slot_count: int) -> np.ndarray:
    _, starts, group_count = corpus
    counts = np.zeros((group_count, slot_count), np.int32)
    for segment in range(len(starts) - 1):
        group = np.uint64(segment % group_count)
        for token in range(starts[segment], starts[segment + 1]):
            counts[group, topics[np.uint64(token)]] += 1
    return counts


@compile_cached
def _draw_group_masses(
    rng_state: np.ndarray, group_tokens: np.ndarray, smoothing: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Zero for a closed slot, so that no token moves there."""
    group_count, slot_count = group_tokens.shape
    masses = np.zeros((group_count, slot_count), np.float32)
    shapes = np.empty(group_count)
    for topic in range(slot_count):
        if prior[topic] > 0 and group_count == 1:
            masses[0, topic] = 1
        elif prior[topic] > 0:
            for group in range(group_count):
                shapes[group] = group_tokens[group, topic] + smoothing[group]
            weights = draw_dirichlet(rng_state, shapes)
            for group in range(group_count):
                masses[group, topic] = weights[group]
    return masses
