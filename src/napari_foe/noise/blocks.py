"""The cosine spectra of small blocks of an image: the evidence from which noise is estimated."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft, ndimage

SIDE, _STRIDE = 8, 4
#: Each coefficient's distance from the constant one, in sixteenths of a cycle a pixel.
RADIUS = np.hypot(*np.mgrid[:SIDE, :SIDE]).ravel()
#: The eight blocks that touch a block without overlapping it.
_AROUND = np.zeros((5, 5))
_AROUND[::2, ::2] = 1
_AROUND[2, 2] = 0


class Blocks(NamedTuple):
    """Overlapping 8×8 blocks, a row each. None holds missing pixels or flat padding."""

    mean: NDArray[Any]
    power: NDArray[Any]  #: (n, 64) squared orthonormal DCT coefficients; the constant one is 0
    #: The mean power of the blocks around. It tells of texture, but not of this block's own noise.
    surround: NDArray[Any]
    #: Whether several pixels lie at the very bottom, or the very top, of the range.
    black: NDArray[np.bool_]
    white: NDArray[np.bool_]

    def where(self, chosen: NDArray[Any]) -> "Blocks":
        """Return the `chosen` blocks."""
        return Blocks(*(column[chosen] for column in self))


def blocks_of(planes: Iterable[NDArray[Any]], low: float, high: float) -> Blocks:
    """Return the blocks of `planes`, which are NaN where missing and range from `low` to `high`."""
    parts = [_blocks(plane, low, high) for plane in planes]
    return Blocks(*map(np.concatenate, zip(*parts, strict=True)))


def _blocks(plane: NDArray[Any], low: float, high: float) -> Blocks:
    windows = sliding_window_view(plane, (SIDE, SIDE))[::_STRIDE, ::_STRIDE]
    grid = windows.shape[:2]
    pixels = windows.reshape(*grid, -1)
    mean = pixels.mean(axis=2)
    spectra = fft.dctn(pixels.reshape(windows.shape), axes=(2, 3), norm="ortho")
    power = np.square(spectra, out=spectra).reshape(pixels.shape)
    power[..., 0] = 0
    flat = (pixels == pixels[..., :1]).all(axis=2)
    usable = np.isfinite(mean) & ~ndimage.maximum_filter(flat, 5)
    own = np.where(usable, power.mean(axis=2), 0)
    count = ndimage.correlate(usable.astype(float), _AROUND, mode="constant")
    total = ndimage.correlate(own, _AROUND, mode="constant")
    surround = np.where(count > 0, total / np.maximum(count, 1), own)
    black, white = (np.count_nonzero(pixels == end, axis=2) > 2 for end in (low, high))
    return Blocks(mean, power, surround, black, white).where(usable)
