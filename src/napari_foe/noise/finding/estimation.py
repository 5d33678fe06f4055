"""Finding the noise of one channel from the evidence of a sample.

The variance is fitted to the brightness, the place and the plane, and the spectrum to the calmest
blocks. The outcome is then tested against the data. If a test fails, the answer is the little
white noise that is certain.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_foe.noise.finding import checks, colouring
from napari_foe.noise.finding.blocks import RADIUS, SIDE, WIDE, Blocks, Flags
from napari_foe.noise.finding.brightness import constant
from napari_foe.noise.finding.colouring import FEWEST, Calm
from napari_foe.noise.finding.compression import variance_before_jpeg
from napari_foe.noise.finding.defects import clipped_ends, rough_sigma, stripes_in, with_outliers
from napari_foe.noise.finding.evidence import Evidence
from napari_foe.noise.finding.readings import readings_of
from napari_foe.noise.finding.variation import Levels, fit_levels
from napari_foe.noise.maps import Floats, Map
from napari_foe.noise.model import Noise
from napari_foe.noise.spectrum import Spectrum, correlations

#: Counts with at most this many different values are coarse.
_FEW_TONES = 32


class Estimate(NamedTuple):
    """A noise, and whether the planes of the sample differ in it."""

    noise: Noise
    uneven_planes: bool = False


class _Finding(NamedTuple):
    levels: Levels
    spectrum: Spectrum | None = None
    unsure: bool = False
    compressed: bool = False


def estimate(evidence: Evidence | None) -> Estimate:
    """Return the noise that the patches have in common."""
    if evidence is None:
        return Estimate(Noise(0.0))
    blocks = evidence.blocks()
    if blocks is None:
        return Estimate(_from_steps(evidence))
    # A mask or a drawing has few tones too, and it takes many blocks to tell counts from it.
    small = len(blocks.mean) < 2 * FEWEST
    if evidence.tones <= 4 and (
        small or (not evidence.sparse and checks.mostly_flat(evidence.patches))
    ):
        return Estimate(Noise(0.0))
    blocks = _prefer(blocks, ~blocks.white)
    found = _Finding(_levels(evidence, blocks, None))
    if not small:
        found = _with_spectrum(evidence, blocks, found.levels)
    settled = found.unsure or found.compressed
    if not settled and (room := checks.between_peaks(evidence.patches, found.spectrum)):
        number, shaped, white = room
        claimed = found.levels.variance[blocks.plane == evidence.patches[number].plane]
        if claimed.size and shaped < 0.5 * np.percentile(claimed, 2):
            found = _Finding(_even(white, blocks))
    if evidence.sparse and evidence.tones <= _FEW_TONES and not found.levels.response.line[0]:
        return Estimate(Noise(0.0))  # dots that were drawn: counts scatter more where more arrive
    noise, uneven_planes = _in_image_units(evidence, blocks, found), found.levels.planes is not None
    if noise.sigma and not settled and evidence.raw[0].light is None:
        noise = with_outliers(evidence.raw, noise)
    # Planes or places that differ in their noise look like heavy tails.
    if uneven_planes or noise.field:
        noise = replace(noise, heavy_tails=False)
    elif not (settled or noise.gain or noise.curve or noise.stuck or evidence.tones <= _FEW_TONES):
        noise = replace(noise, clipped=clipped_ends(evidence.raw, noise.sigma))
    return Estimate(noise, uneven_planes)


def _from_steps(evidence: Evidence) -> Noise:
    """Return the noise of an image that holds no usable block, because it is tiny or full of holes."""
    if evidence.tones <= 2 or checks.mostly_flat(evidence.patches):
        return Noise(0.0)
    return Noise(evidence.scale * rough_sigma(evidence.patches), level=evidence.level)


def _prefer(blocks: Blocks, wanted: Flags) -> Blocks:
    """Return the `wanted` blocks if there are enough of them, or else all."""
    enough = np.count_nonzero(wanted) >= max(len(wanted) / 10, min(2 * FEWEST, len(wanted) / 2))
    return blocks.where(wanted) if enough and not wanted.all() else blocks


def _even(variance: float, blocks: Blocks) -> Levels:
    return Levels(constant(variance), None, None, np.full(len(blocks.mean), variance))


def _least(evidence: Evidence) -> float:
    """Return the least variance of coarse counts, which is theirs half way between two steps.

    Where the light lies on a step they hardly vary, and yet they tell it no better.
    """
    return evidence.step**2 / 4 if 4 < evidence.tones <= _FEW_TONES and not evidence.sparse else 0.0


def _levels(evidence: Evidence, blocks: Blocks, spectrum: Spectrum | None) -> Levels:
    clipped, least = blocks.black & (not evidence.sparse), _least(evidence)
    return fit_levels(blocks, readings_of(blocks, spectrum), evidence.plane, clipped, least)


def _calm(evidence: Evidence, blocks: Blocks, levels: Levels, side: int) -> Calm:
    """Return the blocks that are calmest beside what is sure so far: photon noise, and the planes."""
    if not evidence.sparse:
        blocks = _prefer(blocks, ~blocks.black & ~blocks.white)
    variance = _sure(levels, blocks)
    lit = variance > levels.response.line[0] ** 2 / 2
    return colouring.calmest(_prefer(blocks.over(variance), lit), side)


def _sure(levels: Levels, blocks: Blocks) -> Floats:
    planes = 1 if levels.planes is None else levels.planes.take(blocks.plane, mode="clip")
    return levels.response._replace(knots=None).at(blocks.mean) * planes


def _with_spectrum(evidence: Evidence, blocks: Blocks, levels: Levels) -> _Finding:
    """Return what the calmest blocks make of `levels`, which were fitted as if to white noise."""
    calm = _calm(evidence, blocks, levels, SIDE)
    unit = float(np.median(_sure(levels, calm.blocks)))

    def anchored(some: Levels, fit: colouring.Fit) -> _Finding:
        """Lower levels that texture has raised to those of a `fit`, which takes the picture out."""
        read = float(np.median(some.at(calm.blocks, evidence.plane)))
        return _Finding(some.times(min(1.08 * unit * fit.variance / read, 1)), fit.spectrum)

    fit = white = colouring.fit_white(calm)
    limit = checks.UNEVEN
    if white.misfit > 1.5:
        eight_bit = _FEW_TONES < evidence.tones <= 256
        if eight_bit and (before := variance_before_jpeg(evidence.patches, evidence.step)):
            # That is read at fine scales, and holds for all only if the middle ones agree.
            if unit * np.mean(calm.power[(RADIUS > 3) & (RADIUS < 5)]) < 2.5 * before:
                return _Finding(_even(before, blocks), compressed=True)
            limit = checks.UNEVEN_IF_PROCESSED
        calms, wide = [calm], evidence.blocks(WIDE)
        if wide is not None and len(wide.mean) >= FEWEST:
            calms.append(_calm(evidence, wide, levels, WIDE))
        fit = colouring.fit_coloured(calms)
    even = checks.unevenness(calm, fit) < limit
    if white.misfit > max(2.5, min(2 * fit.misfit, 6)):
        if even:
            spectrum, factor = colouring.with_ripples_covered(calm, fit)
            found = anchored(_levels(evidence, blocks, fit.spectrum), fit)
            return _Finding(found.levels.times(factor), spectrum)
        if unit * fit.variance < checks.FAINT**2:
            return _Finding(_even(unit * fit.variance, blocks), fit.spectrum)
    share = white.variance / checks.finest(calm)
    if not evidence.sparse and share < (0.6 if even else 0.75):
        certain = 0.5 * max(share, 0.1) * checks.finest(calm) * unit
        return _Finding(_even(certain, blocks), unsure=True)
    if (spectrum := colouring.fit_scan_lines(blocks.over(levels.variance))) is not None:
        return _Finding(_levels(evidence, blocks, spectrum), spectrum)
    # In photon noise the calmest blocks are those that few photons reached, which read too low.
    counted = evidence.sparse or (share > 0.9 and levels.response.line[0] > 0)
    return _Finding(levels) if counted or levels.field is not None else anchored(levels, white)


def mean_correlation(spectrum: Spectrum | None) -> float:
    """Return the one number for both axes that `Noise.correlation` holds."""
    return (
        0.0
        if spectrum is None
        else round(float(np.clip(np.mean(correlations(spectrum)), 0, 0.999)), 3)
    )


def _in_image_units(evidence: Evidence, blocks: Blocks, found: _Finding) -> Noise:
    scale, response = evidence.scale, found.levels.response
    if not found.unsure and np.median(found.levels.variance) > _least(evidence) / 3:
        response = response.at_least(_least(evidence))
    centre = float(np.mean(np.clip(blocks.mean, *np.percentile(blocks.mean, [1, 99]))))
    variance = float(response.at(np.array(centre)))
    if variance < 1e-24:
        return Noise(0.0)
    if response.knots is None and response.line[0]:
        centre = (variance - response.line[1]) / response.line[0]
    sigma = math.sqrt(variance)
    noise = Noise(
        scale * sigma,
        scale * float(response.line[0]),
        evidence.level + scale * centre,
        mean_correlation(found.spectrum),
        spectrum=found.spectrum,
        stuck=evidence.stuck,
        stripes=stripes_in(evidence.patches, sigma),
        unsure=found.unsure,
    )
    if (field := found.levels.field) is not None:
        noise = replace(noise, field=Map("field", np.maximum(np.sqrt(field).round(2), 0.01)))
    if response.knots is not None:
        curve = {evidence.level + scale * x: math.sqrt(v / variance) for x, v in response.knots}
        return replace(noise, curve=tuple(curve.items()) if len(curve) > 1 else ())
    return replace(noise, floor=scale * math.sqrt(response.floor)) if noise.gain else noise
