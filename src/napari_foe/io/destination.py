"""Locking an output path, and committing a result to it by an atomic rename.

Beside ``OUT`` there may be three hidden names, which only the holder of the lock touches:
the lock file, ``.OUT.partial``, to which the result is written, and ``.OUT.replaced``, the
previous result while it is being deleted.
"""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_LOCK_SUFFIX = ".napari-foe-lock"
#: Long enough for a cancelled writer to release its lock.
_LOCK_TIMEOUT_SECONDS = 2.0
_MAX_NAME_BYTES = 255


def shortened(name: str, spare: int = 0) -> str:
    """Return `name`, with its middle hashed if `spare` more bytes would exceed the name limit."""
    if len(encoded := os.fsencode(name)) + spare <= _MAX_NAME_BYTES:
        return name
    return f"{name[:24]}-{hashlib.sha256(encoded).hexdigest()[:16]}-{name[-24:]}"


def _hidden(path: Path, suffix: str) -> Path:
    return path.with_name(f".{shortened(path.name, 1 + len(_LOCK_SUFFIX))}{suffix}")


class Destination:
    """An output path whose lock is held. Use `claim` to get one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.partial = _hidden(path, ".partial")
        self._replaced = _hidden(path, ".replaced")
        self._initial_stat = _stat_key(path)
        #: Whether the next run can resume `partial`, which is then kept after an interruption.
        self.resumable = self.partial.is_dir()

    def discard(self) -> None:
        """Delete the unfinished result."""
        remove(self.partial)

    def commit(self) -> None:
        """Rename `partial` to `path`, unless another program has written to `path` meanwhile."""
        if _stat_key(self.path) not in (self._initial_stat, None):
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
            fallback = self.path.with_name(shortened(f"new-{os.getpid()}-{self.path.name}"))
            self.partial.rename(fallback)
            raise PermissionError(
                f"{self.path} is open in a program, so the result has been named {fallback.name}."
            ) from None

    def tidy(self) -> None:
        """Delete what cannot be resumed. Errors are suppressed so that they mask no earlier one."""
        with suppress(OSError):
            remove(self._replaced)
        with suppress(OSError):
            if not self.resumable:
                self.discard()


@contextmanager
def claim(path: Path, patience: float = _LOCK_TIMEOUT_SECONDS) -> Iterator[Destination]:
    """Lock `path` against our other runs, in any process, and clean up after a killed one."""
    path = Path(os.path.abspath(path))  # noqa: PTH100  (a link is replaced, and not its target)
    path.parent.mkdir(parents=True, exist_ok=True)
    lock_path = _hidden(path, _LOCK_SUFFIX)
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
        with suppress(OSError):  # filelock copes with a lock file that is deleted while it waits
            lock_path.unlink()
        lock.release()


def clear_leftovers(folder: Path) -> None:
    """Clear what killed runs have left in `folder`, except stores that can be resumed."""
    for lock_path in folder.glob(f".?*{_LOCK_SUFFIX}"):
        with suppress(OSError), claim(folder / lock_path.name[1 : -len(_LOCK_SUFFIX)], patience=0):
            pass


def remove(path: Path) -> None:
    """Delete a file, a link or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _stat_key(path: Path) -> tuple[int, int, int] | None:
    if not os.path.lexists(path):
        return None
    stat = path.lstat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns
