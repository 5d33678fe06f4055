"""The one loop that runs every solver, and what it returns.

A problem is immutable and knows its energy. A solver is settings plus a generator of steps.
`iterate` drives that generator, and owns the time limit, the clock, the best image and the trace.
"""

import math
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from napari_foe._utils.checks import frozen, positive

Status = Literal["running", "converged", "step limit", "time limit"]
Trace = np.recarray[Any, Any]

_POINT = np.dtype([("seconds", float), ("energy", float), ("lower_bound", float)])


class Step(NamedTuple):
    """What a solver has after a short piece of work. It never writes to `image` again."""

    image: np.ndarray
    energy: float
    lower_bound: float | None = None


#: A solver's steps. It returns why it stopped, unless it converged.
Steps = Generator[Step, None, Status | None]


class Problem(Protocol):
    """An energy over images of one shape."""

    def energy(self, image: ArrayLike) -> float:
        """Return the energy of `image`."""

    def starting_image(self, start: ArrayLike | None) -> np.ndarray:
        """Return a checked copy of `start`, or the default start if it is None."""


class Solver(ABC):
    """Settings, and a way to lower the energy of the type of problem that it `solves`."""

    solves: ClassVar[type]

    @property
    def holds_gil(self) -> bool:
        """Whether its steps hold the GIL, so that a GUI must run it in a child process."""
        return False

    @abstractmethod
    def steps(self, problem: Any, start: np.ndarray) -> Steps:
        """Yield `start`, then one step after another until there is nothing more to gain."""


@dataclass(frozen=True, eq=False)
class Result:
    """The best that a solver has found so far.

    Attributes
    ----------
    image
        The image of lowest energy. It is read-only.
    energy
        Its energy.
    lower_bound
        An energy that no image can go below, from solvers that prove one; otherwise None.
    status
        "running", "converged", "step limit" or "time limit". After a limit, raise it, or go on
        with ``start=``.
    trace
        A record array with a row for the start and for each step: `seconds` spent in the solver,
        the lowest `energy` by then, and the highest `lower_bound` (NaN if there is none).
    """

    image: np.ndarray = field(repr=False)
    energy: float
    lower_bound: float | None
    status: Status
    trace: Trace = field(repr=False)

    @property
    def seconds(self) -> float:
        """The time spent in the solver."""
        return float(self.trace.seconds[-1])


def iterate(
    problem: Problem,
    solver: Solver,
    start: ArrayLike | None = None,
    max_seconds: float | None = None,
) -> Generator[Result, None, None]:
    """Run `solver` on `problem`, and yield a usable `Result` after every step.

    To cancel, stop iterating. The clock stands still while the caller has control.

    Parameters
    ----------
    start
        The image to start from. The default is the problem's own, with missing pixels at 0.
    max_seconds
        Stop after the first step that ends later than this.
    """
    if not isinstance(solver, Solver):
        raise TypeError(f"solver must be a solver such as LevenbergMarquardt(), not {solver!r}.")
    if not isinstance(problem, solver.solves):
        raise TypeError(
            f"{type(solver).__name__} solves a {solver.solves.__name__}, but problem is a "
            f"{type(problem).__name__}. Choose a solver made for it."
        )
    limit = math.inf
    if max_seconds is not None:
        limit = positive("max_seconds", max_seconds, zero=True, infinite=True)
    return _drive(solver.steps(problem, problem.starting_image(start)), limit)


def minimize(
    problem: Problem,
    solver: Solver,
    start: ArrayLike | None = None,
    max_seconds: float | None = None,
) -> Result:
    """Run `solver` on `problem` to its end, and return the last `Result` of `iterate`."""
    return deque(iterate(problem, solver, start, max_seconds), maxlen=1)[0]


def _drive(steps: Steps, limit: float) -> Generator[Result, None, None]:
    points = np.empty(64, _POINT)
    best: Step | None = None
    bound: float | None = None
    seconds, resumed = 0.0, time.perf_counter()
    ending: Status = "converged"

    def until_the_end() -> Iterator[Step]:
        nonlocal ending
        ending = (yield from steps) or ending

    with closing(steps):
        for count, step in enumerate(until_the_end()):
            seconds += time.perf_counter() - resumed
            if not math.isfinite(step.energy):
                raise ValueError(
                    f"The energy is {step.energy}: the image's values are too large for this "
                    "problem. Scale them down, or use denoise(), which does."
                )
            if best is None or step.energy <= best.energy:
                best = step
            if step.lower_bound is not None:
                bound = step.lower_bound if bound is None else max(bound, step.lower_bound)
            if count == len(points):
                points = np.resize(points, 2 * count)
            points[count] = seconds, best.energy, math.nan if bound is None else bound
            trace = frozen(points[: count + 1]).view(np.recarray)
            result = Result(frozen(best.image), float(best.energy), bound, "running", trace)
            if seconds >= limit:
                yield replace(result, status="time limit")
                return
            yield result
            resumed = time.perf_counter()
    yield replace(result, status=ending)
