"""phi given the assignments: an unnormalized Gamma(n_kv + beta) draw for every cell, term by term.

Most cells hold no token, and for a small beta most of those are below _MIN_CELL. They stay zero: geometric
gaps skip them. One vectorized rejection step accepts nearly all other empty cells. The rest use Marsaglia and
Tsang's method, also vectorized except for the few that fail its squeeze test.
"""

import math
from typing import NamedTuple

import numpy as np

from ppl_hdp.inference.token_gibbs.tokens import CompressedArrays
from ppl_hdp.numerics import fast_math
from ppl_hdp.numerics.compiled import compile_cached, compile_inline, compile_internal
from ppl_hdp.numerics.fast_math import F
from ppl_hdp.numerics.randomness import draw_dirichlet, draw_gamma, hash_counter

# About 1e-13. A token's own cell is at least Gamma(1), so this is far below float32's rounding error.
_MIN_CELL = math.exp(-30)
_BATCH_SIZE = 2048  # cells drawn at once
_MAX_BATCH_CELLS = 32_768  # including the skipped ones, so that the rows stay in cache
_GAP_COUNT = 128
_BELOW_ONE = F(1 - 2.0**-24)


class PhiKeys(NamedTuple):
    """One key for each stage of a cell's draw."""

    gap: int
    empty: int
    normal: int
    test: int
    retry: int


@compile_inline
def _draw_open_uniforms(key: int, cell: int) -> tuple[np.float32, np.float32]:
    """In (0, 1), and finely spaced near 0."""
    bits = hash_counter(key, cell)
    high = np.int32(bits >> np.uint64(33))
    low = np.int32(bits & np.uint64(2**31 - 1))
    scale = F(2.0**-31) * _BELOW_ONE
    return (F(high) + F(0.5)) * scale, (F(low) + F(0.5)) * scale


@compile_cached
def draw_rows(
    phi: np.ndarray,
    slot_count: int,
    terms: np.ndarray,
    term_counts: CompressedArrays,
    beta: float,
    keys: PhiKeys,
) -> np.ndarray:
    """Fill the rows of `terms` in the flat `phi`, which must be zero, and return their column sums."""
    counts, topics, offsets = term_counts
    skip_rate = -beta * math.log(_MIN_CELL)
    listed_fraction = -math.expm1(-skip_rate)
    row_count = int(min(_BATCH_SIZE / listed_fraction, _MAX_BATCH_CELLS)) // slot_count + 1
    capacity = row_count * slot_count + _GAP_COUNT
    cells = np.empty(capacity, np.int64)
    buffer = np.empty((4, capacity), np.float32)
    rng_state = np.empty(1, np.uint64)
    sums = np.zeros(slot_count)
    for first in range(0, len(terms), row_count):
        rows = terms[first : first + row_count]
        size = _list_cells(slot_count, rows, skip_rate, keys.gap, buffer[0], cells)
        size = _try_empty_cells(phi, cells[:size], beta, listed_fraction, keys.empty, buffer)
        buffer[0, :size] = beta
        _draw_cells(phi, cells[:size], buffer, keys, rng_state)
        size = 0
        for term in rows:
            for entry in range(np.uint64(offsets[term]), np.uint64(offsets[term + 1])):
                cells[np.uint64(size)] = term * slot_count + topics[entry]
                buffer[0, np.uint64(size)] = counts[entry] + beta
                size += 1
        _draw_cells(phi, cells[:size], buffer, keys, rng_state)
        for term in rows:
            row = phi[term * slot_count :]
            for topic in range(slot_count):
                sums[topic] += row[topic]
    return sums


@compile_inline
def _list_cells(
    slot_count: int, terms: np.ndarray, skip_rate: float, key: int, gaps: np.ndarray, cells: np.ndarray
) -> int:
    """List each cell of these rows with probability 1 - exp(-skip_rate), and return their number."""
    gap_key = np.int64(hash_counter(key, terms[0]))
    max_gap = F(2 * len(terms) * slot_count)
    mean_gap = F(min(1 / skip_rate, 1e30))
    size = row = 0
    topic = -1
    while True:
        for entry in range(_GAP_COUNT):
            _, uniform = _draw_open_uniforms(gap_key, size + entry)  # type: ignore[arg-type]
            gaps[entry] = min(-fast_math.log_complement(uniform) * mean_gap, max_gap)
        for entry in range(_GAP_COUNT):
            topic += int(gaps[entry]) + 1
            while topic >= slot_count:
                topic -= slot_count
                row += 1
                if row == len(terms):
                    return size
            cells[np.uint64(size)] = terms[np.uint64(row)] * slot_count + topic
            size += 1


