"""What users measure on a result: outlines, counts, positions, light and diffusion. About 5 minutes."""

from itertools import product

import numpy as np
import tifffile
from scipy import ndimage, special
from skimage import data, filters

import napari_foe as foe

from harness import Bench

Random = np.random.Generator
WIDTHS = (0.7, 1, 1.4, 2, 3, 4.5)
ADVICE = """\
Denoising estimates what the specimen looked like. The estimate is good for finding things. But it has lost what was as faint as the
noise, and neighbouring pixels and frames share their errors. So find objects in the result, and keep the raw data for the rest.

| quantity | measure it on | why |
|---|---|---|
| [outlines and sizes](#outlines-of-nuclei) | the result | They are about as good as after the best blur, and you need not choose its width. |
| [the number of spots](#counting-faint-spots) | the result | A detector finds about as many as in the raw frame, but a tenth fewer of the narrowest. |
| [positions and tracks](#positions-of-particles) | either | A particle that stands still is located far better in the result. |
| [the brightness of a cell, or the height of a clear event](#the-light-of-a-feature) | either | What stands well clear of the noise keeps its light. |
| [the brightness of a faint spot, line or event](#the-light-of-a-feature) | the raw data, within outlines from the result | It comes out lower and broader. In a stack, a thin line that is as faint as the noise in each plane can be lost. |
| [diffusion from fluctuations, number and brightness, blinking](#fluctuations) | the raw data only | Those fluctuations look like noise, and go with it. |
| [error bars and tests over pixels or frames](#fluctuations) | the raw data only | Denoised values are not independent. |"""  # noqa: E501


def overlap(image: np.ndarray, labels: np.ndarray) -> float:
    """Return the intersection over union of the labels and of what is above Otsu's threshold."""
    found, true = image > filters.threshold_otsu(image), labels > 0
    return float(np.sum(found & true) / np.sum(found | true))


def best_overlap(image: np.ndarray, labels: np.ndarray) -> float:
    """Return the intersection over union at the threshold that is best for this image."""
    true = (labels > 0).ravel()[np.argsort(-image, axis=None)]
    return float(np.max(true.cumsum() / (true.sum() + (~true).cumsum())))


def nuclei(bench: Bench) -> None:
    paths = sorted((bench.data / "nuclei").glob("*_image.tif"))[:: 4 if bench.quick else 1]
    bench.text(
        f"## Outlines of nuclei\n\n{len(paths)} images of the Data Science Bowl 2018 (Caicedo et al. "
        "2019, as corrected by K. Lopuhin and others), dimmed to so many photons a pixel in the "
        "nuclei, and cut at a threshold. The figure is the mean intersection over union with the "
        "published labels. The best blur has the one width that scores highest in its row. Otsu's "
        "threshold rises with one very bright nucleus, and so gains from a blur that dims it."
    )
    random, rows = np.random.default_rng(0), []
    for photons in (1, 4, 16):
        scores = []
        for path in paths:
            image = tifffile.imread(path).astype(float)
            labels = tifffile.imread(path.with_name(path.name.replace("image", "labels")))
            raw = random.poisson(image * photons / image[labels > 0].mean()).astype(float)
            blurs = (ndimage.gaussian_filter(raw, width) for width in WIDTHS)
            results = [image, raw, foe.denoise(raw), *blurs]
            scores.append([[cut(e, labels) for e in results] for cut in (overlap, best_overlap)])
        for name, (bright, raw, ours, *blurred) in zip(
            ("Otsu's", "the best"), np.mean(scores, 0), strict=True
        ):
            rows.append(
                (name, photons, *(f"{each:.3f}" for each in (raw, max(blurred), ours, bright)))
            )
    bench.table(
        ["threshold", "photons", "raw", "best blur", "denoised", "before dimming"], sorted(rows)
    )


def spots(places: np.ndarray, light: np.ndarray | float, width: float, side: int) -> np.ndarray:
    """Return Gaussian spots with this `light`, each summed over the pixels of a square."""
    edges = np.arange(side + 1)
    rows, columns = (np.diff(special.ndtr((edges - at[:, None]) / width)) for at in places.T)
    return (rows.T * light) @ columns


def grid(random: Random, count: int, pitch: int) -> np.ndarray:
    cells = np.indices((count, count)).reshape(2, -1).T
    return (cells + 1) * pitch + random.uniform(-4, 4, cells.shape)


