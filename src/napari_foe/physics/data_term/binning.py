"""A second look at a plane with under one photon a pixel, through bins that hold many.

In such light the finest detail that can be seen is many pixels wide, which is beyond a prior's
reach. So the bins are denoised as well, and their result prevails wherever the plane is that dim.
"""

import math

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Doubles
from napari_foe.physics.data_term.cleaning import Cleaned, in_sigmas
from napari_foe.physics.data_term.scaling import Scaled
from napari_foe.physics.noise.model import Noise

#: What the bins add to a block's halo.
REACH = 80
_BIN = 4
#: Bins begin at a multiple of this many pixels, so that a prior's pyramid is the same in any block.
_ALIGNMENT = 8 * _BIN
#: The share of the bins in the result falls from this to 0 between these photons a pixel.
_SHARE, _PHOTONS = 0.7, (0.7, 2.0)


def needs_bins(noise: Noise) -> bool:
    """Return whether a typical pixel has less than one photon, and nothing but photon noise."""
    plain = all(each is None for each in (noise.field, noise.planes, noise.camera))
    return plain and noise.sigma < noise.gain < 100 * noise.sigma


class Binned:
    """The bins of a plane whose first pixel lies at `corner` in the image, and the way back."""

    def __init__(self, pixels: Doubles, noise: Noise, corner: tuple[int, ...]) -> None:
        self._noise = noise
        before = [start % _ALIGNMENT for start in corner]
        widths = [(n, -(n + side) % _BIN) for n, side in zip(before, pixels.shape, strict=True)]
        self._inside = tuple(
            slice(n, n + side) for n, side in zip(before, pixels.shape, strict=True)
        )
        padded = np.pad(in_sigmas(pixels, noise), widths, "symmetric")
        cells = padded.reshape(len(padded) // _BIN, _BIN, -1, _BIN)
        count = np.count_nonzero(~np.isnan(cells), axis=(1, 3))
        means = np.where(count > 0, np.nansum(cells, axis=(1, 3)) / np.maximum(count, 1), np.nan)
        # The mean of a bin has the power that the noise has at low frequencies.
        low = np.array([0.5 / _BIN])
        share = (1.0 if noise.shape is None else float(noise.shape.power(low, low)[0, 0])) / _BIN**2
        root, none = math.sqrt(share), np.zeros(means.shape, bool)
        of_bins = Noise(
            root, share * noise.gain / noise.sigma, floor=root * noise.floor / noise.sigma
        )
        self.scaled = Scaled(Cleaned(means, none, none, None, None), of_bins)
        #: The inverse variance of each of the scaled values.
        self.weights = count / _BIN**2

    def blend(self, fine: Doubles, solution: Doubles) -> Doubles:
        """Return the `fine` result, in the image's units, blended with that of the bins."""
        noise, means = self._noise, self.scaled.restore(solution)
        coarse = ndimage.zoom(means, _BIN, order=3, grid_mode=True, mode="reflect")[self._inside]
        # The bins smear anything bright, so they must keep their distance from it.
        brightest = ndimage.maximum_filter(in_sigmas(fine, noise), 3 * _BIN + 1)
        photon = noise.gain / noise.sigma
        share = np.interp((1 + photon * brightest) / photon**2, _PHOTONS, (_SHARE, 0))
        share = ndimage.uniform_filter(share, _BIN + 1).round(6)
        with np.errstate(over="ignore", invalid="ignore"):
            blended = (1 - share) * fine + share * (noise.level + noise.sigma * coarse)
        return np.where((share > 0) & np.isfinite(blended), blended, fine)
