"""Chains over all documents at once, for a model whose documents share a learnt prior or a dispersion."""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.choquet.approximation import (
    approximate_likelihood,
    create_documents,
    estimate_exposures,
)
from ppl_hdp.inference.choquet.sweeps import Prior, sweep_documents, update_prior
from ppl_hdp.inference.hmc_gibbs.dispersions import DispersionState
from ppl_hdp.inference.hmc_gibbs.factorization import Factorization, Parameters
from ppl_hdp.models.choquet import RATE_SHAPE, Choquet
from ppl_hdp.numerics.randomness import create_rng_state, draw_key

_PILOT_STAGES = 6
_SPARSE_STAGES = 3
_STAGE_SWEEPS = 8
_INITIAL_DISPERSION = 0.05
_START_SHAPE = 4.0  # of the Gamma noise that disperses the chains' starts


class JointState(NamedTuple):
    exposures: np.ndarray  # (document, vertex), in counts
    rates: np.ndarray  # (vertex,)
    mean_prevalence: float


class JointSampler:
    """What the chains share: the proposals, tuned by a short pilot chain, and its last state.

    `counts` must have no empty row. With a `fixed_prior`, only the exposures are sampled.
    """

    def __init__(self, model: Choquet, counts: sp.csr_matrix, fixed_prior: Prior | None = None) -> None:
        self.model = model
        self.fixed_prior = fixed_prior
        self.documents = create_documents(model.vertices, counts, model.is_overdispersed)
        self.table = counts.toarray() if model.is_overdispersed else None
        self._pilot = JointChain(self, create_rng_state(0))
        exposures = estimate_exposures(self.documents)
        self._set_reference(exposures, np.full(len(exposures), len(model.vertices) / 4))
        self.pilot_state = JointState(exposures + 1e-3, np.ones(len(model.vertices)), 0.5)

    def tune(self) -> Self:
        size = len(self.model.vertices)
        exposures = self.pilot_state.exposures
        if self.model.is_learnt:
            exposures *= exposures >= 0.1 * exposures.max(1, keepdims=True)
        for stage in range(_PILOT_STAGES):
            prior = self.fixed_prior
            if prior is None and stage < _SPARSE_STAGES:
                # From a dense start, spurious vertices would persist for long with small learnt exposures.
                ones = np.ones(size)
                prior = Prior(ones, size * ones, ones, self._pilot.get_dispersions(), False)
            self.run_pilot_stage(prior)
        return self

    def run_pilot_stage(self, prior: Prior | None = None, has_equal_rates: bool = False) -> float:
        """Sweep, and expand the likelihood at the sweeps' mean. Returns the fraction of weights present."""
        state = self.pilot_state
        round_counts = np.ones(len(state.exposures), np.int64)
        means = np.zeros(state.exposures.shape)
        sizes = np.zeros(len(means))
        for _ in range(_STAGE_SWEEPS):
            state = self._pilot.sweep(state, round_counts, prior, is_wide=True)
            if has_equal_rates:
                state.rates[:] = 1
            means += state.exposures / _STAGE_SWEEPS
            sizes += np.count_nonzero(state.exposures, axis=1) / _STAGE_SWEEPS
        for _ in range(3):
            self._pilot.update_dispersions(state)
        self._set_reference(means, sizes)
        self.pilot_state = state
        return float(sizes.mean() / len(self.model.vertices))

    def estimate_round_costs(self) -> np.ndarray:
        """(document,): roughly in nanoseconds. Measured times would make the draws depend on the machine."""
        size = len(self.model.vertices)
        move_counts = self.documents.jump_counts if self.model.is_learnt else size
        per_vertex = size * (1 + move_counts / 32)
        return 10 * move_counts * (40 + per_vertex + np.diff(self.documents.indptr))

    def start_chain(self, chain: JointChain) -> JointState:
        chain.dispersions.restore_values(self._pilot.dispersions.export_values())
        exposures = self.pilot_state.exposures
        noise = chain.rng.standard_gamma(_START_SHAPE, exposures.shape) / _START_SHAPE
        return self.pilot_state._replace(exposures=exposures * noise, rates=self.pilot_state.rates.copy())

    def _set_reference(self, exposures: np.ndarray, sizes: np.ndarray) -> None:
        dispersions = self._pilot.get_dispersions()
        approximate_likelihood(self.documents, exposures, sizes * self.model.is_learnt, dispersions)
        self.reference = Parameters(exposures, self.model.vertices.T, dispersions)


