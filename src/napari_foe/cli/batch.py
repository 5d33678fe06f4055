"""The options, progress bars and report that the file-processing commands share."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from napari_foe.image import Image
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.settings import Settings

if TYPE_CHECKING:
    from napari_foe.batch.batch import BatchProgress
    from napari_foe.batch.conversion import Outcome

_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add the inputs, the output, and the options for reading and writing them."""
    add = parser.add_argument
    add("inputs", nargs="+", metavar="IN", help="image files, folders or patterns")
    add("output", metavar="OUT", help="a .tif, .zarr, .png or .pgm file, or a folder")
    add("--recursive", action="store_true", help="take subfolders too, and make them in OUT")
    add("--series", action="store_true", help="take numbered files as the planes of one stack")
    add("--channel-axis", type=int, metavar="AXIS", help="the axis of channels, counted from 0")
    add("--scheduler", metavar="ADDRESS", help="work on this dask.distributed scheduler")
    add("--error-map", action="store_true", help="write each pixel's expected error to NAME.error")
    add("--report", metavar="FILE.html", help="write a page with the evidence for each result")
    add("--overwrite", action="store_true", help="replace earlier results, but no other file")


def run(
    options: argparse.Namespace, settings: Settings, make_plan: Callable[[Image, Settings], Plan]
) -> int:
    """Apply `make_plan` to each image that `options` name, and return the exit status."""
    from napari_foe.batch.batch import Batch

    batch = Batch(
        options.inputs,
        options.output,
        settings,
        make_plan,
        channel_axis=options.channel_axis,
        overwrite=options.overwrite,
        recursive=options.recursive,
        error_map=options.error_map,
        series=options.series,
    )
    if options.report:
        from napari_foe.batch.report import check_report_path, report_on_batch

        check_report_path(Path(options.report))
    with ExitStack() as stack:
        client = None
        if options.scheduler:
            from distributed import Client

            client = stack.enter_context(Client(options.scheduler))
        if batch.outcomes or batch.pairs[0][1] != Path(options.output):  # not one file to one
            stack.callback(lambda: print(f"napari-foe: {batch.summary()}", file=sys.stderr))
        steps = stack.enter_context(closing(batch.run(client)))
        for source, of_one_file in groupby(steps, lambda progress: progress.source):
            _print_outcome(_show_progress(source.name, of_one_file))
    if options.report:
        with tqdm(total=1.0, desc="report", bar_format=_BAR, leave=False, disable=None) as bar:
            for share in report_on_batch(batch, Path(options.report)):
                bar.update(max(share - bar.n, 0))
        print(f"The report is {options.report}.", file=sys.stderr)
    return int(any(outcome.state == "failed" for outcome in batch.outcomes))


def _show_progress(name: str, steps: Iterator["BatchProgress"]) -> "Outcome":
    """Show a progress bar until a file has its outcome. There is none unless stderr is a TTY."""
    with tqdm(total=1.0, desc=name, bar_format=_BAR, leave=False, disable=None) as bar:
        while (progress := next(steps)).outcome is None:
            bar.update(max(min(progress.share, 1.0) - bar.n, 0))
    return progress.outcome


def _print_outcome(outcome: "Outcome") -> None:
    notes = [f"  {note}" for note in (*outcome.missing, *outcome.notes)]
    if outcome.state == "failed":
        lines = [f"napari-foe: {outcome.source}: {outcome.notes[0]}"]
    elif outcome.state == "kept":
        lines = [f"{outcome.target} is there already, and is kept.", *notes]
    else:
        lines = [f"{outcome.source} -> {outcome.target}", *notes]
    print(*lines, sep="\n", file=sys.stderr)
