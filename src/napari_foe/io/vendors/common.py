"""What the readers of the vendors' files share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_foe.image import Image
from napari_foe.io.contents import Calibration, Contents, Format, image_of
from napari_foe.io.tiff.damage import DamageError


def vendor_format(name: str, images_in: Callable[[Path], Sequence[Image]]) -> Format:
    """Return the format that is only read, by a library of the extra "formats"."""

    def read(path: Path) -> Contents:
        path.stat()
        try:
            images = images_in(path.absolute())
        except ModuleNotFoundError as error:
            raise ValueError(
                f'reading {name} files needs {error.name}. Run: pip install "napari-foe[formats]"'
            ) from None
        except Exception as error:  # each library has errors of its own for a broken file
            cause = str(error).rstrip(".") or type(error).__name__
            raise DamageError(f"it cannot be read as {name} ({cause})") from error
        if not images:
            raise ValueError("it holds no image.")
        return Contents.of(images)

    return Format(name, read, result_suffix=".ome.tif")


def in_micrometres(step: float | None, origin: float | None = None) -> Calibration:
    """Return the calibration for a `step` and an `origin` in µm. A step of 0 or None is unknown."""
    return Calibration(abs(step), "micrometer", origin or 0.0) if step else Calibration()


def described(
    data: Any,
    axes: str,
    calibration: Mapping[str, Calibration],
    names: Sequence[str] = (),
    colours: Sequence[str | None] = (),
    optics: Sequence[Mapping[str, Any]] = (),
    name: str | None = None,
) -> Image:
    """Return an image without its axes of length 1. `optics` has fields of `Optics` for each channel.

    A scan in x and z, or of a line over time, has that other axis as its rows, and no optics.
    """
    long = [side > 1 or axis == "X" for axis, side in zip(axes, data.shape, strict=True)]
    long = [kept or (axis == "Y" and sum(long) < 2) for axis, kept in zip(axes, long, strict=True)]
    data = data[tuple(slice(None) if kept else 0 for kept in long)]
    axes = "".join(axis for axis, kept in zip(axes, long, strict=True) if kept)
    given = [{key: value for key, value in each.items() if value} for each in optics]
    native = {
        "name": name or None,
        "colours": tuple(colours) if colours and all(colours) and "S" not in axes else None,
        "optics": given if "Y" in axes else [],
    }
    image = image_of(data, axes, calibration, names, "S" in axes, native)
    return image if "Y" in axes else replace(image.with_axes(), channel_names=image.channel_names)


def hexadecimal(red: int, green: int, blue: int) -> str:
    """Return a colour as ``"RRGGBB"``."""
    return bytes(np.clip([red, green, blue], 0, 255).astype("u1")).hex().upper()
