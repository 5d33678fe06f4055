"""The problem and the solver with which a model denoises an image whose noise has σ = 1."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from napari_foe.experts.levenberg_marquardt import LevenbergMarquardt
from napari_foe.experts.linear.chebyshev import settling_steps
from napari_foe.experts.linear.conjugate_gradients import STIFF
from napari_foe.experts.model import Model
from napari_foe.experts.problem import FoEProblem

#: A model for grey levels 0..255 sees the noise as this many levels.
_LEVELS_A_SIGMA = 20.0
#: Such a model describes natural images, and its prior is too strong for a minimum to look like
#: one. These weights, by filter size, are the best for Roth's filters on the training images.
_WEIGHTS = {2: 0.5, 3: 0.25, 5: 0.14}


def in_sigma_units(model: Model) -> Model:
    """Return the model to use on an image that is divided by its noise level."""
    if model.units == "sigma":
        return model
    weight = float(np.interp(model.size, list(_WEIGHTS), list(_WEIGHTS.values())))
    return replace(model.scaled(_LEVELS_A_SIGMA), alpha=weight * model.alpha, units="sigma")


def solver_for(model: Model) -> LevenbergMarquardt:
    """Return a solver that stops when the picture no longer improves."""
    if model.curvature > STIFF:
        return LevenbergMarquardt()
    return LevenbergMarquardt("chebyshev", 0.0, settling_steps(model.curvature))


def padded_problem(
    noisy: NDArray[Any], known: NDArray[np.bool_], model: Model
) -> tuple[FoEProblem, NDArray[Any], tuple[slice, ...]]:
    """Return a problem in which every pixel lies in m² patches, its start, and where `noisy` is.

    The margin starts as a mirror image but counts as missing, or its noise would count twice.
    """
    margin = model.size - 1
    # Mirrored again and again, the noise of a thin image would pass for stripes.
    mirrored = gaussian_filter(noisy, 1.2) if min(noisy.shape) < margin else noisy
    start = np.pad(mirrored, margin, "symmetric")
    inside = tuple(slice(margin, margin + side) for side in noisy.shape)
    start[inside] = noisy
    return FoEProblem(start, model, 1.0, mask=np.pad(known, margin)), start, inside
