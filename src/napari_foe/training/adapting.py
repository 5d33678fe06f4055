"""Fine-tuning one prior on noisy images, for as long as is allowed, if held-out pixels approve."""

import math
import time
from collections.abc import Generator

import numpy as np
from threadpoolctl import ThreadpoolController

from napari_foe._utils.hints import Doubles
from napari_foe.experts.linear.conjugate_gradients import ILL_CONDITIONED
from napari_foe.experts.model import Model
from napari_foe.training import parameters as space
from napari_foe.training.adam import Adam
from napari_foe.training.crops import Crop
from napari_foe.training.descent import Descent, denoised, schedule
from napari_foe.training.fitting import TrainingProgress
from napari_foe.training.noisy_crops import NoisyCrops

_RATE = 0.02
#: At these shares of the time the prior is tried on the held-out pixels, and the best one is kept.
_CHECKS = 0.1, 0.25, 0.5, 0.75, 1.0
#: A new prior must be better by this many standard errors, and by this many dB.
_STANDARD_ERRORS, _LEAST_GAIN = 3.0, 0.3
#: Its squared error must also fall by this share of the noise's variance, which is about how well
#: that is known. A camera's faint pattern is no noise to held-out pixels, and keeping it looks like
#: a small gain.
_LEAST_FALL = 0.04


def adapted(
    start: Model, crops: NoisyCrops, seconds: float, seed: int
) -> Generator[TrainingProgress, None, None]:
    """Yield after every step. The last has the better prior, or `start` itself."""
    began, held_out = time.perf_counter(), crops.validation()
    before = denoised(start, held_out)
    setup = time.perf_counter() - began
    curvature = start.tuning.curvature if start.tuning else min(start.curvature, ILL_CONDITIONED)
    descent = Descent(Adam(space.parameters_of(start)), crops, curvature)
    random, libraries = np.random.default_rng(seed), ThreadpoolController()
    began, allowed = time.perf_counter(), max(seconds - 2 * setup, seconds / 10)
    gain, doubt, fall, model = 0.0, 0.0, 0.0, start
    for end in _CHECKS:
        while (share := (time.perf_counter() - began) / allowed) < end:
            with libraries.limit(limits=1):
                descent.step(_RATE * schedule(share, descent.adam.step), random)
            yield TrainingProgress(0.98 * share, f"Adapting, step {descent.adam.step}")
        found = _gain(held_out, before, denoised(latest := descent.model(), held_out))
        if found[0] > gain:
            (gain, doubt, fall), model = found, latest
    if gain > max(_LEAST_GAIN, _STANDARD_ERRORS * doubt) and fall > _LEAST_FALL:
        yield TrainingProgress(
            1.0, f"The adapted model is about {gain:.1f} dB better on held-out pixels.", model
        )
    else:
        yield TrainingProgress(
            1.0, "Held-out pixels show no clear gain, so the starting model is kept.", start
        )


def _gain(
    crops: list[Crop], before: list[Doubles], after: list[Doubles]
) -> tuple[float, float, float]:
    """Return the gain in dB from the results `before` to those `after`, its standard error, and the
    fall of the squared error.

    The crops give only the difference of the squared errors. The error itself is about the share of
    the added noise that comes through, as it is exactly for the best denoiser there can be.
    """
    falls = [
        (old - crop.target) ** 2 - (new - crop.target) ** 2
        for crop, old, new in zip(crops, before, after, strict=True)
    ]
    pairs = [
        (first + second).ravel() / 2 for first, second in zip(falls[::2], falls[1::2], strict=True)
    ]
    fall = np.concatenate(pairs)
    added, passed = (
        np.concatenate([(a - b).ravel() for a, b in zip(images[::2], images[1::2], strict=True)])
        for images in ([crop.noisy for crop in crops], after)
    )
    error = max(float(added @ passed / (added @ added)), 0.01)
    in_db = 10 * np.log10(
        1 + np.maximum([fall.mean(), fall.std() / math.sqrt(fall.size)], 0) / error
    )
    return float(in_db[0]), float(in_db[1]), float(fall.mean())
