"""The term ½ Σ_i w_i min(y_i − floor_i, 0)², which keeps an image from going below a floor."""

import numpy as np

from napari_foe._utils.hints import Singles
from napari_foe.experts.kernels.layout import Layout
from napari_foe.experts.kernels.vectors import dot


class FloorTerm:
    """A one-sided penalty. Its matrix is diagonal, so it becomes the data term's `diagonal`."""

    def __init__(self, layout: Layout, floor: Singles, weights: Singles, diagonal: Singles) -> None:
        self._layout, self._floor, self._weights, self._diagonal = layout, floor, weights, diagonal

    def linearise(self, y: Singles, gradient: Singles) -> float:
        depth = y - self._floor
        np.multiply(self._weights, depth < 0, out=self._diagonal)
        np.minimum(depth, 0, out=depth)
        force = self._diagonal * depth
        gradient += force
        return self._layout.vector_pass(dot, force, depth) / 2

    def multiply(self, v: Singles, out: Singles) -> float:
        return 0.0

    def add_bound(self, out: Singles) -> None:
        out += self._weights
