"""Writing results to one file, atomically."""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from napari_foe.image import Image, Window
from napari_foe.io.contents import Contents
from napari_foe.io.destination import claim
from napari_foe.io.formats import format_of, record_in
from napari_foe.io.output import Output, Pieces
from napari_foe.io.units import TIMES

Item = TypeVar("Item")


def save(path: Path, outputs: Sequence[Output]) -> Generator[float, None, None]:
    """Write separate images to one file, atomically. Only a file that we wrote is replaced."""
    writer = format_of(path)
    if not (writer.write and writer.holds_several):
        raise ValueError(f"{path.name} must end in .tif or .zarr.")
    outputs = [part for output in outputs for part in _split_positions(output)]
    contents = Contents.of([output.image for output in outputs])
    with claim(path) as destination:
        if os.path.lexists(path) and record_in(path) is None:
            raise FileExistsError(
                f"{path} exists and was not written by napari-foe, so it is not replaced. "
                "Choose another name, or delete it yourself."
            )
        check_nothing_added(path, contents)
        yield from writer.write(
            destination, contents, dict(zip(contents.images, outputs, strict=True))
        )
        destination.commit()


def check_nothing_added(target: Path, contents: Contents) -> None:
    """Refuse to replace a store of ours to which somebody has added work, such as labels."""
    if target.is_dir() and (
        added := format_of(target).read(target).extras.keys() - contents.extras
    ):
        raise FileExistsError(
            f"{target} has gained {min(added)} since it was written, so it is not replaced. "
            "Choose another name, or delete it yourself."
        )


def with_time_axis(image: Image) -> Image:
    """Return `image` with an unnamed axis in time units labelled T, lest it be taken for Z."""
    timed = (at for at, axis in enumerate(image.axes) if axis == "Q" and image.units[at] in TIMES)
    if "T" in image.axes or (at := next(timed, None)) is None:
        return image
    return replace(image, axes=f"{image.axes[:at]}T{image.axes[at + 1 :]}")


def outline(shape: Sequence[int]) -> np.ndarray:
    """Return a placeholder array of this `shape` that takes no memory."""
    return np.broadcast_to(np.uint8(0), shape)


def _split_positions(output: Output) -> Iterator[Output]:
    """Yield the stage positions of `output` as separate images."""
    image = output.image
    if (axis := image.axes.find("P")) < 0:
        yield output
        return

    def without(values: tuple[Item, ...]) -> tuple[Item, ...]:
        return values[:axis] + values[axis + 1 :]

    def compute(numbers: list[int], wanted: Sequence[int]) -> Pieces:
        own = {numbers[index]: index for index in wanted}
        with closing(output.compute(list(own))) as pieces:
            for each in pieces:
                yield (own[each[0]], each[1].squeeze(axis)) if isinstance(each, tuple) else each

    def inspect(position: int, window: Window, pixels: np.ndarray) -> None:
        assert output.inspect is not None
        whole = (*window[:axis], slice(position, position + 1), *window[axis:])
        output.inspect(whole, np.expand_dims(pixels, axis))

    single = replace(
        image,
        data=outline(without(image.shape)),
        axes=image.axes.replace("P", ""),
        mask=None,
        spacing=without(image.spacing),
        units=without(image.units),
        origin=without(image.origin),
        native=image.native | {"levels": list(map(without, image.native.get("levels", ())))},
    )
    for position in range(image.shape[axis]):
        numbers = [n for n, window in enumerate(output.windows) if window[axis].start == position]
        windows = [without(output.windows[number]) for number in numbers]
        record = output.record | {"position": position}
        own = partial(inspect, position) if output.inspect else None
        yield Output(
            single, output.dtype, record, windows, partial(compute, numbers), own, output.findings
        )
