"""Each kind of noise, with nothing told, beside the best Gaussian blur. About 3 minutes."""

import io
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import PIL.Image
from scipy import ndimage
from skimage import data

import napari_foe as foe

from harness import Bench, noisy, one_core, psnr, timed

Pair = tuple[np.ndarray, np.ndarray]
#: Takes a clean picture, a σ and a generator, and returns the spoilt picture and its truth.
Spoil = Callable[[np.ndarray, float, np.random.Generator], Pair]


def counted(photons: float, clean: np.ndarray, _: float, random: np.random.Generator) -> Pair:
    rate = photons * clean / clean.mean()
    return random.poisson(rate), rate


def one_bit(clean: np.ndarray, _: float, random: np.random.Generator) -> Pair:
    chance = -np.expm1(-0.4 * clean / clean.max())
    return random.binomial(1, chance), chance


def scmos(clean: np.ndarray, sigma: float, random: np.random.Generator) -> Pair:
    counts, rate = counted(3, clean, sigma, random)
    electrons = random.normal(counts, random.lognormal(np.log(1.2), 0.5, clean.shape))
    return np.rint(100 + 2 * electrons), 100 + 2 * rate


def scanned(clean: np.ndarray, sigma: float, random: np.random.Generator) -> Pair:
    streaks = ndimage.gaussian_filter(random.normal(size=clean.shape), (0, 1.5))
    return clean + streaks * sigma / streaks.std(), clean


def flat_fielded(clean: np.ndarray, sigma: float, random: np.random.Generator) -> Pair:
    squares = (np.linspace(-1, 1, side) ** 2 for side in clean.shape)
    return random.normal(clean, sigma * (1 + np.add.outer(*squares)) / 2), clean


