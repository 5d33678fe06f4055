"""What the readers of the vendors' files share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_foe.image import Image
from napari_foe.image.axes import label_of
from napari_foe.io.contents import Calibration, Contents, Format, image_of, squeezed
from napari_foe.io.damage import decoding, trailing_zeros_note

#: The most missing planes that a note lists.
_MAX_LISTED = 6


def vendor_format(name: str, parts_of: Callable[[Path], Iterable[Image | str]]) -> Format:
    """Return a read-only format. `parts_of` gives a file's images, and notes on missing data."""

    def read(path: Path) -> Contents:
        path.stat()
        try:
            with decoding(f"its {name} data"):
                parts = list(parts_of(path.absolute()))
        except ModuleNotFoundError as error:
            limit = " (It exists for Python up to 3.13, and not for Intel Macs.)" * (name == "CZI")
            raise ValueError(
                f'reading {name} files needs {error.name}.{limit} Run: pip install "napari-foe[formats]"'
            ) from None
        images = [each for each in parts if isinstance(each, Image)]
        notes = [each for each in parts if isinstance(each, str)]
        if not images:
            raise ValueError(" ".join(["it holds no image that can be read.", *notes]))
        return Contents.of(images, notes + trailing_zeros_note(path, images[-1]))

    return Format(name, read, result_suffix=".ome.tif")


def missing_planes(name: str, whole: np.ndarray, axes: str) -> list[str]:
    """Return a note on the planes of an image that are not `whole`, if there are any."""
    if not len(indices := np.argwhere(~whole)):
        return []
    long = [at for at, side in enumerate(whole.shape) if side > 1]
    named = [
        " ".join(f"{label_of(axes[at])}={index[at]}" for at in long)
        for index in indices[:_MAX_LISTED]
    ]
    return [
        f"{name} lacks {len(indices)} of its {whole.size} planes, in whole or in part. They are left "
        f"empty: {', '.join(named)}{' and more' * (len(indices) > _MAX_LISTED)}."
    ]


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
    """Return an image without singleton axes. `optics` has each channel's fields of `Optics`.

    An XZ scan or a line scan (XT) has Z or T as its rows, and no optics.
    """
    data, axes = squeezed(data, axes)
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
