"""Finding the noise of one channel from the evidence of a sample.

The variance is fitted to the brightness, the place and the plane, and the spectrum to the flattest
patches. White noise is the plainest model. Each richer one counts as far as its score goes.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Doubles, Flags
from napari_foe.physics.noise.maps import Map
from napari_foe.physics.noise.spectrum import Spectrum, correlations
from napari_foe.survey.noise import scoring, spectrum_fit
from napari_foe.survey.noise.compression import variance_before_jpeg
from napari_foe.survey.noise.defects import clipped_ends, rough_sigma, stripes_in, with_outliers
from napari_foe.survey.noise.evidence import Evidence
from napari_foe.survey.noise.levels import Levels, constant, fit_levels
from napari_foe.survey.noise.patches import RADIUS, SIDE, WIDE, Patches
from napari_foe.survey.noise.spectrum_fit import FEWEST, Fit, FlatPatches, in_patches
from napari_foe.survey.noise.variances import levels_of, trust_in, variances_of
from napari_foe.survey.surveyed import SurveyedNoise

#: Counts with at most this many different values are coarse.
_FEW_GREY_LEVELS = 32


class Estimate(NamedTuple):
    """A noise, and whether the planes of the sample differ in it."""

    noise: SurveyedNoise
    uneven_planes: bool = False


class _Finding(NamedTuple):
    levels: Levels
    spectrum: Spectrum | None = None
    #: How much of the flattest patches' power is taken for noise, from 0 to 1.
    sureness: float = 1.0


def estimate(evidence: Evidence | None, textured: bool = False) -> Estimate:
    """Return the noise that the cutouts have in common. If `textured`, their grain is no noise."""
    if evidence is None:
        return Estimate(SurveyedNoise(0.0))
    if (patches := evidence.patches()) is None:  # the image is tiny, or full of holes
        sigma = evidence.scale * rough_sigma(evidence.cutouts) * (evidence.grey_levels > 2)
        return Estimate(SurveyedNoise(sigma, level=evidence.level))
    patches = _prefer(patches, ~patches.white)
    found = _Finding(_levels(evidence, patches, None))
    if len(patches.mean) >= 2 * FEWEST:
        found = _with_spectrum(evidence, patches, found.levels, textured)
    elif evidence.grey_levels <= 4:  # it takes many patches to tell counts from a drawing
        return Estimate(SurveyedNoise(0.0))
    coarse, response = evidence.grey_levels <= _FEW_GREY_LEVELS, found.levels.response
    if evidence.sparse and coarse and not response.line[0]:
        return Estimate(SurveyedNoise(0.0))  # drawn dots, as counts scatter more where more arrive
    noise, uneven = _in_image_units(evidence, patches, found), found.levels.planes is not None
    if noise.sigma and not noise.unsure and evidence.raw[0].light is None:
        noise = with_outliers(evidence.raw, noise)
        # Planes or places that differ in their noise look like heavy tails.
        if uneven or noise.field:
            noise = replace(noise, heavy_tails=False)
        elif not (noise.gain or noise.curve or noise.stuck or coarse):
            noise = replace(noise, clipped=clipped_ends(evidence.raw, noise.sigma))
    return Estimate(noise, uneven)


def _prefer(patches: Patches, wanted: Flags) -> Patches:
    """Return the `wanted` patches if there are enough of them, or else all."""
    enough = np.count_nonzero(wanted) >= max(len(wanted) / 10, min(2 * FEWEST, len(wanted) / 2))
    return patches.where(wanted) if enough and not wanted.all() else patches


def _least(evidence: Evidence) -> float:
    """Return the least variance of coarse counts, which is theirs half way between two steps.

    Where the light lies on a step they hardly vary, and yet they tell it no better.
    """
    coarse = 4 < evidence.grey_levels <= _FEW_GREY_LEVELS and not evidence.sparse
    return coarse * evidence.step**2 / 4


def _levels(evidence: Evidence, patches: Patches, spectrum: Spectrum | None) -> Levels:
    black = evidence.ends[0] if patches.black.any() and not evidence.sparse else -math.inf
    return fit_levels(
        patches, variances_of(patches, spectrum), evidence.plane, black, _least(evidence)
    )


def _sure(levels: Levels) -> Levels:
    """Return `levels` without a curve, which texture may have made."""
    return levels._replace(response=levels.response._replace(knots=None))


def _relative(evidence: Evidence, patches: Patches, levels: Levels) -> tuple[Patches, float]:
    """Return the patches that show the noise's spectrum, over their variance; and a typical one."""
    if not evidence.sparse:
        patches = _prefer(patches, ~patches.black & ~patches.white)
    sure = _sure(levels)
    patches = _prefer(patches, sure.at(patches, evidence.plane) > sure.response.line[0] ** 2 / 2)
    variance = sure.at(patches, evidence.plane)
    return patches.over(variance), float(np.median(variance))


