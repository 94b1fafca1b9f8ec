"""The admixture likelihood of packed genotypes, and its derivatives, in threads."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, reduce
from itertools import pairwise
from operator import add
from typing import NamedTuple

import numpy as np

from ppl_hdp.data.genotypes.packed import Genotypes
from ppl_hdp.inference.genotypes.derivative_kernel import (
    SCRATCH_SIZE,
    TILE_ROWS,
    Operands,
    Sums,
    contract_rows,
)
from ppl_hdp.inference.genotypes.quadratic import append_products
from ppl_hdp.numerics.simd import allocate_aligned, pad_to_lanes
from ppl_hdp.numerics.threads import Parallel, serial

BATCH_ROWS = 512  # summed in float32, before the sums move to float64
_MAX_TASKS = 32
_MIN_HESSIAN_ROWS = 2000
_MIN_TASK_ENTRIES = 1 << 20


class Ancestry(NamedTuple):
    """The parameters of the admixture model."""

    proportions: np.ndarray  # (sample, component): Q
    frequencies: np.ndarray  # (component, term): P, which sums to 1 at each locus


class Contraction(NamedTuple):
    by_sample: np.ndarray  # (sample, row feature)
    by_row: np.ndarray  # (row, sample feature)
    log_likelihoods: np.ndarray  # (sample,), or empty


class Likelihood:
    """Passes over the genotypes. The tasks depend on the data alone, so threads change no result."""

    def __init__(self, genotypes: Genotypes, parallel: Parallel = serial) -> None:
        self.genotypes = genotypes
        self.parallel = parallel
        self.pooled_frequencies = genotypes.normalize(genotypes.term_totals + 0.5).astype(np.float32)
        self.scales = genotypes.row_scales.astype(np.float32)
        self.padded_count = pad_to_lanes(genotypes.sample_count)
        row_count = len(genotypes.codes)
        task_count = np.clip(row_count * self.padded_count // _MIN_TASK_ENTRIES, 1, _MAX_TASKS)
        bounds = np.unique([*np.linspace(0, row_count, task_count + 1).astype(int), genotypes.pair_count])
        self.tasks = [range(start, stop) for start, stop in pairwise(bounds)]

    def evaluate(self, ancestry: Ancestry) -> np.ndarray:
        """(sample,): the log likelihood, without multinomial coefficients."""
        return self.contract(ancestry, with_log_likelihoods=True).log_likelihoods

    def build_sample_models(self, ancestry: Ancestry, with_log_likelihoods: bool = False) -> Contraction:
        """In `by_sample`: each sample's quadratic model of its proportions, valid along the simplex."""
        rows = self._center_rows(ancestry.frequencies)
        return self.contract(ancestry, append_products(rows), None, rows.shape[1], with_log_likelihoods)

    def estimate_sample_models(self, ancestry: Ancestry) -> np.ndarray:
        """As `build_sample_models`, but the Hessians, which are most of its cost, use only some rows."""
        if self._thinned is None:
            return self.build_sample_models(ancestry).by_sample
        rows = self._center_rows(ancestry.frequencies)
        models = self._thinned.build_sample_models(ancestry).by_sample
        models *= len(self.scales) / len(self._thinned.scales)
        models[:, : rows.shape[1]] = self.contract(ancestry, rows, None, rows.shape[1]).by_sample
        return models

    @cached_property
    def _thinned(self) -> Likelihood | None:
        stride = len(self.scales) // _MIN_HESSIAN_ROWS
        if stride < 2:
            return None
        genotypes = self.genotypes
        rows = {
            name: getattr(genotypes, name)[::stride].copy() for name in ("codes", "row_terms", "row_scales")
        }
        return Likelihood(replace(genotypes, **rows), self.parallel)

    def _center_rows(self, frequencies: np.ndarray) -> np.ndarray:
        """Centering changes nothing on the simplex, and keeps the digits in which components differ."""
        rows = self.gather_rows(frequencies)
        return rows - (rows @ np.full(rows.shape[1], 1 / rows.shape[1], np.float32))[:, None]

    def contract(
        self,
        ancestry: Ancestry,
        row_features: np.ndarray | None = None,
        sample_features: np.ndarray | None = None,
        score_count: int = 0,
        with_log_likelihoods: bool = False,
    ) -> Contraction:
        """Multiply the entries' derivatives by (row, feature) and (sample, feature) matrices.

        The first `score_count` features multiply the scores, and the others the curvatures.
        """
        sample_count = self.genotypes.sample_count
        row_count = len(self.scales)
        operands = Operands(
            self.scales,
            self.gather_rows(ancestry.frequencies),
            self.pad_samples(ancestry.proportions),
            np.ascontiguousarray(
                np.zeros((row_count, 0)) if row_features is None else row_features, np.float32
            ),
            self.pad_samples(np.zeros((sample_count, 0)) if sample_features is None else sample_features),
            score_count,
        )
        feature_count = operands.row_features.shape[1]
        by_row = np.empty((row_count, len(operands.sample_features)), np.float32)

        def run_task(rows: range) -> np.ndarray:
            scratch = allocate_aligned(SCRATCH_SIZE)
            totals = np.zeros((feature_count + with_log_likelihoods, self.padded_count))
            batch_totals = allocate_aligned(*totals.shape)
            for start, stop in split_batches(rows):
                batch_totals[:] = 0
                batch_rows = np.zeros((stop - start + TILE_ROWS, by_row.shape[1]), np.float32)
                sums = Sums(batch_totals[:feature_count], batch_rows, batch_totals[feature_count:].ravel())
                contract_rows(self.genotypes.codes, operands, start, stop, sums, scratch)
                totals += batch_totals
                by_row[start:stop] = batch_rows[:-TILE_ROWS]
            return totals

        totals = reduce(add, self.parallel(run_task, self.tasks))[:, :sample_count]
        return Contraction(
            np.ascontiguousarray(totals[:feature_count].T), by_row, totals[feature_count:].ravel()
        )

    def gather_rows(self, frequencies: np.ndarray) -> np.ndarray:
        """(row, component) float32, from (component, term)."""
        return _flush_tiny(
            np.ascontiguousarray(frequencies.take(self.genotypes.row_terms, axis=1).T, np.float32)
        )

    def sum_by_term(self, values: np.ndarray) -> np.ndarray:
        """(column, term) from (row, column). The second term of a pair row gets 0."""
        sums = np.zeros((values.shape[1], self.genotypes.shape[1]), values.dtype)
        for scale in np.unique(self.scales):  # a term has at most one row of each scale
            rows = np.flatnonzero(self.scales == scale)
            sums[:, self.genotypes.row_terms[rows]] += values[rows].T
        return sums

    def pad_samples(self, values: np.ndarray) -> np.ndarray:
        """(column, padded sample) float32, from (sample, column)."""
        padded = allocate_aligned(values.shape[1], self.padded_count)
        padded[:, : len(values)] = values.T
        return _flush_tiny(padded)


def split_batches(rows: range) -> Iterator[tuple[int, int]]:
    return pairwise([*rows[::BATCH_ROWS], rows.stop])


def _flush_tiny(values: np.ndarray) -> np.ndarray:
    """In place, so that no product of two values is a denormal, which is slow."""
    values *= np.abs(values) >= 1e-18
    return values
