"""One colour of a block in units in which its noise is equally strong at every brightness."""

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Doubles, Flags
from napari_foe.image.filling import fill_smoothly
from napari_foe.physics.data_term.cleaning import HUGE, Cleaned, in_sigmas
from napari_foe.physics.data_term.clipping import unclipped
from napari_foe.physics.noise.model import Noise

#: Values further than this many σ from the block's median are left as they are: their noise is
#: nothing beside them, and neither float32 nor the labels could hold them.
_FARTHEST = 15_000.0
#: The photons' worth of variance that keeps the transform from being too steep in the dark.
_SOFTENING = 0.02
#: Photons are spread fully below the first of these counts a pixel, and not at all above the second.
_SPARSE = (0.1, 1.0)
_KERNEL = np.array([1, 2, 1]) / 4
#: The light that the transform loses is put back over about this many pixels.
_LIGHT_SPAN = 9
#: The weight of the guess that stands for an outlier. With none, split moves would have ties there.
_GUESS = 0.3


class Evened:
    """The `values` with even noise, where they are `known`, and the way back."""

    def __init__(self, cleaned: Cleaned, noise: Noise) -> None:
        self._pixels, self._noise = cleaned.pixels, noise
        present = ~np.isnan(cleaned.pixels)
        self.known = present & ~cleaned.outliers
        self._stabiliser = stabiliser = noise.stabiliser(_SOFTENING)
        self._linear = values = fill_smoothly(in_sigmas(cleaned.pixels, noise), present)
        self._spread: Doubles | None = None
        #: The inverse of each value's variance, apart from the noise's maps of field and planes.
        self.weights: Doubles | Flags = self.known
        if cleaned.outliers.any():
            self.weights = self.known + _GUESS * cleaned.outliers
        if stabiliser is not None:
            photon = noise.gain / noise.sigma
            if stabiliser.variance(np.array(-HUGE)) < _SPARSE[1] * photon**2:
                counts = stabiliser.variance(_blurred(values, 5)) / photon**2 - _SOFTENING
                self._spread = np.interp(np.log(np.maximum(counts, 1e-9)), np.log(_SPARSE), [1, 0])
                self._linear = values = self._smeared(values)
            values = stabiliser.forward(values)
        if cleaned.read_excess is not None:
            light = _blurred(self._linear, 3)
            usual = 1 if stabiliser is None else stabiliser.variance(light)
            self.weights = self.weights / np.maximum(1 + cleaned.read_excess / usual, 0.5)
        sample = values[present]
        # A whole number, so that split moves round a pixel to the same label in any block.
        some = sample[:: len(sample) // 1000 + 1]
        self._centre = float(np.rint(np.median(some))) if some.size else 0.0
        values = values - self._centre
        self._beyond = present & (np.abs(values) > _FARTHEST)
        self.values: Doubles = np.clip(values, -_FARTHEST, _FARTHEST, out=values)

    def _smeared(self, values: Doubles) -> Doubles:
        """Spread lone photons over their neighbours, and keep the light.

        No change of scale can make a count of 0 or 1 look Gaussian, and the prior would keep each
        photon as a spot. Where they are so few, there is no fine detail to lose.
        """
        assert self._spread is not None
        dark = -self._noise.sigma / self._noise.gain
        smooth = moved = self._spread * (values - dark)
        for axis in (-2, -1):
            smooth = ndimage.correlate1d(smooth, _KERNEL, axis)
        return np.asarray(values - moved + smooth)

    def restore(self, solution: Doubles) -> Doubles:
        """Return the pixels, in the image's units, for a `solution` in the units of `values`."""
        linear = even = solution + self._centre
        if (stabiliser := self._stabiliser) is not None:
            linear = stabiliser.inverse(even)
            # The inverse of a mean is not the mean of the inverses. The difference is what its
            # tangent misses of each pixel, which has little noise, whatever the photons' statistics.
            slope = np.sqrt(stabiliser.variance(linear))
            # Smoothing dims peaks by more than it fills troughs, which a smoother slope counts too.
            most = self._noise.gain / self._noise.sigma / 2
            slope += np.clip(_blurred(slope, _LIGHT_SPAN) - slope, -most, most)
            tangent = linear + slope * (self.values - solution)
            missed = np.where(self.known & ~self._beyond, self._linear - tangent, 0)
            linear += _blurred(missed, _LIGHT_SPAN)
            if self._spread is not None:
                linear += linear - self._smeared(linear)
        noise = self._noise
        with np.errstate(over="ignore"):
            pixels = unclipped(noise.level + noise.sigma * linear, noise.clipped, noise.sigma)
        return np.where(self._beyond, self._pixels, pixels)


def _blurred(planes: Doubles, span: int) -> Doubles:
    """Return the mean over a tent that reaches `span` − 1 pixels.

    A running sum would be quicker, but would carry the rounding of a huge value along its row.
    """
    tent = np.convolve(np.ones(span), np.ones(span)) / span**2
    return np.asarray(ndimage.correlate1d(ndimage.correlate1d(planes, tent, -1), tent, -2))
