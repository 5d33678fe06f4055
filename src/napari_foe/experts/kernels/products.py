"""Register-blocked micro-kernels of a matrix product, which is where the solver's time goes."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from napari_foe._utils.simd import FLOATS, FUSE, LANES, address_of, broadcast

#: Rows of accumulators in a block: 6 × 2 of AVX2's 16 registers, with 3 more for operands.
BLOCK_ROWS = 6

_FLOAT_POINTER = ir.FloatType().as_pointer()


def _addresses(context: Any, builder: Any, signature: Any, arguments: Any) -> Callable[..., Any]:
    """Return a function from the number of an array argument and an index to a pointer."""

    def address(argument: int, index: Any, span: int = 1) -> Any:
        kind = signature.args[argument]
        pointer = address_of(context, builder, kind, arguments[argument], index, span)
        return builder.bitcast(pointer, _FLOAT_POINTER) if span == LANES else pointer

    return address


def _call_for_rows(builder: Any, rows: Any, body: Callable[..., None], *values: Any) -> None:
    """Call ``body(builder, rows, *values)``, as a function of its own for each number of `rows`.

    Inlined, its loop would run out of registers.
    """
    signature = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    done = builder.append_basic_block("done")
    choice = builder.switch(rows, done)
    for count in range(1, BLOCK_ROWS + 1):
        name = builder.module.get_unique_name(f"{body.__name__}_{count}")
        function = ir.Function(builder.module, signature, name)
        function.linkage = "internal"
        function.attributes.add("noinline")
        inner = ir.IRBuilder(function.append_basic_block())
        body(inner, count, *function.args)
        inner.ret_void()
        choice.add_case(count, case := builder.append_basic_block(f"rows{count}"))
        builder.position_at_end(case)
        builder.call(function, values)
        builder.branch(done)
    builder.position_at_end(done)


def _vector_at(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), FLOATS.as_pointer())


def _accumulate(
    builder: Any, sums: list[Any], cursor: Any, columns: Any, pixels: Any, step: Any = None
) -> None:
    """Add `pixels` times each factor at the `cursor` to the `sums`, and move on by `columns`.

    The factors are adjacent, or a `step` apart.
    """
    factors, step = builder.load(cursor), columns.type(1) if step is None else step
    for i, accumulator in enumerate(sums):
        place = builder.mul(step, step.type(i))
        factor = broadcast(builder, builder.load(builder.gep(factors, [place])))
        product = builder.fmul(factor, pixels, flags=FUSE)
        builder.store(builder.fadd(builder.load(accumulator), product, flags=FUSE), accumulator)
    builder.store(builder.gep(factors, [columns]), cursor)


@intrinsic
def mix_block(
    _typing: Any, out: Any, to: Any, pitch: Any, add: Any,
    matrix: Any, row: Any, rows: Any, source: Any, at: Any, offsets: Any,
) -> Any:  # fmt: skip
    """Compute `rows` ≤ `BLOCK_ROWS` vectors of a matrix product.

    For i < rows, the vector at ``out[to + i * pitch]`` is set to (or, if `add`, increased by)
    ``sum(matrix[t, row + i] * load(source, at + offsets[t]) for t in range(len(offsets)))``.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _, to, pitch, add, matrix, row, rows, _, at, _ = arguments
        address = _addresses(context, builder, signature, arguments)
        shape = context.make_array(signature.args[4])(context, builder, matrix).shape
        terms, columns = cgutils.unpack_tuple(builder, shape)
        if context.enable_boundscheck:
            last = builder.sub(rows, rows.type(1))
            address(0, builder.add(to, builder.mul(last, pitch)), LANES)
            with cgutils.for_range(builder, terms) as term:
                address(7, builder.add(at, builder.load(address(9, term.index))), LANES)
                address(4, builder.add(builder.mul(term.index, columns), builder.add(row, last)))
        pointers = address(0, to, LANES), address(4, row), address(7, at), address(9, at.type(0))
        _call_for_rows(builder, rows, _mix, *pointers, pitch, columns, terms, add)

    index = types.intp
    kinds = (out, index, index, types.boolean, matrix, index, index, source, index, offsets)
    return types.void(*kinds), emit


def _mix(builder: Any, rows: int, *values: Any) -> None:
    out, matrix, source, offsets, pitch, columns, terms, add = values
    sums = [cgutils.alloca_once_value(builder, ir.Constant(FLOATS, None)) for _ in range(rows)]
    cursor = cgutils.alloca_once_value(builder, matrix)
    with cgutils.for_range(builder, terms) as term:
        offset = builder.load(builder.gep(offsets, [term.index]))
        pixels = builder.load(_vector_at(builder, source, offset), align=4)
        _accumulate(builder, sums, cursor, columns, pixels)
    _store_rows(builder, sums, out, pitch, add)


def _store_rows(builder: Any, sums: list[Any], out: Any, pitch: Any, add: Any) -> None:
    places = (builder.mul(pitch, pitch.type(i)) for i in range(len(sums)))
    targets = [_vector_at(builder, out, place) for place in places]
    with builder.if_then(add):
        for target, accumulator in zip(targets, sums, strict=True):
            added = builder.fadd(builder.load(accumulator), builder.load(target, align=4))
            builder.store(added, accumulator)
    for target, accumulator in zip(targets, sums, strict=True):
        builder.store(builder.load(accumulator), target, align=4)


