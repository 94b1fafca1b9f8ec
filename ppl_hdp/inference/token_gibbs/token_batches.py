"""Drawing the topics of a batch of tokens, from dense rows of weights.

A token depends on the one before it in its document, so a batch has tokens of BATCH_SIZE documents. Every
stage runs for the whole batch before the next, without branching on a draw. Weights are summed for two
tokens a vector; the search for the drawn topics has one token a lane.
"""

from typing import NamedTuple

import numpy as np

from ppl_hdp.numerics.categorical import accumulate, bound_rounding_error, locate_in_float64
from ppl_hdp.numerics.compiled import compile_inline
from ppl_hdp.numerics.randomness import draw_keyed_float64, hash_counter
from ppl_hdp.numerics.simd import (
    LANES,
    Vector,
    allocate_aligned,
    broadcast_scalar,
    compare_at_most,
    extract_lane,
    find_lowest_bit,
    keep_first,
    load,
    make_opaque,
    prefetch,
    store,
)
from ppl_hdp.numerics.simd_codes import draw_uniforms, select_less
from ppl_hdp.numerics.simd_pairs import HALF_LANES, accumulate_columns, gather_at, load_pair

BATCH_SIZE = LANES
_UNIFORM_SPACING = 2.0**-23  # between the values of `draw_uniforms`

# The fields of two flat buffers, which cost a loop one pointer each. They have one value a token, except
# _CUMULATIVE and _LANE_TOTALS, which have HALF_LANES.
_DOC, _ROW = range(0, 2 * BATCH_SIZE, BATCH_SIZE)
_PICK, _TEST, _SUMS_START, _CUMULATIVE = range(0, 4 * BATCH_SIZE, BATCH_SIZE)
_LANE_TOTALS = _CUMULATIVE + HALF_LANES * BATCH_SIZE
_TOTAL = _LANE_TOTALS - BATCH_SIZE


class BatchBuffers(NamedTuple):
    sums: np.ndarray  # flat (pair of tokens, row of topics, token, lane): cumulative along the rows
    index_buffer: np.ndarray
    float_buffer: np.ndarray


class Batch(NamedTuple):
    size: int
    counter: int  # the tokens' random numbers have this counter and the following ones
    topics: np.ndarray  # before the draw
    next_terms: np.ndarray  # BATCH_SIZE terms whose rows to prefetch


class DenseWeights(NamedTuple):
    """Topic k's weight is (rows[term, k] + smoothing) (doc_counts[doc, k] scale[k] + scaled_prior[k])."""

    rows: np.ndarray
    smoothing: np.float32
    doc_counts: np.ndarray
    scale: np.ndarray
    scaled_prior: np.ndarray
    doc_priors: np.ndarray | None  # in the layout of `doc_counts`; times `scale`, they replace `scaled_prior`
    row_count: int  # of HALF_LANES topics; later topics have no weight


class _Interval(NamedTuple):
    """For each token, the index found so far and the nearest known boundaries around its target."""

    index: Vector
    lower: Vector
    upper: Vector


def allocate_batch_buffers(slot_count: int) -> BatchBuffers:
    floats = allocate_aligned(_LANE_TOTALS + HALF_LANES * BATCH_SIZE)
    pair, half = np.divmod(np.arange(BATCH_SIZE), 2)
    floats[_SUMS_START : _SUMS_START + BATCH_SIZE] = 2 * slot_count * pair + HALF_LANES * half
    indices = allocate_aligned(_ROW + BATCH_SIZE, dtype=np.int64)
    return BatchBuffers(allocate_aligned(BATCH_SIZE * slot_count), indices, floats)


@compile_inline
def count_open_rows(prior: np.ndarray) -> int:
    """The `row_count` of `DenseWeights`."""
    last_slot = len(prior) - 1
    while last_slot > 0 and prior[last_slot] <= 0:
        last_slot -= 1
    return last_slot // HALF_LANES + 1


@compile_inline
def set_offsets(buffers: BatchBuffers, index: int, doc: int, row: int) -> None:
    """Where the token at `index` of the batch finds its `doc_counts` and its `rows`."""
    buffers.index_buffer[np.uint64(_DOC + index)] = doc
    buffers.index_buffer[np.uint64(_ROW + index)] = row


@compile_inline
def get_offsets(buffers: BatchBuffers, index: int) -> tuple[int, int]:
    return buffers.index_buffer[np.uint64(_DOC + index)], buffers.index_buffer[np.uint64(_ROW + index)]


@compile_inline
def get_pick(buffers: BatchBuffers, index: int) -> tuple[int, np.float32]:
    """The topic drawn at `index` of the batch, and an independent uniform."""
    floats = buffers.float_buffer
    return int(floats[np.uint64(_PICK + index)]), floats[np.uint64(_TEST + index)]


@compile_inline
def get_totals(buffers: BatchBuffers) -> Vector:
    """Each token's total weight."""
    return load(buffers.float_buffer, _TOTAL)


