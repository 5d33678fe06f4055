"""Volumes and movies beside BM4D and the best 3-D blur. About 12 minutes."""

from collections.abc import Iterator
from functools import partial
from unittest.mock import patch

import bm4d
import numpy as np
import tifffile
from scipy import ndimage

import napari_foe as foe
from napari_foe.image import Image, blocks
from napari_foe.pipeline.plan import Plan

from harness import Bench, blurs, decibels, noisy, one_core, psnr, spot_grid, timed

by_planes = partial(foe.denoise, linked_axes=())


def volumes(bench: Bench) -> None:
    paths = sorted((bench.data / "stacks" / "test").iterdir())[:: 4 if bench.quick else 1]
    cleans = [tifffile.imread(path).astype(float) for path in paths]
    denoisers = {
        "default": foe.denoise,
        "fast": partial(foe.denoise, model="fast"),
        "default, plane by plane": by_planes,
        "BM4D (PyPI `bm4d`)": lambda image, sigma: np.squeeze(bm4d.bm4d(image, sigma)),
    }
    bench.text(
        "## Volumes\n\nPSNR in dB on stacks of about 32 × 96 × 96 voxels, scaled to 0..255. The i-th "
        "gets the noise `25 * default_rng(i).standard_normal(shape)`, and σ is given. Times are for "
        "one core."
    )
    scores, times = {}, {}
    with one_core():
        for name, denoiser in denoisers.items():
            denoiser(noisy(np.zeros((8, 16, 16)), 1), 1)
            runs = [timed(denoiser, noisy(clean, 25, n), 25) for n, clean in enumerate(cleans)]
            scores[name] = [psnr(run[0], clean) for run, clean in zip(runs, cleans, strict=True)]
            times[name] = 1e6 * sum(run[1] for run in runs) / sum(clean.size for clean in cleans)
    peer = list(times.values())[-1]
    rows = [
        (
            name,
            *map("{:.2f}".format, [*each, np.mean(each)]),
            f"{times[name]:.1f}",
            f"{peer / times[name]:.0f}",
        )
        for name, each in scores.items()
    ]
    bench.table(
        ["", *(path.stem for path in paths), "mean", "µs a voxel", "times BM4D's speed"], rows
    )


def real_movies(bench: Bench) -> None:
    bench.text(
        "## Real movies\n\nGain in dB over the raw frames, with nothing given. The first ten frames of "
        "a nearly still scene are denoised. The truth is the mean of the next ten, whose own noise is "
        "taken off the error. The best blur is the 3-D Gaussian that comes closest to that truth."
    )
    rows = []
    for name in ("scmos", "calcium"):
        movie = tifffile.imread(bench.data / "stacks" / "real" / f"{name}.tif")
        raw, truth = movie[:10], movie[10:20].mean(axis=0)
        doubt = movie[10:20].var(axis=0, ddof=1).mean() / 10
        errors = [
            min(np.mean((image - truth) ** 2) for image in images) - doubt
            for images in ([raw], [foe.denoise(raw)], [by_planes(raw)], blurs(raw))
        ]
        rows.append((name, *(f"{10 * np.log10(errors[0] / each):.2f}" for each in errors[1:])))
    bench.table(["", "default", "plane by plane", "best blur"], rows)


def contrast(bench: Bench) -> None:
    bench.text(
        "## Cells and spots that stay put\n\nThe features are the local maxima of the long mean of the "
        "odd frames: the 20 strongest cells of the calcium movie, and the dimmer half of the 30 "
        "strongest telomere spots. The even frames are denoised. A feature's contrast is its height "
        "above its surroundings (a difference of Gaussians), as a share of that in the mean of the raw "
        "even frames. Flicker is its standard deviation from frame to frame, in the same unit."
    )
    rows = []
    for name, width, chosen in (("calcium", 3, np.s_[:20]), ("telomeres", 1.2, np.s_[15:30])):
        movie = tifffile.imread(bench.data / "stacks" / "real" / f"{name}.tif")
        raw, long = movie[::2], _heights(movie[1::2].mean(axis=0), width)
        peaks = np.argwhere(long == ndimage.maximum_filter(long, int(4 * width + 1)))
        at = np.s_[:, *peaks[np.argsort(-long[*peaks.T])][chosen].T]
        unit = _heights(raw, width)[at].mean()
        for label, frames in (
            ("raw", raw),
            ("plane by plane", by_planes(raw)),
            ("default", foe.denoise(raw)),
        ):
            heights = _heights(frames, width)[at] / unit
            rows.append(
                (f"{name}, {label}", f"{heights.mean():.0%}", f"{heights.std(axis=0).mean():.0%}")
            )
    bench.table(["", "contrast", "flicker"], rows)


