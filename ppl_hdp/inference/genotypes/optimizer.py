"""Maximum likelihood by block Newton steps with Nesterov momentum.

Given the frequencies the samples are independent, and given the proportions the loci are. A step solves
each one's quadratic model under its constraints. What remains slow is a joint drift of the two that changes
almost no prediction; its slope is nearly constant, which suits momentum better than quasi-Newton methods.
"""

from typing import NamedTuple

import numpy as np

from ppl_hdp.inference.genotypes.likelihood import Ancestry, Likelihood
from ppl_hdp.inference.genotypes.quadratic import append_products, maximize_in_box, maximize_on_simplex

MIN_FREQUENCY = 1e-6
TOLERANCE = 3e-7  # the relative gain in _WINDOW iterations at which a fit has converged

_WINDOW = 10
_MAX_PROJECTION_STEPS = 30
_SHRINKAGE = 0.1  # the least factor by which a step multiplies a frequency


class AncestryFit(NamedTuple):
    ancestry: Ancestry
    log_likelihood: float
    iterations: int
    converged: bool


def maximize_likelihood(
    likelihood: Likelihood, start: Ancestry, max_iterations: int = 1000, tolerance: float = TOLERANCE
) -> AncestryFit:
    """The best point that at most `max_iterations` steps from `start` visit."""
    point = last_step = last_point = best = start
    best_values = [-np.inf]
    last_value = -np.inf
    step_count = 0  # since the momentum was reset
    for iteration in range(max_iterations + 1):
        models = likelihood.build_sample_models(point, with_log_likelihoods=True)
        value = float(models.log_likelihoods.sum())
        best = point if value > best_values[-1] else best
        best_values.append(max(value, best_values[-1]))
        converged = iteration >= _WINDOW and best_values[-1] - best_values[-1 - _WINDOW] <= tolerance * (
            1 - value
        )
        if converged or iteration == max_iterations:
            break
        if value < last_value - tolerance * (1 - value):
            if step_count <= 1:  # a step without momentum overshot
                point = _extrapolate(likelihood, point, last_point, -0.5)
                step_count = 0
                continue
            step_count = 0
        proportions = point.proportions.copy()
        maximize_on_simplex(models.by_sample, proportions)
        step = Ancestry(
            proportions, _update_frequencies(likelihood, Ancestry(proportions, point.frequencies))
        )
        last_point = point
        last_value = value
        point = _extrapolate(likelihood, step, last_step, step_count / (step_count + 2))
        last_step = step
        step_count += 1
    return AncestryFit(best, best_values[-1], iteration, converged)


def fit_proportions(likelihood: Likelihood, frequencies: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """(sample, component) for fixed frequencies: the expected counts plus `prior`, normalized.

    That fixed point maximizes the log likelihood plus sum(prior log q), and is near the posterior mean.
    """
    size = len(frequencies)
    diagonal = size + np.arange(1, size + 1).cumsum() - 1
    proportions = np.full((likelihood.genotypes.sample_count, size), 1 / size)
    for _ in range(_MAX_PROJECTION_STEPS):
        previous = proportions.copy()
        models = likelihood.build_sample_models(Ancestry(previous, frequencies)).by_sample
        models[:, :size] += prior / previous
        models[:, diagonal] += prior / previous**2
        maximize_on_simplex(models, proportions)
        proportions += _SHRINKAGE * (previous - proportions)  # the objective can be -inf on the boundary
        if np.abs(proportions - previous).max(initial=0) < 1e-6:
            break
    return proportions


def _update_frequencies(likelihood: Likelihood, ancestry: Ancestry) -> np.ndarray:
    """A Newton step at the loci of pair rows, and an EM step at the others."""
    genotypes = likelihood.genotypes
    frequencies = ancestry.frequencies
    size = len(frequencies)
    models = likelihood.contract(ancestry, None, append_products(ancestry.proportions), size).by_row
    if genotypes.pair_count < genotypes.locus_count:
        expected_counts = frequencies * np.abs(likelihood.sum_by_term(models[:, :size]))
        updated = _clip_frequencies(likelihood, genotypes.normalize(expected_counts + 1e-12), frequencies)
    else:
        updated = np.empty_like(frequencies)
    terms = genotypes.row_terms[: genotypes.pair_count]
    first = frequencies.take(terms, axis=1)
    maximize_in_box(models[: genotypes.pair_count], first, MIN_FREQUENCY, _SHRINKAGE)
    updated[:, terms] = first
    updated[:, terms + 1] = 1 - first
    return updated


def _extrapolate(likelihood: Likelihood, point: Ancestry, previous: Ancestry, weight: float) -> Ancestry:
    """point + weight (point - previous), moved back into the simplices."""
    proportions, frequencies = (
        now + weight * (now - before) for now, before in zip(point, previous, strict=True)
    )
    proportions = np.maximum(proportions, 0)
    return Ancestry(
        proportions / proportions.sum(axis=1, keepdims=True),
        _clip_frequencies(likelihood, frequencies, point.frequencies),
    )


def _clip_frequencies(likelihood: Likelihood, frequencies: np.ndarray, previous: np.ndarray) -> np.ndarray:
    floor = np.maximum(_SHRINKAGE * previous, MIN_FREQUENCY)
    return likelihood.genotypes.normalize(np.maximum(frequencies, floor))
