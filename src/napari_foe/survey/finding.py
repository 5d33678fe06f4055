"""Finding the noise of one channel, from a sample of it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.image import Image, Window, shape_of
from napari_foe.image.windows import with_span
from napari_foe.physics.data_term.scanning import Unscanned
from napari_foe.physics.noise.maps import Map
from napari_foe.physics.noise.model import Noise
from napari_foe.survey.noise.colour import estimate_colours
from napari_foe.survey.noise.estimation import Estimate, estimate
from napari_foe.survey.noise.evidence import gather
from napari_foe.survey.noise.gain import has_bright_specks, with_gain
from napari_foe.survey.noise.patches import Cutout
from napari_foe.survey.noise.scanning import comb_in, ripple_in
from napari_foe.survey.noise.stack import with_differences
from napari_foe.survey.readings import factor_of, probe, reading_of, saturated, with_typical_plane
from napari_foe.survey.sampling import MOST_PLANES, Sampler, in_colour
from napari_foe.survey.surveyed import SurveyedNoise

Sample = list[tuple[Window, list[Cutout]]]
Pairs = list[tuple[Cutout, Doubles]]

#: The sample takes this many planes, and then the neighbour of one for each axis of the stack.
_PLANES, _PIXELS = 4, 270_000
#: If the noise changes over the field, this many pixels are read to map it.
_PIXELS_FOR_A_MAP = 4_200_000
#: Small planes hold few bright spots, so as many are read as hold this many pixels.
_PIXELS_FOR_A_GAIN = 130_000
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
    axes = [axis for axis in image.stack_axes if sides[axis] > 1 and sample and not image.rgb]
    pairs = {axis: _pairs(sampler, *sample[0], axis) for axis in axes}
    faults = _faults(sampler, sample, pairs)
    found = _estimate(image, sample := _unscanned(sample, faults))
    if any(each.noise.field for each in found) and sampler.area * len(sample) > _PIXELS:
        sample = _unscanned(sampler.sample(count, _PIXELS_FOR_A_MAP), faults)
        found = _estimate(image, sample)
    noises, uneven = [each.noise for each in found], any(each.uneven_planes for each in found)
    if noises[0].sigma and not image.rgb:
        more = min(sampler.plane_count, _PIXELS_FOR_A_GAIN // sampler.area, MOST_PLANES // 2)
        bright = in_colour((each for _, some in sample for each in some), 0)
        if more > count and has_bright_specks(bright, noises[0]):
            others = _unscanned(sampler.sample(more, _PIXELS), faults)
            bright = in_colour((each for _, some in others for each in some), 0)
        better = with_gain(bright, noises[0])
        uneven = uneven and better is noises[0]
        noises = [replace(better, comb=faults.comb, ripple=faults.ripple)]
    if noises[0].sigma and not (image.rgb or uneven or faults.comb or faults.ripple):
        for each in pairs.values():
            better = with_differences(noises[0], each, image.plane_shape)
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


def _estimate(image: Image, sample: Sample) -> list[Estimate]:
    if not (cutouts := [cutout for _, some in sample for cutout in some]):
        return [Estimate(SurveyedNoise(0.0))] * (3 if image.rgb else 1)
    if image.rgb:
        return estimate_colours(cutouts, image.plane_shape)
    return [estimate(gather(in_colour(cutouts, 0), image.plane_shape))]


def _pairs(sampler: Sampler, plane: Window, cutouts: list[Cutout], axis: int) -> Pairs:
    """Return the `cutouts` of a `plane`, each with the same pixels of its neighbour along `axis`."""
    index = plane[axis].start + (1 if plane[axis].stop < sampler.region[axis].stop else -1)
    other, own = with_span(plane, axis, index, index + 1), in_colour(cutouts, 0)
    pairs = [(each, sampler.image.read(sampler.window_of(other, each))[..., 0]) for each in own]
    # Where one of the two is saturated, their difference lacks its noise.
    for each, pixels in pairs:
        pixels[saturated(np.fmax(each.pixels, pixels))] = np.nan
    return pairs


def _faults(sampler: Sampler, sample: Sample, pairs: Mapping[int, Pairs]) -> Noise:
    """Return a noise that has only the comb and the ripple of a scanner, if the `sample` shows any.

    `pairs` are those of its first plane, along each axis.
    """
    if sampler.image.rgb:
        return Noise(0.0)
    faults = Noise(0.0)
    for axis in list(pairs)[-1:]:
        if ripple_in([(own.pixels, other) for own, other in pairs[axis][:1]]):
            more = [_pairs(sampler, plane, some[:1], axis)[0] for plane, some in sample[:3]]
            faults = Noise(0.0, ripple=ripple_in([(own.pixels, other) for own, other in more]))
    firsts = _unscanned(((plane, some[:2]) for plane, some in sample), faults)
    return replace(faults, comb=comb_in(in_colour((c for _, some in firsts for c in some), 0)))


def _unscanned(sample: Iterable[tuple[Window, list[Cutout]]], faults: Noise) -> Sample:
    def mended(cutout: Cutout) -> Cutout:
        pixels = Unscanned(cutout.pixels[..., 0], faults, cutout.top).pixels
        return cutout._replace(pixels=pixels[..., None]) if faults.comb or faults.ripple else cutout

    return [(plane, list(map(mended, some))) for plane, some in sample]
