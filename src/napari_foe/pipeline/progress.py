"""The problems of one block, solved side by side."""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

import numpy as np

from napari_foe._utils.parallel import spread, thread_count
from napari_foe.physics.observation import Posed
from napari_foe.solving import Result, Solver, iterate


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
