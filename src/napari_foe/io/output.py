"""A result as the writers take it: a stream of blocks."""

from collections.abc import Callable, Container, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.storage import Record
from napari_foe.image import Image, Window
from napari_foe.io.pyramid import Canvas

#: Yields (block index, pixels), or as progress the fractional number of blocks in flight.
Pieces = Generator[tuple[int, NDArray[Any]] | float, None, None]


@dataclass(frozen=True)
class Output:
    """A result that is yet to be computed."""

    #: Gives the shape and the metadata. Its pixels are never read.
    image: Image
    dtype: np.dtype[Any]
    record: Record
    #: Where each block goes.
    windows: Sequence[Window]
    #: Compute the blocks with these indices, in any order.
    compute: Callable[[Sequence[int]], Pieces]
    #: Called with each block's window and pixels, including the blocks of a resumed run.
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

    Yield the progress from 0 to 1, and the index of the block just written or None.
    """
    count = len(output.windows)
    pending = [number for number in range(count) if number not in done]
    written = count - len(pending)
    for number in range(count):
        if number in done and output.inspect:
            window = output.windows[number]
            output.inspect(
                window, canvas[tuple(window[a] for a in order)].transpose(np.argsort(order))
            )
            yield written / count, None
    with closing(output.compute(pending)) as pieces:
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
