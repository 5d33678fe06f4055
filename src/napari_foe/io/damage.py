"""Files that hold less than they declare: the error, and the trace of an interrupted copy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_foe.image import Image

_BLOCK = 1 << 16


class DamageError(ValueError):
    """A file holds less than it declares, or something else."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"it is damaged or incomplete: {cause}.")


@contextmanager
def decoding(what: str, *passed: type[Exception]) -> Iterator[None]:
    """Report a library's errors as damage to `what`. Those of just the `passed` types stay."""
    try:
        yield
    except (DamageError, ImportError, MemoryError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # each library has errors of its own for a broken file
        if type(error) in passed:
            raise
        cause = str(error).rstrip(".") or type(error).__name__
        raise DamageError(f"{what} cannot be read ({cause})") from error


def zeros_from(path: Path | str) -> int:
    """Return the offset from which a file holds only zeros, as it does after an interrupted copy."""
    with Path(path).open("rb") as file:
        for start in reversed(range(0, file.seek(0, 2), _BLOCK)):
            file.seek(start)
            if held := file.read(_BLOCK).rstrip(b"\0"):
                return start + len(held)
    return 0


def blank_end(path: Path, last: Image) -> list[str]:
    """Return a note if a file ends in whole planes of zeros, of the size of its `last` image's."""
    plane = last.data.dtype.itemsize * (last.channels if last.rgb else 1)
    plane *= last.shape[-1 - last.axes.endswith("S")] * last.shape[-2 - last.axes.endswith("S")]
    count = (path.stat().st_size - zeros_from(path)) // plane
    note = (
        f"The last {count} plane(s) of {path.name} hold only zeros, as after an interrupted copy."
    )
    return [note] if count else []
