"""What a report shows of one result."""

import base64
import io
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import PIL.Image

from napari_foe._utils.hints import Doubles
from napari_foe._utils.relaying import scaled
from napari_foe._utils.storage import Record
from napari_foe.batch.doubts import sigmas_of
from napari_foe.batch.notes import checks_in
from napari_foe.image import Image, Window, relative, shape_of
from napari_foe.image.windows import middle
from napari_foe.pipeline.checking.outcome import Check
from napari_foe.pipeline.checking.survival import Survival, survival
from napari_foe.pipeline.methods_text import methods_text
from napari_foe.pipeline.plan import Plan
from napari_foe.survey.surveyed import describe_noise

#: The side of a picture, and of one on the contact sheet, in pixels of the image.
_SIDE, _THUMBNAIL = 384, 128
#: So many channels are shown.
_CHANNELS = 4
#: The residual is shown over so many σ on either side of 0, and the blank control likewise.
_RESIDUAL, _BLANK = 3.0, 1.0


class View(NamedTuple):
    """One channel. The pictures are PNG files as data URLs."""

    title: str
    noise: str
    before: str
    after: str
    residual: str
    #: The survival of planted features and the blank control, or why there are none.
    survival: Survival | str
    blank: str = ""


@dataclass
class Section:
    """One file or layer. One that has no result has only a name and its `doubts`."""

    name: str
    #: Why it needs a look.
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
        return "passed" if all(check.passed for check in self.checks) else "failed"


def middle_planes(image: Image, region: Window) -> dict[int, Window]:
    """Return the middle of the middle plane of each channel that is shown."""
    planes = list(image.by_channel(region).items())[:_CHANNELS]
    return {n: middle(middle(own, image.stack_axes, 1), image.plane, _SIDE) for n, own in planes}


def section_of(
    name: str, plan: Plan, result: Image, records: Sequence[Record]
) -> Generator[float, None, Section]:
    """Return the section on a `result`, whose axes may be in any order. Yield the share that is done."""
    image = plan.image
    section = Section(name, [], plan.shape, sigmas_of(records[0]), checks_in(records))
    section.methods, planes = methods_text(records), middle_planes(image, plan.region)
    own = (
        [relative(w, plan.region) for w in planes.values()]
        if result.axes == image.axes
        else list(middle_planes(result, result.region()).values())
    )
    for number, ((channel, window), shown) in enumerate(zip(planes.items(), own, strict=False)):
        raw, after, noises = image.read(window), result.read(shown), plan.noises_of(window)
        known = after[np.isfinite(after)]
        low, high = np.percentile(known, (0.2, 99.9)) if known.size else (0, 1)
        sigma = np.stack([np.sqrt(n.variance(after[..., c])) for c, n in enumerate(noises)], -1)
        low, high = low - np.nanmin(sigma, initial=np.inf).clip(0, high - low) / 2, high
        pictures = [_picture(each, low, high) for each in (raw, after)]
        residual = _picture((raw - after) / np.where(sigma > 0, sigma, 1), -_RESIDUAL, _RESIDUAL)
        title = "".join(image.channel_names[channel : channel + 1]) or f"Channel {channel}"
        view = View(
            title * (len(planes) > 1),
            " ".join(dict.fromkeys(map(describe_noise, noises))),
            pictures[0],
            pictures[1],
            residual,
            "",
        )
        try:
            found = yield from scaled(
                survival(plan, window), number / len(planes), (number + 1) / len(planes)
            )
            view = view._replace(
                survival=found, blank=_picture(found.blank[..., None], -_BLANK, _BLANK)
            )
        except ValueError as reason:
            view = view._replace(survival=str(reason))
        section.views.append(view)
        if not number:
            part = middle(relative(window, window), image.plane, _THUMBNAIL)
            rows, columns = (part[axis] for axis in image.plane)
            halves = raw[rows, columns], after[rows, columns]
            half = shape_of((columns,))[0] // 2
            section.thumbnail = _picture(
                np.hstack([halves[0][:, :half], halves[1][:, half:]]), low, high
            )
    return section


def _picture(pixels: Doubles, low: float, high: float) -> str:
    levels = np.nan_to_num((pixels - low) / (high - low or 1)).clip(0, 1) * 255
    picture = PIL.Image.fromarray(
        levels.round().astype(np.uint8)[..., slice(None) if pixels.shape[-1] > 1 else 0]
    )
    picture.save(file := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