def _with_spectrum(
    evidence: Evidence, patches: Patches, levels: Levels, textured: bool
) -> _Finding:
    """Return what the flattest patches make of `levels`, which were fitted as if to white noise."""
    relative, unit = _relative(evidence, patches, levels)
    flat = spectrum_fit.flattest(relative, SIDE)
    white, finest = spectrum_fit.fit_white(flat), float(np.mean(flat.power[RADIUS > 7]))
    share = 1.0 if evidence.sparse else min(max(white.variance / finest, 0.1), 1.0)
    # Where much of the finest power is the picture's, the rest may well be too. And a level that is
    # uneven, and still falls at the finest scales, may be that of a rough texture.
    overall = levels_of(variances_of(relative, None), np.zeros(len(relative.mean), int))
    falling = 1 - spectrum_fit.fit_white(flat, rough=True).variance / max(white.variance, 1e-300)
    rough = max(falling - 0.45, 0) * (1 - trust_in(2 * overall.texture)[0]) * (not evidence.sparse)
    sureness = float(np.interp(share - rough, (0.55, 0.8), (0, 1)))
    least = 0.5 * share * min(finest, 1) * (1 - rough) ** 2
    kept = least + sureness * (min(share / 0.9, 1) - least)
    found = _Finding(levels.times(kept), None, sureness)
    lines = spectrum_fit.fit_scan_lines(patches.over(levels.at(patches, evidence.plane)))
    # The less of the power white noise explains, the less it takes to prefer a spectrum.
    cost, score = 16 + 60 * share, 0.0
    if coloured := len(RADIUS) * white.misfit > cost:
        eight_bit = _FEW_GREY_LEVELS < evidence.grey_levels <= 256
        before = eight_bit and variance_before_jpeg(evidence.cutouts, evidence.step)
        # That is read at fine scales, and is noise as far as the coarse ones hold no more.
        sure = _sure(levels).at(flat.patches, evidence.plane)
        coarse = np.mean(flat.power[RADIUS < 3]) * np.mean(sure)
        if before and (even := min(4 - coarse / before, 1)) > 0:
            return _Finding(Levels(constant(even * before)), None, even)
    if coloured and not textured:
        bell, measured = correlated(evidence, levels, relative, flat, unit)
        # Scan lines show in all the patches, and need no more support from the flattest.
        gain = len(RADIUS) * (white.misfit - bell.misfit) + cost * bool(lines)
        score = scoring.support(gain, cost)
        if score and scoring.credibility(measured):
            levels = _levels(evidence, patches, bell.spectrum)
            # Texture raises the levels, and the fit takes it out.
            read = float(np.median(levels.at(flat.patches, evidence.plane) / sure))
            levels = levels.times(min(1.08 * bell.variance / read, 1))
            # What is faint in the flat patches need not be so at another brightness.
            overall_variance = float(np.mean(levels.at(patches, evidence.plane)))
            measured[-1] = min(measured[-1], scoring.faintness(overall_variance))
        if score := score * scoring.credibility(measured):
            spectrum, variance = spectrum_fit.blended(flat, bell, kept, score)
            found = _Finding(levels.times(variance / bell.variance), spectrum, max(sureness, score))
    if score < 1 and lines:
        found = _Finding(_levels(evidence, patches, lines).times(kept), lines, sureness)
    return _within_peaks(evidence, patches, found)


