"""PSFs from files and layers, and fitting them to an image by its metadata."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from napari_foe._utils.storage import PathLike
from napari_foe.image import Image, Window
from napari_foe.io.formats import format_of
from napari_foe.io.optics import optics_in
from napari_foe.io.units import converted
from napari_foe.physics.psf.matching import blurred_axes, depth_axis, matched
from napari_foe.physics.psf.model import PSF, voxel_sizes
from napari_foe.physics.psf.optics import Optics
from napari_foe.pipeline.deconvolution.plan import DeconvolutionPlan
from napari_foe.pipeline.settings import Settings

__all__ = ["OpticsRequest", "load_psf", "optics_in", "planner", "psf_of", "psfs_for", "voxel_size"]

_WORDS = {
    "kind": "the kind of microscope",
    "numerical_aperture": "the NA",
    "wavelength": "the emission wavelength",
    "refractive_index": "the immersion's refractive index",
}


@dataclass(frozen=True)
class OpticsRequest:
    """A PSF that is to be computed for each image, from its metadata and from what a user gives."""

    #: Fields of `Optics`, which go before the metadata. Each may be a list with one a channel.
    fields: Mapping[str, Any] = field(default_factory=dict)
    #: In µm, and in place of the image's own. Two numbers ask for a PSF of two axes.
    spacing: Sequence[float] | None = None


Source = PSF | Sequence[PSF] | OpticsRequest


class Planner(Protocol):
    """Makes the plan of an image. It takes the arguments of `Plan`."""

    def __call__(
        self,
        image: Image,
        settings: Settings,
        region: Window | None = None,
        guess_channels: bool = True,
    ) -> DeconvolutionPlan: ...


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
    """Return the PSF that is the picture `image`, or one for each of its channels."""
    values, axis = np.asarray(image.cut(image.region()).data), image.channel_axis
    deep = [a for a in image.stack_axes if a != axis and image.shape[a] > 1]
    if deep[1:]:
        raise ValueError(f"psf must be one plane or one z-stack, but has shape {image.shape}.")
    kept = [*deep, *image.plane]
    others = [a for a in range(values.ndim) if a not in kept]
    parts = values.transpose(*others, *kept).reshape(-1, *(image.shape[a] for a in kept))
    parts, spacing = parts[: image.channels], _micrometres(image, kept)
    if len(parts) == 1:
        return PSF(parts[0], spacing, origin)
    return tuple(
        PSF(part, spacing, {**origin, "channel": n, "channel_axis": axis})
        for n, part in enumerate(parts)
    )


def voxel_size(image: Image) -> tuple[float, ...] | None:
    """Return the size in µm along z, if `image` is a z-stack, y and x; None if any is unknown."""
    depth = depth_axis(image)
    return _micrometres(image, image.plane if depth is None else (depth, *image.plane))


def _micrometres(image: Image, axes: Sequence[int]) -> tuple[float, ...] | None:
    sizes = [converted(abs(image.spacing[a]), image.units[a], "micrometer") for a in axes]
    return tuple(size for size in sizes if size) if all(sizes) else None


def planner(source: Source) -> Planner:
    """Return what makes the plan of any image with the PSF from this `source`."""
    return partial(_plan, source)


def _plan(
    source: Source,
    image: Image,
    settings: Settings,
    region: Window | None = None,
    guess_channels: bool = True,
) -> DeconvolutionPlan:
    return DeconvolutionPlan(image, settings, region, guess_channels, psf=psfs_for(image, source))


def psfs_for(image: Image, source: Source) -> tuple[PSF, ...]:
    """Return the PSFs from `source`, at the voxel size of `image` if both are known."""
    if isinstance(source, OpticsRequest):
        return _computed(image, source)
    image, psfs = matched(image, source)
    axes = blurred_axes(image, psfs[0])
    # Along an axis of unknown spacing, such as z in many files, a PSF stays as it is.
    known = [_micrometres(image, [axis]) for axis in axes]
    return tuple(
        psf.resampled(
            [own if size is None else size[0] for own, size in zip(psf.spacing, known, strict=True)]
        )
        if psf.spacing
        else psf
        for psf in psfs
    )


def _computed(image: Image, request: OpticsRequest) -> tuple[PSF, ...]:
    spacing = voxel_size(image) if request.spacing is None else voxel_sizes(request.spacing)
    if spacing is None:
        raise ValueError(
            "The image does not say how large its voxels are. Give the voxel size, in µm."
        )
    if depth_axis(image) is None:
        spacing = spacing[-2:]
    given = {
        name: np.atleast_1d(value).tolist()
        for name, value in request.fields.items()
        if value is not None
    }
    count = max([image.channels, *map(len, given.values())])
    for name, values in given.items():
        if len(values) not in (1, count):
            raise ValueError(
                f"{name} has {len(values)} values, for {count} channels. Give one, or one for each."
            )
    found = optics_in(image)
    optics = []
    for channel in range(count):
        values = found[channel % len(found)] | {
            name: each[channel % len(each)] for name, each in given.items()
        }
        lacking = [
            _WORDS[f.name] for f in fields(Optics) if f.default is MISSING and f.name not in values
        ]
        if lacking:
            where = f" for channel {channel}" * (count > 1)
            raise ValueError(
                f"The image's metadata does not give {' or '.join(lacking)}{where}. Fill that in."
            )
        optics.append(Optics(**values))
    psfs = {each: each.psf(spacing) for each in set(optics)}
    return tuple(psfs[each] for each in optics)
