"""Branch-free float32 functions that LLVM can vectorise, accurate to a few units in the last place."""

import math

import numpy as np

from ppl_hdp.numerics.compiled import compile_inline

F = np.float32
_LOG_2 = F(math.log(2))
_ROOT_HALF_BITS = np.int32(0x3F3504F3)
FLUSH_BELOW = F(-60)  # exp gives 0 below this, far under rounding error and well above slow denormals


@compile_inline
def _log_from_parts(exponent: np.int32, excess: np.float32) -> np.float32:
    """log(2^exponent (1 + excess)), for 1 + excess within a factor sqrt(2) of 1, by the series of atanh."""
    ratio = excess / (F(2) + excess)
    shifted = ratio - F(1e-12)  # so that its square is never a denormal, which is slow
    square = shifted * shifted
    series = F(2) + square * (F(2 / 3) + square * (F(2 / 5) + square * (F(2 / 7) + square * F(2 / 9))))
    return F(exponent) * _LOG_2 + ratio * series


@compile_inline
def _split_float(x: np.float32) -> tuple[np.int32, np.float32]:
    bits = F(x).view(np.int32)
    exponent = np.int32(np.int32(bits - _ROOT_HALF_BITS) >> np.int32(23))
    return exponent, np.int32(bits - (exponent << np.int32(23))).view(F) - F(1)


@compile_inline
def log(x: np.float32) -> np.float32:
    exponent, excess = _split_float(x)
    return _log_from_parts(exponent, excess)


@compile_inline
def log_complement(x: np.float32) -> np.float32:
    """log(1 - x), which keeps its precision for small x."""
    exponent, excess = _split_float(F(1) - x)
    return _log_from_parts(exponent, -x if exponent == 0 else excess)


@compile_inline
def exp(x: np.float32) -> np.float32:
    """For x <= 0."""
    clipped = x if x > FLUSH_BELOW else FLUSH_BELOW
    exponent = np.int32(clipped * F(1 / math.log(2)) - F(0.5))
    r = clipped - F(exponent) * _LOG_2
    series = F(1 / 24) + r * (F(1 / 120) + r * F(1 / 720))
    series = F(1) + r * (F(1) + r * (F(1 / 2) + r * (F(1 / 6) + r * series)))
    power = np.int32((exponent + np.int32(127)) << np.int32(23)).view(F)
    return series * power if x > FLUSH_BELOW else F(0)


@compile_inline
def sin(x: np.float32) -> np.float32:
    """For |x| <= pi / 2."""
    square = x * x
    series = F(-1 / 5040) + square * (F(1 / 362880) + square * F(-1 / 39916800))
    return x * (F(1) + square * (F(-1 / 6) + square * (F(1 / 120) + square * series)))
