"""How far an image goes below a level, by more than its noise explains."""

import numpy as np

from napari_foe._utils.hints import Values

#: The 3×3 median of pure noise stays within this many σ below its mean.
_THRESHOLD = 2.8
#: A dip in the sharp scene is up to this many times as deep as in its blurred image.
_MAX_SHARPENING = 3.0


def depths_below(planes: Values, level: float, sigma: Values | float) -> Values:
    """Return how far the sharp scene may go below a `level`, at which the noise has this `sigma`.

    It is 0 where a separable 3×3 median is not significantly darker, as at a dead pixel or at NaN.
    """
    median = np.pad(planes, [(0, 0)] * (planes.ndim - 2) + [(1, 1)] * 2, "reflect")
    for _ in range(2):
        a, b, c = median[..., :-2], median[..., 1:-1], median[..., 2:]
        median = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c)).swapaxes(-2, -1)
    return np.asarray(_MAX_SHARPENING * np.fmax(level - _THRESHOLD * sigma - median, 0))
