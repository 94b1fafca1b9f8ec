"""Inverse-CDF sampling from weights stored in rows of LANES.

The caller stores each row's cumulative lane totals in `sums`. The lane is chosen first, then the row in it.
Those float32 sums absorb a weight below about 1e-7 of the total, such as that of a new topic. So a target
within rounding error of a boundary between two indices is resolved again in float64, in the same order.
"""

import numpy as np

from ppl_hdp.numerics.compiled import compile_inline, compile_reduction
from ppl_hdp.numerics.simd import (
    LANES,
    Vector,
    add_where_at_most,
    broadcast_scalar,
    compare_at_most,
    compute_prefix_sum,
    extract_lane,
    find_lowest_bit,
    load,
    make_opaque,
    store,
)


@compile_inline
def accumulate(sums: np.ndarray, offset: int, totals: Vector, row: Vector) -> Vector:
    totals = totals + row
    store(sums, offset, totals)
    return totals


@compile_inline
def choose_lane(totals: Vector, cumulative: Vector, target: np.float32) -> tuple[int, Vector]:
    """The lane that holds `target`, and `target` relative to the start of each lane.

    `cumulative` is the prefix sum of the lane `totals`.
    """
    targets = broadcast_scalar(target)
    return find_lowest_bit(~compare_at_most(cumulative, targets) | 1 << (LANES - 1)), targets - (
        cumulative - totals
    )


@compile_inline
def bound_rounding_error(size: int) -> np.float32:
    """A bound on the float32 error of a boundary minus the target, relative to the sum of `size` weights."""
    return np.float32(size // (2 * LANES) + 16) * np.float32(2.0**-24)


@compile_inline
def locate(sums: np.ndarray, totals: Vector, cumulative: Vector, size: int, target: np.float32) -> int:
    """The index whose interval holds `target`, or -1 if float32 cannot decide it."""
    lane, lane_targets = choose_lane(totals, cumulative, target)
    row_starts = broadcast_scalar(0.0)
    offset = 0
    while offset < size - LANES:
        row_starts = add_where_at_most(row_starts, np.float32(LANES), load(sums, offset), lane_targets)
        offset += make_opaque(LANES)
    index = lane + int(extract_lane(row_starts, lane))
    lane_target = extract_lane(lane_targets, lane)
    margin = bound_rounding_error(size) * extract_lane(cumulative, LANES - 1)
    lower = sums[np.uint64(max(index - LANES, lane))] * np.float32(index >= LANES)
    return index if min(lane_target - lower, sums[np.uint64(index)] - lane_target) > margin else -1


@compile_reduction
def locate_in_float64(weights: np.ndarray, quantile: float) -> int:
    """The index at `quantile` of the total weight, in the order of `locate`; 0 if every weight is zero."""
    total = 0.0
    for index in range(len(weights)):
        total += weights[index]
    remaining = quantile * total
    chosen = 0
    for lane in range(LANES):
        for index in range(lane, len(weights), LANES):
            chosen = index if weights[index] > 0 else chosen
            remaining -= weights[index]
            if remaining < 0:
                return chosen
    return chosen


@compile_inline
def choose_block_shift(size: int) -> np.uint64:
    """Index i lies in block i >> shift, of at most LANES blocks."""
    shift = 7
    while size > LANES << shift:
        shift += 1
    return np.uint64(shift)


@compile_reduction
def sum_blocks(weights: np.ndarray, shift: np.uint64, blocks: np.ndarray) -> float:
    """Fill `blocks` and return their total. Float64 keeps them accurate after a subtraction."""
    block_size = 1 << int(np.int64(shift))
    total = 0.0
    for first in range(0, len(weights), block_size):
        block_sum = 0.0
        for index in range(np.uint64(first), np.uint64(min(first + block_size, len(weights)))):
            block_sum += weights[index]
        blocks[np.uint64(first) >> shift] = block_sum
        total += block_sum
    return total


@compile_inline
def locate_in_blocks(
    weights: np.ndarray, shift: np.uint64, blocks: np.ndarray, sums: np.ndarray, target: float
) -> int:
    """The index whose interval holds `target`, given only the sums of the blocks."""
    bits = int(np.int64(shift))
    block = candidate = 0
    block_start = block_end = 0.0
    while candidate < (len(weights) - 1) >> bits:
        block_end += blocks[np.uint64(candidate)]
        block += block_end <= target
        block_start = max(block_start, block_end * (block_end <= target))
        candidate += make_opaque(1)
    first = block << bits
    size = min(1 << bits, len(weights) - first)
    totals = broadcast_scalar(0.0)
    offset = 0
    while offset < size:
        totals = accumulate(sums, offset, totals, load(weights, first + offset))
        offset += make_opaque(LANES)
    index = locate(sums, totals, compute_prefix_sum(totals), size, np.float32(target - block_start))
    if index < 0:
        index = locate_in_float64(weights[first : first + size], (target - block_start) / blocks[block])
    return first + index
