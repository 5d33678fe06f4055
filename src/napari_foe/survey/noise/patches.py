"""The cosine spectra of small patches of an image: the evidence from which noise is estimated."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft, ndimage

from napari_foe._utils.compiling import kernel
from napari_foe._utils.hints import Doubles, Flags

SIDE, WIDE = 8, 32
#: The strides share no factor with 8, so that patches meet JPEG's grid, or any other, at all phases.
_STRIDES = {SIDE: 5, WIDE: 13}
#: The frequencies of the coefficients that are kept, as multiples of the patch's lowest. Row and
#: column 0 are left out: they hold stripes, ramps and most of any upright edge.
ORDERS = np.arange(1, SIDE)
#: Each coefficient's distance from the constant one, in the same unit.
RADIUS = np.hypot(*np.meshgrid(ORDERS, ORDERS)).ravel()


class Cutout(NamedTuple):
    """A window of one plane of an image."""

    pixels: Doubles  #: NaN where missing
    plane: int = 0  #: the plane's number in the sample
    top: int = 0
    left: int = 0
    #: The brightness to which the noise belongs, if `pixels` is a difference between planes.
    light: Doubles | None = None
    pitch: int = 1  #: how far apart in the plane the pixels are

    def in_units(self, level: float, scale: float) -> "Cutout":
        """Return the cutout with intensities counted from `level`, in steps of `scale`."""

        def moved(values: Doubles, origin: float) -> Doubles:
            with np.errstate(over="ignore"):
                return np.asarray(np.clip((values - origin) / scale, -1e12, 1e12))

        if self.light is None:
            return self._replace(pixels=moved(self.pixels, level))
        return self._replace(pixels=moved(self.pixels, 0), light=moved(self.light, level))


class Patches(NamedTuple):
    """Overlapping patches, a row each. None holds missing pixels or blank padding."""

    mean: Doubles
    power: Doubles  #: (n, 49) squared coefficients of the orthonormal cosine transform
    #: The mean power of the patches around. It tells of texture, but not of this patch's own noise.
    surround: Doubles
    plane: NDArray[np.intp]
    centre: Doubles  #: (n, 2) rows and columns
    #: Whether several pixels lie at the very bottom, or the very top, of the range.
    black: Flags
    white: Flags
    #: The mean square of its fine detail over the squared mean size: π/2 for noise, more at a spot.
    spikiness: Doubles

    def where(self, chosen: Flags | NDArray[np.intp]) -> "Patches":
        """Return the `chosen` patches."""
        return Patches(*(column[chosen] for column in self))  # type: ignore[arg-type]

    def over(self, variance: Doubles) -> "Patches":
        """Return the patches with their powers divided by a `variance` for each."""
        divisor = variance[:, None]
        return self._replace(power=self.power / divisor, surround=self.surround / divisor)


@cache
def basis(side: int) -> Doubles:
    """Return the cosines that are kept of a patch of this `side`, a row each."""
    return np.asarray(fft.dct(np.eye(side), axis=0, norm="ortho")[ORDERS])


def patches_of(
    cutouts: Sequence[Cutout], ends: tuple[float, float], sparse: bool, side: int = SIDE
) -> Patches | None:
    """Return the patches of `cutouts`, whose values lie between the two `ends`; None if none fit.

    Beside a blank patch, padding may cover a part of the next. But in `sparse` counts a blank patch
    is only one that no photon reached, and its neighbours are as good as any.
    """
    parts = [_patches(p, ends, sparse, side) for p in cutouts if min(p.pixels.shape) >= side]
    if not sum(len(part.mean) for part in parts):
        return None
    return Patches(*map(np.concatenate, zip(*parts, strict=True)))


def _patches(cutout: Cutout, ends: tuple[float, float], sparse: bool, side: int) -> Patches:
    stride, pixels = _STRIDES[side], cutout.pixels
    light = pixels if cutout.light is None else cutout.light

    across = sliding_window_view(pixels, side, axis=1)[:, ::stride] @ basis(side).T
    down = sliding_window_view(across, side, axis=0)[::stride] @ basis(side).T
    power = down.swapaxes(2, 3).reshape(*down.shape[:2], -1) ** 2
    sums = np.zeros((5, *power.shape[:2]))
    _add_up(np.ascontiguousarray(pixels), np.ascontiguousarray(light), ends, side, stride, sums)
    mean, black, white, size, square = sums / side**2
    blank = power.max(axis=2) <= (1e-13 * side * mean) ** 2
    usable = np.isfinite(mean) & ~(blank if sparse else ndimage.maximum_filter(blank, 5))
    power[~usable] = 0
    count = _sum_around(usable[..., None].astype(float))
    surround = np.where(count > 0, _sum_around(power) / np.maximum(count, 1), power)
    centre = (np.argwhere(usable) * stride + side / 2) * cutout.pitch + (cutout.top, cutout.left)
    plane = np.full(len(centre), cutout.plane)
    spikiness = np.nan_to_num(square / (size**2 + 1e-300))[usable] * (not sparse)
    spectra = mean[usable], power[usable], surround[usable]
    return Patches(*spectra, plane, centre, black[usable] > 0.04, white[usable] > 0.04, spikiness)


@kernel
def _add_up(
    pixels: Doubles,
    light: Doubles,
    ends: tuple[float, float],
    side: int,
    stride: int,
    sums: Doubles,
) -> None:
    """Sum over each patch: its light, its pixels at either end, and its detail's size and square."""
    lines = np.zeros((5, pixels.shape[1]))
    for row in range(sums.shape[1]):
        lines[:] = 0
        for i in range(row * stride, row * stride + side):
            here, below, lit = pixels[i], pixels[i + 1 if i + 1 < len(pixels) else i - 1], light[i]
            for j in range(len(here)):
                k = j + 1 if j + 1 < len(here) else j - 1
                detail = abs(here[j] - here[k] - below[j] + below[k])
                lines[0, j] += lit[j]
                lines[1, j] += lit[j] == ends[0]
                lines[2, j] += lit[j] == ends[1]
                lines[3, j] += detail
                lines[4, j] += detail * detail
        for kind, column in np.ndindex(5, sums.shape[2]):
            for j in range(column * stride, column * stride + side):
                sums[kind, row, column] += lines[kind, j]


def _sum_around(grid: Doubles) -> Doubles:
    """Return the sum over the eight patches that lie two strides from each."""
    down = grid.copy()
    down[2:] += grid[:-2]
    down[:-2] += grid[2:]
    total = down.copy()
    total[:, 2:] += down[:, :-2]
    total[:, :-2] += down[:, 2:]
    return np.asarray(np.maximum(total - grid, 0))
