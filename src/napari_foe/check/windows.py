"""The scan statistic: a fixed family of windows.

Each window is a matched filter or an energy detector on a residual of unit variance:

- patches: Gaussians whose width doubles from one pixel to the plane;
- lines of three widths and 16 to 64 pixels, in every direction, by a fast discrete Radon transform;
- each of those over 1, 2, 4, ... and all planes, but the thinnest lines only over one and all;
- the periodograms of tiles of 32², in each plane and in the mean of all;
- the oscillations of each patch along the planes;
- the power of the three narrowest patches, and of the mean plane, over wider ones.

Each class of windows is judged against its own variance, if above the noise's: an empirical null.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from napari_foe._utils.hints import Doubles, Singles, Values
from napari_foe._utils.parallel import check_cancelled
from napari_foe.check.residual import CLIP, FREQUENCIES, Residual, sample_of
from napari_foe.check.significance import Tails, Thresholds, gamma_z_scores
from napari_foe.image.smoothing import halved, precision, pyramid

#: No noise model is exact. So a mean may be off by this many σ, and a power by this fraction.
_MEAN_SLACK, _POWER_SLACK = 0.05, 0.5
#: The variance of a class of windows is measured if it has this many samples.
_MIN_SAMPLES = 600
#: Of each class, this many of the largest are kept.
_MAX_HITS = 40
#: For some levels, how many of their patches make a line.
_LINES = {1: (16, 32, 64), 2: (8, 16, 32), 3: (8, 16)}
_TILE, _FINE_LEVELS = 32, 3


class Hit(NamedTuple):
    """A window beyond the threshold."""

    #: "mean" for a patch or a line; else "pattern", "oscillation" or "smoothed".
    kind: str
    #: Its z-score.
    size: float
    planes: range
    #: The row and the column of its middle, and the σ of its Gaussian.
    centre: tuple[float, float]
    width: float
    #: For a line, the vector from its middle to one end.
    reach: tuple[float, float] = (0.0, 0.0)


class Scan:
    """The `hits` of all windows on a `residual`."""

    def __init__(self, residual: Residual, thresholds: Thresholds) -> None:
        self._residual, self._threshold = residual, thresholds.of
        self.hits: list[Hit] = []
        #: For each level, the variance of its patches over the claimed one, in the last duration.
        self._excess: dict[int, float] = {}
        #: For each level, the mean in σ of one pixel from which one plane's patch is a hit.
        self.least: dict[int, float] = {}
        for starts, span, sums in _durations(residual.values):
            check_cancelled()
            self._planes = [range(first, first + span) for first in starts]
            self._scan(sums, span)

    def _scan(self, sums: Singles, span: int) -> None:
        """Test all windows on the `sums` over a `span` of planes."""
        some = np.clip(sample_of(sums, 1 << 14), -CLIP, CLIP)
        most, tails = CLIP * max(float(some.std()), 1), Tails(some)
        sums, *levels = pyramid(np.clip(sums, -most, most))
        offset, excess = (_MEAN_SLACK + self._residual.offset) ** 2 * span, 1.0
        is_end = span in (1, len(self._residual.values))
        for level, means in enumerate(levels, 1):
            width, roots = 2 ** (level - 1), _roots(level, sums.shape[1:])
            scores, claimed = means * roots, _gain(self._residual.spectrum, width)
            measured = _spatial_variance(means, roots) / claimed
            excess = self._excess[level] = max(excess, self._excess.get(level, 1), measured)
            variance, pixels = claimed * excess, float(roots.max()) ** 2
            needed = tails.raised(self._threshold(scores.size), pixels)
            limit = math.sqrt(needed**2 * variance + offset * pixels)
            for at in _largest(found := np.abs(scores), limit):
                self._add("mean", found[at] * needed / limit, at, width)
            if level in _LINES and (level > 1 or is_end):
                self._lines(scores, level, variance, tails, offset * pixels)
            if span > 1:
                continue
            self.least[level] = limit / math.sqrt(pixels)
            if level <= _FINE_LEVELS:
                self._powers(scores, claimed + offset * pixels, width, 2 * math.pi)
            if level > 1:
                self._oscillations(scores, variance, width)
        if is_end:
            self._patterns(sums)
        if is_end and span > 1:
            # What is lost everywhere in the mean of all planes cannot be told from a fixed pattern.
            overlap = 1.0 if (spectrum := self._residual.spectrum) is None else np.mean(spectrum**2)
            self._powers(sums, max(_mad_variance(sums), 1), 1, float(overlap))

    def _add(self, kind: str, size: float, at: Sequence[Any], width: int) -> None:
        """Add the hit `at` an index into (planes, rows, columns), sampled a `width` apart."""
        self.hits.append(
            Hit(kind, size, self._planes[at[0]], (at[1] * width, at[2] * width), width)
        )

    def _lines(
        self, scores: Singles, level: int, variance: float, tails: Tails, offset: float
    ) -> None:
        """Test the sums along lines of the patches of a `level`."""
        for axis in (1, 2):  # the usual offsets of whole rows and columns are the sensor's
            most = 2 * math.sqrt(_mad_variance(means := scores.mean(axis, keepdims=True)))
            scores = scores - np.clip(means, -most, most)
        width = 2 ** (level - 1)
        for turn, planes in ((1, scores), (-1, scores.transpose(0, 2, 1))):
            for length, sums in line_sums(planes, _LINES[level]):
                sigmas, slanted = _line_sigmas(length), length // 2
                measured = _mad_variance(sums[slanted]) * (4 * sums[0].size >= _MIN_SAMPLES)
                own, patches = measured / sigmas[slanted] ** 2, (length / sigmas[slanted]) ** 2
                needed = tails.raised(self._threshold(sums.size), 4 * math.pi * width**2 * patches)
                limit = math.sqrt(needed**2 * max(variance, own) + offset * patches)
                flat = sums.reshape(len(sums), -1)
                peaks = np.maximum(flat.max(1), -flat.min(1)) / sigmas
                for number in np.argsort(-peaks)[: min(np.count_nonzero(peaks > limit), 4)]:
                    rise, found = number + 1 - length, np.abs(sums[number]) / sigmas[number]
                    for at in _largest(found, limit):
                        centre = (
                            width * (at[1] + 0.5) * length,
                            width * ((at[2] + rise / 2) % sums.shape[3]),
                        )
                        size, reach = (
                            found[at] * needed / limit,
                            (width * length / 2, width * rise / 2),
                        )
                        self.hits.append(
                            Hit(
                                "mean",
                                size,
                                self._planes[at[0]],
                                centre[::turn],
                                width,
                                reach[::turn],
                            )
                        )

    def _powers(self, scores: Singles, variance: float, width: int, overlap: float) -> None:
        """Test `scores` for excess power. An `overlap` of them counts as one independent sample."""
        near = halved(np.minimum(scores**2 * np.float32(1 / variance), CLIP**2), 2)[-1]
        largest = 0.0
        for planes, powers in {len(near): near.mean(0, keepdims=True), 1: near}.items():
            for level, means in enumerate(halved(powers, max(near.shape[1:]).bit_length()), 3):
                shapes = _roots(level, scores.shape[1:]) ** 2 * (planes / overlap / 2)
                size = float(gamma_z_scores(means - _POWER_SLACK, np.maximum(shapes, 1)).max())
                largest = max(largest, size * (size > self._threshold(means.size)))
        if largest:
            self._add("smoothed", largest, np.unravel_index(near.argmax(), near.shape), 4 * width)

    def _oscillations(self, scores: Singles, variance: float, width: int) -> None:
        """Test the periodogram of each patch along the planes, and its mean over all patches."""
        if (count := len(scores)) < 16:
            return
        spectra = fft.rfft(scores, axis=0, norm="ortho")[2 : (count + 1) // 2]
        powers = (spectra.real**2 + spectra.imag**2).reshape(len(spectra), -1)
        # The spectrum of noise is smooth, and an oscillation is a peak in it. Where it is not
        # white, it is known only roughly.
        smooth = ndimage.median_filter(means := powers.mean(1), 9, mode="nearest")
        baseline = np.maximum(2 * smooth - variance, variance)
        powers /= baseline[:, None]
        found = gamma_z_scores(powers.max(0), 1)
        found *= found > self._threshold(powers.size)
        pooled = gamma_z_scores(means / baseline, max(powers.shape[1] / (2 * math.pi), 1))
        if pooled.max() > self._threshold(len(pooled)):
            found[powers[pooled.argmax()].argmax()] = max(pooled.max(), found.max())
        for row, column in _largest(found := found.reshape(scores.shape[1:]), 0):
            centre = row * width, column * width
            self.hits.append(Hit("oscillation", found[row, column], range(count), centre, width))

    def _patterns(self, planes: Singles) -> None:
        """Test the periodogram of each tile, and its mean over each plane and over all."""
        rows, columns = (-(-side // _TILE) for side in planes.shape[1:])
        if min(planes.shape[1:]) < _TILE // 2:
            return
        planes = np.pad(planes, [(0, 0), *((0, -side % _TILE) for side in planes.shape[1:])])
        tiles = sliding_window_view(planes, (_TILE, _TILE), (1, 2))[:, ::_TILE, ::_TILE]
        spectra = fft.rfft2(tiles, norm="ortho").reshape(len(planes), rows * columns, _TILE, -1)
        powers = spectra.real**2 + spectra.imag**2
        mean = (of_planes := powers.mean(1, keepdims=True)).mean((0, 1))
        # Offsets of rows or columns raise a whole line of frequencies, and a pattern only a few.
        around = ndimage.median_filter(mean, 5, mode="mirror")
        baseline = np.maximum(np.maximum(np.median(mean, 0), np.median(mean, 1)[:, None]), around)
        if (spectrum := self._residual.spectrum) is not None:
            bins = np.minimum(2 * np.abs(np.arange(_TILE) - _TILE // 2), len(spectrum) - 1)
            baseline = np.maximum(
                baseline, spectrum[np.ix_(fft.ifftshift(bins), bins[_TILE // 2 :: -1])]
            )
        weights = np.asarray(1 / np.maximum(baseline, 1), np.float32)
        weights[:: _TILE // 2, :: _TILE // 2] /= 2  # these are real
        weights[[-1, 0, 1], :2] = 0  # and these are patches
        for means, count in (
            (powers, 1),
            (of_planes, rows * columns),
            (mean, powers[..., 0, 0].size),
        ):
            # A pattern that bends or ends is spread over the frequencies around its own.
            bands = (means := means * weights) + np.roll(means, 1, -2) + np.roll(means, -1, -2)
            bands = bands[..., :-2] + bands[..., 1:-1] + bands[..., 2:]
            for sums, bins in ((means, 1), (bands, 9)):
                at = np.unravel_index(sums.argmax(), sums.shape)
                size = float(gamma_z_scores(sums[at] / bins - _POWER_SLACK, count * bins))
                if size > self._threshold(sums.size):
                    strongest = powers[..., at[-2], at[-1] + bins // 9].argmax()
                    plane, row, column = np.unravel_index(strongest, tiles.shape[:3])
                    centre = (row + 0.5) * _TILE, (column + 0.5) * _TILE
                    self.hits.append(Hit("pattern", size, self._planes[plane], centre, _TILE / 2))


def _durations(values: Singles) -> Iterator[tuple[list[int], int, Singles]]:
    """Yield starts, span and unit-variance sums of half-overlapping runs of 1, 2, 4... planes."""
    count, span = len(values), 1
    yield list(range(count)), 1, values
    if count > 1:
        totals = np.zeros((count + 1, *values.shape[1:]), np.float32)
        for number, plane in enumerate(values):
            np.add(totals[number], plane, out=totals[number + 1])
    while span < count:
        span = min(2 * span, count)
        starts = np.r_[: count - span : span // 2, count - span]
        yield (
            starts.tolist(),
            span,
            (totals[starts + span] - totals[starts]) * np.float32(span**-0.5),
        )


def line_sums(planes: Singles, lengths: tuple[int, ...]) -> Iterator[tuple[int, Singles]]:
    """Yield sums down the columns, as (rises, planes, segments, columns), for all `lengths`.

    A segment of length n begins at every n-th row, and rises by −(n − 1) to n − 1 columns,
    cyclically. It is the sum of two of half the length and half the rise (Brady, 1998).
    """
    sums, length, (_, rows, columns) = planes[None], 1, planes.shape
    while 2 * length <= min(lengths[-1], 1.5 * rows, columns):
        if sums.shape[2] % 2:
            sums = np.concatenate([sums, np.zeros_like(sums[:, :, :1])], 2)
        rises = np.arange(1 - 2 * length, 2 * length)
        halves = np.trunc(rises / 2).astype(int)
        upper, lower = sums[:, :, ::2], sums[:, :, 1::2]
        lower = np.concatenate([lower[..., -length:], lower, lower[..., :length]], -1)
        sums = sliding_window_view(lower, columns, -1)[
            halves + length - 1, :, :, rises - halves + length
        ]
        sums += upper[halves + length - 1]
        if (length := 2 * length) in lengths:
            yield length, sums


@lru_cache(64)
def _roots(level: int, sides: tuple[int, ...]) -> Singles:
    """Return the root of how many pixels each patch of a `level` averages."""
    return np.outer(*(precision(level, side) for side in sides))


@cache
def _line_sigmas(length: int) -> Doubles:
    """Return the σ of each rise's `line_sums`. Samples d apart are correlated by exp(−d²/4)."""
    lags, rises = np.arange(1 - length, length), np.arange(1 - length, length)[:, None]
    squares = lags**2 * (1 + (rises / (length - 1)) ** 2)
    return np.asarray(np.sqrt(np.exp(-squares / 4) @ (length - np.abs(lags))))


