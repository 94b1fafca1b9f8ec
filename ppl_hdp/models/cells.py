"""Counts as a JAX pytree of non-zero cells, and their likelihood with the topics summed out."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jax.scipy.special import betaln, gammaln
from jax.typing import ArrayLike

from ppl_hdp.data.corpus import as_corpus
from ppl_hdp.numerics.cells import CellList

_MIN_DENSE_FRACTION = 1 / 32  # above this density, a matrix product is faster than gathering rows
_CHUNK_ENTRIES = 2**20


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class PaddedCells:
    """The cells of a (document, term) table. Cells whose count is 0 may pad the list."""

    document: np.ndarray | jax.Array
    term: np.ndarray | jax.Array
    count: np.ndarray | jax.Array
    lengths: np.ndarray | jax.Array  # tokens in each document
    corpus_tokens: float | jax.Array  # for a minibatch, more than the sum of its lengths
    shape: tuple[int, int] = field(metadata={"static": True})


def as_cells(counts: Any) -> PaddedCells:
    """Cells from whatever `fit` takes, or from a traced dense array."""
    if isinstance(counts, PaddedCells):
        return counts
    if isinstance(counts, jax.core.Tracer):
        table = jnp.asarray(counts, float)
        document, term = np.indices(table.shape, np.int32).reshape(2, -1)
        return PaddedCells(
            document, term, table.ravel(), table.sum(1), table.sum(), (table.shape[0], table.shape[1])
        )
    return build_padded_cells(
        as_corpus(np.asarray(counts) if isinstance(counts, jax.Array) else counts).require_counts(
            "this program"
        )
    )


def build_padded_cells(counts: sp.csr_matrix, size: int | None = None) -> PaddedCells:
    """The cells of a matrix, padded to `size` so that minibatches share one compiled program."""
    cells = CellList.from_matrix(counts)
    padding = (0, 0 if size is None else size - counts.nnz)
    count = cells.count.astype(float)  # JAX's default integers end at 2^31
    lengths = np.bincount(cells.document, count, counts.shape[0])
    document, term = (np.pad(index, padding) for index in (cells.document, cells.term))
    return PaddedCells(document, term, np.pad(count, padding), lengths, lengths.sum(), counts.shape)


def log_likelihood(cells: PaddedCells, theta: jax.Array, phi: jax.Array) -> jax.Array:
    """Each document's log probability, as a sequence of tokens, given proportions and topics."""
    probabilities = _compute_cell_probabilities(cells, jnp.asarray(theta), jnp.asarray(phi))
    log_probabilities = jnp.log(jnp.maximum(probabilities, jnp.finfo(probabilities.dtype).tiny ** 0.5))
    return jax.ops.segment_sum(cells.count * log_probabilities, cells.document, cells.shape[0])


def _compute_cell_probabilities(cells: PaddedCells, theta: jax.Array, phi: jax.Array) -> jax.Array:
    if len(cells.count) >= _MIN_DENSE_FRACTION * cells.shape[0] * cells.shape[1]:
        return jnp.matmul(theta, phi, precision="highest")[cells.document, cells.term]
    by_term = phi.T

    @jax.checkpoint  # or the gradient would keep every chunk's rows
    def compute_probability(cell: tuple[jax.Array, jax.Array]) -> jax.Array:
        return (theta[cell[0]] * by_term[cell[1]]).sum()

    # Each chunk's gradient touches all of theta and phi, so a chunk is never smaller than they are.
    chunk = min(max(_CHUNK_ENTRIES // len(phi), sum(cells.shape)), len(cells.count))
    return jax.lax.map(
        compute_probability, (jnp.asarray(cells.document), jnp.asarray(cells.term)), batch_size=chunk
    )


def overdispersed_log_likelihood(
    cells: PaddedCells, probabilities: jax.Array, log_scale: jax.Array, dispersion: ArrayLike
) -> jax.Array:
    """Each document's joint log density of its sequence of tokens and `log_scale`, with the noise summed out.

    Its counts are negative binomial with means length exp(log_scale) probabilities.
    """
    sizes = jnp.ones(cells.shape[1]) / dispersion
    size = sizes[cells.term]
    lengths = jnp.maximum(cells.lengths, 1)
    means = (lengths * jnp.exp(log_scale))[:, None] * jnp.maximum(probabilities, 1e-18)
    counts = jnp.maximum(cells.count, 1)
    by_cell = (
        gammaln(counts) - betaln(counts, size) - counts * jnp.log1p(size / means[cells.document, cells.term])
    )
    totals = jax.ops.segment_sum(jnp.where(cells.count > 0, by_cell, 0), cells.document, cells.shape[0])
    totals -= (sizes * jnp.log1p(means / sizes)).sum(1) + gammaln(lengths)
    # An empty document says nothing, so any density will do.
    return jnp.where(cells.lengths > 0, totals, jax.scipy.stats.norm.logpdf(log_scale))
