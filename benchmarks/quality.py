"""Quality and time beside FFDNet, BM3D, total variation and non-local means. About 10 minutes."""

from collections.abc import Callable
from functools import partial

import bm3d
import numpy as np
from matplotlib.figure import Figure
from skimage import data, restoration

import napari_foe as foe
from napari_foe import samples

from harness import Bench, noisy, one_core, psnr, timed
from peers.networks import FFDNet

Denoiser = Callable[[np.ndarray, float], np.ndarray]

PEERS: dict[str, Denoiser] = {
    "BM3D (PyPI `bm3d`)": bm3d.bm3d,
    "non-local means": lambda y, s: restoration.denoise_nl_means(y, 5, 6, 0.6 * s, sigma=s),
    "total variation": lambda y, s: restoration.denoise_tv_chambolle(y, 0.7 * s),
}
OURS: dict[str, Denoiser] = {
    **{n: partial(foe.denoise, model=n) for n in ("default", "fast", "small-3x3", "small-2x2")},
    "split moves": partial(foe.denoise, method="split-moves"),
}


def score(
    denoiser: Denoiser, cleans: list[np.ndarray], sigma: float, told: bool = True
) -> list[float]:
    """Return the mean PSNR and the mean seconds."""
    rows = []
    for seed, clean in enumerate(cleans):
        result, seconds = timed(denoiser, noisy(clean, sigma, seed), sigma if told else None)
        rows.append((psnr(result, clean), seconds))
    return list(np.mean(rows, axis=0))


def photographs(bench: Bench) -> None:
    cleans = bench.images("bsd68")[:: 17 if bench.quick else 1]
    bench.text(
        f"## Photographs\n\nMean PSNR in dB on {len(cleans)} images of BSD68. The i-th gets the noise "
        "`sigma * default_rng(i).standard_normal(shape)`, unclipped, and results are clipped to "
        "0..255. Times are for one core, at σ = 25 with σ given. FFDNet (Zhang, Zuo and Zhang 2018) "
        "runs on ONNX Runtime, and was trained on other photographs of the same collection. "
        "The last two peers are scikit-image's."
    )
    timely = OURS | {"FFDNet": FFDNet(bench.data)}
    with one_core():
        for each in timely.values():
            score(each, cleans[:2], 25)
        scores = {name: score(each, cleans[::6], 25) for name, each in (timely | PEERS).items()}
    rows = [
        (n, f"{p:.2f}", f"{s:.3f}", f"{scores['FFDNet'][1] / s:.2f}")
        for n, (p, s) in scores.items()
    ]
    bench.text(f"Every sixth image ({len(cleans[::6])}), beside the peers:")
    bench.table(["", "PSNR at σ = 25", "seconds an image", "times FFDNet's speed"], rows)
    rows = [("BM3D, as published", 31.07, 28.57, 25.62, "")]
    for name, told, sigmas in (
        ("FFDNet", True, (15, 25, 50)),
        ("default", True, (15, 25, 50, 100)),
        ("default", False, (25,)),
        ("fast", True, (25,)),
    ):
        values = {sigma: f"{score(timely[name], cleans, sigma, told)[0]:.2f}" for sigma in sigmas}
        label = f"{name}, σ {'given' if told else 'estimated'}"
        rows.append((label, *(values.get(sigma, "") for sigma in (15, 25, 50, 100))))
    bench.text("All images:")
    bench.table(["", "σ = 15", "σ = 25", "σ = 50", "σ = 100"], rows)


def colour(bench: Bench) -> None:
    cleans, ways = (
        bench.images("colour"),
        {"`rgb=True`": {"rgb": True}, "`channel_axis=-1`": {"channel_axis": -1}},
    )
    bench.text(f"## Colour\n\nMean PSNR in dB on {len(cleans)} Berkeley colour images at σ = 25.")
    rows = [(n, f"{score(partial(foe.denoise, **o), cleans, 25)[0]:.2f}") for n, o in ways.items()]
    bench.table(["", "PSNR"], rows)


def crops(bench: Bench) -> None:
    section = samples.micrograph()[0]
    cleans = [
        data.camera()[90:250, 170:330],
        data.astronaut()[40:200, 140:300, 1],
        255 * (section - section.min())[100:260, 100:260] / np.ptp(section),
    ]
    shown = {
        "noisy": lambda y, _: y,
        "TV": PEERS["total variation"],
        "BM3D": bm3d.bm3d,
        "ours": foe.denoise,
    }
    figure = Figure((9, 7.2), layout="constrained")
    for row, clean in zip(figure.subplots(3, 4), cleans, strict=True):
        for axes, (name, denoiser) in zip(row, shown.items(), strict=True):
            result = denoiser(noisy(clean, 25), 25)
            axes.imshow(result, "gray", vmin=0, vmax=255)
            axes.set_title(f"{name}: {psnr(result, clean):.2f} dB", fontsize=10)
            axes.set_axis_off()
    bench.text(
        "## Side by side\n\nAt σ = 25. The pictures come with scikit-image: by Lav Varshney (CC0), "
        "NASA (public domain), and the Center for Microscopy and Molecular Imaging (no known "
        "restrictions)."
    )
    bench.figure(figure, "crops.jpg", "Three crops: noisy, and by TV, BM3D and the default model")


if __name__ == "__main__":
    bench = Bench("Picture quality", __doc__)
    for denoiser in (OURS | PEERS).values():
        denoiser(noisy(np.zeros((64, 64)), 1), 1)
    for section in (photographs, colour, crops):
        section(bench)
    bench.write()
