"""Finding the noise of an image from the image alone.

Noise is what remains in the calmest 8×8 blocks. Their mean spectrum tells whether it is white, and
their power against their brightness gives its variance and its gain.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_foe.noise.blocks import RADIUS, SIDE, Blocks, blocks_of
from napari_foe.noise.model import Noise

Array = NDArray[Any]

#: The coefficients that measure white noise, and those that measure correlated noise.
_FINE, _MIDDLE = RADIUS >= 5, (RADIUS >= 2) & (RADIUS < 5.5)
_ENOUGH = 40
_BINS = 12


def estimate(planes: Sequence[Array]) -> Noise:
    """Return the noise that `planes`, float64 and NaN where missing, have in common."""
    values = np.concatenate([plane[np.isfinite(plane)] for plane in planes])
    low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
    if ((values == low) | (values == high)).all():  # blank, or a mask or a drawing in two tones
        return Noise(0.0)
    # Work near unit scale, so that no square overflows and the result follows scale and offset.
    level = float(np.median(values[::3]))
    scale = float(np.percentile(np.abs(values[::3] - level), 90)) or float(high / 2 - low / 2)

    def unit(image: Array) -> Array:
        return np.asarray(np.clip((image - level) / scale, -1e12, 1e12))

    planes = list(map(unit, planes))
    whole = [plane for plane in planes if min(plane.shape) >= SIDE]
    blocks = blocks_of(whole, float(unit(low)), float(unit(high))) if whole else None
    if blocks is None or not len(blocks.mean):
        return Noise(scale * _from_differences(planes), level=level)
    sigma, gain, centre, correlation = _from_blocks(blocks)
    return Noise(scale * sigma, scale * gain, level + scale * centre, correlation)


def _from_differences(planes: Sequence[Array]) -> float:
    """Return σ from the median step between neighbours, for images that hold no usable block."""
    steps = np.concatenate(
        [np.diff(plane, axis=axis).ravel() for plane in planes for axis in (0, 1)]
    )
    steps = np.abs(steps[np.isfinite(steps)])
    return float(np.median(steps)) / (0.6745 * math.sqrt(2)) if steps.size else 0.0


def _from_blocks(blocks: Blocks) -> tuple[float, float, float, float]:
    """Return σ, the gain, the level that they refer to, and the correlation."""
    unsaturated = _prefer(blocks, ~blocks.white)
    unclipped = _prefer(unsaturated, ~unsaturated.black)
    shape, correlation = _spectrum(unclipped)
    band = _MIDDLE if correlation else _FINE
    centre = float(np.mean(np.clip(blocks.mean, *np.percentile(blocks.mean, [1, 99]))))
    bins = _bins(unsaturated, band, shape)
    bright = bins if unclipped is unsaturated else _bins(unclipped, band, shape)
    if line := _line(bins, bright, centre):
        return math.sqrt(line[0]), line[1], centre, correlation
    return math.sqrt(_calm_level(unclipped, band, shape)[1]), 0.0, centre, correlation


def _prefer(blocks: Blocks, wanted: Array) -> Blocks:
    """Return the `wanted` blocks if there are enough of them, or else all."""
    enough = np.count_nonzero(wanted) >= max(len(wanted) / 10, min(_ENOUGH, len(wanted) / 2))
    return blocks.where(wanted) if enough and not wanted.all() else blocks


def _spectrum(blocks: Blocks) -> tuple[Array, float]:
    """Return the noise's power in each coefficient, for unit variance, and its correlation.

    Texture has a falling spectrum too. But noise levels off towards the low frequencies, where
    texture keeps rising, and its strength varies from block to block by chance alone.
    """
    white = np.ones(SIDE**2), 0.0
    calm = blocks.power[np.argsort(blocks.surround)[: max(len(blocks.mean) // 10, _ENOUGH)]]
    totals = calm.mean(axis=1)
    power = calm[totals <= 2.5 * np.median(totals)].mean(axis=0)
    if len(calm) < _ENOUGH or not power[1:].min() > 0:
        return white
    low, middle, high = (
        np.log10(np.median(power[(inner <= RADIUS) & (outer > RADIUS)]))
        for inner, outer in ((1, 2.3), (3, 5), (6.5, 11))
    )
    fall = middle - high
    strengths = np.log(np.mean(calm[:, _MIDDLE] / power[_MIDDLE], axis=1) + 1e-30)
    unevenness = np.subtract(*np.percentile(strengths, [90, 10])) / 2.563
    if fall < 0.18 or low - middle > 0.1 + 0.6 * fall or unevenness > min(0.28 + 0.2 * fall, 0.55):
        return white
    power[0] = (power[1] + power[SIDE]) / 2
    # The trapezoid rule over frequencies 0 to π, with the last coefficient standing in for π.
    weights, cosines = np.r_[0.5, np.ones(SIDE - 2), 1.5], np.cos(np.pi * np.arange(SIDE) / SIDE)
    grid = power.reshape(SIDE, SIDE) * np.outer(weights, weights)
    correlation = (grid.sum(axis=0) + grid.sum(axis=1)) @ cosines / (2 * grid.sum())
    return power * SIDE**2 / grid.sum(), float(np.clip(correlation, 0, 0.95))


def _calm_level(blocks: Blocks, band: Array, shape: Array) -> tuple[float, float, int]:
    """Return the brightness, the noise variance and the number of the calmest `blocks`.

    Calm is judged without the `band` that is measured, or the choice would bias the measurement.
    """
    texture = blocks.surround + blocks.power @ (~band / np.count_nonzero(~band))
    ranked = np.sort(texture)
    limit = max(1.3 * ranked[len(ranked) // 30], ranked[min(_ENOUGH // 2, len(ranked) // 2)])
    calm = texture <= limit
    power = blocks.power[calm].mean(axis=0)[band] / shape[band]
    count = int(np.count_nonzero(calm))
    # The median ignores a pattern that fills a few coefficients; the divisor takes out its bias.
    variance = np.median(power) / (1 - 2 / (9 * count)) ** 3
    return float(blocks.mean[calm].mean()), float(variance), count


def _bins(blocks: Blocks, band: Array, shape: Array) -> Array:
    """Return rows of brightness, noise variance and its relative error, from dark to bright."""
    order = np.argsort(blocks.mean)
    means = blocks.mean[order]
    even = np.searchsorted(means, np.linspace(means[0], means[int(0.995 * len(means))], _BINS))
    cuts = [0]
    for cut in np.unique(np.r_[even, np.arange(_BINS) * len(means) // _BINS]):
        if cut - cuts[-1] >= _ENOUGH and len(means) - cut >= _ENOUGH:
            cuts.append(cut)
    parts = np.split(order, cuts[1:])
    bins = np.array([_calm_level(blocks.where(part), band, shape) for part in parts])
    bins[:, 2] = np.sqrt(0.04**2 + 4 / (bins[:, 2] * np.count_nonzero(band)))
    return np.asarray(bins[bins[:, 1] > 0])


def _line(bins: Array, unclipped: Array, centre: float) -> tuple[float, float] | None:
    """Return the variance at `centre` and its slope, if the variance clearly rises with the light.

    Clipping at black looks like a rise too, so the line must also suit the `unclipped` bins.
    """
    if len(bins) < 3 or not len(unclipped):
        return None
    line = _fit(bins, 1)
    darkest, brightest = np.maximum(np.polyval(line, bins[[0, -1], 0]), 0)
    variance = float(np.polyval(line, centre))
    rises = variance > 0 and brightest > 1.25 * darkest
    clear = _misfit(bins, _fit(bins, 0)) > 3 + 1.5 * _misfit(bins, line)
    suits = _misfit(unclipped, line) < 1 + _misfit(unclipped, _fit(unclipped, 0))
    return (variance, float(line[0])) if rises and clear and suits else None


def _fit(bins: Array, degree: int) -> Array:
    """Fit a polynomial to the variances, so that a few textured bins do not count."""
    light, variance, error = bins.T
    design, weights = np.vander(light, degree + 1), 1 / (error * variance)
    for _ in range(20):
        line = np.linalg.lstsq(design * weights[:, None], variance * weights, rcond=None)[0]
        weights = 1 / (error * variance * np.sqrt(1 + _misses(bins, line)))
    return np.asarray(line)


def _misses(bins: Array, line: Array) -> Array:
    light, variance, error = bins.T
    return np.asarray(((np.polyval(line, light) / variance - 1) / (2 * error)) ** 2)


def _misfit(bins: Array, line: Array) -> float:
    return float(np.sum(np.log1p(_misses(bins, line))))