def count(image: np.ndarray, places: np.ndarray) -> int:
    """Return how many spots a difference of Gaussians finds before its sixth false one, at best."""
    counts = []
    for width in (0, 0.7, 1, 1.3, 1.8):
        response = ndimage.gaussian_filter(image, width) - ndimage.gaussian_filter(image, 4)
        peaks = np.argwhere(response == ndimage.maximum_filter(response, 7))
        peaks = peaks[np.argsort(-response[tuple(peaks.T)])[:1000]]
        true = np.linalg.norm(peaks[:, None] + 0.5 - places, axis=-1).min(axis=1) < 2.5
        counts.append(int(true[np.cumsum(~true) <= 5].sum()))
    return max(counts)


def counts(bench: Bench) -> None:
    bench.text(
        "## Counting faint spots\n\nFour fields of 196 spots, from 3.5 to 10 σ in their own mean, on "
        "five photons of background. A difference of Gaussians, at its best width for each image, "
        "counts them until it has made five mistakes. On the raw frame that is close to the best "
        "that any detector can do."
    )
    random, rows = np.random.default_rng(1), []
    for width in (1.0, 1.3, 1.8):
        found = np.zeros(2, int)
        for _ in range(4):
            places, light = grid(random, 14, 26), width * np.geomspace(28, 80, 196)
            raw = random.poisson(5 + spots(places, random.permutation(light), width, 390)) * 1.0
            found += count(raw, places), count(foe.denoise(raw), places)
        rows.append((f"{width} pixels", *found))
    bench.table(["width", "found in the raw frames", "found after denoising"], rows)


def position_error(frames: np.ndarray, paths: np.ndarray) -> float:
    """Return the root mean square error of a Gaussian fit, along one axis, in pixels."""
    misses, offsets = [], np.arange(-3, 4) + 0.5
    for frame, places in zip(frames, paths, strict=True):
        for place in places:
            (top, left), at = place.astype(int), place
            patch = frame[top - 3 : top + 4, left - 3 : left + 4]
            down, across = top + offsets[:, None], left + offsets
            for _ in range(12):
                mass = patch * np.exp(-((down - at[0]) ** 2 + (across - at[1]) ** 2) / 3.4)
                at = np.array([np.sum(mass * down), np.sum(mass * across)]) / mass.sum()
            misses.append(np.clip(at - place, -2, 2))
    return float(np.sqrt(np.mean(np.square(misses))))


def positions(bench: Bench) -> None:
    bench.text(
        "## Positions of particles\n\nParticles with a peak of ten photons, on two of background, "
        "that step in a random direction in each of 24 frames. The figure is the error of a Gaussian "
        "fit along one axis, in pixels."
    )
    random, rows = np.random.default_rng(2), []
    for step in (0, 0.7, 2):
        turns = random.uniform(0, 2 * np.pi, (24, 25))
        paths = grid(random, 5, 32) + step * np.dstack([np.cos(turns), np.sin(turns)]).cumsum(0)
        raw = random.poisson([2 + spots(places, 106, 1.3, 192) for places in paths])
        results = raw, foe.denoise(raw), foe.denoise(raw, linked_axes=())
        rows.append((f"{step} pixels", *(f"{position_error(e - 2, paths):.2f}" for e in results)))
    bench.table(["step", "raw", "denoised", "denoised plane by plane"], rows)


def planted(random: Random, kind: str, frames: int) -> np.ndarray:
    """Return where a feature of a random size, place and duration lies in a movie of 128² pixels."""
    down, across = np.mgrid[:128, :128] - random.uniform(30, 98, (2, 1, 1))
    turn, size = random.uniform(0, np.pi), np.exp(random.uniform(0, 1))
    along, beside = (down * np.sin(turn + a) + across * np.cos(turn + a) for a in (0, np.pi / 2))
    area = {
        "spot": np.hypot(down, across) < 1.2 * size,
        "line": (np.abs(along) < 5 * size**2) & (np.abs(beside) < random.uniform(0.5, 1.5)),
        "patch": np.hypot(down, across) < 4 * size**2,
        "whole frame": down < np.inf,
    }[kind]
    duration = int(np.exp(random.uniform(0, np.log(frames / 2 + 1))))
    first = random.integers(frames - duration + 1)
    return (
        area
        & (np.abs(np.arange(frames) - first - (duration - 1) / 2) < duration / 2)[:, None, None]
    )


