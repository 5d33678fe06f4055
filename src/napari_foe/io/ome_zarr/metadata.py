"""Parsing and building OME-Zarr attributes: multiscales, axes and omero."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import zarr

from napari_foe._utils.storage import Record
from napari_foe.image import Image
from napari_foe.image.arrays import Array
from napari_foe.image.axes import infer_axes, roles_of
from napari_foe.io import pyramid
from napari_foe.io.contents import named_axes
from napari_foe.io.units import unit_named

#: The key that marks a multi-image store, and the path of its OME-XML.
SERIES, XML = "bioformats2raw.layout", "OME/METADATA.ome.xml"

_VERSIONS = ("0.1", "0.2", "0.3", "0.4", "0.5")
_OME_KEYS = ("multiscales", "omero", "plate", "well", "series", SERIES)
_AXIS_TYPES = {
    "T": "time", "C": "channel", "H": "lifetime", "E": "lambda", "A": "angle", "P": "position",
    "R": "tile", "Q": "other",
}  # fmt: skip


def attributes_of(group: zarr.Group) -> Record:
    """Return a group's attributes in the 0.4 layout. Refuse an unknown version."""
    attributes: Record = group.attrs.asdict()
    attributes |= attributes.get("ome", {})
    versions = [attributes.pop("ome", {}).get("version")]
    if versions[0]:
        del attributes["version"]
    for version in versions + [each.get("version") for each in _versioned(attributes)]:
        if version not in (None, *_VERSIONS):
            raise ValueError(
                f"it is OME-Zarr of version {version}, and this release reads {_VERSIONS[0]} to "
                f"{_VERSIONS[-1]}."
            )
    return attributes


def for_version(attributes: Record, zarr_format: int) -> Record:
    """Return `attributes` in the 0.4 layout for Zarr format 2, or in the 0.5 layout for 3."""
    attributes = deepcopy(attributes)
    for each in _versioned(attributes):
        each.pop("version", None)
        each |= {"version": "0.4"} if zarr_format == 2 else {}
    if zarr_format == 2 or not attributes.keys() & _OME_KEYS:
        return attributes
    ome = {key: attributes.pop(key) for key in _OME_KEYS if key in attributes}
    return attributes | {"ome": {"version": "0.5", **ome}}


def _versioned(attributes: Record) -> list[Record]:
    containers = [attributes[key] for key in ("plate", "well") if key in attributes]
    return [*attributes.get("multiscales", ()), *containers]


def described(data: Array, attributes: Record, level: int) -> Image:
    """Return one level of the image that `attributes` describe."""
    multiscale, count = attributes["multiscales"][0], len(data.shape)
    listed = multiscale.get("axes", "tczyx"[-count:])
    listed = [{"name": axis} if isinstance(axis, str) else axis for axis in listed]
    if len(listed) != count:
        raise ValueError(f"it is damaged: it names {len(listed)} axes, and its array has {count}.")
    letters = {name: letter for letter, name in _AXIS_TYPES.items()}
    named = "".join(letters.get(axis.get("type"), roles_of([axis["name"]])) for axis in listed)
    steps, origin = np.ones(count), np.zeros(count)
    for owner in (multiscale["datasets"][level], multiscale):
        for transform in owner.get("coordinateTransformations", []):
            steps = steps * transform.get("scale", 1)
            origin = origin * transform.get("scale", 1) + transform.get("translation", 0)
    channels = attributes.get("omero", {}).get("channels", [])
    names = tuple(channel.get("label", "") for channel in channels)
    native = {"name": multiscale["name"]} if multiscale.get("name") else {}
    if channels and all(len(channel.get("color", "")) == 6 for channel in channels):
        native["colours"] = tuple(channel["color"].upper() for channel in channels)
    return Image(
        data,
        named if "Y" in named and "X" in named else infer_axes(data.shape, named, plane=(-2, -1)),
        spacing=tuple(steps.tolist()),
        units=tuple(unit_named(axis.get("unit")) for axis in listed),
        origin=tuple(origin.tolist()),
        channel_names=names if any(names) else (),
        native=native,
    )


