"""A Zarr array that raises, rather than reads as zeros, in a process that cannot see its files."""

import socket
from pathlib import Path
from typing import Any

import zarr

from napari_foe.io.damage import DamageError, decoding

#: An array with no chunks counts as blank up to this size, and as never written above it.
_LARGEST_BLANK = 1 << 30


class StoredArray:
    """A lazy array. Zarr reads a missing chunk as zeros, even if the whole store is missing."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()  # a Dask worker has its own working directory
        self.array = zarr.open_array(self._folder, mode="r")
        self._metadata_file = "zarr.json" if self.array.metadata.zarr_format == 3 else ".zarray"
        self._initial_stamp = self._stamp()
        self.shape, self.ndim = self.array.shape, self.array.ndim
        self.dtype, self.chunks = self.array.dtype, self.array.chunks
        names = (entry.name for entry in self._folder.iterdir())
        if self.array.size > _LARGEST_BLANK and not any(name[0] in "c0123456789" for name in names):
            raise DamageError(f"it declares the shape {self.shape}, and holds no pixel")

    def __getitem__(self, key: Any, /) -> Any:
        with decoding(f"a chunk of {self._folder.name}", OSError, IndexError):
            pixels = self.array[key]
        if self._stamp() != self._initial_stamp:
            raise FileNotFoundError(
                f"on {socket.gethostname()}, {self._folder} is missing or is not the same array. "
                "The input must stay in place, and a cluster's workers must see it under that path."
            )
        return pixels

    def _stamp(self) -> tuple[int, int] | None:
        if not (header := self._folder / self._metadata_file).is_file():
            return None
        return header.stat().st_size, int(header.stat().st_mtime)
