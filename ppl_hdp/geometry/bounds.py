"""Two constants of the theory: finite exchangeability, and the contraction of the DP posterior."""

import math
from typing import Any

import numpy as np

from ppl_hdp.checks import validate_integer


def exchangeability_bound(length: int, observed: int) -> float:
    """How far `observed` of `length` exchangeable variables can be from a mixture of i.i.d. ones.

    The distance is the largest difference in the probability of an event. The bound (Diaconis and
    Freedman) is the chance of a repeat among `observed` draws from `length` items.

    Parameters
    ----------
    length : int
        The length of the exchangeable sequence.
    observed : int
        The number of its variables that are observed, at most `length`.

    Returns
    -------
    float
    """
    length = validate_integer("length", length, 1)
    observed = validate_integer("observed", observed, 1)
    if observed > length:
        raise ValueError(f"observed ({observed}) cannot exceed the length of the sequence ({length})")
    if observed * (observed - 1) > 80 * length:  # no repeat has a chance below exp(-40)
        return 1.0
    return abs(math.expm1(np.log1p(-np.arange(observed) / length).sum()))


def contraction_constant(weights: Any, of: str = "draw") -> float:
    """The limit of sqrt(k) times the expected total variation from `weights`, after k observed labels.

    Parameters
    ----------
    weights : array-like of shape (vertex,)
        The true Choquet measure; sums to 1.
    of : {"draw", "mean"}
        Whether the distance is that of a posterior draw or of the posterior mean.

    Returns
    -------
    float
    """
    measure = np.asarray(weights, dtype=float)
    if measure.ndim != 1 or not (measure >= 0).all() or not math.isclose(measure.sum(), 1, abs_tol=1e-6):
        raise ValueError("weights must be one vector of probabilities that sum to 1")
    if of not in ("draw", "mean"):
        raise ValueError(f"of must be 'draw' or 'mean', not {of!r}")
    summed_deviations = np.sqrt(measure * np.maximum(1 - measure, 0)).sum()
    return float(summed_deviations / math.sqrt(math.pi if of == "draw" else 2 * math.pi))
