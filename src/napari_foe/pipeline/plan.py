"""An image, its survey and its operator, and the steps that solve a block."""

import copy
import math
from collections import Counter, deque
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe._utils.memory import require_memory
from napari_foe._utils.parallel import thread_count
from napari_foe.experts.model_files import load_model
from napari_foe.image import Image, Window, shape_of
from napari_foe.image.blocks import Block, Blocks
from napari_foe.image.holes import deepest_hole
from napari_foe.image.limits import check_limits, require_result_memory
from napari_foe.image.output import beyond, converted, default_dtype, measured_pixels, merged
from napari_foe.image.windows import contains, with_span
from napari_foe.noise.data_term.cleaning import Place, Treatment
from napari_foe.noise.data_term.term import extra_halo
from napari_foe.noise.finding import find_noises
from napari_foe.noise.surveyed import UNSURE, SurveyedNoise
from napari_foe.optics.matching import Blur, PSFs, blurred_axes, matched
from napari_foe.pipeline.cutting import blocks_for, footprint_for, is_sequential
from napari_foe.pipeline.execution import BlockProgress, execute, side_by_side
from napari_foe.pipeline.methods import Method, check_settings, method_for, obstacle_to_linking
from napari_foe.pipeline.recipe import PreparedBlock, Raw
from napari_foe.pipeline.settings import Settings
from napari_foe.pipeline.survey.planes import Measured, PlaneSurveys, Stretch
from napari_foe.pipeline.survey.survey import SurveyRequest, take_survey
from napari_foe.pipeline.tracks import Tracks
from napari_foe.solving import Solver

#: The keys of a plan's counts: defective pixels replaced, planes with a noise level of their own,
#: and planes that were surveyed separately.
MENDED, LEVELLED, APART = "mended_pixels", "planes_of_another_level", "planes_surveyed_apart"
#: Likewise the pixels of the result that its type cannot hold.
CLIPPED = "clipped_pixels"

#: The most that a halo is widened to reach the known pixels around a masked hole.
_DEEPEST_HOLE = 256


def survey_request(
    settings: Settings, blurred: tuple[int, ...] = (), guess_channels: bool = True
) -> SurveyRequest:
    """Return what a survey must know of the `settings`, for an image that is `blurred` along axes."""
    model = load_model(settings.model) if settings.method == "foe" else None
    # A guide must be told the true σ, so its prior takes the strength as a weight.
    strength = 1.0 if model and model.guide and not blurred else settings.strength
    treatment = Treatment(strength, settings.hot_pixels, settings.stripes, settings.line_shift)
    tuned = any(each and each.tuning for each in (model, model and model.stack))
    links = not obstacle_to_linking(settings)
    return SurveyRequest(
        settings.noise, settings.linked_axes, treatment, links, tuned, blurred, guess_channels,
        settings.motion == "auto",
    )  # fmt: skip


