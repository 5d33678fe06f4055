"""Blurred, noisy images with their sharp scenes, from which the prior for deconvolution learns."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal

import napari_foe as foe
from napari_foe.optics.kernels import cropped, resampled, trimmed
from napari_foe.pipeline.survey.light import light_of
from napari_foe.training.simulator import specimens
from napari_foe.training.simulator.draws import (
    Random,
    blurred,
    field,
    log_uniform,
    mirrored,
    pick,
    splatted,
)
from napari_foe.training.simulator.pictures import Pictures

import training_set


class Case(NamedTuple):
    """A sharp scene and its image, as stacks, and all that `deconvolve` would know or find."""

    truth: np.ndarray
    image: np.ndarray
    kernel: np.ndarray
    noise: foe.SurveyedNoise
    light: tuple[float | None, ...]


def bell(widths: np.ndarray, shear: float = 0.0) -> np.ndarray:
    """Return a Gaussian whose centre moves along the last axis by `shear` a step along the first."""
    reach = np.round(3 * widths + np.eye(len(widths))[-1] * 3 * widths[0] * abs(shear))
    grid = list(np.ogrid[*(slice(-each, each + 1) for each in reach)])
    grid[-1] = grid[-1] - shear * grid[0]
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
    """Return the PSF of a widefield, a confocal or a light sheet, sampled from coarsely to finely."""
    kind = pick(random, {"bell": 22, "sheet": 10, "widefield": 42, "confocal": 26})
    if kind in ("bell", "sheet"):
        widths = log_uniform(random, 0.8, 2.8 if axes == 2 else 2.2) * random.lognormal(0, 0.06, 3)
        widths[0] *= log_uniform(random, 0.6, 1.6)
        tilted = bell(widths[-axes:], random.uniform(-1, 1) * (kind == "sheet"))
        return tilted if random.random() < 0.7 else tilted.swapaxes(-1, -2)
    aperture, index = pick(random, {(1.4, 1.515): 3, (1.2, 1.333): 1, (0.8, 1.0): 1})
    optics = foe.Optics(kind, aperture, 520, index, pinhole=log_uniform(random, 0.2, 1.3))
    pixel = optics.airy_radius / log_uniform(random, 1.3, 4.8 if axes == 3 else 6)
    spacing = optics.focal_depth / log_uniform(random, 1.2, 4), pixel, pixel
    depth = log_uniform(random, 6, 18)
    reach = np.round([depth, *[depth * random.uniform(1.4, 2)] * 2]).astype(int)
    return cropped(optics.psf(spacing[-axes:]).kernel, reach[-axes:])


def aberrated(random: Random, kernel: np.ndarray) -> np.ndarray:
    """Return a PSF as it may really be: wider or narrower, and lopsided."""
    size = log_uniform(random, 0.03, 0.25)
    across = np.exp(random.normal(-0.3, 0.7) * size)
    kernel = resampled(kernel, [np.exp(random.normal(-0.3) * size), across, across][-kernel.ndim :])
    kernel = kernel * np.exp(2 * size * field(random, kernel.shape, [3] * kernel.ndim))
    return kernel / kernel.sum()


def fluorescence(random: Random, shape: tuple[int, ...]) -> np.ndarray:
    """Return a simulated specimen: a mixture, or one kind of structure in empty space."""
    kinds = {specimens.bodies: 30, specimens.filaments: 10, specimens.puncta: 10, None: 50}
    if kind := pick(random, kinds):
        step, width = log_uniform(random, 0.9, 3), log_uniform(random, 0.3, 1.2)
        return blurred(kind(random, shape, step), (width / step**0.5, width, width))
    scene = specimens.specimen(random, shape)
    return scene.max() - scene if random.random() < 0.08 else scene - scene.min()


def granules(random: Random, shape: tuple[int, ...]) -> np.ndarray:
    """Return bodies that are hardly larger than a PSF, and so are easily taken for points."""
    scene = specimens.bodies(random, shape, log_uniform(random, 0.8, 2), largest=7)
    scene = blurred(scene, [log_uniform(random, 0.3, 0.8)] * 3)
    labels, count = ndimage.label(scene > 0.02)
    return scene * (random.random(count + 1) < log_uniform(random, 0.2, 1.5))[labels]


def deskewed(random: Random, image: np.ndarray) -> np.ndarray:
    """Return `image` under the blur of a linear interpolation that differs from plane to plane."""
    shares = (random.random() + random.random() * np.arange(len(image)))[:, None, None] % 1
    laplacian = ndimage.convolve1d(image, [1.0, -2, 1], random.choice([-1, -2]))
    return image + shares * (1 - shares) * random.uniform(0.5, 1) * laplacian


def photographed(
    random: Random,
    scene: np.ndarray,
    kernel: np.ndarray,
    seen: tuple[slice, ...],
    faint: float = 0.3,
) -> Case:
    """Return the `seen` part of a fluorescent `scene`, with a background and a camera's noise."""
    kernel, scene = trimmed(kernel), scene.astype(np.float32)
    peak, level = log_uniform(random, 8, 2000), log_uniform(random, 0.5, 30)
    if is_bright := random.random() < faint:  # the specimen lies on a bright background
        level = log_uniform(random, 10, 3000)
        peak = level**0.5 * log_uniform(random, 1, 20)
    real = aberrated(random, kernel) if random.random() < 0.3 else kernel
    real = real[(None,) * (3 - real.ndim)].astype(np.float32)
    light = signal.fftconvolve(scene, real, "same")
    scale = peak / max(light[seen].max(), 0.1 * light.max(), 1e-9) * (random.random() > 0.03)
    scene, light = scale * scene, scale * light
    if random.random() < 0.03:  # a bead that outshines everything
        bead = splatted(scene.shape, random.integers(scene.shape)[None], peak / real.max())
        bead *= log_uniform(random, 3, 200)
        scene, light = scene + bead, light + signal.fftconvolve(bead, real, "same")
    fog = level * (1 + (random.random() < 0.2) * 0.1 * field(random, light.shape[1:], (20, 20)))
    truth, light = (scene + fog)[seen], (light.clip(0) + fog)[seen]
    read, error = pick(random, {0: 2, log_uniform(random, 0.5, 4): 1}), random.lognormal(0, 0.07)
    if random.random() < (0.5 if is_bright else 0.1):
        sigma = float(np.sqrt(light.mean()) + read)
        noise, image = foe.SurveyedNoise(error * sigma, level=level), random.normal(light, sigma)
    else:
        noise = foe.SurveyedNoise(error * float(np.hypot(level**0.5, read)), error**2, level)
        image = random.normal(random.poisson(light), read)
    if random.random() < 0.04:
        image = image.clip(max=np.quantile(image, 1 - log_uniform(random, 0.001, 0.05)))
    elif random.random() < 0.1:
        image = deskewed(random, image)
    found = light_of(list(image), noise)
    if random.random() < 0.4 and np.quantile(light, 0.1) < 0.5 * light.max():
        # A larger field would show more empty space, and so a better background.
        found = fog.min() - log_uniform(random, 0.01, 0.3) * noise.sigma, *found[1:]
    return Case(truth, image, kernel, noise, found)


