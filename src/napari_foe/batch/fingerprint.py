"""A hash of an input's content, which ties a result to that input."""

import hashlib
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_foe._utils.storage import files_in

_READ_BYTES = 1 << 24


@dataclass(frozen=True)
class Fingerprint:
    """The state of an input's files at one moment."""

    #: The SHA-256 of every file's name and content.
    sha256: str
    #: Each file's size and mtime. These reveal an edit even if it has been undone.
    stamps: tuple[tuple[int, int], ...]


def fingerprint(paths: Sequence[Path], share: float) -> Generator[float, None, Fingerprint]:
    """Hash the files or stores at `paths`. Yield `share` after each read, to allow cancelling."""
    digest, stamps = hashlib.sha256(), []
    for root in paths:
        for path in files_in(root):
            stat = path.stat()
            stamps.append((stat.st_size, stat.st_mtime_ns))
            digest.update(f"{path.relative_to(root).as_posix()!a} {stat.st_size}\n".encode())
            with path.open("rb") as file:
                while buffer := file.read(_READ_BYTES):
                    digest.update(buffer)
                    yield share
    return Fingerprint(digest.hexdigest(), tuple(stamps))
