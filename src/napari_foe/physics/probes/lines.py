"""Thin, straight lines that stand clear of the noise only over their whole length."""

import math
from itertools import chain

import numpy as np

from napari_foe._utils.hints import Singles
from napari_foe._utils.parallel import by_strips, spread
from napari_foe.physics.probes.line_kernels import SHORTEST, Segment, best_span, sizes
from napari_foe.physics.probes.line_search import Sighting, fitted, lines_in, seen_in
from napari_foe.physics.probes.outlines import Family, Feature, places_of
from napari_foe.physics.probes.pyramid import detail_of

#: Lines are sought in sums over so many planes.
_DURATIONS = 1, 3, 6, 12, 28, 64
#: Between these sizes a line becomes clear. Noise passes the first in about one image of twenty, if
#: it has half a million pixels. A stack has more spans than planes, and needs the third number more.
_CLEAR, _IN_A_STACK = (6.85, 7.1), 0.15
#: The fit of its outline adds no more than this to its size.
_MOST_GAINED = 0.8
#: The least width of its edge, in pixels, and the costs of its outline. See `Family`.
_HARD, _COSTS = 0.3, np.array([0, 1.5, 0])
#: Lines at these distances tell whether it is alone.
_BESIDE = -21, -17, -13, -9, -5, 5, 9, 13, 17, 21
#: If the solution has ridges of these sizes there, it may lose so many σ more.
_RIDGES, _SPARED = (0.15, 0.7), (0.0, 4.0)
#: Its flanks lie so many pixels beyond its samples.
_FLANKS = np.array([-4, -3, 3, 4])


def lost_lines(
    data: Singles, residual: Singles, sigma: Singles, caution: float = 0.0
) -> Singles | float:
    """Return the part of the `residual` that belongs to lines which are clear in the `data`.

    The arrays are (planes, rows, columns), and `sigma` is the noise in each pixel. See
    `caution_for`.
    """
    if min(data.shape[1:]) < SHORTEST:
        return 0.0
    kept = by_strips(lambda raw, rest, own: detail_of(raw - rest, 3) / own, data, residual, sigma)
    left, found = residual / sigma, False
    # A line that comes and goes is judged without the picture that is always there.
    changes = kept - kept.mean(axis=0)

    def in_span(span: tuple[int, int]) -> list[tuple[Sighting, tuple[int, int], Singles, Singles]]:
        first, last = span
        own = changes if 3 * (last - first) <= len(data) else kept
        seen = seen_in(left[first:last], own[first:last])
        return [
            (line, span, turn(left), turn(own))
            for turn in (np.asarray, _transposed)
            for line in lines_in(np.ascontiguousarray(turn(seen)), max(caution, 0))
        ]

    lines = chain.from_iterable(spread(in_span, _spans(len(data))))
    # The strongest view of a line has its true course, and leaves nothing to the others.
    for line, span, rest, own in sorted(lines, key=lambda each: -abs(each[0].size)):
        found |= _take(rest, own, line, span, caution + _IN_A_STACK * (len(data) > 1))
    return by_strips(lambda a, b, own: a - b * own, residual, left, sigma) if found else 0.0


def _transposed(planes: Singles) -> Singles:
    return planes.swapaxes(-2, -1)


def _spans(count: int) -> list[tuple[int, int]]:
    lengths = sorted({min(length, count) for length in _DURATIONS}, reverse=True)
    return [
        (start, start + n)
        for n in lengths
        for start in (*range(0, count - n, -(-n // 2)), count - n)
    ]


def _take(
    left: Singles, kept: Singles, found: Sighting, seen: tuple[int, int], caution: float
) -> bool:
    """Take a line out of what is `left`, in the planes in which it lasts, if it is clear and lost.

    It was `found` in the span of planes in which it was `seen`.
    """
    (size, line, share), sign = found, math.copysign(1, found.size)
    if _size(left[slice(*seen)], line) * sign < 1:
        return False
    span = best_span(sign * (sizes(left, line) + sizes(kept, line)), *seen, 1, len(left))
    own = slice(*span)
    if span != seen:
        size, line, share = fitted(seen_in(left[own], kept[own]), line, sign)
    if abs(size) + _MOST_GAINED < _CLEAR[0] + caution:
        return False
    if _size(left[own], line) * sign < (spared := _spared(kept[own], line)) + 0.5:
        return False
    planes = slice(max(2 * own.start - own.stop - 1, 0), 2 * own.stop - own.start + 1)
    rows, columns, ridge = _ridge(kept[planes], line, sign)
    rest, span = (
        sign * left[planes, rows, columns],
        (span[0] - planes.start, span[1] - planes.start),
    )
    feature = Feature(rest + ridge, _family(line, rows, columns), span)
    if weight := float(np.interp(share * feature.size - caution, _CLEAR, (0, 1))):
        left[planes, rows, columns] -= sign * weight * feature.lost(rest, spared)
    return weight > 0


def _size(planes: Singles, line: Segment) -> float:
    return float(sizes(planes, line).sum()) / math.sqrt(len(planes))


def _spared(kept: Singles, line: Segment) -> float:
    """Return how many σ more a `line` may lose, since beside others chance finds many that have."""
    top, bottom, start, slope, width = line
    starts = (start + away + math.copysign(width, away) for away in _BESIDE)
    beside = [_size(kept, (top, bottom, each, slope, width)) for each in starts]
    ridges = np.sort(np.abs(np.diff(np.reshape(beside, (2, -1)), 2) / 2), axis=None)
    return float(np.interp(ridges[len(ridges) // 2], _RIDGES, _SPARED))


def _ridge(kept: Singles, line: Segment, sign: float) -> tuple[np.ndarray, np.ndarray, Singles]:
    """Return the rows and the columns around a `line`, and what the solution has `kept` of it there.

    That is what stands above its flanks along much of its length. The rest is a blob that it crosses.
    """
    (top, bottom, start, slope, width), sides = line, kept.shape[1:]
    beyond, reach = 4 + (bottom - top) // 3, width // 2 + 3
    rows = np.arange(max(top - beyond, 0), min(bottom + beyond, sides[0]))[:, None]
    offsets, flanks = (
        np.arange(-reach, reach + 1),
        _FLANKS + min(reach, width // 2 + (bottom - top) // 8 - 1) * np.sign(_FLANKS),
    )
    middle = np.rint(start + slope * rows).astype(int)
    ridge, ground = (
        sign * kept[:, rows, (middle + each).clip(0, sides[1] - 1)] for each in (offsets, flanks)
    )
    ridge -= ground @ (1 / len(flanks) + np.outer(flanks, offsets) / (flanks @ flanks))
    body = np.sort(ridge[:, top - rows[0, 0] : bottom - rows[0, 0]], axis=1)
    ridge = np.minimum(ridge, np.maximum(body[:, None, 3 * (bottom - top) // 5], 0))
    inside = ((columns := middle + offsets) >= 0) & (columns < sides[1])
    return np.broadcast_to(rows, inside.shape)[inside], columns[inside], ridge[:, inside]


def _family(line: Segment, rows: np.ndarray, columns: np.ndarray) -> Family:
    """Return the outlines that are tried for a `line`, among samples in these `rows` and `columns`."""
    top, bottom, start, slope, width = line
    middle, stretch = (top + bottom - 1) / 2, math.hypot(1, slope)
    box = [0, 0, (bottom - top) / 2 * stretch, width / 2 / stretch, math.atan(slope), 0, 1.5]
    places = places_of(rows - middle, columns - start - slope * middle)
    return Family(places, np.array(box), _HARD, _COSTS)
