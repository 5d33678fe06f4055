"""The report's section on one result."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from napari_foe._utils.relaying import scaled
from napari_foe._utils.storage import Record
from napari_foe.batch.doubts import sigmas_of
from napari_foe.batch.notes import checks_in, noise_in_words
from napari_foe.batch.report.views import Fields, Quartet, most_detailed_crop, picture
from napari_foe.check.outcome import Check, worst
from napari_foe.image import Image, Window, shape_of
from napari_foe.image.windows import around, contains
from napari_foe.noise.surveyed import describe_noise
from napari_foe.pipeline.inspection import place_in_words
from napari_foe.pipeline.methods_text import methods_text
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.survival import Survival, survival

#: The side of a crop, and of a contact sheet's thumbnail, in image pixels.
_CROP_SIDE, _THUMBNAIL_SIDE = 256, 96
_MAX_CHANNELS = 4
#: The display range of the blank control is ± this many σ.
_BLANK_RANGE = 1.0


class Reported(NamedTuple):
    """A result for a report. Its axes may be in another order than the plan's."""

    name: str
    plan: Plan
    result: Image
    records: Sequence[Record]
    #: The part of one plane that the user has in view, if any.
    chosen: Window | None = None


class View(NamedTuple):
    """One channel."""

    title: str
    #: Its noise in words, and in numbers.
    noise: str
    numbers: str
    #: Which part is shown, and why.
    where: str
    above: Quartet
    side: Quartet | None
    #: The survival of planted features and the blank control, or why there are none.
    survival: Survival | str = ""
    blank: str = ""


@dataclass
class Section:
    """One file or layer. One that has no result has only a name and its `doubts`."""

    name: str
    #: Why it is flagged.
    doubts: list[str] = field(default_factory=list)
    shape: tuple[int, ...] = ()
    sigmas: Sequence[float] = ()
    checks: Sequence[Check] = ()
    views: list[View] = field(default_factory=list)
    thumbnail: str = ""
    methods: str = ""

    @property
    def verdict(self) -> str:
        """One or two words on the check."""
        if not self.checks:
            return "not checked" if self.views else "no result"
        return worst(self.checks).label


def section_of(reported: Reported) -> Generator[float, None, Section]:
    """Return the section on a result. Yield progress from 0 to 1."""
    name, plan, result, records, _ = reported
    section = Section(name, [], plan.shape, sigmas_of(records[0]), checks_in(records))
    section.methods, image = methods_text(records), plan.image
    channels = list(image.by_channel(plan.region).items())[:_MAX_CHANNELS]
    depth = [a for a in image.linkable_axes if plan.shape[a] > 1]
    depth.sort(key=lambda axis: image.axes[axis] == "Z")
    for number, (channel, region) in enumerate(channels):
        window, why = _choose_crop(reported, region)
        fields, noises = Fields(plan, result, window), plan.noises_of(window)
        if not number:
            section.thumbnail = fields.side_by_side(
                most_detailed_crop(image, window, _THUMBNAIL_SIDE)
            )
        title = "".join(image.channel_names[channel : channel + 1]) or f"Channel {channel}"
        size = " × ".join(str(shape_of(window)[axis]) for axis in image.plane)
        view = View(
            title * (len(channels) > 1), noise_in_words(plan, records[0], window),
            " ".join(dict.fromkeys(map(describe_noise, noises))),
            f"{why}: {size} pixels from {place_in_words(image, [span.start for span in window])}.",
            fields.from_above(), fields.from_the_side(depth[-1]) if depth else None,
        )  # fmt: skip
        try:
            shares = number / len(channels), (number + 1) / len(channels)
            found = yield from scaled(survival(plan, window), *shares)
            blank = picture(found.blank[..., None], -_BLANK_RANGE, _BLANK_RANGE)
            section.views.append(view._replace(survival=found, blank=blank))
        except ValueError as reason:
            section.views.append(view._replace(survival=str(reason)))
    return section


def _choose_crop(reported: Reported, region: Window) -> tuple[Window, str]:
    """Return the crop of a channel's `region` to show, and the reason for that choice."""
    image = reported.plan.image
    if (chosen := reported.chosen) is not None:
        within = tuple(
            own if axis == image.channel_axis else span
            for axis, (own, span) in enumerate(zip(region, chosen, strict=True))
        )
        return most_detailed_crop(image, within, 2 * _CROP_SIDE), "What was in view"
    for finding in (each for check in checks_in(reported.records[:1]) for each in check.findings):
        if contains(region, window := tuple(slice(at, at + 1) for at in finding.place)):
            for axis in (*image.plane, *[image.axes.find("S")] * image.rgb):
                window = around(window, axis, finding.place[axis], _CROP_SIDE, region)
            return window, "Around the clearest finding"
    return most_detailed_crop(image, region, _CROP_SIDE), "The part with most to see"
