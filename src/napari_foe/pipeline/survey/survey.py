"""The survey: all that is measured of an image before it is solved, and freezing that."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.experts.tuning import PLANE_STATISTICS
from napari_foe.image import Image, Window
from napari_foe.image.axes import UNRELATED, axis_index
from napari_foe.image.sampling import Sampler
from napari_foe.movies.series import LONG, Series
from napari_foe.noise.data_term.cleaning import Treatment
from napari_foe.noise.finding import find_noises
from napari_foe.noise.given import check_fit
from napari_foe.noise.model import Noise
from napari_foe.noise.plane_levels import UNLIKE
from napari_foe.noise.surveyed import SurveyedNoise, surveyed
from napari_foe.pipeline.survey import light, linking
from napari_foe.pipeline.survey.channels import with_channels, with_dyes
from napari_foe.pipeline.survey.picture import Picture

#: A plane that is solved by itself gets a prior of its own, unless it has a longer side than this.
LARGEST_PLANE = 4096


class SurveyRequest(NamedTuple):
    """What a survey is given, and what it must measure. The first two are as in `Settings`."""

    noise: Noise | Sequence[Noise] | None = None
    linked_axes: str | Sequence[int] = "auto"
    treatment: Treatment = Treatment()
    #: Whether the prior can link planes, and whether it is tuned to the picture.
    links: bool = True
    tuned: bool = True
    #: The axes along which the image is blurred.
    blurred: tuple[int, ...] = ()
    #: Whether to look for channels that the image does not name.
    guess_channels: bool = True
    #: Whether planes may be linked along a motion.
    motion: bool = True


@dataclass(frozen=True)
class ChannelSurvey:
    """What is known of one channel, or of the three colours."""

    noises: tuple[SurveyedNoise, ...]
    #: One for each linked axis.
    links: tuple[linking.Link, ...]
    #: For each linked axis, or else for planes: those of each colour component, which tune its
    #: prior. None if each plane has its own.
    statistics: tuple[tuple[Doubles, ...], ...] | None
    #: Planes with more contrast than this are unlike the sample, and are surveyed by themselves.
    most_contrast: float
    #: Under a blur: the background and the typical intensity of each colour.
    light: tuple[tuple[float | None, ...], ...] = ()
    #: Of the only linked axis, in a denoising.
    series: Series = field(default_factory=Series)


@dataclass(frozen=True)
class Survey:
    """What a sample of an image shows. `take_survey` makes one."""

    brief: SurveyRequest
    #: The axis of the channels or colours, which may have been guessed.
    channel_axis: int | None
    #: The noise of each channel or colour.
    noises: tuple[SurveyedNoise, ...]
    #: The axes along which planes are solved together. One that is blurred comes last.
    linked: tuple[int, ...]
    #: The channels of the region, by number. Colours are all channel 0.
    channels: Mapping[int, ChannelSurvey]


def take_survey(image: Image, region: Window, brief: SurveyRequest) -> Survey:
    """Survey the planes that `region` touches. What was given or frozen is not measured."""
    if brief.guess_channels:
        image = with_channels(image, region, brief.noise, _chosen_axes(image, brief))
    noises = list(_noises(image, region, brief))
    pictures = {}
    for number, own in image.by_channel(region).items():
        sampler = Sampler.of(image, own)
        pictures[number] = picture_of(
            sampler, with_dyes(sampler, noises[image.channels_in(own)]), brief
        )
        noises[image.channels_in(own)] = pictures[number].noises
    linked = _linked_axes(image, brief, list(pictures.values()))
    channels = {number: survey_channel(each, linked, brief) for number, each in pictures.items()}
    return Survey(brief, image.channel_axis, tuple(noises), linked, channels)


def picture_of(sampler: Sampler, noises: Sequence[SurveyedNoise], brief: SurveyRequest) -> Picture:
    """Return the picture of a channel. Under a blur its noise has a floor, as no PSF is exact."""
    if brief.blurred and (brief.noise is None or not all(noise.sigma for noise in noises)):
        parts, whole = light.parts_of(sampler), sampler.image.data.dtype.kind in "iu"
        noises = [
            light.with_least_noise(noise, [part[..., colour] for part in parts], whole)
            if brief.noise is None or not noise.sigma
            else noise
            for colour, noise in enumerate(noises)
        ]
    return Picture(sampler, noises, brief.treatment)


def survey_channel(
    picture: Picture, linked: tuple[int, ...], brief: SurveyRequest
) -> ChannelSurvey:
    """Return the survey of the channel, or of those of its planes, that a `picture` shows."""
    image, first = picture.sampler.image, picture.noises[0]
    series = _series(picture, linked[0], brief) if len(linked) == 1 else Series()
    links = linking.links_of([_likeness(picture, axis, brief) for axis in linked])
    statistics: tuple[tuple[Doubles, ...], ...] | None = None
    if brief.blurred or not brief.tuned:
        statistics = ((),) * max(len(linked), 1)
    elif linked or first.picture or max(image.plane_shape) > LARGEST_PLANE:
        statistics = tuple(_statistics(picture, linked, axis) for axis in linked or [None])
    contrast = first.typical[2] if first.typical else math.inf
    if linked:
        contrast = math.inf if first.picture or brief.blurred[2:] else picture.contrast
    lights = _light(picture) if brief.blurred else ()
    return ChannelSurvey(
        tuple(picture.noises), links, statistics, UNLIKE * max(contrast, 1), lights, series
    )


def frozen(image: Image, region: Window, survey: Survey) -> tuple[SurveyedNoise, ...]:
    """Return the noises of a `survey` with all else that any job measures, for use on other images.

    That reads a sample. The levels of single planes are left out, as they belong to one stack.
    """
    noises, axes = list(survey.noises), image.series_axes
    for own in image.by_channel(region).values():
        colours = image.channels_in(own)
        picture = Picture(Sampler.of(image, own), noises[colours], survey.brief.treatment)
        if picture.noises[0].picture or not any(noise.sigma for noise in picture.noises):
            continue
        along = [axis if axis in image.linkable_axes else None for axis in axes]
        series = [Series() if a is None else _series(picture, a, survey.brief) for a in along]
        rows = [[each.round(4).tolist() for each in picture.statistics(a)] for a in along or [None]]
        likeness = [0.0 if a is None else linking.likeness_along(picture, a) for a in along]
        linked = [axes.index(axis) - len(axes) for axis in survey.linked]
        found = {
            "picture": rows if all(rows) else (),
            "likeness": likeness,
            "linked": linked,
            "series": [(period, float(repeats)) for period, repeats in series],
        }
        pairs = zip(picture.noises, _light(picture), strict=True)
        noises[colours] = [replace(noise, light=light, **found) for noise, light in pairs]  # type: ignore[arg-type]
    return tuple(replace(noise, planes=None, typical=()) for noise in noises)


def _noises(image: Image, region: Window, brief: SurveyRequest) -> tuple[SurveyedNoise, ...]:
    """Return the noise of each channel or colour, as given or as found."""
    noise = brief.noise or find_noises(image, region)
    each = tuple(map(surveyed, [noise] * image.channels if isinstance(noise, Noise) else noise))
    if len(each) != image.channels:
        raise ValueError(
            f"noise or sigma has {len(each)} values, but the image has {image.channels} "
            "channel(s). Give one, or one for each, with channel_axis or rgb."
        )
    check_fit(each, image)
    return tuple(replace(noise, planes=None) if noise.typical else noise for noise in each)


def _chosen_axes(image: Image, brief: SurveyRequest) -> set[int]:
    given = () if isinstance(brief.linked_axes, str) else brief.linked_axes
    return {axis_index("linked_axes", axis, len(image.shape)) for axis in given}


def _linked_axes(
    image: Image, brief: SurveyRequest, pictures: Sequence[Picture]
) -> tuple[int, ...]:
    candidates, depth, chosen = image.linkable_axes, brief.blurred[:-2], _chosen_axes(image, brief)
    allowed = [axis for axis in image.stack_axes if image.axes[axis] not in UNRELATED]
    if not chosen <= set(allowed):
        raise ValueError(
            "linked_axes cannot hold the plane's own axes, channels or positions. In this image, "
            f"with axes {image.axes}, choose among {tuple(allowed)}, not {brief.linked_axes}."
        )
    if brief.linked_axes == "auto" and brief.links and candidates and not depth:
        if kept := [each.noises[0] for each in pictures if each.noises[0].likeness]:
            chosen = {a for a in candidates if any(_place(image, a) in n.linked for n in kept)}
        else:
            likeness = {a: max(_likeness(each, a, brief) for each in pictures) for a in candidates}
            chosen = set(linking.correlated_axes(image, likeness))
            best = max(sorted(chosen) or candidates, key=likeness.__getitem__)
            # Registration and the low-rank basis take one axis, and gain more than a second one.
            long = image.shape[best] >= LONG
            if any(
                (long and _series(p, best, brief).repeats) or best in p.rearranged for p in pictures
            ):
                chosen &= {best}
    return (*(axis for axis in candidates if axis in chosen and axis not in depth), *depth)


def _place(image: Image, axis: int) -> int:
    """Return the number by which a frozen survey knows an `axis`."""
    return image.series_axes.index(axis) - len(image.series_axes)


def _series(picture: Picture, axis: int, brief: SurveyRequest) -> Series:
    noise, place = picture.noises[0], _place(picture.sampler.image, axis)
    if brief.blurred or (noise.picture and -place > len(noise.series)):
        return Series()
    if not noise.picture:
        return picture.series(axis, brief.motion)
    period, share, _ = noise.series[place]
    return Series(period, share > 0.5)


def _likeness(picture: Picture, axis: int, brief: SurveyRequest) -> float:
    kept, place = picture.noises[0].likeness, _place(picture.sampler.image, axis)
    if -place <= len(kept):
        return kept[place]
    _series(picture, axis, brief)
    return linking.likeness_along(picture, axis)


def _statistics(picture: Picture, linked: tuple[int, ...], axis: int | None) -> tuple[Doubles, ...]:
    """Return the statistics of each colour component along an `axis`, as frozen or as measured.

    Of an axis that the frozen image lacked, only what that says of single planes is used.
    """
    noise = picture.noises[0]
    if not (kept := noise.picture):
        return picture.statistics(axis)
    planes = tuple(np.array(row[:PLANE_STATISTICS]) for row in kept[-1])
    if axis is None:
        return planes
    # Without a likeness, a picture has an entry for each linked axis, and not for each axis.
    place = (
        _place(picture.sampler.image, axis) if noise.likeness else linked.index(axis) - len(linked)
    )
    if -place <= len(kept) and all(row[PLANE_STATISTICS:] for row in kept[place]):
        return tuple(map(np.array, kept[place]))
    pairs = zip(planes, picture.statistics(axis), strict=False)
    return tuple(np.r_[first, own[PLANE_STATISTICS:]] for first, own in pairs)


def _light(picture: Picture) -> tuple[tuple[float | None, ...], ...]:
    noises = picture.noises
    parts = [] if all(noise.light for noise in noises) else light.parts_of(picture.sampler)
    return tuple(
        noise.light or light.light_of([part[..., colour] for part in parts], noise)
        for colour, noise in enumerate(noises)
    )
