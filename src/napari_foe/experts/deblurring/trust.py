"""How far a PSF can be trusted, judged by what the solution fails to explain.

No real PSF is exact. The later steps of a deconvolution recover what the blur passes most weakly, and
with a wrong PSF they make holes and rings instead. Then the misfit stays well above the noise, and
hardly lower than it was early on. Where that is so, the result falls back towards the early scene.
"""

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Singles, Values
from napari_foe.experts.problem import FoEProblem
from napari_foe.image.smoothing import blurred, enlarged, halved

#: For these shares of the early misfit that are left, the early scene has these shares of the result.
_LEFT, _FALLBACK = (0.03, 0.15, 0.5), (0.0, 0.5, 0.9)
#: A misfit begins to count, and counts whole, at these multiples of the noise's own.
_CLEAR = 1.5, 2.5
#: Where the light is dim, a misfit says more of the prior than of the PSF. It is judged against this.
_LEAST_EARLY = 8.0


def misfit_of(problem: FoEProblem, root: Values) -> Singles:
    """Return the power of the smoothed residual over the noise's, for coarse cells of the plane."""
    assert problem.operator is not None and problem.photons is not None
    dark, gain, top = problem.photons
    light = np.maximum(problem.operator.apply(np.square(root / 2, dtype=np.float32)), 0)
    weights = problem.data_weights * (problem.noisy < top) / (dark + gain * light)
    residual = ((problem.noisy - light) * np.sqrt(weights)).astype(np.float32)
    # A window with a width of 2 holds 16 π pixels.
    squares = 16 * np.pi * blurred(residual.reshape(-1, *light.shape[-2:]), 2.0) ** 2
    cells = halved(squares.mean(axis=0, keepdims=True), 3)[-1]
    return np.asarray(ndimage.gaussian_filter(cells, (0, 2.5, 2.5), truncate=2.5))


def fallback(early: Singles, final: Singles, shape: tuple[int, ...]) -> Singles | float:
    """Return the early scene's share in each pixel of a plane of this `shape`, given both misfits."""
    shares = np.interp((final - 1) / np.maximum(early - 1, _LEAST_EARLY), _LEFT, _FALLBACK)
    if not (shares := shares * np.interp(final, _CLEAR, (0, 1))).any():
        return 0.0
    levels = halved(np.zeros((1, *shape), np.float32), 2)
    return np.asarray(enlarged([*levels, shares.astype(np.float32)])[0])
