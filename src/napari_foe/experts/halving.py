"""Solving at half the resolution, where the finest details hold nothing but noise.

That is so in most dim fluorescence, which the optics have blurred over several pixels. The solver then
takes a quarter of the time, and tends to leave less noise, since the prior then sees twice as far.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Doubles, Flags, Singles, Values
from napari_foe._utils.parallel import by_strips
from napari_foe.experts.denoising import pose
from napari_foe.experts.model import Model
from napari_foe.experts.tuning import CHANGE_LEVELS, PLANE_LEVELS, excess_powers, statistics_of
from napari_foe.physics.observation import Bundle, Observation, Posed
from napari_foe.physics.probes.pyramid import blurred

#: The finest octave holds a detail where its mean power within so many pixels, and the planes on
#: either side, passes the second number. That of noise is 0.75.
_NEAR, _SHARP = 1.6, 1.65
#: Such a detail is sought in cells of this side. So many planes and cells around it are solved at the
#: whole resolution, since it rings that far at the half, and as many again are a margin for that.
_CELL, _AROUND = 8, np.ones((5, 3, 3), bool)


def _taps(count: int = 40, rolloff: float = 0.3) -> Doubles:
    """Return a filter after which every second sample has white noise again, as Meyer's wavelet does."""
    frequencies, places = (np.arange(400) + 0.5) / 400, np.arange(count) - (count - 1) / 2
    falling = np.clip((frequencies - (1 - rolloff) / 2) / rolloff, 0, 1)
    response = np.cos(np.pi / 2 * falling**2 * (3 - 2 * falling))
    taps = np.cos(np.pi * np.outer(places, frequencies)) @ response
    return np.asarray(taps / taps.sum())


@lru_cache(16)
def _halving(length: int) -> tuple[Singles, Singles]:
    """Return the matrices to half as many samples along an axis of this `length`, and back."""
    even = np.eye(length + length % 2)
    down = ndimage.correlate1d(even, _taps(), 0, origin=-1)[::2]
    up = 2 * down.T[:length]
    down[:, length - 1] += down[:, length:].sum(axis=1)
    return down[:, :length].astype(np.float32), up.astype(np.float32)


def finest_octave(planes: Values) -> Values:
    """Return the part of `planes` that half as many samples cannot hold."""
    (rows, to_rows), (columns, to_columns) = map(_halving, planes.shape[-2:])
    return np.asarray(planes - to_rows @ (rows @ planes @ columns.T) @ to_columns.T)


def _pairs(values: Values | Flags, shape: tuple[int, ...]) -> Singles:
    """Return the means over 2×2 pixels of `values` that broadcast to this `shape`."""
    widths = [(0, 0)] * (len(shape) - 2) + [(0, side % 2) for side in shape[-2:]]
    even = np.pad(np.broadcast_to(np.asarray(values, np.float32), shape), widths, "edge")
    even = even[..., ::2, :] + even[..., 1::2, :]
    return np.asarray((even[..., ::2] + even[..., 1::2]) / 4)


def halved_statistics(measured: Doubles) -> Doubles:
    """Return the `statistics` that an image with these has at half its resolution."""
    excess, parts = excess_powers(measured), []
    for levels in np.split(excess, range(PLANE_LEVELS, len(excess), CHANGE_LEVELS)):
        growth = np.clip(levels[-1] / np.maximum(levels[-2], 1e-3), 1, 4)
        parts += [levels[1:], levels[-1:] * growth]
    return statistics_of(1 + np.concatenate(parts))


def _coarsely(model: Model, observation: Observation) -> Posed:
    """Return the problem of an `observation` at half its resolution."""
    values, weights, scale = observation
    (rows, to_rows), (columns, to_columns) = map(_halving, values.shape[-2:])
    known = weights.dtype == bool and weights.all()
    # The mean of four pixels has half of their noise.
    half = Observation(
        by_strips(lambda part: 2 * (rows @ part.astype(np.float32) @ columns.T), values),
        np.ones((1, 1, 1), bool) if known else _pairs(weights, values.shape),
        None if scale is None else _pairs(scale, values.shape),
    )
    problem, start, inner = pose(model, half)

    def enlarged(part: Values) -> Singles:
        return to_rows @ (part / 2).astype(np.float32) @ to_columns.T

    return Posed(problem, start, lambda x: by_strips(enlarged, inner(x)))


def _sharp_cells(observation: Observation) -> Flags:
    """Return the cells of each plane in which the finest octave is clearly more than noise."""

    def fine_power(values: Values, weights: Values) -> Singles:
        fine = finest_octave(values.astype(np.float32))
        return blurred(np.asarray(fine * fine * weights, np.float32), _NEAR)[:, ::2, ::2]

    values, weights, _ = observation
    power = by_strips(fine_power, values, np.broadcast_to(weights, values.shape))
    power = ndimage.correlate1d(power, [0.25, 0.5, 0.25], 0)
    for axis in (1, 2):
        power = np.maximum.reduceat(power, np.arange(0, power.shape[axis], _CELL // 2), axis)
    return np.asarray(power > _SHARP)


def pose_halved(prior: Model, coarse: Model, observation: Observation) -> Bundle:
    """Return the problems of a stack: all of it under the `coarse` prior, and boxes under the `prior`.

    The boxes hold what is bright and sharp.
    """
    shape, posed, boxes = observation.values.shape, [_coarsely(coarse, observation)], []
    inner = ndimage.binary_dilation(_sharp_cells(observation), _AROUND)
    labels = ndimage.label(ndimage.binary_dilation(inner, _AROUND))[0]
    for number, cells in enumerate(ndimage.find_objects(labels), 1):
        box = (cells[0], *(slice(_CELL * span.start, _CELL * span.stop) for span in cells[1:]))
        parts = (None if e is None else np.broadcast_to(e, shape)[box] for e in observation)
        posed.append(pose(prior, part := Observation(*parts)))  # type: ignore[arg-type]
        share = (
            np.float32(inner[cells] & (labels[cells] == number)).repeat(_CELL, 1).repeat(_CELL, 2)
        )
        boxes.append((box, blurred(share, 2.0)[:, *map(slice, part.values.shape[1:])]))

    def join(solutions: Sequence[Values]) -> list[Values]:
        stack = solutions[0].copy()
        for (box, share), solution in zip(boxes, solutions[1:], strict=True):
            stack[box] += share * (solution - stack[box])
        return [stack]

    return Bundle(posed, join)
