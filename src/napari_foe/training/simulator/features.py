"""Features that are planted in a scene, so that training can penalise the loss of their signal.

A feature's size is its norm in units of σ, which is its SNR under a matched filter.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from napari_foe._utils.hints import Singles
from napari_foe.training.simulator.draws import (
    Random,
    Sides,
    edge,
    log_uniform,
    pick,
    single,
    turned,
)
from napari_foe.training.simulator.movies import time_course

Box = tuple[slice, ...]


class Feature(NamedTuple):
    """A `pattern` of unit norm within a `box` of the scene."""

    box: Box
    pattern: Singles
    size: float
    #: The multiple-testing threshold: the size that noise alone reaches somewhere in a large image.
    chance: float
    #: The filter whose response is to be preserved, up to a factor.
    probe: Singles


def features(random: Random, shape: Sides, count: int) -> Iterator[Feature]:
    """Yield features of every kind, from faint to very bright."""
    for _ in range(count):
        outline = pick(random, _OUTLINES)
        size = log_uniform(random, *pick(random, {(4, 6): 1, (6, 20): 8, (20, 400): 1}))
        yield from _placed(random, shape, *outline(random, shape), size)
    if random.random() < (0.1 if shape[0] > 1 else 0.5):
        yield from _single_molecules(random, shape)
    if shape[0] > 1 and random.random() < 0.45:
        for _ in range(random.integers(1, 5)):
            yield from _particle(random, shape)
    if random.random() < (0.3 if shape[0] > 1 else 0.2):
        yield _grating(random, shape)
    elif shape[0] > 1 and random.random() < 0.15:
        yield from _placed(random, shape, *_flash(random, shape), log_uniform(random, 6, 40))


def chance_peaks(random: Random, shape: Sides, count: int) -> Iterator[Feature]:
    """Yield the extreme noise peaks of a large image, which a small one would seldom show."""
    for _ in range(count):
        outline = pick(random, {_spot: 8, _line: 1, _patch: 1})
        yield from _placed(random, shape, *outline(random, shape), random.uniform(2, 4))


def _placed(
    random: Random,
    shape: Sides,
    box: Box,
    outline: Singles,
    chance: float,
    size: float,
    sign: int = 0,
) -> Iterator[Feature]:
    """Yield the feature with this `outline` in the plane, and a random time course."""
    if outline.ndim == 2:
        course = _course(random, shape[0])
        if shape[0] > 3 and random.random() < 0.25:  # a low-rank basis has removed its mean
            course = course - random.uniform(0.5, 1) * course.mean()
        outline = course[:, None, None] * outline
    if (norm := float(np.linalg.norm(outline))) > 0.05:
        pattern = np.asarray(outline * (sign or pick(random, {1: 2, -1: 1})) / norm, np.float32)
        # With a power above 1, the peak counts more than the rim.
        probe = single(pattern * np.abs(pattern) ** random.uniform(0, 1.5))
        yield Feature((slice(None), *box), pattern, size, chance, probe)


def _course(random: Random, count: int) -> Singles:
    lag, draw = np.arange(count, dtype=np.float32) - random.integers(count), random.random()
    if count == 1 or draw < 0.12:
        return np.ones(count, np.float32)
    if draw < 0.68:
        return single((lag >= 0) & (lag < pick(random, {1: 4, 2: 2, 3: 2, 4: 1.5, 5: 1.5, 8: 1})))
    if draw < 0.8:
        return single(np.exp(-np.minimum((lag / log_uniform(random, 1, 4)) ** 2, 30)))
    return time_course(random, count)


def _window(random: Random, shape: Sides, reach: float) -> tuple[Box, Sides, np.ndarray]:
    """Return a box around a random place, its sides, and that place within it."""
    centre = random.uniform(-0.5, np.subtract(shape[1:], 0.5))
    first = np.maximum(centre - reach, 0).astype(int)
    last = np.minimum(centre + reach + 2, shape[1:]).astype(int)
    return tuple(map(slice, first, last)), tuple(last - first), centre - first


def _single_molecules(random: Random, shape: Sides) -> Iterator[Feature]:
    """Yield faint spots of about one width and size, as of single molecules."""
    width, size = log_uniform(random, 0.7, 2.2), log_uniform(random, 4, 8)
    for _ in range(min(int(math.prod(shape[1:]) * log_uniform(random, 0.0007, 0.005)), 60)):
        box, outline, _ = _spot(random, shape, width * random.lognormal(0, 0.08))
        # Among many similar spots a peak is more probably real, so the threshold is lower.
        yield from _placed(random, shape, box, outline, 3.4, size * random.lognormal(0, 0.3), 1)


def _spot(random: Random, shape: Sides, width: float | None = None) -> tuple[Box, Singles, float]:
    """A Gaussian, integrated over each pixel."""
    width = width or log_uniform(random, *pick(random, {(0.3, 1): 2, (0.8, 3): 3}))
    box, sides, centre = _window(random, shape, 4 * width + 2)
    rows, columns = (
        np.diff(special.ndtr((np.arange(side + 1) - 0.5 - at) / width))
        for side, at in zip(sides, centre, strict=True)
    )
    return box, np.outer(rows, columns) * width, 5.3


def _patch(random: Random, shape: Sides) -> tuple[Box, Singles, float]:
    """An ellipse, with a sharp or a soft edge."""
    radius, stretch = log_uniform(random, 1.2, 28), math.exp(random.normal(0, 0.2))
    box, sides, centre = _window(random, shape, 1.5 * radius + 4)
    along, across = turned(random, sides, centre.tolist())
    distance = np.hypot(along * stretch, across / stretch) - radius
    return box, edge(distance, log_uniform(random, 0.1, 1.5)), 5.5


def _line(random: Random, shape: Sides) -> tuple[Box, Singles, float]:
    """A piece of a line or of an arc."""
    half, width = log_uniform(random, 5, 50), log_uniform(random, 0.5, 2.2)
    box, sides, centre = _window(random, shape, half + 4)
    along, across = turned(random, sides, centre.tolist())
    across += along**2 * random.normal(0, 0.3) / half * (random.random() < 0.5)
    profile = edge(np.abs(across) - width, width * log_uniform(random, 0.1, 1))
    return box, single(profile * edge(np.abs(along) - half)), 6.5


def _particle(random: Random, shape: Sides) -> Iterator[Feature]:
    """A spot on a random walk, in pieces. The probe is asymmetric, to penalise shifts too."""
    width, steps = (
        log_uniform(random, 0.8, 2),
        random.normal(0, log_uniform(random, 0.3, 2), (shape[0], 2)),
    )
    path = steps.cumsum(axis=0) - steps.cumsum(axis=0).mean(axis=0)
    box, sides, centre = _window(random, shape, np.abs(path).max() + 4 * width)
    offsets = (np.indices(sides) - (centre + path)[..., None, None]) / width
    spots = single(np.exp(-np.minimum(np.sum(offsets**2, axis=1) / 2, 30)))
    tilt = np.einsum("tc,tcij->tij", random.normal(0, 1.5, path.shape), offsets)
    height, probes = log_uniform(random, 4, 20) / (1.8 * width), single(spots * (1 + tilt))
    for first in range(0, shape[0], 3):
        piece = slice(first, first + 3)
        if (norm := float(np.linalg.norm(spots[piece]))) > 0.05:
            yield Feature((piece, *box), spots[piece] / norm, height * norm, 5.5, probes[piece])


def _grating(random: Random, shape: Sides) -> Feature:
    """Stripes or rings. In a stack they stand still, or take a new phase in every plane."""
    along, across = turned(random, shape)
    distance, frequency = np.hypot(along, across), random.uniform(0.5, 2.8)
    kind = pick(random, {"steady": 4, "shifting": 3, "turning": 3})
    phase = distance if random.random() < 0.4 else along
    if kind == "turning":
        run = random.integers(1, 6)
        phase = np.repeat([turned(random, shape)[0] for _ in range(shape[0])], run, 0)[: shape[0]]
    shifts = random.uniform(0, 7, (1 if kind == "steady" else shape[0], 1, 1))
    waves = np.cos(frequency * phase + shifts) * edge(distance - log_uniform(random, 20, 200), 2)
    waves = np.broadcast_to(waves, shape).astype(np.float32)
    # It is detectable within a few periods: in each plane, or if it is steady in their mean.
    amplitude = (
        log_uniform(random, 0.65, 1.9) / (min(shape[0], 20) if kind == "steady" else 1) ** 0.5
    )
    norm = float(np.linalg.norm(waves))
    return Feature((slice(None),) * 3, waves / norm, amplitude * norm, 9.0, waves)


def _flash(random: Random, shape: Sides) -> tuple[Box, Singles, float]:
    """A change of the whole field."""
    return (slice(None),) * 2, np.exp(turned(random, shape)[0] * random.normal(0, 0.005)), 5.0


_OUTLINES = {_spot: 5, _patch: 2.5, _line: 5}
