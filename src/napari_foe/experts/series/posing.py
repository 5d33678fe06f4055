"""The problems of a block with linked planes."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Values
from napari_foe.experts.denoising import pose
from napari_foe.experts.model import Model
from napari_foe.experts.series.repeats import Repeats
from napari_foe.physics.long_range import lost_part
from napari_foe.physics.motion.warping import LINEAR, Motion
from napari_foe.physics.observation import Bundle, Observation
from napari_foe.physics.smoothing import blurred

#: Interpolation loses at most about this share of the noise's power. More is the picture's.
_ALIASED = 0.6
#: Between these sizes, in its own σ, the offset of a row or a column becomes clear. Noise passes the
#: first in one line of 150,000.
_CLEAR_LINE = 4.5, 5.5
#: Within a band of so many lines around a clear one, less is enough.
_BAND, _BESIDE_A_CLEAR_ONE = 17, (3.0, 4.5)


def stilled(observation: Observation, motion: Motion) -> Observation:
    """Return the `observation` on the canvas of a `motion`, with no weight where a frame ends."""
    values, weights, scale = observation
    still, known = motion.stilled(values)
    if weights.dtype == bool and weights.all():
        return Observation(still, known)
    weights = known * motion.stilled(np.broadcast_to(weights, values.shape), LINEAR)[0]
    if scale is not None:
        scale = motion.stilled(np.broadcast_to(scale, values.shape), LINEAR)[0]
    return Observation(still, weights, scale)


def pose_series(
    priors: Sequence[Model],
    observation: Observation,
    of_pictures: Model | None = None,
    motion: Motion | None = None,
) -> Bundle:
    """Return the problems of an `observation`, which may have a `motion`, under `priors` for its axes.

    With a prior `of_pictures`, that denoises it in a low-rank temporal basis, and the other sees only
    the residual, which holds whatever happens once or moves by itself.
    """
    rest = still = observation if motion is None else stilled(observation, motion)
    posed = []
    if of_pictures is not None:
        posed.append(pictures := Repeats(still).posed(of_pictures))
        repeated = pictures.solution(pictures.start)
        rest = still._replace(values=(still.values - repeated) * (still.weights > 0))
    posed.append(pose(priors, rest))

    def join(solutions: Sequence[Values]) -> list[Values]:
        movie = sum(solutions[1:], solutions[0])
        movie = movie + lost_part(still, movie) if priors[0].guide else movie
        if motion is None:
            return [movie]
        # Detail that is too fine to be moved is taken as it is, where it is far above the noise.
        lost = (observation.values - motion.moving(still.values)).astype(np.float32)
        noise = _ALIASED * (1 if observation.scale is None else observation.scale**2)
        movie = motion.moving(movie) + lost * (1 - noise / np.maximum(blurred(lost**2, 1.5), noise))
        return [movie + _fixed_line_offsets(observation, movie)]

    return Bundle(posed, join)


def _fixed_line_offsets(observation: Observation, movie: Values) -> Values:
    """Return the clear offsets of whole rows and columns that the `movie` lacks.

    The dark edge of a scan stays where it is, and must not move along with the specimen. What a line
    has in all frames is judged first, and then what it has in each.
    """
    values = observation.values
    weights = np.broadcast_to(np.asarray(observation.weights, np.float32), values.shape)
    left, offsets = (values - movie) * weights, np.zeros(values.shape, np.float32)
    for axes in ((0, 1), (0, 2), (1,), (2,)):
        trust = np.maximum(weights.sum(axes, keepdims=True), 1)
        mean = (left - offsets * weights).sum(axes, keepdims=True) / trust
        size = np.abs(signed := mean * np.sqrt(trust))
        of_three = np.abs(ndimage.uniform_filter(signed, 3, axes=(1, 2))) * np.sqrt(3)
        clear = np.interp(np.maximum(size, of_three), _CLEAR_LINE, (0, 1))
        clear = ndimage.maximum_filter(clear, _BAND, axes=(1, 2))
        offsets += mean * clear * np.interp(size, _BESIDE_A_CLEAR_ONE, (0, 1))
    return offsets
