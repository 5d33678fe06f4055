"""What the file of a layer says about the microscope. napari's readers keep none of it."""

import math
from pathlib import Path
from typing import NamedTuple

from napari_foe.image import Image
from napari_foe.io.optics import optics_in
from napari_foe.io.psf import lacks_z_step, voxel_size
from napari_foe.widgets.common.original import original_in


class Recorded(NamedTuple):
    """Fields of `Optics`, each with one value or one for each channel, and the voxel size in µm."""

    fields: dict[str, list[float | str]]
    spacing: tuple[float, ...] | None


def recorded(image: Image, name: str, path: str | None) -> Recorded:
    """Return what is known of the `image` in the layer of this `name`. This reads the file at `path`."""
    spacing = voxel_size(image)
    if (original := original_in(path, name)) is None:
        return Recorded({}, spacing)
    if spacing and spacing[2:] and spacing[0] == 1 and lacks_z_step(original):
        spacing = None
    channels = optics_in(original)
    # The file's name, with which the layer's begins, may hold the names of all its channels.
    name = name.replace(Path(str(path)).name.partition(".")[0], "", 1)
    whole = math.prod(image.shape) == math.prod(original.shape)
    names = [
        each or f"channel {n}"
        for n, each in enumerate(original.channel_names or [""] * len(channels))
    ]
    named = [n for n, each in enumerate(names) if each in name]
    if named and not whole:
        channels = [channels[max(named, key=lambda n: len(names[n]))]]
    fields = {}
    for key in set(channels[0]).intersection(*channels):
        values = [channel[key] for channel in channels]
        if len(set(values)) == 1:
            fields[key] = values[:1]
        elif whole:
            fields[key] = values
    return Recorded(fields, spacing or voxel_size(original))
