"""The compiled loops that find straight lines which run within 45° of a plane's columns.

A line is (top, bottom, start, slope, width): in each row from top to before bottom, it covers `width`
pixels around the column start + slope · row.
"""

import math

import numpy as np

from napari_foe._utils.compiling import as_int, helper, kernel
from napari_foe._utils.hints import Singles

Segment = tuple[int, int, float, float, int]

#: The shortest and the longest line, and the side of a cell of `strongest`. Longer lines are judged
#: piece by piece, or the result would depend on where a tile ends.
SHORTEST, LONGEST, CELL = 8, 128, 16
_WIDTHS = (1, 2, 3, 5)
#: So many pieces beside a line show what chance reaches there.
_BESIDE = 96
#: The rounds of `fit`: how far each turns the ends of a line, in how many steps, with how many shifts
#: to the side, the margin of `_turned`, and by how many σ the line may still fall short.
_FANS = (1.5, 2, 0, 1.0, 1.1), (1.5, 3, 1, 0.8, 0.4), (0.5, 2, 1, 0.5, 0.0)


@helper
def _note(
    sums: Singles, limit: np.float32, top: int, count: int, slope: float, sign: int, pitch: int,
    strongest: Singles,
) -> None:  # fmt: skip
    """Enter in `strongest` the lines from each column of the row `top` whose `sums` pass a `limit`."""
    for j in range(len(sums)):
        if abs(sums[j]) > limit:
            at = j if sign > 0 else len(sums) - 1 - j
            middle = min(max(at + slope * count / 2, 0), len(sums) - 1)
            cell = strongest[pitch * (top + count // 2) // CELL, int(pitch * middle) // CELL]
            size = abs(sums[j]) / math.sqrt(count)
            if size > cell[0]:
                cell[0], cell[1], cell[2], cell[4] = size, pitch * top, pitch * (top + count), slope
                cell[3] = pitch * at + (pitch - 1) / 2 * (1 - slope)


@helper
def _scan(
    plane: Singles, sign: int, least: float, pitch: int, both: Singles, strongest: Singles
) -> None:
    (rows, columns), old, new, half = plane.shape, both[0], both[1], 1
    for i in range(rows):
        source, target = plane[i], old[i]
        for j in range(columns):
            target[j] = source[j if sign > 0 else columns - 1 - j]
    while half < old.shape[1] - columns:
        length, tested = 2 * half, 2 * half >= SHORTEST
        old[-(-rows // half) * half :][:half] = 0
        for top in range(0, rows, half if tested else length):
            count, between = min(length, rows - top), top % length > 0
            limit = np.float32(least * math.sqrt(count) if tested else np.inf)
            for shift in range(0 if between and count <= half else length):
                upper = old[top + shift // 2]
                lower = old[top + half + shift // 2, (shift + 1) // 2 :]
                sums, hits = new[-1 if between else top + shift], np.int32(0)
                for j in range(columns):
                    total = upper[j] + lower[j]
                    sums[j] = total
                    hits |= np.int32(abs(total) > limit)
                if hits:
                    slope = sign * shift / (length - 1)
                    _note(sums[:columns], limit, top, count, slope, sign, pitch, strongest)
        old, new, half = new, old, length


@kernel
def scan(plane: Singles, least: float, pitch: int, strongest: Singles) -> None:
    """Keep the strongest line above `least` σ in each cell, as (size, top, bottom, column, slope).

    The column is that at the top. Sums along lines of one length are those of two lines of half that
    length, which is the fast Radon transform of Götz and Druckmüller (1996). A sample of the `plane`
    is `pitch` pixels wide.
    """
    rows, columns = plane.shape
    longest = min(LONGEST // pitch, 1 << int(math.log2(rows * 1.3)))
    both = np.zeros(
        (2, -(-rows // longest) * longest + longest // 2 + 1, columns + longest), np.float32
    )
    for sign in (1, -1):
        _scan(plane, sign, least, pitch, both, strongest)


@helper
def _across(row: Singles, centre: float, width: int) -> float:
    first, total = math.floor(centre - width / 2 + 1), 0.0
    for j in range(max(first, 0), min(first + width, len(row))):
        total += row[j]
    return total


@helper
def _size(plane: Singles, top: int, bottom: int, start: float, slope: float, width: int) -> float:
    total = 0.0
    for i in range(top, bottom):
        total += _across(plane[i], start + slope * i, width)
    return total / math.sqrt((bottom - top) * width)


@kernel
def sizes(planes: Singles, line: Segment) -> np.ndarray:
    """Return the sum along a `line` in each of the `planes`, in units of its σ."""
    return np.array([_size(plane, line[0], line[1], line[2], line[3], line[4]) for plane in planes])


@helper
def _best_end(sums: np.ndarray, fixed: int, low: int, high: int, step: int, chosen: int) -> int:
    # A size is a sum over the root of its count. Their signed squares need no root and no division.
    best, count, sign = -math.inf, 1, 1 if low > fixed else -1
    for end in range(low, high, step):
        total = sign * (sums[end] - sums[fixed])
        if total * abs(total) * count > best * sign * (end - fixed):
            best, count, chosen = total * abs(total), sign * (end - fixed), end
    return chosen


@helper
def _best_ends(
    sums: np.ndarray, first: int, last: int, shortest: int, longest: int, step: int
) -> tuple[int, int]:
    """Do what `best_span` does at every `step`, given the running `sums` of its values from 0."""
    for _ in range(2):
        before = first
        last = _best_end(
            sums, first, first + shortest, min(first + longest + 1, len(sums)), step, last
        )
        first = _best_end(sums, last, max(last - longest, 0), last - shortest + 1, step, first)
        if first == before:
            break
    return first, last


@kernel
def best_span(
    values: np.ndarray, first: int, last: int, shortest: int, longest: int
) -> tuple[int, int]:
    """Return a span near the given one, over which `values` have the highest sum for their noise."""
    sums = np.zeros(len(values) + 1)
    sums[1:] = np.cumsum(values)
    return _best_ends(sums, first, last, shortest, longest, as_int(1))


@helper
def _sum_along(
    plane: Singles, first: int, start: float, slope: float, sign: float, sums: np.ndarray
) -> None:
    """Set the running `sums` along a line from the row `first` on, by `_WIDTHS`, times the `sign`."""
    one = two = three = five = 0.0
    for n in range(1, sums.shape[1]):
        row, centre = plane[first + n - 1], start + slope * (first + n - 1)
        if 3 <= centre < len(row) - 3:
            j, left = np.uintp(centre - 1.5), np.uintp(centre)
            middle = row[j + np.uintp(1)] + row[j + np.uintp(2)] + row[j + np.uintp(3)]
            one, two = one + row[j + np.uintp(2)], two + (row[left] + row[left + np.uintp(1)])
            three, five = three + middle, five + (middle + row[j] + row[j + np.uintp(4)])
        else:
            one, two = one + _across(row, centre, 1), two + _across(row, centre, 2)
            three, five = three + _across(row, centre, 3), five + _across(row, centre, 5)
        sums[0, n], sums[1, n] = sign * one, sign * two
        sums[2, n], sums[3, n] = sign * three, sign * five


@kernel
def _turned(
    plane: Singles, line: Segment, sign: float, far: float, steps: int, shifts: int, margin: float
) -> Segment:
    """Return the strongest line, of any length and width, whose ends are up to `far` from these.

    Other lengths are tried only for the lines that come within a `margin` of the best at this one.
    """
    top, bottom, start, slope, _ = line
    tried = np.empty(((2 * steps + 1) * (2 * shifts + 1), 2 + len(_WIDTHS)))
    sums = np.zeros((len(_WIDTHS), bottom - top + 1))
    for k, each in enumerate(tried):
        turn, shift = k // (2 * shifts + 1) - steps, k % (2 * shifts + 1) - shifts
        each[1] = slope + 2 * far * turn / steps / (bottom - top)
        each[0] = start + (slope - each[1]) * (top + bottom) / 2 + shift * far / 3
        _sum_along(plane, top, each[0], each[1], sign, sums)
        for n, width in enumerate(_WIDTHS):
            each[2 + n] = sums[n, -1] / math.sqrt((bottom - top) * width)
    first, last = max(2 * top - bottom - 16, 0), min(2 * bottom - top + 16, len(plane))
    sums, best, chosen = np.zeros((len(_WIDTHS), last - first + 1)), 0.0, line
    # Far from the best line, its ends need be known only roughly.
    shortest, longest = as_int(SHORTEST - 2), as_int(LONGEST)
    step, least = 1 + (bottom - top) // 12 * (far > 1), tried[:, 2:].max() - margin
    for each in tried:
        if each[2:].max() >= least:
            _sum_along(plane, first, each[0], each[1], sign, sums)
        for n, width in enumerate(_WIDTHS):
            if each[2 + n] >= least:
                a, b = _best_ends(sums[n], top - first, bottom - first, shortest, longest, step)
                size = (sums[n, b] - sums[n, a]) / math.sqrt((b - a) * width)
                if size > best:
                    best, chosen = size, (a + first, b + first, each[0], each[1], width)
    return chosen


@kernel
def _without_spots(plane: Singles, line: Segment, sign: float) -> tuple[float, float]:
    """Return the size of a `line` if no piece counts for much more than others, and its unevenness.

    That is above 1 if the pieces differ by more than noise and the brightness along a fibre do.
    """
    top, bottom, start, slope, width = line
    count = min((bottom - top) // 3, 8)
    pieces = np.empty(count)
    for n in range(count):
        first, last = top + n * (bottom - top) // count, top + (n + 1) * (bottom - top) // count
        pieces[n] = sign * _size(plane, first, last, start, slope, width)
    others = (pieces.sum() - pieces.max()) / (count - 1)
    excess = 2 * np.maximum(pieces - others - 2.0, 0).sum() / math.sqrt(count)
    uneven = pieces.var() / (2 + (0.4 * others) ** 2)
    return sign * _size(plane, top, bottom, start, slope, width) - excess, uneven


@kernel
def fit(plane: Singles, line: Segment, sign: float, least: float) -> tuple[float, Segment, float]:
    """Return the size in σ of the strongest line near this one, that line, and the share that counts.

    It is bright or dark by the `sign`. A spot on it, or texture, counts for less. Its size is 0 if it
    stays below `least`, or if it is too wide.
    """
    for far, steps, shifts, margin, slack in _FANS:
        line = _turned(plane, line, sign, far, steps, shifts, margin)
        best, uneven = _without_spots(plane, line, sign)
        if best < least - slack:
            return 0.0, line, 0.0
    top, bottom, start, slope, width = line
    if (bottom - top) * (1 + slope**2) < 3 * width:
        return 0.0, line, 0.0
    # Faint texture, or noise that is not quite white, raises the sums beside it too.
    third, beside = (bottom - top) // 3, 0.0
    for n in range(_BESIDE):
        first, away = top + n % 3 * third, (3 + (1 + n // 6) * width) * (-1) ** n
        beside += _size(plane, first, first + third, start + away, slope, width) ** 2 / _BESIDE
    best /= max(beside - 0.2, uneven, 1)
    return best, line, sign * best / _size(plane, top, bottom, start, slope, width)
