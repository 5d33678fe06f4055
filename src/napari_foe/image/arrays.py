"""The kinds of array that can hold an image: NumPy, masked, Dask, zarr and xarray."""

import math
import sys
from dataclasses import dataclass
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import ArrayLike

from napari_foe._utils.checks import real_array
from napari_foe.image.windows import Window, contains, relative


class Array(Protocol):
    """An array that can be sliced. It may be lazy: then only `np.asarray` reads its values."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, key: Any, /) -> Any: ...


def is_dask(array: object) -> bool:
    """Return whether `array` is a Dask array, without importing Dask."""
    return "dask.array" in sys.modules and isinstance(array, sys.modules["dask.array"].Array)


def as_array(name: str, value: Array | ArrayLike) -> Array:
    """Return `value` as a non-empty array of real numbers, without reading it if it is lazy."""
    if "xarray" in sys.modules and isinstance(value, sys.modules["xarray"].DataArray):
        value = value.data if value.chunks else value.variable
    if isinstance(value, np.ndarray) or not isinstance(getattr(value, "dtype", None), np.dtype):
        return real_array(name, cast(ArrayLike, value))
    lazy = cast(Array, value)
    if not math.prod(lazy.shape) > 0:
        raise ValueError(f"{name} is empty, or of unknown size: its shape is {lazy.shape}.")
    real_array(name, np.zeros(1, lazy.dtype))
    return lazy


def split_masked(value: Array | ArrayLike) -> tuple[Array | ArrayLike, Array | None]:
    """Return the values of a masked array, NumPy's or Dask's, and where they are known.

    Any other array comes back as it is, with None.
    """
    if isinstance(value, np.ma.MaskedArray):
        return value.data, ~np.ma.getmaskarray(value) if np.ma.is_masked(value) else None
    if is_dask(value) and isinstance(getattr(value, "_meta", None), np.ma.MaskedArray):
        masked = sys.modules["dask.array"].ma
        return masked.getdata(value), ~masked.getmaskarray(value)
    return value, None


@dataclass(frozen=True, eq=False)
class Placed:
    """The `values` of a `window` of a larger array, indexed in the coordinates of that array."""

    values: np.ndarray
    window: Window
    shape: tuple[int, ...]

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def __getitem__(self, window: Window) -> np.ndarray:
        assert contains(self.window, window)
        return self.values[relative(window, self.window)]
