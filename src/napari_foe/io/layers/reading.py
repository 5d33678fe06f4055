"""From our results and the microscopes' own files to image layers."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from napari_foe._utils.storage import PathLike, Record
from napari_foe.image import Image
from napari_foe.image.arrays import is_dask
from napari_foe.image.axes import label_of
from napari_foe.io.contents import named_axes
from napari_foe.io.formats import FORMATS, format_of, record_in
from napari_foe.io.layers.writing import LayerData
from napari_foe.io.saving import with_time_axis
from napari_foe.pipeline.provenance import KEY

_COLORMAPS = {
    "FFFFFF": "gray", "FF0000": "red", "00FF00": "green", "0000FF": "blue", "00FFFF": "cyan",
    "FF00FF": "magenta", "FFFF00": "yellow",
}  # fmt: skip
#: For channels that have no colours of their own.
_CHANNEL_COLOURS = ("00FF00", "FF00FF", "00FFFF", "FFFF00", "FF0000", "0000FF")


def get_reader(path: str | list[str]) -> Callable[..., Any]:
    """Return the function that opens `path`. This is napari's way to ask.

    napari offers us every TIFF, Zarr and folder. One that we did not write goes to its own reader.
    """
    from napari_builtins.io import napari_get_reader

    paths = [Path(each) for each in ([path] if isinstance(path, str) else path)]
    if all(FORMATS.get(each.suffix.lower(), "").startswith("vendors") for each in paths):
        return lambda _: [layer for each in paths for layer in read_layers(each)]
    ours = isinstance(path, str) and record_in(paths[0]) is not None
    return read_layers if ours else cast(Callable[..., Any], napari_get_reader(path))


def read_layers(path: PathLike, split_channels: bool = True) -> list[LayerData]:
    """Return the layers that were saved in a file, or else one for each image and channel."""
    path = Path(path)
    layers: list[LayerData] = []
    for place, image in format_of(path).read(path).images.items():
        record = image.native.get("provenance", {})
        own = place if record or not place else image.native.get("name", place)
        name = f"{path.stem.removesuffix('.ome')} {own}".strip()
        if "layers" in record:
            found = _as_saved(image, record)
        else:
            found = _as_described(image, record, name, split_channels)
        for levels, settings in found:
            settings["multiscale"] = len(levels) > 1
            if is_dask(levels[-1]) and not settings["rgb"] and "contrast_limits" not in settings:
                settings["contrast_limits"] = _contrast_limits(levels[-1])
            layers.append((levels if levels[1:] else levels[0], settings, "image"))
    return layers


def open_levels(path: PathLike, image: Image) -> list[Any]:
    """Return the levels that `write_result` wrote for a plan of `image`, with its axes in order."""
    import dask.array as da

    positions = []
    for found in format_of(Path(path)).read(Path(path)).images.values():
        stored, wanted = named_axes(found.axes), named_axes(with_time_axis(image).axes)
        wanted = wanted if "S" in stored else wanted.replace("S", "C")
        shape = [found.shape[stored.index(axis)] if axis in stored else 1 for axis in wanted]
        positions.append(_arranged(_levels(found), stored, wanted, shape))
    if len(positions) == 1:
        return positions[0]
    return [da.concatenate(level, image.axes.index("P")) for level in zip(*positions, strict=True)]


def _levels(image: Image) -> list[Any]:
    if is_dask(image.data):
        return [image.data]
    if "zarr" not in image.native:
        data = np.asarray(image.data)
        in_memory = not isinstance(image.data, np.memmap)
        return [data.astype(data.dtype.name, copy=False) if in_memory else data]
    import dask.array as da

    return [
        da.from_zarr(level, name=f"napari-foe-{uuid.uuid4().hex}")
        for level in image.native["zarr"]["arrays"]
    ]


def _contrast_limits(data: Any) -> tuple[float, float] | None:
    """Return the range in the middle of lazy `data`.

    napari would take that of the first slice that it draws, which is empty at any stage position but 0.
    """
    *stack, rows, columns = (side // 2 for side in data.shape)
    part = np.asarray(data[*stack, *(slice(max(n - 512, 0), n + 512) for n in (rows, columns))])
    known = part[np.isfinite(part)]
    return (float(known.min()), float(known.max())) if known.size and np.ptp(known * 1.0) else None


def _colormap(colour: str) -> str:
    return _COLORMAPS.get(colour, f"#{colour.lower()}")


def _as_saved(image: Image, record: Record) -> Iterator[tuple[list[Any], dict[str, Any]]]:
    """Yield the layers that `write_layers` was given, with their axes in their own order."""
    for channel, saved in enumerate(record["layers"]):
        settings = dict(saved)
        axes, shape = settings.pop("axes"), settings.pop("shape")
        levels, stored = _levels(image), named_axes(image.axes)
        if record["layers"][1:]:
            levels = [level[(slice(None),) * stored.index("C") + (channel,)] for level in levels]
            stored = stored.replace("C", "")
        if (position := axes.find("P")) >= 0:
            shape[position] = 1
            settings["translate"][position] += record["position"] * settings["scale"][position]
        if colours := settings.pop("colours"):
            settings["colormap"] = _colormap(colours[0])
        if "provenance" in settings:
            settings["metadata"] = {KEY: settings.pop("provenance")}
        rgb = axes.endswith("S") and shape[-1] in (3, 4)
        wanted = axes if "S" in stored else axes.replace("S", "C")
        yield _arranged(levels, stored, wanted, shape), settings | {"rgb": rgb}


def _arranged(levels: list[Any], stored: str, wanted: str, shape: Sequence[int]) -> list[Any]:
    """Return `levels` with the `wanted` axes. Files add and drop axes of length 1."""
    long = [side > 1 for side in levels[0].shape]
    letters = [axis for axis, kept in zip(stored, long, strict=True) if kept]
    order = []
    for axis, side in zip(wanted, shape, strict=True):
        if side > 1:
            order.append(letters.index(axis))
            letters[order[-1]] = ""
    drop = tuple(slice(None) if kept else 0 for kept in long)
    add = tuple(slice(None) if side > 1 else None for side in shape)
    return [level[drop].transpose(order)[add] for level in levels]


def _as_described(
    image: Image, record: Record, name: str, split_channels: bool
) -> Iterator[tuple[list[Any], dict[str, Any]]]:
    """Yield the layers of an image, placed as its file says."""
    levels, rgb = _levels(image), image.rgb or bool(record.get("rgb"))
    apart = image.channel_axis if rgb or split_channels else None
    spatial = [axis for axis in range(len(image.axes)) if axis != apart]
    settings = {
        "name": name,
        "rgb": rgb,
        "scale": [image.spacing[axis] for axis in spatial],
        "translate": [image.origin[axis] for axis in spatial],
        "units": [image.units[axis] or "pixel" for axis in spatial],
        "axis_labels": [
            str(index - len(spatial)) if image.axes[axis] == "Q" else label_of(image.axes[axis])
            for index, axis in enumerate(spatial)
        ],
    }
    if apart is None and not record and len(colours := image.native.get("colours", ())) == 1:
        settings["colormap"] = _colormap(colours[0])
    if apart is None or rgb:
        order = spatial if apart is None else [*spatial, apart]
        yield [level.transpose(order) for level in levels], settings | _metadata(record)
        return
    count, colours = image.shape[apart], image.native.get("colours", ())
    if len(colours) != count or (count > 1 and len(set(colours)) == 1):
        colours = (_CHANNEL_COLOURS * count)[:count] if count > 1 else ("FFFFFF",)
    for channel, colour in enumerate(colours):
        label = "".join(image.channel_names[channel : channel + 1]) or f"channel {channel}"
        own = {"name": f"{name} {label}", "colormap": _colormap(colour), "blending": "additive"}
        own_levels = [level[(slice(None),) * apart + (channel,)] for level in levels]
        yield own_levels, settings | own | _metadata(record)


def _metadata(record: Record) -> dict[str, Any]:
    return {"metadata": {KEY: dict(record)} if record else {}}
