"""How far the data support a model of the noise. Every answer is a share from 0 to 1.

A model counts by that share, and not all or nothing. So the noise that is found changes smoothly with
the data, and where the data cannot tell, less is removed.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import fft, special

from napari_foe._utils.hints import Doubles
from napari_foe.physics.noise.spectrum import FREQUENCIES, SpectrumShape
from napari_foe.survey.noise.patches import RADIUS, WIDE, Cutout, Patches

#: The weights of `features` in the log odds that correlated power is noise, and not texture.
#: `benchmarks/fit_noise_score.py` fits them to open photographs, simulated specimens and cameras.
WEIGHTS = (0.16, -1.48, -4.65, 5.43)
#: A score begins a little above even odds, and is whole at about two to one. These are logarithms.
_ODDS = 0.2, 0.8
#: Noise whose σ is below this share of half the image's range is faint.
_FAINT = 0.05


def misfit(misses: Doubles) -> float:
    """Return χ² for `misses` in units of their error, except that a few wild ones count for less."""
    return float(np.sum(9 * np.log1p(misses**2 / 9)))


def support(gain: float, cost: float) -> float:
    """Return the score of a model that lowers the `misfit` by this `gain`.

    It is 0 until the gain pays the `cost` of the model's parameters, and 1 once it pays them twice.
    """
    return min(max(gain / cost - 1, 0.0), 1.0)


def credibility(measured: Doubles) -> float:
    """Return the score of correlated noise against texture, from the log odds of its `features`."""
    # To take a faint texture for noise does little harm, so there even odds are nearly enough.
    return float(np.interp(np.dot(WEIGHTS, measured) + measured[-1] / 2, _ODDS, (0, 1))) ** 2


def features(
    patches: Patches, expected: Doubles, shape: SpectrumShape, coarse: Doubles, variance: float
) -> Doubles:
    """Return what tells correlated noise of this `shape` and `variance` from texture.

    Noise has a finite grain, so its power levels off at low frequencies. It is equally strong in every
    one of the `patches`, whose coefficients have the `expected` shares of it. And it is seldom a large
    part of the image's range, which is about 2. `coarse` is the power of the flattest wide patches,
    over that of the noise.
    """
    low, power = RADIUS < 4.3, shape.power(FREQUENCIES, FREQUENCIES)
    grain = np.average(FREQUENCIES[:, None] ** 2 + FREQUENCIES**2, weights=power)
    # A picture's power falls at least as 1 / f², which bounds its share at the noise's own scale.
    picture = np.mean(((coarse - 1) * (RADIUS / WIDE) ** 2)[low]) / grain
    weights = np.where(expected >= min(0.1 * expected.max(), np.sort(expected)[-6]), RADIUS**2, 0)
    freedom = (weights @ expected) ** 2 / np.sum((weights * expected) ** 2)
    least, middle = np.log(np.percentile(patches.power @ weights, [5, 50]) + 1e-300)
    by_chance = np.diff(np.log(special.gammaincinv(freedom / 2, [0.05, 0.5])))[0]
    spread = math.tanh(max(middle - least - by_chance, 0))
    return np.array([1, math.log10(max(picture, 0) + 0.03), spread, faintness(variance)])


def faintness(variance: float) -> float:
    """Return the last of the `features`: 1 for noise that is faint beside the image's range."""
    return 1 / (1 + (variance / _FAINT**2) ** 2)


def room_between_peaks(
    cutouts: Sequence[Cutout], shape: SpectrumShape | None
) -> tuple[int, float] | None:
    """Return a cutout's plane, and the most variance of noise of this `shape` that it has room for.

    A regular pattern fills every small patch, but only a few frequencies of a whole cutout, and noise
    cannot be stronger than what lies between them.
    """
    if not (whole := [cutout for cutout in cutouts if min(cutout.pixels.shape) >= 48]):
        return None
    pixels, plane = whole[len(whole) // 2][:2]
    pixels = pixels[tuple(slice(max(side // 2 - 128, 0), side // 2 + 128) for side in pixels.shape)]
    steps = np.diff(pixels, axis=1)
    blank = np.mean((steps[:, :-7] == 0) & (steps[:, 7:] == 0) & (steps[:, 3:-4] == 0))
    if not np.isfinite(pixels).all() or blank > 0.1:
        return None
    taper = np.outer(*map(np.hanning, pixels.shape))
    power = np.abs(fft.rfft2((pixels - pixels.mean()) * taper)) ** 2 / np.sum(taper**2)
    down, across = 2 * np.abs(fft.fftfreq(len(pixels))), 2 * fft.rfftfreq(pixels.shape[1])
    expected = (
        1.0 * (np.hypot(down[:, None], across) > 0.6)
        if shape is None
        else shape.power(down, across)
    )
    strong = expected > 0.2 * expected.max()
    # Each power is exponentially distributed, so their median is ln 2 times their mean.
    return plane, float(np.median(power[strong] / expected[strong])) / math.log(2)
