"""The noise level and the contrast of single planes of a stack, each from a small sample."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.image import Window
from napari_foe.image.sampling import Cutout, Sampler, in_colour
from napari_foe.noise.model import Noise
from napari_foe.noise.reading.bounds import caution, hazard, hazard_margin
from napari_foe.noise.reading.cells import cells_of
from napari_foe.noise.reading.fit import field_at
from napari_foe.noise.reading.reader import read
from napari_foe.noise.spectrum import SpectrumShape, Tabulated
from napari_foe.noise.surveyed import SurveyedNoise

#: A plane with this many times the highest surveyed contrast is unlike the surveyed ones.
UNLIKE = 3.0
#: If the surveyed planes have one noise level, smaller changes of the log variance are ignored.
_TOLERANCE = 0.1
#: The side of the patches whose means show the contrast.
_PATCH = 8


class Level(NamedTuple):
    """The noise of one plane, relative to that of its stack."""

    light: float  #: the intensity, in σ from the stack's level
    log_ratio: float  #: of the variances
    excess: float = 0.0  #: the reader's bound on how much that is overestimated
    margin: float = 0.0  #: what is taken off a `log_ratio` above 0, for caution


class Reading(NamedTuple):
    """One plane's `contrast_of`, and the level of its noise relative to its channel's."""

    contrast: float
    level: Level | None


def probe(sampler: Sampler, plane: Window) -> list[Cutout]:
    """Return the pixels from which a `plane` is read."""
    return sampler.cutouts(plane, int(np.clip(sampler.area // 4, 160**2, 256**2)))


def reading_of(sampler: Sampler, plane: Window, noises: Sequence[SurveyedNoise]) -> Reading:
    """Return the reading of a `plane`. It has a level only if the `noises` are of a stack."""
    cutouts = probe(sampler, plane)
    level = None
    if noises[0].typical:
        level = _typical_level(cutouts, noises) or _level(sampler, cutouts, noises)
    return Reading(contrast_of([cutout.pixels for cutout in cutouts]), level)


def contrast_of(parts: Sequence[Doubles]) -> float:
    """Return the standard deviation of patch means over the RMS of pixel differences.

    It is scaled so that white noise gives 1; a blank plane gives 0. Only the first colour counts.
    """
    means, steps = [], []
    with np.errstate(all="ignore"):
        unit = max((np.fmax.reduce(np.abs(part), None) for part in parts), default=1.0)
        for part in parts:
            rows, columns = (side // _PATCH for side in part.shape[:2])
            pixels = part[: rows * _PATCH, : columns * _PATCH, 0] / unit
            means.append(pixels.reshape(rows, _PATCH, columns, _PATCH).mean(axis=(1, 3)).ravel())
            steps.append(np.diff(pixels[::2]).ravel())
        mean, step = (np.concatenate([[], *each]) for each in (means, steps))
        mean, step = mean[np.isfinite(mean)], step[np.isfinite(step)]
        if len(mean) < 8 or not step.any():
            return 0.0
        return float(_PATCH * np.sqrt(2 * mean.var() / np.mean(step**2)))


def with_typical_plane(
    sampler: Sampler, probes: Sequence[list[Cutout]], noises: Sequence[SurveyedNoise], uneven: bool
) -> list[SurveyedNoise]:
    """Return `noises` with `typical` set from the `probes` of planes that may be `uneven`."""
    levels = [level for cutouts in probes if (level := _level(sampler, cutouts, noises))]
    typical_log = float(np.median([each.log_ratio for each in levels if not uneven] or [0]))
    contrast = max(contrast_of([cutout.pixels for cutout in cutouts]) for cutouts in probes)
    typical = round(typical_log, 3), 0.0 if uneven else _TOLERANCE, round(contrast, 2)
    return [replace(noise, typical=typical) for noise in noises]


def factor_of(
    level: Level | None, noises: Sequence[SurveyedNoise], others: Sequence[SurveyedNoise] = ()
) -> float:
    """Return the factor on σ in a plane of this `level`, relative to `noises` or to `others`.

    A firm threshold applies: 1 within what chance or texture explains, unshrunk from twice that.
    """
    if level is None:
        return 1.0
    typical_log, tolerance, _ = noises[0].typical
    log = level.log_ratio - typical_log
    if others:
        own, other = (each[_noisiest(noises)] for each in (noises, others))
        if not other.sigma:
            return 1.0
        light, tolerance = own.level + own.sigma * level.light, _TOLERANCE
        log += 2 * math.log(own.sigma_at(light) / other.sigma_at(light))
    if tolerance:
        log *= min(max(abs(log) / (tolerance + level.excess) - 1, 0), 1)
    if log > 0:  # when in doubt, underestimate the noise
        log = 0 if noises[0].unsure else max(log - level.margin, 0)
    return math.exp(min(max(log / 2, -9), 9))


def _typical_level(cutouts: Sequence[Cutout], noises: Sequence[SurveyedNoise]) -> Level | None:
    """Return the typical level if the plane's high-pass power matches it: a fast path."""
    noise, (typical_log, tolerance, _) = noises[0], noises[0].typical
    if noises[1:] or noise.shape or noise.field or not (noise.sigma and cutouts):
        return None
    pixels = cutouts[0].pixels[..., 0]
    with np.errstate(all="ignore"):
        finest = np.diff(np.diff(pixels, 2, 0), 2, 1) / noise.sigma
        expected = 36 * np.mean(noise.variance(pixels[::2, ::2])) / noise.sigma**2
        if not (
            finest.size > 2000
            and abs(np.log(np.mean(finest**2) / expected) - typical_log) < tolerance
        ):
            return None
        return Level(float(pixels.mean() - noise.level) / noise.sigma, typical_log)


def _noisiest(noises: Sequence[SurveyedNoise]) -> int:
    return int(np.argmax([noise.sigma for noise in noises]))


def _level(
    sampler: Sampler, cutouts: list[Cutout], noises: Sequence[SurveyedNoise]
) -> Level | None:
    if not noises[colour := _noisiest(noises)].sigma:
        return None
    return _level_in(in_colour(cutouts, colour), noises[colour], sampler.image.plane_shape)


def _level_in(cutouts: Sequence[Cutout], noise: Noise, shape: tuple[int, int]) -> Level | None:
    """Return the level of the plane that `cutouts` come from; None if it shows no noise.

    Powers are compared at a low frequency, where interpolation has not changed them.
    """

    def log_power(spectrum: SpectrumShape | None) -> float:
        return math.log(spectrum.power(*np.full((2, 1), 0.15)).item()) if spectrum else 0.0

    cells = cells_of(cutouts, shape)
    if cells is None or (reading := read(cells)).has("noiseless"):
        return None
    unit, outputs = cells.unit / noise.sigma, reading.outputs
    light = (cells.zero / noise.sigma - noise.level / noise.sigma) + unit * cells.light
    stabiliser = noise.stabiliser()
    logs = outputs.variance - np.log(stabiliser.variance(light) if stabiliser else 1)
    if noise.field is not None:
        logs -= 2 * np.log(field_at(noise.field.values, cells.place))
    own = Tabulated((coloured := reading.share("coloured")) * outputs.spectrum)
    ratio = np.average(logs, weights=reading.weights) + 2 * math.log(unit) + log_power(own)
    excess = max(float(outputs.excess), 0)
    margin = caution(excess)
    if coloured:  # a white floor is noise, even in a plane that shows nothing else
        margin += coloured * hazard_margin(hazard(reading, outputs.variance))
    return Level(float(np.median(light)), ratio - log_power(noise.shape), excess, margin)
