"""The check of a whole result, a block at a time."""

import math
import threading
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from napari_foe._utils.hints import Doubles, Flags, Singles
from napari_foe.image import Image, Window
from napari_foe.image.filling import fill_smoothly
from napari_foe.image.output import measured_pixels
from napari_foe.physics.data_term.cleaning import Place, Treatment, clean
from napari_foe.physics.data_term.scanning import Unscanned
from napari_foe.physics.noise.model import Noise
from napari_foe.physics.operators.convolution import mirrored_blur
from napari_foe.physics.psf.kernels import reach
from napari_foe.pipeline.checking.comparison import CLEAR, Compared, Difference, differences
from napari_foe.pipeline.checking.outcome import Check, Finding
from napari_foe.pipeline.checking.traces import faint_faults, unsupported_spots
from napari_foe.pipeline.plan import Plan
from napari_foe.survey.finding import find_noises
from napari_foe.survey.surveyed import SurveyedNoise

#: A noise that was given vouches for a result only if it is within this factor of the image's own.
_AGREEMENT = 1.25
#: Near a border, more than this share of the light comes from outside, and the blur is not known.
_FROM_OUTSIDE = 0.2
#: A picture that spans fewer σ than this has no small detail that is clear.
_DIM = 3.0
_AXES = {"T": "frame", "Z": "plane", "C": "channel", "Y": "row", "X": "column"}


