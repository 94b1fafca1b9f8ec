"""Exact updates of one factor of a negative binomial factorization, row by row, given the other factor.

Row i has counts[i] ~ NegativeBinomial(mean weights[i] @ factors) and Gamma priors on its weights. Each weight
is measured in its conditional standard deviation, which comes from fixed reference precisions and so does
not depend on the row's state. Small weights take an independence Metropolis step that switches them on or
off, and the others share a Hamiltonian trajectory. The cost does not depend on the size of the counts.
"""

import math
from typing import NamedTuple

import numpy as np

from ppl_hdp.inference.hmc_gibbs.likelihood import MIN_MEAN, compute_log_ratio
from ppl_hdp.numerics.compiled import compile_cached, compile_inline
from ppl_hdp.numerics.randomness import draw_uniform
from ppl_hdp.numerics.simd import LANES, broadcast_scalar, dot, load, store

F = np.float32
MIN_WEIGHT = 1e-12  # smaller weights count as 0 in a mean, which keeps float32 products normal
_MAX_WEIGHT = 1e18  # its square is finite in float32
# In conditional standard deviations.
_JUMP_LIMIT = 3.0
_JUMP_RESOLUTION = 1e-3
_HMC_MIDPOINT = 0.15  # a weight of this size joins the trajectory with probability 1/2


class RowLikelihood(NamedTuple):
    """The float32 matrices have their columns padded with zeros to a multiple of LANES."""

    counts: np.ndarray  # (row, column)
    precisions: np.ndarray  # (row, column): 1 / variance at the reference means
    factors: np.ndarray  # (component, column)
    dispersions: np.ndarray  # (row, column); the padding must be positive


class RowPrior(NamedTuple):
    """prod w^(shape - 1) exp(-rate w), times each component's sum over the rows to its `sum_exponents`."""

    shapes: np.ndarray  # (row, component); 0 holds a weight fixed
    rates: np.ndarray  # (row, component)
    sum_exponents: np.ndarray  # (component,)


class _Row(NamedTuple):
    """One row's views and scratch arrays."""

    counts: np.ndarray
    precisions: np.ndarray
    factors: np.ndarray  # flat
    dispersions: np.ndarray
    weights: np.ndarray
    shapes: np.ndarray
    rates: np.ndarray
    sum_exponents: np.ndarray
    other_rows: np.ndarray  # each component's sum over the other rows
    scales: np.ndarray
    means: np.ndarray
    proposed_means: np.ndarray
    fixed_means: np.ndarray
    buffer: np.ndarray


@compile_cached
def update_rows(
    rng_state: np.ndarray,
    likelihood: RowLikelihood,
    prior: RowPrior,
    weights: np.ndarray,
    normals: np.ndarray,
    step_count: int,
) -> np.ndarray:
    """Update `weights` in place. Returns their conditional standard deviations."""
    row_count, component_count = weights.shape
    column_count = likelihood.counts.shape[1]
    scales = np.zeros((row_count, component_count))
    # Sums are built by addition only: subtracting a dominant weight would lose the rest.
    later_rows = np.zeros((row_count, component_count))
    for index in range(row_count - 1, 0, -1):
        for component in range(component_count):
            later_rows[index - 1, component] = later_rows[index, component] + weights[index, component]
    earlier_rows = np.zeros(component_count)
    buffers = np.empty((4, column_count), F)
    selected = np.empty(component_count, np.int64)
    coordinates = np.empty((5, component_count))
    factors = likelihood.factors.reshape(-1)
    for index in range(row_count):
        for component in range(component_count):
            later_rows[index, component] += earlier_rows[component] + 1e-100
        row = _Row(
            likelihood.counts[index],
            likelihood.precisions[index],
            factors,
            likelihood.dispersions[index],
            weights[index],
            prior.shapes[index],
            prior.rates[index],
            prior.sum_exponents,
            later_rows[index],
            scales[index],
            buffers[0],
            buffers[1],
            buffers[2],
            buffers[3],
        )
        _update_row(rng_state, row, normals[index], step_count, selected, coordinates)
        for component in range(component_count):
            earlier_rows[component] += weights[index, component]
    return scales


