"""The search for straight lines that run down a plane, among all places, slopes and lengths."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Singles
from napari_foe.physics.probes.line_kernels import (
    CELL,
    LONGEST,
    SHORTEST,
    Segment,
    fit,
    scan,
    sizes,
)

#: A line of the first size, in σ, is fitted, and one that then has the second is followed up.
_CANDIDATE, _PROMISING = 4.4, 5.7
#: No pixel counts for more than this, so that a few spots make no line.
_BRIGHTEST = 4.0
#: What the solution has kept counts towards a line while its squares sum to less than this in a
#: cell. More is texture, or a line that needs no help.
_FAINT = 80.0
#: Between these sums in most of the cells around, there is texture.
_TEXTURE = 8.0, 20.0


class Sighting(NamedTuple):
    """A line that the search has fitted."""

    size: float  #: in σ, and below 0 if it is dark
    line: Segment
    #: The share of its sum that counts. It is marked down for spots on it, and for texture beside it.
    share: float


def seen_in(left: Singles, kept: Singles) -> Singles:
    """Return the sum over the planes, with noise of σ = 1, of the residual and of faint kept detail."""
    unit, detail = np.float32(len(left) ** -0.5), kept.sum(axis=0)
    energy = (detail * detail).astype(np.float32)
    for axis, side in enumerate(detail.shape):
        energy = np.add.reduceat(energy, np.arange(0, side, CELL), axis)
    energy *= unit**2
    shares = np.interp(ndimage.median_filter(energy, 3), _TEXTURE, (1, 0)).astype(np.float32)
    shares *= _FAINT / np.maximum(energy, _FAINT)
    detail *= shares.repeat(CELL, 1)[:, : detail.shape[1]].repeat(CELL, 0)[: len(detail)]
    return np.asarray(np.clip((left.sum(axis=0) + detail) * unit, -_BRIGHTEST, _BRIGHTEST))


def lines_in(plane: Singles, caution: float = 0.0) -> Iterator[Sighting]:
    """Yield the promising lines that run down a `plane`."""
    strongest = np.zeros((*(-(-side // CELL) for side in plane.shape), 5), np.float32)
    even = plane[: len(plane) // 2 * 2, : plane.shape[1] // 2 * 2]
    pairs = even[::2] + even[1::2]
    scan(plane, _CANDIDATE + caution, 1, strongest)
    scan(
        np.asarray((pairs[:, ::2] + pairs[:, 1::2]) / 2, np.float32),
        _CANDIDATE + caution,
        2,
        strongest,
    )
    for _, top, bottom, column, slope in sorted(
        strongest[strongest[..., 0] > 0].tolist(), reverse=True
    ):
        if bottom - top >= SHORTEST:
            # Just off the grid, so that rounding is the same wherever a block begins.
            line = int(top), int(bottom), column - slope * top + 1e-4 * math.pi, slope, 3
            found = fitted(plane, line, sizes(plane[None], line)[0])
            if abs(found.size) > _PROMISING + caution:
                yield found


def fitted(plane: Singles, line: Segment, sign: float) -> Sighting:
    """Return the best line near this one, bright or dark by its `sign`."""
    top = max(line[0] - LONGEST, 0)
    part = math.copysign(1, sign) * np.ascontiguousarray(plane[top : line[1] + LONGEST])
    size, best = fit(part, _lowered(line, -top), _PROMISING)
    share = min(size / max(sizes(part[None], best)[0], 1e-9), 1) if size > 0 else 0.0
    return Sighting(math.copysign(max(size, 0), sign), _lowered(best, top), share)


def _lowered(line: Segment, rows: int) -> Segment:
    top, bottom, start, slope, width = line
    return top + rows, bottom + rows, start - slope * rows, slope, width
