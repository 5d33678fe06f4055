"""Measuring, trimming and resampling kernels, whose centre is at ``shape // 2``."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Kernel = NDArray[np.float64]

#: Along each axis, trimming drops at most this fraction of the light.
_MAX_TRIMMED = 3e-4
#: A kernel is off centre if its centroid lies over this many pixels away, and over its own width.
_MAX_OFFSET = 2.0


def profile(kernel: Kernel, axis: int) -> Kernel:
    """Return the marginal distribution of the light along `axis`."""
    return np.asarray(
        np.moveaxis(kernel, axis, 0).reshape(kernel.shape[axis], -1).sum(1) / kernel.sum()
    )


def reach(kernel: Kernel, share: float) -> tuple[int, ...]:
    """Return, for each axis, the radius beyond which this `share` of the light lies."""
    distances = (np.abs(np.arange(side) - side // 2) for side in kernel.shape)
    within = (np.cumsum(np.bincount(each, profile(kernel, a))) for a, each in enumerate(distances))
    return tuple(int(np.searchsorted(each[:-1], 1 - share)) for each in within)


def cropped(kernel: Kernel, distances: Sequence[int]) -> Kernel:
    """Return what lies within these `distances` of the centre, with odd sides and a sum of 1."""
    odd = np.pad(kernel, [(0, 1 - side % 2) for side in kernel.shape])
    spans = zip(odd.shape, distances, strict=True)
    part = odd[tuple(slice(max(side // 2 - far, 0), side // 2 + far + 1) for side, far in spans)]
    return np.asarray(part / part.sum())


def trimmed(kernel: Kernel) -> Kernel:
    """Return `kernel` without the empty space around it."""
    return cropped(kernel, reach(kernel, _MAX_TRIMMED))


def resampled(kernel: Kernel, ratios: Sequence[float]) -> Kernel:
    """Return the light in voxels that are `ratios` times as large, about the same centre."""
    from scipy.interpolate import PchipInterpolator

    for axis, ratio in enumerate(ratios):
        side = kernel.shape[axis]
        old = np.arange(side + 1) - side // 2 - 0.5
        half = int(np.ceil(-old[0] / ratio - 0.5))
        new = np.clip((np.arange(-half, half + 2) - 0.5) * ratio, old[0], old[-1])
        # Monotone (PCHIP) interpolation of the cumulative sum conserves the light, and its sign.
        total = np.insert(np.cumsum(kernel, axis), 0, 0, axis)
        with np.errstate(over="ignore"):  # of the reciprocal of a slope that is next to 0
            total = PchipInterpolator(old, total, axis)(new)
        kernel = np.maximum(np.diff(total, axis=axis), 0)
    return kernel


def unwrapped(values: Kernel) -> Kernel:
    """Return `values` with their peak in the middle, if they are in FFT order."""
    peak = np.unravel_index(values.argmax(), values.shape)
    for axis, side in enumerate(values.shape):
        line = np.moveaxis(values, axis, -1)[peak[:axis] + peak[axis + 1 :]] - values.min()
        ends = min(line[1], line[-1], line[0]) > 2 * line[side // 2] if side > 6 else False
        if peak[axis] in (0, side - 1) and ends:
            values = np.roll(values, side // 2, axis)
            peak = np.unravel_index(values.argmax(), values.shape)
    return values


def centred(kernel: Kernel) -> Kernel:
    """Return `kernel` padded so that its centroid is in the middle, if that lies far off."""
    widths = []
    for axis, side in enumerate(kernel.shape):
        # The haze of a widefield PSF would hide its focus, so the centroid is of the square.
        places, shares = np.arange(side) - side // 2, profile(kernel**2, axis)
        shift = float(places @ shares)
        far = abs(shift) > max(_MAX_OFFSET, 2 * np.sqrt((places - shift) ** 2 @ shares))
        widths.append((round(shift), far))
    if not any(far for _, far in widths):
        return kernel
    return np.pad(kernel, [(2 * max(-shift, 0), 2 * max(shift, 0)) for shift, _ in widths])
