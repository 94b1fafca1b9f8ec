"""What the global steps need to know of the assignments, in a size that does not grow with the corpus."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl_hdp.numerics.compiled import compile_cached, compile_inline

MIN_LARGE_COUNT = 32
_ROW_SHIFT = 44
_COUNT_MASK = (1 << _ROW_SHIFT) - 1


class CountHistogram(NamedTuple):
    """How often each count occurs in each row of a count matrix.

    histogram[row, count] covers counts below MIN_LARGE_COUNT (column 0 is scratch). Its last column is the
    number of other counts, and `large` lists those, each packed with its row.
    """

    histogram: np.ndarray
    large: np.ndarray

    @classmethod
    def allocate(cls, row_count: int, total: int) -> CountHistogram:
        """With capacity for counts that sum to `total`."""
        return cls(
            np.zeros((row_count, MIN_LARGE_COUNT + 1), np.int32),
            np.empty(total // MIN_LARGE_COUNT + 1, np.int64),
        )

    @classmethod
    def from_entries(cls, row: np.ndarray, count: np.ndarray, row_count: int) -> CountHistogram:
        row = row.astype(np.int64)
        count = count.astype(np.int64)
        cells = np.bincount(
            row * (MIN_LARGE_COUNT + 1) + np.minimum(count, MIN_LARGE_COUNT),
            minlength=row_count * (MIN_LARGE_COUNT + 1),
        )
        large = count >= MIN_LARGE_COUNT
        return cls(
            cells.reshape(row_count, -1).astype(np.int32), np.sort(row[large] << _ROW_SHIFT | count[large])
        )

    @classmethod
    def from_counts(cls, count: np.ndarray) -> CountHistogram:
        return cls.from_entries(np.zeros(len(count), np.int8), count, 1)

    @classmethod
    def merge(cls, parts: Sequence[CountHistogram]) -> CountHistogram:
        """The same for any division of the counts into parts. Reuses the first part's histogram."""
        histogram = parts[0].histogram
        for part in parts[1:]:
            histogram += part.histogram
        large = np.concatenate([part.large for part in parts])
        large.sort()
        return cls(histogram, large)

    def trim(self, used: int) -> CountHistogram:
        """Without the unused capacity."""
        return CountHistogram(self.histogram, self.large[:used])


@compile_inline
def add_count(histogram: np.ndarray, large: np.ndarray, used: int, row: int | np.uint64, count: int) -> int:
    """Add one count to a CountHistogram's arrays; returns how much of `large` is now used."""
    histogram[np.uint64(row), np.uint64(count if count < MIN_LARGE_COUNT else MIN_LARGE_COUNT)] += 1
    large[np.uint64(used)] = np.int64(row) << _ROW_SHIFT | count
    return used + (count >= MIN_LARGE_COUNT)


@compile_inline
def unpack_entry(entry: int) -> tuple[int, int]:
    """The row and count of an entry of CountHistogram.large."""
    return entry >> _ROW_SHIFT, entry & _COUNT_MASK


class SufficientStatistics(NamedTuple):
    topic_tokens: np.ndarray
    documents: CountHistogram  # of the document-topic counts, a row for each topic
    terms: CountHistogram  # of the topic-word counts, all in one row

    @classmethod
    def from_margins(cls, doc_topic: np.ndarray, term_topic: np.ndarray) -> SufficientStatistics:
        """From dense (document, topic) and (term, topic) counts."""
        documents, topics = np.nonzero(doc_topic)
        return cls(
            doc_topic.sum(0),
            CountHistogram.from_entries(topics, doc_topic[documents, topics], doc_topic.shape[1]),
            CountHistogram.from_counts(term_topic[term_topic > 0]),
        )


class SweepResult(NamedTuple):
    statistics: SufficientStatistics
    # The sum over tokens of log sum_k (m_dk + alpha psi_k) (n_kv + beta) / (n_k + V beta), each token
    # left out of its own counts.
    log_normalizer: float


@compile_cached
def sum_log_rising_factorials(histogram: np.ndarray, large: np.ndarray, concentrations: np.ndarray) -> float:
    """The sum over a CountHistogram of log Gamma(c + count) / Gamma(c), for each row's concentration c."""
    total = 0.0
    for row in range(len(histogram)):
        tail_count = 0
        for count in range(MIN_LARGE_COUNT, 0, -1):
            tail_count += histogram[row, count]
            if tail_count:
                total += tail_count * math.log(concentrations[row] + (count - 1))
    for entry in large:
        row, count = unpack_entry(entry)
        total += math.lgamma(concentrations[row] + count) - math.lgamma(concentrations[row] + MIN_LARGE_COUNT)
    return total
