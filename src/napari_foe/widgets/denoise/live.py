"""The work behind the denoising widgets. It runs in a worker, and only calls back to the window."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_foe.pipeline.blocks import Block
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.provenance import provenance
from napari_foe.pipeline.settings import Settings
from napari_foe.widgets.common.outputs import Output
from napari_foe.widgets.common.runner import Call, Run, Work
from napari_foe.widgets.common.scope import Selection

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
    #: Takes the plan, its first data, its provenance, and whether the old layer may be reused.
    opened: Callable[[Plan, Any, dict[str, Any], bool], None]
    plotted: Callable[[int, float, float], None]
    advanced: Callable[[float, str], None]
    #: Whether to show the pictures on the way, and not only the last of each tile.
    animate: bool = True

    def _plan(self) -> Plan:
        selection = self.selection
        return Plan(selection.masked(), self.settings, selection.region, selection.guess_channels)

    def in_memory(self, run: Run) -> Work:
        """Denoise block by block, the viewed plane first."""
        plan = self._plan()
        data = plan.blank()
        if isinstance(plan.image.data, np.ndarray):
            with np.errstate(all="ignore"):
                np.copyto(data, plan.image.data[plan.region], "unsafe")
        opening = partial(self.opened, plan, data, provenance(plan), self.output.is_intact())
        yield Call(opening, wait=self.animate)
        clock = _Clock(len(plan.blocks))
        for block in plan.blocks.beginning_with(self.selection.viewed()):
            yield from self._block(plan, block, run, clock)
        yield Call(partial(self.advanced, 1.0, clock.summary()), "progress")

    def _block(self, plan: Plan, block: Block, run: Run, clock: "_Clock") -> Work:
        due = 0.0
        with closing(plan.steps(block, host=run.host)) as steps:
            for step, progress in enumerate(steps):
                if not (last := progress.share == 1):
                    yield Call(partial(self.plotted, clock.done, progress.seconds, progress.energy))
                yield Call(partial(self.advanced, *clock.progress(progress.share)), "progress")
                early = self.animate and not clock.done and step < _SHOWN_FRAMES
                if last or early or (self.animate and time.perf_counter() > due):
                    began = time.perf_counter()
                    pixels = progress.pixels()
                    due = began + _FRAME_SECONDS + _FRAME_SPACING * (time.perf_counter() - began)
                    yield Call(partial(self.output.write, block.target, pixels), clock.done, early)
        clock.done += 1

    def to_zarr(self, path: Path, _run: Run) -> Work:
        """Write the result to an OME-Zarr store, and then open that lazily."""
        from napari_foe.io.ome_zarr import open_levels
        from napari_foe.io.streaming import write_zarr
        from napari_foe.pipeline.lazy import lazy_result

        plan, clock = self._plan(), _Clock(1)
        picture, record = plan.image, provenance(plan)
        # Nothing proves that a layer still has the pixels that an earlier attempt read.
        for share in write_zarr(path, [("", picture, lazy_result(plan), record)], {}, resume=False):
            yield Call(partial(self.advanced, *clock.progress(share)), "progress")
        levels = open_levels(path, picture.axes)
        yield Call(partial(self.opened, plan, levels if levels[1:] else levels[0], record, False))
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
