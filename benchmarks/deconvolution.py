"""Deconvolution beside Richardson–Lucy and a Wiener filter. About 7 minutes."""

import math
import time
import tracemalloc
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import tifffile
from matplotlib.figure import Figure
from scipy import signal
from skimage import restoration

import napari_foe as foe
from napari_foe.image import Image, shape_of
from napari_foe.pipeline.plan import Plan

from blurring import Case, bell, middle, photographed, richardson_lucy, specimens, wiener_filters
from harness import ROOT, Bench, decibels, noisy, one_core, psnr, timed

bench = Bench("Deconvolution", __doc__)
KERNELS = list(np.load(bench.data / "blur" / "levin09.npz").values())
random = np.random.default_rng(0)


def shaken(sigma: float) -> list[Case]:
    photographs = bench.images("bsd68")[::8]
    return [
        photographed(photograph[:256, :256], kernel, lambda light: random.normal(light, sigma))
        for photograph, kernel in zip(photographs, KERNELS[: 2 if bench.quick else 8], strict=False)
    ]


def volume(name: str) -> Case:
    scene = tifffile.imread(bench.data / "stacks" / "test" / f"{name}.tif").astype(float)
    return photographed(scene, bell((9, 11, 11), (1.5,) * 3), lambda x: 4.0 * random.poisson(x / 4))


def rising(scores: Iterable[float], patience: int) -> tuple[float, float]:
    """Return the best of `scores` before they have fallen for a while, and the time until then."""
    began, best, since = time.process_time(), (-np.inf, 0.0), 0
    for score in scores:
        best, since = (
            ((score, time.process_time() - began), 0) if score > best[0] else (best, since + 1)
        )
        if since > patience:
            break
    return best


def scikit_images(case: Case) -> Iterator[np.ndarray]:
    for count in (1, 2, 4, 8, 16, 32, 64):
        yield restoration.richardson_lucy(case.image.clip(0), case.psf, count, clip=False)


def compared(case: Case) -> list[float]:
    def scores(images: Iterable[np.ndarray]) -> Iterator[float]:
        return (psnr(image, case.truth) for image in images)

    peer, seconds = rising(scores(islice(richardson_lucy(case.image, case.psf), 600)), 20)
    library, wiener = (
        rising(scores(scikit_images(case)), 0)[0],
        max(scores(wiener_filters(case.image, case.psf))),
    )
    result, own = timed(foe.deconvolve, case.image, case.psf)
    scored = psnr(case.image, case.truth), wiener, library, peer, psnr(result, case.truth)
    return [*scored, result.sum() / case.truth.sum() - 1, seconds, own]


def simulations() -> None:
    groups = {f"camera shake, σ = {sigma}": shaken(sigma) for sigma in (2.55, 7.65)}
    names = ("brain", "golgi", "migration", "nuclei", "pollen")[: 1 if bench.quick else 5]
    groups |= {name: [volume(name)] for name in names}
    measured = {name: np.array(list(map(compared, cases))) for name, cases in groups.items()}
    measured["the volumes together"] = np.concatenate([measured[name] for name in names])
    bench.text(
        "## Known scenes\n\nCamera shake is the eight kernels of Levin et al. (2009) on 256² crops of "
        "eight Berkeley photographs. The volumes have a Gaussian PSF of σ = 1.5 voxels, and photon "
        "noise with four grey levels a photon. Light is blurred in from outside each image. "
        "`deconvolve` has its defaults, and is not told the noise. Each other method is stopped, or "
        "weighted, where it "
        "is best, which takes the truth. Richardson–Lucy starts from a flat scene, and has free "
        "borders; scikit-image's takes the "
        "scene to be black outside. The table has the mean PSNR in dB, the largest error of the "
        "total light, and our time on one core as a multiple of Richardson–Lucy's to its best."
    )
    header = [
        "",
        "blurred",
        "Wiener",
        "scikit-image",
        "Richardson–Lucy",
        "`deconvolve`",
        "gain",
        "light",
        "time",
    ]
    bench.table(header, (
        [name, *(f"{each:.2f}" for each in rows[:, :5].mean(axis=0)),
         f"{np.mean(rows[:, 4] - rows[:, 3]):+.2f}", f"{max(rows[:, 5], key=abs):+.1%}",
         f"{rows[:, 7].sum() / rows[:, 6].sum():.1f}"]
        for name, rows in measured.items()
    ))  # fmt: skip


