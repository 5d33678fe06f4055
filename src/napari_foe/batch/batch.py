"""From many files to many files, for the command and for the widgets."""

import errno
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from napari_foe._utils.storage import PathLike
from napari_foe.batch.conversion import Conversion, Outcome
from napari_foe.batch.inputs import request
from napari_foe.image import Image
from napari_foe.io.destination import clear_leftovers
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.settings import Settings

if TYPE_CHECKING:
    from distributed import Client

#: The summary names at most this many inputs of each kind.
_MOST_LISTED = 20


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
    ) -> None:
        self.pairs, skipped = request(inputs, output, recursive)
        #: What has become of each input so far.
        self.outcomes = [Outcome(path, None, "skipped", (f"{why}.",)) for path, why in skipped]
        self._work = (settings, make_plan, channel_axis, overwrite)

    def run(self, client: "Client | None" = None) -> Generator[BatchProgress, None, None]:
        """Do the work, here or on the cluster of a `client`. To cancel, close the generator.

        A file that fails does not stop the others.
        """
        conversion, count = Conversion(*self._work, client), len(self.pairs)
        for folder in {target.parent for _, target in self.pairs}:
            clear_leftovers(folder)
        for number, (source, target) in enumerate(self.pairs):
            with closing(conversion.run(source, target)) as shares:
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

    def summary(self) -> str:
        """Return how many inputs were done, kept, skipped and failed, and name the noteworthy."""
        counts = Counter(outcome.state for outcome in self.outcomes)
        parts = [f"{counts[state]} {state}" for state in ("done", "kept", "skipped", "failed")]
        if left := len(self.pairs) + counts["skipped"] - len(self.outcomes):
            parts.append(f"{left} still to do")
        lines = [f"{', '.join(parts)}."]
        for kind in ("unchanged", "skipped", "failed"):
            chosen = [o for o in self.outcomes if kind == ("unchanged" if o.unchanged else o.state)]
            for outcome in chosen[:_MOST_LISTED]:
                why = ", in whole or in part" if outcome.unchanged else f": {outcome.notes[0]}"
                lines.append(f"  {kind} {outcome.source}{why}")
            if chosen[_MOST_LISTED:]:
                lines.append(f"  {kind} {len(chosen) - _MOST_LISTED} more")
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
