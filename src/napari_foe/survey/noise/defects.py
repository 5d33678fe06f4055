"""What must be known of a sample before its spectra are taken: sparse counts, outliers, stripes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from napari_foe._utils.hints import Doubles
from napari_foe.physics.data_term.cleaning import in_sigmas, lifted, stabilised, unstabilised
from napari_foe.physics.data_term.outliers import (
    CLEAR,
    NARROWEST,
    THRESHOLD,
    Outliers,
    find_outliers,
)
from napari_foe.physics.noise.model import Stripes
from napari_foe.survey.noise.patches import Cutout
from napari_foe.survey.surveyed import SurveyedNoise

#: More bright outliers than this share of the pixels are single photons, and no defect.
_MOST_HOT = 0.008
#: Clipping matters if it cuts into the noise of this share of the pixels.
_CLIPPED = 0.01
#: Gaussian noise leaves far less than this share of the pixels so many σ below their neighbours.
_HEAVY, _TAIL = 8e-5, 4.4


def is_drawn(cutouts: Sequence[Cutout]) -> bool:
    """Return whether this is made of areas of one value, as labels and masks are.

    However coarse the counts, noise leaves many pixels that differ from all eight around them.
    """
    steps = changes = lone = 0
    for pixels in (max(each.pixels, each.pixels.T, key=len) for each in cutouts):
        steps += int(np.count_nonzero(~np.isnan(pixels[1:])))
        changes += int(np.count_nonzero((pixels[1:] < pixels[:-1]) | (pixels[1:] > pixels[:-1])))
    if changes > 0.4 * steps:
        return False
    for pixels in (cutout.pixels for cutout in cutouts if min(cutout.pixels.shape) > 2):
        same = sliding_window_view(pixels, (3, 3)) == pixels[1:-1, 1:-1, None, None]
        lone += int(np.count_nonzero(same.sum(axis=(2, 3)) == 1))
    return bool(lone <= changes / 50)


def is_sparse(cutouts: Sequence[Cutout], low: float) -> bool:
    """Return whether single counts lie scattered over a background of the lowest value, `low`."""
    lit = alone = 0
    for cutout in cutouts:
        above = cutout.pixels > low
        lit += int(np.count_nonzero(above))
        if np.count_nonzero(cutout.pixels == low) > 0.2 * above.size:
            crowd = ndimage.correlate(
                (cutout.pixels != low).view(np.uint8), np.ones((3, 3), np.uint8)
            )
            alone += int(np.count_nonzero(above & (crowd <= 2)))
    return alone >= max(5, lit / 300)


def without_outliers(cutouts: Sequence[Cutout]) -> tuple[list[Cutout], tuple[float, ...]]:
    """Return the cutouts with clear outliers replaced, and the values at which pixels are stuck."""
    sigmas = [rough_sigma([cutout]) for cutout in cutouts]

    def search(stuck: tuple[float, ...]) -> list[Outliers]:
        pairs = zip(cutouts, sigmas, strict=True)
        found = (find_outliers(p.pixels, 0.8 * sigma or np.inf, stuck) for p, sigma in pairs)
        return [each.where(each.prominence > 0.8 * CLEAR) for each in found]

    found = search(())
    values = np.concatenate(
        [p.pixels[f.rows, f.columns] for p, f in zip(cutouts, found, strict=True)]
    )
    if not values.size:
        return list(cutouts), ()
    stuck, size = _stuck(cutouts, values), sum(cutout.pixels.size for cutout in cutouts)
    if stuck:
        found = search(stuck)
    elif len(values) > _MOST_HOT * size and (
        np.mean(values > np.concatenate([each.guesses for each in found])) > 0.9
    ):
        return list(cutouts), ()
    mended = [cutout._replace(pixels=cutout.pixels.copy()) for cutout in cutouts]
    for cutout, (rows, columns, guesses, *_) in zip(mended, found, strict=True):
        cutout.pixels[rows, columns] = guesses
    return mended, stuck


def _stuck(cutouts: Sequence[Cutout], outliers: Doubles) -> tuple[float, ...]:
    """Return the values that many outliers take, and that are far more common than the next ones."""
    values, counts = np.unique(outliers, return_counts=True)
    often = counts >= max(8, 0.1 * len(outliers))
    common = values[often]
    if not common.size:
        return ()
    levels, heaps = np.unique(
        np.concatenate([p.pixels.ravel() for p in cutouts]), return_counts=True
    )
    levels, heaps = levels[~np.isnan(levels)], heaps[~np.isnan(levels)]
    heaped = heaps > 4 * np.maximum(np.r_[0, heaps[:-1]], np.r_[heaps[1:], 0])
    # Saturation makes a heap too, but few of its pixels stand alone.
    at = np.searchsorted(levels, common)
    at = at[heaped[at] & (counts[often] > heaps[at] / 10)]
    if not at.size:
        return ()
    # Pepper on a dark picture does not stand out, but comes with about as much salt.
    alike = (heaps > heaps[at].min() / 2) & (heaps < 2 * heaps[at].max())
    return tuple(levels[heaped & alike].tolist())


def with_outliers(cutouts: Sequence[Cutout], noise: SurveyedNoise) -> SurveyedNoise:
    """Return `noise` with whether `cutouts` have many defects, and whether they have heavy tails.

    Detail can stand out as far as a defect, but hardly ever as clearly. And photons stray only
    upwards, so pixels that are a little too dark show the tails of the read noise.
    """
    sizes, prominence, depths, lifts, area = [], [], [], [], 0
    for cutout in cutouts:
        factor = 1.0 if noise.field is None else float(noise.field.values.max())
        found = find_outliers(stabilised(cutout.pixels, noise), factor, threshold=_TAIL)
        own, light = cutout.pixels[found.rows, found.columns], unstabilised(found.guesses, noise)
        sizes.append(found.sizes)
        lifts.append(np.transpose(lifted(cutout.pixels, found, noise, factor)))
        prominence.append(found.prominence)
        depths.append(in_sigmas(light, noise) - in_sigmas(own, noise))
        if (stabiliser := noise.stabiliser()) is not None:
            depths[-1] /= np.sqrt(stabiliser.variance(in_sigmas(light, noise)))
        if (area := area + cutout.pixels.size) > 100_000:
            break
    size, clear, depth, lift = map(np.concatenate, (sizes, prominence, depths, lifts))
    large, dark = size > THRESHOLD, (depth > _TAIL) & (depth < 2 * _TAIL)
    # One outlier may be too faint to tell from a narrow spot of light, where many together are not.
    share, error = lift[large & (clear > 1.5 * CLEAR)].T
    unlit = np.count_nonzero(share < NARROWEST / 2) > len(share) / 3
    sure = np.count_nonzero(share + 2 * error < NARROWEST) >= 5
    defects = (unlit or sure) and len(share) >= max(5, np.count_nonzero(large) / 4)
    tails = np.count_nonzero(dark & (clear > 0.7 * CLEAR)) >= max(4 + _HEAVY * area, dark.sum() / 2)
    return replace(
        noise, defects=bool(defects or noise.stuck), heavy_tails=bool(tails and not noise.stuck)
    )


def clipped_ends(cutouts: Sequence[Cutout], sigma: float) -> tuple[float | None, float | None]:
    """Return the lowest and the highest value, each only if noise of this `sigma` is cut off there.

    Then many pixels at that value lie beside one that is only a little off it, which is not so at
    the edge of padding or of a saturated spot.
    """

    def end(reduce: np.ufunc) -> float | None:
        value = float(reduce.reduce([reduce.reduce(cutout.pixels, None) for cutout in cutouts]))
        count = 0
        for pixels in (cutout.pixels for cutout in cutouts):
            beside = np.abs(pixels[:, 1:][pixels[:, :-1] == value] / 2 - value / 2)
            count += int(np.count_nonzero((beside > 0) & (beside < sigma)))
        return value if count > 10 + _CLIPPED * sum(p.pixels.size for p in cutouts) else None

    return end(np.fmin), end(np.fmax)


def rough_sigma(cutouts: Sequence[Cutout]) -> float:
    """Return σ from the median step between neighbours, but for those on a blank or an even slope."""
    lines = [np.diff(each[::3], axis=1) for p in cutouts for each in (p.pixels, p.pixels.T)]
    steps = np.concatenate(
        [each[~np.isclose(each, np.roll(each, 1, 1), 1e-9, 0)] for each in lines]
    )
    moving = np.abs(steps[np.isfinite(steps) & (steps != 0)])
    return float(np.median(moving)) / (0.6745 * np.sqrt(2)) if moving.size else 0.0


def stripes_in(cutouts: Sequence[Cutout], sigma: float) -> Stripes | None:
    """Return which lines have offsets that matter beside noise of this `sigma`."""
    planes = [cutout.pixels for cutout in cutouts]
    rows, columns = _striped(planes, sigma), _striped([plane.T for plane in planes], sigma)
    return "both" if rows and columns else "rows" if rows else "columns" if columns else None


def _striped(planes: Sequence[Doubles], sigma: float) -> bool:
    """Return whether the left and the right half of a row tend to stand out in the same way.

    An edge in the picture does so too, but only in a few rows, which the median passes over.
    """
    halves = []
    for plane in planes:
        if plane.shape[0] > 2 and plane.shape[1] >= 32:
            bends = np.clip(np.nan_to_num(np.diff(plane, 2, axis=0)), -8 * sigma, 8 * sigma)
            halves.append([half.mean(axis=1) for half in np.array_split(bends, 2, axis=1)])
    if not halves:
        return False
    left, right = np.concatenate(halves, axis=1)
    common, apart = (np.median(np.abs(left + sign * right)) / (2 * 0.6745) for sign in (1, -1))
    if len(left) < 30 or common <= 1.6 * apart:
        return False
    # A second difference of independent offsets has 6 times their variance, and the correlation -2/3
    # with the next. Rows of spots are smoother.
    jagged = left[1:] @ right[:-1] < -0.45 * (left @ right)
    return bool(jagged and common**2 - apart**2 > 6 * (sigma / 8) ** 2)
