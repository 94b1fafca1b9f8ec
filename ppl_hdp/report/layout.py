"""Coordinates of topics on the map, and of documents and components in a projection of the simplex."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ppl_hdp.numerics.sparse import compute_row_sums

_MAX_DOCUMENTS = 2000
_DIRECTION_DOCUMENTS = 50
_TRIANGLE = np.array([[0, 0], [1, 0], [0.5, np.sqrt(3) / 2]])
_STEPS = 400
_LABEL_SHAPE = np.array([1.1, 1.0])  # a disc with its label is wider than it is tall


def project_simplex(components: pd.DataFrame, counts: sp.csr_matrix, documents: pd.Index) -> pd.DataFrame:
    """`x` and `y` of each "component", each "document" (its frequencies) and, if few, each "term".

    Up to three terms are drawn as they are. More are projected on the components' two main directions.
    """
    lengths = compute_row_sums(counts, float)
    rows = np.flatnonzero(lengths)
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MAX_DOCUMENTS)).astype(int)]
    frequencies = sp.diags(1 / lengths[rows]) @ counts[rows]
    vertices = components.to_numpy()
    has_few_terms = vertices.shape[1] <= 3
    axes = (
        _TRIANGLE[: vertices.shape[1]]
        if has_few_terms
        else _compute_principal_directions(vertices, frequencies)
    )
    parts = {
        "document": (documents[rows], frequencies @ axes),
        "component": (components.index, vertices @ axes),
    }
    if has_few_terms:
        parts["term"] = components.columns, axes
    tables = [
        pd.DataFrame({"kind": kind, "label": labels.astype(str), "x": points[:, 0], "y": points[:, 1]})
        for kind, (labels, points) in parts.items()
    ]
    return pd.concat(tables, ignore_index=True)


def _compute_principal_directions(vertices: np.ndarray, frequencies: sp.csr_matrix) -> np.ndarray:
    """(term, 2). Terms are scaled by their sampling noise, which keeps the commonest from deciding alone."""
    centroid = vertices.mean(axis=0)
    scale = 1 / np.sqrt(centroid + centroid.mean())
    deviations = vertices - centroid
    if len(vertices) < 3:  # the documents supply the missing directions
        deviations = np.vstack([deviations, 1e-3 * (frequencies[:_DIRECTION_DOCUMENTS].toarray() - centroid)])
    return (np.linalg.svd(deviations * scale, full_matrices=False)[2][:2] * scale).T


def compute_map_layout(distances: pd.DataFrame) -> pd.DataFrame:
    """Coordinates x and y within [-1, 1] that keep near neighbours near, with space for labels.

    Nearly all pairs of topics are about equally far apart, which classical scaling draws as one clump with
    a few outliers. So this is t-SNE on the ranks of the distances, followed by a push that ends overlaps.
    """
    size = len(distances)
    if size < 3:
        points = np.column_stack([np.arange(size) - (size - 1) / 2, np.zeros(size)])
    else:
        ranks = distances.rank(axis=1).to_numpy()
        points = _separate_points(_run_tsne((1 - np.eye(size)) * (ranks**-2.0 + ranks.T**-2.0)))
    return pd.DataFrame(points, index=distances.index, columns=["x", "y"])


def _run_tsne(affinities: np.ndarray) -> np.ndarray:
    size = len(affinities)
    target = affinities / affinities.sum()
    points = 1e-2 * np.random.default_rng(0).normal(size=(size, 2))
    velocity = np.zeros_like(points)
    for step in range(_STEPS):
        differences = points[:, None] - points
        similarities = (1 - np.eye(size)) / (1 + (differences**2).sum(axis=-1))
        exaggeration = 2 if step < _STEPS / 4 else 1
        forces = (exaggeration * target - similarities / similarities.sum()) * similarities
        velocity = 0.8 * velocity - size / 2 * (forces[..., None] * differences).sum(axis=1)
        points += velocity
    return points


def _separate_points(points: np.ndarray) -> np.ndarray:
    # min_distance grows slowly, so that clusters expand without mixing.
    for min_distance in np.linspace(0, min(0.5, 1.4 / np.sqrt(len(points))), _STEPS // 2):
        differences = (points[:, None] - points) / _LABEL_SHAPE
        lengths = np.maximum(np.linalg.norm(differences, axis=-1, keepdims=True), 1e-12)
        points = points + 0.3 * _LABEL_SHAPE * (
            differences / lengths * np.maximum(min_distance - lengths, 0)
        ).sum(axis=1)
        low = points.min(axis=0)
        high = points.max(axis=0)
        points = (2 * points - low - high) / np.maximum(high - low, 1e-12)
    return points


def compute_tree_layout(linkage: np.ndarray) -> pd.DataFrame:
    """The `parent`, `distance` and `position` of each leaf, then of each merge of a SciPy linkage matrix."""
    from scipy.cluster.hierarchy import leaves_list

    leaf_count = len(linkage) + 1
    positions = np.zeros(leaf_count + len(linkage))
    parents = np.full(len(positions), np.nan)
    if len(linkage):
        positions[leaves_list(linkage)] = np.arange(leaf_count)
    for node, children in enumerate(linkage[:, :2].astype(int), leaf_count):
        parents[children] = node
        positions[node] = positions[children].mean()
    # Topics are all far apart, so leaves at 0 would leave the merges little space.
    merges = linkage[:, 2] if len(linkage) else np.zeros(1)
    leaf_distance = max(0, merges.min() - max(0.02, 0.2 * np.ptp(merges)))
    distances = np.append(np.full(leaf_count, leaf_distance), linkage[:, 2])
    return pd.DataFrame({"parent": parents, "distance": distances, "position": positions}).rename_axis("node")
