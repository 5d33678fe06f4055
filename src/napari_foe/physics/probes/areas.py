"""Spots, patches and events that stand clear of the noise in the data, and that a solution has lost.

A probe is a Gaussian window of any width, over one plane or several. Its contrast is its mean less
that of the pixels around it. A brief probe is also compared with the planes before and after it.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Doubles, Singles
from napari_foe._utils.parallel import by_strips, spread, strips
from napari_foe.physics.probes.features import Peak, take_features
from napari_foe.physics.probes.kernels import SPANS, lone_peaks, mark, median_contrast, scan
from napari_foe.physics.probes.pyramid import (
    detail_of,
    enlarged,
    next_level,
    over_planes,
    precision,
    pyramid,
    sharpened,
    summed,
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
#: No probe has the very shape of a feature, so one is followed up from this share of a clear contrast.
_CANDIDATE = 0.76
#: The median size of a contrast of noise alone, in σ: in a stack and in a plane.
_MEDIAN = 0.66, 0.6
#: That median is taken within so many samples of a peak.
_NEAR = 14
#: A feature stands out of a texture if it has this many times its contrast.
_TEXTURE = 3.0


class _Scan(NamedTuple):
    """The strongest contrast of one family of probes at each sample of a level. See `scan`."""

    best: Singles
    which: np.ndarray
    gains: Singles
    probes: np.ndarray
    weights: Singles
    clear: float


def take_areas(
    data: Singles, residual: Singles, variance: Singles | None, caution: float = 0.0
) -> None:
    """Take out of the `residual` what belongs to the areas that are clear in the `data`.

    The arrays are (planes, rows, columns). First each feature that stands alone gets its light back,
    within its own outline. Then, wherever a clear contrast has certainly lost some, the residual is
    taken at that probe's width. Wider probes see only what is left. See `caution_for`.
    """
    planes = np.ones(len(data)) if variance is None else variance.mean((1, 2)) / variance.mean()
    scans, peaks = _scanned(data, residual, variance, planes, caution)
    take_features(data, residual, planes, peaks, caution)
    residual -= _certain_losses(residual.copy(), scans)


def _scanned(
    data: Singles, residual: Singles, variance: Singles | None, planes: Doubles, caution: float
) -> tuple[Sequence[Sequence[_Scan]], list[Peak]]:
    """Return each level's scans and all peaks, for `planes` with these factors on the variance."""
    levels, wholes, count = pyramid(data), pyramid(residual), len(data)
    fields = None if variance is None else pyramid(variance.mean(0, keepdims=True))
    families = _probes(planes)

    def scanned(level: int) -> tuple[list[_Scan], list[Peak]]:
        contrast, scans, peaks = levels[level], [], []
        gains = np.outer(*(precision(level, n) for n in data.shape[1:]))
        area, widest = float(gains.max()) ** 2, level + _WIDER[count == 1]
        gains = gains if fields is None else gains / np.sqrt(fields[level][0])
        if surrounded := widest < len(levels):
            contrast = by_strips(
                lambda *each: each[0] - enlarged(each), *levels[level : widest + 1]
            )
            # Once more, or the curve of a smooth background would hide a patch on it.
            contrast = detail_of(contrast, widest - level) if level else contrast
        clear = float(_clear(area, count))
        for lasting, (probes, weights) in enumerate(families[: 1 + surrounded]):
            if not len(probes):
                continue
            # One threshold serves all durations, once the contrasts are scaled to it.
            own = _clear(area * (probes[:, 2:3] - probes[:, 1:2]), count)
            weights = np.asarray(weights * (clear / own) ** [1, 1, 0], np.float32)
            best, which = scan(contrast, gains, probes, weights, min(clear, _NEIGHBOUR))
            scans.append(_Scan(best, which, gains, probes, weights, clear))
            texture = _texture(contrast, wholes[level], gains) if lasting else 0 * gains
            for t, i, j, alone in lone_peaks(best, texture, _CANDIDATE * clear + max(caution, 0)):
                number, noise = which[t, i, j], 1.0 if fields is None else fields[level][0, i, j]
                probe, unit = tuple(probes[number].tolist()), own[number, 0] / clear
                lost = wholes[level][probe[1] : probe[2], i, j].sum() * gains[i, j]
                rough = partial(_roughness, contrast, gains, probe, unit * weights[number], i, j)
                facts = unit * best[t, i, j], lost * weights[number, 2], rough, alone
                peaks.append(Peak(*facts, level, i, j, probe, noise))
        return scans, peaks

    scans, peaks = zip(*spread(scanned, range(len(levels))), strict=True)
    return scans, list(chain(*peaks))


def _certain_losses(residual: Singles, scans: Sequence[Sequence[_Scan]]) -> Singles:
    """Return the `residual` under the probes that are clear and have lost too much. It is spoilt."""
    rest, taken = residual, []
    for level, each in enumerate(scans):
        used = np.zeros(len(SPANS), bool)
        certain = float(np.interp(level, _CERTAIN_LEVELS, _CERTAIN[len(rest) == 1]))
        marks, part = (np.zeros((*n, *rest.shape), np.float32) for n in ([len(SPANS)], []))
        for best, which, gains, probes, weights, clear in each:
            mark(best, which, rest, gains, probes, weights, clear, certain, level > 0, marks, used)
        for group in np.flatnonzero(used):
            left = over_planes(rest - part, SPANS[group]) if group else rest
            _add_marked(part, marks[group], left, level > 0)
        if used.any():
            rest -= next_level(part, 1) if level else part
        taken.append(part)
        rest = next_level(rest, level + 1)
    return summed(taken)


def _add_marked(part: Singles, marks: Singles, left: Singles, is_blurred: bool) -> None:
    """Add to `part` what is `left` under the `marks`, which most planes lack."""

    def add(planes: slice) -> None:
        if marks[planes].any():
            part[planes] += marks[planes] * (
                sharpened(left[planes]) if is_blurred else left[planes]
            )

    spread(add, strips(len(part), part.size))


def _roughness(
    contrast: Singles, gains: Singles, probe: tuple[int, ...], weights: Singles, i: int, j: int
) -> float:
    """Return how many times more than noise a `probe` typically sees around a sample, or else 1."""
    near = slice(max(i - _NEAR, 0), i + _NEAR + 1), slice(max(j - _NEAR, 0), j + _NEAR + 1)
    middle = median_contrast(contrast[:, *near], gains[near], probe, weights)
    return max(middle / _MEDIAN[len(contrast) == 1] - 3.5 / math.sqrt(gains[near].size), 1.0)


def _texture(contrast: Singles, residual: Singles, gains: Singles) -> Singles:
    """Return what it takes to stand out of the contrast that is kept over all planes, or in any one."""
    total, highest = np.zeros((2, *gains.shape), np.float32)
    for kept in map(np.subtract, contrast, residual):
        total += kept
        np.maximum(highest, np.abs(kept, out=kept), out=highest)
    size = np.maximum(np.abs(total) / math.sqrt(len(contrast)), highest)
    return np.asarray(gains * size * _TEXTURE, np.float32)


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
