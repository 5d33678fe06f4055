"""Thin, straight lines that stand clear of the noise only over their whole length."""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Singles
from napari_foe._utils.parallel import by_strips, spread
from napari_foe.physics.probes.line_kernels import SHORTEST, Segment, best_span, sizes
from napari_foe.physics.probes.line_search import Sighting, fitted, lines_in, seen_in
from napari_foe.physics.probes.outlines import Family, Feature, places_of
from napari_foe.physics.probes.pyramid import detail_of
from napari_foe.physics.probes.texture import TEXTURE_CELL, faint_detail

#: Lines are sought in sums over so many planes.
_DURATIONS = 1, 3, 6, 12, 28, 64
#: Between these sizes a line becomes clear. Noise passes the first in about one image of twenty, if
#: it has half a million pixels. A stack has more spans than planes, and needs the third number more.
_CLEAR, _IN_A_STACK = (6.9, 7.0), 0.15
#: The fit of its outline adds no more than this to its size.
_MOST_GAINED = 0.8
#: The least width of its edge, in pixels, and the costs of its outline. See `Family`.
_HARD, _COSTS = 0.3, np.array([0, 1.5, 0])
#: A line that has lost less than this share of its light needs no help.
_DIMMED = 0.15
#: A line is followed into other planes within so many pixels beyond where its ends may come to lie.
_MARGIN = 2 * TEXTURE_CELL

Span = tuple[int, int]


class _Line(NamedTuple):
    """A line that runs down the planes of what is `left` and `kept`, within a `span` of them."""

    left: Singles
    kept: Singles
    span: Span
    sighting: Sighting
    detail: Singles  #: the faint detail of that span, at the samples `_around` it
    #: The size of that detail under the same line at right angles. A round blob has as much there.
    across: float

    @classmethod
    def of(
        cls, left: Singles, kept: Singles, span: Span, seen: Sighting, detail: Singles
    ) -> "_Line":
        """Return the line that is `seen` in a plane with this faint `detail`."""
        across = max(math.copysign(1, seen.size) * _at_right_angles(detail, seen.line), 0)
        return cls(left, kept, span, seen, detail[_around(seen.line, detail.shape)], across)


def lost_lines(
    data: Singles, residual: Singles, sigma: Singles, caution: float = 0.0
) -> Singles | float:
    """Return the part of the `residual` that belongs to lines which are clear in the `data`.

    The arrays are (planes, rows, columns), and `sigma` is the noise in each pixel. See
    `caution_for`.
    """
    if min(data.shape[1:]) < SHORTEST:
        return 0.0
    detail = by_strips(lambda raw, rest: detail_of(raw - rest, 3), data, residual)
    left, found = residual / sigma, False
    sigmas = sigma.mean(axis=(1, 2))
    # A line that comes and goes is judged without the picture that is always there.
    steady = np.einsum("t,tij->ij", sigmas**-2 / np.sum(sigmas**-2), detail)
    changes = (detail - steady) / sigma
    kept = np.divide(detail, sigma, out=detail)

    def search(span: Span) -> list[_Line]:
        is_brief = 3 * (span[1] - span[0]) <= len(data)
        return _search(left, changes if is_brief else kept, span, max(caution, 0))

    lines = chain.from_iterable(spread(search, _spans(len(data))))
    # The strongest view of a line has its true course, and leaves nothing to the others.
    for line in sorted(lines, key=lambda each: -abs(each.sighting.size)):
        found |= _take(line, sigmas, caution + _IN_A_STACK * (len(data) > 1))
    return by_strips(lambda a, b, own: a - b * own, residual, left, sigma) if found else 0.0


