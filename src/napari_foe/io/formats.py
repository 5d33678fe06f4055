"""The registry of file formats. To add one, list a module with a ``FORMAT`` in `FORMATS`."""

from importlib import import_module
from pathlib import Path

from napari_foe._utils.storage import Record
from napari_foe.io.contents import Format

#: Each suffix's module in this package, which is imported lazily.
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
    """Return the format suffix of `path`, or None. Any group or array in a store is ".zarr"."""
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
    """Return a file's provenance, or None if we did not write the file or cannot read it."""
    try:
        return format_of(path).record_of(path)
    except Exception:  # each library has errors of its own for a broken file
        return None


def is_result(record: Record | None) -> bool:
    """Return whether a record is a result's. Raw layers that we saved have one too."""
    return record is not None and {"version", "method"} <= record.keys()
