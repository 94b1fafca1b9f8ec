"""Sweeps over the documents under the learnt prior, and the conditionals of that prior.

Vertex k is present in a document with probability pi_k ~ Beta(m, 1 - m). Its exposure is then exponential
with rate u r_k, where u is the document's own, with the prior 1 / u. The sweeps integrate pi out.
"""

import math
from typing import NamedTuple

import numpy as np

from ppl_hdp.inference.choquet.jumps import Likelihood, State, run_jumps, run_slice_step
from ppl_hdp.inference.choquet.sums import add_multiple
from ppl_hdp.inference.choquet.tableau import Tableau, add_member
from ppl_hdp.numerics.compiled import compile_cached, compile_inline, compile_internal
from ppl_hdp.numerics.randomness import draw_gamma, draw_uniform

_WIDE_PROBABILITY = 0.02  # of a bracket that spans the whole simplex, which recovers from a poor start
_BARRIER_PROBABILITY = 0.5


class Documents(NamedTuple):
    """The cells of documents that are not empty, and a quadratic approximation of each one's likelihood."""

    vertices: np.ndarray  # (vertex, term)
    indptr: np.ndarray
    terms: np.ndarray  # (cell,): the counted terms or, under the negative binomial, all terms
    counts: np.ndarray  # (cell,)
    reference: np.ndarray  # (cell,): the means at which the likelihood is approximated
    grams: np.ndarray  # (document, vertex, vertex)
    gradients: np.ndarray  # (document, vertex): of the approximation, at zero exposures
    barriers: np.ndarray  # (document, vertex): 1 / the typical exposure
    orders: np.ndarray  # (document, vertex): furthest from zero first
    jump_counts: np.ndarray  # (document,): for each round


class Prior(NamedTuple):
    """A vertex has the prior odds present / absent, each plus the other documents' counts if `is_shared`."""

    present: np.ndarray  # (vertex,)
    absent: np.ndarray  # (vertex,)
    rates: np.ndarray  # (vertex,)
    dispersions: np.ndarray  # (term,), or empty for the multinomial likelihood
    is_shared: bool


@compile_cached
def sweep_documents(
    rng_state: np.ndarray,
    documents: Documents,
    prior: Prior,
    exposures: np.ndarray,
    round_counts: np.ndarray,
    is_wide: bool,
) -> None:
    """Update each row of the (document, vertex) `exposures` in place, for its number of rounds."""
    vertices, indptr, terms, counts, reference, grams, _, _, _, _ = documents
    vertex_count, term_count = vertices.shape
    max_cells = 0
    presence_counts = np.zeros(vertex_count)
    for document in range(len(exposures)):
        max_cells = max(max_cells, indptr[document + 1] - indptr[document])
        _count_presence(exposures[document], presence_counts, 1.0 if prior.is_shared else 0.0)
    other_count = len(exposures) - 1 if prior.is_shared else 0
    gathered = np.empty((vertex_count, max_cells))
    by_cell = np.empty((5, 2 * max_cells))
    by_vertex = np.empty((8, vertex_count))
    rows = np.empty((vertex_count, vertex_count))
    members = np.empty(vertex_count, np.int64)
    choices = np.empty(vertex_count, np.float32)
    log_rate_odds = by_vertex[7]
    for document in range(len(exposures)):
        if not round_counts[document]:
            continue
        start = indptr[document]
        size = indptr[document + 1] - start
        if size < term_count:
            for vertex in range(vertex_count):
                for cell in range(size):
                    gathered[vertex, cell] = vertices[vertex, np.uint64(terms[start + cell])]
        length = size + len(prior.dispersions)
        likelihood = Likelihood(
            gathered if size < term_count else vertices,
            reference[start : start + size],
            by_cell[0, :length],
            by_cell[1, :length],
            by_cell[2, :length],
            by_cell[3, :size],
        )
        _fill_likelihood(likelihood, counts[start : start + size], prior.dispersions)
        tableau = Tableau(grams[document], by_vertex[0], rows, by_vertex[1], by_vertex[2], members)
        state = State(exposures[document], by_vertex[3], by_vertex[4], by_vertex[5], by_vertex[6], choices)
        _count_presence(state.exposures, presence_counts, -1.0 if prior.is_shared else 0.0)
        for vertex in range(vertex_count):
            present = prior.present[vertex] + presence_counts[vertex]
            absent = prior.absent[vertex] + (other_count - presence_counts[vertex])
            log_rate_odds[vertex] = math.log(prior.rates[vertex] * present / absent)
        for _ in range(round_counts[document]):
            _set_prior(rng_state, state, prior, log_rate_odds)
            _run_round(rng_state, documents, document, likelihood, tableau, state, by_cell[4], is_wide)
        _count_presence(state.exposures, presence_counts, 1.0 if prior.is_shared else 0.0)


