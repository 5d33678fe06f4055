"""The functions that most scripts need."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from napari_foe._utils.storage import PathLike
from napari_foe.experts.model import Model
from napari_foe.image import Image, Window, shape_of
from napari_foe.image.arrays import Array, is_dask
from napari_foe.image.limits import check_limits, require_result_memory
from napari_foe.image.output import default_dtype
from napari_foe.noise.background import marked, with_background
from napari_foe.noise.finding import find_noises, with_levels_reported
from napari_foe.noise.given import noise_of_sigma
from napari_foe.noise.model import Noise
from napari_foe.noise.surveyed import SurveyedNoise
from napari_foe.optics.matching import PSFs
from napari_foe.pairwise.priors import Prior
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.provenance import provenance
from napari_foe.pipeline.settings import Settings
from napari_foe.pipeline.survey.survey import SurveyRequest, frozen, take_survey
from napari_foe.solving import Solver


def denoise(
    image: Array | ArrayLike,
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
    motion: str = Settings.motion,
    line_shift: str = Settings.line_shift,
) -> np.ndarray:
    """Return `image` denoised, in its own shape and units.

    Parameters
    ----------
    image
        Any array of real numbers: NumPy, Dask, zarr or xarray; or an image from `open_image`. That,
        and an xarray, name their axes. Otherwise the last two that are not channels are the plane.
        NaN, infinity and zero padding stay as they are, and do not affect the pixels beside them.
    sigma
        The standard deviation of white Gaussian noise, in the image's units, or one for each
        channel, or an array of a plane's or the image's shape, in which any side may be 1. With
        neither this nor `noise`, the noise is estimated.
    method
        "foe" for Fields of Experts, or "split-moves" for graph cuts.
    model
        For "foe": "default", "fast", or anything else that `load_model` takes.
    strength
        Above 1 smooths more, and below 1 less. Its cube weighs a guided prior; for any other it
        multiplies the noise level.
    noise
        A `Noise`, or one for each channel, as from `estimate_noise`.
    mask
        True where a pixel is known; the others are filled in. Of the image's shape, or a plane's.
        The masked pixels of a masked array are filled in too.
    channel_axis
        An axis of channels, each with a noise of its own. If there is none, an unnamed axis of up to
        six planes is taken for channels when their noise differs by more than their brightness
        explains.
    rgb
        The last axis is red, green, blue and perhaps alpha, which is left as it is.
    tile
        The longest side, within the plane, of a block that is solved at once. The default is 1024.
    dtype
        The result's type. The default is float32, or float64 for types that float32 does not hold:
        float64 and integers of 32 bits or more. Integers are rounded, and NaN is 0. A type that
        cannot hold the image's own values is refused.
    axes
        The two axes of the plane, if they are not the last.
    region
        Slices of the part to denoise and return. Unlike a crop, it sees the pixels around it.
    prior
        For "split-moves": a `TruncatedLinear` or `TruncatedQuadratic`, with its threshold in σ.
    solver
        Another solver for the method's energy.
    linked_axes
        The axes along which planes help one another. "auto" links those whose neighbouring planes
        are alike, and ``()`` is plane by plane. Split moves always work plane by plane.
    hot_pixels
        "mend" replaces hot and dead pixels, and "keep" leaves them.
    stripes
        "rows", "columns" or "both" removes an offset from each of those, and any ripple of a scanner.
    motion
        "auto" finds drift, shaking and flow, and links planes along them. "none" links each pixel with
        the same one in the next plane. Either way, the result moves as the image does.
    line_shift
        "remove" aligns the lines of a bidirectional scan, if every second one is found to be shifted.
        "keep" leaves the shift in the result.

    Returns
    -------
    array
        A new array, of the shape of `image` or `region`. A Dask array gives a lazy Dask array, and
        all others give a NumPy array. An image from `open_image` gives another, for `save_image`.

    Warns
    -----
    UserWarning
        If no noise is found, so that the image or a channel comes back as it is; if the noise
        cannot be told from texture, so that little is removed; or if `dtype` clips any pixels.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_foe as foe
    >>> truth = np.full((64, 64), 100.0)
    >>> truth[:, 32:] = 200
    >>> noisy = np.random.default_rng(0).normal(truth, 10)
    >>> result = foe.denoise(noisy)
    >>> print(f"{np.std(noisy - truth):.0f}", np.std(result - truth) < 2.5)
    10 True
    """
    return _result(plan_for(**locals(), to_run=True), isinstance(image, Image))


def deconvolve(
    image: Array | ArrayLike,
    psf: PSFs | None = None,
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
    motion: str = Settings.motion,
    line_shift: str = Settings.line_shift,
    iterations: int | None = None,
) -> np.ndarray:
    """Return `image` freed of its blur and its noise, in its own shape and units.

    This finds the sharp scene that best explains the image's photons and read noise, under a Fields
    of Experts prior. The scene cannot go below the background. The arguments that are not described
    here are those of `denoise`.

    Parameters
    ----------
    psf
        An array of two axes, or three for a z-stack, with the image's pixel size and its centre at
        ``shape // 2``. Its size, its sum and its background level do not matter. It may also be a
        `PSF`, from `Optics`, `psf_from_beads` or `load_psf`; or a list with one for each channel.
        An image from `open_image` needs none, if its file gives the optics.
    method
        "foe", or "richardson-lucy" for that classic method, as a reference.
    iterations
        For "richardson-lucy" alone. The default is 30.
    strength
        Above 1 gives a smoother result, and below 1 a sharper and noisier one.
    linked_axes
        As for `denoise`. The axis z of a PSF of three axes is always linked, and "auto" then links
        no other. It is the axis named z, or else the last one that has no role.
    motion
        A deconvolution does not follow motion.

    Returns
    -------
    array
        A new array, of the shape of `image` or `region`. A Dask array gives a lazy Dask array.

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
    if psf is None and hasattr(image, "psf"):
        psf = image.psf()
    if psf is None:
        raise TypeError("psf must be an array or a PSF, not None. Without a blur, use denoise().")
    return _result(plan_for(**locals(), to_run=True), isinstance(image, Image))


