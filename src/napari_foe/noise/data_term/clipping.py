"""Undoing the shift of the mean that comes from cutting Gaussian noise off at black or at white."""

import numpy as np
from scipy import special

from napari_foe._utils.hints import Doubles
from napari_foe.noise.model import Noise

#: True distances from the end of the range, in σ, and the mean distances that clipped noise shows.
_TRUE = np.linspace(0, 4.5, 46)
_SEEN = _TRUE * special.ndtr(_TRUE) + np.exp(-(_TRUE**2) / 2) / np.sqrt(2 * np.pi)


def unclipped(means: Doubles, noise: Noise) -> Doubles:
    """Return the intensities whose clipped `noise` has these `means`. Both are in σ from its level."""
    for end, sign in zip(noise.clipped, (1, -1), strict=True):
        if end is not None:
            end = (end - noise.level) / noise.sigma
            seen = sign * (means - end)
            means = np.where(seen < _SEEN[-1], end + sign * np.interp(seen, _SEEN, _TRUE), means)
    return means


def variance_left(seen: Doubles) -> Doubles:
    """Return the share of its variance that noise keeps if its mean is `seen` so many σ from an end."""
    squares = _TRUE * _SEEN + special.ndtr(_TRUE)
    return np.asarray(np.interp(seen, _SEEN, squares - _SEEN**2, right=1))
