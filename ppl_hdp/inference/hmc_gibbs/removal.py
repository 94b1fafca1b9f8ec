"""Whether a component is a mixture of the others, and the parameters without it.

Losses and costs come from the quadratic approximation of the likelihood at the reference parameters.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from ppl_hdp.inference.hmc_gibbs.factorization import Parameters

# Sampling removes a small component that does not pay by itself, so a doubtful one is left to it.
_TERM_COST_FRACTION = 0.5


class Removal(NamedTuple):
    """Replaces a component's term probabilities, or else its exposures, by a mixture of the others'."""

    component: int
    replaces_terms: bool
    coefficients: np.ndarray
    loss: float  # in log likelihood
    cost: float  # of the component's parameters, in log marginal likelihood

    @property
    def margin(self) -> float:
        """Positive if the component is worth keeping."""
        return self.loss - self.cost

    def apply(self, parameters: Parameters) -> Parameters:
        exposures, components, dispersions = parameters
        if self.replaces_terms:
            # The offset keeps a document's total positive.
            exposures = exposures + np.outer(exposures[:, self.component], self.coefficients + 1e-9)
        else:
            components = components + np.outer(components[:, self.component], self.coefficients)
        sums = components.sum(0)
        kept = np.arange(len(sums)) != self.component
        return Parameters((exposures * sums + 1e-100)[:, kept], (components / sums)[:, kept], dispersions)


def plan_removal(parameters: Parameters, precisions: np.ndarray, component: int, known_count: int) -> Removal:
    """The cheaper of the two kinds. The first `known_count` components keep their term probabilities."""
    exposures = parameters.exposures[:, component]
    probabilities = parameters.components[:, component]
    term_count = len(probabilities)
    term_information = exposures**2 @ precisions
    term_cost = np.log1p(term_information * (probabilities**2 + term_count**-2)).sum() / 2
    # A draw, unlike an estimate, also differs from the others by its own posterior noise.
    term_cost += min(term_count / 2, term_cost)

    def build_removal(replaces_terms: bool, coefficients: np.ndarray, squared_errors: np.ndarray) -> Removal:
        cost = 1 + _TERM_COST_FRACTION * term_cost + np.log1p(squared_errors).sum() / 2
        return Removal(component, replaces_terms, coefficients, squared_errors.sum() / 2, cost)

    is_other = np.arange(parameters.exposures.shape[1]) != component
    coefficients, residuals = _fit_mixture(parameters.components * is_other, probabilities, term_information)
    removals = [build_removal(True, coefficients, exposures**2 * (precisions @ residuals**2))]
    is_other[:known_count] = False
    if is_other.any():
        document_information = precisions @ probabilities**2
        coefficients, residuals = _fit_mixture(
            parameters.exposures * is_other, exposures, document_information
        )
        removals.append(build_removal(False, coefficients, document_information * residuals**2))
    return min(removals, key=lambda removal: removal.margin)


def _fit_mixture(
    columns: np.ndarray, target: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and residuals of weighted non-negative least squares."""
    roots = np.sqrt(weights)
    # A column of an absent component would get a huge coefficient.
    columns = columns * (columns.sum(0) > 1e-3)
    coefficients = nnls(columns * roots[:, None], target * roots, maxiter=50 * columns.shape[1])[0]
    return coefficients, target - columns @ coefficients