def _spans(count: int) -> list[Span]:
    lengths = sorted({min(length, count) for length in _DURATIONS}, reverse=True)
    return [
        (start, start + n)
        for n in lengths
        for start in (*range(0, count - n, -(-n // 2)), count - n)
    ]


def _search(left: Singles, kept: Singles, span: Span, caution: float) -> list[_Line]:
    """Return the promising lines of every direction, in the sum of a `span` of planes."""
    own = slice(*span)
    detail = faint_detail(kept[own])
    whole = left, kept, detail, seen_in(left[own], detail)

    def down(axis: int) -> list[_Line]:
        left, kept, detail, seen = (each.swapaxes(axis, -2) for each in whole)
        return [
            _Line.of(left, kept, span, each, detail)
            for each in lines_in(np.ascontiguousarray(seen), caution)
            if _is_dimmed(left[own], kept[own], each)
        ]

    return list(chain(*spread(down, (-2, -1))))


def _is_dimmed(left: Singles, kept: Singles, sighting: Sighting) -> bool:
    """Return whether what is `left` of a line is more than chance, and much beside what is `kept`."""
    sign = math.copysign(1, sighting.size)
    lost, held = (sign * sizes(each, sighting.line).sum() for each in (left, kept))
    return bool(lost > max(math.sqrt(len(left)), _DIMMED * (lost + held)))


def _take(found: _Line, sigmas: Singles, caution: float) -> bool:
    """Take a line out of what is left, in the planes in which it lasts, if it is clear and dimmed.

    `sigmas` has the mean noise of each plane.
    """
    left, kept, span, (size, line, _), *_ = found
    sign = math.copysign(1, size)
    if not _is_dimmed(left[slice(*span)], kept[slice(*span)], found.sighting):
        return False
    course = sign * sizes(kept, line)
    span = best_span(sign * sizes(left, line) + course, *span, 1, len(left))
    left, _, (start, stop), (size, line, share), detail, across = (
        found if span == found.span else _followed(found, span)
    )
    caution += across
    if abs(size) + _MOST_GAINED < _CLEAR[0] + caution:
        return False
    planes = slice(max(2 * start - stop - 1, 0), 2 * stop - start + 1)
    rows, columns = _around(line, left.shape[1:])
    # The planes share the faint detail of their sum as they share all that is kept of the line.
    course = np.maximum(course, 1e-6, dtype=np.float32)
    course = np.minimum(course[planes] / course[start:stop].mean(), 3) / math.sqrt(stop - start)
    rest, span = sign * left[planes, rows, columns], (start - planes.start, stop - planes.start)
    shown = rest + np.outer(course, sign * detail)
    feature = Feature(shown, sigmas[planes], _family(line, rows, columns), span)
    if weight := float(np.interp(share * feature.size - caution, _CLEAR, (0, 1))):
        left[planes, rows, columns] -= sign * weight * feature.lost(rest)
    return weight > 0


def _followed(found: _Line, span: Span) -> _Line:
    """Return a line as it is in another `span`, and within a window around it."""
    size, (top, bottom, start, slope, width), _ = found.sighting
    rows = np.array([2 * top - bottom, 2 * bottom - top])
    first, last = np.sort([rows, (start + slope * rows).astype(int)]).T
    row, column = (np.maximum(first - _MARGIN, 0) // TEXTURE_CELL * TEXTURE_CELL).tolist()
    window = np.s_[:, row : last[0] + _MARGIN, column : last[1] + _MARGIN]
    left, kept = found.left[window], found.kept[window]
    line = top - row, bottom - row, start + slope * row - column, slope, width
    detail = faint_detail(kept[slice(*span)])
    sighting = fitted(seen_in(left[slice(*span)], detail), line, math.copysign(1, size))
    return _Line.of(left, kept, span, sighting, detail)


def _at_right_angles(plane: Singles, line: Segment) -> float:
    """Return the size of a `plane` under a `line` that is turned by a right angle about its middle."""
    top, bottom, start, slope, width = line
    row, reach = (top + bottom - 1) / 2, (bottom - top) / 2
    column = start + slope * row
    first = min(max(round(column + 0.5 - reach), 0), plane.shape[1] - 1)
    last = min(max(round(column + 0.5 + reach), first + 1), plane.shape[1])
    return float(sizes(plane.T[None], (first, last, row + slope * column, -slope, width))[0])


def _around(line: Segment, sides: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and the columns of the samples around a `line`, in a plane with these `sides`."""
    top, bottom, start, slope, width = line
    beyond, reach = 4 + (bottom - top) // 3, width // 2 + 3
    rows = np.arange(max(top - beyond, 0), min(bottom + beyond, sides[0]))[:, None]
    columns = np.rint(start + slope * rows).astype(int) + np.arange(-reach, reach + 1)
    inside = (columns >= 0) & (columns < sides[1])
    return np.broadcast_to(rows, inside.shape)[inside], columns[inside]


def _family(line: Segment, rows: np.ndarray, columns: np.ndarray) -> Family:
    """Return the outlines that are tried for a `line`, among samples in these `rows` and `columns`."""
    top, bottom, start, slope, width = line
    middle, stretch = (top + bottom - 1) / 2, math.hypot(1, slope)
    box = [0, 0, (bottom - top) / 2 * stretch, width / 2 / stretch, math.atan(slope), 0, 1.5]
    places = places_of(rows - middle, columns - start - slope * middle)
    return Family(places, np.array(box), _HARD, _COSTS)
