"""Sampling a few planes spread through a stack, and windows of each that are not blank.

What it reads depends on the image alone, and never on how the work is cut into blocks.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, pairwise, product
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe._utils.parallel import check_cancelled
from napari_foe.image import Image, Window, shape_of

#: The most planes that are tried, in search of ones that are not blank.
MOST_PLANES = 64
#: The side of the pieces in which a large plane is read, and the most that are tried.
_PIECE, _MAX_PIECES = 1024, 1024
#: One piece is read per this many pixels wanted, and cut into windows of this side.
_PIXELS_A_PIECE, _WINDOW = 25_000, 112
_GOLDEN = (math.sqrt(5) - 1) / 2


class Cutout(NamedTuple):
    """A window of one plane of an image."""

    pixels: Doubles  #: NaN where missing
    plane: int = 0  #: the plane's number in the sample
    top: int = 0
    left: int = 0
    #: The same window of other images, by the names that the noise reader knows.
    companions: Mapping[str, Doubles] = MappingProxyType({})


def in_colour(cutouts: Iterable[Cutout], colour: int) -> list[Cutout]:
    """Return one colour of a sampler's `cutouts`, which have a last axis of colours."""
    return [cutout._replace(pixels=cutout.pixels[..., colour]) for cutout in cutouts]


class Sampler(NamedTuple):
    """Reads from a `region` in one channel of an `image`: from all its planes, or those `chosen`.

    Within a plane, and along a run of planes, it may read all that lies within the `bounds`.
    """

    image: Image
    region: Window
    bounds: Window
    chosen: tuple[Window, ...] = ()

    @classmethod
    def of(cls, image: Image, region: Window) -> "Sampler":
        """Return the sampler of the planes that `region` touches."""
        return cls(image, region, image.region())

    @property
    def plane_count(self) -> int:
        """The number of planes to choose from."""
        sides = shape_of(self.region)
        return len(self.chosen) or math.prod(sides[axis] for axis in self.image.stack_axes)

    @property
    def area(self) -> int:
        """The number of pixels in a plane."""
        return math.prod(shape_of(self.bounds)[axis] for axis in self.image.plane)

    def sample(self, planes: int, pixels: int) -> Iterator[tuple[Window, list[Cutout]]]:
        """Yield up to `planes` planes that are not blank, with about `pixels` pixels in all."""
        image, found = self.image, 0
        sides = [shape_of(self.region)[axis] for axis in image.stack_axes]
        for number in _low_discrepancy(self.plane_count, MOST_PLANES):
            if self.chosen:
                plane = self.chosen[number]
            else:
                plane = image.plane_at(
                    self.region, np.unravel_index(number, sides) if sides else ()
                )
            if cutouts := self.cutouts(plane, pixels // planes):
                yield plane, [cutout._replace(plane=found) for cutout in cutouts]
                if (found := found + 1) == planes:
                    return

    def cutouts(self, plane: Window, pixels: int) -> list[Cutout]:
        """Return all of a small `plane`, or about `pixels` in windows of high to low contrast."""
        rows, columns = (self.bounds[axis] for axis in self.image.plane)
        pieces = list(product(_pieces(rows), _pieces(columns)))
        read = (self._read(plane, *pieces[n]) for n in _low_discrepancy(len(pieces), _MAX_PIECES))
        varying = islice(filter(_varies, read), max(pixels // _PIXELS_A_PIECE, 2))
        if self.area <= pixels:
            return list(varying)
        windows = [window for piece in varying for window in _windows(piece) if _varies(window)]
        ranks = np.argsort([_mean_absolute_deviation(each.pixels[::3, ::3]) for each in windows])[
            ::-1
        ]
        size = windows[0].pixels[..., 0].size if windows else 1
        count = min(max(pixels // size, 1), len(windows))
        return [windows[ranks[int(len(windows) * n / (count + 0.5))]] for n in range(count)]

    def window_of(self, plane: Window, cutout: Cutout) -> Window:
        """Return the window of any `plane` in which a `cutout` lies."""
        top, left, (height, width) = cutout.top, cutout.left, cutout.pixels.shape[:2]
        return self.image.within(plane, slice(top, top + height), slice(left, left + width))

    def _read(self, plane: Window, rows: slice, columns: slice) -> Cutout:
        check_cancelled()
        pixels = self.image.read(self.image.within(plane, rows, columns))
        return Cutout(pixels, 0, rows.start, columns.start)


def _low_discrepancy(count: int, limit: int) -> list[int]:
    """Return up to `limit` indices below `count`, from the golden-ratio sequence."""
    order = dict.fromkeys(
        int((0.5 + n * _GOLDEN) % 1 * count) for n in range(3 * min(limit, count))
    )
    return list(islice(order, limit))


def _pieces(span: slice) -> list[slice]:
    count = max(round((span.stop - span.start) / _PIECE), 1)
    edges = np.linspace(span.start, span.stop, count + 1).astype(int).tolist()
    return [slice(*pair) for pair in pairwise(edges)]


def _windows(piece: Cutout) -> Iterator[Cutout]:
    """Yield windows of one size that cover a `piece`, and overlap as little as they can."""
    starts = (
        np.linspace(0, max(side - _WINDOW, 0), -(-side // _WINDOW)).astype(int).tolist()
        for side in piece.pixels.shape[:2]
    )
    for top, left in product(*starts):
        pixels = piece.pixels[top : top + _WINDOW, left : left + _WINDOW]
        yield Cutout(pixels, 0, piece.top + top, piece.left + left)


def _varies(cutout: Cutout) -> bool:
    colours = np.moveaxis(cutout.pixels, -1, 0)
    return any(np.fmin.reduce(each, None) < np.fmax.reduce(each, None) for each in colours)


def _mean_absolute_deviation(pixels: Doubles) -> float:
    known = pixels[np.isfinite(pixels)] / pixels.size
    return float(np.abs(known - known.mean()).sum()) if known.size else 0.0
