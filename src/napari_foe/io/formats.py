"""The file formats, by suffix. A new one is a module with a ``FORMAT``, and a line in the table."""

from importlib import import_module
from pathlib import Path

from napari_foe._utils.storage import Record
from napari_foe.io.contents import Format

#: The modules in this package. They are imported when a file needs them.
FORMATS = {
    ".tif": "tiff",
    ".tiff": "tiff",
    **dict.fromkeys((".btf", ".tf2", ".tf8"), "tiff"),
    ".zarr": "ome_zarr",
    ".png": "pictures.png",
    ".pgm": "pictures.pgm",
    ".jpg": "pictures.jpeg",
    ".jpeg": "pictures.jpeg",
    ".nd2": "vendors.nikon",
    ".czi": "vendors.zeiss",
    ".lsm": "vendors.lsm",
    ".lif": "vendors.leica",
    **dict.fromkeys((".dv", ".r3d"), "vendors.deltavision"),
    **dict.fromkeys((".mrc", ".map", ".rec"), "vendors.electron"),
}


def suffix_of(path: Path) -> str | None:
    """Return the suffix of the format of `path`, or None. A part of a Zarr store is a store too."""
    if any((path / name).is_file() for name in (".zgroup", ".zarray", "zarr.json")):
        return ".zarr"
    return path.suffix.lower() if path.suffix.lower() in FORMATS else None


def format_of(path: Path) -> Format:
    """Return the format of `path`."""
    if path.name.lower().endswith(".companion.ome"):
        raise ValueError(f"{path.name} holds metadata but no pixels. Name a TIFF file beside it.")
    if (suffix := suffix_of(path)) is None:
        raise ValueError(f"{path.name} must end in one of {', '.join(FORMATS)}.")
    found: Format = import_module(f"{__package__}.{FORMATS[suffix]}").FORMAT
    return found


def record_in(path: Path) -> Record | None:
    """Return what we recorded in a file, or None if it is not ours, or cannot be read."""
    try:
        return format_of(path).record_of(path)
    except Exception:  # each library has errors of its own for a broken file
        return None


def is_result(record: Record | None) -> bool:
    """Return whether a record is a result's. Raw layers that we saved have one too."""
    return record is not None and {"version", "method"} <= record.keys()