def correlated(
    evidence: Evidence,
    levels: Levels,
    relative: Patches,
    flat: FlatPatches,
    unit: float,
    share: float = 0.12,
) -> tuple[Fit, Doubles]:
    """Return the fit of correlated noise to the `flat` patches, and the features that score it.

    They are the flattest of `relative`, whose powers are over `levels` with this typical `unit`.
    """
    flats = [flat]
    if (wide := evidence.patches(WIDE)) is not None:
        flats.append(spectrum_fit.flattest(_relative(evidence, wide, levels)[0], WIDE, share))
    fit = spectrum_fit.fit_coloured(
        flats if wide is not None and len(wide.mean) >= FEWEST else [flat]
    )
    assert fit.spectrum is not None
    coarse = flats[-1].power / in_patches(fit.spectrum, flats[-1].side) / fit.variance
    expected = in_patches(fit.spectrum)
    return fit, scoring.features(relative, expected, fit.spectrum, coarse, unit * fit.variance)


def _within_peaks(evidence: Evidence, patches: Patches, found: _Finding) -> _Finding:
    """Return `found`, less what of it was a regular pattern."""
    if (room := scoring.room_between_peaks(evidence.cutouts, found.spectrum)) is None:
        return found
    claimed = found.levels.at(patches, evidence.plane)[patches.plane == room[0]]
    if not claimed.size or not (
        excess := scoring.support(np.percentile(claimed, 2), 1.6 * room[1] + 1e-300)
    ):
        return found
    white = scoring.room_between_peaks(evidence.cutouts, None)
    assert white is not None
    if excess == 1:
        return _Finding(Levels(constant(white[1])))
    return found._replace(
        levels=found.levels.times(1 + excess * (min(white[1] / np.median(claimed), 1) - 1))
    )


def mean_correlation(spectrum: Spectrum | None) -> float:
    """Return the one number for both axes that `Noise.correlation` holds."""
    mean = 0.0 if spectrum is None else float(np.mean(correlations(spectrum)))
    return round(min(max(mean, 0.0), 0.999), 3)


def _in_image_units(evidence: Evidence, patches: Patches, found: _Finding) -> SurveyedNoise:
    scale, response = evidence.scale, found.levels.response
    unsure = found.sureness < 0.5
    if not unsure and np.median(found.levels.at(patches, evidence.plane)) > _least(evidence) / 3:
        response = response.at_least(_least(evidence))
    centre = float(np.mean(np.clip(patches.mean, *np.percentile(patches.mean, [1, 99]))))
    variance = float(response.at(np.array(centre)))
    if variance < 1e-24:
        return SurveyedNoise(0.0)
    if response.knots is None and response.line[0]:
        centre = (variance - response.line[1]) / response.line[0]
    sigma = math.sqrt(variance)
    noise = SurveyedNoise(
        scale * sigma,
        scale * float(response.line[0]),
        evidence.level + scale * centre,
        mean_correlation(found.spectrum),
        spectrum=found.spectrum,
        stuck=evidence.stuck,
        stripes=stripes_in(evidence.cutouts, sigma),
        unsure=unsure,
    )
    if (field := found.levels.field) is not None:
        noise = replace(noise, field=Map("field", np.maximum(np.sqrt(field).round(2), 0.01)))
    if response.knots is not None:
        curve = {evidence.level + scale * x: math.sqrt(v / variance) for x, v in response.knots}
        return replace(noise, curve=tuple(curve.items()) if len(curve) > 1 else ())
    return replace(noise, floor=scale * math.sqrt(response.floor)) if noise.gain else noise