@intrinsic
def dense_block(
    _typing: Any, out: Any, to: Any, pitch: Any, add: Any, source: Any, at: Any, step: Any,
    rows: Any, weights: Any, first: Any, terms: Any,
) -> Any:  # fmt: skip
    """Compute `rows` ≤ `BLOCK_ROWS` vectors of a matrix product, with the channels in the lanes.

    For i < rows, the vector at ``out[to + i * pitch]`` is set to (or, if `add`, increased by)
    ``sum(source[at + i * step + t] * load(weights, first + t * LANES) for t in range(terms))``.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _, to, pitch, add, _, at, step, rows, _, first, terms = arguments
        address = _addresses(context, builder, signature, arguments)
        if context.enable_boundscheck:
            row, term = (builder.sub(each, each.type(1)) for each in (rows, terms))
            address(0, builder.add(to, builder.mul(row, pitch)), LANES)
            address(4, builder.add(builder.add(at, term), builder.mul(row, step)))
            address(8, builder.add(first, builder.mul(term, term.type(LANES))), LANES)
        pointers = address(0, to, LANES), address(4, at), address(8, first, LANES)
        _call_for_rows(builder, rows, _dense, *pointers, pitch, step, terms, add)

    index = types.intp
    kinds = (out, index, index, types.boolean, source, index, index, index, weights, index, index)
    return types.void(*kinds), emit


def _dense(builder: Any, rows: int, *values: Any) -> None:
    out, source, weights, pitch, step, terms, add = values
    sums = [cgutils.alloca_once_value(builder, ir.Constant(FLOATS, None)) for _ in range(rows)]
    cursor = cgutils.alloca_once_value(builder, source)
    with cgutils.for_range(builder, terms) as term:
        place = builder.mul(term.index, terms.type(LANES))
        lanes = builder.load(_vector_at(builder, weights, place), align=4)
        _accumulate(builder, sums, cursor, terms.type(1), lanes, step)
    _store_rows(builder, sums, out, pitch, add)


@intrinsic
def fold_block(
    _typing: Any, scratch: Any, to: Any, pitch: Any, width: Any, rows: Any,
    factors: Any, factor: Any, offsets: Any, offset: Any, evens: Any, terms: Any,
    prefetched: Any, prefetch_at: Any,
) -> Any:  # fmt: skip
    """Compute `rows` ≤ `BLOCK_ROWS` rows of a product whose terms are sums or differences.

    With (a, b) the t-th pair of `offsets` from `offset` on, and p < width, ``scratch[to + i * pitch
    + p]`` is set to the sum over t < terms of ``factors[factor + t * rows + i] * (scratch[a + p] ±
    scratch[b + p])``. The sign is + for the first `evens` terms.

    Meanwhile it prefetches as many values of `prefetched` as it computes, from `prefetch_at` on.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _, to, pitch, width, rows, _, factor, _, offset, evens, terms, prefetched, prefetch_at = (
            arguments
        )
        address, one = _addresses(context, builder, signature, arguments), rows.type(1)
        if context.enable_boundscheck:
            end = builder.and_(builder.sub(width, one), width.type(-LANES))
            last = builder.add(to, builder.mul(builder.sub(rows, one), pitch))
            address(0, builder.add(last, end), LANES)
            address(5, builder.add(factor, builder.sub(builder.mul(terms, rows), one)))
            with cgutils.for_range(builder, builder.add(terms, terms)) as term:
                at = builder.load(address(7, builder.add(offset, term.index)))
                address(0, at)
                address(0, builder.add(at, end), LANES)
        pointers = address(0, to), address(5, factor), address(0, to.type(0)), address(7, offset)
        # A prefetch past the array's end does no harm, so this address is not checked.
        first = context.make_array(signature.args[11])(context, builder, prefetched).data
        upcoming = builder.gep(first, [prefetch_at])
        _call_for_rows(builder, rows, _fold, *pointers, upcoming, pitch, width, evens, terms)

    index = types.intp
    kinds = (scratch, *[index] * 4, factors, index, offsets, *[index] * 3, prefetched, index)
    return types.void(*kinds), emit


def _prefetch(builder: Any, pointer: Any) -> None:
    byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
    signature = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(pointer, byte), word(0), word(2), word(1)])


def _fold(builder: Any, rows: int, *values: Any) -> None:
    out, factors, source, offsets, upcoming, pitch, width, evens, terms = values
    index = width.type
    sums = [cgutils.alloca_once(builder, FLOATS) for _ in range(rows)]
    cursor = cgutils.alloca_once(builder, factors.type)
    with cgutils.for_range_slice(builder, index(0), width, index(LANES)) as (p, _):
        shifted = builder.gep(source, [p])
        builder.store(factors, cursor)
        for line in range(0, rows * LANES, 16):
            _prefetch(
                builder,
                builder.gep(upcoming, [builder.add(builder.mul(p, index(rows)), index(line))]),
            )
        for accumulator in sums:
            builder.store(ir.Constant(FLOATS, None), accumulator)
        for combine, start, stop in (builder.fadd, index(0), evens), (builder.fsub, evens, terms):
            with cgutils.for_range(builder, stop, start) as term:
                pair = builder.gep(offsets, [builder.add(term.index, term.index)])
                places = (builder.load(builder.gep(pair, [index(n)])) for n in (0, 1))
                a, b = (builder.load(_vector_at(builder, shifted, at), align=4) for at in places)
                _accumulate(builder, sums, cursor, index(rows), combine(a, b))
        for i, accumulator in enumerate(sums):
            target = _vector_at(builder, out, builder.add(p, builder.mul(pitch, index(i))))
            builder.store(builder.load(accumulator), target, align=4)
