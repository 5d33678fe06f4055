"""A result that is computed a few blocks at a time, so that it need not fit in memory."""

import threading
from collections.abc import Callable, Container, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.parallel import cancellable, check_cancelled, thread_count, threads
from napari_foe._utils.storage import Record
from napari_foe.image import Image, Window
from napari_foe.io.pyramid import Canvas
from napari_foe.pipeline.plan import Plan

if TYPE_CHECKING:
    from distributed import Client

#: A block's number with its pixels; or, while none is ready, how many blocks' work is under way.
Pieces = Generator[tuple[int, NDArray[Any]] | float, None, None]

#: The seconds between two chances to stop.
_TICK = 0.1


@dataclass(frozen=True)
class Output:
    """A result that is yet to be computed."""

    #: Its shape and its metadata. Its pixels are not the result's, and are not read.
    image: Image
    dtype: np.dtype[Any]
    record: Record
    #: Where each block goes.
    windows: Sequence[Window]
    #: Compute the blocks with these numbers, in any order.
    compute: Callable[[Sequence[int]], Pieces]


def output_of(plan: Plan, record: Record, client: "Client | None" = None) -> Output:
    """Return the result of `plan`, to be computed here or on the cluster of a `client`."""
    compute = partial(_on_cluster, plan, client) if client else partial(_on_threads, plan)
    windows = [block.target for block in plan.blocks]
    return Output(plan.image, plan.dtype, record, windows, compute)


def forget_pixels(plan: Plan) -> None:
    """Free the chunks that a plan has read ahead. A plate has too many images to keep them all."""
    vars(plan.image).pop("reader", None)


def fill(
    canvas: Canvas, output: Output, order: Sequence[int], done: Container[int] = ()
) -> Iterator[tuple[float, int | None]]:
    """Write the blocks that are not `done` to `canvas`, which has the axes in this `order`.

    Yield often: the share of the blocks that is done, and the number of one that has been written.
    """
    count = len(output.windows)
    waiting = [number for number in range(count) if number not in done]
    written = count - len(waiting)
    with closing(output.compute(waiting)) as pieces:
        for piece in pieces:
            if isinstance(piece, tuple):
                number, pixels = piece
                window = tuple(output.windows[number][axis] for axis in order)
                canvas[window] = pixels.transpose(order)
                written += 1
                yield written / count, number
            else:
                yield (written + piece) / count, None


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
