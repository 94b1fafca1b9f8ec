"""SIMD vectors of sixteen float32 values, for Numba kernels.

The token loops need gathers and prefix sums, which LLVM does not find by itself. LLVM maps these vectors
to whatever the processor has (AVX-512, AVX2 or NEON). Nothing here checks bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

from ppl_hdp.numerics.compiled import compile_inline

type Vector = Any  # LANES float32 values; exists only in compiled code

LANES = 16
WORD_BITS = 64
ALL_LANES = (1 << LANES) - 1

_INT = ir.IntType(32)
_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT_VECTOR = ir.VectorType(_INT, LANES)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("float32x16")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _FLOAT_VECTOR)


_lanes = _Lanes()


def pad_to_lanes(size: int) -> int:
    """The next multiple of LANES."""
    return -(-size // LANES) * LANES


def allocate_aligned(*shape: int, dtype: type = np.float32) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 64, np.uint8)
    padding = -buffer.ctypes.data % 64
    return buffer[padding : padding + size].view(dtype).reshape(shape)


def _operation(result: Any) -> Callable[..., Any]:
    """Make an intrinsic of `build(builder, *arguments)`; an array arrives as a pointer to its data."""

    def decorate(build: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
            lowered = []
            for value_type, value in zip(
                signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True
            ):
                if isinstance(value_type, types.Array):
                    value = context.make_array(value_type)(context, builder, value).data
                elif value_type != _lanes:
                    target_type = types.int64 if isinstance(value_type, types.Integer) else types.float32
                    value = context.cast(builder, value, value_type, target_type)
                lowered.append(value)
            built = build(builder, *lowered)
            return context.get_dummy_value() if result is types.none else built

        def typer(typing_context: Any, *arguments: Any) -> Any:
            return result(types.StarArgTuple.from_types(arguments)), generate

        typer.__name__ = build.__name__
        typer.__doc__ = build.__doc__
        return intrinsic(typer)

    return decorate


def _get_vector_pointer(builder: ir.IRBuilder, data: ir.Value, index: ir.Value) -> ir.Value:
    pointer = builder.gep(data, [index])
    return builder.bitcast(pointer, ir.VectorType(data.type.pointee, LANES).as_pointer())


def _broadcast(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, _INT(0))
    return builder.shuffle_vector(first, first, _INT_VECTOR([0] * LANES))


def _pack_mask(builder: ir.IRBuilder, mask: ir.Value) -> ir.Value:
    return builder.zext(builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(64))


@_operation(_lanes)
def broadcast_scalar(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """A float in every lane."""
    return _broadcast(builder, value)


@_operation(_lanes)
def load(builder: ir.IRBuilder, data: ir.Value, index: ir.Value) -> ir.Value:
    """data[index : index + LANES], of floats, int32 or uint16, as float32."""
    vector = builder.load(_get_vector_pointer(builder, data, index), align=1)
    if vector.type.element == ir.IntType(16):
        vector = builder.zext(vector, _INT_VECTOR)
    elif vector.type.element == ir.DoubleType():
        vector = builder.fptrunc(vector, _FLOAT_VECTOR)
    return vector if vector.type == _FLOAT_VECTOR else builder.sitofp(vector, _FLOAT_VECTOR)


@_operation(types.none)
def store(builder: ir.IRBuilder, data: ir.Value, index: ir.Value, vector: ir.Value) -> None:
    builder.store(vector, _get_vector_pointer(builder, data, index), align=1)


@_operation(_lanes)
def gather(builder: ir.IRBuilder, data: ir.Value, indices: ir.Value, index: ir.Value) -> ir.Value:
    """data[indices[index : index + LANES]], for non-negative integer indices."""
    vector = _FLOAT_VECTOR(ir.Undefined)
    for lane in range(LANES):
        source = builder.load(builder.gep(indices, [builder.add(index, index.type(lane))]))
        value = builder.load(builder.gep(data, [builder.zext(source, index.type)]))
        vector = builder.insert_element(vector, value, _INT(lane))
    return vector


@_operation(_lanes)
def keep_first(builder: ir.IRBuilder, vector: ir.Value, count: ir.Value) -> ir.Value:
    """Zeros in the lanes from `count` on."""
    kept = builder.icmp_signed(
        "<", _INT_VECTOR(list(range(LANES))), _broadcast(builder, builder.trunc(count, _INT))
    )
    return builder.select(kept, vector, _FLOAT_VECTOR(None))


@_operation(types.int64)
def compare_equal(builder: ir.IRBuilder, data: ir.Value, index: ir.Value, value: ir.Value) -> ir.Value:
    """A bit for each of data[index : index + LANES] that equals the integer `value`."""
    vector = builder.load(_get_vector_pointer(builder, data, index), align=1)
    return _pack_mask(
        builder,
        builder.icmp_signed("==", vector, _broadcast(builder, builder.trunc(value, data.type.pointee))),
    )


@_operation(types.int64)
def compare_at_most(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    """A bit for each lane where left <= right."""
    return _pack_mask(builder, builder.fcmp_ordered("<=", left, right))


@_operation(types.int64)
def compare_nonzero(builder: ir.IRBuilder, data: ir.Value, index: ir.Value) -> ir.Value:
    """A bit for each of data[index : index + WORD_BITS] that is not zero. One mask covers many entries."""
    value_type = ir.VectorType(data.type.pointee, WORD_BITS)
    vector = builder.load(builder.bitcast(builder.gep(data, [index]), value_type.as_pointer()), align=1)
    compare = builder.fcmp_ordered if value_type.element == ir.FloatType() else builder.icmp_signed
    return builder.bitcast(compare("!=", vector, value_type(None)), ir.IntType(WORD_BITS))


@_operation(_lanes)
def add_where_at_most(
    builder: ir.IRBuilder, vector: ir.Value, amount: ir.Value, left: ir.Value, right: ir.Value
) -> ir.Value:
    """vector + amount in the lanes where left <= right; vector in the others."""
    raised = builder.fadd(vector, _broadcast(builder, amount))
    return builder.select(builder.fcmp_ordered("<=", left, right), raised, vector)


@_operation(_lanes)
def take_maximum(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@_operation(types.float32)
def extract_lane(builder: ir.IRBuilder, vector: ir.Value, lane: ir.Value) -> ir.Value:
    return builder.extract_element(vector, lane)


@_operation(_lanes)
def compute_prefix_sum(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    # Rotating and then masking avoids the slow "expand" that LLVM picks for a shift.
    for distance in (1, 2, 4, 8):
        rotated = builder.shuffle_vector(
            vector, vector, _INT_VECTOR([(lane - distance) % LANES for lane in range(LANES)])
        )
        kept = _FLOAT_VECTOR([float(lane >= distance) for lane in range(LANES)])
        vector = builder.fadd(vector, builder.fmul(rotated, kept, flags=["contract"]), flags=["contract"])
    return vector


@_operation(types.int64)
def count_bits(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    return builder.ctpop(bits)


@_operation(types.int64)
def find_lowest_bit(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    return builder.cttz(bits, ir.IntType(1)(0))


@_operation(types.none)
def prefetch(builder: ir.IRBuilder, data: ir.Value, index: ir.Value) -> None:
    address = builder.bitcast(builder.gep(data, [index]), cgutils.voidptr_t)
    signature = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [address, _INT(0), _INT(3), _INT(1)])


def _type_opaque(typing_context: Any, value: Any) -> Any:
    """The integer itself, hidden from LLVM. As a loop's step it stops the unrolling of short loops."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        value_type = values[0].type
        return builder.asm(ir.FunctionType(value_type, [value_type]), "", "=r,0", values, side_effect=False)

    return types.int64(types.int64), generate


make_opaque: Any = intrinsic(_type_opaque)


def _define_operator(python_operator: Any, instruction: str) -> None:
    operation = _operation(_lanes)(
        lambda builder, left, right: getattr(builder, instruction)(left, right, flags=["contract"])
    )

    @overload(python_operator, jit_options={"forceinline": True})
    def implement(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return operation(left, right)

        return apply if left == right == _lanes else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@compile_inline
def dot(left: np.ndarray, left_start: int, right: np.ndarray, right_start: int, size: int) -> np.float32:
    """The dot product of two slices whose `size` is a multiple of LANES."""
    total = load(left, left_start) * load(right, right_start)
    offset = LANES
    while offset < size:
        total = total + load(left, left_start + offset) * load(right, right_start + offset)
        offset += make_opaque(LANES)
    return extract_lane(compute_prefix_sum(total), LANES - 1)
