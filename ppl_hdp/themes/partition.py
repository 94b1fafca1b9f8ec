"""A partition of the documents by their counts alone, so that every seed starts its themes alike."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ppl_hdp.inference.em.initialization import compute_leading_scores
from ppl_hdp.numerics.sparse import compute_column_sums, compute_row_sums

_DIMENSIONS = 50
_LLOYD_STEPS = 8
_MIN_INERTIA_SHARE = 0.95


class Partition(NamedTuple):
    points: np.ndarray  # (document, dimension), of unit length, so that outliers claim no cluster
    weights: np.ndarray  # (document,)
    clusters: np.ndarray  # (document,)
    cluster_count: int


def partition_documents(counts: sp.csr_matrix, cluster_count: int, may_reduce: bool = False) -> Partition:
    """Split the most spread-out cluster again and again, with k-means steps between splits.

    The larger half keeps its number, so a number means about the same cluster at every `cluster_count`.
    With `may_reduce`, there are fewer clusters if the documents differ in fewer dimensions.
    """
    scores = _embed_documents(counts, max(_DIMENSIONS, cluster_count))
    if may_reduce:
        cluster_count = min(cluster_count, _count_dimensions(scores) + 1)
    points = (scores / np.maximum(np.linalg.norm(scores, axis=1, keepdims=True), 1e-30)).astype(np.float32)
    weights = np.sqrt(compute_row_sums(counts, np.float32))
    clusters = np.zeros(len(points), int)
    for new_cluster in range(1, cluster_count):
        members = [np.flatnonzero(clusters == cluster) for cluster in range(new_cluster)]
        splits = [_find_split(points[rows], weights[rows]) for rows in members]
        best = int(np.argmax([gain for gain, _ in splits]))
        clusters[members[best][splits[best][1]]] = new_cluster
        clusters = run_k_means(points, weights, compute_centroids(points, weights, clusters, new_cluster + 1))
    return Partition(points, weights, clusters, cluster_count)


def compute_centroids(points: np.ndarray, weights: np.ndarray, clusters: np.ndarray, size: int) -> np.ndarray:
    """An empty cluster's is NaN."""
    membership = sp.csc_matrix((weights, clusters, np.arange(len(weights) + 1)), (size, len(weights)))
    with np.errstate(invalid="ignore"):
        return membership @ points / np.bincount(clusters, weights, size).astype(points.dtype)[:, None]


def find_nearest(points: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    squares = np.nan_to_num((centroids**2).sum(1), nan=np.inf)
    return (squares - 2 * points @ np.nan_to_num(centroids).T).argmin(1)


def run_k_means(points: np.ndarray, weights: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    clusters = find_nearest(points, centroids)
    for _ in range(_LLOYD_STEPS):
        clusters = find_nearest(points, compute_centroids(points, weights, clusters, len(centroids)))
    return clusters


def _embed_documents(counts: sp.csr_matrix, dimensions: int) -> np.ndarray:
    """Scores in a correspondence analysis of the counts' square roots, which damp repeated terms."""
    roots = counts.astype(np.float32).sqrt()
    row_scale, column_scale = (
        sp.diags(1 / np.sqrt(sums + sums.mean() * smoothing))
        for sums, smoothing in ((compute_row_sums(roots), 0.25), (compute_column_sums(roots), 0.5))
    )
    scaled = (row_scale @ roots @ column_scale).tocsr()
    scores = compute_leading_scores(scaled, dimensions + 1, np.random.default_rng(0))[:, 1:]
    return np.pad(scores, ((0, 0), (0, scores.shape[1] == 0)))


def _count_dimensions(scores: np.ndarray) -> int:
    """How many hold nearly all the inertia above that of the last one, which stands for noise."""
    inertias = (scores**2).sum(0)
    excess = np.cumsum(inertias - inertias[-1])
    return int(np.searchsorted(excess, _MIN_INERTIA_SHARE * excess[-1])) + 1


def _find_split(points: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The best cut across the principal axis: its gain in sum of squares, and the lighter side's indices."""
    if len(points) < 2:
        return -1.0, np.arange(0)
    centred = points - weights @ points / weights.sum()
    positions = centred @ np.linalg.eigh(centred.T * weights @ centred)[1][:, -1]
    order = np.argsort(positions, kind="stable")
    below = np.cumsum(weights[order], dtype=float)
    total = below[-1]
    below = below[:-1]
    gains = np.cumsum((weights * positions)[order])[:-1] ** 2 * (1 / below + 1 / (total - below))
    cut = int(gains.argmax())
    return gains[cut], order[: cut + 1] if 2 * below[cut] < total else order[cut + 1 :]
