"""Split moves beside a plain version on PyMaxflow, and how they scale. About 6 minutes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import napari_foe as foe
from napari_foe.pairwise.moves.mover import ENGINES, Mover
from napari_foe.pairwise.moves.split_moves import poster_moves

from harness import Bench, grey_levels, noisy, one_core, peak_bytes, timed
from peers.plain_split_moves import split_moves

#: Lower bounds from long runs of TRW-S. That of house is Szeliski et al.'s.
BOUNDS = {"penguin": 15_343_955, "house": 37_580_519.6, "test001": 18_660_077}


def beside_plain(bench: Bench) -> None:
    bench.text(
        "## Beside the plain code\n\nThe peer is the poster's loop on NumPy and PyMaxflow "
        "(`benchmarks/peers`). One core, best of three. Gaps are to lower bounds from TRW-S."
    )
    rows = []
    for name, bound in BOUNDS.items():
        problem = bench.pairwise(name)
        arguments = problem.labels, problem.known, problem.weight, min(problem.prior.threshold, 256)
        (_, energy), seconds = timed(split_moves, *arguments, repeat=1 if name == "house" else 3)
        result, total = timed(foe.minimize, problem, foe.SplitMoves(), repeat=3)
        soon = result.trace.seconds[result.trace.energy <= energy][0] * total / result.seconds
        rows += [
            (f"{name}, plain", f"{energy:,.0f}", f"{energy / bound - 1:.2%}", f"{seconds:.2f}", "", ""),
            (f"{name}, `SplitMoves()`", f"{result.energy:,.0f}", f"{result.energy / bound - 1:.2%}",
             f"{total:.2f}", f"{soon:.3f}", f"{seconds / soon:.0f}"),
        ]  # fmt: skip
    header = [
        "",
        "final energy",
        "gap",
        "seconds to its end",
        "seconds to the plain energy",
        "times sooner",
    ]
    bench.table(header, rows)


def twenty(bench: Bench) -> None:
    cleans, gaps, times = bench.images("bsd68")[:: 17 if bench.quick else 3][:20], [], []
    for seed, clean in enumerate(cleans):
        labels = grey_levels(noisy(clean[:160, :160], 20, seed))
        problem = foe.PairwiseProblem(labels, foe.TruncatedQuadratic(30))
        result, seconds = timed(foe.minimize, problem, foe.SplitMoves())
        gaps.append(result.energy / foe.minimize(problem, foe.TRWS(max_sweeps=30)).lower_bound - 1)
        times.append(seconds)
    bench.text(
        f"## On many images\n\nThe energy of test001 on the top left 160² pixels of {len(cleans)} "
        "images of BSD68, with σ = 20. Each gap is to the lower bound of at most 30 sweeps of TRW-S, "
        "so the true gap is no larger."
    )
    rows = [
        (n, f"{f(gaps):.2%}", f"{f(times):.2f}") for n, f in (("median", np.median), ("worst", max))
    ]
    bench.table(["", "gap", "seconds"], rows)


class Cold(Mover):
    """A mover whose cuts all start from no flow."""

    def jump(self, jump: int, prior: int = 0) -> float:
        return self.fuse(self.labels + jump, prior)


def engines(bench: Bench) -> None:
    def cuts(kind: Callable[..., Mover], problem: Any, engine: str) -> list[float]:
        return list(poster_moves(kind.of(problem, problem.labels, ENGINES[engine])))

    bench.text(
        "## The grid engine\n\nSeconds to build and solve the cuts of the poster's schedule, which are "
        "the same for both engines. The grid engine starts a convex move from the flow of the one "
        "before, which PyMaxflow's interface does not allow; the last column turns that off."
    )
    rows = []
    for name in BOUNDS:
        problem, repeat = bench.pairwise(name), 1 if name == "house" else 3
        (theirs, slow), (ours, quick), (_, cold) = (
            timed(partial(cuts, kind, problem, engine), repeat=repeat)
            for kind, engine in ((Mover, "pymaxflow"), (Mover, "grid"), (Cold, "grid"))
        )
        assert ours == theirs
        rows.append(
            (
                name,
                len(ours),
                f"{slow:.2f}",
                f"{quick:.2f}",
                f"{slow / quick:.1f}",
                f"{slow / cold:.1f}",
            )
        )
    bench.table(["", "cuts", "PyMaxflow", "grid", "times as fast", "without reused flow"], rows)


def scaling(bench: Bench) -> None:
    def solve(side: int) -> float:
        problem = foe.PairwiseProblem(grey_levels(bench.mosaic(side)), foe.TruncatedQuadratic(30))
        return timed(foe.minimize, problem, foe.SplitMoves(), repeat=3 if side < 1024 else 1)[1]

    with one_core():
        times = {side: solve(side) for side in (256, 512, 1024, 2048)[: 3 if bench.quick else 4]}
    with foe.threads(2):
        both = solve(1024)
    bench.text(
        "## Size, labels and threads\n\nWhole solves, untiled, with threshold 30, on one core."
    )
    rows = [
        (f"{n}²", f"{1e6 * t / n**2:.2f}", f"{t / n**2 / (times[256] / 256**2):.2f}")
        for n, t in times.items()
    ]
    bench.table(["pixels", "µs a pixel", "relative"], rows)
    memory = [
        peak_bytes(
            f"image = np.random.default_rng(0).integers({top}, size=(1024, 1024))\n"
            f"prior = foe.TruncatedQuadratic({top} / 8)\n"
            "foe.minimize(foe.PairwiseProblem(image[:30, :30], prior), foe.SplitMoves())",
            "foe.minimize(foe.PairwiseProblem(image, prior), foe.SplitMoves(), max_seconds=5)",
        )
        / 1024**2
        for top in (256, 65536)
    ]
    bench.text(
        f"On 1024², two threads are {times[1024] / both:.2f} times as fast as one, and a solve takes "
        f"{memory[0]:.0f} bytes a pixel with 256 labels and {memory[1]:.0f} with 65,536."
    )


if __name__ == "__main__":
    bench = Bench("The speed of split moves", __doc__)
    with one_core():
        beside_plain(bench)
        twenty(bench)
        engines(bench)
    scaling(bench)
    bench.write()
