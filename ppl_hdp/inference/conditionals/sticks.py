"""The GEM posterior of psi given the table counts, and the moves that reorder its sticks."""

import math

import numpy as np

from ppl_hdp.models.admixtures import MAX_TOPICS
from ppl_hdp.numerics.compiled import compile_cached, compile_internal
from ppl_hdp.numerics.randomness import draw_dirichlet, draw_scalar_log_gamma, draw_uniform
from ppl_hdp.numerics.simd import LANES

_NEGLIGIBLE_TAIL = 1e-5
TOO_MANY_TOPICS = f"the fit needs more than {MAX_TOPICS:,} topics: set max_topics, or a smaller gamma"


@compile_cached
def draw_truncated_psi(rng_state: np.ndarray, tables: np.ndarray, gamma: float) -> np.ndarray:
    """Stick k ~ Beta(1 + l_k, gamma + the tables after k); the last stick is 1."""
    psi = np.empty(len(tables))
    later_tables = tables.sum()
    log_remainder = 0.0
    for stick in range(len(tables) - 1):
        later_tables -= tables[stick]
        log_odds = draw_scalar_log_gamma(rng_state, gamma + later_tables) - draw_scalar_log_gamma(
            rng_state, 1.0 + tables[stick]
        )
        log_fraction = -math.log1p(math.exp(log_odds))
        psi[stick] = math.exp(log_remainder + log_fraction)
        log_remainder += log_fraction + log_odds
    psi[-1] = math.exp(log_remainder)
    return psi


@compile_cached
def draw_untruncated_psi(
    rng_state: np.ndarray, tables: np.ndarray, gamma: float, threshold: float
) -> np.ndarray:
    """A weight for each slot: the occupied topics keep theirs, and empty ones above `threshold` get one."""
    shapes = np.empty(len(tables) + 1)
    for slot in range(len(tables)):
        shapes[slot] = tables[slot]
    shapes[-1] = gamma
    weights = draw_dirichlet(rng_state, shapes)
    new_weights = _break_remainder(rng_state, weights[-1], gamma, threshold)
    return allocate_slots(weights[:-1], tables, new_weights, threshold)[0]


@compile_cached
def allocate_slots(
    weights: np.ndarray, tables: np.ndarray, new_weights: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """Give the lowest slots without tables to the new weights from `threshold` up, adding slots as needed.

    Returns the weights by slot, and each new weight's slot or -1.
    """
    new_slots = np.empty(len(new_weights), np.int64)
    slot = 0
    for index in range(len(new_weights)):
        new_slots[index] = -1
        if new_weights[index] >= threshold:
            while slot < len(tables) and tables[slot]:
                slot += 1
            new_slots[index] = slot
            slot += 1
    if slot > 2 * MAX_TOPICS:
        raise ValueError(TOO_MANY_TOPICS)
    psi = np.zeros(len(weights) if slot <= len(weights) else (slot + LANES - 1) // LANES * LANES)
    for slot in range(len(weights)):
        psi[slot] = weights[slot]
    for index in range(len(new_weights)):
        if new_slots[index] >= 0:
            psi[new_slots[index]] = new_weights[index]
    return psi, new_slots


@compile_cached
def draw_stick_order(rng_state: np.ndarray, occupied: np.ndarray, gamma: float) -> np.ndarray:
    """Two rows: the weights of an untruncated GEM that has `occupied` among them, and keys that sort them.

    The order is size-biased whatever the data. A last weight holds the negligible tail.
    """
    remainder = 1.0
    for weight in occupied:
        remainder -= weight
    pieces = _break_remainder(rng_state, remainder, gamma, _NEGLIGIBLE_TAIL)
    sticks = np.empty((2, len(occupied) + len(pieces) + 1))
    remainder = 1.0
    for stick in range(len(occupied) + len(pieces)):
        weight = occupied[stick] if stick < len(occupied) else pieces[stick - len(occupied)]
        sticks[0, stick] = weight
        sticks[1, stick] = -math.log(draw_uniform(rng_state)) / weight
        remainder -= weight
    sticks[0, -1] = remainder if remainder > 0 else 0.0
    sticks[1, -1] = math.inf
    return sticks


@compile_internal
def _break_remainder(rng_state: np.ndarray, remainder: float, gamma: float, threshold: float) -> np.ndarray:
    """GEM(gamma) pieces of `remainder` until it is under `threshold`, at most twice the mean number."""
    capacity = 50 + 2 * gamma * math.log1p(remainder / threshold if remainder > threshold else 1.0)
    if capacity > 100 * MAX_TOPICS:
        raise ValueError(TOO_MANY_TOPICS)
    pieces = np.empty(int(capacity))
    count = 0
    while remainder >= threshold and count < len(pieces):
        log_kept = math.log(draw_uniform(rng_state)) / gamma
        pieces[count] = -remainder * math.expm1(log_kept)
        remainder *= math.exp(log_kept)
        count += 1
    return pieces[:count]


@compile_cached
def swap_neighbours(rng_state: np.ndarray, tables: np.ndarray, labels: np.ndarray, gamma: float) -> None:
    """One pass of label swaps between neighbouring sticks, with the sticks integrated out."""
    later_tables = 0
    for stick in range(len(tables) - 2, -1, -1):
        first = tables[stick]
        second = tables[stick + 1]
        if stick == len(tables) - 2:
            log_odds = math.lgamma(1.0 + second) + math.lgamma(gamma + first)
            odds = math.exp(log_odds - math.lgamma(1.0 + first) - math.lgamma(gamma + second))
        else:
            odds = (gamma + later_tables + second) / (gamma + later_tables + first)
        # Barker's rule: Metropolis would swap equal odds every time, and cycle.
        if draw_uniform(rng_state) * (1 + odds) > 1:
            tables[stick], tables[stick + 1] = second, first
            labels[stick], labels[stick + 1] = labels[stick + 1], labels[stick]
        later_tables += tables[stick + 1]


@compile_cached
def _draw_exponentials(rng_state: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Their order is a size-biased permutation of the rates."""
    values = np.empty(len(rates))
    for index in range(len(rates)):
        values[index] = -math.log(draw_uniform(rng_state)) / rates[index]
    return values


def draw_positions(rng_state: np.ndarray, tables: np.ndarray, gamma: float) -> np.ndarray:
    """The sticks of the occupied topics in an untruncated GEM, given their table counts.

    Topics come in size-biased order, each after a geometric number of empty sticks.
    """
    order = np.argsort(_draw_exponentials(rng_state, tables.astype(float)))
    remaining_tables = np.cumsum(tables[order][::-1])[::-1]
    gaps = np.floor(_draw_exponentials(rng_state, np.log1p(remaining_tables / gamma)))
    positions = np.empty(len(tables), np.int64)
    positions[order] = np.cumsum(gaps + 1) - 1
    return positions


def build_truncated_ratio_terms(tables: np.ndarray) -> np.ndarray:
    """The `ratio_terms` of gamma's conditional with the sticks integrated out; each also counts as a table.

    Sticks after the last occupied one contribute a factor of 1 and are left out.
    """
    used = min(int(np.flatnonzero(tables).max(initial=-1)) + 1, len(tables) - 1)
    later_tables = tables.sum() - np.cumsum(tables[:used])
    return np.array([later_tables, later_tables + tables[:used] + 1, np.ones(used)])
