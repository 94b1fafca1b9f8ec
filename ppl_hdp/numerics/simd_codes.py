"""More operations on the vectors of `simd`, for dense kernels that read two-bit codes."""

import math

from llvmlite import ir
from numba.core import types

from ppl_hdp.numerics.simd import _FLOAT_VECTOR, _INT, _INT_VECTOR, LANES, _broadcast, _lanes, _operation


@_operation(_lanes)
def unpack_codes(builder: ir.IRBuilder, data: ir.Value, index: ir.Value) -> ir.Value:
    """The sixteen two-bit codes of the uint32 data[index] as floats, lowest bits first."""
    word = _broadcast(builder, builder.load(builder.gep(data, [index])))
    shifted = builder.lshr(word, _INT_VECTOR(list(range(0, 2 * LANES, 2))))
    return builder.sitofp(builder.and_(shifted, _INT_VECTOR([3] * LANES)), _FLOAT_VECTOR)


@_operation(_lanes)
def select_less(
    builder: ir.IRBuilder, left: ir.Value, right: ir.Value, if_less: ir.Value, otherwise: ir.Value
) -> ir.Value:
    """`if_less` in the lanes where left < right, `otherwise` in the others."""
    return builder.select(builder.fcmp_ordered("<", left, right), if_less, otherwise)


@_operation(types.float32)
def sum_lanes(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    """The sum of the lanes, by repeated halving."""
    for size in (8, 4, 2, 1):
        halves = (ir.VectorType(_INT, size)(list(range(start, start + size))) for start in (0, size))
        vector = builder.fadd(*(builder.shuffle_vector(vector, vector, half) for half in halves))
    return builder.extract_element(vector, _INT(0))


@_operation(_lanes)
def log_lanes(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    """The logarithm of positive normal floats, by the series of `fast_math.log`."""

    def fill(value: float) -> ir.Value:
        return _FLOAT_VECTOR([value] * LANES)

    def multiply_add(left: ir.Value, right: ir.Value, addend: ir.Value) -> ir.Value:
        return builder.fadd(builder.fmul(left, right, flags=["contract"]), addend, flags=["contract"])

    bits = builder.bitcast(vector, _INT_VECTOR)
    mantissa_bits = _INT_VECTOR([23] * LANES)
    exponent = builder.ashr(builder.sub(bits, _INT_VECTOR([0x3F3504F3] * LANES)), mantissa_bits)
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, mantissa_bits)), _FLOAT_VECTOR)
    ratio = builder.fdiv(builder.fsub(mantissa, fill(1)), builder.fadd(mantissa, fill(1)))
    square = builder.fmul(ratio, ratio)
    series = fill(2 / 7)
    for coefficient in (2 / 5, 2 / 3, 2):
        series = multiply_add(series, square, fill(coefficient))
    return multiply_add(
        builder.sitofp(exponent, _FLOAT_VECTOR), fill(math.log(2)), builder.fmul(ratio, series)
    )


@_operation(_lanes)
def draw_uniforms(builder: ir.IRBuilder, key: ir.Value, counter: ir.Value) -> ir.Value:
    """Uniforms in (0, 1): a 32-bit hash of the counters from `counter` on, under a random 64-bit `key`."""

    def fill(value: int) -> ir.Value:
        return _INT_VECTOR([value] * LANES)

    low = builder.trunc(builder.add(key, counter), _INT)
    high = builder.trunc(builder.lshr(key, key.type(32)), _INT)
    bits = builder.add(_broadcast(builder, low), _INT_VECTOR(list(range(LANES))))
    # The constants of Wellons's "lowbias32".
    bits = builder.mul(builder.xor(bits, builder.lshr(bits, fill(16))), fill(0x7FEB352D))
    bits = builder.xor(bits, _broadcast(builder, high))
    bits = builder.mul(builder.xor(bits, builder.lshr(bits, fill(15))), fill(0x846CA68B))
    odd = builder.or_(builder.lshr(bits, fill(8)), fill(1))
    return builder.fmul(builder.sitofp(odd, _FLOAT_VECTOR), _FLOAT_VECTOR([2.0**-24] * LANES))
