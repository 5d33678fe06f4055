"""What only a layer's source file records: its metadata and its optics."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from napari_foe._utils.storage import Record
from napari_foe.image import Image
from napari_foe.io.formats import format_of
from napari_foe.io.optics import OPTICS_KEY, optics_in
from napari_foe.io.psf import lacks_z_step, voxel_size
from napari_foe.io.saving import outline


def original_in(path: str | None, name: str = "") -> Image | None:
    """Read the metadata of a file's only image, or of the one that a layer's `name` refers to."""
    with suppress(ValueError, OSError):  # a missing or unreadable file has no metadata
        if path is not None and format_of(file := Path(path)).name not in ("PNG", "PGM", "JPEG"):
            images = _read_metadata(file, file.stat().st_mtime_ns)
            if len(images) == 1:
                return images[0]
            own = f"{name.replace(file.stem, '', 1)} "
            named = [(e.native.get("name", str(n)), n) for n, e in enumerate(images)]
            fitting = [(len(label), n) for label, n in named if own.startswith(f" {label} ")]
            return images[max(fitting)[1]]
    return None


@lru_cache(8)
def _read_metadata(path: Path, _mtime: int) -> list[Image]:
    images = format_of(path).read(path).images.values()
    return [replace(each.with_axes(), data=outline(each.shape)) for each in images]


def is_calibrated(image: Image) -> bool:
    """Return whether any axis of `image` has a size or a unit."""
    return any(image.units) or set(image.spacing) != {1}


def with_file_metadata(image: Image, path: str | None, with_channels: bool = True) -> Image:
    """Fill in the axis roles and the calibration that `image` lacks from the file at `path`.

    `image` must be the file's whole image, or one whole channel. The file's channel axis is used
    only if `with_channels`.
    """
    if is_calibrated(image) and "Q" not in image.axes:
        return image
    if (original := original_in(path)) is None or original.rgb != image.rgb:
        return image
    kept = list(range(len(original.shape)))
    if len(kept) > len(image.shape) and original.channel_axis is not None:
        kept.remove(original.channel_axis)
    if tuple(original.shape[axis] for axis in kept) != image.shape:
        return image
    roles = "".join(original.axes[axis] for axis in kept)
    if all(roles[axis] in "YX" for axis in image.plane):
        taken = image.axes + ("" if with_channels else "C")
        pairs = zip(image.axes, roles, strict=True)
        merged = (role if own == "Q" and role not in taken else own for own, role in pairs)
        image = replace(image, axes="".join(merged))
    if is_calibrated(image):
        return image
    return replace(
        image,
        spacing=tuple(original.spacing[axis] for axis in kept),
        units=tuple(original.units[axis] for axis in kept),
        origin=tuple(
            original.origin[axis] + shift * original.spacing[axis]
            for axis, shift in zip(kept, image.origin, strict=True)
        ),
    )


class Recorded(NamedTuple):
    """Fields of `Optics`, each with one value or one for each channel, and the voxel size in µm."""

    fields: dict[str, list[float | str]]
    spacing: tuple[float, ...] | None


def recorded(image: Image, name: str, path: str | None, metadata: Record) -> Recorded:
    """Return the optics and voxel size of the `image` in layer `name`. Reads the file at `path`."""
    spacing, original = voxel_size(image), original_in(path, name)
    if original and spacing and spacing[2:] and spacing[0] == 1 and lacks_z_step(original):
        spacing = None
    channels, fields = channel_optics(image, name, path, metadata), {}
    for key in set(channels[0]).intersection(*channels):
        values = [channel[key] for channel in channels]
        fields[key] = values[:1] if len(set(values)) == 1 else values
    return Recorded(fields, spacing or (voxel_size(original) if original else None))


def channel_optics(image: Image, name: str, path: str | None, metadata: Record) -> list[Record]:
    """Return each channel's optics, from our reader's `metadata` or else from the layer's file."""
    if OPTICS_KEY in metadata:
        return list(metadata[OPTICS_KEY])
    if (original := original_in(path, name)) is None:
        return [{}]
    channels = optics_in(original)
    if math.prod(image.shape) == math.prod(original.shape):
        return channels
    # Strip the file's name from the layer's: it may contain the names of all the channels.
    name = name.replace(Path(str(path)).name.partition(".")[0], "", 1)
    names = [
        each or f"channel {n}"
        for n, each in enumerate(original.channel_names or [""] * len(channels))
    ]
    if named := [n for n, each in enumerate(names) if each in name]:
        return [channels[max(named, key=lambda n: len(names[n]))]]
    return [{k: v for k, v in channels[0].items() if all(c.get(k) == v for c in channels)}]
