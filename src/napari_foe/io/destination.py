"""An output's place on disk: one writer at a time, and a result that appears whole or not at all.

Beside ``OUT`` there may be three hidden names, which only the holder of the lock touches:
the lock itself, ``.OUT.partial`` in which the result grows, and ``.OUT.replaced``, which is the
previous result while it is being deleted.
"""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_LOCK = ".napari-foe-lock"
#: The seconds to wait for another writer. One that has been told to stop is gone by then.
_PATIENCE = 2.0
#: The most bytes in a file's name.
_LONGEST = 255


def shortened(name: str, spare: int = 0) -> str:
    """Return `name`, or one with a hash for its middle if there is no room for `spare` more bytes."""
    if len(encoded := os.fsencode(name)) + spare <= _LONGEST:
        return name
    return f"{name[:24]}-{hashlib.sha256(encoded).hexdigest()[:16]}-{name[-24:]}"


def _hidden(path: Path, ending: str) -> Path:
    return path.with_name(f".{shortened(path.name, 1 + len(_LOCK))}{ending}")


class Destination:
    """The place of one output, while its lock is held. `claim` makes one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.partial = _hidden(path, ".partial")
        self._replaced = _hidden(path, ".replaced")
        self._occupant = _identity(path)
        #: Whether the next run can go on with `partial`, so that it outlives an interruption.
        self.resumable = self.partial.is_dir()

    def discard(self) -> None:
        """Delete the unfinished result."""
        remove(self.partial)

    def commit(self) -> None:
        """Give the finished result its name, unless something else has taken that meanwhile."""
        if _identity(self.path) not in (self._occupant, None):
            raise FileExistsError(
                f"{self.path} was made or changed by another program during the run, and is left "
                "alone. Choose another name."
            )
        if not self.partial.is_dir():
            with self.partial.open("r+b") as file:
                os.fsync(file.fileno())  # network drives report a full disk only now
        if os.path.lexists(self.path) and (self.partial.is_dir() or self.path.is_dir()):
            self.path.rename(self._replaced)
        try:
            self.partial.replace(self.path)
        except PermissionError:  # Windows does not replace a file that is open
            spare = self.path.with_name(shortened(f"new-{os.getpid()}-{self.path.name}"))
            self.partial.rename(spare)
            raise PermissionError(
                f"{self.path} is open in a program, so the result has been named {spare.name}."
            ) from None

    def tidy(self) -> None:
        """Delete what no run can use. A failure here must not hide why the run ended."""
        with suppress(OSError):
            remove(self._replaced)
        with suppress(OSError):
            if not self.resumable:
                self.discard()


@contextmanager
def claim(path: Path, patience: float = _PATIENCE) -> Iterator[Destination]:
    """Lock `path` against our other runs, in any process, and clear what a killed one has left."""
    path = Path(os.path.abspath(path))  # noqa: PTH100  (a link is replaced, and not its target)
    path.parent.mkdir(parents=True, exist_ok=True)
    lock_path = _hidden(path, _LOCK)
    lock = FileLock(lock_path, thread_local=False)  # a generator may be closed by another thread
    try:
        lock.acquire(timeout=patience)
    except Timeout:
        raise BlockingIOError(
            f"another run is writing {path}. Wait for it to end, or choose another name."
        ) from None
    try:
        destination = Destination(path)
        destination.tidy()
        try:
            yield destination
        finally:
            destination.tidy()
    finally:
        with suppress(OSError):  # filelock notices a lock file that has gone while it waited
            lock_path.unlink()
        lock.release()


def clear_leftovers(folder: Path) -> None:
    """Clear what killed runs have left in `folder`, except stores that can be resumed."""
    for lock_path in folder.glob(f".?*{_LOCK}"):
        with suppress(OSError), claim(folder / lock_path.name[1 : -len(_LOCK)], patience=0):
            pass


def remove(path: Path) -> None:
    """Delete a file, a link or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _identity(path: Path) -> tuple[int, int, int] | None:
    if not os.path.lexists(path):
        return None
    facts = path.lstat()
    return facts.st_ino, facts.st_size, facts.st_mtime_ns
