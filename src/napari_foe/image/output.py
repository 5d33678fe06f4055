"""Which pixels of a block are denoised, and their conversion to the result's dtype."""

import numpy as np
from numpy.typing import NDArray

from napari_foe.image.image import Image
from napari_foe.image.padding import with_rim, zero_padding

_FLOAT64_MAX = float(np.finfo(np.float64).max)


def default_dtype(dtype: np.dtype) -> np.dtype:
    """Return float32 if that holds every value of an image's `dtype`, or else float64."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def converted(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return a copy of `values` as `dtype`, with what is finite clipped to its range.

    For an integer type, values are rounded, infinity is clipped too, and NaN becomes 0.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        values = values.astype(np.float64, copy=False)
    if dtype.kind == "f":
        largest = min(float(np.finfo(dtype).max), _FLOAT64_MAX)
        clipped = np.clip(values, -largest, largest)
        np.copyto(clipped, values, where=np.isinf(values))
        return np.asarray(clipped.astype(dtype, order="C"))
    limits = np.iinfo(dtype)
    # As a float, the largest 64-bit integer rounds up to one that does not fit.
    largest = limits.max if limits.bits < 64 else np.nextafter(float(limits.max), 0)
    whole = np.nan_to_num(np.clip(np.rint(values), limits.min, largest), copy=False)
    return np.asarray(whole.astype(dtype, order="C"))


def beyond(values: np.ndarray, dtype: np.dtype, margin: float = 0.5) -> int:
    """Return how many finite `values` lie outside the range of `dtype` by more than a `margin`."""
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    outside = (values < float(limits.min) - margin) | (values > float(limits.max) + margin)
    return int(np.count_nonzero(outside & np.isfinite(values)))


def measured_pixels(
    part: Image, linked: tuple[int, ...], blurred: bool = False
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return the pixels of `part`, NaN where nothing was measured, and which to leave untouched.

    NaN, infinity and zero padding say nothing of their neighbours, and stay as they are. Only
    masked pixels are inpainted and, in a `blurred` image, those that were blended with the padding.
    """
    pixels = part.read(part.region(), linked)
    pixels[padding := zero_padding(pixels)] = np.nan
    untouched = np.isnan(pixels)
    if blurred:
        pixels[with_rim(padding)] = np.nan
    if part.mask is not None:
        untouched &= part.arranged(np.asarray(part.mask), linked) != 0
    return pixels, untouched


def merged(
    part: Image,
    linked: tuple[int, ...],
    denoised: NDArray[np.float64],
    untouched: NDArray[np.bool_],
    dtype: np.dtype,
) -> np.ndarray:
    """Return `part` as `dtype`, with `denoised` values except in alpha and where `untouched`.

    Both arrays are arranged as `part.read` gives them.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.array(part.data, np.float64)
    finite = np.clip(denoised, -_FLOAT64_MAX, _FLOAT64_MAX)
    np.copyto(part.arranged(values, linked), finite, where=~untouched)
    return converted(values, dtype)
