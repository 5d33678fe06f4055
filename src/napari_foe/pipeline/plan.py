"""An image and its settings with everything resolved, and the one loop that denoises a block."""

import copy
import math
import threading
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from napari_foe._utils.hints import Doubles, Values
from napari_foe._utils.memory import require_memory
from napari_foe._utils.parallel import check_cancelled, spread
from napari_foe.image import Image, Window, shape_of
from napari_foe.image.holes import deepest_hole
from napari_foe.physics.data_term.term import Place, Treatment, extra_halo, standardise
from napari_foe.physics.noise.model import Noise
from napari_foe.physics.observation import Observation
from napari_foe.pipeline import resolving
from napari_foe.pipeline.blocks import TILE, Block, Blocks
from napari_foe.pipeline.methods import METHODS, Denoiser, Method
from napari_foe.pipeline.output import converted, default_dtype, measured_pixels, merged
from napari_foe.pipeline.progress import BlockProgress, side_by_side
from napari_foe.pipeline.settings import Settings
from napari_foe.solving import Result, Solver
from napari_foe.survey.noise.channels import find_noise
from napari_foe.survey.sampling import Sample, samples_of

_BYTES_A_VALUE = 350
#: The most that a halo grows to see out of a masked hole.
_DEEPEST_HOLE = 256
#: Blocks that span planes and hold more values than this run one at a time, on all threads.
_LARGE_BLOCK = 1 << 19

Resolved = tuple[tuple[Noise, ...], tuple[int, ...], dict[int, Method]]


class Observed(Protocol):
    """A block as a method takes it, and the way back. See `Standardised`."""

    observations: list[Observation]
    counts: dict[str, int]

    def restore(self, solutions: Sequence[Values]) -> Doubles:
        """Return new pixels, in the image's units, for one solution of each observation."""


