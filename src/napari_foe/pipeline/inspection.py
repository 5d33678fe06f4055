"""The check of a plan's whole result, block by block, with its verdict and its advice."""

import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Doubles, Singles
from napari_foe.check.comparison import UNCHANGED, Comparison, compare, removed_share
from napari_foe.check.misfit import compare_blurred
from napari_foe.check.outcome import Check, Finding, clearest
from napari_foe.check.residual import FREQUENCIES, Pair, sample_of
from napari_foe.check.significance import Thresholds
from napari_foe.image import Image, Window, shape_of
from napari_foe.image.filling import inpaint
from napari_foe.image.output import measured_pixels
from napari_foe.image.windows import with_span
from napari_foe.noise.data_term.cleaning import Place, Treatment, clean
from napari_foe.noise.data_term.scanning import ScanCorrection
from napari_foe.noise.kinds import LINES, short
from napari_foe.noise.model import Noise
from napari_foe.optics.kernels import reach
from napari_foe.optics.operators.convolution import mirrored_blur
from napari_foe.pipeline.plan import CLIPPED, MENDED, Plan

#: The data contradict a σ if they support one that differs from it by this factor.
_DISAGREEMENT = 1.4
#: Near a border, more than this share of the light comes from outside, and the blur is not known.
_FROM_OUTSIDE = 0.2
#: A picture whose signal-to-noise ratio is below this has no small detail that is clear.
_DIM = 2.0
#: The floor of a pixel's variance, in photons.
_SOFTENING = 1 / 32
#: Consecutive blocks are checked together, up to this many pixels.
_GROUP_PIXELS = 1 << 22
_AXES = {"T": "frame", "Z": "plane", "C": "channel", "Y": "row", "X": "column"}


class _Part(NamedTuple):
    """The outcome of one colour of one block."""

    channel: int
    #: The variance that was removed, over the noise's.
    removed: float
    #: The result's range, over the σ of its bright parts.
    snr: float
    #: None if no pixel could be compared.
    found: Comparison | None = None


