"""The compiled layers of the guide: 3×3 convolutions, and linear maps of each pixel's channels.

The convolutions use Winograd's F(4×4, 3×3), which needs a quarter of the multiplications (Lavin and
Gray, 2016): a tile of outputs is Aᵀ [Σ_channels (G w Gᵀ) ⊙ (Bᵀ d B)] A, for its 6×6 inputs d.
"""

from typing import NamedTuple

import numpy as np

from napari_foe._utils.compiling import as_bool, as_int, helper, kernel
from napari_foe._utils.hints import Singles
from napari_foe._utils.parallel import spread
from napari_foe._utils.simd import LANES, load, positive_part, square_root, store
from napari_foe.experts.guide.maps import TILE, Images, Lines, Maps, exchange, padded
from napari_foe.experts.kernels.layout import zeros
from napari_foe.experts.kernels.products import BLOCK_ROWS, dense_block

#: G, for the interpolation points 0, ±1, ±2 and infinity.
_G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_SPAN = TILE + 2
#: So many tiles are transformed together, and then stay in the processor's cache.
_CHUNK = 4 * BLOCK_ROWS
#: Multiply-adds in a band: enough that handing it to another thread pays.
_BAND_WORK = 10_000_000


class Layer(NamedTuple):
    """Matrices from `inputs` to `outputs` channels, packed as `dense_block` reads them."""

    weights: Singles  #: (matrices, vectors of outputs, inputs, LANES), flat
    biases: Singles
    inputs: int
    outputs: int

    @classmethod
    def of(cls, matrices: np.ndarray, biases: np.ndarray) -> "Layer":
        """Return the layer of `matrices` with the shape (..., outputs, inputs)."""
        outputs, inputs = matrices.shape[-2:]
        spare = 0, padded(outputs) - outputs
        wide = np.pad(matrices.reshape(-1, outputs, inputs), [(0, 0), spare, (0, 0)])
        weights = zeros(wide.size)
        weights[:] = wide.reshape(-1, LANES, inputs).mT.ravel()
        return cls(weights, np.pad(biases, spare).astype(np.float32), inputs, outputs)

    @classmethod
    def of_filters(cls, matrix: Singles, biases: Singles) -> "Layer":
        """Return the convolution of a `matrix` whose columns are ordered by row, column and channel."""
        filters = matrix.reshape(len(matrix), 9, -1).swapaxes(0, 1)
        return cls.of(np.tensordot(np.kron(_G, _G), filters, 1), biases)


