"""How often the check is right, and how near the expected error is. About 5 minutes."""

from collections import defaultdict
from pathlib import Path

import numpy as np

import napari_foe as foe
from napari_foe.image import Image
from napari_foe.pipeline.api import plan_for
from napari_foe.pipeline.inspection import inspected

from harness import Bench, one_core, timed
from known_scenes import scenes
from spoiled_scenes import SIZES, case


def fifths(expected: np.ndarray, actual: np.ndarray) -> list[float]:
    """Return the expected over the actual error in the worst fifth, and the share within twice it."""
    expected, actual = expected.ravel() ** 2, actual.ravel() ** 2
    parts = np.array_split(np.argsort(expected), 5)
    ratios = np.sqrt([expected[part].mean() / actual[part].mean() for part in parts])
    return [np.minimum(ratios, 1 / ratios).min(), np.mean(actual < 4 * expected)]


def cost(path: Path) -> float:
    """Return the time that the check of a file's result takes, over that of the result."""
    plan, planning = timed(plan_for, foe.open_image(path))
    result, solving = timed(plan.run)
    return timed(inspected, plan, Image(result, plan.image.axes), repeat=2)[1] / (
        planning + solving
    )


def judged(seeds: range) -> list[list[object]]:
    """Return the rows of the table on the simulator's cases."""
    right = defaultdict(list)
    for each in map(case, seeds):
        plan = plan_for(each.raw)
        true, spoiled = (inspected(plan, Image(a, plan.image.axes)).verdict for a in each[-2:])
        for name in (f"true: {each.detector}", "**all true scenes**"):
            right[name].append(true == "passed")
        for name in (f"spoiled: {each.fault}", "**all spoiled ones**"):
            right[name].append(spoiled == "failed")
    names = sorted(right, key=lambda name: ("spoiled" in name, name[0] == "*", name))
    return [[name, len(right[name]), f"{np.mean(right[name]):.1%}"] for name in names]


def main() -> None:
    bench = Bench("The check and the error map", __doc__)
    bench.text(
        "## The check\n\nPlanes, stacks and movies of the simulator's specimens, under its detectors, "
        "from a tenth of a photon a pixel to hundreds. "
        "Nothing is told of the noise. The true scene should pass. A "
        "spoiled one should fail: it lacks or has gained a spot, a patch, a line or a change of the "
        f"whole field of {SIZES[0]} to {SIZES[1]} σ under its own matched filter, or a grating or a "
        "moving particle at least that large; or it is blurred."
    )
    bench.table(
        ["result", "cases", "judged rightly"],
        judged(range(10_000, 10_040 if bench.quick else 10_600)),
    )
    passed, errors, times = defaultdict(list), defaultdict(list), defaultdict(list)
    for seed in range(2 if bench.quick else 7):
        for scene in scenes(bench.data, seed):
            plan, planning = timed(plan_for, scene.image, scene.psf)
            result, solving = timed(plan.run)
            check, checking = timed(inspected, plan, Image.of(result))
            expected, estimating = timed(foe.estimate_error, scene.image, scene.psf)
            if seed:  # the first loads the kernels
                times[scene.kind].append(np.array([checking, estimating]) / (planning + solving))
            errors[scene.kind].append(fifths(expected, result - scene.truth))
            passed[scene.kind].append(check.passed)
    bench.text(
        "## Real results, their error maps, and times\n\nThese are crops of photographs and of "
        "micrographs, volumes, movies of active cells, and simulated specimens under a confocal or a "
        "widefield PSF. A scene's pixels are sorted into fifths by their expected error. Agreement is "
        "the expected error over the actual one, or its inverse, in the worst fifth: 1 is perfect. "
        "Times are on one core, as multiples of the result's own."
    )
    bench.table(
        ["", "passed", "agreement, median", "lowest", "within twice the expected",
         "check's time", "map's time"],
        (
            [kind, f"{sum(passed[kind])} of {len(passed[kind])}", f"{np.median(each[0]):.2f}",
             f"{each[0].min():.2f}", f"{each[1].mean():.0%}",
             *(f"{time:.2f}" for time in np.median(times[kind], axis=0))]
            for kind, each in ((kind, np.transpose(rows)) for kind, rows in errors.items())
        ),
    )  # fmt: skip
    costs = [
        cost(bench.data / name)
        for name in ("fmd/raw/Confocal_BPAE_G_1.png", "stacks/real/scmos.tif")
    ]
    bench.text(
        f"On a real frame of 512² the check adds {costs[0]:.0%}, and on a real movie {costs[1]:.0%}."
    )
    bench.write()


if __name__ == "__main__":
    with one_core():
        main()
