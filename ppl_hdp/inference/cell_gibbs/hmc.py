"""A Hamiltonian move of theta and phi with the assignments summed out, for heavy counts.

Given the assignments, a count n can change by about sqrt(n), so Gibbs sampling needs some n sweeps to move
tokens between topics that explain them equally well. Momentum needs sqrt(n) steps.

Both matrices are scaled to expected tokens, and a coordinate is about twice the root of an entry; the
curvature is then near 1 at any count, so there is nothing to tune. An entry w moves with probability
w^2 / (w^2 + 1). That leaves the many near zero to the Gibbs step. The factor is part of the target, so the
move stays exact.

The trajectory reads a list of the entries that are not negligible, the moving ones first. Topics of heavy
counts are sparse, so a cell has few products of two listed entries.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from ppl_hdp.inference.cell_gibbs.allocation import compute_cell_rates
from ppl_hdp.numerics.cells import CellList
from ppl_hdp.numerics.compiled import compile_cached, compile_inline_allocating

_STEP_SCALE = 1.8  # over the fourth root of the dimension: most moves are accepted
_MAX_STEPS = 60
_MOVE_PROBABILITY = 1 / 3
_MIN_MEAN_COUNT = 2.5
_NEGLIGIBLE = 1e-4  # tokens; a fixed entry below this is left out of the gradient, but not of the energy


class _Target(NamedTuple):
    """Of the 2 K sums, the first K are the topics' columns of theta and the rest their columns of phi."""

    counts: np.ndarray  # (cell,)
    pair_ends: np.ndarray  # (cell + 1,): each cell's range of `pairs`
    pairs: np.ndarray  # (product, 2): two listed entries
    sum_indices: np.ndarray  # (listed entry,)
    fixed_sums: np.ndarray  # (2 K,): of the entries that do not move
    smoothing: np.ndarray  # (K,)
    priors: np.ndarray  # (moving entry,)


def draw_step_count(rng: np.random.Generator, cells: CellList) -> int:
    """Often 0: progress grows as the square of a move's length, and light counts need no move at all."""
    mean_count = cells.count.mean()
    if mean_count < _MIN_MEAN_COUNT or rng.random() > _MOVE_PROBABILITY:
        return 0
    return min(int(8 * math.sqrt(mean_count)), _MAX_STEPS)


