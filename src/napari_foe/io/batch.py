"""Denoising from files to files."""

import glob
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_foe._utils.storage import replacing
from napari_foe.image import Image
from napari_foe.io import images, ome_zarr, tiff
from napari_foe.io.streaming import Output, fill, write_zarr
from napari_foe.pipeline.lazy import lazy_result
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.provenance import KEY, provenance
from napari_foe.pipeline.settings import Settings


def plan(inputs: Sequence[str], output: Path) -> tuple[list[tuple[Path, Path]], bool]:
    """Return each input file with its output, and whether `output` is a folder of them."""
    sources = list(dict.fromkeys(path for name in inputs for path in _expand(name)))
    into_folder = output.suffix.lower() not in images.FORMATS
    if into_folder and output.suffix.lower() in (".jpg", ".jpeg", ".bmp", ".gif", ".npy"):
        images.format_of(output)
    if not into_folder and len(sources) > 1:
        raise ValueError(f"There are {len(sources)} inputs, so {output} must be a folder.")
    pairs = [(source, output / source.name if into_folder else output) for source in sources]
    name, count = Counter(target.name.lower() for _, target in pairs).most_common(1)[0]
    if count > 1:
        raise ValueError(
            f"{count} inputs are called {name}. Give each folder an output of its own."
        )
    places = {source.resolve() for source in sources}
    above = {folder for place in places for folder in place.parents}
    for source, target in pairs:
        real = target.resolve()
        linked = target.exists() and source.exists() and target.samefile(source)
        if linked or real in above or places & {real, *real.parents}:
            raise ValueError(f"The output {target} would overwrite an input. Choose another place.")
    return pairs, into_folder


def _expand(name: str) -> list[Path]:
    path = Path(name)
    if path.is_dir() and path.suffix.lower() != ".zarr":
        found = images.images_in(path)
    elif path.exists():
        found = [path]
    else:
        matches = map(Path, sorted(glob.glob(name, recursive=True)))  # noqa: PTH207
        found = [match for match in matches if match.suffix.lower() in images.FORMATS]
    if not found:
        raise ValueError(f"Found no image ({', '.join(images.FORMATS)}) at {name}.")
    return found


@dataclass
class Conversion:
    """The denoising of one file into another. Making one reads the source and finds its noise."""

    source: Path
    target: Path
    settings: Settings
    channel_axis: int | None = None

    def __post_init__(self) -> None:
        self._format = images.format_of(self.target)
        found = images.contents(self.source)
        self._groups = {place: each for place, each in found if isinstance(each, dict)}
        if self._groups and self._format != "zarr":
            raise ValueError(
                "it is a plate, or a set of images, which only a .zarr output can hold."
            )
        self._outputs = [self._output(at, each) for at, each in found if isinstance(each, Image)]

    def _output(self, place: str, picture: Image) -> Output:
        if not {"Y", "X"} <= set(picture.axes):
            raise ValueError(f"its axes, {picture.axes}, do not include a plane YX.")
        settings = replace(self.settings, dtype=self._dtype(picture))
        work = Plan(picture.with_axes(self.channel_axis), settings)
        lazy, facts = lazy_result(work), self.source.stat()
        origin = {"name": self.source.name, "bytes": facts.st_size, "modified": facts.st_mtime}
        return place, work.image, lazy, provenance(work) | {"source": origin}

    def _dtype(self, picture: Image) -> Any:
        if self._format not in ("png", "pgm"):
            return self.settings.dtype
        dtype = np.dtype(self.settings.dtype or picture.data.dtype).name
        fits = picture.axes == "YX" or (picture.axes == "YXS" and self._format == "png")
        if dtype not in ("uint8", "uint16") or not fits:
            raise ValueError(
                f"{self._format.upper()} holds one 8-bit or 16-bit picture, not {dtype} with axes "
                f"{picture.axes}. Write a .tif instead."
            )
        return dtype

    def is_done(self) -> bool:
        """Return whether the target, which exists, is this work's. PNG and PGM cannot say no."""
        place, _, _, record = self._outputs[0]
        if self._format == "zarr":
            attributes = self.target / place / ".zattrs"
            return attributes.is_file() and json.loads(attributes.read_bytes()).get(KEY) == record
        return self._format != "tiff" or bool(tiff.provenance_of(self.target) == record)

    def run(self) -> Iterator[float]:
        """Write the target, whole or not at all, and yield the share of the work that is done."""
        if self._format == "zarr":
            ome_zarr.check_replaceable(self.target)
            yield from write_zarr(self.target, self._outputs, self._groups, resume=True)
            return
        _, picture, lazy, record = self._outputs[0]
        with replacing(self.target) as partial:
            if self._format == "tiff":
                ome = self.target.stem.lower().endswith(".ome")
                pixels = tiff.create(partial, picture, lazy.dtype, record, ome)
            else:
                pixels = np.empty(lazy.shape, lazy.dtype)
            for count, _ in enumerate(fill(pixels, lazy), 1):
                yield count / lazy.npartitions
            if isinstance(pixels, np.memmap):
                pixels.flush()
            else:
                images.write_small(partial, self._format, pixels)
            del pixels  # Windows cannot rename a file that is mapped
