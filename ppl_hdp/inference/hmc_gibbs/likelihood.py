"""The negative binomial log likelihood in float32, in forms that are free of cancellation at any count."""

import math

import numpy as np

from ppl_hdp.numerics.compiled import compile_cached_reduction, compile_inline, compile_reduction
from ppl_hdp.numerics.fast_math import log_complement

F = np.float32
MIN_MEAN = F(1e-15)
_BELOW_ONE = F(1 - 2.0**-24)


@compile_reduction
def compute_log_ratio(
    counts: np.ndarray, old: np.ndarray, new: np.ndarray, dispersions: np.ndarray
) -> np.float32:
    """The change in log likelihood from the `old` means to the `new`."""
    total = F(0)
    for cell in range(len(counts)):
        total += _compute_cell_ratio(counts[cell], old[cell], new[cell], dispersions[cell])
    return total


@compile_cached_reduction
def score_rows(counts: np.ndarray, means: np.ndarray, dispersions: np.ndarray) -> np.ndarray:
    """Each row's log likelihood, less that of Poisson counts at their own values."""
    totals = np.empty(len(counts))
    for row in range(len(counts)):
        dispersion = F(dispersions[row])
        size = 1 / dispersions[row]
        if size < 10:
            remainder = F(
                math.lgamma(size) - (size - 0.5) * math.log(size) + size - math.log(2 * math.pi) / 2
            )
        else:
            remainder = _compute_stirling_remainder(dispersion)
        total = F(0)
        for cell in range(counts.shape[1]):
            count = counts[row, cell]
            inflation = count * dispersion
            saturated = _compute_stirling_remainder(dispersion / (F(1) + inflation)) - remainder
            saturated -= F(0.5) * log_complement(-inflation)
            total += _compute_cell_ratio(count, count, means[row, cell], dispersion)
            total += saturated if count > 0 else F(0)
        totals[row] = total
    return totals


@compile_inline
def _compute_cell_ratio(
    count: np.float32, old: np.float32, new: np.float32, dispersion: np.float32
) -> np.float32:
    before = max(old, MIN_MEAN)
    after = max(new, MIN_MEAN)
    drop = before - after
    odds = log_complement(min(drop / (before * (F(1) + dispersion * after)), _BELOW_ONE))
    size = F(1) / dispersion
    return count * odds - size * log_complement(min(drop / (size + before), _BELOW_ONE))


@compile_inline
def _compute_stirling_remainder(inverse: np.float32) -> np.float32:
    """log Gamma(x) less Stirling's formula, at x = 1 / `inverse`, good to 1e-4 if x >= 1."""
    square = max(inverse, F(1e-9)) ** 2
    lower = F(1) + F(195 / 371 * 0.6) * square
    middle = lower + F(53 / 210) * square
    return F(1 / 12) * inverse * middle / (middle + F(1 / 30) * square * lower)
