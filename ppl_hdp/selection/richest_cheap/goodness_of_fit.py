"""The G² test of each size on a small, dense table.

With few documents, a fifth of the tokens and a standard error over documents have little power. G² uses all
tokens, and its null distribution needs no replication.
"""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import chdtrc, rel_entr

from ppl_hdp.inference.em.optimizer import EM, Factors
from ppl_hdp.selection.richest_cheap.pruning import SMOOTHING

_MAX_CELLS = 2000  # in larger tables the held-out score has power, and the bias of G² accumulates
_MAX_TOKENS = 10**7  # beyond this, single-precision EM does not resolve G²
_MIN_COUNT = 5
_MIN_DENSE_FRACTION = 0.8  # of cells with _MIN_COUNT tokens: Cochran's condition for the chi-square limit
_REJECTION_LEVEL = 0.001
_ACCEPTANCE_LEVEL = 0.01
_NOISE_LEVEL = 0.02
_NOISE_REPEATS = 1000


def is_testable(counts: sp.csr_matrix) -> bool:
    """Whether G² is approximately chi-square distributed for this table."""
    cell_count = counts.shape[0] * counts.shape[1]
    return (
        min(counts.shape) > 1
        and cell_count <= _MAX_CELLS
        and counts.data.sum(dtype=float) <= _MAX_TOKENS
        and np.count_nonzero(counts.data >= _MIN_COUNT) >= _MIN_DENSE_FRACTION * cell_count
    )


def tabulate_goodness_of_fit(counts: sp.csr_matrix, starts: dict[int, Factors]) -> pd.DataFrame:
    """One row a size, refitted to all tokens: `g2`, its `df` and `p_value`, and `aic` = g2 - 2 df."""
    em = EM(counts)
    observed = counts.toarray()
    rows = {}
    for size, start in sorted(starts.items()):
        weights, components = em.anneal(start, strength=SMOOTHING).factors
        fitted = weights.astype(float) @ components
        g2 = max(2 * rel_entr(observed, fitted * (em.lengths / fitted.sum(axis=1))[:, None]).sum(), 0.0)
        df = (counts.shape[0] - size) * (counts.shape[1] - size)
        rows[size] = {"g2": g2, "df": df, "p_value": chdtrc(df, g2) if df else np.nan, "aic": g2 - 2 * df}
    return pd.DataFrame.from_dict(rows, orient="index")


def select_adequate_size(table: pd.DataFrame, size: int, shape: tuple[int, int]) -> int:
    """`size`, unless G² rejects it and accepts a larger one: then the smallest accepted.

    Enough components absorb any overdispersion, so the last one must also remove a larger fraction of G² than
    it would of pure noise, whatever that noise's variance.
    """
    accepted = table.index[(table.index > size) & (table["p_value"] > _ACCEPTANCE_LEVEL)]
    if not table["p_value"][size] < _REJECTION_LEVEL or accepted.empty:
        return size
    larger = int(accepted[0])
    removed = 1 - table["g2"][larger] / table["g2"][larger - 1]
    return (
        larger if removed > _simulate_noise_threshold(shape[0] - larger + 1, shape[1] - larger + 1) else size
    )


def _simulate_noise_threshold(row_count: int, column_count: int) -> float:
    """An upper quantile of the fraction of a Gaussian matrix's sum of squares in its first singular value."""
    noise = np.random.default_rng(0).standard_normal((_NOISE_REPEATS, row_count, column_count))
    squares = np.linalg.svdvals(noise) ** 2
    return float(np.quantile(squares[:, 0] / squares.sum(axis=1), 1 - _NOISE_LEVEL))
