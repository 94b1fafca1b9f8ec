"""Which topics are the same: the overlap of their tokens, and a one-to-one matching on it.

A topic's profile is a row of counts: its tokens by term, then its tokens by document. The overlap of two
profiles is the part of their counts that they have in common: 1 for equal topics, 0 for topics that share
no term and no document.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ppl_hdp.numerics.compiled import compile_cached, compile_cached_reduction
from ppl_hdp.numerics.simd import WORD_BITS, compare_nonzero, find_lowest_bit

UNMATCHED = -1


class Matches(NamedTuple):
    partners: np.ndarray  # or UNMATCHED
    overlaps: np.ndarray


class Rows(NamedTuple):
    """Sparse rows of counts, as the kernels take them."""

    starts: np.ndarray
    columns: np.ndarray
    counts: np.ndarray
    width: int

    @classmethod
    def from_matrices(cls, matrices: Sequence[sp.csr_matrix | sp.csc_matrix]) -> Rows:
        """The rows of CSR matrices, or the columns of CSC ones, end to end."""
        sizes = np.concatenate([[0], *(each.indptr[1:] - each.indptr[:-1] for each in matrices)])
        return cls(
            np.cumsum(sizes, dtype=np.int64),
            np.concatenate([each.indices for each in matrices], dtype=np.int32),
            np.concatenate([each.data for each in matrices], dtype=np.float32),
            matrices[0].shape[matrices[0].format == "csr"],
        )


class Profiles:
    """A stack of topic profiles. Methods take row numbers.

    A profile's fingerprint depends on its content alone: it breaks ties whatever the labels.
    """

    def __init__(self, by_term: Sequence[sp.spmatrix], by_document: Sequence[sp.spmatrix]) -> None:
        self.parts = Rows.from_matrices(by_term), Rows.from_matrices(by_document)
        terms, documents = self.parts
        # Other weights would break ties another way, and so renumber the topics of saved fits.
        weights = np.random.default_rng(0).integers(2**20, size=terms.width + documents.width, dtype=np.int32)
        sums = _compute_row_sums(*terms[:3], weights) + _compute_row_sums(
            *documents[:3], weights[terms.width :]
        )
        self.totals, self.fingerprints = sums

    def compute_overlaps(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The overlap of first[i] with second[i]. Quickest where equal values of `first` are adjacent."""
        common = sum(_sum_paired_minima(*part, first, second) for part in self.parts)
        return 2 * common / (self.totals[first] + self.totals[second])

    def average(self, rows: np.ndarray) -> list[sp.csr_matrix]:
        """By term and by document, the mean profile of each column of `rows`. UNMATCHED counts as 0."""
        means = []
        rows = np.ascontiguousarray(rows.T)
        for part in self.parts:
            counts, columns, starts = _sum_rows(*part, rows)
            means.append(
                sp.csr_matrix(
                    (counts / np.float64(rows.shape[1]), columns.copy(), starts), (len(rows), part.width)
                )
            )
        return means

    def match(self, first: np.ndarray, second: np.ndarray, min_overlap: float) -> Matches:
        """For each of `first`, its partner's index in `second` (or UNMATCHED) and their overlap.

        The closest pairs go first. Maximising the sum instead would break a near-perfect pair to make two
        poor ones. Pairs that overlap by less than `min_overlap` are not made.
        """
        common = np.zeros((len(first), len(second)), np.float32)
        for part in self.parts:
            _add_pairwise_minima(*part, first, second, common)
        common /= (self.totals[first, None] + self.totals[second]) / 2
        rows, columns = np.nonzero(common >= min_overlap)
        order = np.argsort(-common[rows, columns], kind="stable")
        partner = np.full(len(first), UNMATCHED)
        _pair_in_order(rows[order], columns[order], partner, np.zeros(len(second), bool))
        overlap = np.zeros(len(first))
        found = np.flatnonzero(partner != UNMATCHED)
        overlap[found] = np.minimum(common[found, partner[found]], 1)
        return Matches(partner, overlap)