@compile_inline
def _try_empty_cells(
    phi: np.ndarray, cells: np.ndarray, beta: float, listed_fraction: float, key: int, buffer: np.ndarray
) -> int:
    """Propose Gamma(beta) once for each of `cells`, move the rejected to its start, and return their number.

    For beta < 1, x = -log(1 - y) with y = U^(1 / beta) is accepted with probability (y / x)^(1 - beta). The
    listed cells are those whose U exceeds 1 - listed_fraction. Short loops pipeline better than one long one.
    """
    if beta >= 1:
        return len(cells)
    xs = buffer[0]
    ys = buffer[1]
    tests = buffer[2]
    for entry in range(len(cells)):
        ys[entry], tests[entry] = _draw_open_uniforms(key, cells[entry])
    for entry in range(len(cells)):
        ys[entry] = fast_math.log_complement(ys[entry] * F(listed_fraction)) * F(1 / beta)
    for entry in range(len(cells)):
        ys[entry] = fast_math.exp(ys[entry]) * _BELOW_ONE
    for entry in range(len(cells)):
        xs[entry] = -fast_math.log_complement(ys[entry])
    size = 0
    for entry in range(len(cells)):
        phi[np.uint64(cells[entry])] = xs[entry]
        if tests[entry] * xs[entry] > ys[entry]:
            cells[np.uint64(size)] = cells[entry]
            is_rejected = fast_math.log(tests[entry]) > F(1 - beta) * fast_math.log(ys[entry] / xs[entry])
            size += is_rejected  # type: ignore[assignment]
    return size


@compile_internal
def _draw_cells(
    phi: np.ndarray, cells: np.ndarray, buffer: np.ndarray, keys: PhiKeys, rng_state: np.ndarray
) -> None:
    """phi[cells] ~ Gamma(buffer[0]); a shape under 1 is drawn as Gamma(shape + 1) U^(1 / shape)."""
    shapes = buffer[0]
    normals = buffer[1]
    tests = buffer[2]
    factors = buffer[3]
    for entry in range(len(cells)):
        radius, angle = _draw_open_uniforms(keys.normal, cells[entry])
        normals[entry] = np.sqrt(F(-2) * fast_math.log(radius)) * fast_math.sin(F(math.pi) * (angle - F(0.5)))
    for entry in range(len(cells)):
        tests[entry], uniform = _draw_open_uniforms(keys.test, cells[entry])
        factor = fast_math.exp(fast_math.log_complement(uniform) / shapes[entry])
        factors[entry] = factor if shapes[entry] < 1 else F(1)
    for entry in range(len(cells)):
        shape = shapes[entry] + F(shapes[entry] < 1)
        normal = normals[entry]
        offset = shape - F(1 / 3)
        square = normal * normal
        root = F(1) + normal / np.sqrt(F(9) * offset)
        value = offset * root * root * root
        if tests[entry] >= F(1) - F(0.0331) * square * square:
            rng_state[0] = hash_counter(keys.retry, cells[entry])
            value = F(_accept_or_redraw(np.float64(shape), np.float64(normal), tests[entry], rng_state))
        phi[np.uint64(cells[entry])] = value * factors[entry]


@compile_inline
def _accept_or_redraw(shape: float, normal: float, test: np.float32, rng_state: np.ndarray) -> float:
    offset = shape - 1 / 3
    cube = (1 + normal / math.sqrt(9 * offset)) ** 3
    if cube > 0 and fast_math.log(test) < normal * normal / 2 + offset * (1 - cube + math.log(cube)):
        return offset * cube
    return draw_gamma(rng_state, shape)


def redraw_in_log_space(phi: np.ndarray, topics: np.ndarray, beta: float, rng_state: np.ndarray) -> None:
    """Normalized prior draws for empty topics, whose every cell can underflow when V beta is small."""
    for topic in topics:
        column = draw_dirichlet(rng_state, np.full(len(phi), beta))
        phi[:, topic] = column * (column > math.exp(fast_math.FLUSH_BELOW))
