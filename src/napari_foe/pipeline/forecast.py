"""About how long a job will take and how much memory it needs, told without reading a pixel.

A small simulated block is surveyed and solved with the job's settings, and its time is scaled to the
job's blocks. `benchmarks/window.py` compares the forecasts with real runs.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from napari_foe._utils.parallel import thread_count, threads
from napari_foe.image import Image, Window, shape_of
from napari_foe.image.axes import axis_index
from napari_foe.image.output import default_dtype
from napari_foe.optics.kernels import Kernel
from napari_foe.optics.matching import Blur, PSFs, matched
from napari_foe.pipeline.cutting import blocks_for, footprint_for
from napari_foe.pipeline.inspection import inspected
from napari_foe.pipeline.methods import Method, check_settings, obstacle_to_linking
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.settings import Settings

#: The shape of the block that is timed, by the number of its linked axes.
_TIMED = (224, 224), (12, 80, 80), (4, 6, 56, 56)
#: A padded value of a blur's transforms needs this share of the memory of one that is solved.
_PADDED = 0.15
#: Each thread after the first adds this share of its speed.
_SHARING = 0.55


class _Timing(NamedTuple):
    """The seconds of one thread: for the survey of a channel, and for a value of a block."""

    survey: float
    value: float
    method: Method


_TIMINGS: dict[object, _Timing] = {}


class Forecast(NamedTuple):
    """The time of a job, and the memory for its blocks and its result."""

    seconds: float
    memory: float


def forecast(image: Image, settings: Settings, region: Window, psf: PSFs | None = None) -> Forecast:
    """Return the forecast for the `Plan` with these arguments."""
    check_settings(settings, psf is not None)
    image, psfs = (image, ()) if psf is None else matched(image, psf)
    blur = Blur(image, psfs)
    linked, kernel = (
        blur.axes[:-2] or _likely_linked(image, settings),
        next(iter(blur.kernels), None),
    )
    timing, footprint = _timed(settings, len(linked), kernel), footprint_for(blur.axes)
    blocks = blocks_for(image, region, linked, [timing.method], settings.tile, footprint)
    values, sides = math.prod(shape_of(region)), shape_of(blocks.at([0] * len(region)).outer)
    seconds = timing.value * values * blocks.overhead
    seconds *= _padding([sides[axis] for axis in image.plane], kernel)
    seconds /= 1 + _SHARING * (min(thread_count(), 8) - 1)
    result = values * np.dtype(settings.dtype or default_dtype(image.data.dtype)).itemsize
    padding = _padding([sides[axis] for axis in blur.axes], kernel)
    block = footprint.bytes_a_value * blocks.largest * (1 + _PADDED * padding)
    return Forecast(seconds + timing.survey * len(image.by_channel(region)), block + result)


def _timed(settings: Settings, linked: int, kernel: Kernel | None) -> _Timing:
    """Return the timing of a block with so many `linked` axes. Each kind of job is timed once."""
    blur = () if kernel is None else kernel.shape
    key = settings.method, settings.model, repr(settings.solver), linked, blur
    if key not in _TIMINGS:
        shape = (2,) * (linked - 2) + _TIMED[min(linked, 2)]
        own = Settings(settings.method, settings.model, solver=settings.solver)
        own, image = replace(own, linked_axes=tuple(range(linked))), Image.of(_simulated(*shape))
        with threads(1):
            began = time.thread_time()
            plan = Plan(image, own, guess_channels=False, psf=kernel)
            surveyed = time.thread_time()
            inspected(plan, Image.of(plan.run()))
        value = (time.thread_time() - surveyed) / math.prod(shape) / _padding(shape[-2:], kernel)
        _TIMINGS[key] = _Timing(surveyed - began, value, plan.methods[0])
    return _TIMINGS[key]


def _padding(sides: Sequence[int], kernel: Kernel | None) -> float:
    """Return by which factor a `kernel` enlarges the last axes of a block, which have these `sides`."""
    return 1.0 if kernel is None else math.prod(1 + np.divide(kernel.shape[-len(sides) :], sides))


def _likely_linked(image: Image, settings: Settings) -> tuple[int, ...]:
    if obstacle_to_linking(settings):
        return ()
    if isinstance(settings.linked_axes, str):
        return tuple(image.linkable_axes[-1:])
    return tuple(axis_index("linked_axes", axis, len(image.shape)) for axis in settings.linked_axes)


def _simulated(*shape: int) -> np.ndarray:
    """Return counts of a moving pattern with an event, which take a run through most of its code."""
    places = np.indices(shape)
    light = 12 + 8 * np.sin(places[-1] / 3 + places[0] / 2) * np.sin(places[-2] / 4)
    light[(*[side // 2 for side in shape[:-1]], slice(None))] += 8
    return np.asarray(np.random.default_rng(0).poisson(light))


@cache
def warm_up(method: str, blurred: bool) -> None:
    """Run a `method` on a small plane and stack, so that its code is compiled and loaded."""
    for shape in ((48, 48), (12, 40, 40))[: 1 + (method == "foe")]:
        psf = np.ones((3,) * len(shape)) if blurred else None
        plan = Plan(Image.of(_simulated(*shape)), Settings(method), psf=psf)
        inspected(plan, Image.of(plan.run()))
