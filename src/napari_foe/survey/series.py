"""What a run of planes shows of one axis: whether channels alternate, it moves, and it repeats."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Singles, Values
from napari_foe.experts.denoising import solver_for
from napari_foe.experts.model_files import load_model
from napari_foe.experts.series.posing import pose_series
from napari_foe.experts.series.repeats import Repeats
from napari_foe.experts.tuning import statistics
from napari_foe.physics.motion.finding import find_motion
from napari_foe.physics.observation import Observation
from napari_foe.physics.probes.pyramid import blurred
from napari_foe.physics.probes.specks import SPOT_SIZE, SPOT_WIDTH, peaks_of
from napari_foe.solving import minimize

#: With more courses than this share of the planes, the prior for stacks is always the better.
_MOST_COURSES = 0.14
#: So it is for particles that move or blink. They are spots of the first size in σ, and more than one
#: in a plane. At coarse scales they have less than the third times their power, unlike cells.
_PARTICLES = 3.8, 1.1, 2.0
#: With fewer courses than the first number, and a leftover of less than the second times the power of
#: noise, the specimen stands still.
_STILL = 0.3, 1.12
#: A share of the solution below the first of these, or above the second, is not worth its time.
_WORTH = 0.3, 0.65
#: That is judged on a square of this side.
_SIDE = 64


class Series(NamedTuple):
    """What is known of one axis."""

    #: Every so many planes show the same channel.
    period: int = 1
    #: The share of the solution that comes from time courses times pictures.
    repeats: float = 0.0


def period_of(run: Values) -> int:
    """Return after how many planes of a unit-noise `run` the same picture comes again."""
    smooth = blurred(np.nan_to_num(run - np.nanmean(run)).astype(np.float32), 1.5)
    lags = range(1, min(len(run) // 3, 4) + 1)
    changes = [np.median(np.mean((smooth[n:] - smooth[:-n]) ** 2, axis=(1, 2))) for n in lags]
    return next((n for n in lags[1:] if 2.5 * changes[n - 1] < min(changes[: n - 1])), 1)


def standing_still(runs: Sequence[Values]) -> list[Values] | None:
    """Return the `runs` of all colour components without the first one's motion, if it has any."""
    filled = [np.where(np.isnan(run), np.nanmean(run), run) for run in runs]
    if (motion := find_motion(filled[0], len(runs[0]))) is None:
        return None
    return [np.where(known, still, np.nan) for still, known in map(motion.stilled, filled)]


def share_that_repeats(run: Values, is_depth: bool) -> float:
    """Return `Series.repeats` for a unit-noise `run`. In doubt, both ways are tried on it."""
    if min(run.shape[1:]) < 8:
        return 0.0
    run = run[:, *(slice(max(n - _SIDE, 0) // 2, (n + _SIDE) // 2) for n in run.shape[1:])]
    known = np.isfinite(run)
    repeats = Repeats(Observation(np.where(known, run, np.nanmean(run)), known))
    if repeats.rank > max(_MOST_COURSES * len(run), _STILL[0]):
        return 0.0
    if _has_particles(repeats.changes):
        return 0.0
    # Changes that are too weak for a course still show in a mean over space and time.
    noise = np.random.default_rng(0).standard_normal(run.shape, np.float32)
    powers = [
        np.mean(ndimage.gaussian_filter1d(blurred(np.ascontiguousarray(each), 1.5), 1, 0) ** 2)
        for each in (repeats.leftover(), known * (noise - noise.mean(axis=0)))
    ]
    if repeats.rank < _STILL[0] and powers[0] < _STILL[1] * powers[1]:
        return 1.0
    if is_depth:
        return 0.0
    share = _best_share(run, noise)
    return 0.0 if share < _WORTH[0] else 1.0 if share > _WORTH[1] else round(share, 2)


def _has_particles(changes: Singles) -> bool:
    """Return whether the `changes` of a run are mostly those of small spots."""
    sizes = [n * SPOT_SIZE * blurred(changes, n * SPOT_WIDTH) for n in (1, 4)]
    if len(peaks_of(sizes[0], _PARTICLES[0], 2)[0]) <= _PARTICLES[1] * len(changes):
        return False
    fine, coarse = (np.mean(each[:, 3:-3, 3:-3] ** 2) - changes.var() for each in sizes)
    return bool(coarse < _PARTICLES[2] * fine)


def _best_share(run: Values, noise: Values) -> float:
    """Return the blend of the two ways that errs least, by Stein's unbiased estimate.

    With some `noise` added, the run is denoised. With the right multiple of it taken off, it has noise
    that is independent of that, and so it can stand for the truth.
    """
    known, model = np.isfinite(run), load_model()
    assert model.stack is not None
    trial, unit = np.where(known, run, np.nanmean(run)) + noise / 2, np.hypot(1, 0.5)
    observation = Observation(trial / unit, known)
    prior = model.stack.tuned(statistics([np.where(known, observation.values, np.nan)], True))
    results = []
    for repeats in (0.0, 1.0):
        posed, join, _ = pose_series(model, prior, observation, repeats, None)
        solutions = [
            p.solution(minimize(p.problem, solver_for(model), p.start).image) for p in posed
        ]
        results.append(unit * join(solutions)[0][known])
    change = results[1] - results[0]
    return float(change @ ((run - 2 * noise)[known] - results[0]) / (change @ change + 1e-30))
