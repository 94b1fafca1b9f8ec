"""A fast first pass that classifies the points that are clearly inside or clearly extreme.

Each point is written as a combination of known vertices and a fixed centre, and the simplex method raises
the centre's weight. If that reaches zero the point is inside; if it cannot, the furthest point
is a new vertex. Every result is verified on the points, so rounding can only leave a point undecided.
"""

import numpy as np

from ppl_hdp.numerics.compiled import (
    compile_cached_reduction,
    compile_inline,
    compile_internal,
    compile_reduction,
)

UNDECIDED = 0
INSIDE = 1
EXTREME = 2
_MAX_PIVOTS_PER_DIMENSION = 30


def screen_points(rays: np.ndarray, tolerance: float) -> np.ndarray:
    """UNDECIDED, INSIDE or EXTREME for each row of probability vectors."""
    size, dims = rays.shape
    statuses = np.full(size, UNDECIDED, np.int8)
    inverse = np.eye(dims)
    first = np.zeros(dims, np.int64)
    columns = np.ascontiguousarray(rays.T)
    scratch = np.empty(size)
    if not _find_initial_vertices(rays, columns, tolerance, inverse, first, statuses, scratch):
        return statuses
    # Most points of a large sample lie well within the first vertices.
    weights = inverse @ columns
    vertices = rays[first]
    within = (weights > 0).all(axis=0) & (np.abs(vertices.T @ weights - columns) <= tolerance * columns).all(
        axis=0
    )
    within[first] = False
    statuses[within] = INSIDE
    order = np.flatnonzero(~within)
    remaining = statuses[order]
    chosen = np.zeros(len(order), bool)
    chosen[np.searchsorted(order, first)] = True
    _classify_by_pivoting(
        rays[order], columns.take(order, 1), vertices, inverse, tolerance, remaining, chosen, scratch
    )
    statuses[order] = remaining
    return statuses


@compile_cached_reduction
def _find_initial_vertices(
    rays: np.ndarray,
    columns: np.ndarray,
    tolerance: float,
    inverse: np.ndarray,
    first: np.ndarray,
    statuses: np.ndarray,
    projections: np.ndarray,
) -> bool:
    """Pivot vertices into the identity `inverse`. False if the points are not full-dimensional."""
    direction = np.empty(len(first))
    entering_weights = np.empty(len(first))
    for index in range(len(first)):
        best = 0
        projection = 0.0
        sign = 1.0
        for trial in (1.0, -1.0):
            _scale(direction, inverse[index], trial)
            found = _find_max_projection(columns, len(rays), direction, projections)
            if projections[found] > projection:
                best = found
                projection = projections[found]
                sign = trial
        _scale(direction, inverse[index], sign)
        if not projection > 1e-6 * _compute_error_scale(direction, rays[best]):
            return False
        first[index] = _add_vertex(rays, columns, direction, tolerance, statuses, projections)
        _multiply(inverse, rays[best], entering_weights)
        _pivot(inverse, entering_weights, index)
    return True


@compile_cached_reduction
def _classify_by_pivoting(
    rays: np.ndarray,
    columns: np.ndarray,
    first: np.ndarray,
    first_inverse: np.ndarray,
    tolerance: float,
    statuses: np.ndarray,
    chosen: np.ndarray,
    projections: np.ndarray,
) -> None:
    dims = len(first)
    frame = np.empty((dims, len(rays)))
    vertex_count = dims  # the vertices so far, as columns
    basis = np.empty((dims, dims))
    inverse = np.empty((dims, dims))
    centre = np.zeros(dims)
    weights = np.empty(dims)
    entering_weights = np.empty(dims)
    direction = np.empty(dims)
    for vertex in range(dims):
        for axis in range(dims):
            frame[axis, vertex] = first[vertex, axis]
            centre[axis] += first[vertex, axis]

    for point in range(len(rays)):
        ray = rays[point]
        centre_index = 0
        _multiply(first_inverse, ray, weights)
        for index in range(dims):
            _scale(basis[index], first[index], 1.0)
            _scale(inverse[index], first_inverse[index], 1.0)
            entering_weights[index] = 1.0
            centre_index = index if weights[index] < weights[centre_index] else centre_index
        _pivot(inverse, entering_weights, centre_index)
        _scale(basis[centre_index], centre, 1.0)
        for _ in range(_MAX_PIVOTS_PER_DIMENSION * dims):
            if chosen[point]:
                break
            _multiply(inverse, ray, weights)
            if weights[centre_index] >= 0:
                statuses[point] = INSIDE if _reconstructs_ray(weights, basis, ray, tolerance) else UNDECIDED
                break
            _scale(direction, inverse[centre_index], -1.0)
            entering = _find_max_projection(frame, vertex_count, direction, projections)
            if not projections[entering] > -1e-9 * weights[centre_index] + 1e-13 * _compute_error_scale(
                direction, centre
            ):
                vertex = _add_vertex(rays, columns, direction, tolerance, statuses, projections)
                if chosen[vertex] or statuses[vertex] == INSIDE:
                    break
                for axis in range(dims):
                    frame[axis, vertex_count] = rays[vertex, axis]
                chosen[vertex] = True
                entering = vertex_count
                vertex_count = vertex_count + 1
            for axis in range(dims):
                direction[axis] = frame[axis, entering]
            _multiply(inverse, direction, entering_weights)
            leaving = _find_leaving_index(weights, entering_weights, centre_index)
            if leaving < 0:
                break
            _pivot(inverse, entering_weights, leaving)
            _scale(basis[leaving], direction, 1.0)


