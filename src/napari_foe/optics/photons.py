"""The Poisson–Gaussian likelihood of blurred light, as a quasi-likelihood."""

import math
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Doubles


class Photons(NamedTuple):
    """Light m that is measured with the variance ``dark + gain · m``, and saturates at `top`.

    With no `dark` the likelihood is Poisson, and with no `gain` Gaussian.
    """

    dark: float
    gain: float
    top: float = math.inf

    def deviance(self, light: Doubles, noisy: Doubles) -> Doubles:
        """Return half the quasi-deviance: ∫ (m − noisy) / variance(m) dm from max(noisy, 0).

        The integral ends at `light`. A saturated pixel is censored: any brighter light fits it.
        """
        likeliest = np.maximum(noisy, 0)
        light = np.clip(light, 0, np.where(noisy >= self.top, noisy, np.inf))
        step = (light - likeliest) / (self.dark + self.gain * likeliest)
        z = np.where(np.abs(self.gain * step) > 1e-5, self.gain * step, 1e-5)
        rest = (z - np.log1p(z)) / z**2
        return np.asarray(
            step * ((light - likeliest) * rest + (likeliest - noisy) * (1 - z * rest))
        )
