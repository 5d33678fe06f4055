"""ImageJ's intensity calibration, which it also uses to store signed 16-bit images.

ImageJ applies a calibration function to the raw values, but only of 8-bit and 16-bit images. So a
result either keeps the raw dtype and the function, or holds the calibrated values.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval

from napari_foe._utils.hints import Doubles, Singles
from napari_foe.image import Image, Window
from napari_foe.image.arrays import Array

_UNCALIBRATED, _OPTICAL_DENSITY = 20, 21
#: The calibration functions, by ImageJ's ``cf`` code.
_FUNCTIONS: dict[int, Callable[[Doubles, Sequence[float]], Any]] = {
    **dict.fromkeys((0, 1, 2, 3), polyval),
    4: lambda x, c: c[0] * np.exp(c[1] * x),
    5: lambda x, c: c[0] * x ** c[1],
    6: lambda x, c: c[0] * np.log(c[1] * np.maximum(x, 0.5)),
    7: lambda x, c: c[3] + (c[0] - c[3]) / (1 + (x / c[2]) ** c[1]),  # Rodbard
    _OPTICAL_DENSITY: lambda x, c: np.log10(255 / np.maximum(x, 0.5)),
}
_CALIBRATION_KEYS = {"cf", "vunit", "zeroclip", *(f"c{index}" for index in range(9))}


class _CalibratedArray:
    """A lazy array that maps raw values through a lookup table."""

    def __init__(self, stored: Array, table: Singles) -> None:
        self._stored, self._table = stored, table
        self.shape, self.dtype = stored.shape, table.dtype

    def __getitem__(self, window: Window, /) -> Singles:
        return np.asarray(self._table[self._stored[window]], np.float32)


def _is_calibrated(image: Image) -> bool:
    """Return whether ImageJ would apply a calibration function to `image`."""
    supported = image.data.dtype.name in ("uint8", "uint16") and not image.rgb
    return supported and image.native.get("imagej", {}).get("cf", _UNCALIBRATED) != _UNCALIBRATED


def measured(image: Image, dtype: str | None) -> Image:
    """Return `image` with ImageJ's calibration applied, for a result of this `dtype`."""
    if not _is_calibrated(image):
        return image
    source, stored = image.native["imagej"], image.data.dtype
    if source["cf"] not in _FUNCTIONS or np.dtype(dtype).kind != "f":
        other = ", or a result of floating-point numbers" * (source["cf"] in _FUNCTIONS)
        raise ValueError(
            "its intensities are signed or calibrated in ImageJ, which this result would lose. "
            f"Write a .tif with --dtype {stored.name}{other}."
        )
    coefficients = [source[key] for index in range(9) if (key := f"c{index}") in source]
    with np.errstate(all="ignore"):
        values = _FUNCTIONS[source["cf"]](np.arange(256.0**stored.itemsize), coefficients)
        table = (np.maximum(values, 0) if source.get("zeroclip") else values).astype(np.float32)
    if source["cf"] == _OPTICAL_DENSITY and "white" in image.native:
        table = table[::-1]

    def calibrated_limits(limits: Sequence[float]) -> list[float]:
        pairs = table[np.clip(limits, 0, len(table) - 1).astype(int)].reshape(-1, 2)
        return [float(limit) for limit in np.sort(pairs).ravel()]

    fields = {key: value for key, value in source.items() if key not in _CALIBRATION_KEYS}
    if "min" in source and "max" in source:
        fields["min"], fields["max"] = calibrated_limits([source["min"], source["max"]])
    if "Ranges" in source:
        fields["Ranges"] = calibrated_limits(source["Ranges"])
    data = _CalibratedArray(image.data, table)
    return replace(image, data=data, native={**image.native, "imagej": fields})
