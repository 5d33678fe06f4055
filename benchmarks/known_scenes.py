"""Seeded noisy images whose truth is known, made from the training data and by simulation."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import imageio.v3 as imageio
import numpy as np
import tifffile
from scipy import ndimage, signal

import napari_foe as foe

from blurring import middle, specimens


class Scene(NamedTuple):
    kind: str
    truth: np.ndarray
    image: np.ndarray
    psf: np.ndarray | None = None


def _crop(image: np.ndarray, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    starts = [
        random.integers(max(n - side, 0) + 1) for n, side in zip(image.shape, shape, strict=True)
    ]
    return image[tuple(map(slice, starts, np.add(starts, shape)))].astype(float)


def _dimmed(clean: np.ndarray, random: np.random.Generator) -> np.ndarray:
    light = (clean - np.percentile(clean, 1)).clip(0)
    return (light / light.mean() + 0.2) * np.exp(random.uniform(0, np.log(30)))


def scenes(data: Path, seed: int) -> Iterator[Scene]:
    """Yield a photograph, a micrograph, a volume, a movie of active cells and a blurred stack."""
    random = np.random.default_rng(seed)
    photograph = imageio.imread(random.choice(sorted((data / "open").rglob("*.*"))), mode="L")
    truth = _crop(photograph, (160, 160), random)
    yield Scene("photograph", truth, random.normal(truth, random.uniform(10, 35)))
    stacks = map(tifffile.imread, sorted((data / "stacks" / "train").glob("xyz*")))
    deep = [each[:, 0] if each.ndim > 3 else each for each in stacks if len(each) >= 12]
    deep = [np.pad(each, [(0, 0), (0, 80), (0, 80)], "symmetric") for each in deep]
    stack = deep[random.integers(len(deep))]
    crops = [_crop(stack, (12, 160, 160), random) for _ in range(4)]
    clean = ndimage.gaussian_filter(max(crops, key=np.std), 0.7)
    truth = _dimmed(clean[6], random)
    yield Scene("micrograph", truth, random.poisson(truth))
    truth = _dimmed(clean[:, 40:120, 40:120], random)
    yield Scene("volume", truth, random.poisson(truth))
    truth = np.stack([_dimmed(clean[6, 48:112, 48:112], random)] * 48)
    for centre in random.uniform(0, 64, (10, 2)):
        away = np.linalg.norm(np.indices((64, 64)).T - centre, axis=-1).T
        trace = signal.lfilter([1], [1, -0.8], random.random(48) < 0.05)
        truth += truth[0].mean() * np.exp(-((away / 4) ** 4)) * trace[:, None, None]
    yield Scene("movie", truth, random.poisson(truth))
    kind = ("confocal", "widefield")[seed % 2]
    psf = middle(foe.Optics(kind, 1.4, 520, 1.515).psf((0.2, 0.07, 0.07)).kernel, (17, 33, 33))
    psf = psf / psf.sum()
    scene = list(specimens(random))[seed % 3][1][2:-2, 24:-24, 24:-24]
    scene = np.pad(scene[2:-2, 4:-4, 4:-4], [(2, 2), (4, 4), (4, 4)])
    light = signal.fftconvolve(scene, psf, "same").clip(0)
    scale = random.uniform(40, 300) / light.max()
    yield Scene("deconvolution", scale * scene + 2, random.poisson(scale * light + 2), psf)
