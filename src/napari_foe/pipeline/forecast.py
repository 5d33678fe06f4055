"""About how long a job will take and how much memory it needs, told without reading a pixel.

The unit of work is about a pixel of a plane under the default model, and this computer's `pace` turns
that into seconds. `benchmarks/window.py` compares the forecasts with real runs.
"""

import math
import time
from functools import cache
from typing import NamedTuple

import numpy as np

from napari_foe._utils.parallel import thread_count, threads
from napari_foe.experts.model_files import load_model
from napari_foe.experts.objective import Objective
from napari_foe.experts.problem import FoEProblem
from napari_foe.image import Image, Window, shape_of
from napari_foe.image.axes import axis_index
from napari_foe.image.output import default_dtype
from napari_foe.optics.matching import Blur, PSFs, matched
from napari_foe.pipeline.cutting import blocks_for, footprint_for
from napari_foe.pipeline.inspection import Inspection
from napari_foe.pipeline.methods import (
    Method,
    check_settings,
    method_for,
    model_for,
    obstacle_to_linking,
)
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.settings import Settings
from napari_foe.pipeline.survey.linking import links_of

#: A unit of work takes as long as so many of the solver's products with its matrix.
_PRODUCTS = 100
#: A padded value of a blur's transforms needs this share of the memory of one that is solved.
_PADDED = 0.15
#: The work of a pixel apart from the solver: in a plane, and where planes are linked.
_BESIDE_THE_SOLVER = 0.35, 0.7
#: That of one step of a denoising for each filter, and of all the steps of split moves.
_A_FILTER, _SPLIT_MOVES = 0.0052, 1.3
#: That of a guided prior: for its solver, and for each weight of its guide.
_GUIDED, _A_WEIGHT = 0.15, 3.5e-7
#: That of one step of a deconvolution: for its prior, and for its blur at each padded value.
_A_PRIOR, _A_BLUR = 0.05, 0.012
#: That of a channel's survey: of a plane, and of a stack.
_SURVEY = 120_000, 200_000
#: Each thread after the first adds this share of its speed.
_SHARING = 0.55
#: The likeness of planes is not known before the survey. This is a usual one, in dB.
_LIKENESS = 1.0


class Forecast(NamedTuple):
    """The time of a job, and the memory for its blocks and its result."""

    seconds: float
    memory: float


def forecast(image: Image, settings: Settings, region: Window, psf: PSFs | None = None) -> Forecast:
    """Return the forecast for the `Plan` with these arguments. The first call measures the `pace`."""
    check_settings(settings, psf is not None)
    image, psfs = (image, ()) if psf is None else matched(image, psf)
    blur = Blur(image, psfs)
    linked = blur.axes[:-2] or _likely_linked(image, settings)
    links = links_of([_LIKENESS] * len(linked))
    method, footprint = method_for(settings, links, blur.kernels), footprint_for(blur.axes)
    blocks = blocks_for(image, region, linked, [method], settings.tile, footprint)
    values, sides = math.prod(shape_of(region)), shape_of(blocks.at([0] * len(region)).outer)
    padding = 1.0
    if psfs:
        padding = math.prod(
            1 + np.divide(blur.kernels[0].shape, [sides[axis] for axis in blur.axes])
        )
    work = _work(settings, method, len(linked), padding * bool(psfs))
    work = work * values * blocks.overhead / (1 + _SHARING * (min(thread_count(), 8) - 1))
    work += _SURVEY[bool(linked)] * len(image.by_channel(region))
    result = values * np.dtype(settings.dtype or default_dtype(image.data.dtype)).itemsize
    block = footprint.bytes_a_value * blocks.largest * (1 + _PADDED * padding)
    return Forecast(work * pace(), block + result)


def _likely_linked(image: Image, settings: Settings) -> tuple[int, ...]:
    if obstacle_to_linking(settings):
        return ()
    if isinstance(settings.linked_axes, str):
        return tuple(image.linkable_axes[-1:])
    return tuple(axis_index("linked_axes", axis, len(image.shape)) for axis in settings.linked_axes)


def _work(settings: Settings, method: Method, linked: int, padding: float) -> float:
    """Return the work of one value. A blur's transforms hold `padding` times as many, and else 0."""
    beside = _BESIDE_THE_SOLVER[bool(linked)]
    if settings.method == "split-moves":
        return beside + _SPLIT_MOVES
    if not padding:
        model = model_for(settings, False)
        guide = model.guide.weights.size * _A_WEIGHT + _GUIDED if model.guide else 0
        return max(linked, 1) * (beside + guide + _A_FILTER * len(model.filters) * method.steps)
    return beside + method.steps * (_A_PRIOR * (settings.method == "foe") + _A_BLUR * padding)


def _made_up(*shape: int) -> np.ndarray:
    """Return counts of a moving pattern with an event, which take a run through most of its code."""
    places = np.indices(shape)
    light = 12 + 8 * np.sin(places[-1] / 3 + places[0] / 2) * np.sin(places[-2] / 4)
    light[(*[side // 2 for side in shape[:-1]], slice(None))] += 8
    return np.asarray(np.random.default_rng(0).poisson(light))


@cache
def pace() -> float:
    """Return the seconds that one thread of this computer takes for a unit of work."""
    objective = Objective(FoEProblem(image := _made_up(128, 256), load_model(), 3.0))
    flat, out, times = objective.flat(image), objective.layout.zeros(), []
    with threads(1):
        objective.evaluate(flat)
        for _ in range(20):
            began = time.perf_counter()
            objective.multiply(flat, out)
            times.append(time.perf_counter() - began)
    return _PRODUCTS * min(times) / image.size


@cache
def warm_up(method: str, blurred: bool) -> None:
    """Run a `method` on a small plane and stack, so that its code is compiled and loaded."""
    for shape in ((48, 48), (12, 40, 40))[: 1 + (method == "foe")]:
        psf = np.ones((3,) * len(shape)) if blurred else None
        plan = Plan(Image.of(_made_up(*shape)), Settings(method), psf=psf)
        inspection = Inspection(plan)
        for block in plan.blocks:
            part = plan.image.cut(block.outer)
            inspection.add(block.target, plan.solve(block, part), part.cut(block.inner))
