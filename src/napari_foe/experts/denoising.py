"""The problem and the solver with which a model denoises an image whose noise has σ = 1."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter

from napari_foe._utils.hints import Values
from napari_foe.experts.first_guess import first_guess
from napari_foe.experts.levenberg_marquardt import LevenbergMarquardt
from napari_foe.experts.linear.chebyshev import settling_steps
from napari_foe.experts.linear.conjugate_gradients import ILL_CONDITIONED
from napari_foe.experts.model import Model
from napari_foe.experts.problem import FoEProblem
from napari_foe.physics.observation import Observation, Posed

#: A model for grey levels 0..255 sees the noise as this many levels.
_LEVELS_A_SIGMA = 20.0
#: Such a model describes natural images, and its prior is too strong for a minimum to look like
#: one. These weights, by filter size, are the best for Roth's filters on Berkeley's training crops.
_WEIGHTS = {2: 0.5, 3: 0.25, 5: 0.14}
#: The weight of the pixels along a border. Less would cost the training images more than it gains.
_BORDER = 0.7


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


def solver_for(model: Model) -> LevenbergMarquardt:
    """Return a solver that stops when the picture no longer improves, however `model` is tuned."""
    curvature = model.curvature if model.tuning is None else model.tuning.curvature
    if curvature > ILL_CONDITIONED:
        return LevenbergMarquardt()
    return LevenbergMarquardt("chebyshev", 0.0, settling_steps(model, curvature))


def pose(model: Model | Sequence[Model], observation: Observation) -> Posed:
    """Return the problem of an `observation`, under one model or one for each linked axis.

    A model of one scale gets a margin, so that every pixel lies in m² patches. It starts as a mirror
    image but counts as missing, or its noise would count twice. Other models mirror by themselves,
    and get the margin only for an image that is thinner than their filters. They start from a
    `first_guess`.
    """
    first = model if isinstance(model, Model) else model[0]
    start, weights, scale = observation
    margin = 0 if first.coarser and min(start.shape[-2:]) >= first.size else first.size - 1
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

    def solution(image: Values) -> Values:
        return image[inside]

    if first.coarser and not margin:
        # The prior mirrors a border, and would take the noise of a pixel there for that of two.
        weights = np.broadcast_to(weights, start.shape).astype(np.float32, order="C")
        weights[..., [0, -1], :] *= _BORDER
        weights[..., [0, -1]] *= _BORDER
    problem = FoEProblem(start, model, 1.0, data_weights=weights, noise_scale=scale)
    if first.coarser:
        start = first_guess(
            Observation(start, weights, scale) if margin else observation, first.depth > 1
        )
    return Posed(problem, start, solution)
