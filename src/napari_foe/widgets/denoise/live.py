"""The work behind Run and Preview. It is done in a worker, and only calls back to the window."""

import time
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_foe._utils.parallel import check_cancelled
from napari_foe._utils.storage import Record
from napari_foe.batch.streaming import write_result
from napari_foe.image import Image
from napari_foe.image.arrays import Array
from napari_foe.image.blocks import Block
from napari_foe.io.formats import format_of
from napari_foe.io.layers import open_levels
from napari_foe.pipeline.execution import BlockProgress, execute
from napari_foe.pipeline.inspection import Inspection
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.provenance import findings_of, provenance, without_findings
from napari_foe.pipeline.settings import Settings
from napari_foe.widgets.common.clock import Clock
from napari_foe.widgets.common.outputs import OutputLayer, checksum
from napari_foe.widgets.common.runner import Call, Run, Work
from napari_foe.widgets.common.scope import Selection, plane_near

#: Takes the arguments of `Plan`.
PlanMaker = Callable[..., Plan]

#: The first few pictures wait for the screen, so that even a quick run is seen to clear.
_SHOWN_FRAMES = 4
#: After those, making pictures takes at most about a fifth of the time.
_FRAME_SECONDS, _FRAME_SPACING = 0.05, 4
#: A curve's label has at most so many letters of a name.
_LETTERS = 12


class Solved(NamedTuple):
    """A block whose result is in the output."""

    #: Of the pixels and the mask that it read.
    checksum: int
    steps: int


@dataclass
class Checkpoint:
    """What an output holds, so that a run that was stopped can go on."""

    record: Record = field(default_factory=dict)
    #: By the place at which each block's result begins.
    solved: dict[tuple[int, ...], Solved] = field(default_factory=dict)


@dataclass
class Job:
    """The work on one layer, and the main thread's functions that show it."""

    name: str
    selection: Selection
    settings: Settings
    make_plan: PlanMaker
    output: OutputLayer
    checkpoint: Checkpoint
    #: Takes the plan, its first data, its provenance, and whether the old layer may be reused.
    opened: Callable[[Plan, Array | list[Array], Record, bool], None]
    #: Takes what only the finished work can add to the provenance.
    completed: Callable[[Record], None]

    def plan(self) -> Plan:
        """Return the plan. This reads a sample of the layer."""
        chosen = self.selection
        image = chosen.described()
        return self.make_plan(image, self.settings, chosen.region, chosen.guess_channels)

    def input_checksum(self) -> int:
        """Return a checksum of the selected pixels, if they are in memory."""
        image, total = self.selection.image, 0
        if isinstance(image.data, np.ndarray) and not isinstance(image.data, np.memmap):
            for plane in image.planes(self.selection.region):
                total = checksum(image.data[plane], total)
        return total


