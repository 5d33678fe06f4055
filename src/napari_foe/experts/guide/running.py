"""Running a guide in our kernels."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Singles, Values
from napari_foe.experts.guide.architecture import read
from napari_foe.experts.guide.convolution import GAIN, LINEAR, RELU, Layer, Maps, convolve
from napari_foe.experts.guide.weights import Guide
from napari_foe.experts.kernels.layout import Layout, zeros


class Gains(NamedTuple):
    """The gains of one bank: `flat` for its kernels, and as `values` (..., K, rows, columns)."""

    flat: Singles
    values: Singles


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
def _compiled(guide: Guide) -> dict[str, Layer]:
    """Return the layers by name. An output is two: the images, and the gains."""
    layers = {}
    for name, matrix, biases in guide.layers():
        own = np.ones(len(biases), bool)
        if name.endswith("output"):
            own = np.arange(len(biases)) % (len(biases) // 4) < guide.design.shares
            layers[f"{name}/gains"] = Layer.of(matrix[~own], biases[~own], 1)
        layers[name] = Layer.of(
            matrix[own], biases[own], 1 if name.endswith(("down", "up", "output")) else 3
        )
    return layers


def _maps(values: Singles) -> Maps:
    """Return the maps of a C-ordered array of shape (..., rows, channels, columns)."""
    rows, channels, columns = values.shape[-3:]
    starts = np.add.outer(
        range(0, values.size, rows * channels * columns), columns * np.arange(channels)
    )
    return Maps.of(values.reshape(-1), starts, (rows, columns), channels * columns)


class _Layers:
    """The `architecture.Layers` of a guide. `order` has each plane's number in the image's `shape`."""

    xp = np

    def __init__(
        self, guide: Guide, sizes: Sequence[int], order: np.ndarray, shape: tuple[int, ...]
    ) -> None:
        self._layers, self._sizes, self._order, self._shape = _compiled(guide), sizes, order, shape

    def array(self, values: np.ndarray) -> np.ndarray:
        return values

    def _new(self, name: str, source: Maps, activation: int = LINEAR) -> Maps:
        layer, (rows, columns) = self._layers[name], source.sides[0]
        target = _maps(np.empty((len(source.starts), rows, len(layer.biases), columns), np.float32))
        convolve(layer, source, target, activation, False)
        return target

    def input(self, name: str, images: Sequence[Singles]) -> Maps:
        return self._new(name, _maps(np.ascontiguousarray(np.stack(images, -2))).cells())

    def block(self, name: str, features: Maps, linked: bool) -> Maps:
        seen = features
        if linked:
            own = features.starts.reshape(-1, self._order.shape[-1], features.starts.shape[1])
            starts, quarter = own.copy(), own.shape[-1] // 4
            starts[..., : 2 * quarter] = -1
            starts[:, 1:, :quarter] = own[:, :-1, :quarter]
            starts[:, :-1, quarter : 2 * quarter] = own[:, 1:, quarter : 2 * quarter]
            seen = features._replace(starts=starts.reshape(features.starts.shape))
        convolve(
            self._layers[f"{name}b"], self._new(f"{name}a", seen, RELU), features, LINEAR, True
        )
        return features

    def down(self, name: str, features: Maps, onto: Maps) -> Maps:
        convolve(self._layers[name], features.cells(), onto, LINEAR, True)
        return onto

    def up(self, name: str, features: Maps, onto: Maps) -> Maps:
        convolve(self._layers[name], features, onto.cells(), LINEAR, True)
        return onto

    def output(
        self, name: str, features: Maps, shares: int, shape: Sequence[int]
    ) -> tuple[Sequence[Singles], Gains]:
        images = np.empty((*shape[:-1], shares, shape[-1]), np.float32)
        convolve(self._layers[name], features, _maps(images).cells(), LINEAR, False)
        layer, size = self._layers[f"{name}/gains"], self._sizes[int(name.partition("/")[0])]
        count, sides = len(layer.biases) // 4, [side + size - 1 for side in shape[-2:]]
        layout = Layout((*self._shape[:-2], count, *sides), size)
        flat = zeros(layout.plane_count * layout.positions)
        starts = layout.positions * np.add.outer(count * self._order.ravel(), range(count))
        target = Maps.of(flat, starts, shape[-2:], layout.stride)
        convolve(layer, features, target.cells(), GAIN, False)
        return list(np.moveaxis(images, -2, 0)), Gains(flat, layout.patch_image(flat))
