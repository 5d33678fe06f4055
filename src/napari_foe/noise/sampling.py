"""One noise estimate for each channel of an image, from a small sample of it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_foe.image import Image, Window
from napari_foe.noise.colour import OPPONENT
from napari_foe.noise.estimation import estimate
from napari_foe.noise.model import Noise

_PLANES, _MOST_TRIES = 5, 64
_PIXELS = 400_000
_GOLDEN = (math.sqrt(5) - 1) / 2


def find_noise(image: Image, region: Window) -> tuple[Noise, ...]:
    """Return each channel's noise, from the planes that `region` touches. Others get none."""
    if image.rgb:
        return _colour_noise(_sample(image, region))
    if (axis := image.channel_axis) is None:
        return (_grey_noise(image, region),)
    return tuple(
        _grey_noise(image, (*region[:axis], slice(channel, channel + 1), *region[axis + 1 :]))
        if region[axis].start <= channel < region[axis].stop
        else Noise(0.0)
        for channel in range(image.channels)
    )


def _grey_noise(image: Image, region: Window) -> Noise:
    return estimate([window[..., 0] for window in _sample(image, region)])


def _colour_noise(sample: list[NDArray[Any]]) -> tuple[Noise, ...]:
    """Estimate each colour, and then how much more noise brightness has than hue."""
    noises = tuple(estimate([window[..., colour] for window in sample]) for colour in range(3))
    if not all(noise.sigma for noise in noises):
        return noises
    even = [np.dstack([n.stabilise(w[..., c]) for c, n in enumerate(noises)]) for w in sample]
    light, hue = (estimate([w @ OPPONENT[row] for w in even]).sigma ** 2 for row in (0, 1))
    shared = (light - hue) / (light + 2 * hue) if light else 0.0
    # Fine texture is mostly in the brightness too, and passes for a slight correlation.
    shared = min(shared, 0.999) if shared > 0.25 else 0.0
    return tuple(replace(noise, colour_correlation=shared) for noise in noises)


def _sample(image: Image, region: Window) -> list[NDArray[Any]]:
    """Read windows from a few planes spread through `region`, passing over blank ones."""
    sides = [region[axis].stop - region[axis].start for axis in image.stack_axes]
    count = math.prod(sides)
    height, width = (image.shape[axis] for axis in image.plane)
    wanted = min(count, max(_PLANES, min(20_000 // (height * width), _MOST_TRIES)))
    order = dict.fromkeys(int((0.5 + n * _GOLDEN) % 1 * count) for n in range(4 * _MOST_TRIES))
    sample, used = [], 0
    for number in islice(order, _MOST_TRIES):
        plane = image.plane_at(region, np.unravel_index(number, sides) if sides else ())
        windows = [
            image.read(image.within(plane, rows, columns))
            for rows, columns in _windows(height, width, _PIXELS // wanted)
        ]
        if varied := [window for window in windows if _varies(window)]:
            sample += varied
            if (used := used + 1) == wanted:
                break
    return sample or windows


def _varies(window: NDArray[Any]) -> bool:
    low, high = (end.reduce(window, axis=(0, 1)) for end in (np.fmin, np.fmax))
    return bool((low < high).any())


def _windows(height: int, width: int, pixels: int) -> Iterator[tuple[slice, slice]]:
    """Yield the whole plane if it has at most this many `pixels`, or else a grid of windows."""
    if height * width <= pixels:
        yield slice(0, height), slice(0, width)
        return
    side = 64 if pixels < _PIXELS else 96
    rows, columns = min(side, height), min(side, width)
    count = max(pixels // (rows * columns), 1)
    down = int(np.clip(round(math.sqrt(count * height / width)), 1, min(count, height // rows)))
    across = max(min(count // down, width // columns), 1)
    for row, column in np.ndindex(down, across):
        top = int((row + 0.5) * height / down - rows / 2)
        left = int((column + 0.5) * width / across - columns / 2)
        yield slice(top, top + rows), slice(left, left + columns)
