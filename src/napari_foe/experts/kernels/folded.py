"""The passes of `filters` for a bank with mirror symmetry, in about a quarter of the operations.

An *atom* is a filter that is even or odd along each axis. It needs only one quadrant of its taps,
if the pixels that mirror one another have been added or subtracted, or *folded*, first. Each filter
of such a bank is an atom, or one of a pair that are the sum and the difference of two atoms. The
pooling is taken to be sparse. `folding` lays a bank out for these kernels.
"""

from typing import NamedTuple

from napari_foe._utils.compiling import as_int, helper, kernel
from napari_foe._utils.hints import Singles
from napari_foe._utils.simd import (
    LANES,
    load,
    positive_part,
    splat,
    split_binary,
    store,
    total,
)
from napari_foe.experts.kernels.filters import CHUNK, PITCH, Bank, Offsets, log_sum
from napari_foe.experts.kernels.products import fold_block

#: The positions whose sparse sums are made at once. Their rows stay in the L1 cache.
STRIP = 4 * LANES


class Products(NamedTuple):
    """Linear combinations of sums and differences of rows. See `fold_block`."""

    blocks: Offsets  #: (blocks, 6): to, rows, factor, offset, evens and terms
    factors: Singles
    offsets: Offsets


class Sparse(NamedTuple):
    """A matrix in CSR form, whose column indices (`sources`) are offsets in the scratch array."""

    starts: Offsets
    sources: Offsets
    factors: Singles


class Folded(NamedTuple):
    """A bank as atoms. A place is an offset in the scratch array, which holds a chunk's rows."""

    #: (n, 5): the places of a sum and a difference, the plane of the patch, and two rows' offsets
    row_folds: Offsets
    plane_folds: Offsets  #: (n, 2): the places of two rows that become their sum and difference
    forward: Products  #: from the folded rows to the atoms' responses
    backward: Products  #: its transpose, into rows that lie `lines` after the folded ones
    lines: int
    places: Offsets  #: (K,): the place of each filter's response, and of the atom before that
    singles: Offsets  #: the filters that are atoms
    pairs: Offsets  #: the first filter of each pair
    pool: Sparse  #: from the squares to the experts
    unpool: Sparse
    squares: int
    experts: int
    products: int
    width: int  #: of the pixels that a chunk's patches cover


@helper
def _butterfly(
    out: Singles, to_a: int, to_b: int, source: Singles, a: int, b: int, width: int
) -> None:
    """Set the rows of `out` at `to_a` and `to_b` to the sum and the difference of two rows."""
    for p in range(0, width, LANES):
        first, second = load(source, a + p), load(source, b + p)
        store(out, to_a + p, first + second)
        store(out, to_b + p, first - second)


@helper
def _multiply_out(
    products: Products, scratch: Singles, width: int, prefetched: Singles, prefetch_at: int
) -> None:
    blocks = products.blocks
    for n in range(len(blocks)):
        fold_block(
            scratch, blocks[n, 0], PITCH, width, blocks[n, 1], products.factors, blocks[n, 2],
            products.offsets, blocks[n, 3], blocks[n, 4], blocks[n, 5], prefetched, prefetch_at,
        )  # fmt: skip
        prefetch_at += blocks[n, 1] * width


@helper
def _respond(
    bank: Bank, folded: Folded, scratch: Singles, x: Singles, plane: int, at: int,
    weights: Singles, weights_at: int,
) -> None:  # fmt: skip
    """Put the atoms' responses to one chunk of `x` in their rows, and prefetch its weights."""
    folds = folded.row_folds
    for n in range(len(folds)):
        first = bank.neighbours[plane, folds[n, 2]] + at
        lower, upper = first + folds[n, 3], first + folds[n, 4]
        _butterfly(scratch, folds[n, 0], folds[n, 1], x, lower, upper, folded.width)
    for n in range(len(folded.plane_folds)):
        a, b = folded.plane_folds[n, 0], folded.plane_folds[n, 1]
        _butterfly(scratch, a, b, scratch, a, b, folded.width)
    _multiply_out(folded.forward, scratch, as_int(CHUNK), weights, weights_at)


@helper
def _scatter(
    bank: Bank, folded: Folded, scratch: Singles, out: Singles, plane: int, at: int
) -> None:
    """Add the transpose of `_respond` to `out`."""
    _multiply_out(folded.backward, scratch, folded.width, out, bank.neighbours[plane, 0] + at)
    folds, lines = folded.row_folds, folded.lines
    for n in range(len(folded.plane_folds)):
        a, b = lines + folded.plane_folds[n, 0], lines + folded.plane_folds[n, 1]
        _butterfly(scratch, a, b, scratch, a, b, folded.width)
    for n in range(len(folds)):
        first = bank.neighbours[plane, folds[n, 2]] + at
        lower, upper = first + folds[n, 3], first + folds[n, 4]
        sums, differences = lines + folds[n, 0], lines + folds[n, 1]
        for p in range(0, folded.width, LANES):
            even, odd = load(scratch, sums + p), load(scratch, differences + p)
            store(out, lower + p, load(out, lower + p) + (even + odd))
            store(out, upper + p, load(out, upper + p) + (even - odd))


