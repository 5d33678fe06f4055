"""A PSF that does not fit, told apart from a lost feature.

An error of the PSF changes the contrast of all detail alike, and a loss only that of one feature.
So the residual is regressed on the result's own detail. Under a misfit the residual is nowhere pure
noise, and the only test left is whether each detail of the one is present in the other.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Singles, Values
from napari_foe.check.comparison import Comparison, compare
from napari_foe.check.outcome import Finding
from napari_foe.check.residual import Pair
from napari_foe.check.significance import Thresholds
from napari_foe.image.smoothing import blurred

#: No PSF is exact, so any detail may be off by this fraction of its contrast.
_TOLERANCE = 0.1
#: A misfit leaves a residual of at least so many times the noise's power, where there is detail.
_MIN_POWER = 3.0
#: Under a misfit, detail is absent if none in this box has a third of its contrast.
_NEIGHBOURHOOD, _ABSENT_RATIO = (3, 7, 7), 3.0
#: The σ of white noise after `_detail`.
_DETAIL_NOISE = math.sqrt((1 + 1 / 4 - 4 / 5) / (4 * math.pi))


def compare_blurred(pair: Pair, sharp: Singles, thresholds: Thresholds) -> Comparison:
    """Return the comparison of a `pair` in which `explained` is the `sharp` result, reblurred."""
    seen, shown = map(_detail, pair[:2])
    coarse = 1.0 if pair.spectrum is None else float(pair.spectrum.max())
    weighted, sigma = (
        shown * pair.known / pair.variance,
        np.sqrt(pair.variance * coarse) * _DETAIL_NOISE,
    )
    power = _dot(weighted, shown) + 1e-30
    slope = _dot(weighted, seen - shown) / power
    # This is the score test of the PSF's width.
    size = np.sign(slope) * _dot(weighted, pair.raw - pair.explained) / math.sqrt(power * coarse)
    # In dim light any prior lowers the contrast, but leaves a residual no stronger than the noise.
    is_dim = (
        slope > 0 and _dot(weighted * shown, ((seen - shown) / sigma) ** 2) < _MIN_POWER * power
    )
    if size < thresholds.of_misfit or abs(slope) < _TOLERANCE or is_dim:
        return compare(pair, thresholds, _TOLERANCE)
    # A fault: the result is too sharp, lacks half of the contrast, or is no sharper than raw.
    if not 0 < slope < 1 or _dot(shown, _detail(sharp)) < (1 + _TOLERANCE) * _dot(shown, seen):
        place = _peak(weighted * (seen - shown) * slope)
        return Comparison([Finding("misfit", place, "", float(size), 5)])
    absent = _absent(seen / sigma, shown / sigma, thresholds.of(seen.size))
    return Comparison(list(absent), misfit=slope / (1 + slope))


def _absent(seen: Values, shown: Values, threshold: float) -> Iterator[Finding]:
    """Yield the strongest detail that only the raw data has, and that only the result has."""
    for kind, own, other in (("lost", seen, shown), ("invented", shown, seen)):
        excess = np.abs(own) - _ABSENT_RATIO * ndimage.maximum_filter(np.abs(other), _NEIGHBOURHOOD)
        if excess[place := _peak(excess)] > threshold:
            yield Finding(kind, place, "", float(abs(own[place])), 5, bright=bool(own[place] > 0))


def _detail(planes: Singles) -> Singles:
    """Return a difference of Gaussians."""
    return blurred(planes, 1.0) - blurred(planes, 2.0)


def _dot(first: Values, second: Values) -> float:
    return float(np.sum(first * second, dtype=float))


def _peak(values: Values) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(values.argmax(), values.shape)))
