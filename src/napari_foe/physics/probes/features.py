"""Spots, patches and events that stand alone: whether each is clear, and what it has lost."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Doubles, Singles
from napari_foe._utils.parallel import check_cancelled
from napari_foe.physics.probes.outlines import Feature
from napari_foe.physics.probes.zones import zone_of

#: A feature is clear from so many σ at these levels, in a stack and in a plane, and wholly so half a σ
#: later. Noise alone reaches that in about one image of twenty, if it has half a million pixels. A
#: single pixel needs more, since real detectors have outliers.
_LEVELS, _CLEAR = (0, 1, 2, 4, 6), ((6.9, 6.7, 6.55, 5.8, 5.1), (7.2, 6.1, 5.9, 5.4, 4.6))
#: At these first levels, no fit adds more than so many σ to the size of a peak. There a faint texture or
#: a grain of the noise raises the size that is clear.
_MOST_GAINED = 1.8, 2.4, 2.4, 3.2
#: The prior keeps the outline of a peak of more than this many σ, unless it has lost this share.
_STRONG, _DIMMED = 18.0, 0.08
#: In a crowd, where chance finds many outlines that have lost light, each may lose so many σ more.
_SPARED = 3.0
#: An outline can have lost this many σ more than the probe that found it.
_MORE_LOST = 0.3
#: The width of the probe of a single pixel, and how many widths from a probe its surroundings end.
_PIXEL, _REACH = 0.35, 4.5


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

    @property
    def spared(self) -> float:
        """How many σ more it may lose for being in a crowd."""
        return _SPARED * (1 - self.alone) ** 3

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


def take_features(
    data: Singles, residual: Singles, variances: Doubles, peaks: Sequence[Peak], caution: float
) -> None:
    """Take out of the `residual` what the features at these `peaks` of the `data` have lost.

    `variances` are the factors on the noise's variance in each plane, and `caution` is added to the
    size from which a feature is clear.
    """
    levels = range(2 + max((peak.level for peak in peaks), default=0))
    sides = [[-(-side // _pitch(level)) for side in data.shape[1:]] for level in levels]
    # Where a feature has been found already, by level. What is always there does not hide a brief
    # feature on it, so those have a record of their own.
    records = [[np.zeros((len(data), *each), bool) for each in sides] for _ in range(2)]
    for peak in sorted(peaks, key=lambda each: -abs(each.size)):
        _, start, stop, _ = peak.probe
        if records[peak.is_brief][peak.level][(start + stop) // 2, peak.row, peak.column]:
            continue
        is_kept = abs(peak.size) >= _STRONG and peak.lost / peak.size <= _DIMMED
        if not (is_kept or _take(data, residual, variances, peak, caution)):
            continue
        # A broad hill that the prior has kept may well bear a patch that it has not.
        for level in range(max(peak.level - (not is_kept), 0), peak.level + 2):
            for done in records if stop - start < len(data) else records[:1]:
                done[level][start:stop, *peak.around(level, 2 + (level > peak.level))] = True


def _take(data: Singles, residual: Singles, variances: Doubles, peak: Peak, caution: float) -> bool:
    """Fit the feature at a `peak`, and take its light if it is clear. Return whether it wholly is."""
    sign = math.copysign(1, peak.size)
    if sign * peak.lost + _MORE_LOST < peak.spared:
        return False
    clear = caution + float(np.interp(peak.level, _LEVELS, _CLEAR[len(data) == 1]))
    if peak.level < len(_MOST_GAINED):
        most = abs(peak.size) + _MOST_GAINED[peak.level]
        if most < clear or most < (clear := clear * peak.roughness()):
            return False
    check_cancelled()
    first, start, stop, last = peak.probe
    if not peak.is_brief:
        first, last = max(start - 3 * (stop - start), 0), min(stop + 3 * (stop - start), len(data))
    pitch, widths = _pitch(peak.level), 1 if peak.level else _PIXEL
    rows, columns = peak.around(0, _REACH * widths + 1.5 / (1 << peak.level))
    window = np.s_[first:last, rows, columns]
    middle = peak.row * pitch - rows.start, peak.column * pitch - columns.start
    zone = zone_of(widths * pitch, data[window].shape[1:], middle)
    unit = (sign * np.sqrt(variances[first:last, None] * peak.variance)).astype(np.float32)
    planes, rest = (zone.sampled(each[window]) for each in (data, residual))
    # The surroundings are taken from the solution, which shows them with less noise than the data.
    span, kept, doubt = (start - first, stop - first), planes - rest, 1.0
    if peak.is_brief:
        others = np.r_[: span[0], span[1] : last - first]
        kept = zone.levelled(kept - kept[others].mean(axis=0))
        # Planes that are dark only beside a bright event are no event themselves.
        usual = np.sort(sign * kept[others] @ zone.probe)[len(others) // 2]
        kept -= sign * min(usual, 0) * zone.probe + rest[others].mean(axis=0)
        doubt = math.sqrt(1 + (stop - start) / len(others))
    else:
        kept = zone.flattened(kept)
    feature = Feature((kept + rest) / unit, np.abs(unit[:, 0]), zone.family, span)
    if (clarity := min(2 * (feature.size / doubt - clear), 1)) > 0:
        residual[window] -= zone.spread(clarity * unit * feature.lost(rest / unit, peak.spared))
    return clarity == 1
