"""The search for straight lines that run down a plane, among all places, slopes and lengths."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Singles
from napari_foe.physics.probes.line_kernels import CELL, SHORTEST, Segment, fit, scan, sizes

#: A line of the first size, in σ, is fitted, and one that then has the second is followed up.
_CANDIDATE, _PROMISING = 4.3, 5.7
#: No pixel counts for more than this, so that a few spots make no line.
_BRIGHTEST = 4.0


class Sighting(NamedTuple):
    """A line that the search has fitted."""

    size: float  #: in σ, and below 0 if it is dark
    line: Segment
    #: The share of its sum that counts. It is marked down for spots on it, and for texture beside it.
    share: float


def seen_in(left: Singles, detail: Singles) -> Singles:
    """Return the sum of the planes of a residual, with noise of σ = 1, and of their faint `detail`."""
    total = left.sum(axis=0) / np.float32(math.sqrt(len(left))) + detail
    return np.asarray(np.clip(total, -_BRIGHTEST, _BRIGHTEST, out=total))


def lines_in(plane: Singles, caution: float = 0.0) -> Iterator[Sighting]:
    """Yield the promising lines that run down a `plane`."""
    strongest = np.zeros((*(-(-side // CELL) for side in plane.shape), 5), np.float32)
    even = plane[: len(plane) // 2 * 2, : plane.shape[1] // 2 * 2]
    pairs = even[::2] + even[1::2]
    halved = np.asarray((pairs[:, ::2] + pairs[:, 1::2]) / 2, np.float32)
    scan(plane, _CANDIDATE + caution, 1, strongest)
    scan(halved, _CANDIDATE + caution, 2, strongest)
    for _, top, bottom, column, slope in strongest[strongest[..., 0] > 0].tolist():
        if bottom - top >= SHORTEST:
            # Just off the grid, so that rounding is the same wherever a block begins.
            line = int(top), int(bottom), column - slope * top + 1e-4 * math.pi, slope, 3
            found = fitted(plane, line, math.copysign(1, sizes(plane[None], line)[0]))
            if abs(found.size) > _PROMISING + caution:
                yield found


def fitted(plane: Singles, line: Segment, sign: float) -> Sighting:
    """Return the best line near this one, bright or dark by its `sign`."""
    size, line, share = fit(plane, line, sign, _PROMISING)
    return Sighting(sign * size, line, share)
