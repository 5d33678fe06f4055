"""Reading the images in a TIFF file or a multi-file set."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import TiffFile, TiffPageSeries

from napari_foe.image import Image
from napari_foe.io import ome_xml
from napari_foe.io.contents import Calibration, Contents, image_of, squeezed
from napari_foe.io.damage import DamageError, decoding, trailing_zeros_note
from napari_foe.io.lazy import sliceable
from napari_foe.io.tiff import imagej, scanimage, tags
from napari_foe.io.tiff.damage import check_complete
from napari_foe.io.tiff.photometry import as_shown
from napari_foe.io.tiff.planes import ScatteredPlanes
from napari_foe.io.tiff.sets import files_of, open_set
from napari_foe.io.units import converted

#: Above this many bytes, an image is not read into memory.
_IN_MEMORY = 1 << 28
#: tifffile's letters for stage positions, by the kind of file.
_POSITIONS = {"mmstack": "R", "ndtiff": "R"}


def read(path: Path) -> Contents:
    """Return the images in a TIFF file and in the other files of its set."""
    with decoding("its headers", ValueError, OSError), open_set(path) as file:
        check_complete(file)
        wanted = [each for each in file.series if not each.keyframe.is_reduced] or file.series
        described = ome_xml.described(file.ome_metadata) if file.is_ome else []
        small = sum(series.nbytes for series in wanted) <= _IN_MEMORY
        images = []
        for index, series in enumerate(file.series):
            if any(series is each for each in wanted):
                ome = described[index] if described and series.kind == "ome" else None
                images += _images(file, series, pixels_of(series, small), ome)
    blank = (trailing_zeros_note(each, images[-1]) for each in files_of(path) if each.exists())
    return Contents.of(images, [note for notes in blank for note in notes])


def has_metadata(path: Path) -> bool:
    """Return whether a TIFF has ImageJ, OME, Micro-Manager or ScanImage metadata."""
    with suppress(Exception), TiffFile(path, is_scanimage=False) as file:  # broken, or no TIFF
        first = file.pages.first
        return (
            first.is_imagej
            or first.is_ome
            or first.is_micromanager
            or scanimage.is_scanimage(first)
        )
    return False


def pixels_of(series: TiffPageSeries, small: bool | None = None) -> Any:
    """Return an array in memory, a memory map, a lazy array, or a memory map of a decoded copy."""
    small = series.nbytes <= _IN_MEMORY if small is None else small
    mapped = series.dataoffset is not None and series.keyframe.is_memmappable
    if not (small or mapped or _position_axes(series)) and ScatteredPlanes.can_read(series):
        return ScatteredPlanes(series)
    if not (small or mapped) and shutil.disk_usage(tempfile.gettempdir()).free < series.nbytes:
        raise OSError(
            f"unpacking it needs {series.nbytes / 1e9:.1f} GB in {tempfile.gettempdir()}. "
            "Set TMPDIR to a folder with more room."
        )
    with decoding("its pixels", OSError):
        data = series.asarray(out=None if small else "memmap")
    if data.shape != series.shape:
        raise DamageError(f"it declares the shape {series.shape}, and holds {data.shape}")
    return data


def _images(
    file: TiffFile, series: TiffPageSeries, data: NDArray[Any], ome: ome_xml.Described | None
) -> list[Image]:
    """Return the image in a series, or one for each of its stage positions."""
    page, axes = series.keyframe, series.axes.replace("I", "Q")
    native, calibration = tags.native(page), tags.calibration(page)
    names: list[str] = []
    if series.kind == "shaped":
        native["tiff"]["shaped"] = (file.shaped_metadata or ())[file.series.index(series)]
    if file.is_imagej:
        native["imagej"] = metadata = imagej.description(file.imagej_metadata or {})
        own = imagej.calibration(page, metadata)
        if calibration and not metadata.get("unit"):  # Bio-Formats has the size only in the tags
            metadata["unit"] = "um"
            for axis, (step, unit, _) in calibration.items():
                own[axis] = Calibration(converted(step, unit, "micrometer") or 1.0, "micrometer")
        calibration = own
        names = imagej.channel_names(metadata, data.shape, axes)
    if file.is_micromanager:
        summary = (file.micromanager_metadata or {}).get("Summary", {})
        calibration = _merged(calibration, _micro_manager_calibration(summary))
        names = summary.get("ChNames", names)
    data, shown_axes, shown = as_shown(series, data, axes)
    native |= shown | {"name": series.name if series.kind == "shaped" else None}
    native["colours"] = imagej.colours(native.get("imagej", {})) or native.get("colours")
    if ome:
        calibration, names = _merged(ome.calibration, calibration), ome.names or names
        native |= ome.native(axes)
    if series.kind in ("generic", "uniform") and data.ndim == 3 and scanimage.is_scanimage(page):
        data, shown_axes, steps = scanimage.arranged(page, sliceable(data))
        data, shown_axes = squeezed(data, shown_axes)
        calibration |= steps
    if series.levels[1:]:
        native["levels"] = [_level_shape(level, data, shown_axes) for level in series.levels[1:]]
    position_axes = _position_axes(series)
    axes = "".join(axis for at, axis in enumerate(shown_axes) if at not in position_axes)
    parts = [data]
    if position_axes:
        data = np.moveaxis(data, position_axes, range(len(position_axes)))
        parts = [data[position] for position in np.ndindex(data.shape[: len(position_axes)])]
    return [image_of(part, axes, calibration, names, "S" in axes, native) for part in parts]


def _position_axes(series: TiffPageSeries) -> list[int]:
    return [at for at, axis in enumerate(series.axes) if axis in _POSITIONS.get(series.kind, "")]


def _level_shape(level: TiffPageSeries, data: NDArray[Any], axes: str) -> tuple[int, ...]:
    plane = {"Y": level.keyframe.imagelength, "X": level.keyframe.imagewidth}
    return tuple(plane.get(axis, side) for axis, side in zip(axes, data.shape, strict=True))


def _merged(
    first: dict[str, Calibration], second: dict[str, Calibration]
) -> dict[str, Calibration]:
    """Return `first`, with `second` for the axes that it leaves uncalibrated."""
    return second | {
        a: each for a, each in first.items() if each[:2] != (1, None) or a not in second
    }


def _micro_manager_calibration(summary: dict[str, Any]) -> dict[str, Calibration]:
    keys = {
        "X": ("PixelSize_um", "micrometer"),
        "Y": ("PixelSize_um", "micrometer"),
        "Z": ("z-step_um", "micrometer"),
        "T": ("Interval_ms", "millisecond"),
    }
    steps = {axis: (abs(float(summary.get(key) or 0)), unit) for axis, (key, unit) in keys.items()}
    return {axis: Calibration(*step) for axis, step in steps.items() if step[0]}
