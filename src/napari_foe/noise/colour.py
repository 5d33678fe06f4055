"""The colour space in which red, green and blue are denoised."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

#: Brightness, red against blue, and green against both. It is a rotation: white noise stays white.
OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
#: Hue is smoother than the brightness that the priors are made for, so it takes more strength.
_HUE_STRENGTH = 1.15


def to_opponent(correlation: float) -> NDArray[Any]:
    """Return the matrix from colours with unit noise of this `correlation` to planes to denoise."""
    hue = _HUE_STRENGTH * np.sqrt(1 - correlation)
    return np.asarray(OPPONENT / np.array([[np.sqrt(1 + 2 * correlation)], [hue], [hue]]))
