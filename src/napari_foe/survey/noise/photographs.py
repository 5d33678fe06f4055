"""The noise of a colour photograph that a camera has demosaiced, smoothed and compressed.

The constants are fitted to simulated cameras, in ``benchmarks/noise.py``.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.physics.noise.spectrum import Spectrum
from napari_foe.survey.noise import scoring
from napari_foe.survey.noise.estimation import correlated
from napari_foe.survey.noise.evidence import Evidence
from napari_foe.survey.noise.levels import Levels, constant
from napari_foe.survey.noise.patches import RADIUS, SIDE, WIDE
from napari_foe.survey.noise.spectrum_fit import (
    FEWEST,
    Fit,
    FlatPatches,
    fit_white,
    flattest,
    in_patches,
)

#: A camera smooths flat areas most, so this large a share of the patches is measured.
_FLAT_SHARE = 0.4
#: Demosaicing and compression leave fine errors at edges, where flat patches do not show them. They
#: count as white noise with this share of the power that the noise has at coarse scales.
_FINE = 0.2
#: The factor on the σ of the flat patches, and the rate at which it rises with their unevenness.
BOOST = (0.85, 0.4)
#: A lower cutoff of the brightness's spectrum is the picture's doing.
_LEAST_CUTOFF = 0.22
#: Nine in ten simulated cameras leave the hue this share of the brightness's noise power, or more.
_LEAST_HUE = 0.11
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
    if white.misfit < 2 and white.variance > 0.6 * np.mean(flat.power[RADIUS > 7]):
        return None
    if hue_flat is not None and ratio * hue_flat.power.mean() > 0.7 * flat.power.mean():
        return None
    hue_fit, backing = None, 0.0
    if hue_flat is not None and (wide := _flat(hues, WIDE)) and (wide_light := _flat(lights, WIDE)):
        hue_fit, measured = _scored(hues, hue_flat)
        # Texture seldom has an even grain in its hue. A sensor has, and no less in its brightness.
        share = ratio * wide.power.mean() / wide_light.power.mean()
        backing = scoring.credibility(measured * [1, 1, 1, 0]) * min(share / _LEAST_HUE, 1)
    fit, measured = _scored(lights, flat)
    if not (score := max(scoring.credibility(measured), backing)):
        return None
    spectrum, peak = _brightness(flat, fit)
    peak *= score
    hue_spectrum, hue_peak = _USUAL_HUE, peak
    if hue_fit and (shape := hue_fit.spectrum):
        power = ratio * hue_fit.variance * _power(shape, 0)
        if power > peak / 4:
            hue_spectrum, hue_peak = shape, float(np.clip(power, peak, 2 * peak))
    return _with_fine_errors(spectrum, peak), _with_fine_errors(hue_spectrum, hue_peak)


def _scored(evidence: Evidence, flat: FlatPatches) -> tuple[Fit, Doubles]:
    """Return the fit to the `flat` patches, and the features that score it."""
    patches = evidence.patches()
    assert patches is not None
    return correlated(evidence, Levels(constant(1.0)), patches, flat, 1.0, _FLAT_SHARE / 2)


def _brightness(flat: FlatPatches, fit: Fit) -> tuple[Spectrum, float]:
    """Return the spectrum of the brightness's noise, and its power at coarse scales."""
    assert fit.spectrum is not None
    down, across = (max(each, _LEAST_CUTOFF) for each in (fit.spectrum.down, fit.spectrum.across))
    spectrum = replace(fit.spectrum, down=down, across=across)
    # The fit is surest at middle frequencies, where the picture is weak and the noise is not.
    middle = fit.variance * _power(fit.spectrum, 0.25)
    boost = BOOST[0] * math.exp(BOOST[1] * min(_unevenness(flat, fit.spectrum), 1))
    return spectrum, boost**2 * middle * _power(spectrum, 0) / _power(spectrum, 0.25)


def _unevenness(flat: FlatPatches, spectrum: Spectrum) -> float:
    """Return how much the logarithm of the flat patches' power scatters beyond what chance explains."""
    expected = in_patches(spectrum)
    band = expected >= min(0.1 * expected.max(), np.sort(expected)[-6])
    logs = np.log((flat.patches.power / flat.power)[:, band].mean(axis=1) + 1e-30)
    scatter = np.subtract(*np.percentile(logs, [90, 10])) / 2.563
    return math.sqrt(max(scatter**2 - 2.5 / np.count_nonzero(band), 0))


def _with_fine_errors(spectrum: Spectrum, peak: float) -> Component:
    spectrum = replace(spectrum, fine=max(spectrum.fine, _FINE))
    return Component(math.sqrt(peak / _power(spectrum, 0)), spectrum)


def _flat(evidence: Evidence, side: int) -> FlatPatches | None:
    patches = evidence.patches(side)
    if patches is not None:
        patches = patches.where(~patches.black & ~patches.white)
    if patches is None or len(patches.mean) < FEWEST:
        return None
    return flattest(patches, side, _FLAT_SHARE if side == SIDE else _FLAT_SHARE / 2)


def _power(spectrum: Spectrum, frequency: float) -> float:
    """Return the power where both axes have this `frequency`."""
    return float(spectrum.power(np.array([frequency]), np.array([frequency]))[0, 0])
