"""Explicit float32 vectors for numba kernels.

Numba leaves vectorising to LLVM, which does not keep a block of sums in registers across a loop, and
that is what a filter bank needs. `Vector` is an LLVM vector as wide as two AVX2 or AVX-512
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

# Numba keeps compiled code apart by these same features, so a shared cache is safe.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 32 if "+avx512f" in _FEATURES else 16
#: Rows of sums that `mix_block` holds: 6 × 2 of AVX2's 16 registers, with 3 more for operands.
BLOCK_ROWS = 6

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_FLOAT_POINTER = ir.FloatType().as_pointer()
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_FUSE = ("contract",)


class Vector(types.Type):
    """The numba type of `LANES` float32 values; ``+ - * /`` work on it, also with scalars."""

    def __init__(self) -> None:
        super().__init__(name="Vector")


vector = Vector()


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _splat(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.Constant(_FLOATS, None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(_INTEGERS, None))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == vector:
        return value
    return _splat(builder, context.cast(builder, value, kind, types.float32))


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, span: int) -> Any:
    """Return a pointer to the `span` elements at `index`."""
    fields = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, index.type(span - 1))):
            cgutils.do_boundscheck(context, builder, end, fields.nitems)
    pointer = builder.gep(fields.data, [index], inbounds=True)
    return builder.bitcast(pointer, _FLOATS.as_pointer()) if span == LANES else pointer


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
        address = _address(context, builder, array, arguments[0], arguments[1], LANES)
        return builder.load(address, align=4)

    return vector(array, types.intp), emit


@intrinsic
def store(_typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Set ``array[index : index + LANES] = value``."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        target = _address(context, builder, array, arguments[0], arguments[1], LANES)
        builder.store(arguments[2], target, align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic
def positive_part(_typing: Any, value: Any) -> Any:
    """Return `value` with its negative lanes set to 0."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        zero = ir.Constant(_FLOATS, None)
        return builder.select(builder.fcmp_ordered(">", arguments[0], zero), arguments[0], zero)

    return vector(vector), emit


@intrinsic
def total(_typing: Any, value: Any) -> Any:
    """Return the sum of the lanes, as a float64."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        sums, half = arguments[0], LANES // 2
        while half:
            turned = ir.Constant(_INTEGERS, [(lane + half) % LANES for lane in range(LANES)])
            sums, half = builder.fadd(sums, builder.shuffle_vector(sums, sums, turned)), half // 2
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
        parts = [builder.bitcast(mantissa, _FLOATS), builder.sitofp(exponent, _FLOATS)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(vector, 2)(vector), emit


@intrinsic
def mix_block(
    _typing: Any, out: Any, to: Any, pitch: Any, add: Any,
    matrix: Any, row: Any, rows: Any, source: Any, at: Any, offsets: Any,
) -> Any:  # fmt: skip
    """Compute `rows` ≤ `BLOCK_ROWS` vectors of a matrix product, with every sum in a register.

    For i < rows, the vector at ``out[to + i * pitch]`` is set to (or, if `add`, raised by)
    ``sum(matrix[t, row + i] * load(source, at + offsets[t]) for t in range(len(offsets)))``.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _, to, pitch, add, matrix, row, rows, _, at, _ = arguments

        def address(argument: int, index: Any, span: int = 1) -> Any:
            kind = signature.args[argument]
            pointer = _address(context, builder, kind, arguments[argument], index, span)
            return builder.bitcast(pointer, _FLOAT_POINTER) if span == LANES else pointer

        shape = context.make_array(signature.args[4])(context, builder, matrix).shape
        terms, columns = cgutils.unpack_tuple(builder, shape)
        if context.enable_boundscheck:
            last = builder.sub(rows, rows.type(1))
            address(0, builder.add(to, builder.mul(last, pitch)), LANES)
            with cgutils.for_range(builder, terms) as term:
                address(7, builder.add(at, builder.load(address(9, term.index))), LANES)
                address(4, builder.add(builder.mul(term.index, columns), builder.add(row, last)))
        pointers = address(0, to, LANES), address(4, row), address(7, at), address(9, at.type(0))
        done = builder.append_basic_block("done")
        choice = builder.switch(rows, done)
        for count in range(1, BLOCK_ROWS + 1):
            choice.add_case(count, case := builder.append_basic_block(f"rows{count}"))
            builder.position_at_end(case)
            values = (*pointers, pitch, columns, terms, add)
            builder.call(_block_function(builder.module, count, values), values)
            builder.branch(done)
        builder.position_at_end(done)

    index = types.intp
    kinds = (out, index, index, types.boolean, matrix, index, index, source, index, offsets)
    return types.void(*kinds), emit


def _block_function(module: Any, rows: int, like: tuple[Any, ...]) -> Any:
    """Define `mix_block` for a number of `rows`. Inlined, its loop would run out of registers."""
    signature = ir.FunctionType(ir.VoidType(), [value.type for value in like])
    function = ir.Function(module, signature, module.get_unique_name(f"mix_block_{rows}"))
    function.linkage = "internal"
    function.attributes.add("noinline")
    out, matrix, source, offsets, pitch, columns, terms, add = function.args
    builder = ir.IRBuilder(function.append_basic_block())

    def vector_at(pointer: Any, index: Any) -> Any:
        return builder.bitcast(builder.gep(pointer, [index]), _FLOATS.as_pointer())

    sums = [cgutils.alloca_once_value(builder, ir.Constant(_FLOATS, None)) for _ in range(rows)]
    cursor = cgutils.alloca_once_value(builder, matrix)
    with cgutils.for_range(builder, terms) as term:
        offset, factors = builder.load(builder.gep(offsets, [term.index])), builder.load(cursor)
        pixels = builder.load(vector_at(source, offset), align=4)
        for i, running in enumerate(sums):
            factor = _splat(builder, builder.load(builder.gep(factors, [pitch.type(i)])))
            product = builder.fmul(factor, pixels, flags=_FUSE)
            builder.store(builder.fadd(builder.load(running), product, flags=_FUSE), running)
        builder.store(builder.gep(factors, [columns]), cursor)
    targets = [vector_at(out, builder.mul(pitch, pitch.type(i))) for i in range(rows)]
    with builder.if_then(add):
        for target, running in zip(targets, sums, strict=True):
            raised = builder.fadd(builder.load(running), builder.load(target, align=4))
            builder.store(raised, running)
    for target, running in zip(targets, sums, strict=True):
        builder.store(builder.load(running), target, align=4)
    builder.ret_void()
    return function


def _define(operators: tuple[Callable[..., Any], ...], instruction: str) -> None:
    @intrinsic
    def apply(_typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            first = _as_vector(context, builder, arguments[0], left)
            second = _as_vector(context, builder, arguments[1], right)
            return getattr(builder, instruction)(first, second, flags=_FUSE)

        return vector(left, right), emit

    def choose(left, right):  # type: ignore[no-untyped-def]  # numba compares the two signatures
        return (lambda left, right: apply(left, right)) if vector in (left, right) else None

    for each in operators:
        overload(each)(choose)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub,), "fsub")
_define((operator.mul,), "fmul")
_define((operator.truediv,), "fdiv")
