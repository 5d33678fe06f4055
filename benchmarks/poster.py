"""The comparison of Jezierska, Talbot, Veksler and Wesierski's poster. About 10 minutes."""

from typing import Any

from matplotlib.figure import Figure
from skimage import data

import napari_foe as foe

from harness import Bench, grey_levels, noisy, one_core, psnr

SOLVERS = {
    "split moves": foe.SplitMoves(),
    "split moves (poster)": foe.SplitMoves("poster"),
    "ICM": foe.ICM(),
    "BP": foe.BP(),
    "BP-S": foe.BPS(),
    "TRW-S": foe.TRWS(),
    "swap": foe.Swap(),
    "expansion": foe.Expansion(),
}
PUBLISHED = {
    "ICM": 41_813_618,
    "BP": 37_634_558,
    "BP-S": 37_676_160,
    "TRW-S": 37_580_724,
    "swap": 37_916_309,
    "expansion": 38_864_849,
}


def race(bench: Bench, name: str, limit: float, published: dict[str, int]) -> None:
    problem = bench.pairwise(name)
    results = {
        label: foe.minimize(problem, each, max_seconds=limit) for label, each in SOLVERS.items()
    }
    bound = results["TRW-S"].lower_bound
    figure = Figure((7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for label, result in results.items():
        axes.step(
            result.trace.seconds, 100 * result.trace.energy / bound, where="post", label=label
        )
    proven = results["TRW-S"].trace
    axes.plot(proven.seconds, 100 * proven.lower_bound / bound, "k--", label="lower bound")
    axes.set(
        xscale="log",
        xlim=(3e-3, None),
        ylim=(95, 150),
        xlabel="seconds",
        ylabel="energy, % of the bound",
    )
    figure.legend(loc="outside right center")
    bench.text(
        f"## {name.title()}\n\nThe Middlebury problem (Szeliski et al. 2008), on one core, with at most "
        f"{limit:g} s a solver. TRW-S proves a lower bound of {bound:,.0f}."
    )
    bench.figure(figure, f"{name}.png", "Energy against log time")

    def row(label: str, result: Any) -> list[str]:
        seconds = f"{result.seconds:.2f}" + " (limit)" * (result.status == "time limit")
        cells = [label, f"{result.energy:,.0f}", f"{result.energy / bound - 1:.2%}", seconds]
        known = published.get(label)
        return cells + [f"{known:,} ({result.energy / known - 1:+.2%})" if known else ""] * bool(
            published
        )

    header = ["", "energy", "gap", "seconds"] + ["published (ours against it)"] * bool(published)
    bench.table(header, [row(*each) for each in results.items()])


def pictures(bench: Bench, limit: float) -> None:
    clean = data.camera()[60:252, 130:322].astype(float)
    problem = foe.PairwiseProblem(grey_levels(noisy(clean, 25.3)), foe.TruncatedQuadratic(30), 2)
    shown = {f"noisy\n{psnr(problem.labels, clean):.2f} dB": problem.labels}
    for label in ("TRW-S", "split moves (poster)", "split moves"):
        result = foe.minimize(problem, SOLVERS[label], max_seconds=limit)
        shown[f"{label}\n{psnr(result.image, clean):.2f} dB, {result.seconds:.2g} s"] = result.image
    figure = Figure((9, 2.8), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(1, 4), shown.items(), strict=True):
        axes.imshow(image, "gray", vmin=0, vmax=255)
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    bench.text(
        "## The picture at σ = 25.3\n\nA truncated quadratic prior with threshold 30 and weight 2. The "
        "poster's own image is not at hand, so this is a crop of Lav Varshney's “camera” (CC0)."
    )
    bench.figure(figure, "poster.jpg", "; ".join(shown).replace("\n", ": "))


if __name__ == "__main__":
    bench = Bench("The split-moves poster, reproduced", __doc__)
    limit = 5 if bench.quick else 60
    for solver in SOLVERS.values():
        foe.minimize(foe.PairwiseProblem([[1, 9], [7, 2]], foe.TruncatedQuadratic(3)), solver)
    with one_core():
        race(bench, "penguin", limit, {})
        race(bench, "house", limit, PUBLISHED)
        pictures(bench, limit)
    bench.write()
