"""Per-plane measurements, which are made lazily, when a block that holds the planes is solved.

Each plane's noise level is estimated. Under a tuned model, an unlinked plane gets its own statistics.
Planes with far more contrast than the survey's sample, as when the illumination is switched on, are
surveyed and solved separately, in fixed sections of the stack. The measurements depend on the planes
alone, and never on the block that asks for them.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from napari_foe._utils.hints import Doubles, Flags
from napari_foe.image import Image, Window
from napari_foe.image.sampling import Sampler
from napari_foe.image.windows import middle, with_span
from napari_foe.noise.finding import find_noise
from napari_foe.noise.plane_levels import Reading, factor_of, reading_of
from napari_foe.pipeline.survey.picture import Picture
from napari_foe.pipeline.survey.survey import (
    LARGEST_PLANE,
    ChannelSurvey,
    Survey,
    picture_of,
    survey_channel,
)

Measure = TypeVar("Measure")
#: What has been measured, by its kind and its planes.
Measured = dict[Hashable, Any]

#: A section of a stack has about this many planes.
_SECTION = 16
_MOST_REMEMBERED = 50_000


class Stretch(NamedTuple):
    """Planes of a block that are solved together, under one survey."""

    #: Where they lie in the block, along each linked axis.
    planes: Window
    #: Which of the block's planes take their result from here.
    own: Flags
    survey: ChannelSurvey
    #: The factor on σ in each of the `planes`, if any is not 1.
    levels: Doubles | None = None


def varies(channel: ChannelSurvey) -> bool:
    """Return whether anything is measured of the single planes of a `channel`."""
    levels = bool(channel.noises[0].typical)
    return levels or channel.statistics is None or math.isfinite(channel.most_contrast)


def section_span(image: Image, linked: tuple[int, ...], axis: int, index: int) -> slice:
    """Return the span along an `axis` of the section that holds the pixel at this `index`."""
    length = image.shape[axis]
    if axis not in image.stack_axes:
        return middle(image.region(), image.plane, LARGEST_PLANE)[axis]
    side = max(round(_SECTION ** (1 / len(linked))), 2) if axis in linked else 1
    start = min(index // side, max(length // side - 1, 0)) * side
    return slice(start, start + side if start + 2 * side <= length else length)


class PlaneSurveys:
    """Measures the planes of an `image` against its `survey`, unless they are `measured` already.

    `source` returns an image from which a window can be read.
    """

    def __init__(
        self, image: Image, survey: Survey, source: Callable[[Window], Image], measured: Measured
    ) -> None:
        self._image, self._survey, self._source, self._measured = image, survey, source, measured

    def stretches(self, window: Window, kept: Flags, halo: Sequence[int]) -> list[Stretch]:
        """Return how to solve the `kept` planes of a block's `window`, each with its `halo`."""
        channel, whole = self._channel(window), tuple(slice(0, side) for side in kept.shape)
        if not varies(channel):
            return [Stretch(whole, kept, channel)]
        planes = {place: self._plane(window, place) for place in np.ndindex(kept.shape)}
        readings = {place: self._reading(plane) for place, plane in planes.items()}

        def stretch(spans: Window, own: Flags, survey: ChannelSurvey) -> Stretch:
            others = () if survey is channel else survey.noises
            factors = [factor_of(each.level, channel.noises, others) for each in readings.values()]
            levels = np.reshape(factors, (*kept.shape, 1, 1))[spans]
            return Stretch(spans, own, survey, levels if (levels != 1).any() else None)

        usual, apart, sections = kept.copy(), [], dict[Hashable, Flags]()
        for place, plane in planes.items():
            if kept[place] and readings[place].contrast > channel.most_contrast:
                own = sections.setdefault(_key(self._section(plane)), np.zeros_like(kept))
                own[place], usual[place] = True, False
        # The halo of planes that are solved separately leaves out the empty ones.
        bright = np.argwhere(
            np.reshape(
                [2 * each.contrast > channel.most_contrast for each in readings.values()],
                kept.shape,
            )
        )
        for own in sections.values():
            places = np.argwhere(own)
            near = bright[
                ((bright >= places.min(0) - halo) & (bright <= places.max(0) + halo)).all(1)
            ]
            spans = tuple(map(slice, near.min(0).tolist(), (near.max(0) + 1).tolist()))
            survey = self._apart(self._section(planes[tuple(places[0].tolist())]))
            assert survey is not None
            apart.append(stretch(spans, own, survey))
        return [stretch(whole, usual, channel)] * bool(usual.any()) + apart

    def tuned(self, survey: ChannelSurvey, window: Window) -> ChannelSurvey:
        """Return a stretch's `survey` with the statistics of the plane of `window`, if it has none."""
        if survey.statistics is not None:
            return survey
        plane, treatment = self._section(window), self._survey.brief.treatment

        def measure() -> tuple[Doubles, ...]:
            sampler = self._sampler(plane)
            return Picture(sampler, survey.noises, treatment, read=self._reading).statistics(None)

        return replace(survey, statistics=(self._once("statistics", plane, measure),))

    def measure_all(self, section: Window) -> None:
        """Measure all that any block may ask of a `section`."""
        if varies(channel := self._channel(section)):
            self.tuned(self._apart(section) or channel, section)

    def _apart(self, section: Window) -> ChannelSurvey | None:
        """Return the survey of those planes of a `section` that are unlike the sample, if any are."""

        def measure() -> ChannelSurvey | None:
            channel, brief, linked = self._channel(section), self._survey.brief, self._survey.linked
            planes = self._image.planes(section)
            if not (
                unlike := [p for p in planes if self._reading(p).contrast > channel.most_contrast]
            ):
                return None
            bounds = section
            for axis in linked:  # at least two planes, between which the change is measured
                first = min(section[axis].stop - 2, *(plane[axis].start for plane in unlike))
                last = max(first + 2, *(plane[axis].stop for plane in unlike))
                bounds = with_span(bounds, axis, first, last)
            sampler = Sampler(self._source(section), bounds, bounds, tuple(unlike))
            noises = find_noise(sampler) if channel.noises[0].typical else channel.noises
            plain = [replace(noise, typical=(), apart=channel.noises[0].apart) for noise in noises]
            return survey_channel(picture_of(sampler, plain, brief), linked, brief)

        return self._once("apart", section, measure)

    def _reading(self, plane: Window) -> Reading:
        channel = self._channel(plane)
        if not (channel.noises[0].typical or math.isfinite(channel.most_contrast)):
            return Reading(0.0, None)
        return self._once(
            "reading", plane, lambda: reading_of(self._sampler(plane), plane, channel.noises)
        )

    def _once(self, kind: str, window: Window, measure: Callable[[], Measure]) -> Measure:
        key = (kind, _key(window))
        if (value := self._measured.get(key, self)) is self:
            if len(self._measured) > _MOST_REMEMBERED:
                self._measured.clear()
            value = self._measured[key] = measure()
        return cast(Measure, value)

    def _channel(self, window: Window) -> ChannelSurvey:
        return self._survey.channels[self._image.channels_in(window).start]

    def _sampler(self, plane: Window) -> Sampler:
        return Sampler(self._source(plane), plane, plane)

    def _plane(self, window: Window, place: Sequence[int]) -> Window:
        """Return as much as is measured of the plane at this `place` along the linked axes."""
        for axis, step in zip(self._survey.linked, place, strict=True):
            window = with_span(window, axis, at := window[axis].start + step, at + 1)
        return self._image.within(window, *(self._section(window)[a] for a in self._image.plane))

    def _section(self, plane: Window) -> Window:
        image, linked = self._image, self._survey.linked
        return tuple(section_span(image, linked, axis, s.start) for axis, s in enumerate(plane))


def _key(window: Window) -> Hashable:
    return tuple(span.start for span in window)
