"""Fit the step lengths and momentum of the solver's warm-up to training images. About 3 minutes.

python benchmarks/fit_steps.py DIR MODEL
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np

import napari_foe as foe
from napari_foe.experts.linear import chebyshev
from napari_foe.experts.linear.chebyshev import Stage
from napari_foe.training.crops import CleanCrops, Crop
from napari_foe.training.descent import denoised

sys.path.append(str(Path(__file__).parent.parent / "scripts"))

import training_set


def score(warm_up: list[Stage], cases: list[tuple[foe.Model, Crop]]) -> float:
    """Return the mean gain in dB with this `warm_up`."""
    chebyshev.WARM_UPS[cases[0][0].tuning.curvature] = tuple(warm_up)
    errors = [np.mean((denoised(m, [c])[0] - c.target) ** 2) + c.floor / 4 for m, c in cases]
    return float(np.mean(-10 * np.log10(errors)))


def fit(cases: list[tuple[foe.Model, Crop]], rounds: int = 3) -> list[Stage]:
    """Improve one number after another, in ever smaller changes. `high` stays safely near 1."""
    warm_up = list(chebyshev.WARM_UPS[cases[0][0].tuning.curvature])
    print(f"{(best := score(warm_up, cases)):.3f} dB at first", flush=True)
    for change in 0.5 * 0.7 ** np.arange(rounds):
        for index, name in product(range(len(warm_up)), ("low", "high", "momentum")):
            for factor in np.exp([-change, change]):
                value = getattr(warm_up[index], name) * (factor**0.4 if name == "high" else factor)
                trial = warm_up.copy()
                trial[index] = warm_up[index]._replace(**{name: round(float(value), 4)})
                if trial[index].high > 0.8 and (found := score(trial, cases)) > best + 0.001:
                    warm_up, best = trial, found
                    break
        print(f"{best:.3f} dB: {warm_up}", flush=True)
    return warm_up


if __name__ == "__main__":
    data, model, random = Path(sys.argv[1]), foe.load_model(sys.argv[2]), np.random.default_rng(3)
    planes = CleanCrops(list(training_set.planes(data, 150))).draw(random, 100)
    stacks = CleanCrops(list(training_set.stacks(data, 150))).draw(random, 6)
    fit([(model, crop) for crop in planes] + [(model.stack, crop) for crop in stacks])