class Inspection:
    """Gathers the findings on the result of a `plan`. Blocks may be added from any thread."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._lock = plan, threading.Lock()
        #: The axes that windows follow, whether or not the planes were solved together.
        self._axes = plan.linked or tuple(plan.image.linkable_axes[-1:])
        self._axis = axis = (*self._axes, *plan.image.plane)[0]
        #: Consecutive blocks along that axis are checked together, up to this many planes.
        side = plan.blocks.cuts(axis)[0].kept.stop - plan.region[axis].start
        self._depth = side * max(_GROUP_PIXELS // (side * math.prod(plan.shape[axis + 1 :])), 1)
        #: By the corner of each such group: its blocks so far, and then its outcome.
        self._waiting: dict[tuple[int, ...], dict[int, tuple[Doubles, np.ndarray]]] = {}
        self._parts: dict[tuple[int, ...], list[_Part]] = {}

    def add(self, target: Window, pixels: np.ndarray, part: Image | None = None) -> None:
        """Check the `pixels` that lie at a block's `target` of the result, and come from `part`."""
        plan, image, axis = self._plan, self._plan.image, self._axis
        part = part or image.cut(self._in_image(target))
        raw, _ = measured_pixels(part, self._axes, bool(plan.operator.axes))
        result = part.arranged(np.array(pixels), self._axes)
        first = target[axis].start // self._depth * self._depth
        group = with_span(target, axis, first, min(first + self._depth, plan.shape[axis]))
        corner = tuple(span.start for span in group)
        with self._lock:
            blocks = self._waiting.setdefault(corner, {})
            blocks[target[axis].start] = raw, result
            if sum(len(each) for each, _ in blocks.values()) < shape_of(group)[axis]:
                return
            del self._waiting[corner]
        if len(blocks) > 1:
            raw, result = (np.concatenate([blocks[n][k] for n in sorted(blocks)]) for k in (0, 1))
        self._parts[corner] = [
            self._colour(self._in_image(group), colour, raw[..., colour], result[..., colour])
            for colour in range(raw.shape[-1])
            if not np.isnan(raw[..., colour]).all()
        ]

    def _in_image(self, target: Window) -> Window:
        pairs = zip(self._plan.region, target, strict=True)
        return tuple(slice(span.start + own.start, span.start + own.stop) for span, own in pairs)

    def check(self) -> Check:
        """Return the outcome of the blocks that have been added."""
        parts = [each for _, some in sorted(self._parts.items()) for each in some]
        compared = [each.found for each in parts if each.found]
        found = [finding for each in compared for finding in each.findings]
        changed = {each.channel for each in parts if each.removed >= UNCHANGED}
        if parts and not compared:
            return Check(remarks=("Run it on more planes, or on a larger region.",), made=False)
        corrections = _corrections(self._plan, sum(each.defects for each in compared))
        least = max((p.found.sensitivity for p in parts if p.found and p.removed), default=math.inf)
        return Check(
            clearest(found), len(found), tuple(self._remarks(parts, changed)), True, bool(changed),
            round(least, 1) if least < math.inf else None, tuple(corrections),
            tuple(sorted({each.channel for each in parts} - changed)) * bool(changed),
            round(max((each.misfit for each in compared), default=0.0), 2),
        )  # fmt: skip

    def snr(self) -> list[float]:
        """Return the signal-to-noise ratio of each channel's bright parts; 0 where it is not known."""
        ratios = [0.0] * self._plan.image.channels
        for each in (part for some in self._parts.values() for part in some):
            ratios[each.channel] = max(ratios[each.channel], float(f"{each.snr:.2g}"))
        return ratios

    def _colour(self, window: Window, colour: int, raw: Doubles, result: np.ndarray) -> _Part:
        """Return the outcome of one `colour` of a block's `window`."""
        plan, channel = self._plan, self._plan.image.channels_in(window).start + colour
        noise, place = plan.noises[channel], Place.of(plan.image, window, self._axes, None)
        known, kernels = ~np.isnan(raw), plan.operator.kernels
        whole = tuple(slice(0, side) for side in raw.shape)
        box = _inside(place, kernels[channel]) if kernels else whole
        thresholds = Thresholds(math.prod(plan.shape), raw.size)
        if not (finite := np.isfinite(result)).all():
            if len(gaps := np.flatnonzero(known & ~finite)):
                first = np.unravel_index(gaps[0], _planes(raw).shape)
                missing = Finding("missing", tuple(map(int, first)), "", thresholds.of(raw.size))
                return _Part(
                    channel,
                    math.inf,
                    0.0,
                    Comparison([self._placed(missing, place, whole, colour)]),
                )
            result = inpaint(result.astype(float), finite)
        if not (noisy := bool(noise.sigma)):  # then any change beyond a grey level in 500 is a loss
            low, high = float(np.nanmin(raw)), float(np.nanmax(raw))
            noise = Noise(max(high / 500 - low / 500, 1e-6 * abs(high), 1e-300), level=low)
        elif plan.image.data.dtype.kind in "iu" and plan.noises[channel].unsure:
            # A low guess may lie below the rounding to whole numbers, within which nothing is lost.
            noise = replace(noise, sigma=max(noise.sigma, 12**-0.5))
        seen = _in_sigmas(_as_calibrated(raw, noise, plan, place), noise)
        explained = sharp = _in_sigmas(result, noise)
        np.copyto(seen, sharp, where=~(known := known & ~np.isnan(seen)))
        ends = np.percentile(sample_of(sharp, 4000), (0.2, 99.8))
        snr = float(np.ptp(ends) / self._variance(noise, ends).flat[-1] ** 0.5) if noisy else 0.0
        variance = self._variance(noise, sharp)
        if not (removed := removed_share(_planes(seen), sharp, variance)):
            return _Part(channel, 0.0, snr, Comparison([]) if raw[box].size else None)
        if kernels:
            explained = np.asarray(mirrored_blur(sharp, kernels[channel]), np.float32)
            known &= raw < np.nanmax(raw)
            variance = self._variance(noise, explained[box])
        for end in noise.clipped:  # the result is rightly beyond it
            if end is not None:
                known &= abs(explained - (end - noise.level) / noise.sigma) > 2
        if not known[box].any():
            return _Part(channel, removed, snr)
        seen, explained, sharp, known = (
            _planes(each[box]) for each in (seen, explained, sharp, known)
        )
        np.copyto(seen, explained, where=~known)
        _remove_offsets(seen, explained, plan.settings.stripes)
        rounding = (plan.image.data.dtype.kind in "iu") * min(1 / noise.sigma, 1e3) ** 2 / 12
        pair = Pair(seen, explained, known, _planes(variance), _spectrum(noise), rounding)
        found = compare_blurred(pair, sharp, thresholds) if kernels else compare(pair, thresholds)
        placed = [self._placed(each, place, box, colour) for each in found.findings]
        return _Part(
            channel, removed / min(found.level, 1) ** 2, snr, found._replace(findings=placed)
        )

    def _variance(self, noise: Noise, light: Singles) -> Singles:
        """Return the variance that the run claims for each pixel, over σ², with any rounding."""
        stabiliser = noise.stabiliser(_SOFTENING)
        variance = np.ones((1, 1, 1)) if stabiliser is None else stabiliser.variance(light)  # type: ignore[arg-type]
        rounding = (self._plan.dtype.kind in "iu") * min(1 / noise.sigma, 1e3) ** 2 / 4
        return np.asarray(variance + rounding, np.float32)

    def _placed(self, found: Finding, block: Place, box: Window, colour: int) -> Finding:
        """Return a finding in the planes of a `box` of a `block`, with its place in the image."""
        image, place = self._plan.image, [span.start for span in block.window]
        flat = np.ravel_multi_index(
            found.place, (math.prod(shape_of(box[:-2])), *shape_of(box[-2:]))
        )
        for axis, span, step in zip(
            block.axes, box, np.unravel_index(flat, shape_of(box)), strict=True
        ):
            place[axis] += span.start + int(step)
        where = f"at {place_in_words(image, place)}"
        if image.rgb:
            place[image.axes.index("S")] = colour
            where += f", in {('red', 'green', 'blue')[colour]}"
        return found._replace(place=tuple(place), where=where, size=round(float(found.size), 1))

    def _remarks(self, parts: list[_Part], changed: set[int]) -> Iterator[str]:
        """Yield what limits the check, and the next step after any verdict but a pass."""
        plan = self._plan
        if changed and plan.noise_found and any(noise.unsure for noise in plan.noises):
            yield "The noise could not be told from fine texture; if you see noise, mark the background."
        if any(0 < snr < _DIM for snr in self.snr()):
            yield (
                "The signal is hardly above the noise, so small shapes in the result may be chance: "
                "see what would survive, and the blank control."
            )
        compared = [(each.found, plan.noises[each.channel]) for each in parts if each.found]
        if any(each.misfit for each, _ in compared):
            yield "Check the optics and the voxel size, or measure the PSF from beads."
        if failed := [each for each in compared if each[0].findings]:
            yield _after_failure(plan, *failed[0])
        elif not changed:
            yield _after_no_change(plan)


