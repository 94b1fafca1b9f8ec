"""Whether a table is noisier than any multinomial admixture of moderate rank, judged without a fit.

Poisson counts estimate their own variance. Scaled so that every row and column has mean variance 1, the noise
has a known spectrum (Landa, Zhang and Kluger 2022), so the signal's singular values can be set aside and
the rest compared with 1.
"""

import math

import numpy as np
import scipy.sparse as sp

_MAX_CELLS = 2_000_000  # zeros included: the sampler of overdispersed counts visits them all
MIN_SIDE = 10  # documents and terms; in a smaller table, noise and components cannot be told apart
_MIN_MEAN_COUNT = 4  # of the non-zero cells
_MIN_UNDECIDED_MEAN_COUNT = 10
_MAX_TESTED_SIDE = 1000
_MIN_INFLATION = 1.05
_MIN_Z_SCORE = 5
_MAX_RANK_FRACTION = 0.75
_MIN_DEGREES_OF_FREEDOM = 20
_MIN_GAP = 1.5  # the ratio of the signal's last singular value to the next


def is_dense_table(counts: sp.csr_matrix) -> bool:
    """Whether the counts are heavy, and few enough for a sampler that visits every cell."""
    return (
        math.prod(counts.shape) <= _MAX_CELLS and counts.data.sum(dtype=float) >= _MIN_MEAN_COUNT * counts.nnz
    )


def is_overdispersed(counts: sp.csr_matrix) -> bool:
    """False also for a table that is too small, too large or too light for the overdispersed likelihood."""
    if not is_dense_table(counts):
        return False
    table = _select_heavy_block(counts.toarray().astype(float))
    if min(table.shape) < MIN_SIDE:
        return False
    row_count, column_count = table.shape
    column_scales = np.ones(column_count)
    for _ in range(50):
        row_scales = column_count / (table @ column_scales)
        column_scales = row_count / (row_scales @ table)
    spectrum = np.linalg.svd(table * np.sqrt(np.outer(row_scales, column_scales)), compute_uv=False)
    rank = np.count_nonzero(spectrum > math.sqrt(row_count) + math.sqrt(column_count))
    degrees_of_freedom = int((row_count - rank) * (column_count - rank))
    if rank > _MAX_RANK_FRACTION * len(spectrum) and (
        degrees_of_freedom < _MIN_DEGREES_OF_FREEDOM or spectrum[rank - 1] < _MIN_GAP * spectrum[rank]
    ):
        # What remains could be the noise's own smallest values. Many components would look the same, and
        # on light counts the multinomial finds those far sooner.
        return bool(counts.data.mean() >= _MIN_UNDECIDED_MEAN_COUNT)
    return is_inflated((spectrum[rank:] ** 2).sum(), degrees_of_freedom)


def is_inflated(statistic: float, degrees_of_freedom: int) -> bool:
    """Whether a chi-squared statistic exceeds its expectation, in size and in significance."""
    inflation = statistic / degrees_of_freedom
    return bool(inflation > max(_MIN_INFLATION, 1 + _MIN_Z_SCORE * math.sqrt(2 / degrees_of_freedom)))


def _select_heavy_block(table: np.ndarray) -> np.ndarray:
    """The heaviest terms and documents. The scaling fails on lines with very few non-zero cells."""
    for _ in range(2):
        heaviest = np.argsort(-table.sum(0), kind="stable")[:_MAX_TESTED_SIDE]
        table = table[:, heaviest[np.count_nonzero(table[:, heaviest], axis=0) >= 5]].T
    return table[:, table.any(0)]
