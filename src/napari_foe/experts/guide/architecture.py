"""The guide's architecture, written once for our kernels and for PyTorch.

It is a U-Net whose levels each read one band of a Laplacian pyramid, with 2×2 pixels as channels, and
each give the gains of one bank of filters. In a stack, its blocks take some channels from the planes
before and after (the temporal shift of Lin, Gan and Han, 2019), and it also reads means of few and
of many planes. Images have the shape (..., planes, rows, columns) and noise of σ = 1.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

#: An array of NumPy or of PyTorch, and the feature maps of either.
Planar = Any
Features = Any

#: The means along a stack have triangular windows that reach so many planes.
_BRIEF, REACH = 2, 16
#: The start is the image less a share of each band, which is clipped at so many σ for that.
_CLIP = 5.0


class Design(NamedTuple):
    """The sizes of a guide, from its finest level to its coarsest."""

    widths: tuple[int, ...]
    #: The number of residual blocks. The first half are on the way down.
    blocks: tuple[int, ...]
    filters: tuple[int, ...]
    linked: bool

    @property
    def shares(self) -> int:
        """The outputs at each pixel that make the start, ahead of the gains."""
        return 2 + self.linked

    def layers(self) -> Iterator[tuple[str, int, int]]:
        """Yield the name of each layer, and the rows and the columns of its matrix."""
        for level, width in enumerate(self.widths):
            yield f"{level}/input", width, 9 * 4 * (7 if self.linked else 2)
            for block in range(self.blocks[level]):
                yield from ((f"{level}/{block}{half}", width, 9 * width) for half in "ab")
            if level:
                yield f"{level}/down", width, 4 * self.widths[level - 1]
                yield f"{level}/up", 4 * self.widths[level - 1], width
            yield f"{level}/output", 4 * (self.shares + self.filters[level]), width


class Layers(Protocol):
    """The layers of a guide. Matrices are ordered by row, column and channel, on either side."""

    @property
    def xp(self) -> Any:
        """The module of array functions."""

    def array(self, values: np.ndarray) -> Planar:
        """Return constant `values` as an array of this kind."""

    def split(
        self, axis: int, work: Callable[..., Sequence[Planar]], *images: Planar
    ) -> Sequence[Planar]:
        """Return ``work(*images)``, which may be computed in parts along an `axis`."""

    def input(self, name: str, images: Sequence[Planar]) -> Features:
        """Return the 3×3 convolution of the 2×2 cells of `images`. All padding is with zeros."""

    def block(self, name: str, features: Features, linked: bool) -> Features:
        """Return f + b(relu(a(f))). If `linked`, a reads a quarter of f from either neighbour."""

    def down(self, name: str, features: Features, onto: Features) -> Features:
        """Return `onto` plus a linear map of each 2×2 cell of `features`."""

    def up(self, name: str, features: Features, onto: Features) -> Features:
        """Return `onto` with a linear map of `features` added to each of its 2×2 cells."""

    def output(
        self, name: str, features: Features, shares: int, shape: Sequence[int]
    ) -> tuple[Sequence[Planar], Any]:
        """Return so many images of this `shape`, and the gains ½ + ½ z / √(1 + z²) of the others."""


def read(
    design: Design, layers: Layers, noisy: Planar, trust: Planar, scale: Planar | None = None
) -> tuple[Planar, list[Any]]:
    """Return what to subtract from a `noisy` image for a start, and the gains of each level.

    The σ of each value is `scale` / `trust`. The first is smooth, and the second is 0 for a mere guess.
    """
    last, features, parts = len(design.widths) - 1, list[Features](), []
    for level, (images, own) in enumerate(_inputs(design, layers, noisy, trust, scale)):
        maps = layers.input(f"{level}/input", images)
        maps = layers.down(f"{level}/down", features[-1], maps) if level else maps
        for block in range(design.blocks[level] // 2):
            maps = layers.block(f"{level}/{block}", maps, design.linked)
        features.append(maps)
        parts.append(own)
    removed, gains = None, []
    for level in reversed(range(last + 1)):
        below, maps = maps, features.pop()
        maps = layers.up(f"{level + 1}/up", below, maps) if level < last else maps
        for block in range(design.blocks[level] // 2, design.blocks[level]):
            maps = layers.block(f"{level}/{block}", maps, design.linked)
        unit, *bands = parts.pop()
        (offset, *shares), own = layers.output(
            f"{level}/output", maps, design.shares, bands[0].shape
        )
        coarser: list[Planar] = [] if removed is None else [removed]
        [removed] = layers.split(
            -3, partial(_combined, layers.xp, len(bands)), unit, offset, *shares, *bands, *coarser
        )
        gains.append(own)
    return removed, gains[::-1]


def _combined(xp: Any, count: int, unit: Planar, offset: Planar, *images: Planar) -> list[Planar]:
    """Return what a level subtracts. The `images` are `count` shares, bands, and any coarser sum."""
    pairs = zip(images[:count], images[count : 2 * count], strict=True)
    band = sum((a * b for a, b in pairs), offset) / unit
    return [sum((_doubled(xp, each, band.shape) for each in images[2 * count :]), band)]


def _inputs(
    design: Design, layers: Layers, image: Planar, trust: Planar, scale: Planar | None
) -> Iterator[tuple[list[Planar], list[Planar]]]:
    """Yield each level's inputs; and the inverse of its noise, with the bands that make its start."""
    xp, planes = layers.xp, np.arange(image.shape[-3] if design.linked else 0)
    lags, windows = np.abs(planes[:, None] - planes), {}
    for reach in (_BRIEF, REACH):
        window = np.maximum(reach + 1 - lags, 0).astype(np.float32)
        windows[reach] = layers.array(window / np.linalg.norm(window, axis=1, keepdims=True))

    def summed(values: Planar, reach: int = REACH) -> Planar:
        """Return sums along the stack, under windows of unit norm."""
        return (windows[reach] @ values.reshape(*values.shape[:-2], -1)).reshape(values.shape)

    def halved(*images: Planar) -> list[Planar]:
        return [_halved(xp, each) for each in images]

    def less(image: Planar, lower: Planar) -> list[Planar]:
        return [image - _doubled(xp, lower, image.shape)]

    def of_band(level: int, band: Planar, trust: Planar, *scale: Planar) -> list[Planar]:
        sure = xp.clip(trust, 0.1, None)
        unit = sure * (2 ** (level + 1) if level else 1)
        unit = unit / scale[0] if scale else unit
        bands, others = [band * unit], []
        if design.linked:
            steady = summed(bands[0] * sure)
            bands.append(bands[0] - steady * sure / summed(sure * sure))
            step = (band[..., 1:, :, :] - band[..., :-1, :, :]) * 0.7
            step = step * xp.minimum(unit[..., 1:, :, :], unit[..., :-1, :, :])
            end = xp.zeros_like(band[..., :1, :, :])
            others = [
                steady,
                summed(bands[1], _BRIEF),
                xp.concat([end, step], axis=-3),
                xp.concat([step, end], axis=-3),
            ]
        compressed = [2 * xp.asinh(each / 4) for each in bands + others]
        return [unit, *(xp.clip(each, -_CLIP, _CLIP) for each in bands), *compressed]

    noise = [trust] if scale is None else [trust, scale]
    for level in range(len(design.widths)):
        lower, *lower_noise = layers.split(-3, halved, image, *noise)
        if design.linked and level == len(design.widths) - 1:  # nothing coarser sees what changes
            lower = summed(lower) / summed(xp.ones_like(lower))
        [band] = layers.split(-3, less, image, lower)
        own = layers.split(-2, partial(of_band, level), band, *noise)
        yield [*own[design.shares :], noise[0]], list(own[: design.shares])
        image, noise = lower, lower_noise


def _halved(xp: Any, image: Planar) -> Planar:
    """Return every second pixel under the blur [1, 3, 3, 1] / 8, with the borders repeated."""
    for _ in range(2):
        ends = [image[..., -1:, :]] * (1 + image.shape[-2] % 2)
        rows = xp.concat([image[..., :1, :], image, *ends], axis=-2)
        inner = rows[..., 1:-1:2, :] + rows[..., 2::2, :]
        image = ((rows[..., :-2:2, :] + rows[..., 3::2, :] + 3 * inner) / 8).mT
    return image


def _doubled(xp: Any, image: Planar, shape: Sequence[int]) -> Planar:
    """Return the bilinear interpolation of a `_halved` image at the pixels of this `shape`."""
    for side in shape[-1], shape[-2]:
        image = image.mT
        rows = xp.concat([image[..., :1, :], image, image[..., -1:, :]], axis=-2) / 4
        own = 3 * rows[..., 1:-1, :]
        pairs = xp.stack([own + rows[..., :-2, :], own + rows[..., 2:, :]], axis=-2)
        image = pairs.reshape(*image.shape[:-2], -1, image.shape[-1])[..., :side, :]
    return image
