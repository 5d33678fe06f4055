"""Correcting the bias of the mean of Gaussian noise that is clipped at black or at white."""

import numpy as np
from scipy import special

from napari_foe._utils.hints import Doubles
from napari_foe.noise.model import Noise

#: Distances μ from the clipping level in σ, and the censored normal's means μ Φ(μ) + φ(μ).
_MU = np.linspace(0, 4.5, 46)
_MEANS = _MU * special.ndtr(_MU) + np.exp(-(_MU**2) / 2) / np.sqrt(2 * np.pi)


def unclipped(means: Doubles, noise: Noise) -> Doubles:
    """Return the intensities whose clipped `noise` has these `means`, both in σ from its level."""
    for end, sign in zip(noise.clipped, (1, -1), strict=True):
        if end is not None:
            end = (end - noise.level) / noise.sigma
            distance = sign * (means - end)
            means = np.where(
                distance < _MEANS[-1], end + sign * np.interp(distance, _MEANS, _MU), means
            )
    return means
