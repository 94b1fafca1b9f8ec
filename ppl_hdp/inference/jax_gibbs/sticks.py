"""The update of the global parameters that `GlobalState.update` makes, with whole-array operations."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from ppl_hdp.inference.jax_gibbs.concentrations import (
    Conditional,
    compute_log_rising_factorial,
    draw_concentrations,
)
from ppl_hdp.inference.jax_gibbs.layout import Array
from ppl_hdp.inference.jax_gibbs.randomness import (
    draw_exponential,
    draw_log_gamma,
    draw_seeds,
    draw_uniform,
    split_key,
)
from ppl_hdp.inference.jax_gibbs.state import Constants, Parameters, Statistics

_PIECES_PER_SLOT = 16  # of the weight that the occupied topics leave


class ParameterDraw(NamedTuple):
    parameters: Parameters
    lacks_slots: jax.Array  # then the draw is not valid: repeat it with more slots


class _SlotAllocation(NamedTuple):
    psi: jax.Array
    new_slots: jax.Array  # the number of slots for a weight that got none
    lacks_slots: jax.Array


@jax.jit
def draw_parameters(
    key: jax.Array, constants: Constants, parameters: Parameters, statistics: Statistics
) -> ParameterDraw:
    order_key, concentration_key, psi_key = split_key(key, 3)
    tables = jnp.asarray(statistics.doc_tables)
    alpha, _, gamma = parameters.concentrations
    stick_count = constants.topic_limit
    if constants.stick_breaking and stick_count:
        slot_of_stick = _draw_order(order_key, tables, parameters.stick_of_slot, stick_count, gamma)
        stick_tables = _get_stick_tables(tables, slot_of_stick)
        later_tables = _sum_later(stick_tables)
        # The last stick, and those after the last occupied one, contribute a factor of 1.
        is_used = (stick_tables + later_tables > 0).at[-1].set(False)
        sizes = jnp.where(is_used, stick_tables + 1, 0)
        gamma_conditional = Conditional(is_used.sum(), gamma, sizes, later_tables)
    else:
        gamma_conditional = Conditional(jnp.count_nonzero(tables), gamma, tables.sum(keepdims=True))
    conditionals = [
        Conditional(tables.sum(), alpha, constants.doc_lengths),
        Conditional(statistics.term_tables, parameters.term_prior.sum(), statistics.topic_tokens),
        gamma_conditional,
    ]
    values = draw_concentrations(concentration_key, constants.priors, parameters.concentrations, conditionals)
    parameters = parameters._replace(concentrations=values)
    if stick_count and not constants.stick_breaking:
        psi = _draw_finite_psi(psi_key, tables[:stick_count], constants.symmetric)
        parameters = parameters._replace(psi=jnp.pad(psi, (0, len(tables) - stick_count)), stick_psi=psi)
        return ParameterDraw(parameters, jnp.array(False))
    parameters = parameters._replace(threshold=_compute_threshold(values, constants.doc_lengths))
    if stick_count:
        return _draw_truncated_psi(psi_key, parameters, tables, slot_of_stick)
    return _draw_untruncated_psi(psi_key, parameters, tables)


def compute_log_density(constants: Constants, parameters: Parameters, is_occupied: jax.Array) -> jax.Array:
    """Of the sticks or, without a truncation, of the occupied topics' weights."""
    gamma = parameters.concentrations[2]
    if not constants.stick_breaking:
        return jnp.zeros_like(gamma)
    if constants.topic_limit:
        return (constants.topic_limit - 1) * jnp.log(gamma) + (gamma - 1) * parameters.log_remainder
    log_ratios = jnp.where(is_occupied, jnp.log(gamma) - jnp.log(parameters.psi), 0)
    return log_ratios.sum() + (gamma - 1) * _compute_log_unoccupied(parameters, is_occupied)


