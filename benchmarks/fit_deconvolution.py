"""Fit the factors by which a prior that was trained to denoise is multiplied, to deconvolve.

It prints `FACTORS` for napari_foe/experts/deblurring/posing.py, and uses training data alone.
"""

import argparse
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage

import napari_foe as foe
from napari_foe.experts.deblurring import posing

from blurring import Case, bell, middle, photographed
from harness import ROOT, psnr

sys.path.append(str(ROOT / "scripts"))
import specimens
import training_set

Random = np.random.Generator


def shake(random: Random, side: int) -> np.ndarray:
    """Return the trail of a hand that drifts."""
    speeds = np.cumsum(random.normal(0, 0.1, (200, 2)), axis=0) + random.normal(0, 0.3, (200, 2))
    path = np.cumsum(speeds, axis=0)
    path -= path.mean(axis=0)
    path = path * (side // 2 - 2) / np.abs(path).max() + side // 2
    return ndimage.gaussian_filter(specimens.splat((side, side), path, np.ones(len(path))), 0.4)


def counted(random: Random, scene: np.ndarray, psf: np.ndarray, gain: float) -> Case:
    dark = np.percentile(scene, 1)
    scene = 255 * (scene - dark).clip(0) / (scene.max() - dark)
    return photographed(
        scene, psf, lambda light: random.normal(gain * random.poisson(light / gain))
    )


def planes(data: Path, random: Random, count: int) -> Iterator[Case]:
    photographs = training_set.photographs(data)
    for n, photograph in enumerate(random.permutation(len(photographs))[:count]):
        small = ndimage.zoom(ndimage.gaussian_filter(photographs[photograph], 0.4), 0.7, order=2)
        scene, sigma = training_set.part(random, small, 144).astype(float), (1.5, 3, 6, 12)[n % 4]
        psf = shake(random, random.choice([13, 17, 21, 25]))
        yield photographed(scene, psf, lambda light, sigma=sigma: random.normal(light, sigma))
    for n in range(count // 3):
        scene = ndimage.gaussian_filter(specimens.specimen(random, (136, 136)), 0.7)
        yield counted(
            random, scene, bell((17, 17), (random.uniform(1.2, 2.5),) * 2), (0.3, 3)[n % 2]
        )


def volumes(data: Path, random: Random, count: int) -> Iterator[Case]:
    real, shape = [s for s in training_set.real_stacks(data) if len(s) > 16], (22, 52, 52)
    for n in range(count // 2):
        simulated = ndimage.gaussian_filter(specimens.specimen(random, shape), 0.7)
        scene = middle(real[n // 2 * 2 % len(real)], shape) if n % 2 else simulated
        depth, width = random.uniform(1.1, 1.7, 2)
        yield counted(random, scene, bell((9, 11, 11), (depth, width, width)), (1, 3, 6)[n % 3])


def fitted(cases: list[Case], axes: int) -> posing.Factors:
    """Return the factors of the best mean PSNR, by steps of a fifth in one at a time from today's."""
    noises = [foe.estimate_noise(case.image) for case in cases]
    start = np.array(posing.FACTORS[axes])

    def factors(steps: tuple[int, ...]) -> posing.Factors:
        return posing.Factors(*np.round(start * 1.2 ** np.array(steps), 2).tolist())

    @cache
    def score(steps: tuple[int, ...]) -> float:
        posing.FACTORS[axes] = factors(steps)
        results = (
            foe.deconvolve(c.image, c.psf, noise=n) for c, n in zip(cases, noises, strict=True)
        )
        mean = np.mean([psnr(each, case.truth) for each, case in zip(results, cases, strict=True)])
        print(f"{factors(steps)}: {mean:.3f} dB", flush=True)
        return float(mean)

    best: tuple[int, ...] = (0, 0)
    while True:
        moves = (
            tuple(np.add(best, move).tolist())
            for move in np.r_[np.eye(2, dtype=int), -np.eye(2, dtype=int)]
        )
        if (better := next((m for m in moves if score(m) > score(best) + 0.01), None)) is None:
            return factors(best)
        best = better


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the reference data")
    parser.add_argument("--count", type=int, default=24, help="the number of photographs")
    options = parser.parse_args()
    sets = {2: planes, 3: volumes}
    print({
        axes: fitted(list(make(options.data, np.random.default_rng(0), options.count)), axes)
        for axes, make in sets.items()
    })  # fmt: skip
