"""Tests on a run of planes along one axis: for interleaved channels, motion and low rank."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Values
from napari_foe.image.smoothing import blurred
from napari_foe.movies.motion import coarseness, find_motion
from napari_foe.movies.repeats import LocalLowRank
from napari_foe.solving.observation import Observation

#: A temporal basis pays up to this rank, as a fraction of the planes. Up to the second, a mean
#: rank, the specimen is static.
_RANK_FRACTION, _STATIC_RANK = 0.14, 0.3
#: The fewest planes for a basis, unless the specimen is static. It then gains as much as two axes.
LONG = 16
#: A basis would displace moving particles. Their `coarseness` is below this, unlike that of cells.
_PARTICLE_COARSENESS = 2.0
#: A run is judged on a square of this side.
_CROP = 64


class Series(NamedTuple):
    """What is known of one axis."""

    #: Every so many planes show the same channel.
    period: int = 1
    #: Whether the planes are solved in a low-rank temporal basis.
    repeats: bool = False


def period_of(run: Values) -> int:
    """Return the period of interleaved channels in a unit-noise `run`; 1 if there are none."""
    smooth = blurred(np.nan_to_num(run - np.nanmean(run)).astype(np.float32), 1.5)
    lags = range(1, min(len(run) // 3, 4) + 1)
    changes = [np.median(np.mean((smooth[n:] - smooth[:-n]) ** 2, axis=(1, 2))) for n in lags]
    return next((n for n in lags[1:] if 2.5 * changes[n - 1] < min(changes[: n - 1])), 1)


def registered_runs(runs: Sequence[Values]) -> list[Values] | None:
    """Return the `runs` of all colour components registered by the first; None if it is static."""
    filled = [np.where(np.isnan(run), np.nanmean(run), run) for run in runs]
    if (motion := find_motion(filled[0], len(runs[0]))) is None:
        return None
    return [np.where(known, still, np.nan) for still, known in map(motion.registered, filled)]


def is_low_rank(run: Values, is_depth: bool) -> bool:
    """Return whether a few time courses explain a unit-noise `run`. Along z, it must be static."""
    if min(run.shape[1:]) < 8:
        return False
    run = run[:, *(slice(max(n - _CROP, 0) // 2, (n + _CROP) // 2) for n in run.shape[1:])]
    known = np.isfinite(run)
    repeats = LocalLowRank(Observation(np.where(known, run, np.nanmean(run)), known))
    max_rank = max(_RANK_FRACTION * len(run) * (len(run) >= LONG and not is_depth), _STATIC_RANK)
    return repeats.rank <= max_rank and coarseness(repeats.changes) >= _PARTICLE_COARSENESS
