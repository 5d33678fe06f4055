"""Noise models from a σ that the user gives, matched to an image's axes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from napari_foe._utils.checks import positive
from napari_foe._utils.hints import Doubles
from napari_foe.image import Image
from napari_foe.noise.maps import Map
from napari_foe.noise.model import Noise


def noise_of_sigma(sigma: ArrayLike, image: Image) -> Noise | tuple[Noise, ...]:
    """Return white noise for a number, for a list with one a channel, or for an array of σ.

    An array has the shape of a plane, or one that broadcasts to the image's.
    """
    if not (isinstance(sigma, np.ndarray) and sigma.ndim > 1):
        values = np.asarray(sigma, object)
        if values.ndim < 2:
            noises = tuple(Noise(positive("sigma", value)) for value in values.ravel())
            return noises if values.ndim else noises[0]
    array = _with_all_axes(Map("sigma", sigma).values, image)
    channels = [] if image.channel_axis is None else [image.channel_axis]
    others = [a for a in range(array.ndim) if a not in (*channels, *image.plane)]
    array = array.transpose(*channels, *others, *image.plane)
    if not channels or len(array) == 1:
        return _mapped(array[0] if channels else array)
    return tuple(map(_mapped, array[: image.channels]))


def _with_all_axes(sigma: Doubles, image: Image) -> Doubles:
    everything = list(range(len(image.shape)))
    spatial = [axis for axis in everything if axis != image.channel_axis]
    for axes in (everything, spatial, image.plane):
        sides = [image.shape[axis] for axis in axes]
        if sigma.ndim == len(sides) and all(
            a in (1, b) for a, b in zip(sigma.shape, sides, strict=True)
        ):
            return sigma[tuple(slice(None) if axis in axes else None for axis in everything)]
    raise ValueError(
        f"An array for sigma must have the image's shape {image.shape} or that of a plane, in which "
        f"any side may be 1, not {sigma.shape}."
    )


def _mapped(sigma: Doubles) -> Noise:
    typical = float(np.median(sigma))
    factors = Map("sigma", sigma / typical)
    if sigma.min() == sigma.max():
        return Noise(typical)
    return (
        Noise(typical, planes=factors)
        if sigma.shape[-2:] == (1, 1)
        else Noise(typical, field=factors)
    )


def check_fit(noises: Sequence[Noise], image: Image) -> None:
    """Refuse camera maps that are not of the shape of the image's planes."""
    for noise in noises:
        if noise.camera is not None:
            noise.camera.check(tuple(image.shape[axis] for axis in image.plane))
