"""The non-zero cells of a (document, term) table of counts, and binomial thinning of their tokens."""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp


class CellList(NamedTuple):
    """Coordinate arrays in the matrix's own order. Numba kernels take it as it is."""

    document: np.ndarray  # int32
    term: np.ndarray  # int32
    count: np.ndarray  # type: ignore[assignment]  # int64
    shape: tuple[int, int]

    @classmethod
    def from_matrix(cls, counts: sp.spmatrix) -> Self:
        cells = sp.coo_matrix(counts)
        return cls(
            cells.row.astype(np.int32), cells.col.astype(np.int32), cells.data.astype(np.int64), cells.shape
        )


def thin_counts(rng: np.random.Generator, counts: sp.csr_matrix, rate: float | np.ndarray) -> sp.csr_matrix:
    """Keep each token with probability `rate`: one number, or one a document. The rest is the difference."""
    thinned = counts.copy()
    thinned.data[:] = rng.binomial(
        counts.data, np.repeat(rate, np.diff(counts.indptr)) if np.ndim(rate) else rate
    )
    thinned.eliminate_zeros()
    return thinned
