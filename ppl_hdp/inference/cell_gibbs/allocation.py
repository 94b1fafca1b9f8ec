"""Assignments held cell by cell: how many of a cell's tokens each topic has. Nothing here visits a token."""

import math
from typing import NamedTuple

import numpy as np

from ppl_hdp.numerics.cells import CellList
from ppl_hdp.numerics.compiled import compile_cached, compile_reduction


class Allocation(NamedTuple):
    """Entry i gives count[i] > 0 tokens of cell[i] to topic[i]."""

    cell: np.ndarray
    topic: np.ndarray
    count: np.ndarray  # type: ignore[assignment]

    def compute_margins(self, cells: CellList, topic_count: int) -> tuple[np.ndarray, np.ndarray]:
        """The (document, topic) and (term, topic) counts."""
        doc_topic, term_topic = (np.zeros((size, topic_count), np.int64) for size in cells.shape)
        _add_margins(cells.document, cells.term, *self, doc_topic, term_topic)
        return doc_topic, term_topic


def split_cells(rng: np.random.Generator, cells: CellList, theta: np.ndarray, phi: np.ndarray) -> Allocation:
    """A multinomial draw for each cell, with probabilities proportional to theta[document] * phi[term]."""
    capacity = int(np.minimum(cells.count, theta.shape[1]).sum())
    output = Allocation(
        np.empty(capacity, np.int64), np.empty(capacity, np.int32), np.empty(capacity, np.int64)
    )
    cumulative = np.zeros(theta.shape[1] + 1)
    used = _split_cells(
        rng, cells, np.ascontiguousarray(theta), np.ascontiguousarray(phi), output, cumulative
    )
    return Allocation(*(array[:used] for array in output))


def draw_weights(
    rng: np.random.Generator, doc_shapes: np.ndarray, term_shapes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Gamma(doc_shapes), which is theta before it is normalised, and a Dirichlet for each column of terms."""
    # Gamma(a) is Gamma(a + 1) exp(-E / a): the factor can be rescaled before it underflows.
    with np.errstate(divide="ignore", over="ignore"):
        doc_exponent = rng.standard_exponential(doc_shapes.shape) / doc_shapes
        term_exponent = rng.standard_exponential(term_shapes.shape) / term_shapes
    theta = rng.standard_gamma(doc_shapes + 1) * np.exp(-doc_exponent)
    phi = rng.standard_gamma(term_shapes + 1) * np.exp(term_exponent.min(0) - term_exponent)
    return theta, phi / phi.sum(0)


def compute_cell_rates(cells: CellList, theta: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """The dot product of theta[document] and phi[term] for each cell."""
    return _compute_rates(cells.document, cells.term, np.ascontiguousarray(theta), np.ascontiguousarray(phi))


def compute_log_predictive(
    cells: CellList,
    allocation: Allocation,
    doc_topic: np.ndarray,
    term_topic: np.ndarray,
    alpha: float,
    beta: float,
    psi: np.ndarray,
) -> float:
    """The mean log probability of a token given all the other tokens and their topics."""
    sizes = term_topic.sum(0) + beta * len(term_topic)
    rates = compute_cell_rates(cells, doc_topic + alpha * psi, (term_topic + beta) / sizes)
    rates += alpha * max(1 - psi.sum(), 0) / len(term_topic)
    cell, topic, count = allocation
    doc_counts = doc_topic[cells.document[cell], topic]
    term_counts = term_topic[cells.term[cell], topic]

    def compute_own_rate(left_out: int) -> np.ndarray:
        weight = (doc_counts - left_out + alpha * psi[topic]) * (term_counts - left_out + beta)
        return weight / (sizes[topic] - left_out)

    other_rates = np.maximum(rates[cell] - compute_own_rate(0), 0)
    total = (count * np.log(other_rates + compute_own_rate(1) + 1e-300)).sum()
    lengths = doc_topic.sum(1)
    lengths = lengths[lengths > 0]
    return float((total - (lengths * np.log(lengths - 1 + alpha)).sum()) / lengths.sum())


@compile_cached
def _split_cells(
    rng: np.random.Generator,
    cells: CellList,
    theta: np.ndarray,
    phi: np.ndarray,
    output: Allocation,
    cumulative: np.ndarray,
) -> int:
    """The tokens are uniform points on the cumulative weights. The highest selects the next topic that
    gets any, and a binomial draw counts the others in it: topics that get none cost no draw.
    """
    documents, terms, counts, _ = cells
    output_cells, output_topics, output_counts = output
    used = 0
    for cell in range(len(counts)):
        document = documents[cell]
        term = terms[cell]
        total = 0.0
        for topic in range(theta.shape[1]):
            total += theta[document, topic] * phi[term, topic]
            cumulative[topic + 1] = total
        remaining = counts[cell]
        topic = theta.shape[1]
        while remaining > 0 and topic > 0:
            highest = cumulative[topic] * math.exp(-rng.standard_exponential() / remaining)
            topic -= 1
            while topic > 0 and cumulative[topic] >= highest:
                topic -= 1
            count = remaining
            if remaining > 1 and cumulative[topic] > 0:
                count = 1 + rng.binomial(remaining - 1, 1 - cumulative[topic] / highest)
            output_cells[used] = cell
            output_topics[used] = topic
            output_counts[used] = count
            remaining -= count
            used += 1
    return used


@compile_cached
def _add_margins(
    document: np.ndarray,
    term: np.ndarray,
    cell: np.ndarray,
    topic: np.ndarray,
    count: np.ndarray,
    doc_topic: np.ndarray,
    term_topic: np.ndarray,
) -> None:
    for entry in range(len(cell)):
        doc_topic[document[cell[entry]], topic[entry]] += count[entry]
        term_topic[term[cell[entry]], topic[entry]] += count[entry]


@compile_cached
def _compute_rates(document: np.ndarray, term: np.ndarray, theta: np.ndarray, phi: np.ndarray) -> np.ndarray:
    rates = np.empty(len(term))
    for cell in range(len(term)):
        rates[cell] = _multiply_rows(theta, document[cell], phi, term[cell])
    return rates


@compile_reduction
def _multiply_rows(theta: np.ndarray, document: int, phi: np.ndarray, term: int) -> float:
    total = 0.0
    for topic in range(theta.shape[1]):
        total += theta[document, topic] * phi[term, topic]
    return total
