"""Exact moves of one document's exposures under a spike-and-exponential prior.

Every move runs along a line of the `Tableau`, so the other vertices compensate for it and its Jacobian is 1.
The tableau only proposes: the exact likelihood decides.
"""

import math
from typing import NamedTuple

import numpy as np

from ppl_hdp.inference.choquet.sums import add_multiple, compute_log_ratio
from ppl_hdp.inference.choquet.tableau import Tableau, add_member, remove_member
from ppl_hdp.numerics import fast_math
from ppl_hdp.numerics.compiled import compile_inline, compile_reduction
from ppl_hdp.numerics.randomness import draw_uniform

F = np.float32
_NONE = -1  # in place of a vertex: the state in which none is added to the others
_BIRTH_PROBABILITY = 0.25
_MIN_RATIO = -1 + 1e-15  # keeps the log of an impossible count finite
_MIN_LOG_CHOICE = F(-20)  # keeps a difference of sums of the choice weights accurate
_BRACKET_WIDTH = 7.0  # in standard deviations


class Likelihood(NamedTuple):
    """One document's, as sum(powers log(1 + ratios)), with ratios relative to the reference means.

    Under the negative binomial, `inverses`, `powers` and `ratios` have a second half for mean + size.
    """

    profiles: np.ndarray  # (vertex, cell)
    reference: np.ndarray  # (cell,)
    inverses: np.ndarray
    powers: np.ndarray
    ratios: np.ndarray  # scratch
    means: np.ndarray  # (cell,) scratch


class State(NamedTuple):
    """Every array is by vertex."""

    exposures: np.ndarray  # 0 where absent
    costs: np.ndarray  # the log posterior falls by these for each unit of exposure
    log_odds: np.ndarray  # of the prior density just above 0 to the prior mass at 0
    origin: np.ndarray  # scratch: the members' exposures at t = 0 on a line
    log_masses: np.ndarray  # scratch
    choices: np.ndarray  # scratch, float32


class _Proposal(NamedTuple):
    """A logistic distribution of t, truncated to where every exposure is positive."""

    location: float
    scale: float
    low_cdf: float
    mass: float


@compile_reduction
def run_slice_step(
    rng_state: np.ndarray,
    likelihood: Likelihood,
    tableau: Tableau,
    state: State,
    size: int,
    vertex: int,
    cell_slopes: np.ndarray,
    min_width: float,
) -> None:
    """Move a present `vertex` against the first `size` members. `likelihood.means` must be current."""
    exposures = state.exposures
    means = likelihood.means
    cost = state.costs[vertex]
    width = max(_BRACKET_WIDTH / math.sqrt(tableau.precisions[vertex]), min_width)
    low = -width * draw_uniform(rng_state)
    high = low + width
    low = max(low, -exposures[vertex])
    for cell in range(len(means)):
        cell_slopes[cell] = likelihood.profiles[vertex, cell]
    for member in tableau.members[:size]:
        slope = tableau.rows[member, vertex]
        add_multiple(cell_slopes, -slope, likelihood.profiles[member], len(means))
        cost -= slope * state.costs[member]
        if slope > 0:
            high = min(high, exposures[member] / slope)
        elif slope < 0:
            low = max(low, exposures[member] / slope)
    level = _compute_log_likelihood(likelihood) + math.log(draw_uniform(rng_state))
    previous = 0.0
    for _ in range(200):  # by then the bracket is below rounding
        step = low + (high - low) * draw_uniform(rng_state)
        add_multiple(means, step - previous, cell_slopes, len(means))
        previous = step
        if _compute_log_likelihood(likelihood) - cost * step > level:
            break
        if step < 0:
            low = step
        else:
            high = step
    exposures[vertex] += previous
    for member in tableau.members[:size]:
        exposures[member] -= previous * tableau.rows[member, vertex]


@compile_reduction
def run_jumps(
    rng_state: np.ndarray, likelihood: Likelihood, tableau: Tableau, state: State, size: int, count: int
) -> None:
    """`count` proposals to add, remove or replace one of the `size` members."""
    exposures = state.exposures
    for member in tableau.members[:size]:
        state.origin[member] = exposures[member]
    log_density = _compute_log_density(likelihood, tableau, state, size, _NONE, 0.0)
    for _ in range(count):
        old = _NONE
        if draw_uniform(rng_state) > _BIRTH_PROBABILITY:
            index = int(draw_uniform(rng_state) * size)
            old = tableau.members[index]
            remove_member(tableau, size, index)
            size -= 1
        for member in tableau.members[:size]:
            shift = 0.0 if old == _NONE else exposures[old] * tableau.rows[member, old]
            state.origin[member] = exposures[member] + shift
        kept, log_density = _run_jump(rng_state, likelihood, tableau, state, size, old, log_density)
        if kept != _NONE:
            add_member(tableau, size, kept)
            size += 1


