"""Features of the small square cells of an image, which are the reader's input.

All are invariant to the offset and the scale of the intensities.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from napari_foe._utils.hints import Doubles, Indices, Singles, Values
from napari_foe.image.sampling import Cutout

SIDE = 16
#: The lags, in planes, of the differences that accompany a cutout of a stack.
LAGS = 1, 2, 6
COMPANIONS = (*map(str, LAGS), "red-blue", "green-magenta", "brightness")
#: The number of leading features, each a quarter of the log power in one ring of frequencies.
#: Six follow for each companion: whether the cell has it, and the log ratio of each ring's power.
POWERS = 15

_BASIS = np.asarray(fft.dct(np.eye(SIDE), axis=0, norm="ortho"), np.float32)
_DOWN, _ACROSS = np.indices((SIDE, SIDE)).reshape(2, -1)


def _means_over(labels: Indices) -> Singles:
    """Return the matrix that averages the DCT coefficients with each label above 0."""
    members = np.unique(labels[labels > 0])[:, None] == labels
    return np.asarray(members / members.sum(axis=1, keepdims=True), np.float32)


_BANDS = _means_over(np.dot([6, 1], np.digitize([_DOWN, _ACROSS], [1, 2, 4, 7, 11])))
#: Radial DCT bands, without row and column 0, which hold stripes, ramps and axis-aligned edges.
_RINGS = _means_over(
    np.digitize(np.hypot(_DOWN, _ACROSS), [0, 3, 6, 10, 15]) * (_DOWN * _ACROSS > 0)
)


class Cells(NamedTuple):
    """The cells of a sample that are not blank, a row each."""

    features: Singles
    #: The intensity is ``zero + unit * light``, and powers are in squares of the `unit`.
    zero: float
    unit: float
    step: float  #: the quantisation step
    dark: float  #: the tenth percentile of the pixels
    light: Doubles  #: the mean
    specks: Doubles  #: what isolated outliers add to that, clipped
    power: Doubles  #: the variance of its pixels, from signal and noise together
    ends: Doubles  #: the shares of its pixels at the sample's lowest value, and at its highest
    known: Doubles  #: the share of its pixels that are not missing
    plane: Indices
    place: Doubles  #: the row and the column, as shares of the plane's sides
    kept: Indices  #: each one's number among all the cells of the cutouts


def cut(planes: Sequence[Values]) -> Values:
    """Return cells that cover the `planes`, in an array of shape (SIDE, SIDE, cells)."""
    parts = []
    for plane in planes:
        lack = np.maximum(SIDE - np.array(plane.shape), 0)
        padded = np.pad(plane, [(0, n) for n in lack], "symmetric") if lack.any() else plane
        cells = sliding_window_view(padded, (SIDE, SIDE))[np.ix_(*map(_starts, plane.shape))]
        parts.append(cells.reshape(-1, SIDE * SIDE))
    return np.ascontiguousarray(np.concatenate(parts).T).reshape(SIDE, SIDE, -1)


def _starts(side: int) -> Indices:
    count = -(-side // SIDE)
    return np.arange(count) * max(side - SIDE, 0) // max(count - 1, 1)


def cells_of(cutouts: Sequence[Cutout], shape: tuple[int, int]) -> Cells | None:
    """Return the cells of `cutouts` from planes of this `shape`; None if none can be read."""
    if not cutouts or min(shape) < SIDE // 2:
        return None
    raw = cut([each.pixels for each in cutouts])
    low, high = (end.reduce(raw, (0, 1)) for end in (np.fmin, np.fmax))
    known = 1 - np.isnan(raw).mean((0, 1))
    if not len(kept := np.flatnonzero((low < high) & (known > 0.2))):
        return None
    lowest, highest = low[kept].min(), high[kept].max()
    scale, zero = max(-lowest, highest), float(np.median(low[kept] / 2) * 2)
    raw = raw[..., kept] if len(kept) < len(low) else raw
    shares = [
        np.mean(each, (0, 1)) for each in (raw == lowest, raw == highest, raw[1:] == raw[:-1])
    ]
    steps = np.diff(np.unique(some := raw[::3, ::3, :: len(kept) // 100 + 1] / scale))
    # Each cell is scaled by its own range, so that float32 holds it.
    ranges = np.maximum(high[kept] / scale - low[kept] / scale, 1e-300)
    values = _filled(((raw / scale - low[kept] / scale) / ranges).astype(np.float32))
    smooth = _despeckled(values)
    coefficients, mean = _dct(values), smooth.mean((0, 1))
    powers, rings = _dct(smooth) ** 2, _log(_RINGS @ coefficients**2)
    log_unit = np.percentile(np.log(ranges) + rings[2:4].mean(axis=0) / 2, 25)
    sizes = np.exp(np.clip(np.log(ranges) - log_unit, -40, 40))
    specks = values.mean((0, 1)) - mean
    lone = np.clip(specks * sizes, -3, 3)
    light = (low[kept] / scale - zero / scale) / np.exp(log_unit) + mean * sizes + lone
    ratios = _ratios(cutouts, kept, scale, ranges, rings)
    order = np.argsort(np.argsort(light, kind="stable"))
    ends = (np.array([lowest, highest]) / scale - zero / scale) / np.exp(log_unit)
    step = np.fmin.reduce(steps, initial=1.0) / np.exp(log_unit)
    layout = np.concatenate([_layout(each, shape, scale) for each in cutouts])[kept]
    logs = np.log([step + 0.01, min(len(kept), 256) / 64, np.ptp(light) + 0.1])
    whole = [logs[0] / 2 + 1, logs[1] / 2, 1 - len(kept) / len(low), logs[2] / 3]
    # The factors bring each feature near unit size.
    columns = [
        (np.r_[_log(_RINGS @ powers), rings, rings + ratios[0, 1:]] + 2 * np.log(sizes)) / 4,
        ratios.reshape(-1, len(kept)),
        (_log(_BANDS @ powers) - _log(_RINGS[2] @ powers)) / 2,
        2 * (2 * _log(_RINGS @ np.abs(coefficients), 1e-5) - rings) + 1,
        _moments(values, smooth, coefficients),
        np.sqrt([*shares, 1 - known[kept]]),
        np.arcsinh(30 * specks / np.exp(rings[3] / 2)) / 2,
        (2 * order + 1) / len(kept) - 1,
        np.arcsinh((light - np.median(light)) / 4) / 2,
        np.log(np.abs(light - ends[:, None]) + 0.01) / 3,
        np.log(layout[:, 2] / np.exp(log_unit) + 0.01) / 2,
        5 * (layout[:, 3:6].T - 1),
        np.outer(whole, np.ones(len(kept))),
    ]
    features = np.clip(np.vstack(columns).T, -6, 6).astype(np.float32, order="C")
    power = values.var((0, 1)) * sizes**2
    dark = (np.sort(some, None)[np.isfinite(some).sum() // 10] - zero / scale) / np.exp(log_unit)
    unit, plane = float(scale * np.exp(log_unit)), layout[:, 6].astype(np.intp)
    at_ends, place = np.array(shares[:2]), layout[:, :2]
    return Cells(
        features,
        zero,
        unit,
        step,
        dark,
        light,
        lone,
        power,
        at_ends,
        known[kept],
        plane,
        place,
        kept,
    )


def _ratios(
    cutouts: Sequence[Cutout], kept: Indices, scale: float, ranges: Values, rings: Values
) -> Doubles:
    """Return for each companion whether a cell has it, and its log power ratio in each ring."""
    ratios = np.zeros((len(COMPANIONS), len(rings) + 1, len(kept)))
    for ratio, name in zip(ratios, COMPANIONS, strict=True):
        if any(name in each.companions for each in cutouts):
            other = cut([c.companions.get(name, c.pixels * np.nan) for c in cutouts])[..., kept]
            ratio[0] = has = np.isfinite(other).all((0, 1))
            other = np.where(has, (other / scale - other[0, 0] / scale) / ranges, 0)
            ratio[1:] = has * (_log(_RINGS @ _dct(other.clip(-1e9, 1e9)) ** 2) - rings)
    return ratios


def _log(powers: Values, floor: float = 1e-11) -> Values:
    return np.asarray(np.log(powers + floor))


def _dct(cells: Values) -> Values:
    across = _BASIS @ cells.astype(np.float32, copy=False)
    return (_BASIS @ across.reshape(SIDE, -1)).reshape(SIDE * SIDE, -1)


def _neighbours(cells: Singles) -> list[Singles]:
    padded = np.pad(cells, ((1, 1), (1, 1), (0, 0)), "reflect")
    return [padded[i : i + SIDE, j : j + SIDE] for i, j in np.ndindex(3, 3) if not i == j == 1]


def _filled(cells: Singles) -> Singles:
    """Replace missing pixels by the mean of their neighbours, or else of their cell."""
    if not (missing := np.isnan(cells)).any():
        return cells
    sums, counts = (sum(_neighbours(np.where(missing, np.float32(0), x))) for x in (cells, 1))
    return np.where(missing, (sums + 1e-3 * np.nanmean(cells, (0, 1))) / (counts + 1e-3), cells)


def _despeckled(cells: Singles) -> Singles:
    """Clip each pixel to its neighbours' trimmed range, widened by twice itself on either side."""
    first, second, *others = _neighbours(cells)
    top, bottom = np.maximum(first, second), np.minimum(first, second)
    high, low = bottom.copy(), top.copy()
    for each in others:
        np.maximum(high, np.minimum(top, each), out=high)
        np.minimum(low, np.maximum(bottom, each), out=low)
        np.maximum(top, each, out=top)
        np.minimum(bottom, each, out=bottom)
    return np.asarray(np.minimum(np.maximum(cells, 3 * low - 2 * high), 3 * high - 2 * low))


