"""Assigning every allele copy to a component, given the parameters. Only the totals are kept."""

from typing import NamedTuple

import numpy as np

from ppl_hdp.data.genotypes.packed import MAX_COPIES
from ppl_hdp.inference.genotypes.derivative_kernel import CHUNK_SAMPLES
from ppl_hdp.inference.genotypes.likelihood import Ancestry, Likelihood, split_batches
from ppl_hdp.numerics.compiled import compile_cached_loop, compile_inline
from ppl_hdp.numerics.randomness import hash_counter
from ppl_hdp.numerics.simd import LANES, allocate_aligned, broadcast_scalar, load, store
from ppl_hdp.numerics.simd_codes import draw_uniforms, select_less, sum_lanes, unpack_codes

# A pair row's second allele counts as this, so that one exact float32 sum carries both alleles' counts.
# It must exceed twice CHUNK_SAMPLES and twice BATCH_ROWS.
_RADIX = 4096
_MIN_FREQUENCY = 1e-17  # so that every copy has a component of positive weight


class ComponentCounts(NamedTuple):
    by_sample: np.ndarray  # (sample, component)
    by_term: np.ndarray  # (component, term)


class _Weights(NamedTuple):
    scales: np.ndarray  # (row,)
    own: np.ndarray  # (row, component): the frequency of the row's allele
    other: np.ndarray  # (row, component): that of a pair row's second allele
    proportions: np.ndarray  # (component, padded sample)


class _Tallies(NamedTuple):
    """Cumulative over the components: the copies assigned to this component or an earlier one."""

    by_sample: np.ndarray  # (component, padded sample) float32, of one batch
    by_row: np.ndarray  # (2, row, component) int32, of the first and the second allele


def allocate_copies(likelihood: Likelihood, ancestry: Ancestry, key: int) -> ComponentCounts:
    """The draws depend on `key` alone, not on the threads."""
    genotypes = likelihood.genotypes
    frequencies = np.maximum(ancestry.frequencies, _MIN_FREQUENCY)
    size = len(frequencies)
    weights = _Weights(
        likelihood.scales,
        likelihood.gather_rows(frequencies),
        likelihood.gather_rows(np.roll(frequencies, -1, axis=1)),
        likelihood.pad_samples(ancestry.proportions),
    )
    by_row = np.zeros((2, len(genotypes.codes), size), np.int32)

    def run_task(rows: range) -> np.ndarray:
        totals = np.zeros((size, likelihood.padded_count), np.int64)
        tallies = _Tallies(allocate_aligned(*totals.shape), by_row)
        row_totals = allocate_aligned(size * LANES)
        for start, stop in split_batches(rows):
            tallies.by_sample[:] = 0
            _allocate_rows(genotypes.codes, weights, key, start, stop, tallies, row_totals)
            counts = tallies.by_sample.astype(np.int32)
            totals += counts // _RADIX + counts % _RADIX if start < genotypes.pair_count else counts
        return totals

    by_sample = np.diff(sum(likelihood.parallel(run_task, likelihood.tasks)), axis=0, prepend=0)
    own, other = np.diff(by_row, axis=2, prepend=np.int32(0))
    by_term = likelihood.sum_by_term(own)
    by_term[:, genotypes.row_terms[: genotypes.pair_count] + 1] = other[: genotypes.pair_count].T
    return ComponentCounts(by_sample.T[: genotypes.sample_count], by_term)


@compile_cached_loop
def _allocate_rows(
    codes: np.ndarray,
    weights: _Weights,
    key: int,
    start: int,
    stop: int,
    tallies: _Tallies,
    row_totals: np.ndarray,
) -> None:
    size, sample_count = weights.proportions.shape
    for chunk in range(0, sample_count, CHUNK_SAMPLES):
        width = min(CHUNK_SAMPLES, sample_count - chunk)
        for row in range(start, stop):
            is_pair = weights.scales[row] == 0
            for first_copy in range(0, 2 if is_pair else 3 * int(weights.scales[row]), 2):
                row_key = hash_counter(key, row * MAX_COPIES + first_copy)
                for component in range(size):
                    store(row_totals, component * LANES, broadcast_scalar(0.0))
                for offset in range(0, width, LANES):
                    _allocate_word(
                        codes,
                        weights,
                        row,
                        first_copy,
                        chunk + offset,
                        row_key,
                        tallies.by_sample,
                        row_totals,
                    )
                for component in range(size):
                    total = int(sum_lanes(load(row_totals, component * LANES)))
                    tallies.by_row[0, row, component] += total % _RADIX
                    tallies.by_row[1, row, component] += total // _RADIX


@compile_inline
def _allocate_word(
    codes: np.ndarray,
    weights: _Weights,
    row: int,
    first_copy: int,
    sample: int,
    key: np.uint64,
    by_sample: np.ndarray,
    row_totals: np.ndarray,
) -> None:
    """Two copies in each of sixteen samples. A sample's copies of the row's allele come first."""
    size, sample_count = weights.proportions.shape
    zero = broadcast_scalar(0.0)
    one = broadcast_scalar(1.0)
    is_pair = weights.scales[row] == 0
    code = unpack_codes(codes, row * codes.shape[1] + sample // LANES)
    count = code * broadcast_scalar(1.0 if is_pair else weights.scales[row]) - broadcast_scalar(
        float(first_copy)
    )
    is_called = select_less(code, broadcast_scalar(3.0 if is_pair else 4.0), one, zero)
    other_value = broadcast_scalar(float(_RADIX * is_pair))
    value0 = is_called * select_less(zero, count, one, other_value)
    value1 = is_called * select_less(one, count, one, other_value)
    own = other = zero
    for component in range(size):
        proportion = load(weights.proportions, component * sample_count + sample)
        own = own + proportion * broadcast_scalar(weights.own[np.uint64(row), np.uint64(component)])
        other = other + proportion * broadcast_scalar(weights.other[np.uint64(row), np.uint64(component)])
    threshold0 = select_less(zero, count, own, other) * draw_uniforms(key, 2 * sample)
    threshold1 = select_less(one, count, own, other) * draw_uniforms(key, 2 * sample + LANES)
    # The same sums again, so the last equals the total and exceeds the threshold.
    own = other = zero
    for component in range(size):
        position = component * sample_count + sample
        proportion = load(weights.proportions, position)
        own = own + proportion * broadcast_scalar(weights.own[np.uint64(row), np.uint64(component)])
        other = other + proportion * broadcast_scalar(weights.other[np.uint64(row), np.uint64(component)])
        assigned = select_less(threshold0, select_less(zero, count, own, other), value0, zero)
        assigned = assigned + select_less(threshold1, select_less(one, count, own, other), value1, zero)
        store(by_sample, position, load(by_sample, position) + assigned)
        store(row_totals, component * LANES, load(row_totals, component * LANES) + assigned)
