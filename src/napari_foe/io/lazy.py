"""Dask arrays that read a file lazily, one plane per chunk."""

import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from napari_foe.image.arrays import is_dask
from napari_foe.io.damage import decoding


def lazy_planes(
    read: Callable[[tuple[int, ...]], np.ndarray],
    stack: Sequence[int],
    plane: Sequence[int],
    dtype: np.dtype[Any],
    held: np.ndarray | None = None,
    rgb: bool = False,
) -> Any:
    """Return a Dask array of shape (*stack, *plane). `read` takes an index into the `stack`.

    Planes that are not `held` are NaN, or black if `rgb`, so that they count as missing data.
    """
    import dask.array as da

    held = np.ones(stack, bool) if held is None else held
    dtype = dtype if rgb or held.all() else np.promote_types(dtype, np.float32)
    chunks = (*((1,) * side for side in stack), *((side,) for side in plane))
    shape = (*[1] * len(stack), *plane)
    return da.map_blocks(
        partial(_read_chunk, read, held, shape, dtype), chunks=chunks, dtype=dtype,
        meta=np.empty((0,) * len(shape), dtype), name=f"planes-{uuid.uuid4().hex}",
    )  # fmt: skip


def sliceable(data: Any) -> Any:
    """Return a NumPy or Dask array as it is, and wrap any other array-like in Dask."""
    if isinstance(data, np.ndarray) or is_dask(data):
        return data
    import dask.array as da

    chunks, meta = (
        (1,) * (len(data.shape) - 2) + (-1, -1),
        np.empty((0,) * len(data.shape), data.dtype),
    )
    return da.from_array(data, chunks, name=False, meta=meta, getitem=_getitem)


def _getitem(data: Any, key: tuple[slice, ...]) -> np.ndarray:
    return np.asarray(data[key])


def _read_chunk(
    read: Callable[[tuple[int, ...]], np.ndarray], held: np.ndarray, shape: tuple[int, ...],
    dtype: np.dtype[Any], block_id: tuple[int, ...] = (),
) -> np.ndarray:  # fmt: skip
    if not held[index := block_id[: held.ndim]]:
        return np.full(shape, np.nan if dtype.kind == "f" else 0, dtype)
    with decoding(f"plane {index}", ValueError):
        return np.asarray(read(index), dtype).reshape(shape)
