"""Small quadratic models, one a sample or a locus: their features, and their maxima under constraints.

A model is one row of numbers: the gradient, then the lower triangle of minus the Hessian, row by row.
"""

import numpy as np

from ppl_hdp.numerics.compiled import compile_cached, compile_inline

_BOX_SWEEPS = 8
_BOX_BATCH = 256


def append_products(features: np.ndarray) -> np.ndarray:
    """The columns and the products of their pairs, as float32: the features that yield a model."""
    count = features.shape[1]
    extended = np.empty((len(features), count * (count + 3) // 2), np.float32)
    _fill_products(np.ascontiguousarray(features, np.float32), extended)
    return extended


@compile_cached
def _fill_products(features: np.ndarray, extended: np.ndarray) -> None:
    count = features.shape[1]
    for row in range(len(features)):
        column = count
        for first in range(count):
            extended[row, first] = features[row, first]
            for second in range(first + 1):
                product = features[row, first] * features[row, second]
                extended[row, column] = product if abs(product) > 1e-18 else 0  # denormals are slow
                column += 1


@compile_inline
def get_hessian_index(size: int, first: int, second: int) -> int:
    """The column of a model of `size` variables that holds this entry of the Hessian."""
    row = max(first, second)
    return size + row * (row + 1) // 2 + min(first, second)


@compile_inline
def unpack_model(model: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> None:
    size = len(gradient)
    for first in range(size):
        gradient[first] = model[first]
        for second in range(size):
            hessian[first, second] = model[get_hessian_index(size, first, second)]


@compile_cached
def maximize_on_simplex(models: np.ndarray, points: np.ndarray) -> None:
    """Move each row of `points` to its model's maximum, by transfers between the best pair of coordinates."""
    size = points.shape[1]
    gradient = np.empty(size)
    hessian = np.empty((size, size))
    for row in range(len(points)):
        unpack_model(models[row], gradient, hessian)
        point = points[row]
        total_gain = 0.0
        for _ in range(40 * size):
            target = 0
            for index in range(size):
                target = index if gradient[index] > gradient[target] else target
            source = 0
            amount = 0.0
            gain = 0.0
            for index in range(size):
                slope = gradient[target] - gradient[index]
                curvature = hessian[target, target] + hessian[index, index] - 2 * hessian[target, index]
                transfer = min(slope / max(curvature, 1e-12), point[index])
                if transfer * (slope - curvature * transfer / 2) > gain:
                    source = index
                    amount = transfer
                    gain = transfer * (slope - curvature * transfer / 2)
            total_gain += gain
            if gain <= 1e-7 * total_gain:
                break
            point[source] -= amount
            point[target] += amount
            for index in range(size):
                gradient[index] -= amount * (hessian[target, index] - hessian[source, index])


@compile_cached
def maximize_in_box(models: np.ndarray, points: np.ndarray, margin: float, shrinkage: float) -> None:
    """Move each column of `points` towards its model's maximum in [margin, 1 - margin], by coordinate ascent.

    The distance to 0 or 1 falls by at most the factor `shrinkage`, since the model is poor near them.
    """
    size, count = points.shape
    batch = np.empty((models.shape[1], _BOX_BATCH), np.float32)
    lower = np.empty((size, _BOX_BATCH), np.float32)
    upper = np.empty((size, _BOX_BATCH), np.float32)
    change = np.empty(_BOX_BATCH, np.float32)
    for start in range(0, count, _BOX_BATCH):
        width = min(_BOX_BATCH, count - start)
        for lane in range(width):
            for column in range(len(batch)):
                batch[column, lane] = models[start + lane, column]
            for index in range(size):
                lower[index, lane] = max(points[index, start + lane] * shrinkage, margin)
                upper[index, lane] = 1 - max((1 - points[index, start + lane]) * shrinkage, margin)
        for step in range(_BOX_SWEEPS * size):
            index = step % size
            point = points[index, start : start + width]
            curvature = batch[get_hessian_index(size, index, index)]
            for lane in range(width):
                moved = point[lane] + batch[index, lane] / (curvature[lane] + np.float32(1e-12))
                moved = min(max(moved, lower[index, lane]), upper[index, lane])
                change[lane] = moved - point[lane]
                point[lane] = moved
            for other in range(size):
                coupling = batch[get_hessian_index(size, index, other)]
                gradient = batch[other]
                for lane in range(width):
                    gradient[lane] -= coupling[lane] * change[lane]
