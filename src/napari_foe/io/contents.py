"""What the formats have in common: what a file holds, and what a format must be able to do.

A format keeps its own metadata in ``Image.native`` under its name, and writes that out again. These
keys of ``native`` mean the same to every format:

``name``
    The image's name.
``provenance``
    Our record in the file, if we wrote it.
``levels``
    The shapes of a pyramid's coarser levels.
``colours``
    The colour in which each channel is shown, as ``"RRGGBB"``.
``optics``
    For each channel, the fields of `Optics` that a vendor's file or a layer gives.
``lut``
    The lookup table through which the image is shown, of shape (3, 256).
``alpha``
    What a TIFF says of its fourth colour.
``white``
    The value that is black in an image whose 0 is white.
``icc``, ``exif``, ``dpi``, ``orientation``
    A photograph's colour profile and EXIF block, as bytes; its print size; its EXIF orientation.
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

    #: The images by their places in the file. The place of an only image is "".
    images: dict[str, Image]
    #: The attributes of a Zarr store's groups above the images, by their places.
    groups: dict[str, Record] = field(default_factory=dict)
    #: The files of a Zarr store that are no part of an image, such as labels and tables.
    extras: dict[str, Path] = field(default_factory=dict)
    #: Sentences on the planes and series that the file lacks, which a user must be told.
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, images: Sequence[Image], notes: Sequence[str] = ()) -> "Contents":
        """Return the contents of a file whose images have only an order."""
        places = map(str, range(len(images))) if images[1:] else [""]
        return cls(dict(zip(places, images, strict=True)), notes=tuple(notes))


@dataclass(frozen=True)
class Format:
    """A file format. Each has a module with one of these as its ``FORMAT``."""

    name: str
    #: Return what a file holds, or refuse it if that is less than it declares.
    read: Callable[[Path], Contents]
    #: Return the provenance in a file, or None if we did not write it.
    record_of: Callable[[Path], Record | None] = lambda path: None
    #: Write to the destination's partial name, and yield the share that is done. None: only read.
    write: Callable[[Destination, Contents, Mapping[str, Output]], Iterator[float]] | None = None
    #: Return an image, and the type of its result (None is the default), as the format holds them.
    adapt: Callable[[Image, str | None], tuple[Image, str | None]] = lambda *both: both
    #: Return all the files of the set that a file belongs to, in an order that all of them share.
    files_of: Callable[[Path], list[Path]] = lambda path: [path]
    holds_several: bool = False
    #: The suffix of the results of a format that is only read.
    result_suffix: str = ".png"


def image_of(
    data: Any,
    axes: str,
    calibration: Mapping[str, Calibration] | None = None,
    names: Sequence[str] = (),
    rgb: bool = False,
    native: Mapping[str, Any] | None = None,
) -> Image:
    """Return the image with this calibration, by the letters of its axes."""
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
    """Return `data` and its `axes` without those of length 1, but for two that make a plane."""
    long = [side > 1 or axis == "X" for axis, side in zip(axes, data.shape, strict=True)]
    long = [kept or (axis == "Y" and sum(long) < 2) for axis, kept in zip(axes, long, strict=True)]
    kept_axes = "".join(axis for axis, kept in zip(axes, long, strict=True) if kept)
    return data[tuple(slice(None) if kept else 0 for kept in long)], kept_axes


def calibration_of(image: Image, axes: str) -> dict[str, Calibration]:
    """Return the calibration of each axis of `image`, under its letter in `axes`."""
    return dict(zip(axes, map(Calibration, image.spacing, image.units, image.origin), strict=True))


def named_axes(axes: str) -> str:
    """Return `axes` with the unnamed ones called Z, T and C, from the inside out, where free.

    Formats that have no unnamed axes need this.
    """
    for index in reversed(range(len(axes))):
        if axes[index] == "Q" and (free := [axis for axis in "ZTC" if axis not in axes]):
            axes = axes[:index] + free[0] + axes[index + 1 :]
    return axes


def level_shapes(image: Image, order: Sequence[int]) -> list[tuple[int, ...]]:
    """Return the shapes of the levels that the image came with, with their axes in this `order`."""
    shapes = [image.shape, *image.native.get("levels", ())]
    return [tuple(np.take(shape, order).tolist()) for shape in shapes]
