"""One level of an image pyramid, with mirrored borders."""

import math
from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.compiling import as_int, helper, kernel
from napari_foe._utils.hints import Singles, Values
from napari_foe._utils.parallel import run_all

Mirroring = NDArray[np.uintp]

_PIXELS_A_BAND = 1 << 17


class Planes(NamedTuple):
    """Planes in a flat array: pixel (p, i, j) is at ``p * pitch + i * stride + j``."""

    flat: Values
    pitch: int
    stride: int


class _Sampling(NamedTuple):
    """Coarse row i is Σ_a taps[a] · (fine row rows[step · i + a]), and likewise the columns."""

    taps: Singles
    step: int
    rows: Mirroring
    columns: Mirroring
    before: int  #: the number of `columns` ahead of the image's own
    planes: int
    fine_width: int
    coarse_height: int
    coarse_width: int


class PyramidLevel:
    """Blurs each plane, keeps every 2^`level`-th pixel, and adds a mirrored `margin`.

    The blur is the binomial [1, 3, 3, 1] / 8 for each halving. Values are doubled at each halving,
    which preserves the L2 norm of a smooth image, so that a weight means the same at every level.
    """

    def __init__(self, shape: tuple[int, ...], level: int, margin: int) -> None:
        self.step = step = 2**level
        taps = _taps(level)
        height, width = (-(-side // step) + margin for side in shape[-2:])
        self.input_shape, self.output_shape = shape, (*shape[:-2], height, width)
        before = margin // 2 * step + (len(taps) - step) // 2

        def mirrored(side: int, count: int) -> Mirroring:
            places = (np.arange(step * (count - 1) + len(taps)) - before) % (2 * side)
            return np.asarray(np.minimum(places, 2 * side - 1 - places), np.uintp)

        self._sampling = _Sampling(
            taps, step, mirrored(shape[-2], height), mirrored(shape[-1], width), before,
            math.prod(shape[:-2]), shape[-1], height, width,
        )  # fmt: skip
        count = -(-math.prod(shape) // _PIXELS_A_BAND)
        self._fine_bands, self._coarse_bands = (
            list(pairwise(side * band // count for band in range(count + 1)))
            for side in (shape[-2], height)
        )

    def apply(self, image: Values) -> Values:
        """Return the level of `image`."""
        coarse = np.empty(self.output_shape, image.dtype)
        run_all(self.reducing(_planes(np.array(image, order="C")), _planes(coarse)))
        return coarse

    def adjoint(self, image: Values) -> Values:
        """Return the transpose of `apply` on a coarse `image`."""
        fine = np.zeros(self.input_shape, image.dtype)
        run_all(self.expanding(_planes(np.array(image, order="C")), _planes(fine)))
        return fine

    def reducing(self, fine: Planes, coarse: Planes) -> list[Callable[[], None]]:
        """Return the jobs that write the level of `fine` to `coarse`."""
        return [
            partial(_reduce, *band, self._sampling, fine, coarse) for band in self._coarse_bands
        ]

    def expanding(self, coarse: Planes, fine: Planes) -> list[Callable[[], None]]:
        """Return the jobs that add the adjoint of `coarse` to `fine`.

        The n-th job of every level of one image writes to the same rows.
        """
        return [partial(_expand, *band, self._sampling, coarse, fine) for band in self._fine_bands]


@cache
def _taps(level: int) -> Singles:
    taps = np.ones(1)
    for halving in range(level):
        taps = np.convolve(taps, np.kron([1, 3, 3, 1], np.eye(1, 2**halving)[0]) / 8)
    return np.asarray(np.trim_zeros(taps) * math.sqrt(2**level), np.float32)


def _planes(image: Values) -> Planes:
    return Planes(image.reshape(-1), image.shape[-2] * image.shape[-1], image.shape[-1])


@helper
def _axpy(target: Values, factor: float, source: Values) -> None:
    for j in range(len(target)):
        target[j] += factor * source[j]


@helper
def _halve(line: Values, half: Values) -> None:
    """Set half[j] = line[2j] + 3 line[2j + 1] + 3 line[2j + 2] + line[2j + 3]."""
    three = np.float32(3)
    for j in range(len(half)):
        half[j] = line[2 * j] + line[2 * j + 3] + three * (line[2 * j + 1] + line[2 * j + 2])


@helper
def _double(half: Values, line: Values) -> None:
    """Set `line` by the transpose of `_halve`."""
    three, last = np.float32(3), len(half) - 1
    line[0], line[1] = half[0], three * half[0]
    for j in range(last):
        line[2 * j + 2], line[2 * j + 3] = (
            three * half[j] + half[j + 1],
            half[j] + three * half[j + 1],
        )
    line[2 * last + 2], line[2 * last + 3] = three * half[last], half[last]


@kernel
def _reduce(start: int, stop: int, sampling: _Sampling, fine: Planes, coarse: Planes) -> None:
    """Set the coarse rows from `start` to `stop`: blur down the columns, then along the row."""
    taps, step, width, columns = sampling.taps, sampling.step, sampling.fine_width, sampling.columns
    line = np.empty(len(columns), fine.flat.dtype)
    half, before = np.empty_like(line), sampling.before
    own, factor = line[before : before + width], np.float32(math.sqrt(step) / step**3)
    for plane in range(sampling.planes):
        for i in range(start, stop):
            for j in range(width):
                own[j] = 0
            for a in range(len(taps)):
                at = plane * fine.pitch + as_int(sampling.rows[step * i + a]) * fine.stride
                _axpy(own, factor * taps[a], fine.flat[at : at + width])
            for j in range(before):
                line[j] = own[columns[j]]
            for j in range(before + width, len(line)):
                line[j] = own[columns[j]]
            at = plane * coarse.pitch + i * coarse.stride
            target = coarse.flat[at : at + sampling.coarse_width]
            if step == 1:
                for j in range(len(target)):
                    target[j] = line[j]
            else:
                source, rest = line, half
                while len(source) > 2 * len(target) + 2:
                    length = len(source) // 2 - 1
                    _halve(source, rest[:length])
                    source, rest = rest[:length], rest[length:]
                _halve(source, target)


@kernel
def _expand(start: int, stop: int, sampling: _Sampling, coarse: Planes, fine: Planes) -> None:
    """Add to the fine rows from `start` to `stop` by the transpose of `_reduce`."""
    taps, step, width, columns = sampling.taps, sampling.step, sampling.fine_width, sampling.columns
    line = np.empty(len(columns), fine.flat.dtype)
    half, before = np.empty_like(line), sampling.before
    own, factor = line[before : before + width], np.float32(math.sqrt(step) / step**3)
    for plane in range(sampling.planes):
        for i in range(sampling.coarse_height):
            expanded = False
            for a in range(len(taps)):
                row = as_int(sampling.rows[step * i + a])
                if not start <= row < stop:
                    continue
                if not expanded:
                    expanded, at = True, plane * coarse.pitch + i * coarse.stride
                    source = coarse.flat[at : at + sampling.coarse_width]
                    if step == 1:
                        for j in range(len(source)):
                            line[j] = source[j]
                    else:
                        rest = half
                        while 2 * len(source) + 2 < len(line):
                            length = 2 * len(source) + 2
                            _double(source, rest)
                            source, rest = rest[:length], rest[length:]
                        _double(source, line)
                    for j in range(before):
                        own[columns[j]] += line[j]
                    for j in range(before + width, len(line)):
                        own[columns[j]] += line[j]
                at = plane * fine.pitch + row * fine.stride
                _axpy(fine.flat[at : at + width], factor * taps[a], own)
