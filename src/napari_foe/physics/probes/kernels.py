"""The compiled loops over probes.

A row of `probes` is (first, start, stop, last): the probe lasts from start to stop, and is compared
with the other planes from first to last. A row of `weights` has the factors on the sum over its own
planes and over the others that give a contrast in σ, and the one that does so for its own alone.
"""

import numpy as np

from napari_foe._utils.compiling import helper, kernel
from napari_foe._utils.hints import Flags, Singles

#: What a probe gives back is a mean over so many planes, for durations below 4, 12 and 32, and above.
SPANS = 1, 3, 9, 27
#: A feature is alone if others cover less than the first share of the samples between `_OWN` and
#: `_REACH` of it, and in a crowd from the second.
_CROWDED, _OWN, _REACH = (0.04, 0.14), 4, 12
#: How much of a probe's mark the samples around it get.
_AROUND = np.clip(2.5 - np.hypot(*np.mgrid[-2:3, -2:3]), 0, 1).astype(np.float32)


@kernel
def scan(
    data: Singles, gains: Singles, probes: np.ndarray, weights: Singles, least: float
) -> tuple[Singles, np.ndarray]:
    """Return the strongest contrast that covers each sample, or 0 below `least`, and its probe."""
    count, rows, columns = data.shape
    best, which = np.zeros(data.shape, np.float32), np.zeros(data.shape, np.int32)
    sums, contrast = np.zeros((count + 1, columns), np.float32), np.zeros(columns, np.float32)
    limit = np.float32(least)
    for i in range(rows):
        gain = gains[i]
        for t in range(count):
            source, before, after = data[t, i], sums[t], sums[t + 1]
            for j in range(columns):
                after[j] = before[j] + source[j] * gain[j]
        for probe in range(len(probes)):
            first, start, stop, last = probes[probe]
            own, other, hits = weights[probe, 0] + weights[probe, 1], weights[probe, 1], np.int32(0)
            a, b, c, d = sums[first], sums[start], sums[stop], sums[last]
            for j in range(columns):
                contrast[j] = (c[j] - b[j]) * own - (d[j] - a[j]) * other
                hits |= np.int32(abs(contrast[j]) > limit)
            for t in range(start, stop if hits else start):
                top, chosen = best[t, i], which[t, i]
                for j in range(columns):
                    better = (abs(contrast[j]) > abs(top[j])) & (abs(contrast[j]) > limit)
                    top[j] = contrast[j] if better else top[j]
                    chosen[j] = np.int32(probe) if better else chosen[j]
    return best, which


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


@kernel
def lone_peaks(best: Singles, texture: Singles, least: float) -> list[tuple[int, int, int, float]]:
    """Return where the `best` contrast peaks above `least`, and how far each peak stands alone."""
    (rows, columns), flat = best.shape[1:], best.ravel()
    found = []
    for place in range(len(flat)):
        if abs(flat[place]) <= least:
            continue
        t, i, j = place // (rows * columns), place // columns % rows, place % columns
        highest = t == 0 or best[t - 1, i, j] != flat[place]
        for y in range(max(i - 1, 0), min(i + 2, rows)):
            for x in range(max(j - 1, 0), min(j + 2, columns)):
                highest &= abs(best[t, y, x]) <= abs(flat[place])
        crowd = _crowd(best[t], texture, i, j) if highest else 1.0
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
    flat, limit, reach = best.ravel(), np.float32(clear), 2 * wide
    for place in range(len(flat)):
        if abs(flat[place]) <= limit:
            continue
        t, i, j = place // (rows * columns), place // columns % rows, place % columns
        if t and best[t - 1, i, j] == flat[place]:
            continue
        (first, start, stop, last), lost = probes[which[t, i, j]], np.float32(0)
        for n in range(start, stop):
            lost += residual[n, i, j]
        excess = abs(lost) * gains[i, j] * weights[which[t, i, j], 2] - certain
        if excess <= 0:
            continue
        weight = min(excess, 1.0) * min(2 * (abs(flat[place]) - clear), 1.0)
        length = stop - start
        group = max((length >= 4) + (length >= 12) + (length >= 32) - (last - first > length), 0)
        used[group], beside = True, (SPANS[group] + 1) // 2
        for n in range(max(start - beside, 0), min(stop + beside, count)):
            for y in range(max(i - reach, 0), min(i + reach + 1, rows)):
                row = marks[group, n, y]
                for x in range(max(j - reach, 0), min(j + reach + 1, columns)):
                    row[x] = max(row[x], weight * _AROUND[y - i + 2, x - j + 2])
