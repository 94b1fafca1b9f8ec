"""One pass over packed genotypes: the log likelihood, and its derivatives contracted with any features.

An entry with the predicted frequency h = sum_k q_k p_k has the log likelihood g log h + c log(1 - h). Here
g counts the row's allele, and c the other allele of a pair row; a digit row has c = 0. The kernel takes the
score (the first derivative in h) and the curvature (minus the second) of four rows at a time, and
multiplies them by features of the rows and of the samples while they are in the cache.
"""

from typing import NamedTuple

import numpy as np

from ppl_hdp.numerics.compiled import compile_cached_loop, compile_inline
from ppl_hdp.numerics.simd import LANES, Vector, broadcast_scalar, load, store, take_maximum
from ppl_hdp.numerics.simd_codes import log_lanes, select_less, sum_lanes, unpack_codes

TILE_ROWS = 4
CHUNK_SAMPLES = 1024
SCRATCH_SIZE = 2 * TILE_ROWS * CHUNK_SAMPLES
MIN_PREDICTION = 1e-9  # so that a product of four is a normal float32

_CURVATURES = TILE_ROWS * CHUNK_SAMPLES  # their offset in the scratch array; the scores start at 0


class Operands(NamedTuple):
    """C-contiguous float32 arrays. Samples are padded to whole words.

    The first `score_count` features multiply the score, and the others the curvature. An array with no
    features skips that product.
    """

    scales: np.ndarray  # (row,) as Genotypes.row_scales
    frequencies: np.ndarray  # (row, component)
    proportions: np.ndarray  # (component, sample)
    row_features: np.ndarray  # (row, feature)
    sample_features: np.ndarray  # (feature, sample)
    score_count: int


class Sums(NamedTuple):
    """float32 outputs, which the kernel adds to."""

    by_sample: np.ndarray  # (row feature, sample)
    by_row: np.ndarray  # (row - start + TILE_ROWS, sample feature)
    log_likelihoods: np.ndarray  # (sample,), or empty to skip the logarithms


@compile_cached_loop
def contract_rows(
    codes: np.ndarray, operands: Operands, start: int, stop: int, sums: Sums, scratch: np.ndarray
) -> None:
    """Add the rows from `start` to `stop`, which must all be of one kind."""
    sample_count = operands.proportions.shape[1]
    has_features = operands.row_features.shape[1] + len(operands.sample_features) > 0
    for chunk in range(0, sample_count, CHUNK_SAMPLES):
        size = min(CHUNK_SAMPLES, sample_count - chunk)
        for first in range(start, stop, TILE_ROWS):
            # A short last tile repeats the final row, and the repeats count as missing.
            last = stop - 1
            rows = (first, min(first + 1, last), min(first + 2, last), min(first + 3, last))
            _predict(operands, rows, chunk, size, scratch)
            row_count = min(TILE_ROWS, stop - first)
            if len(sums.log_likelihoods):
                _add_logarithms(codes, operands.scales, first, row_count, chunk, size, sums, scratch)
            if has_features:
                for index in range(TILE_ROWS):
                    base = index * CHUNK_SAMPLES
                    _differentiate(
                        codes, operands.scales, rows[index], index < row_count, chunk, size, base, scratch
                    )
                _add_by_sample(operands, rows, chunk, size, sums.by_sample, scratch)
                _add_by_row(operands, first - start, chunk, size, sums.by_row, scratch)


@compile_inline
def _predict(operands: Operands, rows: tuple[int, ...], chunk: int, size: int, scratch: np.ndarray) -> None:
    frequencies = operands.frequencies
    component_count, sample_count = operands.proportions.shape
    for offset in range(0, size, LANES):
        sum0 = sum1 = sum2 = sum3 = broadcast_scalar(0.0)
        for component in range(np.uint64(component_count)):
            proportion = load(operands.proportions, np.int64(component) * sample_count + chunk + offset)
            sum0 = sum0 + proportion * broadcast_scalar(frequencies[rows[0], component])
            sum1 = sum1 + proportion * broadcast_scalar(frequencies[rows[1], component])
            sum2 = sum2 + proportion * broadcast_scalar(frequencies[rows[2], component])
            sum3 = sum3 + proportion * broadcast_scalar(frequencies[rows[3], component])
        store(scratch, offset, sum0)
        store(scratch, offset + CHUNK_SAMPLES, sum1)
        store(scratch, offset + 2 * CHUNK_SAMPLES, sum2)
        store(scratch, offset + 3 * CHUNK_SAMPLES, sum3)