class JointChain:
    """The transitions of one chain. It holds the dispersions, and may overwrite the arrays of a state."""

    def __init__(self, sampler: JointSampler, rng_state: np.ndarray) -> None:
        self.sampler = sampler
        self.model = sampler.model
        self.rng_state = rng_state
        self.rng = np.random.default_rng(draw_key(rng_state))
        hyperparameter = self.model.dispersion if self.model.is_overdispersed else 0.0
        self.dispersions = DispersionState(hyperparameter, self.model.vertices.shape[1])
        self.dispersions.median.initialize(_INITIAL_DISPERSION)
        self.factorization = None if sampler.table is None else Factorization(sampler.table, rng_state)
        self._reference: Parameters | None = None

    def sweep(
        self, state: JointState, round_counts: np.ndarray, prior: Prior | None = None, is_wide: bool = False
    ) -> JointState:
        """Update the exposures and, unless a `prior` is given, the learnt prior."""
        if not self.model.is_learnt:
            return self._sweep_dirichlet(state, is_wide)
        self.update_exposures(state, round_counts, prior, is_wide)
        if prior is not None:
            return state
        shapes = RATE_SHAPE, self.model.prevalence_shape
        prevalence = update_prior(
            self.rng_state, state.exposures, state.rates, state.mean_prevalence, *shapes
        )
        return state._replace(mean_prevalence=prevalence)

    def update_exposures(
        self, state: JointState, round_counts: np.ndarray, prior: Prior | None = None, is_wide: bool = False
    ) -> None:
        if prior is None:
            present = np.full(len(state.rates), state.mean_prevalence)
            prior = Prior(present, 1 - present, state.rates, self.get_dispersions(), True)
        sweep_documents(self.rng_state, self.sampler.documents, prior, state.exposures, round_counts, is_wide)

    def get_dispersions(self) -> np.ndarray:
        if self.sampler.fixed_prior is not None:
            return self.sampler.fixed_prior.dispersions
        return self.dispersions.values if self.model.is_overdispersed else np.empty(0)

    def update_dispersions(self, state: JointState) -> None:
        if self.factorization is not None and self.sampler.fixed_prior is None:
            parameters = Parameters(state.exposures, self.model.vertices.T, self.dispersions.values)
            self.factorization.update_dispersions(self.rng, parameters, self.dispersions)

    def draw_prevalences(self, state: JointState) -> np.ndarray:
        """(vertex,): the probabilities of presence, which the sweeps integrate out."""
        counts = np.count_nonzero(state.exposures, axis=0)
        mean = state.mean_prevalence
        return self.rng.beta(counts + mean, len(state.exposures) - counts + (1 - mean))

    def _sweep_dirichlet(self, state: JointState, is_wide: bool) -> JointState:
        shapes = self.model.concentration
        if self.model.is_flat:  # the sparse prior's sweep without its jumps, which mixes faster
            prior = Prior(shapes, shapes, np.ones(len(shapes)), self.get_dispersions(), False)
            self.update_exposures(state, np.ones(len(state.exposures), np.int64), prior, is_wide)
            return state
        assert self.factorization is not None
        if self._reference is not self.sampler.reference:
            self._reference = self.sampler.reference
            self.factorization.set_reference(self._reference)
        # A stored weight may have underflowed to 0.
        exposures = np.maximum(state.exposures, 1e-100)
        parameters = Parameters(exposures, self.model.vertices.T, self.dispersions.values)
        outcome = self.factorization.run_sweep(
            self.rng, parameters, shapes, np.zeros(len(shapes)), shapes.sum()
        )
        return state._replace(exposures=outcome.parameters.exposures)


def draw_prior_weights(
    rng: np.random.Generator, prevalences: np.ndarray, rates: np.ndarray, document_count: int
) -> np.ndarray:
    """(document, vertex) under the learnt prior, given that some vertex is present."""
    first_odds = prevalences * np.cumprod(np.append(1, 1 - prevalences[:-1])) + 1e-300
    first = rng.choice(len(rates), (document_count, 1), p=first_odds / first_odds.sum())
    indices = np.arange(len(rates))
    shape = document_count, len(rates)
    is_present = (indices == first) | ((indices > first) & (rng.random(shape) < prevalences))
    exposures = is_present * rng.standard_exponential(shape) / rates
    return exposures / exposures.sum(1, keepdims=True)


def infer_mean_weights(model: Choquet, counts: sp.csr_matrix, prior: Prior, draw_count: int) -> np.ndarray:
    """(document, vertex) for new documents that are not empty, under a fitted `prior`."""
    sampler = JointSampler(model, counts, prior).tune()
    chain = JointChain(sampler, create_rng_state(1))
    state = sampler.pilot_state
    round_counts = np.ones(counts.shape[0], np.int64)
    means = np.zeros(state.exposures.shape)
    for _ in range(draw_count):
        state = chain.sweep(state, round_counts, prior)
        means += state.exposures / state.exposures.sum(1, keepdims=True)
    return means / draw_count
