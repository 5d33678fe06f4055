"""The blur of an image: which axis is z, and which PSF belongs to which channel."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from napari_foe.image import Image
from napari_foe.image.axes import roles_of
from napari_foe.optics import kernels
from napari_foe.optics.model import PSF
from napari_foe.optics.sampling import sampling_note

#: One PSF for all channels, or one for each.
PSFs = PSF | ArrayLike | Sequence[PSF | ArrayLike]


class Blur:
    """The operator of a plan: one of the `psfs` for each channel of a `matched` image, or none."""

    def __init__(self, image: Image, psfs: tuple[PSF, ...]) -> None:
        self.psfs = psfs * image.channels if len(psfs) == 1 else psfs
        #: The axes of the image that it acts along.
        self.axes = blurred_axes(image, psfs[0]) if psfs else ()
        #: The kernel of each PSF, cropped in the plane to the largest distance between pixels.
        self.kernels = tuple(
            kernels.cropped(
                psf.kernel, [*psf.kernel.shape[:-2], *(n - 1 for n in image.plane_shape)]
            )
            for psf in self.psfs
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """The PSFs in sentences, and whether the image is sampled too coarsely for them."""
        described = list(map(str, self.psfs))
        coarse = filter(None, [sampling_note(*self.psfs)])
        if len(set(described)) == 1:
            return (f"PSF: {described[0]}.", *coarse)
        return (*(f"PSF of channel {n}: {text}." for n, text in enumerate(described)), *coarse)


def matched(image: Image, given: PSFs) -> tuple[Image, tuple[PSF, ...]]:
    """Return `image` with the axis roles that the PSFs imply, and a PSF for each channel."""
    psfs = _listed(image, given)
    if len({psf.values.ndim for psf in psfs}) > 1:
        raise ValueError("The channels' PSFs must all have two axes, or all three.")
    if psfs[1:] and image.channel_axis is None:
        fitting = [a for a, n in enumerate(image.shape) if image.axes[a] == "Q" and n == len(psfs)]
        image = image.with_axes(fitting[0]) if len(fitting) == 1 else image
    if len(psfs) not in (1, image.channels):
        raise ValueError(
            f"There are {len(psfs)} PSFs, but the image has {image.channels} channel(s). Give one, "
            "or one for each, with channel_axis or rgb."
        )
    if psfs[0].values.ndim == 3:
        if (axis := depth_axis(image)) is None:
            raise ValueError(
                f"psf has three axes, of shape {psfs[0].values.shape}, but the image, of shape "
                f"{image.shape} with axes {image.axes}, is no z-stack. Give a PSF of two axes, such "
                "as this one's middle plane."
            )
        if image.axes[axis] != "Z":
            image = replace(image, axes=f"{image.axes[:axis]}Z{image.axes[axis + 1 :]}")
    return image, psfs


def depth_axis(image: Image) -> int | None:
    """Return the axis z: the one so named, or else the last unnamed one, with several planes."""
    roles = "Z" if "Z" in image.axes else "Q"
    axes = [axis for axis, role in enumerate(image.axes) if role == roles and image.shape[axis] > 1]
    return axes[-1] if axes else None


def blurred_axes(image: Image, psf: PSF) -> tuple[int, ...]:
    """Return the axes of a `matched` image that those of `psf` stand for."""
    return (image.axes.index("Z"), *image.plane) if psf.values.ndim == 3 else image.plane


def _listed(image: Image, given: PSFs) -> tuple[PSF, ...]:
    if isinstance(given, str | os.PathLike):
        raise TypeError(f"psf must be an array. For a file, pass load_psf({os.fspath(given)!r}).")
    items = given if isinstance(given, list | tuple) else ()
    if items and all(isinstance(each, PSF) or getattr(each, "ndim", 0) > 1 for each in items):
        return tuple(_single(image, each) for each in items)
    if isinstance(given, PSF):
        return (given,)
    array, named = np.asarray(given), roles_of(getattr(given, "dims", ()))
    planes = array.ndim == 3 and depth_axis(image) is None and "Z" not in named
    if image.channel_axis is None or not (array.ndim == 4 or planes):
        return (_single(image, given),)
    # An array with an axis of channels has it where the image has, or else first.
    kept = sorted({*image.plane, image.channel_axis, *[depth_axis(image) or 0] * (array.ndim == 4)})
    places = [
        *(n for n, role in enumerate(named) if role in "CS"),
        kept.index(image.channel_axis),
        0,
    ]
    if not (fitting := [axis for axis in places if array.shape[axis] == image.channels]):
        return (_single(image, given),)
    origin = {"source": "array", "channel_axis": fitting[0]}
    return tuple(
        PSF(_single(image, array.take(n, fitting[0])), origin=origin | {"channel": n})
        for n in range(image.channels)
    )


def _single(image: Image, given: PSFs) -> PSF:
    """Return a PSF with z first. An array's axes are in the image's order, unless it names them."""
    if isinstance(given, PSF):
        return given
    array, named = np.asarray(given), roles_of(getattr(given, "dims", ()))
    depth = depth_axis(image)
    plane = "".join(image.axes[axis] for axis in image.plane)
    if sorted(named) in (["X", "Y"], ["X", "Y", "Z"]):
        return PSF(array.transpose([named.index(role) for role in f"Z{plane}" if role in named]))
    if array.ndim == 3 and depth is not None:
        array = np.moveaxis(array, sorted((depth, *image.plane)).index(depth), 0)
    return PSF(array)