def _moments(cells: Singles, smooth: Singles, coefficients: Values) -> list[Values]:
    """Return the skewness, kurtosis and mean deviation of Laplacians, block sums and pixels.

    The last is the correlation between the finest power and the brightness within a cell.
    """
    half = (smooth[::2, ::2] + smooth[1::2, ::2] + smooth[::2, 1::2] + smooth[1::2, 1::2]) / 4
    quarter, moments = half[::2, ::2] + half[1::2, ::2] + half[::2, 1::2] + half[1::2, 1::2], []
    laplacians = [
        4 * x[1:-1, 1:-1] - x[2:, 1:-1] - x[:-2, 1:-1] - x[1:-1, 2:] - x[1:-1, :-2]
        for x in (cells, smooth, half)
    ]
    for each in (*laplacians, quarter, cells):
        each = _standardised(each)
        squares = each * each
        skewness, kurtosis = (
            np.einsum("ic,ic->c", squares, x) / len(each) for x in (each, squares)
        )
        moments += [np.arcsinh(skewness), np.log(kurtosis / 3 + 0.1), 5 * np.abs(each).mean(0) - 4]
    grid, middle = coefficients.reshape(cells.shape), SIDE // 2
    coarse, fine = (
        _BASIS[part].T @ np.tensordot(_BASIS[part], grid[part, part], (0, 0))
        for part in (slice(middle), slice(middle, SIDE))
    )
    return [*moments, 5 * np.mean(_standardised(coarse) * _standardised(fine * fine), axis=0)]


