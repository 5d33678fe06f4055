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
#: A feature that stands alone may lose this share of its contrast.
_TOLERATED = 0.05
#: Between these contrasts, in σ, it earns an outline that is twice as sharp.
_STRONG = 6.5, 8.5
#: It is alone if others cover less than the first share of the samples between `_OWN` and `_REACH`
#: of it, and in a crowd from the second.
_CROWDED, _OWN, _REACH = (0.02, 0.09), 4, 12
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
def _crowd(best: Singles, texture: Flags, i: int, j: int) -> float:
    """Return 0 for a sample whose feature stands alone, and up to 1 in a crowd or in texture."""
    seen, taken, (rows, columns) = 4, 0, best.shape
    for y in range(max(i - _REACH, i % 2), min(i + _REACH + 1, rows), 2):
        if taken > _CROWDED[1] * (_REACH + 1) ** 2:
            break
        for x in range(max(j - _REACH, j % 2), min(j + _REACH + 1, columns), 2):
            other = (y - i) ** 2 + (x - j) ** 2 > _OWN**2
            seen += other
            taken += other & ((3 * abs(best[y, x]) > abs(best[i, j])) | texture[y, x])
    return min(max(taken / seen - _CROWDED[0], 0) / (_CROWDED[1] - _CROWDED[0]), 1)


@kernel
def mark(
    best: Singles, which: np.ndarray, finer: Singles, texture: Flags, residual: Singles, whole: Singles,
    gains: Singles, probes: np.ndarray, weights: Singles, clear: float, certain: float,
    wide: bool, marks: Singles, used: Flags,
) -> None:  # fmt: skip
    """Raise the `marks`, from 0 to 1, where the `best` contrast is `clear` and too much of it is lost.

    The loss of a lone feature is that of the `whole` residual, before finer probes took their part.
    In a crowd or in `texture` it is that of the `residual`, and counts only if it is `certain`, or
    chance would mark everything. So it is too where the next `finer` level has a stronger contrast.
    The first two sets of marks are for the outlines of lone features, strong and weak. The third is for
    the bulk of all, and also covers the planes before and after, into which some has leaked.
    """
    count, rows, columns = best.shape
    pitch, reach = 1 if finer.shape == best.shape else 2, 2 * wide
    flat, limit = best.ravel(), np.float32(clear)
    for place in range(len(flat)):
        if abs(flat[place]) <= limit:
            continue
        t, i, j = place // (rows * columns), place // columns % rows, place % columns
        size = float(abs(flat[place]))
        if t and best[t - 1, i, j] == flat[place]:
            continue
        (first, start, stop, last), lost = probes[which[t, i, j]], np.float32(0)
        brief = last - first > stop - start
        unit, at_first = gains[i, j] * weights[which[t, i, j], 2], np.float32(0)
        for n in range(start, stop):
            lost += unit * residual[n, i, j]
            at_first += unit * whole[n, i, j]
        # The excess of the loss, if the feature is alone and if it is in a crowd.
        alone = at_first * np.sign(flat[place]) - min(certain, _TOLERATED * size)
        crowded = abs(lost) - certain
        if max(alone, crowded) <= 0:
            continue
        crowd = _crowd(best[t], texture, i, j)
        for y in range(max(pitch * i - 2, 0), min(pitch * i + 3, finer.shape[1])):
            for x in range(max(pitch * j - 2, 0), min(pitch * j + 3, finer.shape[2])):
                crowd = 1.0 if abs(finer[(start + stop) // 2, y, x]) > 1.1 * size else crowd
        excess = crowded + (1 - crowd) * max(alone - crowded, 0)
        weight = min(float(excess), 1.0) * min(2 * (size - clear), 1.0)
        if weight <= 0:
            continue
        # An outline stays the same while it lasts, and is averaged longer than the course of an event.
        length = stop - start
        lasting = (length >= 4) + (length >= 12) + (length >= 32)
        group = max(lasting - brief, 0)
        strong = min(max(size - _STRONG[0], 0) / (_STRONG[1] - _STRONG[0]), 1)
        used[0, lasting] |= crowd < 1 and strong > 0
        used[1, lasting] |= crowd < 1 and strong < 1
        used[2, group], beside = True, (SPANS[group] + 1) // 2
        for n in range(max(start - beside, 0), min(stop + beside, count)):
            outline = (1 - crowd) * (start <= n < stop)
            for y in range(max(i - reach, 0), min(i + reach + 1, rows)):
                for x in range(max(j - reach, 0), min(j + reach + 1, columns)):
                    around = weight * _AROUND[y - i + 2, x - j + 2]
                    sharp, soft, bulk = (
                        marks[0, lasting, n, y],
                        marks[1, lasting, n, y],
                        marks[2, group, n, y],
                    )
                    sharp[x] = max(sharp[x], around * outline * strong)
                    soft[x] = max(soft[x], around * outline * (1 - strong))
                    bulk[x] = max(bulk[x], around)
