"""Thin, straight lines that stand clear of the noise only over their whole length."""

import math
from collections.abc import Iterator
from itertools import chain

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Singles
from napari_foe._utils.parallel import by_strips, spread
from napari_foe.physics.probes.line_kernels import (
    CELL,
    LONGEST,
    SHORTEST,
    Segment,
    best_span,
    fit,
    scan,
    sizes,
)
from napari_foe.physics.probes.pyramid import detail_of

#: Lines are sought in sums over so many planes.
_DURATIONS = 1, 3, 8, 24, 72
#: A line of the first size, in σ, is followed up, and one of the second is followed through the planes.
_CANDIDATE, _PROMISING = 4.6, 5.7
#: Between these sizes it becomes clear. Noise passes the first in about one image of ten, if it
#: has half a million pixels.
_CLEAR = 6.95, 7.35
#: No pixel counts for more than this, so that a few spots make no line.
_BRIGHTEST = 4.0
#: It may lose this share.
_TOLERATED = 0.05
#: Lines at these distances tell whether it is alone.
_BESIDE = -14, -11, -8, -5, 5, 8, 11, 14
#: Its flanks are lines like it, with this gap between it and them.
_FLANK = 1.5
#: What the solution has kept counts towards a line while its squares sum to less than this in a
#: cell. More is texture, or a line that needs no help.
_FAINT = 80.0
#: Between these sums in most of the cells around, there is texture.
_TEXTURE = 8.0, 20.0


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

    def in_span(span: tuple[int, int]) -> list[tuple[float, Segment, int, int, Singles, Singles]]:
        first, last = span
        own = changes if 3 * (last - first) <= len(data) else kept
        seen = _seen(left[first:last], own[first:last])
        return [
            (size, line, first, last, turn(left), turn(own))
            for turn in (np.asarray, _transposed)
            for size, line in _lines(np.ascontiguousarray(turn(seen)), max(caution, 0))
        ]

    lines = chain.from_iterable(spread(in_span, _spans(len(data))))
    # The strongest view of a line has its true course, and leaves nothing to the others.
    for size, line, first, last, rest, own in sorted(lines, key=lambda each: -abs(each[0])):
        found |= _take(rest, own, size, line, first, last, caution)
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


def _seen(left: Singles, kept: Singles) -> Singles:
    """Return the sum over the planes, with noise of σ = 1, of the residual and of faint kept detail."""
    unit, detail = np.float32(len(left) ** -0.5), kept.sum(axis=0)
    energy = (detail * detail).astype(np.float32)
    for axis, side in enumerate(detail.shape):
        energy = np.add.reduceat(energy, np.arange(0, side, CELL), axis)
    energy *= unit**2
    shares = np.interp(ndimage.median_filter(energy, 3), _TEXTURE, (1, 0)).astype(np.float32)
    shares *= _FAINT / np.maximum(energy, _FAINT)
    detail *= shares.repeat(CELL, 1)[:, : detail.shape[1]].repeat(CELL, 0)[: len(detail)]
    return np.asarray(np.clip((left.sum(axis=0) + detail) * unit, -_BRIGHTEST, _BRIGHTEST))


