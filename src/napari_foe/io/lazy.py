"""Pixels that are read a plane at a time, when they are asked for."""

import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np


def lazy_planes(
    read: Callable[[tuple[int, ...]], np.ndarray],
    stack: Sequence[int],
    plane: Sequence[int],
    dtype: np.dtype[Any],
) -> Any:
    """Return a Dask array of shape (*stack, *plane). `read` takes an index into the `stack`."""
    import dask.array as da

    chunks = (*((1,) * side for side in stack), *((side,) for side in plane))
    shape = (*[1] * len(stack), *plane)
    return da.map_blocks(
        partial(_chunk, read, len(stack), shape, dtype), chunks=chunks, dtype=dtype,
        meta=np.empty((0,) * len(shape), dtype), name=f"planes-{uuid.uuid4().hex}",
    )  # fmt: skip


def _chunk(
    read: Callable[[tuple[int, ...]], np.ndarray], depth: int, shape: tuple[int, ...],
    dtype: np.dtype[Any], block_id: tuple[int, ...] = (),
) -> np.ndarray:  # fmt: skip
    return np.asarray(read(block_id[:depth]), dtype).reshape(shape)
