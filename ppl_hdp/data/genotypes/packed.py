"""Allele counts at two bits an entry.

A row holds one code for each sample, sixteen to a uint32. There are two kinds of row:

- A pair row is a whole diploid, biallelic locus. Its code is the count of the first allele, or MISSING.
- A digit row is one base-4 digit of one allele's count. These serve any number of alleles and any ploidy.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from ppl_hdp.numerics.sparse import compute_row_sums

MISSING = 3
CODES_PER_WORD = 16
MAX_COPIES = 63  # of one allele in one sample
BLOCK_ENTRIES = 1 << 22  # unpacked at a time
SAVED_KEYS = ("genotype_codes", "genotype_row_term", "genotype_row_scale", "locus_bounds")

_LOW_BITS = np.uint32(0x55555555)
# The count that each code stands for: a pair row's first and second allele, then the three digits.
_CODE_VALUES = [(0, 1, 2, 0), (2, 1, 0, 0), (0, 1, 2, 3), (0, 4, 8, 12), (0, 16, 32, 48)]
_BYTE_CODES = np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3


class CountBlock(NamedTuple):
    """Consecutive whole loci, unpacked."""

    counts: np.ndarray  # (term, sample) uint8
    allele_counts: np.ndarray  # (locus,) the number of terms


@dataclass(frozen=True, eq=False)
class Genotypes:
    """A (sample, term) matrix of counts, whose terms form consecutive blocks, the loci."""

    codes: np.ndarray  # (row, word) uint32; the pair rows come first, and each kind is in term order
    row_terms: np.ndarray  # (row,) the term that a row counts
    row_scales: np.ndarray  # (row,) the value of a digit; 0 for a pair row
    locus_bounds: np.ndarray  # (locus + 1,) each locus's first term, then the number of terms
    sample_count: int

    @classmethod
    def from_dosages(cls, blocks: Iterable[np.ndarray], locus_count: int, sample_count: int) -> Self:
        """From (locus, sample) uint8 blocks of pair codes, which hold `locus_count` rows in all."""
        codes = np.empty((locus_count, -(-sample_count // CODES_PER_WORD)), np.uint32)
        start = 0
        for block in blocks:
            codes[start : start + len(block)] = pack_codes(block, MISSING)
            start += len(block)
        bounds = 2 * np.arange(locus_count + 1)
        return cls(codes, bounds[:-1], np.zeros(locus_count, np.int64), bounds, sample_count)

    @classmethod
    def from_blocks(cls, blocks: Iterable[CountBlock], sample_count: int) -> Self:
        """Pack each locus in a pair row if its calls allow that, else in digit rows."""
        pair_codes = [pack_codes(np.zeros((0, sample_count), np.uint8), MISSING)]
        pair_terms = [np.zeros(0, np.int64)]
        digit_codes = []
        digit_terms = []
        digit_scales = []
        sizes = [np.zeros(1, np.int64)]
        term_count = 0
        for counts, allele_counts in blocks:
            starts = np.cumsum(allele_counts) - allele_counts
            is_pair = allele_counts == 2
            first = counts[starts[is_pair]]
            totals = first + counts[starts[is_pair] + 1]
            is_diploid = ((totals == 0) | (totals == 2)).all(axis=1)
            is_pair[is_pair] = is_diploid
            pair_codes.append(pack_codes((first + (totals == 0) * np.uint8(MISSING))[is_diploid], MISSING))
            pair_terms.append(term_count + starts[is_pair])
            others = np.flatnonzero(np.repeat(~is_pair, allele_counts))
            index, digit = np.nonzero(counts[others].max(axis=1, initial=0)[:, None] >= [1, 4, 16])
            digit_codes.append(
                pack_codes(counts[others[index]] >> (2 * digit[:, None]).astype(np.uint8) & 3, 0)
            )
            digit_terms.append(term_count + others[index])
            digit_scales.append(4**digit)
            sizes.append(allele_counts)
            term_count += len(counts)
        return cls(
            np.concatenate(pair_codes + digit_codes),
            np.concatenate(pair_terms + digit_terms),
            np.concatenate([np.zeros(sum(map(len, pair_terms)), np.int64), *digit_scales]),
            np.concatenate(sizes).cumsum(),
            sample_count,
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.sample_count, int(self.locus_bounds[-1])

    @property
    def locus_count(self) -> int:
        return len(self.locus_bounds) - 1

    @cached_property
    def pair_count(self) -> int:
        return int(np.count_nonzero(self.row_scales == 0))

    @cached_property
    def allele_counts(self) -> np.ndarray:
        """(locus,): the number of terms."""
        return np.diff(self.locus_bounds)

    @cached_property
    def term_loci(self) -> np.ndarray:
        """(term,): the index of each term's locus."""
        return np.repeat(np.arange(self.locus_count), self.allele_counts)

    @property
    def sample_totals(self) -> np.ndarray:
        return self._totals[0]

    @property
    def term_totals(self) -> np.ndarray:
        return self._totals[1]

    @cached_property
    def _totals(self) -> tuple[np.ndarray, np.ndarray]:
        by_sample = np.zeros(self.sample_count, np.int64)
        by_term = np.zeros(self.shape[1], np.int64)
        for rows, empty_code in self._iterate_rows(self.sample_count):
            words = self.codes[rows]
            terms = self.row_terms[rows]
            if empty_code == MISSING:
                low = words & _LOW_BITS
                high = words >> 1 & _LOW_BITS
                is_called = low & high ^ _LOW_BITS
                called, ones, twos = (
                    np.bitwise_count(bits & is_called).sum(axis=1, dtype=np.int64)
                    for bits in (is_called, low, high)
                )
                by_term[terms] = ones + 2 * twos
                by_term[terms + 1] = 2 * called - by_term[terms]
                by_sample += 2 * unpack_codes(is_called, self.sample_count).sum(axis=0, dtype=np.uint32)
            else:
                counts = unpack_codes(words, self.sample_count) * self.row_scales[rows, None]
                by_sample += counts.sum(axis=0)
                np.add.at(by_term, terms, counts.sum(axis=1))
        return by_sample, by_term

    def sum_within_loci(self, values: np.ndarray) -> np.ndarray:
        """For (..., term) values: in each term's position, the sum over its locus."""
        if self.pair_count == self.locus_count:
            return np.repeat(values[..., ::2] + values[..., 1::2], 2, axis=-1)
        return np.add.reduceat(values, self.locus_bounds[:-1], axis=-1)[..., self.term_loci]

    def normalize(self, values: np.ndarray) -> np.ndarray:
        """Positive (..., term) values, scaled to sum to 1 at each locus."""
        return values / self.sum_within_loci(values)

    def iterate_blocks(self) -> Iterator[CountBlock]:
        """All the counts, about BLOCK_ENTRIES at a time."""
        return self._gather_blocks(np.arange(self.shape[1]), self.locus_bounds)

    def _gather_blocks(self, terms: np.ndarray, locus_bounds: np.ndarray) -> Iterator[CountBlock]:
        locus_count = len(locus_bounds) - 1
        step = max(BLOCK_ENTRIES * locus_count // max(self.sample_count * len(terms), 1), 1)
        for start in range(0, locus_count, step):
            bounds = locus_bounds[start : start + step + 1]
            yield CountBlock(self.unpack_terms(terms[bounds[0] : bounds[-1]]), np.diff(bounds))

    def unpack_terms(self, terms: np.ndarray) -> np.ndarray:
        """(term, sample) uint8 counts. The index -1 gives zeros."""
        counts = np.zeros((len(terms), self.sample_count), np.uint8)
        for values, term_rows in zip(_CODE_VALUES, self._term_rows, strict=True):
            rows = term_rows[terms]
            counts[rows >= 0] += unpack_codes(self.codes[rows[rows >= 0]], self.sample_count, values)
        return counts

    @cached_property
    def _term_rows(self) -> np.ndarray:
        """(kind, term + 1): the row that each kind of _CODE_VALUES decodes for a term, or -1."""
        rows = np.full((len(_CODE_VALUES), self.shape[1] + 1), -1, np.int32)
        for kind, (scale, offset) in enumerate([(0, 0), (0, 1), (1, 0), (4, 0), (16, 0)]):
            selected = np.flatnonzero(self.row_scales == scale)
            rows[kind, self.row_terms[selected] + offset] = selected
        return rows

    def take_terms(self, terms: np.ndarray, locus_bounds: np.ndarray) -> Self:
        """The terms at these indices, as the loci of `locus_bounds`. The index -1 gives a term of zeros."""
        return self.from_blocks(self._gather_blocks(terms, locus_bounds), self.sample_count)

    def take_samples(self, samples: np.ndarray) -> Self:
        """The samples at these indices."""
        shifts = (2 * (samples % 4)).astype(np.uint8)
        codes = np.empty((len(self.codes), -(-len(samples) // CODES_PER_WORD)), np.uint32)
        for rows, padding in self._iterate_rows(len(samples)):
            selected = self.codes[rows].view(np.uint8).take(samples // 4, axis=1)
            codes[rows] = pack_codes(selected >> shifts & 3, padding)
        return replace(self, codes=codes, sample_count=len(samples))

    def _iterate_rows(self, width: int) -> Iterator[tuple[slice, int]]:
        """Blocks of rows of one kind, each with that kind's code for no copies."""
        step = max(BLOCK_ENTRIES // max(width, 1), 1)
        for first, stop, empty_code in [(0, self.pair_count, MISSING), (self.pair_count, len(self.codes), 0)]:
            for start in range(first, stop, step):
                yield slice(start, min(start + step, stop)), empty_code

    def take_loci(self, is_kept: np.ndarray) -> Self:
        """The loci that a (locus,) mask selects."""
        is_kept_term = is_kept[self.term_loci]
        rows = is_kept_term[self.row_terms]
        return replace(
            self,
            codes=self.codes[rows],
            row_terms=(np.cumsum(is_kept_term) - 1)[self.row_terms[rows]],
            row_scales=self.row_scales[rows],
            locus_bounds=np.append(0, np.cumsum(self.allele_counts[is_kept])),
        )

    def draw_calls(self, rng: np.random.Generator, probability: float | np.ndarray) -> Self:
        """Keep each call with `probability`, a number or one for each sample. The others become missing."""

        def mask_blocks() -> Iterator[CountBlock]:
            for counts, sizes in self.iterate_blocks():
                is_kept = rng.random((len(sizes), self.sample_count), np.float32) < probability
                yield CountBlock(counts * is_kept.repeat(sizes, axis=0), sizes)

        return self.from_blocks(mask_blocks(), self.sample_count)

    def subtract(self, calls: Genotypes) -> Self:
        """What remains without the result of `draw_calls`."""
        pairs = zip(self.iterate_blocks(), calls.iterate_blocks(), strict=True)
        blocks = (CountBlock(own.counts - drawn.counts, own.allele_counts) for own, drawn in pairs)
        return self.from_blocks(blocks, self.sample_count)

    def to_sparse(self) -> sp.csr_matrix:
        """(sample, term) counts, in about 40 times the memory."""
        blocks = [sp.csr_matrix(block.counts) for block in self.iterate_blocks()]
        return sp.vstack(blocks, format="csr").T.tocsr().astype(np.int32)

    def equals(self, other: Genotypes) -> bool:
        """Whether the loci and counts are the same, however they are packed."""
        if self.shape != other.shape or not np.array_equal(self.locus_bounds, other.locus_bounds):
            return False
        blocks = zip(self.iterate_blocks(), other.iterate_blocks(), strict=True)
        return all(np.array_equal(own.counts, theirs.counts) for own, theirs in blocks)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return dict(
            zip(SAVED_KEYS, (self.codes, self.row_terms, self.row_scales, self.locus_bounds), strict=True)
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], sample_count: int) -> Self:
        """The inverse of `to_arrays`. Compiled code trusts the shapes, so they are checked."""
        codes = np.require(arrays[SAVED_KEYS[0]], np.uint32, ["C", "W", "E"])
        terms, scales, bounds = (np.array(arrays[key], np.int64) for key in SAVED_KEYS[1:])
        if codes.shape != (len(terms), -(-sample_count // CODES_PER_WORD)) or len(scales) != len(terms):
            raise ValueError("the arrays of the genotypes differ in size")
        return cls(codes, terms, scales, bounds, sample_count)


def compute_lengths(counts: sp.csr_matrix | Genotypes) -> np.ndarray:
    """(document,) int64: the tokens of a count matrix, or the allele copies of genotypes."""
    return (
        counts.sample_totals.copy() if isinstance(counts, Genotypes) else compute_row_sums(counts, np.int64)
    )


def pack_codes(codes: np.ndarray, padding: int) -> np.ndarray:
    """(row, word) uint32 from (row, sample) codes. The last word is filled with the code `padding`."""
    row_count, sample_count = codes.shape
    padded = np.full((row_count, -(-sample_count // CODES_PER_WORD) * CODES_PER_WORD), padding, np.uint8)
    padded[:, :sample_count] = codes
    # The product moves the low two bits of each of four bytes to the top byte.
    return (padded.view(np.uint32) * np.uint32(0x01041040) >> 24).astype(np.uint8).view(np.uint32)


def unpack_codes(words: np.ndarray, sample_count: int, values: tuple[int, ...] = (0, 1, 2, 3)) -> np.ndarray:
    """The inverse of `pack_codes`, with each code replaced by its entry of `values`."""
    byte_values = np.array(values, np.uint8)[_BYTE_CODES].view(np.uint32).ravel()
    return byte_values.take(words.view(np.uint8)).view(np.uint8)[:, :sample_count]
