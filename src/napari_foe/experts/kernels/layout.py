"""An image and a model as the kernels want them: flat, aligned, and cut into bands."""

import threading
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.parallel import spread
from napari_foe.experts.kernels.filters import CHUNK, MARGIN, PITCH, Bank, Floats
from napari_foe.experts.kernels.simd import LANES
from napari_foe.experts.model import Model

#: Multiply-adds in a band of a filter pass, and pixels in a band of a vector pass: enough that
#: handing a band to another thread pays.
_FILTER_WORK = 8_000_000
_VECTOR_WORK = 512 * CHUNK
_MOST_BANDS = 128


def zeros(length: int) -> Floats:
    """Return float32 zeros that start on a cache line."""
    buffer = np.zeros(length + LANES, np.float32)
    skip = -(buffer.ctypes.data // 4) % LANES
    return buffer[skip : skip + length]


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _bands(length: int, least: int, multiple: int) -> list[tuple[int, int]]:
    """Cut `length` positions into equal bands of at least `least`, a `multiple` of them if many."""
    chunks = length // CHUNK
    count = chunks // -(-least // CHUNK)
    count = count // multiple * multiple or 1
    edges = [chunks * index // count * CHUNK for index in range(count + 1)]
    return list(pairwise(edges))


class Layout:
    """The flat arrangement of images of one shape for one model, and passes over it.

    Bands depend on the shape alone and their sums are added in order, so a pass gives the same bits
    on any number of threads.
    """

    def __init__(self, shape: tuple[int, ...], model: Model) -> None:
        self.shape, self._model = shape, model
        size, count = model.size, len(model.filters)
        self.stride = max(_round_up(shape[1], 8), LANES)  # vectors of two rows must not overlap
        if self.stride % 256 == 0:
            self.stride += LANES  # or the rows of a patch would compete for the same cache sets
        patch_rows = max(shape[0] - size + 1, 0)
        self.positions = _round_up(patch_rows * self.stride, CHUNK)
        reach = (size - 1) * self.stride + MARGIN
        self.length = _round_up(self.positions + reach, CHUNK)
        self.inside = self.zeros()
        self.image(self.inside)[:patch_rows, : max(shape[1] - size + 1, 0)] = 1
        self._vector_bands = _bands(self.length, _VECTOR_WORK, 2)
        least = _FILTER_WORK // (2 * count * size**2)
        self._filter_bands = _bands(
            self.positions, max(reach, least, self.positions // _MOST_BANDS), 4
        )
        self._rows = np.arange(max(count, len(model.alpha))) * PITCH
        self._local = threading.local()

    def zeros(self) -> Floats:
        """Return a flat image of zeros."""
        return zeros(self.length)

    def flat(self, image: NDArray[Any]) -> Floats:
        """Return a flat copy of a 2-D `image`."""
        flat = self.zeros()
        self.image(flat)[:] = image
        return flat

    def image(self, flat: Floats) -> Floats:
        """Return the 2-D view of a flat image."""
        rows, columns = self.shape
        return flat[: rows * self.stride].reshape(rows, self.stride)[:, :columns]

    def bank(self, scale: float, weight: float, level: float) -> Bank:
        """Lay out the model, with filters times `scale` and α times `weight`.

        The images that it will see have had the constant `level` taken off.
        """
        model, size = self._model, self._model.size
        filters = model.filters * scale
        count, along = len(filters), np.arange(size)
        pooling = np.empty((0, 0)) if model.pooling is None else model.pooling

        def single(array: NDArray[Any]) -> Floats:
            return np.array(array, np.float32, order="C")

        return Bank(
            filters=single(filters.reshape(count, -1).T),
            taps=(along[:, None] * self.stride + along).ravel(),
            columns=single(filters.transpose(0, 2, 1).reshape(-1, size)),
            column_taps=(self._rows[:count, None] - along).ravel(),
            bias=single(level * filters.sum(axis=(1, 2))),
            alpha=single(weight * model.alpha),
            pool=single(pooling.T),
            unpool=single(pooling),
            rows=self._rows,
            stride=self.stride,
        )

    def vector_pass(self, kernel: Callable[..., float], *arguments: Any) -> float:
        """Run a pixel-by-pixel `kernel` over the image, and return the sum of its values."""
        return sum(spread(lambda band: kernel(*band, *arguments), self._vector_bands))

    def filter_pass(self, kernel: Callable[..., float], *arguments: Any) -> float:
        """Run a `kernel` that scatters into the next band too: even bands first, then odd ones."""

        def run(band: tuple[int, int]) -> float:
            return kernel(*band, self._scratch(), *arguments)

        bands = self._filter_bands
        return sum(spread(run, bands[::2])) + sum(spread(run, bands[1::2]))

    def _scratch(self) -> Floats:
        """Return this thread's room for a chunk: responses, squares, pooled squares, products."""
        if not hasattr(self._local, "scratch"):
            self._local.scratch = zeros(MARGIN + len(self._rows) * (3 * PITCH + 2 * LANES))
        scratch: Floats = self._local.scratch
        return scratch
