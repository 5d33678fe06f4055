"""The PSFs for an image in a batch or a widget, from a file or from the image's metadata."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from typing import Any

import numpy as np

from napari_foe.image import Image, Window
from napari_foe.io.optics import optics_in
from napari_foe.io.psf import micrometres, voxel_size
from napari_foe.optics.matching import blurred_axes, depth_axis, matched
from napari_foe.optics.model import PSF, voxel_sizes
from napari_foe.optics.optics import NEEDS, Optics
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.settings import Settings

NO_VOXEL_SIZE = "The image does not say how large its voxels are. Give the voxel size, in µm."
_FIELD_LABELS = {
    "kind": "the kind of microscope",
    "numerical_aperture": "the NA",
    "wavelength": "the emission wavelength",
    "refractive_index": "the immersion's refractive index",
    "pinhole": "the pinhole",
    "excitation": "the excitation wavelength",
    "sheet": "the light sheet's thickness",
}


@dataclass(frozen=True)
class OpticsRequest:
    """A request to compute each image's PSF from its metadata and the user's overrides."""

    #: Fields of `Optics` that override the metadata. Each may be a per-channel list.
    fields: Mapping[str, Any] = field(default_factory=dict)
    #: The voxel size in µm, which overrides the image's. Two numbers ask for a 2-D PSF.
    spacing: Sequence[float] | None = None


Source = PSF | Sequence[PSF] | OpticsRequest


def blurred_plan(
    source: Source,
    image: Image,
    settings: Settings,
    region: Window | None = None,
    guess_channels: bool = True,
) -> Plan:
    """Return the plan that deconvolves `image` with the PSF from this `source`."""
    image, psfs = with_psfs(image, source)
    return Plan(image, settings, region, guess_channels, psf=psfs)


def with_psfs(image: Image, source: Source) -> tuple[Image, tuple[PSF, ...]]:
    """Return `image` with the voxel size of `source`, if any, and its PSFs. Reads no pixels."""
    if isinstance(source, OpticsRequest) and source.spacing is not None:
        image = _with_voxel_size(image, voxel_sizes(source.spacing))
    return image, psfs_for(image, source)


def _with_voxel_size(image: Image, sizes: Sequence[float]) -> Image:
    """Return `image` with these `sizes` in µm along (z,) y and x, which its result then keeps."""
    axes = [a for a in (depth_axis(image), *image.plane) if a is not None][-len(sizes) :]
    given = dict(zip(axes, sizes[-len(axes) :], strict=True))
    if micrometres(image, axes) == tuple(given.values()):
        return image
    return image.with_spacing(given, "micrometer")


def psfs_for(image: Image, source: Source) -> tuple[PSF, ...]:
    """Return the PSFs from `source`, at the voxel size of `image` if both are known."""
    if isinstance(source, OpticsRequest):
        return _theoretical_psfs(image, source)
    image, psfs = matched(image, source)
    axes = blurred_axes(image, psfs[0])
    # A PSF is not resampled along an axis of unknown spacing, such as z in many files.
    known = [micrometres(image, [axis]) for axis in axes]
    return tuple(
        psf.resampled(
            [own if size is None else size[0] for own, size in zip(psf.spacing, known, strict=True)]
        )
        if psf.spacing
        else psf
        for psf in psfs
    )


def _theoretical_psfs(image: Image, request: OpticsRequest) -> tuple[PSF, ...]:
    spacing = voxel_size(image) if request.spacing is None else voxel_sizes(request.spacing)
    if spacing is None:
        raise ValueError(NO_VOXEL_SIZE)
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
        required = [f.name for f in fields(Optics) if f.default is MISSING]
        required += filter(None, [NEEDS.get(values.get("kind", ""))])
        missing = [_FIELD_LABELS[name] for name in required if name not in values]
        if missing:
            where = f" for channel {channel}" * (count > 1)
            raise ValueError(
                f"The image's metadata does not give {' or '.join(missing)}{where}. Fill that in."
            )
        optics.append(Optics(**values))
    psfs = {each: each.psf(spacing) for each in set(optics)}
    return tuple(psfs[each] for each in optics)
