"""Blurred test images, and the methods that deconvolution is compared with."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage, signal

from napari_foe.optics.operators.convolution import Convolution


class Case(NamedTuple):
    """A picture with values from 0 to 255, what a camera makes of it, and the PSF."""

    truth: np.ndarray
    image: np.ndarray
    psf: np.ndarray


def photographed(
    scene: np.ndarray, psf: np.ndarray, spoil: Callable[[np.ndarray], np.ndarray]
) -> Case:
    """Return the middle of `scene`, into which light is blurred from all around."""
    psf = psf / psf.sum()
    light = signal.fftconvolve(scene, psf, "valid").clip(0)
    return Case(middle(scene, light.shape), spoil(light), psf)


def middle(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    starts = np.maximum(np.subtract(image.shape, shape) + 1, 0) // 2
    return image[tuple(map(slice, starts, starts + shape))]


def bell(shape: tuple[int, ...], widths: tuple[float, ...]) -> np.ndarray:
    """Return a Gaussian PSF."""
    places = (np.indices(shape).T - np.array(shape) // 2) / widths
    return np.exp(-np.sum(places**2, axis=-1).T / 2)


def specimens(random: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
    """Yield volumes of spots, of hollow spheres and of filled ones, with dark end planes."""
    shape = (24, 104, 104)
    places = np.moveaxis(np.indices(shape), 0, -1)
    centres = random.uniform(0.2, 0.8, (10, 3)) * shape
    depths = [
        np.linalg.norm((places - centre) * (2.8, 1, 1), axis=-1) - random.uniform(7, 16)
        for centre in centres
    ]
    scenes = {
        "spots": (random.random(shape) < 0.0007) * random.uniform(0.4, 1.4, shape),
        "membranes": np.exp(-np.square(depths)).sum(axis=0),
        "nuclei": np.less(depths, 0).any(axis=0) * random.lognormal(0, 1.5, shape),
    }
    for name, scene in scenes.items():
        scene[[0, 1, -2, -1]] = 0
        yield name, ndimage.gaussian_filter(scene, (0.6, 0.9, 0.9))


def richardson_lucy(image: np.ndarray, psf: np.ndarray, offset: float = 0) -> Iterator[np.ndarray]:
    """Yield the iterates of Richardson–Lucy from a flat start, as it is usually run.

    The scene outside the image is solved for too, and the `offset` is taken as known.
    """
    psf = np.pad(psf, [(0, 1 - side % 2) for side in psf.shape])  # the centre stays at shape // 2
    blur = Convolution(psf.astype(np.float32), image.shape)
    counts = image.clip(0).astype(np.float32)
    sensitivity = blur.adjoint(np.ones_like(counts))
    scene = np.where(sensitivity > 1e-3, counts.mean() - offset, 0).astype(np.float32)
    while True:
        expected = (blur.apply(scene) + offset).clip(1e-6)
        scene = scene * blur.adjoint(counts / expected).clip(0) / sensitivity.clip(1e-3)
        yield scene[blur.inside] + offset


def wiener_filters(image: np.ndarray, psf: np.ndarray) -> Iterator[np.ndarray]:
    """Yield Wiener filters of many strengths, for a spectrum that falls as 1 / |ω|².

    The image is extended by its edges, which fade to its mean, so that it does not wrap.
    """
    widths = [(side, side) for side in psf.shape]
    padded = np.pad(image - image.mean(), widths, "linear_ramp")
    spread = np.zeros(padded.shape)
    spread[tuple(map(slice, psf.shape))] = psf
    passed = fft.rfftn(np.roll(spread, [-(side // 2) for side in psf.shape], range(psf.ndim)))
    grid = np.ix_(*map(fft.fftfreq, padded.shape[:-1]), fft.rfftfreq(padded.shape[-1]))
    squares, matched = sum(each**2 for each in grid), fft.rfftn(padded) * passed.conj()
    for weight in np.geomspace(0.003, 30, 9):
        sharp = fft.irfftn(matched / (np.abs(passed) ** 2 + weight * squares), padded.shape)
        yield middle(sharp, image.shape) + image.mean()
