"""The napari reader for our results, TIFFs with metadata, and vendor formats."""

import uuid
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np

from napari_foe._utils.storage import PathLike, Record
from napari_foe.image import Image
from napari_foe.image.arrays import is_dask
from napari_foe.image.axes import label_of
from napari_foe.io import intensity
from napari_foe.io.contents import named_axes
from napari_foe.io.formats import FORMATS, format_of, record_in
from napari_foe.io.layers.sliders import Shown, align
from napari_foe.io.layers.writing import LayerData
from napari_foe.io.lazy import sliceable
from napari_foe.io.optics import OPTICS_KEY, optics_in
from napari_foe.io.psf import lacks_z_step
from napari_foe.io.saving import with_time_axis
from napari_foe.io.tiff.reading import has_metadata
from napari_foe.pipeline.provenance import KEY

_COLORMAPS = {
    "FFFFFF": "gray", "FF0000": "red", "00FF00": "green", "0000FF": "blue", "00FFFF": "cyan",
    "FF00FF": "magenta", "FFFF00": "yellow",
}  # fmt: skip
#: For channels that have no colours of their own.
_CHANNEL_COLOURS = ("00FF00", "FF00FF", "00FFFF", "FFFF00", "FF0000", "0000FF")
_IMAGEJ_COLOURS = ("FF0000", "00FF00", "0000FF", "FFFFFF", "00FFFF", "FF00FF", "FFFF00")


def get_reader(path: str | list[str]) -> Callable[..., Any]:
    """Return the reader function for `path`. This is napari's reader contribution.

    napari offers us every TIFF, Zarr and folder. A plain TIFF, and a Zarr or a folder that we did
    not write, go to its built-in reader.
    """
    from napari_builtins.io import napari_get_reader

    paths = [Path(each) for each in ([path] if isinstance(path, str) else path)]
    if all(FORMATS.get(each.suffix.lower(), "").startswith("vendors") for each in paths):
        return lambda _: [layer for each in paths for layer in read_layers(each)]
    ours = isinstance(path, str) and (record_in(paths[0]) is not None or has_metadata(paths[0]))
    return read_layers if ours else cast(Callable[..., Any], napari_get_reader(path))


def read_layers(path: PathLike, split_channels: bool = True) -> list[LayerData]:
    """Return the layers that were saved in a file, or else one for each image and channel."""
    path = Path(path)
    contents, saved, described = format_of(path).read(path), list[Shown](), list[Shown]()
    if contents.notes:  # napari shows this in a label, which would take "<" for markup
        warnings.warn(f"{path.name}: {' '.join(contents.notes)}".replace("<", "‹"), stacklevel=2)
    for place, image in contents.images.items():
        record = image.native.get("provenance", {})
        own = place if record or not place else image.native.get("name", place)
        name = f"{path.stem.removesuffix('.ome')} {own}".strip()
        if "layers" in record:
            saved += _restored_layers(image, record)
        else:
            described += _layers_of(image, record, name, split_channels)
    align(described)
    layers: list[LayerData] = []
    for levels, settings in saved + described:
        settings["multiscale"] = len(levels) > 1
        if is_dask(levels[-1]) and not settings["rgb"] and "contrast_limits" not in settings:
            settings["contrast_limits"] = _contrast_limits(levels[-1])
        layers.append((levels if levels[1:] else levels[0], settings, "image"))
    return layers


def open_levels(path: PathLike, image: Image) -> list[Any]:
    """Open the multiscale levels that `write_result` wrote, in the axis order of `image`."""
    import dask.array as da

    positions = []
    for found in format_of(Path(path)).read(Path(path)).images.values():
        stored, wanted = named_axes(found.axes), named_axes(with_time_axis(image).axes)
        wanted = wanted if "S" in stored else wanted.replace("S", "C")
        shape = [found.shape[stored.index(axis)] if axis in stored else 1 for axis in wanted]
        positions.append(_transposed(_levels(found), stored, wanted, shape))
    if len(positions) == 1:
        return positions[0]
    return [da.concatenate(level, image.axes.index("P")) for level in zip(*positions, strict=True)]


def _levels(image: Image) -> list[Any]:
    if "zarr" not in image.native:
        data = sliceable(image.data)
        return [data.astype(data.dtype.name, copy=False) if type(data) is np.ndarray else data]
    import dask.array as da

    return [
        da.from_zarr(level, name=f"napari-foe-{uuid.uuid4().hex}")
        for level in image.native["zarr"]["arrays"]
    ]


