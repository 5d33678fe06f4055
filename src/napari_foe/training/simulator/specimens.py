"""Simulated specimens. Each fills a volume whose planes are `step` pixels apart, or one plane."""

import math

import numpy as np
from scipy import ndimage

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
)


def specimen(random: Random, shape: Sides) -> Singles:
    """Return one to three kinds of structure as a microscope shows them, with unit variance."""
    step, total = log_uniform(random, 0.7, 3.5), np.zeros(shape, np.float32)
    for layer in range(pick(random, {1: 4, 2: 3, 3: 1})):
        part = pick(random, KINDS)(random, shape, step)
        if random.random() < 0.3:  # confined to parts of the field
            outline = _field(random, shape, step, log_uniform(random, 5, 25))
            part = part * edge(outline - random.normal(0, 0.6), log_uniform(random, 0.03, 0.6))
        total += part * (log_uniform(random, 0.1, 1) if layer else 1) / (part.std() + 1e-4)
    width = log_uniform(random, 0.35, 2.4 if len(total) == 1 else 1.4)
    depth = width * log_uniform(random, 1, 3) / step
    total = blurred(total, (depth, width, width))
    if random.random() < 0.3:  # out-of-focus light
        haze = ndimage.uniform_filter(blurred(total, (2 * depth, 2, 2)), (1, 9, 9))
        total += haze * log_uniform(random, 0.3, 4)
    if random.random() < 0.06:  # differential interference or phase contrast
        total -= np.roll(total, random.integers(1, 3, 2), (1, 2))
    return np.asarray(total / (total.std() + 1e-4))


def _field(random: Random, shape: Sides, step: float, width: float, slope: float = 0) -> Singles:
    stretch = math.exp(random.normal(0, 0.2))
    return field(random, shape, (width / step, width * stretch, width / stretch), slope)


def _points(random: Random, shape: Sides, count: int) -> np.ndarray:
    return np.asarray(random.uniform(-0.5, np.subtract(shape, 0.5), (count, 3)) * _axes(shape))


def _axes(shape: Sides) -> np.ndarray:
    return np.array([shape[0] > 1, 1, 1], float)


def texture(random: Random, shape: Sides, step: float) -> Singles:
    """A log-normal random field, as of chromatin or cytoplasm."""
    grain = _field(random, shape, step, log_uniform(random, 0.4, 4), random.uniform(0, 2.2))
    return single(np.exp(grain * log_uniform(random, 0.1, 0.9)))


def _grainy(random: Random, values: Singles, step: float) -> Singles:
    grain = _field(
        random, values.shape, step, log_uniform(random, 0.4, 2.5), random.uniform(0, 1.8)
    )
    return np.asarray(values * np.exp(grain * log_uniform(random, 0.03, 0.6)))


def tissue(random: Random, shape: Sides, step: float) -> Singles:
    """Folded layers of a few brightnesses, with or without membranes between them."""
    height = _field(random, shape, step, log_uniform(random, 1.5, 12), random.uniform(0, 1.8))
    slope = float(np.diff(height).std()) + 1e-6
    total, rims = np.zeros(shape, np.float32), random.random() < 0.4
    for layer, level in enumerate(random.normal(0, 0.8, random.integers(1, 4)).tolist()):
        distance = (height - level) / slope
        total += edge(distance, log_uniform(random, 0.4, 2)) * random.uniform(-0.5 * bool(layer), 1)
        if rims:
            total += 2 * np.exp(-np.minimum((distance / log_uniform(random, 0.6, 2.5)) ** 2, 30))
    return _grainy(random, total, step)


def bodies(random: Random, shape: Sides, step: float, largest: float = 30) -> Singles:
    """Ellipsoids that are filled or hollow, and that add up or occlude one another."""
    radius, total = log_uniform(random, 2, largest), np.zeros(shape, np.float32)
    capacity = math.prod(shape[1:]) * (1 + shape[0] * step / radius / 2) / radius**2 / 3
    count = int(np.clip(capacity * log_uniform(random, 0.05, 1.5), 1, 60))
    rim, fill = pick(random, {(0.0, 1.0): 3, (1.0, 0.0): 1, (1.0, random.random()): 1})
    occludes, thickness = random.random() < 0.6, log_uniform(random, 0.6, 2.5)
    warp = _field(random, shape, step, radius / 3, 0.7) * radius * random.uniform(0, 0.15)
    for centre in _points(random, shape, count):
        own_radius = radius * math.exp(random.normal(0, 0.25))
        reach = np.divide(1.8 * own_radius + 3, (step, 1, 1))
        first = np.maximum(centre - reach, 0).astype(int)
        box = tuple(map(slice, first, (centre + reach + 1).astype(int)))
        along, across = turned(random, total[box].shape, (centre - first)[1:])
        depth = single((np.arange(len(total[box])) + first[0] - centre[0]) * step)[:, None, None]
        stretch = math.exp(random.normal(0, 0.2))
        distance = np.sqrt((along * stretch) ** 2 + (across / stretch) ** 2 + depth**2)
        distance += warp[box] - own_radius
        inside = edge(distance, 0.6)
        light = fill * inside + rim * np.exp(-np.minimum((distance / thickness) ** 2, 30))
        total[box] += light * math.exp(random.normal(0, 0.4)) - occludes * inside * total[box]
    return _grainy(random, total, step)


