"""The interface of the file formats: a file's `Contents`, and a `Format`'s operations.

A format keeps its own metadata in ``Image.native`` under its name, and writes it back. These
keys of ``native`` mean the same to every format:

``name``
    The image's name.
``provenance``
    Our provenance record, if we wrote the file.
``levels``
    The shapes of a pyramid's coarser levels.
``colours``
    The colour in which each channel is shown, as ``"RRGGBB"``.
``optics``
    For each channel, the fields of `Optics` that a vendor's file or a layer gives.
``lut``
    The lookup table through which the image is shown, of shape (3, 256).
``alpha``
    A TIFF's ExtraSamples tag.
``white``
    The maximum value, which is black, of a MinIsWhite image.
``icc``, ``exif``, ``dpi``, ``orientation``
    A photograph's ICC profile and EXIF block, as bytes; its resolution; its EXIF orientation.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_foe._utils.storage import Record
from napari_foe.image import Image
from napari_foe.io.destination import Destination
from napari_foe.io.output import Output


class Calibration(NamedTuple):
    """The coordinates along one axis."""

    spacing: float = 1.0
    unit: str | None = None
    origin: float = 0.0


@dataclass(frozen=True)
class Contents:
    """The separate images of a file, such as stage positions or a plate's fields."""

    #: The images by their paths within the file. The path of a single image is "".
    images: dict[str, Image]
    #: The attributes of the Zarr groups above the images, by path.
    groups: dict[str, Record] = field(default_factory=dict)
    #: The files of a Zarr store that are no part of an image, such as labels and tables.
    extras: dict[str, Path] = field(default_factory=dict)
    #: Warnings for the user about missing planes and series.
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, images: Sequence[Image], notes: Sequence[str] = ()) -> "Contents":
        """Return the contents of a file whose images are numbered, not named."""
        places = map(str, range(len(images))) if images[1:] else [""]
        return cls(dict(zip(places, images, strict=True)), notes=tuple(notes))


@dataclass(frozen=True)
class Format:
    """A file format. Each has a module with one of these as its ``FORMAT``."""

    name: str
    #: Return a file's contents. Raises if the file is truncated.
    read: Callable[[Path], Contents]
    #: Return the provenance in a file, or None if we did not write it.
    record_of: Callable[[Path], Record | None] = lambda path: None
    #: Write to `Destination.partial`, and yield progress from 0 to 1. None if read-only.
    write: Callable[[Destination, Contents, Mapping[str, Output]], Iterator[float]] | None = None
    #: Convert an image and its result's dtype (None: the default) to what the format can store.
    adapt: Callable[[Image, str | None], tuple[Image, str | None]] = lambda *both: both
    #: Return all files of a file's multi-file set, in the same order for every member.
    files_of: Callable[[Path], list[Path]] = lambda path: [path]
    holds_several: bool = False
    #: The suffix of the results of a read-only format.
    result_suffix: str = ".png"


def image_of(
    data: Any,
    axes: str,
    calibration: Mapping[str, Calibration] | None = None,
    names: Sequence[str] = (),
    rgb: bool = False,
    native: Mapping[str, Any] | None = None,
) -> Image:
    """Return an image, with `calibration` keyed by axis letter."""
    along = [(calibration or {}).get(axis, Calibration()) for axis in axes]
    spacing, units, origin = zip(*along, strict=True)
    count = data.shape[axes.index("C")] if "C" in axes else 1
    return Image(
        data,
        axes=axes,
        spacing=spacing,
        units=units,
        origin=origin,
        channel_names=tuple(names) if len(names) == count and any(names) else (),
        rgb=rgb,
        native={key: value for key, value in (native or {}).items() if value is not None},
    )


def squeezed(data: Any, axes: str) -> tuple[Any, str]:
    """Return `data` and `axes` without singleton axes, but keep two for the plane."""
    long = [side > 1 or axis == "X" for axis, side in zip(axes, data.shape, strict=True)]
    long = [kept or (axis == "Y" and sum(long) < 2) for axis, kept in zip(axes, long, strict=True)]
    kept_axes = "".join(axis for axis, kept in zip(axes, long, strict=True) if kept)
    return data[tuple(slice(None) if kept else 0 for kept in long)], kept_axes


def calibration_of(image: Image, axes: str) -> dict[str, Calibration]:
    """Return the calibration of each axis of `image`, keyed by its letter in `axes`."""
    return dict(zip(axes, map(Calibration, image.spacing, image.units, image.origin), strict=True))


def named_axes(axes: str) -> str:
    """Return `axes` with each Q, innermost first, renamed to the first unused of Z, T and C.

    Formats that have no unnamed axes need this.
    """
    for index in reversed(range(len(axes))):
        if axes[index] == "Q" and (free := [axis for axis in "ZTC" if axis not in axes]):
            axes = axes[:index] + free[0] + axes[index + 1 :]
    return axes


def level_shapes(image: Image, order: Sequence[int]) -> list[tuple[int, ...]]:
    """Return the shapes of the source's pyramid levels, with their axes in `order`."""
    shapes = [image.shape, *image.native.get("levels", ())]
    return [tuple(np.take(shape, order).tolist()) for shape in shapes]