def draw_ordered_psi(
    key: jax.Array, parameters: Parameters, is_occupied: jax.Array, stick_count: int
) -> jax.Array:
    """An untruncated psi in size-biased order. The last entry stands for all later sticks."""
    piece_key, order_key = split_key(key, 2)
    log_pieces = _draw_log_gem(piece_key, parameters.concentrations[2], 2 * stick_count)
    pieces = jnp.exp(_compute_log_unoccupied(parameters, is_occupied) + log_pieces)
    weights = jnp.concatenate([parameters.psi * is_occupied, pieces])
    # The last piece is a sum of many, so it comes last.
    times = (draw_exponential(draw_seeds(order_key, weights.shape), 0) / weights).at[-1].set(jnp.inf)
    ordered = weights[jnp.argsort(times)]
    return jnp.append(ordered[: stick_count - 1], ordered[stick_count - 1 :].sum())


def _compute_log_unoccupied(parameters: Parameters, is_occupied: jax.Array) -> jax.Array:
    """1 minus the occupied topics' weights would cancel in float32."""
    return jnp.logaddexp(parameters.log_remainder, jnp.log(jnp.where(is_occupied, 0, parameters.psi).sum()))


def _compute_threshold(concentrations: jax.Array, doc_lengths: Array) -> jax.Array:
    alpha, _, gamma = concentrations
    expected_tables = (1 + alpha * jnp.log1p((doc_lengths - 1) / (alpha + 1))).sum()
    return 0.5 * (gamma + 1) / (gamma + 100) / (expected_tables + gamma)


def _draw_finite_psi(key: jax.Array, tables: jax.Array, symmetric: bool) -> jax.Array:
    if symmetric:
        return jnp.full(len(tables), 1 / len(tables), jnp.float32)
    return jax.nn.softmax(draw_log_gamma(key, tables.astype(jnp.float32) + 1))


def _draw_untruncated_psi(key: jax.Array, parameters: Parameters, tables: jax.Array) -> ParameterDraw:
    weight_key, piece_key = split_key(key, 2)
    gamma = parameters.concentrations[2]
    shapes = jnp.append(tables.astype(jnp.float32), gamma)
    log_gammas = draw_log_gamma(weight_key, jnp.where(shapes > 0, shapes, 1))
    log_weights = jax.nn.log_softmax(jnp.where(shapes > 0, log_gammas, -jnp.inf))
    log_pieces = log_weights[-1] + _draw_log_gem(piece_key, gamma, _PIECES_PER_SLOT * len(tables))
    pieces = jnp.exp(log_pieces)
    allocation = _allocate_slots(jnp.exp(log_weights[:-1]), tables, pieces, parameters.threshold)
    log_remainder = jax.nn.logsumexp(log_pieces, where=allocation.new_slots == len(tables))
    lacks_pieces = pieces[-1] >= parameters.threshold
    parameters = parameters._replace(psi=allocation.psi, log_remainder=log_remainder)
    return ParameterDraw(parameters, allocation.lacks_slots | lacks_pieces)


def _draw_truncated_psi(
    key: jax.Array, parameters: Parameters, tables: jax.Array, slot_of_stick: jax.Array
) -> ParameterDraw:
    stick_tables = _get_stick_tables(tables, slot_of_stick)
    shapes = jnp.stack([stick_tables + 1, _sum_later(stick_tables) + parameters.concentrations[2]])
    taken, left = draw_log_gamma(key, shapes)
    log_psi = _break_stick(jax.nn.log_sigmoid(taken - left), jax.nn.log_sigmoid(left - taken))
    stick_psi = jnp.exp(log_psi)
    weights = jnp.zeros(len(tables), jnp.float32).at[slot_of_stick].set(stick_psi, mode="drop")
    allocation = _allocate_slots(weights, tables, stick_psi * (stick_tables == 0), parameters.threshold)
    slot_of_stick = jnp.minimum(slot_of_stick, allocation.new_slots)
    sticks = jnp.arange(len(stick_psi), dtype=jnp.int32)
    parameters = parameters._replace(
        psi=allocation.psi,
        stick_psi=stick_psi,
        stick_of_slot=jnp.full(len(tables), -1, jnp.int32).at[slot_of_stick].set(sticks, mode="drop"),
        log_remainder=log_psi[-1],
    )
    return ParameterDraw(parameters, allocation.lacks_slots)


