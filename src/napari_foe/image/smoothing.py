"""Gaussian pyramids of planes (Burt and Adelson, IEEE Transactions on Communications, 1983).

Level 0 is the pixels themselves. Level 1 is blurred by σ = 1 pixel. Each further level doubles σ
and is decimated by 2, so that its samples are σ apart. At a border, the kernel is renormalised.
"""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from napari_foe._utils.compiling import helper, kernel
from napari_foe._utils.hints import Singles
from napari_foe._utils.parallel import by_strips, spread, strips
from napari_foe._utils.simd import LANES, load, splat, store

#: The separable kernels to level 1, and from each later level to the next.
_TAPS: list[Singles] = [
    np.array([1, 4, 6, 4, 1], np.float32),
    np.exp(-(np.arange(-4, 5) ** 2) / 6.4).astype(np.float32),
]


@helper
def _filter_vertically(flat: Singles, at: int, columns: int, taps: Singles, line: Singles) -> None:
    """Set `line` to the mean of the rows from `at` on, weighted by `taps`, and then zeros."""
    total = np.float32(0)
    for tap in taps:
        total += tap
    for j in range(0, columns, LANES):
        if at + (len(taps) - 1) * columns + j + LANES <= len(flat):
            sums = splat(0.0)
            for k in range(len(taps)):
                sums += taps[k] * load(flat, at + k * columns + j)
            store(line, j, sums * (1 / total))
            continue
        for n in range(j, columns):  # a vector would reach beyond the last row
            line[n] = 0
            for k in range(len(taps)):
                line[n] += taps[k] / total * flat[at + k * columns + n]
        break
    store(line, columns, splat(0.0))


@helper
def _filter_rows(
    flat: Singles,
    rows: int,
    columns: int,
    taps: Singles,
    stride: int,
    scratch: Singles,
    out: Singles,
) -> None:
    reach, line, sums, inside = len(taps) // 2, scratch[0], scratch[1], scratch[2]
    for plane in range(len(out)):
        for i in range(out.shape[1]):
            top = i * stride - reach
            at = (plane * rows + max(top, 0)) * columns
            _filter_vertically(flat, at, columns, taps[max(-top, 0) : rows - top], line[reach:])
            for j in range(0, columns, LANES):
                across = splat(0.0)
                for k in range(len(taps)):
                    across += taps[k] * load(line, j + k)
                store(sums, j, across * load(inside, j))
            target = out[plane, i]
            if stride == 1:
                for j in range(len(target)):
                    target[j] = sums[j]
            else:
                for j in range(len(target)):
                    target[j] = sums[2 * j]


@kernel
def _filter(planes: Singles, taps: Singles, stride: int, out: Singles) -> None:
    """Set `out` to `planes` filtered by the separable `taps`, at a `stride` of 1 or 2."""
    rows, columns = planes.shape[1:]
    reach = len(taps) // 2
    scratch = np.zeros((3, columns + 2 * (reach + LANES)), np.float32)
    for j in range(columns):
        scratch[2, j] = 1 / taps[max(reach - j, 0) : columns + reach - j].sum()
    _filter_rows(np.asarray(planes, np.float32).ravel(), rows, columns, taps, stride, scratch, out)


@kernel
def _upsample(coarse: Singles, out: Singles) -> None:
    rows, columns = coarse.shape[1:]
    line, half = np.zeros(columns + 1, np.float32), np.float32(0.5)
    for plane in range(len(coarse)):
        for i in range(out.shape[1]):
            above, below = coarse[plane, i // 2], coarse[plane, min((i + 1) // 2, rows - 1)]
            for j in range(columns):
                line[j] = half * (above[j] + below[j])
            line[columns], target = line[columns - 1], out[plane, i]
            for j in range(len(target) // 2):
                target[2 * j] = line[j]
                target[2 * j + 1] = half * (line[j] + line[j + 1])
            if len(target) % 2:
                target[-1] = line[columns - 1]


def _by_planes(work: Callable[[slice], None], like: Singles) -> None:
    spread(work, strips(len(like), like.size))


def blurred(planes: Singles, width: float) -> Singles:
    """Return `planes` under a Gaussian blur of σ = `width`, without decimation."""
    offsets = np.arange(-math.ceil(3 * width), math.ceil(3 * width) + 1) / width
    taps: Singles = np.exp(-(offsets**2) / 2).astype(np.float32)
    _by_planes(lambda part: _filter(planes[part], taps, 1, out[part]), out := np.empty_like(planes))
    return out


def next_level(finer: Singles, level: int) -> Singles:
    """Return a `level`, given the one before it."""
    (count, rows, columns), stride = finer.shape, min(level, 2)
    out = np.empty((count, -(-rows // stride), -(-columns // stride)), np.float32)
    _by_planes(lambda part: _filter(finer[part], _TAPS[level > 1], stride, out[part]), finer)
    return out


def pyramid(planes: Singles) -> list[Singles]:
    """Return the levels of (n, rows, columns) `planes`, down to one sample a plane."""
    levels = [planes, next_level(planes, 1)]
    while levels[-1].shape[1:] != (1, 1):
        levels.append(next_level(levels[-1], len(levels)))
    return levels


def halved(planes: Singles, times: int) -> list[Singles]:
    """Return `planes`, and `times` further levels, each blurred and decimated by 2."""
    levels = [planes]
    for _ in range(times):
        levels.append(next_level(levels[-1], 2))
    return levels


def expanded(coarse: Singles, like: Singles) -> Singles:
    """Return a level upsampled bilinearly to the next finer one, which is `like`."""
    if coarse.shape == like.shape:
        return coarse
    _by_planes(lambda part: _upsample(coarse[part], out[part]), out := np.empty_like(like))
    return out


def enlarged(levels: Sequence[Singles]) -> Singles:
    """Return the last of successive `levels`, upsampled to the first."""
    return functools.reduce(expanded, reversed(levels))


def high_pass(planes: Singles, times: int) -> Singles:
    """Return the high-pass residual: `planes` less their level after `times` halvings."""
    return by_strips(lambda part: part - enlarged(halved(part, times)), planes)


def local_maxima(planes: Singles, least: float, margin: int) -> tuple[np.ndarray, ...]:
    """Return the indices of the 5×5 local maxima above `least`, a `margin` from any border."""
    inner = np.s_[:, margin:-margin, margin:-margin]
    peaks = planes[inner] > least
    for axis, step in np.ndindex(2, 2):
        beside = [slice(margin, -margin)] * 2
        beside[axis] = slice(margin + 2 * step - 1, 2 * step - 1 - margin)
        peaks &= planes[inner] >= planes[:, *beside]
    numbers, rows, columns = np.nonzero(peaks)
    rows, columns = rows + margin, columns + margin
    down, across = np.mgrid[-2:3, -2:3].reshape(2, -1, 1)
    highest = planes[numbers, rows + down, columns + across].argmax(axis=0) == 12
    return numbers[highest], rows[highest], columns[highest]


@functools.lru_cache(256)
def precision(level: int, length: int) -> Singles:
    """Return √(effective number of pixels that each sample averages) along an axis of `length`."""
    if not level:
        return np.ones(length, np.float32)
    width = 2.0 ** (level - 1)
    at = np.arange(0, length, width) + 0.5
    inside = special.ndtr(at / width) - special.ndtr((at - length) / width)
    return np.asarray(
        np.clip(2 * math.sqrt(math.pi) * width * inside, 1, length) ** 0.5, np.float32
    )
