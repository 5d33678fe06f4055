"""Finding the noise of one channel, from a sample of it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_foe.image import Image, Window, shape_of
from napari_foe.image.windows import with_span
from napari_foe.physics.noise.maps import Map
from napari_foe.survey.noise.colour import estimate_colours
from napari_foe.survey.noise.estimation import Estimate, estimate
from napari_foe.survey.noise.evidence import gather
from napari_foe.survey.noise.patches import Cutout
from napari_foe.survey.noise.stack import with_differences
from napari_foe.survey.readings import factor_of, probe, reading_of, with_typical_plane
from napari_foe.survey.sampling import MOST_PLANES, Sampler, in_colour
from napari_foe.survey.surveyed import SurveyedNoise

#: The sample takes this many planes, and then the neighbour of one for each axis of the stack.
_PLANES, _PIXELS = 4, 270_000
#: If the noise changes over the field, this many pixels are read to map it.
_PIXELS_FOR_A_MAP = 4_200_000
#: The most planes whose level is reported: of a lazy image, and of one in memory.
_REPORTED = 64, 4096


def find_noise(sampler: Sampler) -> list[SurveyedNoise]:
    """Return the noise of one channel, or of the three colours."""
    image, sides = sampler.image, shape_of(sampler.region)
    count = min(sampler.plane_count, max(_PLANES, min(16_000 // sampler.area, MOST_PLANES)))
    stacked = any(image.shape[axis] > 1 for axis in image.series_axes)
    sample, probes = [], []
    for plane, cutouts in sampler.sample(count, _PIXELS):
        sample.append((plane, cutouts))
        probes.append(probe(sampler, plane) if stacked else [])
    found = _estimate(image, sample)
    if any(each.noise.field for each in found) and sampler.area * len(sample) > _PIXELS:
        found = _estimate(image, sample := list(sampler.sample(count, _PIXELS_FOR_A_MAP)))
    noises, uneven = [each.noise for each in found], any(each.uneven_planes for each in found)
    if noises[0].sigma and not (image.rgb or uneven):
        for axis in (axis for axis in image.stack_axes if sides[axis] > 1):
            better = _with_next_plane(sampler, noises[0], *sample[0], axis)
            noises = [better] if better.shared >= noises[0].shared else noises
    return with_typical_plane(sampler, probes or [[]], noises, uneven) if stacked else noises


def find_noises(image: Image, region: Window) -> tuple[SurveyedNoise, ...]:
    """Return each channel's noise, from the planes that `region` touches. Others get none."""
    noises = [SurveyedNoise(0.0)] * image.channels
    for own in image.by_channel(region).values():
        noises[image.channels_in(own)] = find_noise(Sampler.of(image, own))
    return tuple(noises)


def with_levels_reported(
    image: Image, noises: Sequence[SurveyedNoise]
) -> tuple[SurveyedNoise, ...]:
    """Return the `noises` of a whole image with the levels of its planes, or of some, if they differ."""
    counts, reported = [image.shape[axis] for axis in image.series_axes], list(noises)
    while math.prod(counts) > _REPORTED[isinstance(image.data, np.ndarray)]:
        counts[int(np.argmax(counts))] = max(counts) * 3 // 4
    for plane in image.by_channel(image.region()).values():
        sampler, colours = Sampler.of(image, plane), image.channels_in(plane)
        own, factors = noises[colours], np.ones((*counts, 1, 1))
        for place in np.ndindex(*counts) if own[0].typical else ():
            for axis, index, count in zip(image.series_axes, place, counts, strict=True):
                plane = with_span(
                    plane, axis, at := int((index + 0.5) * image.shape[axis] / count), at + 1
                )
            factors[place] = float(f"{factor_of(reading_of(sampler, plane, own).level, own):.3g}")
        if (factors != 1).any():
            reported[colours] = [replace(noise, planes=Map("planes", factors)) for noise in own]
    return tuple(reported)


def _estimate(image: Image, sample: list[tuple[Window, list[Cutout]]]) -> list[Estimate]:
    if not (cutouts := [cutout for _, some in sample for cutout in some]):
        return [Estimate(SurveyedNoise(0.0))] * (3 if image.rgb else 1)
    if image.rgb:
        return estimate_colours(cutouts, image.plane_shape)
    return [estimate(gather(in_colour(cutouts, 0), image.plane_shape))]


def _with_next_plane(
    sampler: Sampler, noise: SurveyedNoise, plane: Window, cutouts: list[Cutout], axis: int
) -> SurveyedNoise:
    """Return `noise` improved by the `cutouts` of a `plane`, and those of its neighbour on `axis`."""
    index = plane[axis].start + (1 if plane[axis].stop < sampler.region[axis].stop else -1)
    other, own = with_span(plane, axis, index, index + 1), in_colour(cutouts, 0)
    pairs = [(each, sampler.image.read(sampler.window_of(other, each))[..., 0]) for each in own]
    return with_differences(noise, pairs, sampler.image.plane_shape)
