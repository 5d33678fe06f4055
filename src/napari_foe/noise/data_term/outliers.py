"""Hot and dead pixels: single pixels that are too far from their neighbours to be light.

The PSF spreads even a point over its neighbours. `find_outliers` detects the candidates, and
`neighbour_spill` measures whether they spill into their neighbours, as the narrowest spot would.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_foe._utils.compiling import kernel
from napari_foe._utils.hints import Doubles, Flags, Indices

#: The outlier threshold in σ. Gaussian noise exceeds it in less than one pixel of a million.
THRESHOLD = 5.4
#: The threshold for heavy-tailed noise, beyond which a pixel is more likely noise than signal.
HEAVY_TAIL_THRESHOLD = 2.8
#: Thresholds on `prominence`. The finest detail of a sharp photograph seldom reaches the first.
#: The second is enough in an image that is known to have many outliers.
CERTAIN_PROMINENCE, MIN_PROMINENCE = 1.0, 0.35
#: The most that a spot rises above its four neighbours, in units of their own rise. It is 1.2 at a
#: width of 0.8 pixels, and the rest is room for noise.
_MAX_SPOT_SHARPNESS = 2.5
#: A real spot raises its four neighbours by more than this fraction of its height, however coarse
#: the pixels. At a standard deviation of 0.3 pixels, the fraction is at least 0.05.
MIN_SPILL = 0.035
#: The outlier threshold, in σ, for a pixel at one of the stuck values.
_STUCK_THRESHOLD = 1.0
#: The standard deviation of the median of four pixels less that of sixteen, in σ.
_MEDIANS_ERROR = 0.63
#: A single neighbour is raised if it lies this many σ above the pixels around.
_SIDE_THRESHOLD = 4.0

_DOWN, _ACROSS = np.mgrid[-2:3, -2:3].reshape(2, -1)
_DISTANCE = np.maximum(np.abs(_DOWN), np.abs(_ACROSS))
_NEIGHBOURS, _RING, _SIDES = _DISTANCE == 1, _DISTANCE == 2, np.abs(_DOWN) + np.abs(_ACROSS) == 1


class Outliers(NamedTuple):
    """The outliers of a plane."""

    rows: Indices
    columns: Indices
    guesses: Doubles  #: the median of each one's neighbours
    sizes: Doubles  #: how far it is from that, in σ
    #: Its height relative to the local texture. See `CERTAIN_PROMINENCE` and `MIN_PROMINENCE`.
    prominence: Doubles

    def where(self, chosen: Flags) -> "Outliers":
        """Return the `chosen` ones."""
        return Outliers(*(column[chosen] for column in self))  # type: ignore[arg-type]


def find_outliers(
    plane: Doubles,
    sigma: Doubles | float,
    stuck: Sequence[float] = (),
    threshold: float = THRESHOLD,
) -> Outliers:
    """Return the `MIN_PROMINENCE` outliers of a `plane` with noise of `sigma`, and NaN where missing.

    `stuck` are values that defective pixels are known to take.
    """
    sigmas = np.broadcast_to(sigma, plane.shape)
    padded = np.full(np.add(plane.shape, 4), np.nan)
    padded[2:-2, 2:-2], parts = plane, []
    if stuck:
        parts.append(_stuck(padded, sigmas, stuck))
        padded[parts[0].rows + 2, parts[0].columns + 2] = np.nan
    limits = np.atleast_2d(threshold * np.asarray(sigma, float))
    rows, columns = np.divmod(_candidates(padded, np.ascontiguousarray(limits)), plane.shape[1])
    if not (parts or len(rows)):
        return Outliers(rows, columns, *np.zeros((3, 0)))
    parts += [_peaks(padded, rows, columns, sigmas, sign, threshold) for sign in (1, -1)]
    return Outliers(*map(np.concatenate, zip(*parts, strict=True)))


@kernel
def _candidates(padded: Doubles, limits: Doubles) -> Indices:
    """Return the flat indices of pixels that differ from half their neighbours by over `limits`.

    Either axis of the `limits` may have just one entry.
    """
    rows, columns, count = padded.shape[0] - 4, padded.shape[1] - 4, 0
    places = np.empty(rows * columns, np.intp)
    for i in range(rows):
        above, row, below = padded[i + 1, 1:], padded[i + 2, 1:], padded[i + 3, 1:]
        own_limits = limits[min(i, len(limits) - 1)]
        for j in range(columns):
            own, limit = row[j + 1], own_limits[min(j, len(own_limits) - 1)]
            # Beside a missing pixel this Laplacian pre-test is NaN, and lets the pixel through.
            if abs(above[j + 1] + below[j + 1] + row[j] + row[j + 2] - 4 * own) < 2.8 * limit:
                continue
            known = far = 0
            for n in range(9):
                other = padded[i + 1 + n // 3, j + 1 + n % 3]
                known, far = known + (other == other), far + (abs(own - other) > limit)
            if 2 * far >= known - 1 > 2:
                places[count], count = i * columns + j, count + 1
    return places[:count]


def neighbour_spill(
    plane: Doubles, found: Outliers, sigmas: Doubles
) -> tuple[Doubles, Doubles, Flags]:
    """Return how far each outlier raises its four neighbours, over its height, and the standard error.

    Also return which ones clearly raise a single neighbour, as does a narrow spot off the pixel's
    centre. The `plane` must be linear in intensity, with one of the `sigmas` around each outlier.
    """
    padded, (rows, columns) = np.pad(plane, 2, constant_values=np.nan), found[:2]
    ring = _around(padded, rows, columns, _RING)
    background = _median(ring)
    with np.errstate(all="ignore"):
        height = plane[rows, columns] - background
        error = np.fmax(1.48 * _median(np.abs(ring - background[:, None])), sigmas) / np.abs(height)
        sides = (_around(padded, rows, columns, _SIDES) - background[:, None]) / height[:, None]
        spill = np.nan_to_num(_median(sides))
    lopsided = np.fmax.reduce(sides, axis=1) > np.maximum(MIN_SPILL, _SIDE_THRESHOLD * error)
    return spill, np.fmin(_MEDIANS_ERROR * error, 1e6), lopsided


def stays_in(mean: Doubles, plane: Doubles, found: Outliers) -> Flags:
    """Return which outliers of a `plane` keep most of their height in a `mean` of planes."""
    padded = (np.pad(each, 2, constant_values=np.nan) for each in (mean, plane))
    kept, own = (
        each[found.rows + 2, found.columns + 2] - _median(_around(each, *found[:2], _RING))
        for each in padded
    )
    return np.asarray(kept * np.sign(own) > 0.7 * np.abs(own))


def in_flat_surroundings(plane: Doubles, found: Outliers) -> Flags:
    """Return which of the `found` pixels have few around them with a quarter of their Laplacian.

    A glint in a sharp photograph lies among other fine detail, and a defect seldom does.
    """
    down, across = np.mgrid[0:11, 0:11]
    patches = np.pad(plane, 5, "edge")[
        found.rows[:, None, None] + down, found.columns[:, None, None] + across
    ]
    own = np.abs(patches[:, 5, 5] - found.guesses)
    patches[:, 5, 5] = found.guesses
    around = (
        patches[:, :-2, 1:-1] + patches[:, 2:, 1:-1] + patches[:, 1:-1, :-2] + patches[:, 1:-1, 2:]
    )
    laplacian = np.abs(patches[:, 1:-1, 1:-1] - around / 4)
    noise = own / found.sizes
    rough = laplacian > np.maximum(own / 4, 3.5 * noise)[:, None, None]
    return np.asarray(np.count_nonzero(rough, axis=(1, 2)) < 6)


def _stuck(padded: Doubles, sigmas: Doubles, values: Sequence[float]) -> Outliers:
    """Return the pixels at these `values` that are outliers, and not in a saturated area."""
    rows, columns = np.nonzero(np.isin(padded[2:-2, 2:-2], values))
    own, near = padded[rows + 2, columns + 2], _around(padded, rows, columns, _NEIGHBOURS)
    alone = np.count_nonzero(near == own[:, None], axis=1) < 4
    guesses = _median(np.where(np.isin(near, values), np.nan, near))
    certain = np.full(len(rows), np.inf)
    found = Outliers(rows, columns, guesses, certain, certain)
    return found.where(alone & (np.abs(own - guesses) > _STUCK_THRESHOLD * sigmas[rows, columns]))


def _peaks(
    padded: Doubles, rows: Indices, columns: Indices, sigmas: Doubles, sign: int, threshold: float
) -> Outliers:
    """Return those of the given pixels that are too bright, or with a `sign` of -1 too dark."""
    own, sigma = sign * padded[rows + 2, columns + 2], sigmas[rows, columns]
    near = sign * _around(padded, rows, columns, _NEIGHBOURS)
    # One neighbour may be an outlier too. Two are a line, an edge or a spot.
    close = near > (own - threshold / 2 * sigma)[:, None]
    keep = (np.count_nonzero(close, axis=1) < 2) & (np.count_nonzero(~np.isnan(near), axis=1) > 2)
    rows, columns, own, sigma, near = (each[keep] for each in (rows, columns, own, sigma, near))
    patch = sign * _around(padded, rows, columns, _DISTANCE >= 0)
    centre, sides, others = _median(near), _median(patch[:, _SIDES]), patch[:, _DISTANCE > 0]
    mad = _median(np.abs(others - _median(others)[:, None])) + sigma / 100
    high, low = -np.sort(-near, axis=1)[:, 1], np.sort(near, axis=1)[:, 1]
    prominence = np.minimum(
        (own - centre) / mad / 9, (own - high) / (high - low + sigma / 100) / 1.5
    )
    sharp = own - sides > _MAX_SPOT_SHARPNESS * (sides - _median(patch[:, _RING]))
    passed = (own - centre > threshold * sigma) & (prominence > MIN_PROMINENCE) & sharp
    # The end of a thin line has one high neighbour as well, but that one does not pass.
    marks = np.zeros(padded.shape)
    marks[rows[passed] + 2, columns[passed] + 2] = 1
    high_too = near - centre[:, None] > np.maximum((own - centre) / 2, threshold * sigma)[:, None]
    passed &= ~(high_too & (_around(marks, rows, columns, _NEIGHBOURS) == 0)).any(axis=1)
    return Outliers(rows, columns, sign * centre, (own - centre) / sigma, prominence).where(passed)


def _around(padded: Doubles, rows: Indices, columns: Indices, which: Flags) -> Doubles:
    """Return a row for each pixel, with the values of the chosen part of its 5×5 patch."""
    return np.asarray(
        padded[rows[:, None] + 2 + _DOWN[which], columns[:, None] + 2 + _ACROSS[which]]
    )


def _median(rows: Doubles) -> Doubles:
    """Return the median of each row, ignoring NaN. It is far quicker than `np.nanmedian`."""
    ranked, count = np.sort(rows, axis=1), np.count_nonzero(~np.isnan(rows), axis=1)
    index = np.arange(len(rows))
    return np.asarray(ranked[index, (count - 1) // 2] / 2 + ranked[index, count // 2] / 2)
