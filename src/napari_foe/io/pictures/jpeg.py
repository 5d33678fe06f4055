"""JPEG files. They are read-only: lossy compression would add artefacts to a result."""

from pathlib import Path

import numpy as np
from PIL.JpegImagePlugin import JpegImageFile

from napari_foe.io.contents import Contents, Format, image_of
from napari_foe.io.damage import DamageError, decoding, trailing_zeros_offset
from napari_foe.io.pictures.shown import photo_metadata


def _read(path: Path) -> Contents:
    if (
        path.stat().st_size - trailing_zeros_offset(path) > 64
    ):  # the decoder would make pixels of them
        raise DamageError("it ends in zeros")
    with decoding("its JPEG data", ValueError), JpegImageFile(path) as picture:
        if picture.mode not in ("L", "RGB"):
            raise ValueError(f"its colours are stored as {picture.mode}. Convert it to RGB first.")
        native, data = photo_metadata(picture), np.asarray(picture)
    return Contents.of([image_of(data, "YXS"[: data.ndim], rgb=data.ndim == 3, native=native)])


FORMAT = Format("JPEG", _read)