class Plan:
    """The work on a `region` of an image, as `blocks` that can be solved in any order.

    With a `psf` that has the image's sampling it is a deconvolution, and without one a denoising.
    Making it surveys a sample of the image, which may find channels if `guess_channels`.
    """

    is_error_map = False

    def __init__(
        self,
        image: Image,
        settings: Settings,
        region: Window | slice | None = None,
        guess_channels: bool = True,
        psf: PSFs | None = None,
    ) -> None:
        check_settings(settings, psf is not None)
        self.region = image.region(region)
        check_limits(image, self.region)
        #: The shape and the type of the result.
        self.shape = shape_of(self.region)
        self.dtype = np.dtype(settings.dtype or default_dtype(image.data.dtype))
        image, psfs = (image, ()) if psf is None else matched(image, psf)
        brief = survey_request(
            settings, blurred_axes(image, psfs[0]) if psfs else (), guess_channels
        )
        self.survey = survey = take_survey(image, self.region, brief)
        if survey.channel_axis != image.channel_axis:
            image = image.with_axes(survey.channel_axis)
        self.image, self.operator = image, Blur(image, psfs)
        self.noises, self.linked = survey.noises, survey.linked
        self.noise_found = brief.noise is None
        if self.linked and not (psfs or brief.links):
            raise ValueError(
                f"linked_axes cannot be {self.linked}: {obstacle_to_linking(settings)}."
            )
        noise = self.noises if self.noises[1:] else self.noises[0]
        #: The settings that repeat this plan without looking for the noise and the linked axes.
        self.settings = replace(settings, noise=noise, linked_axes=self.linked)
        #: The method of each channel in the region, where the colours of RGB are all channel 0.
        self.methods: dict[int, Method] = {}
        for number, own in image.by_channel(self.region).items():
            channel = survey.channels[number]
            kernels = self.operator.kernels[image.channels_in(own)]
            method = method_for(settings, channel.links, kernels)
            self.methods[number] = (
                method if channel.statistics is None else method.tuned_to(channel)
            )
        self._footprint = footprint_for(self.operator.axes)
        self.blocks = self._cut(0)
        #: A typical value of each channel, for blocks in a hole that see no known pixel.
        self._levels = [noise.level for noise in self.noises]
        if any(self.blocks.counts[a] > 1 or self.shape[a] < image.shape[a] for a in image.plane):
            depth = deepest_hole(image, self.region, _DEEPEST_HOLE)
            self.blocks = self._cut(depth)
            if depth == _DEEPEST_HOLE and not self.noise_found:
                self._levels = [noise.level for noise in find_noises(image, self.region)]
        self._measured: Measured = {}
        #: The motion that has been found in the blocks that this process has begun.
        self.tracks = Tracks(image)
        self._counts: dict[tuple[int, ...], Counter[str]] = {}

    def _cut(self, hole: int) -> Blocks:
        """Return blocks whose halo reaches the known pixels around a masked `hole` of this depth."""
        extra = extra_halo(self.noises, self.survey.brief.treatment)
        more, methods = (extra[0] + hole, extra[1] + hole), list(self.methods.values())
        return blocks_for(
            self.image, self.region, self.linked, methods, self.settings.tile, self._footprint, more
        )

    def noises_of(self, window: Window) -> tuple[SurveyedNoise, ...]:
        """Return the noise of each colour of `window`."""
        return self.noises[self.image.channels_in(window)]

    @property
    def is_sequential(self) -> bool:
        """Whether blocks are solved one at a time, on all threads, to bound the memory."""
        return is_sequential(self.blocks, self.linked)

    @property
    def unchanged(self) -> str | None:
        """Why the image, or some of its channels, will not be denoised. None if all will be."""
        channels = range(3) if self.image.rgb else self.methods
        quiet = [str(channel) for channel in channels if not self.noises[channel].sigma]
        cause = "No noise was found" if self.noise_found else "The noise was given as 0"
        if len(quiet) == len(channels):
            return f"{cause}, so the image comes back as it is. To smooth it anyway, give sigma."
        return (
            f"{cause} in channel {', '.join(quiet)}, which comes back as it is." if quiet else None
        )

    @property
    def cautions(self) -> list[str]:
        """What a user must be told: of noise that is a guess, and of pixels clipped so far."""
        unsure = self.noise_found and any(noise.unsure for noise in self.noises)
        clipped = self.counts.get(CLIPPED, 0)
        return [UNSURE] * unsure + [
            f"{clipped:,} pixel(s) of the result did not fit in {self.dtype.name}, and were clipped."
        ] * bool(clipped)

    @property
    def counts(self) -> dict[str, int]:
        """What was done to the blocks that this process has begun, such as pixels mended."""
        return dict(sum(list(self._counts.values()), Counter[str]()))

    def steps(
        self,
        block: Block,
        part: Image | None = None,
        host: Callable[[Solver], Solver] = lambda solver: solver,
        measured: Measured | None = None,
    ) -> Generator[BlockProgress, None, None]:
        """Solve one `block`, and yield after each step. To cancel, stop iterating.

        `part` is ``image.cut(block.outer)``, for a caller that has read it already, and `measured` is
        what `measure` gave for its planes. `host` may put the solver in another process.
        """
        values = math.prod(shape_of(block.outer))
        require_memory(
            self._footprint.bytes_a_value * values,
            f"A tile of {values:,} values",
            "Choose a smaller tile.",
        )
        part, linked = part or self.image.cut(block.outer), self.linked
        inner = tuple(block.inner[axis] for axis in (*linked, *part.plane))
        pixels, untouched = measured_pixels(part, linked, bool(self.operator.axes))
        kept, colours = part.cut(block.inner), self.image.channels_in(block.outer)
        if untouched[inner].all():
            yield BlockProgress([], partial(converted, np.asarray(kept.data), self.dtype), 1.0)
            return
        # Noise may well carry a pixel beyond the range, and the result bring it back.
        if beyond(pixels[inner], self.dtype, 0.5 + 5 * max(n.sigma for n in self.noises[colours])):
            raise ValueError(
                f"The image has values from {np.nanmin(pixels):g} to {np.nanmax(pixels):g}, which "
                f"{self.dtype.name} cannot hold. Choose a larger dtype, or scale the image first."
            )
        if np.isnan(pixels).all():
            pixels[...] = self._levels[colours]
        planes = self._planes(part, block.outer, self._measured if measured is None else measured)
        wanted, method = np.zeros(pixels.shape[:-3], bool), self.methods[colours.start]
        wanted[inner[:-2]] = True
        stretches = planes.stretches(block.outer, wanted, method.halo[:-2])
        self._counts[tuple(span.start for span in block.target)] = counts = Counter[str]()
        first_tile = not any(block.target[axis].start for axis in part.plane)

        def restored(before: Doubles, stretch: Stretch, new: Callable[[], Doubles]) -> Doubles:
            if not stretches[1:]:
                return new()
            (after := before.copy())[stretch.own] = new()[stretch.own[stretch.planes]]
            return after

        def output(picture: Callable[[], Doubles]) -> np.ndarray:
            counts[CLIPPED] = beyond(denoised := picture()[inner], self.dtype)
            return merged(kept, linked, denoised, untouched[inner], self.dtype)

        done = np.nan_to_num(pixels) if stretches[1:] else pixels
        for number, stretch in enumerate(stretches):
            own, last = stretch.own[stretch.planes], stretch is stretches[-1]
            begun = self._prepared(block.outer, pixels, stretch, planes)
            counts[MENDED] += int(np.count_nonzero(begun.term.mended[own][:, *inner[-2:]]))
            if first_tile and stretch.survey is not self.survey.channels[colours.start]:
                counts[APART] += int(own.sum())
            elif first_tile and stretch.levels is not None:
                counts[LEVELLED] += int(np.count_nonzero(abs(np.log(stretch.levels[own])) > 0.1))
            with closing(side_by_side(begun.problems, host(method.solver))) as rounds:
                for step, results in enumerate(rounds):
                    running = any(result.status == "running" for result in results)
                    share = number + (min(step / method.steps, 0.95) if running else 1.0)
                    picture = partial(restored, done, stretch, partial(begun.picture, results))
                    yield BlockProgress(
                        results, partial(output, picture), share / len(stretches), number
                    )
            done = done if last else picture()

    def _prepared(
        self, window: Window, pixels: Doubles, stretch: Stretch, planes: PlaneSurveys
    ) -> PreparedBlock:
        """Take a `stretch` of the `pixels` in a block's `window` forward through the recipe."""
        survey, colours = stretch.survey, self.image.channels_in(window)
        for axis, span in zip(self.linked, stretch.planes, strict=True):
            first = window[axis].start
            window = with_span(window, axis, first + span.start, first + span.stop)
        method = self.methods[colours.start]
        if survey.statistics is None or survey is not self.survey.channels[colours.start]:
            method = method.tuned_to(planes.tuned(survey, window))
        place = Place.of(self.image, window, self.linked, stretch.levels)
        treatment = self.survey.brief.treatment._replace(latitude=self.settings.strength)
        kernels = self.operator.kernels[colours]
        raw = Raw(pixels[stretch.planes], survey.noises, treatment, place, kernels)
        begun = PreparedBlock(method.recipe(), raw)
        for motion in begun.motions:
            self.tracks.add(window, self.linked, motion)
        return begun

    def stretches(
        self, window: Window, part: Image | None = None, measured: Measured | None = None
    ) -> list[Stretch]:
        """Return the noises of the planes of a `window`, each with its levels in all of those planes."""
        measured = self._measured if measured is None else measured
        planes = PlaneSurveys(self.image, self.survey, lambda _: self.image, measured)
        planes = planes if part is None else self._planes(part, window, measured)
        sides = [window[axis].stop - window[axis].start for axis in self.linked]
        stretches = []
        for each in planes.stretches(window, np.ones(sides, bool), [0] * len(sides)):
            levels = None if each.levels is None else np.ones((*sides, 1, 1))
            if levels is not None:
                levels[each.planes] = each.levels
            stretches.append(each._replace(levels=levels))
        return stretches

    def aside(self) -> "Plan":
        """Return a copy whose results are not rounded, and whose work is not counted here."""
        other = copy.copy(self)
        other.dtype, other.tracks, other._counts = np.dtype(float), Tracks(self.image), {}
        return other

    def measure(self, section: Window, part: Image) -> Measured:
        """Return the per-plane measurements of a `section` of the stack, which was cut as `part`."""
        self._planes(part, section, measured := Measured()).measure_all(section)
        return measured

    def _planes(self, part: Image, window: Window, measured: Measured) -> PlaneSurveys:
        image, held = self.image, part.placed(window, self.image.shape)
        return PlaneSurveys(
            image, self.survey, lambda wanted: held if contains(window, wanted) else image, measured
        )

    def solve(
        self, block: Block, part: Image | None = None, measured: Measured | None = None
    ) -> np.ndarray:
        """Return what goes to `block.target` after all `steps`."""
        reports = execute(partial(self.steps, part=part, measured=measured), [block])
        return deque(reports, maxlen=1)[0][1].pixels()

    def blank(self) -> np.ndarray:
        """Return zeros of the result's shape and type, if they fit in memory."""
        require_result_memory(self.shape, self.dtype)
        return np.zeros(self.shape, self.dtype)

    def workers(self, blocks: int) -> int:
        """Return how many of so many `blocks` may be solved at the same time."""
        return 1 if self.is_sequential else min(blocks, thread_count())

    def filling(self, result: np.ndarray) -> Generator[float, None, None]:
        """Solve every block into a `result`, and yield the share that is done. Close it to cancel."""
        blocks, shares, done = list(self.blocks), dict[int, float](), 0.0
        workers = self.workers(len(blocks))
        with closing(execute(self.steps, blocks, workers if workers > 1 else None)) as reports:
            for number, progress in reports:
                if progress.share == 1:
                    result[blocks[number].target] = progress.pixels()
                done += progress.share - shares.get(number, 0.0)
                shares[number] = progress.share
                yield done / len(blocks)

    def run(self) -> np.ndarray:
        """Solve every block, and return the result. Ctrl-C ends all threads within their step."""
        with closing(self.filling(result := self.blank())) as shares:
            deque(shares, maxlen=0)
        return result

    def without_pixels(self) -> "Plan":
        """Return a copy that is cheap to pickle. A worker must be given the pixels that it reads."""
        light, image = copy.copy(self), self.image
        nothing = Image(
            np.zeros((0,) * len(image.shape), image.data.dtype), image.axes, rgb=image.rgb
        )
        light.image, light._measured = (
            nothing.placed((slice(0, 0),) * len(image.shape), image.shape),
            {},
        )
        return light