def _draw_log_gem(key: jax.Array, gamma: Array, piece_count: int) -> jax.Array:
    decrements = draw_exponential(draw_seeds(key, (piece_count,)), 0) / gamma
    return _break_stick(jnp.log(-jnp.expm1(-decrements)), -decrements)


def _break_stick(log_fractions: jax.Array, log_complements: jax.Array) -> jax.Array:
    """The log weights. The last one takes all that remains, whatever its fraction."""
    return log_fractions.at[-1].set(0) + jnp.pad(log_complements[:-1].cumsum(), (1, 0))


def _allocate_slots(
    weights: jax.Array, tables: jax.Array, new_weights: jax.Array, threshold: Array
) -> _SlotAllocation:
    """Give the lowest slots without tables to the new weights from `threshold` up."""
    is_new = new_weights >= threshold
    free_counts = (tables == 0).cumsum(dtype=jnp.int32)
    new_slots = jnp.where(is_new, jnp.searchsorted(free_counts, is_new.cumsum(dtype=jnp.int32)), len(tables))
    psi = weights.at[new_slots].set(new_weights, mode="drop")
    return _SlotAllocation(psi, new_slots, is_new.sum() > free_counts[-1])


def _draw_order(
    key: jax.Array, tables: jax.Array, stick_of_slot: Array, stick_count: int, gamma: Array
) -> jax.Array:
    """Each stick's slot, or the number of slots if it is empty, with the sticks integrated out.

    The moves are `sticks.draw_positions`, and the swaps of `sticks.swap_neighbours` on disjoint pairs.
    """
    position_key, swap_key = split_key(key, 2)
    seeds = draw_seeds(position_key, tables.shape)
    order = jnp.argsort(draw_exponential(seeds, 0) / tables).astype(jnp.int32)
    ordered_tables = tables[order]
    gaps = draw_exponential(seeds, 1) / jnp.log1p((ordered_tables + _sum_later(ordered_tables)) / gamma)
    proposal = (jnp.minimum(gaps, stick_count).astype(jnp.int32) + 1).cumsum(dtype=jnp.int32) - 1
    current = stick_of_slot[order]
    is_occupied = ordered_tables > 0
    reaches_last = (is_occupied & (jnp.maximum(current, proposal) >= stick_count - 1)).any()
    positions = jnp.where(is_occupied, jnp.where(reaches_last, current, proposal), stick_count)
    slot_of_stick = jnp.full(stick_count, len(tables), jnp.int32).at[positions].set(order, mode="drop")
    sticks = jnp.arange(stick_count)
    swap_seeds = draw_seeds(swap_key, sticks.shape)

    def swap_pairs(parity: jax.Array, slot_of_stick: jax.Array) -> jax.Array:
        first = _get_stick_tables(tables, slot_of_stick)
        second = jnp.roll(first, -1)
        later = _sum_later(first) - second
        log_odds = jnp.log((gamma + (later + second)) / (gamma + (later + first)))
        last_pair = compute_log_rising_factorial(first[-2:].astype(jnp.float32) + 1, gamma)
        log_odds += jnp.where(sticks == stick_count - 2, last_pair[0] - last_pair[-1], 0)
        is_first = (sticks % 2 == parity) & (sticks < stick_count - 1)
        swaps = is_first & (draw_uniform(swap_seeds, 0) < jax.nn.sigmoid(log_odds))
        return slot_of_stick[sticks + swaps - jnp.roll(swaps, 1)]

    return jax.lax.fori_loop(0, 2, swap_pairs, slot_of_stick)


def _get_stick_tables(tables: jax.Array, slot_of_stick: jax.Array) -> jax.Array:
    return tables.at[slot_of_stick].get(mode="fill", fill_value=0)


def _sum_later(values: jax.Array) -> jax.Array:
    return jax.lax.cumsum(values, reverse=True) - values
