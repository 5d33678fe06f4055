"""One `Noise` for a whole sample, fitted to the reader's estimates for its cells.

The variance is a product of three factors, of the intensity, the position and the plane, which are
backfitted. Each is weighted by the probability that the reader gives it, and so is the spectrum.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Doubles
from napari_foe.image.sampling import Cutout
from napari_foe.noise.maps import Map
from napari_foe.noise.model import Noise
from napari_foe.noise.reading.bounds import bounded
from napari_foe.noise.reading.cells import cells_of
from napari_foe.noise.reading.reader import NoiseReading, read
from napari_foe.noise.spectrum import mean_correlation
from napari_foe.noise.surveyed import SurveyedNoise

#: Gaussian noise counts as clipped if this fraction of the pixels lie at an end of the range.
_MIN_CLIPPED_FRACTION = 0.01
#: Between these changes of the log variance, a slope or a field is faded in.
_FADE_IN = 0.4, 0.6
#: The knots of a curve; the least side of a field's squares, and their most along an axis.
_CURVE_KNOTS, _SQUARE_SIDE, _MAX_SQUARES = 9, 20, 48


class Estimate(NamedTuple):
    """A noise, and whether the planes of the sample differ in it."""

    noise: SurveyedNoise
    uneven_planes: bool = False
    #: Whether a camera has mixed the colours, if this is the noise of their luminance.
    mixed: bool = False


def estimate(
    cutouts: Sequence[Cutout], shape: tuple[int, int], padded: Sequence[Cutout] = ()
) -> Estimate:
    """Return the noise that `cutouts` from planes of this `shape` have in common.

    `padded` are the same with their zero padding. What fills no cell within it is spots, not a field.
    """
    if (cells := cells_of(cutouts, shape)) is None:
        return Estimate(_of_few_pixels(padded or cutouts))
    if (reading := read(cells)).has("noiseless"):
        return Estimate(SurveyedNoise(0.0))
    outputs, weights = reading.outputs, reading.weights
    light = cells.light - reading.share("defects") * cells.specks
    logs, spectrum, unsure, is_shared = bounded(reading)
    by_place, by_plane, field = np.zeros(len(logs)), np.zeros(len(logs)), np.zeros(1)
    for _ in range(4):
        response = _response(light, logs - by_place - by_plane, weights, reading)
        residual = logs - np.log(response.variance(light))
        if share := reading.share("planes"):
            sums, totals = (np.bincount(cells.plane, weights * x) for x in (residual - by_place, 1))
            by_plane = share * sums[cells.plane] / totals[cells.plane]
            by_plane -= np.median(by_plane)
        if share := reading.share("field"):
            field = _field(residual - by_plane, reading, shape)
            field *= share * np.interp(4 * field.std(), _FADE_IN, (0, 1))
            by_place = field_at(field, cells.place)
        # Robust reweighting (Geman–McClure): texture passes for noise in a minority of the cells.
        squared_errors = (residual - by_place - by_plane) ** 2 * np.exp(-2 * outputs.error)
        weights = reading.weights / (1 + squared_errors / 5) ** 2
    if unsure:  # what rises above the quieter parts may be texture
        field = np.minimum(field, np.percentile(field, 25))
    if response.sigma < cells.step / 50 and not unsure:  # whole numbers cannot hold so little
        return Estimate(SurveyedNoise(0.0))
    # Coarsely quantised values hardly vary on a step, yet are uncertain by half of one.
    # One-bit counts are not quantised values.
    min_sigma = cells.step / 2 * (cells.ends.sum(axis=0).mean() < 1)
    if max(response.gain, response.sigma) < min_sigma and not unsure:
        response = Noise(min_sigma, level=response.level)
    pixels = np.concatenate([each.pixels.ravel() for each in cutouts])
    at_ends = np.mean(cells.ends * (outputs.usable > -2), axis=1) * (
        not (response.gain or response.curve)
    )
    lines = [name for name in ("rows", "columns") if reading.has(name)]
    noise = SurveyedNoise(
        cells.unit * response.sigma,
        cells.unit * response.gain,
        cells.zero + cells.unit * response.level,
        mean_correlation(spectrum),
        floor=cells.unit * response.floor,
        curve=tuple({cells.zero + cells.unit * x: factor for x, factor in response.curve}.items()),
        spectrum=spectrum,
        field=Map("field", np.exp(field / 2).round(2).clip(0.01)) if field.any() else None,
        clipped=(
            np.nanmin(pixels) if at_ends[0] > _MIN_CLIPPED_FRACTION else None,
            np.nanmax(pixels) if at_ends[1] > _MIN_CLIPPED_FRACTION else None,
        ),
        defects=reading.has("defects") and not unsure,  # against too low a σ, detail stands out
        stuck=_histogram_spikes(pixels) if reading.has("stuck") else (),
        heavy_tails=reading.has("heavy_tails"),
        shared=min(round(float(outputs.shared), 2), 0.99)
        if is_shared and outputs.shared > 0.1
        else 0,
        span=round(math.exp(outputs.span), 2) if is_shared and outputs.span > 0.1 else 1,
        stripes="both" if lines[1:] else next(iter(lines), None),  # type: ignore[arg-type]
        unsure=unsure,
    )
    return Estimate(noise, reading.has("planes"), reading.has("mixed"))


def _response(light: Doubles, logs: Doubles, weights: Doubles, reading: NoiseReading) -> Noise:
    """Fit a constant, a rising line or a curve to log variances as a function of the `light`."""
    variance = np.exp(logs)
    usable = np.sort(light[reading.outputs.usable >= min(reading.outputs.usable.max(), 0)])
    level = float(np.mean(usable.clip(*np.percentile(usable, (3, 97), method="nearest"))))
    constant = Noise(math.exp(np.average(logs, weights=weights) / 2), level=level)
    if not (share := reading.share("sloped")) or np.ptp(usable) < 1e-3:
        return constant
    # Weighted least squares of the relative errors.
    design = np.vander(light - level, 2) * (np.sqrt(weights) / variance)[:, None]
    line = np.linalg.lstsq(design, np.sqrt(weights), rcond=None)[0]
    change = abs(line[0]) * (np.ptp(usable) + 4 * constant.sigma) / constant.sigma**2
    share *= np.interp(change, _FADE_IN, (0, 1))
    slope, intercept = share * line + (1 - share) * np.array([0, constant.sigma**2])
    # The variance cannot vanish above the darkest parts, as a narrow range of means may suggest.
    span = max(level - reading.cells.dark - 1.3 * constant.sigma, 1e-9)
    slope = min(slope, max(intercept, 0) / span)
    darkest = float(usable[0] + np.mean(usable[: len(usable) // 50 + 2] - usable[0]))
    lowest = min(float(np.median(variance[light <= darkest])), float(intercept))
    # The law holds for pixels that are half a σ darker than the darkest cells.
    floor = max(intercept + slope * (darkest - max(lowest, 0) ** 0.5 / 2 - level), lowest / 2)
    rising = slope > 0 and intercept > 0
    fitted = Noise(intercept**0.5, slope, level, floor=floor**0.5) if rising else constant
    if not (bend := reading.share("bent") if rising else share * reading.share("bent")):
        return fitted
    shares = np.linspace(0, 1, _CURVE_KNOTS)
    knots = (np.quantile(usable, shares) + np.interp(shares, (0, 1), usable[[0, -1]])) / 2
    tents = np.array([np.interp(light, knots, row) for row in np.eye(_CURVE_KNOTS)])
    # A penalised linear spline corrects the line, of either slope. Cells with edges weigh less.
    weights = weights / (1 + reading.cells.power * (_CURVE_KNOTS / np.ptp(knots)) ** 2) ** 2
    values = np.maximum(intercept + slope * (knots - level), variance.min())
    penalty = np.diff(np.eye(_CURVE_KNOTS), 2, axis=0)
    normal = tents * weights @ tents.T + 30 * penalty.T @ penalty + 30 * np.eye(_CURVE_KNOTS)
    values *= np.exp(
        bend * np.linalg.solve(normal, tents @ (weights * (logs - np.log(values @ tents))))
    )
    if slope < 0:  # pixels get darker than any cell does
        knots, values = (
            np.r_[knots[0] - np.ptp(knots), knots],
            np.r_[values[0] - slope * np.ptp(knots), values],
        )
    sigma = math.sqrt(np.interp(level, knots, values))
    return Noise(
        sigma, fitted.gain, level, curve=tuple(zip(knots, np.sqrt(values) / sigma, strict=True))
    )


def _field(logs: Doubles, reading: NoiseReading, shape: tuple[int, int]) -> Doubles:
    """Return a map of `logs` around their median, by normalised convolution at two widths."""
    sides = np.clip(np.array(shape) // _SQUARE_SIDE, 1, _MAX_SQUARES)
    squares = np.minimum((reading.cells.place * sides).astype(int), sides - 1)
    sums = np.zeros((2, *sides))
    for total, values in zip(sums, (logs - np.median(logs), np.ones_like(logs)), strict=True):
        np.add.at(total, tuple(squares.T), reading.weights * values)
    near, far = (ndimage.gaussian_filter(sums, (0, width, width)) for width in (0.45, 3))
    return np.asarray((near[0] + 0.03 * far[0]) / (near[1] + 0.03 * far[1] + 1e-9))


def field_at(field: Doubles, places: Doubles) -> Doubles:
    """Return the values of a map of the `field` at the `places` of cells."""
    positions = places * field.shape - 0.5
    return np.asarray(ndimage.map_coordinates(field, positions.T, order=1, mode="nearest"))


def _histogram_spikes(pixels: Doubles) -> tuple[float, ...]:
    """Return the values that are common, and far more so than the adjacent values."""
    values, counts = np.unique(pixels[~np.isnan(pixels)], return_counts=True)
    beside = np.maximum(np.r_[0, counts[:-1]], np.r_[counts[1:], 0])
    return tuple(values[counts > 4 * beside + len(pixels) / 1000].tolist())


def _of_few_pixels(cutouts: Sequence[Cutout]) -> SurveyedNoise:
    """Return white noise from the MAD of second differences, where the pixels fill no cell."""
    lines = [
        x[~np.isnan(x)] / 4
        for each in cutouts
        for x in [max(each.pixels, each.pixels.T, key=len).T.ravel()]
    ]
    values = np.concatenate([[], *lines])
    differences = np.abs(np.diff(values, 2))
    if len(np.unique(values)) < 3 or len(differences) < 4:
        return SurveyedNoise(0.0)
    sigma = float(np.median(differences)) / (0.6745 * math.sqrt(6) / 4)
    return SurveyedNoise(sigma, level=4 * float(np.median(values)))
