"""Compiled passes of the Fields of Experts prior over a band of a flattened image.

The image is one flat float32 array, so a filter tap is a fixed offset and a patch is a position.
`gain` multiplies the responses at each position; it is 0 where a patch would wrap round a row's
end. A band is the same range of positions in every plane. It is walked in chunks of `CHUNK`
positions: a chunk's responses are computed, weighted and scattered back (the transposed filtering)
while they are still in cache, whatever the image's width. Weights are stored in the
same order (plane, chunk, filter, position), so a pass reads them as one stream.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.compiling import as_bool, as_int, helper, kernel
from napari_foe._utils.hints import Fractions, Singles
from napari_foe._utils.simd import (
    LANES,
    load,
    load_words,
    positive_part,
    splat,
    split_binary,
    store,
    total,
)
from napari_foe.experts.kernels.products import BLOCK_ROWS, mix_block

Offsets = NDArray[np.intp]

CHUNK = 256
#: Zeros on either side of each row of a chunk's responses, which scattering reads.
MARGIN = 3 * LANES
PITCH = CHUNK + MARGIN
#: A guide's gains are held in 16 bits, since they would take a third of the memory. This is 1.
FULL_GAIN = 65535


class Bank(NamedTuple):
    """K filters of d × m × m and J experts, laid out for P planes whose rows are `stride` apart."""

    filters: Singles  #: (d·m², K)
    taps: Offsets  #: (P, d·m²) where each tap lies for the first patch of each plane
    neighbours: Offsets  #: (P, d) where the planes start that each plane's filters span
    columns: Singles  #: (d, K·m, m): each column of each filter
    column_taps: Offsets  #: (K·m,) where a column's factor lies among a chunk's responses
    bias: Singles  #: (K,) added to the responses
    alpha: Singles  #: (J,)
    pool: Singles  #: (K, J), or empty if each filter is its own expert
    unpool: Singles  #: (J, K), its transpose
    gains: Fractions  #: (P · K · positions,) from a guide, or empty
    rows: Offsets  #: (max(J, K),) the multiples of PITCH
    stride: int
    positions: int  #: the number of positions in a plane


@helper
def mix(
    out: Singles, to: int, pitch: int, add: bool,
    matrix: Singles, source: Singles, at: int, offsets: Offsets, width: int,
) -> None:  # fmt: skip
    """Set out[to + i·pitch + p] to Σ_t matrix[t, i] source[at + offsets[t] + p], or `add` that."""
    count = matrix.shape[1]
    blocks = (count + BLOCK_ROWS - 1) // BLOCK_ROWS
    height = (count + blocks - 1) // blocks
    for p in range(0, width, LANES):
        row = 0
        while row < count:
            rows = min(height, count - row)
            mix_block(
                out, to + row * pitch + p, pitch, add, matrix, row, rows, source, at + p, offsets
            )
            row += rows


@helper
def _mix_chunk(
    matrix: Singles, source: Singles, at: int, offsets: Offsets, out: Singles, to: int
) -> None:
    """Fill one chunk's rows of `out`, `PITCH` apart, with linear combinations of `source`."""
    mix(out, to, as_int(PITCH), as_bool(False), matrix, source, at, offsets, as_int(CHUNK))


@helper
def _scatter(
    bank: Bank, columns: Singles, scratch: Singles, out: Singles, plane: int, at: int
) -> None:
    """Add Σ_k B_kᵀ z_k to `out`, for the rows z_k of one chunk at the start of `scratch`."""
    width, first = CHUNK + columns.shape[2] - 1, as_int(MARGIN)
    for level in range(len(columns)):
        to, taps = bank.neighbours[plane, level] + at, bank.column_taps
        mix(out, to, bank.stride, as_bool(True), columns[level], scratch, first, taps, width)


@helper
def _gain(bank: Bank, gain: Singles, plane: int, k: int, at: int) -> Any:
    """Return what multiplies a vector of the responses of filter k."""
    shared = load(gain, plane * bank.positions + at)
    if not len(bank.gains):
        return shared
    own = load_words(bank.gains, (plane * len(bank.bias) + k) * bank.positions + at)
    return shared * own * (1 / FULL_GAIN)


@helper
def _square(bank: Bank, scratch: Singles, gain: Singles, plane: int, at: int, to: int) -> None:
    """Complete one chunk's responses r_k with the bias, and put r_k²/2 in the rows at `to`."""
    for k in range(len(bank.bias)):
        for p in range(0, CHUNK, LANES):
            cell = k * PITCH + p
            response = (load(scratch, MARGIN + cell) + bank.bias[k]) * _gain(
                bank, gain, plane, k, at + p
            )
            store(scratch, MARGIN + cell, response)
            store(scratch, to + cell, 0.5 * response * response)


