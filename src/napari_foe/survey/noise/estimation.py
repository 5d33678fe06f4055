"""Finding the noise of one channel from the evidence of a sample.

The variance is fitted to the brightness, the place and the plane, and the spectrum to the flattest
patches. The outcome is then tested against the data. If a test fails, the answer is the little
white noise that is certain.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Doubles, Flags
from napari_foe.physics.noise.maps import Map
from napari_foe.physics.noise.spectrum import Spectrum, correlations
from napari_foe.survey.noise import checks, spectrum_fit
from napari_foe.survey.noise.brightness import constant
from napari_foe.survey.noise.compression import variance_before_jpeg
from napari_foe.survey.noise.defects import clipped_ends, rough_sigma, stripes_in, with_outliers
from napari_foe.survey.noise.evidence import Evidence
from napari_foe.survey.noise.patches import RADIUS, SIDE, WIDE, Patches
from napari_foe.survey.noise.spectrum_fit import FEWEST, FlatPatches
from napari_foe.survey.noise.variances import readings_of
from napari_foe.survey.noise.variation import Levels, fit_levels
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
    unsure: bool = False
    compressed: bool = False


def estimate(evidence: Evidence | None) -> Estimate:
    """Return the noise that the cutouts have in common."""
    if evidence is None:
        return Estimate(SurveyedNoise(0.0))
    patches = evidence.patches()
    if patches is None:
        return Estimate(_from_steps(evidence))
    # A mask or a drawing has few grey_levels too, and it takes many patches to tell counts from it.
    small = len(patches.mean) < 2 * FEWEST
    if evidence.grey_levels <= 4 and (
        small or (not evidence.sparse and checks.mostly_flat(evidence.cutouts))
    ):
        return Estimate(SurveyedNoise(0.0))
    patches = _prefer(patches, ~patches.white)
    found = _Finding(_levels(evidence, patches, None))
    if not small:
        found = _with_spectrum(evidence, patches, found.levels)
    settled = found.unsure or found.compressed
    if not settled and (room := checks.between_peaks(evidence.cutouts, found.spectrum)):
        number, shaped, white = room
        claimed = found.levels.variance[patches.plane == evidence.cutouts[number].plane]
        if claimed.size and shaped < 0.5 * np.percentile(claimed, 2):
            found = _Finding(_even(white, patches))
    if (
        evidence.sparse
        and evidence.grey_levels <= _FEW_GREY_LEVELS
        and not found.levels.response.line[0]
    ):
        return Estimate(
            SurveyedNoise(0.0)
        )  # dots that were drawn: counts scatter more where more arrive
    noise, uneven_planes = (
        _in_image_units(evidence, patches, found),
        found.levels.planes is not None,
    )
    if noise.sigma and not settled and evidence.raw[0].light is None:
        noise = with_outliers(evidence.raw, noise)
    # Planes or places that differ in their noise look like heavy tails.
    if uneven_planes or noise.field:
        noise = replace(noise, heavy_tails=False)
    elif not (
        settled
        or noise.gain
        or noise.curve
        or noise.stuck
        or evidence.grey_levels <= _FEW_GREY_LEVELS
    ):
        noise = replace(noise, clipped=clipped_ends(evidence.raw, noise.sigma))
    return Estimate(noise, uneven_planes)


def _from_steps(evidence: Evidence) -> SurveyedNoise:
    """Return the noise of an image that holds no usable patch, because it is tiny or full of holes."""
    if evidence.grey_levels <= 2 or checks.mostly_flat(evidence.cutouts):
        return SurveyedNoise(0.0)
    return SurveyedNoise(evidence.scale * rough_sigma(evidence.cutouts), level=evidence.level)


def _prefer(patches: Patches, wanted: Flags) -> Patches:
    """Return the `wanted` patches if there are enough of them, or else all."""
    enough = np.count_nonzero(wanted) >= max(len(wanted) / 10, min(2 * FEWEST, len(wanted) / 2))
    return patches.where(wanted) if enough and not wanted.all() else patches


def _even(variance: float, patches: Patches) -> Levels:
    return Levels(constant(variance), None, None, np.full(len(patches.mean), variance))


def _least(evidence: Evidence) -> float:
    """Return the least variance of coarse counts, which is theirs half way between two steps.

    Where the light lies on a step they hardly vary, and yet they tell it no better.
    """
    return (
        evidence.step**2 / 4
        if 4 < evidence.grey_levels <= _FEW_GREY_LEVELS and not evidence.sparse
        else 0.0
    )


def _levels(evidence: Evidence, patches: Patches, spectrum: Spectrum | None) -> Levels:
    clipped, least = patches.black & (not evidence.sparse), _least(evidence)
    return fit_levels(patches, readings_of(patches, spectrum), evidence.plane, clipped, least)


def _flat(evidence: Evidence, patches: Patches, levels: Levels, side: int) -> FlatPatches:
    """Return the patches that are flattest beside what is sure so far: photon noise, and the planes."""
    if not evidence.sparse:
        patches = _prefer(patches, ~patches.black & ~patches.white)
    variance = _sure(levels, patches)
    lit = variance > levels.response.line[0] ** 2 / 2
    return spectrum_fit.flattest(_prefer(patches.over(variance), lit), side)


def _sure(levels: Levels, patches: Patches) -> Doubles:
    planes = 1 if levels.planes is None else levels.planes.take(patches.plane, mode="clip")
    return levels.response._replace(knots=None).at(patches.mean) * planes


def _with_spectrum(evidence: Evidence, patches: Patches, levels: Levels) -> _Finding:
    """Return what the flattest patches make of `levels`, which were fitted as if to white noise."""
    flat = _flat(evidence, patches, levels, SIDE)
    unit = float(np.median(_sure(levels, flat.patches)))

    def anchored(some: Levels, fit: spectrum_fit.Fit) -> _Finding:
        """Lower levels that texture has raised to those of a `fit`, which takes the picture out."""
        read = float(np.median(some.at(flat.patches, evidence.plane)))
        return _Finding(some.times(min(1.08 * unit * fit.variance / read, 1)), fit.spectrum)

    fit = white = spectrum_fit.fit_white(flat)
    limit = checks.UNEVEN
    if white.misfit > 1.5:
        eight_bit = _FEW_GREY_LEVELS < evidence.grey_levels <= 256
        if eight_bit and (before := variance_before_jpeg(evidence.cutouts, evidence.step)):
            # That is read at fine scales, and holds for all only if the middle ones agree.
            if unit * np.mean(flat.power[(RADIUS > 3) & (RADIUS < 5)]) < 2.5 * before:
                return _Finding(_even(before, patches), compressed=True)
            limit = checks.UNEVEN_IF_PROCESSED
        flats, wide = [flat], evidence.patches(WIDE)
        if wide is not None and len(wide.mean) >= FEWEST:
            flats.append(_flat(evidence, wide, levels, WIDE))
        fit = spectrum_fit.fit_coloured(flats)
    even = checks.unevenness(flat, fit) < limit
    if white.misfit > max(2.5, min(2 * fit.misfit, 6)):
        if even:
            spectrum, factor = spectrum_fit.with_ripples_covered(flat, fit)
            found = anchored(_levels(evidence, patches, fit.spectrum), fit)
            return _Finding(found.levels.times(factor), spectrum)
        if unit * fit.variance < checks.FAINT**2:
            return _Finding(_even(unit * fit.variance, patches), fit.spectrum)
    share = white.variance / checks.finest(flat)
    if not evidence.sparse and share < (0.6 if even else 0.75):
        certain = 0.5 * max(share, 0.1) * checks.finest(flat) * unit
        return _Finding(_even(certain, patches), unsure=True)
    if (spectrum := spectrum_fit.fit_scan_lines(patches.over(levels.variance))) is not None:
        return _Finding(_levels(evidence, patches, spectrum), spectrum)
    # In photon noise the flattest patches are those that few photons reached, which read too low.
    counted = evidence.sparse or (share > 0.9 and levels.response.line[0] > 0)
    return _Finding(levels) if counted or levels.field is not None else anchored(levels, white)


def mean_correlation(spectrum: Spectrum | None) -> float:
    """Return the one number for both axes that `Noise.correlation` holds."""
    return (
        0.0
        if spectrum is None
        else round(float(np.clip(np.mean(correlations(spectrum)), 0, 0.999)), 3)
    )


def _in_image_units(evidence: Evidence, patches: Patches, found: _Finding) -> SurveyedNoise:
    scale, response = evidence.scale, found.levels.response
    if not found.unsure and np.median(found.levels.variance) > _least(evidence) / 3:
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
        unsure=found.unsure,
    )
    if (field := found.levels.field) is not None:
        noise = replace(noise, field=Map("field", np.maximum(np.sqrt(field).round(2), 0.01)))
    if response.knots is not None:
        curve = {evidence.level + scale * x: math.sqrt(v / variance) for x, v in response.knots}
        return replace(noise, curve=tuple(curve.items()) if len(curve) > 1 else ())
    return replace(noise, floor=scale * math.sqrt(response.floor)) if noise.gain else noise
