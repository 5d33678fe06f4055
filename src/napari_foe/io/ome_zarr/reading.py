"""Reading the images in a Zarr store."""

import socket
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import zarr

from napari_foe._utils.storage import Record, files_in, is_os_metadata
from napari_foe.image import Image
from napari_foe.image.axes import roles_of
from napari_foe.io import ome_xml
from napari_foe.io.contents import Contents
from napari_foe.io.damage import DamageError, decoding
from napari_foe.io.ome_zarr import metadata
from napari_foe.pipeline.provenance import KEY

#: An array with no chunks counts as blank up to this size, and as never written above it.
_LARGEST_BLANK = 1 << 30
_META_FILES = (".zgroup", ".zattrs", ".zmetadata", "zarr.json")


class StoredArray:
    """A lazy array. Zarr reads a missing chunk as zeros, even if the whole store is missing."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()  # a Dask worker has its own working directory
        self.array = zarr.open_array(self._folder, mode="r")
        self._metadata_file = "zarr.json" if self.array.metadata.zarr_format == 3 else ".zarray"
        self._initial_stamp = self._stamp()
        self.shape, self.ndim = self.array.shape, self.array.ndim
        self.dtype, self.chunks = self.array.dtype, self.array.chunks
        names = (entry.name for entry in self._folder.iterdir())
        if self.array.size > _LARGEST_BLANK and not any(name[0] in "c0123456789" for name in names):
            raise DamageError(f"it declares the shape {self.shape}, and holds no pixel")

    def __getitem__(self, key: Any, /) -> Any:
        with decoding(f"a chunk of {self._folder.name}", OSError, IndexError):
            pixels = self.array[key]
        if self._stamp() != self._initial_stamp:
            raise FileNotFoundError(
                f"on {socket.gethostname()}, {self._folder} is missing or is not the same array. "
                "The input must stay in place, and a cluster's workers must see it under that path."
            )
        return pixels

    def _stamp(self) -> tuple[int, int] | None:
        if not (header := self._folder / self._metadata_file).is_file():
            return None
        return header.stat().st_size, int(header.stat().st_mtime)


def read(path: Path) -> Contents:
    """Return the images in a store, or in any part of one."""
    found = dict(_walk(path.resolve(), ""))
    images = {place: each for place, each in found.items() if isinstance(each, Image)}
    groups = {place: each for place, each in found.items() if isinstance(each, dict)}
    if (document := path / metadata.XML).is_file():
        described = ome_xml.described(document.read_text(encoding="utf-8-sig"), "MetadataOnly")
        order = _series(path) or list(images)
        if len(described) == len(order) and set(order) == set(images):
            for place, each in zip(order, described, strict=True):
                native = images[place].native | {"ome": each.native(None)["ome"]}
                images[place] = replace(images[place], native=native)
    if "" in images and "zarr" not in images[""].native:
        return Contents(images)
    nodes = {"/".join(at.parts) for place in images for at in PurePosixPath(place).parents}
    return Contents(images, groups, dict(_extras(path, "", images, nodes | images.keys())))


def record_of(path: Path) -> Record | None:
    """Return the provenance of the first image in a store, or None."""
    first = next(each for _, each in _walk(path.resolve(), "") if isinstance(each, Image))
    return first.native.get("provenance")


def _walk(root: Path, place: str) -> Iterator[tuple[str, Image | Record]]:
    """Yield each image, and the attributes of each ancestor group, with their paths."""
    folder = _safe_join(root, place)
    try:
        node = zarr.open(folder, mode="r")
    except FileNotFoundError:
        cause = (
            f"it is incomplete: its image {place} is missing" if place else "it is no Zarr store"
        )
        raise ValueError(f"{cause}.") from None
    if isinstance(node, zarr.Array):
        yield place, _array(folder, node)
        return
    attributes = metadata.attributes_of(node)
    if "multiscales" in attributes:
        yield place, _image(folder, attributes, 0)
        return
    listed = attributes.get("plate", {}).get("wells") or attributes.get("well", {}).get("images")
    members = [member["path"] for member in listed or ()]
    if not members and metadata.SERIES in attributes:
        members = _series(folder) or sorted(filter(str.isdigit, node.group_keys()), key=int)
    if not members:
        raise ValueError("it is a Zarr group, but no OME-Zarr image or plate. Name an array in it.")
    yield place, attributes
    for member in members:
        yield from _walk(root, f"{place}/{member}".lstrip("/"))


def _safe_join(root: Path, place: str) -> Path:
    if ".." in PurePosixPath(place).parts or PurePosixPath(place).is_absolute():
        raise ValueError(f"it names an image outside itself, {place!r}.")
    return root / place


def _group_attributes(folder: Path) -> Record:
    if not any((folder / name).is_file() for name in (".zgroup", "zarr.json")):
        return {}
    return metadata.attributes_of(zarr.open_group(folder, mode="r"))


def _series(folder: Path) -> list[str]:
    return list(_group_attributes(folder / "OME").get("series", ()))


def _array(folder: Path, array: "zarr.Array[Any]") -> Image:
    """Return an array with its parent's multiscale metadata, or else its own dimension names."""
    parent = _group_attributes(folder.parent)
    paths = [each["path"] for each in parent.get("multiscales", [{}])[0].get("datasets", ())]
    if folder.name in paths:
        image = _image(folder.parent, parent, paths.index(folder.name))
        return replace(image, native={k: v for k, v in image.native.items() if k != "zarr"})
    attributes: Record = array.attrs.asdict()
    names = attributes.pop("_ARRAY_DIMENSIONS", getattr(array.metadata, "dimension_names", None))
    axes = roles_of(names or ()).ljust(array.ndim, "Q")
    return Image(StoredArray(folder), axes, native={"array": attributes})


def _image(folder: Path, attributes: Record, level: int) -> Image:
    paths = [each["path"] for each in attributes["multiscales"][0]["datasets"][level:]]
    if missing := [path for path in paths if not _safe_join(folder, path).is_dir()]:
        raise ValueError(f"it is incomplete: the level {missing[0]} of {folder.name} is missing.")
    levels = [StoredArray(folder / path) for path in paths]
    image = metadata.described(levels[0], attributes, level)
    image.native["zarr"] = {
        "attributes": attributes,
        "axes": image.axes,
        "arrays": [each.array for each in levels],
    }
    image.native["levels"] = [each.shape for each in levels[1:]]
    if isinstance(attributes.get(KEY), dict):
        image.native["provenance"] = attributes[KEY]
    return image


def _extras(
    root: Path, place: str, images: dict[str, Image], nodes: set[str]
) -> Iterator[tuple[str, Path]]:
    """Yield the files under a group that are neither an image's chunks nor group metadata."""
    pyramids = images[place].native["zarr"]["attributes"]["multiscales"] if place in images else []
    levels = {level["path"].split("/")[0] for each in pyramids for level in each["datasets"]}
    for entry in sorted((root / place).iterdir()):
        child = f"{place}/{entry.name}".lstrip("/")
        if child in nodes:
            yield from _extras(root, child, images, nodes)
        elif (
            entry.name not in (*levels, *_META_FILES)
            and not is_os_metadata(entry)
            and child != "OME"
        ):
            yield from ((file.relative_to(root).as_posix(), file) for file in files_in(entry))
