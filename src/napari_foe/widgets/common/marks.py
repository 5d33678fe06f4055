"""The mask that a Labels layer defines on an image, matched in world coordinates."""

from dataclasses import dataclass
from itertools import product
from typing import cast

import dask.array as da
import numpy as np
from napari import Viewer
from napari.layers import Image as ImageLayer
from napari.layers import Labels
from numpy.typing import NDArray

from napari_foe.image import Window, shape_of
from napari_foe.image.arrays import Array, as_array, is_dask
from napari_foe.widgets.common import world

_CHUNK_SIDE = 512


def full_data(layer: ImageLayer | Labels) -> Array:
    """Return a layer's full-resolution level. Multiscale data as an array gives the coarsest."""
    return layer.data[0] if layer.multiscale else layer.data  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Marks:
    """Labels, and the affine ``matrix @ p + offset`` from an image pixel p to their coordinates."""

    labels: Array
    matrix: NDArray[np.float64]
    offset: NDArray[np.float64]
    #: The image's shape, without its colours.
    shape: tuple[int, ...]

    @classmethod
    def of(cls, viewer: Viewer, image: ImageLayer, labels: Labels) -> "Marks":
        """Return the affine from `image` to `labels`. Reads no pixels."""
        offset, *steps = (
            world.to_data(viewer, labels, world.to_world(viewer, image, position))
            for position in np.eye(image.ndim + 1, image.ndim, -1)
        )
        matrix = (np.array(steps, np.float64) - offset).T.round(9)
        return cls(full_data(labels), matrix, offset.round(6), full_data(image).shape[: image.ndim])

    @property
    def is_aligned(self) -> bool:
        """Whether the labels have the image's own grid."""
        same = np.array_equal(self.matrix, np.eye(len(self.shape))) and not self.offset.any()
        return same and tuple(self.labels.shape) == self.shape

    def known(self) -> Array:
        """Return a mask that is true where no label lies. May do I/O, so call it in a worker."""
        labels = as_array("mask", self.labels)
        if self.is_aligned:
            return cast(Array, (labels if is_dask(labels) else np.asarray(labels)) == 0)
        chunks = (*[1] * (len(self.shape) - 2), _CHUNK_SIDE, _CHUNK_SIDE)
        return da.empty(self.shape, chunks=chunks, dtype=bool).map_blocks(  # type: ignore[no-any-return]
            lambda _, block_info: self._known_in(block_info[0]["array-location"]),
            meta=np.empty((0,) * len(self.shape), bool),
            name=f"marks-{id(self)}",
        )

    def _known_in(self, spans: list[tuple[int, int]]) -> NDArray[np.bool_]:
        window: Window = tuple(slice(*span) for span in spans)
        known = np.ones(shape_of(window), bool)
        corners = np.array(list(product(*spans))) @ self.matrix.T + self.offset
        first = np.clip(np.floor(corners.min(axis=0)), 0, self.labels.shape).astype(int)
        last = np.clip(np.ceil(corners.max(axis=0)) + 1, 0, self.labels.shape).astype(int)
        near = np.asarray(self.labels[tuple(map(slice, first, last))])
        if near.any():
            pixels = np.mgrid[window].reshape(len(window), -1).T
            index = np.floor(pixels @ self.matrix.T + self.offset + 0.5).astype(int) - first
            inside = ((index >= 0) & (index < near.shape)).all(axis=1)
            known.reshape(-1)[inside] = near[tuple(index[inside].T)] == 0
        return known


def known_pixels(viewer: Viewer, image: ImageLayer, labels: Labels) -> Array:
    """Return the `mask` for `denoise` that replaces the pixels of `image` under `labels`."""
    return Marks.of(viewer, image, labels).known()
