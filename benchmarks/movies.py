"""Movies that move and that repeat, beside registration and a low-rank peer. About 3 minutes."""

from itertools import product

import imageio.v3 as imageio
import numpy as np
import tifffile
from matplotlib.figure import Figure
from scipy import ndimage, signal

import napari_foe as foe

from harness import ROOT, Bench, blurs, decibels, one_core, timed

bench, random = Bench("Motion and long movies", __doc__), np.random.default_rng(0)
SCENE = ndimage.gaussian_filter(
    imageio.imread(bench.data / "fmd/gt/Confocal_BPAE_R_1.png") * 1.0, 0.6
)
GRID, INNER = np.indices((128, 128)), np.s_[:, 12:-12, 12:-12]


def warped(planes: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    pairs = zip(planes, shifts, strict=True)
    return np.array([ndimage.map_coordinates(p, GRID + s, mode="reflect") for p, s in pairs])


def registered_blur(movie: np.ndarray, truth: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Return the best blur of the `movie` once its true `shifts` are undone, moved back again."""
    shifts = undone = np.broadcast_to(shifts - shifts.mean(axis=0), (len(movie), *GRID.shape))
    for _ in range(4):
        undone = np.stack([warped(shifts[:, axis], -undone) for axis in (0, 1)], axis=1)
    still, target = warped(movie * 1.0, -undone), warped(truth, -undone)
    means = (np.broadcast_to(each, still.shape) for each in blurs(still.mean(axis=0)))
    return warped(
        min((*blurs(still), *means), key=lambda each: decibels((each - target)[INNER])), shifts
    )


def moving() -> None:
    time, rows = np.arange(24).reshape(-1, 1, 1, 1), []
    fields = ndimage.gaussian_filter(random.normal(size=(2, 128, 128)), 24, axes=(1, 2))
    kinds = {
        "drift": time * np.reshape([0.2, 0.35], (2, 1, 1)),
        "shaking": random.normal(0, 1.5, (24, 2, 1, 1)),
        "flow": 3 * fields / fields.std() * np.sin(time / 3),
    }
    for name, shifts in kinds.items():
        truth = warped(np.array([SCENE] * 24), 80 + shifts).clip(0)
        movie = random.poisson(truth := 8 * truth / truth.mean())
        results = [
            foe.denoise(movie, linked_axes=()),
            foe.denoise(movie),
            foe.denoise(movie, motion="none"),
        ]
        results.append(registered_blur(movie, truth, shifts))
        alone, *errors = (decibels((each - truth)[INNER]) for each in results)
        rows.append([name, *(f"{alone - each:+.1f}" for each in errors)])
    bench.text(
        "## Motion\n\nGain in dB over denoising plane by plane, on 24 frames of 128² of a moving "
        "confocal image with eight photons a pixel, less a border of 12. The peer is told the true "
        "motion, which no registration would know. It undoes that, takes the blur or the blurred mean "
        "that comes closest to the truth, and moves the frames back."
    )
    bench.table(["", "default", '`motion="none"`', "registration and the best blur"], rows)


def low_rank(counts: np.ndarray, side: int = 16) -> np.ndarray:
    """Return the principal components of overlapping patches, shrunk by Gavish and Donoho's rule."""
    even = 2 * np.sqrt(counts + 3 / 8)
    mean, window = even.mean(axis=0), np.outer(*[signal.windows.hann(side + 2)[1:-1]] * 2)
    sums, weights = np.zeros(even.shape), np.zeros(mean.shape)
    for top, left in product(*(range(0, n - side + 1, side // 2) for n in mean.shape)):
        patch = np.s_[top : top + side, left : left + side]
        matrix = (even[:, *patch] - mean[patch]).reshape(len(even), -1)
        courses, values, pictures = np.linalg.svd(matrix, full_matrices=False)
        longer, shape = max(matrix.shape), min(matrix.shape) / max(matrix.shape)
        squares = values**2 / longer
        kept = np.sqrt(np.clip((squares - shape - 1) ** 2 - 4 * shape, 0, None)) / (squares + 1e-12)
        kept *= squares > (1 + shape**0.5) ** 2
        sums[:, *patch] += window * (courses * (kept * values) @ pictures).reshape(-1, side, side)
        weights[patch] += window
    return foe.Noise(1, 1, 1).restore(mean + sums / weights - 2)


def active_cells(frames: int) -> np.ndarray:
    movie = np.array([SCENE[120:216, 120:216] / SCENE[120:216, 120:216].mean()] * frames)
    for centre in random.uniform(0, 96, (40, 2)):
        body = np.exp(-((np.linalg.norm(np.indices((96, 96)).T - centre, axis=-1).T / 4) ** 4))
        spikes = random.exponential(1.2, frames) * (random.random(frames) < 0.02)
        movie += body * (0.4 + signal.lfilter([1], [1, -0.88], spikes)[:, None, None])
    return movie


def repeating() -> None:
    frames, rows = 60 if bench.quick else 400, []
    cells = active_cells(frames)
    truths = {
        "active cells, 1 photon": cells,
        "active cells, 4 photons": 4 * cells,
        "a still scene, 2 photons": 2 * np.array([cells[0]] * (frames // 2)),
    }
    for name, truth in truths.items():
        movie = random.poisson(truth)
        (ours, own), (peer, seconds) = timed(foe.denoise, movie), timed(low_rank, movie)
        results = (
            ours,
            peer,
            movie.mean(axis=0),
            min(blurs(movie), key=lambda b: decibels(b - truth)),
        )
        gains = (decibels(movie - truth) - decibels(each - truth) for each in results)
        rows.append([name, *(f"{gain:.1f}" for gain in gains), f"{own / seconds:.1f}"])
    bench.text(
        f"## What repeats\n\nGain in dB over the raw frames, for {frames} simulated frames of 96², or "
        "half as many still ones. The low-rank peer is told the noise, and shrinks the principal "
        "components of overlapping patches of 16² (Gavish and Donoho 2017). The last column is our time "
        "on one core, as a multiple of that peer's. No self-supervised network was compared."
    )
    bench.table(["", "default", "low rank", "mean of the frames", "best blur", "time"], rows)


def real_movies() -> None:
    """Draw two real movies, dimmed, into ``build/``: the data is not ours to pass on."""
    figure = Figure(figsize=(15, 10), layout="constrained")
    for axes, name in zip(figure.subplots(2, 3), ("golgi_moving", "pc12_drift"), strict=True):
        light = tifffile.imread(bench.data / f"stacks/real/{name}.tif")[:24, :200, :200] * 1.0
        light = (light - np.percentile(light, 1)).clip(0)
        movie = random.poisson(light := 4 * light / light.mean())
        for each, stack, title in zip(
            axes, (light, movie, foe.denoise(movie)), (name, "dimmed", "result"), strict=True
        ):
            each.imshow(stack[len(stack) // 2], "gray", vmin=0, vmax=np.percentile(light, 99.8))
            each.set(title=title, xticks=[], yticks=[])
    (ROOT / "build").mkdir(exist_ok=True)
    figure.savefig(ROOT / "build" / "movies.png", dpi=80)


with one_core():
    foe.denoise(random.poisson(active_cells(20)))  # loads the kernels
    moving()
    repeating()
    real_movies()
bench.write()
