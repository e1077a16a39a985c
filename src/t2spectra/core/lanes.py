"""Vectors of floats that compiled code holds in registers, and the other means by which it is kept fast.

The kernels' loops run 5 to 60 times, too few for the compiler's own vectorising to pay. Nothing here checks bounds:
an array that is loaded from or stored to must have room for the whole vector, as those from `padded` do. Numba has no
public way to write vectors, so the package holds it to tested versions.
"""

from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_jitable, register_model

from t2spectra.core.compiled import Function

WIDTH = 16
_CACHE_LINE = 64

# Casts. Numba compiles a callee once more if it is passed a bare literal, and checks signed indices for negatives.
integer: Any = np.int64
unsigned: Any = np.uint64
boolean: Any = np.bool_


def padded(array: np.ndarray) -> np.ndarray:
    """An aligned float64 copy, whose last axis is filled with zeros to a whole number of vectors."""
    *leading, length = array.shape
    width = length + -length % WIDTH
    room = np.zeros(int(np.prod(leading)) * width + _CACHE_LINE // 8)
    start = -room.ctypes.data % _CACHE_LINE // 8
    copy = room[start : start - _CACHE_LINE // 8].reshape(*leading, width)
    copy[..., :length] = array
    return copy


def subroutine(function: Function) -> Function:
    """A part of a kernel. Python cannot call the compiled form, which makes it quicker to compile."""
    return cast(Function, register_jitable(no_cfunc_wrapper=True, forceinline=True, _nrt=False)(function))


class _Lanes(types.Type):
    def __init__(self, item: Any, width: int) -> None:
        super().__init__(f"{width} lanes of {item}")
        self.item, self.vector = item, ir.VectorType(ir.FloatType() if item.bitwidth == 32 else ir.DoubleType(), width)


_instruction: Any = intrinsic  # Numba supplies the first argument of each, which type checkers cannot know
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _address(context: Any, builder: Any, signature: Any, lanes: _Lanes, array: Any, index: Any) -> Any:
    kind, index_kind = signature.args[:2]
    given = (
        zip(cgutils.unpack_tuple(builder, index), index_kind, strict=True) if kind.ndim > 1 else [(index, index_kind)]
    )
    indices = [context.cast(builder, value, own, types.intp) for value, own in given]
    item = cgutils.get_item_pointer(context, builder, kind, context.make_array(kind)(context, builder, array), indices)
    return builder.bitcast(item, lanes.vector.as_pointer())


def vectors_of(item: Any, width: int) -> tuple[Any, Any]:
    """`zeros()` and `load(array, index)` for one kind of vector. The other operations take any kind."""
    lanes = _Lanes(from_dtype(np.dtype(item)), width)

    def zeros(_: Any) -> Any:
        return lanes(), lambda *_: lanes.vector(None)

    def load(_: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.load(_address(context, builder, signature, lanes, *values), align=4)

        return (lanes(array, index), emit) if array.dtype == lanes.item else None

    return _instruction(zeros), _instruction(load)


zeros, load = vectors_of(np.float64, WIDTH)


@_instruction
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, lanes, *values[:2]), align=4)

    return (types.void(array, index, lanes), emit) if array.dtype == lanes.item else None


@_instruction
def add_scaled(_: Any, total: Any, factor: Any, lanes: Any) -> Any:
    """`total + factor * lanes`, where the factor is a scalar or a vector."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        spread = values[1]
        if factor != lanes:
            first = builder.insert_element(lanes.vector(None), spread, cgutils.int32_t(0))
            spread = builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, lanes.vector.count)(None))
        return builder.fadd(values[0], builder.fmul(spread, values[2], flags=["contract"]), flags=["contract"])

    return lanes(lanes, lanes if factor == lanes else lanes.item, lanes), emit


@_instruction
def dot(_: Any, one: Any, other: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        item, name = one.vector.element, f"llvm.vector.reduce.fadd.v{one.vector.count}f{one.item.bitwidth}"
        add_up = cgutils.get_or_insert_function(builder.module, ir.FunctionType(item, [item, one.vector]), name)
        return builder.call(add_up, [item(-0.0), builder.fmul(*values)], fastmath=["reassoc"])

    return one.item(one, one), emit


@_instruction
def peak(_: Any, lanes: Any) -> Any:
    """The largest value, and an integer with a bit for each lane that holds it or NaN."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        most, width = values[0], lanes.vector.count
        for bit in reversed(range(width.bit_length() - 1)):
            partners = ir.VectorType(cgutils.int32_t, width)([lane ^ (1 << bit) for lane in range(width)])
            other = builder.shuffle_vector(most, most, partners)
            most = builder.select(builder.fcmp_ordered(">", most, other), most, other)
        holders = _as_bits(builder, builder.fcmp_unordered("==", values[0], most))
        value = builder.extract_element(most, cgutils.int32_t(0))
        return context.make_tuple(builder, signature.return_type, [value, holders])

    return types.Tuple([lanes.item, types.intp])(lanes), emit


def _as_bits(builder: Any, truths: Any) -> Any:
    return builder.zext(builder.bitcast(truths, ir.IntType(truths.type.count)), cgutils.intp_t)


@_instruction
def positive(_: Any, lanes: Any) -> Any:
    """An integer with a bit for each lane that is above zero."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return _as_bits(builder, builder.fcmp_ordered(">", values[0], lanes.vector(None)))

    return types.intp(lanes), emit


@_instruction
def lowest_bit(_: Any, bits: Any) -> Any:
    return bits(bits), lambda _, builder, __, values: builder.cttz(values[0], cgutils.false_bit)


@_instruction
def scratch(_: Any, count: Any, item: Any) -> Any:
    """An array of zeros on the stack, which lasts until its kernel returns. `count` must be a constant."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    kind, length = types.Array(item.dtype, 1, "C"), count.literal_value

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        element, array = context.get_data_type(kind.dtype), context.make_array(kind)(context, builder)
        room = cgutils.alloca_once_value(builder, ir.ArrayType(element, length)(None))
        size, data = cgutils.intp_t(context.get_abi_sizeof(element)), builder.bitcast(room, element.as_pointer())
        shape = [cgutils.intp_t(length)]
        context.populate_array(array, data=data, shape=shape, strides=[size], itemsize=size, meminfo=None)
        return array._getvalue()

    return kind(count, item), emit


@_instruction
def keep_loops_plain(_: Any) -> Any:
    """Stop the compiler from unrolling and vectorising the calling function's loops, which are too short for either."""

    def emit(_: Any, builder: Any, *__: Any) -> None:
        for attribute in ("optsize", "noimplicitfloat"):
            builder.function.attributes.add(attribute)

    return types.void(), emit


@subroutine
def combine_rows(amounts: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """`out = amounts @ matrix`."""
    keep_loops_plain()
    for j in range(0, len(out), WIDTH):
        total = zeros()
        for i in range(len(amounts)):
            total = add_scaled(total, amounts[i], load(matrix, (i, j)))
        store(out, j, total)
