"""The variance of the noise in groups of patches, read where the picture disturbs it least."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.hints import Doubles
from napari_foe.physics.noise.spectrum import SpectrumShape
from napari_foe.survey.noise.patches import RADIUS, SIDE, Patches
from napari_foe.survey.noise.spectrum_fit import in_patches, picture_power

#: The relative error of a variance that no number of patches removes.
_MODEL_ERROR = 0.03
#: Even a few photons a pixel seldom give a patch this `spikiness`.
_SPIKY = 3.0


class Variances(NamedTuple):
    """What each patch says of the variance of the noise."""

    light: Doubles
    variance: Doubles
    around: Doubles  #: the same in the patches around it
    #: By how much the coarse coefficients in and around it exceed the fine ones, beyond chance.
    texture: Doubles
    freedom: int  #: the number of coefficients that the variance is read from

    @property
    def flatness(self) -> Doubles:
        """The weight of each patch, which falls from 1 with its texture."""
        return (1 + (self.texture / 0.3) ** 2) ** -2

    def over(self, variance: Doubles | float) -> "Variances":
        """Return the variances relative to one for each patch."""
        return self._replace(variance=self.variance / variance, around=self.around / variance)


class Level(NamedTuple):
    """The noise of a group of patches, or of each of several groups."""

    light: Doubles
    variance: Doubles
    #: The error of the variance's logarithm, which is infinite for an empty group.
    error: Doubles
    #: How much texture may have added to that logarithm.
    texture: Doubles

    @property
    def doubt(self) -> Doubles:
        """The error of a variance that is higher than expected."""
        return np.hypot(self.error, self.texture)

    def departures(self, expected: Doubles | float) -> Doubles:
        """Return the log of each variance over the `expected`, less what texture may have added."""
        logs = np.log(self.variance / expected)
        return np.asarray(np.where(logs > 0, logs * trust_in(self.texture), logs))

    def misses(self, expected: Doubles | float, tolerance: float) -> Doubles:
        """Return how many errors each variance is from the `expected`, given a model's `tolerance`."""
        logs = np.log(self.variance / expected)
        return np.asarray(logs / np.hypot(np.where(logs > 0, self.doubt, self.error), tolerance))


def trust_in(texture: Doubles) -> Doubles:
    """Return how much of a rise counts, in a group that has this much `texture`."""
    return 1 / (1 + (texture / 0.6) ** 4)


def variances_of(patches: Patches, shape: SpectrumShape | None) -> Variances:
    """Return the variances of `patches` whose noise has this spectrum."""
    expected = in_patches(shape)
    # The noise is read where it is strongest beside a picture, and the texture where it is weakest.
    order = np.argsort(expected * RADIUS**2, kind="stable")
    strong = np.count_nonzero(expected >= 0.1 * expected.max())
    fine, coarse = np.zeros((2, len(RADIUS)), bool)
    fine[order[-max(int(0.7 * strong), 6) :]] = True
    coarse[np.argsort(np.where(fine, np.inf, RADIUS), kind="stable")[:15]] = True
    bands = np.transpose([band / expected / band.sum() for band in (fine, coarse)])
    own, around = (np.maximum(each @ bands, 1e-150) for each in (patches.power, patches.surround))
    picture, chance = picture_power(SIDE) @ bands, np.sqrt(2 / fine.sum() + 2 / coarse.sum())
    leak = min(float(picture[0] / picture[1]), 0.15)
    # A choice by a patch's own power would bias it, so that rules out only a clear edge or spot.
    texture = np.maximum(around[:, 1] / around[:, 0] - 1 - chance / 3, 0)
    texture += np.maximum(own[:, 1] / own[:, 0] - 1 - 3 * chance, 0) / 2
    texture += np.maximum(patches.spikiness - _SPIKY, 0)
    variance = own[:, 0] - np.minimum(leak * (own[:, 1] - own[:, 0]), own[:, 0] / 2)
    return Variances(
        patches.mean, variance, around[:, 0], np.minimum(texture, 1e3), int(fine.sum())
    )


def levels_of(variances: Variances, groups: NDArray[np.intp], count: int = 0) -> Level:
    """Return the noise of each of at least `count` groups, given the group of each patch."""

    def mean(values: Doubles) -> Doubles:
        sums, total = (np.bincount(groups, each, count) for each in (weights * values, weights))
        return np.asarray(sums / np.maximum(total, 1e-300))

    light, variance, around, texture, freedom = variances
    weights = flatness = variances.flatness
    level, spread = np.exp(mean(np.log(variance)) + 1 / freedom), (4.5 * freedom) ** -0.5
    # Texture only adds. So patches that read too high drop out, until the level rests on the lowest.
    for _ in range(4):
        own, others = (np.cbrt(each / level[groups]) - 1 for each in (variance, around))
        excess = np.maximum(own / spread - 3, 0) + np.maximum(2 * others / spread - 2.5, 0)
        weights = flatness / (1 + np.minimum(excess, 1e3) ** 2) ** 2
        level = np.maximum(mean(variance), 1e-150)
    # Patches overlap, so each counts for half.
    number = np.bincount(groups, weights, count) / np.maximum(mean(weights), 1e-300) / 2
    with np.errstate(divide="ignore"):
        error = np.sqrt(_MODEL_ERROR**2 + 2 / freedom / number)
    light, texture, weights = mean(light), mean(texture), flatness
    # Noise is equally strong in all patches, and fine texture is not.
    scatter = mean(np.minimum(np.abs(own), 1) ** 2)
    uneven = 3 * np.sqrt(np.maximum(scatter - 1.6 * spread**2, 0))
    return Level(light, level, error, np.expm1(np.minimum(texture + uneven, 9)))