@compile_inline
def _run_jump(
    rng_state: np.ndarray,
    likelihood: Likelihood,
    tableau: Tableau,
    state: State,
    size: int,
    old: int,
    log_density: float,
) -> tuple[int, float]:
    """Metropolis-Hastings among the lines through `state.origin`. Returns the kept vertex and density."""
    # The state without a further vertex proposes a birth more often than another one removes its vertex.
    log_empty_odds = math.log(_BIRTH_PROBABILITY / (1 - _BIRTH_PROBABILITY) * (size + 1))
    empty_choice, total = _weigh_choices(tableau, state, size, log_empty_odds)
    old_choice = empty_choice if old == _NONE else np.float64(state.choices[old])
    remainder = draw_uniform(rng_state) * (total - old_choice) - (0.0 if old == _NONE else empty_choice)
    new = _NONE
    while remainder > 0 and new < len(state.choices) - 1:
        new += 1
        remainder -= 0.0 if new == old else state.choices[new]
    new_choice = empty_choice if new == _NONE else np.float64(state.choices[new])
    if new == old or new_choice == 0:
        return old, log_density

    log_ratio = math.log(old_choice * (total - old_choice) / (new_choice * (total - new_choice)))
    value = 0.0
    if new == _NONE:
        log_ratio += log_empty_odds
    else:
        proposal = _build_proposal(tableau, state, size, new)
        if not proposal.mass > 0:
            return old, log_density
        cdf = proposal.low_cdf + proposal.mass * draw_uniform(rng_state)
        value = proposal.location + proposal.scale * math.log(cdf / (1 - cdf))
        log_ratio += state.log_odds[new] - _compute_log_proposal(proposal, value)
    new_density = _compute_log_density(likelihood, tableau, state, size, new, value)
    if new_density == -math.inf:
        return old, log_density
    if old == _NONE:
        log_ratio -= log_empty_odds
    else:
        reverse = _build_proposal(tableau, state, size, old)
        log_ratio -= state.log_odds[old] - _compute_log_proposal(reverse, state.exposures[old])
    if not math.log(draw_uniform(rng_state)) < log_ratio + (new_density - log_density):
        return old, log_density

    for member in tableau.members[:size]:
        shift = 0.0 if new == _NONE else value * tableau.rows[member, new]
        state.exposures[member] = state.origin[member] - shift
    if old != _NONE:
        state.exposures[old] = 0.0
    if new != _NONE:
        state.exposures[new] = value
    return new, new_density


@compile_reduction
def _weigh_choices(tableau: Tableau, state: State, size: int, log_empty_odds: float) -> tuple[float, float]:
    """Fill `state.choices` with the square root of each line's approximate mass.

    Returns the weight of adding no vertex, and the sum of all weights.
    """
    _, ridge, _, slopes, precisions, members = tableau
    choices = state.choices
    logs = state.log_masses
    for vertex in range(len(choices)):
        slope = max(slopes[vertex], 0.0)
        logs[vertex] = state.log_odds[vertex] + slope * slope / (2 * max(precisions[vertex], ridge[vertex]))
    for member in members[:size]:
        logs[member] = -1e30
    largest = log_empty_odds
    for vertex in range(len(choices)):
        largest = max(largest, logs[vertex])
    for vertex in range(len(choices)):
        scale = _compute_scale(F(min(slopes[vertex], 0.0)), F(max(precisions[vertex], ridge[vertex])))
        exponent = max(F((logs[vertex] - largest) / 2), _MIN_LOG_CHOICE)
        choices[vertex] = fast_math.exp(exponent) * np.sqrt(F(3) * scale)
    for member in members[:size]:
        choices[member] = 0
    empty_choice = math.exp(max((log_empty_odds - largest) / 2, np.float64(_MIN_LOG_CHOICE))) if size else 0.0
    total = empty_choice
    for vertex in range(len(choices)):
        total += choices[vertex]
    return empty_choice, total


@compile_inline
def _compute_scale(slope: np.float32, precision: np.float32) -> np.float32:
    """Of a logistic distribution that covers exp(slope t - precision t^2 / 2) on the falling side."""
    return F(1) / (F(0.7) * abs(slope) + F(1.6) * np.sqrt(precision))


@compile_reduction
def _build_proposal(tableau: Tableau, state: State, size: int, vertex: int) -> _Proposal:
    low = 0.0
    high = 1e300
    for member in tableau.members[:size]:
        slope = tableau.rows[member, vertex]
        if slope > 0:
            high = min(high, state.origin[member] / slope)
        elif slope < 0:
            low = max(low, state.origin[member] / slope)
    precision = max(tableau.precisions[vertex], tableau.ridge[vertex])
    location = min(max(tableau.slopes[vertex] / precision, low), high)
    scale = np.float64(_compute_scale(F(tableau.slopes[vertex] - precision * location), F(precision)))
    low_cdf = 1 / (1 + math.exp((location - low) / scale))
    return _Proposal(location, scale, low_cdf, 1 / (1 + math.exp((location - high) / scale)) - low_cdf)


@compile_inline
def _compute_log_proposal(proposal: _Proposal, value: float) -> float:
    distance = abs(value - proposal.location) / proposal.scale
    return -distance - math.log((1 + math.exp(-distance)) ** 2 * proposal.scale * proposal.mass)


@compile_reduction
def _compute_log_density(
    likelihood: Likelihood, tableau: Tableau, state: State, size: int, vertex: int, value: float
) -> float:
    """At t = `value` on the line of `vertex`, without the prior odds. Leaves its means in `likelihood`."""
    means = likelihood.means
    for cell in range(len(means)):
        means[cell] = 0.0
    total = 0.0
    if vertex != _NONE:
        if not value > 0:
            return -math.inf
        add_multiple(means, value, likelihood.profiles[vertex], len(means))
        total -= value * state.costs[vertex]
    for member in tableau.members[:size]:
        exposure = state.origin[member] - (0.0 if vertex == _NONE else value * tableau.rows[member, vertex])
        if not exposure > 0:
            return -math.inf
        add_multiple(means, exposure, likelihood.profiles[member], len(means))
        total -= exposure * state.costs[member]
    return total + _compute_log_likelihood(likelihood)


@compile_reduction
def _compute_log_likelihood(likelihood: Likelihood) -> float:
    _, reference, inverses, powers, ratios, means = likelihood
    for start in range(0, len(powers), len(means)):
        own_ratios = ratios[start:]
        own_inverses = inverses[start:]
        for cell in range(len(means)):
            own_ratios[cell] = max((means[cell] - reference[cell]) * own_inverses[cell], _MIN_RATIO)
    return compute_log_ratio(ratios, powers, 1.0, len(powers))
