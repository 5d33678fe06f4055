"""Faults that no single window shows: a lost pattern, spots without evidence, and noise that is left."""

from collections.abc import Iterator

import numpy as np

from napari_foe._utils.hints import Doubles, Singles
from napari_foe.physics.smoothing import blurred, enlarged, halved, peaks_of
from napari_foe.physics.long_range import lost_waves
from napari_foe.pipeline.checking.comparison import Compared, Difference
from napari_foe.pipeline.checking.specks import specks_in

#: These faults fill a block if they are there at all. So a few planes are searched, up to this size.
_PLANES, _SIDE = 2, 256
#: A pattern counts from this size, in its own σ.
_PATTERN = 13.0
#: A speck counts from this height, in σ of a pixel.
_SPECK = 0.45
#: A deconvolved spot counts from the first height, and needs the second size in the raw data.
_PUNCTUM = 2.5, 2.5
#: It is alone if most of the pixels around it vary by less than this share of its height.
_ALONE = 0.05
#: A cell of this side is flat below the first variance. At least the second should go.
_CELL, _FLAT, _REMOVED = 8, 1.3, 0.4


def faint_faults(planes: Compared, patterns: bool) -> Iterator[Difference]:
    """Yield the faults of a denoising. A lost pattern is one only if `patterns` are to be kept."""
    count, *sides = planes.raw.shape
    corner = [max(side - _SIDE, 0) // 2 for side in sides]
    part = tuple(slice(first, first + _SIDE) for first in corner)
    factor = np.broadcast_to(planes.factor, planes.raw.shape)
    for number in sorted({(2 * n + 1) * count // (2 * _PLANES) for n in range(_PLANES)})[
        : 1 + count // 8
    ]:
        raw, result = (
            np.ascontiguousarray(each[number : number + 1, *part]) for each in planes[:2]
        )
        sigma = np.sqrt(planes.variance(blurred(raw, 1.5)) * factor[number : number + 1, *part])
        found = [
            _noise_left(
                raw[0] / sigma[0],
                (raw - result)[0] / sigma[0],
                (raw - blurred(raw, 3.0))[0] / sigma[0],
            )
        ]
        if patterns and planes.noise.shape is None:
            waves = np.abs(
                lost_waves(np.clip(raw - result, -4 * sigma, 4 * sigma)[0], sigma[0]) / sigma[0]
            )
            found.append(_strongest("pattern", waves, float(np.linalg.norm(waves)), _PATTERN))
        near = np.ascontiguousarray(planes.explained[max(number - 2, 0) : number + 3, *part])
        specks = np.abs(specks_in(near, np.broadcast_to(sigma, near.shape)) / sigma)
        specks = specks[min(number, 2, len(specks) - 1)] / planes.noise.coarseness
        found.append(_strongest("specks", specks, 7 * float(specks.max()) / _SPECK, 7))
        for kind, size, (row, column) in filter(None, found):
            yield Difference(kind, (number, corner[0] + row, corner[1] + column), size, 8)


Fault = tuple[str, float, tuple[int, int]] | None


def _strongest(kind: str, plane: Singles, size: float, least: float) -> Fault:
    row, column = np.unravel_index(plane.argmax(), plane.shape)
    return (kind, size, (int(row), int(column))) if size > least else None


def _noise_left(raw: Singles, removed: Singles, detail: Singles) -> Fault:
    """Return a fault if little was `removed` from cells whose `detail` is no more than noise."""
    rows, columns = (side // _CELL for side in raw.shape)
    seen, gone = (
        np.mean(
            each[: rows * _CELL, : columns * _CELL].reshape(rows, _CELL, columns, _CELL) ** 2,
            (1, 3),
        )
        for each in (detail, removed)
    )
    flat = (seen < _FLAT) & (seen > 0.5)
    if flat.sum() < max(12, flat.size / 4) or gone[flat].sum() > _REMOVED * seen[flat].sum():
        return None
    row, column = np.argwhere(flat)[flat.sum() // 2] * _CELL + _CELL // 2
    return "left", 7.0, (int(row), int(column))


def unsupported_spots(planes: Compared, sharp: Singles, kernel: Doubles) -> Iterator[Difference]:
    """Yield a fault if lone spots of a `sharp` result, blurred by its `kernel`, drown in the noise."""
    if min(sharp.shape[1:]) < 16:
        return
    around = enlarged(halved(sharp, 2))
    sigma = np.sqrt(planes.variance(planes.explained) * planes.factor)
    heights = (sharp - around) / sigma
    numbers, rows, columns = peaks_of(heights, _PUNCTUM[0], 4)
    norm, depth, found = float(np.linalg.norm(kernel)), kernel.ndim - 1, []
    for t, row, column in list(zip(numbers, rows, columns, strict=True))[:2000]:
        near = np.s_[max(t - depth + 1, 0) : t + depth, row - 4 : row + 5, column - 4 : column + 5]
        if heights[near].max() > heights[t, row, column]:
            continue
        if np.subtract(*np.percentile(sharp[near], (60, 2))) > _ALONE * np.ptp(sharp[near]):
            continue
        light = float(np.sum(sharp[near] - np.median(sharp[near])))
        if light * norm < _PUNCTUM[1] * np.broadcast_to(sigma, sharp.shape)[t, row, column]:
            found.append((float(heights[t, row, column]), (int(t), int(row), int(column))))
    if len(found) > 2 + sharp.size / 1e5:
        yield Difference("specks", max(found)[1], 7.0 + len(found) ** 0.5, 3)
