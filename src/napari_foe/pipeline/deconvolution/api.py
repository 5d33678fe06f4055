"""The function `deconvolve`."""

import warnings
from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from napari_foe._utils.storage import PathLike
from napari_foe.experts.model import Model
from napari_foe.image import Image
from napari_foe.image.arrays import Array, is_dask
from napari_foe.pairwise.priors import Prior
from napari_foe.physics.noise.given import noise_of_sigma
from napari_foe.physics.noise.model import Noise
from napari_foe.physics.psf.matching import PSFs
from napari_foe.pipeline.api import checked
from napari_foe.pipeline.deconvolution.plan import DeconvolutionPlan
from napari_foe.pipeline.settings import Settings
from napari_foe.solving import Solver


def deconvolve(
    image: Array | ArrayLike,
    psf: PSFs,
    sigma: ArrayLike | None = None,
    *,
    method: str = Settings.method,
    model: Model | PathLike = Settings.model,
    strength: float = Settings.strength,
    noise: Noise | Sequence[Noise] | None = None,
    mask: Array | ArrayLike | None = None,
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
) -> np.ndarray:
    """Return `image` freed of its blur and its noise, in its own shape and units.

    This minimises ½ ‖W^½ (psf ∗ x − image)‖² plus the Fields of Experts prior of x, where W is the
    inverse of each pixel's variance. The light is kept, and x stays above the image's offset. The
    arguments that are not described here are those of `denoise`; `method` must be "foe".

    Parameters
    ----------
    psf
        An array of two axes, or three for a z-stack, with the image's pixel size and its centre at
        ``shape // 2``. Its size, its sum and its background level do not matter. It may also be a
        `PSF`, from `Optics`, `psf_from_beads` or `load_psf`; or a list with one for each channel.
    strength
        Above 1 gives a smoother result, and below 1 a sharper and noisier one.
    linked_axes
        As for `denoise`. The axis z of a PSF of three axes is always linked, and "auto" then links
        no other. It is the axis named z, or else the last one that has no role.

    Returns
    -------
    array
        A new array, of the shape of `image` or `region`. A Dask array gives a lazy Dask array.

    Warns
    -----
    UserWarning
        If the PSF is far off centre, which shifts the result.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.signal import fftconvolve
    >>> import napari_foe as foe
    >>> y, x = np.ogrid[-6:7, -6:7]
    >>> psf = np.exp(-(y**2 + x**2) / 8)
    >>> scene = np.kron(np.indices((6, 6)).sum(axis=0) % 2 * 200 + 20, np.ones((14, 14)))
    >>> blurred = np.random.default_rng(0).poisson(fftconvolve(scene, psf / psf.sum(), "valid"))
    >>> truth, result = scene[6:-6, 6:-6], foe.deconvolve(blurred, psf)
    >>> print(np.std(result - truth) < 0.85 * np.std(blurred - truth))
    True
    """
    source = checked(Image.of(image, mask, channel_axis, rgb, axes))
    if sigma is not None:
        if noise is not None:
            raise ValueError(f"Give sigma ({sigma}) or noise, not both.")
        noise = noise_of_sigma(sigma, source)
    settings = Settings(
        method, model, strength, noise, prior, solver, tile, dtype, linked_axes, hot_pixels, stripes
    )
    plan = DeconvolutionPlan(source, settings, region, psf=psf)
    for warning in filter(None, (*plan.warnings, plan.unchanged)):
        warnings.warn(warning, stacklevel=2)
    if is_dask(source.data):
        from napari_foe.pipeline.lazy import lazy_result

        return cast(np.ndarray, lazy_result(plan))
    return plan.run()