class Inspection:
    """Gathers the findings on the result of a `plan`. Blocks may be added from any thread."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._lock = plan, threading.Lock()
        #: By the corner of each block.
        self._found: dict[tuple[int, ...], tuple[tuple[Finding, ...], int]] = {}
        #: For each channel, how many σ the result spans in any one block.
        self._spans: dict[int, float] = {}
        #: Whether any pixel could be compared, which under a blur needs those around it.
        self._reached = not plan.operator.axes

    def add(self, target: Window, pixels: np.ndarray, part: Image | None = None) -> None:
        """Check the `pixels` that lie at a block's `target` of the result, and come from `part`."""
        plan, image = self._plan, self._plan.image
        window = tuple(
            slice(span.start + own.start, span.start + own.stop)
            for span, own in zip(plan.region, target, strict=True)
        )
        raw, _ = measured_pixels(part or image.cut(window), plan.linked, bool(plan.operator.axes))
        result = Image(pixels, image.axes, rgb=image.rgb)
        found = [
            self._finding(each, window, colour, raw.shape[:-3])
            for colour, own in enumerate(
                np.moveaxis(result.read(result.region(), plan.linked), -1, 0)
            )
            for each in self._in_colour(window, colour, raw[..., colour], own)
        ]
        with self._lock:
            self._found[tuple(s.start for s in target)] = Check.of(found, 0).findings, len(found)

    def check(self) -> Check:
        """Return the outcome of the blocks that have been added."""
        found = [each for some, _ in self._found.values() for each in some]
        count, kinds = sum(n for _, n in self._found.values()), {each.kind for each in found}
        plan = self._plan
        if not self._reached:
            return Check(remarks=("It holds too little of the blurred image.",), made=False)
        if not plan.settings.stripes and any(noise.stripes for noise in plan.noises):
            centre = tuple((span.start + span.stop) // 2 for span in plan.region)
            found, count = [*found, Finding("stripes", centre, "everywhere", CLEAR, 8)], count + 1
        return Check.of(found, count, self._remarks(kinds))

    @cached_property
    def _own_noises(self) -> dict[int, SurveyedNoise]:
        """The image's own noise, in the channels in which the one that was given is clearly another."""
        plan, wrong = self._plan, {}
        if plan.noise_found or plan.image.mask is not None:
            return {}
        for channel, own in enumerate(find_noises(plan.image, plan.region)):
            given = plan.noises[channel]
            if own.sigma and not own.unsure and not (given.camera or given.field or given.planes):
                ratio = given.sigma_at(own.level) * given.coarseness / own.sigma / own.coarseness
                if not 1 / _AGREEMENT < ratio < _AGREEMENT:
                    wrong[channel] = own
        return wrong

    def _in_colour(
        self, window: Window, colour: int, raw: Doubles, result: Doubles
    ) -> Iterator[Difference]:
        plan, channel = self._plan, self._plan.image.channels_in(window).start + colour
        if not (known := ~np.isnan(raw)).any():
            return
        for stretch in plan.stretches(window):
            noise = self._own_noises.get(channel, stretch.survey.noises[colour])
            place = Place.of(plan.image, window, plan.linked, stretch.levels)
            own = known & stretch.own[..., None, None]
            # Looking for hot pixels takes longer than all else, and matters only if there is a fault.
            for hot_pixels in ("keep", "mend"):
                treatment = Treatment(1.0, hot_pixels, plan.settings.stripes)
                if not (
                    found := self._compared(raw, result, own, noise, treatment, place, channel)
                ):
                    break
            yield from found

    def _compared(
        self, raw: Doubles, result: Doubles, known: Flags, noise: Noise, treatment: Treatment,
        place: Place, channel: int,
    ) -> list[Difference]:  # fmt: skip
        """Return the faults of one colour of a `result`, in the pixels that are `known`."""
        kernels = self._plan.operator.kernels
        if not noise.sigma:  # then any change beyond rounding is a loss
            span = float(np.nanmax(raw) / 2 - np.nanmin(raw) / 2)
            noise = Noise(
                max(span / 250, 1e-6 * abs(float(np.nanmax(raw))), 1e-300),
                level=float(np.nanmin(raw)),
            )
            treatment, noisy = Treatment(1.0, "keep"), False
        else:
            noisy = not getattr(noise, "unsure", False)
        if treatment.stripes and noise.ripple:
            scan = Unscanned(raw, noise, place.window[place.axes[-2]].start)
            raw = scan.restore(scan.pixels, False)
        cleaned = clean(raw, noise, treatment, place)
        known = known & ~cleaned.outliers
        if not (finite := np.isfinite(result)).all():
            if len(gaps := np.argwhere((known & ~finite).reshape(-1, *raw.shape[-2:]))):
                return [Difference("missing", tuple(gaps[0].tolist()), CLEAR)]
            result = fill_smoothly(result, finite) if finite.any() else np.zeros_like(result)
        sharp = explained = _in_sigmas(result, noise)
        if kernels:
            explained = np.asarray(mirrored_blur(sharp, kernels[channel]), np.float32)
            inside = _inside(place, raw.shape, kernels[channel])
            known, self._reached = (
                known & inside & (raw < np.nanmax(raw)),
                self._reached or bool(inside.any()),
            )
        for end in noise.clipped:  # the result is rightly beyond it
            known = known if end is None else known & (abs(result - end) > 2 * noise.sigma)
        seen, flat = _in_sigmas(cleaned.pixels, noise), (-1, *raw.shape[-2:])
        np.copyto(seen, explained, where=~known)
        factor = np.ones((1, 1)) if cleaned.factor is None else cleaned.factor**2
        factor = factor if cleaned.read_excess is None else factor + cleaned.read_excess.clip(0)
        if self._plan.dtype.kind in "iu":
            factor = factor + min(1 / noise.sigma, 1e3) ** 2 / 4
        sides = raw.shape[-2:] if factor.shape[-2:] != (1, 1) else (1, 1)
        factor = np.broadcast_to(factor, (*raw.shape[:-2], *sides)).reshape(-1, *sides)
        planes = Compared(
            seen.reshape(flat),
            explained.reshape(flat),
            noise,
            factor.astype(np.float32),
            bool(kernels),
        )
        found = list(differences(planes))
        some = planes.explained.ravel()[:: explained.size // 5000 | 1]
        self._spans[channel] = max(
            self._spans.get(channel, 0),
            float(np.ptp(np.percentile(some, (0.2, 99.8)))) if noisy else math.inf,
        )
        if kernels:
            found += unsupported_spots(planes, sharp.reshape(flat), kernels[channel])
        elif noisy and min(raw.shape[-2:]) >= 16:
            found += faint_faults(planes, not treatment.stripes)
        return found

    def _finding(
        self, found: Difference, window: Window, colour: int, stack: tuple[int, ...]
    ) -> Finding:
        image, place = self._plan.image, [span.start for span in window]
        steps = [
            *map(int, np.unravel_index(found.place[0], stack or (1,))[: len(stack)]),
            *found.place[1:],
        ]
        for axis, step in zip((*self._plan.linked, *image.plane), steps, strict=True):
            place[axis] += step
        names = _AXES | ({"Q": "plane"} if len(image.series_axes) == 1 else {})
        words = [
            f"{names.get(role, f'axis {axis} at')} {place[axis]}"
            for axis, role in enumerate(image.axes)
            if image.shape[axis] > 1 and not (image.rgb and role == "S")
        ]
        where = f"at {', '.join(words)}"
        if image.rgb:
            place[image.axes.index("S")], where = (
                colour,
                f"{where}, in {('red', 'green', 'blue')[colour]}",
            )
        return Finding(found.kind, tuple(place), where, round(found.size, 1), *found[3:])

    def _remarks(self, kinds: set[str]) -> Iterator[str]:
        """Yield what limits the check. Advice undoes a setting, and is given only where that helps."""
        plan, settings = self._plan, self._plan.settings
        too_much, too_little = kinds & {"lost", "smoothed", "pattern"}, kinds & {"left", "specks"}
        if plan.noise_found and any(noise.unsure for noise in plan.noises):
            yield "The noise could not be told from fine texture; if you see noise, give its σ."
        if not any(noise.sigma for noise in plan.noises):
            yield (
                "No noise was found; if you see noise, give its σ."
                if plan.noise_found
                else "The noise was given as 0."
            )
        if min(self._spans.values(), default=math.inf) < _DIM:
            yield (
                "The picture is fainter than its noise, so small shapes in the result may be chance: "
                "see what would survive, and the blank control."
            )
        if kinds and self._own_noises:
            own = next(iter(self._own_noises.values()))
            yield f"The image's own noise ({own}) is not the one that was given, so let it be found."
        elif too_much and settings.strength > 1:
            yield "Lower the strength to 1."
        elif too_little and settings.strength < 1:
            yield "Raise the strength to 1."
        elif too_much and settings.method == "split-moves":
            yield "Fields of Experts denoising keeps more."
        elif kinds - too_little and plan.operator.axes:
            yield "Blurred again by this PSF, the result does not match the image there."


def _in_sigmas(pixels: Doubles, noise: Noise) -> Singles:
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = (pixels - noise.level) * (1 / noise.sigma)
        return np.asarray(np.clip(scaled, -1e6, 1e6, out=scaled), np.float32, order="C")


def _inside(place: Place, shape: tuple[int, ...], kernel: Doubles) -> Flags:
    """Return the pixels of a block of this `shape` whose light comes mostly from within it.

    Of a whole axis, the middle third always counts.
    """
    inside, spans = np.zeros(shape, bool), []
    for far, axis in zip(reach(kernel, _FROM_OUTSIDE), place.axes[-kernel.ndim :], strict=True):
        side = place.window[axis].stop - place.window[axis].start
        margin = min(far + 1, side // 3) if side == place.shape[axis] else far + 1
        spans.append(slice(margin, -margin or None))
    inside[..., *spans] = True
    return inside


def inspected(plan: Plan, result: Image) -> Check:
    """Return the check of a whole `result`."""
    inspection = Inspection(plan)
    for block in plan.blocks:
        inspection.add(block.target, result.reader.read(block.target))
    return inspection.check()
