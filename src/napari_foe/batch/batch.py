"""From many files to many files, for the command and for the widgets."""

import errno
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from napari_foe._utils.relaying import scaled
from napari_foe._utils.storage import PathLike
from napari_foe.batch.conversion import Conversion, Outcome
from napari_foe.batch.doubts import doubts
from napari_foe.batch.inputs import error_maps_of, request
from napari_foe.batch.notes import checks_in
from napari_foe.check.outcome import LABELS, worst
from napari_foe.image import Image
from napari_foe.io.destination import clear_leftovers
from napari_foe.io.series import numbered_like
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.settings import Settings

if TYPE_CHECKING:
    from distributed import Client

#: The summary names at most this many inputs of each kind.
_MOST_LISTED = 20
#: So many numbered planes may be a series.
_SERIES = 5


@dataclass(frozen=True)
class BatchProgress:
    """The state of a batch."""

    source: Path
    #: The place of `source` among the inputs, from 0, and their number.
    number: int
    count: int
    #: How much of `source` is done.
    share: float
    #: What became of `source`, the last time that it is reported. Before that, None.
    outcome: Outcome | None = None


class Batch:
    """Files, folders and patterns, and a file or folder for their results.

    Making one reads the inputs' headers, and refuses a request that cannot be met. `make_plan` is
    the work to do on each image. The other arguments are those of ``napari-foe denoise``.
    """

    def __init__(
        self,
        inputs: Sequence[PathLike],
        output: PathLike,
        settings: Settings,
        make_plan: Callable[[Image, Settings], Plan] = Plan,
        *,
        channel_axis: int | None = None,
        overwrite: bool = False,
        recursive: bool = False,
        error_map: bool = False,
        series: bool = False,
    ) -> None:
        self.pairs, skipped = request(inputs, output, recursive, series)
        #: What has become of each input so far.
        self.outcomes = [Outcome(path, None, "skipped", (f"{why}.",)) for path, why in skipped]
        self.conversion = Conversion(settings, make_plan, channel_axis, overwrite, series)
        self._error_maps = error_maps_of(self.pairs) if error_map else {}

    def run(self, client: "Client | None" = None) -> Generator[BatchProgress, None, None]:
        """Do the work, here or on the cluster of a `client`. To cancel, close the generator.

        A file that fails does not stop the others.
        """
        conversion, count = replace(self.conversion, client=client), len(self.pairs)
        for folder in {target.parent for _, target in self.pairs}:
            clear_leftovers(folder)
        for number, (source, target) in enumerate(self.pairs):
            with closing(self._convert(conversion, source, target)) as shares:
                outcome = None
                while outcome is None:
                    try:
                        share = next(shares)
                    except StopIteration as end:
                        outcome = end.value
                    except Exception as error:  # each library has its own for a broken file
                        outcome = Outcome(source, target, "failed", (_cause(error, target),))
                    else:
                        yield BatchProgress(source, number, count, share)
            self.outcomes.append(outcome)
            yield BatchProgress(source, number, count, 1.0, outcome)

    def _convert(
        self, conversion: Conversion, source: Path, target: Path
    ) -> Generator[float, None, Outcome]:
        result = conversion.run(source, target, plans := dict[str, Plan]())
        if not self._error_maps:
            return (yield from result)
        outcome, path = (yield from scaled(result, 0.0, 0.3)), self._error_maps[target]
        try:
            errors = conversion.map_errors(source, target, plans, path)
            if (yield from scaled(errors, 0.3, 1.0)).state == "kept":
                return outcome
        except Exception as error:  # as for the result
            cause = f"{target} is written, but not its error map: {_cause(error, path)}"
            return Outcome(source, target, "failed", (cause,))
        return outcome._replace(state="done", notes=(*outcome.notes, f"The error map is {path}."))

    def summary(self) -> str:
        """Count the inputs by their state and by their check's verdict, and name the noteworthy."""
        counts = Counter(outcome.state for outcome in self.outcomes)
        parts = [f"{counts[state]} {state}" for state in ("done", "kept", "skipped", "failed")]
        if left := len(self.pairs) + counts["skipped"] - len(self.outcomes):
            parts.append(f"{left} still to do")
        lines = [f"{', '.join(parts)}."]
        labels = [
            worst(checks).label if (checks := checks_in(o.records)) else "" for o in self.outcomes
        ]
        if any(labels):
            verdicts = (f"{labels.count(each)} {each}" for each in LABELS[::-1] if each in labels)
            lines[0] += f" The check: {', '.join(verdicts)}."
        named = {kind: list[str]() for kind in ("skipped", "failed", "unchanged", "look at")}
        for outcome, label, why in zip(self.outcomes, labels, doubts(self.outcomes), strict=True):
            if outcome.state in named:
                named[outcome.state].append(f"{outcome.source}: {outcome.notes[0]}")
            elif why:
                named[label if label == "unchanged" else "look at"].append(
                    f"{outcome.source}: {' '.join(why)}"
                )
        for kind, texts in named.items():
            more = [f"{len(texts) - _MOST_LISTED} more"] * (len(texts) > _MOST_LISTED)
            lines += [f"  {kind} {text}" for text in texts[:_MOST_LISTED] + more]
        planes = [
            o.source
            for o in self.outcomes
            if o.records and len(o.records[0]["shape"]) == 2 + o.records[0]["rgb"]
        ]
        if (
            planes
            and len(set(planes) & {*numbered_like(first := planes[len(planes) // 2]).values()})
            >= _SERIES
        ):
            lines.append(
                f"  Files such as {first.name} are numbered. If they are one stack, add --series."
            )
        return "\n".join(lines)


def _cause(error: BaseException, target: Path) -> str:
    """Return why a file failed. An error on the way out of an interruption must not hide that."""
    context = error.__context__
    while context is not None:
        if isinstance(context, KeyboardInterrupt):
            raise context
        context = context.__context__
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"the disk is too full for {target} ({error.strerror})."
    return str(error) or type(error).__name__
