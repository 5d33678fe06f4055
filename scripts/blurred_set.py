"""Blurred, noisy images with their sharp scenes, from which the prior for deconvolution learns."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal

import napari_foe as foe
from napari_foe.optics.kernels import cropped, trimmed
from napari_foe.pipeline.survey.light import light_of
from napari_foe.training.simulator.draws import Random, edge, field, log_uniform, splatted
from napari_foe.training.simulator.pictures import Pictures
from napari_foe.training.simulator.specimens import specimen

import training_set


class Case(NamedTuple):
    """A sharp scene, its image, and all that `deconvolve` would know or find."""

    truth: np.ndarray
    image: np.ndarray
    kernel: np.ndarray
    noise: foe.SurveyedNoise
    light: tuple[float | None, ...]


def bell(widths: np.ndarray) -> np.ndarray:
    grid = np.ogrid[*(slice(-round(3 * each), round(3 * each) + 1) for each in widths)]
    return np.exp(-sum((along / each) ** 2 for along, each in zip(grid, widths, strict=True)) / 2)


def shake(random: Random, side: int) -> np.ndarray:
    """Return the trail of a hand that drifts."""
    speeds = np.cumsum(random.normal(0, 0.1, (200, 2)), axis=0) + random.normal(0, 0.3, (200, 2))
    path = np.cumsum(speeds, axis=0)
    path -= path.mean(axis=0)
    path = path * (side // 2 - 2) / np.abs(path).max() + side // 2
    trail = splatted((side, side), path, np.ones(len(path)))
    return ndimage.gaussian_filter(trail, random.uniform(0.3, 0.8))


def microscope(random: Random, axes: int) -> np.ndarray:
    """Return the PSF of a widefield or a confocal, sampled from coarsely to finely, or a bell."""
    if (chance := random.random()) < 0.22:
        return bell(
            (log_uniform(random, 0.9, 2.2) * np.array([log_uniform(random, 0.7, 1.5), 1, 1]))[
                -axes:
            ]
        )
    aperture, index = [(1.4, 1.515), (1.2, 1.333), (0.8, 1.0)][random.choice(3, p=[0.6, 0.2, 0.2])]
    kind = "widefield" if chance < 0.68 else "confocal"
    optics = foe.Optics(kind, aperture, 520, index, pinhole=log_uniform(random, 0.3, 1.3))
    pixel = optics.airy_radius / log_uniform(random, 1.6, 4.5 if axes == 3 else 6)
    kernel = optics.psf(
        (optics.focal_depth / log_uniform(random, 1.5, 4), pixel, pixel)[-axes:]
    ).kernel
    return cropped(kernel, (random.integers(8, 13), 18, 18)[-axes:])


def lone_bodies(random: Random, shape: tuple[int, ...]) -> np.ndarray:
    """Return a few filled or hollow ellipsoids of unlike size and brightness."""
    scene, grid, size = np.zeros(shape), np.indices(shape).T, log_uniform(random, 1.5, 9)
    depth, rim = log_uniform(random, 1, 2.5), log_uniform(random, 0.3, 1.5)
    for _ in range(random.integers(2, 14)):
        stretch = (random.lognormal(0, 0.2, 3) * (depth, 1, 1))[-len(shape) :]
        away = np.linalg.norm(
            (grid - random.uniform(0.15, 0.85, len(shape)) * shape) * stretch, axis=-1
        ).T
        away -= size * random.lognormal(0, 0.35)
        hollow = edge(away + 2, rim) * (random.random() < 0.15)
        scene += random.lognormal(0, 0.4) * (edge(away, rim) - hollow)
    return scene


def fluorescence(random: Random, shape: tuple[int, ...]) -> np.ndarray:
    """Return a simulated specimen on a dark background."""
    if random.random() < 0.25:
        return lone_bodies(random, shape)
    scene = specimen(random, (1, *shape)[-3:]).reshape(shape).astype(float)
    return scene - scene.min()


def photographed(
    random: Random, scene: np.ndarray, kernel: np.ndarray, seen: tuple[slice, ...]
) -> Case:
    """Return the `seen` part of a fluorescent `scene`, with a background and a camera's noise."""
    kernel = trimmed(kernel)
    blurred = signal.fftconvolve(scene, kernel[(None,) * (scene.ndim - kernel.ndim)], "same")[
        seen
    ].clip(0)
    peak, level = log_uniform(random, 15, 1000), log_uniform(random, 0.5, 20)
    if is_bright := random.random() < 0.35:  # the specimen is faint, on a bright background
        level = log_uniform(random, 10, 3000)
        peak = level**0.5 * log_uniform(random, 1.5, 25)
    scale = peak / (blurred.max() + 1e-9)
    fog = level * (1 + (random.random() < 0.2) * 0.1 * field(random, blurred.shape[-2:], (20, 20)))
    truth, blurred = (scale * each + fog for each in (scene[seen], blurred))
    read = random.choice([0, 0, log_uniform(random, 0.5, 4)])
    if random.random() < (0.6 if is_bright else 0.1):
        noise = foe.SurveyedNoise(float(np.sqrt(blurred.mean()) + read), level=level)
        image = random.normal(blurred, noise.sigma)
    else:
        noise = foe.SurveyedNoise(float(np.hypot(level**0.5, read)), 1.0, level)
        image = random.normal(random.poisson(blurred), read)
    light = light_of(list(image.reshape(-1, *image.shape[-2:])), noise)
    if random.random() < 0.5 and blurred.min() < 0.2 * blurred.max():
        # A larger field would show more empty space, and so a better background.
        light = fog.min() - log_uniform(random, 0.01, 0.3) * noise.sigma, *light[1:]
    return Case(truth, image, kernel, noise, light)