def _gain(spectrum: Doubles | None, width: float) -> float:
    """Return the variance of a patch of this `width` under a `spectrum`, over white noise's."""
    passed = np.exp(-((np.pi * min(width, 8) * FREQUENCIES) ** 2))
    return 1.0 if spectrum is None else float(passed @ spectrum @ passed / passed.sum() ** 2)


def _mad_variance(scores: Singles) -> float:
    """Return the variance of normal `scores` about 0, from the median of their squares."""
    squares = sample_of(scores, 4096) ** 2
    return float(np.partition(squares, len(squares) // 2)[len(squares) // 2]) / 0.455


def _spatial_variance(means: Singles, roots: Singles) -> float:
    """Return the variance of patches about the mean of their own plane; 0 if they are too few."""
    if means.size < _MIN_SAMPLES or roots.size < 16:
        return 0.0
    some = means[:: max(means.size // 8192, 1)]
    return _mad_variance((some - some.mean((1, 2), keepdims=True)) * roots)


def _largest(scores: Values, limit: float) -> list[tuple[int, ...]]:
    """Return the indices of the largest `scores` beyond a `limit`."""
    if scores.max() <= limit:
        return []
    places = np.flatnonzero(scores > limit)
    places = places[np.argsort(-scores.ravel()[places])[:_MAX_HITS]]
    return list(map(tuple, np.transpose(np.unravel_index(places, scores.shape)).tolist()))
