"""Raw planes against what a result says that they show, over windows of every size and duration."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Singles, Values
from napari_foe._utils.parallel import check_cancelled
from napari_foe.physics.noise.model import Noise
from napari_foe.physics.noise.spectrum import FREQUENCIES
from napari_foe.physics.smoothing import enlarged, halved, precision, pyramid

#: A difference counts from so many of its own σ. Noise does not get there, and the probes stop before.
CLEAR = 7.0
#: Each wider window has fewer places, and needs the first number less, down to the second.
_EASIER = 0.5, 5.5
#: A feature may be off by this share of its contrast, without and with a PSF, which is never exact.
_TOLERATED = 0.1, 0.15
#: And any mean by this many σ of one pixel, as no model of the noise is exact either.
_BIAS = 0.05, 0.1
#: Smoothing shows at these levels, in cells of this many samples, from this power relative to noise.
_SMOOTHED_LEVELS, _CELL, _MOST_POWER = (1, 2, 3), 16, 1.35
#: Under a blur, wider windows would judge the haze from outside the image.
_WIDEST_BLURRED = 4
#: Of each level and duration, so many of the largest differences are looked at.
_CANDIDATES = 300
_LONGEST = 32


class Difference(NamedTuple):
    """A fault in (planes, rows, columns). The fields are those of a `Finding`."""

    kind: str
    place: tuple[int, int, int]
    size: float
    width: int = 1
    planes: int = 1
    bright: bool = True

    def touches(self, other: "Difference") -> bool:
        """Return whether the two may be one feature."""
        reach = (self.planes + other.planes) / 2, *[2 + 0.7 * (self.width + other.width)] * 2
        return all(
            abs(a - b) <= far for a, b, far in zip(self.place, other.place, reach, strict=True)
        )


class Compared(NamedTuple):
    """One colour of some planes, as ``(x − level) / σ`` of their `noise`."""

    raw: Singles
    #: What the result says that `raw` would be without noise. They are equal where nothing is known.
    explained: Singles
    noise: Noise
    #: The factor on the variance, from the place and the plane. It broadcasts to their shape.
    factor: Singles
    blurred: bool

    def variance(self, light: Values) -> Singles:
        """Return the variance of a pixel with this `light`, before the `factor`."""
        stabiliser = self.noise.stabiliser(1 / 8)
        if stabiliser is None:
            return np.ones((1, 1, 1), np.float32)
        return np.asarray(stabiliser.variance(light), np.float32)  # type: ignore[arg-type]


@lru_cache(256)
def _power(noise: Noise, level: int) -> float:
    """Return the variance of a window's mean under this `noise`, relative to white noise."""
    if (shape := noise.shape) is None:
        return 1.0
    power, gain = (
        shape.power(FREQUENCIES, FREQUENCIES),
        np.exp(-((np.pi * 2.0 ** min(level - 1, 3) * FREQUENCIES) ** 2)),
    )
    # A spectrum is least certain at its coarse end.
    return 1.15 * float(gain @ power @ gain / gain.sum() ** 2 / power.mean())


def differences(planes: Compared) -> Iterator[Difference]:
    """Yield what was lost or invented, and whether fine structure was smoothed."""
    residuals, results = pyramid(planes.raw - planes.explained), pyramid(planes.explained)
    rows, columns = planes.raw.shape[1:]
    factors = (
        pyramid(planes.factor) if planes.factor[0].size > 1 else [planes.factor] * len(results)
    )
    found, smoothed = list[Difference](), list[Difference]()
    for level in range(1, min(len(results), _WIDEST_BLURRED + 1 if planes.blurred else 99)):
        check_cancelled()
        residual, result, factor = residuals[level], results[level], factors[level]
        # Half way between the two, few photons are judged as by their likelihood.
        own = planes.variance(result + residual / 2) * factor
        if planes.blurred:
            # Haze is taken off, but the misfit of a bright spot must not spread into the dark.
            sharp = residual - enlarged(residuals[level : level + 3])
            residual = np.clip(sharp, np.minimum(residual, 0), np.maximum(residual, 0))
        pixels = np.outer(precision(level, rows), precision(level, columns)) ** 2
        chance = np.asarray(own * (_power(planes.noise, level) / pixels), np.float32)
        if level in _SMOOTHED_LEVELS:
            smoothed += _smoothed(
                residual, chance + _BIAS[planes.blurred] ** 2 * own, result, level
            )
        chance = chance * np.float32(max(CLEAR - _EASIER[0] * (level - 1), _EASIER[1]) / CLEAR) ** 2
        bias, span = np.float32(_BIAS[planes.blurred] ** 2) * own, 1
        while True:
            found += _clear(residual, result, CLEAR**2 * chance + bias, level, span, planes.blurred)
            if len(residual) < 2 or span == _LONGEST:
                break
            residual, result, chance, bias = map(_in_pairs, (residual, result, chance, bias))
            chance, span = chance * np.float32((1 + planes.noise.shared) / 2), 2 * span
    kept = list[Difference]()
    for each in sorted(found, key=lambda each: -each.size)[:_CANDIDATES]:
        if not any(map(each.touches, kept)):
            kept.append(each)
    yield from kept
    yield from sorted(smoothed, key=lambda each: -each.size)[:1]


