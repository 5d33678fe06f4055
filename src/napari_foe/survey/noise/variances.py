"""The variance of the noise in a group of patches, read where the picture disturbs it least."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.hints import Doubles
from napari_foe.physics.noise.spectrum import SpectrumShape
from napari_foe.survey.noise.patches import RADIUS, SIDE, Patches
from napari_foe.survey.noise.spectrum_fit import in_patches, picture_power

#: Around a flat patch, the coarse coefficients are at most this much stronger than the fine ones.
FLAT = 1.3


class Readings(NamedTuple):
    """What each patch says of the variance. Powers are divided by the noise's spectrum."""

    light: Doubles
    fine: Doubles  #: the mean power of the finer coefficients, which is mostly noise
    coarse: Doubles  #: that of the others, which is noise and picture
    around: Doubles  #: the mean of `fine` over the patches around
    texture: Doubles  #: `coarse` over `fine` in the patches around; 1 for pure noise
    #: The share of the picture's coarse power that it also has in the fine coefficients.
    leak: float
    size: int  #: the number of fine coefficients

    def over(self, variance: Doubles) -> "Readings":
        """Return the readings relative to a `variance` for each patch."""
        fine, coarse, around = (each / variance for each in (self.fine, self.coarse, self.around))
        return self._replace(fine=fine, coarse=coarse, around=around)


class Level(NamedTuple):
    """The noise of a group of patches."""

    light: float
    variance: float
    error: float  #: of the variance's logarithm
    #: How much the logarithm of the patches' power scatters beyond chance; 0 for Gaussian noise.
    unevenness: float


def readings_of(patches: Patches, shape: SpectrumShape | None) -> Readings:
    """Return the readings of `patches` whose noise has this spectrum."""
    expected = in_patches(shape)
    # The noise is read where it is strongest beside a picture, and the texture where it is weakest.
    prominence = np.argsort(expected * RADIUS**2, kind="stable")
    strong = np.count_nonzero(expected >= 0.1 * expected.max())
    fine, coarse = np.zeros((2, len(RADIUS)), bool)
    fine[prominence[-max(int(0.7 * strong), 6) :]] = True
    coarse[np.argsort(np.where(fine, np.inf, RADIUS), kind="stable")[:15]] = True
    bands = np.transpose([band / expected / band.sum() for band in (fine, coarse)])
    own, around = np.maximum(patches.power @ bands, 1e-300), patches.surround @ bands + 1e-300
    picture = picture_power(SIDE) @ bands
    leak = min(float(picture[0] / picture[1]), 0.15)
    texture = around[:, 1] / around[:, 0]
    return Readings(
        patches.mean, own[:, 0], own[:, 1], around[:, 0], texture, leak, int(fine.sum())
    )


def level_of(readings: Readings, group: NDArray[np.intp]) -> Level:
    """Return the noise of the patches whose numbers are in `group`.

    Flat patches are chosen by their surroundings, since a choice by their own power would bias it.
    That only rules out the ones with a clear edge or spot.
    """
    fine, coarse = readings.fine[group], readings.coarse[group]
    ratio = coarse / fine
    plain = ratio <= max(3.5, 2 * _low(ratio, 0.1))
    group = group[plain][fine[plain] <= 8 * _low(fine[plain], 0.5)]
    texture = readings.texture[group]
    flat = group[texture <= max(FLAT, 1.15 * _low(texture, 0.1), _low(texture, 15 / len(group)))]
    around = readings.around[flat]
    flat = flat[around <= 2.5 * _low(around, 0.5)]
    fine, coarse = readings.fine[flat].mean(), readings.coarse[flat].mean()
    picture = min(readings.leak * max(coarse - fine, 0), fine / 2)
    # Patches overlap, so each coefficient counts for less than half.
    error = np.sqrt(0.03**2 + 5 / (len(flat) * readings.size) + (2 * picture / fine) ** 2)
    unevenness = np.sqrt(max(np.var(np.log(readings.fine[flat])) - 2.5 / readings.size, 0))
    return Level(*map(float, (readings.light[flat].mean(), fine - picture, error, unevenness)))


def _low(values: Doubles, share: float) -> float:
    """Return the value that this `share` of the `values` lie below."""
    rank = min(int(share * len(values)), len(values) - 1)
    return float(np.partition(values, rank)[rank])
