"""JPEG files. They are only read: writing one would put new noise into a result."""

from pathlib import Path

import numpy as np
from PIL.JpegImagePlugin import JpegImageFile

from napari_foe.io.contents import Contents, Format, image_of
from napari_foe.io.pictures.shown import photo_metadata


def _read(path: Path) -> Contents:
    with JpegImageFile(path) as picture:
        if picture.mode not in ("L", "RGB"):
            raise ValueError(f"its colours are stored as {picture.mode}. Convert it to RGB first.")
        data, native = np.asarray(picture), photo_metadata(picture)
    return Contents.of([image_of(data, "YXS"[: data.ndim], rgb=data.ndim == 3, native=native)])


FORMAT = Format("JPEG", _read)