def _in_pairs(planes: Singles) -> Singles:
    even = len(planes) // 2 * 2
    return np.asarray((planes[:even:2] + planes[1:even:2]) / 2) if even else planes


def _clear(
    residual: Singles, result: Singles, limit: Singles, level: int, span: int, blurred: bool
) -> Iterator[Difference]:
    """Yield the places at which the square of a `residual` is beyond its `limit`."""
    excess = residual * residual / limit
    if not len(places := np.flatnonzero(excess > 1)):
        return
    places, stride = places[np.argsort(-excess.ravel()[places])[:_CANDIDATES]], 2 ** (level - 1)
    planes, rows, columns = at = np.unravel_index(places, excess.shape)
    steps = np.array(
        [(0, a, b) for a in (-3, 0, 3) for b in (-3, 0, 3) if a or b]
        + [(n, 0, 0) for n in (-2, 2)] * 2
    )
    around = tuple(np.clip(at[n][:, None] + steps[:, n], 0, excess.shape[n] - 1) for n in range(3))
    shown = result[at] - result[around].mean(axis=1)
    seen = shown + residual[at] - residual[around].mean(axis=1)
    tolerated = _TOLERATED[blurred] * np.ptp(result[around], axis=1).clip(np.abs(shown))
    sizes = CLEAR * np.sqrt(excess[at])
    for n in np.flatnonzero(residual[at] ** 2 * (1 - 1 / excess[at]) > tolerated**2):
        lost = abs(seen[n]) >= abs(shown[n])
        yield Difference(
            "lost" if lost else "invented",
            (int(planes[n]) * span + span // 2, int(rows[n]) * stride, int(columns[n]) * stride),
            float(sizes[n]), 3 * stride, span, bool((residual[at][n] > 0) == lost),
        )  # fmt: skip


def _smoothed(
    residual: Singles, chance: Singles, result: Singles, level: int
) -> Iterator[Difference]:
    """Yield a fault if the `residual` has more power than `chance` where the `result` has detail.

    Cells are chosen by the result, whose detail says where there is structure to lose.
    """
    if min(residual.shape[1:]) < _CELL:
        return
    powers = halved(np.minimum(residual * residual / chance, 25).mean(axis=0, keepdims=True), 3)[
        -1
    ][0]
    cells = np.sort(powers.ravel())[::-1]
    samples = len(residual) * 64 * np.arange(1, len(cells) + 1) / (2 * math.pi)
    # The mean of the highest cells must beat what chance gives to such a choice of them.
    choice = np.sqrt(2 * np.log(len(cells) / np.arange(1, len(cells) + 1)) / (2 * samples[0]))
    sizes = (
        np.log(np.cumsum(cells) / np.arange(1, len(cells) + 1) / _MOST_POWER + 1e-9) - choice
    ) * np.sqrt(samples / 2)
    if (size := float(sizes.max())) > 4:
        row, column = np.unravel_index(powers.argmax(), powers.shape)
        stride = 8 * 2 ** (level - 1)
        yield Difference(
            "smoothed", (len(residual) // 2, int(row) * stride, int(column) * stride), size, stride
        )