@compile_inline
def _add_logarithms(
    codes: np.ndarray,
    scales: np.ndarray,
    first: int,
    row_count: int,
    chunk: int,
    size: int,
    sums: Sums,
    scratch: np.ndarray,
) -> None:
    """Two pair rows share one logarithm."""
    floor = broadcast_scalar(MIN_PREDICTION)
    is_pair = scales[first] == 0
    for index in range(0, row_count, 1 + is_pair):
        for offset in range(0, size, LANES):
            word = (first + index) * codes.shape[1] + (chunk + offset) // LANES
            position = index * CHUNK_SAMPLES + offset
            if is_pair:
                product = _get_pair_probability(codes, word, scratch, position)
                if index + 1 < row_count:
                    product = product * _get_pair_probability(
                        codes, word + codes.shape[1], scratch, position + CHUNK_SAMPLES
                    )
                term = log_lanes(product)
            else:
                count = unpack_codes(codes, word) * broadcast_scalar(scales[first + index])
                term = count * log_lanes(take_maximum(load(scratch, position), floor))
            store(sums.log_likelihoods, chunk + offset, load(sums.log_likelihoods, chunk + offset) + term)


@compile_inline
def _get_pair_probability(codes: np.ndarray, word: int, predictions: np.ndarray, position: int) -> Vector:
    one = broadcast_scalar(1.0)
    floor = broadcast_scalar(MIN_PREDICTION)
    code = unpack_codes(codes, word)
    own = take_maximum(load(predictions, position), floor)
    other = take_maximum(one - own, floor)
    product = select_less(code, one, other, own) * select_less(code, broadcast_scalar(2.0), other, own)
    return select_less(code, broadcast_scalar(3.0), product, one)


@compile_inline
def _differentiate(
    codes: np.ndarray,
    scales: np.ndarray,
    row: int,
    is_counted: bool,
    chunk: int,
    size: int,
    base: int,
    scratch: np.ndarray,
) -> None:
    """Replace the row's predictions, which start at `base`, by its scores, and write its curvatures."""
    zero = broadcast_scalar(0.0)
    one = broadcast_scalar(1.0)
    floor = broadcast_scalar(MIN_PREDICTION)
    is_pair = scales[row] == 0
    scale = broadcast_scalar(is_counted * (1.0 if is_pair else scales[row]))
    ploidy = broadcast_scalar(2.0 * (is_pair and is_counted))
    missing = broadcast_scalar(3.0 if is_pair else 4.0)
    first_word = row * codes.shape[1] + chunk // LANES
    for word in range(size // LANES):
        position = base + word * LANES
        code = unpack_codes(codes, first_word + word)
        own = take_maximum(load(scratch, position), floor)
        other = take_maximum(one - own, floor)
        inverse = one / (own * other)
        own_ratio = select_less(code, missing, code * scale, zero) * (other * inverse)
        other_ratio = take_maximum(ploidy - code, zero) * (own * inverse)
        store(scratch, position, own_ratio - other_ratio)
        store(scratch, position + _CURVATURES, (own_ratio * other + other_ratio * own) * inverse)


@compile_inline
def _add_by_sample(
    operands: Operands, rows: tuple[int, ...], chunk: int, size: int, totals: np.ndarray, scratch: np.ndarray
) -> None:
    features = operands.row_features
    for feature in range(features.shape[1]):
        base = 0 if feature < operands.score_count else _CURVATURES
        feature0 = broadcast_scalar(features[rows[0], feature])
        feature1 = broadcast_scalar(features[rows[1], feature])
        feature2 = broadcast_scalar(features[rows[2], feature])
        feature3 = broadcast_scalar(features[rows[3], feature])
        first = feature * totals.shape[1] + chunk
        for offset in range(0, size, LANES):
            total = load(totals, first + offset) + feature0 * load(scratch, base + offset)
            total = total + feature1 * load(scratch, base + offset + CHUNK_SAMPLES)
            total = total + feature2 * load(scratch, base + offset + 2 * CHUNK_SAMPLES)
            store(totals, first + offset, total + feature3 * load(scratch, base + offset + 3 * CHUNK_SAMPLES))


@compile_inline
def _add_by_row(
    operands: Operands, row: int, chunk: int, size: int, totals: np.ndarray, scratch: np.ndarray
) -> None:
    features = operands.sample_features
    for feature in range(len(features)):
        base = 0 if feature < operands.score_count else _CURVATURES
        first = feature * features.shape[1] + chunk
        sum0 = sum1 = sum2 = sum3 = broadcast_scalar(0.0)
        for offset in range(0, size, LANES):
            values = load(features, first + offset)
            sum0 = sum0 + values * load(scratch, base + offset)
            sum1 = sum1 + values * load(scratch, base + offset + CHUNK_SAMPLES)
            sum2 = sum2 + values * load(scratch, base + offset + 2 * CHUNK_SAMPLES)
            sum3 = sum3 + values * load(scratch, base + offset + 3 * CHUNK_SAMPLES)
        totals[row, feature] += sum_lanes(sum0)
        totals[row + 1, feature] += sum_lanes(sum1)
        totals[row + 2, feature] += sum_lanes(sum2)
        totals[row + 3, feature] += sum_lanes(sum3)
