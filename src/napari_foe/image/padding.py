"""Telling zero padding, from stitching or registration, from zeros that were measured."""

from functools import partial

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Doubles, Flags
from napari_foe._utils.parallel import by_strips

#: Padding contains a square of zeros of the first side, or whole rows or columns of the second
#: length at an image's edge.
_MIN_SQUARE, _MIN_LINE = 7, 32
#: Just inside a straight edge of a field, 0.6 of the 5×5 pixels around one are not zero. Around a
#: stray photon, or the ragged edge of a spot, far fewer are. A tenth of the edge may fall short.
_MIN_NONZERO_FRACTION = 0.25
_PLANE = (-2, -1)


def zero_padding(pixels: Doubles) -> Flags:
    """Return the mask (..., rows, columns) of padding in `pixels` (..., rows, columns, colours).

    Padding is a solid area of exact zeros that ends abruptly at a field of other values.
    """
    zero = np.asarray((pixels == 0).all(axis=-1))
    if np.count_nonzero(zero) < _MIN_LINE:
        return np.zeros_like(zero)
    squares = by_strips(partial(ndimage.minimum_filter, size=_MIN_SQUARE, axes=_PLANE), zero)
    area = _dilated(squares, _MIN_SQUARE)
    for along, across in (_PLANE, _PLANE[::-1]):
        if zero.shape[along] >= _MIN_LINE:
            area |= _from_either_end(np.asarray(zero.all(axis=along, keepdims=True)), across)
    rim = _dilated(area, 3) & ~area
    if not rim.any():
        return area
    nonzero_fraction = ndimage.uniform_filter((~zero).astype(np.float32), 5, axes=_PLANE)
    if np.percentile(nonzero_fraction[rim], 10) < _MIN_NONZERO_FRACTION:
        return np.zeros_like(zero)
    # Reconstruction by dilation, within each plane, recovers corners too sharp for the opening.
    cross = ndimage.generate_binary_structure(2, 1).reshape((1,) * (zero.ndim - 2) + (3, 3))
    return np.asarray(ndimage.binary_propagation(area, cross, zero))


def with_rim(padding: Flags) -> Flags:
    """Return `padding` and the pixels beside it, which a rotation or a shear has blended with it.

    Where the padding at a sheared stack's edge is thinner than a pixel, the next plane shows it.
    """
    if not padding.any():
        return padding
    across = ndimage.maximum_filter(padding, 3, axes=range(padding.ndim - 2))
    across[..., 1:-1, 1:-1] = False
    return np.asarray(_dilated(padding, 3) | across)


def _dilated(flags: Flags, side: int) -> Flags:
    if not flags.any():
        return flags.copy()
    return by_strips(partial(ndimage.maximum_filter, size=side, axes=_PLANE), flags)


def _from_either_end(flags: Flags, axis: int) -> Flags:
    """Return the unbroken runs of `flags` that begin at an end of `axis`."""
    backwards = np.logical_and.accumulate(np.flip(flags, axis), axis)
    return np.asarray(np.logical_and.accumulate(flags, axis) | np.flip(backwards, axis))