def mosaic(clean: np.ndarray, sigma: float, random: np.random.Generator) -> Pair:
    tiles = np.kron([[0.5, 1.5], [1, 0.4]], np.ones(np.array(clean.shape) // 2))
    return random.normal(clean, sigma * tiles), clean


def compressed(clean: np.ndarray, sigma: float, random: np.random.Generator) -> Pair:
    file, truth = io.BytesIO(), 25 + 0.8 * clean
    grey = np.rint(random.normal(truth, 0.6 * sigma)).clip(0, 255).astype("u1")
    PIL.Image.fromarray(grey).save(file, "JPEG", quality=70)
    return np.array(PIL.Image.open(file)), truth


def enlarged(clean: np.ndarray, sigma: float, random: np.random.Generator) -> Pair:
    part = clean[: len(clean) // 2, : len(clean) // 2]
    return ndimage.zoom(random.normal(part, sigma), 2), ndimage.zoom(part, 2)


def deepening(clean: np.ndarray, sigma: float, random: np.random.Generator) -> Pair:
    still = np.repeat(clean[None, : len(clean) // 2, : len(clean) // 2], 12, axis=0)
    return random.normal(still, sigma * np.linspace(0.3, 2, 12).reshape(-1, 1, 1)), still


def averaged(clean: np.ndarray, sigma: float, random: np.random.Generator) -> Pair:
    truth = np.array([clean[n : n + 128, :128] for n in range(24)])
    pair = random.normal(truth, 2 * sigma), truth
    return tuple(ndimage.uniform_filter1d(each, 4, 0) for each in pair)


def deskewed(clean: np.ndarray, sigma: float, random: np.random.Generator) -> Pair:
    truth = np.array([clean[n : n + 128, :128] for n in range(24)])
    shear = [[1, 0, 0], [0, 1, 0], [0.37, 0, 1]]
    pair = random.normal(truth, sigma), truth
    return tuple(ndimage.affine_transform(each, shear, order=1, mode="mirror") for each in pair)


def sharpened(clean: np.ndarray, sigma: float, random: np.random.Generator) -> Pair:
    pair = random.normal(clean, sigma / 2), clean
    return tuple(2.5 * each - 1.5 * ndimage.gaussian_filter(each, 1.5) for each in pair)


def absorbance(clean: np.ndarray, _: float, random: np.random.Generator) -> Pair:
    truth = 2 * clean / clean.max()
    return -np.log(random.poisson(100 * np.exp(-truth)) / 100), truth


KINDS: dict[str, Spoil] = {
    "0.05 photons a pixel": partial(counted, 0.05),
    "0.3 photons a pixel": partial(counted, 0.3),
    "one-bit counts": one_bit,
    "sCMOS: 3 photons, uneven read noise": scmos,
    "correlated along scan lines": scanned,
    "flat-fielded": flat_fielded,
    "a mosaic of four exposures": mosaic,
    "JPEG of quality 70": compressed,
    "enlarged twice": enlarged,
    "a still stack, noisier with depth": deepening,
    "a pan, in a sliding mean of four frames": averaged,
    "a pan, deskewed": deskewed,
    "sharpened": sharpened,
    "absorbance": absorbance,
}


def pictures(bench: Bench) -> dict[str, tuple[np.ndarray, float]]:
    """Return clean pictures by name, each with the σ that it is given."""
    side = 192 if bench.quick else 320
    cells = ndimage.gaussian_filter(bench.images("fmd/gt")[8][:side, :side], 0.6)
    return {"micrograph": (cells, 12), "photograph": (bench.images("bsd68")[9][:side, :side], 20)}


def least_error(image: np.ndarray, truth: np.ndarray) -> float:
    """Return the PSNR of the best Gaussian blur, which may also run across planes."""
    depths = [(depth,) for depth in (0, 1, 2, 4)] if image.ndim == 3 else [()]
    widths = product(depths, np.geomspace(0.5, 12, 12))
    return max(score(ndimage.gaussian_filter(1.0 * image, (*d, w, w)), truth) for d, w in widths)


def score(image: np.ndarray, truth: np.ndarray) -> float:
    return float(-10 * np.log10(np.mean(np.square(image - truth))))


def kinds(bench: Bench) -> None:
    cases = pictures(bench)
    bench.text(
        "## Kinds of noise\n\nGain in dB over the Gaussian blur whose width was chosen with the truth "
        "in hand. The pictures are a confocal frame of FMD (its mean of 50) with σ = 12, and a "
        "photograph of BSD68 with σ = 20. `denoise` is told nothing."
    )
    rows = []
    for seed, (name, spoil) in enumerate(KINDS.items()):
        pairs = [spoil(*case, np.random.default_rng(seed)) for case in cases.values()]
        gains = [score(foe.denoise(y), truth) - least_error(y, truth) for y, truth in pairs]
        rows.append((name, *map("{:+.2f}".format, gains), foe.estimate_noise(pairs[0][0])))
    bench.table(["", *cases, "found in the micrograph"], rows)


def defects(bench: Bench) -> None:
    bench.text(
        "## Defects\n\nThe loss in dB against the same noisy picture without the defect: as the "
        "result comes, and in brackets with the remedy off."
    )
    columns: dict[str, list[str]] = {}
    for (name, (clean, sigma)), method in product(pictures(bench).items(), ("foe", "split-moves")):
        random, plain = np.random.default_rng(1), noisy(clean, sigma)
        hot, salted = plain.copy(), plain.copy()
        some = random.choice(clean.size, clean.size * 3 // 100, replace=False)
        hot.flat[some[::15]] += sigma * random.uniform(10, 60, len(some[::15]))
        salted.flat[some] = random.choice([0, 255], len(some))
        striped = plain + random.normal(0, sigma / 2, (len(plain), 1))
        run, keep = partial(foe.denoise, method=method), {"hot_pixels": "keep"}
        best = score(run(plain), clean)
        columns[f"{name}, {method}"] = [
            "{:.2f} ({:.1f})".format(*(best - score(run(y, **each), clean) for each in options))
            for y, *options in (
                (hot, {}, keep),
                (salted, {}, keep),
                (striped, {"stripes": "rows"}, {}),
            )
        ]
    names = ["0.2% hot pixels of 10 to 60 σ", "3% salt and pepper", "row offsets of σ / 2"]
    bench.table(["", *columns], zip(names, *columns.values(), strict=True))


def structure(bench: Bench) -> None:
    bench.text(
        "## What is not noise\n\nThe share of their peak that Gaussian spots on a grid of 16 pixels "
        "keep, with nothing told."
    )
    points, peaks = np.zeros((256, 256)), (10, 30, 100)
    points[8::16, 8::16] = 1
    rows = []
    for width in (0.8, 1.3):
        shape = ndimage.gaussian_filter(points, width)
        kept = (
            foe.denoise(noisy(p * shape / shape.max(), 1))[points > 0].mean() / p for p in peaks
        )
        rows.append((f"width {width}", *map("{:.1%}".format, kept)))
    bench.table(["", *(f"peak {peak} σ" for peak in peaks)], rows)
    bench.text("The root-mean-square change, in grey levels, of scikit-image's clean textures.")
    textures = {name: getattr(data, name)() for name in ("grass", "gravel", "brick")}
    rows = [
        (n, f"{np.std(foe.denoise(t) - t):.2f}", foe.estimate_noise(t)) for n, t in textures.items()
    ]
    bench.table(["", "change", "found"], rows)


def gains_of(pairs: list[Pair]) -> np.ndarray:
    return np.array([psnr(foe.denoise(y, rgb=True), truth) - psnr(y, truth) for y, truth in pairs])


def cameras(bench: Bench) -> None:
    bench.text(
        "## High-ISO photographs\n\nGain in dB over the raw photograph, against the mean of many "
        "shots: CC (Nam et al. 2016) and PolyU (Xu et al. 2018)."
    )
    files = sorted(path.name for path in (bench.data / "camera/raw").iterdir())
    pairs = list(zip(bench.images("camera/raw"), bench.images("camera/gt"), strict=True))
    rows = []
    for name in ("CC", "PolyU"):
        chosen = [p for p, file in zip(pairs, files, strict=True) if file.startswith(name.lower())]
        gains = gains_of(chosen[: 1 if bench.quick else None])
        rows.append((name, len(gains), f"{gains.mean():+.2f}", f"{gains.min():+.2f}"))
    bench.table(["", "photographs", "mean", "worst"], rows)


def cost(bench: Bench) -> None:
    bench.text("## The time it takes\n\nOn one core, beside denoising with σ given.")
    plane = bench.mosaic(512)
    still = noisy(np.repeat(bench.mosaic(256, 0)[None], 8 if bench.quick else 32, axis=0), 20)
    rows = []
    with one_core():
        for image in (plane, still):
            finding = timed(foe.estimate_noise, image, repeat=3)[1]
            times = [
                timed(partial(foe.denoise, model=m), image, 20, repeat=2)[1]
                for m in ("default", "fast")
            ]
            shape = " × ".join(map(str, image.shape))
            rows.append((shape, f"{finding:.3f}", *(f"{finding / each:.0%}" for each in times)))
    bench.table(["", "seconds to find the noise", 'share of "default"', 'share of "fast"'], rows)


if __name__ == "__main__":
    bench = Bench("Noise", __doc__)
    for section in (kinds, defects, structure, cameras, cost):
        section(bench)
    bench.write()
