"""Writing results to a TIFF of their source's kind: ImageJ, OME or plain."""

import errno
import math
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import tifffile
from numpy.typing import NDArray

from napari_foe.image import Image
from napari_foe.io import intensity, ome_xml, pyramid
from napari_foe.io.contents import Contents, level_shapes, named_axes
from napari_foe.io.destination import Destination
from napari_foe.io.output import Output, fill
from napari_foe.io.tiff import imagej, tags

#: Above this many bytes of pixels, a file needs BigTIFF's 64-bit offsets.
_BIGTIFF_THRESHOLD = 2**32 - 2**28


@dataclass(frozen=True)
class FileCanvas:
    """A C-contiguous array at `offset` in a file.

    A memory map would be simpler, but on a full disk it kills the process with SIGBUS.
    """

    file: BinaryIO
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, window: tuple[slice, ...], /) -> NDArray[Any]:
        pixels = np.empty([span.stop - span.start for span in window], self.dtype)
        for run in self._runs(window, pixels):
            run[...] = np.frombuffer(self.file.read(run.nbytes), self.dtype).reshape(run.shape)
        return pixels

    def __setitem__(self, window: tuple[slice, ...], pixels: NDArray[Any], /) -> None:
        for run in self._runs(window, np.ascontiguousarray(pixels, self.dtype)):
            self.file.write(run.data)

    def _runs(self, window: tuple[slice, ...], pixels: NDArray[Any]) -> Iterator[NDArray[Any]]:
        """Yield the runs of `pixels` that are contiguous in the file, and seek to each."""
        cut = [axis for axis, side in enumerate(self.shape) if pixels.shape[axis] != side]
        outer, corner = max(cut, default=0), [span.start for span in window]
        for index in np.ndindex(pixels.shape[:outer]):
            first = np.add(corner, index + (0,) * (len(corner) - outer))
            flat_index = int(np.ravel_multi_index(tuple(first), self.shape))
            self.file.seek(self.offset + flat_index * self.dtype.itemsize)
            yield pixels[index]


def adapt(image: Image, dtype: str | None) -> tuple[Image, str | None]:
    """Apply ImageJ's intensity calibration, unless the result keeps the raw dtype."""
    return image if dtype == image.data.dtype.name else intensity.measured(image, dtype), dtype


def write(
    destination: Destination, contents: Contents, outputs: Mapping[str, Output]
) -> Iterator[float]:
    """Write the IFDs, and then fill in the pixels."""
    if contents.groups.get("", {}).get("plate") or contents.groups.get("", {}).get("well"):
        raise ValueError("it is a plate, or a well of one, which only a .zarr output can hold.")
    results = list(outputs.values())
    kind = _kind(destination.path.name, results)
    orders = [_order(kind, output.image) for output in results]
    shapes = [level_shapes(o.image, order) for o, order in zip(results, orders, strict=True)]
    pairs = zip(results, shapes, strict=True)
    size = sum(o.dtype.itemsize * math.prod(shape) for o, levels in pairs for shape in levels)
    destination.resumable = False
    destination.discard()
    if size > (free := shutil.disk_usage(destination.path.parent).free):
        raise OSError(
            errno.ENOSPC, f"it needs {size / 1e6:,.0f} MB, and {free / 1e6:,.0f} are free"
        )
    byteorder = results[0].image.native.get("tiff", {}).get("byteorder", "<")
    with tifffile.TiffWriter(
        destination.partial,
        byteorder=byteorder,
        bigtiff=(size > _BIGTIFF_THRESHOLD or destination.path.suffix.lower()[1:3] != "ti")
        and kind != "imagej",
        imagej=kind == "imagej",
        ome=False,
    ) as writer:
        xml = ome_xml.for_tiff(results, orders, byteorder) if kind == "ome" else None
        offsets = [
            _write_ifds(writer, kind, output, order, levels, xml if not index else None)
            for index, (output, order, levels) in enumerate(
                zip(results, orders, shapes, strict=True)
            )
        ]
    with destination.partial.open("r+b") as file:
        for index, output in enumerate(results):
            dtype, order = output.dtype.newbyteorder(byteorder), orders[index]
            extents = zip(offsets[index], shapes[index], strict=True)
            levels = [FileCanvas(file, offset, shape, dtype) for offset, shape in extents]
            for share, _ in fill(levels[0], output, order):
                yield (index + share) / len(results)
            axes = "".join(output.image.axes[axis] for axis in order)
            for _ in pyramid.reduce(levels, axes):
                yield (index + 1) / len(results)
    if any(output.inspect for output in results):
        tags.rewrite_records(destination.partial, [output.final_record() for output in results])


