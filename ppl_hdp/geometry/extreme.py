"""Extreme points of a finite set, in any dimension.

Probability vectors often differ only in coordinates like 1e-30, where any test with an absolute tolerance
sees one flat face. So membership is judged relative to the candidate's own coordinates.
"""

from typing import Any

import numpy as np

from ppl_hdp.geometry.arguments import get_rounding_tolerance, validate_points
from ppl_hdp.geometry.hulls import distance_to_hull, find_dependent_rows, solve_nonnegative

_MIN_COORDINATE = 1e-300  # dividing by less would overflow


def extreme_points(points: Any) -> np.ndarray:
    """Find the rows that are no convex combination of the other rows.

    Parameters
    ----------
    points : array-like of shape (point, coordinate)
        One point a row.

    Returns
    -------
    ndarray of int
        Ascending row indices. Of rows that are equal up to rounding, one is listed; of identical rows, the
        first.
    """
    rays = _convert_to_rays(validate_points("points", points))
    tolerance = get_rounding_tolerance(points)
    if len(rays) <= rays.shape[1]:
        # With few points in many dimensions, most take part in no linear relation at all.
        distinct = _find_unique_rows(rays)
        rays = rays[distinct]
        return distinct[_find_irredundant(rays, find_dependent_rows(rays, 100 * tolerance), tolerance)]
    from ppl_hdp.geometry.screening import EXTREME, INSIDE, screen_points

    statuses = screen_points(rays, tolerance)
    kept = np.flatnonzero(statuses != INSIDE)
    if (statuses[kept] == EXTREME).all():
        return kept
    kept = kept[_find_unique_rows(rays[kept])]
    kept = kept[_find_spanning_rays(rays[kept], statuses[kept] == EXTREME, tolerance)]
    return kept[_find_irredundant(rays[kept], np.flatnonzero(statuses[kept] != EXTREME), tolerance)]


def hausdorff_distance(first: Any, second: Any) -> float:
    """The Hausdorff distance between the convex hulls of two sets of points.

    Parameters
    ----------
    first, second : array-like of shape (point, coordinate)
        The two sets, one point a row.

    Returns
    -------
    float
    """
    one, other = (validate_points("each set", points)[extreme_points(points)] for points in (first, second))
    # Distance to a convex set is convex, so a vertex attains its maximum.
    return float(max(distance_to_hull(one, other).max(), distance_to_hull(other, one).max()))


def _find_unique_rows(rays: np.ndarray) -> np.ndarray:
    return np.sort(np.unique(rays.view(f"V{rays.strides[0]}").ravel(), return_index=True)[1])


def _convert_to_rays(points: np.ndarray) -> np.ndarray:
    """Probability vectors whose cone has the same extreme rays as the points have extreme points."""
    if points.min() < 0 or np.abs(points @ np.ones(points.shape[1]) - 1).max() > 1e-6:
        low = points.min(axis=0)
        high = points.max(axis=0)
        varies = high - low > 1e-14 * np.abs(high)
        points = points[:, varies]
        low = low[varies]
        spread = high[varies] - low
        # Only a coordinate that approaches zero has a boundary worth resolving.
        origin = np.where((low >= 0) & (low <= spread), 0, low - spread)
        points = np.column_stack([(points - origin) / spread, np.ones(len(points))])
    rays = np.divide(points, np.einsum("ij->i", points)[:, None], order="C")
    rays[rays < _MIN_COORDINATE] = 0
    return rays


def _find_generators(
    ray: np.ndarray, others: np.ndarray, tolerance: float
) -> tuple[np.ndarray | None, np.ndarray]:
    """The rows of `others` that generate `ray` (None if none do), and a separating direction."""
    support = ray > 0
    usable = np.flatnonzero(~others[:, ~support].any(axis=1))
    direction = np.zeros_like(ray)
    if not len(usable):
        return None, direction
    ratios = others[usable][:, support] / ray[support]
    ratios /= ratios.max(axis=1, keepdims=True)
    coefficients = solve_nonnegative(ratios.T, np.ones(ratios.shape[1]))
    residual = 1 - coefficients @ ratios
    if np.abs(residual).max() <= tolerance:
        return usable[coefficients > 0], direction
    direction[support] = residual / ray[support]
    return None, direction


def _find_spanning_rays(rays: np.ndarray, chosen: np.ndarray, tolerance: float) -> np.ndarray:
    """A small set of rows whose cone holds all rows (after Clarkson), so that each test stays small."""
    chosen[rays.argmax(axis=0)] = chosen[rays.argmin(axis=0)] = True
    frame = rays[chosen]
    pending = rays[~chosen]
    indices = np.flatnonzero(~chosen)
    while len(pending):
        generators, direction = _find_generators(pending[0], frame, tolerance)
        if generators is None:
            resolved = np.arange(len(pending)) == np.argmax(pending @ direction)
            chosen[indices[resolved]] = True
            frame = rays[chosen]
        else:
            resolved = _are_in_simplex(pending, frame[generators], tolerance)
            resolved[0] = True
        pending = pending.compress(~resolved, axis=0)
        indices = indices[~resolved]
    return np.flatnonzero(chosen)


def _are_in_simplex(rays: np.ndarray, vertices: np.ndarray, tolerance: float) -> np.ndarray:
    """Which rays the vertices certainly generate. A false negative costs only one more test."""
    scale = np.maximum(vertices.max(axis=0), 1e-100)
    inverse = np.linalg.pinv(vertices / scale) / scale[:, None]
    reconstructed = np.maximum(rays @ inverse, 0) @ vertices
    return (np.abs(reconstructed - rays) <= tolerance * rays).all(axis=1)


def _find_irredundant(rays: np.ndarray, undecided: np.ndarray, tolerance: float) -> np.ndarray:
    """Drop redundant rays one at a time, so that one of two near duplicates is kept."""
    is_irredundant = np.ones(len(rays), dtype=bool)
    if len(undecided):
        undecided = undecided[~_is_unique_column_maximum(rays, tolerance)[undecided]]
    for index in undecided[::-1]:
        is_irredundant[index] = False
        is_irredundant[index] = _find_generators(rays[index], rays[is_irredundant], tolerance)[0] is None
    return is_irredundant


def _is_unique_column_maximum(rays: np.ndarray, tolerance: float) -> np.ndarray:
    is_maximum = rays >= rays.max(axis=0) * (1 - 100 * tolerance)
    return is_maximum[:, is_maximum.sum(axis=0) == 1].any(axis=1)
