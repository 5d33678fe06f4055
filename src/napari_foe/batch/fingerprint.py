"""A digest of an input's content, by which a result is known to belong to it."""

import hashlib
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_foe._utils.storage import files_in

_PIECE = 1 << 24


@dataclass(frozen=True)
class Fingerprint:
    """The state of an input's files at one moment."""

    #: The SHA-256 of every file's name and content.
    sha256: str
    #: Each file's size and time of change. These betray an edit even if it has been undone.
    stamps: tuple[tuple[int, int], ...]


def fingerprint(paths: Sequence[Path], share: float) -> Generator[float, None, Fingerprint]:
    """Read all of `paths`, which are files or stores. Yield `share` often, as a chance to stop."""
    digest, stamps = hashlib.sha256(), []
    for top in paths:
        for path in files_in(top):
            facts = path.stat()
            stamps.append((facts.st_size, facts.st_mtime_ns))
            digest.update(f"{path.relative_to(top).as_posix()!a} {facts.st_size}\n".encode())
            with path.open("rb") as file:
                while piece := file.read(_PIECE):
                    digest.update(piece)
                    yield share
    return Fingerprint(digest.hexdigest(), tuple(stamps))
