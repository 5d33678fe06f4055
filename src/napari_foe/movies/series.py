"""What a run of planes shows of one axis: whether channels alternate, it moves, or it repeats."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Values
from napari_foe.image.smoothing import blurred
from napari_foe.movies.motion import coarseness, find_motion
from napari_foe.movies.repeats import Repeats
from napari_foe.solving.observation import Observation

#: A temporal basis pays up to this rank, as a share of the planes. Up to the second number, the
#: specimen stands still.
_MOST_COURSES, _STILL = 0.14, 0.3
#: Unless it stands still, an axis needs so many planes for that. It then gives as much as two axes do.
LONG = 16
#: A basis would shift particles that move. Their `coarseness` is below this, unlike that of cells.
_PARTICLES = 2.0
#: A run is judged on a square of this side.
_SIDE = 64


class Series(NamedTuple):
    """What is known of one axis."""

    #: Every so many planes show the same channel.
    period: int = 1
    #: Whether the planes are solved in a low-rank temporal basis.
    repeats: bool = False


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


def is_low_rank(run: Values, is_depth: bool) -> bool:
    """Return whether a few time courses explain a unit-noise `run`. One along z must stand still."""
    if min(run.shape[1:]) < 8:
        return False
    run = run[:, *(slice(max(n - _SIDE, 0) // 2, (n + _SIDE) // 2) for n in run.shape[1:])]
    known = np.isfinite(run)
    repeats = Repeats(Observation(np.where(known, run, np.nanmean(run)), known))
    most = max(_MOST_COURSES * len(run) * (len(run) >= LONG and not is_depth), _STILL)
    return repeats.rank <= most and coarseness(repeats.changes) >= _PARTICLES
