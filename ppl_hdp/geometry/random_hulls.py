"""The growth of random hulls by simulation, for any distribution of points."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl_hdp.checks import validate_integer
from ppl_hdp.geometry.arguments import validate_points
from ppl_hdp.geometry.expected import asymptotic_extreme_points, expected_extreme_points, has_exact_mean
from ppl_hdp.geometry.extreme import extreme_points

if TYPE_CHECKING:
    import pandas as pd

PointSampler = Callable[[np.random.Generator, int], Any]


def simulate_extreme_points(
    num_points: int,
    num_terms: int,
    sampler: PointSampler | None = None,
    *,
    repeats: int = 100,
    seed: int | np.random.Generator | None = None,
) -> np.ndarray:
    """Count the extreme points in each of `repeats` samples of `num_points` points.

    Parameters
    ----------
    num_points : int
        The number of points, n.
    num_terms : int
        The number of terms, J. The simplex has dimension J - 1.
    sampler : callable, optional
        `sampler(rng, n)` returns n points of `num_terms` coordinates. The default is uniform on the simplex.
    repeats : int
        The number of independent samples.
    seed : int, optional
        Makes the result reproducible. By default a random seed is drawn.

    Returns
    -------
    ndarray of int, of shape (repeats,)
    """
    shape = validate_integer("num_points", num_points, 1), validate_integer("num_terms", num_terms, 2)
    rng = np.random.default_rng(seed)
    counts = np.empty(validate_integer("repeats", repeats, 1), dtype=int)
    for repeat in range(repeats):
        points = sampler(rng, num_points) if sampler else rng.dirichlet(np.ones(num_terms), num_points)
        if validate_points("the sampler's result", points).shape != shape:
            raise ValueError(f"the sampler must return points of shape {shape}, not {np.shape(points)}")
        counts[repeat] = len(extreme_points(points))
    return counts


def hull_growth(
    sizes: Iterable[int],
    num_terms: int,
    sampler: PointSampler | None = None,
    *,
    repeats: int = 100,
    seed: int | None = None,
) -> pd.DataFrame:
    """The simulated mean number of extreme points at each sample size, beside the uniform case.

    Parameters
    ----------
    sizes : iterable of int
        The sample sizes.
    num_terms : int
        The number of coordinates of a point.
    sampler : callable, optional
        `sampler(rng, n)` returns n points of `num_terms` coordinates. The default is uniform on the simplex.
    repeats : int
        The number of independent samples.
    seed : int, optional
        Makes the result reproducible. By default a random seed is drawn.

    Returns
    -------
    pandas.DataFrame
        One row a size: `mean`, its `se` and the `sd` of one count; `uniform` (exact up to four terms, else
        simulated) and its `asymptotic` leading term; `ratio` = mean / uniform and `ratio_se`.
    """
    import pandas as pd

    rng = np.random.default_rng(seed)
    root_repeats = np.sqrt(validate_integer("repeats", repeats, 2))
    rows = {}
    for size in sizes:
        counts = simulate_extreme_points(size, num_terms, sampler, repeats=repeats, seed=rng)
        mean = counts.mean()
        se = counts.std(ddof=1) / root_repeats
        if has_exact_mean(size, num_terms):
            uniform = expected_extreme_points(size, num_terms)
            relative_se = se / mean
        elif sampler is None:
            uniform = mean
            relative_se = 0.0
        else:
            baseline = simulate_extreme_points(size, num_terms, repeats=repeats, seed=rng)
            uniform = baseline.mean()
            relative_se = np.hypot(se / mean, baseline.std(ddof=1) / root_repeats / uniform)
        rows[size] = {
            "mean": mean,
            "se": se,
            "sd": se * root_repeats,
            "uniform": uniform,
            "asymptotic": asymptotic_extreme_points(size, num_terms),
            "ratio": mean / uniform,
            "ratio_se": relative_se * mean / uniform,
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("points")


def normal_limit_cdf(count: Any, mean: float, variance: float) -> Any:
    """P(at most `count` extreme points) by the normal limit, with a continuity correction.

    Parameters
    ----------
    count : int or array-like
        Numbers of extreme points.
    mean, variance : float
        The moments of that number.

    Returns
    -------
    float or ndarray
    """
    from scipy.special import ndtr

    if not variance > 0:
        raise ValueError(f"the normal limit needs a positive variance, not {variance}")
    return ndtr((np.floor(count) + 0.5 - mean) / np.sqrt(variance))


def normal_limit_gap(counts: Any) -> float:
    """The largest difference between the distribution function of simulated counts and the normal limit.

    Parameters
    ----------
    counts : array-like of int
        At least two results of `simulate_extreme_points`.

    Returns
    -------
    float
    """
    counts = np.sort(np.ravel(counts))
    if len(counts) < 2:
        raise ValueError("the normal limit needs at least two simulated counts")
    values = np.arange(counts[0] - 1, counts[-1] + 1)
    observed = np.searchsorted(counts, values, side="right") / len(counts)
    return float(np.abs(observed - normal_limit_cdf(values, counts.mean(), counts.var(ddof=1))).max())
