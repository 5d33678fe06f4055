"""What happens once, or moves by itself, and so is in no time course.

The prior for stacks works on the boxes in which the courses leave more than noise.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Singles, Values
from napari_foe.experts.denoising import pose
from napari_foe.experts.model import Model
from napari_foe.experts.tuning import statistics
from napari_foe.physics.observation import Observation, Posed
from napari_foe.physics.probes.pyramid import expanded, halved, next_level, precision

#: Boxes lie so far apart along each axis, and reach so much further on either side.
_HOP, _RIM = (8, 32, 32), (2, 8, 8)
#: A box counts if a smoothed value in it stands so many σ high. Noise passes that once in 500 million.
_CLEAR = 6.0
#: The boxes hold at most this many values. Weaker events are left to the probes.
_MOST_VALUES = 1_200_000
#: A box is known to hold something, so its prior has only this share of the usual weight.
_WEAKER = 0.35


class Events:
    """The problem of the boxes of a `leftover`, whose noise has σ = 1, that hold something."""

    def __init__(self, model: Model, leftover: Singles) -> None:
        self._shape, self._box = leftover.shape, np.add(_HOP, 2 * np.array(_RIM))
        widths = [
            (rim, rim + -side % hop) for side, hop, rim in zip(self._shape, _HOP, _RIM, strict=True)
        ]
        found = [
            (-height, place)
            for place, height in np.ndenumerate(_peaks(leftover))
            if height > _CLEAR
        ]
        most = _MOST_VALUES // math.prod(self._box)
        corners = [np.multiply(place, _HOP) for _, place in sorted(found)[:most]]
        self._windows = [tuple(map(slice, corner, corner + self._box)) for corner in corners]
        self._widths, self.posed = widths, list[Posed]()
        if corners:
            padded, known = (np.pad(each, widths) for each in (leftover, leftover != 0))
            boxes, seen = (np.stack([e[w] for w in self._windows], axis=1) for e in (padded, known))
            samples = list(np.where(seen, boxes, np.nan).swapaxes(0, 1))
            prior = model.tuned(statistics(samples, True))
            prior = prior.multiplied([(1.0, _WEAKER)] * len(prior.banks))
            self.posed = [pose(prior, Observation(boxes, seen))]

    def movie(self, solutions: Sequence[Values]) -> Singles:
        """Return the events, given the solution of each problem, of which there is one or none."""
        padded = np.zeros(np.add(self._shape, np.sum(self._widths, axis=1)), np.float32)
        for solution in solutions:
            for window, box in zip(self._windows, solution.swapaxes(0, 1), strict=True):
                for axis, (span, rim, side) in enumerate(
                    zip(window, _RIM, self._shape, strict=True)
                ):
                    rise = np.minimum((np.arange(len(box.swapaxes(0, axis))) + 0.5) / (2 * rim), 1)
                    # It fades into its neighbours, and not at a border.
                    taper = rise ** (span.start > 0) * rise[::-1] ** (span.stop - 2 * rim < side)
                    box = box * taper.reshape(-1, *[1] * (2 - axis))
                padded[window] += box
        return padded[
            *(slice(rim, rim + side) for rim, side in zip(_RIM, self._shape, strict=True))
        ]


def _peaks(leftover: Singles) -> Singles:
    """Return the highest of the `_heights` in each box."""
    heights = _heights(leftover)
    peaks = np.zeros(-(-np.array(leftover.shape) // _HOP), np.float32)
    for place in np.ndindex(peaks.shape):
        first = np.maximum(np.multiply(place, _HOP) - _RIM, 0) // (1, 2, 2)
        last = (np.add(place, 1) * _HOP + _RIM) // (1, 2, 2)
        peaks[place] = heights[*map(slice, first, last)].max()
    return peaks


def _heights(leftover: Singles) -> Singles:
    """Return how many σ the means over a few pixels, and over a frame or three, stand from 0."""
    levels = halved(next_level(np.ascontiguousarray(leftover), 1), 2)
    rows, columns = leftover.shape[1:]
    for level, means in enumerate(levels, 1):
        means *= np.outer(precision(level, rows), precision(level, columns))
    middle, coarse = (
        np.maximum(
            np.abs(each),
            math.sqrt(3) * np.abs(ndimage.uniform_filter1d(each, 3, 0, mode="constant")),
        )
        for each in levels[1:]
    )
    return np.asarray(
        np.maximum(np.maximum(np.abs(levels[0][:, ::2, ::2]), middle), expanded(coarse, middle))
    )
