"""A plan as a lazy Dask array. Its chunks are the plan's blocks, so the result is the same."""

import threading
import uuid
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import product

import dask.array as da
import numpy as np

from napari_foe._utils.parallel import thread_count, threads
from napari_foe.image import Image, Window, shape_of
from napari_foe.image.arrays import Array, is_dask
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.survey.planes import section_span, varies

#: For each axis, the spans of a grid of windows, which may overlap.
Grid = Sequence[Sequence[slice]]

#: Dask starts a task on each of its threads. Of large blocks, a process solves only one at a time.
_LARGE_BLOCK = threading.Lock()


def lazy_result(plan: Plan) -> da.Array:
    """Return the result of `plan`, without reading any more of its image."""
    image, light = plan.image, plan.without_pixels()
    cuts = [plan.blocks.cuts(axis) for axis in range(len(plan.shape))]
    grid = [[cut.outer for cut in along] for along in cuts]
    chunks = tuple(shape_of(tuple(cut.kept for cut in along)) for along in cuts)
    whole = all(s == image.region()[a] for a in (*plan.linked, *image.plane) for s in grid[a])
    extra = []
    if not whole and any(map(varies, plan.survey.channels.values())):
        extra.append(_measured(plan, light, grid))
    return _mapped(
        _Task("denoise", partial(_solve, light), image, grid), image, chunks, plan.dtype, *extra
    )


def _measured(plan: Plan, light: Plan, grid: Grid) -> da.Array:
    """Return what is measured of the planes of each block. Tasks of their own do so, once a section."""
    image, sections, needs = plan.image, [], []
    for axis, along in enumerate(grid):
        span_at = partial(section_span, image, plan.linked, axis)
        spans = [span_at(along[0].start)]
        while axis in image.stack_axes and spans[-1].stop < along[-1].stop:
            spans.append(span_at(spans[-1].stop))
        starts = [span.start for span in spans]
        ends = np.searchsorted(starts, [(span.start + 1, span.stop) for span in along]).tolist()
        sections.append(spans)
        stacked = axis in image.stack_axes
        needs.append([slice(a - 1, b) if stacked else slice(0, 1) for a, b in ends])
    task = _Task("measure", partial(_measure, light), image, sections)
    return _gridded(
        _mapped(task, image, tuple((1,) * len(each) for each in sections), object), needs
    )


def _measure(plan: Plan, _: tuple[int, ...], section: Window, part: Image) -> np.ndarray:
    with threads(1):
        return np.full((1,) * len(section), plan.measure(section, part), object)


def _solve(
    plan: Plan, index: tuple[int, ...], _: Window, part: Image, *extra: np.ndarray
) -> np.ndarray:
    measured = {key: value for each in extra for one in each.flat for key, value in one.items()}
    count = thread_count() if plan.is_sequential or len(plan.blocks) == 1 else 1
    with _LARGE_BLOCK if plan.is_sequential else nullcontext(), threads(count):
        return plan.solve(plan.blocks.at(index), part, measured)


class _Task:
    """Does `work` on any one window of a `grid`. Dask hands it pixels that are in no store."""

    def __init__(
        self, name: str, work: Callable[..., np.ndarray], image: Image, grid: Grid
    ) -> None:
        stored = not (is_dask(image.data) or isinstance(image.data, np.ndarray))
        self.__name__, self.grid, self.reader = name, grid, image.reader if stored else None
        self._work, self._axes, self._rgb = work, image.axes, image.rgb
        self._masked, self._token = image.mask is not None, uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._token

    def __call__(self, *arrays: np.ndarray, block_id: tuple[int, ...] = ()) -> np.ndarray:
        window = tuple(along[index] for along, index in zip(self.grid, block_id, strict=True))
        data, *rest = (self.reader.read(window), *arrays) if self.reader else arrays
        part = Image(
            np.asarray(data), self._axes, rest.pop(0) if self._masked else None, rgb=self._rgb
        )
        return self._work(block_id, window, part, *rest)


def _mapped(
    task: _Task, image: Image, chunks: tuple[tuple[int, ...], ...], dtype: object, *extra: da.Array
) -> da.Array:
    inputs = [image.data] * (task.reader is None) + ([] if image.mask is None else [image.mask])
    arrays = [*(_gridded(array, task.grid) for array in inputs), *extra]
    meta = np.empty((0,) * len(chunks), dtype)  # type: ignore[call-overload]
    return da.map_blocks(task, *arrays, chunks=chunks, dtype=dtype, meta=meta)


def _gridded(array: Array, grid: Grid) -> da.Array:
    """Return a Dask array with a chunk for each window of a `grid`."""
    sizes = tuple(shape_of(tuple(along)) for along in grid)
    if isinstance(array, np.ndarray):
        # `from_array` would copy it, and it may be a memory map of more than fits.
        name = f"image-{uuid.uuid4().hex}"
        keys = product([name], *(range(len(along)) for along in grid))
        views = (array[window] for window in product(*grid))
        return da.Array(dict(zip(keys, views, strict=True)), name, sizes, dtype=array.dtype)
    lazy = array[tuple(slice(along[0].start, along[-1].stop) for along in grid)]
    for axis, along in enumerate(grid):
        if sum(sizes[axis]) > lazy.shape[axis]:  # the windows overlap
            first, before = along[0].start, (slice(None),) * axis
            pieces = [lazy[*before, span.start - first : span.stop - first] for span in along]
            lazy = da.concatenate(pieces, axis)
    return lazy.rechunk(sizes)
