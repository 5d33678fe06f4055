"""The coarser levels of a pyramid, each a mean of the one before."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]

#: A new pyramid is halved until its sides are no longer than this.
SMALLEST_LEVEL = 2048
#: The side of the pieces in which a level is computed.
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
    """Return how many fine pixels make a coarse one: a whole number if rounding explains the rest."""
    whole = round(fine / coarse)
    return whole if abs(fine / whole - coarse) < 1 else fine / coarse


def reduce(levels: Sequence[Canvas], axes: str) -> Iterator[None]:
    """Fill each level but the first with means of the one before, and yield after each piece."""
    for fine, coarse in pairwise(levels):
        yield from _reduce(fine, coarse, axes)


def _reduce(fine: Canvas, coarse: Canvas, axes: str) -> Iterator[None]:
    choices = []
    for axis, length, side in zip(axes, fine.shape, coarse.shape, strict=True):
        edges = np.minimum(np.rint(np.arange(side + 1) * factor(length, side)), length).astype(int)
        step = _PIECE if axis in "YXS" else 1
        choices.append([(at, edges[at : at + step + 1]) for at in range(0, side, step)])
    for choice in product(*choices):
        pixels = np.asarray(fine[tuple(slice(edges[0], edges[-1]) for _, edges in choice)], float)
        for index, (_, edges) in enumerate(choice):
            counts = np.diff(edges).reshape(-1, *[1] * (pixels.ndim - 1 - index))
            with np.errstate(invalid="ignore"):
                pixels = np.add.reduceat(pixels, edges[:-1] - edges[0], index) / counts
        pixels = pixels if coarse.dtype.kind == "f" else np.rint(pixels)
        window = tuple(slice(at, at + len(edges) - 1) for at, edges in choice)
        coarse[window] = pixels.astype(coarse.dtype)
        yield
