"""Seeded cases for the check, from all the kinds of the simulator: a true scene, and a spoiled one."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_foe.training.simulator import detectors
from napari_foe.training.simulator.draws import Random, log_uniform, pick, white
from napari_foe.training.simulator.features import features
from napari_foe.training.simulator.movies import movie
from napari_foe.training.simulator.specimens import specimen, tracks

#: The range of the size of what is lost or invented, in σ of its own matched filter.
SIZES = 12, 40


class Case(NamedTuple):
    """A `raw` image with its `truth`, and a `spoiled` result for it."""

    detector: str
    fault: str
    raw: np.ndarray
    truth: np.ndarray
    spoiled: np.ndarray


def case(seed: int) -> Case:
    """Return a random specimen under a random detector."""
    random = np.random.default_rng(seed)
    planes = pick(random, {1: 1, int(random.integers(4, 40)): 1})
    shape = planes, *random.integers(48, 220 if planes == 1 else 100, 2).tolist()
    detector, light, variance, expose = _exposure(random, _scene(random, shape))
    fault = pick(random, {"lost": 3, "invented": 2, "over-smoothed": 1})
    if fault == "over-smoothed":  # until the mean square of the loss is a quarter of the noise's
        for width in (1.5, 2, 3, 5, 8, 14):
            other = ndimage.gaussian_filter(light, width, axes=(1, 2))
            if np.mean((other - light) ** 2 / variance(light)) > 0.25:
                return Case(detector, fault, *(a.squeeze() for a in (expose(light), light, other)))
        fault = "lost"
    feature = _feature(random, light, variance)
    if "coloured" in detector:  # that noise may be stronger at the feature's frequencies
        noise, waves = (np.abs(np.fft.fftn(each)) ** 2 for each in (expose(0 * light), feature))
        feature *= np.sqrt(np.average(noise, weights=waves) / noise.mean())
    with_it = light + feature
    truth, other = (with_it, light) if fault == "lost" else (light, with_it)
    return Case(detector, fault, *(each.squeeze() for each in (expose(truth), truth, other)))


def _scene(random: Random, shape: tuple[int, int, int]) -> np.ndarray:
    draw = partial(specimen, random)
    kinds = {draw: 6, np.zeros: 1, partial(tracks, random, step=1): 0.5 * (shape[0] == 1)}
    scene = pick(random, kinds | {partial(movie, random, picture=draw): 4 * (shape[0] > 1)})(shape)
    return (scene - scene.min()) / (scene.std() + 1e-9)


class _Exposure(NamedTuple):
    """A detector's name, the `light` on it, and its `variance` by the light. `of` exposes it."""

    detector: str
    light: np.ndarray
    variance: Callable[[np.ndarray], np.ndarray]
    of: Callable[[np.ndarray], np.ndarray]


def _exposure(random: Random, scene: np.ndarray) -> _Exposure:
    if random.random() < 0.35:
        name, noise = "Gaussian", white(random, scene.shape)
        if random.random() < 2 / 3:
            name, noise = "Gaussian, coloured or uneven", detectors.misjudged(random, noise)
        light = 100 + scene * random.lognormal(0.45, 0.95)
        return _Exposure(name, light, lambda _: noise.var(), partial(np.add, noise))
    camera = detectors.camera(int(random.integers(300)))
    name = "EMCCD or PMT" if camera.excess else "sCMOS" if camera.unevenness else "CCD"
    light = scene / (scene.mean() + 1e-9) + log_uniform(random, 0.1, 2)
    return _Exposure(
        name,
        light * log_uniform(random, 0.1, 100),
        lambda light: light * (1 + camera.excess) + camera.read**2,
        partial(camera.exposed, random),
    )


def _feature(random: Random, light: np.ndarray, variance: Callable) -> np.ndarray:
    """Return one of the simulator's features, at one of the `SIZES` with the noise that it brings."""
    while not (drawn := list(features(random, light.shape, 1))):
        pass
    chosen = drawn[-1] if len(drawn) < 6 else drawn[0]  # not one of a faint crowd
    pattern, factor, size = np.zeros(light.shape), 0.0, log_uniform(random, *SIZES)
    pattern[chosen.box] = chosen.pattern
    if (
        chosen is not drawn[0]
    ):  # a grating or a track is spread thin, and is clear only at its own size
        size = max(size, chosen.size)
    for _ in range(30):
        factor = size / np.sqrt(
            np.sum(pattern**2 / variance(light + np.maximum(factor * pattern, 0)))
        )
    if (light + factor * pattern).min() < 0:  # there is not so much light to take away
        return _feature(random, light, variance)
    return factor * pattern
