"""Real dim frames beside Noise2Noise, BM3D and the best blur; spots; adapting. About 12 minutes."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial

import bm3d
import imageio.v3 as imageio
import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage
from skimage import data

import napari_foe as foe

from harness import Bench, blurs, decibels, noisy, one_core, spot_grid, timed
from peers.networks import Noise2Noise

SETS = {"W2S": ("pairs", "w2s*"), "Hagen": ("pairs", "hagen*"), "FMD": ("fmd", "*")}

Frames = list[np.ndarray]
#: From the frames of one data set to their results, and the seconds that it took.
Contender = Callable[[Frames], tuple[Frames, float]]


def pairs(bench: Bench, name: str, side: int = 256) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the middle of each raw frame of a data set, and of its truth."""
    folder, pattern = SETS[name]
    for path in sorted((bench.data / folder / "raw").glob(pattern))[:: 8 if bench.quick else 1]:
        raw, truth = map(imageio.imread, (path, path.parents[1] / "gt" / path.name))
        middle = tuple(slice(max(n - side, 0) // 2, (n + side) // 2) for n in raw.shape)
        yield raw[middle], truth[middle].astype(float)


def misfit(image: np.ndarray, truth: np.ndarray) -> float:
    """Return the error in dB after the best gain and offset, since pairs were scaled separately."""
    unexplained = 1 - np.corrcoef(np.ravel(image), truth.ravel())[0, 1] ** 2
    return float(10 * np.log10(truth.var() * unexplained))


def stabilised_bm3d(frame: np.ndarray) -> np.ndarray:
    """Return BM3D's result after the Anscombe transform, with our estimate of the noise.

    Correlated noise is given as white noise of its strength at coarse scales.
    """
    noise = foe.estimate_noise(frame)
    return noise.restore(bm3d.bm3d(noise.stabilise(frame.astype(float)), noise.coarseness))


def one_by_one(denoiser: Callable[[np.ndarray], np.ndarray]) -> Contender:
    return lambda frames: timed(lambda: list(map(denoiser, frames)))


def contest(bench: Bench, contenders: dict[str, Contender], side: int) -> None:
    """Add the table of the gains of the `contenders` on frames of at most this `side`."""

    def gains(results: Frames, name: str) -> np.ndarray:
        both = zip(results, sets[name], strict=True)
        return np.array([misfit(raw, truth) - misfit(each, truth) for each, (raw, truth) in both])

    sets = {name: list(pairs(bench, name, side)) for name in SETS}
    best = {
        name: gains(
            [min(blurs(raw), key=partial(misfit, truth=truth)) for raw, truth in each], name
        )
        for name, each in sets.items()
    }
    rows = [("best blur", *(f"{each.mean():.2f}" for each in best.values()), "", "", "")]
    for label, contender in contenders.items():
        with one_core():
            runs = {name: contender([raw for raw, _ in each]) for name, each in sets.items()}
        found = {name: gains(results, name) for name, (results, _) in runs.items()}
        margins = np.concatenate([found[name] - best[name] for name in sets])
        seconds = sum(spent for _, spent in runs.values()) / len(margins)
        means = (f"{each.mean():.2f}" for each in found.values())
        rows.append((label, *means, np.sum(margins < 0), f"{margins.min():+.2f}", f"{seconds:.2f}"))
    header = [f"{name} ({len(each)} frames)" for name, each in sets.items()]
    bench.table(["", *header, "frames below the best blur", "worst", "seconds a frame"], rows)


def microscopes(bench: Bench) -> None:
    ours = {name: one_by_one(partial(foe.denoise, model=name)) for name in ("default", "fast")}
    bench.text(
        "## Real frames\n\nGain in dB over the raw frame, against the mean of many frames, after the "
        "best gain and offset. Nothing but the frame is given. The best blur is the Gaussian whose "
        "width is chosen for each frame with the truth in hand. Times are for one core, and include "
        "finding the noise. Noise2Noise (Mannam and others 2022) runs on ONNX Runtime, and was trained "
        "on FMD's own microscopes.\n\nThe whole frames:"
    )
    contest(bench, ours | {"Noise2Noise": one_by_one(Noise2Noise(bench.data))}, sys.maxsize)
    bench.text(
        "Their middle 256² pixels, beside a slower peer. BM3D (PyPI's `bm3d`) works on the Anscombe "
        "transform, with our estimate of the noise."
    )
    contest(bench, ours | {"BM3D": one_by_one(stabilised_bm3d)}, 256)


def spots(bench: Bench) -> None:
    bench.text(
        "## What is kept of a spot\n\nGaussian spots of width 1.3 pixels, 32 pixels apart, on an even "
        "background in one plane, with σ given. Their light is summed within 5 pixels of the centre. "
        "What is missing there has spread into the surroundings."
    )
    shape, centres = spot_grid(384, 1.3, 32)
    near = ndimage.distance_transform_edt(shape < 1) <= 5
    background, rows = noisy(0 * shape, 1), []
    for peak in (1, 2, 3, 5, 10, 30):
        added = (foe.denoise(background + peak * shape, 1) - foe.denoise(background, 1)) / peak
        rows.append(
            (
                f"{peak} σ",
                f"{added[centres].mean():.0%}",
                f"{added[near].sum() / shape[near].sum():.0%}",
            )
        )
    bench.table(["peak", "peak kept", "light kept"], rows)


def lattice(side: int = 320) -> np.ndarray:
    """Return a hexagonal crystal with a spacing of about 6 pixels, slightly bent."""
    rows, columns = np.mgrid[:side, :side] + 2 * np.sin(np.mgrid[:side, :side][::-1] / 40)
    angles = 0.2 + np.arange(3) * np.pi / 3
    return sum(np.cos(1.2 * (np.cos(a) * rows + np.sin(a) * columns)) for a in angles)


def adapting(bench: Bench) -> None:
    seconds = 10 if bench.quick else 120
    bench.text(
        f"## Adapting\n\nGain in dB of `adapt` over `default`, after {seconds} s with "
        f"{len(os.sched_getaffinity(0))} of the cores. A gain of 0.00 means that the held-out "
        "pixels kept the starting model."
    )
    cases = {"a simulated crystal lattice": [(noisy(crystal := lattice(), 1.5), crystal)]}
    cases["the four frames of W2S's first channel"] = list(pairs(bench, "W2S", 512))[::3]
    rows = []
    for name, frames in cases.items():
        model = foe.adapt([raw for raw, _ in frames], seconds)
        gains = [
            misfit(foe.denoise(raw), truth) - misfit(foe.denoise(raw, model=model), truth)
            for raw, truth in frames
        ]
        rows.append((name, f"{np.mean(gains):.2f}"))
    bench.table(["", "gain"], rows)


def gallery(bench: Bench) -> None:
    scenes = {
        "cell": (data.cell()[240:496, 280:536], 1),
        "colon": (255 - data.immunohistochemistry()[:256, :256].mean(axis=2), 2),
        "retina": (255 - ndimage.zoom(data.retina()[400:912, 150:662, 1], 0.5), 20),
        "galaxies": (data.hubble_deep_field()[300:556, 300:556].mean(axis=2), 1),
    }
    figure = Figure((9, 9.6), layout="constrained")
    for row, (name, (scene, photons)) in zip(figure.subplots(4, 4), scenes.items(), strict=True):
        light = scene - 0.8 * scene.min()
        light = light / light.mean() * photons
        raw = np.random.default_rng(0).poisson(light)
        pictures = {
            f"{name}, {photons} a pixel": raw,
            "best blur": min(blurs(raw), key=lambda image, truth=light: decibels(image - truth)),
            "BM3D": stabilised_bm3d(raw),
            "ours": foe.denoise(raw),
        }
        low, high = np.percentile(light, [0.1, 99.7])
        for axes, (title, picture) in zip(row, pictures.items(), strict=True):
            gain = decibels(raw - light) - decibels(picture - light)
            axes.imshow(picture, "gray", vmin=low, vmax=high)
            axes.set_title(f"{title}: +{gain:.1f} dB" if gain else title, fontsize=10)
            axes.set_axis_off()
    bench.text(
        "## Gallery\n\nPictures that come with scikit-image, as simulated counts of a few photons a "
        "pixel, with nothing given: a cell by Paul Müller and others (CC0), a colon section from the "
        "Center for Microscopy and Molecular Imaging (no known restrictions), a retina by Mikael "
        "Häggström (CC0), and galaxies by NASA (public domain). None was trained on."
    )
    bench.figure(figure, "gallery.jpg", "Four dim pictures: raw, best blur, BM3D and ours")


if __name__ == "__main__":
    bench = Bench("Dim light", __doc__)
    foe.denoise(noisy(np.zeros((64, 64)), 1))
    for section in (microscopes, spots, adapting, gallery):
        section(bench)
    bench.write()
