"""A result as a writer takes it: pixels that come a block at a time."""

from collections.abc import Callable, Container, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.storage import Record
from napari_foe.image import Image, Window
from napari_foe.io.pyramid import Canvas

#: A block's number with its pixels; or, while none is ready, how many blocks' work is under way.
Pieces = Generator[tuple[int, NDArray[Any]] | float, None, None]


@dataclass(frozen=True)
class Output:
    """A result that is yet to be computed."""

    #: Its shape and its metadata. Its pixels are not the result's, and are not read.
    image: Image
    dtype: np.dtype[Any]
    record: Record
    #: Where each block goes.
    windows: Sequence[Window]
    #: Compute the blocks with these numbers, in any order.
    compute: Callable[[Sequence[int]], Pieces]
    #: Is shown each block's window and pixels, also of those that an earlier run has written.
    inspect: Callable[[Window, NDArray[Any]], None] | None = None
    #: Returns what is added to the `record` when all blocks are done.
    findings: Callable[[], Record] = dict

    def final_record(self) -> Record:
        """Return the record of the finished result."""
        return self.record | self.findings()


def fill(
    canvas: Canvas, output: Output, order: Sequence[int], done: Container[int] = ()
) -> Iterator[tuple[float, int | None]]:
    """Write the blocks that are not `done` to `canvas`, which has the axes in this `order`.

    Yield often: the share of the blocks that is done, and the number of one that has been written.
    """
    count = len(output.windows)
    waiting = [number for number in range(count) if number not in done]
    written = count - len(waiting)
    for number in range(count):
        if number in done and output.inspect:
            window = output.windows[number]
            output.inspect(
                window, canvas[tuple(window[a] for a in order)].transpose(np.argsort(order))
            )
            yield written / count, None
    with closing(output.compute(waiting)) as pieces:
        for piece in pieces:
            if isinstance(piece, tuple):
                number, pixels = piece
                window = tuple(output.windows[number][axis] for axis in order)
                canvas[window] = pixels.transpose(order)
                if output.inspect:
                    output.inspect(output.windows[number], pixels)
                written += 1
                yield written / count, number
            else:
                yield (written + piece) / count, None
