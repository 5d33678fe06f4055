"""Running a guide in our kernels."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Fractions, Singles, Values
from napari_foe._utils.parallel import in_strips
from napari_foe.experts.guide.architecture import read
from napari_foe.experts.guide.convolution import Layer, convolve, project, project_out
from napari_foe.experts.guide.maps import Images, Maps, cells_of, padded
from napari_foe.experts.guide.weights import Guide
from napari_foe.experts.kernels.filters import FULL_GAIN
from napari_foe.experts.kernels.layout import Layout


class Gains(NamedTuple):
    """The gains of one bank, `flat` for its kernels, in this `layout`."""

    flat: Fractions
    layout: Layout

    def values(self) -> Singles:
        """Return them as an array of shape (..., K, rows, columns)."""
        return self.layout.patch_image(self.flat.astype(np.float32) * np.float32(1 / FULL_GAIN))


def guided(
    guide: Guide,
    sizes: Sequence[int],
    axis: int,
    noisy: Values,
    trust: Values,
    scale: Values | None,
) -> tuple[Singles, list[Gains]]:
    """Return what a `guide` subtracts for a start, and the gains of filters of these `sizes`.

    The noise is `scale` / `trust`. A guide for stacks links the planes along `axis`.
    """
    order = np.arange(math.prod(noisy.shape[:-2])).reshape(noisy.shape[:-2] or 1)
    shape, axis = (*order.shape, *noisy.shape[-2:]), axis if guide.linked else -3
    images = (
        None if each is None else np.moveaxis(np.broadcast_to(each, shape), axis, -3).astype("f4")
        for each in (noisy, trust, scale)
    )
    layers = _Layers(
        guide, sizes, np.moveaxis(order, axis if guide.linked else -1, -1), noisy.shape
    )
    removed, gains = read(guide.design, layers, *images)
    return np.moveaxis(removed, -3, axis).reshape(noisy.shape), gains


@lru_cache(8)
def _compiled(guide: Guide) -> dict[str, list[Layer]]:
    """Return the layers by name.

    Between levels there is one for each row of a cell. An output has two: the images, and the gains.
    """
    layers = {}
    for name, matrix, biases in guide.layers():
        if name.endswith("down"):
            layers[name] = [Layer.of(each.T, biases / 2) for each in _by_row(matrix.T)]
        elif name.endswith("up"):
            layers[name] = list(map(Layer.of, _by_row(matrix), _by_row(biases)))
        elif name.endswith("output"):
            own = np.arange(len(biases)) % (len(biases) // 4) < guide.design.shares
            layers[name] = [Layer.of(matrix[rows], biases[rows]) for rows in (own, ~own)]
        else:
            layers[name] = [Layer.of_filters(matrix, biases)]
    return layers


def _by_row(values: Singles) -> Singles:
    """Split a first axis of 2×2 pixels and their channels by row, and pad those as `Maps` do."""
    pixels = values.reshape(4, -1, *values.shape[1:])
    spare = [(0, 0), (0, padded(pixels.shape[1]) - pixels.shape[1]), (0, 0)][: pixels.ndim]
    return np.pad(pixels, spare).reshape(2, -1, *values.shape[1:])


class _Layers:
    """The `architecture.Layers` of a guide. `order` has each plane's number in the image's `shape`."""

    xp, split = np, staticmethod(in_strips)

    def __init__(
        self, guide: Guide, sizes: Sequence[int], order: np.ndarray, shape: tuple[int, ...]
    ) -> None:
        self._layers, self._sizes, self._order, self._shape = _compiled(guide), sizes, order, shape
        #: The hidden maps of each level's blocks.
        self._hidden: dict[str, Maps] = {}

    def array(self, values: np.ndarray) -> np.ndarray:
        return values

    def input(self, name: str, images: Sequence[Singles]) -> Maps:
        [layer], cells = self._layers[name], cells_of(images)
        features, self._hidden[_level(name)] = (
            Maps.zeros(cells.planes, cells.rows, cells.columns, layer.outputs) for _ in range(2)
        )
        convolve(layer, cells, features, False, False, 0)
        return features

    def block(self, name: str, features: Maps, linked: bool) -> Maps:
        [first], [second] = (self._layers[name + half] for half in "ab")
        hidden = self._hidden[_level(name)]
        convolve(first, features, hidden, True, False, self._order.shape[-1] * linked)
        convolve(second, hidden, features, False, True, 0)
        return features

    def down(self, name: str, features: Maps, onto: Maps) -> Maps:
        for phase, layer in enumerate(self._layers[name]):
            project(layer, features.lines(2, phase), onto.lines())
        return onto

    def up(self, name: str, features: Maps, onto: Maps) -> Maps:
        for phase, layer in enumerate(self._layers[name]):
            project(layer, features.lines(), onto.lines(2, phase))
        # The last cells of an odd side reach into the margin.
        onto.values[:, onto.rows] = onto.values[:, :, onto.columns] = 0
        return onto

    def output(
        self, name: str, features: Maps, shares: int, shape: Sequence[int]
    ) -> tuple[Sequence[Singles], Gains]:
        del self._hidden[_level(name)]
        (of_images, of_gains), size = self._layers[name], self._sizes[int(_level(name))]
        images = np.empty((*shape[:-2], shares, *shape[-2:]), np.float32)
        project_out(of_images, features.lines(), Images.of(images), 0)
        count, sides = of_gains.outputs // 4, [side + size - 1 for side in shape[-2:]]
        layout = Layout((*self._shape[:-2], count, *sides), size)
        flat = np.zeros(layout.plane_count * layout.positions, np.uint16)
        starts = layout.positions * np.add.outer(count * self._order.ravel(), range(count))
        target = Images(flat, starts, layout.stride, *shape[-2:])
        project_out(of_gains, features.lines(), target, FULL_GAIN)
        return list(np.moveaxis(images, -3, 0)), Gains(flat, layout)


def _level(name: str) -> str:
    return name.partition("/")[0]
