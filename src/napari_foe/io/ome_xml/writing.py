"""The OME-XML of a result.

A result inherits its source's document, edited in place, so that it keeps the elements that we
do not understand, and those that a strict parser would reject.
"""

import math
import uuid
from collections.abc import Iterator, Sequence
from typing import Any
from xml.dom import minidom

import numpy as np
import tifffile

from napari_foe.io.contents import calibration_of, named_axes
from napari_foe.io.ome_xml.reading import AXES
from napari_foe.io.output import Output
from napari_foe.io.units import LENGTHS, TIMES

_PIXEL_TYPES = ("int8", "int16", "int32", "uint8", "uint16", "uint32", "float32", "float64")
_STORAGE_TAGS = ("TiffData", "BinData", "MetadataOnly")


def holds(output: Output) -> bool:
    """Return whether the OME data model supports a result's dtype and all its axes."""
    axes = named_axes(output.image.axes)
    fitting = len(set(axes) & set("TZCYXSAPRHE")) == len(axes)
    return fitting and output.dtype.name in _PIXEL_TYPES


def for_tiff(outputs: Sequence[Output], orders: Sequence[Sequence[int]], byteorder: str) -> bytes:
    """Return the XML of a TIFF file whose images have their axes in these `orders`."""
    document, images = _document(outputs, orders)
    for image in images:
        _child(image, "Pixels").setAttribute("BigEndian", str(byteorder == ">").lower())
    return document.toxml(encoding="UTF-8")


def for_zarr(outputs: Sequence[Output]) -> bytes:
    """Return the XML that goes beside the images of a Zarr store."""
    roles = [output.image.axes for output in outputs]
    orders = [sorted(range(len(axes)), key=lambda at: "YXS".find(axes[at])) for axes in roles]
    document, images = _document(outputs, orders)
    for image in images:
        pixels = _child(image, "Pixels")
        stored = _child(pixels, "TiffData")
        pixels.replaceChild(document.createElement(_prefixed(stored, "MetadataOnly")), stored)
    return document.toxml(encoding="UTF-8")


def _document(
    outputs: Sequence[Output], orders: Sequence[Sequence[int]]
) -> tuple[minidom.Document, list[minidom.Element]]:
    """Return the source's document updated, or else a new one, and its Image elements."""
    builder = tifffile.OmeXml(Creator="napari-foe", UUID=str(uuid.uuid4()))
    for output, order in zip(outputs, orders, strict=True):
        _add_image(builder, output, order)
    fresh = minidom.parseString(builder.tostring())
    new_images = list(_children(fresh.documentElement, "Image"))
    sources = [output.image.native.get("ome", {}) for output in outputs]
    if not all(sources):
        return fresh, new_images
    document = minidom.parseString(sources[0]["xml"])
    root = document.documentElement
    assert root is not None
    root.setAttribute("UUID", f"urn:uuid:{uuid.uuid4()}")
    old_images = list(_children(root, "Image"))
    images = [old_images[source["index"]] for source in sources]
    for thumbnail in (each for each in old_images if each not in images):
        root.removeChild(thumbnail)
    for output, order, source, old, new in zip(
        outputs, orders, sources, images, new_images, strict=True
    ):
        same_axes = source["axes"] == "".join(output.image.axes[axis] for axis in order)
        if not same_axes and "ModuloAlong" in source["xml"] + "".join(builder.annotations):
            return fresh, new_images  # the source's Modulo annotations would be wrong
        for axis in "XYZ" if output.image.recalibrated else "":
            _child(old, "Pixels").setAttribute(AXES[axis][0], "0")  # so that `_update` rewrites it
        _update(document, _child(old, "Pixels"), _child(new, "Pixels"), same_axes)
    return document, images


