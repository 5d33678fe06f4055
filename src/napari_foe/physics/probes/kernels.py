"""The compiled loops over probes.

A row of `probes` is (first, start, stop, last): the probe lasts from start to stop, and is compared
with the other planes from first to last. A row of `weights` has the factors on the sum over its own
planes and over the others that give a contrast in σ, and the one that does so for its own alone.
"""

import numpy as np

from napari_foe._utils.compiling import helper, kernel
from napari_foe._utils.hints import Flags, Singles
from napari_foe._utils.simd import LANES, load, positive_part, splat, store, total

#: What a probe gives back is a mean over so many planes, for durations below 4, 12 and 32, and above.
SPANS = 1, 3, 9, 27
#: A feature is alone if others cover less than the first share of the samples between `_OWN` and
#: `_REACH` of it, and in a crowd from the second.
_CROWDED, _OWN, _REACH = (0.04, 0.14), 4, 12
#: Rows are scanned in pieces of this length, whose sums over all planes stay in the first cache.
_PIECE = 128
#: How much of a probe's mark the samples around it get.
_AROUND = np.clip(2.5 - np.hypot(*np.mgrid[-2:3, -2:3]), 0, 1).astype(np.float32)


@helper
def _passes(row: Singles, limit: np.float32) -> int:
    """Return 1 if the size of any value in a `row` is above a `limit`, and else 0."""
    hits = np.int32(0)
    for j in range(len(row)):
        hits |= np.int32(abs(row[j]) > limit)
    return int(hits)


@helper
def _scan_piece(
    sums: Singles, probes: np.ndarray, weights: Singles, limit: np.float32, contrast: Singles,
    best: Singles, which: np.ndarray, i: int, left: int,
) -> None:  # fmt: skip
    """Enter the probes of a piece of row `i`, given the running `sums` over its planes."""
    for probe in range(len(probes)):
        own, other = weights[probe, 0] + weights[probe, 1], weights[probe, 1]
        start, stop, excess = probes[probe, 1], probes[probe, 2], splat(0.0)
        a, b, c, d = (
            probes[probe, 0] * _PIECE,
            start * _PIECE,
            stop * _PIECE,
            probes[probe, 3] * _PIECE,
        )
        for j in range(0, _PIECE, LANES):
            inner = (load(sums, c + j) - load(sums, b + j)) * own
            values = inner - (load(sums, d + j) - load(sums, a + j)) * other
            store(contrast, j, values)
            excess += positive_part(values * values - limit * limit)
        for t in range(start, stop if total(excess) > 0 else start):
            top, chosen = best[t, i, left : left + _PIECE], which[t, i, left : left + _PIECE]
            for j in range(len(top)):
                better = (abs(contrast[j]) > abs(top[j])) & (abs(contrast[j]) > limit)
                top[j] = contrast[j] if better else top[j]
                chosen[j] = np.int16(probe) if better else chosen[j]


@kernel
def _scan(
    data: Singles, gains: Singles, probes: np.ndarray, weights: Singles, least: float,
    best: Singles, which: np.ndarray,
) -> None:  # fmt: skip
    count, rows, columns = data.shape
    sums, contrast = np.zeros((count + 1) * _PIECE, np.float32), np.zeros(_PIECE, np.float32)
    for i in range(rows):
        for left in range(0, columns, _PIECE):
            gain = gains[i, left : left + _PIECE]
            for t in range(count):
                source, before = data[t, i, left : left + _PIECE], sums[t * _PIECE :]
                after = before[_PIECE : 2 * _PIECE]
                for j in range(len(gain)):
                    after[j] = before[j] + source[j] * gain[j]
                after[len(gain) :] = 0
            _scan_piece(sums, probes, weights, np.float32(least), contrast, best, which, i, left)


def scan(
    data: Singles, gains: Singles, probes: np.ndarray, weights: Singles, least: float
) -> tuple[Singles, np.ndarray]:
    """Return the strongest contrast that covers each sample, or 0 below `least`, and its probe."""
    # NumPy's zeros cost nothing until they are written to, unlike numba's.
    best, which = np.zeros(data.shape, np.float32), np.zeros(data.shape, np.int16)
    _scan(data, gains, probes, weights, least, best, which)
    return best, which


