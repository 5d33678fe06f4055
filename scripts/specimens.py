"""Simulated specimens to train on: filaments, spots, membranes and cells, as volumes and movies."""

import numpy as np
from scipy import ndimage

Random = np.random.Generator


def log_uniform(random: Random, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def field(random: Random, shape: tuple[int, ...], width: object) -> np.ndarray:
    """Return a smooth random field of unit variance."""
    spectrum = np.fft.rfftn(random.standard_normal(shape, np.float32))
    spectrum = ndimage.fourier_gaussian(spectrum, width, shape[-1])
    spectrum.flat[0] = 0
    values = np.fft.irfftn(spectrum, shape, range(len(shape)))
    return values / (values.std() + 1e-20)


def splat(shape: tuple[int, ...], points: np.ndarray, light: np.ndarray) -> np.ndarray:
    """Return an image with each point's `light` shared among the pixels around it."""
    image, corners = np.zeros(np.prod(shape)), np.floor(points).astype(int)
    for corner in np.ndindex((2,) * len(shape)):
        shares = np.prod(1 - np.abs(points - corners - corner), axis=1)
        places = np.ravel_multi_index((corners + corner).T, shape, mode="wrap")
        image += np.bincount(places, light * shares, image.size)
    return image.reshape(shape)


def curves(random: Random, shape: tuple[int, ...], count: int, length: int) -> np.ndarray:
    """Return `count` bending lines of uneven brightness, which may share a direction."""
    steps = random.normal(0, log_uniform(random, 0.01, 0.2), (count, length, len(shape)))
    steps[:, 0] = random.normal(size=(count, len(shape)))
    steps[:, 0] += random.normal(0, random.choice([0, 2]), len(shape))
    steps[..., :-2] *= random.uniform(0.1, 1)
    directions = np.cumsum(steps, axis=1)
    directions /= np.linalg.norm(directions, axis=2, keepdims=True)
    points = random.uniform(0, shape, (count, 1, len(shape))) + np.cumsum(0.7 * directions, axis=1)
    light = np.repeat(random.lognormal(0, 0.6, count), length)
    return splat(shape, points.reshape(-1, len(shape)), light)


def filaments(random: Random, shape: tuple[int, ...]) -> np.ndarray:
    length = int(log_uniform(random, 15, 400))
    count = np.prod(shape) / 3 ** (len(shape) - 2) * log_uniform(random, 0.01, 0.5) / length
    lines = curves(random, shape, int(count) + 1, length)
    return ndimage.gaussian_filter(lines, random.choice([0, 0, 0.8, 1.5]))


def spots(random: Random, shape: tuple[int, ...]) -> np.ndarray:
    count = int(np.prod(shape) / 4 ** (len(shape) - 2) * log_uniform(random, 2e-4, 2e-2)) + 2
    points = random.uniform(0, shape, (count, len(shape)))
    image = splat(shape, points, random.lognormal(0, random.uniform(0.1, 0.9), count))
    return ndimage.gaussian_filter(image, random.choice([0.5, 0.7, 1, 2]))


def membranes(random: Random, shape: tuple[int, ...]) -> np.ndarray:
    width = log_uniform(random, 3, 16)
    sheets = np.exp(-(((field(random, shape, width) - random.uniform(0, 1)) * width / 0.8) ** 2))
    return sheets * np.exp(0.4 * field(random, shape, log_uniform(random, 2, 12)))


def cells(random: Random, shape: tuple[int, ...]) -> np.ndarray:
    """Return sharp-edged bodies with a grainy inside, as nuclei or tissues have."""
    width = log_uniform(random, 3, 18)
    outline = field(random, shape, width) + random.uniform(0, 0.3) * field(random, shape, width / 3)
    inside = 1 + np.tanh((outline - random.uniform(-0.5, 1.3)) * width * random.uniform(0.3, 2))
    grain = sum(random.uniform(0, 0.25) * field(random, shape, w) for w in (0.8, 2, 6))
    return inside * np.exp(grain)


def tissue(random: Random, shape: tuple[int, ...]) -> np.ndarray:
    """Return folded layers of a few materials, which fill the field as in a tomogram."""
    width = log_uniform(random, 2.5, 9)
    depth = field(random, shape, width) + random.uniform(0, 0.25) * field(random, shape, width / 3)
    image = 0.1 * random.random() * field(random, shape, log_uniform(random, 1, 8))
    for level in random.normal(0, 0.8, random.integers(2, 6)):
        image += random.normal() * np.tanh((depth - level) * width * log_uniform(random, 0.4, 3))
    return image - image.min()


def nuclei(random: Random, shape: tuple[int, ...]) -> np.ndarray:
    """Return ellipsoids of different brightness, with rims and a grain that may run along z."""
    radius, image = log_uniform(random, 3, 16), np.zeros(shape)
    places = np.moveaxis(np.indices(shape, np.float32), 0, -1)
    widths = np.full(len(shape), log_uniform(random, 0.5, 1.5))
    widths[:-2] *= log_uniform(random, 1, 3)
    inside = random.random() * np.exp(random.uniform(0.05, 0.5) * field(random, shape, widths))
    rim = random.random() ** 2 * np.exp(random.uniform(0, 0.6) * field(random, shape, widths))
    for _ in range(int(min(random.uniform(0.1, 0.4) * shape[-1] ** 2 / radius**2, 30)) + 1):
        stretch = np.eye(len(shape)) + random.normal(0, 0.15, (len(shape),) * 2)
        offsets = (places - random.uniform(0, shape).astype(np.float32)) @ np.float32(stretch)
        depth = radius - np.sqrt(np.einsum("...i,...i", offsets, offsets))
        body = inside * (1 + np.tanh(2 * depth)) / 2 + rim / (1 + depth**4)
        image = np.maximum(image, random.lognormal(0, 0.4) * body)
    return image


def specimen(random: Random, shape: tuple[int, ...]) -> np.ndarray:
    """Return one to three kinds of structure, before any blur. Nuclei take too long in a deep stack."""
    image = np.zeros(shape)
    for kind in random.choice(
        [filaments, spots, membranes, cells, nuclei][: 7 - len(shape)], random.integers(1, 4)
    ):
        part = kind(random, shape)
        part /= ndimage.gaussian_filter(part, 1, axes=(-2, -1)).std() + 1e-9
        image += part * log_uniform(random, 0.2, 1)
    if random.random() < 0.6:  # much of a field of view is often empty
        image *= 1.03 + np.tanh(2 * field(random, shape, 25) + random.uniform(-2, 1))
    return image


def microscope(random: Random, image: np.ndarray) -> np.ndarray:
    """Return `image` blurred, perhaps oversampled, and with the haze of out-of-focus light."""
    widths = np.full(image.ndim, log_uniform(random, 0.5, 2.5))
    widths[:-2] *= random.uniform(0.6, 2.5)
    image = ndimage.gaussian_filter(image, widths)
    for reach in (3, 9):
        if random.random() < 0.5:
            image = image + log_uniform(random, 0.2, 3) * ndimage.gaussian_filter(
                image, reach * widths, truncate=3
            )
    return image


def grainy(random: Random, image: np.ndarray) -> np.ndarray:
    """Return `image` with a faint, fine grain where it is bright, since nothing real is smooth."""
    widths = np.full(image.ndim, log_uniform(random, 0.4, 1.2))
    widths[:-2] *= log_uniform(random, 0.7, 4)
    light = np.sqrt((image - image.min()) * image.std())
    return image + light * log_uniform(random, 0.02, 0.2) * field(random, image.shape, widths)


def micrograph(random: Random, side: int = 288) -> np.ndarray:
    return microscope(random, specimen(random, (side, side)))


def puncta(random: Random, side: int = 288) -> np.ndarray:
    """Return spots on a smooth background."""
    shape, width = (side, side), log_uniform(random, 0.9, 2.2)
    points = random.uniform(0, shape, (int(log_uniform(random, 30, 300)), 2))
    light = random.lognormal(0, random.uniform(0.1, 0.5), len(points)) * 2 * np.pi * width**2
    image = ndimage.gaussian_filter(splat(shape, points, light), width)
    return image + log_uniform(random, 0.03, 1) * field(random, shape, log_uniform(random, 15, 60))


def scattered(random: Random, side: int = 288) -> np.ndarray:
    """Return the root of the light of small bodies of unlike brightness, on an even background."""
    radius, image = log_uniform(random, 2.5, 14), np.zeros((side, side))
    places, spread = np.moveaxis(np.indices(image.shape), 0, -1), random.uniform(0.1, 0.6)
    for _ in range(min(int(log_uniform(random, 0.003, 0.07) * side**2 / radius**2), 150) + 1):
        stretch = np.eye(2) + random.normal(0, 0.17, (2, 2))
        away = np.linalg.norm((places - random.uniform(0, side, 2)) @ stretch, axis=-1)
        image = np.maximum(image, random.lognormal(0, spread) * np.clip(radius - away, 0, 1))
    image *= np.exp(random.uniform(0, 0.25) * field(random, image.shape, log_uniform(random, 1, 3)))
    image = ndimage.gaussian_filter(image, log_uniform(random, 0.5, 1.5))
    return np.sqrt(image + log_uniform(random, 0.03, 1))


def volume(random: Random, planes: int = 12, side: int = 112) -> np.ndarray:
    """Return a z-stack whose planes are from one to four pixels apart."""
    step = random.choice([1, 1, 1, 2, 3, 4])
    return microscope(random, specimen(random, (planes * step + 4, side, side)))[2:-2:step]


def sharp_volume(random: Random, planes: int = 12, side: int = 80) -> np.ndarray:
    """Return a z-stack whose voxels are about as large as its finest detail."""
    shape, image = (planes + 4, side, side), 0.0
    kinds = [tissue, nuclei, cells, membranes, filaments, spots]
    for count, kind in enumerate(
        random.choice(kinds, random.integers(1, 3), p=[0.28, 0.28, *[0.11] * 4])
    ):
        part = kind(random, shape)
        image = image + part / (part.std() + 1e-9) * (log_uniform(random, 0.1, 0.7) if count else 1)
    widths = np.full(3, log_uniform(random, 0.35, 0.9))
    widths[0] *= log_uniform(random, 0.8, 3)
    return ndimage.gaussian_filter(image, widths)[2:-2]


def movie(random: Random, scene: np.ndarray, frames: int = 12, side: int = 112) -> np.ndarray:
    """Return a movie of a 2-D `scene` that is still, drifts, flows or jitters, with things in it."""
    shape = (frames, side, side)
    corner = random.uniform(0, np.subtract(scene.shape, side))
    places = np.mgrid[:side, :side] + corner[:, None, None] + np.zeros((frames, 1, 1, 1))
    if random.random() < 0.3:
        places += np.outer(np.arange(frames), random.normal(0, log_uniform(random, 0.1, 1.5), 2))[
            ..., None, None
        ]
    if random.random() < 0.15:
        places += random.normal(0, log_uniform(random, 0.1, 2), (frames, 2, 1, 1))
    if random.random() < 0.35:
        widths = log_uniform(random, 0.3, 4), 0, *[log_uniform(random, 5, 25)] * 2
        places += log_uniform(random, 0.2, 6) * field(random, places.shape, widths)
    film = ndimage.map_coordinates(scene, places.swapaxes(0, 1), np.float32, mode="mirror")
    film -= film.min()
    if random.random() < 0.25:  # regions that light up and fade, as in calcium imaging
        widths = log_uniform(random, 0.3, 2), *[log_uniform(random, 3, 12)] * 2
        film *= 1 + log_uniform(random, 0.1, 2) * np.maximum(field(random, shape, widths) - 1, 0)
    if random.random() < 0.2:  # bleaching, and a lamp that flickers
        film *= np.exp(random.normal(-0.01 * np.arange(frames), 0.01))[:, None, None]
    if random.random() < 0.3:
        film += particles(random, shape) * film.std() * log_uniform(random, 1, 15)
    return film


def particles(random: Random, shape: tuple[int, ...]) -> np.ndarray:
    """Return a movie of spots of peak about 1 that diffuse and blink."""
    count, width = int(log_uniform(random, 2, 80)), log_uniform(random, 0.8, 2.5)
    paths = np.cumsum(random.normal(0, log_uniform(random, 0.05, 3), (shape[0], count, 2)), axis=0)
    paths += random.uniform(0, shape[1:], (count, 2))
    lit = random.random(paths.shape[:2]) < random.choice([0.1, 0.5, 1, 1])
    light = lit * random.lognormal(0, 0.4, count) * 2 * np.pi * width**2
    film = [splat(shape[1:], *pair) for pair in zip(paths, light, strict=True)]
    return ndimage.gaussian_filter(np.array(film), (0, width, width))
