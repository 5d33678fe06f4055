"""The napari writer, which saves image layers as OME-TIFF or OME-Zarr."""

import json
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from napari_foe._utils.storage import PathLike, Record
from napari_foe.image import Image, Window
from napari_foe.io.contents import named_axes
from napari_foe.io.optics import OPTICS_KEY
from napari_foe.io.output import Output, Pieces
from napari_foe.io.saving import outline, save, with_time_axis
from napari_foe.io.units import unit_named
from napari_foe.pipeline.provenance import KEY

#: napari's layer data tuple: data, keyword arguments and layer type.
LayerData = tuple[Any, dict[str, Any], str]

#: The layer attributes that our record keeps, since the formats cannot store them all.
_PLACE = ("scale", "translate", "rotate", "shear", "affine")
_KEPT = (*_PLACE, "name", "axis_labels", "units", "contrast_limits", "gamma", "blending", "opacity")
#: The side of the tiles in which pixels are copied.
_TILE_SIDE = 2048


def write_layers(path: PathLike, layers: Sequence[LayerData]) -> list[str]:
    """Save image layers. Those on one grid become channels, and others separate images."""
    deque(saving_layers(path, layers), 0)
    return [str(path)]


def saving_layers(path: PathLike, layers: Sequence[LayerData]) -> Generator[float, None, None]:
    """Like `write_layers`, but yield progress from 0 to 1. Close the generator to cancel."""
    images = [with_time_axis(_image(data, settings)) for data, settings, _ in layers]
    kept = [_layer_record(image, layer[1]) for image, layer in zip(images, layers, strict=True)]
    grids = {
        json.dumps([each.get(key) for key in ("axes", "shape", "units", *_PLACE)]) for each in kept
    }
    if len(grids) == 1 and images[0].channel_axis is None:
        outputs = [_output(images, kept)]
    else:
        outputs = [_output([image], [each]) for image, each in zip(images, kept, strict=True)]
    if not all("provenance" in each for each in kept):  # or the command would take it for a result
        outputs = [replace(each, record={"layers": each.record["layers"]}) for each in outputs]
    yield from save(Path(path), outputs)


def _image(data: Any, settings: dict[str, Any]) -> Image:
    levels = list(data) if settings.get("multiscale") else [data]
    rgb, labels = bool(settings.get("rgb")), settings.get("axis_labels") or ()
    count = len(levels[0].shape) - rgb
    named = {"y", "x"} <= {str(name).lower() for name in getattr(levels[0], "dims", labels)}
    plane = None if named else (count - 2, count - 1)
    image = Image.of(levels[0], rgb=rgb, plane=plane, names=labels)
    record = settings.get("metadata", {}).get(KEY, {})
    if len(record.get("shape", ())) == count and record.get("channel_axis") in image.stack_axes:
        image = image.with_axes(record["channel_axis"])
    native = {"layers": True, "levels": [tuple(level.shape) for level in levels[1:]]}
    native |= {"name": settings["name"]} if settings.get("name") else {}
    if optics := settings.get("metadata", {}).get(OPTICS_KEY):
        native["optics"] = optics
    colormap = settings.get("colormap")
    if (
        "gamma" in settings
        and isinstance(colormap, dict)
        and not rgb
        and not np.any(colormap["colors"][0][:3])
    ):
        top = np.rint(np.multiply(colormap["colors"][-1][:3], 255)).astype("u1")
        native["colours"] = (bytes(top).hex().upper(),)
    return replace(
        image,
        spacing=tuple(map(float, settings.get("scale", ()))),
        units=tuple(map(unit_named, settings.get("units") or ())),
        origin=tuple(map(float, settings.get("translate", ()))),
        native=native,
    )


def _layer_record(image: Image, settings: dict[str, Any]) -> Record:
    """Return the attributes that restore the layer from its pixels."""
    kept = {
        key: np.asarray(settings[key]).tolist()
        for key in _KEPT
        if key in settings and key != "units"
    }
    kept |= {"axes": named_axes(image.axes), "shape": list(image.shape)}
    if settings.get("units"):
        kept["units"] = [str(unit) for unit in settings["units"]]
    if KEY in settings.get("metadata", {}):
        kept["provenance"] = settings["metadata"][KEY]
    return kept | {"colours": image.native.get("colours"), "optics": image.native.get("optics")}


def _output(images: Sequence[Image], kept: Sequence[Record]) -> Output:
    """Return one layer as it is, or several stacked along a new leading channel axis."""
    image, several = images[0], len(images) > 1
    dtype = np.result_type(*(each.data.dtype for each in images))
    dtype = np.dtype("u1" if dtype.kind == "b" else dtype.name)
    if several:
        colours = tuple(each.native.get("colours", ["FFFFFF"])[0] for each in images)
        optics = [each.native.get("optics", [{}])[0] for each in images]
        levels = [(len(images), *shape) for shape in image.native["levels"]]
        image = Image(
            outline((len(images), *image.shape)),
            "C" + image.axes,
            spacing=(1.0, *image.spacing),
            units=(None, *image.units),
            origin=(0.0, *image.origin),
            channel_names=tuple(each.native.get("name", "") for each in images),
            native={"layers": True, "colours": colours, "optics": optics, "levels": levels},
        )
    steps = [_TILE_SIDE if axis in "YXS" else 1 for axis in image.axes]
    spans = (
        [slice(start, min(start + step, side)) for start in range(0, side, step)]
        for side, step in zip(image.shape, steps, strict=True)
    )
    windows: list[Window] = list(product(*spans))

    def compute(numbers: Sequence[int]) -> Pieces:
        for number in numbers:
            window = windows[number]
            source = images[window[0].start if several else 0]
            pixels = source.reader.read(window[several:]).astype(dtype)
            yield number, pixels[None] if several else pixels

    record = kept[0].get("provenance", {}) | {"layers": list(kept)}
    record.pop("source", None)  # the layer may have been edited since it was read
    return Output(image, dtype, record, windows, compute)
