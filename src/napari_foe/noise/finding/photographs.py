"""The noise of a colour photograph that a camera has demosaiced, smoothed and compressed.

The constants are fitted to simulated cameras, in ``benchmarks/noise.py``.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_foe.noise.finding import checks
from napari_foe.noise.finding.blocks import SIDE, WIDE
from napari_foe.noise.finding.colouring import FEWEST, Calm, calmest, fit_coloured, fit_white
from napari_foe.noise.finding.evidence import Evidence
from napari_foe.noise.spectrum import Spectrum

#: A camera smooths calm areas most, so a large share of the blocks is measured. If texture spoils
#: that, the second share is.
_CALM_SHARES = (0.4, 0.1)
#: Demosaicing and compression leave fine errors at edges, where calm blocks do not show them. They
#: count as white noise with this share of the power that the noise has at coarse scales.
_FINE = 0.2
#: The factor on the σ of the calm blocks, and the rate at which it rises with their unevenness.
BOOST = (0.85, 0.4)
#: A lower cutoff of the brightness's spectrum is the picture's doing.
_LEAST_CUTOFF = 0.22
#: The spectrum of the hue's noise, where compression has left too little of it to measure.
_USUAL_HUE = Spectrum(0.1, 0.1, 1.6)


class Component(NamedTuple):
    """The noise of the brightness or of the hue, in the units of the brightness's evidence."""

    sigma: float
    spectrum: Spectrum


def developed_noise(lights: Evidence, hues: Evidence) -> tuple[Component, Component] | None:
    """Return the noise of the brightness and of the hue, or None if this is no such photograph.

    Its noise is coarser than a pixel, and at fine scales it is mostly in the brightness.
    """
    calm, hue_calm = _calm(lights, SIDE), _calm(hues, SIDE)
    if calm is None:
        return None
    white, ratio = fit_white(calm), (hues.scale / lights.scale) ** 2
    if white.misfit < 2 and white.variance > 0.6 * checks.finest(calm):
        return None
    if hue_calm is not None and ratio * hue_calm.power.mean() > 0.7 * calm.power.mean():
        return None
    if (light := _brightness(lights)) is None:
        return None
    spectrum, peak = light
    hue_spectrum, hue_peak = _USUAL_HUE, peak
    if hue_calm is not None and (wide := _calm(hues, WIDE)) is not None:
        fit = fit_coloured([hue_calm, wide])
        if fit.spectrum and (measured := ratio * fit.variance * _power(fit.spectrum, 0)) > peak / 4:
            hue_spectrum, hue_peak = fit.spectrum, float(np.clip(measured, peak, 2 * peak))
    return _with_fine_errors(spectrum, peak), _with_fine_errors(hue_spectrum, hue_peak)


def _brightness(lights: Evidence) -> tuple[Spectrum, float] | None:
    """Return the spectrum, and the power at coarse scales; None if they may be those of texture."""
    for share in _CALM_SHARES:
        calm = _calm(lights, SIDE, share)
        assert calm is not None
        fit = fit_coloured([calm, *filter(None, [_calm(lights, WIDE, share)])])
        unevenness = checks.unevenness(calm, fit)
        assert fit.spectrum is not None
        cutoffs = fit.spectrum.down, fit.spectrum.across
        like_noise = unevenness < checks.UNEVEN_IF_PROCESSED and min(cutoffs) > 0.85 * _LEAST_CUTOFF
        if fit.variance < 2 * checks.FAINT**2 or like_noise:
            down, across = (max(each, _LEAST_CUTOFF) for each in cutoffs)
            spectrum = replace(fit.spectrum, down=down, across=across)
            # The fit is surest at middle frequencies, where the picture is weak and the noise is not.
            middle = fit.variance * _power(fit.spectrum, 0.25)
            boost = BOOST[0] * math.exp(BOOST[1] * min(unevenness, 1))
            return spectrum, boost**2 * middle * _power(spectrum, 0) / _power(spectrum, 0.25)
    return None


def _with_fine_errors(spectrum: Spectrum, peak: float) -> Component:
    spectrum = replace(spectrum, fine=max(spectrum.fine, _FINE))
    return Component(math.sqrt(peak / _power(spectrum, 0)), spectrum)


def _calm(evidence: Evidence, side: int, share: float = _CALM_SHARES[0]) -> Calm | None:
    blocks = evidence.blocks(side)
    if blocks is not None:
        blocks = blocks.where(~blocks.black & ~blocks.white)
    if blocks is None or len(blocks.mean) < FEWEST:
        return None
    return calmest(blocks, side, share if side == SIDE else share / 2)


def _power(spectrum: Spectrum, frequency: float) -> float:
    """Return the power where both axes have this `frequency`."""
    return float(spectrum.power(np.array([frequency]), np.array([frequency]))[0, 0])