class Cases:
    """Makes cases from the open photographs and stacks in a folder of `data`, and from simulations."""

    def __init__(self, data: Path) -> None:
        self._photos = Pictures(training_set.greys(data / "open"), (0.4, 1.1))
        self._stacks = Pictures(training_set.real_stacks(data), (0.5, 1))
        self._made: dict[object, list[np.ndarray]] = {fluorescence: [], microscope: []}

    def _some(self, make: Callable[..., np.ndarray], random: Random, size: object) -> np.ndarray:
        """Return what `make` does, or, since that is slow, more often something that it made before."""
        if not (made := self._made[make]) or random.random() < 0.3 + 10 / len(made):
            made.append(make(random, size))
            return made[-1]
        return made[random.integers(len(made))]

    def volume(self, random: Random) -> Case:
        """Return a z-stack."""
        shape, seen = (22, 60, 60), np.s_[4:-4, 10:-10, 10:-10]
        if random.random() < 0.3:
            scene = self._stacks.view(random, shape).astype(float)
            scene = (scene - np.percentile(scene, 2)).clip(0)
        else:
            scene = self._some(fluorescence, random, shape).copy()
            if random.random() < 0.5:  # the stack holds the whole specimen
                scene *= np.interp(abs(np.arange(22) - 10.5), (4.5, 6.5), (1, 0))[:, None, None]
        return photographed(random, scene, self._some(microscope, random, 3), seen)

    def plane(self, random: Random) -> Case:
        """Return a fluorescence image, or a photograph that was shaken or out of focus."""
        seen = np.s_[12:-12, 12:-12]
        if random.random() < 0.55:
            scene, kernel = fluorescence(random, (96, 96)), self._some(microscope, random, 2)
            return photographed(random, scene, kernel, seen)
        scene = (110 + 55 * self._photos.view(random, (1, 96, 96))[0].astype(float)).clip(0)
        kernel = (
            shake(random, random.choice([11, 15, 19, 23]))
            if random.random() < 0.8
            else microscope(random, 2)
        )
        if random.random() < 0.15:
            return photographed(random, scene, kernel, seen)
        kernel, sigma = trimmed(kernel), log_uniform(random, 1.5, 14)
        image = random.normal(signal.fftconvolve(scene, kernel, "same")[seen], sigma)
        noise = foe.SurveyedNoise(sigma)
        # A whole photograph has something black in it.
        light = 0.0, (image.mean() + 110) / 2, *light_of([image], noise)[2:]
        return Case(scene[seen], image, kernel, noise, light)
