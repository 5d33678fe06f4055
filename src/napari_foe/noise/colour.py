"""The colour space in which red, green and blue are denoised."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

#: Luminance, red − blue and green − magenta. It is orthonormal, so white noise stays white.
OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
#: Chrominance is smoother than the luminance that the priors model, so it is denoised harder.
_HUE_STRENGTH = 1.15


def to_opponent(correlation: float) -> NDArray[Any]:
    """Return the matrix from unit-noise RGB with this `correlation` to scaled opponent colours."""
    hue = _HUE_STRENGTH * np.sqrt(1 - correlation)
    return np.asarray(OPPONENT / np.array([[np.sqrt(1 + 2 * correlation)], [hue], [hue]]))
