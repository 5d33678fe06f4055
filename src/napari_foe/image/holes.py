"""How far the pixels that a mask leaves out lie from any that it keeps."""

import math

import numpy as np
from scipy.ndimage import distance_transform_edt

from napari_foe.image.image import Image
from napari_foe.image.windows import Window, with_span

#: The mask is judged in cells of this side, and in at most so many planes if it is lazy.
_CELL, _LAZY_PLANES = 8, 8


def deepest_hole(image: Image, region: Window) -> int:
    """Return about the greatest distance from a masked pixel of `region` to a known one in its plane.

    Holes too small to hold a cell count as 0, and so do planes in which nothing is known.
    """
    if (mask := image.mask) is None:
        return 0
    for axis in image.stack_axes:
        if isinstance(mask, np.ndarray) and not mask.strides[axis]:  # these planes share one mask
            region = with_span(region, axis, 0, 1)
    planes = list(image.planes(region))
    if not isinstance(mask, np.ndarray):
        planes = planes[:: math.ceil(len(planes) / _LAZY_PLANES)]
    cells = tuple(slice(region[a].start // _CELL, -(-region[a].stop // _CELL)) for a in image.plane)
    deepest = 0.0
    for plane in planes:
        whole = np.asarray(mask[image.within(plane, slice(None), slice(None))])
        known = np.asarray(image.arranged(whole).any(axis=-1))
        for axis in (0, 1):
            known = np.logical_or.reduceat(known, np.arange(0, known.shape[axis], _CELL), axis)
        if known.any() and not known.all():
            deepest = max(deepest, distance_transform_edt(~known)[cells].max())
    return math.ceil((deepest + 1) * _CELL) if deepest else 0
