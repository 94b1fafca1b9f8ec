"""The maximum-likelihood admixture, by EM with momentum on the non-zero cells."""

import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.em.steps import FLOOR, compute_cell_probabilities, run_e_step, run_m_step
from ppl_hdp.numerics.simd import allocate_aligned, pad_to_lanes
from ppl_hdp.numerics.sparse import compute_row_sums
from ppl_hdp.numerics.threads import Parallel, serial

_BLOCK_CELLS = 150_000  # the minimum work for one thread
_WEIGHT_STEPS = 30
_WINDOW = 5  # iterations over which convergence is tested
_ANNEALING_STRENGTHS = (1.0, 0.2, 0.02, 0.002)
_ANNEALING_ITERATIONS = 20


class Factors(NamedTuple):
    weights: np.ndarray  # (document, component), rows sum to 1
    components: np.ndarray  # (component, term), rows sum to 1


class EMFit(NamedTuple):
    factors: Factors
    objective: float  # sum(count log probability), plus the pseudo-counts' share if there are any
    iterations: int
    converged: bool


class CompressedCells:
    """The non-zero counts in the order of one axis."""

    def __init__(self, counts: sp.csr_matrix) -> None:
        self.indptr = counts.indptr.astype(np.int64)
        self.indices = counts.indices.astype(np.int32)
        self.data = counts.data.astype(np.float32)
        self.probabilities = np.ones_like(self.data)
        inner = np.searchsorted(self.indptr, np.arange(_BLOCK_CELLS, counts.nnz, _BLOCK_CELLS))
        self.block_bounds = np.unique([0, *inner, counts.shape[0]]).tolist()

    def compute_expected_counts(
        self, row_factor: np.ndarray, column_factor: np.ndarray, out: np.ndarray, parallel: Parallel
    ) -> None:
        def process_block(index: int) -> None:
            first, last = self.block_bounds[index : index + 2]
            cells = self.indptr[first : last + 1], self.indices, self.data
            run_e_step(*cells, row_factor[first:last], column_factor, self.probabilities, out[first:last])

        parallel(process_block, range(len(self.block_bounds) - 1))

    def copy(self) -> Self:
        """The same cells with their own probabilities, for another thread."""
        other = copy.copy(self)
        other.probabilities = np.ones_like(self.data)
        return other

    def compute_log_likelihood(self) -> float:
        """At the factors of the last E step."""
        return float(np.einsum("i,i", self.data, np.log(self.probabilities), dtype=float))

    def predict(self, factors: Factors) -> np.ndarray:
        out = np.empty_like(self.data)
        compute_cell_probabilities(
            self.indptr, self.indices, _pad(factors.weights), _pad(factors.components.T), out
        )
        return out


