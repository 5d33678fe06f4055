"""Axis metadata from a layer's source file, which napari's built-in reader discards."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from napari_foe.image import Image
from napari_foe.io.formats import format_of
from napari_foe.io.saving import outline


def original_in(path: str | None, name: str = "") -> Image | None:
    """Read the metadata of a file's only image, or of the one that a layer's `name` refers to."""
    with suppress(ValueError, OSError):  # a missing or unreadable file has no metadata
        if path is not None and format_of(file := Path(path)).name not in ("PNG", "PGM", "JPEG"):
            images = _read_metadata(file, file.stat().st_mtime_ns)
            if len(images) == 1:
                return images[0]
            own = f"{name.replace(file.stem, '', 1)} "
            named = [(e.native.get("name", str(n)), n) for n, e in enumerate(images)]
            fitting = [(len(label), n) for label, n in named if own.startswith(f" {label} ")]
            return images[max(fitting)[1]]
    return None


@lru_cache(8)
def _read_metadata(path: Path, _mtime: int) -> list[Image]:
    images = format_of(path).read(path).images.values()
    return [replace(each.with_axes(), data=outline(each.shape)) for each in images]


def is_calibrated(image: Image) -> bool:
    """Return whether any axis of `image` has a size or a unit."""
    return any(image.units) or set(image.spacing) != {1}


def as_in_file(image: Image, path: str | None, with_channels: bool = True) -> Image:
    """Fill in the axis roles and the calibration that `image` lacks from the file at `path`.

    `image` must be the file's whole image, or one whole channel. The file's channel axis is used
    only if `with_channels`.
    """
    if is_calibrated(image) and "Q" not in image.axes:
        return image
    if (original := original_in(path)) is None or original.rgb != image.rgb:
        return image
    kept = list(range(len(original.shape)))
    if len(kept) > len(image.shape) and original.channel_axis is not None:
        kept.remove(original.channel_axis)
    if tuple(original.shape[axis] for axis in kept) != image.shape:
        return image
    roles = "".join(original.axes[axis] for axis in kept)
    if all(roles[axis] in "YX" for axis in image.plane):
        taken = image.axes + ("" if with_channels else "C")
        pairs = zip(image.axes, roles, strict=True)
        merged = (role if own == "Q" and role not in taken else own for own, role in pairs)
        image = replace(image, axes="".join(merged))
    if is_calibrated(image):
        return image
    return replace(
        image,
        spacing=tuple(original.spacing[axis] for axis in kept),
        units=tuple(original.units[axis] for axis in kept),
        origin=tuple(
            original.origin[axis] + shift * original.spacing[axis]
            for axis, shift in zip(kept, image.origin, strict=True)
        ),
    )
