"""Measures of a result: against a clean image, and plane by plane against its raw data."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from napari_foe._utils.hints import Flags
from napari_foe.image import Image, Window, relative
from napari_foe.image.arrays import Array
from napari_foe.image.windows import middle, with_span
from napari_foe.pipeline.plan import Plan


def peak_of(clean: np.ndarray, dtype: np.dtype[Any]) -> float:
    """Return the peak for PSNR: 255 for 8-bit images, or else the range of `clean`."""
    if dtype == np.uint8:
        return 255.0
    return float(np.nanmax(clean) - np.nanmin(clean)) or 1.0


def psnr(image: np.ndarray, clean: np.ndarray, peak: float) -> float:
    """Return the peak signal-to-noise ratio in dB, over the pixels that are not NaN."""
    error = float(np.nanmean((np.asarray(image, np.float64) - clean) ** 2))
    return 10 * math.log10(peak**2 / error) if error else math.inf


def ssim(image: np.ndarray, clean: np.ndarray, peak: float) -> float:
    """Return the structural similarity of two (rows, columns, colours) images; NaN if too small."""
    from skimage.metrics import structural_similarity

    if min(image.shape[:2]) < 7:
        return math.nan
    missing = np.isnan(image) | np.isnan(clean)
    pair = (np.where(missing, np.nanmean(clean), each) for each in (image, clean))
    return float(structural_similarity(*pair, data_range=peak, channel_axis=2))


def scores(plan: Plan, result: Image, viewed: Window, clean: Array) -> str:
    """Return the PSNR and the SSIM of the middle of the `viewed` plane, before and after."""
    source = plan.image
    if tuple(clean.shape) != source.shape:
        return f"The clean layer must have the image's shape {source.shape}, not {clean.shape}."
    window = middle(viewed, source.plane, 1024)
    truth = Image.of(clean, rgb=source.rgb, plane=source.plane).read(window)
    images = source.read(window), result.read(relative(window, plan.region))
    peak = peak_of(truth, clean.dtype)
    psnrs, ssims = ([score(image, truth, peak) for image in images] for score in (psnr, ssim))
    return (
        f"PSNR {psnrs[0]:.2f} → {psnrs[1]:.2f} dB (peak {peak:.4g})\n"
        f"SSIM {ssims[0]:.3f} → {ssims[1]:.3f}"
    )


def means_along(
    plan: Plan, results: Sequence[Image], axis: int, window: Window, inside: Flags
) -> Iterator[list[float]]:
    """Yield the means of the raw data and of the `results` `inside` a `window`, plane by plane."""
    for step in range(plan.region[axis].start, plan.region[axis].stop):
        plane = with_span(window, axis, step, step + 1)
        read = (
            plan.image.read(plane),
            *(each.read(relative(plane, plan.region)) for each in results),
        )
        known = [values[inside][np.isfinite(values[inside])] for values in read]
        yield [values.mean() if values.size else np.nan for values in known]


def subtract(plan: Plan, result: Image, region: Window, out: np.ndarray) -> Iterator[None]:
    """Write the raw data of a `region`, less the `result`, to `out`."""
    for plane in plan.image.planes(region):
        kept = result.read(relative(plane, plan.region))
        with np.errstate(over="ignore"):
            removed = np.nan_to_num(plan.image.read(plane) - kept)
            plan.image.arranged(out[relative(plane, region)])[...] = removed
        yield None
