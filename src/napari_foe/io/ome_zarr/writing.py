"""From results to an OME-Zarr store, which an interrupted run can go on with."""

import json
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import zarr

from napari_foe._utils.storage import Record
from napari_foe.image import Image, shape_of
from napari_foe.io import intensity, ome_xml, pyramid
from napari_foe.io.contents import Contents, level_shapes
from napari_foe.io.destination import Destination
from napari_foe.io.ome_zarr import metadata
from napari_foe.io.output import Output, fill
from napari_foe.io.pictures.shown import upright
from napari_foe.pipeline.provenance import KEY

#: In an unfinished store: what is being written, and in each image the blocks that have been.
_PLAN, _JOURNAL = "plan.json", "finished-blocks.txt"


def adapt(image: Image, dtype: str | None) -> tuple[Image, str | None]:
    """Apply what a store cannot record, and refuse axes that it cannot hold."""
    metadata.standard_axes(image)
    return intensity.measured(upright(image), dtype), dtype


def write(
    destination: Destination, contents: Contents, outputs: Mapping[str, Output]
) -> Iterator[float]:
    """Write OME-Zarr 0.4; or 0.5, if there are labels or tables of that version to copy."""
    zarr_format: Literal[2, 3] = 3 if any(e.endswith("zarr.json") for e in contents.extras) else 2
    groups = dict(contents.groups) or ({"": {metadata.SERIES: 3}} if "" not in outputs else {})
    xml = _xml(list(outputs.values()), needed=metadata.SERIES in groups.get("", {}))
    root = destination.partial
    _begin(destination, outputs)

    def describe(place: str, attributes: Record) -> None:
        group = zarr.open_group(root / place, mode="a", zarr_format=zarr_format)
        group.attrs.put(metadata.for_version(attributes, zarr_format))

    for index, (place, output) in enumerate(outputs.items()):
        levels = _levels(root / place, output, zarr_format)
        for share in _write_levels(root / place, levels, output):
            yield (index + share) / len(outputs)
        describe(
            place, metadata.image_attributes(output.image, levels) | {KEY: output.final_record()}
        )
    for place in {"/".join(above.parts) for at in outputs for above in PurePosixPath(at).parents}:
        describe(place, groups.get(place, {}))
    if xml:
        # Beside the levels of an only image, napari's own reader would take a group for the image.
        (root / "OME").mkdir(exist_ok=True)
        if "" not in outputs:
            describe("OME", {"series": list(outputs)})
        (root / metadata.XML).write_bytes(xml)
    for place, source in contents.extras.items():
        (root / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, root / place)
        yield 1.0
    destination.resumable = False
    for path in (root / _PLAN, *(root / place / _JOURNAL for place in outputs)):
        path.unlink()


def _xml(outputs: list[Output], needed: bool) -> bytes | None:
    """Return the OME-XML that a set of images needs, or that carries an only image's metadata."""
    described = ("ome" in o.image.native or any(o.image.native.get("optics", ())) for o in outputs)
    if not (needed or (all(described) and all(map(ome_xml.holds, outputs)))):
        return None
    images = (replace(o.image, axes=o.image.axes.replace("S", "C"), rgb=False) for o in outputs)
    return ome_xml.for_zarr([replace(o, image=i) for o, i in zip(outputs, images, strict=True)])


def _begin(destination: Destination, outputs: Mapping[str, Output]) -> None:
    """Keep an unfinished store only if it has the same blocks, from an input with the same content."""
    root = destination.partial
    plan = json.dumps(
        [(at, o.record, o.dtype.str, shape_of(o.windows[0])) for at, o in outputs.items()]
    )
    resumable = all("sha256" in output.record.get("source", {}) for output in outputs.values())
    if resumable and (root / _PLAN).is_file() and (root / _PLAN).read_text() == plan:
        for leftover in list(root.rglob("*.partial")):  # chunks that were being written
            leftover.unlink()
    else:
        destination.resumable = False
        if root.is_dir():  # first, or a kill could leave a plan whose blocks are gone
            (root / _PLAN).unlink(missing_ok=True)
        destination.discard()
        root.mkdir()
        (root / _PLAN).write_text(plan)
    destination.resumable = resumable


def _levels(folder: Path, output: Output, zarr_format: Literal[2, 3]) -> list[Any]:
    """Return the arrays of an image, with the source's pyramid or else a new one."""
    axes, order = metadata.standard_axes(output.image)
    shapes = level_shapes(output.image, order)
    shapes = shapes if shapes[1:] else pyramid.halved_shapes(shapes[0], axes)
    block = [shape_of(output.windows[0])[axis] for axis in order]
    group = zarr.open_group(folder, mode="a", zarr_format=zarr_format)
    layout: dict[str, Any] = {"dimension_names": list(axes.lower())}
    if zarr_format == 2:
        layout = {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
    levels = []
    for level, shape in enumerate(shapes):
        # Chunks follow the blocks, so that each is written once.
        plane = [side if side <= 2048 and not level else 1024 for side in block[-2:]]
        chunks = (*[1] * (len(shape) - 2), *map(min, plane, shape[-2:]))
        options: dict[str, Any] = {"shape": shape, "dtype": output.dtype, "chunks": chunks}
        levels.append(group.require_array(str(level), **options, **layout))
    return levels


def _write_levels(folder: Path, levels: list[Any], output: Output) -> Iterator[float]:
    axes, order = metadata.standard_axes(output.image)
    with (folder / _JOURNAL).open("a+", buffering=1) as journal:
        journal.seek(0)
        done = {int(line[:-1]) for line in journal.read().split() if line.endswith(";")}
        print(file=journal)  # the last line may have been cut off
        for share, number in fill(levels[0], output, order, done):
            if number is not None:
                print(f"{number};", file=journal)
            yield share
    for _ in pyramid.reduce(levels, axes):
        yield 1.0
