"""Writing results to an OME-Zarr store, resumably."""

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

#: In a partial store: the manifest of the run, and each image's journal of finished blocks.
_MANIFEST, _JOURNAL = "plan.json", "finished-blocks.txt"


def adapt(image: Image, dtype: str | None) -> tuple[Image, str | None]:
    """Bake in the orientation and intensity calibration, and refuse unsupported axes."""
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
    _resume_or_create(destination, outputs)

    def put_attributes(place: str, attributes: Record) -> None:
        group = zarr.open_group(root / place, mode="a", zarr_format=zarr_format)
        group.attrs.put(metadata.for_version(attributes, zarr_format))

    for index, (place, output) in enumerate(outputs.items()):
        levels = _levels(root / place, output, zarr_format)
        for share in _write_levels(root / place, levels, output):
            yield (index + share) / len(outputs)
        put_attributes(
            place, metadata.image_attributes(output.image, levels) | {KEY: output.final_record()}
        )
    for place in {"/".join(parent.parts) for at in outputs for parent in PurePosixPath(at).parents}:
        put_attributes(place, groups.get(place, {}))
    if xml:
        # napari's built-in reader would mistake a group beside a single image's levels for it.
        (root / "OME").mkdir(exist_ok=True)
        if "" not in outputs:
            put_attributes("OME", {"series": list(outputs)})
        (root / metadata.XML).write_bytes(xml)
    for place, source in contents.extras.items():
        (root / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, root / place)
        yield 1.0
    destination.resumable = False
    for path in (root / _MANIFEST, *(root / place / _JOURNAL for place in outputs)):
        path.unlink()


def _xml(outputs: list[Output], needed: bool) -> bytes | None:
    """Return the OME-XML that a multi-image store needs, or that keeps one image's metadata."""
    described = ("ome" in o.image.native or any(o.image.native.get("optics", ())) for o in outputs)
    if not (needed or (all(described) and all(map(ome_xml.holds, outputs)))):
        return None
    images = (replace(o.image, axes=o.image.axes.replace("S", "C"), rgb=False) for o in outputs)
    return ome_xml.for_zarr([replace(o, image=i) for o, i in zip(outputs, images, strict=True)])


def _resume_or_create(destination: Destination, outputs: Mapping[str, Output]) -> None:
    """Resume a partial store if its blocks and its input's hash match, or else start a new one."""
    root = destination.partial
    manifest = json.dumps(
        [(at, o.record, o.dtype.str, shape_of(o.windows[0])) for at, o in outputs.items()]
    )
    resumable = all("sha256" in output.record.get("source", {}) for output in outputs.values())
    if resumable and (root / _MANIFEST).is_file() and (root / _MANIFEST).read_text() == manifest:
        for leftover in list(root.rglob("*.partial")):  # chunks that were being written
            leftover.unlink()
    else:
        destination.resumable = False
        if root.is_dir():  # first, or a kill could leave a manifest whose blocks are gone
            (root / _MANIFEST).unlink(missing_ok=True)
        destination.discard()
        root.mkdir()
        (root / _MANIFEST).write_text(manifest)
    destination.resumable = resumable


def _levels(folder: Path, output: Output, zarr_format: Literal[2, 3]) -> list[Any]:
    """Create or open an image's multiscale arrays, with the source's level shapes if it has any."""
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
        # Chunks are aligned with the blocks, so that each is written once.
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
