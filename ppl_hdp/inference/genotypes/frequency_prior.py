"""The prior on the components' allele frequencies, and the updates of its parameters.

With a fixed beta the components are independent: phi_kl ~ Dirichlet(beta). Otherwise they have drifted from
common ancestral frequencies (the F model of Falush, Stephens and Pritchard):

    f_l ~ Dirichlet(beta),    phi_kl ~ Dirichlet(c_k f_l),    c_k = (1 - F_k) / F_k ~ LogNormal.

With many more loci than samples, independence pushes the components apart until every sample looks admixed.
"""

import math
from collections.abc import Callable

import numpy as np

from ppl_hdp.data.genotypes.packed import Genotypes
from ppl_hdp.inference.conditionals.concentrations import Concentration
from ppl_hdp.inference.draws import SavedState
from ppl_hdp.models.priors import DRIFT_LOG_MEAN, DRIFT_LOG_SCALE, Hyperparameter
from ppl_hdp.numerics.compiled import compile_cached, compile_inline
from ppl_hdp.numerics.generators import draw_log_gamma
from ppl_hdp.numerics.randomness import hash_counter
from ppl_hdp.numerics.simd import LANES, broadcast_scalar, load
from ppl_hdp.numerics.simd_codes import draw_uniforms, select_less, sum_lanes

_MIN_FREQUENCY = 1e-100


class FrequencyPrior:
    """`concentrations` has the c_k of each slot. The updates sum the components' frequencies out."""

    def __init__(self, genotypes: Genotypes, beta: Hyperparameter) -> None:
        self.genotypes = genotypes
        self.beta = Concentration(beta, 1.0)
        self.is_correlated = self.beta.prior is not None
        self.ancestral = genotypes.normalize(genotypes.term_totals + 0.5)
        self.concentrations = np.zeros(0)

    def get_pseudo_counts(self, slots: np.ndarray) -> np.ndarray:
        """(slot, term)."""
        if self.is_correlated:
            return np.outer(self.concentrations[slots], self.ancestral)
        return np.full((len(slots), len(self.ancestral)), self.beta.value)

    def redraw_empty_slots(self, rng: np.random.Generator, occupied: np.ndarray, slot_count: int) -> None:
        concentrations = rng.lognormal(DRIFT_LOG_MEAN, DRIFT_LOG_SCALE, slot_count)
        concentrations[occupied] = self.concentrations[occupied]
        self.concentrations = concentrations

    def update_concentrations(
        self, rng: np.random.Generator, slots: np.ndarray, counts: np.ndarray, max_step: float = 0.0
    ) -> None:
        """Given the (slot, term) counts of `slots`. A large `max_step`, in log c, suits the warm-up."""
        for slot, row in zip(slots, counts, strict=True):
            self.concentrations[slot] = self._draw_scale(
                rng, self.concentrations[slot], self.ancestral, row, _get_drift_log_prior, max_step
            )

    def update_ancestral(
        self, rng: np.random.Generator, slots: np.ndarray, counts: np.ndarray, max_step: float = 0.0
    ) -> None:
        """Draw beta and the ancestral frequencies, through table counts as for the HDP's psi."""
        tables = np.zeros(len(self.ancestral), np.int32)
        for shapes, row in zip(self.get_pseudo_counts(slots), counts, strict=True):
            _add_tables(int(rng.integers(2**63)), shapes, row, tables)

        def get_log_prior(value: float) -> float:
            self.beta.value = value
            return self.beta.compute_log_prior() + math.log(value)

        self.beta.value = self._draw_scale(
            rng, self.beta.value, np.ones(len(tables)), tables, get_log_prior, max_step
        )
        self.ancestral = draw_frequencies(rng, self.genotypes, tables[None] + self.beta.value)[0]

    def _draw_scale(
        self,
        rng: np.random.Generator,
        scale: float,
        base: np.ndarray,
        counts: np.ndarray,
        get_log_prior: Callable[[float], float],
        max_step: float,
    ) -> float:
        """A Metropolis step in log scale, for Dirichlet-multinomial counts of shapes scale x base."""
        min_step = 2 / math.sqrt(self.genotypes.locus_count)
        step = min_step * max(max_step / min_step, 4) ** rng.random()
        proposed = scale * math.exp(min(step, 2) * rng.standard_normal())
        before, after = (
            get_log_prior(value) + _sum_log_marginals(value, base, counts, self.genotypes.locus_bounds)
            for value in (scale, proposed)
        )
        return proposed if after - before > -rng.standard_exponential() else scale

    def export_state(self) -> SavedState:
        return {"ancestral": self.ancestral, "drift": np.append(self.concentrations, self.beta.value)}

    def restore_state(self, state: SavedState) -> None:
        self.ancestral = np.array(state["ancestral"])
        self.concentrations = np.array(state["drift"][:-1])
        self.beta.value = float(state["drift"][-1])


def draw_frequencies(rng: np.random.Generator, genotypes: Genotypes, shapes: np.ndarray) -> np.ndarray:
    """(component, term): a Dirichlet draw at each locus."""
    if genotypes.sum_within_loci(shapes).min() > 0.2:
        weights = rng.standard_gamma(shapes)
    else:  # all of a locus's draws could underflow
        logs = draw_log_gamma(rng, shapes)
        weights = np.exp(
            logs - np.maximum.reduceat(logs, genotypes.locus_bounds[:-1], axis=1)[:, genotypes.term_loci]
        )
    return genotypes.normalize(np.maximum(weights, _MIN_FREQUENCY))


def _get_drift_log_prior(concentration: float) -> float:
    return -(((math.log(concentration) - DRIFT_LOG_MEAN) / DRIFT_LOG_SCALE) ** 2) / 2


@compile_cached
def _add_tables(key: int, shapes: np.ndarray, counts: np.ndarray, tables: np.ndarray) -> None:
    """The copy after j others opens a table with probability shape / (shape + j)."""
    lane_indices = np.arange(LANES, dtype=np.float32)
    zero = broadcast_scalar(0.0)
    one = broadcast_scalar(1.0)
    for term in range(len(counts)):
        term_key = hash_counter(key, term)
        shape = broadcast_scalar(max(shapes[term], 1e-20))
        count = broadcast_scalar(float(counts[term]))
        opened = zero
        for first in range(0, counts[term], LANES):
            before = load(lane_indices, 0) + broadcast_scalar(float(first))
            is_copy = select_less(before, count, one, zero)
            opened = opened + select_less(
                draw_uniforms(term_key, first) * (shape + before), shape, is_copy, zero
            )
        tables[term] += int(sum_lanes(opened))


@compile_cached
def _sum_log_marginals(scale: float, base: np.ndarray, counts: np.ndarray, locus_bounds: np.ndarray) -> float:
    """The Dirichlet-multinomial log probability of every locus's counts, without the coefficients."""
    total = 0.0
    for locus in range(len(locus_bounds) - 1):
        shape_sum = 0.0
        count_sum = 0
        for term in range(locus_bounds[locus], locus_bounds[locus + 1]):
            total += _get_log_rising_factorial(scale * base[term], counts[term])
            shape_sum += scale * base[term]
            count_sum += counts[term]
        total -= _get_log_rising_factorial(shape_sum, count_sum)
    return total


@compile_inline
def _get_log_rising_factorial(shape: float, count: int) -> float:
    return math.lgamma(shape + count) - math.lgamma(shape) if count else 0.0
