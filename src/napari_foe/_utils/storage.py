"""Atomic writing of files, and the versioned JSON that holds models and settings."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]
#: Provenance, or any other JSON object.
Record = dict[str, Any]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a hidden path beside `path`, and move its file to `path` if the block succeeds."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_record(path: PathLike, kind: str, version: int, fields: dict[str, Any]) -> None:
    """Write `fields` as JSON, marked with their `kind` and `version`, a field to a line."""
    record = {"format": f"napari-foe {kind}", "version": version, **fields}
    lines = (f" {json.dumps(name)}: {json.dumps(value)}" for name, value in record.items())
    with replacing(path) as partial:
        partial.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def read_record(path: PathLike, kind: str, version: int) -> dict[str, Any]:
    """Return the fields of a file of this `kind`, and of this `version` or an earlier one."""
    try:
        record = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a whole {kind} file: {error}.") from None
    if not isinstance(record, dict) or record.pop("format", None) != f"napari-foe {kind}":
        raise ValueError(f'{path} is not a {kind} file: it lacks "format": "napari-foe {kind}".')
    if not isinstance(found := record.pop("version", None), int | float) or found < 1:
        raise ValueError(
            f'In {path}, "version" must be a whole number without quotes, not {found!r}.'
        )
    if found not in range(1, version + 1):
        raise ValueError(
            f"{path} has format version {found!r}, and this release reads up to version {version}. "
            "Upgrade napari-foe."
        )
    return record


def is_os_metadata(path: Path) -> bool:
    """Return whether this is a metadata file of macOS's or Windows's file browser."""
    return path.name in (".DS_Store", "Thumbs.db") or path.name.startswith("._")


def files_in(path: Path) -> Iterator[Path]:
    """Yield `path` if it is a file, and otherwise every file below it, in a fixed order."""
    if not path.is_dir():
        yield path
        return
    for entry in sorted(path.iterdir()):
        if not is_os_metadata(entry):
            yield from files_in(entry)
