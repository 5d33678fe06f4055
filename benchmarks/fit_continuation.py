"""Fit continuation and conjugate gradients to Roth's filters on open photographs. About 2 minutes.

python benchmarks/fit_continuation.py DIR
"""

import sys
from pathlib import Path
from unittest import mock

import imageio.v3 as imageio
import numpy as np
from skimage.transform import downscale_local_mean

import napari_foe as foe
from napari_foe.experts import levenberg_marquardt
from napari_foe.experts.linear.conjugate_gradients import EFFORTS
from napari_foe.experts.objective import Objective

from harness import grey_levels, noisy

#: How far above the minimum Ceres stops, for each of Roth's models.
SHORTFALLS = {"2x2": 0.002, "3x3": 0.011, "5x5": 0.004}
EFFORT = {
    "iterations": (3, 4, 5),
    "relaxation": (1.0, 1.25, 1.5),
    "momentum": (0.55, 0.75, 0.9),
    "ramp": (0.5, 1.0),
}
CONTINUATION = {
    "blur": (1.0, 1.5, 2.5),
    "first": (300.0, 1000.0, 3000.0, 6000.0),
    "growth": (4.0, 12.0, 20.0),
    "steps": (2, 3, 4),
}

Case = tuple[foe.FoEProblem, float, float]


def cases(data: Path, *sizes: str) -> list[Case]:
    """Return problems, each with its least energy and the one to reach."""
    found = []
    for seed, path in enumerate(sorted((data / "open").iterdir())[3::16]):
        small = downscale_local_mean(imageio.imread(path)[:384, :384, :3].mean(2), 4)
        image = grey_levels(noisy(small, 20, seed))
        for size in sizes:
            problem = foe.FoEProblem(image, foe.load_model(data / "foe" / f"{size}.foe"), 20)
            least = foe.minimize(problem, foe.LevenbergMarquardt()).energy
            found.append((problem, least, least * (1 + SHORTFALLS[size])))
    return found


def cost(problem: foe.FoEProblem, least: float, energy: float) -> float:
    """Return the logarithm of the filter passes until `energy`, and 0.2 for ending 0.1% too high."""
    with (
        mock.patch.object(
            Objective, "evaluate", autospec=True, side_effect=Objective.evaluate
        ) as one,
        mock.patch.object(
            Objective, "multiply", autospec=True, side_effect=Objective.multiply
        ) as other,
    ):
        results = foe.iterate(problem, foe.LevenbergMarquardt())
        trace = [(r.energy, one.call_count + other.call_count) for r in results]
    passes = next((count for found, count in trace if found <= energy), 2 * trace[-1][1])
    return float(np.log(passes) + 200 * (trace[-1][0] / least - 1))


def fit(problems: list[Case], holder: dict, key: str, choices: dict) -> None:
    """Improve one field of ``holder[key]`` after another."""
    best = np.mean([cost(*case) for case in problems])
    for name, values in choices.items():
        for value in set(values) - {getattr(holder[key], name)}:
            before, holder[key] = holder[key], holder[key]._replace(**{name: value})
            if (found := np.mean([cost(*case) for case in problems])) < best - 0.01:
                best = found
            else:
                holder[key] = before
    print(f"cost {best:.2f}: {key} = {holder[key]}", flush=True)


if __name__ == "__main__":
    data = Path(sys.argv[1])
    fit(cases(data, "2x2"), EFFORTS, "well conditioned", EFFORT)
    fit(hard := cases(data, "3x3", "5x5"), vars(levenberg_marquardt), "CONTINUATION", CONTINUATION)
    fit(hard, EFFORTS, "ill conditioned", EFFORT)
