"""A table of counts as exposures times components with negative binomial noise, and its parameters' moves."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ppl_hdp.inference.hmc_gibbs.dispersions import DispersionState, TermScorer
from ppl_hdp.inference.hmc_gibbs.likelihood import MIN_MEAN, score_rows
from ppl_hdp.inference.hmc_gibbs.rows import MIN_WEIGHT, RowLikelihood, RowPrior, update_rows
from ppl_hdp.numerics.randomness import draw_key
from ppl_hdp.numerics.simd import pad_to_lanes

F = np.float32
_POISSON_DISPERSION = 1e-18  # stands for 0, by which the kernels would divide
_LEAPFROG_STEPS = 7


class Parameters(NamedTuple):
    exposures: np.ndarray  # (document, component), in counts
    components: np.ndarray  # (term, component); each column sums to 1
    dispersions: np.ndarray  # (term,): a count's variance is mean + dispersion mean^2

    def compute_means(self) -> np.ndarray:
        """(document, term), as float32."""
        return _pad_columns(self.exposures) @ _pad_columns(self.components).T + MIN_MEAN


class Factorization:
    """The moves of the `Parameters` of `table`, which must have no empty row.

    A document's total exposure has the prior 1 / total. That makes the negative binomial counts equivalent to
    a multinomial, given the document's length, whose probabilities have Gamma noise.
    """

    def __init__(self, table: np.ndarray, rng_state: np.ndarray) -> None:
        self.table = table
        self.rng_state = rng_state
        self._by_document = _pad_columns(table)
        self._by_term = _pad_columns(table.T)
        self._nonzero_counts = np.count_nonzero(table, axis=0)

    def spawn_rng(self) -> np.random.Generator:
        return np.random.default_rng(draw_key(self.rng_state))

    def set_reference(self, reference: Parameters) -> None:
        """Fix the parameters at which the moves measure curvature. Any choice leaves the moves exact."""
        self.reference = reference
        means = reference.compute_means() + F(0.01) * self.table.astype(F) + F(1e-3)
        self.precisions = 1 / (means + reference.dispersions.astype(F) * means**2)
        self._document_precisions = _pad_columns(self.precisions, 0)
        self._term_precisions = _pad_columns(self.precisions.T, 0)

    def run_sweep(
        self,
        rng: np.random.Generator,
        parameters: Parameters,
        document_shapes: np.ndarray,
        term_shapes: np.ndarray,
        alpha: float,
    ) -> SweepOutcome:
        """Update the documents and then the terms, under Dirichlet priors with these shapes by component.

        A shape of 0 holds a component's exposures or probabilities fixed; fixed exposures need fixed
        probabilities. `alpha` is the total of the documents' prior, fixed components included.
        """
        exposures = np.array(parameters.exposures, order="C")
        components = np.array(parameters.components, order="C")
        dispersions = np.maximum(parameters.dispersions, _POISSON_DISPERSION).astype(F)
        by_document = np.tile(np.resize(dispersions, self._by_document.shape[1]), (len(exposures), 1))
        by_term = dispersions[:, None].repeat(self._by_term.shape[1], 1)
        # Given these auxiliary rates, a document's exposures are independent Gamma variables.
        rates = rng.standard_gamma(alpha, (len(exposures), 1)) / exposures.sum(1, keepdims=True)
        exposure_scales = self._update_rows(
            rng,
            RowLikelihood(
                self._by_document, self._document_precisions, _pad_columns(components.T), by_document
            ),
            RowPrior(document_shapes, rates, np.zeros(len(document_shapes))),
            exposures,
        )
        # Each component's sum varies during the pass, and then moves to the exposures.
        exponents = len(exposures) * document_shapes - len(components) * term_shapes
        component_scales = self._update_rows(
            rng,
            RowLikelihood(self._by_term, self._term_precisions, _pad_columns(exposures.T), by_term),
            RowPrior(term_shapes, (rates * exposures).sum(0), exponents),
            components,
        )
        sums = components.sum(0)
        updated = Parameters(exposures * sums, components / sums, parameters.dispersions)
        return SweepOutcome(updated, exposure_scales, component_scales, rates)

    def update_dispersions(
        self, rng: np.random.Generator, parameters: Parameters, state: DispersionState
    ) -> Parameters:
        """Update `state`, and return `parameters` with its values."""
        state.update(rng, self._build_term_scorer(parameters), self._nonzero_counts)
        return parameters._replace(dispersions=state.values)

    def compute_log_likelihood(self, parameters: Parameters) -> float:
        """Of the table, less that of Poisson counts whose means are the table itself."""
        dispersions = np.maximum(parameters.dispersions, _POISSON_DISPERSION)
        return float(self._build_term_scorer(parameters)(dispersions).sum())

    def _build_term_scorer(self, parameters: Parameters) -> TermScorer:
        return partial(score_rows, self._by_term, _pad_columns(parameters.compute_means().T, 0))

    def _update_rows(
        self, rng: np.random.Generator, likelihood: RowLikelihood, prior: RowPrior, weights: np.ndarray
    ) -> np.ndarray:
        if not prior.shapes.any():
            return np.zeros(weights.shape)
        shapes, rates = (np.broadcast_to(each, weights.shape).astype(float, order="C") for each in prior[:2])
        prior = RowPrior(shapes, rates, prior.sum_exponents)
        normals = rng.standard_normal(weights.shape)
        return update_rows(self.rng_state, likelihood, prior, weights, normals, _LEAPFROG_STEPS)


class SweepOutcome(NamedTuple):
    parameters: Parameters
    exposure_scales: np.ndarray  # conditional standard deviations
    component_scales: np.ndarray
    rates: np.ndarray  # (document, 1): of the exposures' Gamma prior


def _pad_columns(matrix: np.ndarray, minimum: float = MIN_WEIGHT) -> np.ndarray:
    """As float32 with a multiple of LANES columns, and 0 for entries up to `minimum`."""
    padded = np.zeros((len(matrix), pad_to_lanes(matrix.shape[1])), F)
    padded[:, : matrix.shape[1]] = matrix * (matrix > minimum) if minimum else matrix
    return padded
