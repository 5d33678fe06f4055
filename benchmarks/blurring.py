"""Blurred test images, and the methods that deconvolution is compared with."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft, signal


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


def richardson_lucy(image: np.ndarray, psf: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the iterates of Richardson–Lucy, with the scene outside the image as further unknowns."""
    counts = image.clip(1e-3)

    def back(values: np.ndarray) -> np.ndarray:
        return signal.correlate(values, psf, "full", "fft")

    sensitivity = back(np.ones(image.shape)).clip(1e-3)
    scene = np.pad(counts, [(side // 2, side - 1 - side // 2) for side in psf.shape], "edge")
    first = np.array(psf.shape) - 1 - np.array(psf.shape) // 2
    while True:
        expected = signal.fftconvolve(scene, psf, "valid").clip(1e-6)
        scene = scene * back(counts / expected).clip(0) / sensitivity
        yield scene[tuple(map(slice, first, first + image.shape))]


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