def _standardised(cells: Values) -> Values:
    centred = cells.reshape(-1, cells.shape[-1]) - cells.mean((0, 1))
    centred /= np.sqrt(np.einsum("ic,ic->c", centred, centred) / len(centred) + 1e-24)
    return np.asarray(centred)


def _layout(cutout: Cutout, shape: tuple[int, int], scale: float) -> Doubles:
    """Return each cell's position, contrast to its neighbours, JPEG blockiness and plane."""
    pixels, starts = np.nan_to_num(cutout.pixels / scale), list(map(_starts, cutout.pixels.shape))
    places = (np.dstack(np.meshgrid(*starts, indexing="ij")) + SIDE / 2 + cutout[2:4]) / shape
    sums = np.add.reduceat(np.add.reduceat(pixels, starts[0]), starts[1], axis=1)
    means = sums / np.outer(
        *(np.diff(s, append=n) for s, n in zip(starts, pixels.shape, strict=True))
    )
    around = np.pad(means, 1, "reflect")
    near = (around[2:, 1:-1] + around[:-2, 1:-1] + around[1:-1, 2:] + around[1:-1, :-2]) / 4
    roughness = np.sqrt(np.abs(np.diff(pixels[::2], 3))).mean(axis=0) + 1e-150
    phases = np.resize(np.r_[roughness, roughness.mean()], (max(len(roughness) // 8, 1), 8)).mean(
        axis=0
    )
    common = np.r_[np.sort(phases / phases.mean())[[0, 5, 7]], cutout.plane]
    parts = places.clip(0, 1), SIDE * np.abs(means - near), common * np.ones((*means.shape, 1))
    return np.dstack(parts).reshape(-1, 7)
