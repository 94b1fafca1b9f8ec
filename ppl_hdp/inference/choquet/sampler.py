"""Draws of Choquet weights for many documents, which are independent given the vertices."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.choquet.directions import (
    compute_cell_values,
    compute_conjugate_directions,
    compute_mass_slope,
)
from ppl_hdp.inference.choquet.moves import MIN_MASS, compute_bracket_width, run_slice_step, run_swap_step
from ppl_hdp.inference.choquet.sums import add_multiple, compute_max_decrease, expand_log_series
from ppl_hdp.numerics.compiled import compile_cached, compile_inline, compile_internal
from ppl_hdp.numerics.randomness import create_rng_state, draw_dirichlet, draw_gamma, draw_uniform
from ppl_hdp.numerics.threads import Parallel, serial


class _Target(NamedTuple):
    """One document's posterior, with the vertices in pivot order."""

    likelihoods: np.ndarray  # (vertex, cell)
    powers: np.ndarray  # the cells' counts, then the prior's shapes minus 1


class _Directions(NamedTuple):
    slopes: np.ndarray
    free_count: int
    mode: np.ndarray
    scales: np.ndarray


def sample_weights(
    vertices: np.ndarray | None,
    prior: np.ndarray,
    counts: sp.csr_matrix,
    *,
    chains: int,
    warmup: int,
    draws: int,
    thin: int = 1,
    seed: int,
    previous: np.ndarray | None = None,
    parallel: Parallel = serial,
    first_document: int = 0,
) -> np.ndarray:
    """The (chain, draw, document, vertex) weights under a Dirichlet(`prior`).

    Without `vertices` the counts are of labels, and the draws are independent. With `previous` draws, the
    chains continue from the last of them. `first_document` is the first row's index in the whole corpus.
    """
    weights = np.empty((counts.shape[0], chains, draws, len(prior)), np.float32)
    by_term = None if vertices is None else np.ascontiguousarray(vertices.T)
    previous_draw_count = 0 if previous is None else previous.shape[1]

    def sample_document(document: int) -> None:
        cells = slice(counts.indptr[document], counts.indptr[document + 1])
        terms = counts.indices[cells]
        term_counts = counts.data[cells].astype(float)
        key = first_document + document, previous_draw_count
        rng_state = create_rng_state(np.random.SeedSequence(seed, spawn_key=key))
        if by_term is None or not len(terms):
            _draw_dirichlet(rng_state, prior + np.bincount(terms, term_counts, len(prior)), weights[document])
        else:
            starts = np.empty((0, 0)) if previous is None else previous[:, -1, document].astype(float)
            _sample_document(
                rng_state, by_term[terms], term_counts, prior, starts, warmup, thin, weights[document]
            )

    parallel(sample_document, range(counts.shape[0]))
    return weights.transpose(1, 2, 0, 3)


def _sample_document(
    rng_state: np.ndarray,
    by_term: np.ndarray,
    counts: np.ndarray,
    prior: np.ndarray,
    starts: np.ndarray,
    warmup: int,
    thin: int,
    out: np.ndarray,
) -> None:
    likelihoods = np.ascontiguousarray((by_term / by_term.max(axis=1, keepdims=True)).T)
    order, slopes, free_count, mode, scales = compute_conjugate_directions(likelihoods, counts, prior)
    directions = _Directions(slopes, free_count, mode[order], scales)
    target = _Target(likelihoods[order], np.concatenate([counts, prior[order] - 1]))
    for chain, draws in enumerate(out):
        start = starts[chain, order] if len(starts) else np.empty(0)
        _run_chain(rng_state, target, directions, start, warmup, thin, order, draws)


@compile_cached
def _draw_dirichlet(rng_state: np.ndarray, shapes: np.ndarray, out: np.ndarray) -> None:
    for chain in range(out.shape[0]):
        for draw in range(out.shape[1]):
            for vertex, weight in enumerate(draw_dirichlet(rng_state, shapes)):
                out[chain, draw, vertex] = weight


