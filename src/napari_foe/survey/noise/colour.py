"""The noise of red, green and blue: either each has its own, or a camera has mixed them."""

import math
from collections.abc import Sequence
from dataclasses import replace

from napari_foe._utils.hints import Doubles
from napari_foe.physics.noise.colour import OPPONENT
from napari_foe.survey.noise.defects import stripes_in
from napari_foe.survey.noise.estimation import Estimate, estimate, mean_correlation
from napari_foe.survey.noise.evidence import gather
from napari_foe.survey.noise.patches import Cutout
from napari_foe.survey.noise.photographs import developed_noise
from napari_foe.survey.surveyed import SurveyedNoise

#: Fine texture is mostly in the brightness too, and passes for a correlation up to this.
_LEAST_CORRELATION = 0.25


def estimate_colours(cutouts: Sequence[Cutout], plane: tuple[int, int]) -> list[Estimate]:
    """Return the noise of each colour of `cutouts`, whose pixels have a last axis of three."""

    def component(weights: Doubles) -> list[Cutout]:
        # Halved, the sums cannot overflow.
        return [cutout._replace(pixels=cutout.pixels @ (weights / 2)) for cutout in cutouts]

    def apart() -> list[Estimate]:
        colours = ([p._replace(pixels=p.pixels[..., c]) for p in cutouts] for c in range(3))
        return [estimate(gather(each, plane)) for each in colours]

    lights = gather(component(OPPONENT[0]), plane)
    if lights is None:
        return apart()
    hues = gather(component(OPPONENT[1]) + component(OPPONENT[2]), plane)
    if hues is not None and (developed := developed_noise(lights, hues)) is not None:
        (sigma, spectrum), (hue, hue_spectrum) = developed
        noise = replace(
            _of_colours(lights.scale * sigma, lights.level, _correlation(sigma, min(hue, sigma))),
            correlation=mean_correlation(spectrum),
            spectrum=spectrum,
            hue_spectrum=hue_spectrum,
            stripes=stripes_in(lights.cutouts, sigma),
        )
        return [Estimate(noise)] * 3
    light, uneven_planes = estimate(lights, textured=hues is not None)
    correlation = _correlation(light.sigma, estimate(hues).noise.sigma)
    if correlation < _LEAST_CORRELATION:
        return apart()
    noise = replace(
        _of_colours(light.sigma, light.level, correlation),
        **{
            name: getattr(light, name)
            for name in ("correlation", "spectrum", "field", "defects", "stripes", "unsure")
        },
    )
    return [Estimate(noise, uneven_planes)] * 3


def _of_colours(sigma: float, level: float, correlation: float) -> SurveyedNoise:
    """Return the noise of each colour, for the `sigma` and the `level` of half the brightness."""
    factor = 2 / math.sqrt(1 + 2 * correlation)
    return SurveyedNoise(
        factor * sigma, level=2 / math.sqrt(3) * level, colour_correlation=correlation
    )


def _correlation(light: float, hue: float) -> float:
    """Return the correlation between colours that gives brightness and hue these σ."""
    ratio = (hue / light) ** 2 if light else 1.0
    return min((1 - ratio) / (1 + 2 * ratio), 0.999)
