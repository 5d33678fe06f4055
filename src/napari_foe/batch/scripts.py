"""Opening a file for `denoise` or `deconvolve`, and saving their result."""

import warnings
from collections import deque
from collections.abc import Sequence
from itertools import accumulate, pairwise, product
from pathlib import Path
from typing import Any, cast

import numpy as np

from napari_foe._utils.checks import whole_number
from napari_foe._utils.storage import PathLike
from napari_foe.batch.psfs import OpticsRequest, psfs_for
from napari_foe.image import Image
from napari_foe.image.arrays import is_dask
from napari_foe.io import intensity
from napari_foe.io.formats import format_of
from napari_foe.io.output import Output, Pieces
from napari_foe.io.saving import save
from napari_foe.io.series import series_format
from napari_foe.optics.model import PSF


class FileImage(Image):
    """An image with its file's metadata. ``np.asarray`` gives its pixels.

    Attributes
    ----------
    data
        The pixels, which may be read only when they are needed.
    axes
        A letter for each axis: T time, Z depth, C channels, Y and X the plane, S colours, P
        separate pictures, E a spectrum, H lifetimes, A angles or detectors, and Q an axis
        without a name.
    spacing, units, origin
        For each axis its step, the unit of that or None, and where it begins.
    channel_names
        The names of the channels, if the file has any.
    """

    def psf(self, **optics: Any) -> tuple[PSF, ...]:
        """Return each channel's PSF, from the file's optics and any given fields of `Optics`."""
        return psfs_for(self, OpticsRequest(optics))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.data[...], dtype, copy=copy)


def open_image(path: PathLike, index: int | None = None, series: bool = False) -> FileImage:
    """Return the image in any file that the command reads.

    `denoise` and `deconvolve` take it with its axes, and return another for `save_image`.

    Parameters
    ----------
    index
        Which image, counted from 0, if the file has several, such as scenes or tiles.
    series
        Whether the files that are numbered like this one are the planes of one stack.

    Warns
    -----
    UserWarning
        If the file lacks planes, which are then NaN, or has series that cannot be read.
    """
    path = Path(path)
    contents = (series_format if series else format_of)(path).read(path)
    images = list(contents.images.values())
    for note in contents.notes:
        warnings.warn(f"{path.name}: {note}", stacklevel=2)
    if index is None and images[1:]:
        raise ValueError(
            f"{path.name} holds {len(images)} separate images. Choose one by its index."
        )
    image = images[whole_number("index", index or 0, least=0, most=len(images) - 1)]
    image = intensity.measured(image.with_axes(), None)
    return FileImage(**{name: getattr(image, name) for name in Image.__dataclass_fields__})


def save_image(path: PathLike, image: FileImage) -> None:
    """Write a result to a TIFF or an OME-Zarr, with its source's metadata and its provenance.

    A lazy result is computed block by block. A file that napari-foe did not write is not replaced.
    """
    if not isinstance(image, FileImage):
        raise TypeError(
            "image must come from open_image, or be what denoise or deconvolve made of that."
        )
    plane_chunks = [
        (side,) if axis in "YXS" else (1,) * side
        for axis, side in zip(image.axes, image.shape, strict=True)
    ]
    chunks = cast(Any, image.data).chunks if is_dask(image.data) else plane_chunks
    windows = list(
        product(
            *([slice(*ends) for ends in pairwise(accumulate(each, initial=0))] for each in chunks)
        )
    )

    def compute(numbers: Sequence[int]) -> Pieces:
        for number in numbers:
            yield number, np.asarray(image.data[windows[number]])

    dtype, record = np.dtype(image.data.dtype.name), image.native.get("provenance", {})
    deque(save(Path(path), [Output(image, dtype, record, windows, compute)]), 0)