def _contrast_limits(data: Any) -> tuple[float, float] | None:
    """Return the value range of a central crop of lazy `data`.

    napari would use the first slice that it draws, which is empty at any stage position but 0.
    """
    *stack, rows, columns = (side // 2 for side in data.shape)
    crop = np.asarray(data[*stack, *(slice(max(n - 512, 0), n + 512) for n in (rows, columns))])
    valid = crop[np.isfinite(crop)]
    return (float(valid.min()), float(valid.max())) if valid.size and np.ptp(valid * 1.0) else None


def _colormap(colour: str, table: np.ndarray | None = None) -> Any:
    """Return a colormap from black to `colour`, or from the (3, 256) LUT `table` if nonlinear."""
    if table is None or np.allclose(table, np.outer(table[:, -1], np.arange(256) / 255), atol=2):
        return _COLORMAPS.get(colour, f"#{colour.lower()}")
    return {"colors": table.T / 255, "name": f"LUT {zlib.crc32(table.tobytes()):08x}"}


def _restored_layers(image: Image, record: Record) -> Iterator[Shown]:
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
        settings["metadata"] = _metadata(settings.pop("provenance", {}), settings.pop("optics", ()))
        rgb = axes.endswith("S") and shape[-1] in (3, 4)
        wanted = axes if "S" in stored else axes.replace("S", "C")
        yield _transposed(levels, stored, wanted, shape), settings | {"rgb": rgb}


def _transposed(levels: list[Any], stored: str, wanted: str, shape: Sequence[int]) -> list[Any]:
    """Transpose `levels` to the `wanted` axes. Files add and drop singleton axes."""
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


def _layers_of(image: Image, record: Record, name: str, split_channels: bool) -> Iterator[Shown]:
    """Yield an image's layers, with the transform and display settings from its metadata."""
    with suppress(ValueError):  # an unsupported calibration function leaves the raw values
        image = intensity.measured(image, None)
    levels, rgb = _levels(image), image.rgb or bool(record.get("rgb"))
    c_axis = image.channel_axis if rgb or split_channels else None
    spatial, optics = [axis for axis in range(len(image.axes)) if axis != c_axis], optics_in(image)
    # ImageJ defaults an unknown z step to 1 µm, which must not pass for a measured one.
    units = [
        u if a != "Z" or not lacks_z_step(image) else None
        for a, u in zip(image.axes, image.units, strict=True)
    ]
    count = 1 if c_axis is None or rgb else image.shape[c_axis]
    for channel in range(count):
        settings = {
            "name": name,
            "rgb": rgb,
            "scale": [image.spacing[axis] for axis in spatial],
            "translate": [image.origin[axis] for axis in spatial],
            "units": [units[axis] or "pixel" for axis in spatial],
            "axis_labels": [
                str(index - len(spatial)) if image.axes[axis] == "Q" else label_of(image.axes[axis])
                for index, axis in enumerate(spatial)
            ],
            "metadata": _metadata(record, optics[channel : channel + 1] if count > 1 else optics),
        }
        if not rgb and (c_axis is not None or not record):
            settings |= _appearance(image, channel, count)
        if c_axis is None or rgb:
            order = spatial if c_axis is None else [*spatial, c_axis]
            yield [level.transpose(order) for level in levels], settings
        else:
            label = "".join(image.channel_names[channel : channel + 1]) or f"channel {channel}"
            settings |= {"name": f"{name} {label}", "blending": "additive"}
            yield [level[(slice(None),) * c_axis + (channel,)] for level in levels], settings


def _appearance(image: Image, channel: int, count: int) -> dict[str, Any]:
    """Return the colormap of one of `count` channels, and ImageJ's display range, if any."""
    imagej, colours = image.native.get("imagej", {}), image.native.get("colours", ())
    tables = imagej.get("LUTs") if count > 1 else [image.native.get("lut")]
    if len(colours) != count or (count > 1 and len(set(colours)) == 1):
        defaults, tables = _IMAGEJ_COLOURS if imagej else _CHANNEL_COLOURS, None
        colours = defaults * count if count > 1 else ("FFFFFF",)
    colormap = _colormap(colours[channel], tables[channel] if tables else None)
    found: dict[str, Any] = {"colormap": "gray_r" if "white" in image.native else colormap}
    ranges = imagej.get("Ranges", [imagej.get("min", 0), imagej.get("max", 0)] * (count == 1))
    if len(ranges) == 2 * count and ranges[2 * channel] < ranges[2 * channel + 1]:
        found["contrast_limits"] = tuple(ranges[2 * channel : 2 * channel + 2])
    return found


def _metadata(record: Record, optics: Sequence[Record] | None) -> dict[str, Any]:
    return ({KEY: dict(record)} if record else {}) | (
        {OPTICS_KEY: optics} if any(optics or ()) else {}
    )
