"""Estimating the noise of one channel from a sample of it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.image import Image, Window, shape_of
from napari_foe.image.padding import with_rim, zero_padding
from napari_foe.image.sampling import MOST_PLANES, Cutout, Sampler, in_colour
from napari_foe.image.windows import with_span
from napari_foe.noise.data_term.cleaning import defects_in
from napari_foe.noise.data_term.scanning import ScanCorrection
from napari_foe.noise.maps import Map
from napari_foe.noise.model import Noise
from napari_foe.noise.plane_levels import factor_of, probe, reading_of, with_typical_plane
from napari_foe.noise.reading.cells import LAGS
from napari_foe.noise.reading.colour import estimate_colours
from napari_foe.noise.reading.fit import Estimate, estimate
from napari_foe.noise.reading.scanning import comb_in, ripple_in
from napari_foe.noise.surveyed import SurveyedNoise

Sample = list[tuple[Window, list[Cutout]]]

#: The size of the sample.
_MIN_PLANES, _MIN_PIXELS, _MAX_PIXELS = 4, 16_000, 270_000
#: If the noise changes over the field, this many pixels are read to map it.
_PIXELS_FOR_A_MAP = 4_200_000
#: From this many certain outliers in the sample, `Noise.defects` is set.
_MIN_DEFECTS = 3
#: For a lazy image, and for one in memory.
_MAX_REPORTED_PLANES = 64, 4096


def find_noise(sampler: Sampler) -> list[SurveyedNoise]:
    """Return the noise of one channel, or of the three colours."""
    image = sampler.image
    count = min(
        sampler.plane_count, max(_MIN_PLANES, min(_MIN_PIXELS // sampler.area, MOST_PLANES))
    )
    stacked = any(image.shape[axis] > 1 for axis in image.series_axes)
    sample, probes = [], []
    for plane, cutouts in sampler.sample(count, _MAX_PIXELS):
        sample.append((plane, cutouts))
        probes.append(probe(sampler, plane) if stacked else [])
    artefacts = _scan_artefacts(sampler, sample) if sample and not image.rgb else Noise(0.0)
    found = _estimate(sampler, sample, artefacts)
    if any(each.noise.field for each in found) and sampler.area * len(sample) > _MAX_PIXELS:
        found = _estimate(sampler, list(sampler.sample(count, _PIXELS_FOR_A_MAP)), artefacts)
    noises = [each.noise for each in found]
    if noises[0].sigma and not image.rgb:
        noises = [replace(noises[0], comb=artefacts.comb, ripple=artefacts.ripple)]
    uneven = any(each.uneven_planes for each in found)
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
    """Return the `noises` with the factors on σ of all or some `planes`, if those differ."""
    counts, reported = [image.shape[axis] for axis in image.series_axes], list(noises)
    while math.prod(counts) > _MAX_REPORTED_PLANES[isinstance(image.data, np.ndarray)]:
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


def _estimate(sampler: Sampler, sample: Sample, artefacts: Noise) -> list[Estimate]:
    """Return the estimate from a `sample`, once the scanner's `artefacts` are corrected."""
    cutouts, shape = [cutout for _, some in sample for cutout in some], sampler.image.plane_shape
    if sampler.image.rgb:
        return estimate_colours(cutouts, shape)
    padded = in_colour(cutouts, 0)
    cutouts = [each._replace(pixels=_unscanned(each, artefacts)) for each in padded]
    if sample and _stack_axes(sampler):
        firsts = sample[: max(len(sample) - _MIN_PLANES + 1, 1)]
        own = [
            (plane, each)
            for n, (plane, _) in enumerate(firsts)
            for each in cutouts
            if each.plane == n
        ]
        cutouts[: len(own)] = _with_differences(sampler, own, artefacts)
    found = estimate(cutouts, shape, padded)
    if (noise := found.noise).sigma and not (noise.stuck or noise.heavy_tails or noise.unsure):
        # A few hot pixels are too rare for the reader, but the outlier test detects them.
        planes = (each.pixels[:256, :256] for each in cutouts[:4])
        plain = replace(noise, defects=False)
        judged = [defects_in(each, each[None], plain, 1.0) for each in planes]
        certain = sum(len(each.rows) for each, _ in judged)
        # Among many narrow spots the optics are so coarse that a single pixel may be a spot too.
        spots = np.concatenate([each for _, each in judged])
        defects = certain >= max(_MIN_DEFECTS, spots.sum())
        defects |= noise.defects and 2 * spots.sum() <= len(spots)
        found = found._replace(noise=replace(noise, defects=bool(defects)))
    return [found]


def _with_differences(
    sampler: Sampler, cutouts: Sequence[tuple[Window, Cutout]], artefacts: Noise
) -> Iterator[Cutout]:
    """Yield the `cutouts`, each from a plane, with their differences to other planes."""

    def difference(plane: Window, cutout: Cutout, axis: int, lag: int) -> Doubles:
        other = _unscanned(_neighbour(sampler, plane, cutout, axis, lag), artefacts)
        return np.asarray(cutout.pixels / math.sqrt(2) - other / math.sqrt(2))

    def median_difference(axis: int) -> float:
        return float(np.median(np.nan_to_num(np.abs(difference(*cutouts[0], axis, 1)), nan=np.inf)))

    # Differences along the steadiest axis best isolate the noise and its temporal correlation.
    axis = min(axes, key=median_difference) if (axes := _stack_axes(sampler))[1:] else axes[0]
    for plane, each in cutouts:
        span, index = sampler.region[axis], plane[axis].start
        lags = [n for n in LAGS if index + n < span.stop or index - n >= span.start]
        yield each._replace(
            companions={str(lag): difference(plane, each, axis, lag) for lag in lags}
        )


def _stack_axes(sampler: Sampler) -> list[int]:
    return [axis for axis in sampler.image.stack_axes if shape_of(sampler.region)[axis] > 1]


def _neighbour(sampler: Sampler, plane: Window, cutout: Cutout, axis: int, lag: int = 1) -> Cutout:
    """Return the same `cutout` of a later plane along `axis`, or else of an earlier one."""
    index = plane[axis].start
    index += lag if index + lag < sampler.region[axis].stop else -lag
    window = sampler.window_of(with_span(plane, axis, index, index + 1), cutout)
    return cutout._replace(pixels=sampler.image.read(window)[..., 0])


def _scan_artefacts(sampler: Sampler, sample: Sample) -> Noise:
    """Return a `Noise` with only the scanner's comb and ripple, if the `sample` shows any."""

    def ripple(count: int) -> tuple[float, ...]:
        firsts = [(plane, in_colour(some, 0)[0]) for plane, some in sample[:count]]
        return ripple_in(
            [
                (own.pixels, _neighbour(sampler, plane, own, axes[-1]).pixels)
                for plane, own in firsts
            ]
        )

    artefacts = Noise(0.0, ripple=ripple(3) if (axes := _stack_axes(sampler)) and ripple(1) else ())
    cutouts = in_colour((each for _, some in sample for each in some[:2]), 0)[:4]
    corrected = [each._replace(pixels=_unscanned(each, artefacts)) for each in cutouts]
    return replace(artefacts, comb=comb_in(corrected))


def _unscanned(cutout: Cutout, artefacts: Noise) -> Doubles:
    """Return the pixels without the scanner's `artefacts`. Padding and its blended rim are NaN."""
    padding = with_rim(zero_padding(cutout.pixels[..., None]))
    return ScanCorrection(np.where(padding, np.nan, cutout.pixels), artefacts, cutout.top).pixels
