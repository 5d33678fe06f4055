"""The thread pool that compiled kernels share, and the limit on its use.

Numba's own ``parallel=True`` aborts the process when two threads call it at once, so kernels are
compiled with ``nogil=True`` and spread over this pool instead.
"""

import operator
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import numpy as np

from napari_foe._utils.checks import whole_number
from napari_foe._utils.memory import usable_cores

Item = TypeVar("Item")
Returned = TypeVar("Returned")

_STRIP_VALUES = 1 << 17

_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)
_cancel: ContextVar[threading.Event | None] = ContextVar("cancel", default=None)


class Cancelled(BaseException):
    """The work was told to stop. Like KeyboardInterrupt, it is no error for the work to handle."""


@contextmanager
def cancellable(stop: threading.Event | None) -> Iterator[None]:
    """Let `stop` end the work that this thread starts inside the block, even within a step."""
    token = _cancel.set(stop)
    try:
        yield
    finally:
        _cancel.reset(token)


def check_cancelled() -> None:
    """Raise `Cancelled` if the work here is `cancellable` and has been told to stop."""
    if (stop := _cancel.get()) and stop.is_set():
        raise Cancelled


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Use at most `count` threads for the work that this thread starts inside the block.

    Results do not depend on the count. The default is every core that the process may use,
    which a container or a cluster's job may limit.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_foe as foe
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> with foe.threads(1):
    ...     result = foe.denoise(noisy)
    >>> np.array_equal(result, foe.denoise(noisy))
    True
    """
    token = _limit.set(whole_number("count", count, least=1))
    try:
        yield
    finally:
        _limit.reset(token)


def thread_count() -> int:
    """Return the number of threads that work started here may use."""
    return _limit.get() or usable_cores()


def spread(
    work: Callable[[Item], Returned], items: Sequence[Item], stop: threading.Event | None = None
) -> list[Returned]:
    """Return ``[work(item) for item in items]``, computed on as many threads as are allowed.

    The calling thread takes part, and each call of `work` is itself held to one thread. After an
    error or Ctrl-C no further item is begun, and `stop` is set, for long work to look at.
    """

    def checked(item: Item) -> Returned:
        check_cancelled()
        return work(item)

    count = min(thread_count(), len(items)) if len(items) > 1 else 1
    if count == 1:
        return [checked(item) for item in items]
    outcomes: dict[int, Returned] = {}
    queue, failed = enumerate(items), stop or threading.Event()
    cancel = _cancel.get()

    def drain() -> None:
        try:
            with threads(1), cancellable(cancel):
                for index, item in queue:
                    outcomes[index] = checked(item)
                    if failed.is_set():
                        break
        except BaseException:
            failed.set()
            raise

    helpers = [_pool(os.getpid()).submit(drain) for _ in range(count - 1)]
    try:
        drain()
        # A helper still queued behind another run's work has nothing left to do.
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException:
        failed.set()
        wait([helper for helper in helpers if not helper.cancel()])
        raise
    return [outcomes[index] for index in range(len(items))]


def run_all(jobs: Sequence[Callable[[], Returned]]) -> list[Returned]:
    """Call each of the `jobs`, as `spread` would."""
    return spread(operator.call, jobs)


def strips(length: int, values: int) -> list[slice]:
    """Cut an axis of this `length`, of an array of this many `values`, into parts to `spread`."""
    step = -(-length // max(values // _STRIP_VALUES, 1))
    return [slice(at, at + step) for at in range(0, length, step)]


def by_strips(work: Callable[..., np.ndarray], *stacks: np.ndarray) -> np.ndarray:
    """Return ``work(*stacks)``, computed a few planes at a time. It must treat each plane alone.

    Its temporary arrays then stay in the processor's cache, and need no fresh memory.
    """
    if stacks[0].ndim < 3:
        return work(*stacks)
    return in_strips(0, lambda *parts: [work(*parts)], *stacks)[0]


def in_strips(
    axis: int, work: Callable[..., Sequence[np.ndarray]], *arrays: np.ndarray
) -> list[np.ndarray]:
    """Return ``work(*arrays)``, computed in strips along an `axis` that all of them share."""
    length, axis = arrays[0].shape[axis], axis % arrays[0].ndim
    if len(parts := strips(length, arrays[0].size)) == 1:
        return list(work(*arrays))
    results: dict[int, np.ndarray] = {}

    def fill(part: slice) -> None:
        at = (slice(None),) * axis + (part,)
        for number, own in enumerate(work(*(each[at] for each in arrays))):
            shape = *own.shape[:axis], length, *own.shape[axis + 1 :]
            results.setdefault(number, np.empty(shape, own.dtype))[at] = own

    spread(fill, parts)
    return [results[number] for number in sorted(results)]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return the pool of one process: a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix=f"napari-foe-{process}")
