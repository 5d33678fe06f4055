"""A result that is computed a few blocks at a time, so that it need not fit in memory."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_foe._utils.storage import PathLike, Record
from napari_foe.io.output import Output, Pieces
from napari_foe.io.saving import outline, save, with_time_axis
from napari_foe.pipeline.execution import execute
from napari_foe.pipeline.inspection import Inspection
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.provenance import findings_of, provenance

if TYPE_CHECKING:
    from distributed import Client


def write_result(
    path: PathLike, plan: Plan, record: Record | None = None
) -> Generator[float, None, None]:
    """Compute `plan` into a TIFF or Zarr, and yield the share that is done. Close it to cancel.

    The file has the place, the scale and the channels of the plan's region, and its `record`.
    """
    output = output_of(plan, record or provenance(plan))
    image = with_time_axis(plan.image.with_data(outline(plan.shape), plan.region))
    yield from save(Path(path), [replace(output, image=image)])


def output_of(plan: Plan, record: Record, client: "Client | None" = None) -> Output:
    """Return the result of `plan`, to be computed here or on the cluster of a `client`, and checked."""
    compute = partial(_on_cluster, plan, client) if client else partial(_on_threads, plan)
    output = Output(
        plan.image, plan.dtype, record, [block.target for block in plan.blocks], compute
    )
    if plan.is_error_map:
        return output
    inspection = Inspection(plan)
    return replace(output, inspect=inspection.add, findings=partial(findings_of, plan, inspection))


def forget_pixels(plan: Plan) -> None:
    """Free the chunks that a plan has read ahead. A plate has too many images to keep them all."""
    vars(plan.image).pop("reader", None)


def _on_threads(plan: Plan, numbers: Sequence[int]) -> Pieces:
    """Solve a block on each thread, or a large one on all. Closing cancels them."""
    everything, shares = list(plan.blocks), dict[int, float]()
    blocks = [everything[number] for number in numbers]
    try:
        with closing(execute(plan.steps, blocks, max(plan.workers(len(blocks)), 1))) as reports:
            for index, progress in reports:
                shares[index] = progress.share
                if progress.share == 1:
                    del shares[index]
                    yield numbers[index], progress.pixels()
                yield sum(shares.values())
    finally:
        forget_pixels(plan)


def _on_cluster(plan: Plan, client: "Client", numbers: Sequence[int]) -> Pieces:
    """Keep only a few blocks for each worker in the scheduler, which bounds the memory there."""
    from distributed import as_completed

    from napari_foe.pipeline.lazy import lazy_result

    blocks = lazy_result(plan).to_delayed().ravel()
    each = int(np.clip(2**23 // plan.blocks.largest, 1, 16))
    waiting = iter(numbers)
    while batch := list(islice(waiting, each * max(sum(client.nthreads().values()), 1))):
        futures = dict(zip(client.compute(list(blocks[batch])), batch, strict=True))
        for future in as_completed(futures):
            yield futures.pop(future), future.result()
