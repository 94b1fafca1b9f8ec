"""Exact moves of one document's masses, with the labels summed out. See `directions` for the layout."""

import math

import numpy as np

from ppl_hdp.inference.choquet.sums import (
    Series,
    add_multiple,
    compute_log_ratio,
    compute_max_decrease,
    expand_log_series,
)
from ppl_hdp.numerics.compiled import compile_inline, compile_internal
from ppl_hdp.numerics.randomness import draw_uniform

MIN_MASS = 1e-30  # a smaller mass has the likelihood of zero
_BRACKET_RADIUS = 6.0  # half the width of a slice's first bracket, in standard deviations


@compile_inline
def run_slice_step(
    rng_state: np.ndarray,
    values: np.ndarray,
    powers: np.ndarray,
    ratios: np.ndarray,
    slopes: np.ndarray,
    length: int,
    growth: float,
    mass_index: int,
    width: float,
) -> None:
    """Slice-sample values[own] while values[:length] follow `slopes` and sum(g) grows at rate `growth`.

    Under a prior shape a < 1 it works on g^a, where the prior's spike at zero is flat.
    """
    mass = values[mass_index]
    shape = powers[mass_index] + 1
    series = expand_log_series(slopes, values, powers, ratios, length)
    position = math.exp(shape * _draw_log_mass(rng_state, mass, shape)) if shape < 1 else mass
    level = math.log(draw_uniform(rng_state))
    low = position - width * draw_uniform(rng_state)
    high = low + width
    low = max(low, 0.0)
    for _ in range(200):  # by then the bracket is below rounding, and the mass stays
        trial = low + (high - low) * draw_uniform(rng_state)
        proposed = math.exp(math.log(trial) / shape) if shape < 1 else trial
        step = proposed - mass
        threshold = level + step * growth - ((shape - 1) * math.log(proposed / mass) if shape > 1 else 0.0)
        if _exceeds_threshold(series, ratios, powers, length, step, threshold):
            add_multiple(values, step, slopes, length)
            values[mass_index] = proposed
            return
        if trial < position:
            low = trial
        else:
            high = trial


@compile_internal
def compute_bracket_width(mode: float, scale: float, shape: float) -> float:
    exponent = min(shape, 1.0)
    low = max(mode - _BRACKET_RADIUS * scale, 0.0)
    high = mode + _BRACKET_RADIUS * scale
    return (2 if shape < 1 else 1.5) * high**exponent if low == 0 else high**exponent - low**exponent


@compile_inline
def run_swap_step(
    rng_state: np.ndarray,
    values: np.ndarray,
    powers: np.ndarray,
    ratios: np.ndarray,
    likelihoods: np.ndarray,
    prior_values: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """Swap the masses of two vertices that can explain one cell, by Metropolis-Hastings.

    A sparse prior makes each choice between similar vertices a mode of its own.
    """
    size, cells = likelihoods.shape
    cell = int(draw_uniform(rng_state) * cells)
    source = target = 0
    source_remainder = draw_uniform(rng_state) * values[cell]
    target_remainder = draw_uniform(rng_state) * prior_values[cell]
    for vertex in range(size - 1):
        source_remainder -= values[cells + vertex] * likelihoods[vertex, cell]
        target_remainder -= (powers[cells + vertex] + 1) * likelihoods[vertex, cell]
        source += source_remainder > 0
        target += target_remainder > 0
    if source == target:
        return
    source_mass = values[cells + source]
    target_mass = values[cells + target]
    source_shape = powers[cells + source] + 1
    target_shape = powers[cells + target] + 1
    for index in range(cells):
        slopes[index] = likelihoods[target, index] - likelihoods[source, index]
    series = expand_log_series(slopes, values, powers, ratios, cells)
    step = source_mass - target_mass
    log_odds = _draw_log_mass(rng_state, target_mass, target_shape) - _draw_log_mass(
        rng_state, source_mass, source_shape
    )
    proposal = source_shape / target_shape / (1 + step * ratios[cell])
    threshold = math.log(draw_uniform(rng_state) / proposal) - (source_shape - target_shape) * log_odds
    if _exceeds_threshold(series, ratios, powers, cells, step, threshold):
        add_multiple(values, step, slopes, cells)
        values[cells + source] = target_mass
        values[cells + target] = source_mass


@compile_inline
def _draw_log_mass(rng_state: np.ndarray, mass: float, shape: float) -> float:
    """A negligible mass may have underflowed, so its log is redrawn given that it is negligible."""
    return (
        math.log(mass) if mass > MIN_MASS else math.log(MIN_MASS) + math.log(draw_uniform(rng_state)) / shape
    )


@compile_inline
def _exceeds_threshold(
    series: Series,
    ratios: np.ndarray,
    powers: np.ndarray,
    length: int,
    step: float,
    threshold: float,
) -> bool:
    """Whether sum(powers log(1 + step ratios)) > needed.

    For x > -1/2, log(1 + x) is within x^4 / 2 of its cubic, which usually decides without a logarithm.
    """
    first, second, third, fourth, _, _ = series
    decrease = compute_max_decrease(series, step)
    if decrease >= 1:
        return False
    if decrease < 0.5:
        margin = step * (first - step * (second / 2 - step * third / 3)) - threshold
        if abs(margin) > fourth * (step * step) * (step * step) / 2:
            return margin > 0
    return compute_log_ratio(ratios, powers, step, length) > threshold