def place_in_words(image: Image, place: Sequence[int]) -> str:
    """Return an index into `image` as, for example, "plane 3, row 10, column 20"."""
    names = _AXES | ({"Q": "plane"} if len(image.series_axes) == 1 else {})
    return ", ".join(
        f"{names.get(role, f'axis {axis} at')} {place[axis]}"
        for axis, role in enumerate(image.axes)
        if image.shape[axis] > 1 and not (image.rgb and role == "S")
    )


def _after_failure(plan: Plan, found: Comparison, noise: Noise) -> str:
    """Return the next step after what was `found` in a channel: to undo its likeliest cause."""
    settings = plan.settings
    if found.findings[0].kind == "misfit":
        return "Check the optics and the voxel size. If they are right, try another strength."
    if noise.sigma and found.level * _DISAGREEMENT < 1:
        supported = short(noise.sigma * found.level)
        cure = f"give {supported} as σ" if plan.noise_found else "let it be found"
        return f"The noise is at most σ = {supported}, and not {short(noise.sigma)}, so {cure}."
    if settings.strength > 1:
        return "Lower the strength to 1."
    if noise.stripes and not settings.stripes and found.findings[0].kind == "pattern":
        return "The stripes were removed only in part. Remove them, unless the lines are real."
    if settings.method == "split-moves":
        return "Split moves turn slopes into flat steps. Fields of Experts denoising keeps them."
    if plan.operator.axes:
        return "Look at the raw data in each place. Check the PSF, or lower the strength."
    linking = not plan.linked and any(each.planes > 1 for each in found.findings)
    cure = "link the planes" if linking else "lower the strength"
    return f"Look at the raw data in each place. To keep more, {cure}."


