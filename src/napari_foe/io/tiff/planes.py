"""A large uncompressed stack whose pages are not contiguous, in one file or a multi-file set."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC, TiffPageSeries

from napari_foe.image import Window


class ScatteredPlanes:
    """A lazy array that reads only the requested rows, so that no temporary copy is needed."""

    def __init__(self, series: TiffPageSeries) -> None:
        pages = [page for page in series if page is not None]
        files = [page.parent.filehandle.path for page in pages]
        self._paths = list(map(Path, dict.fromkeys(files)))
        numbers = {name: number for number, name in enumerate(dict.fromkeys(files))}
        starts = [(numbers[name], p.dataoffsets[0]) for name, p in zip(files, pages, strict=True)]
        self._starts = np.reshape(starts, (*series.shape[:-2], 2))
        self.shape, self.ndim = series.shape, series.ndim
        self.dtype = series.dtype.newbyteorder(series.keyframe.parent.byteorder)

    @staticmethod
    def can_read(series: TiffPageSeries) -> bool:
        """Return whether each page of `series` is one contiguous plane that needs no decoding."""
        first = series.keyframe
        if first.photometric == PHOTOMETRIC.PALETTE or first.shape != series.shape[-2:]:
            return False
        return first.is_final and all(
            page is not None
            and page.parent.byteorder == first.parent.byteorder
            and np.array_equal(np.diff(page.dataoffsets), page.databytecounts[:-1])
            for page in series
        )

    def __getitem__(self, window: Window, /) -> NDArray[Any]:
        starts, width = self._starts[window[:-2]], self.shape[-1]
        rows, columns = (range(self.shape[axis])[window[axis]] for axis in (-2, -1))
        pixels = np.empty((*starts.shape[:-1], len(rows), len(columns)), self.dtype)
        for index in np.ndindex(starts.shape[:-1]):
            file, start = starts[index]
            offset = start + rows.start * width * self.dtype.itemsize
            values = np.fromfile(self._paths[file], self.dtype, len(rows) * width, offset=offset)
            pixels[index] = values.reshape(len(rows), width)[:, window[-1]]
        return pixels
