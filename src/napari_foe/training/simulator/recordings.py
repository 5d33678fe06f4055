"""Realistic images with their ground-truth noise, to train the noise reader."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Singles
from napari_foe.training.simulator import specimens
from napari_foe.training.simulator.detectors import CAMERA_COUNT, Detector, camera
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
    standardised,
    turned,
    white,
)
from napari_foe.training.simulator.movies import movie
from napari_foe.training.simulator.pictures import Pictures, own_noise
from napari_foe.training.simulator.processing import STAGES, Recording

Draw = Callable[[Random, Sides], Singles]


def grain(random: Random, shape: Sides) -> Singles:
    """A stationary texture that is hard to tell from correlated noise."""
    width = log_uniform(random, 1, 6)
    widths = width * log_uniform(random, 0.3, 3), width, width * random.lognormal(0, 0.15)
    values = field(random, shape, widths, random.uniform(0, 1.5) * (random.random() < 0.5))
    if random.random() < 0.15:  # in differential interference contrast
        values = values - np.roll(values, (1, 1), (1, 2))
    return single(np.exp(standardised(values) * log_uniform(random, 0.02, 0.6)))


def beads(random: Random, shape: Sides) -> Singles:
    """A few spots on an empty field. They may be narrower than a pixel."""
    count = 1 + int(np.prod(shape) * log_uniform(random, 3e-5, 4e-3))
    places = random.uniform(0, np.subtract(shape, 1), (count, 3))
    points = splatted(shape, places, random.lognormal(0, random.uniform(0.1, 1), count))
    width = log_uniform(random, 0.25, 2.5)
    return blurred(points, (width * random.uniform(0, 2), width, width))


def crowd(random: Random, shape: Sides) -> Singles:
    """Crowded, undersampled spots, which resemble single photons behind an image intensifier."""
    places = random.random(shape) < log_uniform(random, 0.004, 0.12)
    points = single(places * random.lognormal(0, log_uniform(random, 0.15, 0.9), shape))
    width = log_uniform(random, 0.5, 1.2)
    return blurred(points, (width * random.uniform(0, 2), width, width))


def patterned(random: Random, shape: Sides) -> Singles:
    """A specimen under a grating, as in structured illumination, or a regular grid of spots."""
    along, across = turned(random, shape)
    if random.random() < 0.5:
        phases = random.uniform(0, 7, (shape[0], 1, 1))
        waves = random.uniform(0.1, 1) * np.cos(along * random.uniform(0.5, 2.9) + phases)
        picture = specimens.specimen(random, (1, *shape[1:]))
        return single((picture - picture.min() + log_uniform(random, 0.1, 10)) * (1 + waves))
    period, width = log_uniform(random, 5, 24), log_uniform(random, 0.6, 1.8)
    squares = (along % period - period / 2) ** 2 + (across % period - period / 2) ** 2
    return np.broadcast_to(single(np.exp(-np.minimum(squares / 2 / width**2, 30))), shape)


def drawing(random: Random, shape: Sides) -> Singles:
    """Piecewise-constant images, such as labels, masks, charts and phantoms."""
    values = field(random, shape, [log_uniform(random, 1, 15)] * 3, random.uniform(0, 2))
    if random.random() < 0.5:
        values = specimens.specimen(random, shape)
    edges = np.quantile(
        values[:, ::4, ::4], np.sort(random.uniform(0.1, 0.97, random.integers(1, 6)))
    )
    levels = np.digitize(values, edges)
    if random.random() < 0.3:
        levels = ndimage.label(levels > 0)[0]
    return single(random.permutation(levels.max() + 1)[levels] if random.random() < 0.5 else levels)


def rough(random: Random, shape: Sides) -> Singles:
    """Texture down to the last pixel, as of grass, gravel or tissue that is coarsely sampled."""
    width = log_uniform(random, 0.2, 0.7)
    along = pick(random, {1e3: 3, log_uniform(random, 0.5, 10): 1})
    widths = along, width * random.lognormal(0, 0.3), width * random.lognormal(0, 0.3)
    values = field(random, shape, widths, random.uniform(0.2, 1.5))
    if random.random() < 0.5:
        values = standardised(np.exp(values * random.uniform(-0.6, 0.6)))
    uneven = field(random, shape[1:], [log_uniform(random, 1, 10)] * 2)
    return single(values * np.exp(uneven * random.uniform(0, 0.5)))


def receding(random: Random, shape: Sides) -> Singles:
    """Rough ground in perspective or in uneven focus, behind a few smooth objects.

    Its strength changes smoothly over the field, and its spectrum is a gentle power law.
    """
    slope, stretch = log_uniform(random, 0.12, 0.8), random.lognormal(0, 0.4)
    across = np.array([stretch, 1 / stretch]) * log_uniform(random, 0.08, 0.4)
    ramp = standardised(turned(random, shape)[0]) + field(random, shape[1:], (30, 30)) * 0.4
    values = field(random, shape, (1e3, *across), slope)
    values += field(random, shape, (1e3, *across * 2), slope + 0.5) * random.uniform(0, 0.7)
    values += standardised(values**2) * random.normal(0, 0.06)
    values = values * np.exp(ramp * log_uniform(random, 0.06, 0.5))
    for _ in range(random.integers(4)):
        along, beside = turned(random, shape)
        away = np.hypot(along * random.random() ** 4, beside) - log_uniform(random, 2, 20)
        shade = random.normal(0, 5) + random.normal(0, 3) * np.cos(away * random.uniform(0.1, 0.8))
        values += edge(away) * (shade - values)
    return single(values)


def haze(random: Random, shape: Sides) -> Singles:
    """A smooth, almost empty background."""
    return field(random, shape, (log_uniform(random, 1, 100), *[log_uniform(random, 5, 60)] * 2))


SCENES: dict[Draw | Pictures, float] = {
    specimens.specimen: 27, grain: 9, beads: 7, patterned: 3, drawing: 4, rough: 4, haze: 7,
    receding: 3, crowd: 4,
}  # fmt: skip


def recording(random: Random, shape: Sides, scenes: Mapping[Draw | Pictures, float]) -> Recording:
    """Return one of the `scenes` through a random detector and a random chain of processing.

    A sliding mean leaves fewer planes than the `shape` has.
    """
    source = pick(random, scenes)
    scene, contrast = _scene(random, shape, source, rough in scenes)
    if source is drawing and random.random() < 0.4:
        return Recording(scene, 0 * scene, 0 * scene + 1, {"noiseless": 1})
    if source is drawing:
        scene = blurred(scene, (0, *[log_uniform(random, 0.1, 1.5)] * 2))
    image = exposed(random, scene, contrast)
    for table in STAGES:
        if stage := pick(random, dict([*table.items(), (None, 1 - sum(table.values()))])):
            before, was_white = image.sigma, "coloured" not in image.traits
            stage(random, image)
            if was_white and "coloured" in image.traits:  # restore the noise's σ
                image.noise *= before / image.sigma
    return image


def _scene(
    random: Random, shape: Sides, source: Draw | Pictures, roughened: bool
) -> tuple[Singles, float]:
    """Return a scene of unit variance, and its contrast in units of the noise that it is to get."""
    contrast = min(random.lognormal(1, 1.5), 200) * (
        log_uniform(random, 0.003, 0.3) if source is haze else 1
    )
    if source is not haze and random.random() < (0.8 if source is receding else 0.12):
        contrast = log_uniform(random, 15, 200)
    if source is crowd:
        contrast = log_uniform(random, 1.5, 30)
    if not isinstance(source, Pictures):
        draw, is_flat = partial(source, random), random.random() < 0.25
    else:
        draw, is_flat = partial(source.view, random), source.images[0].ndim == 2
    if shape[0] > 1 and is_flat:
        scene = movie(random, shape, lambda sides: standardised(draw(sides)))
    else:
        scene = draw(shape)
    if isinstance(source, Pictures):
        if random.random() < 0.2:  # more finely sampled
            scene = blurred(scene, (0, *[log_uniform(random, 0.5, 4)] * 2))
        # Its own noise must not pass for detail.
        own_sigma = own_noise(scene) * (0.15 if source.photographs else 2.5)
        contrast = min(contrast, scene.std() / (own_sigma + 1e-9))
    if random.random() < 0.16 * roughened and source is not drawing:  # a part of the field is rough
        outline = field(random, shape[1:], [log_uniform(random, 8, 60)] * 2) + random.normal(0, 0.7)
        texture = rough(random, shape) * edge(outline, log_uniform(random, 0.05, 0.7))
        scene = standardised(scene) + texture * min(
            log_uniform(random, 0.4, 6) / (contrast + 1e-3), 3
        )
    if random.random() < 0.04:  # interference fringes
        scene = standardised(scene) + np.cos(
            turned(random, shape)[0] * random.uniform(0.3, 3)
        ) * log_uniform(random, 0.1, 2)
    return standardised(scene), contrast


def exposed(random: Random, scene: Singles, contrast: float) -> Recording:
    """Return a `scene` of unit variance as any detector records it, at about this `contrast`."""
    if random.random() < 0.4:
        return Recording(single(scene * contrast), white(random, scene.shape), 0 * scene + 1)
    detector = camera(int(random.integers(CAMERA_COUNT)))
    scene = np.maximum(scene - np.percentile(scene, 0.2), 0)
    dark = log_uniform(random, *pick(random, {(0.003, 0.3): 3, (0.1, 30): 5, (30, 2e4): 2}))
    if dark < 0.3 and random.random() < 0.6:
        detector = Detector(
            detector.read / 5, 0, pick(random, {detector.excess: 1, 1.0: 1}), detector.estimate
        )
        contrast = min(contrast, log_uniform(random, 0.1, 3))
    gain = 1 + detector.excess
    half = contrast**2 * gain * float(scene.mean()) / 2
    light = dark + scene * (
        half + (half**2 + contrast**2 * (gain * dark + detector.read**2)) ** 0.5
    )
    counts, traits = single(detector.exposed(random, light.astype(float))), {"gain": gain}
    if light.mean() < 1 and random.random() < 0.15:  # a single-photon avalanche diode
        counts, light = single(random.poisson(light) > 0), -np.expm1(-light)
        return Recording(
            single(light),
            counts.astype(float) - single(light),
            single(light * (1 - light)),
            {"toned": 1},
        )
    traits["heavy_tails"] = float(
        np.interp(
            detector.unevenness / (1 + gain * np.median(light) / (detector.read**2 + 1e-9)),
            (0.06, 0.14),
            (0, 1),
        )
    )
    variance = detector.read**2 + gain * (0.98 * counts + 0.02 * light)
    return Recording(single(light), counts.astype(float) - single(light), single(variance), traits)