@kernel
def median_contrast(
    data: Singles, gains: Singles, probe: tuple[int, ...], weights: Singles
) -> float:
    """Return the median size of one probe's contrast over all samples, to a 32nd of σ and up to 8."""
    first, start, stop, last = probe
    counts, sums = np.zeros(256, np.intp), np.empty(gains.shape[1], np.float32)
    for i in range(len(gains)):
        sums[:] = 0
        for t in range(first, last):
            weight = weights[0] if start <= t < stop else -weights[1]
            for j in range(len(sums)):
                sums[j] += weight * data[t, i, j]
        for j in range(len(sums)):
            counts[min(int(32 * abs(sums[j]) * gains[i, j]), 255)] += 1
    below, step = 0, 0
    while 2 * (below + counts[step]) < gains.size:
        below, step = below + counts[step], step + 1
    return float(step + (gains.size / 2 - below) / counts[step]) / 32


@helper
def _crowd(best: Singles, texture: Singles, i: int, j: int) -> float:
    """Return 0 for a sample whose feature stands alone, and up to 1 in a crowd or in texture."""
    seen, taken, (rows, columns) = 24, 0, best.shape
    for y in range(max(i - _REACH, i % 2), min(i + _REACH + 1, rows), 2):
        if taken > _CROWDED[1] * (_REACH + 1) ** 2:
            break
        for x in range(max(j - _REACH, j % 2), min(j + _REACH + 1, columns), 2):
            other = (y - i) ** 2 + (x - j) ** 2 > _OWN**2
            seen += other
            taken += other & (max(3 * abs(best[y, x]), texture[y, x]) > abs(best[i, j]))
    return min(max(taken / seen - _CROWDED[0], 0) / (_CROWDED[1] - _CROWDED[0]), 1)


@helper
def _is_peak(best: Singles, t: int, i: int, j: int) -> bool:
    """Return whether a probe begins in this plane, and none beside it is stronger."""
    own = best[t, i, j]
    if t and best[t - 1, i, j] == own:
        return False
    for y in range(max(i - 1, 0), min(i + 2, best.shape[1])):
        for x in range(max(j - 1, 0), min(j + 2, best.shape[2])):
            if abs(best[t, y, x]) > abs(own):
                return False
    return True


@kernel
def lone_peaks(best: Singles, texture: Singles, least: float) -> list[tuple[int, int, int, float]]:
    """Return where the `best` contrast peaks above `least`, and how far each peak stands alone."""
    found = []
    for t, i in np.ndindex(best.shape[:2]):
        for j in range(best.shape[2] * _passes(best[t, i], np.float32(least))):
            if abs(best[t, i, j]) > least and _is_peak(best, t, i, j):
                crowd = _crowd(best[t], texture, i, j)
                if crowd < 1:
                    found.append((t, i, j, 1.0 - crowd))
    return found


@kernel
def mark(
    best: Singles, which: np.ndarray, residual: Singles, gains: Singles, probes: np.ndarray,
    weights: Singles, clear: float, certain: float, wide: bool, marks: Singles, used: Flags,
) -> None:  # fmt: skip
    """Raise the `marks`, from 0 to 1, where the `best` contrast is `clear` and a loss is `certain`.

    There is a set of marks for each of the `SPANS`. They also cover the planes before and after a
    probe, into which some of it has leaked.
    """
    count, rows, columns = best.shape
    limit, reach = np.float32(clear), 2 * wide
    for t, i in np.ndindex(count, rows):
        for j in range(columns * _passes(best[t, i], limit)):
            if abs(best[t, i, j]) <= limit or (t and best[t - 1, i, j] == best[t, i, j]):
                continue
            probe, lost = which[t, i, j], np.float32(0)
            start, stop = probes[probe, 1], probes[probe, 2]
            for n in range(start, stop):
                lost += residual[n, i, j]
            excess = abs(lost) * gains[i, j] * weights[probe, 2] - certain
            if excess <= 0:
                continue
            weight = min(excess, 1.0) * min(2 * (abs(best[t, i, j]) - clear), 1.0)
            length = stop - start
            brief = probes[probe, 3] - probes[probe, 0] > length
            group = max((length >= 4) + (length >= 12) + (length >= 32) - brief, 0)
            used[group], beside = True, (SPANS[group] + 1) // 2
            for n in range(max(start - beside, 0), min(stop + beside, count)):
                for y in range(max(i - reach, 0), min(i + reach + 1, rows)):
                    for x in range(max(j - reach, 0), min(j + reach + 1, columns)):
                        share = weight * _AROUND[y - i + 2, x - j + 2]
                        marks[group, n, y, x] = max(marks[group, n, y, x], share)
