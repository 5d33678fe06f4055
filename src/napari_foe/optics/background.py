"""Subtracting the background from a measured PSF, and thresholding its noise.

Even a faint level, over a large array, can hold more light than the spot itself does.
"""

import numpy as np
from scipy import ndimage

from napari_foe.optics.kernels import Kernel

#: A smaller kernel has no room for a background.
_MIN_SIDE = 7
#: A level is a background if it rises towards the centre by less than this fraction of itself.
_MAX_RISE = 0.15
#: The detection threshold, in σ above the background. What lies below it is smoothed by Gaussians
#: of these widths in turn, and tested again.
_THRESHOLD, _WIDTHS = 4.5, (1.0, 2.0, 4.0)
#: Higher, since smoothed noise is measured in the corners, where zero padding weakens it.
_SMOOTHED_THRESHOLD = 7.0


def without_background(values: Kernel) -> Kernel:
    """Return `values` less the level in their corners, with 0 wherever there is only noise."""
    if min(values.shape[-2:]) < _MIN_SIDE:
        return np.maximum(values, 0)
    rows, columns = np.ix_(*((np.arange(n) - n // 2) / n for n in values.shape[-2:]))
    radii = rows**2 + columns**2
    inner, outer = np.quantile(radii, (0.8, 0.9))
    corners, ring = radii >= outer, (radii >= inner) & (radii < outer)
    planes = _darkest_planes(values.reshape(-1, *radii.shape), corners)

    def sample(array: Kernel, where: np.ndarray = corners) -> Kernel:
        return np.asarray(array.reshape(-1, *radii.shape)[planes][:, where])

    level, noise = _level_and_noise(sample(values))
    rise = _level_and_noise(sample(values, ring))[0] - level if ring.any() else np.inf
    rise -= noise * max(4 / np.sqrt(sample(values).size), 0.5)
    height = values.max() - level
    if rise > min(_MAX_RISE * abs(level), 0.02 * height) or height < max(0.02 * level, 6 * noise):
        if level > noise or sample(values).min() >= 0:
            return np.maximum(values, 0)  # the PSF's own tails, or a flat kernel such as a box
        level = 0.0
    light = values - level
    if noise < 1e-7 * height:
        return np.maximum(light, 0)
    kept = np.where(light > _THRESHOLD * noise, light, 0)
    for width in _WIDTHS:
        rest = (kept == 0).astype(np.float64)
        smooth = ndimage.gaussian_filter(light * rest, width, mode="constant")
        significant = smooth > _SMOOTHED_THRESHOLD * np.sqrt(np.mean(sample(smooth) ** 2))
        coverage = ndimage.gaussian_filter(rest, width, mode="nearest")
        np.divide(smooth, coverage, out=kept, where=significant & (kept == 0))
    # Against false positives, keep only the connected components that hold a strong value.
    labels, _ = ndimage.label(ndimage.maximum_filter(kept > 0, 5))
    return np.where(np.isin(labels, labels[kept > min(10 * noise, height / 2)]), kept, 0)


def _darkest_planes(planes: Kernel, corners: np.ndarray) -> np.ndarray:
    """Return the planes whose corners out-of-focus light does not reach."""
    levels, noises = np.transpose([_level_and_noise(plane[corners]) for plane in planes])
    error = np.median(noises) / np.sqrt(corners.sum())
    return np.flatnonzero(levels <= np.quantile(levels, 0.1) + 4 * error)


def _level_and_noise(values: Kernel) -> tuple[float, float]:
    """Return the sigma-clipped mean and standard deviation. Integer counts would bias a median."""
    deviations = np.abs(values - np.median(values))
    inliers = values[deviations <= 5 * np.quantile(deviations, 0.8)]
    if inliers.min() == inliers.max() and np.array_equal(values, np.abs(values)):
        inliers = values[deviations <= 0.01]  # mostly one count, and now and then the next
    return float(inliers.mean()), float(inliers.std())
