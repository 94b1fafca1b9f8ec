"""Latent counts that make a negative binomial table multinomial, and their allocation to components.

A count is Poisson(noise * mean) with Gamma noise. Given the noise, each cell gets Poisson((ceiling - noise) *
mean) more counts, where the ceiling is its document's largest noise. The completed counts are then Poisson
with means proportional to the document's mixture, so all the conjugate steps of the multinomial model apply.
"""

import math
from typing import NamedTuple

import numpy as np

from ppl_hdp.numerics.compiled import compile_cached, compile_inline
from ppl_hdp.numerics.randomness import draw_uniform

MAX_COMPLETED_LENGTH = 2.0**43  # what a CountHistogram can hold
_MIN_EXPOSURE = 1e-12
_INVERSION_LIMIT = 10.0  # expected successes


class Completion(NamedTuple):
    counts: np.ndarray  # (document, term)
    ceilings: np.ndarray  # (document,)


def complete_counts(
    rng: np.random.Generator, table: np.ndarray, means: np.ndarray, dispersions: np.ndarray
) -> Completion:
    """With `dispersions` of 0 the table is complete already."""
    if not dispersions.any():
        return Completion(table, np.ones(len(table)))
    noise = rng.standard_gamma(table + 1 / dispersions) / (means + 1 / dispersions)
    ceilings = noise.max(1)
    rates = (ceilings[:, None] - noise) * means
    if rates.sum(1).max() > MAX_COMPLETED_LENGTH:
        raise ValueError(
            'the counts are too large and noisy for likelihood="overdispersed": '
            "divide them by a power of ten and round"
        )
    return Completion(table + rng.poisson(rates), ceilings)


@compile_cached
def allocate_counts(
    rng_state: np.ndarray, counts: np.ndarray, exposures: np.ndarray, components: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Split each cell among the components. Returns the (document, component) and (term, component) sums."""
    component_count = exposures.shape[1]
    by_document = np.zeros(exposures.shape, np.int64)
    by_term = np.zeros(components.shape, np.int64)
    order = np.empty(component_count, np.int64)
    below = np.zeros(component_count + 1)
    for document in range(len(counts)):
        size = _sort_present(exposures[document], order)
        for term in range(counts.shape[1]):
            remaining = counts[document, term]
            if remaining == 0:
                continue
            for rank in range(size):
                component = np.uint64(order[rank])
                below[rank + 1] = below[rank] + exposures[document, component] * components[term, component]
            # Largest first, so that the many small components usually find nothing left.
            rank = size - 1
            while remaining:
                passed = 0
                if below[rank] > 0:
                    passed = _draw_binomial(rng_state, remaining, below[rank] / below[rank + 1])
                by_document[document, np.uint64(order[rank])] += remaining - passed
                by_term[term, np.uint64(order[rank])] += remaining - passed
                remaining = passed
                rank -= 1
    return by_document, by_term


@compile_inline
def _sort_present(exposures: np.ndarray, order: np.ndarray) -> int:
    """Fill `order` with the components of non-negligible exposure, ascending. Returns their number."""
    total = 0.0
    for exposure in exposures:
        total += exposure
    size = 0
    for component in range(len(exposures)):
        if exposures[component] >= _MIN_EXPOSURE * min(total, 1.0):
            index = size
            while index and exposures[order[index - 1]] > exposures[component]:
                order[index] = order[index - 1]
                index -= 1
            order[index] = component
            size += 1
    return size


@compile_inline
def _draw_binomial(rng_state: np.ndarray, trials: int, probability: float) -> int:
    """Has almost no set-up cost, unlike NumPy's, since every draw here has new parameters."""
    smaller = min(probability, 1 - probability)
    if trials * smaller < _INVERSION_LIMIT:
        count = _invert_binomial(rng_state, trials, smaller)
    else:
        count = _reject_binomial(rng_state, trials, smaller)
    return count if smaller == probability else trials - count


@compile_inline
def _invert_binomial(rng_state: np.ndarray, trials: int, probability: float) -> int:
    level = draw_uniform(rng_state)
    if level <= 1 - trials * probability:  # a lower bound on the probability of 0
        return 0
    mass = math.exp(trials * math.log1p(-probability))
    odds = probability / (1 - probability)
    count = 0
    while level > mass > 0 and count < trials:
        level -= mass
        mass *= odds * (trials - count) / (count + 1)
        count += 1
    return count


@compile_inline
def _reject_binomial(rng_state: np.ndarray, trials: int, probability: float) -> int:
    """Hörmann's transformed rejection with squeeze (BTRS, 1993), for a probability up to 1/2."""
    deviation = math.sqrt(trials * probability * (1 - probability))
    slope = 1.15 + 2.53 * deviation
    tail = -0.0873 + 0.0248 * slope + 0.01 * probability
    while True:
        offset = draw_uniform(rng_state) - 0.5
        level = draw_uniform(rng_state)
        margin = 0.5 - abs(offset)
        count = np.floor((2 * tail / margin + slope) * offset + trials * probability + 0.5)
        if margin >= 0.07 and level <= 0.92 - 4.2 / slope:
            return int(count)
        if 0 <= count <= trials:
            mode = np.floor((trials + 1) * probability)
            log_mass = (count - mode) * math.log(probability / (1 - probability))
            log_mass += _log_factorial_ratio(mode, count) + _log_factorial_ratio(
                trials - mode, trials - count
            )
            if math.log(level * (2.83 + 5.1 / slope) * deviation / (tail / margin**2 + slope)) <= log_mass:
                return int(count)


@compile_inline
def _log_factorial_ratio(top: float, bottom: float) -> float:
    """log(top! / bottom!). Stirling's series is good to 1e-9 from 15 on, and avoids cancellation."""
    if min(top, bottom) < 15:
        return math.lgamma(top + 1) - math.lgamma(bottom + 1)
    series = (1 / 12 - 1 / (360 * top * top)) / top - (1 / 12 - 1 / (360 * bottom * bottom)) / bottom
    difference = top - bottom
    return (top + 0.5) * math.log1p(difference / bottom) + difference * (math.log(bottom) - 1) + series
