"""The pixels of an uncompressed file, as an array."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class FileCanvas:
    """An array that lies in one piece at `offset` of a file.

    A memory map would be shorter, but on a full disk it kills the process instead of raising.
    """

    file: BinaryIO
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, window: tuple[slice, ...], /) -> NDArray[Any]:
        pixels = np.empty([span.stop - span.start for span in window], self.dtype)
        for run in self._runs(window, pixels):
            run[...] = np.frombuffer(self.file.read(run.nbytes), self.dtype).reshape(run.shape)
        return pixels

    def __setitem__(self, window: tuple[slice, ...], pixels: NDArray[Any], /) -> None:
        for run in self._runs(window, np.ascontiguousarray(pixels, self.dtype)):
            self.file.write(run.data)

    def _runs(self, window: tuple[slice, ...], pixels: NDArray[Any]) -> Iterator[NDArray[Any]]:
        """Yield the parts of `pixels` that lie in one piece in the file, and seek to each."""
        cut = [axis for axis, side in enumerate(self.shape) if pixels.shape[axis] != side]
        outer, corner = max(cut, default=0), [span.start for span in window]
        for index in np.ndindex(pixels.shape[:outer]):
            first = np.add(corner, index + (0,) * (len(corner) - outer))
            place = int(np.ravel_multi_index(tuple(first), self.shape))
            self.file.seek(self.offset + place * self.dtype.itemsize)
            yield pixels[index]
