"""Explicit float32 vectors for numba kernels.

Numba leaves vectorising to LLVM, which does not keep a block of accumulators in registers across a
loop, as a filter bank needs. `Vector` is an LLVM vector as wide as two AVX2 or AVX-512
registers, or four NEON ones. Arrays are flat and C-contiguous, and indices count elements.
Under ``NUMBA_BOUNDSCHECK=1`` every access is checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

# Numba keys its cache by these same features, so a shared cache is safe.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 32 if "+avx512f" in _FEATURES else 16

FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
FUSE = ("contract",)


class Vector(types.Type):
    """The numba type of `LANES` float32 values; ``+ - * /`` work on it, also with scalars."""

    def __init__(self) -> None:
        super().__init__(name="Vector")


vector = Vector()


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


def broadcast(builder: Any, scalar: Any) -> Any:
    """Emit a vector with `scalar` in every lane."""
    first = builder.insert_element(ir.Constant(FLOATS, None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(_INTEGERS, None))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == vector:
        return value
    return broadcast(builder, context.cast(builder, value, kind, types.float32))


def address_of(context: Any, builder: Any, kind: Any, array: Any, index: Any, span: int) -> Any:
    """Return a pointer to the `span` elements at `index`."""
    fields = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, index.type(span - 1))):
            cgutils.do_boundscheck(context, builder, end, fields.nitems)
    pointer = builder.gep(fields.data, [index], inbounds=True)
    return builder.bitcast(pointer, FLOATS.as_pointer()) if span == LANES else pointer


@intrinsic
def splat(_typing: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _as_vector(context, builder, arguments[0], value)

    return vector(value), emit


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Any:
    """Return ``array[index : index + LANES]``."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        address = address_of(context, builder, array, arguments[0], arguments[1], LANES)
        return builder.load(address, align=4)

    return vector(array, types.intp), emit


@intrinsic
def load_words(_typing: Any, array: Any, index: Any) -> Any:
    """Return ``array[index : index + LANES]`` of a uint16 array, as float32."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        address = address_of(context, builder, array, arguments[0], arguments[1], LANES)
        words = builder.bitcast(address, ir.VectorType(ir.IntType(16), LANES).as_pointer())
        return builder.uitofp(builder.load(words, align=2), FLOATS)

    return vector(array, types.intp), emit


@intrinsic
def store(_typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Set ``array[index : index + LANES] = value``."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        target = address_of(context, builder, array, arguments[0], arguments[1], LANES)
        builder.store(arguments[2], target, align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic
def positive_part(_typing: Any, value: Any) -> Any:
    """Return `value` with its negative lanes set to 0."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        zero = ir.Constant(FLOATS, None)
        return builder.select(builder.fcmp_ordered(">", arguments[0], zero), arguments[0], zero)

    return vector(vector), emit


@intrinsic
def square_root(_typing: Any, value: Any) -> Any:
    """Return the square root of each lane."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind, name = ir.FunctionType(FLOATS, [FLOATS]), f"llvm.sqrt.v{LANES}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return vector(vector), emit


@intrinsic
def total(_typing: Any, value: Any) -> Any:
    """Return the sum of the lanes, as a float64."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        sums, half = arguments[0], LANES // 2
        while half:
            rotated = ir.Constant(_INTEGERS, [(lane + half) % LANES for lane in range(LANES)])
            sums, half = builder.fadd(sums, builder.shuffle_vector(sums, sums, rotated)), half // 2
        return builder.fpext(builder.extract_element(sums, ir.IntType(32)(0)), ir.DoubleType())

    return types.float64(vector), emit


@intrinsic
def split_binary(_typing: Any, value: Any) -> Any:
    """Return (m, e) with ``value = m * 2**e`` and 1 ≤ m < 2, for positive values."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def constant(number: int) -> Any:
            return ir.Constant(_INTEGERS, [number] * LANES)

        bits = builder.bitcast(arguments[0], _INTEGERS)
        mantissa = builder.or_(builder.and_(bits, constant(0x7FFFFF)), constant(127 << 23))
        exponent = builder.sub(builder.lshr(bits, constant(23)), constant(127))
        parts = [builder.bitcast(mantissa, FLOATS), builder.sitofp(exponent, FLOATS)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(vector, 2)(vector), emit


def _define(operators: tuple[Callable[..., Any], ...], instruction: str) -> None:
    @intrinsic
    def apply(_typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            first = _as_vector(context, builder, arguments[0], left)
            second = _as_vector(context, builder, arguments[1], right)
            return getattr(builder, instruction)(first, second, flags=FUSE)

        return vector(left, right), emit

    def choose(left, right):  # type: ignore[no-untyped-def]  # numba compares the two signatures
        return (lambda left, right: apply(left, right)) if vector in (left, right) else None

    for each in operators:
        overload(each)(choose)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub,), "fsub")
_define((operator.mul,), "fmul")
_define((operator.truediv,), "fdiv")
