"""The compiled steps of EM. Both factors are (row, component) arrays padded to whole vectors."""

import numpy as np

from ppl_hdp.numerics.compiled import compile_cached, compile_cached_loop, compile_inline_allocating
from ppl_hdp.numerics.simd import LANES, broadcast_scalar, compute_prefix_sum, dot, extract_lane, load, store

FLOOR = np.float32(1e-15)  # keeps products out of the slow denormal range, and lets a zero entry recover


@compile_cached_loop
def compute_cell_probabilities(
    indptr: np.ndarray,
    indices: np.ndarray,
    row_factor: np.ndarray,
    column_factor: np.ndarray,
    out: np.ndarray,
) -> None:
    stride = row_factor.shape[1]
    for row in range(len(row_factor)):
        for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            out[cell] = dot(row_factor, row * stride, column_factor, indices[cell] * stride, stride)


@compile_cached_loop
def run_e_step(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    row_factor: np.ndarray,
    column_factor: np.ndarray,
    probabilities: np.ndarray,
    out: np.ndarray,
) -> None:
    """The E step for the rows of `row_factor`: how many of each row's tokens each component explains."""
    stride = row_factor.shape[1]
    for row in range(len(row_factor)):
        first = np.uint64(indptr[row])
        last = np.uint64(indptr[row + 1])
        for cell in range(first, last):
            probabilities[cell] = dot(row_factor, row * stride, column_factor, indices[cell] * stride, stride)
        for offset in range(0, stride, LANES):
            total = broadcast_scalar(0.0)
            for cell in range(first, last):
                ratio = broadcast_scalar(data[cell] / probabilities[cell])
                total = total + ratio * load(column_factor, indices[cell] * stride + offset)
            store(out, row * stride + offset, total * load(row_factor, row * stride + offset))


@compile_cached
def run_m_step(
    counts: np.ndarray,
    prior: np.ndarray,
    current: np.ndarray,
    extrapolated: np.ndarray,
    momentum: float,
    by_row: bool,
) -> None:
    """The M step into `current`, and into `extrapolated` its extrapolation, where the next E step is taken.

    `prior` has a pseudo-count for each column, and is negative in the padding. Decreasing entries are
    extrapolated in their reciprocals, so they stay positive.
    """
    rows, stride = counts.shape
    for row in range(rows):
        for column in range(stride):
            counts[row, column] = max(counts[row, column] + prior[column], np.float32(0))
    _normalise(counts, by_row)
    momentum32 = np.float32(momentum)
    floors = np.zeros(stride, np.float32)
    for column in range(stride):
        floors[column] = FLOOR if prior[column] >= 0 else 0
    for row in range(rows):
        for column in range(stride):
            new = max(counts[row, column], FLOOR)
            old = current[row, column]
            change = momentum32 * (new - old)
            moved = new + change if change >= 0 else new * (new / (new - change))
            current[row, column] = new if floors[column] > 0 else np.float32(0)
            extrapolated[row, column] = max(moved, FLOOR) if floors[column] > 0 else np.float32(0)
    _normalise(extrapolated, by_row)


@compile_inline_allocating
def _normalise(table: np.ndarray, by_row: bool) -> None:
    rows, stride = table.shape
    if by_row:
        for row in range(rows):
            total = load(table, row * stride)
            for offset in range(LANES, stride, LANES):
                total = total + load(table, row * stride + offset)
            scale = broadcast_scalar(1 / max(extract_lane(compute_prefix_sum(total), LANES - 1), FLOOR))
            for offset in range(0, stride, LANES):
                store(table, row * stride + offset, scale * load(table, row * stride + offset))
        return
    totals = np.zeros(stride)
    scales = np.zeros(stride, np.float32)
    for row in range(rows):
        for column in range(stride):
            totals[column] += table[row, column]
    for column in range(stride):
        scales[column] = 1 / max(totals[column], 1e-30)
    for row in range(rows):
        for offset in range(0, stride, LANES):
            store(table, row * stride + offset, load(scales, offset) * load(table, row * stride + offset))
