"""The problem and the solver with which a model denoises an image whose noise has σ = 1."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter

from napari_foe.experts.levenberg_marquardt import LevenbergMarquardt
from napari_foe.experts.linear.chebyshev import settling_steps
from napari_foe.experts.linear.conjugate_gradients import ILL_CONDITIONED
from napari_foe.experts.model import Model
from napari_foe.experts.problem import FoEProblem
from napari_foe.solving.observation import Observation, Posed

#: A model for grey levels 0..255 sees the noise as this many levels.
_LEVELS_A_SIGMA = 20.0
#: Such a model describes natural images, and its prior is too strong for a minimum to look like
#: one. These weights, by filter size, are the best for Roth's filters on Berkeley's training crops.
_WEIGHTS = {2: 0.5, 3: 0.25, 5: 0.14}
#: The noise of a plane is judged against that of the planes within about so many of it.
_NEIGHBOURS = 6.0
#: The greatest weight of a guided prior, beyond which its solver would take too long.
_HEAVIEST = 100.0


def in_sigma_units(model: Model) -> Model:
    """Return the model to use on an image that is divided by its noise level."""
    if model.units == "sigma":
        return model
    if model.units == "image":
        raise ValueError(
            "model has been scaled to one image's units, which suits a FoEProblem only. Pass the "
            "model from before scaled(): it is scaled to the noise here."
        )
    weight = float(np.interp(model.size, list(_WEIGHTS), list(_WEIGHTS.values())))
    return replace(model.multiplied([(_LEVELS_A_SIGMA, weight)] * len(model.banks)), units="sigma")


def at_strength(model: Model, strength: float) -> Model:
    """Return the prior for a `strength`. Without a guide it stays, and the data term scales σ."""
    if model.guide is None or strength == 1:
        return model
    return model.multiplied([(1.0, min(strength**3, _HEAVIEST))] * len(model.banks))


def solver_for(model: Model, strength: float = 1.0) -> LevenbergMarquardt:
    """Return a solver that stops when the picture no longer improves, however `model` is tuned."""
    curvature = model.tuning.curvature if model.tuning else model.curvature
    if curvature > ILL_CONDITIONED and not model.guide:
        return LevenbergMarquardt()
    # A guide's start is for a strength of 1, and further from the minimum of any other.
    more = min(math.ceil(3 * abs(math.log2(strength))), 3) if model.guide else 0
    return LevenbergMarquardt("chebyshev", 0.0, settling_steps(model, curvature) + more)


def pose(model: Model | Sequence[Model], observation: Observation) -> Posed:
    """Return the problem of an `observation`, under one model or one for each linked axis.

    A model of one scale gets a margin, so that every pixel lies in m² patches. It starts as a mirror
    image but counts as missing, or its noise would count twice. Other models mirror by themselves.
    """
    first = model if isinstance(model, Model) else model[0]
    start, weights, scale = observation
    margin = 0 if first.coarser else first.size - 1
    inside = np.s_[..., margin : margin + start.shape[-2], margin : margin + start.shape[-1]]
    if margin:
        values, widths = start, [(0, 0)] * (start.ndim - 2) + [(margin, margin)] * 2
        # Mirrored again and again, the noise of a thin image would pass for stripes.
        if min(values.shape[-2:]) < margin:
            start = gaussian_filter(values, 1.2, axes=(-2, -1))
        start = np.pad(start, widths, "symmetric")
        start[inside] = values
        weights = np.pad(np.broadcast_to(np.asarray(weights, np.float32), values.shape), widths)
        scale = (
            None if scale is None else np.pad(np.broadcast_to(scale, values.shape), widths, "edge")
        )
    if scale is not None and first.guide and first.guide.linked:
        scale = gaussian_filter(scale**-2.0, _NEIGHBOURS, axes=range(np.ndim(scale) - 2)) ** -0.5
    problem = FoEProblem(start, model, 1.0, data_weights=weights, noise_scale=scale)
    return Posed(problem, problem.starting_image(None), lambda image: image[inside])
