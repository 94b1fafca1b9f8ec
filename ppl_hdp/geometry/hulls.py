"""A point against a convex hull: its distance, its nearest mixture and its Choquet measure."""

from typing import Any

import numpy as np

from ppl_hdp.data.options import format_names
from ppl_hdp.geometry.arguments import get_rounding_tolerance, validate_points


def nearest_in_hull(point: Any, vertices: Any) -> tuple[np.ndarray, Any]:
    """Project a point on the convex hull of `vertices`.

    Parameters
    ----------
    point : array-like of shape (coordinate,) or (point, coordinate)
        One point, or one a row.
    vertices : array-like of shape (vertex, coordinate)
        One vertex a row.

    Returns
    -------
    weights : ndarray of shape (vertex,) or (point, vertex)
        The convex weights of the nearest mixture.
    distance : float or ndarray of shape (point,)
        Its Euclidean distance from the point.
    """
    vertex_rows = validate_points("vertices", vertices)
    points = validate_points("point", np.atleast_2d(point))
    if points.shape[1] != vertex_rows.shape[1]:
        raise ValueError(
            f"the point has {points.shape[1]} coordinates and the vertices {vertex_rows.shape[1]}"
        )
    points = points - vertex_rows[0]
    vertex_rows = vertex_rows - vertex_rows[0]
    reduced_points = points
    reduced_vertices = vertex_rows
    if len(vertex_rows) < vertex_rows.shape[1]:  # only the part within the vertices' span decides the weights
        basis, triangle = np.linalg.qr(vertex_rows.T)
        reduced_points = points @ basis
        reduced_vertices = triangle.T
    weights = _solve_affine_weights(reduced_points, reduced_vertices)
    for row in np.flatnonzero(~(weights >= 0).all(axis=1)):
        weights[row] = find_nearest_mixture(reduced_vertices - reduced_points[row])
    points -= weights @ vertex_rows
    distances = np.sqrt(np.einsum("ij,ij->i", points, points))
    return (weights[0], float(distances[0])) if np.ndim(point) == 1 else (weights, distances)


def distance_to_hull(point: Any, vertices: Any) -> Any:
    """The Euclidean distance from a point, or from each row of a table, to the hull of `vertices`.

    Parameters
    ----------
    point : array-like of shape (coordinate,) or (point, coordinate)
        One point, or one a row.
    vertices : array-like of shape (vertex, coordinate)
        One vertex a row.

    Returns
    -------
    float or ndarray of shape (point,)
    """
    return nearest_in_hull(point, vertices)[1]


def choquet_measure(point: Any, vertices: Any, tolerance: float = 1e-6) -> np.ndarray:
    """The unique weights on `vertices` whose mixture is `point`.

    Affinely dependent vertices and points outside their hull raise ValueError.

    Parameters
    ----------
    point : array-like of shape (coordinate,) or (point, coordinate)
        One point, or one a row.
    vertices : array-like of shape (vertex, coordinate)
        One vertex a row.
    tolerance : float
        The largest accepted distance from the hull, relative to the vertices' largest coordinate.

    Returns
    -------
    ndarray of shape (vertex,) or (point, vertex)
    """
    dependent = dependent_vertices(vertices)
    if len(dependent):
        raise ValueError(
            f"the Choquet measure is not unique: vertices {format_names(dependent)} are affinely dependent"
        )
    weights, distance = nearest_in_hull(point, vertices)
    if np.max(distance) > tolerance * np.abs(validate_points("vertices", vertices)).max():
        description = f"point {np.argmax(distance)}" if np.ndim(distance) else "the point"
        raise ValueError(
            f"{description} lies {np.max(distance):.3g} outside the hull of the vertices; "
            "nearest_in_hull gives the weights of the closest mixture"
        )
    return weights


def dependent_vertices(vertices: Any) -> np.ndarray:
    """The rows that take part in an affine relation. The Choquet measure is unique when there are none.

    Parameters
    ----------
    vertices : array-like of shape (vertex, coordinate)
        One vertex a row.

    Returns
    -------
    ndarray of int
        Row indices.
    """
    points = validate_points("vertices", vertices)
    lifted = np.column_stack([points - points.mean(axis=0), np.full(len(points), np.abs(points).max() or 1)])
    return find_dependent_rows(lifted, get_rounding_tolerance(vertices))


def find_dependent_rows(rows: np.ndarray, tolerance: float) -> np.ndarray:
    """The rows that take part in a linear relation, up to a relative `tolerance`."""
    if len(rows) <= rows.shape[1]:
        eigenvalues = np.linalg.eigvalsh(rows @ rows.T)
        if eigenvalues[0] > max(tolerance**2, 1e-11) * eigenvalues[-1]:  # clear even at half the precision
            return np.empty(0, dtype=int)
        rows = np.transpose(np.linalg.qr(rows.T, mode="r"))
    left, singular, _ = np.linalg.svd(rows, full_matrices=False)
    basis = left[:, singular > tolerance * singular[0]]
    # A row outside every relation has leverage 1.
    return np.flatnonzero(1 - (basis**2).sum(axis=1) > max(1e-13, (100 * tolerance) ** 2))


def _solve_affine_weights(points: np.ndarray, vertex_rows: np.ndarray) -> np.ndarray:
    """Of the nearest points in the span of the vertices, whose first is 0. NaN unless unique."""
    if 1 < len(vertex_rows) <= vertex_rows.shape[1] + 1:
        left, singular, right = np.linalg.svd(vertex_rows[1:], full_matrices=False)
        if singular[-1] > 1e-6 * singular[0]:
            others = points @ (right.T / singular @ left.T)
            return np.column_stack([1 - others @ np.ones(len(others.T)), others])
    return np.full((len(points), len(vertex_rows)), np.nan)


def find_nearest_mixture(offsets: np.ndarray) -> np.ndarray:
    """The convex weights that bring the rows of `offsets` closest to zero.

    Least squares on |c @ offsets|^2 + (sum(c) - 1)^2 is solved by a multiple of those weights.
    """
    system = np.vstack([offsets.T / (np.abs(offsets).max() or 1), np.ones(len(offsets))])
    coefficients = solve_nonnegative(system, np.eye(1, len(system), len(system) - 1)[0])
    return coefficients / coefficients.sum()


def solve_nonnegative(matrix: np.ndarray, target: np.ndarray) -> np.ndarray:
    from scipy.optimize import nnls

    return nnls(matrix, target, maxiter=100 * max(matrix.shape))[0]