def convolve(layer: Layer, source: Maps, target: Maps, relu: bool, add: bool, depth: int) -> None:
    """Set `target` to the `layer`'s output, perhaps after a `relu`, or `add` that to it.

    With a `depth`, the planes form stacks of so many. The first quarter of the channels is then read
    from the plane before, and the second from the one after.
    """
    tiles = source.planes * -(-source.rows // TILE) * -(-source.columns // TILE)
    band = _CHUNK * (1 + _BAND_WORK // (layer.weights.size * _CHUNK))
    quarters = np.minimum(np.arange(source.step) // max(layer.inputs // 4, 1), 2)
    quarters[:] = quarters if depth and layer.inputs > 3 else 2
    masks = np.array([quarters == 0, quarters == 2, quarters == 1], np.float32).ravel()
    # An odd number of vectors, or the 36 rows would compete for the same cache sets.
    slot = _CHUNK * max(source.step, target.step) + LANES

    def run(first: int) -> None:
        room, last = zeros(2 * _SPAN**2 * LANES + (_SPAN**2 + 1) * slot), min(first + band, tiles)
        _convolve(first, last, layer, source, target, relu, add, depth or 1, masks, room, slot)

    spread(run, range(0, tiles, band))


def project(layer: Layer, source: Lines, target: Lines) -> None:
    """Add the `layer`'s output for each vector of `source` to that of `target`."""

    def run(band: slice) -> None:
        reads, writes = (each._replace(starts=each.starts[band]) for each in (source, target))
        _project(layer, reads, writes, 0.0)

    spread(run, _bands(layer, source))


def project_out(layer: Layer, source: Lines, target: Images, top: float) -> None:
    """Set each 2×2 cell of `target` to the output z, or with a `top` to top · (½ + ½ z / √(1 + z²))."""
    length = source.columns * (step := len(layer.biases))

    def run(band: slice) -> None:
        count = len(starts := source.starts[band])
        cells = Lines(zeros(count * length), length * np.arange(count), step, source.columns)
        _project(layer, source._replace(starts=starts), cells, float(top))
        exchange(band.start, cells, target, True)

    spread(run, _bands(layer, source))


def _bands(layer: Layer, lines: Lines) -> list[slice]:
    band = 1 + _BAND_WORK // (3 * layer.weights.size * lines.columns)
    return [slice(first, first + band) for first in range(0, len(lines.starts), band)]


@helper
def _multiply(
    out: Singles, to: int, pitch: int, add: bool, source: Singles, at: int, step: int, count: int,
    layer: Layer, number: int,
) -> None:  # fmt: skip
    """Apply the `layer`'s matrix of this `number` to `count` vectors, which lie a `step` apart."""
    for p in range(0, len(layer.biases), LANES):
        first = (number * len(layer.biases) + p) * layer.inputs
        for row in range(0, count, BLOCK_ROWS):
            dense_block(
                out, to + row * pitch + p, pitch, add, source, at + row * step, step,
                min(BLOCK_ROWS, count - row), layer.weights, first, layer.inputs,
            )  # fmt: skip


@kernel
def _project(layer: Layer, source: Lines, target: Lines, top: float) -> None:
    for line in range(len(source.starts)):
        out, to = target.flat, target.starts[line]
        _multiply(
            out, to, target.step, as_bool(True), source.flat, source.starts[line], source.step,
            source.columns, layer, as_int(0),
        )  # fmt: skip
        for j in range(source.columns):
            for p in range(0, len(layer.biases), LANES):
                z = load(out, to + j * target.step + p) + load(layer.biases, p)
                if top:
                    z = top / 2 * (1.0 + z / square_root(1.0 + z * z))
                store(out, to + j * target.step + p, z)


@helper
def _forward(
    source: Singles, at: int, down: int, across: int, out: Singles, to: int, right: int
) -> None:
    """Write (Bᵀ d)ᵀ, for 6×6 vectors d, with its columns so far to the `right` of one another."""
    for n in range(_SPAN):
        i, o = at + n * across, to + n * _SPAN * right
        d1, d3 = load(source, i + down), load(source, i + 3 * down)
        store(out, o + 5 * right, 4 * d1 + load(source, i + 5 * down) - 5 * d3)
        d2, d4 = load(source, i + 2 * down), load(source, i + 4 * down)
        store(out, o, 4 * load(source, i) + d4 - 5 * d2)
        even, odd = d4 - 4 * d2, d3 - 4 * d1
        store(out, o + right, even + odd)
        store(out, o + 2 * right, even - odd)
        even, odd = d4 - d2, d3 - d1
        store(out, o + 3 * right, even + 2 * odd)
        store(out, o + 4 * right, even - 2 * odd)


@helper
def _back(room: Singles, at: int, right: int, columns: int, to: int) -> None:
    """Write (Aᵀ m)ᵀ, for six rows of so many `columns` of vectors m, as rows of four vectors."""
    for n in range(columns):
        i, down, o = at + n * right, columns * right, to + n * TILE * LANES
        m1, m2 = load(room, i + down), load(room, i + 2 * down)
        even, odd = m1 + m2, m1 - m2
        m3, m4 = load(room, i + 3 * down), load(room, i + 4 * down)
        far_even, far_odd = m3 + m4, m3 - m4
        store(room, o, load(room, i) + even + far_even)
        store(room, o + LANES, odd + 2 * far_odd)
        store(room, o + 2 * LANES, even + 4 * far_even)
        store(room, o + 3 * LANES, odd + 8 * far_odd + load(room, i + 5 * down))


@helper
def _shifted(maps: Maps, at: int, channel: int, depth: int, masks: Singles, room: Singles) -> None:
    """Copy 6×6 vectors to the start of `room`, each lane from the plane that its mask chooses."""
    index = at // maps.pitch % depth
    has_before, has_after = index > 0, index < depth - 1
    before, own = load(masks, channel) * has_before, load(masks, maps.step + channel)
    after = load(masks, 2 * maps.step + channel) * has_after
    for n in range(_SPAN**2):
        i = at + n // _SPAN * maps.stride + n % _SPAN * maps.step
        values = own * load(maps.flat, i) + before * load(maps.flat, i - maps.pitch * has_before)
        store(room, n * LANES, values + after * load(maps.flat, i + maps.pitch * has_after))


@kernel
def _convolve(
    start: int, stop: int, layer: Layer, source: Maps, target: Maps, relu: bool, add: bool,
    depth: int, masks: Singles, room: Singles, slot: int,
) -> None:  # fmt: skip
    """Convolve a band of tiles. The `room` holds two tiles of vectors, and then 37 `slot`s."""
    down, across = (source.rows + TILE - 1) // TILE, (source.columns + TILE - 1) // TILE
    zero, one, row = as_int(0), as_int(LANES), as_int(_SPAN * LANES)
    half, slots = _SPAN * row, 2 * _SPAN * row
    for first in range(start, stop, _CHUNK):
        count = min(_CHUNK, stop - first)
        for n in range(count):
            plane, tile = divmod(first + n, down * across)
            at = plane * source.pitch + TILE * (
                tile // across * source.stride + tile % across * source.step
            )
            for c in range(0, source.step, LANES):
                if masks[source.step + c]:
                    _forward(source.flat, at + c, source.stride, source.step, room, half, one)
                else:
                    _shifted(source, at + c, c, depth, masks, room)
                    _forward(room, zero, row, one, room, half, one)
                _forward(room, half, row, one, room, slots + slot + n * source.step + c, slot)
        # Each product overwrites the slot before its own.
        for k in range(_SPAN**2):
            to = slots + k * slot
            _multiply(
                room, to, target.step, as_bool(False), room, to + slot, source.step, count, layer, k
            )
        for n in range(count):
            plane, tile = divmod(first + n, down * across)
            top, left = TILE * (tile // across), TILE * (tile % across)
            to = plane * target.pitch + (top + 1) * target.stride + (left + 1) * target.step
            for c in range(0, target.step, LANES):
                _back(room, slots + n * target.step + c, slot, as_int(_SPAN), half)
                _back(room, half, one, as_int(TILE), zero)
                for i in range(min(TILE, target.rows - top)):
                    for j in range(min(TILE, target.columns - left)):
                        z = load(room, (i * TILE + j) * LANES) + load(layer.biases, c)
                        z, o = (
                            positive_part(z) if relu else z,
                            to + i * target.stride + j * target.step + c,
                        )
                        store(target.flat, o, z + load(target.flat, o) if add else z)
