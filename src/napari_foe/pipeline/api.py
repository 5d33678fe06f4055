"""The two functions that most scripts need."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from napari_foe._utils.checks import positive
from napari_foe._utils.storage import PathLike
from napari_foe.experts.model import Model
from napari_foe.image import Image
from napari_foe.image.arrays import is_dask
from napari_foe.noise.model import Noise
from napari_foe.noise.sampling import find_noise
from napari_foe.pairwise.priors import Prior
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.settings import Settings
from napari_foe.solving import Solver


def denoise(
    image: Any,
    sigma: float | Sequence[float] | None = None,
    *,
    method: str = Settings.method,
    model: Model | PathLike = Settings.model,
    strength: float = Settings.strength,
    noise: Noise | Sequence[Noise] | None = None,
    mask: Any = None,
    channel_axis: int | None = None,
    rgb: bool = False,
    tile: int | None = None,
    dtype: DTypeLike | None = None,
    axes: Sequence[int] | None = None,
    region: tuple[slice, ...] | None = None,
    prior: Prior | None = None,
    solver: Solver | None = None,
    linked_axes: str | Sequence[int] = Settings.linked_axes,
    hot_pixels: str = Settings.hot_pixels,
    stripes: str | None = None,
) -> Any:
    """Return `image` denoised, in its own shape and units. A Dask array gives a lazy one.

    Parameters
    ----------
    image
        Any array of real numbers: NumPy, Dask, zarr or xarray. The last two axes that are not
        channels are the plane; planes are denoised one by one. NaN and infinity count as missing.
    sigma
        The standard deviation of white Gaussian noise, in the image's units, or one for each
        channel. With neither this nor `noise`, the noise is estimated.
    method
        "foe" for Fields of Experts, or "split-moves" for graph cuts.
    model
        For "foe": "default", "fast", or anything else that `load_model` takes.
    strength
        Above 1 smooths more, and below 1 less. It multiplies the noise level.
    noise
        A `Noise`, or one for each channel, as from `estimate_noise`.
    mask
        True where a pixel is known; the others are filled in. Of the image's shape, or a plane's.
    channel_axis
        An axis of channels, each with a noise of its own.
    rgb
        The last axis is red, green, blue and perhaps alpha, which is left as it is.
    tile
        The longest side of a tile. The default is 1024.
    dtype
        The result's type. The default is float32, or float64 for float64. Integers are rounded
        and clipped.
    axes
        The two axes of the plane, if they are not the last.
    region
        Slices of the part to denoise and return. Unlike a crop, it sees the pixels around it.
    prior
        For "split-moves": a `TruncatedLinear` or `TruncatedQuadratic`, with its threshold in σ.
    solver
        Another solver for the method's energy.
    """
    if sigma is not None:
        if noise is not None:
            raise ValueError(f"Give sigma ({sigma}) or noise, not both.")
        values = np.asarray(sigma, object)
        noises = [Noise(positive("sigma", value)) for value in values.ravel()]
        noise = noises if values.ndim else noises[0]
    settings = Settings(
        method, model, strength, noise, prior, solver, tile, dtype, linked_axes, hot_pixels, stripes
    )
    source = _checked(Image.of(image, mask, channel_axis, rgb, axes))
    plan = Plan(source, settings, region)
    if plan.noise_found and plan.unchanged and source.mask is None:
        warnings.warn(plan.unchanged, stacklevel=2)
    if is_dask(source.data):
        from napari_foe.pipeline.lazy import lazy_result

        return lazy_result(plan)
    return plan.run()


def estimate_noise(
    image: Any,
    *,
    mask: Any = None,
    channel_axis: int | None = None,
    rgb: bool = False,
    axes: Sequence[int] | None = None,
) -> Any:
    """Return the `Noise` of `image`, or a tuple with one for each channel or colour.

    It reads a sample of at most a few planes. The arguments are those of `denoise`.
    """
    source = _checked(Image.of(image, mask, channel_axis, rgb, axes))
    noises = find_noise(source, source.region())
    return noises[0] if source.channel_axis is None else noises


def _checked(source: Image) -> Image:
    """Refuse an image of one plane in which nothing is known."""
    alone = all(source.shape[axis] == 1 for axis in source.stack_axes)
    if alone and isinstance(source.data, np.ndarray):
        known = np.isfinite(source.data)
        if not (known if source.mask is None else known & (source.mask != 0)).any():
            raise ValueError(
                "image has no known pixel: all are NaN, infinite or outside the mask. "
                "A mask is True where a pixel is known."
            )
    return source
