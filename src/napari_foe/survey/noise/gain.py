"""The gain of an image whose bright parts are small, so that no patch of them is flat.

Optics pass nothing at the very highest frequencies. So a difference of high order holds only noise,
even on the flank of a spot. If it does, one of a lower order shows the same variance.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage, special

from napari_foe._utils.hints import Doubles
from napari_foe.image.padding import with_rim, zero_padding
from napari_foe.survey.noise.patches import Cutout
from napari_foe.survey.surveyed import SurveyedNoise

#: The number of levels of brightness, and the most and the fewest pixels of each that are read.
_LEVELS, _MOST, _FEWEST = 6, 700, 30
#: The levels reach up to these quantiles of the brightness.
_BRIGHTEST = 0.9995, 0.97
#: This reading takes over between these factors on the variance that the brightest pixels had.
_UNDERESTIMATED = 1.3, 1.7
#: It replaces a correlated noise of whose variance it has less than this share.
_CROWD = 0.25


def _difference(order: int) -> Doubles:
    taps = special.comb(order, np.arange(7) - (6 - order) // 2) * (-1.0) ** np.arange(7)
    return np.asarray(np.outer(taps, taps).ravel() / (taps @ taps))


_SIXTH, _FOURTH = _difference(6), _difference(4)


def with_gain(cutouts: Sequence[Cutout], noise: SurveyedNoise) -> SurveyedNoise:
    """Return `noise` with a higher gain, as far as the brightest pixels of `cutouts` show one.

    If they show independent photons far below a correlated noise, that was a crowd of spots.
    """
    if not noise.sigma or noise.stuck:
        return noise
    planes, better = [_in_sigmas(each, noise) for each in cutouts], noise
    # One very bright bead leaves too few levels to all else, which matters if there is no reading yet.
    for top in _BRIGHTEST[: 1 + noise.unsure]:
        better = _from_levels(_by_brightness(planes, top), noise) if better is noise else better
    return better


def _from_levels(levels: Sequence[Doubles], noise: SurveyedNoise) -> SurveyedNoise:
    rows, all_levels = [], []
    for patches in levels:
        sixth, fourth, doubt = (
            (patches @ _SIXTH) ** 2,
            (patches @ _FOURTH) ** 2,
            2 / math.sqrt(len(patches)),
        )
        variance = float(sixth.mean())
        all_levels.append((float(np.mean(patches @ _SIXTH**2)), variance))
        # Texture and edges have more power at the lower order, and are stronger in some pixels.
        even = np.mean(sixth**2) < (3.8 + 3 * doubt) * variance**2
        if even and fourth.mean() < (1.12 + doubt / 2) * variance:
            rows.append((*all_levels[-1], doubt + 0.03))
    if len(rows) < (2 if noise.correlation > 0.6 else 3 + bool(noise.gain or noise.unsure)):
        return noise
    light, seen, doubts = np.transpose(rows)
    expected = seen
    for _ in range(3):
        slope, middle = np.polyfit(light, seen, 1, w=1 / expected / doubts)
        expected = np.maximum(middle + slope * light, seen / 4)
    found = noise.variance(noise.level + noise.sigma * light) / noise.sigma**2
    share = float(np.interp(expected[-1] / found[-1], _UNDERESTIMATED, (0, 1)))
    if noise.shape:
        share = float(expected[-1] < _CROWD * found[-1])
    elif noise.unsure:  # its σ was only a low guess
        share = 1.0
    elif not expected[0] / 2 < found[0] < 2 * max(expected[0], middle):  # the flat patches disagree
        share = 0.0
    if not share or slope <= 0 or seen[-1] < 2 * seen[0]:
        return noise
    # Texture only adds, so a bright level that is far too quiet shows that these are no photons.
    if any(3 * variance < middle + slope * level for level, variance in all_levels):
        return noise
    if np.mean(((seen / expected - 1) / doubts) ** 2) > 2.5:
        return noise
    variance = float(found[0] + share * (expected[0] - found[0]))
    return SurveyedNoise(
        noise.sigma * math.sqrt(variance),
        noise.gain + share * (noise.sigma * float(slope) - noise.gain),
        noise.level + noise.sigma * float(light[0]),
        floor=min(noise.floor, noise.sigma * math.sqrt(variance))
        if noise.gain and not noise.shape
        else noise.sigma * math.sqrt(variance / 4),
        defects=noise.defects,
        stripes=noise.stripes,
    )


def has_bright_specks(cutouts: Sequence[Cutout], noise: SurveyedNoise) -> bool:
    """Return whether a few pixels are far brighter than the rest, of which other planes have more."""
    for plane in (np.nan_to_num(_in_sigmas(each, noise)) for each in cutouts):
        smooth = ndimage.uniform_filter(plane, 3, mode="constant")
        low, high = np.quantile(smooth, (0.05, 0.95))
        if smooth.max() - high > max(1.2 * (high - low), 1.5):
            return True
    return False


def _in_sigmas(cutout: Cutout, noise: SurveyedNoise) -> Doubles:
    padding = with_rim(zero_padding(cutout.pixels[..., None]))
    return np.where(padding, np.nan, cutout.in_units(noise.level, noise.sigma).pixels)


def _by_brightness(planes: Sequence[Doubles], top: float) -> list[Doubles]:
    """Return patches of 7×7 pixels, as rows, for each level of brightness that has enough."""
    planes = [plane for plane in planes if min(plane.shape) > 8]
    down = (p[2:-4] + 2 * p[3:-3] + p[4:-2] for p in planes)
    smooth = [p[:, 2:-4] + 2 * p[:, 3:-3] + p[:, 4:-2] for p in down]
    light = np.concatenate([[], *(each.ravel() for each in smooth)])
    some = light[:: len(light) // 30_000 + 1]
    if len(some := some[np.isfinite(some)]) < 1000:
        return []
    low, high = np.quantile(some, (0.02, top))
    edges = low + (high - low) * np.linspace(0, 1, _LEVELS + 1)[1:-1] ** 2.5
    starts, groups = np.cumsum([0, *(each.size for each in smooth)]), []
    for below, above in zip(
        [-np.inf, *edges], [*edges, np.inf if top == _BRIGHTEST[0] else high], strict=True
    ):
        places = np.flatnonzero((light > below) & (light <= above))
        places, parts = places[:: len(places) // _MOST + 1], [np.empty((0, 49))]
        for plane, start, stop in zip(planes, starts, starts[1:], strict=False):
            own = places[(places >= start) & (places < stop)] - start
            windows = np.lib.stride_tricks.sliding_window_view(plane, (7, 7))
            parts.append(windows[np.divmod(own, plane.shape[1] - 6)].reshape(-1, 49))
        patches = np.concatenate(parts)
        # A saturated pixel has no noise.
        usable = np.isfinite(patches).all(axis=1) & (
            (patches == np.nanmax(patches, initial=0)).sum(1) < 2
        )
        groups.append(patches[usable])
    return [patches for patches in groups if len(patches) >= _FEWEST]
