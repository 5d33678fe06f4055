"""Computing a lazy result a few blocks at a time, and writing it to OME-Zarr so that it can resume."""

import json
import shutil
import uuid
from collections.abc import Container, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array.core import slices_from_chunks

from napari_foe._utils.parallel import thread_count
from napari_foe.image import Image
from napari_foe.io import ome_zarr
from napari_foe.pipeline.provenance import KEY

#: A picture's place in a store, its metadata, its lazy result and its provenance.
Output = tuple[str, Image, Any, dict[str, Any]]

_DONE, _PLAN = "finished-blocks.txt", "plan.json"


def fill(target: Any, lazy: Any, done: Container[int] = ()) -> Iterator[int]:
    """Copy the blocks of `lazy` that are not `done` to `target`, and yield the number of each.

    Only a batch is in the scheduler at a time, which bounds the memory on any scheduler.
    """
    blocks = zip(slices_from_chunks(lazy.chunks), lazy.to_delayed().ravel(), strict=True)
    waiting = ((number, *block) for number, block in enumerate(blocks) if number not in done)
    size = _workers() * int(np.clip(2**23 // np.prod(lazy.chunksize), 1, 16))
    while batch := list(islice(waiting, size)):
        values = dask.compute(*(block for _, _, block in batch))
        for (number, window, _), value in zip(batch, values, strict=True):
            target[window] = value
            yield number
        del values, value


def _workers() -> int:
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return max(sum(client.nthreads().values()), 1) if client else thread_count()


def write_zarr(
    path: Path, outputs: list[Output], groups: dict[str, Any], resume: bool
) -> Iterator[float]:
    """Write a store, and yield the share of the work that is done.

    It grows under a hidden name, and takes the place of anything at `path` only when it is whole.
    `groups` holds a plate's attributes, by place. With `resume`, blocks of an earlier attempt with
    the same provenance are kept, so that must then identify the input.
    """
    partial = path.with_name(f".{path.name}.partial")
    plan = json.dumps([(place, record) for place, _, _, record in outputs])
    same = resume and (partial / _PLAN).exists() and (partial / _PLAN).read_text() == plan
    if partial.exists() and not same:
        shutil.rmtree(partial)
    partial.mkdir(parents=True, exist_ok=True)
    (partial / _PLAN).write_text(plan)
    levels = {}
    for index, (place, like, lazy, _) in enumerate(outputs):
        ordered = lazy.transpose(ome_zarr.standard_axes(like.axes)[1])
        levels[place] = len(ome_zarr.level_shapes(ordered.shape))
        for share in _write_levels(partial / place, ordered):
            yield (index + share) / len(outputs)
    for place, like, _, record in outputs:
        for parent in Path(place).parents:
            attributes = groups.get("/".join(parent.parts), {})
            ome_zarr.open_group(partial / parent).attrs.update(attributes)
        attributes = ome_zarr.image_attributes(like, levels[place]) | {KEY: record}
        ome_zarr.open_group(partial / place).attrs.update(attributes)
        (partial / place / _DONE).unlink()
    (partial / _PLAN).unlink()
    old = path.with_name(f".{uuid.uuid4().hex}.replaced")
    if path.exists():
        path.rename(old)
    partial.rename(path)
    shutil.rmtree(old, ignore_errors=True)


def _write_levels(path: Path, lazy: Any) -> Iterator[float]:
    """Write the full level, noting each finished block, and then halve it level by level."""
    group = ome_zarr.open_group(path)
    chunks = (*[1] * (lazy.ndim - 2), *(s if s <= 2048 else 1024 for s in lazy.chunksize[-2:]))
    finer = ome_zarr.require_level(group, 0, lazy.shape, lazy.dtype, chunks)
    with (path / _DONE).open("a+", buffering=1) as journal:
        journal.seek(0)
        done = {int(line[:-1]) for line in journal.read().split() if line.endswith(";")}
        print(file=journal)  # the last line may have been cut off
        for number in fill(finer, lazy, done):
            print(f"{number};", file=journal)
            done.add(number)
            yield 0.99 * len(done) / lazy.npartitions
    for level, shape in enumerate(ome_zarr.level_shapes(lazy.shape)[1:], 1):
        wide = da.from_zarr(finer, chunks=(*chunks[:-2], 2048, 2048))
        halved = da.coarsen(np.mean, wide, {wide.ndim - 2: 2, wide.ndim - 1: 2}, trim_excess=True)
        halved = halved if lazy.dtype.kind == "f" else halved.round()
        finer = ome_zarr.require_level(group, level, shape, lazy.dtype, (*chunks[:-2], 1024, 1024))
        for _ in fill(finer, halved.astype(lazy.dtype)):
            yield 0.99
