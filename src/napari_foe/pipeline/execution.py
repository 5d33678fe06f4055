"""The executor: the loop over blocks, and the steps of the problems of one block."""

import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from napari_foe._utils.parallel import cancellable, check_cancelled, spread, thread_count, threads
from napari_foe.image.blocks import Block
from napari_foe.solving import Result, Solver, iterate
from napari_foe.solving.observation import Posed

#: The seconds between two reports of blocks that are solved in the background.
_TICK = 0.1


class BlockProgress(NamedTuple):
    """A block after one step of its solver."""

    #: The newest result of each colour component that has noise.
    results: list[Result]
    #: Returns a new array with what would now go to the block's `target`. That takes some time.
    pixels: Callable[[], np.ndarray]
    #: About how much of the block's work is done. It is 1 after the last step, and only then.
    share: float
    #: Which stretch of the block's planes the `results` are of. Most blocks have only one.
    stretch: int = 0

    @property
    def energy(self) -> float:
        """The energy of all components together."""
        return sum(result.energy for result in self.results)

    @property
    def seconds(self) -> float:
        """The time that the solver has spent on the block."""
        return sum(result.seconds for result in self.results)


BlockSteps = Callable[[Block], Generator[BlockProgress, None, None]]
Reports = Generator[tuple[int, BlockProgress], None, None]


def execute(steps: BlockSteps, blocks: Sequence[Block], workers: int | None = None) -> Reports:
    """Take the `steps` of all `blocks`, and yield a block's number with its progress. Close to cancel.

    Without `workers`, the calling thread does the work, and yields every step. With them, so many
    blocks are solved at a time in the background, and only their shares and their ends are reported.
    """
    if workers is not None:
        yield from _in_background(steps, blocks, workers)
        return
    for number, block in enumerate(blocks):
        with closing(steps(block)) as own:
            yield from ((number, progress) for progress in own)


def _in_background(steps: BlockSteps, blocks: Sequence[Block], workers: int) -> Reports:
    stop, each, shares = threading.Event(), thread_count() // workers, dict[int, float]()

    def solve(number: int) -> BlockProgress:
        with threads(each), cancellable(stop), closing(steps(blocks[number])) as own:
            for progress in own:
                shares[number] = min(progress.share, 0.99)
                check_cancelled()
            return BlockProgress([], partial(np.asarray, progress.pixels()), 1.0)

    waiting, running = iter(range(len(blocks))), dict[Future[BlockProgress], int]()
    pool = ThreadPoolExecutor(workers, "napari-foe-block")
    try:
        while True:
            for number in islice(waiting, 2 * workers - len(running)):
                running[pool.submit(solve, number)] = number
            if not running:
                return
            for future in wait(running, _TICK, FIRST_COMPLETED).done:
                yield running.pop(future), future.result()
            for number in running.values():
                yield number, BlockProgress([], partial(np.empty, 0), shares.get(number, 0.0))
            check_cancelled()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def side_by_side(posed: Sequence[Posed], solver: Solver) -> Generator[list[Result], None, None]:
    """Yield the newest result of each problem, with all of them taking a step in between.

    Where there are many, each thread takes whole problems, which costs less than sharing each one.
    """
    with ExitStack() as stack:
        runs = [stack.enter_context(closing(iterate(p.problem, solver, p.start))) for p in posed]
        each = spread if len(runs) > 2 * thread_count() else map
        results = list(each(next, runs))
        yield results
        while any(result.status == "running" for result in results):
            results = list(each(lambda pair: next(*pair), list(zip(runs, results, strict=True))))
            yield results
