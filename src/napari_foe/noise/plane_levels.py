"""What a small sample of one plane says of it: how noisy it is, and how much it shows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.image import Window
from napari_foe.image.sampling import Cutout, Sampler, in_colour
from napari_foe.noise.model import Noise
from napari_foe.noise.reading.bounds import caution
from napari_foe.noise.reading.cells import cells_of
from napari_foe.noise.reading.fit import field_at
from napari_foe.noise.reading.reader import read
from napari_foe.noise.spectrum import SpectrumShape, Tabulated
from napari_foe.noise.surveyed import SurveyedNoise

#: A plane with this many times the contrast of any that were surveyed is unlike them.
UNLIKE = 3.0
#: If the surveyed planes are alike, others are too while the logarithm of their variance is so near.
_TOLERANCE = 0.1
#: The side of the patches whose means show the contrast.
_SIDE = 8


class Level(NamedTuple):
    """The noise of one plane, beside that of its stack."""

    light: float  #: in σ from the stack's level
    log_ratio: float  #: of the variances
    excess: float = 0.0  #: by how much that may be too high


class Reading(NamedTuple):
    """One plane's `contrast_of`, and the level of its noise relative to its channel's."""

    contrast: float
    level: Level | None


def probe(sampler: Sampler, plane: Window) -> list[Cutout]:
    """Return the pixels from which a `plane` is read."""
    return sampler.cutouts(plane, int(np.clip(sampler.area // 4, 160**2, 256**2)))


def reading_of(sampler: Sampler, plane: Window, noises: Sequence[SurveyedNoise]) -> Reading:
    """Return the reading of a `plane`. It has a level only if the `noises` were found in a stack."""
    cutouts = probe(sampler, plane)
    level = None
    if noises[0].typical:
        level = _typical_level(cutouts, noises) or _level(sampler, cutouts, noises)
    return Reading(contrast_of([cutout.pixels for cutout in cutouts]), level)


def contrast_of(parts: Sequence[Doubles]) -> float:
    """Return how far the means of small patches scatter, over the steps between pixels.

    White noise of any strength gives 1, and a blank plane 0. Only the first colour counts.
    """
    means, steps = [], []
    with np.errstate(all="ignore"):
        unit = max((np.fmax.reduce(np.abs(part), None) for part in parts), default=1.0)
        for part in parts:
            rows, columns = (side // _SIDE for side in part.shape[:2])
            pixels = part[: rows * _SIDE, : columns * _SIDE, 0] / unit
            means.append(pixels.reshape(rows, _SIDE, columns, _SIDE).mean(axis=(1, 3)).ravel())
            steps.append(np.diff(pixels[::2]).ravel())
        mean, step = (np.concatenate([[], *each]) for each in (means, steps))
        mean, step = mean[np.isfinite(mean)], step[np.isfinite(step)]
        if len(mean) < 8 or not step.any():
            return 0.0
        return float(_SIDE * np.sqrt(2 * mean.var() / np.mean(step**2)))


def with_typical_plane(
    sampler: Sampler, probes: Sequence[list[Cutout]], noises: Sequence[SurveyedNoise], uneven: bool
) -> list[SurveyedNoise]:
    """Return `noises` with what is typical of the planes with these `probes`, which may be `uneven`."""
    levels = [level for cutouts in probes if (level := _level(sampler, cutouts, noises))]
    middle = float(np.median([each.log_ratio for each in levels if not uneven] or [0]))
    contrast = max(contrast_of([cutout.pixels for cutout in cutouts]) for cutouts in probes)
    typical = round(middle, 3), 0.0 if uneven else _TOLERANCE, round(contrast, 2)
    return [replace(noise, typical=typical) for noise in noises]


def factor_of(
    level: Level | None, noises: Sequence[SurveyedNoise], others: Sequence[SurveyedNoise] = ()
) -> float:
    """Return the factor on σ in a plane with this `level`, for its channel's `noises` or for `others`.

    A level that chance or texture may explain gives 1, and one that is twice as far off counts fully.
    """
    if level is None:
        return 1.0
    middle, tolerance, _ = noises[0].typical
    log = level.log_ratio - middle
    if others:
        own, other = (each[_noisiest(noises)] for each in (noises, others))
        if not other.sigma:
            return 1.0
        light, tolerance = own.level + own.sigma * level.light, _TOLERANCE
        log += 2 * math.log(own.sigma_at(light) / other.sigma_at(light))
    if tolerance:
        log *= min(max(abs(log) / (tolerance + level.excess) - 1, 0), 1)
    if log > 0:  # where it cannot be told, less is removed
        log = max(log - caution(level.excess), 0)
    return math.exp(min(max(log / 2, -9), 9))


def _typical_level(cutouts: Sequence[Cutout], noises: Sequence[SurveyedNoise]) -> Level | None:
    """Return the level of a plane whose finest detail has just the typical power, which is quick."""
    noise, (middle, tolerance, _) = noises[0], noises[0].typical
    if noises[1:] or noise.shape or noise.field or not (noise.sigma and cutouts):
        return None
    pixels = cutouts[0].pixels[..., 0]
    with np.errstate(all="ignore"):
        finest = np.diff(np.diff(pixels, 2, 0), 2, 1) / noise.sigma
        expected = 36 * np.mean(noise.variance(pixels[::2, ::2])) / noise.sigma**2
        if not (
            finest.size > 2000 and abs(np.log(np.mean(finest**2) / expected) - middle) < tolerance
        ):
            return None
        return Level(float(pixels.mean() - noise.level) / noise.sigma, middle)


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

    def low(spectrum: SpectrumShape | None) -> float:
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
    own = Tabulated(reading.share("coloured") * outputs.spectrum)
    ratio = np.average(logs, weights=reading.weights) + 2 * math.log(unit) + low(own)
    return Level(float(np.median(light)), ratio - low(noise.shape), max(float(outputs.excess), 0))
