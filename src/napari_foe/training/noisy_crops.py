"""Crops of noisy images alone, by Recorrupted-to-Recorrupted (Pang, Zheng, Quan and Ji, 2021).

With y noisy and n fresh unit noise, y + a·n and y − n/a have independent noise. So the error of the
first, denoised, against the second is its error against the unknown truth, plus a constant.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from napari_foe._utils.hints import Doubles, Values
from napari_foe.experts.tuning import statistics
from napari_foe.training.crops import Crop, crop_shape, window

#: The a of the formula. A small one keeps the noise level near the image's own.
ADDED = 0.3
_TILE, _SMALLEST_TILE = 64, 16
_MOST_HELD_OUT = 150_000
#: About the squared error of a result, in units of σ², which sets the scale of the loss.
_TYPICAL_ERROR = 0.1


class NoisyCrops:
    """Planes or stacks with unit noise, cut into tiles of which every fourth is held out.

    Crops come in pairs with opposite n, in which most of the noise that n adds to a sum cancels.
    """

    def __init__(self, images: Sequence[Sequence[Values]]) -> None:
        tiles = []
        for parts in images:
            measured = statistics(parts, parts[0].ndim == 3)
            tiles += [(tile, measured) for part in parts for tile in _tiles(part)]
        if len(tiles) < 2:
            raise ValueError(
                "noisy_images must hold at least 100×100 noisy pixels with no holes: a part is held out."
            )
        order = np.random.default_rng(0).permutation(len(tiles))
        held = min(-(-len(tiles) // 4), _MOST_HELD_OUT // tiles[0][0].size + 1)
        self._validation = [tiles[index] for index in order[:held]]
        self._training = [tiles[index] for index in order[held:]]
        self.ndim = tiles[0][0].ndim

    def draw(self, random: np.random.Generator, count: int) -> list[Crop]:
        crops: list[Crop] = []
        while len(crops) < count:
            tile, measured = self._training[random.integers(len(self._training))]
            crops += _pair(
                tile[window(tile.shape, crop_shape(tile.ndim, random), random)], measured, random
            )
        return crops

    def validation(self) -> list[Crop]:
        random = np.random.default_rng(0)
        return [
            crop for tile, measured in self._validation for crop in _pair(tile, measured, random)
        ]


def _tiles(image: Values) -> Iterator[Values]:
    rows, columns = (max(round(side / _TILE), 1) for side in image.shape[-2:])
    for strip in np.array_split(image, rows, -2):
        for tile in np.array_split(strip, columns, -1):
            if min(tile.shape[-2:]) >= _SMALLEST_TILE and np.isfinite(tile).all() and np.ptp(tile):
                yield tile - tile.mean()


def _pair(noisy: Values, measured: Doubles, random: np.random.Generator) -> list[Crop]:
    added, sigma = random.standard_normal(noisy.shape), math.hypot(1, ADDED)
    return [
        Crop(
            (noisy + ADDED * n) / sigma, (noisy - n / ADDED) / sigma, measured, _TYPICAL_ERROR, True
        )
        for n in (added, -added)
    ]
