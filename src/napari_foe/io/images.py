"""Image files by their suffixes, and the small formats that hold one picture."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.storage import PathLike
from napari_foe.image import Image

FORMATS = {".tif": "tiff", ".tiff": "tiff", ".png": "png", ".pgm": "pgm", ".zarr": "zarr"}


def format_of(path: Path) -> str:
    """Return "tiff", "png", "pgm" or "zarr"."""
    if path.name.lower().endswith(".companion.ome"):
        raise ValueError(
            f"{path.name} holds metadata but no pixels. Name the TIFF files beside it."
        )
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"{path.name} must end in one of {', '.join(FORMATS)}.")
    return FORMATS[path.suffix.lower()]


def images_in(folder: Path) -> list[Path]:
    """Return the image files in `folder`, in order. Hidden ones are the system's, or unfinished."""
    paths = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(path for path in paths if path.suffix.lower() in FORMATS)


def contents(path: Path) -> list[tuple[str, Image | dict[str, Any]]]:
    """Return each picture in a file with its place; for a plate, also the groups' attributes."""
    kind = format_of(path)
    if kind == "zarr":
        from napari_foe.io import ome_zarr

        return list(ome_zarr.contents(path))
    if kind == "tiff":
        from napari_foe.io import tiff

        return [("", tiff.read(path))]
    import imagecodecs
    import imageio.v3 as imageio

    # Pillow, behind imageio, would cut 16-bit colour down to 8 bits.
    if kind == "png":
        data = imagecodecs.png_decode(path.read_bytes())
    else:
        data = imageio.imread(path, plugin="pillow")
        data = data.astype(np.uint16) if data.dtype == np.int32 else data
    return [("", Image(data, "YXS"[: data.ndim], rgb=data.ndim == 3 and data.shape[2] > 2))]


def write_small(path: Path, kind: str, data: NDArray[Any]) -> None:
    """Write one 8-bit or 16-bit picture as "png" or "pgm"."""
    import imagecodecs
    import imageio.v3 as imageio

    if kind == "png":
        path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(data)))
    else:
        imageio.imwrite(path, data, plugin="pillow", extension=".pgm")


def read_planes(folder: PathLike) -> Iterator[NDArray[Any]]:
    """Yield every plane and channel of every image in `folder`, except alpha channels."""
    if not Path(folder).is_dir() or not (paths := images_in(Path(folder))):
        raise ValueError(f"{folder} must be a folder with images ({', '.join(FORMATS)}) in it.")
    for path in paths:
        for _, picture in contents(path):
            if isinstance(picture, Image):
                data, axes = np.asarray(picture.data), picture.axes
                if "S" in axes:
                    data = data.take(range(3 if picture.rgb else 1), axes.index("S"))
                data = np.moveaxis(data, (axes.index("Y"), axes.index("X")), (-2, -1))
                yield from data.reshape(-1, *data.shape[-2:])
