"""A result that is computed a few blocks at a time, so that it need not fit in memory."""

import threading
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.parallel import cancellable, check_cancelled, thread_count, threads
from napari_foe._utils.storage import Record
from napari_foe.pipeline.inspection import Inspection
from napari_foe.pipeline.plan import Plan

if TYPE_CHECKING:
    from distributed import Client

from dataclasses import replace
from pathlib import Path

from napari_foe._utils.storage import PathLike
from napari_foe.io.output import Output, Pieces
from napari_foe.io.saving import outline, save, with_time_axis
from napari_foe.pipeline.provenance import findings_of, provenance

#: The seconds between two chances to stop.
_TICK = 0.1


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
    blocks, stop, allowed = list(plan.blocks), threading.Event(), thread_count()
    workers = 1 if plan.one_at_a_time or len(numbers) < 2 else allowed
    shares: dict[int, float] = {}

    def solve(number: int) -> NDArray[Any]:
        with threads(allowed // workers), cancellable(stop):
            with closing(plan.steps(blocks[number])) as steps:
                for progress in steps:
                    shares[number] = progress.share
                    check_cancelled()
            return progress.pixels()

    waiting, running = iter(numbers), dict[Future[Any], int]()
    pool = ThreadPoolExecutor(workers, "napari-foe-file")
    try:
        while True:
            for number in islice(waiting, 2 * workers - len(running)):
                running[pool.submit(solve, number)] = number
            if not running:
                return
            for future in wait(running, _TICK, FIRST_COMPLETED).done:
                yield running.pop(future), future.result()
            yield sum(shares.get(number, 0.0) for number in running.values())
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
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
