"""Tests of the residual, which is what a result leaves unexplained of the raw data."""

import math
from typing import Literal

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.physics.data_term.cleaning import in_sigmas
from napari_foe.physics.data_term.outliers import find_outliers
from napari_foe.physics.noise.maps import Extent
from napari_foe.physics.noise.model import Noise
from napari_foe.physics.noise.spectrum import FREQUENCIES
from napari_foe.survey.noise.arrays import estimate
from napari_foe.survey.surveyed import surveyed

Kind = Literal["good", "unchanged", "unsure", "smoothed", "noisy", "dim"]

#: Structure shows in the sums of what was removed over patches of this side.
_PATCH = 4
#: A result flickers if this share of its variance is new in every plane. It is not fitted.
_FLICKER = 0.15
#: What was removed holds lines if they make up this share of its variance. It is not fitted.
_LINES = 0.02
#: A picture that spans fewer σ than this is too dim for its detail to be certain.
_DIM = 3.0


def kind_of(noisy: Doubles, denoised: Doubles, noise: Noise) -> Kind:
    """Judge one colour of a 2-D plane, or of a part of one, that was denoised with `noise`."""
    known = np.isfinite(noisy) & np.isfinite(denoised) & ((noisy != 0) | (denoised != 0))
    if not noise.sigma or not known.any():
        return "unchanged"
    if surveyed(noise).unsure:
        return "unsure"
    noise = _reference(np.where(known, noisy, np.nan), noise)
    result = in_sigmas(np.where(known, denoised, np.nan), noise)
    removed = in_sigmas(noisy, noise) - result
    if (stabiliser := noise.stabiliser(1 / 8)) is not None:
        removed /= np.sqrt(stabiliser.variance(result))
        result = stabiliser.forward(result)
    if noise.field is not None:
        removed /= noise.field.at(Extent.whole(removed.shape))
    # Hot pixels and stripes are removed on purpose.
    rows, columns, *_ = find_outliers(removed, 1.0)
    removed[rows, columns] = 0
    removed = np.nan_to_num(removed)
    for axis in (0, 1):
        if removed.shape[axis] >= 32:
            removed -= removed.mean(axis=axis, keepdims=True)
    size = math.sqrt(np.sum(removed**2) / np.count_nonzero(known))
    if size > 1.2 or _holds_structure(removed, noise):
        return "smoothed"
    if size < 0.55:
        return "noisy"
    return "dim" if np.subtract(*np.percentile(result[known], [99.8, 0.2])) < _DIM else "good"


def _reference(noisy: Doubles, used: Noise) -> Noise:
    """Return the noise to judge by: the plane's own, where the one that was `used` will not do.

    That may have maps of a larger image, or may be what went wrong.
    """
    if used.hue_spectrum is not None:
        return used
    own = estimate([noisy[tuple(slice(max(n // 2 - 256, 0), n // 2 + 256) for n in noisy.shape)]])
    if own.unsure or not own.sigma or (own.field is not None and max(noisy.shape) > 512):
        return used
    mapped = any(each is not None for each in (used.field, used.planes, used.camera))
    ratio = own.sigma / used.sigma
    if (stabiliser := used.stabiliser()) is not None:
        ratio /= math.sqrt(stabiliser.variance(in_sigmas(np.array([own.level]), used))[0])
    return own if mapped or not 0.8 < ratio < 1.25 else used


def _holds_structure(removed: Doubles, noise: Noise) -> bool:
    """Return whether sums over small patches are larger than noise makes them, overall or in spots."""
    rows, columns = (side // _PATCH for side in removed.shape)
    if rows * columns < 16:
        return False
    patches = removed[: rows * _PATCH, : columns * _PATCH].reshape(rows, _PATCH, columns, _PATCH)
    sums = patches.sum(axis=(1, 3)) / math.sqrt(_variance_of_a_sum(noise))
    return bool(
        np.mean(sums**2) > 1.15 or np.count_nonzero(np.abs(sums) > 6) > 2 + sums.size / 1000
    )


def _variance_of_a_sum(noise: Noise) -> float:
    """Return the variance of the sum over a patch, for this noise at σ = 1."""
    if noise.shape is None:
        return _PATCH**2
    power = noise.shape.power(FREQUENCIES, FREQUENCIES)
    if noise.hue_spectrum is not None:
        hue = 2 / 3 * (1 - noise.colour_correlation)
        power = (1 - hue) * power + hue * noise.hue_spectrum.power(FREQUENCIES, FREQUENCIES)
    box = (np.sin(np.pi * FREQUENCIES * _PATCH / 2) / np.sin(np.pi * FREQUENCIES / 2)) ** 2
    return float(box @ power @ box) / power.size


def holds_lines(removed: Doubles) -> bool:
    """Return whether what was `removed` has a profile that runs along all rows or all columns.

    `kind_of` passes over that, since it may be a camera's stripes. But those are one pixel wide, so,
    like noise, they drop out of the product of the two halves' profiles if one is shifted by a pixel.
    """
    known = removed[np.isfinite(removed)]
    values = np.nan_to_num(removed.clip(*np.percentile(known, [0.1, 99.9])) - known.mean())
    for lines in (values, values.T):
        first, second = (half.mean(axis=0) - half.mean() for half in np.array_split(lines, 2))
        shared = np.mean(first[1:] * second[:-1] + first[:-1] * second[1:]) / 2
        error = first.std() * second.std() / np.sqrt(2 * len(first))
        if shared > _LINES * values.var() + 3 * error:
            return True
    return False


def flickers(raw: Doubles, result: Doubles) -> bool:
    """Return whether planes that show one scene differ as left-over noise would make them.

    A real change grows with the distance between planes, and noise does not. So the mean square
    difference, continued to a distance of 0, is twice the variance that is new in each plane. If that
    is nearly all the variance, or more than the noise had, the planes show different things.
    """
    with np.errstate(all="ignore"):
        known = np.isfinite(raw - result).all(axis=0)
        if not known.any():
            return False
        values = result[:, known] - result[:, known].mean(axis=1, keepdims=True)
        near, far = (np.mean((values[lag:] - values[:-lag]) ** 2) / 2 for lag in (1, 2))
        new, total, removed = 2 * near - far, values.var(), np.mean((raw - result)[:, known] ** 2)
    return bool(max(_FLICKER * total, 0.01 * removed) < new < min(0.9 * total, removed))
