"""Checks of the arguments that the geometric functions share."""

from typing import Any

import numpy as np
import scipy.sparse as sp


def validate_points(name: str, values: Any) -> np.ndarray:
    """`values` as a finite (point, coordinate) array of doubles."""
    try:
        points = np.asarray(values.toarray() if sp.issparse(values) else values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a table of numbers with one point a row: {error}") from None
    if points.ndim != 2 or not points.size:
        raise ValueError(f"{name} must be a table with one point a row, not of shape {points.shape}")
    if not np.isfinite(points).all():
        row, column = np.argwhere(~np.isfinite(points))[0]
        raise ValueError(f"{name} holds {points[row, column]} in row {row}, column {column}")
    return points


def get_rounding_tolerance(values: Any) -> float:
    """The relative difference below which two points count as one, given the precision they came in."""
    dtype = values.dtype if sp.issparse(values) else np.asarray(values).dtype
    return 1e-6 if dtype == np.float32 else 1e-10
