"""The quadratic approximation of each document's likelihood, from which the sweeps propose their moves."""

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.choquet.sums import add_multiple, compute_weighted_product
from ppl_hdp.inference.choquet.sweeps import Documents
from ppl_hdp.numerics.compiled import compile_cached

_EM_STEPS = 30
_MIN_MEAN = 1e-12
_MIN_EXPOSURE = 2.0  # in tokens, of the vertex that explains a counted term best
_JUMPS_PER_VERTEX = 2.0  # of those present


def create_documents(vertices: np.ndarray, counts: sp.csr_matrix, keeps_zeros: bool) -> Documents:
    """The cells of `counts`, which has no empty row. `approximate_likelihood` fills in the rest."""
    document_count, term_count = counts.shape
    if keeps_zeros:
        indptr = np.arange(document_count + 1) * term_count
        terms = np.tile(np.arange(term_count), document_count)
        values = counts.toarray().ravel()
    else:
        counts = counts.sorted_indices()
        indptr = counts.indptr
        terms = counts.indices
        values = counts.data
    shape = document_count, len(vertices)
    return Documents(
        np.array(vertices, float, order="C"),
        indptr.astype(np.int64),
        terms.astype(np.int64),
        values.astype(float),
        reference=np.empty(len(terms)),
        grams=np.empty((*shape, len(vertices))),
        gradients=np.empty(shape),
        barriers=np.empty(shape),
        orders=np.empty(shape, np.int64),
        jump_counts=np.empty(document_count, np.int64),
    )


def estimate_exposures(documents: Documents) -> np.ndarray:
    """(document, vertex): some EM steps towards the multinomial's maximum."""
    exposures = np.ones(documents.gradients.shape)
    for _ in range(_EM_STEPS):
        _expand_likelihood(documents, exposures, np.empty(0), False)
        exposures *= documents.gradients / 2
    return exposures


def approximate_likelihood(
    documents: Documents, exposures: np.ndarray, sizes: np.ndarray, dispersions: np.ndarray
) -> None:
    """Expand `documents` in place at typical `exposures`, with typically `sizes` vertices present."""
    _expand_likelihood(documents, exposures, dispersions, True)
    totals = exposures.sum(1, keepdims=True)
    deviations = 1 / np.sqrt(np.diagonal(documents.grams, axis1=1, axis2=2) + 1 / totals**2)
    documents.barriers[:] = 1 / (exposures + deviations)
    documents.orders[:] = np.argsort(-exposures / deviations, axis=1, kind="stable")
    documents.jump_counts[:] = np.ceil(_JUMPS_PER_VERTEX * sizes)


@compile_cached
def _expand_likelihood(
    documents: Documents, exposures: np.ndarray, dispersions: np.ndarray, has_grams: bool
) -> None:
    vertices, indptr, terms, counts, reference, grams, gradients, _, _, _ = documents
    for document in range(len(exposures)):
        start = indptr[document]
        size = indptr[document + 1] - start
        profiles = np.empty((len(vertices), size))
        by_cell = np.empty((3, size))
        floors = np.zeros(size)
        means = reference[start : start + size]
        for cell in range(size):
            means[cell] = _MIN_MEAN
        for vertex in range(len(vertices)):
            for cell in range(size):
                profiles[vertex, cell] = vertices[vertex, terms[start + cell]]
                floors[cell] = max(floors[cell], profiles[vertex, cell])
            add_multiple(means, exposures[document, vertex], profiles[vertex], size)
        for cell in range(size):
            count = counts[start + cell]
            # Where these exposures explain a count badly, the curvature holds only over a tiny range.
            means[cell] = max(means[cell], _MIN_EXPOSURE * floors[cell] * min(count, 1), 1e-3 * (count - 1))
            dispersion = dispersions[cell] if len(dispersions) else 0.0
            inverse_variance = 1 / (means[cell] * (1 + dispersion * means[cell]))
            by_cell[0, cell] = count / means[cell] * inverse_variance
            # The Poisson's linear term is among the costs.
            by_cell[1, cell] = (2 * count - (means[cell] if dispersion else 0.0)) * inverse_variance
            by_cell[2, cell] = 1.0
        for vertex in range(len(vertices)):
            gradients[document, vertex] = compute_weighted_product(
                profiles[vertex], by_cell[1], by_cell[2], size
            )
            for other in range(vertex + 1 if has_grams else 0):
                product = compute_weighted_product(profiles[vertex], profiles[other], by_cell[0], size)
                grams[document, vertex, other] = product
                grams[document, other, vertex] = product
