"""The depth of a mask's holes: the distance from masked pixels to the nearest known one."""

import math

import numpy as np
from scipy.ndimage import distance_transform_edt

from napari_foe.image.image import Image
from napari_foe.image.windows import Window, relative, shape_of, with_span

#: The mask is downsampled to cells of this side.
_CELL = 8
#: The most planes that are read of a lazy mask, and the most pixels in each.
_MAX_LAZY_PLANES, _MAX_LAZY_PIXELS = 8, 1 << 24


def deepest_hole(image: Image, region: Window, reach: int) -> int:
    """Estimate the greatest in-plane distance from a masked pixel of `region` to a known one.

    The answer is capped at `reach`, and is `reach` if a lazy mask is too large to read.
    Holes too small to hold a cell count as 0, and so do planes in which nothing is known.
    """
    if (mask := image.mask) is None:
        return 0
    around = region
    for axis in image.plane:
        span, side = region[axis], image.shape[axis]
        around = with_span(around, axis, max(span.start - reach, 0), min(span.stop + reach, side))
    sides = [shape_of(around)[axis] for axis in image.plane]
    if isinstance(mask, np.ndarray):
        for axis in image.stack_axes:
            if not mask.strides[axis]:  # these planes share one mask
                around = with_span(around, axis, 0, 1)
        planes = list(image.planes(around))
    elif math.prod(sides) > _MAX_LAZY_PIXELS:
        return reach
    else:
        planes = list(image.planes(around))
        planes = planes[:: math.ceil(len(planes) / _MAX_LAZY_PLANES)]
    inside = [relative(region, around)[axis] for axis in image.plane]
    cells = tuple(slice(span.start // _CELL, -(-span.stop // _CELL)) for span in inside)
    deepest = 0.0
    for plane in planes:
        known = np.asarray(image.arranged(np.asarray(mask[plane])).any(axis=-1))
        for axis, side in enumerate(sides):
            known = np.logical_or.reduceat(known, np.arange(0, side, _CELL), axis)
        if not known.any() and sides != [image.shape[axis] for axis in image.plane]:
            return reach
        if known.any() and not known.all():
            deepest = max(deepest, distance_transform_edt(~known)[cells].max())
    return min(math.ceil((deepest + 1) * _CELL), reach) if deepest else 0
