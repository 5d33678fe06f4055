"""Spots, patches and events that stand clear of the noise in the data, and that a solution has lost.

A probe is a Gaussian window of any width, over one plane or several. Its contrast is its mean less
that of the pixels around it. A brief probe is also compared with the planes before and after it.
"""

import math

import numpy as np

from napari_foe._utils.hints import Doubles, Flags, Singles
from napari_foe._utils.parallel import check_cancelled
from napari_foe.physics.probes.kernels import SPANS, mark, scan
from napari_foe.physics.probes.pyramid import (
    enlarged,
    expanded,
    next_level,
    over_planes,
    precision,
    pyramid,
    sharpened,
)

#: The numbers of planes in a probe. From `_LASTING` on, it also counts without those beside it.
_DURATIONS, _LASTING = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256), 4
#: Noise passes the threshold of a single pixel about once in the first number of trials. A larger
#: probe has fewer places, and its false alarm is fainter. So its number falls, as far as the second
#: for each plane.
_TRIALS = 2e9, 3e3
#: The pixels around a probe are those of the window that is so many levels wider, in a stack and in
#: a plane. There every edge has a contrast, and a probe should keep to its own corner.
_WIDER = 3, 2
#: A loss of so many σ counts anywhere, at these levels of a stack, and of a plane, whose residual
#: holds less noise. A broad probe needs less, since what it gives back by chance is next to nothing.
_CERTAIN_LEVELS, _CERTAIN = (2, 5), ((4.5, 2.0), (2.2, 1.2))
#: A contrast of this many σ counts as a neighbour of a clear one.
_NEIGHBOUR = 4.0
#: Where the solution itself has a contrast of this many σ, there is texture.
_TEXTURE = 0.6


class _Residual:
    """The levels of a residual, as far as they have been made, and what was taken out of them."""

    def __init__(self, residual: Singles) -> None:
        self.levels, self._taken = [residual], dict[int, Singles]()

    def widen(self) -> None:
        """Make the next level."""
        self.levels.append(next_level(self.levels[-1], len(self.levels)))

    def take(self, marks: Singles, span: int, level: int) -> None:
        """Take out a `level`, averaged over a `span` of planes, under the last level's `marks`."""
        levels = self.levels
        part = over_planes(levels[level], span) if span > 1 else levels[level]
        part = enlarged([*levels[level:], marks]) * (sharpened(part) if level else part)
        level = min(level, max(len(levels) - 2, 0))  # the finest that the next probes will read
        part = expanded(part, levels[level])
        self._taken[level], levels[level] = self._taken.get(level, 0) + part, levels[level] - part
        for coarser in range(level + 1, len(levels)):
            levels[coarser] = next_level(levels[coarser - 1], coarser)

    def taken(self) -> Singles | float:
        """Return all that was taken out, pixel by pixel."""
        if not self._taken:
            return 0.0
        total = self._taken[coarsest := max(self._taken)]
        for level in reversed(range(coarsest)):
            total = expanded(total, self.levels[level]) + self._taken.get(level, np.float32(0))
        return total


def lost_areas(data: Singles, residual: Singles, variance: Singles | None) -> Singles | float:
    """Return the part of the `residual` that belongs to what is clear in the `data`.

    The arrays are (planes, rows, columns). Where a probe is marked, the residual is taken at a half
    or a quarter of its width, so that the outline of what was lost comes back. Wider probes see only
    what is left.
    """
    levels, left, count = pyramid(data), _Residual(residual), len(data)
    wholes = pyramid(residual)
    fields = None if variance is None else pyramid(variance.mean(0, keepdims=True))
    families = _probes(
        np.ones(count) if variance is None else variance.mean((1, 2)) / variance.mean()
    )
    finer = [np.zeros((count, 0, 0), np.float32)] * len(families)
    for level, contrast in enumerate(levels):
        check_cancelled()
        rest, gains = left.levels[level], np.outer(*(precision(level, n) for n in data.shape[1:]))
        area = float(gains.max()) ** 2
        gains = gains if fields is None else gains / np.sqrt(fields[level][0])
        widest = level + _WIDER[count == 1]
        if surrounded := widest < len(levels):
            contrast = contrast - enlarged(levels[level : widest + 1])
        clear = float(_clear(area, count))
        certain = float(np.interp(level, _CERTAIN_LEVELS, _CERTAIN[count == 1]))
        marks = np.zeros((3, len(SPANS), *contrast.shape), np.float32)
        used = np.zeros(marks.shape[:2], bool)
        for lasting, (probes, weights) in enumerate(families[: 1 + surrounded]):
            if not len(probes):
                continue
            # One threshold serves all durations, once the contrasts are scaled to it.
            own = _clear(area * (probes[:, 2:3] - probes[:, 1:2]), count)
            weights = np.asarray(weights * (clear / own) ** [1, 1, 0], np.float32)
            best, which = scan(contrast, gains, probes, weights, min(clear, _NEIGHBOUR))
            texture = _texture(contrast - rest, gains) if lasting else np.zeros(gains.shape, bool)
            facts = (
                best,
                which,
                finer[lasting],
                texture,
                rest,
                wholes[level],
                gains,
                probes,
                weights,
            )
            mark(*facts, clear, certain, level > 0, marks, used)
            finer[lasting] = best
        # Single pixels would bring back speckle, so only the narrowest probes take those.
        for kind, group in np.argwhere(used):
            left.take(marks[kind, group], SPANS[group], max(level - 2 + kind, int(level > 1)))
        left.widen()
    return left.taken()


def _texture(kept: Singles, gains: Singles) -> Flags:
    """Return where a solution has `kept` a contrast, over all its planes or in any one."""
    size = np.abs(kept[0])
    if len(kept) > 1:
        size = np.maximum(np.abs(kept.sum(0)) / math.sqrt(len(kept)), np.abs(kept, out=kept).max(0))
    return np.asarray(gains * size > _TEXTURE)


def _clear(pixels: Doubles | float, planes: int) -> Doubles:
    """Return the contrast, in its own σ, from which a mean over so many `pixels` is clear."""
    trials = np.maximum(_TRIALS[0] / np.power(pixels, 1.5), _TRIALS[1] * min(planes, 10))
    return np.asarray(np.sqrt(2 * np.log(trials)))


def _probes(variances: Doubles) -> list[tuple[np.ndarray, Singles]]:
    """Return the brief probes and the lasting ones, as `scan` takes them, for planes of this noise."""
    count, sums = len(variances), np.r_[0, np.cumsum(variances)]
    spans = [
        (start, start + n, max(4 * n, 8))
        for n in _DURATIONS
        if n < count
        for start in (*range(0, count - n, max(n // 6, 1)), count - n)
    ]
    brief = [(max(a - beside, 0), a, b, min(b + beside, count)) for a, b, beside in spans]
    lasting = [(a, a, b, b) for a, b, _ in spans if b - a >= _LASTING] + [(0, 0, count, count)]
    families = []
    for probes in (np.array(each, np.intp).reshape(-1, 4) for each in (brief, lasting)):
        first, start, stop, last = probes.T
        own, whole, n = sums[stop] - sums[start], sums[last] - sums[first], stop - start
        other = (last - first > n) / np.maximum(last - first - n, 1)
        sigma = np.sqrt(own / n**2 + (whole - own) * other**2)
        families.append((probes, np.c_[1 / n / sigma, other / sigma, own**-0.5].astype(np.float32)))
    return families
