"""The problems of a block with one linked axis."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Values
from napari_foe.experts.denoising import pose
from napari_foe.experts.halving import pose_halved
from napari_foe.experts.model import Model
from napari_foe.experts.series.events import Events
from napari_foe.experts.series.repeats import Repeats
from napari_foe.physics.motion.warping import LINEAR, Motion
from napari_foe.physics.observation import Bundle, Observation
from napari_foe.physics.probes.pyramid import blurred

#: Interpolation loses at most about this share of the noise's power. More is the picture's.
_ALIASED = 0.6
#: Between these sizes, in its own σ, the offset of a row or a column becomes clear. Noise passes the
#: first in one line of two million.
_CLEAR_LINE = 5.0, 6.0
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
    model: Model,
    prior: Model,
    observation: Observation,
    repeats: float,
    coarse: Model | None,
    motion: Motion | None,
) -> Bundle:
    """Return the problems of an `observation`, which may have a `motion`.

    What `repeats` has this share of the solution, and is denoised under a `model` with its stack. The
    rest comes from the `prior` for stacks alone, or mostly from a `coarse` one at half the resolution.
    """
    still = observation if motion is None else stilled(observation, motion)
    whole = Bundle([])
    if repeats < 1:
        whole = (
            Bundle([pose(prior, still)]) if coarse is None else pose_halved(prior, coarse, still)
        )
    posed, ends = list(whole.posed), [len(whole.posed)]
    if repeats:
        assert model.stack is not None
        courses = Repeats(still)
        pictures, events = courses.posed(model), Events(model.stack, courses.leftover())
        ends.append(ends[0] + len(pictures.posed))
        posed += pictures.posed + events.posed

    def join(solutions: Sequence[Values]) -> list[Values]:
        movie = alone = whole.join(solutions[: ends[0]])[0] if whole.posed else solutions[0]
        if repeats:
            movie = pictures.movie(solutions[ends[0] : ends[1]])
            if events.posed:
                movie += courses.in_units(events.movie(solutions[ends[1] :]))
            movie = movie if repeats == 1 else repeats * movie + (1 - repeats) * alone
        if motion is None:
            return [movie]
        # Detail that is too fine to be moved is taken as it is, where it is far above the noise.
        lost = (observation.values - motion.moving(still.values)).astype(np.float32)
        noise = _ALIASED * (1 if observation.scale is None else observation.scale**2)
        movie = motion.moving(movie) + lost * (1 - noise / np.maximum(blurred(lost**2, 1.5), noise))
        return [movie + _of_the_detector(observation, movie)]

    return Bundle(posed, join)


def _of_the_detector(observation: Observation, movie: Values) -> Values:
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
        size = np.abs(mean) * np.sqrt(trust)
        clear = ndimage.maximum_filter(np.interp(size, _CLEAR_LINE, (0, 1)), _BAND, axes=(1, 2))
        offsets += mean * clear * np.interp(size, _BESIDE_A_CLEAR_ONE, (0, 1))
    return offsets
