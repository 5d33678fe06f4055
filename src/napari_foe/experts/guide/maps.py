"""The guide's feature maps, with the channels last, and their exchange with planar images."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from napari_foe._utils.compiling import kernel
from napari_foe._utils.hints import Fractions, Singles
from napari_foe._utils.parallel import spread, strips
from napari_foe._utils.simd import LANES
from napari_foe.experts.kernels.filters import Offsets
from napari_foe.experts.kernels.layout import zeros

#: The side of the square of outputs that a convolution computes at once.
TILE = 4


def padded(channels: int) -> int:
    """Return how many values so many `channels` take up: a whole number of vectors."""
    return -(-channels // LANES) * LANES


class Lines(NamedTuple):
    """Rows of feature vectors. The j-th of row n begins at ``flat[starts[n] + j * step]``."""

    flat: Singles
    starts: Offsets
    step: int
    columns: int


class Maps(NamedTuple):
    """Feature maps, with zeros in a margin of one pixel, in the last tiles and in spare channels."""

    flat: Singles
    planes: int
    rows: int
    columns: int
    #: The distances in `flat` from one plane, row and column to the next.
    pitch: int
    stride: int
    step: int

    @classmethod
    def zeros(cls, planes: int, rows: int, columns: int, channels: int) -> "Maps":
        """Return new maps of this size."""
        height, width = (TILE * -(-side // TILE) + 2 for side in (rows, columns))
        stride = width * (step := padded(channels))
        pitch = height * stride
        return cls(zeros(planes * pitch), planes, rows, columns, pitch, stride, step)

    @property
    def values(self) -> Singles:
        """The view (planes, rows, columns, channels) from the first pixel to the far margins."""
        return self.flat.reshape(self.planes, -1, self.stride // self.step, self.step)[:, 1:, 1:]

    def lines(self, cell: int = 1, phase: int = 0) -> Lines:
        """Return the row `phase` of each square `cell` of pixels, with its columns as channels."""
        rows = 1 + phase + cell * np.arange(-(-self.rows // cell))
        starts = np.add.outer(self.pitch * np.arange(self.planes), self.stride * rows) + self.step
        return Lines(self.flat, starts.ravel(), cell * self.step, -(-self.columns // cell))


class Images(NamedTuple):
    """Planar images. Pixel (i, j) of channel c in plane p is ``flat[starts[p, c] + i * stride + j]``."""

    flat: Singles | Fractions
    starts: Offsets
    stride: int
    rows: int
    columns: int

    @classmethod
    def of(cls, values: Singles) -> "Images":
        """Return the view of a C-ordered array of shape (..., channels, rows, columns)."""
        channels, rows, columns = values.shape[-3:]
        starts = np.arange(0, values.size, rows * columns).reshape(-1, channels)
        return cls(values.reshape(-1), starts, columns, rows, columns)


def cells_of(images: Sequence[Singles]) -> Maps:
    """Return maps whose channels are the 2×2 pixels of `images` of one shape (space to depth)."""
    *planes, rows, columns = images[0].shape
    maps = Maps.zeros(math.prod(planes), -(-rows // 2), -(-columns // 2), 4 * len(images))
    lines, stacks = maps.lines(), [each.reshape(-1, rows, columns) for each in images]
    starts = lines.starts.reshape(maps.planes, -1)

    def fill(part: tuple[slice, slice]) -> None:
        some, cells = part
        pixels = [each[some, 2 * cells.start : 2 * cells.stop] for each in stacks]
        own = Images.of(np.ascontiguousarray(np.stack(pixels, 1)))
        exchange(0, lines._replace(starts=starts[part].flatten()), own, False)

    area = rows * columns * len(images)
    spread(fill, list(product(strips(maps.planes, maps.planes * area), strips(maps.rows, area))))
    return maps


@kernel
def exchange(first: int, cells: Lines, images: Images, outwards: bool) -> None:
    """Copy `images` to their rows of 2×2 `cells` from the `first` on, or `outwards` the other way.

    A cell's channels are ordered by row, column and image.
    """
    count, height = images.starts.shape[1], (images.rows + 1) // 2
    for line in range(len(cells.starts)):
        plane, top = divmod(first + line, height)
        for row in range(2 * top, min(2 * top + 2, images.rows)):
            for channel in range(count):
                at = cells.starts[line] + row % 2 * 2 * count + channel
                start = images.starts[plane, channel] + row * images.stride
                for j in range(images.columns):
                    # Unsigned indices need no test for wrapping around.
                    cell = np.uintp(at + (j >> 1) * cells.step + (j & 1) * count)
                    if outwards:
                        images.flat[np.uintp(start + j)] = cells.flat[cell]
                    else:
                        cells.flat[cell] = images.flat[np.uintp(start + j)]
