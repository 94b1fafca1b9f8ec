"""Principal components of a few points in many dimensions."""

from typing import Any, NamedTuple

import numpy as np

from ppl_hdp.checks import validate_integer
from ppl_hdp.geometry.arguments import validate_points


class Projection(NamedTuple):
    scores: np.ndarray  # (point, kept direction)
    explained: np.ndarray  # each direction's share of the variance, kept or not


def principal_components(points: Any, dims: int) -> Projection:
    """The points in their leading `dims` directions, or in fewer if they span fewer.

    Parameters
    ----------
    points : array-like of shape (point, coordinate)
        One point a row.
    dims : int
        The maximum number of directions to keep.

    Returns
    -------
    Projection
        `scores` (point, kept direction), and the fraction of the variance `explained` by every direction.
    """
    rows = validate_points("points", points)
    centred = rows - np.full(len(rows), 1 / len(rows)) @ rows
    is_wide = len(rows) < rows.shape[1]
    variances, vectors = np.linalg.eigh(centred @ centred.T if is_wide else centred.T @ centred)
    variances = np.maximum(variances[::-1], 0)
    vectors = vectors[:, ::-1]
    # Directions of rounding noise would make every point extreme.
    rank = max(1, int((variances > 1e-12 * max(rows.max() ** 2, rows.min() ** 2, variances[0])).sum()))
    axes = vectors[:, : min(validate_integer("dims", dims, 1), rank)]
    if is_wide:  # scores that are an exact linear map of the points keep mixtures inside the hull
        axes = np.linalg.qr((axes.T @ centred).T)[0]
    return Projection(centred @ axes, variances[:rank] / (variances[:rank].sum() or 1))
