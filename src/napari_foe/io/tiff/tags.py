"""TIFF tags: those that are copied to a result, the resolution, and our provenance."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import PIL.Image
import tifffile
from tifffile import RESUNIT, TiffPage

from napari_foe._utils.storage import Record
from napari_foe.image import Image
from napari_foe.io.contents import Calibration
from napari_foe.io.units import converted

#: A tag as tifffile writes it: code, type, count, value, and whether only the first page has it.
Tag = tuple[int, int | str, int, Any, bool]

_PROVENANCE, _ORIENTATION, _ICC = 65010, 274, 34675
#: The tags that EXIF shares with TIFF: maker, model, date, artist and copyright.
_TEXTS = (271, 272, 306, 315, 33432)
#: Tags that describe how the pixels are stored, or that hold file offsets.
_NOT_COPIED = {
    *tifffile.TIFF.TAG_FILTERED,
    *(254, 255, 280, 281, 288, 289, 292, 293, 297, 320, 340, 341, 347, 32995, 32996),
    *range(512, 533),  # JPEG
    *(270, 282, 283, 296, 305, _ORIENTATION, _ICC, _PROVENANCE),  # these are written anew
    *(33445, 33471, 33560, *range(33628, 33632), 34361, 34362, 34412, 43314, 50674),  # vendors'
    *(34377, 37724),  # Photoshop's thumbnail and layers, which hold the noisy picture
    *(50838, 50839, 51123, *range(65420, 65460)),  # ImageJ, Micro-Manager and Hamamatsu
}
#: The dpi values that programs write by default, which are not a calibration.
_DEFAULT_DPIS = {1, 3, 72, 75, 96, 100, 120, 144, 150, 180, 200, 240, 254, 300, 350, 600}
_UNITS: dict[int, str] = {RESUNIT.INCH: "inch", RESUNIT.CENTIMETER: "centimeter"}


def resolution(page: TiffPage) -> tuple[float, float] | None:
    """Return the pixels per unit along X and Y, if the page has them."""
    return page.resolution if "XResolution" in page.tags and min(page.resolution) > 0 else None


def _dpi(page: TiffPage) -> tuple[float, float] | None:
    if not (per_unit := resolution(page)) or page.resolutionunit not in _UNITS:
        return None
    factor = 2.54 if page.resolutionunit == RESUNIT.CENTIMETER else 1
    return per_unit[0] * factor, per_unit[1] * factor


def calibration(page: TiffPage) -> dict[str, Calibration]:
    """Return the pixel size of a plain TIFF. A common screen or print dpi is ignored."""
    if not (dpi := _dpi(page)) or round(dpi[0]) in _DEFAULT_DPIS:
        return {}
    pairs = zip("XY", page.resolution, strict=True)
    return {axis: Calibration(1 / count, _UNITS[page.resolutionunit]) for axis, count in pairs}


def can_store_calibration(image: Image) -> bool:
    """Return whether the resolution tags alone can store the calibration of `image`."""
    return all(
        (step, unit, origin) == Calibration()
        or (axis in "YX" and unit in _UNITS.values() and not origin)
        for axis, step, unit, origin in zip(
            image.axes, image.spacing, image.units, image.origin, strict=True
        )
    )


def native(page: TiffPage) -> dict[str, Any]:
    """Return the metadata that a result inherits from the first page of its source."""
    own: dict[str, Any] = {
        "byteorder": page.parent.byteorder,
        "tags": [tag.astuple() for tag in page.tags if tag.code not in _NOT_COPIED],
        "resolution": resolution(page) and (page.resolution, page.resolutionunit),
    }
    if not (page.is_ome or page.is_imagej):
        texts = (page.description, page.description1)
        own["description"] = "\n".join(t for t in texts if t and t != page.shaped_description)
    return {
        "tiff": own,
        "provenance": _record(page),
        "icc": page.iccprofile,
        "orientation": page.tags.valueof(_ORIENTATION),
        "dpi": None if page.is_imagej else _dpi(page),
    }


def options(image: Image, record: Record) -> dict[str, Any]:
    """Return tifffile's arguments for writing the tags of `image` and its provenance."""
    own = image.native.get("tiff", {})
    tags: list[Tag] = [*own.get("tags", ()), (_PROVENANCE, "s", 0, json.dumps(record), True)]
    if orientation := image.native.get("orientation"):
        tags.append((_ORIENTATION, "H", 1, int(orientation), False))
    if block := image.native.get("exif"):
        (exif := PIL.Image.Exif()).load(block)
        tags += [(code, "s", 0, str(exif[code]).encode(), True) for code in _TEXTS if code in exif]
    arguments = {"extratags": tags, "iccprofile": image.native.get("icc"), "software": "napari-foe"}
    along = (image.axes.index(axis) for axis in "XY")
    sizes = [converted(abs(image.spacing[at]), image.units[at], "centimeter") for at in along]
    if own.get("resolution") and "imagej" not in image.native and "ome" not in image.native:
        arguments["resolution"], arguments["resolutionunit"] = own["resolution"]
    elif all(size and 1e-9 < size < 1e9 for size in sizes):  # the range of a RATIONAL
        arguments["resolution"] = [1 / size for size in sizes if size]
        arguments["resolutionunit"] = RESUNIT.CENTIMETER
    elif dpi := image.native.get("dpi"):
        arguments["resolution"], arguments["resolutionunit"] = dpi, RESUNIT.INCH
    return arguments


def rewrite_records(path: Path, records: Sequence[Record]) -> None:
    """Replace the provenance of each image in a file that we have written."""
    with tifffile.TiffFile(path, mode="r+") as file:
        pages = (page.aspage() for page in file.pages)
        stamped = (page.tags[_PROVENANCE] for page in pages if _PROVENANCE in page.tags)
        for record, tag in zip(records, stamped, strict=False):
            tag.overwrite(json.dumps(record))


def record_of(path: Path) -> Record | None:
    """Return the provenance in a file, or None."""
    with tifffile.TiffFile(path) as file:
        return _record(file.pages.first)


def _record(page: TiffPage) -> Record | None:
    with suppress(ValueError, TypeError):  # another program may use the same private tag
        if isinstance(record := json.loads(page.tags.valueof(_PROVENANCE)), dict):
            return record
    return None