@compile_inline
def _update_row(
    rng_state: np.ndarray,
    row: _Row,
    normals: np.ndarray,
    step_count: int,
    selected: np.ndarray,
    coordinates: np.ndarray,
) -> None:
    _fill(row.means, MIN_MEAN)
    for component in range(len(row.weights)):
        _add_component(row, component, row.weights[component], row.means)
    for component in range(len(row.weights)):
        if row.shapes[component] > 0:
            row.scales[component] = _compute_scale(row, component)
            _propose_jump(rng_state, row, component)
    size = 0
    _fill(row.fixed_means, MIN_MEAN)
    for component in range(len(row.weights)):
        square = row.weights[component] ** 2
        if (
            row.shapes[component] > 0
            and row.weights[component] > MIN_WEIGHT
            and draw_uniform(rng_state) * (square + (_HMC_MIDPOINT * row.scales[component]) ** 2) < square
        ):
            selected[size] = component
            size += 1
        else:
            _add_component(row, component, row.weights[component], row.fixed_means)
    if size:
        _run_trajectory(rng_state, row, selected[:size], normals, step_count, coordinates)


@compile_inline
def _fill(vector: np.ndarray, value: np.float32) -> None:
    for offset in range(0, len(vector), LANES):
        store(vector, offset, broadcast_scalar(value))


@compile_inline
def _add_component(row: _Row, component: int, weight: float, means: np.ndarray) -> None:
    if weight > MIN_WEIGHT:
        start = component * len(means)
        for offset in range(0, len(means), LANES):
            store(
                means,
                offset,
                load(means, offset) + broadcast_scalar(weight) * load(row.factors, start + offset),
            )


@compile_inline
def _compute_scale(row: _Row, component: int) -> float:
    width = len(row.buffer)
    start = component * width
    for offset in range(0, width, LANES):
        store(row.buffer, offset, load(row.precisions, offset) * load(row.factors, start + offset))
    information = np.float64(dot(row.buffer, 0, row.factors, start, width))
    slope = row.sum_exponents[component] / row.other_rows[component]
    information += (row.rates[component] - slope) ** 2 / max(row.shapes[component], 1.0)
    return 1 / math.sqrt(information + abs(slope) / row.other_rows[component] + 1e-60)


@compile_inline
def _compute_log_rate_factor(row: _Row, component: int, weight: float) -> float:
    """The log prior of a weight, without its power (shape - 1)."""
    total = -row.rates[component] * weight
    if row.sum_exponents[component]:
        total += row.sum_exponents[component] * math.log(row.other_rows[component] + weight)
    return total


@compile_inline
def _propose_jump(rng_state: np.ndarray, row: _Row, component: int) -> None:
    """Below the limit, propose from a mixture of the prior's power law and the uniform distribution."""
    limit = _JUMP_LIMIT * row.scales[component]
    current = row.weights[component] / limit
    if current >= 1:
        return
    shape = row.shapes[component]
    uniform_share = min(0.1 + 2 * shape, 0.5)
    proposed = draw_uniform(rng_state)
    if draw_uniform(rng_state) > uniform_share:
        proposed = math.exp(max(math.log(proposed) / shape, -200.0))
    if max(current, proposed) < _JUMP_RESOLUTION:
        return
    power_law = (1 - uniform_share) * shape
    log_ratio = math.log(
        (power_law + uniform_share * current ** (1 - shape))
        / (power_law + uniform_share * proposed ** (1 - shape))
    )
    log_ratio += _compute_log_rate_factor(row, component, proposed * limit)
    log_ratio -= _compute_log_rate_factor(row, component, current * limit)
    change = broadcast_scalar((proposed - current) * limit)
    start = component * len(row.means)
    for offset in range(0, len(row.means), LANES):
        store(
            row.proposed_means, offset, load(row.means, offset) + change * load(row.factors, start + offset)
        )
    log_ratio += float(compute_log_ratio(row.counts, row.means, row.proposed_means, row.dispersions))
    if math.log(draw_uniform(rng_state)) < log_ratio:
        row.weights[component] = proposed * limit
        for offset in range(0, len(row.means), LANES):
            store(row.means, offset, load(row.proposed_means, offset))


