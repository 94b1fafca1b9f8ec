"""Operations on vectors of `simd` whose two halves belong to two different draws."""

from llvmlite import ir
from numba.core import types

from ppl_hdp.numerics.simd import (
    _FLOAT_VECTOR,
    _INT,
    _INT_VECTOR,
    LANES,
    _get_vector_pointer,
    _lanes,
    _operation,
)

HALF_LANES = LANES // 2


def _load_part(builder: ir.IRBuilder, data: ir.Value, index: ir.Value, size: int) -> ir.Value:
    part_type = ir.VectorType(data.type.pointee, size)
    return builder.load(builder.bitcast(builder.gep(data, [index]), part_type.as_pointer()), align=1)


def _concatenate(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    size = 2 * left.type.count
    return builder.shuffle_vector(left, right, ir.VectorType(_INT, size)(list(range(size))))


@_operation(_lanes)
def load_pair(builder: ir.IRBuilder, data: ir.Value, index: ir.Value, other_index: ir.Value) -> ir.Value:
    """HALF_LANES values from each of two indices, of float32, int32 or uint16, as float32."""
    vector = _concatenate(
        builder, *(_load_part(builder, data, start, HALF_LANES) for start in (index, other_index))
    )
    if vector.type.element == ir.IntType(16):
        vector = builder.zext(vector, _INT_VECTOR)
    return vector if vector.type == _FLOAT_VECTOR else builder.sitofp(vector, _FLOAT_VECTOR)


@_operation(_lanes)
def gather_at(builder: ir.IRBuilder, data: ir.Value, indices: ir.Value) -> ir.Value:
    """data[indices], for float32 data and a vector of whole numbers."""
    integers = builder.fptosi(indices, _INT_VECTOR)
    vector = _FLOAT_VECTOR(ir.Undefined)
    for lane in range(LANES):
        index = builder.zext(builder.extract_element(integers, _INT(lane)), ir.IntType(64))
        vector = builder.insert_element(vector, builder.load(builder.gep(data, [index])), _INT(lane))
    return vector


@_operation(types.none)
def accumulate_columns(builder: ir.IRBuilder, data: ir.Value, source: ir.Value, target: ir.Value) -> None:
    """Store the row-wise prefix sums of the (LANES, HALF_LANES) matrix at `source`, transposed, at `target`.

    It transposes blocks of 4 by 4, whose shuffles stay within 128 bits.
    """

    def shuffle_blocks(left: ir.Value, right: ir.Value, pattern: tuple[int, ...]) -> ir.Value:
        mask = [start + lane for start in range(0, LANES, 4) for lane in pattern]
        return builder.shuffle_vector(left, right, _INT_VECTOR(mask))

    total = None
    for first_column in range(0, HALF_LANES, 4):
        rows = []
        for first_row in range(4):
            offsets = (row * HALF_LANES + first_column for row in range(first_row, LANES, 4))
            parts = [_load_part(builder, data, builder.add(source, source.type(each)), 4) for each in offsets]
            rows.append(
                _concatenate(builder, _concatenate(builder, *parts[:2]), _concatenate(builder, *parts[2:]))
            )
        for column in range(4):
            lane = column & 2
            interleaved = (lane, LANES + lane, lane + 1, LANES + lane + 1)
            top = shuffle_blocks(rows[0], rows[1], interleaved)
            bottom = shuffle_blocks(rows[2], rows[3], interleaved)
            lane = 2 * (column & 1)
            values = shuffle_blocks(top, bottom, (lane, lane + 1, LANES + lane, LANES + lane + 1))
            total = values if total is None else builder.fadd(total, values)
            index = builder.add(target, target.type((first_column + column) * LANES))
            builder.store(total, _get_vector_pointer(builder, data, index), align=1)
