"""The optics from a layer's source file, which napari's built-in readers discard."""

import math
from pathlib import Path
from typing import NamedTuple

from napari_foe._utils.storage import Record
from napari_foe.image import Image
from napari_foe.io.optics import OPTICS_KEY, optics_in
from napari_foe.io.psf import lacks_z_step, voxel_size
from napari_foe.widgets.common.original import original_in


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
