"""From a fit of one size to the best fit of the next smaller size."""

import numpy as np

from ppl_hdp.geometry.hulls import find_nearest_mixture
from ppl_hdp.inference.em.initialization import SuccessiveProjectionInitializer
from ppl_hdp.inference.em.optimizer import EM, Factors

SMOOTHING = 0.2  # stronger pseudo-counts blur weak components; none at all overfit rare terms
_MAX_ITERATIONS = 150
_PROBE_ITERATIONS = 30


def refit_smaller(
    em: EM, initializer: SuccessiveProjectionInitializer, size: int, larger: Factors | None
) -> Factors:
    """Fit `size` components from a new initialization and from `larger` pruned by one; keep the better."""
    smoothing = em.compute_smoothing(size, SMOOTHING)
    starts = [initializer.start(size)] + ([] if larger is None else [drop_cheapest(larger, em.lengths)])
    probes = [em.run(start, max_iterations=_PROBE_ITERATIONS, smoothing=smoothing) for start in starts]
    best = max(probes, key=lambda fit: fit.objective)
    if not best.converged:
        best = em.run(best.factors, max_iterations=_MAX_ITERATIONS, smoothing=smoothing)
    return best.factors


def drop_cheapest(factors: Factors, lengths: np.ndarray) -> Factors:
    """Fold into the rest the component of least tokens x squared chi-square distance to their hull."""
    weights, components = factors
    tokens = lengths @ weights
    scaled = components / np.sqrt(tokens @ components)
    eigenvalues, eigenvectors = np.linalg.eigh(scaled @ scaled.T)
    eigenvalues = np.maximum(eigenvalues, 1e-14 * eigenvalues[-1])
    points = eigenvectors * np.sqrt(eigenvalues)
    # The distance to the span of the others is a lower bound, which avoids most of the exact distances.
    lower_bounds = tokens / (eigenvectors**2 / eigenvalues).sum(axis=1)
    min_cost = np.inf
    cheapest = 0
    shares = np.empty(0)
    for candidate in np.argsort(lower_bounds):
        if lower_bounds[candidate] >= min_cost:
            break
        offsets = np.delete(points, candidate, axis=0) - points[candidate]
        mixture = find_nearest_mixture(offsets)
        cost = tokens[candidate] * ((mixture @ offsets) ** 2).sum()
        if cost < min_cost:
            min_cost = cost
            cheapest = candidate
            shares = mixture
    folded = np.delete(weights, cheapest, axis=1) + np.outer(weights[:, cheapest], shares)
    return Factors(folded, np.delete(components, cheapest, axis=0))