def run_hmc_step(
    rng: np.random.Generator,
    cells: CellList,
    theta: np.ndarray,
    phi: np.ndarray,
    doc_prior: np.ndarray,
    term_prior: np.ndarray | float,
    step_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Move the output of `draw_weights`. Each topic's scale is drawn about as large as its sum in theta."""
    document_count, topic_count = theta.shape
    priors = np.concatenate([np.broadcast_to(doc_prior, theta.shape), np.broadcast_to(term_prior, phi.shape)])
    smoothing = priors[document_count:].sum(0) + 1
    weights = np.concatenate([theta, phi * rng.standard_gamma(theta.sum(0) + smoothing)])
    flat = weights.reshape(-1)
    documents = weights[:document_count]
    terms = weights[document_count:]
    candidates = np.flatnonzero(flat > _NEGLIGIBLE)
    squares = flat[candidates] ** 2
    is_moving = rng.random(len(squares)) * (squares + 1) < squares
    moving = candidates[is_moving]
    listed = np.concatenate([moving, candidates[~is_moving]])
    priors = priors.reshape(-1)[moving]

    def compute_energy() -> float:
        usage = documents.sum(0)
        scale = terms.sum(0)
        moved = flat[moving]
        log_density = (
            cells.count * np.log(compute_cell_rates(cells, documents, terms / scale) + 1e-300)
        ).sum()
        log_divisor = np.log((moved**2 + 1) * np.hypot(position, 2))
        log_density += ((priors + 2) * np.log(moved) - moved - log_divisor).sum()
        log_density += ((usage + 1) * np.log(scale) - gammaln(usage + smoothing)).sum()
        return (momentum**2).sum() / 2 - log_density

    roots = np.sqrt(flat[moving])
    position = 2 * roots - 0.5 / roots
    momentum = rng.standard_normal(len(moving))
    max_energy = compute_energy() + rng.standard_exponential()
    values = flat[listed]
    flat[moving] = 0
    fixed_sums = np.append(documents.sum(0), terms.sum(0))
    sum_indices = listed % topic_count + topic_count * (listed >= theta.size)
    pair_ends, pairs = _list_products(cells, listed, topic_count)
    target = _Target(cells.count, pair_ends, pairs, sum_indices, fixed_sums, smoothing, priors)
    step_size = _STEP_SCALE * rng.uniform(0.6, 1.2) / (len(moving) + 16) ** 0.25
    _run_leapfrog(target, values, position, momentum, step_size, step_count)
    flat[listed] = values
    with np.errstate(all="ignore"):
        accepted = compute_energy() < max_energy and flat[moving].min(initial=1) > _NEGLIGIBLE
    return (documents, terms / terms.sum(0)) if accepted else (theta, phi)


def _list_products(cells: CellList, listed: np.ndarray, topic_count: int) -> tuple[np.ndarray, np.ndarray]:
    """`pair_ends` and `pairs`. `listed` indexes theta stacked on phi."""
    document_count, term_count = cells.shape
    entry_at = np.full((document_count + term_count, topic_count), -1, np.int32)
    entry_at.reshape(-1)[listed] = np.arange(len(listed))
    terms, topics = np.nonzero(entry_at[document_count:] >= 0)
    starts = np.searchsorted(terms, np.arange(term_count + 1))
    pairs = np.empty((np.diff(starts)[cells.term].sum() + 1, 2), np.uint32)
    return _fill_pairs(cells, entry_at, starts, topics.astype(np.uint32), pairs), pairs


@compile_cached
def _fill_pairs(
    cells: CellList, entry_at: np.ndarray, starts: np.ndarray, topics: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    documents, terms, _, shape = cells
    pair_ends = np.zeros(len(terms) + 1, np.uint64)
    used = 0
    for cell in range(len(terms)):
        document = documents[cell]
        term = terms[cell]
        for index in range(starts[term], starts[term + 1]):
            doc_entry = entry_at[document, topics[index]]
            pairs[used, 0] = doc_entry
            pairs[used, 1] = entry_at[shape[0] + term, topics[index]]
            used += doc_entry >= 0
        pair_ends[cell + 1] = used
    return pair_ends


@compile_inline_allocating
def _compute_gradient(target: _Target, values: np.ndarray, scaled: np.ndarray, gradient: np.ndarray) -> None:
    """Of the log likelihood and the scales' log density, by each moving entry's logarithm."""
    counts, pair_ends, pairs, sum_indices, fixed_sums, smoothing, priors = target
    sums = fixed_sums.copy()
    topic_count = len(smoothing)
    for entry in range(len(priors)):
        sums[np.uint64(sum_indices[entry])] += values[entry]
    factors = np.ones(len(sums))
    for scale in range(topic_count, len(sums)):
        factors[scale] = 1 / sums[scale]
    for entry in range(len(values)):
        scaled[entry] = values[entry] * factors[np.uint64(sum_indices[entry])]
        gradient[entry] = 0.0
    for cell in range(len(counts)):
        rate = 1e-280
        for pair in range(pair_ends[cell], pair_ends[cell + 1]):
            rate += scaled[pairs[pair, 0]] * scaled[pairs[pair, 1]]
        ratio = counts[cell] / rate
        for pair in range(pair_ends[cell], pair_ends[cell + 1]):
            doc_entry = pairs[pair, 0]
            term_entry = pairs[pair, 1]
            expected_tokens = ratio * scaled[doc_entry] * scaled[term_entry]
            gradient[doc_entry] += expected_tokens
            gradient[term_entry] += expected_tokens
    totals = np.zeros(len(sums))
    for entry in range(len(values)):
        totals[np.uint64(sum_indices[entry])] += gradient[entry]
    for topic in range(topic_count):
        scale = topic + topic_count
        # log(x - 1/2) approximates digamma(x): only the energy has to be exact.
        factors[topic] = math.log(sums[scale] / (sums[topic] + smoothing[topic] - 0.5))
        factors[scale] *= sums[topic] + 1 - totals[scale]
    for entry in range(len(priors)):
        gradient[entry] += values[entry] * factors[np.uint64(sum_indices[entry])]


@compile_cached
def _run_leapfrog(
    target: _Target,
    values: np.ndarray,
    position: np.ndarray,
    momentum: np.ndarray,
    step_size: float,
    step_count: int,
) -> None:
    """Advance `position`, `momentum` and the corresponding `values`, in place."""
    priors = target.priors
    scaled = np.empty(len(values))
    gradient = np.empty(len(values))
    for step in range(step_count + 1):
        _compute_gradient(target, values, scaled, gradient)
        momentum_step = step_size / 2 if step in (0, step_count) else step_size
        position_step = step_size if step < step_count else 0.0
        for entry in range(len(position)):
            x = position[entry]
            value = values[entry]
            inverse = 1 / math.sqrt(x * x + 4)
            by_log = priors[entry] + 2 / (value * value + 1) - value + gradient[entry]
            momentum[entry] += momentum_step * inverse * (2 * by_log - x * inverse)
            x += position_step * momentum[entry]
            position[entry] = x
            values[entry] = (x + math.sqrt(x * x + 4)) ** 2 / 16
