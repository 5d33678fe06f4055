"""Warping between the frames of a movie and a canvas on which the specimen is registered."""

import math
from typing import NamedTuple

import numpy as np

from napari_foe._utils.compiling import helper, kernel
from napari_foe._utils.hints import Flags, Singles, Values
from napari_foe._utils.parallel import spread, strips

#: The spacing of the grid of displacements, in pixels.
PITCH = 8
_PHASES = 64
_TAP_OFFSETS = np.arange(-3, 5) - np.linspace(0, 1, _PHASES + 1)[:, None]
#: The taps for each fraction of a pixel. A windowed sinc leaves noise almost white.
_WINDOWED = np.sinc(_TAP_OFFSETS) * np.sinc(_TAP_OFFSETS / 4.5)
SINC: Singles = (_WINDOWED / _WINDOWED.sum(axis=1, keepdims=True)).astype(np.float32)
LINEAR: Singles = (1 - np.abs(_TAP_OFFSETS[:, 3:5])).astype(np.float32)


@helper
def _bilinear(grid: Singles, i: int, j: int, down: float, across: float) -> float:
    upper: float = grid[i, j] + across * (grid[i, j + 1] - grid[i, j])
    lower: float = grid[i + 1, j] + across * (grid[i + 1, j + 1] - grid[i + 1, j])
    return upper + down * (lower - upper)


@kernel
def _sample(
    padded: Singles, shifts: Singles, period: tuple[int, int], taps: Singles, stride: int,
    out: Singles, inside: Flags,
) -> None:  # fmt: skip
    """Set out[t, i, j] to the plane at stride · (i, j) + its shift, modulo the `period`.

    The planes are `padded` by half of the number of taps.
    """
    count = taps.shape[1]
    height, width = padded.shape[1] - count, padded.shape[2] - count
    spare_y, spare_x = (period[0] - height + 1) / 2, (period[1] - width + 1) / 2
    for t, i in np.ndindex(out.shape[:2]):
        plane, ys, xs = padded[t], shifts[t, 0], shifts[t, 1]
        row, down = i * stride // PITCH, i * stride % PITCH / PITCH
        for j in range(out.shape[2]):
            column, across = j * stride // PITCH, j * stride % PITCH / PITCH
            y = i * stride + _bilinear(ys, row, column, down, across)
            x = j * stride + _bilinear(xs, row, column, down, across)
            y -= period[0] * math.floor((y + spare_y) / period[0])
            x -= period[1] * math.floor((x + spare_x) / period[1])
            inside[t, i, j] = -0.5 <= y <= height - 0.5 and -0.5 <= x <= width - 0.5
            y, x = min(max(y, -0.5), height - 0.5) + 1, min(max(x, -0.5), width - 0.5) + 1
            top, left = np.uintp(y), np.uintp(x)
            first, second = (
                np.uintp((y - top) * _PHASES + 0.5),
                np.uintp((x - left) * _PHASES + 0.5),
            )
            total = np.float32(0)
            for a in range(np.uintp(count)):
                line = np.float32(0)
                for b in range(np.uintp(count)):
                    line += taps[second, b] * plane[top + a, left + b]
                total += taps[first, a] * line
            out[t, i, j] = total


def grid_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    """Return the shape of the grid of displacements for a plane of this `shape`."""
    return shape[-2] // PITCH + 2, shape[-1] // PITCH + 2


def _sampled(
    planes: Values, shifts: Singles, period: tuple[int, int], shape: tuple[int, int],
    taps: Singles, stride: int = 1,
) -> tuple[Singles, Flags]:  # fmt: skip
    half, size = taps.shape[1] // 2, (len(planes), *(-(-side // stride) for side in shape))
    out, inside = np.empty(size, np.float32), np.empty(size, bool)

    def fill(part: slice) -> None:
        padded = np.pad(
            planes[part].astype(np.float32), [(0, 0), (half, half), (half, half)], "reflect"
        )
        _sample(padded, shifts[part], period, taps, stride, out[part], inside[part])

    spread(fill, strips(len(out), out.size))
    return out, inside


class Motion(NamedTuple):
    """Pixel p of the `canvas` is seen in frame t at p + shifts[t, :, p / PITCH].

    The canvas is periodic, so that it is never much larger than a `frame`, however far the specimen
    drifts.
    """

    shifts: Singles
    frame: tuple[int, int]
    canvas: tuple[int, int]

    @property
    def path(self) -> Singles:
        """The rigid shift (down, right) of each frame from the first, in pixels."""
        path = self.shifts.mean(axis=(2, 3))
        return np.asarray(path - path[0])

    @property
    def flow(self) -> float:
        """The RMS of the non-rigid displacement, in pixels."""
        return float(np.sqrt(self.shifts.var(axis=(2, 3)).sum(axis=1).mean()))

    def registered(
        self, frames: Values, taps: Singles = SINC, stride: int = 1
    ) -> tuple[Singles, Flags]:
        """Return the `frames` registered on the canvas, and where known. Borders are replicated."""
        return _sampled(frames, self.shifts, self.canvas, self.canvas, taps, stride)

    def moving(self, still: Values) -> Singles:
        """Warp a `still` stack back to the frames. Fixed-point iteration inverts the shifts."""
        places = np.indices(grid_shape(self.frame), np.float32)[None]
        back = np.zeros((len(self.shifts), 2, *places.shape[2:]), np.float32)
        back -= self.shifts.mean(axis=(2, 3), keepdims=True)
        times = np.arange(len(back))[:, None, None]
        for _ in range(3):
            at = (PITCH * places + back + 0.5) % np.reshape(self.canvas, (2, 1, 1)) - 0.5
            at = np.maximum(at, 0) / PITCH
            (i, j), (a, b) = at.astype(int).swapaxes(0, 1), (at % 1).swapaxes(0, 1)[..., None]
            corners = [self.shifts[times, :, i + m, j + n] for m, n in np.ndindex(2, 2)]
            upper, lower = (corners[n] + b * (corners[n + 1] - corners[n]) for n in (0, 2))
            back = np.moveaxis(-upper - a * (lower - upper), -1, 1).astype(np.float32, order="C")
        return _sampled(still, back, self.canvas, self.frame, SINC)[0]
