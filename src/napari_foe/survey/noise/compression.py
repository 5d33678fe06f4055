"""The noise that a picture had before JPEG compressed it.

JPEG rounds the cosine coefficients of 8×8 patches to coarse steps. That wipes most fine noise out
and leaves a few large coefficients, which look like detail. How many are left tells the noise's σ.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from napari_foe._utils.hints import Doubles
from napari_foe.survey.noise.patches import RADIUS, SIDE, Cutout, basis


def variance_before_jpeg(cutouts: Sequence[Cutout], step: float) -> float | None:
    """Return the variance of white noise before compression, or None if there was none.

    `step` is one grey level.
    """
    sizes = np.abs(np.concatenate([_aligned(cutout.pixels) for cutout in cutouts])) / step
    sizes = sizes[np.isfinite(sizes).all(axis=1) & (sizes.max(axis=1, initial=0) > 0)]
    if len(sizes) < 100:
        return None
    # Patches with edges are left out. Rounding to grey levels moves a coefficient by under 1.5.
    coarse = sizes[:, RADIUS < 3.2].sum(axis=1)
    sizes = sizes[coarse <= np.median(coarse)][:, RADIUS >= 3.2]
    sigmas = []
    for column in sizes.T:
        left = column[column > 1.5]
        if 8 <= len(left) <= 0.6 * len(column) and (first := np.percentile(left, 25)) > 5:
            sigmas.append(first / 2 / -special.ndtri(len(left) / len(column) / 2))
    return float(step * np.percentile(sigmas, 30)) ** 2 if len(sigmas) >= 4 else None


def _aligned(pixels: Doubles) -> Doubles:
    """Return the coefficients of the patches of the grid at whose edges the steps are largest."""
    if min(pixels.shape) < 3 * SIDE:
        return np.zeros((0, len(RADIUS)))
    for _ in range(2):
        bends = np.sqrt(np.abs(np.nan_to_num(np.diff(pixels, 3, axis=0)))).mean(axis=1)
        first = (np.argmax([bends[phase::SIDE].mean() for phase in range(SIDE)]) + 2) % SIDE
        pixels = pixels[first : first + (len(pixels) - first) // SIDE * SIDE].T
    patches = pixels.reshape(len(pixels) // SIDE, SIDE, -1, SIDE).swapaxes(1, 2)
    return np.asarray(basis(SIDE) @ patches @ basis(SIDE).T).reshape(-1, len(RADIUS))
