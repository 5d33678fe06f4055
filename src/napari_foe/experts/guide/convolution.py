"""A compiled layer of the guide: a 3×3 or 1×1 convolution, with its bias and its activation.

Down the columns, 3×3 filters use Winograd's F(4, 3), which halves the multiplications (Lavin and Gray,
2016): out = Aᵀ [(G w) ⊙ (Bᵀ in)]. Strips of four rows are laid end to end in one long line, which is
walked in chunks, so that narrow images fill the vectors too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_foe._utils.compiling import as_bool, as_int, helper, kernel
from napari_foe._utils.hints import Singles
from napari_foe._utils.parallel import spread
from napari_foe._utils.simd import (
    LANES,
    load,
    load_some,
    positive_part,
    splat,
    square_root,
    store,
    store_some,
)
from napari_foe.experts.kernels.filters import Offsets, mix
from napari_foe.experts.kernels.layout import single, zeros

LINEAR, RELU, GAIN = range(3)
_CHUNK = 256
_PITCH = _CHUNK + LANES
#: Multiply-adds in a band of chunks: enough that handing it to another thread pays.
_BAND_WORK = 60_000_000


class Maps(NamedTuple):
    """Feature maps, of which (p, c, i, j) lies at ``flat[starts[p, c] + i * stride + j * step]``.

    It is 0 where the start is negative, and beyond the `sides` of the channel.
    """

    flat: Singles
    starts: Offsets  #: (planes, channels)
    sides: Offsets  #: (channels, 2)
    stride: int
    step: int

    @classmethod
    def of(cls, flat: Singles, starts: Offsets, sides: Sequence[int], stride: int) -> "Maps":
        """Return maps whose channels all have these `sides`."""
        return cls(flat, starts, np.full((starts.shape[1], 2), sides), stride, 1)

    def cells(self) -> "Maps":
        """Return the view in which the pixels of each 2×2 cell are channels."""
        phases = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
        starts = self.starts[:, None] + (phases @ (self.stride, 1))[:, None]
        sides = (self.sides + 1 - phases[:, None]) // 2
        return Maps(
            self.flat, starts.reshape(len(starts), -1), sides.reshape(-1, 2), 2 * self.stride, 2
        )


class Layer(NamedTuple):
    """The matrices of a convolution, transformed for strips of rows."""

    before: Singles  #: B
    matrices: Singles  #: (rows of a strip, columns of a filter × inputs, outputs)
    after: Singles  #: A
    biases: Singles
    taps: Offsets  #: where each row of a matrix finds its input

    @classmethod
    def of(cls, matrix: Singles, biases: Singles, side: int) -> "Layer":
        """Return the layer of a `matrix` whose columns are ordered by row, column and channel."""
        before, filters, after = np.eye(4), np.ones((4, 1)), np.eye(4)
        if side == 3:  # the polynomials are evaluated at these points, and at infinity
            points = np.array([0, 1, -1, 2, -2])
            after, filters, whole = (
                np.r_[np.vander(points, n, True), np.eye(n)[-1:]] for n in (4, 3, 6)
            )
            before = np.linalg.inv(whole)
        matrices = np.einsum("sr,ort->sto", filters, matrix.reshape(len(matrix), side, -1))
        taps = np.add.outer(range(side), _PITCH * np.arange(matrices.shape[1] // side)).ravel()
        return cls(single(before), single(matrices), single(after), single(biases), taps)


def convolve(layer: Layer, source: Maps, target: Maps, activation: int, add: bool) -> None:
    """Set `target` to the `layer`'s output, or `add` that to it."""
    (height, width), (reads, writes) = source.sides[0], layer.after.shape
    strips, pitch = int(-(-height // writes)), int(width + reads - writes)
    chunks = -(-len(source.starts) * strips * pitch // _CHUNK)
    band = 1 + _BAND_WORK // (layer.matrices.size * _CHUNK)
    rows = _PITCH * np.outer([1, len(target.sides)], range(reads))

    def run(first: int) -> None:
        room = zeros(_PITCH * reads * (1 + len(source.sides) + len(target.sides)) + LANES)
        last, runs = min(first + band, chunks), np.empty((_PITCH, 5), np.intp)
        _convolve(
            first, last, strips, pitch, layer, source, target, activation, add, room, rows, runs
        )

    spread(run, range(0, chunks, band))


@helper
def _runs(
    first: int, length: int, rim: int, strips: int, pitch: int, planes: int, runs: Offsets
) -> int:
    """List the runs of up to `LANES` pixels in so much of the line, and return how many there are.

    Each is its place in the chunk, its plane, its strip, its first column and its length.
    """
    at = count = 0
    while at < length and first + at < planes * strips * pitch:
        strip, left = divmod(first + at, pitch)
        size = 1 if left < rim else min(pitch - left, length - at, LANES)
        if left >= rim:
            runs[count, 0], runs[count, 1], runs[count, 2] = at, strip // strips, strip % strips
            runs[count, 3], runs[count, 4], count = left - rim, size, count + 1
        at += size
    return count


@helper
def _gather(maps: Maps, channel: int, runs: Offsets, rows: int, rim: int, room: Singles) -> None:
    """Copy the `runs` of a `channel`, with the `rim` of their strips, to the first `rows` of `room`."""
    for p in range(0, rows * _PITCH, LANES):
        store(room, p, splat(0.0))
    for n in range(len(runs)):
        start, top, left = (
            maps.starts[runs[n, 1], channel],
            runs[n, 2] * (rows - 2 * rim) - rim,
            runs[n, 3],
        )
        count = min(runs[n, 4], maps.sides[channel, 1] - left)
        for i in range(max(top, 0), min(top + rows, maps.sides[channel, 0]) * (start >= 0 < count)):
            at = start + i * maps.stride + left * maps.step
            values = (
                load_some(maps.flat, at, count, 1)
                if maps.step == 1
                else load_some(maps.flat, at, count, 2)
            )
            store_some(room, (i - top) * _PITCH + runs[n, 0], count, 1, values)


@helper
def _scatter(maps: Maps, channel: int, runs: Offsets, rows: int, room: Singles, add: bool) -> None:
    """Copy or `add` the first `rows` of `room` to the `runs` of a `channel`."""
    for n in range(len(runs)):
        start, top, left = maps.starts[runs[n, 1], channel], runs[n, 2] * rows, runs[n, 3]
        count = min(runs[n, 4], maps.sides[channel, 1] - left)
        for i in range(top, min(top + rows, maps.sides[channel, 0]) * (count > 0)):
            at, values = (
                start + i * maps.stride + left * maps.step,
                load(room, (i - top) * _PITCH + runs[n, 0]),
            )
            if maps.step == 1:
                values = values + load_some(maps.flat, at, count, 1) if add else values
                store_some(maps.flat, at, count, 1, values)
            else:
                values = values + load_some(maps.flat, at, count, 2) if add else values
                store_some(maps.flat, at, count, 2, values)


@kernel
def _convolve(
    start: int, stop: int, strips: int, pitch: int, layer: Layer, source: Maps, target: Maps,
    activation: int, add: bool, room: Singles, rows: Offsets, runs: Offsets,
) -> None:  # fmt: skip
    (reads, writes), inputs, outputs = layer.after.shape, len(source.sides), len(target.sides)
    turned, products, rim = (
        reads * _PITCH + LANES,
        reads * _PITCH * (1 + inputs) + LANES,
        (reads - writes) // 2,
    )
    no, zero, chunk, step = as_bool(False), as_int(0), as_int(_CHUNK), as_int(_PITCH)
    for first in range(start * _CHUNK, stop * _CHUNK, _CHUNK):
        own = runs[: _runs(first, chunk + 2 * rim, rim, strips, pitch, len(source.starts), runs)]
        for c in range(inputs):
            _gather(source, c, own, reads, rim, room)
            mix(
                room,
                turned + c * step,
                inputs * step,
                no,
                layer.before,
                room,
                zero,
                rows[0],
                chunk + 2 * rim,
            )
        for row in range(reads):
            to, at = products + row * outputs * step, turned + row * inputs * step
            mix(room, to, step, no, layer.matrices[row], room, at, layer.taps, chunk)
        own = runs[: _runs(first, chunk, zero, strips, pitch, len(source.starts), runs)]
        for c in range(outputs):
            mix(room, zero, step, no, layer.after, room, products + c * step, rows[1], chunk)
            for p in range(0, writes * _PITCH, LANES):
                z = load(room, p) + layer.biases[c]
                if activation == GAIN:
                    z = 0.5 + 0.5 * z / square_root(1.0 + z * z)
                store(room, p, positive_part(z) if activation == RELU else z)
            _scatter(target, c, own, writes, room, add)