@compile_inline
def _run_trajectory(
    rng_state: np.ndarray,
    row: _Row,
    selected: np.ndarray,
    normals: np.ndarray,
    step_count: int,
    coordinates: np.ndarray,
) -> None:
    """A weight of u standard deviations has the position u - 1 / u."""
    positions = coordinates[0]
    momenta = coordinates[1]
    steps = coordinates[2]
    values = coordinates[3]
    forces = coordinates[4]
    width = len(row.means)
    # Gershgorin's row sums of the scaled Fisher matrix as masses bound every frequency by 1.
    _fill(row.buffer, F(0))
    for component in selected:
        _add_component(row, component, row.scales[component], row.buffer)
    for offset in range(0, width, LANES):
        store(row.buffer, offset, load(row.buffer, offset) * load(row.precisions, offset))
    # Mostly near the stable limit, and sometimes far below it for rows that the reference describes badly.
    step = 1.7 * math.exp(-2.5 * draw_uniform(rng_state) ** 3) / (1 + len(selected) / 8) ** 0.25
    log_ratio = 0.0
    for index, component in enumerate(selected):
        mass = row.scales[component] * dot(row.buffer, 0, row.factors, component * width, width)
        steps[index] = step / math.sqrt(max(mass, 1.0) + 0.5)
        values[index] = row.weights[component] / row.scales[component]
        positions[index] = values[index] - 1 / values[index]
        momenta[index] = normals[index]
        log_ratio += momenta[index] ** 2 / 2 - _compute_log_prior(row, component, values[index])

    _compute_forces(row, selected, values, row.means, forces)
    for _ in range(1 + int(step_count * (0.5 + draw_uniform(rng_state)))):
        for index in range(len(selected)):
            momenta[index] += steps[index] / 2 * forces[index]
            positions[index] += steps[index] * momenta[index]
            values[index] = (positions[index] + math.sqrt(positions[index] ** 2 + 4)) / 2
        _compute_forces(row, selected, values, row.proposed_means, forces)
        for index in range(len(selected)):
            momenta[index] += steps[index] / 2 * forces[index]

    for index, component in enumerate(selected):
        if not MIN_WEIGHT < values[index] * row.scales[component] < _MAX_WEIGHT:
            return
        log_ratio += _compute_log_prior(row, component, values[index]) - momenta[index] ** 2 / 2
    log_ratio += float(compute_log_ratio(row.counts, row.means, row.proposed_means, row.dispersions))
    if math.log(draw_uniform(rng_state)) < log_ratio:
        for index, component in enumerate(selected):
            row.weights[component] = values[index] * row.scales[component]


@compile_inline
def _compute_log_prior(row: _Row, component: int, value: float) -> float:
    """The log density of a position: the prior, the chance of selection and the Jacobian."""
    square = value * value
    total = (row.shapes[component] + 3) * math.log(value) - math.log(
        (square + _HMC_MIDPOINT**2) * (square + 1)
    )
    return total + _compute_log_rate_factor(row, component, value * row.scales[component])


@compile_inline
def _compute_forces(
    row: _Row, selected: np.ndarray, values: np.ndarray, means: np.ndarray, forces: np.ndarray
) -> None:
    """Fill `means`, and `forces` with the gradient of the log target by position."""
    width = len(means)
    for offset in range(0, width, LANES):
        store(means, offset, load(row.fixed_means, offset))
    for index in range(len(selected)):
        _add_component(row, selected[index], values[index] * row.scales[np.uint64(selected[index])], means)
    for offset in range(0, width, LANES):
        mean = load(means, offset)
        variance = mean + load(row.dispersions, offset) * mean * mean
        store(row.buffer, offset, (load(row.counts, offset) - mean) / variance)
    for index in range(len(selected)):
        component = np.uint64(selected[index])
        value = values[index]
        scale = row.scales[component]
        slope = dot(row.buffer, 0, row.factors, selected[index] * width, width) - row.rates[component]
        if row.sum_exponents[component]:
            slope += row.sum_exponents[component] / (row.other_rows[component] + value * scale)
        square = value * value
        inverse = 1 / (square + 1)
        by_log = slope * scale * value + row.shapes[component] + 3
        by_log -= 2 * square * (inverse + 1 / (square + _HMC_MIDPOINT**2))
        forces[index] = by_log * value * inverse