class Cases:
    """Makes cases from the open photographs and stacks in a folder of `data`, and from simulations."""

    def __init__(self, data: Path) -> None:
        self._photos = Pictures(training_set.greys(data / "open"), (0.3, 0.9))
        self._micrographs = Pictures(training_set.greys(data / "micrographs"), (0.6, 2))
        self._stacks = Pictures(training_set.real_stacks(data), (0.45, 1))
        self._made: dict[object, list[np.ndarray]] = {}

    def _some(self, make: Callable[..., np.ndarray], random: Random, size: object) -> np.ndarray:
        """Return what `make` does, or, since that is slow, more often something that it made before."""
        made = self._made.setdefault((make, size), [])
        if random.random() * len(made) < (20 if make is microscope else 150):
            made.append(make(random, size))
            return made[-1]
        return mirrored(random, made[random.integers(len(made))])

    def _picture(self, random: Random, shape: tuple[int, ...]) -> np.ndarray:
        if random.random() < 0.75:
            return fluorescence(random, shape)
        scene = self._micrographs.view(random, shape)
        return scene - scene.min()

    def volume(self, random: Random) -> Case:
        """Return a z-stack."""
        cut, kind = random.integers(2, 8), pick(random, {"real": 28, "made": 58, "granules": 14})
        shape, seen = (24, 64, 64), np.s_[cut:-cut, 12:-12, 12:-12]
        if kind == "real":
            scene = self._stacks.view(random, shape)
            scene = (scene - np.percentile(scene, 2)).clip(0)
        else:
            scene = self._some(fluorescence if kind == "made" else granules, random, shape)
        if random.random() < 0.4:  # the stack holds the whole specimen
            scene = scene * np.clip(11.5 - cut - abs(np.arange(24) - 11.5), 0, 2)[:, None, None]
        kernel = self._some(microscope, random, 3)
        return photographed(random, scene, kernel, seen, 0.7 if kind == "granules" else 0.25)

    def plane(self, random: Random) -> Case:
        """Return a fluorescence image, or a photograph that was shaken or out of focus."""
        shape, seen = (1, 120, 120), np.s_[:, 14:-14, 14:-14]
        if random.random() < 0.5:
            draw = granules if random.random() < 0.12 else self._picture
            scene, kernel = draw(random, shape), self._some(microscope, random, 2)
            return photographed(random, scene, kernel, seen, 0.7 if draw is granules else 0.3)
        scene = (110 + 55 * self._photos.view(random, shape).astype(float)).clip(0)
        kernel = shake(random, random.choice([11, 15, 19, 23, 27]))
        kernel = trimmed(kernel if random.random() < 0.8 else self._some(microscope, random, 2))
        if random.random() < 0.15:
            return photographed(random, scene, kernel, seen)
        sigma = log_uniform(random, 1.2, 14)
        image = random.normal(signal.fftconvolve(scene, kernel[None], "same")[seen], sigma)
        noise = foe.SurveyedNoise(sigma * random.lognormal(0, 0.05))
        # A whole photograph has something black in it.
        light = -log_uniform(random, 1, 50), (image.mean() + 110) / 2
        light += light_of(list(image), noise)[2:]
        return Case(scene[seen], image, kernel, noise, light)
