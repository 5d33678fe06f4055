"""Reading and writing windows of an uncompressed file's pixels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class FileCanvas:
    """A C-contiguous array at `offset` in a file.

    A memory map would be simpler, but on a full disk it kills the process with SIGBUS.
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
        """Yield the runs of `pixels` that are contiguous in the file, and seek to each."""
        cut = [axis for axis, side in enumerate(self.shape) if pixels.shape[axis] != side]
        outer, corner = max(cut, default=0), [span.start for span in window]
        for index in np.ndindex(pixels.shape[:outer]):
            first = np.add(corner, index + (0,) * (len(corner) - outer))
            flat_index = int(np.ravel_multi_index(tuple(first), self.shape))
            self.file.seek(self.offset + flat_index * self.dtype.itemsize)
            yield pixels[index]
