"""Reading a PSF from a file or a layer."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from napari_foe._utils.storage import PathLike
from napari_foe.image import Image
from napari_foe.io.formats import format_of
from napari_foe.io.units import converted
from napari_foe.optics.matching import depth_axis
from napari_foe.optics.model import PSF


def load_psf(path: PathLike) -> PSF | tuple[PSF, ...]:
    """Return the PSF in a TIFF, OME-Zarr or PNG file, or one for each channel if it has several.

    It has the file's voxel size, if the file has one. `deconvolve` cannot know that of an array, so
    if the two differ, pass ``psf.resampled(spacing)``. The command and the widget do so themselves.

    Examples
    --------
    >>> import numpy as np, tifffile
    >>> import napari_foe as foe
    >>> tifffile.imwrite("psf.tif", np.ones((5, 7, 7), np.float32))
    >>> foe.load_psf("psf.tif").values.shape
    (5, 7, 7)
    """
    file = Path(path).expanduser().absolute()
    if not file.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    try:
        image, *others = format_of(file).read(file).images.values()
        if others:
            raise ValueError(f"it holds {len(others) + 1} separate images. Save one by itself.")
        return psf_of(image.with_axes(), {"source": "file", "path": str(file)})
    except ValueError as error:
        raise ValueError(f"{path} cannot be used as a PSF: {error}") from None


def psf_of(image: Image, origin: Mapping[str, Any]) -> PSF | tuple[PSF, ...]:
    """Return `image` as a PSF, or as one for each of its channels."""
    values, axis = np.asarray(image.cut(image.region()).data), image.channel_axis
    depth_axes = [a for a in image.stack_axes if a != axis and image.shape[a] > 1]
    if depth_axes[1:]:
        raise ValueError(f"psf must be one plane or one z-stack, but has shape {image.shape}.")
    kept = [*depth_axes, *image.plane]
    others = [a for a in range(values.ndim) if a not in kept]
    parts = values.transpose(*others, *kept).reshape(-1, *(image.shape[a] for a in kept))
    parts, spacing = parts[: image.channels], micrometres(image, kept)
    if len(parts) == 1:
        return PSF(parts[0], spacing, origin)
    return tuple(
        PSF(part, spacing, {**origin, "channel": n, "channel_axis": axis})
        for n, part in enumerate(parts)
    )


def voxel_size(image: Image) -> tuple[float, ...] | None:
    """Return the size in µm along z, if `image` is a z-stack, y and x; None if any is unknown."""
    depth = depth_axis(image)
    return micrometres(image, image.plane if depth is None else (depth, *image.plane))


def micrometres(image: Image, axes: Sequence[int]) -> tuple[float, ...] | None:
    """Return the size of a pixel along these `axes`, in µm; None if any is unknown."""
    if "Z" in (image.axes[a] for a in axes) and lacks_z_step(image):
        return None
    sizes = [converted(abs(image.spacing[a]), image.units[a], "micrometer") for a in axes]
    return tuple(size for size in sizes if size) if all(sizes) else None


def lacks_z_step(image: Image) -> bool:
    """Return whether the z step is only ImageJ's default of 1, because the file gives none."""
    return not image.recalibrated and "spacing" not in image.native.get("imagej", {"spacing": None})
