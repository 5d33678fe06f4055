"""Fit the weights by which correlated noise is told from texture. A few minutes.

It prints `WEIGHTS` for napari_foe/survey/noise/scoring.py, and uses training data alone.
"""

import argparse
import io
import sys
from collections.abc import Iterator
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import PIL.Image
from scipy import ndimage, optimize, special

import napari_foe as foe
from napari_foe.survey.noise import scoring
from napari_foe.training.simulator.draws import Random, log_uniform
from napari_foe.training.simulator.specimens import specimen

from cameras import Camera
from harness import ROOT

sys.path.append(str(ROOT / "scripts"))
import training_set


def part(random: Random, image: np.ndarray, side: int) -> np.ndarray:
    top, left = random.integers(np.maximum(np.subtract(image.shape, side), 0) + 1)
    return image[top : top + side, left : left + side]


def texture(image: np.ndarray) -> float:
    """Return how much fine detail is typical of `image`."""
    return float(np.median(np.abs(image - ndimage.uniform_filter(image, 5))[::3, ::3]))


def clean(random: Random, photographs: list[np.ndarray]) -> np.ndarray:
    """Return a crop of a specimen or of a photograph, which may be enlarged or compressed."""
    side, zoom = random.choice([64, 128, 192]), random.choice([1, random.uniform(1, 2.2)])
    if random.random() < 0.25:
        scene = specimen(random, (1, side, side))[0]
        scene = 230 * (scene - scene.min()) / (np.ptp(scene) or 1)
    else:  # the most textured of a few, since smooth ones are easy
        chosen = (
            part(random, photographs[n], side) for n in random.integers(len(photographs), size=4)
        )
        scene = max(chosen, key=texture)
    scene = part(random, ndimage.zoom(scene, zoom), side).clip(0, 255).round()
    if random.random() < 0.3:
        PIL.Image.fromarray(scene.astype("u1")).save(file := io.BytesIO(), "JPEG", quality=90)
        return np.array(PIL.Image.open(file), float)
    return np.asarray(scene, float)


def clean_colours(random: Random, picture: np.ndarray) -> np.ndarray:
    """Return the most textured of a few crops of a colour photograph, which may be enlarged."""
    side, zoom = random.choice([96, 128, 192]), random.uniform(1, 2.2)
    small = min(int(side / zoom), *picture.shape[:2])
    corners = random.integers(np.subtract(picture.shape[:2], small - 1), size=(6, 2))
    crops = (picture[top : top + small, left : left + small] * 1.0 for top, left in corners)
    crop = max(crops, key=lambda each: texture(each.mean(axis=2)))
    return ndimage.zoom(crop, (zoom, zoom, 1)).clip(0, 255).round()


def cases(data: Path, count: int) -> Iterator[tuple[np.ndarray, bool]]:
    """Yield images, each with whether it has correlated noise."""
    random, photographs = np.random.default_rng(0), training_set.greys(data / "open")
    colours = [imageio.imread(path) for path in sorted((data / "open").iterdir())]
    for number in range(count):
        yield clean(random, photographs), False
        scene, widths = clean(random, photographs), random.uniform(0.5, 1.3) * np.ones(2)
        widths[0] *= random.random() < 0.8
        grain = ndimage.gaussian_filter(random.normal(size=scene.shape), widths)
        if random.random() < 0.3:  # white noise that was enlarged with the picture
            zoom = random.uniform(1.3, 3)
            scene, grain = (
                ndimage.zoom(each, zoom)[: len(scene), : len(scene)]
                for each in (scene, random.normal(size=scene.shape))
            )
        light = np.sqrt(1 + random.choice([0, 0.7]) * (scene / (scene.mean() or 1) - 1))
        sigma = scene.std() * log_uniform(random, 0.4, 3)
        yield scene + sigma * light * grain / grain.std(), True
        picture = colours[number % len(colours)]
        yield clean_colours(random, picture), False
        yield Camera.random(random).shoot(picture[100:292, 100:292], random) * 1.0, True
        camera = Camera.random(random)._replace(hue_blur=random.uniform(0, 2))
        scene = clean_colours(random, picture)
        first, second = (camera.shoot(scene, random).mean(axis=2) for _ in range(2))
        detail = first - ndimage.gaussian_filter(first, 2)
        # Where the texture is far stronger than the noise, what is measured is not the noise.
        if np.median(np.abs(first - second)) > np.median(np.abs(detail)):
            yield camera.shoot(scene, random).astype(float), True


def features(data: Path, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the features that the finder scores in each case, and whether they are of noise."""
    rows, answers = [], []

    def noting(measured: np.ndarray) -> float:
        rows.extend([measured] * bool(measured[3]))  # a hue is scored without its faintness
        return 1.0

    scoring.credibility = noting
    for image, noisy in cases(data, count):
        foe.estimate_noise(image, rgb=image.ndim == 3)
        answers += [noisy] * (len(rows) - len(answers))
    return np.array(rows), np.array(answers)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the reference data")
    parser.add_argument("--count", type=int, default=400, help="the number of clean crops")
    options = parser.parse_args()
    rows, noisy = features(options.data, options.count)
    # To melt a picture is far worse than to leave its noise, unless the texture is faint.
    stakes = np.where(noisy, 1, 5 * (1 - rows[:, 3]) ** 2)

    def loss(weights: np.ndarray) -> float:
        return (
            -stakes @ special.log_expit(np.where(noisy, 1, -1) * (rows @ weights))
            + weights @ weights / 100
        )

    print(tuple(optimize.minimize(loss, np.zeros(rows.shape[1])).x.round(2).tolist()))
