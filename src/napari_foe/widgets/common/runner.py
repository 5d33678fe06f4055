"""All threading of the widgets: work in a thread worker, and its calls back on the main thread."""

import atexit
import threading
import time
from collections.abc import Callable, Generator, Hashable
from contextlib import closing
from functools import cache, partial
from typing import NamedTuple

from napari.qt.threading import FunctionWorker
from numba.core import event
from qtpy.QtCore import QCoreApplication, QObject, QThreadPool, QTimer

from napari_foe._utils.parallel import Cancelled, cancellable
from napari_foe._utils.relaying import Value, relayed
from napari_foe.solving import Solver
from napari_foe.solving.isolation import Child, Isolated

COMPILING = "Compiling the solver for this computer. This happens once, and takes some seconds."

_TICK_MS = 10
#: Each repaint takes time from the solver, so calls that nobody waits for are made in batches, with
#: a rest between them that grows from the first of these to the second.
_REST_SECONDS = 0.05, 0.4
#: Work that is over sooner than this, like a small preview, is drawn just once.
_QUIET_SECONDS = 0.35


class Call(NamedTuple):
    """Something for the main thread to do."""

    action: Callable[[], object]
    #: Of waiting calls with one key only the newest is made, so images never queue up.
    key: Hashable = None
    #: Whether the work waits until the call has been made.
    wait: bool = False


#: Yields a call, or None, after each short piece of work. It ends when it is no longer asked.
Work = Generator[Call | None, None, None]


def shown(
    work: Generator[float, None, Value], advance: Callable[[float, str], None], text: str
) -> Generator[Call, None, Value]:
    """Do `work` that yields the share that is done, and show that with a `text`."""
    return relayed(work, lambda share: Call(partial(advance, share, text), "progress"))


class Run(event.Listener):
    """One piece of work, as its thread sees it."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._calls: dict[Hashable, Call] = {}
        self._taken, self._cancelled = False, threading.Event()
        self._child: Child | None = None
        self.compiling = 0
        #: How long the compiler has worked, up to the last time that it began or ended.
        self.compile_seconds, self._compiler_seen = 0.0, 0.0
        self.ended = False
        self.error: Exception | None = None

    def host(self, solver: Solver) -> Solver:
        """Return `solver`, in a child process if it would otherwise freeze the window."""
        if not solver.holds_gil:
            return solver
        child = self._child = self._child or Child()
        if self._cancelled.is_set():
            child.kill()
        return Isolated(solver, child)

    def cancel(self) -> None:
        """End the work as soon as it can be, also inside a step."""
        with self._changed:
            self._cancelled.set()
            self._calls = {}
            self._changed.notify_all()
        if self._child:
            self._child.kill()

    @property
    def is_waiting(self) -> bool:
        """Whether the work stands still until its calls are made."""
        with self._changed:
            return any(call.wait for call in self._calls.values())

    def take(self) -> list[Call]:
        """Return the calls that are waiting."""
        with self._changed:
            calls, self._calls = self._calls, {}
        return list(calls.values())

    def resume(self) -> None:
        """Let work that waits for its call go on."""
        with self._changed:
            self._taken = not self._calls
            self._changed.notify_all()

    def drive(self, begin: Callable[["Run"], Work]) -> None:
        """Do the work. No error gets out, since napari's workers lose some of them."""
        try:
            with (
                event.install_listener("numba:compile", self),
                cancellable(self._cancelled),
                closing(begin(self)) as work,
            ):
                for call in work:
                    if not self._post(call):
                        break
        except Cancelled:
            pass
        except Exception as error:
            self.error = error
        finally:
            if self._child:
                self._child.close()
            self.ended = True
            _RUNS.discard(self)

    def _post(self, call: Call | None) -> bool:
        with self._changed:
            if call and not self._cancelled.is_set():
                key = object() if call.key is None else call.key
                self._calls.pop(key, None)
                self._calls[key], self._taken = call, False
                if call.wait:
                    self._changed.wait_for(lambda: self._taken or self._cancelled.is_set())
            return not self._cancelled.is_set()

    def _note_compiler(self, change: int) -> None:
        now = time.perf_counter()
        self.compile_seconds += (now - self._compiler_seen) * bool(self.compiling)
        self.compiling, self._compiler_seen = max(self.compiling + change, 0), now

    def on_start(self, _event: event.Event) -> None:
        """Note that numba starts to compile."""
        self._note_compiler(1)

    def on_end(self, _event: event.Event) -> None:
        """Note that numba has compiled."""
        self._note_compiler(-1)


_RUNS: set[Run] = set()


@cache
def _pool() -> QThreadPool:
    """Return our own pool: in napari's, with a thread a core, a third run would have to queue."""
    pool = QThreadPool()
    pool.setMaxThreadCount(64)
    pool.setExpiryTimeout(0)
    atexit.register(cancel_all)
    if (
        application := QCoreApplication.instance()
    ):  # sooner, since Python first joins its thread pools
        application.aboutToQuit.connect(cancel_all)
    return pool


def cancel_all() -> None:
    """Cancel every run, and wait until its thread has ended."""
    for run in list(_RUNS):
        run.cancel()
    # After its work a thread still emits a signal, which crashes if Python is shutting down by then.
    while _RUNS or (_pool.cache_info().currsize and _pool().activeThreadCount()):
        threading.Event().wait(0.01)


class Runner(QObject):
    """Runs one piece of work at a time, and makes its calls.

    `ended` gets the error, or None, when work ends by itself. `compiling` is told when the wait is
    for the compiler.
    """

    def __init__(
        self,
        parent: QObject,
        ended: Callable[[Exception | None], None],
        compiling: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(parent)
        self._ended, self._compiling = ended, compiling
        self._run: Run | None = None
        self._due = self._rest = 0.0
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._tick)

    @property
    def running(self) -> bool:
        """Whether work goes on."""
        return self._run is not None

    def start(self, begin: Callable[[Run], Work]) -> None:
        """Cancel any work, and start that of `begin`."""
        self.cancel()
        self._run = run = Run()
        self._due, self._rest = time.perf_counter() + _QUIET_SECONDS, _REST_SECONDS[0]
        _RUNS.add(run)
        _pool().start(FunctionWorker(partial(run.drive, begin)))
        self._timer.start(_TICK_MS)

    def flush(self) -> None:
        """Make the calls that are waiting, and say so if the work has ended by itself."""
        if (run := self._run) is None:
            return
        ended = run.ended
        try:
            for call in run.take():
                if self._run is run:
                    call.action()
        except Exception as error:
            run.error, ended = error, True
        if self._run is run and ended:
            self.cancel()
            self._ended(run.error)

    def cancel(self) -> None:
        """Let go of the work at once: none of its calls is made from now on."""
        if self._run:
            self._run.cancel()
        self._run = None

    def _tick(self) -> None:
        if (run := self._run) is None:
            self._timer.stop()
            return
        if not (run.ended or run.is_waiting or time.perf_counter() > self._due):
            return
        self._due = time.perf_counter() + self._rest
        self._rest = min(1.1 * self._rest, _REST_SECONDS[1])
        self.flush()
        run.resume()
        if self._run is run and run.compiling:
            self._compiling()
