"""The work behind the denoising widgets. It runs in a worker, and only calls back to the window."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from napari_foe.io.picture import Picture
from napari_foe.noise.sampling import guess_channel_axis
from napari_foe.pipeline.job import Job, Part
from napari_foe.pipeline.provenance import provenance
from napari_foe.pipeline.settings import Settings
from napari_foe.solving import Solver
from napari_foe.widgets.common.outputs import Output
from napari_foe.widgets.common.runner import Call, Run, Work
from napari_foe.widgets.common.scope import AUTOMATIC, Selection

#: The first few pictures wait for the screen, so that even a quick run is seen to clear.
_SHOWN_FRAMES = 4
#: After those, making pictures takes at most about a fifth of the time.
_FRAME_SECONDS, _FRAME_SPACING = 0.05, 4


@dataclass
class LiveJob:
    """What to denoise, and the main thread's functions that show it."""

    selection: Selection
    settings: Settings
    output: Output
    #: Takes the job, its first data, its provenance, and whether the old layer may be reused.
    opened: Callable[[Job, Any, dict[str, Any], bool], None]
    plotted: Callable[[int, float, float], None]
    advanced: Callable[[float, str], None]
    #: Whether to show the pictures on the way, and not only the last of each tile.
    animate: bool = True

    def _job(self) -> Job:
        selection = self.selection
        source = selection.source()
        whole = source.region(selection.region) == source.region()
        if whole and selection.channel_axis == AUTOMATIC and self.settings.noise is None:
            source = source.with_channel_axis(guess_channel_axis(source))
        elif isinstance(self.settings.noise, tuple) and selection.channel_axis == AUTOMATIC:
            fitting = (a for a in source.stack_axes if source.shape[a] == len(self.settings.noise))
            source = source.with_channel_axis(next(fitting, None))
        return Job(source, self.settings, selection.region)

    def in_memory(self, run: Run) -> Work:
        """Denoise tile by tile, the viewed plane first."""
        job = self._job()
        source, data = job.source, job.blank()
        if isinstance(source.data, np.ndarray):
            with np.errstate(all="ignore"):
                np.copyto(data, source.data[job.region], "unsafe")
        opening = partial(self.opened, job, data, provenance(job), self.output.is_intact())
        yield Call(opening, wait=self.animate)
        solver, viewed = run.host(job.method.solver), self.selection.viewed(source)
        others = (plane for plane in source.planes(job.region) if plane != viewed)
        count = math.prod(job.shape[axis] for axis in source.stack_axes)
        clock = _Clock(count * len(list(job.parts(viewed))))
        for plane in chain([viewed], others):
            for part in job.parts(plane):
                yield from self._tile(job, part, solver, clock)
        yield Call(partial(self.advanced, 1.0, clock.summary()), "progress")

    def _tile(self, job: Job, part: Part, solver: Solver, clock: "_Clock") -> Work:
        tile, due = job.load(part), 0.0
        with closing(tile.solve(solver)) as steps:
            for step, results in enumerate(steps):
                last = all(result.status != "running" for result in results)
                if not last:
                    seconds = sum(result.seconds for result in results)
                    energy = sum(result.energy for result in results)
                    yield Call(partial(self.plotted, clock.done, seconds, energy))
                share = 1.0 if last else min(step / job.method.steps, 0.95)
                yield Call(partial(self.advanced, *clock.progress(share)), "progress")
                early = self.animate and not clock.done and step < _SHOWN_FRAMES
                if last or early or (self.animate and time.perf_counter() > due):
                    began = time.perf_counter()
                    pixels = job.output(part, tile.picture(results))
                    due = began + _FRAME_SECONDS + _FRAME_SPACING * (time.perf_counter() - began)
                    yield Call(partial(self.output.write, part.target, pixels), clock.done, early)
        clock.done += 1

    def to_zarr(self, path: Path, like: Callable[[Job], Picture], _run: Run) -> Work:
        """Write the result to an OME-Zarr store, and then open that lazily."""
        from napari_foe.io.ome_zarr import open_levels
        from napari_foe.io.streaming import write_zarr
        from napari_foe.pipeline.lazy import lazy_result

        job, clock = self._job(), _Clock(1)
        picture, record = like(job), provenance(job)
        # Nothing proves that a layer still has the pixels that an earlier attempt read.
        for share in write_zarr(path, [("", picture, lazy_result(job), record)], {}, resume=False):
            yield Call(partial(self.advanced, *clock.progress(share)), "progress")
        levels = open_levels(path, picture.axes)
        yield Call(partial(self.opened, job, levels if levels[1:] else levels[0], record, False))
        yield Call(partial(self.advanced, 1.0, f"Wrote {path}. {clock.summary()}"), "progress")


class _Clock:
    """Progress through a number of equal parts, and the time left."""

    def __init__(self, parts: int) -> None:
        self.parts, self.done, self._began = parts, 0, time.perf_counter()

    def progress(self, share_of_part: float) -> tuple[float, str]:
        share, spent = (self.done + share_of_part) / self.parts, time.perf_counter() - self._began
        text = f"Part {self.done + 1} of {self.parts}" if self.parts > 1 else "Denoising"
        left = (
            f", about {_duration(spent * (1 - share) / share)} left" if share and spent > 1 else ""
        )
        return share, text + left

    def summary(self) -> str:
        return f"Done in {_duration(time.perf_counter() - self._began)}."


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.{1 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