def walls(random: Random, shape: Sides, step: float) -> Singles:
    """Cells that fill the field, as in an epithelium: a Voronoi tessellation with bright walls."""
    seeds = single(_points(random, shape, int(log_uniform(random, 4, 30))) * (step, 1, 1))
    grid = np.ogrid[*map(slice, shape)]
    squares = [single(g * s) for g, s in zip(grid, (step, 1, 1), strict=True)]
    nearest, second = np.full((2, *shape), 1e6, np.float32)
    inside = np.zeros(shape, np.float32)
    for seed in seeds:
        away = np.sqrt(sum((g - s) ** 2 for g, s in zip(squares, seed, strict=True)))
        inside[away < nearest] = random.random()
        second, nearest = np.clip(away, nearest, second), np.minimum(nearest, away)
    gap = (second - nearest) / log_uniform(random, 1.2, 5)
    wall = np.exp(-np.minimum(gap**2, 30))
    return _grainy(random, wall + (1 - wall) * inside * log_uniform(random, 0.03, 2), step)


def filaments(random: Random, shape: Sides, step: float) -> Singles:
    """Worm-like chains, from long parallel fibres to short tubules."""
    length = int(log_uniform(random, 12, 300))
    count = 1 + int(
        math.prod(shape)
        * log_uniform(random, 0.01, 1.2)
        / len(range(0, shape[0], 4))
        / length
        / (1 + 3 * (shape[0] > 1))
    )
    flat = _axes(shape) * (random.uniform(0.1, 1), 1, 1)
    heading = random.normal(0, 1, (count, 1, 3)) + random.normal(0, log_uniform(random, 0.1, 8), 3)
    heading /= np.linalg.norm(heading * flat, axis=-1, keepdims=True)
    turns = random.normal(0, log_uniform(random, 0.004, 0.15), (count, length, 3)).cumsum(axis=1)
    moves = (heading + turns) * flat
    paths = (0.7 * moves / np.linalg.norm(moves, axis=-1, keepdims=True)).cumsum(axis=1)
    paths = (paths - paths[:, length // 2, None]) / (step, 1, 1) + _points(random, shape, count)[
        :, None
    ]
    weights = random.lognormal(0, random.uniform(0.1, 0.8), count).repeat(length)
    return _grainy(random, splatted(shape, paths.reshape(-1, 3), weights), step)


def puncta(random: Random, shape: Sides, step: float) -> Singles:
    """Point sources, from a few to a crowd."""
    count = 2 + int(math.prod(shape) * log_uniform(random, 0.001, 0.1) / min(shape[0], 4))
    weights = random.lognormal(0, random.uniform(0.1, 0.9), count)
    width = log_uniform(random, 0.4, 1.5)
    points = splatted(shape, _points(random, shape, count), weights)
    return blurred(points, (1.5 * width / step, width, width))


def lattice(random: Random, shape: Sides, step: float) -> Singles:
    """A crystal with vacancies and displaced atoms."""
    spacing, angle = log_uniform(random, 4, 14), random.uniform(0, np.pi) * (random.random() < 0.8)
    angles = angle + np.array(
        [0, pick(random, {np.pi / 2: 2, np.pi / 3: 2, random.uniform(1, 2): 1})]
    )
    reach = int(max(shape[1:]) / spacing) + 1
    sites = np.mgrid[-reach:reach, -reach:reach].reshape(2, -1).T + random.random(2)
    places = sites @ (spacing * np.c_[np.cos(angles), np.sin(angles)]) + np.divide(shape[1:], 2)
    places += random.normal(0, log_uniform(random, 0.02, 0.6), places.shape)
    weights = random.lognormal(0, log_uniform(random, 0.02, 0.4), len(places))
    weights *= random.random(len(places)) > log_uniform(random, 0.03, 0.3)
    plane = blurred(splatted(shape[1:], places, weights), [spacing * random.uniform(0.1, 0.22)] * 2)
    return np.broadcast_to(plane, shape)


def tracks(random: Random, shape: Sides, step: float) -> Singles:
    """A kymograph: particles that take an independent step from each line to the next."""
    count, turn = int(log_uniform(random, 1, 8)), random.random() < 0.4
    lines, width = shape[:0:-1] if turn else shape[1:]
    moves = random.normal(
        random.normal(0, 0.3, (count, 1)), log_uniform(random, 0.3, 2), (count, lines)
    )
    paths = moves.cumsum(axis=1)
    paths += random.uniform(0, width, (count, 1)) - paths.mean(axis=1, keepdims=True)
    away = (np.arange(width) - paths[..., None]) / log_uniform(random, 0.8, 2)
    plane = single(np.exp(-np.minimum(away**2 / 2, 30)).sum(axis=0))
    return np.broadcast_to(plane.T if turn else plane, shape)


KINDS = {texture: 2, tissue: 4, bodies: 5, walls: 1, filaments: 4, puncta: 4, lattice: 0.5}
