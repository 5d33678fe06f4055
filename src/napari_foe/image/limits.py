"""Checks that refuse impossible input before any work begins."""

import math
from typing import Any, cast

import numpy as np

from napari_foe._utils.memory import require_memory
from napari_foe.image.arrays import is_dask
from napari_foe.image.image import Image
from napari_foe.image.windows import Window, shape_of

#: The most values in one run. The list of more blocks would itself take gigabytes.
MOST_VALUES = 10**12


def check_limits(image: Image, region: Window) -> None:
    """Refuse a `region` that is too large for one run, and a mask that leaves no pixel known."""
    if (count := math.prod(shape := shape_of(region))) > MOST_VALUES:
        raise ValueError(
            f"The shape {shape} has {count:.1e} values, and one run takes at most "
            f"{MOST_VALUES:.0e}. Choose a region, or a coarser level of a pyramid."
        )
    if (mask := cast(Any, image.mask)) is None:
        return
    parts = (mask.blocks[at] for at in np.ndindex(mask.numblocks)) if is_dask(mask) else [mask]
    if not any(np.any(part) for part in parts):  # a lazy mask is read up to its first known pixel
        raise ValueError(
            "image has no known pixel: all are outside the mask, which is True where one is known."
        )


def require_result_memory(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """Refuse a result that does not fit in memory."""
    require_memory(
        math.prod(shape) * dtype.itemsize,
        f"A result of shape {shape}",
        "Write it to OME-Zarr, or pass a Dask array, which gives a lazy result.",
    )