def _kind(name: str, outputs: Sequence[Output]) -> str:
    """Return the simplest kind of TIFF that can store the images' metadata."""
    image = outputs[0].image
    native = image.native
    kind = "plain"
    if ".ome." in name.lower() or "ome" in native or native.get("levels"):
        kind = "ome"
    elif "imagej" in native or native.get("lut") is not None or "layers" in native:
        kind = "imagej" if imagej.holds(image, outputs[0].dtype) and not outputs[1:] else "ome"
    elif (
        {"zarr", "optics"} & native.keys()
        or image.channel_names
        or not tags.can_store_calibration(image)
    ):
        kind = "ome"
    if kind != "imagej":
        intensity.measured(image, outputs[0].dtype.name)  # raises if a calibration would be lost
    if kind == "ome" and "layers" in native and ".ome." not in name.lower():
        return kind if all(map(ome_xml.holds, outputs)) else "plain"
    return kind


def _order(kind: str, image: Image) -> list[int]:
    """Return the image's axes in the order in which the file stores them."""
    axes = named_axes(image.axes)
    if kind == "imagej":
        return sorted(range(len(axes)), key=lambda at: imagej.ORDER.index(axes[at]))
    if kind == "plain" and (not image.rgb or axes.endswith(("YXS", "SYX"))):
        return list(range(len(axes)))
    return sorted(range(len(axes)), key=lambda at: "YXS".find(axes[at]))


def _write_ifds(
    writer: tifffile.TiffWriter,
    kind: str,
    output: Output,
    order: Sequence[int],
    shapes: Sequence[pyramid.Shape],
    xml: bytes | None,
) -> list[int]:
    """Write an image's IFDs, reserve room for its pixels, and return each level's data offset."""
    image = output.image
    axes, own = "".join(image.axes[axis] for axis in order), image.native.get("tiff", {})
    grey = "miniswhite" if "white" in image.native else "minisblack"
    layout: dict[str, Any] = {"dtype": output.dtype, "photometric": "rgb" if image.rgb else grey}
    interleaved = axes.endswith(("YXS", "YXC")) and shapes[0][-1] > 1
    if interleaved or image.rgb:
        layout["planarconfig"] = "contig" if interleaved else "separate"
        layout["extrasamples"] = image.native.get("alpha") if image.rgb else None
    options = tags.options(image, output.record)
    if kind == "imagej":
        options |= imagej.options(image, output.dtype, order)
    elif kind == "ome":
        options |= {"description": xml, "metadata": None, "subifds": len(shapes) - 1 or None}
    else:
        fields = {k: v for k, v in own.get("shaped", {}).items() if k not in ("shape", "truncated")}
        options["metadata"] = fields | {"axes": axes}
        options["description"] = own.get("description", "").encode() or None
    offsets = []
    for level, shape in enumerate(shapes):
        if level:
            options = {"subfiletype": 1, "metadata": None}
        row = output.dtype.itemsize * math.prod(shape[-1 - interleaved :])
        options["rowsperstrip"] = None if kind == "imagej" else max(2**20 // row, 1)
        extent = writer.write(shape=shape, returnoffset=True, **layout, **options)
        assert extent is not None
        offsets.append(extent[0])
    return offsets
