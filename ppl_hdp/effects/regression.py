"""Least squares with cluster-robust errors, pooled over the chains' versions of the topics."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import stdtr, stdtrit


class Contrasts(NamedTuple):
    """Each is (contrast, topic)."""

    estimates: np.ndarray
    errors: np.ndarray
    degrees_of_freedom: np.ndarray

    def compute_bounds(self, levels: np.ndarray) -> np.ndarray:
        return self.estimates + self.errors * stdtrit(self.degrees_of_freedom, levels[:, None, None])

    def compute_p_values(self) -> np.ndarray:
        # The floor keeps rounding errors from being significant, as where a single topic is always 1.
        return 2 * stdtr(self.degrees_of_freedom, -np.abs(self.estimates) / np.maximum(self.errors, 1e-9))


class Regression:
    """Linear contrasts of the coefficients, with the CR2 errors and degrees of freedom of Bell and McCaffrey.

    Those hold their level with few clusters or small groups. Without `clusters` the errors are HC2.
    """

    def __init__(self, matrix: np.ndarray, contrasts: np.ndarray, clusters: np.ndarray | None) -> None:
        self._basis, triangle = np.linalg.qr(matrix)
        directions = np.linalg.solve(triangle.T, contrasts.T)
        self._weights = self._basis @ directions  # (document, contrast)
        self._adjusted = self._correct_leverage(clusters) @ directions
        rows = np.arange(len(matrix))
        self._summation = sp.csr_matrix((np.ones(len(rows)), (rows if clusters is None else clusters, rows)))
        self._is_clustered = clusters is not None
        self.degrees_of_freedom = np.array(
            list(map(self._compute_freedom, self._adjusted.T, (directions**2).sum(0), strict=True))
        )

    def estimate(self, outcomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(contrast, outcome) estimates and their variances."""
        residuals = outcomes - self._basis @ (self._basis.T @ outcomes)
        if self._is_clustered:
            scores = (self._summation.multiply(column).tocsr() @ residuals for column in self._adjusted.T)
            variances = np.array([(score**2).sum(0) for score in scores])
        else:
            variances = self._adjusted.T**2 @ residuals**2
        return self._weights.T @ outcomes, variances

    def pool(self, versions: Iterable[np.ndarray], chain_count: int) -> Contrasts:
        """Regress the mean of the (document, topic) `versions`, and add the variance between them.

        Versions that differ by noise in each document also give different estimates. The sampling error
        already counts that part, so it is taken out of the variance between them.
        """
        total: np.ndarray | float = 0.0
        fits = []
        for outcomes in versions:
            total = total + outcomes
            fits.append(self.estimate(outcomes))
        estimates, within = self.estimate(np.asarray(total) / len(fits))
        between = np.zeros_like(within)
        if len(fits) > 1:
            own_estimates, own_variances = np.array(fits).swapaxes(0, 1)
            noise = (own_variances.mean(0) - within) * len(fits) / (len(fits) - 1)
            between = np.maximum(own_estimates.var(0, ddof=1) - noise, 0)
        independent_count = chain_count if chain_count > 1 else len(fits)
        return combine_variances(
            estimates, within, self.degrees_of_freedom[:, None], between, independent_count
        )

    def _correct_leverage(self, clusters: np.ndarray | None) -> np.ndarray:
        """(I - H_gg)^(-1/2) Q_g for each cluster g, through the small matrix Q_g' Q_g."""
        basis = self._basis
        if clusters is None:
            return basis * _invert_root(1 - (basis**2).sum(1, keepdims=True))
        corrected = np.empty_like(basis)
        for rows in np.split(np.argsort(clusters, kind="stable"), np.cumsum(np.bincount(clusters))[:-1]):
            left, values, right = np.linalg.svd(basis[rows], full_matrices=False)
            corrected[rows] = left * (values * _invert_root(1 - values**2)) @ right
        return corrected

    def _compute_freedom(self, adjusted: np.ndarray, unit_variance: float) -> float:
        """Satterthwaite's. NaN where clusters without residuals hold over a tenth of `unit_variance`."""
        squares = self._summation @ adjusted**2
        projections = self._summation @ (self._basis * adjusted[:, None])
        norms = (projections**2).sum(1)
        trace = (squares - norms).sum()
        square_trace = (squares * (squares - 2 * norms)).sum() + ((projections.T @ projections) ** 2).sum()
        return trace**2 / square_trace if trace > 0.9 * unit_variance else np.nan


def combine_variances(
    estimates: np.ndarray, within: np.ndarray, freedom: np.ndarray, between: np.ndarray, version_count: int
) -> Contrasts:
    """Rubin's rule, for a sampling variance `within` on `freedom` degrees and independent versions."""
    between = between * (1 + 1 / version_count)
    total = within + between
    share = between / np.maximum(total, 1e-300)
    combined = 1 / ((1 - share) ** 2 / freedom + share**2 / max(version_count - 1, 1))
    return Contrasts(estimates, np.where(np.isnan(combined), np.nan, np.sqrt(total)), combined)


def compute_q_values(p_values: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's, along the last axis. SciPy's is in `scipy.stats`, which imports slowly."""
    order = np.argsort(p_values, axis=-1)
    count = np.isfinite(p_values).sum(-1, keepdims=True)
    scaled = np.take_along_axis(p_values, order, -1) * count / np.arange(1, p_values.shape[-1] + 1)
    q_values = np.empty_like(scaled)
    np.put_along_axis(q_values, order, np.fmin.accumulate(scaled[..., ::-1], axis=-1)[..., ::-1], -1)
    return q_values


def _invert_root(values: np.ndarray) -> np.ndarray:
    """0 where a cluster is fitted exactly, and so has no residual."""
    return np.where(values > 1e-9, 1 / np.sqrt(np.maximum(values, 1e-9)), 0)
