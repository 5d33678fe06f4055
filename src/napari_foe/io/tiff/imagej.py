"""ImageJ hyperstack metadata, read and written as ImageJ itself interprets it."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import RESUNIT, TiffPage

from napari_foe.image import Image
from napari_foe.io.contents import Calibration, calibration_of, named_axes
from napari_foe.io.tiff import tags
from napari_foe.io.units import UNITS, unit_named

ORDER = "TZCYXS"
#: The keys that describe the hyperstack's layout, which tifffile writes itself.
_LAYOUT_KEYS = {"ImageJ", "images", "channels", "slices", "frames", "hyperstack", "order"}


def description(metadata: dict[str, Any]) -> dict[str, Any]:
    """Return tifffile's `metadata` with ImageJ's escapes, such as ``\\u00B5``, decoded."""

    def unescaped(text: str) -> str:
        return re.sub(r"\\u([0-9A-Fa-f]{4})", lambda code: chr(int(code[1], 16)), text)

    return {
        key: unescaped(value) if isinstance(value, str) and key.islower() else value
        for key, value in metadata.items()
    }


def calibration(page: TiffPage, metadata: dict[str, Any]) -> dict[str, Calibration]:
    """Return the calibration of each axis."""
    unit, steps = metadata.get("unit"), {"Z": metadata.get("spacing") or 1.0}
    if (resolution := tags.resolution(page)) and (unit or page.resolutionunit == RESUNIT.NONE):
        # Micro-Manager stores pixels per centimetre, and `unit` is only for display.
        length = 1e4 if page.resolutionunit == RESUNIT.CENTIMETER and unit == "um" else 1
        steps |= {"X": length / resolution[0], "Y": length / resolution[1]}
    found = {}
    for axis in "XYZ":
        step, name = abs(float(steps.get(axis, 1.0))), metadata.get(f"{axis.lower()}unit", unit)
        origin = 0.0 - metadata.get(f"{axis.lower()}origin", 0) * step
        found[axis] = Calibration(step, unit_named(name), origin)
    if interval := metadata.get("finterval"):
        found["T"] = Calibration(float(interval), unit_named(metadata.get("tunit", "s")))
    return found


def channel_names(metadata: dict[str, Any], shape: Sequence[int], axes: str) -> list[str]:
    """Return Micro-Manager's names, or else the slice labels if they vary only by channel."""
    with suppress(ValueError, LookupError, TypeError):
        return [str(name) for name in json.loads(metadata["Info"])["ChNames"]]
    labels = _labels(metadata, shape, axes)
    if labels is None or "C" not in axes:
        return []
    labels = np.moveaxis(labels, axes.index("C"), 0).reshape(shape[axes.index("C")], -1)
    return list(labels[:, 0]) if (labels == labels[:, :1]).all() else []


def colours(metadata: dict[str, Any]) -> tuple[str, ...] | None:
    """Return the brightest colour of each channel's lookup table."""
    tables = metadata.get("LUTs")
    tables = tables if isinstance(tables, list) else []
    return tuple(bytes(table[:, -1]).hex().upper() for table in tables) or None


def _labels(metadata: dict[str, Any], shape: Sequence[int], axes: str) -> NDArray[Any] | None:
    """Return the slice labels, shaped to broadcast against the image."""
    planes = [1 if axis in "YXS" else side for axis, side in zip(axes, shape, strict=True)]
    labels = np.array(metadata.get("Labels", ()), object)
    return labels.reshape(planes) if labels.size == math.prod(planes) else None


def holds(image: Image, dtype: np.dtype[Any]) -> bool:
    """Return whether an ImageJ hyperstack can hold a result."""
    axes = named_axes(image.axes)
    if image.rgb:
        fits = dtype.name == "uint8" and image.shape[axes.index("S")] == 3
    else:
        fits = dtype.name in ("uint8", "uint16", "int16", "float32")
    return fits and set(axes) <= set(ORDER) and not image.native.get("levels")


def options(image: Image, dtype: np.dtype[Any], order: Sequence[int]) -> dict[str, Any]:
    """Return tifffile's arguments for writing `image` as a hyperstack, with its axes in `order`."""
    axes, source = named_axes(image.axes), image.native.get("imagej", {})
    fields = {key: value for key, value in source.items() if key not in _LAYOUT_KEYS}
    along, rewrite = calibration_of(image, axes), image.recalibrated or not source
    if image.recalibrated:
        fields = {key: value for key, value in fields.items() if key not in ("yunit", "zunit")}
    for axis in set(axes) & set("XYZT"):
        step, unit, origin = along[axis]
        key, symbol = axis.lower(), UNITS[unit].symbol if unit in UNITS else None
        if rewrite and (axis == "X" or (axis != "T" and unit != along["X"].unit)):
            fields["unit" if axis == "X" else f"{key}unit"] = symbol or "pixel"
        if axis == "T" and not source and (unit or step != 1):
            fields |= {"finterval": step, "tunit": symbol or "frame"}
        if axis == "Z" and (unit or step != 1):
            fields["spacing"] = abs(step)
        if axis != "T" and origin and rewrite:
            fields[f"{key}origin"] = -origin / abs(step)
    fields |= _channel_fields(image, axes, order)
    arguments: dict[str, Any] = {
        "resolution": (1 / abs(along["X"].spacing), 1 / abs(along["Y"].spacing)),
        "resolutionunit": RESUNIT.NONE,
        "metadata": _escaped(fields) | {"axes": "".join(axes[index] for index in order)},
    }
    if (table := image.native.get("lut")) is not None and dtype.name != "int16":
        arguments["colormap"] = table.astype(np.uint16) << 8
    return arguments


def _channel_fields(image: Image, axes: str, order: Sequence[int]) -> dict[str, Any]:
    source, fields = image.native.get("imagej", {}), dict[str, Any]()
    labels = _labels(source, image.shape, axes)
    if labels is None and image.channel_names and "C" in axes:
        planes = [1 if a in "YXS" else side for a, side in zip(axes, image.shape, strict=True)]
        names = np.array(image.channel_names, object)
        labels = np.broadcast_to(names.reshape([-1 if a == "C" else 1 for a in axes]), planes)
    if labels is not None:
        fields["Labels"] = labels.transpose(order).ravel().tolist()
    if "C" in axes and "LUTs" not in source and image.native.get("colours"):
        tops = [np.frombuffer(bytes.fromhex(colour), "u1") for colour in image.native["colours"]]
        if len(tops) == image.shape[axes.index("C")]:
            fields["LUTs"] = [
                np.outer(top, np.arange(256) / 255).round().astype("u1") for top in tops
            ]
            fields["mode"] = source.get("mode", "composite")
    return fields


def _escaped(fields: dict[str, Any]) -> dict[str, Any]:
    """Escape non-ASCII text for the ImageDescription. Capitalised keys go to IJMetadata instead."""

    def escaped(text: str) -> str:
        return re.sub(r"[^\x00-\x7f]", lambda letter: f"\\u{ord(letter[0]):04X}", text)

    return {
        key: escaped(value) if isinstance(value, str) and key.islower() else value
        for key, value in fields.items()
    }
