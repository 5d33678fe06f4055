"""The noise of red, green and blue: either each has its own, or a camera has mixed them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_foe.noise.colour import OPPONENT
from napari_foe.noise.finding import checks
from napari_foe.noise.finding.blocks import SIDE, WIDE, Patch
from napari_foe.noise.finding.colouring import FEWEST, Calm, calmest, fit_coloured, fit_white
from napari_foe.noise.finding.defects import stripes_in
from napari_foe.noise.finding.estimation import Estimate, estimate, mean_correlation
from napari_foe.noise.finding.evidence import Evidence, gather
from napari_foe.noise.maps import Floats
from napari_foe.noise.model import Noise
from napari_foe.noise.spectrum import FREQUENCIES, Spectrum

#: Fine texture is mostly in the brightness too, and passes for a correlation up to this.
_LEAST_CORRELATION = 0.25
#: A camera smooths calm areas most, so this large a share of a photograph's blocks is measured.
_CALM_SHARE = 0.4
#: Demosaicing and compression leave fine errors at edges, where calm blocks do not show them. They
#: count as white noise with this share of the power that the noise has at coarse scales.
FINE = 0.2
#: The factor on the σ of the calm blocks, and its exponential rise with their unevenness.
BOOST = (1.0, 1.0)
#: The spectrum of the hue's noise, where compression has left too little of it to measure.
_USUAL_HUE = Spectrum(0.1, 0.1, 1.6)


def estimate_colours(patches: Sequence[Patch], plane: tuple[int, int]) -> list[Estimate]:
    """Return the noise of each colour of `patches`, whose pixels have a last axis of three."""

    def component(weights: Floats) -> list[Patch]:
        # Halved, the sums cannot overflow.
        return [patch._replace(pixels=patch.pixels @ (weights / 2)) for patch in patches]

    def apart() -> list[Estimate]:
        colours = ([p._replace(pixels=p.pixels[..., c]) for p in patches] for c in range(3))
        return [estimate(gather(each, plane)) for each in colours]

    lights = gather(component(OPPONENT[0]), plane)
    if lights is None:
        return apart()
    hues = gather(component(OPPONENT[1]) + component(OPPONENT[2]), plane)
    if hues is not None and (developed := _developed(lights, hues)) is not None:
        return [Estimate(developed)] * 3
    light, uneven_planes = estimate(lights)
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


def _of_colours(sigma: float, level: float, correlation: float) -> Noise:
    """Return the noise of each colour, for the `sigma` and the `level` of half the brightness."""
    factor = 2 / math.sqrt(1 + 2 * correlation)
    return Noise(factor * sigma, level=2 / math.sqrt(3) * level, colour_correlation=correlation)


def _correlation(light: float, hue: float) -> float:
    """Return the correlation between colours that gives brightness and hue these σ."""
    ratio = (hue / light) ** 2 if light else 1.0
    return min((1 - ratio) / (1 + 2 * ratio), 0.999)


def _developed(lights: Evidence, hues: Evidence) -> Noise | None:
    """Return the noise of a photograph that a camera has processed, or None if this is none.

    Its noise is coarser than a pixel, and at the finest scales it is nearly all in the brightness.
    """
    calm = _calm(lights, SIDE)
    if calm is None or fit_white(calm).misfit < 2:
        return None
    hue_calm = _calm(hues, SIDE)
    ratio = hues.scale / lights.scale
    if hue_calm is not None and ratio * math.sqrt(hue_calm.power.mean() / calm.power.mean()) > 0.7:
        return None
    fit = fit_coloured([each for each in (calm, _calm(lights, WIDE)) if each is not None])
    unevenness = checks.unevenness(calm, fit)
    if fit.spectrum is None or (unevenness > checks.UNEVEN and fit.variance > 2 * checks.FAINT**2):
        return None
    peak = (
        fit.variance
        * _peak(fit.spectrum)
        * (BOOST[0] * math.exp(BOOST[1] * min(unevenness, 1))) ** 2
    )
    hue_spectrum, hue_peak = _USUAL_HUE, peak
    if hue_calm is not None and (wide := _calm(hues, WIDE)) is not None:
        hue_fit = fit_coloured([hue_calm, wide])
        measured = ratio**2 * hue_fit.variance * _peak(hue_fit.spectrum or _USUAL_HUE)
        if hue_fit.spectrum is not None and measured > peak / 4:
            hue_spectrum, hue_peak = hue_fit.spectrum, float(np.clip(measured, peak, 4 * peak))
    spectrum, hue_spectrum = (
        replace(each, fine=max(each.fine, FINE)) for each in (fit.spectrum, hue_spectrum)
    )
    sigma, hue = math.sqrt(peak / _peak(spectrum)), math.sqrt(hue_peak / _peak(hue_spectrum))
    return replace(
        _of_colours(lights.scale * sigma, lights.level, _correlation(sigma, min(hue, sigma))),
        correlation=mean_correlation(spectrum),
        spectrum=spectrum,
        hue_spectrum=hue_spectrum,
        stripes=stripes_in(lights.patches, sigma),
    )


def _calm(evidence: Evidence, side: int) -> Calm | None:
    blocks = evidence.blocks(side)
    if blocks is not None:
        blocks = blocks.where(~blocks.black & ~blocks.white)
    if blocks is None or len(blocks.mean) < FEWEST:
        return None
    return calmest(blocks, side, _CALM_SHARE if side == SIDE else _CALM_SHARE / 2)


def _peak(spectrum: Spectrum) -> float:
    return float(spectrum.power(FREQUENCIES[:1], FREQUENCIES[:1])[0, 0])