def speed() -> None:
    psf = middle(
        foe.Optics("widefield", 1.4, 520, 1.515).psf((0.2, 0.07, 0.07)).kernel, (21, 41, 41)
    )
    scene = next(specimens(random))[1]
    light = signal.fftconvolve(scene, psf / psf.sum(), "same").clip(0)
    light = 2 + 100 * light / light.max()

    def stack(shape: tuple[int, ...]) -> np.ndarray:
        widths = [(0, max(side - n, 0)) for side, n in zip(shape, light.shape, strict=True)]
        return random.poisson(middle(np.pad(light, widths, "symmetric"), shape)).astype("u2")

    small = stack((16, 64, 64) if bench.quick else (32, 256, 256))
    peer = 13 * timed(lambda: list(map(len, islice(richardson_lucy(small, psf, 2), 10))))[1]
    own = timed(foe.deconvolve, small, psf)[1]
    plan = Plan(
        Image.of(stack((16, 96, 96) if bench.quick else (50, 1024, 1024))), foe.Settings(), psf=psf
    )
    tracemalloc.start()
    each = timed(plan.solve, block := next(iter(plan.blocks)))[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    voxels = sum(math.prod(shape_of(one.outer)) for one in plan.blocks)
    whole = each * voxels / math.prod(shape_of(block.outer))
    bench.text(
        f"## Time and memory\n\nOn one core, a widefield stack of {' × '.join(map(str, small.shape))} "
        f"takes {own:.0f} s, which is {own / peer:.2f} times as long as 130 steps of Richardson–Lucy "
        f"on the same Fourier transforms (ten were timed). One of {' × '.join(map(str, plan.shape))} "
        f"is cut into {len(plan.blocks)} blocks. The first needs {peak / 1e9:.1f} GB, and by its time "
        f"the whole takes {whole / math.prod(plan.shape) / (own / small.size):.1f} times as long "
        "a voxel."
    )


def fluorescence() -> None:
    optics = {"numerical_aperture": 1.4, "wavelength": 520, "refractive_index": 1.515}
    rows = []
    for kind in ("widefield", "confocal"):
        psf = middle(foe.Optics(kind, **optics).psf((0.2, 0.07, 0.07)).kernel, (21, 41, 41))
        psf = psf / psf.sum()
        for name, scene in list(specimens(random))[: 1 if bench.quick else None]:
            blurred = signal.fftconvolve(scene, psf, "same").clip(0)[:, 16:-16, 16:-16]
            scale = 100 / blurred.max()
            truth, photons = (
                scale * scene[:, 16:-16, 16:-16] + 2,
                random.poisson(scale * blurred + 2),
            )
            peer = islice(richardson_lucy(photons, psf, offset=2), 600)
            best = rising((-decibels(each - truth) for each in peer), 20)[0]
            result = (foe.deconvolve(100 + 2 * photons, psf) - 100) / 2
            rows.append([f"{kind}, {name}", f"{-decibels(result - truth) - best:+.1f}"])
    bench.text(
        "## Fluorescence\n\nSimulated specimens on a dark background, under an oil objective of NA 1.4 "
        "whose PSF is cut to 21 × 41 × 41 voxels, "
        "with 100 photons in the brightest voxel and two of background. Richardson–Lucy is told the "
        "background, and is stopped where it is best. `deconvolve` is told only the PSF."
    )
    bench.table(["", "dB over Richardson–Lucy"], rows)


def blocks() -> None:
    rows = []
    nuclei = tifffile.imread(bench.data / "stacks" / "test" / "nuclei.tif")[8:24, 24:72].astype(
        float
    )
    scene = np.concatenate([nuclei, nuclei[:, ::-1]], axis=2)
    stack = photographed(
        scene, bell((9, 11, 11), (1.5,) * 3), lambda x: 4.0 * random.poisson(x / 4)
    )
    for name, case, tile in (("camera shake", shaken(2.55)[0], 120), ("nuclei", stack, 91)):
        whole, tiled = (foe.deconvolve(case.image, case.psf, tile=side) for side in (None, tile))
        seam = np.diff(tiled - whole)[..., -(-case.image.shape[-1] // 2) - 1]
        change = psnr(tiled, case.truth) - psnr(whole, case.truth)
        rows.append(
            [name, f"{change:+.3f}", f"{seam.std():.2f}", f"{np.std(whole - case.truth):.2f}"]
        )
    bench.text(
        "## Blocks\n\nAn image that is cut in two along each long axis, against the same one whole. The "
        "step at the seam and the result's own error are root mean squares, in grey levels."
    )
    bench.table(["", "change of PSNR, dB", "step at the seam", "error"], rows)


def read(name: str) -> np.ndarray:
    return tifffile.imread(bench.data / "blur" / f"{name}.tif")


def bars() -> None:
    image, psf, truth = (read(f"bars_{part}").astype(float) for part in ("blurred", "psf", "truth"))
    if bench.quick:
        image, psf, truth = (middle(each, (12, 24, 24)) for each in (image, psf, truth))
    psf /= psf.sum()

    def best(images: Iterable[np.ndarray]) -> str:
        return f"{max(np.corrcoef(each.ravel(), truth.ravel())[0, 1] for each in images):.2f}"

    count = 10 if bench.quick else 100
    results = (
        [image],
        wiener_filters(image, psf),
        [restoration.richardson_lucy(image, psf, 30, clip=False)],
        islice(richardson_lucy(image, psf), count),
        [foe.deconvolve(image, psf)],
    )
    bench.text(
        "## Widefield bars\n\nThe correlation with the truth of the hollow bars of EPFL's Biomedical "
        f"Imaging Group, as Flowdec reduced them. Richardson–Lucy has the best of {count} iterations, "
        "and scikit-image's has 30."
    )
    bench.table(
        ["blurred", "Wiener", "scikit-image", "Richardson–Lucy", "`deconvolve`"],
        [list(map(best, results))],
    )


def real_stacks() -> None:
    grid, beads = (foe.load_psf(bench.data / "blur" / f"{n}.tif") for n in ("grid", "grid_beads"))
    cases = {
        "DAPI": (read("dapi"), foe.Optics("widefield", 1.45, 461, 1.512).psf((0.3, 0.13, 0.13))),
        "grid": (read("grid"), foe.psf_from_beads(beads).resampled(grid.spacing)),
    }
    figure, light = Figure(figsize=(15, 7.6), layout="constrained"), []
    panels = figure.subplots(2, 6, height_ratios=(3, 1.5))
    for pair, (name, (image, psf)) in zip(np.split(panels, 2, axis=1), cases.items(), strict=True):
        image = middle(image, (8, 16, 16)) if bench.quick else image
        result = foe.deconvolve(image, psf)
        classic = foe.deconvolve(image, psf, method="richardson-lucy")
        ours, peer = (each.sum(dtype=float) / image.sum() - 1 for each in (result, classic))
        light.append(f"{ours:+.1%} for {name} (Richardson–Lucy: {peer:+.1%})")
        for (above, below), stack, title in zip(
            pair.T, (image, classic, result), ("raw", "Richardson–Lucy", "ours"), strict=True
        ):
            shown = {"cmap": "magma", "vmin": 0, "vmax": np.percentile(stack, 99.9)}
            above.imshow(stack[len(stack) // 2], **shown)
            below.imshow(
                stack[:, stack.shape[1] * 3 // 5], aspect=psf.spacing[0] / psf.spacing[2], **shown
            )
            above.set(title=f"{name}, {title}: XY", xticks=[], yticks=[])
            below.set(title="XZ", xticks=[], yticks=[])
    bench.text(
        "## Real stacks\n\nA widefield stack of a nucleus (from deconwolf) with a PSF from the optics, "
        "and a confocal stack of a grid (from BioImageAnalysisNotebooks) with a PSF from its beads. "
        "The script draws both in `build/deconvolution.png`. The total light changes by "
        f"{' and '.join(light)}. A widefield blur carries light out of the stack, which comes back."
    )
    (ROOT / "build").mkdir(
        exist_ok=True
    )  # not into the manual, since the data is not ours to pass on
    figure.savefig(ROOT / "build" / "deconvolution.png", dpi=100)


with one_core():
    for axes in (2, 3):  # loads the kernels
        foe.deconvolve(noisy(np.zeros((16,) * axes), 1), np.ones((3,) * axes))
    simulations()
    fluorescence()
    speed()
    blocks()
    bars()
    real_stacks()
bench.write()
