"""The warm-up's search for components: births from residuals, sampling, and removal of redundant ones.

The search learns dispersions under either likelihood. With too few components they are large, which flattens
the likelihood, so the search anneals itself. Births and removals are not reversible moves.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, xlogy

from ppl_hdp.inference.hmc_gibbs.dispersions import DispersionState
from ppl_hdp.inference.hmc_gibbs.factorization import Factorization, Parameters
from ppl_hdp.inference.hmc_gibbs.removal import Removal, plan_removal
from ppl_hdp.inference.protocols import ProgressCallback
from ppl_hdp.models.admixtures import DISPERSION_PRIOR

MAX_SWEEPS = 1500
_ROUND_SWEEPS = 16
_SWEEPS_PER_REFERENCE = 4
_MIN_BIRTHS = 3  # in a round
_STALE_ROUNDS = 10  # without a better score, after which births end
_REVERT_MARGIN = 1.5  # in components' penalties below the best score
_MAX_FAILED_TRIALS = 3
_TRIAL_COST_FRACTION = 0.7
_NEWBORN_SHAPE = 0.1
_POWER_ITERATIONS = 4
# Under a dense prior, any basis of the terms fits as well as the true components.
_MAX_SHAPE = 1.0
_KEPT_FRACTIONS = (1.0, 0.7, 0.3)  # of a document's fitted means; a newborn takes the rest of its counts


class _SearchState(NamedTuple):
    parameters: Parameters
    shapes: np.ndarray
    log_likelihood: float
    dispersions: np.ndarray


class ComponentSearch:
    """Starts from the (term, component) `known`, which stay as they are, or else from one component."""

    def __init__(
        self, factorization: Factorization, known: np.ndarray, limit: int, on_progress: ProgressCallback
    ) -> None:
        self.factorization = factorization
        self.known_count = known.shape[1]
        self.limit = limit
        self.on_progress = on_progress
        self.rng = factorization.spawn_rng()
        table = factorization.table
        self.dispersions = DispersionState(DISPERSION_PRIOR, table.shape[1])
        frequencies = table.sum(0)[:, None] + 1.0
        components = known if self.known_count else frequencies / frequencies.sum()
        component_count = components.shape[1]
        exposures = np.outer(table.sum(1), np.full(component_count, 1 / component_count))
        self.parameters = Parameters(exposures, components, self.dispersions.values)
        self.shapes = np.full(component_count, 0.5)
        self.beta = 0.5
        self.log_likelihood = -math.inf
        self.sweep_count = 0

    def run(self, max_sweeps: int, min_count: int) -> None:
        """Ends with at least `min_count` components, after at most `max_sweeps` sweeps."""
        round_count = max_sweeps // _ROUND_SWEEPS
        if round_count >= 6:
            self._grow(int(0.7 * round_count) - 2)
            self._run_round()
            self._remove_redundant()
            self._run_round()
            failures = 0
            while failures < _MAX_FAILED_TRIALS and self.sweep_count + 3 * _ROUND_SWEEPS <= max_sweeps:
                if len(self.shapes) <= min_count:
                    break
                failures += not self._try_removal(failures)
        if len(self.shapes) < min_count:
            self.add_components(min_count - len(self.shapes))
            if round_count:
                self._run_round()

    def add_components(self, count: int) -> None:
        """Each newborn is what one badly fitted document has in excess of its fit."""
        table = self.factorization.table
        exposures, components, dispersions = self.parameters
        means = self.parameters.compute_means().astype(float)
        size = 1 / dispersions
        deviances = xlogy(table, table / means) - (table + size) * np.log((table + size) / (means + size))
        misfits = np.where(table > means, deviances, 0).sum(1)
        weights = np.maximum(misfits - np.median(misfits), 1e-6) ** 2
        documents = self.rng.choice(len(table), count, count > len(table), weights / weights.sum())
        kept = self.rng.choice(_KEPT_FRACTIONS, (count, 1))
        excess = np.maximum(table[documents] - kept * means[documents], 0) + 0.02 * means[documents]
        exposures = np.pad(exposures, ((0, 0), (0, count)))
        exposures[documents] *= 0.95 * kept
        exposures[documents, len(self.shapes) + np.arange(count)] = excess.sum(1)
        self.parameters = Parameters(
            exposures, np.hstack([components, excess.T / excess.sum(1)]), dispersions
        )
        self.shapes = np.append(self.shapes, np.full(count, _NEWBORN_SHAPE))

    def _add_shared_component(self) -> None:
        """The pooled counts of documents whose residuals point one way: it finds what no single one shows."""
        table = self.factorization.table
        exposures, components, dispersions = self.parameters
        means = self.parameters.compute_means()
        weights = 1 / (1 + dispersions * means)
        residuals = np.clip((table - means) * np.sqrt(weights / means), -2, 2)
        residuals -= residuals.mean(0)
        # Few power iterations, so that each round draws another of the leading directions.
        scores = self.rng.standard_normal(len(table))
        for _ in range(_POWER_ITERATIONS):
            scores = residuals @ (scores @ residuals)
        rows = np.argsort(scores)[: len(table) // 4 + 1]
        totals = exposures[rows].sum(1, keepdims=True)
        profile = ((weights * table)[rows].sum(0) + 0.1) / (weights[rows] * totals).sum(0)
        exposures = np.pad(exposures, ((0, 0), (0, 1)))
        exposures[rows] = np.hstack([0.3 * exposures[rows, :-1], 0.7 * totals])
        self.parameters = Parameters(
            exposures, np.column_stack([components, profile / profile.sum()]), dispersions
        )
        self.shapes = np.append(self.shapes, 3 * _NEWBORN_SHAPE)

    def _grow(self, max_rounds: int) -> None:
        term_count = self.factorization.table.shape[1]
        best_score = -math.inf
        stale_rounds = 0
        self._run_round()
        for _ in range(max_rounds - 1):
            if self.limit > self.known_count:
                self.add_components(max(_MIN_BIRTHS, (len(self.shapes) - self.known_count) // 6))
                self._add_shared_component()
            self._run_round()
            self._remove_redundant()
            score = self.log_likelihood - len(self.shapes) * term_count
            stale_rounds = 0 if score > best_score + term_count / 2 else stale_rounds + 1
            if score > best_score:
                best_score = score
                best = self._save()
            elif score < best_score - _REVERT_MARGIN * term_count:
                self._restore(best)
            if stale_rounds == _STALE_ROUNDS:
                return

    def _run_round(self) -> None:
        """Sample for some sweeps, with point estimates of the priors' shapes."""
        factorization = self.factorization
        parameters = self.parameters
        is_learnt = np.arange(len(self.shapes)) >= self.known_count
        log_likelihoods = []
        for index in range(_ROUND_SWEEPS):
            if index % _SWEEPS_PER_REFERENCE == 0:
                parameters = factorization.update_dispersions(self.rng, parameters, self.dispersions)
                factorization.set_reference(parameters)
            outcome = factorization.run_sweep(
                self.rng, parameters, self.shapes, self.beta * is_learnt, self.shapes.sum()
            )
            parameters = outcome.parameters
            self.shapes = _estimate_shapes(
                self.shapes, parameters.exposures, outcome.exposure_scales, outcome.rates
            )
            if is_learnt.any():
                values = parameters.components[:, is_learnt].ravel()
                scales = outcome.component_scales[:, is_learnt].ravel()
                self.beta = float(
                    _estimate_shapes(self.beta, values, scales, self.beta * len(parameters.components))
                )
            if 2 * index >= _ROUND_SWEEPS:
                log_likelihoods.append(factorization.compute_log_likelihood(parameters))
            self.sweep_count += 1
            self.on_progress(1 - math.exp(-self.sweep_count / 400))
        self.parameters = parameters
        self.log_likelihood = float(np.mean(log_likelihoods))

    def _remove_redundant(self) -> None:
        """Fold the learnt components that do not pay into the others, then any that exceed the limit."""
        compute_log_likelihood = self.factorization.compute_log_likelihood
        remaining = list(range(len(self.shapes)))
        for planned in self._plan_removals():
            if planned.margin > 0 or len(remaining) == 1:
                break
            removal = self._plan_removal(remaining.index(planned.component))
            # The quadratic approximation understates the loss where a mean falls far below its count.
            loss = compute_log_likelihood(self.parameters) - compute_log_likelihood(
                removal.apply(self.parameters)
            )
            if max(loss, removal.loss) <= removal.cost:
                self._remove(removal)
                remaining.remove(planned.component)
        while len(self.shapes) > self.limit:
            self._remove(self._plan_removals()[0])

    def _try_removal(self, rank: int) -> bool:
        """Remove the component of this rank from the weakest, if the others can then restore the fit."""
        removals = self._plan_removals()
        if rank >= len(removals):
            return False
        before = self._save()
        threshold = self.log_likelihood - _TRIAL_COST_FRACTION * removals[rank].cost
        self._remove(removals[rank])
        for _ in range(2):
            self._run_round()
            if self.log_likelihood > threshold:
                return True
        self._restore(before)
        return False

    def _save(self) -> _SearchState:
        return _SearchState(
            self.parameters, self.shapes, self.log_likelihood, self.dispersions.export_values()
        )

    def _restore(self, state: _SearchState) -> None:
        self.parameters, self.shapes, self.log_likelihood, dispersions = state
        self.dispersions.restore_values(dispersions)
        self.factorization.set_reference(self.parameters)

    def _remove(self, removal: Removal) -> None:
        self.parameters = removal.apply(self.parameters)
        if removal.replaces_terms:
            self.shapes = self.shapes + self.shapes[removal.component] * removal.coefficients
        self.shapes = np.delete(self.shapes, removal.component)

    def _plan_removals(self) -> list[Removal]:
        """One for each learnt component, the weakest first."""
        learnt = range(self.known_count, len(self.shapes)) if len(self.shapes) > 1 else ()
        return sorted(map(self._plan_removal, learnt), key=lambda removal: removal.margin)

    def _plan_removal(self, component: int) -> Removal:
        return plan_removal(self.parameters, self.factorization.precisions, component, self.known_count)


def _estimate_shapes(
    shapes: np.ndarray | float, values: np.ndarray, scales: np.ndarray, rates: np.ndarray | float
) -> np.ndarray:
    """A damped step toward each column's likeliest Gamma shape. Values below `scales` are censored."""
    observed = np.count_nonzero(values > scales, axis=0)
    logs = np.log(rates * np.maximum(values, scales) + 1e-300).sum(0)
    estimates = (observed + 0.1) / np.maximum(len(values) * digamma(shapes + 1) - logs, 1)
    return np.minimum(np.sqrt(shapes * estimates), _MAX_SHAPE)
