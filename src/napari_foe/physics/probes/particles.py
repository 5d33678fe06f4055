"""The places of moving particles, which the prior for stacks draws towards those in the next planes."""

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Singles
from napari_foe.physics.probes.pyramid import blurred, enlarged, halved
from napari_foe.physics.probes.specks import SPOT_SIZE, SPOT_WIDTH, peaks_of

#: A particle stands so many σ high in the solution.
_CLEAR = 4.0
#: Particles within this many planes, and cells of `_CELL` pixels, are judged together.
_POOL, _CELL = (25, 5, 5), 8
_DOWN, _ACROSS = np.mgrid[-4:5, -4:5].reshape(2, -1)
#: What a small step down, and one across, change in a spot, which stabilising has widened.
_SHIFTS = np.array([_DOWN, _ACROSS]) * np.exp(
    -(_DOWN**2 + _ACROSS**2) / (2 * (1.3 * SPOT_WIDTH) ** 2)
)
_SHIFTS /= np.linalg.norm(_SHIFTS[0])


def lost_shifts(data: Singles, residual: Singles, sigma: Singles) -> Singles | float:
    """Return the part of the `residual` that moves particles back to where the `data` has them.

    The arrays are (planes, rows, columns). No single particle shows that it has been moved. But if
    the residual would shift those of a neighbourhood by more than noise does, the excess is real, and
    each gets that share of its shift. This is James and Stein's estimator.
    """
    kept = data - residual
    heights = SPOT_SIZE * blurred(kept - enlarged(halved(kept, 2)), SPOT_WIDTH) / sigma
    planes, rows, columns = peaks_of(heights, _CLEAR / 2, 4)
    if not len(planes):
        return 0.0
    around = planes[:, None], rows[:, None] + _DOWN, columns[:, None] + _ACROSS
    shifts = (residual[around] / sigma[around]) @ _SHIFTS.T
    cells = planes, rows // _CELL, columns // _CELL
    sums = np.zeros((2, len(data), *(side // _CELL + 1 for side in data.shape[1:])))
    np.add.at(sums[0], cells, 2)
    np.add.at(sums[1], cells, np.sum(shifts**2, axis=1))
    pooled = ndimage.uniform_filter(sums, (1, *_POOL), mode="constant")[:, *cells] * np.prod(_POOL)
    shares = np.maximum(1 - (pooled[0] + np.sqrt(pooled[0])) / (pooled[1] + 1e-9), 0)
    found = np.zeros_like(residual)
    np.add.at(found, around, np.minimum(3 * shares, 1)[:, None] * shifts @ _SHIFTS)
    return found * sigma