def _add_image(builder: tifffile.OmeXml, output: Output, order: Sequence[int]) -> None:
    image = output.image
    if not holds(output):
        raise ValueError(
            f"OME's model cannot hold {output.dtype.name} with the axes {image.axes}. Choose "
            "another type or format."
        )
    letters = named_axes(image.axes)
    axes, shape = "".join(letters[at] for at in order), [image.shape[at] for at in order]
    along, depth = calibration_of(image, letters), axes.index("Y")
    indices = (
        dict(zip(axes, np.indices(shape[:depth]).reshape(depth, -1), strict=False)) if depth else {}
    )
    count = math.prod(shape[:depth])
    fields: dict[str, Any] = {"Name": image.native.get("name"), "Plane": {}}
    for axis in set(axes) & set(AXES):
        (step_key, plane_key, _), (step, unit, origin) = AXES[axis], along[axis]
        known = (TIMES if axis == "T" else LENGTHS).get(unit or "")
        if (symbol := known.symbol if known else None if axis == "T" else "pixel") is None:
            continue
        if known or step != 1:
            fields |= {step_key: abs(step), f"{step_key}Unit": symbol}
        if origin:
            positions = origin + step * indices.get(axis, np.zeros(count))
            fields["Plane"] |= {plane_key: positions.tolist(), f"{plane_key}Unit": [symbol] * count}
    channels = shape[axes.index("C")] if "C" in axes else 1
    codes = (bytes.fromhex(f"{colour}FF") for colour in image.native.get("colours", ()))
    optics = image.native.get("optics", ())
    columns: dict[str, Sequence[Any]] = {
        "Name": image.channel_names,
        "Color": [int.from_bytes(code, signed=True) for code in codes],
        "EmissionWavelength": [each.get("wavelength") for each in optics],
        "ExcitationWavelength": [each.get("excitation") for each in optics],
    }
    fields["Channel"] = [
        {key: values[channel] for key, values in columns.items() if len(values) == channels}
        for channel in range(channels)
    ]
    stored = (count, 1, 1, shape[depth], shape[depth + 1], shape[-1] if image.rgb else 1)
    given = {key: value for key, value in fields.items() if value}
    builder.addimage(output.dtype.name, shape, stored, axes=axes, **given)


def _update(
    document: minidom.Document, pixels: minidom.Element, new: minidom.Element, same_axes: bool
) -> None:
    """Update only those parts of the Pixels element that differ from `new`, the result's."""

    def adopted(element: minidom.Element) -> minidom.Element:
        copy = document.createElement(_prefixed(pixels, element.tagName))
        for name, value in element.attributes.items():
            copy.setAttribute(name, value)
        return copy

    changed = ["Type", "Interleaved", "SignificantBits"] + ["DimensionOrder"] * (not same_axes)
    stale, sizes = list(_STORAGE_TAGS), [f"Size{axis}" for axis in "ZCT"]
    if not same_axes and _layout(pixels) != _layout(new):
        changed, stale = changed + sizes, [*stale, "Channel", "Plane"]  # an axis has a new role
    for key, _, _ in AXES.values():
        if not float(pixels.getAttribute(key) or 0) > 0:
            changed += [key, f"{key}Unit"]
    for key in changed:
        if new.hasAttribute(key):
            pixels.setAttribute(key, new.getAttribute(key))
        elif pixels.hasAttribute(key):
            pixels.removeAttribute(key)
    for element in list(_children(pixels, *stale)):
        pixels.removeChild(element)
    following = next(_children(pixels, "Plane", "AnnotationRef"), None)
    for element in _children(new, *stale):
        pixels.insertBefore(adopted(element), following)


def _layout(pixels: minidom.Element) -> list[str]:
    samples = [each.getAttribute("SamplesPerPixel") for each in _children(pixels, "Channel")]
    return [*(pixels.getAttribute(f"Size{axis}") for axis in "ZCT"), max([*samples, "1"])]


def _children(parent: minidom.Element | None, *names: str) -> Iterator[minidom.Element]:
    for node in parent.childNodes if parent else ():
        if isinstance(node, minidom.Element) and node.tagName.split(":")[-1] in names:
            yield node


def _child(parent: minidom.Element, name: str) -> minidom.Element:
    return next(_children(parent, name))


def _prefixed(element: minidom.Element, name: str) -> str:
    """Return the tag `name` with the namespace prefix of `element`."""
    return element.tagName.removesuffix(element.tagName.split(":")[-1]) + name
