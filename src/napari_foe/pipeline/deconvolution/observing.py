"""From a block's pixels to observations that are linear in the light, and back.

Denoising evens out photon noise by bending the intensities, but a blur adds light, and not its
square root. Here each pixel is weighted by the inverse of its variance instead.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Doubles, Values
from napari_foe.image.filling import fill_smoothly
from napari_foe.physics.data_term.cleaning import Cleaned, Place, Treatment, clean
from napari_foe.physics.data_term.term import MENDED
from napari_foe.physics.noise.model import Noise
from napari_foe.physics.noise.spectrum import FREQUENCIES
from napari_foe.physics.observation import Observation
from napari_foe.physics.operators.convolution import transfer

#: The variance is that of a copy which is blurred by this many pixels, plus this many photons' worth,
#: so that a few pixels without a photon do not pass for certain darkness.
_PILOT_WIDTH, _SOFTENING = 1.2, 0.25
#: Values further than this many σ from the level are cut off, since float32 could not hold them.
_FARTHEST = 1e6
#: No pixel is taken to have less than this share of the typical variance.
_LEAST_VARIANCE = 1e-3


class Units:
    """The linear units of one colour, in which the noise that its `samples` have is typically 1."""

    def __init__(self, noise: Noise, kernel: Values, samples: Sequence[Cleaned]) -> None:
        self.noise, self._blurred_axes = noise, range(-kernel.ndim, 0)
        self._colouring = _colouring(noise, kernel)
        variances = [self._variance(each, _filled(each, noise)) for each in samples]
        #: The intensity of one unit.
        self.step = noise.sigma * math.sqrt(np.mean([np.mean(each) for each in variances]))

    def of(self, intensity: Doubles | float) -> Doubles:
        """Return an `intensity` in these units."""
        return np.asarray((intensity - self.noise.level) / self.step)

    def observation(self, cleaned: Cleaned, strength: float = 1.0) -> Observation:
        """Return the observation of a block, whose noise is taken to be `strength` times as strong."""
        pixels, known = _filled(cleaned, self.noise), ~(np.isnan(cleaned.pixels) | cleaned.outliers)
        values = self.of(pixels) / strength
        variance = self._variance(cleaned, pixels) * (self.noise.sigma / self.step) ** 2
        if not variance.ndim:
            return Observation(values, known)
        variance = np.maximum(variance, _LEAST_VARIANCE).astype(np.float32)
        return Observation(values, known / variance, np.sqrt(variance))

    def _variance(self, cleaned: Cleaned, pixels: Doubles) -> Doubles:
        """Return the variance of each pixel over the noise's σ², or one number if it is even."""
        noise, variance = self.noise, np.array(1.0)
        if stabiliser := noise.stabiliser(_SOFTENING):
            # A pixel's own value would give too much weight to those that happen to be dark.
            even = ((pixels - noise.level) / noise.sigma).astype(np.float32)
            pilot = ndimage.gaussian_filter(
                even, _PILOT_WIDTH, truncate=2.5, axes=self._blurred_axes
            )
            variance = stabiliser.variance(pilot)
        if cleaned.factor is not None:
            variance = variance * cleaned.factor**2
        if cleaned.read_excess is not None:
            variance = np.maximum(variance + cleaned.read_excess, variance / 2)
        return np.asarray(variance * self._colouring)


class Weighted:
    """A block as `observations`, one for each colour that has `units`. It stands for `Standardised`."""

    def __init__(
        self, pixels: Doubles, units: Sequence[Units | None], treatment: Treatment, place: Place
    ) -> None:
        self._pixels, self._strength = pixels, treatment.strength
        self._units = {colour: each for colour, each in enumerate(units) if each}
        self.observations: list[Observation] = []
        mended = np.zeros(pixels.shape[:-1], bool)
        for colour, each in enumerate(units):
            plane = pixels[..., colour]
            if each is None:
                plane[...] = fill_smoothly(plane, ~np.isnan(plane))
                continue
            cleaned = clean(plane, each.noise, treatment, place)
            self.observations.append(each.observation(cleaned, treatment.strength))
            mended |= cleaned.defects
        count = int(np.count_nonzero(mended[place.inner]))
        self.counts: dict[str, int] = {MENDED: count} if count else {}

    def restore(self, solutions: Sequence[Values]) -> Doubles:
        """Return new pixels, in the image's units, for one solution of each observation."""
        picture = self._pixels.copy()
        for (colour, units), solution in zip(self._units.items(), solutions, strict=True):
            restored = units.noise.level + units.step * self._strength * solution
            # Rounding must not leave counts a hair below 0.
            picture[..., colour] = np.where(np.abs(restored) < 1e-6 * units.step, 0, restored)
        return picture


def _filled(cleaned: Cleaned, noise: Noise) -> Doubles:
    """Return the pixels with a guess for each that is missing."""
    known, farthest = (
        ~np.isnan(cleaned.pixels),
        _FARTHEST * math.sqrt(noise.variance(noise.level) + noise.gain**2),
    )
    if not known.any():
        return np.full(known.shape, noise.level)
    return fill_smoothly(
        np.clip(cleaned.pixels, noise.level - farthest, noise.level + farthest), known
    )


def _colouring(noise: Noise, kernel: Values) -> float:
    """Return the power of the noise at the frequencies that the blur passes, if its mean is 1."""
    if noise.shape is None:
        return 1.0
    count = len(FREQUENCIES)
    planes = kernel.reshape(-1, *kernel.shape[-2:])
    passed = sum(np.abs(transfer(plane, (2 * count, 2 * count))) ** 2 for plane in planes)
    weights = np.asarray(passed)[:count, :count]
    return float(np.average(noise.shape.power(FREQUENCIES, FREQUENCIES), weights=weights))