@compile_cached
def update_prior(
    rng_state: np.ndarray,
    exposures: np.ndarray,
    rates: np.ndarray,
    prevalence: float,
    rate_shape: float,
    prevalence_shape: float,
) -> float:
    """Update `rates` in place, and return the new `prevalence`, which is m.

    The priors are Gamma(`rate_shape`, `rate_shape`) for a rate, and Beta(1, `prevalence_shape`) for m.
    """
    presence_counts = np.zeros(len(rates))
    sums = np.zeros(len(rates))
    for row in exposures:
        _count_presence(row, presence_counts, 1.0)
        add_multiple(sums, _draw_document_rate(rng_state, row, rates), row, len(rates))
    total = 0.0
    for vertex in range(len(rates)):
        rates[vertex] = draw_gamma(rng_state, rate_shape + presence_counts[vertex]) / (
            rate_shape + sums[vertex]
        )
        total += rates[vertex]
    # The data say nothing about the rates' sum, so it is drawn from its prior.
    factor = draw_gamma(rng_state, rate_shape * len(rates)) / rate_shape / total
    for vertex in range(len(rates)):
        rates[vertex] *= factor

    # A slice step in (1 - m)^prevalence_shape, whose prior is uniform.
    position = (1 - prevalence) ** prevalence_shape
    level = _score_prevalence(prevalence, presence_counts, len(exposures)) + math.log(draw_uniform(rng_state))
    low = 0.0
    high = 1.0
    for _ in range(100):
        trial = low + (high - low) * draw_uniform(rng_state)
        proposed = min(1 - trial ** (1 / prevalence_shape), 1 - 1e-15)
        if _score_prevalence(proposed, presence_counts, len(exposures)) > level:
            return proposed
        if trial < position:
            low = trial
        else:
            high = trial
    return prevalence


@compile_internal
def _score_prevalence(prevalence: float, presence_counts: np.ndarray, document_count: int) -> float:
    total = -len(presence_counts) * (math.lgamma(prevalence) + math.lgamma(1 - prevalence))
    for count in presence_counts:
        total += math.lgamma(count + prevalence) + math.lgamma(document_count - count + (1 - prevalence))
    return total


@compile_inline
def _count_presence(exposures: np.ndarray, presence_counts: np.ndarray, increment: float) -> None:
    for vertex in range(len(exposures)):
        presence_counts[vertex] += increment if exposures[vertex] > 0 else 0.0


@compile_internal
def _draw_document_rate(rng_state: np.ndarray, exposures: np.ndarray, rates: np.ndarray) -> float:
    size = 0.0
    total = 0.0
    for vertex in range(len(rates)):
        size += exposures[vertex] > 0
        total += rates[vertex] * exposures[vertex]
    return draw_gamma(rng_state, size) / total


@compile_inline
def _fill_likelihood(likelihood: Likelihood, counts: np.ndarray, dispersions: np.ndarray) -> None:
    _, reference, inverses, powers, _, _ = likelihood
    for cell in range(len(counts)):
        inverses[cell] = 1 / reference[cell]
        powers[cell] = counts[cell]
    for cell in range(len(dispersions)):
        inverses[len(counts) + cell] = 1 / (reference[cell] + 1 / dispersions[cell])
        powers[len(counts) + cell] = -counts[cell] - 1 / dispersions[cell]


@compile_inline
def _set_prior(rng_state: np.ndarray, state: State, prior: Prior, log_rate_odds: np.ndarray) -> None:
    rate = _draw_document_rate(rng_state, state.exposures, prior.rates)
    log_rate = math.log(rate)
    poisson_cost = 0.0 if len(prior.dispersions) else 1.0
    for vertex in range(len(log_rate_odds)):
        state.costs[vertex] = rate * prior.rates[vertex] + poisson_cost
        state.log_odds[vertex] = log_rate_odds[vertex] + log_rate


@compile_inline
def _run_round(
    rng_state: np.ndarray,
    documents: Documents,
    document: int,
    likelihood: Likelihood,
    tableau: Tableau,
    state: State,
    cell_slopes: np.ndarray,
    is_wide: bool,
) -> None:
    """Build the tableau one vertex at a time, with a slice step along each new line, and then jump."""
    means = likelihood.means
    length = 0.0
    for cell in range(len(means)):
        length += likelihood.powers[cell]
        means[cell] = 0.0
    # A barrier keeps a line from lowering small exposures, but distorts it, so only some rounds have one.
    barrier_weight = 1.0 if draw_uniform(rng_state) < _BARRIER_PROBABILITY else 0.0
    for vertex in range(len(state.exposures)):
        barrier = barrier_weight * documents.barriers[document, vertex]
        curvature = tableau.gram[vertex, vertex]
        tableau.ridge[vertex] = barrier * barrier + 1 / (length * length) + 1e-9 * curvature
        tableau.precisions[vertex] = curvature + tableau.ridge[vertex]
        tableau.slopes[vertex] = documents.gradients[document, vertex] + barrier - state.costs[vertex]
        if state.exposures[vertex] > 0:
            add_multiple(means, state.exposures[vertex], likelihood.profiles[vertex], len(means))
    min_width = 4 * length if is_wide or draw_uniform(rng_state) < _WIDE_PROBABILITY else 0.0
    size = 0
    for vertex in documents.orders[document]:
        if state.exposures[vertex] > 0:
            run_slice_step(rng_state, likelihood, tableau, state, size, vertex, cell_slopes, min_width)
            add_member(tableau, size, vertex)
            size += 1
    run_jumps(rng_state, likelihood, tableau, state, size, documents.jump_counts[document])
