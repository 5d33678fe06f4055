"""From denoised values to the result's type."""

import numpy as np
from numpy.typing import NDArray

from napari_foe.image import Image


def default_dtype(dtype: np.dtype) -> np.dtype:
    """Return float32 if that holds every value of an image's `dtype`, or else float64."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def converted(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return a copy of `values` as `dtype`, clipped to its range. Integers are rounded, and NaN is 0."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = values.astype(np.float64, copy=False)
    if dtype.kind == "f":
        most = min(np.finfo(dtype).max, np.finfo(np.float64).max)
        return np.asarray(np.clip(values, -most, most).astype(dtype, order="C"))
    limits = np.iinfo(dtype)
    # As a float, the largest 64-bit integer rounds up to one that does not fit.
    most = limits.max if limits.bits < 64 else np.nextafter(float(limits.max), 0)
    whole = np.nan_to_num(np.clip(np.rint(values), limits.min, most), copy=False)
    return np.asarray(whole.astype(dtype, order="C"))


def merged(
    part: Image,
    linked: tuple[int, ...],
    denoised: NDArray[np.float64],
    untouched: NDArray[np.bool_],
    dtype: np.dtype,
) -> np.ndarray:
    """Return `part` as `dtype`, with the `denoised` values in all but alpha and what is `untouched`.

    Both of those are arranged as `part.read` gives them.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.array(part.data, np.float64)
    infinite = np.isinf(values)
    np.copyto(part.arranged(values, linked), denoised, where=~untouched)
    result = converted(values, dtype)
    if dtype.kind == "f" and infinite.any():
        np.copyto(result, values, where=infinite & np.isinf(values))
    return result
