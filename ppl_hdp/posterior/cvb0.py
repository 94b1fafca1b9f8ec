"""The fixed point behind a new document's topic proportions.

Each token's responsibilities are updated given all the other tokens of its document (the zero-order
collapsed variational update). Nothing is random, a document's answer does not depend on its neighbours, and
the cost follows the non-zero cells, not the counts. `adapt` is 1 where the document's own tokens count
toward the topics, and 0 where those are fixed.
"""

import numpy as np

from ppl_hdp.numerics.compiled import (
    compile_cached,
    compile_inline,
    compile_inline_allocating,
    compile_reduction,
)
from ppl_hdp.numerics.simd import (
    LANES,
    broadcast_scalar,
    compute_prefix_sum,
    dot,
    extract_lane,
    load,
    make_opaque,
    store,
    take_maximum,
)

_TOLERANCE = 1e-5
_MIN_PASSES = 20
_MIN_ADAPTIVE_PASSES = 6  # a prediction averages many solutions, so more of them beat more exact ones
_MAX_PASSES = 3000
_UPDATE_BUDGET = 500_000  # small problems can afford more passes
_MIN_RESPONSIBILITY = np.float32(1e-20)  # subnormal numbers are a hundred times slower
# The cells of a batch are updated independently, which could oscillate in a short document.
_MAX_BATCH_SIZE = 8
_CELLS_PER_BATCH_ENTRY = 16


@compile_cached
def infer_document_topics(
    starts: np.ndarray,
    terms: np.ndarray,
    repeats: np.ndarray,
    term_starts: np.ndarray,
    term_topics: np.ndarray,
    term_counts: np.ndarray,
    term_prior: np.ndarray,
    totals: np.ndarray,
    priors: np.ndarray,
    adapt: float,
    tokens: np.ndarray,
    self_count_corrections: np.ndarray,
) -> None:
    """The topics must fill whole rows of LANES. `priors` has one row, or one a document."""
    width = priors.shape[1]
    max_cell_count = 0
    for document in range(len(starts) - 1):
        max_cell_count = max(max_cell_count, starts[document + 1] - starts[document])
    counts = _allocate_aligned(max_cell_count * width)
    responsibilities = _allocate_aligned(max_cell_count * width)
    work = (
        _allocate_aligned(width),
        _allocate_aligned(_MAX_BATCH_SIZE * width),
        _allocate_aligned(_MAX_BATCH_SIZE),
    )
    for document in range(len(starts) - 1):
        first = starts[document]
        last = starts[document + 1]
        expected = tokens[document]
        prior = priors[document % len(priors)]
        for cell in range(first, last):
            term = terms[cell]
            row = (cell - first) * width
            for offset in range(row, row + width, LANES):
                store(counts, offset, broadcast_scalar(term_prior[term]))
                store(responsibilities, offset, broadcast_scalar(0.0))
            for entry in range(term_starts[term], term_starts[term + 1]):
                counts[row + term_topics[entry]] += term_counts[entry]
        _solve_document(
            (counts, responsibilities, repeats[first:last]), (totals, prior), adapt, work, expected
        )
        for topic in range(width):
            work[0][topic] = (expected[topic] + prior[topic]) / (expected[topic] + totals[topic])
        for cell in range(first, last):
            self_count_corrections[cell] = repeats[cell] * dot(
                work[0], 0, responsibilities, (cell - first) * width, width
            )


@compile_inline_allocating
def _allocate_aligned(size: int) -> np.ndarray:
    buffer = np.empty(size + LANES, np.float32)
    return buffer[-np.int64(buffer.ctypes.data) % 64 // 4 :][:size]


@compile_inline
def _solve_document(cells: tuple, topics: tuple, adapt: float, work: tuple, out: np.ndarray) -> None:
    """Find one document's responsibilities, flat by (cell, topic). Their sums by topic go to `out`."""
    (_, responsibilities, repeats) = cells
    tokens = work[0]
    width = len(out)
    batch_size = min(1 + len(repeats) // _CELLS_PER_BATCH_ENTRY, max(_MAX_BATCH_SIZE * LANES // width, 1))
    for topic in range(width):
        tokens[topic] = 0
    min_passes = _MIN_ADAPTIVE_PASSES if adapt else _MIN_PASSES
    for pass_index in range(
        1 + min(max(_UPDATE_BUDGET // (len(repeats) * width + 1), min_passes), _MAX_PASSES)
    ):
        # The first pass is from the prior alone, so that the order of the terms has no effect.
        for first in range(0, len(repeats), batch_size):
            _update_batch(
                cells,
                first,
                min(batch_size, len(repeats) - first),
                topics,
                adapt,
                np.float32(pass_index > 0),
                work,
            )
        if pass_index == 0:
            _sum_responsibilities(responsibilities, repeats, tokens)
        elif _has_converged(tokens, out):
            break
    _sum_responsibilities(responsibilities, repeats, out)  # free of the running sum's rounding


@compile_inline
def _update_batch(
    cells: tuple, first: int, size: int, topics: tuple, adapt: float, count_weight: np.float32, work: tuple
) -> None:
    """Update `size` cells' responsibilities and, if `count_weight` is 1, the document's expected tokens."""
    (counts, responsibilities, repeats) = cells
    (totals, prior) = topics
    (tokens, weights, scales) = work
    width = len(prior)
    index = 0
    while index < size:
        row = (first + index) * width
        duplicates = adapt * (repeats[np.uint64(first + index)] - np.float32(1))
        sums = broadcast_scalar(0.0)
        offset = 0
        while offset < width:
            own = load(responsibilities, row + offset)
            others = take_maximum(load(tokens, offset) - own, broadcast_scalar(0.0))
            weight = (load(counts, row + offset) + broadcast_scalar(duplicates) * own) / (
                load(totals, offset) + broadcast_scalar(adapt) * others
            )
            weight = weight * (others + load(prior, offset))
            store(weights, index * width + offset, weight)
            sums = sums + weight
            offset = offset + make_opaque(LANES)
        scales[np.uint64(index)] = np.float32(1) / extract_lane(compute_prefix_sum(sums), LANES - 1)
        index += make_opaque(1)
    offset = 0
    while offset < width:
        change = broadcast_scalar(0.0)
        index = 0
        while index < size:
            position = (first + index) * width + offset
            scale = scales[np.uint64(index)]
            updated = load(weights, index * width + offset) * broadcast_scalar(scale) + broadcast_scalar(
                _MIN_RESPONSIBILITY
            )
            change = change + broadcast_scalar(repeats[np.uint64(first + index)]) * (
                updated - load(responsibilities, position)
            )
            store(responsibilities, position, updated)
            index += make_opaque(1)
        store(tokens, offset, load(tokens, offset) + change * broadcast_scalar(count_weight))
        offset += make_opaque(LANES)


@compile_reduction
def _has_converged(tokens: np.ndarray, previous: np.ndarray) -> bool:
    change = length = 0.0
    for topic in range(len(tokens)):
        change += abs(tokens[topic] - previous[topic])
        length += tokens[topic]
        previous[topic] = tokens[topic]
    return change <= _TOLERANCE * length


@compile_reduction
def _sum_responsibilities(responsibilities: np.ndarray, repeats: np.ndarray, tokens: np.ndarray) -> None:
    for topic in range(len(tokens)):
        tokens[topic] = 0
    for cell in range(len(repeats)):
        row = responsibilities[cell * len(tokens) :]
        for topic in range(len(tokens)):
            tokens[topic] += repeats[cell] * row[topic]
