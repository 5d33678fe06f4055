"""What a run of planes shows of one axis: whether channels alternate, it moves, repeats or is smooth."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Singles, Values
from napari_foe.experts.denoising import solver_for
from napari_foe.experts.halving import finest_octave, halved_statistics
from napari_foe.experts.model_files import load_model
from napari_foe.experts.series.posing import pose_series
from napari_foe.experts.series.repeats import Repeats
from napari_foe.experts.tuning import band_powers, statistics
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
#: With more power than this in the diagonal details of the second octave, halving is not tried.
_BUSY = 1.5
#: Half the resolution is enough if the solution at the whole has less than this power in its finest
#: octave, and if it errs by at most the second more. Both are in σ², and suit the training stacks.
_FINEST, _HALF_COSTS = 0.0018, 0.0004


class Series(NamedTuple):
    """What is known of one axis."""

    #: Every so many planes show the same channel.
    period: int = 1
    #: The share of the solution that comes from time courses times pictures.
    repeats: float = 0.0
    #: Whether the planes are solved at half their resolution.
    halved: bool = False

    @property
    def is_light(self) -> bool:
        """Whether it is solved in one way alone, which needs about half of the usual memory."""
        return self.repeats == 1 or (self.halved and not self.repeats)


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


def share_that_repeats(run: Values, is_depth: bool, halved: Callable[[], bool]) -> float:
    """Return `Series.repeats` for a unit-noise `run`.

    In doubt it is tried against the prior for stacks, at half the resolution if that is `halved`.
    """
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
    share = _best_share(run, noise, halved())
    return 0.0 if share < _WORTH[0] else 1.0 if share > _WORTH[1] else round(share, 2)


def _has_particles(changes: Singles) -> bool:
    """Return whether the `changes` of a run are mostly those of small spots."""
    sizes = [n * SPOT_SIZE * blurred(changes, n * SPOT_WIDTH) for n in (1, 4)]
    if len(peaks_of(sizes[0], _PARTICLES[0], 2)[0]) <= _PARTICLES[1] * len(changes):
        return False
    fine, coarse = (np.mean(each[:, 3:-3, 3:-3] ** 2) - changes.var() for each in sizes)
    return bool(coarse < _PARTICLES[2] * fine)


class _Trial:
    """Compares ways to denoise a unit-noise `run`, by Stein's unbiased estimate of their errors.

    With some `noise` added, the run is denoised. With the right multiple of it taken off, it has noise
    that is independent of that, and so it can stand for the `truth`.
    """

    def __init__(self, run: Values, noise: Values) -> None:
        self.known, self._model, self._unit = np.isfinite(run), load_model(), np.hypot(1, 0.5)
        self.truth = (run - 2 * noise)[self.known]
        values = (np.where(self.known, run, np.nanmean(run)) + noise / 2) / self._unit
        self._observation = Observation(values, self.known)
        self._statistics = statistics([np.where(self.known, values, np.nan)], True)

    def denoised(self, series: Series) -> Values:
        """Return the run, denoised as that of this `series`."""
        model, measured = self._model, self._statistics
        assert model.stack is not None
        prior = model.stack.tuned(measured)
        coarse = model.stack.tuned(halved_statistics(measured)) if series.halved else None
        posed, join, _ = pose_series(model, prior, self._observation, series.repeats, coarse, None)
        solver = solver_for(model)
        solutions = [p.solution(minimize(p.problem, solver, p.start).image) for p in posed]
        return np.asarray(self._unit * join(solutions)[0])


def _best_share(run: Values, noise: Values, halved: bool) -> float:
    """Return the blend of what repeats with the prior for stacks that errs least."""
    trial = _Trial(run, noise)
    first, second = (trial.denoised(Series(1, n, halved))[trial.known] for n in (0.0, 1.0))
    change = second - first
    return float(change @ (trial.truth - first) / (change @ change + 1e-30))


def half_is_enough(run: Values) -> bool:
    """Return whether a unit-noise `run` comes out as well from half its resolution."""
    finest, second = band_powers([run], 2)[:, 0]
    if min(run.shape[1:]) < _SIDE or second > _BUSY or finest < 0.5:
        return False
    # The two errors differ by little, so the trial must know the noise to a part in a hundred.
    noise = np.random.default_rng(0).standard_normal(run.shape, np.float32)
    trial = _Trial(run / np.sqrt(finest), noise)
    if np.mean(finest_octave(whole := trial.denoised(Series())) ** 2) > _FINEST:
        return False
    errors = [
        np.mean((each[trial.known] - trial.truth) ** 2)
        for each in (whole, trial.denoised(Series(halved=True)))
    ]
    return bool(errors[1] < errors[0] + _HALF_COSTS)