def _after_no_change(plan: Plan) -> str:
    """Return the next step after a result that is its raw data."""
    if plan.settings.strength < 1:
        return "Raise the strength to 1."
    if not plan.noise_found:
        return "If you see noise, it is more than the σ that was given, so let it be found."
    found = "Little" if any(noise.sigma for noise in plan.noises) else "No"
    return f"{found} noise was found; if you see noise, give its σ."


def _corrections(plan: Plan, defects: int) -> Iterator[str]:
    """Yield all that a `plan` has changed on purpose, beside the noise and the blur.

    If it has mended no pixel itself, the `defects` count that the check has seen go.
    """
    if count := plan.counts.get(MENDED, defects):
        yield f"{count:,} hot or dead pixel{'s' * (count > 1)} replaced"
    if stripes := plan.settings.stripes:
        yield f"stripes removed from {LINES[stripes]}"
        if any(noise.ripple for noise in plan.noises):
            yield "a scanner's ripple removed"
    if plan.settings.line_shift == "remove" and any(noise.comb for noise in plan.noises):
        yield "the shift of every second line removed"
    if any(noise.camera for noise in plan.noises):
        yield "the camera's offsets and gains evened out"
    if any(end is not None for noise in plan.noises for end in noise.clipped):
        yield "the bias of clipped values removed"
    if plan.image.mask is not None:
        yield "marked pixels filled in"
    if count := plan.counts.get(CLIPPED, 0):
        yield f"{count:,} pixel{'s' * (count > 1)} clipped to fit {plan.dtype.name}"


def _as_calibrated(raw: Doubles, noise: Noise, plan: Plan, place: Place) -> Doubles:
    """Return the `raw` pixels after a camera's maps, and less the scanner's faults that were to go."""
    with_ripple, with_comb = not plan.settings.stripes, plan.settings.line_shift == "keep"
    if (noise.ripple and not with_ripple) or (noise.comb and not with_comb):
        scan = ScanCorrection(raw, noise, place.window[place.axes[-2]].start, with_comb)
        raw = scan.restore(scan.pixels, with_ripple)
    return clean(raw, noise, Treatment(1.0, "keep"), place).pixels if noise.camera else raw


def _remove_offsets(raw: Singles, explained: Singles, stripes: str | None) -> None:
    """Take from each line of `raw` that was to lose its `stripes` the mean of its residual."""
    for lines, axis in (("rows", 2), ("columns", 1)):
        if stripes in (lines, "both"):
            raw -= np.mean(raw - explained, axis, keepdims=True)


@lru_cache(16)
def _spectrum(noise: Noise) -> Doubles | None:
    """Return the spectrum of one colour's noise, which in a photograph mixes brightness and hue."""
    bright, hue = (
        np.ones((len(FREQUENCIES),) * 2) if each is None else each.power(FREQUENCIES, FREQUENCIES)
        for each in (noise.shape, noise.hue_spectrum or noise.shape)
    )
    share = (1 + 2 * noise.colour_correlation) / 3
    return share * bright + (1 - share) * hue if noise.shape or noise.hue_spectrum else None


def _in_sigmas(pixels: np.ndarray, noise: Noise) -> Singles:
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = np.subtract(pixels, noise.level, dtype=float, order="C")
        scaled *= 1 / noise.sigma
        return np.asarray(np.clip(scaled, -1e6, 1e6, out=scaled), np.float32)


def _planes(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values).reshape(-1, *values.shape[-2:])


def _inside(place: Place, kernel: Doubles) -> Window:
    """Return the box of a block whose light comes mostly from within the block.

    Of a whole axis, the middle third always counts.
    """
    sides = [shape_of(place.window)[axis] for axis in place.axes]
    margins = [0] * (len(sides) - kernel.ndim) + [far + 1 for far in reach(kernel, _FROM_OUTSIDE)]
    return tuple(
        slice(margin := min(far, side // (3 if side == place.shape[axis] else 1)), side - margin)
        for axis, side, far in zip(place.axes, sides, margins, strict=True)
    )


def inspected(plan: Plan, result: Image) -> Check:
    """Return the check of a whole `result`."""
    inspection = Inspection(plan)
    for block in plan.blocks:
        inspection.add(block.target, result.reader.read(block.target))
    return inspection.check()
