"""The stages of a denoising with linked planes, in the order in which a recipe has them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Values
from napari_foe.experts.model import Model
from napari_foe.image.smoothing import blurred
from napari_foe.movies.long_range import residual_correction
from napari_foe.movies.motion import find_motion
from napari_foe.movies.repeats import LocalLowRank
from napari_foe.movies.warping import LINEAR, Motion
from napari_foe.solving.observation import Observation, Posed
from napari_foe.solving.stage import Part, Stage

#: Resampling loses at most about this fraction of the noise's power. Any more is signal.
_MAX_ALIASED_NOISE = 0.6
#: The ends of a ramp on the z-score of a row's or a column's offset. Noise exceeds the first in one
#: line of 150,000.
_LINE_THRESHOLDS = 4.5, 5.5
#: Hysteresis: within a band of this many lines around a significant one, lower thresholds apply.
_BAND, _BAND_THRESHOLDS = 17, (3.0, 4.5)


@dataclass(frozen=True)
class Deinterleave(Stage[int]):
    """Separates the channels of a stack in which they are interleaved with this `period`."""

    period: int
    name = "deinterleave"
    sentence = "Channels that alternated from plane to plane were solved separately."

    def forward(self, parts: Sequence[Part]) -> tuple[list[Part], int]:
        period = min([self.period, *(len(part.observation.values) for part in parts)])
        return [
            Part(_every(observation, first, period), component)
            for first in range(period)
            for observation, component in parts
        ], len(parts)

    def inverse(self, solutions: Sequence[Values], memo: int) -> list[Values]:
        return [_interleaved(solutions[component::memo]) for component in range(memo)]


class Aligned(NamedTuple):
    """An observation, its motion if it has any, and its registered version."""

    moving: Observation
    motion: Motion | None
    still: Observation


@dataclass(frozen=True)
class Align(Stage[list[Aligned]]):
    """Registers the planes by the motion of their first colour component.

    If the specimen `repeats`, each plane is compared with all others, and else with its neighbours.
    """

    repeats: bool
    name = "align"
    sentence = (
        "Planes were searched for motion and, where the specimen moved, linked along it; the result "
        "is unregistered."
    )

    def forward(self, parts: Sequence[Part]) -> tuple[list[Part], list[Aligned]]:
        memo, motion = [], None
        for observation, component in parts:
            motion = motion if component else self._motion_of(observation)
            still = observation if motion is None else registered(observation, motion)
            memo.append(Aligned(observation, motion, still))
        return [Part(a.still, b.component) for a, b in zip(memo, parts, strict=True)], memo

    def inverse(self, solutions: Sequence[Values], memo: list[Aligned]) -> list[Values]:
        return list(map(_unregistered, solutions, memo))

    def _motion_of(self, observation: Observation) -> Motion | None:
        values, _, scale = observation
        if scale is not None:
            values = (values - values.mean(axis=(1, 2), keepdims=True)) / scale
        return find_motion(values, len(values) if self.repeats else 3)


class Restore(Stage[Sequence[Part]]):
    """Adds to each minimum its `residual_correction`."""

    name = "restore"
    sentence = (
        "For linked planes, one step followed the solver: gratings and broad events that stood clear "
        "of the noise in the residual were added back, by soft thresholds."
    )

    def forward(self, parts: Sequence[Part]) -> tuple[Sequence[Part], Sequence[Part]]:
        return parts, parts

    def inverse(self, solutions: Sequence[Values], memo: Sequence[Part]) -> list[Values]:
        return [
            x + residual_correction(part.observation, x)
            for x, part in zip(solutions, memo, strict=True)
        ]


@dataclass(frozen=True)
class Decompose(Stage[None]):
    """Splits each part into its low-rank pictures, under a `model` for planes, and the residual.

    The residual holds whatever happens once or moves by itself. The pictures are posed already,
    since their start decides what the residual is.
    """

    model: Model
    name = "decompose"
    sentence = (
        "Where planes repeated, the result was the sum of a minimum in a local low-rank temporal "
        "basis and one of its residual."
    )

    def forward(self, parts: Sequence[Part]) -> tuple[list[Posed | Part], None]:
        halves: list[Posed | Part] = []
        for observation, component in parts:
            pictures = LocalLowRank(observation).posed(self.model)
            residual = (observation.values - pictures.solution(pictures.start)) * (
                observation.weights > 0
            )
            halves += [pictures, Part(observation._replace(values=residual), component)]
        return halves, None

    def inverse(self, solutions: Sequence[Values], memo: None) -> list[Values]:
        return [a + b for a, b in zip(solutions[::2], solutions[1::2], strict=True)]


def _every(observation: Observation, first: int, period: int) -> Observation:
    """Return the planes of an `observation` that lie a `period` apart, from the `first`."""
    shape = observation.values.shape
    arrays = (None if a is None else np.broadcast_to(a, shape)[first::period] for a in observation)
    return Observation(*arrays)  # type: ignore[arg-type]


def _interleaved(stacks: Sequence[Values]) -> Values:
    """Return the stack in which the planes of these `stacks` are interleaved."""
    whole = np.empty((sum(map(len, stacks)), *stacks[0].shape[1:]))
    for first, stack in enumerate(stacks):
        whole[first :: len(stacks)] = stack
    return whole


def registered(observation: Observation, motion: Motion) -> Observation:
    """Return the `observation` registered on a `motion`'s canvas, with no weight off frame."""
    values, weights, scale = observation
    still, known = motion.registered(values)
    if weights.dtype == bool and weights.all():
        return Observation(still, known)
    weights = known * motion.registered(np.broadcast_to(weights, values.shape), LINEAR)[0]
    if scale is not None:
        scale = motion.registered(np.broadcast_to(scale, values.shape), LINEAR)[0]
    return Observation(still, weights, scale)


def _unregistered(movie: Values, aligned: Aligned) -> Values:
    """Return the denoised, registered `movie` warped back to the original frames."""
    observation, motion, still = aligned
    if motion is None:
        return movie
    # Detail that resampling loses is added back with a local Wiener gain.
    lost = (observation.values - motion.moving(still.values)).astype(np.float32)
    noise = _MAX_ALIASED_NOISE * (1 if observation.scale is None else observation.scale**2)
    movie = motion.moving(movie) + lost * (1 - noise / np.maximum(blurred(lost**2, 1.5), noise))
    return np.asarray(movie + _fixed_line_offsets(observation, movie))


def _fixed_line_offsets(observation: Observation, movie: Values) -> Values:
    """Return the significant offsets of whole rows and columns in the `movie`'s residual.

    The dark edge of a scan stays where it is, and must not move along with the specimen. A line's
    mean over all frames is tested first, and then that in each.
    """
    values = observation.values
    weights = np.broadcast_to(np.asarray(observation.weights, np.float32), values.shape)
    residual, offsets = (values - movie) * weights, np.zeros(values.shape, np.float32)
    for axes in ((0, 1), (0, 2), (1,), (2,)):
        total = np.maximum(weights.sum(axes, keepdims=True), 1)
        mean = (residual - offsets * weights).sum(axes, keepdims=True) / total
        z_score = np.abs(signed := mean * np.sqrt(total))
        of_three = np.abs(ndimage.uniform_filter(signed, 3, axes=(1, 2))) * np.sqrt(3)
        significant = np.interp(np.maximum(z_score, of_three), _LINE_THRESHOLDS, (0, 1))
        significant = ndimage.maximum_filter(significant, _BAND, axes=(1, 2))
        offsets += mean * significant * np.interp(z_score, _BAND_THRESHOLDS, (0, 1))
    return offsets
