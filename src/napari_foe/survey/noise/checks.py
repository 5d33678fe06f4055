"""Tests of an estimate against the data, which keep texture and patterns from passing for noise."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import fft

from napari_foe._utils.hints import Doubles
from napari_foe.physics.noise.spectrum import SpectrumShape
from napari_foe.survey.noise.patches import RADIUS, Cutout
from napari_foe.survey.noise.spectrum_fit import Fit, FlatPatches, in_patches

#: Correlated power whose `unevenness` is above this may be texture.
UNEVEN = 0.3
#: The same where JPEG or a camera's own smoothing has made the noise uneven.
UNEVEN_IF_PROCESSED = 0.5
#: It still counts as noise if its σ is under this, which is about 1% of the range of `Evidence`.
FAINT = 0.024


def unevenness(flat: FlatPatches, fit: Fit) -> float:
    """Return how much the logarithm of the flat patches' power scatters beyond what chance explains.

    Gaussian noise gives about 0, and even a texture as uniform as gravel gives 0.5.
    """
    expected = in_patches(fit.spectrum)
    band = expected >= min(0.1 * expected.max(), np.sort(expected)[-6])
    logs = np.log((flat.patches.power / flat.power)[:, band].mean(axis=1) + 1e-30)
    scatter = np.subtract(*np.percentile(logs, [90, 10])) / 2.563
    return math.sqrt(max(scatter**2 - 2.5 / np.count_nonzero(band), 0))


def mostly_flat(cutouts: Sequence[Cutout]) -> bool:
    """Return whether most pixels lie exactly in line with their neighbours, as in a drawing."""
    bends = np.concatenate([np.diff(p.pixels, 2, axis=a).ravel() for p in cutouts for a in (0, 1)])
    return bool(np.count_nonzero(np.abs(bends) < 1e-12) > 0.75 * np.count_nonzero(~np.isnan(bends)))


def finest(flat: FlatPatches) -> float:
    """Return the power of the flat patches at the highest frequencies."""
    return float(np.mean(flat.power[RADIUS > 7]))


def between_peaks(
    cutouts: Sequence[Cutout], shape: SpectrumShape | None
) -> tuple[int, float, float] | None:
    """Return a cutout's number, and the most variance that its spectrum leaves room for.

    A regular pattern fills every small patch, but only a few frequencies of a whole cutout, and noise
    cannot be stronger than what lies between them. The first variance is for noise of this `shape`,
    and the second for white noise.
    """
    whole = [n for n, cutout in enumerate(cutouts) if min(cutout.pixels.shape) >= 48]
    if not whole:
        return None
    number = whole[len(whole) // 2]
    pixels = cutouts[number].pixels
    pixels = pixels[tuple(slice(max(side // 2 - 128, 0), side // 2 + 128) for side in pixels.shape)]
    steps = np.diff(pixels, axis=1)
    blank = np.mean((steps[:, :-7] == 0) & (steps[:, 7:] == 0) & (steps[:, 3:-4] == 0))
    if not np.isfinite(pixels).all() or blank > 0.1:
        return None
    taper = np.outer(*map(np.hanning, pixels.shape))
    power = np.abs(fft.rfft2((pixels - pixels.mean()) * taper)) ** 2 / np.sum(taper**2)
    down, across = 2 * np.abs(fft.fftfreq(len(pixels))), 2 * fft.rfftfreq(pixels.shape[1])
    white = _typical(power[np.hypot(down[:, None], across) > 0.6])
    if shape is None:
        return number, white, white
    expected = shape.power(down, across)
    strong = expected > 0.2 * expected.max()
    return number, _typical(power[strong] / expected[strong]), white


def _typical(powers: Doubles) -> float:
    """Return the mean of exponentially distributed `powers`, from their median."""
    return float(np.median(powers)) / math.log(2)
