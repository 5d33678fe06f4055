"""The coarser levels of a multiscale pyramid, each a block mean of the one before."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]

#: A new pyramid is halved until its sides are no longer than this.
SMALLEST_LEVEL = 2048
#: The side of the tiles in which a level is computed.
_PIECE = 1024


class Canvas(Protocol):
    """An array on disk, which is read and written a window at a time."""

    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __getitem__(self, window: tuple[slice, ...], /) -> Any: ...
    def __setitem__(self, window: tuple[slice, ...], pixels: NDArray[Any], /) -> None: ...


def halved_shapes(shape: Shape, axes: str) -> list[Shape]:
    """Return `shape`, and the shapes of the levels that halve Y and X until they are small."""
    shapes = [shape]
    while True:
        plane = [side for axis, side in zip(axes, shapes[-1], strict=True) if axis in "YX"]
        if max(plane) <= SMALLEST_LEVEL or min(plane) == 1:
            return shapes
        pairs = zip(axes, shapes[-1], strict=True)
        shapes.append(tuple(side // 2 if axis in "YX" else side for axis, side in pairs))


def factor(fine: int, coarse: int) -> float:
    """Return the downsampling factor: an integer if rounding explains the remainder."""
    rounded = round(fine / coarse)
    return rounded if abs(fine / rounded - coarse) < 1 else fine / coarse


def reduce(levels: Sequence[Canvas], axes: str) -> Iterator[None]:
    """Fill each level but the first by downsampling the one before. Yield after each tile."""
    for fine, coarse in pairwise(levels):
        yield from _downsample(fine, coarse, axes)


def _downsample(fine: Canvas, coarse: Canvas, axes: str) -> Iterator[None]:
    spans = []
    for axis, length, side in zip(axes, fine.shape, coarse.shape, strict=True):
        edges = np.minimum(np.rint(np.arange(side + 1) * factor(length, side)), length).astype(int)
        step = _PIECE if axis in "YXS" else 1
        spans.append([(at, edges[at : at + step + 1]) for at in range(0, side, step)])
    for tile in product(*spans):
        pixels = np.asarray(fine[tuple(slice(edges[0], edges[-1]) for _, edges in tile)], float)
        for index, (_, edges) in enumerate(tile):
            counts = np.diff(edges).reshape(-1, *[1] * (pixels.ndim - 1 - index))
            with np.errstate(invalid="ignore"):
                pixels = np.add.reduceat(pixels, edges[:-1] - edges[0], index) / counts
        pixels = pixels if coarse.dtype.kind == "f" else np.rint(pixels)
        window = tuple(slice(at, at + len(edges) - 1) for at, edges in tile)
        coarse[window] = pixels.astype(coarse.dtype)
        yield