class EM:
    """Fits of any size to one table of counts, which may be fractional."""

    def __init__(self, counts: sp.csr_matrix, parallel: Parallel = serial) -> None:
        self.counts = counts
        self.parallel = parallel
        self.by_document = CompressedCells(counts)
        self.lengths = compute_row_sums(counts, float)
        # A gain per iteration that is small beside what a component gains by chance, half a nat a parameter.
        self.tolerance = 5e-4 * sum(counts.shape)

    @cached_property
    def by_term(self) -> CompressedCells:
        return CompressedCells(self.counts.T.tocsr())

    def run(
        self,
        start: Factors,
        *,
        max_iterations: int = 1000,
        smoothing: tuple[float, float] = (0.0, 0.0),
    ) -> EMFit:
        """Iterate until the objective stops rising.

        `smoothing` is a pseudo-count for each weight and one for each term of a component.
        """
        size = len(start.components)
        by_document = self.by_document.copy()
        by_term = self.by_term.copy()
        current = [_pad(start.weights), _pad(start.components.T)]
        extrapolated, counts = ([_pad(factor[:, :size]) for factor in current] for _ in range(2))
        priors = [np.full(pad_to_lanes(size), -1, np.float32) for _ in range(2)]
        priors[0][:size] = max(smoothing[0], 1e-12)
        priors[1][:size] = max(smoothing[1], 1e-12)
        history = [-np.inf]
        momentum_steps = 0.0
        converged = False
        while True:
            by_document.compute_expected_counts(extrapolated[0], extrapolated[1], counts[0], self.parallel)
            objective = by_document.compute_log_likelihood() + _compute_log_prior(
                extrapolated, size, smoothing
            )
            if objective < history[-1] and momentum_steps > 1:  # overshot: revert to the plain step
                extrapolated[0][:], extrapolated[1][:] = current
                momentum_steps = 1.0
                continue
            history.append(objective)
            converged = (
                len(history) > _WINDOW and objective - history[-1 - _WINDOW] < _WINDOW * self.tolerance
            )
            if converged or len(history) > max_iterations + 1:
                break
            momentum = momentum_steps / (momentum_steps + 3)
            run_m_step(counts[0], priors[0], current[0], extrapolated[0], momentum, True)
            by_term.compute_expected_counts(extrapolated[1], extrapolated[0], counts[1], self.parallel)
            run_m_step(counts[1], priors[1], current[1], extrapolated[1], momentum, False)
            momentum_steps += 1
        factors = Factors(extrapolated[0][:, :size].copy(), extrapolated[1][:, :size].T.copy())
        return EMFit(factors, objective, len(history) - 2, converged)

    def fit_weights(self, components: np.ndarray, pseudo_count: float) -> np.ndarray:
        """The (document, component) weights of fixed `components`. Each depends on its own document alone."""
        size = len(components)
        by_document = self.by_document.copy()
        by_term = _pad(components.T)
        current, extrapolated, counts = (_pad(np.full((len(self.lengths), size), 1 / size)) for _ in range(3))
        prior = np.where(np.arange(pad_to_lanes(size)) < size, pseudo_count, -1).astype(np.float32)
        for step in range(_WEIGHT_STEPS):
            by_document.compute_expected_counts(extrapolated, by_term, counts, self.parallel)
            run_m_step(counts, prior, current, extrapolated, step / (step + 5), True)
        weights = current[:, :size].astype(float)
        return weights / weights.sum(1, keepdims=True)

    def compute_smoothing(self, size: int, strength: float) -> tuple[float, float]:
        """Pseudo-counts for `run`; at strength 1 they stay a small share of even a small table."""
        per_component = self.lengths.sum() / size
        documents, terms = self.counts.shape
        return (
            strength * min(0.5, 0.05 * per_component / documents),
            strength * min(0.3, 0.15 * per_component / terms),
        )

    def anneal(self, start: Factors, *, max_iterations: int = 1000, strength: float = 1.0) -> EMFit:
        """Maximum likelihood under decreasing pseudo-counts, since plain EM zeroes entries prematurely."""
        iterations = 0
        for stage in (stage for stage in _ANNEALING_STRENGTHS if stage <= strength):
            smoothing = self.compute_smoothing(len(start.components), stage)
            fit = self.run(start, max_iterations=_ANNEALING_ITERATIONS, smoothing=smoothing)
            start = fit.factors
            iterations += fit.iterations
        fit = self.run(start, max_iterations=max_iterations)
        return fit._replace(iterations=iterations + fit.iterations)


def _compute_log_prior(factors: list[np.ndarray], size: int, smoothing: tuple[float, float]) -> float:
    pairs = zip(factors, smoothing, strict=True)
    return sum(count * float(np.log(factor[:, :size]).sum(dtype=float)) for factor, count in pairs if count)


def _pad(factor: np.ndarray) -> np.ndarray:
    out = allocate_aligned(len(factor), pad_to_lanes(factor.shape[1]))
    out[:, : factor.shape[1]] = np.maximum(factor, FLOOR)
    return out
