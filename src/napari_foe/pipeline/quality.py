"""Measures of a result against a clean image."""

import math
from typing import Any

import numpy as np

from napari_foe.image import Image, Window, relative
from napari_foe.image.arrays import Array
from napari_foe.image.windows import middle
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
