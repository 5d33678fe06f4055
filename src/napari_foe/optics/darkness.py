"""How far an image goes below a level, by more than its noise explains."""

import numpy as np

from napari_foe._utils.hints import Values

#: The median of 3×3 pixels of noise stays above so many σ.
_BY_CHANCE = 2.8
#: What is sharp is up to so many times as dark as its blurred image.
_SHARPENING = 3.0


def depths_below(planes: Values, level: float, sigma: Values | float) -> Values:
    """Return how far the sharp scene may go below a `level`, at which the noise has this `sigma`.

    It is 0 wherever nothing is clearly darker. A dead pixel does not count, and nor does NaN.
    """
    middle = np.pad(planes, [(0, 0)] * (planes.ndim - 2) + [(1, 1)] * 2, "reflect")
    for _ in range(2):
        a, b, c = middle[..., :-2], middle[..., 1:-1], middle[..., 2:]
        middle = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c)).swapaxes(-2, -1)
    return np.asarray(_SHARPENING * np.fmax(level - _BY_CHANCE * sigma - middle, 0))