@compile_inline
def pick_topics(batch: Batch, weights: DenseWeights, key: int, buffers: BatchBuffers) -> None:
    """Draw each token's topic, for `get_pick`. A token whose weights are all zero keeps its topic."""
    sums, _, floats = buffers
    slot_count = len(weights.scale)
    width = weights.row_count * HALF_LANES
    index = 0
    while index < batch.size:  # an odd last token is paired with the offsets of an earlier batch
        doc, row = get_offsets(buffers, index)
        other_doc, other_row = get_offsets(buffers, index + 1)
        next_row = batch.next_terms[np.uint64(index)] * slot_count
        other_next_row = batch.next_terms[np.uint64(index + 1)] * slot_count
        totals = broadcast_scalar(0.0)
        offset = 0
        while True:
            prefetch(weights.rows, next_row + offset)
            prefetch(weights.rows, other_next_row + offset)
            vector = _compute_weights(weights, doc, other_doc, row, other_row, offset)
            totals = accumulate(sums, index * slot_count + 2 * offset, totals, vector)
            offset = make_opaque(offset + HALF_LANES)
            if offset >= width:
                break
        store(floats, _LANE_TOTALS + index * HALF_LANES, totals)
        index += 2

    accumulate_columns(floats, _LANE_TOTALS, _CUMULATIVE)
    batch_key = hash_counter(key, batch.counter)
    uniforms = draw_uniforms(batch_key, 0)
    store(floats, _TEST, draw_uniforms(batch_key, BATCH_SIZE))
    undecided = _search_sums(sums, weights.row_count, uniforms, floats) & ((1 << batch.size) - 1)
    while undecided:
        index = find_lowest_bit(undecided)
        undecided &= undecided - 1
        doc, row = get_offsets(buffers, index)
        offset = 0
        while offset < width:
            vector = _compute_weights(weights, doc, doc, row, row, offset)
            store(sums, 2 * offset, keep_first(vector, HALF_LANES))
            offset = make_opaque(offset + HALF_LANES)
        low_bits = draw_keyed_float64(key, ~(batch.counter + index))
        quantile = extract_lane(uniforms, index) + (low_bits - 0.5) * _UNIFORM_SPACING
        entry = locate_in_float64(sums[: 2 * width], quantile)
        topic = entry // LANES * HALF_LANES + entry % LANES
        floats[_PICK + index] = topic if sums[entry] > 0 else batch.topics[index]


@compile_inline
def _compute_weights(
    weights: DenseWeights, doc: int, other_doc: int, row: int, other_row: int, offset: int
) -> Vector:
    term_counts = load_pair(weights.rows, row + offset, other_row + offset)
    doc_weights = _compute_doc_weights(weights, weights.doc_priors, doc + offset, other_doc + offset, offset)
    return (term_counts + broadcast_scalar(weights.smoothing)) * doc_weights


@compile_inline
def _compute_doc_weights(
    weights: DenseWeights, doc_priors: np.ndarray | None, entry: int, other_entry: int, offset: int
) -> Vector:
    """`doc_priors` is an argument so that Numba compiles only one of the branches."""
    counts = load_pair(weights.doc_counts, entry, other_entry)
    scale = load_pair(weights.scale, offset, offset)
    if doc_priors is None:
        return counts * scale + load_pair(weights.scaled_prior, offset, offset)
    return (counts + load_pair(doc_priors, entry, other_entry)) * scale


@compile_inline
def _search_sums(sums: np.ndarray, row_count: int, uniforms: Vector, floats: np.ndarray) -> int:
    """Set _PICK: the lane by comparison with each, then the row in it by binary search.

    Returns a bit for each token whose target is within rounding error of a boundary of its pick.
    """
    totals = load(floats, _TOTAL)
    targets = uniforms * totals
    margins = totals * broadcast_scalar(bound_rounding_error(row_count * LANES))
    zeros = broadcast_scalar(0.0)
    interval = _Interval(zeros, zeros, totals)
    for lane in range(HALF_LANES - 1):
        interval = _narrow_interval(interval, targets, load(floats, _CUMULATIVE + lane * BATCH_SIZE), 1)
    lanes = interval.index
    first_entries = load(floats, _SUMS_START) + lanes
    targets = targets - interval.lower
    interval = _Interval(first_entries, zeros, interval.upper - interval.lower)
    while row_count > 1:
        step = row_count >> 1
        boundaries = gather_at(sums[np.uint64((step - 1) * LANES) :], interval.index)
        interval = _narrow_interval(interval, targets, boundaries, step * LANES)
        row_count -= step
    store(floats, _PICK, lanes + (interval.index - first_entries) * broadcast_scalar(HALF_LANES / LANES))
    is_near_lower = compare_at_most(targets - margins, interval.lower)
    return is_near_lower | compare_at_most(interval.upper, targets + margins)


@compile_inline
def _narrow_interval(interval: _Interval, targets: Vector, boundaries: Vector, step: int) -> _Interval:
    """Advance the index by `step` where the target is not below the boundary."""
    index, lower, upper = interval
    return _Interval(
        index + select_less(targets, boundaries, broadcast_scalar(0.0), broadcast_scalar(np.float32(step))),
        select_less(targets, boundaries, lower, boundaries),
        select_less(targets, boundaries, select_less(boundaries, upper, boundaries, upper), upper),
    )
