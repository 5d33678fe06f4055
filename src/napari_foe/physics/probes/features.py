"""Features that stand alone, each of which gets back the light that the data shows in its outline.

The outline is where the smoothed data passes half of the feature's height. What is added is that shape
times a few numbers, and never the residual itself, so it brings no speckle along.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Doubles, Singles
from napari_foe._utils.parallel import check_cancelled
from napari_foe.physics.probes.feature_kernels import best_disc, flatten
from napari_foe.physics.probes.line_kernels import best_span
from napari_foe.physics.probes.pyramid import blurred, summed

#: A feature is clear from so many σ at these levels, in a stack and in a plane, and wholly so half a σ
#: later. Noise alone reaches that in about one image of ten, if it has half a million pixels. A
#: single pixel needs more, since real detectors have outliers.
_LEVELS, _CLEAR = (0, 1, 2, 5), ((7.0, 6.3, 6.05, 4.9), (7.5, 6.5, 6.1, 4.6))
#: Up to this level, a faint texture or a grain of the noise raises that size.
_ROUGH_LEVELS = 2
#: No fit adds more than this many σ to the size of a peak, at those levels.
_MOST_GAINED = 2.4
#: The prior keeps the outline of a peak of more than this many σ, unless it has dimmed the whole.
_STRONG = 14.0
#: A feature may lose the first share of its light, and from the second on it gets all of it back:
#: one that lasts, and a brief one, whose height is what users measure.
_TOLERATED = (0.08, 0.16), (0.04, 0.10)
#: In widths of its probe: the radii that are tried for it, where its surroundings begin, where they
#: end, and the blur under which the outline of a feature of 8 σ is drawn.
_RADII, _RING, _REACH, _BLUR = np.array([1.1, 1.35, 1.65, 2.0, 2.45, 3.0]), 3.0, 4.5, 0.62
#: The top of a disc of unit length that has the usual radius, which is 1.5 widths of its probe.
_USUAL_TOP = 0.47
#: The width of the probe of a single pixel.
_PIXEL = 0.35
#: Its course through the planes is restored in steps, each of which holds this many σ.
_STEP = 8.0


class Peak(NamedTuple):
    """A probe whose contrast is higher than that of those around it."""

    size: float  #: that contrast, in its own σ
    lost: float  #: the residual under the probe, in its own σ
    #: Returns how many times more than noise the probe sees around it.
    roughness: Callable[[], float]
    alone: float  #: from 0 in a crowd to 1
    level: int
    row: int
    column: int
    probe: tuple[int, ...]  #: its planes, as `scan` takes them
    variance: float  #: of the pixels around it

    @property
    def is_brief(self) -> bool:
        """Whether it is compared with the planes before and after it."""
        first, start, stop, last = self.probe
        return bool(last - first > stop - start)

    def around(self, level: int, reach: float) -> tuple[slice, ...]:
        """Return the samples of a `level` that lie within a `reach` of so many of its own."""
        zoom = _pitch(self.level) / _pitch(level)
        return tuple(
            slice(max(math.ceil((at - reach) * zoom), 0), math.floor((at + reach) * zoom) + 1)
            for at in (self.row, self.column)
        )


def _pitch(level: int) -> int:
    """Return the distance between the samples of a `level`, in pixels."""
    return 1 << max(level - 1, 0)


def lost_features(
    data: Sequence[Singles], residual: Sequence[Singles], variances: Doubles, peaks: Sequence[Peak],
    caution: float,
) -> Singles:  # fmt: skip
    """Return what the features at these `peaks` have lost, given the pyramids of data and residual.

    `variances` are the factors on the noise's variance in each plane, and `caution` is added to the
    size from which a feature is clear.
    """
    found = [np.zeros(level.shape, np.float32) for level in residual]
    # How far each place has been restored already, from 0 to 255. What is always there does not hide a
    # brief feature on it, so those have a record of their own.
    records = [[np.zeros(level.shape, np.uint8) for level in residual] for _ in range(2)]
    for peak in sorted(peaks, key=lambda each: -abs(each.size)):
        _, start, stop, _ = peak.probe
        record, clarity = records[peak.is_brief][peak.level], 1.0
        if (before := record[(start + stop) // 2, peak.row, peak.column] / 255) == 1:
            continue
        if abs(peak.size) < _STRONG or peak.lost / peak.size > _TOLERATED[0][0]:
            check_cancelled()
            clear = caution + np.interp(peak.level, _LEVELS, _CLEAR[len(variances) == 1])
            rough = 1.0
            if peak.level <= _ROUGH_LEVELS:
                reach = abs(peak.size) + _MOST_GAINED
                if reach < clear or reach < clear * (rough := peak.roughness()):
                    continue
            feature = _Feature(peak, data, residual, found, variances)
            if (clarity := min(2 * (feature.size() / rough - clear), 1)) <= before:
                continue
            weight = peak.alone * (clarity - before) / (1 - before)
            found[feature.level][feature.window] += np.sign(peak.size) * weight * feature.lost()
        kinds = records if stop - start < len(variances) else records[:1]
        for level in range(max(peak.level - 1, 0), min(peak.level + 2, len(residual))):
            for done in kinds:
                near = done[level][start:stop, *peak.around(level, 2 + (level > peak.level))]
                np.maximum(near, round(255 * clarity), out=near)
    return summed(found)


class _Feature:
    """The `window` of a finer `level` around a peak, less its background, and turned to be bright."""

    def __init__(
        self, peak: Peak, data: Sequence[Singles], residual: Sequence[Singles],
        found: Sequence[Singles], variances: Doubles,
    ) -> None:  # fmt: skip
        (first, start, stop, last), self._peak = peak.probe, peak
        self._brief = peak.is_brief
        if not self._brief:
            first, last = max(2 * start - stop, 0), 2 * stop - start
        self._span = start - first, stop - first
        self._others = np.r_[: start - first, stop - first : min(last, len(variances)) - first]
        self.level = level = peak.level - 3 if peak.level > 4 else 0
        self._width = 1.0 if peak.level else _PIXEL
        self._reach = _REACH * self._width + 1.5 / (1 << peak.level)
        self._zoom = _pitch(peak.level) / _pitch(level)
        self.window = window = (slice(first, last), *peak.around(level, self._reach))
        sign = np.float32(np.sign(peak.size))
        self._rest = sign * (residual[level][window] - found[level][window])
        self._noise = np.sqrt(variances[first:last] * peak.variance) / _pitch(level)
        self._down, self._across = (
            np.arange(span.start, span.start + side) / self._zoom - at
            for span, side, at in zip(
                window[1:], self._rest.shape[1:], (peak.row, peak.column), strict=True
            )
        )
        self._data = sign * data[level][window]
        self._kept = self._data - self._rest
        if self._brief:
            self._less_the_others(self._data)
        self._flatten(self._data, self._data if self._brief else self._kept)

    def _less_the_others(self, planes: Singles) -> None:
        planes -= planes[self._others].mean(axis=0)

    def _flatten(self, planes: Singles, ground: Singles) -> None:
        ring = max(_RING * self._width, 1.5)
        flatten(planes, ground, self._down, self._across, ring, not self._brief)

    def _picture(self) -> Singles:
        return np.asarray(self._data[slice(*self._span)].mean(axis=0, keepdims=True))

    def _best_disc(self) -> Singles:
        picture, radii = self._picture(), self._width * _RADII
        heights = blurred(picture, self._width * self._zoom)
        return best_disc(picture[0], heights[0], self._down, self._across, radii)

    def size(self) -> float:
        """Fit a disc and a span of planes to the feature, and return its size under those, in σ."""
        for _ in range(2):
            self._disc = self._best_disc()
            trace = self._data.reshape(len(self._data), -1) @ self._disc.ravel()
            # Planes that are dark only beside a bright event are no event themselves.
            if self._brief and (usual := np.median(trace[self._others])) < -2 * self._noise.mean():
                trace -= usual
            before, self._span = (
                self._span,
                best_span(trace / self._noise, *self._span, 1, len(trace)),
            )
            if self._span == before:
                break
        own = slice(*self._span)
        doubt = 1 + self._brief * len(trace[own]) / max(len(self._others), 1)
        self._size = float(trace[own].sum() / np.linalg.norm(self._noise[own]) / math.sqrt(doubt))
        return self._size

    def _shape(self) -> tuple[np.ndarray, Doubles]:
        """Return what lies within the feature's outline, and that shape with a soft edge."""
        picture, disc = self._picture(), self._disc
        # A wide disc is low, and its outline would be ragged under the blur of a narrow one.
        widths = max(self._zoom, _USUAL_TOP / disc.max())
        width = _BLUR * widths * min(8 / abs(self._peak.size), 1) ** 0.5
        width = max(width, 0.6) if self._peak.level else 0.3
        smooth = blurred(picture, width)[0]
        top = np.unravel_index(
            np.where(disc > disc.max() / 2, smooth, -np.inf).argmax(), disc.shape
        )
        height = min(0.9 * np.vdot(picture, disc) * disc.max(), smooth[top])
        labels = ndimage.label(smooth >= min(height / 2, height), np.ones((3, 3)))[0]
        inside = labels == labels[top]
        near = blurred(inside[None].astype(np.float32), max(width, 0.7))[0]
        return inside, np.clip(2 * smooth / max(height, 1e-9) - 0.5, 0, 1) * np.minimum(4 * near, 1)

    def lost(self) -> Singles:
        """Return the light that it lacks within its outline, less what has leaked out of that."""
        (inside, shape), own = self._shape(), slice(*self._span)
        fading, lost = (
            np.clip(self._reach - np.hypot(self._down[:, None], self._across), 0, 1),
            np.zeros_like(self._rest),
        )
        shape *= fading
        losses, planes = self._rest[:, inside].mean(axis=1), np.arange(*self._span)
        light = max(self._data[own][:, inside].mean(), 1e-9)
        onset = np.interp(losses[own].mean() / light, _TOLERATED[self._brief], (0, 1))
        if not onset or shape[inside].mean() < 0.3:
            return lost
        for step in np.array_split(planes, int(np.clip((self._size / _STEP) ** 2, 1, len(planes)))):
            lost[step] = losses[step].mean() / shape[inside].mean() * shape
        if self._brief:
            self._less_the_others(self._kept)
        self._flatten(self._kept, self._kept)
        leaked = np.maximum(self._kept, 0) * fading
        leaked[own] *= 1 - shape
        share = np.vdot(lost - self._rest, leaked) / (
            np.vdot(leaked, leaked) + self._noise.mean() ** 2
        )
        return np.asarray(onset * (lost - np.clip(share, 0, 1) * leaked), np.float32)
