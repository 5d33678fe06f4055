"""OME-Zarr images and plates. Versions 0.4 and 0.5 are read, and 0.4 is written."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_foe.image import Image
from napari_foe.io.units import named_axes

_TYPES = {"T": "time", "C": "channel", "Z": "space", "Y": "space", "X": "space"}
#: A pyramid is halved until its sides are no longer than this.
_SMALLEST_LEVEL = 2048


def _attributes(node: Any) -> dict[str, Any]:
    return dict(node.attrs.get("ome", node.attrs))


def contents(path: Path, inside: str = "") -> Iterator[tuple[str, Image | dict[str, Any]]]:
    """Yield each image in a store, and the attributes of each group above one, with their places."""
    node = zarr.open(path / inside, mode="r")
    if isinstance(node, zarr.Array):
        yield inside, Image(node, "YX".rjust(node.ndim, "Q"))
        return
    attributes = _attributes(node)
    if "multiscales" in attributes:
        yield inside, _picture(node, attributes)
        return
    members = attributes.get("plate", {}).get("wells") or attributes.get("well", {}).get("images")
    if not members and "bioformats2raw.layout" in attributes:
        members = [{"path": name} for name in sorted(node.group_keys()) if name.isdigit()]
    if not members:
        raise ValueError("it is a Zarr group, but no OME-Zarr image or plate. Name an array in it.")
    yield (
        inside,
        {
            key: {**value, "version": "0.4"} if key in ("plate", "well") else value
            for key, value in attributes.items()
            if key != "version"
        },
    )
    for member in members:
        if not (path / inside / member["path"]).resolve().is_relative_to(path.resolve()):
            raise ValueError(f"it names an image outside itself, {member['path']!r}.")
        yield from contents(path, f"{inside}/{member['path']}".lstrip("/"))


def _picture(group: Any, attributes: dict[str, Any]) -> Image:
    multiscale = attributes["multiscales"][0]
    finest = multiscale["datasets"][0]
    data = group[finest["path"]]
    listed = multiscale.get("axes", "tczyx"[-data.ndim :])
    listed = [{"name": axis} if isinstance(axis, str) else axis for axis in listed]
    letters = {"time": "T", "channel": "C"}
    axes = "".join(letters.get(axis.get("type"), axis["name"][0].upper()) for axis in listed)
    steps, origin = np.ones(data.ndim), np.zeros(data.ndim)
    for owner in (finest, multiscale):
        for change in owner.get("coordinateTransformations", []):
            steps = steps * change.get("scale", 1)
            origin = origin * change.get("scale", 1) + change.get("translation", 0)
    units = tuple(axis.get("unit") for axis in listed)
    omero = attributes.get("omero", {})
    names = tuple(channel.get("label", "") for channel in omero.get("channels", []))
    spacing, native = tuple(steps.tolist()), {"zarr": {"omero": omero}}
    return Image(data, axes, None, spacing, units, tuple(origin.tolist()), names, native=native)


def standard_axes(axes: str) -> tuple[str, list[int]]:
    """Return `axes` named and ordered as OME-Zarr demands, and where each of those comes from."""
    named = named_axes(axes if "C" in axes else axes.replace("S", "C"))
    if set(named) - set(_TYPES) or len(set(named)) < len(named):
        raise ValueError(f"OME-Zarr holds at most the axes T, C, Z, Y and X, not {axes}.")
    order = sorted(range(len(named)), key=lambda index: "TCZYX".index(named[index]))
    return "".join(named[index] for index in order), order


def open_group(path: Path) -> Any:
    """Return the group at `path`, which is made if it is not there."""
    return zarr.open_group(path, mode="a", zarr_format=2)


def level_shapes(shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Return the shapes of a pyramid that halves the last two axes."""
    shapes = [shape]
    while max(shapes[-1][-2:]) > _SMALLEST_LEVEL and min(shapes[-1][-2:]) > 1:
        shapes.append((*shape[:-2], *(side // 2 for side in shapes[-1][-2:])))
    return shapes


def require_level(
    group: Any, level: int, shape: tuple[int, ...], dtype: Any, chunks: tuple[int, ...]
) -> Any:
    """Return a level of an image, which is made if it is not there."""
    keys = {"name": "v2", "separator": "/"}
    return group.require_array(
        str(level), shape=shape, dtype=dtype, chunks=chunks, chunk_key_encoding=keys
    )


def image_attributes(like: Image, levels: int) -> dict[str, Any]:
    """Return the attributes that make a group of `levels` arrays an image with this metadata."""
    axes, order = standard_axes(like.axes)
    native = like.native.get("zarr", {})
    sizes = [(like.spacing[index], like.units[index]) for index in order]
    steps = np.array([step for step, _ in sizes], float)
    origin = np.array([like.origin[index] for index in order])
    datasets = []
    for level in range(levels):
        scaled = steps * np.r_[np.ones(len(axes) - 2), 2**level, 2**level]
        changes = [{"type": "scale", "scale": scaled.tolist()}]
        if (shift := origin + (scaled - steps) / 2).any():
            changes.append({"type": "translation", "translation": shift.tolist()})
        datasets.append({"path": str(level), "coordinateTransformations": changes})
    listed = [
        {"name": axis.lower(), "type": _TYPES[axis], **({"unit": unit} if unit else {})}
        for axis, (_, unit) in zip(axes, sizes, strict=True)
    ]
    attributes = {"multiscales": [{"version": "0.4", "axes": listed, "datasets": datasets}]}
    channels = [{"label": name, "color": "FFFFFF"} for name in like.channel_names]
    omero = native.get("omero") or ({"channels": channels} if channels else None)
    return attributes | ({"omero": omero} if omero else {})


def check_replaceable(path: Path) -> None:
    """Refuse to let a new store take the place of anything but an old one."""
    markers = (".zgroup", ".zarray", "zarr.json")
    if path.exists() and not any((path / marker).exists() for marker in markers):
        raise ValueError(f"{path} exists and is no Zarr store, so it is not replaced.")


def open_levels(path: Path, axes: str) -> list[Any]:
    """Return the levels of an image that we wrote, as Dask arrays with their `axes` as they were."""
    import dask.array as da

    group, back = zarr.open_group(path, mode="r"), np.argsort(standard_axes(axes)[1]).tolist()
    names = sorted(group.array_keys(), key=int)
    return [da.from_zarr(group[name]).transpose(back) for name in names]
