"""The number of extreme points among n uniform points of the simplex on J terms, by formula."""

import math

import numpy as np

from ppl_hdp.checks import validate_integer

_LOG_STEP = 0.5  # the trapezoid rule converges geometrically on these smooth integrands


def has_exact_mean(num_points: int, num_terms: int) -> bool:
    return num_terms <= 4 or num_points <= num_terms


def expected_extreme_points(num_points: int, num_terms: int) -> float:
    """The exact mean, which is known for up to four terms.

    Parameters
    ----------
    num_points : int
        The number of points, n.
    num_terms : int
        The number of terms, J. The simplex has dimension J - 1.

    Returns
    -------
    float
    """
    num_points, num_terms = _validate_sizes(num_points, num_terms)
    if not has_exact_mean(num_points, num_terms):
        raise ValueError(
            f"no exact mean is known for {num_terms} terms; use hull_growth or asymptotic_extreme_points"
        )
    if num_points <= num_terms or num_terms == 2:
        return float(min(num_points, num_terms))
    if num_terms == 3:
        return 2 * _compute_harmonic_sums(num_points - 1)[0]
    return 2 + _compute_expected_facets(num_points) / 2  # Euler's relation for triangular facets


def extreme_points_variance(num_points: int, num_terms: int = 3) -> float:
    """The exact variance, which is known for up to three terms.

    Parameters
    ----------
    num_points : int
        The number of points, n.
    num_terms : int
        The number of terms, J. The simplex has dimension J - 1.

    Returns
    -------
    float
    """
    num_points, num_terms = _validate_sizes(num_points, num_terms)
    if num_points <= num_terms or num_terms == 2:
        return 0.0
    if num_terms > 3:
        raise ValueError(f"no exact variance is known for {num_terms} terms; use simulate_extreme_points")
    inverses, inverse_squares = _compute_harmonic_sums(num_points - 1)
    return 10 / 9 * inverses - 4 / 3 * inverse_squares


def asymptotic_extreme_points(num_points: int, num_terms: int) -> float:
    """The leading term (J - 1) / J^(J - 3) (log n)^(J - 2) of the mean. It is far too low at usable n.

    Parameters
    ----------
    num_points : int
        The number of points, n.
    num_terms : int
        The number of terms, J. The simplex has dimension J - 1.

    Returns
    -------
    float
    """
    num_points, num_terms = _validate_sizes(num_points, num_terms)
    return (num_terms - 1) * num_terms * (math.log(num_points) / num_terms) ** (num_terms - 2)


def _validate_sizes(num_points: int, num_terms: int) -> tuple[int, int]:
    return validate_integer("num_points", num_points, 1), validate_integer("num_terms", num_terms, 2)


def _compute_harmonic_sums(count: int) -> tuple[float, float]:
    """The sums of 1/i and of 1/i^2 up to `count`."""
    from scipy.special import digamma, polygamma

    return float(digamma(count + 1.0) + np.euler_gamma), float(math.pi**2 / 6 - polygamma(1, count + 1.0))


def _compute_expected_facets(num_points: int) -> float:
    """Three points span a facet when all others lie on one side of their plane.

    The plane a . x = 0 through three uniform points has density proportional to the fourth power of the
    density of a . x at 0, times the mean share of its section that a random triangle covers.
    """
    log_range = math.log(num_points) + 14
    cuts = [_tabulate_vertex_cuts(log_range), _tabulate_edge_cuts(log_range)]
    volume, mass = (np.concatenate(parts) for parts in zip(*cuts, strict=True))
    volume = volume.clip(1e-300, 1 - 1e-16)
    one_sided = np.exp((num_points - 3) * np.log(volume)) + np.exp((num_points - 3) * np.log1p(-volume))
    return math.comb(num_points, 3) * float(mass @ one_sided / mass.sum())


def _tabulate_vertex_cuts(log_range: float) -> tuple[np.ndarray, np.ndarray]:
    """Volumes cut off by planes that separate one vertex from three, and their unnormalised weights."""
    step = _LOG_STEP / 4
    odds = np.exp(np.arange(-log_range, log_range, step))
    volume = odds / (1 + odds)  # a product of the three edge fractions, each uniform
    density = 4 * 3**4 / 12 * volume**2 * np.log(volume) ** 2 / 2
    return volume, density * volume / (1 + odds) * step


def _tabulate_edge_cuts(log_range: float) -> tuple[np.ndarray, np.ndarray]:
    """The same for planes a = (-1, -q, r, s), which separate two vertices from two."""
    grid = np.exp(np.arange(-log_range, log_range, _LOG_STEP))
    q, r, s = np.ix_(grid, grid, grid)
    edges = (1 + r) * (1 + s) * (q + r) * (q + s)
    volume = (q * q + q * (1 + q) * (r + s) + r * s * (1 + q + q * q)) / edges
    section = 3 * (q * (r + s) + r * s * (1 + q)) / edges
    # The section is a quadrilateral; its diagonals cut each other at these fractions.
    total = 1 + 1 / q + 1 / r + 1 / s
    first = (1 + 1 / r) / total
    second = (1 + 1 / s) / total
    triangle = 1 / 12 - first * (1 - first) * second * (1 - second) / 9
    return volume.ravel(), (3 * section**4 * triangle * q * r * s * _LOG_STEP**3).ravel()
