"""Detecting truncated and corrupt files, and the trailing zeros of an interrupted copy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_foe.image import Image

_READ_BYTES = 1 << 16


class DamageError(ValueError):
    """A file is truncated or corrupt."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"it is damaged or incomplete: {cause}.")


@contextmanager
def decoding(what: str, *passed: type[Exception]) -> Iterator[None]:
    """Re-raise a library's errors as damage to `what`, except those of exactly a `passed` type."""
    try:
        yield
    except (DamageError, ImportError, MemoryError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # each library has errors of its own for a broken file
        if type(error) in passed:
            raise
        cause = str(error).rstrip(".") or type(error).__name__
        raise DamageError(f"{what} cannot be read ({cause})") from error


def trailing_zeros_offset(path: Path | str) -> int:
    """Return the offset of a file's trailing zeros, which an interrupted copy leaves."""
    with Path(path).open("rb") as file:
        for start in reversed(range(0, file.seek(0, 2), _READ_BYTES)):
            file.seek(start)
            if stripped := file.read(_READ_BYTES).rstrip(b"\0"):
                return start + len(stripped)
    return 0


def trailing_zeros_note(path: Path, last: Image) -> list[str]:
    """Return a note if a file's trailing zeros fill whole planes of its `last` image."""
    plane = last.data.dtype.itemsize * (last.channels if last.rgb else 1)
    plane *= last.shape[-1 - last.axes.endswith("S")] * last.shape[-2 - last.axes.endswith("S")]
    count = (path.stat().st_size - trailing_zeros_offset(path)) // plane
    note = (
        f"The last {count} plane(s) of {path.name} hold only zeros, as after an interrupted copy."
    )
    return [note] if count else []
