"""Marginal sums of sparse matrices, and the indicator matrices that sum by group."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike


def compute_row_sums(matrix: sp.spmatrix, dtype: DTypeLike | None = None) -> np.ndarray:
    return np.asarray(matrix.sum(axis=1, dtype=dtype)).ravel()


def compute_column_sums(matrix: sp.spmatrix, dtype: DTypeLike | None = None) -> np.ndarray:
    return np.asarray(matrix.sum(axis=0, dtype=dtype)).ravel()


def build_indicators(clusters: np.ndarray, size: int) -> sp.csr_matrix:
    """The 0/1 (cluster, item) matrix."""
    return sp.csr_matrix(
        (np.ones(len(clusters)), (clusters, np.arange(len(clusters)))), (size, len(clusters))
    )
