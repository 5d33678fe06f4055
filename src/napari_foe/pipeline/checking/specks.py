"""The specks of a result in an empty field."""

import math

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Singles
from napari_foe._utils.parallel import by_strips
from napari_foe.physics.smoothing import detail_of, enlarged, halved

#: In an empty field, detail is cut off at about this many σ.
_HIGHEST = 0.3
#: A field is empty while the squares of its detail, in σ, sum to less than the first number within
#: about 16 pixels. A lone spot that reaches the second is clear of the noise.
_EMPTY = 14.0, 28.0


def specks_in(solution: Singles, sigma: Singles) -> Singles | float:
    """Return the specks in the empty fields of (planes, rows, columns) whose noise has this `sigma`."""
    detail = detail_of(solution, 3)
    energy = by_strips(lambda part, own: halved(np.square(part / own), 4)[-1], detail, sigma)
    # Over the planes, a real spot adds up, and a chance one does not.
    energy = 5 * ndimage.uniform_filter1d(energy, 5, 0, mode="constant")
    emptiness = np.interp(energy * 2 * math.pi * 16**2, _EMPTY, (0.9, 0)).astype(np.float32)
    if not emptiness.any():
        return 0.0
    return by_strips(_highest_detail, detail, sigma, emptiness)


def _highest_detail(detail: Singles, sigma: Singles, emptiness: Singles) -> Singles:
    sides = [[-(-side // 2**n) for side in detail.shape[1:]] for n in range(4)]
    shares = enlarged([*(np.empty((len(detail), *each), np.float32) for each in sides), emptiness])
    return (detail - np.clip(detail, -_HIGHEST * sigma, _HIGHEST * sigma)) * shares
