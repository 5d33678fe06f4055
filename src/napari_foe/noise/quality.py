"""Checks on a result: against a clean image, and by what was taken out of the noisy one."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_foe.noise.model import Noise

Image = NDArray[Any]

_PATCH = 4


def peak_of(clean: Image, dtype: np.dtype[Any]) -> float:
    """Return the peak for PSNR: 255 for 8-bit images, or else the range of `clean`."""
    if dtype == np.uint8:
        return 255.0
    return float(np.nanmax(clean) - np.nanmin(clean)) or 1.0


def psnr(image: Image, clean: Image, peak: float) -> float:
    """Return the peak signal-to-noise ratio in dB, over the pixels that are not NaN."""
    error = float(np.nanmean((np.asarray(image, np.float64) - clean) ** 2))
    return 10 * math.log10(peak**2 / error) if error else math.inf


def ssim(image: Image, clean: Image, peak: float) -> float:
    """Return the structural similarity of two (rows, columns, colours) images; NaN if too small."""
    from skimage.metrics import structural_similarity

    if min(image.shape[:2]) < 7:
        return math.nan
    missing = np.isnan(image) | np.isnan(clean)
    pair = (np.where(missing, np.nanmean(clean), each) for each in (image, clean))
    return float(structural_similarity(*pair, data_range=peak, channel_axis=2))


def describe_residual(noisy: Image, denoised: Image, noise: Noise) -> str:
    """Say whether what was taken out of a 2-D plane looks like `noise`, or holds structure.

    Noise cancels in the mean of a small patch, at a rate that its correlation sets. Structure does
    not. A denoiser cannot remove the coarsest noise, so pure noise stays under the limits here.
    """
    if not noise.sigma:
        return "No noise was found, so nothing was removed."
    variance = noise.sigma**2 + noise.gain * (denoised - noise.level)
    residual = (noisy - denoised) / np.sqrt(np.maximum(variance, max(noise.gain**2, 1e-300)))
    residual = np.nan_to_num(residual)
    size = math.sqrt(np.sum(residual**2) / max(np.count_nonzero(np.isfinite(noisy)), 1))
    rows, columns = (side // _PATCH for side in residual.shape)
    patches = residual[: rows * _PATCH, : columns * _PATCH].reshape(rows, _PATCH, columns, _PATCH)
    coarse = np.sqrt(np.mean(patches.sum(axis=(1, 3)) ** 2)) / _PATCH if patches.size else 0.0
    text = f"What was removed is {size:.2f} times as strong as the noise"
    if size > 1.15 or coarse > 1.1 * noise.coarseness:
        return f"{text}, and holds structure. Lower the strength."
    if size < 0.5:
        return f"{text}: it holds no structure, but much noise may be left."
    return f"{text}, and looks like noise."
