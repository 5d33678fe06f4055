"""Running a solver in a child process, for those that hold the GIL and would freeze the GUI.

The child is this module run as a script, so a user's own script is never imported again. The two
talk in pickles, over pipes that only they hold.
"""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from itertools import count
from typing import Any, ClassVar, cast

from numpy.typing import NDArray

from napari_foe._utils.parallel import thread_count, threads
from napari_foe.solving import Solver, Status, Step, Steps


class Child:
    """A process that steps solvers on request. One thread asks, and any thread may `kill` it."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
        self.tickets = count()

    def ask(self, ticket: int, request: Any = None) -> Any:
        """Return a run's next step, or at its end its status. Its first call has a `request`."""
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((ticket, request), self._process.stdin)
            self._process.stdin.flush()
            answer = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise OSError("The solver's process ended early, perhaps for lack of memory.") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def kill(self) -> None:
        """End the process at once."""
        self._process.kill()

    def close(self) -> None:
        """End the process, and release its pipes."""
        self.kill()
        with suppress(OSError), self._process:
            pass


class Isolated(Solver):
    """A `solver` that takes its steps in a `child`."""

    solves: ClassVar[type] = object

    def __init__(self, solver: Solver, child: Child) -> None:
        self._solver, self._child = solver, child

    def steps(self, problem: Any, start: NDArray[Any]) -> Steps:
        ticket = next(self._child.tickets)
        step = self._child.ask(ticket, (self._solver, problem, start, thread_count()))
        while isinstance(step, Step):
            yield step
            step = self._child.ask(ticket)
        return cast(Status | None, step)


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not end up among the answers
    runs: dict[int, Steps] = {}
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        ticket, request = pickle.load(sys.stdin.buffer)
        answer: Any
        try:
            if request:
                solver, problem, start, limit = request
                runs[ticket] = solver.steps(problem, start)
            with threads(limit):
                answer = next(runs[ticket])
        except StopIteration as end:
            answer = end.value
        except Exception as error:
            answer = error
        if not isinstance(answer, tuple):
            runs.pop(ticket, None)
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