def shares(random: Random, kind: str, frames: int, size: float, clean: np.ndarray) -> list[float]:
    """Return the shares of its light that a feature keeps within its outline, and two pixels beyond.

    It stands `size` σ high in its own mean.
    """
    where, noise = planted(random, kind, frames), random.standard_normal((frames, 128, 128))
    light, ground = where * size / np.sqrt(where.sum()), clean + noise - where * noise[where].mean()
    result, near = (
        foe.denoise(ground + light, 1),
        ndimage.binary_dilation(where, np.ones((1, 5, 5))),
    )
    kept = (result - clean)[where], (result - foe.denoise(ground, 1))[near]
    return [float(each.sum() / light.sum()) for each in kept]


def features(bench: Bench) -> None:
    trials = 1 if bench.quick else 30
    bench.text(
        f"## The light of a feature\n\n{trials} features of each kind, with sharp edges and of random "
        "size and duration, are planted on a blank field and on a cell. The raw data shows each at "
        "8 or at 12 σ in its own mean. The figures are how many of them still have 85% of that light "
        "within their outline after denoising, and in brackets the median and the least share."
    )
    cell = ndimage.gaussian_filter(data.cell()[300:428, 330:458] / 30, 1)
    random, inside, near = np.random.default_rng(3), [], []
    for frames, where in ((24, "in a movie"), (1, "in one plane")):
        for kind in ("spot", "line", "patch", "whole frame")[: 3 + (frames > 1)]:
            kept = np.array([
                [shares(random, kind, frames, size, clean) for _ in range(trials)]
                for clean, size in product((0 * cell, cell), (8, 12))
            ])  # fmt: skip
            for rows, cases in zip((inside, near), np.moveaxis(kept, -1, 0), strict=True):
                cells = (f"{sum(e >= 0.85)} ({np.median(e):.0%}, {min(e):.0%})" for e in cases)
                rows.append([f"{kind} {where}", *cells])
    heads = ["", "blank, 8 σ", "blank, 12 σ", "cell, 8 σ", "cell, 12 σ"]
    bench.table(heads, inside)
    bench.text(
        "Light that is missing there may only have been blurred over the edge. The next table counts "
        "what each feature adds to the result within two pixels of its outline."
    )
    bench.table(heads, near)
    bench.text(
        "Noise alone makes lines of 7 σ, so some at 8 σ cannot be told from those. On the cell, a "
        "feature must also stand out of what is there. In one plane the cell has spots, ridges and "
        "patches of its own that are as strong. In a movie, the other frames show the cell only to "
        "within their own noise, so that a feature of 8 σ which lasts for half of it is a change of "
        "under 6 σ."
    )


def correlation(movie: np.ndarray, lag: int) -> float:
    changes = movie - movie.mean()
    return float(np.mean(changes[lag:] * changes[: len(movie) - lag]))


def fluctuations(bench: Bench) -> None:
    bench.text(
        "## Fluctuations\n\nMolecules diffuse with D = 0.5 pixels² a frame, too many and too dim to be "
        "seen one by one, in 120 frames of 96². D is read from how the correlation of each pixel with "
        "itself falls between one frame and four. The brightness of a molecule is read from the "
        "variance, as in number and brightness analysis. The last column is the correlation between "
        "the errors of one pixel in two successive frames."
    )
    random, side, width = np.random.default_rng(4), 96, 1.5
    steps = random.normal(0, 1, (120, 2500, 2))
    paths = (random.uniform(0, side, (2500, 2)) + steps.cumsum(0)) % side
    counts = [np.histogram2d(*places.T, side, [[0, side]] * 2)[0] for places in paths]
    truth = ndimage.gaussian_filter(12.0 * np.array(counts), (0, width, width), mode="wrap")
    raw, rows = random.poisson(truth) * 1.0, []
    for name, movie in {"without noise": truth, "raw": raw, "denoised": foe.denoise(raw)}.items():
        fall, errors = correlation(movie, 1) / correlation(movie, 4), movie - truth
        diffusion = (width**2 + 1 / 12) * (fall - 1) / (4 - fall)
        brightness = movie.var() / movie.mean() - (name == "raw")
        shared = f"{correlation(errors, 1) / errors.var():.2f}" if errors.any() else ""
        rows.append((name, f"{diffusion:.2f}", f"{brightness:.2f}", shared))
    bench.table(["", "D", "photons a molecule", "correlation of errors"], rows)


if __name__ == "__main__":
    bench = Bench("What you can measure", __doc__)
    bench.text(ADVICE)
    for section in (nuclei, counts, positions, features, fluctuations):
        section(bench)
    bench.write()
