"""The blocks that suit a method, and the memory that they need."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from napari_foe.image import Image, Window
from napari_foe.image.blocks import TILE, Blocks
from napari_foe.pipeline.methods import Method

#: Blocks that span planes and hold more values than this run one at a time, on all threads.
_LARGE_BLOCK = 1 << 19


class Footprint(NamedTuple):
    """The memory for each value of a block, and how many times the usual number a block may hold."""

    bytes_a_value: int
    size_factor: float


def footprint_for(blurred: Sequence[int]) -> Footprint:
    """Return the footprint with these `blurred` axes."""
    if blurred[2:]:  # the halo of a widefield PSF needs large blocks
        return Footprint(200, 3.6)
    return Footprint(320, 1.0)


def blocks_for(
    image: Image, region: Window, linked: Sequence[int], methods: Sequence[Method], tile: int | None,
    footprint: Footprint, more: tuple[int, int] = (0, 0),
) -> Blocks:  # fmt: skip
    """Return blocks with a halo for all the `methods`, and so many `more` rows and columns."""
    widest = map(max, zip(*(method.halo for method in methods), strict=True))
    halos = dict(zip((*linked, *image.plane), widest, strict=True))
    halos |= {axis: halos[axis] + each for axis, each in zip(image.plane, more, strict=True)}
    alignment = math.lcm(*(method.alignment for method in methods))
    return Blocks(image, region, halos, alignment, tile or TILE, footprint.size_factor)


def is_sequential(blocks: Blocks, linked: Sequence[int]) -> bool:
    """Return whether `blocks` are so large that all threads should share one, to bound the memory."""
    return bool(linked) and blocks.largest > _LARGE_BLOCK
