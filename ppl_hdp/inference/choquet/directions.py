"""Conjugate directions along which one document's weights are sampled almost independently.

The weights are masses g / sum(g), of density prod(g_m^(a_m - 1) exp(-g_m)) prod(p_v^n_v) with p = g F. One
vector of `values` holds p for the document's cells and then g, so a direction is a vector of slopes over it.

Direction m raises g_m and lowers the earlier *free* masses, those far from zero, to minimise the change in p.
That is Gram-Schmidt under the posterior's curvature, so correlated or even dependent vertices mix at any
document length. Masses near zero are never lowered, since the boundary would restrict the step.
"""

import math

import numpy as np

from ppl_hdp.inference.choquet.sums import add_multiple, compute_weighted_product
from ppl_hdp.numerics.compiled import compile_cached, compile_internal

_MIN_FREE_DISTANCE = 4.0  # the squared distance from zero, in conditional standard deviations
_EM_STEPS = 10
_NEWTON_ROUNDS = 60


@compile_cached
def compute_conjugate_directions(
    likelihoods: np.ndarray, counts: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int, np.ndarray, np.ndarray]:
    """The directions at the mode of log g, for (vertex, cell) `likelihoods`.

    Returns the order of the vertices, the (direction, value) slopes, the number of free masses, the mode
    and each direction's standard deviation. Only efficiency depends on them.
    """
    size, cells = likelihoods.shape
    slopes = np.zeros((size, cells + size))
    scales = np.zeros(size)
    values = np.zeros(cells + size)
    powers = np.zeros(cells + size)
    order = np.arange(size)
    mode = _initialize_masses(likelihoods, counts, prior)
    free_count = 0
    converged = False
    for iteration in range(_NEWTON_ROUNDS + 1):
        compute_cell_values(likelihoods, mode, values)
        for cell in range(cells):
            powers[cell] = counts[cell]
        for direction in range(size):
            order[direction] = direction
            values[cells + direction] = mode[direction]
            powers[cells + direction] = prior[direction]
            for index in range(cells + size):
                slopes[direction, index] = likelihoods[direction, index] if index < cells else 0.0
        free_count = _orthogonalise(slopes, values, powers, order, scales)
        if converged or iteration == _NEWTON_ROUNDS:
            break
        converged = _run_newton_pass(slopes, values, powers, free_count, scales) < 0.3
        for direction in range(size):
            mode[order[direction]] = values[cells + direction]
    return order, slopes, free_count, mode, scales


@compile_internal
def compute_cell_values(likelihoods: np.ndarray, masses: np.ndarray, values: np.ndarray) -> None:
    """Set the cells' part of `values` to masses @ likelihoods."""
    size, cells = likelihoods.shape
    for cell in range(cells):
        values[cell] = 0.0
    for vertex in range(size):
        add_multiple(values, masses[vertex], likelihoods[vertex], cells)


@compile_internal
def compute_mass_slope(slopes: np.ndarray, cells: int, length: int) -> float:
    """How fast sum(g) grows along a direction."""
    total = 1.0
    for index in range(cells, length):
        total += slopes[index]
    return total


@compile_internal
def _initialize_masses(likelihoods: np.ndarray, counts: np.ndarray, prior: np.ndarray) -> np.ndarray:
    size, cells = likelihoods.shape
    masses = np.zeros(size)
    inverses = np.zeros(cells)
    for vertex in range(size):
        masses[vertex] = 1.0
    for _ in range(_EM_STEPS):
        compute_cell_values(likelihoods, masses, inverses)
        for cell in range(cells):
            inverses[cell] = 1 / inverses[cell]
        for vertex in range(size):
            masses[vertex] *= compute_weighted_product(likelihoods[vertex], inverses, counts, cells)
            masses[vertex] += prior[vertex]
    return masses


@compile_internal
def _orthogonalise(
    slopes: np.ndarray, values: np.ndarray, powers: np.ndarray, order: np.ndarray, scales: np.ndarray
) -> int:
    """Pivots on the mass furthest from zero, permuting all arguments alike."""
    size = len(order)
    cells = len(values) - size
    curvature = np.zeros(len(values))
    free_count = 0
    for index in range(len(values)):
        curvature[index] = powers[index] / (values[index] * values[index])
    while free_count < size:
        length = cells + free_count
        pivot = -1
        max_distance = _MIN_FREE_DISTANCE
        for direction in range(free_count, size):
            precision = compute_weighted_product(slopes[direction], slopes[direction], curvature, length)
            scales[direction] = 1 / math.sqrt(precision + curvature[cells + direction])
            distance = values[cells + direction] / scales[direction]
            if distance * distance > max_distance:
                pivot = direction
                max_distance = distance * distance
        if pivot < 0:
            break
        order[free_count], order[pivot] = order[pivot], order[free_count]
        scales[free_count], scales[pivot] = scales[pivot], scales[free_count]
        for vector in (values, powers, curvature):
            vector[length], vector[cells + pivot] = vector[cells + pivot], vector[length]
        for index in range(length):
            slopes[free_count, index], slopes[pivot, index] = slopes[pivot, index], slopes[free_count, index]
        for direction in range(free_count + 1, size):
            overlap = compute_weighted_product(slopes[direction], slopes[free_count], curvature, length)
            slopes[direction, length] = -overlap * scales[free_count] * scales[free_count]
            add_multiple(slopes[direction], slopes[direction, length], slopes[free_count], length)
        free_count += 1
    return free_count


@compile_internal
def _run_newton_pass(
    slopes: np.ndarray, values: np.ndarray, powers: np.ndarray, free_count: int, scales: np.ndarray
) -> float:
    """One damped Newton step along each direction; returns the largest, in standard deviations."""
    size = len(scales)
    cells = len(values) - size
    max_step = 0.0
    for direction in range(size):
        length = cells + min(direction, free_count)
        mass = values[cells + direction]
        shape = powers[cells + direction]
        gradient = -compute_mass_slope(slopes[direction], cells, length)
        curvature = 0.0
        max_ratio = max_negative_ratio = 1e-300
        for index in range(length):
            ratio = slopes[direction, index] / values[index]
            gradient += powers[index] * ratio
            curvature += powers[index] * ratio * ratio
            max_ratio = max(max_ratio, ratio)
            max_negative_ratio = max(max_negative_ratio, -ratio)
        # The mass's own log barrier is kept whole: solve shape / g + gradient = curvature (g - mass).
        linear = gradient + curvature * mass
        root = math.sqrt(linear * linear + 4 * curvature * shape)
        target = 2 * shape / (root - linear) if linear < 0 else (root + linear) / (2 * curvature + 1e-300)
        step = min(max(target - mass, -0.7 / max_ratio, -0.999 * mass), 0.7 / max_negative_ratio)
        add_multiple(values, step, slopes[direction], length)
        values[cells + direction] += step
        max_step = max(max_step, abs(target - mass) / scales[direction])
    return max_step
