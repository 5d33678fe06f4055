"""The compiled loops that measure one feature, in planes of (rows, columns) samples around it.

`down` and `across` say how far each row and each column lies from the feature.
"""

import math

import numpy as np

from napari_foe._utils.compiling import kernel
from napari_foe._utils.hints import Doubles, Singles

#: The surroundings of a feature count only if they are this share of the samples.
_ENOUGH = 0.3
#: Up to a radius of so many half samples, it matters where between them a disc lies.
_SMALL = 5.0


@kernel
def flatten(
    planes: Singles, ground: Singles, down: Doubles, across: Doubles, ring: float, tilted: bool
) -> None:
    """Take off each of the `planes` the level of its `ground` beyond a `ring`, perhaps `tilted`."""
    outside = (down**2).reshape(-1, 1) + across**2 > ring**2
    count = outside.sum()
    if count < _ENOUGH * outside.size:
        return
    rows, columns = outside.sum(axis=1), outside.sum(axis=0)
    y, x = down - (rows * down).sum() / count, across - (columns * across).sum() / count
    spreads = (rows * y * y).sum() + 1e-9, (columns * x * x).sum() + 1e-9
    for t in range(len(planes)):
        total = fall = rise = 0.0
        for i, j in np.ndindex(outside.shape):
            value = ground[t, i, j] * outside[i, j]
            total, fall, rise = total + value, fall + value * y[i], rise + value * x[j]
        fall, rise = tilted * fall / spreads[0], tilted * rise / spreads[1]
        for i, j in np.ndindex(outside.shape):
            planes[t, i, j] -= total / count + fall * y[i] + rise * x[j]


@kernel
def best_disc(
    picture: Singles, heights: Singles, down: Doubles, across: Doubles, radii: Doubles
) -> Singles:
    """Return the soft disc of unit length, of one of these `radii`, that is most like a `picture`.

    It is exp(−(distance / radius)⁴), around the highest of the `heights` near the feature, or half a
    sample from it, since a small spot may lie between samples.
    """
    highest, y, x = -math.inf, 0.0, 0.0
    for i, j in np.ndindex(picture.shape):
        if down[i] ** 2 + across[j] ** 2 <= 2.25 and heights[i, j] > highest:
            highest, y, x = float(heights[i, j]), float(down[i]), float(across[j])
    best, chosen = -math.inf, picture
    half = (down[-1] - down[0]) / max(2 * len(down) - 2, 1)
    for n, a, b in np.ndindex(len(radii), 3, 3):
        if radii[n] > _SMALL * half and (a != 1 or b != 1):
            continue
        disc, product, power = np.zeros_like(picture), 0.0, 1e-30
        row, column = y + half * (a - 1), x + half * (b - 1)
        for i, j in np.ndindex(disc.shape):
            away = ((down[i] - row) ** 2 + (across[j] - column) ** 2) / radii[n] ** 2
            if away < 2.5:
                disc[i, j] = value = math.exp(-away * away)
                product, power = product + value * float(picture[i, j]), power + value * value
        if product / math.sqrt(power) > best:
            best, chosen = product / math.sqrt(power), disc * np.float32(power**-0.5)
    return chosen