@compile_cached
def _run_chain(
    rng_state: np.ndarray,
    target: _Target,
    directions: _Directions,
    start: np.ndarray,
    warmup: int,
    thin: int,
    order: np.ndarray,
    out: np.ndarray,
) -> None:
    likelihoods, powers = target
    slopes, free_count, mode, scales = directions
    size, cells = likelihoods.shape
    values = np.zeros(cells + size)
    ratios = np.zeros(cells + size)
    swap_slopes = np.zeros(cells)
    masses = values[cells:]
    prior = np.zeros(size)
    prior_values = np.zeros(cells)
    widths = np.zeros(size)
    growths = np.zeros(size)
    ones = np.ones(size)
    sparse_prior = False
    for direction in range(size):
        prior[direction] = powers[cells + direction] + 1
        widths[direction] = compute_bracket_width(mode[direction], scales[direction], prior[direction])
        growths[direction] = compute_mass_slope(slopes[direction], cells, cells + min(direction, free_count))
        sparse_prior |= prior[direction] < 1
    compute_cell_values(likelihoods, prior, prior_values)
    _initialize_chain(rng_state, target, directions, start, values, ratios)

    for sweep in range(-warmup, len(out) * thin):
        if sparse_prior or sweep % 16 == 0:  # recomputed, so that rounding error cannot accumulate
            compute_cell_values(likelihoods, masses, values)
        _sweep_directions(rng_state, values, powers, ratios, slopes, free_count, growths, widths)
        if sparse_prior:  # a free mass at zero restricts the directions, so add single-mass steps
            _sweep_directions(rng_state, values, powers, ratios, likelihoods, 0, ones, widths)
            for _ in range(min(size, 2 * cells)):
                run_swap_step(rng_state, values, powers, ratios, likelihoods, prior_values, swap_slopes)
        if sweep >= 0 and (sweep + 1) % thin == 0:
            total = compute_mass_slope(masses, 0, size) - 1
            for direction in range(size):
                out[sweep // thin, order[direction]] = masses[direction] / total


@compile_inline
def _sweep_directions(
    rng_state: np.ndarray,
    values: np.ndarray,
    powers: np.ndarray,
    ratios: np.ndarray,
    slopes: np.ndarray,
    free_count: int,
    growths: np.ndarray,
    widths: np.ndarray,
) -> None:
    cells = len(values) - len(widths)
    for direction in range(len(widths)):
        mass_index = cells + direction
        length = cells + min(direction, free_count)
        run_slice_step(
            rng_state,
            values,
            powers,
            ratios,
            slopes[direction],
            length,
            growths[direction],
            mass_index,
            widths[direction],
        )
        if direction < free_count and values[mass_index] <= MIN_MASS:  # later directions cannot lower it
            return


@compile_internal
def _initialize_chain(
    rng_state: np.ndarray,
    target: _Target,
    directions: _Directions,
    start: np.ndarray,
    values: np.ndarray,
    ratios: np.ndarray,
) -> None:
    """Start from given weights, or else up to three standard deviations off the mode along each direction."""
    likelihoods, powers = target
    slopes, free_count, mode, scales = directions
    size, cells = likelihoods.shape
    masses = values[cells:]
    # The total mass is independent of the weights, and Gamma(tokens + alpha).
    total = draw_gamma(rng_state, compute_mass_slope(powers, 0, len(powers)) - 1 + size)
    for direction in range(size):
        masses[direction] = total * start[direction] if len(start) else mode[direction]
    compute_cell_values(likelihoods, masses, values)
    for direction in range(0 if len(start) else size):
        length = cells + min(direction, free_count)
        step = scales[direction] * (6 * draw_uniform(rng_state) - 3)
        series = expand_log_series(slopes[direction], values, powers, ratios, length)
        while step < -0.9 * masses[direction] or compute_max_decrease(series, step) > 0.9:
            step /= 2
        add_multiple(values, step, slopes[direction], length)
        masses[direction] += step