def plan_for(
    image: Array | ArrayLike,
    psf: PSFs | None = None,
    sigma: ArrayLike | None = None,
    *,
    mask: Array | ArrayLike | None = None,
    channel_axis: int | None = None,
    rgb: bool = False,
    axes: Sequence[int] | None = None,
    region: Window | None = None,
    iterations: int | None = None,
    to_run: bool = False,
    **fields: Any,
) -> Plan:
    """Return the plan for the arguments of `denoise` or `deconvolve`, which are about `to_run` it."""
    settings = Settings(**fields).with_iterations(iterations)
    source = Image.of(image, mask, channel_axis, rgb, axes)
    if to_run and not is_dask(source.data):  # before the survey, which reads a large image for long
        dtype = np.dtype(settings.dtype or default_dtype(source.data.dtype))
        require_result_memory(shape_of(source.region(region)), dtype)
    if sigma is not None:
        if settings.noise is not None:
            raise ValueError(f"Give sigma ({sigma}) or noise, not both.")
        settings = replace(settings, noise=noise_of_sigma(sigma, source))
    return Plan(_checked(source), settings, region, psf=psf)


def _result(plan: Plan, with_metadata: bool) -> np.ndarray:
    source = plan.image
    unexpected = bool(plan.operator.axes) or (plan.noise_found and source.mask is None)
    if is_dask(source.data):
        from napari_foe.pipeline.lazy import lazy_result

        result = cast(np.ndarray, lazy_result(plan))
    else:
        result = plan.run()
    unchanged = plan.unchanged if unexpected else None
    for warning in filter(None, (unchanged, *plan.cautions)):
        warnings.warn(warning, stacklevel=3)
    if not with_metadata:
        return result
    image = source.with_data(result, plan.region)
    return cast(np.ndarray, replace(image, native=image.native | {"provenance": provenance(plan)}))


def estimate_noise(
    image: Array | ArrayLike,
    *,
    mask: Array | ArrayLike | None = None,
    channel_axis: int | None = None,
    rgb: bool = False,
    axes: Sequence[int] | None = None,
    freeze: bool = False,
    background: Array | ArrayLike | None = None,
) -> SurveyedNoise | tuple[SurveyedNoise, ...]:
    """Return the noise of `image`, from a sample of it. Most arguments are those of `denoise`.

    With `freeze`, the result keeps the whole survey of this image: its noise, its linked axes, and
    what the prior is tuned by. Other images that are denoised or deconvolved with it then get exactly
    the same treatment, and nothing is measured of them.

    `background` is True where there is no specimen, in an array of the image's or a plane's shape. The
    noise's level and correlation are then measured there. It must hold a square of 16 × 16 pixels.

    Returns
    -------
    SurveyedNoise or tuple of SurveyedNoise
        One for each channel or colour if `channel_axis`, `rgb` or an xarray's dimensions name any,
        and otherwise a single one. Pass it to `denoise` as `noise`.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_foe as foe
    >>> noisy = np.random.default_rng(0).normal(100, 10, (128, 128))
    >>> round(foe.estimate_noise(noisy).sigma)
    10
    """
    source = _checked(Image.of(image, mask, channel_axis, rgb, axes))
    check_limits(source, source.region())
    noises = find_noises(source, source.region())
    if background is not None:
        noises = with_background(*marked(source, background), noises)
    if freeze:
        survey = take_survey(source, source.region(), SurveyRequest(noises, guess_channels=False))
        noises = frozen(source, source.region(), survey)
    else:
        noises = with_levels_reported(source, noises)
    return noises[0] if source.channel_axis is None else noises


def _checked(source: Image) -> Image:
    """Refuse an image of one plane in which nothing is known."""
    alone = all(source.shape[axis] == 1 for axis in source.stack_axes)
    if alone and isinstance(source.data, np.ndarray) and not is_dask(source.mask):
        known = np.isfinite(source.data)
        if not (known if source.mask is None else known & (np.asarray(source.mask) != 0)).any():
            raise ValueError(
                "image has no known pixel: all are NaN, infinite or outside the mask. "
                "A mask is True where a pixel is known."
            )
    return source
