"""Plain, ImageJ and OME TIFF files."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from napari_foe.image import Image
from napari_foe.io.units import UNITS, calibration, named_axes, unit_named

_PROVENANCE_TAG = 65010
_OME_STEPS = {
    "X": "PhysicalSizeX",
    "Y": "PhysicalSizeY",
    "Z": "PhysicalSizeZ",
    "T": "TimeIncrement",
}
#: ImageJ's keys that describe the layout, which the writer works out again.
_LAYOUT = {"ImageJ", "images", "channels", "slices", "frames", "hyperstack"}
#: Above this many bytes, a file is mapped instead of read.
_IN_MEMORY = 1 << 28


def read(path: Path) -> Image:
    """Return the image in a TIFF file."""
    with tifffile.TiffFile(path) as file:
        if len(file.series) != 1:
            raise ValueError(
                f"it holds {len(file.series)} separate images, and one result cannot stand for them "
                "all. Save each as a file of its own."
            )
        series = file.series[0]
        page, photometric = series.keyframe, tifffile.PHOTOMETRIC
        if page.photometric == photometric.PALETTE and not (file.is_imagej or _is_ramp(page)):
            raise ValueError(
                "its pixels are indices into a colour palette, not intensities. Convert it to RGB."
            )
        if (
            file.is_imagej
            and (file.imagej_metadata or {}).get("images", 1) > series.size // page.size
        ):
            raise ValueError("it has fewer planes than its header says. It may have been cut off.")
        data = series.asarray(out="memmap" if series.nbytes > _IN_MEMORY else None)
        rgb = page.photometric in (photometric.RGB, photometric.YCBCR) and "S" in series.axes
        options = {"resolution": page.resolution, "resolutionunit": page.resolutionunit}
        if not min(page.resolution) > 0:
            options = {}
        if page.photometric == photometric.MINISWHITE:
            options["photometric"] = "miniswhite"
        if page.extrasamples:
            options["extrasamples"] = page.extrasamples
        scale, native = _page_scale(page), {"tiff": options}
        names: tuple[str, ...] = ()
        if series.kind == "ome":
            scale, names = _ome_metadata(file.ome_metadata or "")
            native["ome"] = {}
        elif file.is_imagej:
            native["imagej"] = metadata = dict(file.imagej_metadata or {})
            scale = _imagej_scale(page, metadata)
        return Image(
            data,
            series.axes,
            **calibration(series.axes, scale),
            channel_names=names,
            rgb=rgb,
            native=native,
        )


def _is_ramp(page: Any) -> bool:
    """Return whether a palette only tints intensities: none of its colours ever darkens."""
    return bool((np.diff(page.colormap.astype(int)) >= 0).all())


def _page_scale(page: Any, unit: str | None = None) -> dict[str, tuple[float, str | None]]:
    unit = unit or {2: "inch", 3: "centimeter"}.get(page.resolutionunit)
    if "XResolution" not in page.tags or not unit or not min(page.resolution) > 0:
        return {}
    return {axis: (1 / count, unit) for axis, count in zip("XY", page.resolution, strict=True)}


def _imagej_scale(page: Any, metadata: dict[str, Any]) -> dict[str, tuple[float, str | None]]:
    unit = unit_named(metadata.get("unit"))
    scale = _page_scale(page, unit) if unit else {}
    if "spacing" in metadata:
        scale["Z"] = metadata["spacing"], unit_named(metadata.get("zunit")) or unit
    if "finterval" in metadata:
        scale["T"] = metadata["finterval"], unit_named(metadata.get("tunit", "s"))
    return scale


def _ome_metadata(xml: str) -> tuple[dict[str, tuple[float, str | None]], tuple[str, ...]]:
    from xml.etree import ElementTree

    pixels = next(ElementTree.fromstring(xml).iterfind(".//{*}Pixels"))
    scale = {
        axis: (float(step), unit_named(pixels.get(f"{key}Unit", "s" if axis == "T" else "µm")))
        for axis, key in _OME_STEPS.items()
        if (step := pixels.get(key))
    }
    names = tuple(channel.get("Name", "") for channel in pixels.iterfind("{*}Channel"))
    return scale, names if any(names) else ()


def create(
    path: Path, like: Image, dtype: np.dtype[Any], record: dict[str, Any], ome: bool
) -> NDArray[Any]:
    """Make a TIFF file with the shape and metadata of `like`, and return its pixels to fill in."""
    axes, native = like.axes, like.native
    options = {"photometric": "rgb" if like.rgb else "minisblack", **native.get("tiff", {})}
    if "S" in axes:
        options["planarconfig"] = "contig" if axes[-1] == "S" else "separate"
    metadata: dict[str, Any] = {"axes": axes}
    imagej_holds = dtype.name in (("uint8",) if like.rgb else ("uint8", "uint16", "float32"))
    if "imagej" in native and imagej_holds and not ome:
        options["imagej"] = True
        metadata |= {key: value for key, value in native["imagej"].items() if key not in _LAYOUT}
    elif ome or ("tiff" not in native and any(like.units)) or native.keys() & {"ome", "imagej"}:
        options["ome"] = True
        metadata = _ome_fields(like)
    stamp = (_PROVENANCE_TAG, "s", 0, json.dumps(record), True)
    return tifffile.memmap(
        path, shape=like.data.shape, dtype=dtype, metadata=metadata, extratags=[stamp], **options
    )


def _ome_fields(picture: Image) -> dict[str, Any]:
    fields: dict[str, Any] = {"axes": named_axes(picture.axes)}
    for axis, step, unit in zip(picture.axes, picture.spacing, picture.units, strict=True):
        if axis in _OME_STEPS and unit in UNITS:
            fields |= {_OME_STEPS[axis]: step, f"{_OME_STEPS[axis]}Unit": UNITS[unit][0]}
    if picture.channel_names:
        fields["Channel"] = {"Name": list(picture.channel_names)}
    return fields


def provenance_of(path: Path) -> Any:
    """Return the record that `create` put in a file, or None."""
    with tifffile.TiffFile(path) as file:
        return json.loads(file.pages.first.tags.valueof(_PROVENANCE_TAG, "null"))