@dataclass
class Live:
    """Runs `jobs` one after another."""

    jobs: Sequence[Job]
    #: Takes a curve's key, seconds, an energy, and its layer or channel if there are several.
    plotted: Callable[[Hashable, float, float, str], None]
    advanced: Callable[[float, str], None]
    #: Whether to show the pictures on the way, and not only the last of each block.
    animate: bool = True
    _clock: Clock = field(init=False)

    def in_memory(self, run: Run) -> Work:
        """Solve each job block by block, the viewed plane first."""
        self._clock = Clock(run)
        for number in range(len(self.jobs)):
            yield from self._job(number, run)
        yield Call(partial(self.advanced, 1.0, self._clock.summary()), "progress")

    def _job(self, number: int, run: Run) -> Work:
        job = self.jobs[number]
        before, plan = job.input_checksum(), job.plan()
        yield from self._open(job, plan)
        viewed, count = plane_near(plan.image, plan.region, job.selection.index), len(plan.blocks)
        blocks, inspection = list(plan.blocks.beginning_with(viewed)), Inspection(plan)
        sums: list[int] = []

        def steps(block: Block) -> Generator[BlockProgress, None, None]:
            part = plan.image.cut(block.outer)
            part = replace(part, data=np.array(part.data))  # which no edit of the layer can reach
            sums.append(_checksum(part))
            earlier = job.checkpoint.solved.get(_key(block))
            if earlier and earlier.checksum == sums[-1]:
                self._clock.skip(1 / count / len(self.jobs))
                pixels = job.output.data[block.target]
            else:
                job.checkpoint.solved.pop(_key(block), None)
                with closing(plan.steps(block, part, run.host)) as own:
                    for progress in own:
                        yield (progress := progress._replace(pixels=cache(progress.pixels)))
                pixels = progress.pixels()
            inspection.add(block.target, pixels, part.cut(block.inner))
            check_cancelled()

        with closing(execute(steps, blocks)) as reports:
            for index, own in groupby(reports, itemgetter(0)):
                yield from self._shown(number, plan, blocks[index], index, sums[index], own)
        unchanged, unread = job.input_checksum() == before, replace(plan.image)
        for block, total in zip(blocks, sums, strict=True) if count > 1 else ():
            unchanged = unchanged and _checksum(unread.cut(block.outer)) == total
            yield None
        if not unchanged:
            raise ValueError(
                f"{job.name} was edited during the run, so its result is partial. "
                "Click Run to bring it up to date."
            )
        yield Call(partial(_complete, job, findings_of(plan, inspection)))

    def _open(self, job: Job, plan: Plan) -> Work:
        """Open the output: with what an earlier run left in it, or else with the input."""
        record, intact, checkpoint = provenance(plan), job.output.is_intact(), job.checkpoint
        if checkpoint.solved and checkpoint.record == record and intact:
            data = job.output.data
        else:
            checkpoint.record, checkpoint.solved, data = record, {}, plan.blank()
            if isinstance(plan.image.data, np.ndarray):
                with np.errstate(all="ignore"):
                    np.copyto(data, plan.image.data[plan.region], "unsafe")
        yield Call(partial(job.opened, plan, data, record, intact), wait=self.animate)

    def _shown(
        self, number: int, plan: Plan, block: Block, index: int, total: int,
        reports: Iterable[tuple[int, BlockProgress]],
    ) -> Work:  # fmt: skip
        """Plot and draw the `reports` of one `block`, whose input has the checksum `total`."""
        job, curve, count, due = self.jobs[number], (number, index), len(plan.blocks), 0.0
        names = [job.name] * (len(self.jobs) > 1) + [f"part {index + 1} of {count}"] * (count > 1)
        text = f"Working on {', '.join(names)}" if names else "Working"
        owner = self._owner(job, plan.image, block)
        for step, (_, progress) in enumerate(reports):
            if not (last := progress.share == 1):  # the last repeats the one before it
                point = progress.seconds, progress.energy
                yield Call(partial(self.plotted, (*curve, progress.stretch), *point, owner))
            yield self._progress(text, (number + (index + progress.share) / count))
            early = self.animate and not index and step < _SHOWN_FRAMES
            if last or early or (self.animate and time.perf_counter() > due):
                began = time.perf_counter()
                pixels = progress.pixels()
                due = began + _FRAME_SECONDS + _FRAME_SPACING * (time.perf_counter() - began)
                taken = max((len(each.trace) - 1 for each in progress.results), default=0)
                solved = Solved(total, taken) if last else None
                # A preview is drawn before it is checked.
                at_once = early or not self.animate
                yield Call(partial(_write, job, block, pixels, solved), curve, at_once)

    def _owner(self, job: Job, image: Image, block: Block) -> str:
        """Return a few letters that tell the layer and the channel of a `block` from the others."""
        shared = set.intersection(*(set(each.name.split()) for each in self.jobs))
        words = [word[-_LETTERS:] for word in job.name.split() if word not in shared][:2]
        if image.channel_axis is not None and not image.rgb:
            channel = image.channels_in(block.outer)
            words.append(
                "".join(image.channel_names[channel])[:_LETTERS] or f"channel {channel.start}"
            )
        return " ".join(words)

    def _progress(self, text: str, jobs_done: float) -> Call:
        share = jobs_done / len(self.jobs)
        message = self._clock.with_time_left(text, share)
        return Call(partial(self.advanced, share, message), "progress")

    def to_zarr(self, path: Path, run: Run) -> Work:
        """Write the only job's result to an OME-Zarr store, and then open that lazily."""
        [job], self._clock = self.jobs, Clock(run)
        before, plan = job.input_checksum(), job.plan()
        with closing(write_result(path, plan)) as shares:
            for share in shares:
                if share == 1 and job.input_checksum() != before:
                    raise ValueError(f"{job.name} was edited meanwhile, so nothing was written.")
                yield self._progress("Writing", share)
        levels = open_levels(path, plan.image)
        data = levels if levels[1:] else levels[0]
        yield Call(partial(job.opened, plan, data, provenance(plan), False))
        *_, stored = format_of(path).read(path).images.values()
        record = stored.native["provenance"]
        yield Call(
            partial(
                _complete, job, {k: record[k] for k in record.keys() - without_findings(record)}
            )
        )
        done = f"Wrote {path}. {self._clock.summary()}"
        yield Call(partial(self.advanced, 1.0, done), "progress")


def _key(block: Block) -> tuple[int, ...]:
    return tuple(span.start for span in block.target)


def _checksum(part: Image) -> int:
    return checksum(part.mask, checksum(part.data))


def _write(job: Job, block: Block, pixels: np.ndarray, solved: Solved | None) -> None:
    job.output.write(block.target, pixels)
    if solved is not None:
        job.checkpoint.solved[_key(block)] = solved


def _complete(job: Job, findings: Record) -> None:
    steps = [each.steps for each in job.checkpoint.solved.values()]
    job.completed({"complete": True, **findings} | ({"steps": max(steps)} if steps else {}))
