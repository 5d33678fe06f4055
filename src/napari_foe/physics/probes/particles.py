"""Moving particles, which the prior for stacks dims, and draws towards those in the next planes."""

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Singles
from napari_foe._utils.parallel import by_strips
from napari_foe.physics.probes.pyramid import blurred, detail_of, over_planes
from napari_foe.physics.probes.specks import SPOT_SIZE, SPOT_WIDTH, peaks_of

#: A particle stands so many σ high in the solution.
_CLEAR = 4.0
#: It moves if it is so many times as high as the same place in the planes around.
_CHANGE = 1.07
#: Particles within this many planes, and cells of `_CELL` pixels, are judged together.
_POOL, _CELL = (25, 5, 5), 8
_DOWN, _ACROSS = np.mgrid[-4:5, -4:5].reshape(2, -1)
_SPOT = np.exp(-(_DOWN**2 + _ACROSS**2) / (2 * (1.3 * SPOT_WIDTH) ** 2))  # widened by stabilising
#: What a small step down or across changes in a spot, and what a little more light does.
_MODES = [
    np.array(each) / np.linalg.norm(each[0])
    for each in ([_DOWN * _SPOT, _ACROSS * _SPOT], [_SPOT**1.7])
]


def _heights(data: Singles, residual: Singles, sigma: Singles) -> Singles:
    return SPOT_SIZE * blurred(detail_of(data - residual, 2), SPOT_WIDTH) / sigma


def lost_shifts(data: Singles, residual: Singles, sigma: Singles) -> Singles | float:
    """Return the part of the `residual` that gives particles their places and heights in the `data`.

    The arrays are (planes, rows, columns). No single particle shows that it has been moved. But if
    the residual would shift those of a neighbourhood by more than noise does, the excess is real, and
    each gets that share of its shift. This is James and Stein's estimator.
    """
    heights = by_strips(_heights, data, residual, sigma)
    planes, rows, columns = peaks_of(heights, _CLEAR / 2, 4)
    moving = (
        heights[planes, rows, columns] > _CHANGE * over_planes(heights, 17)[planes, rows, columns]
    )
    if not moving.any():
        return 0.0
    planes, rows, columns = planes[moving], rows[moving], columns[moving]
    around = planes[:, None], rows[:, None] + _DOWN, columns[:, None] + _ACROSS
    cells, found = (planes, rows // _CELL, columns // _CELL), np.zeros(residual.shape, np.float32)
    places = np.ravel_multi_index(around, found.shape).ravel()
    seen = residual[around] / sigma[around]
    for modes in _MODES:
        changes = seen @ modes.T
        sums = np.zeros((2, len(data), *(side // _CELL + 1 for side in data.shape[1:])))
        np.add.at(sums[0], cells, len(modes))
        np.add.at(sums[1], cells, np.sum(changes**2, axis=1))
        count, power = ndimage.uniform_filter(sums, (1, *_POOL), mode="constant")[
            :, *cells
        ] * np.prod(_POOL)
        shares = np.maximum(1 - (count + np.sqrt(2 / len(modes) * count)) / (power + 1e-9), 0)
        light = np.minimum(3 * shares, 1)[:, None] * changes @ modes
        np.add.at(found.ravel(), places, light.astype(np.float32).ravel())
    found *= sigma
    return found
