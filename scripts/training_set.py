"""The images that the shipped models learn from: open photographs and stacks, and simulations."""

from collections.abc import Iterator
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import tifffile
from scipy import ndimage
from skimage import data as samples

from napari_foe.training.crops import stillness

import specimens
from specimens import Random, log_uniform

DESCRIPTION = (
    "66 photographs of GB82 (Gianni Rosato, CC0) and CLIC 2025 (Unsplash licence); five of "
    "scikit-image (CC0); four z-stacks of the NEUBIAS training resources (CC BY); simulated "
    "specimens, volumes and movies"
)


def photographs(data: Path) -> list[np.ndarray]:
    """Return the photographs in grey."""
    colours = [imageio.imread(path) for path in sorted((data / "open").iterdir())]
    colours += [samples.chelsea(), samples.coffee()]
    greys = [(image[..., :3] @ np.float32([0.299, 0.587, 0.114])) for image in colours]
    return greys + [np.float32(each()) for each in (samples.grass, samples.gravel, samples.brick)]


def real_stacks(data: Path) -> list[np.ndarray]:
    """Return each channel of the z-stacks, binned and slightly blurred to quieten their own noise."""
    stacks = []
    for path in sorted((data / "stacks" / "train").glob("xyz*")):
        pixels = tifffile.imread(path).astype(np.float32)
        for stack in pixels.swapaxes(0, 1) if pixels.ndim == 4 else [pixels]:
            stacks.append(ndimage.gaussian_filter(stack, (0.3, 0.8, 0.8))[:, ::2, ::2])
    return stacks


def part(random: Random, image: np.ndarray, side: int) -> np.ndarray:
    top, left = random.integers(np.maximum(np.subtract(image.shape[-2:], side), 0) + 1)
    return image[..., top : top + side, left : left + side]


def texture(image: np.ndarray) -> float:
    """Return how much fine detail is typical of `image`."""
    return float(np.median(np.abs(image - ndimage.uniform_filter(image, 5))[::3, ::3]))


def view(random: Random, photo: np.ndarray) -> np.ndarray:
    """Return a part of a photograph, which may be smaller and so richer in detail, or softer."""
    zoom = random.choice([1, random.uniform(max(0.4, 200 / min(photo.shape)), 0.9)])
    image = part(random, photo, int(320 / zoom))
    if zoom < 1:
        image = ndimage.zoom(ndimage.gaussian_filter(image, 0.25 / zoom), zoom)
    return ndimage.gaussian_filter(image, random.choice([0, random.uniform(0.3, 0.65)]))


def scene(random: Random, photos: list[np.ndarray], stacks: list[np.ndarray]) -> np.ndarray:
    """Return a photograph, one as a microscope would show it, or a micrograph."""
    photo, chance = photos[random.integers(len(photos))], random.random()
    if chance < 0.47:  # the set has many smooth pictures, so take the most textured of a few
        chosen = random.integers(len(photos), size=random.choice([1, 2, 3]))
        return max((view(random, photos[index]) for index in chosen), key=texture)
    if chance < 0.58:  # mostly dark, and oversampled
        dark = np.abs(part(random, photo, 288) / 255 - random.integers(2)) ** random.uniform(1, 4)
        zoom = log_uniform(random, 1, 3)
        enlarged = ndimage.zoom(part(random, dark, int(288 / zoom)), zoom)
        return ndimage.gaussian_filter(enlarged, random.uniform(0.3, 1.2))
    if chance < 0.63:
        stack = stacks[random.integers(len(stacks))]
        plane = stack[int(random.uniform(0.25, 0.75) * len(stack))]
        return part(
            random, ndimage.zoom(plane, max(random.uniform(1, 3), 150 / min(plane.shape))), 288
        )
    if chance < 0.67:
        return specimens.puncta(random)
    if chance < 0.73:
        return specimens.scattered(random)
    image = specimens.grainy(random, specimens.micrograph(random))
    # Photon noise is evened out by a square root, which the picture undergoes too.
    return np.sqrt(image - image.min() + image.std() * log_uniform(random, 0.1, 10))


def planes(data: Path, count: int = 2400) -> Iterator[np.ndarray]:
    """Yield clean planes."""
    random, photos, stacks = np.random.default_rng(0), photographs(data), real_stacks(data)
    for _ in range(count):
        yield np.asarray(scene(random, photos, stacks), np.float32)


def with_texture(random: Random, stack: np.ndarray) -> np.ndarray:
    """Return some still scenes with a fine texture that only many frames together can show."""
    if stillness(stack) < 0.7 or random.random() > 0.35:
        return stack
    grain = specimens.field(random, stack.shape[1:], log_uniform(random, 0.2, 1.5))
    return stack + grain * stack.std() * log_uniform(random, 0.1, 0.6)


def stacks(data: Path, count: int = 1000) -> Iterator[np.ndarray]:
    """Yield clean stacks: volumes and movies, some with a cut, and some of a few planes only."""
    random, photos, real = np.random.default_rng(1), photographs(data), real_stacks(data)
    grain = np.random.default_rng(2)

    def draw() -> np.ndarray:
        if (chance := random.random()) < 0.38:
            return specimens.grainy(random, specimens.sharp_volume(random))
        if chance < 0.48:
            return specimens.grainy(random, specimens.volume(random))
        if chance < 0.62:
            stack = real[random.integers(len(real))]
            if len(stack) >= 56 and random.random() < 0.3:
                stack = stack.swapaxes(0, 1)
            stack = stack[:: random.choice([1, 1, 2])]
            first = random.integers(max(len(stack) - 12, 0) + 1)
            return part(random, stack[first : first + 12], 112)
        return specimens.movie(random, scene(random, photos, real))

    for _ in range(count):
        stack = draw()
        if random.random() < 0.08 and (other := draw()).shape == stack.shape:
            cut = random.integers(1, len(stack))
            stack = np.concatenate([stack[:cut], other[cut:] * stack.std() / (other.std() or 1)])
        stack = stack[: random.choice([2, 4, 12], p=[0.05, 0.05, 0.9])]
        yield np.asarray(with_texture(grain, stack), np.float32)
