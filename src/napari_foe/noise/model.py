"""What is known about an image's noise, and the transform that makes it unit and even."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.checks import finite, positive

#: The value of the Anscombe transform at no photons.
_DARK = 2 * math.sqrt(3 / 8)
#: Past this many photons at the typical level, the noise is as good as even.
_MOST_PHOTONS = 1e8


@dataclass(frozen=True)
class Noise:
    """Noise whose variance at the intensity x is ``sigma**2 + gain * (x - level)``.

    Parameters
    ----------
    sigma
        The standard deviation of one pixel at the intensity `level`, in the image's units. It is 0
        for an image with no noise to be found, which `denoise` then leaves as it is.
    gain
        The intensity that one photon adds; 0 for Gaussian noise.
    level
        A typical intensity of the image.
    correlation
        The correlation between the noise of neighbouring pixels; 0 for white noise.
    colour_correlation
        With ``rgb=True``, the correlation between the noise of one pixel's colours.
    """

    sigma: float
    gain: float = 0.0
    level: float = 0.0
    correlation: float = 0.0
    colour_correlation: float = 0.0

    def __post_init__(self) -> None:
        for name in ("sigma", "gain", "correlation", "colour_correlation"):
            object.__setattr__(self, name, positive(name, getattr(self, name), zero=True))
        object.__setattr__(self, "level", finite("level", self.level))
        if (most := max(self.correlation, self.colour_correlation)) >= 1:
            raise ValueError(f"A correlation must be below 1, not {most}.")
        if self.gain and not self.sigma:
            raise ValueError(f"With gain {self.gain}, give sigma, the noise at a level, above 0.")

    def __str__(self) -> str:
        if not self.sigma:
            return "no noise"
        text = f"σ = {_short(self.sigma)}"
        if self.gain:
            text += f" at intensity {_short(self.level)}, photon noise of gain {_short(self.gain)}"
        return text + (f", correlated ({self.correlation:.2f})" if self.correlation else ", white")

    @property
    def offset(self) -> float:
        """The intensity at which the variance would vanish; -inf for Gaussian noise."""
        return self.level - self.sigma * (self.sigma / self.gain) if self.gain else -math.inf

    @property
    def coarseness(self) -> float:
        """How many times stronger than `sigma` the noise is at coarse scales, where the picture is.

        A bell-shaped correlation ρ^(d²) sums to this along each axis.
        """
        return float(np.sum(self.correlation ** (np.arange(-12, 13) ** 2)))

    def stabilise(self, image: NDArray[Any]) -> NDArray[np.float64]:
        """Return `image` in units in which the noise has σ = 1 everywhere, and `level` is near 0.

        With a gain, this is the generalised Anscombe transform. Below the offset it goes on as a
        straight line, so that no value is lost.
        """
        even = (image - self.level) / self.sigma
        if not (photons := self._photons()):
            return np.asarray(even)
        counts = photons + even * math.sqrt(photons)
        roots = 2 * np.sqrt(np.maximum(counts, 0) + 3 / 8) + np.minimum(counts, 0) * 2 / _DARK
        return np.asarray(roots - 2 * math.sqrt(photons))

    def restore(self, stabilised: NDArray[Any]) -> NDArray[np.float64]:
        """Return the intensities whose noisy values have these means after `stabilise`.

        The plain inverse would be a quarter of a photon too dark. This is Mäkitalo and Foi's closed
        form of the unbiased one (IEEE Transactions on Image Processing 20, 2011).
        """
        if not (photons := self._photons()):
            return np.asarray(self.level + self.sigma * stabilised)
        roots = stabilised + 2 * math.sqrt(photons)
        lit = np.maximum(roots, _DARK)
        counts = lit**2 / 4 - 1 / 8 + (_DARK / 4 - (11 / 8 - 5 / 8 * _DARK / lit) / lit) / lit
        counts += (roots - lit) * _DARK / 2
        return np.asarray(self.level + self.gain * (counts - photons))

    def _photons(self) -> float:
        """Return the photons at `level`, or 0 if the noise needs no stabilising."""
        if self.gain * math.sqrt(_MOST_PHOTONS) <= self.sigma:
            return 0.0
        return max((self.sigma / self.gain) ** 2, 1e-12)


def _short(number: float) -> str:
    return format(number, ".0f" if 100 <= abs(number) < 1e6 else ".3g")
