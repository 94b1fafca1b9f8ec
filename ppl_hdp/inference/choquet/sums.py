"""Sums in double precision that may be reordered, which lets LLVM vectorise them."""

import math

import numpy as np

from ppl_hdp.numerics.compiled import compile_inline_reduction

Series = tuple[float, float, float, float, float, float]

_LOG_2 = math.log(2)
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


@compile_inline_reduction
def compute_weighted_product(
    first: np.ndarray, second: np.ndarray, weights: np.ndarray, length: int
) -> float:
    total = 0.0
    for index in range(length):
        total += first[index] * second[index] * weights[index]
    return total


@compile_inline_reduction
def add_multiple(target: np.ndarray, factor: float, source: np.ndarray, length: int) -> None:
    for index in range(length):
        target[index] += factor * source[index]


@compile_inline_reduction
def expand_log_series(
    slopes: np.ndarray, values: np.ndarray, powers: np.ndarray, ratios: np.ndarray, length: int
) -> Series:
    """Fill `ratios`, and give what the series of sum(powers log(1 + t ratios)) in t needs.

    These are the first three moments, an absolute fourth for the remainder, and the range of the ratios.
    """
    first = second = third = fourth = 0.0
    increase = decrease = np.int64(
        0
    )  # positive floats order as their bits do, and only integer maxima vectorise
    for index in range(length):
        ratio = slopes[index] / values[index]
        ratios[index] = ratio
        power = powers[index]
        square = ratio * ratio
        first += power * ratio
        second += power * square
        third += power * square * ratio
        fourth += abs(power) * square * square
        increase = max(increase, np.float64(ratio).view(np.int64))
        decrease = max(decrease, np.float64(-ratio).view(np.int64))
    return (
        first,
        second,
        third,
        fourth,
        -np.int64(decrease).view(np.float64),
        np.int64(increase).view(np.float64),
    )


@compile_inline_reduction
def compute_max_decrease(series: Series, step: float) -> float:
    """The largest fraction that a step takes off any value."""
    return -step * (series[4] if step > 0 else series[5])


@compile_inline_reduction
def compute_log_ratio(ratios: np.ndarray, powers: np.ndarray, step: float, length: int) -> float:
    """sum(powers log(1 + step ratios)), by a series, since the library's log is not vectorised."""
    total = 0.0
    for index in range(length):
        bits = np.float64(1 + step * ratios[index]).view(np.int64)
        exponent = (bits - _ROOT_HALF_BITS) >> 52
        mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
        odd = (mantissa - 1) / (mantissa + 1)  # at most 0.172, so atanh's series is good to 1e-14 at x^15
        square = odd * odd
        fourth = square * square
        head = 2 + square * (2 / 3) + fourth * (2 / 5 + square * (2 / 7))
        tail = 2 / 9 + square * (2 / 11) + fourth * (2 / 13 + square * (2 / 15))
        total += powers[index] * (np.int32(exponent) * _LOG_2 + odd * (head + fourth * fourth * tail))
    return total
