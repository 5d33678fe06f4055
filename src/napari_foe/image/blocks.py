"""Cutting a region into blocks, each with a halo of the pixels around it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from napari_foe.image.image import Image
from napari_foe.image.windows import Window, relative

#: The longest side of a block, without its halo, unless `tile` says otherwise.
TILE = 1024
#: The most values in a block that spans planes, with its halo. Each needs about 320 bytes.
BLOCK_VALUES = 3_100_000


class Block(NamedTuple):
    """Where a block lies."""

    outer: Window  #: what it reads of the image, with the halo
    inner: Window  #: what it keeps of that
    target: Window  #: where that goes in the result


class Cut(NamedTuple):
    """The span of a block along one axis of the image, with and without its halo."""

    outer: slice
    kept: slice


class Blocks:
    """A grid of blocks that covers a `region` of an image.

    `halos` has an entry for each axis that is solved jointly. Along the others a block is one plane
    thick. In the plane, each block begins, with its halo, at a multiple of `alignment`. For a
    method that needs less memory, a block may hold `size_factor` times `BLOCK_VALUES`.
    """

    def __init__(
        self,
        image: Image,
        region: Window,
        halos: Mapping[int, int],
        alignment: int,
        tile: int,
        size_factor: float = 1.0,
    ) -> None:
        self._region = region
        self._axes = [
            _Axis(span, side, halos.get(axis, 0), alignment if axis in image.plane else 1)
            for axis, (span, side) in enumerate(zip(region, image.shape, strict=True))
        ]
        solved = [self._axes[axis] for axis in halos]
        colours = 3 if image.rgb else 1
        limit = BLOCK_VALUES * size_factor // colours if len(halos) > 2 else math.inf
        if len(halos) > 3:  # each linked axis has a prior, with weights of its own
            limit = limit * 3 // (2 * len(halos) - 3)
        sides = dict(zip(halos, _cheapest_sides(solved, max(tile, TILE), limit), strict=True))
        # Events are detected over all the planes of a block, so `tile` may not change those.
        sides |= {a: next(self._axes[a].sides(min(sides[a], tile))) for a in image.plane}
        stack_axes = image.stack_axes
        self._sides = [
            sides.get(index, 1 if index in stack_axes else axis.length)
            for index, axis in enumerate(self._axes)
        ]
        #: The number of blocks along each axis.
        self.counts = tuple(
            -(-axis.length // side) for axis, side in zip(self._axes, self._sides, strict=True)
        )
        #: About how many times the region is solved, since the halos overlap.
        self.overhead = math.prod(
            self._axes[a].total(sides[a]) / self._axes[a].length for a in halos
        )
        #: The most values that a block may hold, with its halo.
        self.largest = colours * math.prod(self._axes[a].widest(sides[a]) for a in halos)

    def __len__(self) -> int:
        return math.prod(self.counts)

    def __iter__(self) -> Iterator[Block]:
        return map(self.at, product(*map(range, self.counts)))

    def cuts(self, axis: int) -> list[Cut]:
        """Return the spans of the blocks along one `axis`."""
        return [self._axes[axis].cut(self._sides[axis], n) for n in range(self.counts[axis])]

    def at(self, index: Sequence[int]) -> Block:
        """Return the block at this `index` in the grid."""
        cuts = map(_Axis.cut, self._axes, self._sides, index)
        outer, kept = zip(*cuts, strict=True)
        return Block(outer, relative(kept, outer), relative(kept, self._region))

    def beginning_with(self, window: Window) -> Iterator[Block]:
        """Yield every block once: first those that hold part of `window`, and then the others."""
        first = [
            range(span.start // side, (span.stop - 1) // side + 1)
            for span, side in zip(relative(window, self._region), self._sides, strict=True)
        ]
        yield from map(self.at, product(*first))
        for index in product(*map(range, self.counts)):
            if not all(map(range.__contains__, first, index)):
                yield self.at(index)


class _Axis(NamedTuple):
    """One axis of a region, to be cut into pieces of one `side`. The last may be shorter."""

    span: slice
    image_length: int
    halo: int
    alignment: int

    @property
    def length(self) -> int:
        return int(self.span.stop - self.span.start)

    def cut(self, side: int, number: int) -> Cut:
        start = self.span.start + number * side
        stop = min(start + side, self.span.stop)
        first = max(start - self.halo, 0) // self.alignment * self.alignment
        return Cut(slice(first, min(stop + self.halo, self.image_length)), slice(start, stop))

    def _overlap(self, side: int) -> int:
        """Return an upper bound on the length of a piece's two halos, with their alignment."""
        step = math.gcd(side, self.alignment)  # all pieces begin alike, up to multiples of it
        return int(2 * self.halo + (self.span.start - self.halo) % step + self.alignment - step)

    def widest(self, side: int) -> int:
        """Return an upper bound on a piece's length with its halo."""
        ends = (self.cut(side, 0).outer, self.cut(side, (self.length - 1) // side).outer)
        middle = side + self._overlap(side) if self.length > 2 * side else 0
        return int(min(max(middle, *(end.stop - end.start for end in ends)), self.image_length))

    def total(self, side: int) -> int:
        """Return the approximate total length of the pieces, with their halos."""
        whole = self.cut(self.length, 0).outer
        return int(whole.stop - whole.start + self._overlap(side) * ((self.length - 1) // side))

    def sides(self, tile: int) -> Iterator[int]:
        """Yield the sides that cut the axis most evenly, from the longest that is allowed down.

        A multiple of the alignment goes first, since any other side makes the halos grow to reach one.
        """
        if self.halo >= max(self.image_length, TILE):  # every piece would hold the whole axis
            yield self.length
            return
        limit = tile
        while limit:
            even = -(-self.length // -(-self.length // limit))
            aligned = min(even + -even % self.alignment, self.length)
            yield (side := aligned if aligned <= limit else even)
            limit = side - 1


def _cheapest_sides(axes: Sequence[_Axis], tile: int, limit: float) -> tuple[int, ...]:
    """Return the sides that minimise the overlap, with at most `limit` values per block."""
    longest = tuple(next(axis.sides(tile)) for axis in axes)
    if math.prod(map(_Axis.widest, axes, longest)) <= limit:
        return longest
    # The Pareto front of (size of a block, total size of all blocks, sides so far).
    front: list[tuple[int, int, tuple[int, ...]]] = [(1, 1, ())]
    for axis in axes:
        options = [(axis.widest(side), axis.total(side), side) for side in axis.sides(tile)]
        grown = sorted(
            (size * widest, work * total, (*sides, side))
            for size, work, sides in front
            for widest, total, side in options
        )
        front = grown[:1]
        for entry in grown:
            if entry[0] <= limit and entry[1] < front[-1][1]:
                front.append(entry)
    if front[-1][0] > limit:
        raise ValueError(
            f"A block along {len(axes) - 2} linked axes would not fit in memory. Give fewer "
            "linked_axes."
        )
    return front[-1][2]
