"""The terms' dispersions: log dispersion ~ Normal(log median, spread^2), with spread ~ HalfNormal(1).

The median and the spread each move twice: given the log dispersions, which mixes where the terms differ, and
given their standard scores, which mixes where they do not.
"""

import math
from collections.abc import Callable

import numpy as np

from ppl_hdp.inference.conditionals.concentrations import Concentration
from ppl_hdp.models.priors import LOG_DISPERSION_BOUNDS, Hyperparameter

type TermScorer = Callable[[np.ndarray], np.ndarray]  # from dispersions to each term's log likelihood

_INITIAL_SPREAD = 0.3


class DispersionState:
    """A fixed `hyperparameter` is every term's dispersion."""

    def __init__(self, hyperparameter: Hyperparameter, term_count: int) -> None:
        self.median = Concentration(hyperparameter, 1.0)
        self.spread = _INITIAL_SPREAD
        self.scores = np.zeros(term_count)

    @property
    def values(self) -> np.ndarray:
        if self.median.prior is None:
            return np.full(len(self.scores), self.median.value)
        return _convert_to_dispersions(math.log(self.median.value) + self.spread * self.scores)

    def export_values(self) -> np.ndarray:
        return np.append([self.median.value, self.spread], self.scores)

    def restore_values(self, values: np.ndarray) -> None:
        """A fixed median stays as it is."""
        if self.median.prior is not None:
            self.median.value, self.spread = map(float, values[:2])
            self.scores = np.array(values[2:])

    def update(self, rng: np.random.Generator, score_terms: TermScorer, nonzero_counts: np.ndarray) -> None:
        """`nonzero_counts` has each term's number of non-zero cells, which sets the step sizes."""
        if self.median.prior is None:
            return
        center = math.log(self.median.value)
        logs = self._update_terms(rng, score_terms, nonzero_counts)
        width = 4 / math.sqrt(len(logs))
        center = _run_slice_step(
            rng,
            lambda value: (
                self.median.compute_log_density(value) - ((logs - value) ** 2).sum() / (2 * self.spread**2)
            ),
            center,
            width * self.spread,
        )
        squares = ((logs - center) ** 2).sum()
        log_spread = _run_slice_step(
            rng,
            lambda value: (
                (1 - len(logs)) * value - (math.exp(2 * value) + squares * math.exp(-2 * value)) / 2
            ),
            math.log(self.spread),
            width,
        )
        self.spread = math.exp(log_spread)
        self.scores = (logs - center) / self.spread

        def compute_log_density(center: float, spread: float) -> float:
            if spread <= 0 or (log_prior := self.median.compute_log_density(center)) == -math.inf:
                return -math.inf
            return (
                score_terms(_convert_to_dispersions(center + spread * self.scores)).sum()
                + log_prior
                - spread**2 / 2
            )

        width = min(100 / math.sqrt(nonzero_counts.sum()), 2)
        center = _run_slice_step(rng, lambda value: compute_log_density(value, self.spread), center, width)
        self.spread = _run_slice_step(
            rng, lambda value: compute_log_density(center, value), self.spread, width / 4
        )
        self.median.value = math.exp(center)

    def _update_terms(
        self, rng: np.random.Generator, score_terms: TermScorer, nonzero_counts: np.ndarray
    ) -> np.ndarray:
        """Random-walk Metropolis steps for all terms at once. Returns the log dispersions."""
        center = math.log(self.median.value)
        step_sizes = 2.4 / np.sqrt(1 + self.spread**2 * nonzero_counts / 4)

        def compute_log_densities(scores: np.ndarray) -> np.ndarray:
            return score_terms(_convert_to_dispersions(center + self.spread * scores)) - scores**2 / 2

        scores = self.scores
        log_densities = compute_log_densities(scores)
        for _ in range(3):
            proposals = scores + step_sizes * rng.standard_normal(len(scores))
            proposed = compute_log_densities(proposals)
            is_accepted = proposed > log_densities - rng.standard_exponential(len(scores))
            scores = np.where(is_accepted, proposals, scores)
            log_densities = np.where(is_accepted, proposed, log_densities)
        return center + self.spread * scores


def _convert_to_dispersions(logs: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(logs, *LOG_DISPERSION_BOUNDS))


def _run_slice_step(
    rng: np.random.Generator, compute_log_density: Callable[[float], float], start: float, width: float
) -> float:
    """By shrinkage from one interval of `width`."""
    level = compute_log_density(start) - rng.standard_exponential()
    left = start - width * rng.random()
    right = left + width
    while right - left > 1e-9 * width:
        proposal = rng.uniform(left, right)
        if compute_log_density(proposal) > level:
            return proposal
        if proposal < start:
            left = proposal
        else:
            right = proposal
    return start
