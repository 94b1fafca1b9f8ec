"""Starting points: a simplex fitted by least squares to the leading principal components."""

import numpy as np

from ppl_hdp.inference.genotypes.likelihood import Ancestry, Likelihood
from ppl_hdp.inference.genotypes.quadratic import maximize_on_simplex

_OVERSAMPLING = 8
_KRYLOV_DEPTH = 8
_LEAST_SQUARES_ITERATIONS = 20
_MIN_FREQUENCY = 1e-3


class SpectralInitializer:
    """The singular vectors of the standardized residuals, from which a start of any size is cheap.

    A residual is a count less its expectation under the pooled frequencies, so a missing call has none.
    """

    def __init__(self, likelihood: Likelihood, max_components: int, rng: np.random.Generator) -> None:
        genotypes = likelihood.genotypes
        self.likelihood = likelihood
        self.rng = rng
        self.pooled = likelihood.pooled_frequencies
        mean_copies = (genotypes.sum_within_loci(genotypes.term_totals) + 1) / genotypes.sample_count
        self.deviations = np.sqrt(self.pooled * mean_copies, dtype=np.float32)
        self._null_model = Ancestry(np.ones((genotypes.sample_count, 1)), self.pooled[None])
        self.scores = self._find_singular_vectors(max_components - 1)  # (sample, rank), orthonormal
        self.loadings = self._multiply_transposed(self.scores)  # (rank, term)

    def build_start(self, size: int) -> Ancestry:
        """Alternating least squares, from the most extreme samples as the components."""
        scores = self.scores[:, : size - 1]
        loadings = self.loadings[: size - 1]
        to_frequency = self.pooled / self.deviations
        points = np.column_stack([np.full(len(scores), len(scores) ** -0.5), scores])
        coordinates = scores[_select_extreme_rows(points, size)]
        proportions = self.rng.dirichlet(np.full(size, 100.0), len(scores))  # breaks ties between duplicates
        for _ in range(_LEAST_SQUARES_ITERATIONS):
            frequencies = self.pooled + coordinates.astype(np.float32) @ loadings * to_frequency
            frequencies = self.likelihood.genotypes.normalize(np.maximum(frequencies, _MIN_FREQUENCY))
            offsets = (frequencies - self.pooled) / to_frequency
            project_on_simplex(scores @ (loadings @ offsets.T), offsets @ offsets.T, proportions)
            coordinates = np.linalg.lstsq(proportions, scores, rcond=1e-6)[0]
        return Ancestry(proportions, frequencies)

    def _find_singular_vectors(self, rank: int) -> np.ndarray:
        """By block Krylov iteration, which separates close singular values in a few passes over the data."""
        sample_count = self.likelihood.genotypes.sample_count
        block = self.rng.standard_normal((sample_count, rank + _OVERSAMPLING))
        basis = images = np.zeros((sample_count, 0))
        for _ in range(_KRYLOV_DEPTH if rank else 0):
            block = np.linalg.qr(np.hstack([basis, block]))[0][:, basis.shape[1] :]
            basis = np.hstack([basis, block])
            block = self._multiply(self._multiply_transposed(block))
            images = np.hstack([images, block])
        return basis @ np.linalg.eigh(basis.T @ images)[1][:, ::-1][:, :rank]

    def _multiply_transposed(self, vectors: np.ndarray) -> np.ndarray:
        """(column, term): the standardized residuals times (sample, column) vectors."""
        by_row = self.likelihood.contract(self._null_model, None, vectors, vectors.shape[1]).by_row
        sums = self.pooled * self.likelihood.sum_by_term(by_row)
        return (sums - self.pooled * self.likelihood.genotypes.sum_within_loci(sums)) / self.deviations

    def _multiply(self, vectors: np.ndarray) -> np.ndarray:
        """(sample, column): the standardized residuals times (column, term) vectors."""
        weighted = vectors * (self.pooled / self.deviations)
        centered = weighted - self.pooled * self.likelihood.genotypes.sum_within_loci(weighted)
        features = self.likelihood.gather_rows(centered)
        return self.likelihood.contract(self._null_model, features, None, len(vectors)).by_sample


def project_on_simplex(inner_products: np.ndarray, gram: np.ndarray, proportions: np.ndarray) -> None:
    """Move `proportions` to the mixtures nearest to targets that have these products with the vertices."""
    hessian = gram[np.tril_indices(len(gram))]
    hessians = np.broadcast_to(hessian, (len(proportions), len(hessian)))
    maximize_on_simplex(np.hstack([inner_products - proportions @ gram, hessians]), proportions)


def _select_extreme_rows(points: np.ndarray, count: int) -> list[int]:
    """Successive projection: each row is the farthest from the span of those before it."""
    rows = []
    for _ in range(count):
        norms = np.einsum("ij,ij->i", points, points)
        rows.append(int(norms.argmax()))
        points = points - np.outer(points @ points[rows[-1]], points[rows[-1]] / (norms.max() + 1e-12))
    return rows
