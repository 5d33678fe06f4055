"""A plan as a lazy Dask array. Its chunks are the plan's blocks, so the result is the same."""

import threading
import uuid
from contextlib import nullcontext
from itertools import product

import dask.array as da
import numpy as np

from napari_foe._utils.parallel import thread_count, threads
from napari_foe.image import Image
from napari_foe.image.arrays import Array, is_dask
from napari_foe.pipeline.blocks import Blocks
from napari_foe.pipeline.plan import Plan

#: Dask starts a task on each of its threads. Of large blocks, a process solves only one at a time.
_LARGE_BLOCK = threading.Lock()


def lazy_result(plan: Plan) -> da.Array:
    """Return the result of `plan`, without reading any more of its image."""
    image, blocks = plan.image, plan.blocks
    task = _Task(plan)
    inputs = [image.data] if task.reader is None else []
    inputs += [] if image.mask is None else [image.mask]
    chunks = [
        tuple(cut.kept.stop - cut.kept.start for cut in blocks.cuts(axis))
        for axis in range(len(plan.shape))
    ]
    return da.map_blocks(
        task,
        *(_with_halos(array, blocks) for array in inputs),
        chunks=tuple(chunks),
        dtype=plan.dtype,
        meta=np.empty((0,) * len(chunks), plan.dtype),
    )


class _Task:
    """Solves any one block. Dask hands it the pixels, unless it can read them from a store."""

    __name__ = "denoise"

    def __init__(self, plan: Plan) -> None:
        image = plan.image
        stored = not (is_dask(image.data) or isinstance(image.data, np.ndarray))
        self.reader = image.reader if stored else None
        self._plan, self._axes, self._rgb = plan.without_image(), image.axes, image.rgb
        self._token = uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._token

    def __call__(self, *arrays: np.ndarray, block_id: tuple[int, ...] = ()) -> np.ndarray:
        plan, block = self._plan, self._plan.blocks.at(block_id)
        with _LARGE_BLOCK if plan.one_at_a_time else nullcontext():
            data, *mask = (self.reader.read(block.outer), *arrays) if self.reader else arrays
            part = Image(np.asarray(data), self._axes, mask[0] if mask else None, rgb=self._rgb)
            with threads(thread_count() if plan.one_at_a_time or len(plan.blocks) == 1 else 1):
                return plan.solve(block, part)


def _with_halos(array: Array, blocks: Blocks) -> da.Array:
    """Return a Dask array with a chunk for each block, which holds the block and its halo."""
    spans = [[cut.outer for cut in blocks.cuts(axis)] for axis in range(len(array.shape))]
    sizes = tuple(tuple(span.stop - span.start for span in along) for along in spans)
    if isinstance(array, np.ndarray):
        # `from_array` would copy it, and it may be a memory map of more than fits.
        name = f"image-{uuid.uuid4().hex}"
        keys = product([name], *map(range, blocks.counts))
        views = (array[window] for window in product(*spans))
        return da.Array(dict(zip(keys, views, strict=True)), name, sizes, dtype=array.dtype)
    lazy = array[tuple(slice(along[0].start, along[-1].stop) for along in spans)]
    for axis, along in enumerate(spans):
        if sum(sizes[axis]) > lazy.shape[axis]:  # the blocks overlap
            first, before = along[0].start, (slice(None),) * axis
            pieces = [lazy[*before, span.start - first : span.stop - first] for span in along]
            lazy = da.concatenate(pieces, axis)
    return lazy.rechunk(sizes)