def standard_axes(image: Image) -> tuple[str, list[int]]:
    """Return the axes as OME-Zarr names and orders them, and the permutation that gives them."""
    named = named_axes(image.axes if "C" in image.axes else image.axes.replace("S", "C"))
    ranks = [{"T": 0, "Z": 2, "Y": 3, "X": 4}.get(axis, 1) for axis in named]
    if len(set(ranks)) < len(ranks):
        raise ValueError(
            f"OME-Zarr holds time, space and one further axis, not {image.axes}. Write a .tif."
        )
    order = np.argsort(ranks).tolist()
    return "".join(named[index] for index in order), order


def image_attributes(image: Image, levels: Sequence[pyramid.Canvas]) -> Record:
    """Return a result's attributes: those of its source, updated and completed."""
    axes, _ = standard_axes(image)
    source = image.native.get("zarr", {})
    attributes: Record = deepcopy(source.get("attributes", image.native.get("array", {})))
    multiscale = attributes.get("multiscales", [{}])[0]
    datasets = multiscale.get("datasets", [{}])
    intact = source.get("axes") == axes and len(datasets) == len(levels) and not image.recalibrated
    if intact and "coordinateTransformations" in datasets[0]:
        multiscale["datasets"] = [each | {"path": str(n)} for n, each in enumerate(datasets)]
    else:
        multiscale.pop("coordinateTransformations", None)
        multiscale |= _axes_and_datasets(image, [level.shape for level in levels])
    if name := image.native.get("name"):
        multiscale["name"] = name
    attributes["multiscales"] = [multiscale]
    if "C" in axes or "omero" in attributes or image.channel_names or "white" in image.native:
        omero = attributes.get("omero", {})
        attributes["omero"] = omero | {"channels": _channels(image, axes, omero, levels[-1])}
    return attributes


def _axes_and_datasets(image: Image, shapes: Sequence[pyramid.Shape]) -> Record:
    axes, order = standard_axes(image)
    calibrated = np.array([axis != "C" for axis in axes])
    steps = np.where(calibrated, np.take(image.spacing, order), 1.0)
    origin = np.where(calibrated, np.take(image.origin, order), 0.0)
    listed = []
    for axis, index in zip(axes, order, strict=True):
        kind = "space" if axis in "ZYX" else _AXIS_TYPES.get(axis, "other")
        unit = {"unit": image.units[index]} if image.units[index] and axis != "C" else {}
        listed.append({"name": axis.lower(), "type": kind, **unit})
    datasets, scale = [], steps
    for level, shape in enumerate(shapes):
        scale = scale * list(map(pyramid.factor, shapes[max(level - 1, 0)], shape))
        transforms = [{"type": "scale", "scale": scale.tolist()}]
        if (shift := origin + (scale - steps) / 2).any():
            transforms.append({"type": "translation", "translation": shift.tolist()})
        datasets.append({"path": str(level), "coordinateTransformations": transforms})
    return {"axes": listed, "datasets": datasets}


def _channels(image: Image, axes: str, omero: Record, coarsest: pyramid.Canvas) -> list[Record]:
    """Return the omero channel entries. Viewers and validators need a colour and a window."""
    count = coarsest.shape[axes.index("C")] if "C" in axes else 1

    def per_channel(values: Sequence[Any], default: Any) -> Sequence[Any]:
        return values if len(values) == count else [default] * count

    primaries = ("FF0000", "00FF00", "0000FF", "000000")[:count]
    colours = per_channel(primaries if image.rgb else image.native.get("colours", ()), "FFFFFF")
    channels = []
    for index, given in enumerate(per_channel(omero.get("channels", ()), {})):
        window = given.get("window", {})
        if not {"min", "max", "start", "end"} <= window.keys():
            low, high = _value_range(coarsest, axes, index)
            window = {"min": low, "max": high, "start": low, "end": high} | window
        channel = {"color": colours[index], "active": True} | given
        channel["window"] = {key: float(value) for key, value in window.items()}
        if name := per_channel(image.channel_names, "")[index]:
            channel["label"] = name
        channels.append(channel | ({"inverted": True} if "white" in image.native else {}))
    return channels


def _value_range(level: pyramid.Canvas, axes: str, channel: int) -> tuple[float, float]:
    """Return the minimum and maximum of a central crop of a channel."""
    window = []
    for axis, side in zip(axes, level.shape, strict=True):
        length = min(side, pyramid.SMALLEST_LEVEL) if axis in "YX" else 1
        start = channel if axis == "C" else (side - length) // 2
        window.append(slice(start, start + length))
    values = np.asarray(level[tuple(window)], float)
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    return low, high if high > low else low + 1
