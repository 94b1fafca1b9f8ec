"""EM initialization at the anchor documents that successive projection selects."""

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.em.optimizer import Factors
from ppl_hdp.numerics.sparse import compute_column_sums, compute_row_sums

_OVERSAMPLING = 10
_POWER_STEPS = 3


class SuccessiveProjectionInitializer:
    """Initial factors of any size up to `max_components`, from one correspondence analysis of the counts."""

    def __init__(self, counts: sp.csr_matrix, max_components: int, rng: np.random.Generator) -> None:
        self.counts = counts.astype(np.float32)
        self.rng = rng
        self.lengths = compute_row_sums(self.counts)
        totals = compute_column_sums(self.counts)
        self.average = totals / totals.sum()
        # The added means stop a short document or a rare term from dominating a direction.
        self.row_scale = 1 / np.sqrt(self.lengths + self.lengths.mean() / 2)
        scaled = sp.diags(self.row_scale) @ self.counts @ sp.diags(1 / np.sqrt(totals + totals.mean() / 2))
        self.scores = compute_leading_scores(scaled.tocsr(), max_components, rng)

    def start(self, size: int) -> Factors:
        points = self.scores[:, :size] / (self.row_scale * np.maximum(self.lengths, 1))[:, None]
        reliability = self.lengths * self.row_scale**2
        residuals = points * reliability[:, None]
        anchors = []
        for _ in range(size):
            anchors.append(int(np.einsum("ij,ij->i", residuals, residuals).argmax()))
            pivot = residuals[anchors[-1]]
            residuals = residuals - np.outer(residuals @ pivot, pivot / (pivot @ pivot + 1e-30))
        weights = np.maximum(points @ np.linalg.pinv(points[anchors], 1e-5), 0) + 0.01 / size
        weights *= self.rng.uniform(0.9, 1.1, weights.shape)  # EM never separates two equal components
        weights /= weights.sum(axis=1, keepdims=True)
        # Squaring favours each anchor's neighbourhood.
        components = (self.counts.T @ weights**2).T + self.average
        return Factors(weights, components / components.sum(axis=1, keepdims=True))


def compute_leading_scores(
    matrix: sp.csr_matrix, max_components: int, rng: np.random.Generator
) -> np.ndarray:
    """U S of the leading singular triples, by subspace iteration.

    scikit-learn's `randomized_svd` would change seeded fits, and importing it takes longer than a small fit.
    """
    subspace_size = min(max_components + _OVERSAMPLING, *matrix.shape)
    basis = rng.standard_normal((matrix.shape[0], subspace_size), dtype=np.float32)
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(matrix @ (matrix.T @ basis))[0]
    reduced = (matrix.T @ basis).astype(float)
    eigenvalues, rotation = np.linalg.eigh(reduced.T @ reduced)
    return (basis @ rotation * np.sqrt(np.maximum(eigenvalues, 0)))[:, ::-1][:, :max_components]
