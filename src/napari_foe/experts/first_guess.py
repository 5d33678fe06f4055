"""A quick, rough denoising, from which the solver needs about half as many steps.

In dim light most of the solver's work is to take out noise where the picture is flat. A local
Wiener filter in three bands does that for a small share of the cost of one step.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from napari_foe._utils.hints import Singles, Values
from napari_foe._utils.parallel import check_cancelled, spread, strips
from napari_foe.physics.observation import Observation

#: The distance between the taps of each band's blur. Only the first blurs across planes too.
_SPACINGS = 1, 2, 4
#: A band is dropped where its power is below this many times that of the noise. It is fitted to the
#: training images.
_CAUTION = 1.5
#: How many rows away a pixel still counts: through the blurs of trust, the bands and the last power.
_REACH = 1 + sum(_SPACINGS) + _SPACINGS[-1]


def first_guess(observation: Observation, linked: bool = True) -> Values:
    """Return the values, of shape (*linked, rows, columns), less much of their noise.

    Unless they are `linked`, the planes are unrelated pictures.
    """
    noisy, weights, scale = observation
    guess, height = np.empty(noisy.shape), noisy.shape[-2]

    axes = noisy.ndim if linked else 2

    def fill(rows: slice) -> None:
        top = max(rows.start - _REACH, 0)
        read = np.s_[..., top : rows.stop + _REACH, :]
        variance = 1.0 if scale is None else np.broadcast_to(scale, noisy.shape)[read] ** 2
        level = noisy[read].mean()  # which float32 has no digits for
        image = np.asarray(noisy[read] - level, np.float32)
        removed = np.zeros_like(image)
        if weights.dtype != bool:
            trust = np.minimum(
                np.multiply(np.broadcast_to(weights, noisy.shape)[read], variance), 1
            )
            removed += _doubtful_part(image, np.asarray(trust, np.float32), axes)
            image -= removed
        _add_noise_in(image, variance, removed, axes)
        kept = np.s_[..., rows.start - top : rows.stop - top, :]
        guess[..., rows, :] = noisy[..., rows, :] - removed[kept]

    # Strips are many times as high as their overlap.
    spread(fill, strips(height, min(noisy.size, height * 1024)))
    return guess


def _doubtful_part(image: Singles, trust: Singles, axes: int) -> Singles:
    """Return how far each pixel stands out from those around it, times its lack of `trust`."""
    share = _blurred(trust, 1, axes)
    return (1 - trust) * (share * image - _blurred(trust * image, 1, axes)) / (share + 1e-3)


def _add_noise_in(image: Singles, variance: Values | float, removed: Singles, axes: int) -> None:
    for (spacing, band), noise in zip(_bands(image, axes), _noise_powers(axes), strict=True):
        check_cancelled()
        least = np.asarray(_CAUTION * noise * variance, np.float32)
        band *= least / np.maximum(_blurred(band * band, spacing, axes), least)
        removed += band


def _bands(image: Singles, axes: int) -> Iterator[tuple[int, Singles]]:
    for spacing in _SPACINGS:
        smoother = _blurred(image, spacing, axes)
        yield spacing, image - smoother
        image = smoother


def _blurred(image: Singles, spacing: int, count: int) -> Singles:
    """Return `image` under the taps [1, 2, 1] / 4 along its last `count` axes, mirrored."""
    axes = range(count if spacing == 1 else 2)
    padded = np.pad(
        image,
        [(spacing * (axis in axes),) * 2 for axis in reversed(range(image.ndim))],
        "symmetric",
    )
    for axis in axes:
        lines = padded.swapaxes(0, -1 - axis)
        for _ in range(2):
            lines = lines[spacing:] + lines[:-spacing]
        padded = lines.swapaxes(0, -1 - axis)
    padded *= 0.25 ** len(axes)
    return padded


@cache
def _noise_powers(ndim: int) -> list[float]:
    """Return the power that white noise of σ = 1 has in each band."""
    point = np.pad(np.ones((1,) * ndim, np.float32), [(2, 2)] * (ndim - 2) + [(_REACH,) * 2] * 2)
    return [float(np.sum(band**2)) for _, band in _bands(point, ndim)]
