"""The noise of red, green and blue: either each has its own, or a camera has mixed them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_foe.image.sampling import Cutout, in_colour
from napari_foe.noise.colour import OPPONENT
from napari_foe.noise.reading.cells import COMPANIONS
from napari_foe.noise.reading.fit import Estimate, estimate
from napari_foe.noise.spectrum import KNOTS, Tabulated, mean_correlation
from napari_foe.noise.surveyed import SurveyedNoise

#: Demosaicing and compression leave fine errors at edges, which whitening must not amplify. So each
#: frequency is taken to have at least this fraction of the noise's peak power.
_SPECTRAL_FLOOR = 0.2


def components(cutouts: Sequence[Cutout]) -> tuple[list[Cutout], list[Cutout]]:
    """Return cutouts of half the luminance and half the chrominances, as mutual companions."""
    lights, hues = [], []
    for cutout in cutouts:
        # Halved, the sums cannot overflow.
        light, *both = (cutout.pixels @ (weights / 2) for weights in OPPONENT)
        beside = dict(zip(COMPANIONS[-3:-1], both, strict=True))
        lights.append(cutout._replace(pixels=light, companions=beside))
        hues += [cutout._replace(pixels=hue, companions={COMPANIONS[-1]: light}) for hue in both]
    return lights, hues


def estimate_colours(cutouts: Sequence[Cutout], shape: tuple[int, int]) -> list[Estimate]:
    """Return the noise of each colour of `cutouts`, whose pixels have a last axis of three."""
    lights, hues = components(cutouts)
    if not (light := estimate(lights, shape)).mixed:
        return [estimate(in_colour(cutouts, colour), shape) for colour in range(3)]
    parts = (_with_spectral_floor(each.noise) for each in (light, estimate(hues, shape)))
    return [light._replace(noise=of_colours(*parts))] * 3


def _with_spectral_floor(noise: SurveyedNoise) -> SurveyedNoise:
    if noise.shape is None:
        return noise
    power = noise.shape.power(*[np.array(KNOTS)] * 2)
    spectrum = Tabulated(np.log(raised := power + _SPECTRAL_FLOOR * (power.max() - power)).round(2))
    sigma = noise.sigma * math.sqrt(raised[0, 0] / spectrum.power(*np.zeros((2, 1))).item())
    return replace(noise, sigma=sigma, spectrum=spectrum, correlation=mean_correlation(spectrum))


def of_colours(light: SurveyedNoise, hue: SurveyedNoise) -> SurveyedNoise:
    """Return the noise of each of R, G and B, given that of the `components`."""
    ratio = min(hue.sigma / light.sigma, 1) ** 2 if light.sigma else 1.0
    correlation = min((1 - ratio) / (1 + 2 * ratio), 0.999)
    white = Tabulated(np.zeros((len(KNOTS), len(KNOTS)))) if light.spectrum else None
    return replace(
        light,
        sigma=2 * light.sigma / math.sqrt(1 + 2 * correlation),
        level=2 / math.sqrt(3) * light.level,
        colour_correlation=correlation,
        hue_spectrum=hue.spectrum or white,
        **{"gain": 0, "floor": 0, "curve": (), "clipped": (None, None), "stuck": ()},  # type: ignore[arg-type]
    )