def _lines(plane: Singles, caution: float = 0.0) -> Iterator[tuple[float, Segment]]:
    """Yield the promising lines that run down a `plane`, each after its size."""
    strongest = np.zeros((*(-(-side // CELL) for side in plane.shape), 5), np.float32)
    even = plane[: len(plane) // 2 * 2, : plane.shape[1] // 2 * 2]
    pairs = even[::2] + even[1::2]
    scan(plane, _CANDIDATE + caution, 1, strongest)
    scan(
        np.asarray((pairs[:, ::2] + pairs[:, 1::2]) / 2, np.float32),
        _CANDIDATE + caution,
        2,
        strongest,
    )
    for _, top, bottom, column, slope in sorted(
        strongest[strongest[..., 0] > 0].tolist(), reverse=True
    ):
        if bottom - top >= SHORTEST:
            # Just off the grid, so that rounding is the same wherever a block begins.
            line = int(top), int(bottom), column - slope * top + 1e-4 * math.pi, slope, 3
            size, line = _fitted(plane, line, sizes(plane[None], line)[0])
            if abs(size) > _PROMISING + caution:
                yield size, line


def _fitted(plane: Singles, line: Segment, sign: float) -> tuple[float, Segment]:
    """Return the size and the course of the best line near this one, bright or dark by its `sign`."""
    top = max(line[0] - LONGEST, 0)
    part = math.copysign(1, sign) * np.ascontiguousarray(plane[top : line[1] + LONGEST])
    size, (first, last, start, slope, width) = fit(part, _lowered(line, -top), _PROMISING)
    return math.copysign(max(size, 0), sign), _lowered((first, last, start, slope, width), top)


def _lowered(line: Segment, rows: int) -> Segment:
    top, bottom, start, slope, width = line
    return top + rows, bottom + rows, start - slope * rows, slope, width


def _take(
    left: Singles, kept: Singles, size: float, line: Segment, first: int, last: int, caution: float
) -> bool:
    """Take a `line` out of what is `left`, in the planes in which it lasts, if it is clear and lost.

    It had this `size` in the planes from `first` to before `last`.
    """
    sign = math.copysign(1, size)
    span = best_span(sign * (sizes(left, line) + sizes(kept, line)), first, last, 1, len(left))
    if span != (first, last):
        first, last = span
        size, line = _fitted(_seen(left[first:last], kept[first:last]), line, sign)
    lost, own = (
        sign * sizes(each[first:last], line).sum() / math.sqrt(last - first)
        for each in (left, kept)
    )
    top, bottom, start, slope, width = line
    # Beside a line that is not alone, chance finds many others that have lost as much.
    beside = [(top, bottom, start + n + math.copysign(width, n), slope, width) for n in _BESIDE]
    crowd = np.square([sizes(kept, each)[first:last].sum() for each in beside]).mean() / (
        last - first
    )
    tolerated = _TOLERATED * (lost + own) + min(3 * math.sqrt(crowd), 4.0)
    # What is as high right beside it is the blob that it runs through, and no evidence of a line.
    flanks = [(top, bottom, start + n * (width + _FLANK), slope, width) for n in (-1, 1)]
    ground = np.mean([sign * sizes(kept, each)[first:last].sum() for each in flanks])
    size = abs(size) - np.clip(ground / math.sqrt(last - first), 0, max(abs(size) - lost, 0))
    if (weight := min(np.interp(size - caution, _CLEAR, (0, 1)), lost - tolerated)) <= 0:
        return False
    beyond = 1 + (bottom - top) // 8
    rows = np.arange(max(top - beyond, 0), min(bottom + beyond, left.shape[1]))[:, None]
    columns = np.floor(start + slope * rows).astype(int) + np.arange(
        -width // 2 - 1, width // 2 + 4
    )
    inside = (columns >= 0) & (columns < left.shape[2])
    rows, columns = np.broadcast_to(rows, columns.shape)[inside], columns[inside]
    # Its sides are soft, and its ends, which are uncertain, fade.
    across = columns - start - slope * rows
    fading = np.clip(np.minimum(rows - top, bottom - 1 - rows) / (beyond + 1) + 1, 0, 1) ** 2
    shape = fading * np.clip((width / 2 - np.abs(across)) / (0.9 + 0.3 * width) + 0.75, 0, 1)
    core = (np.abs(across) <= width / 2) & (rows >= top) & (rows < bottom)
    mean = left[first:last, rows, columns].mean(axis=0)
    shape *= mean[core].mean() / shape[core].mean()
    # The rest of its profile, in steps of half a pixel, counts as far as it is more than noise.
    steps = np.ceil(2 * (across - across.min())).astype(int)
    sums, counts = np.bincount(steps, fading * (mean - shape)), np.bincount(steps, fading**2)
    profile = sums / np.maximum(counts, 1)
    chance = (free := np.count_nonzero(counts)) + 2 * math.sqrt(2 * free)
    share = 1 - chance / max((last - first) * float(profile @ sums), 1e-9)
    left[first:last, rows, columns] -= weight * (shape + max(share, 0) * fading * profile[steps])
    return True
