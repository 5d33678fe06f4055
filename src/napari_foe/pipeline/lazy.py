"""A job as a lazy Dask array, with the same tiles and so the same result."""

import math
import uuid
from dataclasses import replace
from itertools import product
from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks, slices_from_chunks
from numpy.typing import NDArray

from napari_foe._utils.parallel import thread_count, threads
from napari_foe.experts.model_files import load_model
from napari_foe.image.source import WHOLE_PLANE, Source, is_dask
from napari_foe.pipeline.job import Job, tile_edges
from napari_foe.pipeline.settings import Settings


def lazy_result(job: Job) -> Any:
    """Return the result of `job` in blocks of one plane, or of one tile where planes are huge."""
    source, everything = job.source, job.source.region()
    chunks: list[Any] = [1 if axis in source.stack_axes else -1 for axis in range(len(everything))]
    depth = dict.fromkeys(range(len(everything)), 0)
    settings = job.settings
    if math.prod(source.shape[axis] for axis in source.axes) > WHOLE_PLANE:
        for axis in source.axes:
            edges = tile_edges(everything[axis], max(job.tile, 4 * job.method.overlap))
            chunks[axis] = tuple(np.diff(edges).tolist())
            depth[axis] = job.method.overlap if len(edges) > 2 else 0
        settings = replace(settings, tile=max(source.shape))
    if settings.method == "foe":  # a worker may not have the model's file
        settings = replace(settings, model=load_model(settings.model))
    arrays = [_in_blocks(a, tuple(chunks)) for a in (source.data, source.mask) if a is not None]
    if any(depth.values()):
        arrays = [da.overlap.overlap(array, depth, "none") for array in arrays]
    result = da.map_blocks(
        _denoise_block,
        *arrays,
        meta=np.empty((0,) * len(everything), job.dtype),
        settings=settings,
        meaning=(source.channel_axis, source.rgb, source.axes),
        alone=arrays[0].npartitions == 1,
    )
    return da.overlap.trim_internal(result, depth, "none")[job.region]


def _in_blocks(array: Any, chunks: tuple[Any, ...]) -> Any:
    if is_dask(array):
        return array.rechunk(chunks)
    if not isinstance(array, np.ndarray):
        return da.from_array(
            array, chunks, name=False, meta=np.empty((0,) * len(chunks), array.dtype)
        )
    # `from_array` would copy it, and it may be a memory map of more than fits.
    name, sizes = f"image-{uuid.uuid4().hex}", normalize_chunks(chunks, array.shape)
    keys = product([name], *(range(len(axis)) for axis in sizes))
    views = (array[window] for window in slices_from_chunks(sizes))
    return da.Array(dict(zip(keys, views, strict=True)), name, sizes, dtype=array.dtype)


def _denoise_block(
    block: NDArray[Any],
    mask: NDArray[Any] | None = None,
    *,
    settings: Settings,
    meaning: tuple[Any, ...],
    alone: bool,
    block_id: tuple[int, ...] = (),
) -> NDArray[Any]:
    source = Source(block, mask, *meaning)
    if source.channel_axis is not None and not source.rgb and isinstance(settings.noise, tuple):
        settings = replace(settings, noise=settings.noise[block_id[source.channel_axis]])
    with threads(thread_count() if alone else 1):  # Dask runs several blocks at once
        return Job(source, settings).run()
