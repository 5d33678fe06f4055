"""Reading windows of a lazy array without decoding the same chunks again and again."""

import math
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from napari_foe.image.arrays import Array, Placed
from napari_foe.image.windows import Window, contains, relative, shape_of

#: The most bytes that are read at once, beyond what was asked for.
SLAB_BYTES = 1 << 27
#: A window of more values than this is read by itself: its work takes far longer than that, and
#: needs the memory. It is two thirds of `blocks.BLOCK_VALUES`.
_LARGE_WINDOW = 1 << 21


class Reader:
    """Reads a window together with the rest of the chunks that it touches, and caches that slab.

    A store that is chunked across planes would otherwise decode each chunk once for every plane.
    """

    def __init__(self, array: Array, plane: tuple[int, int]) -> None:
        self.array, self.plane = array, plane
        self._slabs: list[tuple[Window, np.ndarray]] = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[Array, tuple[int, int]]]:
        return Reader, (self.array, self.plane)

    def read(self, window: Window) -> np.ndarray:
        """Return the values in `window`. The caller must not write to them."""
        if isinstance(self.array, np.ndarray | Placed):
            return self.array[window]
        with self._lock:
            for slab, values in self._slabs:
                if contains(slab, window):
                    return values[relative(window, slab)]
            slab, cache_bytes = self._slab_around(window)
            if math.prod(shape_of(window)) > _LARGE_WINDOW:
                self._slabs, cache_bytes = [], 0
            if cache_bytes:
                self._slabs.insert(0, (slab, values := np.asarray(self.array[slab])))
                while self._slabs[1:] and sum(kept.nbytes for _, kept in self._slabs) > cache_bytes:
                    self._slabs.pop()
                return values[relative(window, slab)]
        return np.asarray(self.array[window])

    def _slab_around(self, window: Window) -> tuple[Window, int]:
        """Return the slab to read for `window`, and the size of the cache in bytes (0 for none)."""
        shape, size = self.array.shape, self.array.dtype.itemsize
        plane_bytes = size * math.prod(shape[axis] for axis in self.plane)
        planes_left = max(SLAB_BYTES // plane_bytes, 1)
        slab = list(window)
        for axis in reversed(range(len(shape))):
            span, edges = window[axis], self._chunk_edges(axis)
            start = edges[bisect_right(edges, span.start) - 1]
            stop = edges[bisect_left(edges, span.stop)]
            if axis not in self.plane:
                if stop - start > planes_left:  # the chunks are too deep, so read on from here
                    start, stop = span.start, max(span.stop, min(span.start + planes_left, stop))
                planes_left = max(planes_left // (stop - start), 1)
                plane_bytes *= stop - start
            slab[axis] = slice(start, stop)
        fits = size * math.prod(shape_of(tuple(slab))) <= SLAB_BYTES
        return (tuple(slab), 2 * min(plane_bytes, SLAB_BYTES)) if fits else (window, 0)

    def _chunk_edges(self, axis: int) -> Sequence[int]:
        """Return where chunks begin and end. An array that does not say is read by planes."""
        side, chunks = self.array.shape[axis], getattr(self.array, "chunks", None)
        if not isinstance(chunks, tuple):
            return (0, side) if axis in self.plane else range(side + 1)
        if isinstance(sizes := chunks[axis], tuple):
            return [0, *accumulate(sizes)]
        return [*range(0, side, sizes), side]
