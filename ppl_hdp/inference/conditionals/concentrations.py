"""The conditional of alpha, beta or gamma given table counts, under any prior.

Each has the form prior(x) x^tables prod [Gamma(y + start) / Gamma(y + end)]^repeats, with y = scale x.
`ratio_terms` holds that product as three float rows: start, end and repeats.
"""

import math

import numpy as np

from ppl_hdp.models.priors import Hyperparameter, is_fixed, tabulate
from ppl_hdp.numerics.compiled import compile_cached, compile_internal
from ppl_hdp.numerics.randomness import draw_uniform

# Plain tuples, which Numba unboxes faster than named ones: these kernels run for a few microseconds.
type _Table = tuple[float, float, np.ndarray]  # the fields of a TabulatedPrior
type _Target = tuple[_Table, float, np.ndarray, float]  # prior, tables, ratio_terms, scale


class Concentration:
    """One concentration: its current value and, unless it is fixed, its prior."""

    def __init__(self, hyperparameter: Hyperparameter, initial_value: float) -> None:
        self.prior: _Table | None = None
        if is_fixed(hyperparameter):
            self.value = float(hyperparameter)
        else:
            table = tabulate(hyperparameter)
            self.prior = (table.lower, table.upper, table.log_density)
            self.initialize(initial_value)

    def initialize(self, value: float) -> None:
        """Unless fixed, move to the nearest value whose log prior is within 10 of the maximum."""
        if self.prior is not None:
            lower, upper, log_density = self.prior
            grid = np.linspace(lower, upper, len(log_density))[log_density > log_density.max() - 10]
            self.value = math.exp(grid[np.abs(grid - math.log(value)).argmin()])

    def update(self, rng_state: np.ndarray, tables: int, ratio_terms: np.ndarray, scale: float = 1.0) -> None:
        if self.prior is not None:
            target = (self.prior, float(tables), ratio_terms, float(scale))
            self.value = _run_slice_step(rng_state, self.value, target)

    def compute_log_density(self, log_value: float) -> float:
        """The log prior density of the logarithm, up to a constant. The value must not be fixed."""
        assert self.prior is not None
        return _interpolate_prior(self.prior, log_value)

    def compute_log_prior(self) -> float:
        """Up to a constant."""
        if self.prior is None:
            return 0.0
        log_value = math.log(self.value)
        return _interpolate_prior(self.prior, log_value) - log_value


def build_gamma_ratio_terms(sizes: np.ndarray | list[int], repeats: np.ndarray | float = 1.0) -> np.ndarray:
    """The `ratio_terms` of Pólya urns that start empty and end at `sizes`."""
    ratio_terms = np.zeros((3, len(sizes)))
    ratio_terms[1] = sizes
    ratio_terms[2] = repeats
    return ratio_terms


def build_length_terms(doc_lengths: np.ndarray) -> np.ndarray:
    """The `ratio_terms` of alpha: one for each distinct length of a document."""
    return build_gamma_ratio_terms(*np.unique(doc_lengths[doc_lengths > 0], return_counts=True))


@compile_cached
def _interpolate_prior(table: _Table, log_x: float) -> float:
    """A parabola through the three nearest points: exact for a log-normal prior, however tight."""
    lower, upper, values = table
    if not lower - 1e-9 <= log_x <= upper + 1e-9:
        return -math.inf
    position = (log_x - lower) / (upper - lower) * (len(values) - 1)
    nearest = int(position + 0.5)
    nearest += (nearest == 0) - (nearest == len(values) - 1)
    left = values[nearest - 1]
    middle = values[nearest]
    right = values[nearest + 1]
    if left + middle + right < -1e299:
        return -math.inf
    offset = position - nearest
    return middle + offset * (right - left + offset * (right - 2 * middle + left)) / 2


@compile_internal
def _compute_log_conditional(log_x: float, target: _Target) -> float:
    table, tables, ratio_terms, scale = target
    log_ratios = sum_log_gamma_ratios(scale * math.exp(log_x), ratio_terms)
    return _interpolate_prior(table, log_x) + tables * log_x + log_ratios


@compile_cached
def sum_log_gamma_ratios(y: float, ratio_terms: np.ndarray) -> float:
    total = 0.0
    log_gamma_y = math.lgamma(y)
    for index in range(ratio_terms.shape[1]):
        if ratio_terms[1, index]:
            numerator = math.lgamma(y + ratio_terms[0, index]) if ratio_terms[0, index] else log_gamma_y
            total += ratio_terms[2, index] * (numerator - math.lgamma(y + ratio_terms[1, index]))
    return total


@compile_cached
def _run_slice_step(rng_state: np.ndarray, x: float, target: _Target) -> float:
    log_x = math.log(x)
    level = _compute_log_conditional(log_x, target) + math.log(draw_uniform(rng_state))
    width = 6 / math.sqrt(1 + target[1])  # the conditional of log x narrows with the root of the tables
    left = log_x - width * draw_uniform(rng_state)
    right = left + width
    left_steps = int(64 * draw_uniform(rng_state))
    right_steps = 63 - left_steps
    while left_steps and _compute_log_conditional(left, target) > level:
        left -= width
        left_steps -= 1
    while right_steps and _compute_log_conditional(right, target) > level:
        right += width
        right_steps -= 1
    while right - left > 1e-12:
        proposal = left + (right - left) * draw_uniform(rng_state)
        if _compute_log_conditional(proposal, target) > level:
            return math.exp(proposal)
        if proposal < log_x:
            left = proposal
        else:
            right = proposal
    return x