@helper
def _butterfly_pairs(folded: Folded, scratch: Singles, p: int) -> None:
    """Turn a strip of the atoms' responses into the filters', or apply the transpose."""
    for k in folded.pairs:
        a, b = folded.places[k] + p, folded.places[k + 1] + p
        _butterfly(scratch, a, b, scratch, a, b, as_int(STRIP))


@helper
def _sparse_row(matrix: Sparse, row: int, first: float, scratch: Singles) -> tuple[Singles, ...]:
    """Return the four vectors of a strip of `first` plus one row of a product."""
    a = b = c = d = splat(first)
    for n in range(matrix.starts[row], matrix.starts[row + 1]):
        at, factor = as_int(matrix.sources[n]), splat(matrix.factors[n])
        a += factor * load(scratch, at)
        b += factor * load(scratch, at + LANES)
        c += factor * load(scratch, at + 2 * LANES)
        d += factor * load(scratch, at + 3 * LANES)
    return a, b, c, d


@helper
def _expert_weights(alpha: Singles, folded: Folded, scratch: Singles) -> None:
    """Compute a strip of each α_j / (1 + s_j), and multiply the products by 1 + s_j."""
    for j in range(len(alpha)):
        values, weight = _sparse_row(folded.pool, j, 1.0, scratch), splat(alpha[j])
        product = folded.products + 2 * j * LANES
        mantissa, exponent = load(scratch, product), load(scratch, product + LANES)
        for n in range(4):
            store(scratch, folded.experts + j * STRIP + n * LANES, weight / values[n])
            part, power = split_binary(values[n])
            mantissa, exponent = mantissa * part, exponent + power
        mantissa, power = split_binary(mantissa)
        store(scratch, product, mantissa)
        store(scratch, product + LANES, exponent + power)


@kernel
def reweight(
    start: int, stop: int, scratch: Singles, bank: Bank, folded: Folded,
    gain: Singles, x: Singles, weights: Singles, gradient: Singles,
) -> float:  # fmt: skip
    """Do what `filters.reweight` does. With empty `weights`, only return the energy."""
    count = len(bank.bias)
    for j in range(len(bank.alpha)):
        store(scratch, folded.products + 2 * j * LANES, splat(1.0))
        store(scratch, folded.products + (2 * j + 1) * LANES, splat(0.0))
    for plane in range(len(bank.taps)):
        for at in range(start, stop, CHUNK):
            place = plane * bank.positions + at
            weights_at = place * count % max(len(weights), 1)
            _respond(bank, folded, scratch, x, plane, at, weights, weights_at)
            for p in range(0, CHUNK, STRIP):
                _butterfly_pairs(folded, scratch, p)
                for k in range(count):
                    row, bias = folded.places[k] + p, splat(bank.bias[k])
                    for q in range(0, STRIP, LANES):
                        response = (load(scratch, row + q) + bias) * load(gain, place + p + q)
                        store(scratch, row + q, response)
                        store(scratch, folded.squares + k * STRIP + q, 0.5 * response * response)
                _expert_weights(bank.alpha, folded, scratch)
                if not len(weights):
                    continue
                for k in range(count):
                    sums = _sparse_row(folded.unpool, k, 0.0, scratch)
                    row, stored = folded.places[k] + p, weights_at + k * CHUNK + p
                    for n in range(4):
                        factor = load(gain, place + p + n * LANES)
                        weight = sums[n] * factor
                        store(weights, stored + n * LANES, positive_part(weight * factor))
                        store(scratch, row + n * LANES, weight * load(scratch, row + n * LANES))
                _butterfly_pairs(folded, scratch, p)
            if len(weights):
                _scatter(bank, folded, scratch, gradient, plane, at)
    return log_sum(bank.alpha, scratch[folded.products :])


@kernel
def multiply(
    start: int, stop: int, scratch: Singles, bank: Bank, folded: Folded,
    weights: Singles, v: Singles, out: Singles,
) -> float:  # fmt: skip
    """Do what `filters.multiply` does."""
    curvature = 0.0
    for plane in range(len(bank.taps)):
        for at in range(start, stop, CHUNK):
            sums, stored = splat(0.0), (plane * bank.positions + at) * len(bank.bias)
            _respond(bank, folded, scratch, v, plane, at, weights, stored)
            for k in folded.singles:
                row, own = folded.places[k], stored + k * CHUNK
                for p in range(0, CHUNK, LANES):
                    response = load(scratch, row + p)
                    weighted = response * load(weights, own + p)
                    store(scratch, row + p, weighted)
                    sums += weighted * response
            for k in folded.pairs:
                row, other, own = folded.places[k], folded.places[k + 1], stored + k * CHUNK
                for p in range(0, CHUNK, LANES):
                    a, b = load(scratch, row + p), load(scratch, other + p)
                    first = (a + b) * load(weights, own + p)
                    second = (a - b) * load(weights, own + CHUNK + p)
                    store(scratch, row + p, first + second)
                    store(scratch, other + p, first - second)
                    sums += first * (a + b) + second * (a - b)
            curvature += total(sums)
            _scatter(bank, folded, scratch, out, plane, at)
    return curvature
