"""Detectors, and their noise after the data term's variance-stabilising transform."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import fft

from napari_foe._utils.hints import Doubles, Singles
from napari_foe.image.filling import inpaint
from napari_foe.noise.data_term.cleaning import Cleaned
from napari_foe.noise.data_term.scaling import Scaled
from napari_foe.noise.model import Noise
from napari_foe.training.simulator.draws import (
    Random,
    field,
    log_uniform,
    pick,
    single,
    turned,
    white,
)

CAMERA_COUNT = 300


@dataclass(frozen=True)
class Detector:
    """A photon detector. Its counts are in photons."""

    #: The σ of the read noise, and the spread of its logarithm from pixel to pixel, as on sCMOS.
    read: float
    unevenness: float
    #: The excess noise, F² − 1: 1 for an EMCCD, less for a PMT, and 0 for a CCD.
    excess: float
    #: The noise model that the data term assumes, with the errors of an estimate.
    estimate: Noise

    def exposed(self, random: Random, light: Doubles) -> Doubles:
        """Return the counts for this mean number of photons."""
        counts = random.poisson(light).astype(float)
        if self.excess:
            counts = random.gamma(counts / self.excess, self.excess)
        read = self.read * random.lognormal(-(self.unevenness**2), self.unevenness, light.shape[1:])
        return np.asarray(counts + read * white(random, light.shape))

    def stabilised(self, random: Random, light: Doubles) -> Doubles:
        """Return an exposure after variance stabilisation."""
        none = np.zeros(light.shape, bool)
        cleaned = Cleaned(self.exposed(random, light), none, none, None, None)
        return Scaled(cleaned, self.estimate).values

    @cached_property
    def response(self) -> tuple[Doubles, Doubles]:
        """Roots of photon counts, and the mean of `stabilised` at each."""
        roots = np.r_[0, np.geomspace(0.15, 6, 13), 12, 50, 3000]
        light = np.broadcast_to(roots[:, None, None] ** 2, (len(roots), 80, 80))
        means = self.stabilised(np.random.default_rng(0), light).mean(axis=(1, 2))
        return roots, np.maximum.accumulate(means) + 1e-3 * np.arange(len(roots))


@cache
def camera(seed: int) -> Detector:
    """Return one of many cameras."""
    random = np.random.default_rng(seed)
    read = pick(random, {0.0: 3, log_uniform(random, 0.1, 0.6): 3, log_uniform(random, 0.6, 3): 3})
    excess = pick(random, {0.0: 5, random.uniform(0.1, 0.6): 2, 1.0: 2})
    unevenness = random.uniform(0.2, 0.55) * (read > 0.6) * (random.random() < 0.5)
    gain = (1 + excess * random.uniform(-0.35, 1.2)) * random.lognormal(0, 0.06)
    floor = read * random.lognormal(0, 0.1) + random.uniform(0, 0.3) * (random.random() < 0.3)
    return Detector(
        read, unevenness, excess, Noise(math.sqrt(floor**2 + gain), gain, 1, floor=floor)
    )


def photon_noise(random: Random, scene: Singles, dark: float) -> Singles:
    """Return the noise of a random camera whose `stabilised` exposure has the `scene` as its mean.

    The darkest pixel gets `dark` photons. In very dim light, EM gain is more likely.
    """
    cameras = [
        camera(int(seed)) for seed in random.integers(CAMERA_COUNT, size=1 + 2 * (dark < 0.2))
    ]
    detector = max(cameras, key=lambda each: each.excess)
    roots, means = detector.response
    offset = np.interp(math.sqrt(dark), roots, means) - scene.min()
    light = np.interp(scene + offset, means, roots) ** 2
    noise = detector.stabilised(random, light) - scene
    return np.asarray(noise - noise.mean(), np.float32)


def misjudged(random: Random, noise: Singles) -> Singles:
    """Return `noise` with the errors that an estimate of its level and its spectrum leaves."""
    if random.random() < 0.5:
        down, across = (np.arange(side, dtype=np.float32) / side for side in noise.shape[1:])
        radius = np.hypot(down[:, None] * (random.random() < 0.8), across)
        tilts = random.normal(0, log_uniform(random, 0.03, 0.2), 5)
        amplitude = np.exp(np.interp(radius, (0, 0.15, 0.35, 0.7, 1.4), tilts))
        if random.random() < 0.3:  # whitening cannot restore what resampling has removed
            amplitude /= np.hypot(1, (radius / random.uniform(0.6, 1.2)) ** 3)
        spectrum = fft.dctn(noise, axes=(1, 2)) * single(amplitude)
        noise = fft.idctn(spectrum, axes=(1, 2))
    if random.random() < 0.15 and len(noise) > 1:  # correlation between adjacent planes
        noise = single(noise + random.uniform(-0.15, 0.2) * np.roll(noise, 1, 0))
    if random.random() < 0.15:  # faint offsets of the rows and the columns
        for lines in (len(noise), noise.shape[1], 1), (1, 1, noise.shape[2]):
            noise = noise + white(random, lines) * random.uniform(
                0, 0.2 if len(noise) == 1 else 0.07
            )
    if random.random() < 0.1:
        noise = single(noise * np.exp(0.1 * field(random, noise.shape[1:], (12, 12))))
    return np.asarray(noise * random.lognormal(0, 0.05), np.float32)


def uneven_inverse_sigma(random: Random, shape: tuple[int, ...]) -> Singles:
    """Return 1 / σ of each value, where the data term knows that it differs. It is 0 if missing."""
    kind = pick(random, {"planes": 4 * (shape[0] > 1), "pixels": 1, "missing": 2, "holes": 2})
    trust = np.ones(shape, np.float32)
    if kind == "planes":
        trend = np.linspace(-1, 1, shape[0]) * random.normal(0, 0.4)
        flares = (random.random(shape[0]) < 1.5 / shape[0]) * random.uniform(0, 2.2)
        levels = np.exp(-trend - flares * (random.random() < 0.6))
        trust *= (levels / np.sqrt(np.mean(levels**2)))[:, None, None]
    elif kind == "pixels":
        trust *= np.minimum(random.lognormal(0, random.uniform(0.1, 0.6), shape[1:]), 1.4)
    elif kind == "missing":
        trust *= random.random(shape[random.integers(2) :]) > log_uniform(random, 0.003, 0.7)
    else:
        along, across = turned(random, shape)
        half = log_uniform(random, 1, 12), log_uniform(random, 4, 100)
        moved = along + random.normal(0, 2, (shape[0], 1, 1)) * (random.random() < 0.5)
        trust *= (np.abs(moved) > half[0]) | (np.abs(across) > half[1])
    return trust


def with_trust(scene: Singles, noise: Singles, trust: Singles) -> Singles:
    """Return the noisy scene, inpainted where a value is missing."""
    noisy = scene + noise / np.where(trust > 0, trust, 1)
    return np.asarray(inpaint(noisy, trust > 0), np.float32)
