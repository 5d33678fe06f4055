"""What the planes of a stack tell beyond one of them: their own levels, and what they share."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.survey.noise.estimation import estimate
from napari_foe.survey.noise.evidence import gather
from napari_foe.survey.noise.levels import field_at
from napari_foe.survey.noise.patches import Cutout, patches_of
from napari_foe.survey.noise.variances import Level, levels_of, variances_of
from napari_foe.survey.surveyed import SurveyedNoise

#: Planes that share less of their variance than this are as good as independent.
_LEAST_SHARED = 0.15


def relative_level(
    cutouts: Sequence[Cutout], noise: SurveyedNoise, plane: tuple[int, int]
) -> Level | None:
    """Return the variance in `cutouts` as a multiple of what `noise` says; None if they are blank."""
    scaled = [cutout.in_units(noise.level, noise.sigma) for cutout in cutouts]
    patches = patches_of(scaled, (-math.inf, math.inf), sparse=noise.gain > noise.floor)
    if patches is None or len(patches.mean) < 20:
        return None
    stabiliser = noise.stabiliser()
    variance = (
        np.ones(len(patches.mean)) if stabiliser is None else stabiliser.variance(patches.mean)
    )
    if noise.field is not None:
        variance = variance * field_at(noise.field.values, patches, plane) ** 2
    level = levels_of(
        variances_of(patches.over(variance), noise.shape), np.zeros(len(variance), int)
    )
    return Level(*(each[0] for each in level))


def with_differences(
    noise: SurveyedNoise, pairs: Sequence[tuple[Cutout, Doubles]], plane: tuple[int, int]
) -> SurveyedNoise:
    """Return `noise` improved by `pairs` of a cutout and the same pixels of the next plane.

    A difference between planes holds none of a still picture, however fine its texture. But neither
    does it hold noise that the planes share, so a low reading counts only against a doubtful one.
    """
    with np.errstate(over="ignore"):
        differences = [
            p._replace(
                pixels=(p.pixels / 2 - other / 2) * math.sqrt(2), light=p.pixels / 2 + other / 2
            )
            for p, other in pairs
        ]
    own = relative_level([cutout for cutout, _ in pairs], noise, plane)
    if own is None:
        return noise
    between = relative_level(differences, noise, plane)
    ratio = 0.0 if between is None else float(between.variance / own.variance)
    if between is not None and (
        noise.unsure or (own.doubt > 0.12 and between.doubt < own.doubt / 2)
    ):
        other = estimate(gather(differences, plane)).noise
        if other.sigma and not other.unsure and (noise.unsure or ratio < 1):
            return replace(other, stuck=noise.stuck, defects=noise.defects, stripes=noise.stripes)
    shared = min(round(1 - ratio, 2), 0.99)
    return replace(noise, shared=shared) if shared > _LEAST_SHARED and not noise.unsure else noise
