"""Strandmark and Agarwal's tables and figures. About 15 minutes, or 3 with --quick."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from skimage.transform import downscale_local_mean

import napari_foe as foe

from harness import Bench, grey_levels, noisy, one_core, timed

LM = foe.LevenbergMarquardt()


def shrunk(clean: np.ndarray, factor: int, seed: int) -> np.ndarray:
    return grey_levels(noisy(downscale_local_mean(clean[:-1, :-1], factor), 20, seed))


def tables(bench: Bench) -> None:
    def cell(image: np.ndarray, size: str, solver: Any, limit: float | None = None) -> str:
        problem = foe.FoEProblem(image, bench.roth(size), 20)
        result = foe.minimize(problem, solver, max_seconds=limit)
        energy = problem.energy(grey_levels(result.image) if size == "2x2" else result.image)
        return (
            f"{energy:,.0f} ({result.seconds:.3g} s{', limit' * (result.status == 'time limit')})"
        )

    others = {} if bench.quick else dict(enumerate(bench.images("bsd68")[1:4], 2))
    images = {"test001": bench.test001()} | {
        f"BSD68 no. {n}": shrunk(c, 2, n) for n, c in others.items()
    }
    bench.text(
        "Only `test001` is the authors' own file, and only its published values are quoted. The other "
        "rows are Berkeley images at the same size, with noise of our own. All have σ = 20 and Roth's "
        "filters, and run on one core. Published times are from the authors' computer.\n\n"
        "## Table 1: 2×2 filters\n\nFinal energy, with Levenberg–Marquardt's image rounded to 0..255."
    )
    rows = [("test001, published", "37,691 (625 s)", "37,686 (16 s)", "37,374 (2 s)")]
    for name, image in images.items():
        limit = None if name == "test001" and not bench.quick else 40
        blurred = cell(image, "2x2", foe.FusionMoves("blur-random"), limit)
        rows.append((name, blurred, cell(image, "2x2", foe.FusionMoves()), cell(image, "2x2", LM)))
    bench.table(["", "blur-and-random fusion", "gradient fusion", "Levenberg–Marquardt"], rows)
    bench.text("## Table 2: larger filters\n\nFinal energy of Levenberg–Marquardt.")
    rows = [
        (name, cell(image, "3x3", LM), cell(image, "5x5", LM)) for name, image in images.items()
    ]
    bench.table(
        ["", "3×3", "5×5"], [("test001, published", "55,186 (25 s)", "61,304 (132 s)"), *rows]
    )


def berkeley(bench: Bench) -> None:
    rows = []
    for seed, clean in list(enumerate(bench.images("bsd68")))[:: 10 if bench.quick else 1]:
        problem = foe.FoEProblem(shrunk(clean, 5, seed), bench.roth("2x2"), 20)
        ours, fused = (foe.minimize(problem, solver) for solver in (LM, foe.FusionMoves()))
        rows.append(
            (fused.seconds / ours.seconds, fused.energy / problem.energy(grey_levels(ours.image)))
        )
    slower, higher = np.transpose(rows)
    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.scatter(slower, 100 * (higher - 1), s=14)
    axes.axhline(0, color="k", linewidth=0.8)
    axes.set(xscale="log", xlabel="fusion's time over LM's", ylabel="fusion's energy above LM's, %")
    bench.text(
        f"## Levenberg–Marquardt against gradient fusion\n\nOn {len(rows)} Berkeley images, shrunk to "
        "96×64 for the sake of fusion's time, with 2×2 filters. LM's rounded image has the lower "
        f"energy on {np.sum(higher > 1)}. In the median, fusion's energy differs by "
        f"{np.median(higher) - 1:+.2%}, and it takes {np.median(slower):,.0f} times as long."
    )
    bench.figure(figure, "berkeley.png", "Energy and time of gradient fusion, relative to LM")


def sizes(bench: Bench) -> None:
    sides = np.array([64, 128, 256, 512, 1024][: 4 if bench.quick else 5])
    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    for size in ("2x2", "3x3", "5x5"):
        problems = (foe.FoEProblem(bench.mosaic(side), bench.roth(size), 20) for side in sides)
        axes.loglog(
            sides**2, [timed(foe.minimize, each, LM)[1] for each in problems], "o-", label=size
        )
    axes.set(xlabel="pixels", ylabel="seconds to converge")
    axes.legend()
    bench.text("## Time against pixel count")
    bench.figure(figure, "sizes.png", "Time against pixel count for three filter sizes")


if __name__ == "__main__":
    bench = Bench("The Fields of Experts paper, reproduced", __doc__)
    for size, solver in (("2x2", foe.FusionMoves()), ("2x2", LM), ("3x3", LM)):
        foe.minimize(foe.FoEProblem(bench.test001()[:9, :9], bench.roth(size), 20), solver)
    with one_core():
        for section in (tables, berkeley, sizes):
            section(bench)
    bench.write()
