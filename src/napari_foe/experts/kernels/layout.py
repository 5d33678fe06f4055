"""Images and filter banks as the kernels want them: flat, aligned, and cut into bands."""

import math
import threading
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from napari_foe._utils.hints import Fractions, Singles
from napari_foe._utils.parallel import check_cancelled, run_all, spread
from napari_foe._utils.simd import LANES
from napari_foe.experts.bank import FilterBank
from napari_foe.experts.kernels import filters, folded, folding
from napari_foe.experts.kernels.filters import CHUNK, MARGIN, PITCH, Bank
from napari_foe.optics.operators.pyramid import Planes

#: Multiply-adds in a band of a filter pass, and pixels in a band of a vector pass: enough that
#: handing a band to another thread pays.
_FILTER_WORK = 4_000_000
_VECTOR_WORK = 512 * CHUNK
_MAX_BANDS = 128

#: A job for each band of an image, in order.
Pass = list[Callable[[], float]]


def zeros(length: int) -> Singles:
    """Return float32 zeros that start on a cache line."""
    buffer = np.zeros(length + LANES, np.float32)
    skip = -(buffer.ctypes.data // 4) % LANES
    return buffer[skip : skip + length]


def single(array: ArrayLike) -> Singles:
    """Return a C-ordered float32 copy."""
    return np.array(array, np.float32, order="C")


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _bands(length: int, min_length: int, multiple: int) -> list[tuple[int, int]]:
    """Cut `length` into equal bands of at least `min_length`, a `multiple` of them if many."""
    chunks = length // CHUNK
    count = chunks // -(-min_length // CHUNK)
    count = count // multiple * multiple or 1
    edges = [chunks * index // count * CHUNK for index in range(count + 1)]
    return list(pairwise(edges))


class Layout:
    """The flat arrangement of images of one `shape`, with room for filters of one `size`.

    Bands depend on the shape alone and their sums are added in order, so a pass gives the same bits
    on any number of threads.
    """

    def __init__(self, shape: tuple[int, ...], size: int = 1) -> None:
        self.shape, self.plane_count = shape, math.prod(shape[:-2])
        self.stride = max(_round_up(shape[-1], 8), LANES)  # vectors of two rows must not overlap
        if self.stride % 256 == 0:
            self.stride += LANES  # or the rows of a patch would compete for the same cache sets
        #: The rows and columns of the patches that lie wholly inside a plane.
        self.patches = tuple(max(side - size + 1, 0) for side in shape[-2:])
        self.positions = _round_up(self.patches[0] * self.stride, CHUNK)
        self.reach = (size - 1) * self.stride + MARGIN
        self.pitch = _round_up(self.positions + self.reach, LANES)
        self.length = _round_up(self.plane_count * self.pitch, CHUNK)
        self._bands = _bands(self.length, _VECTOR_WORK, 2)

    def zeros(self) -> Singles:
        """Return a flat image of zeros."""
        return zeros(self.length)

    def flat(self, image: ArrayLike) -> Singles:
        """Return a flat copy of `image`."""
        flat = self.zeros()
        self.image(flat)[:] = image
        return flat

    def image(self, flat: Singles) -> Singles:
        """Return the view of a flat image that has the layout's shape."""
        return self._view(flat, self.pitch, self.shape[-2:])

    def patch_image(self, values: Singles) -> Singles:
        """Return the view by plane, row and column of an array with a value for each position."""
        return self._view(values, self.positions, self.patches)

    def _view(self, flat: Singles, pitch: int, sides: tuple[int, ...]) -> Singles:
        planes = flat[: self.plane_count * pitch].reshape(*self.shape[:-2], pitch)
        rows = planes[..., : sides[0] * self.stride]
        return rows.reshape(*self.shape[:-2], sides[0], self.stride)[..., : sides[1]]

    def planes(self, flat: Singles) -> Planes:
        """Return a flat image as the pyramid's kernels take it."""
        return Planes(flat, self.pitch, self.stride)

    def vector_pass(self, kernel: Callable[..., float], *arguments: Singles | float) -> float:
        """Run a pixel-by-pixel `kernel` over the image, and return the sum of its values."""
        if len(self._bands) == 1:
            return kernel(0, self.length, *arguments)
        return sum(spread(lambda band: kernel(*band, *arguments), self._bands))


def run_passes(passes: Sequence[Pass]) -> float:
    """Run passes that write to different images side by side, and return the sum of their values.

    A band scatters into the next one too, so the even bands go first, and then the odd ones.
    """
    if len(passes) == len(passes[0]) == 1:
        check_cancelled()
        return passes[0][0]()
    phases = ([job for each in passes for job in each[first::2]] for first in (0, 1))
    return sum(sum(run_all(jobs)) for jobs in phases)


class FilterPasses:
    """Passes of a filter bank over images of one layout. Deep filters span planes along `axis`.

    The `gains` are those of a guide, or empty.
    """

    def __init__(self, layout: Layout, bank: FilterBank, axis: int, gains: Fractions) -> None:
        self._layout, self._source, self._gains = layout, bank, gains
        self._atoms = None if len(gains) else folding.atoms_of(bank)
        work = 2 * bank.filters.size if self._atoms is None else 16 * len(bank.filters)
        min_length = _FILTER_WORK // (work * layout.plane_count)
        min_length = max(layout.reach, min_length, layout.positions // _MAX_BANDS)
        self._bands = _bands(layout.positions, min_length, 4)
        self._rows = np.arange(max(len(bank.filters), len(bank.alpha))) * PITCH
        self._local = threading.local()
        starts = layout.pitch * np.arange(layout.plane_count).reshape(layout.shape[:-2] or 1)
        along, shifts = np.arange(starts.shape[axis]), np.arange(bank.depth) - bank.depth // 2
        self._neighbours = np.stack(
            [starts.take(along + shift, axis, mode="clip").ravel() for shift in shifts], axis=1
        )
        within = np.arange(bank.size)[:, None] * layout.stride + np.arange(bank.size)
        self._taps = (self._neighbours[..., None] + within.ravel()).reshape(layout.plane_count, -1)

    def lay_out(self, scale: float, weight: float, level: float) -> None:
        """From now on, use the filters times `scale`, and α times `weight`.

        The constant `level` has been subtracted from the images that they will filter.
        """
        source = self._source
        kernels = source.kernels * scale
        count, size = len(kernels), source.size
        pooling = np.empty((0, 0)) if source.pooling is None else source.pooling
        self.bank = Bank(
            filters=single(kernels.reshape(count, -1).T),
            taps=self._taps,
            neighbours=self._neighbours,
            columns=single(kernels.transpose(1, 0, 3, 2).reshape(source.depth, -1, size)),
            column_taps=(self._rows[:count, None] - np.arange(size)).ravel(),
            bias=single(level * kernels.sum(axis=(1, 2, 3))),
            alpha=single(weight * source.alpha),
            pool=single(pooling.T),
            unpool=single(pooling),
            gains=self._gains,
            rows=self._rows,
            stride=self._layout.stride,
            positions=self._layout.positions,
        )
        self._folded = self._atoms and folding.fold(source, self._atoms, scale, self._layout.stride)

    def reweighting(self, gain: Singles, x: Singles, weights: Singles, gradient: Singles) -> Pass:
        """Return the pass `filters.reweight`, or its folded form. Empty `weights` are not kept."""
        return self._reweighting(gain, x, weights if len(weights) else None, gradient)

    def _reweighting(
        self, gain: Singles, x: Singles, weights: Singles | None, gradient: Singles
    ) -> Pass:
        if self._folded:
            return self.pass_of(folded.reweight, self._folded, gain, x, weights, gradient)
        return self.pass_of(filters.reweight, gain, x, weights, gradient)

    def measuring(self, gain: Singles, x: Singles, weights: Singles, gradient: Singles) -> Pass:
        """Return a pass for the energy alone, which may overwrite `gradient`."""
        return self._reweighting(gain, x, weights[:0] if self._folded else None, gradient)

    def multiplying(self, weights: Singles, v: Singles, out: Singles) -> Pass:
        """Return the pass `filters.multiply`, or its folded form if the bank is symmetric."""
        if self._folded:
            return self.pass_of(folded.multiply, self._folded, weights, v, out)
        return self.pass_of(filters.multiply, weights, v, out)

    def pass_of(
        self, kernel: Callable[..., float], *arguments: Singles | folded.Folded | None
    ) -> Pass:
        """Return the pass of a `kernel` over the image. None stands for one chunk's weights."""

        def run_band(start: int, stop: int) -> float:
            scratch = self._scratch()
            given = (self._local.weights if each is None else each for each in arguments)
            return kernel(start, stop, scratch, self.bank, *given)

        return [partial(run_band, *band) for band in self._bands]

    def _scratch(self) -> Singles:
        """Return this thread's scratch array: responses, squares, pooled squares and products."""
        if not hasattr(self._local, "scratch"):
            plain = MARGIN + len(self._rows) * (3 * PITCH + 2 * LANES)
            self._local.weights = zeros(len(self._source.filters) * CHUNK)
            self._local.scratch = zeros(
                folding.scratch_size(self._folded) if self._folded else plain
            )
        scratch: Singles = self._local.scratch
        return scratch