def _heights(frames: np.ndarray, width: float) -> np.ndarray:
    near, far = (
        ndimage.gaussian_filter(1.0 * frames, w, axes=(-2, -1)) for w in (width / 2, 2.5 * width)
    )
    return near - far


def made_movies(bench: Bench) -> Iterator[tuple[str, np.ndarray]]:
    photographs = [image[:128, :160] for image in bench.images("bsd68")[20:36]]
    first, second = (np.stack([each[:, :128]] * 16) for each in photographs[:2])
    yield "still", first
    yield (
        "panning by a pixel a frame",
        np.stack([photographs[0][:, t : t + 128] for t in range(16)]),
    )
    yield "still, with a cut halfway", np.concatenate([first[:8], second[:8]])
    yield "still, two frames only", first[:2]
    yield "unrelated pictures", np.stack(photographs)[..., :128]


def likeness(bench: Bench) -> None:
    bench.text(
        "## As far as planes are alike\n\nGain in dB over denoising plane by plane, on movies of 16 "
        "frames of 128² that are made from photographs, with σ = 25 given."
    )
    rows = []
    for name, clean in made_movies(bench):
        image = noisy(clean, 25)
        alone, together = (each(image, 25) - clean for each in (by_planes, foe.denoise))
        worst = min(decibels(a) - decibels(b) for a, b in zip(alone, together, strict=True))
        rows.append((name, f"{decibels(alone) - decibels(together):.2f}", f"{worst:.2f}"))
    bench.table(["", "whole movie", "worst frame"], rows)


def events(bench: Bench) -> None:
    bench.text(
        "## Brief events\n\nA grid of Gaussian spots of width 1.3 pixels lights up in a movie of pure "
        "noise. The table has the share of their peak that is kept, and the share that shows in the "
        "frame before or after they are lit."
    )
    spots, centres = spot_grid(128, 1.3)
    background = noisy(np.zeros((16, 128, 128)), 1, 1)
    rows, without = [], foe.denoise(background, 1)
    for peak, frames in ((3, 1), (5, 1), (10, 1), (3, 4), (2, 16)):
        lit = np.arange(8 - frames // 2, 8 + (frames + 1) // 2)
        movie = background.copy()
        movie[lit] += peak * spots
        shares = (foe.denoise(movie, 1) - without)[:, *centres].mean(axis=(1, 2)) / peak
        leak = f"{np.delete(shares, lit).max():.0%}" if frames < 16 else ""
        rows.append((f"{peak} σ, in {frames} of 16 frames", f"{shares[lit].mean():.0%}", leak))
    bench.table(["", "peak kept", "in a neighbouring frame"], rows)


def seams(bench: Bench) -> None:
    image = noisy(np.stack([bench.mosaic(96, 0)] * 96), 25)
    with patch.object(blocks, "BLOCK_VALUES", image.size * 5 // 18):
        plan = Plan(Image.of(image), foe.Settings(noise=foe.Noise(25)))
    difference = np.abs(plan.run() - foe.denoise(image, 25)) / 25
    bench.text(
        "## Blocks\n\nA still movie of 96³ voxels, where planes reach furthest, is solved whole and in "
        f"{len(plan.blocks)} blocks. The results differ by {np.sqrt(np.mean(difference**2)):.3f} σ rms, "
        f"and by over 0.1 σ in {np.mean(difference > 0.1):.1%} of the voxels. The most is "
        f"{difference.max():.2f} σ, where a feature is only just clear of the noise."
    )


if __name__ == "__main__":
    bench = Bench("Volumes and movies", __doc__)
    for section in (volumes, real_movies, contrast, likeness, events, seams):
        section(bench)
    bench.write()