class Plan:
    """The denoising of a `region` of an image, as `blocks` that can be solved in any order.

    Making one reads a sample of the image, to find its noise, its linked axes, the prior that suits
    it and, if `guess_channels`, channels that it does not name.
    """

    def __init__(
        self,
        image: Image,
        settings: Settings,
        region: Window | slice | None = None,
        guess_channels: bool = True,
    ) -> None:
        self.region = image.region(region)
        #: The shape and the type of the result.
        self.shape = shape_of(self.region)
        self.dtype = np.dtype(settings.dtype or default_dtype(image.data.dtype))
        if guess_channels:
            image = resolving.with_channels(image, self.region, settings)
        self.image = image
        self._image_shape = image.shape
        self._channel_axis = None if image.rgb else image.channel_axis
        self.noise_found = settings.noise is None
        self._treatment = Treatment(settings.strength, settings.hot_pixels, settings.stripes)
        self._untuned: dict[int, Denoiser] = {}
        #: The noise of each channel or colour; the axes along which planes are solved together; and
        #: the method of each channel in the region, where the colours of RGB are all channel 0.
        self.noises, self.linked, self.methods = self._resolved(settings)
        noise = self.noises if self.noises[1:] else self.noises[0]
        #: The settings that repeat this plan without looking at a sample.
        self.settings = replace(settings, noise=noise, linked_axes=self.linked)
        self.blocks = self._cut(0)
        #: A typical value of each channel, for blocks in a hole that see no known pixel.
        self._levels = [noise.level for noise in self.noises]
        if any(self.blocks.counts[a] > 1 or self.shape[a] < image.shape[a] for a in image.plane):
            depth = deepest_hole(image, self.region, _DEEPEST_HOLE)
            self.blocks = self._cut(depth)
            if depth == _DEEPEST_HOLE and not self.noise_found:
                self._levels = [noise.level for noise in find_noise(image, self.region)]
        self._counts: dict[tuple[int, ...], dict[str, int]] = {}

    def _resolved(self, settings: Settings) -> Resolved:
        noises = resolving.noises(self.image, self.region, settings)
        samples = samples_of(self.image, self.region, noises, settings)
        linked = resolving.linked_axes(self.image, settings, list(samples.values()))
        make = METHODS[settings.method]
        methods = {n: make(settings, linked, each) for n, each in samples.items()}
        sides = [(self.shape[axis], self.image.shape[axis]) for axis in self.image.plane]
        if not linked and all(kept == side <= (settings.tile or TILE) for kept, side in sides):
            self._untuned = methods
            return noises, linked, dict(methods)
        return noises, linked, {n: each.tuned_to(samples[n]) for n, each in methods.items()}

    def _method_for(self, part: Image, place: Place, observed: Observed) -> Method:
        """Return the method of a block. One that is a whole, unlinked plane gets a prior of its own."""
        if not self._untuned:
            return self.method_of(place.window)
        noises, whole = self.noises_of(place.window), observed.observations
        sample = Sample(part, part.region(), noises, self._treatment, place=place, whole=whole)
        return self._untuned[self._channels_of(place.window).start or 0].tuned_to(sample)

    def _standardised(self, pixels: Doubles, place: Place) -> Observed:
        return standardise(pixels, self.noises_of(place.window), self._treatment, place)

    @property
    def details(self) -> dict[str, object]:
        """What else decides the result, besides the image and the settings, as plain data."""
        return {}

    @property
    def notes(self) -> tuple[str, ...]:
        """The `details` in sentences, with any doubts about them."""
        return ()

    def _cut(self, hole: int) -> Blocks:
        """Return blocks whose halo reaches the known pixels around a masked `hole` of this depth."""
        methods, plane = self.methods.values(), self.image.plane
        widest = map(max, zip(*(method.halo for method in methods), strict=True))
        halos = dict(zip((*self.linked, *plane), widest, strict=True))
        extra = extra_halo(self.noises, self._treatment, bool(self.linked))
        halos |= {axis: halos[axis] + hole + more for axis, more in zip(plane, extra, strict=True)}
        alignment = math.lcm(*(method.alignment for method in methods))
        return Blocks(self.image, self.region, halos, alignment, self.settings.tile or TILE)

    def noises_of(self, window: Window) -> tuple[Noise, ...]:
        """Return the noise of each colour of `window`."""
        return self.noises[self._channels_of(window)]

    def _channels_of(self, window: Window) -> slice:
        return slice(None) if self._channel_axis is None else window[self._channel_axis]

    def method_of(self, window: Window) -> Method:
        """Return the method of the channel of `window`."""
        return self.methods[self._channels_of(window).start or 0]

    @property
    def one_at_a_time(self) -> bool:
        """Whether blocks are so large that all threads should share one, to bound the memory."""
        return bool(self.linked) and self.blocks.largest > _LARGE_BLOCK

    @property
    def unchanged(self) -> str | None:
        """Why the image, or some of its channels, will not be denoised. None if all will be."""
        noises = (
            self.noises if self._channel_axis is None else [self.noises[c] for c in self.methods]
        )
        cause = "No noise was found" if self.noise_found else "The noise was given as 0"
        if not any(noise.sigma for noise in noises):
            return f"{cause}, so the image comes back as it is. To smooth it anyway, give sigma."
        channels = range(len(noises)) if self._channel_axis is None else self.methods
        quiet = ", ".join(str(channel) for channel in channels if not self.noises[channel].sigma)
        return f"{cause} in channel {quiet}, which comes back as it is." if quiet else None

    @property
    def counts(self) -> dict[str, int]:
        """What was done to the blocks that this process has begun, such as pixels mended."""
        return dict(sum(map(Counter, list(self._counts.values())), Counter[str]()))

    def steps(
        self,
        block: Block,
        part: Image | None = None,
        host: Callable[[Solver], Solver] = lambda solver: solver,
    ) -> Generator[BlockProgress, None, None]:
        """Denoise one `block`, and yield after each step. To cancel, stop iterating.

        `part` is ``image.cut(block.outer)``, for a caller that has read it already. `host` may put
        the solver in another process.
        """
        values = math.prod(shape_of(block.outer))
        require_memory(
            _BYTES_A_VALUE * values, f"A tile of {values:,} values", "Choose a smaller tile."
        )
        part, linked = part or self.image.cut(block.outer), self.linked
        axes = (*linked, *part.plane)
        inner = tuple(block.inner[axis] for axis in axes)
        place = Place(self._image_shape, block.outer, axes, inner, part.channel_axis)
        pixels, untouched = measured_pixels(part, linked)
        kept = part.cut(block.inner)
        if untouched[place.inner].all():
            yield BlockProgress([], partial(converted, np.asarray(kept.data), self.dtype), 1.0)
            return
        if np.isnan(pixels).all():
            pixels[...] = self._levels[self._channels_of(block.outer)]
        check_cancelled()
        standardised = self._standardised(pixels, place)
        self._counts[tuple(span.start for span in block.target)] = standardised.counts
        check_cancelled()
        method = self._method_for(part, place, standardised)
        posed = [method.pose(each, n) for n, each in enumerate(standardised.observations)]

        def output(results: Sequence[Result]) -> np.ndarray:
            solutions = [each.solution(r.image) for each, r in zip(posed, results, strict=True)]
            denoised = standardised.restore(solutions)[place.inner]
            return merged(kept, linked, denoised, untouched[place.inner], self.dtype)

        with closing(side_by_side(posed, host(method.solver))) as rounds:
            for step, results in enumerate(rounds):
                running = any(result.status == "running" for result in results)
                share = min(step / method.steps, 0.95) if running else 1.0
                yield BlockProgress(results, partial(output, results), share)

    def solve(
        self, block: Block, part: Image | None = None, stop: threading.Event | None = None
    ) -> np.ndarray:
        """Return what goes to `block.target`: after all `steps`, or as soon as `stop` is set."""
        with closing(self.steps(block, part)) as steps:
            return next(p for p in steps if p.share == 1 or (stop and stop.is_set())).pixels()

    def blank(self) -> np.ndarray:
        """Return zeros of the result's shape and type, if they fit in memory."""
        require_memory(
            math.prod(self.shape) * self.dtype.itemsize,
            f"A result of shape {self.shape}",
            "Write it to OME-Zarr, or pass a Dask array, which gives a lazy result.",
        )
        return np.zeros(self.shape, self.dtype)

    def run(self) -> np.ndarray:
        """Denoise every block, and return the result. Ctrl-C ends all threads after their step."""
        result, stop = self.blank(), threading.Event()

        def fill(block: Block) -> None:
            result[block.target] = self.solve(block, stop=stop)

        if self.one_at_a_time:
            for block in self.blocks:
                fill(block)
        else:
            spread(fill, list(self.blocks), stop)
        return result

    def without_image(self) -> "Plan":
        """Return a copy that is light to send to a worker, which must give `steps` each `part`."""
        light = copy.copy(self)
        del light.image
        return light
