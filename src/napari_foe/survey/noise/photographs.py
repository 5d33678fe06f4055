"""The noise of a colour photograph that a camera has demosaiced, smoothed and compressed.

The constants are fitted to simulated cameras, in ``benchmarks/noise.py``.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_foe.physics.noise.spectrum import Spectrum
from napari_foe.survey.noise import checks
from napari_foe.survey.noise.evidence import Evidence
from napari_foe.survey.noise.patches import SIDE, WIDE
from napari_foe.survey.noise.spectrum_fit import (
    FEWEST,
    FlatPatches,
    fit_coloured,
    fit_white,
    flattest,
)

#: A camera smooths flat areas most, so a large share of the patches is measured. If texture spoils
#: that, the second share is.
_FLAT_SHARES = (0.4, 0.1)
#: Demosaicing and compression leave fine errors at edges, where flat patches do not show them. They
#: count as white noise with this share of the power that the noise has at coarse scales.
_FINE = 0.2
#: The factor on the σ of the flat patches, and the rate at which it rises with their unevenness.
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
    flat, hue_flat = _flat(lights, SIDE), _flat(hues, SIDE)
    if flat is None:
        return None
    white, ratio = fit_white(flat), (hues.scale / lights.scale) ** 2
    if white.misfit < 2 and white.variance > 0.6 * checks.finest(flat):
        return None
    if hue_flat is not None and ratio * hue_flat.power.mean() > 0.7 * flat.power.mean():
        return None
    if (light := _brightness(lights)) is None:
        return None
    spectrum, peak = light
    hue_spectrum, hue_peak = _USUAL_HUE, peak
    if hue_flat is not None and (wide := _flat(hues, WIDE)) is not None:
        fit = fit_coloured([hue_flat, wide])
        if fit.spectrum and (measured := ratio * fit.variance * _power(fit.spectrum, 0)) > peak / 4:
            hue_spectrum, hue_peak = fit.spectrum, float(np.clip(measured, peak, 2 * peak))
    return _with_fine_errors(spectrum, peak), _with_fine_errors(hue_spectrum, hue_peak)


def _brightness(lights: Evidence) -> tuple[Spectrum, float] | None:
    """Return the spectrum, and the power at coarse scales; None if they may be those of texture."""
    for share in _FLAT_SHARES:
        flat = _flat(lights, SIDE, share)
        assert flat is not None
        fit = fit_coloured([flat, *filter(None, [_flat(lights, WIDE, share)])])
        unevenness = checks.unevenness(flat, fit)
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


def _flat(evidence: Evidence, side: int, share: float = _FLAT_SHARES[0]) -> FlatPatches | None:
    patches = evidence.patches(side)
    if patches is not None:
        patches = patches.where(~patches.black & ~patches.white)
    if patches is None or len(patches.mean) < FEWEST:
        return None
    return flattest(patches, side, share if side == SIDE else share / 2)


def _power(spectrum: Spectrum, frequency: float) -> float:
    """Return the power where both axes have this `frequency`."""
    return float(spectrum.power(np.array([frequency]), np.array([frequency]))[0, 0])