@compile_internal
def _add_vertex(
    rays: np.ndarray,
    columns: np.ndarray,
    direction: np.ndarray,
    tolerance: float,
    statuses: np.ndarray,
    projections: np.ndarray,
) -> int:
    """The furthest point in a direction, marked EXTREME if its margin clearly exceeds the tolerance."""
    best = _find_max_projection(columns, len(rays), direction, projections)
    projection = projections[best]
    projections[best] = 0
    second = max(projections[_find_first_maximum(projections, len(rays))], 0)
    if projection - second > 100 * tolerance * _compute_error_scale(direction, rays[best]):
        statuses[best] = EXTREME
    return best


@compile_reduction
def _find_max_projection(
    columns: np.ndarray, size: int, direction: np.ndarray, projections: np.ndarray
) -> int:
    for point in range(size):
        projections[point] = 0
    for axis in range(len(direction)):
        row = columns[axis]
        factor = direction[axis]
        for point in range(size):
            projections[point] += factor * row[point]
    return _find_first_maximum(projections, size)


@compile_inline
def _find_first_maximum(values: np.ndarray, size: int) -> int:
    """Of the positive values; 0 if there is none. Their bits order as integers, whose maximum vectorises."""
    bits = values.view(np.int64)
    max_bits = 0
    first = size
    for index in range(size):
        max_bits = max(max_bits, bits[index])
    for index in range(size):
        first = min(first, index if bits[index] == max_bits else size)
    return first % size


@compile_inline
def _find_leaving_index(weights: np.ndarray, entering_weights: np.ndarray, kept: int) -> int:
    leaving = -1
    min_ratio = np.inf
    for index in range(len(weights)):
        if (
            index != kept
            and entering_weights[index] > 1e-12
            and weights[index] < min_ratio * entering_weights[index]
        ):
            leaving = index
            min_ratio = weights[index] / entering_weights[index]
    return leaving


@compile_reduction
def _pivot(inverse: np.ndarray, entering_weights: np.ndarray, index: int) -> None:
    """Exchange a vector of the basis for the one whose weights in it are `entering_weights`."""
    _scale(inverse[index], inverse[index], 1 / entering_weights[index])
    for row in range(len(entering_weights)):
        factor = entering_weights[row] * (row != index)
        for axis in range(len(entering_weights)):
            inverse[row, axis] -= factor * inverse[index, axis]


@compile_reduction
def _reconstructs_ray(weights: np.ndarray, basis: np.ndarray, ray: np.ndarray, tolerance: float) -> bool:
    for axis in range(len(ray)):
        total = 0.0
        for index in range(len(ray)):
            total += max(weights[index], 0) * basis[index, axis]
        if not abs(total - ray[axis]) <= tolerance * ray[axis]:
            return False
    return True


@compile_reduction
def _multiply(matrix: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        total = 0.0
        for axis in range(len(vector)):
            total += matrix[row, axis] * vector[axis]
        out[row] = total


@compile_reduction
def _compute_error_scale(direction: np.ndarray, ray: np.ndarray) -> float:
    """The size of the terms in their dot product, and so the scale of its errors."""
    total = 0.0
    for axis in range(len(ray)):
        total += abs(direction[axis]) * ray[axis]
    return total


@compile_inline
def _scale(out: np.ndarray, vector: np.ndarray, factor: float) -> None:
    for axis in range(len(vector)):
        out[axis] = factor * vector[axis]