@helper
def _expert_weights(alpha: Singles, scratch: Singles, at: int, products: Singles) -> None:
    """Turn each row s_j at `at` into α_j / (1 + s_j), and multiply `products` by 1 + s_j.

    A product is kept as mantissas and exponents, so that one logarithm serves a whole band.
    """
    for j in range(len(alpha)):
        mantissa = load(products, 2 * j * LANES)
        exponent = load(products, (2 * j + 1) * LANES)
        for cell in range(at + j * PITCH, at + j * PITCH + CHUNK, LANES):
            value = 1.0 + load(scratch, cell)
            store(scratch, cell, alpha[j] / value)
            mantissa, power = split_binary(mantissa * value)
            exponent += power
        store(products, 2 * j * LANES, mantissa)
        store(products, (2 * j + 1) * LANES, exponent)


@helper
def log_sum(alpha: Singles, products: Singles) -> float:
    """Return Σ_j α_j log(product_j)."""
    energy = 0.0
    for j in range(len(alpha)):
        mantissa, exponent = 1.0, 0.0
        for lane in range(2 * j * LANES, (2 * j + 1) * LANES):
            mantissa *= products[lane]
            exponent += products[lane + LANES]
        energy += alpha[j] * (math.log(mantissa) + exponent * math.log(2.0))
    return energy


@kernel
def reweight(
    start: int, stop: int, scratch: Singles, bank: Bank,
    gain: Singles, x: Singles, weights: Singles, gradient: Singles,
) -> float:  # fmt: skip
    """Return the prior's energy over a band, store its weights and add its gradient.

    With r_k = gain · B_k x and s_j = Σ_k pool_kj r_k²/2, the energy is Σ_j α_j log(1 + s_j), the
    IRLS weights are w_k = gain² Σ_j pool_kj α_j / (1 + s_j), and the gradient Σ_k B_kᵀ w_k B_k x.
    Negative weights are stored as 0, which keeps the normal equations positive definite. If
    `weights` has room for one chunk only, each overwrites the last.
    """
    count, block = len(bank.bias), len(bank.rows) * PITCH
    first = as_int(MARGIN)
    squares, pooled, products = first + block, first + 2 * block, scratch[first + 3 * block :]
    for j in range(len(bank.alpha)):
        store(products, 2 * j * LANES, splat(1.0))
        store(products, (2 * j + 1) * LANES, splat(0.0))
    for plane in range(len(bank.taps)):
        for at in range(start, stop, CHUNK):
            stored = (plane * bank.positions + at) * count % len(weights)
            _mix_chunk(bank.filters, x, at, bank.taps[plane], scratch, first)
            _square(bank, scratch, gain, plane, at, squares)
            if bank.pool.size:
                _mix_chunk(bank.pool, scratch, squares, bank.rows, scratch, pooled)
                _expert_weights(bank.alpha, scratch, pooled, products)
                _mix_chunk(bank.unpool, scratch, pooled, bank.rows, scratch, squares)
            else:
                _expert_weights(bank.alpha, scratch, squares, products)
            for k in range(count):
                for p in range(0, CHUNK, LANES):
                    cell, factor = k * PITCH + p, _gain(bank, gain, plane, k, at + p)
                    weight = load(scratch, squares + cell) * factor
                    store(weights, stored + k * CHUNK + p, positive_part(weight * factor))
                    store(scratch, first + cell, weight * load(scratch, first + cell))
            _scatter(bank, bank.columns, scratch, gradient, plane, at)
    return log_sum(bank.alpha, products)


@kernel
def multiply(
    start: int, stop: int, scratch: Singles, bank: Bank, weights: Singles, v: Singles, out: Singles
) -> float:
    """Add H v to `out` and return vᵀ H v, for a band's share of H = Σ_k B_kᵀ diag(w_k) B_k."""
    count, first = len(bank.bias), as_int(MARGIN)
    curvature = 0.0
    for plane in range(len(bank.taps)):
        for at in range(start, stop, CHUNK):
            _mix_chunk(bank.filters, v, at, bank.taps[plane], scratch, first)
            sums, stored = splat(0.0), (plane * bank.positions + at) * count
            for k in range(count):
                for p in range(0, CHUNK, LANES):
                    response = load(scratch, first + k * PITCH + p)
                    weighted = response * load(weights, stored + k * CHUNK + p)
                    store(scratch, first + k * PITCH + p, weighted)
                    sums += weighted * response
            curvature += total(sums)
            _scatter(bank, bank.columns, scratch, out, plane, at)
    return curvature


@kernel
def scatter_weights(
    start: int, stop: int, scratch: Singles, bank: Bank,
    weights: Singles, norms: Singles, profile: Singles, out: Singles,
) -> float:  # fmt: skip
    """Scatter each patch's Σ_k norms_k w_k to its pixels in `out`, by the transposed `profile`.

    With the filters' squared norms and their mean square, this is close to the diagonal of H.
    """
    count = len(norms)
    for plane in range(len(bank.taps)):
        for at in range(start, stop, CHUNK):
            stored = (plane * bank.positions + at) * count
            for p in range(0, CHUNK, LANES):
                sums = splat(0.0)
                for k in range(count):
                    sums += norms[k] * load(weights, stored + k * CHUNK + p)
                store(scratch, MARGIN + p, sums)
            _scatter(bank, profile, scratch, out, plane, at)
    return 0.0