@compile_cached_reduction
def _compute_row_sums(
    starts: np.ndarray, columns: np.ndarray, counts: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Each row's sum, plain and weighted."""
    sums = np.empty((2, len(starts) - 1))
    for row in range(len(starts) - 1):
        total = fingerprint = 0.0
        for cell in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total += counts[cell]
            fingerprint += np.float64(counts[cell]) * weights[np.uint32(columns[cell])]
        sums[0, row] = total
        sums[1, row] = fingerprint
    return sums


@compile_cached_reduction
def _sum_paired_minima(
    starts: np.ndarray,
    columns: np.ndarray,
    counts: np.ndarray,
    width: int,
    first: np.ndarray,
    second: np.ndarray,
) -> np.ndarray:
    """For each pair of rows, the sum of the smaller of their counts."""
    common = np.empty(len(first))
    dense = np.zeros(width, np.float32)
    for pair in range(len(first)):
        own = range(np.uint64(starts[first[pair]]), np.uint64(starts[first[pair] + 1]))
        if pair == 0 or first[pair - 1] != first[pair]:
            for cell in own:
                dense[np.uint32(columns[cell])] = counts[cell]
        total = 0.0
        for cell in range(np.uint64(starts[second[pair]]), np.uint64(starts[second[pair] + 1])):
            other = dense[np.uint32(columns[cell])]
            total += other if other < counts[cell] else counts[cell]
        common[pair] = total
        if pair + 1 < len(first) and first[pair + 1] != first[pair]:
            for cell in own:
                dense[np.uint32(columns[cell])] = 0
    return common


@compile_cached
def _sum_rows(
    starts: np.ndarray, columns: np.ndarray, counts: np.ndarray, width: int, rows: np.ndarray
) -> tuple:
    """The CSR arrays, with sorted columns, of the sum over each row of `rows`."""
    sums = np.empty(len(counts), np.float32)
    sum_columns = np.empty(len(counts), np.int32)
    ends = np.zeros(len(rows) + 1, np.int64)
    dense = np.zeros(width + WORD_BITS, np.float32)
    size = 0
    for topic in range(len(rows)):
        for row in rows[topic]:
            if row != UNMATCHED:
                for cell in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                    dense[np.uint32(columns[cell])] += counts[cell]
        for offset in range(0, width, WORD_BITS):
            filled = compare_nonzero(dense, offset)
            while filled:
                column = np.uint64(offset + find_lowest_bit(filled))
                sums[np.uint64(size)] = dense[column]
                sum_columns[np.uint64(size)] = column
                dense[column] = 0
                filled = filled & (filled - 1)
                size = size + 1
        ends[topic + 1] = size
    return sums[:size], sum_columns[:size], ends


@compile_cached
def _add_pairwise_minima(
    starts: np.ndarray,
    columns: np.ndarray,
    counts: np.ndarray,
    width: int,
    first: np.ndarray,
    second: np.ndarray,
    common: np.ndarray,
) -> None:
    """common[i, j] += the sum of the smaller of two rows' counts, through an index of `second` by column."""
    ends = np.zeros(width + 2, np.int64)
    for row in second:
        for cell in range(starts[row], starts[row + 1]):
            ends[columns[cell] + 2] += 1
    for column in range(width):
        ends[column + 2] += ends[column + 1]
    entry_rows = np.empty(ends[-1], np.int32)
    entry_counts = np.empty(ends[-1], np.float32)
    for j in range(len(second)):
        for cell in range(starts[second[j]], starts[second[j] + 1]):
            entry = ends[columns[cell] + 1]
            entry_rows[entry] = j
            entry_counts[entry] = counts[cell]
            ends[columns[cell] + 1] += 1
    for i in range(len(first)):
        for cell in range(starts[first[i]], starts[first[i] + 1]):
            for entry in range(ends[columns[cell]], ends[columns[cell] + 1]):
                common[i, entry_rows[entry]] += min(counts[cell], entry_counts[entry])


@compile_cached
def _pair_in_order(rows: np.ndarray, columns: np.ndarray, partner: np.ndarray, is_paired: np.ndarray) -> None:
    for pair in range(len(rows)):
        if partner[rows[pair]] == UNMATCHED and not is_paired[columns[pair]]:
            partner[rows[pair]] = columns[pair]
            is_paired[columns[pair]] = True
