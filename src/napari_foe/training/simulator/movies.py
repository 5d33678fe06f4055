"""Movies, made from a still picture: motion of the specimen, and changes in it."""

import math
from collections.abc import Callable

import numpy as np
from scipy import ndimage, signal

from napari_foe._utils.hints import Singles
from napari_foe.training.simulator.draws import (
    Random,
    Sides,
    blurred,
    edge,
    field,
    log_uniform,
    pick,
    single,
    splatted,
    turned,
    white,
)

_MARGIN = 8


def movie(random: Random, shape: Sides, picture: Callable[[Sides], Singles]) -> Singles:
    """Return a movie of what `picture` draws."""
    still = picture((1, *(side + 2 * _MARGIN for side in shape[1:])))[0]
    if random.random() < 0.4:
        frames = np.repeat(still[None, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN], shape[0], axis=0)
    else:
        places = np.indices((1, *shape[1:]))[1:] + _MARGIN + pick(random, _MOTIONS)(random, shape)
        frames = ndimage.map_coordinates(still, places, order=2, mode="reflect")
    for change, odds in _CHANGES.items():
        if random.random() < odds:
            frames = np.asarray(change(random, frames), np.float32)
    return frames


def _drift(random: Random, shape: Sides) -> np.ndarray:
    time = np.arange(shape[0])[:, None, None] - shape[0] / 2
    return np.asarray(time * random.normal(0, log_uniform(random, 0.03, 1.2), (2, 1, 1, 1)))


def _jitter(random: Random, shape: Sides) -> np.ndarray:
    return random.normal(0, log_uniform(random, 0.04, 1.5), (2, shape[0], 1, 1))


def _flow(random: Random, shape: Sides) -> np.ndarray:
    widths = log_uniform(random, 1, 8), *[log_uniform(random, 4, 25)] * 2
    return np.array([field(random, shape, widths) for _ in range(2)]) * log_uniform(random, 0.2, 4)


def time_course(random: Random, count: int) -> Singles:
    """Return spikes that decay, an oscillation, a step or a smooth change, of about unit height."""
    time, kind = np.arange(count), random.integers(4)
    if kind == 0:
        spikes = (random.random(count) < 0.05) | (time == random.integers(count))
        return single(signal.lfilter([1], [1, -random.uniform(0, 0.93)], spikes * 1.0))
    if kind == 1:
        return single(np.sin(time / log_uniform(random, 0.4, 5) + random.uniform(0, 7)))
    if kind == 2:
        return single(time >= random.integers(count))
    return field(random, (count,), [log_uniform(random, 0.5, 5)])


def _active_cells(random: Random, frames: Singles) -> Singles:
    radius, height = log_uniform(random, 2, 12), log_uniform(random, 0.3, 4)
    hollow = random.random() * (random.random() < 0.5)
    for _ in range(
        int(np.clip(frames[0].size / radius**2 * log_uniform(random, 0.01, 0.2), 1, 30))
    ):
        along, across = turned(random, frames.shape)
        distance = np.hypot(along * random.uniform(0.7, 1.3), across) - radius
        cell = edge(distance, 1.2) - hollow * edge(distance + radius / 2, 1.2)
        course = random.uniform(0, 0.6) + time_course(random, len(frames))
        frames = frames + height * course[:, None, None] * cell
    return frames


def _particles(random: Random, frames: Singles) -> Singles:
    count = 1 + int(frames[0].size * log_uniform(random, 0.0003, 0.01))
    heading = random.normal(0, log_uniform(random, 0.02, 2), (count, 2))
    paths = random.normal(heading, log_uniform(random, 0.1, 2), (len(frames), count, 2)).cumsum(0)
    paths += random.uniform(0, frames.shape[1:], (count, 2)) - paths.mean(axis=0)
    places = np.c_[np.arange(len(frames)).repeat(count), paths.reshape(-1, 2)]
    lit = random.random(paths.shape[:2]) >= pick(random, {0.0: 3, random.random(): 1})
    width, weights = log_uniform(random, 0.7, 2), lit * random.lognormal(0, 0.3, count)
    spots = blurred(splatted(frames.shape, places, weights.ravel()), (0, width, width))
    return np.asarray(frames + spots * 2 * math.pi * width**2 * log_uniform(random, 1, 8))


def _illumination(random: Random, frames: Singles) -> Singles:
    """Bleaching and flicker."""
    rates = random.normal(random.normal(0, 0.02), log_uniform(random, 0.002, 0.1), len(frames))
    return np.asarray((frames - frames.min()) * np.exp(rates.cumsum())[:, None, None])


def speckle(random: Random, shape: Sides) -> Singles:
    """Return fine speckle, in σ, new in every plane. Only its amplitude tells it from noise."""
    grain = blurred(white(random, shape), (0, *[random.uniform(0.1, 0.7)] * 2))
    patchy = np.exp(random.uniform(0, 0.7) * field(random, shape[1:], (10, 10)))
    return single(grain / grain.std() * patchy * log_uniform(random, 1, 5))


def _cuts(random: Random, frames: Singles) -> Singles:
    """Scene cuts: about one, or one at every frame."""
    cuts = random.random(len(frames)) < pick(random, {1.5 / len(frames): 2, 1.0: 1})
    frames = frames.copy()
    for first in np.flatnonzero(cuts):
        shift = random.integers(0, frames.shape[1:])
        frames[first:] = np.roll(np.flip(frames[first:], int(random.integers(1, 3))), shift, (1, 2))
    return frames


_MOTIONS = {_drift: 1, _jitter: 1, _flow: 2}
_CHANGES = {_active_cells: 0.25, _particles: 0.25, _illumination: 0.2, _cuts: 0.12}
