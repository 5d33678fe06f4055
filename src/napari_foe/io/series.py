"""An image sequence (one numbered file for each plane) as a stack."""

import re
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from napari_foe.image import Image
from napari_foe.io.contents import Contents, Format
from napari_foe.io.damage import trailing_zeros_note
from napari_foe.io.formats import format_of
from napari_foe.io.lazy import lazy_planes


def numbered_like(path: Path) -> dict[int, Path]:
    """Return the files whose names differ from `path` in just one number, keyed by that number.

    If the name has several numbers, the one that matches the most files counts.
    """
    best = {0: path}
    for digits in reversed(list(re.finditer(r"\d+", path.stem))):
        found = _numbered(
            path.parent,
            path.name[: digits.start()],
            path.name[digits.end() :],
            path.parent.stat().st_mtime_ns,
        )
        best = max(best, found, key=len)
    return best


@lru_cache(64)
def _numbered(folder: Path, prefix: str, suffix: str, _mtime: int) -> dict[int, Path]:
    pattern = re.compile(rf"{re.escape(prefix)}(\d+){re.escape(suffix)}")
    matches = sorted(
        (int(found[1]), each)
        for each in folder.iterdir()
        if (found := pattern.fullmatch(each.name))
    )
    # Duplicate numbers, such as 1 and 01, do not make a series.
    return dict(matches) if len(dict(matches)) == len(matches) else {}


def series_format(path: Path) -> Format:
    """Return the format in which `path` stands for all the files that are numbered like it."""
    if len(numbered_like(path)) < 2:
        return format_of(path)
    return Format(
        "series",
        _read,
        files_of=lambda file: list(numbered_like(file).values()),
        result_suffix=".ome.tif",
    )


def _only_image(path: Path) -> Image:
    first, *others = format_of(path).read(path).images.values()
    if others or first.native.get("imagej", {}).get("cf") is not None:
        raise ValueError(
            f"{path.name} holds several images, or calibrated values, and is no plane of a series."
        )
    return first


def _plane(files: list[Path], like: tuple[object, ...], index: tuple[int, ...]) -> np.ndarray:
    data = _only_image(file := files[index[0]]).data
    if (tuple(data.shape), data.dtype) != like:
        raise ValueError(f"{file.name} has another shape or type than {files[0].name}.")
    return np.asarray(data[...])


def _read(path: Path) -> Contents:
    numbered = numbered_like(path)
    if len(set(steps := np.diff(list(numbered)))) > 1:
        after = list(numbered.values())[int(steps.argmax())]
        raise ValueError(f"it is a series that lacks the file after {after.name}.")
    first = _only_image((files := list(numbered.values()))[0])
    read, dtype = partial(_plane, files, (first.shape, first.data.dtype)), first.data.dtype
    return Contents.of([
        replace(
            first, data=lazy_planes(read, [len(files)], first.shape, dtype), axes=f"Q{first.axes}",
            spacing=(1.0, *first.spacing), units=(None, *first.units), origin=(0.0, *first.origin),
            native={key: first.native[key] for key in ("colours", "optics") if key in first.native},
        )
    ], [note for file in files for note in trailing_zeros_note(file, first)])  # fmt: skip
