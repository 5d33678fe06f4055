"""Chance clusters of photons that a result shows as features.

Such a cluster is in the raw data too, so no test of the residual finds it. Under Gaussian noise it is
never clear. The gain of an EMCCD or a PMT has an exponential tail, which makes clusters of 20 σ.
"""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage, special

from napari_foe.check.outcome import Finding
from napari_foe.check.residual import Pair, sample_of
from napari_foe.image.smoothing import enlarged, halved

#: A feature is the connected pixels that stand so many σ above their ground. The second is
#: the norm from which it is clear.
_OUTLINE, _CLEAR = 3.0, 12.0
#: A Gaussian has this share of its pixels beyond so many σ. A heavy tail has a hundred times as many.
_FAR, _HEAVY = 4.5, 3.4e-4
#: The connected shapes of up to five pixels that begin at one place (the fixed polyplets).
_SHAPES = 773
#: The arguments of the noise's cumulant generating function.
_SLOPES = np.geomspace(0.05, 2, 16)


def chance_clusters(pair: Pair) -> Iterator[Finding]:
    """Yield the result's clear features, if noise alone makes as many that are as strong.

    The number that noise makes is that of all small shapes, times the Chernoff bound of the feature's
    sum in the raw data. That comes from the noise's empirical cumulant generating function.
    """
    if pair.spectrum is not None:
        return
    noise = (sample_of(pair.raw) - sample_of(pair.explained)) / np.sqrt(sample_of(pair.variance))
    if np.mean(noise > _FAR * max(noise.std(), 1)) < _HEAVY:
        return
    ground, variance = (
        enlarged(halved(np.broadcast_to(a, pair.raw.shape), 3))
        for a in (pair.explained, pair.variance)
    )
    seen, shown = ((each - ground) / np.sqrt(variance) for each in pair[:2])
    labels, count = ndimage.label(shown > _OUTLINE, np.ones((3, 3, 3)))
    inside = np.flatnonzero(labels)
    pixels, sums, squares = (
        np.bincount(labels.flat[inside] - 1, each, count)
        for each in (None, seen.flat[inside], shown.flat[inside] ** 2)
    )
    if not len(clear := np.flatnonzero(squares > _CLEAR**2)):
        return
    others = sample_of(seen)[sample_of(labels) == 0]
    cumulants = special.logsumexp(np.outer(_SLOPES, others), axis=1) - np.log(len(others))
    bounds = np.min(np.outer(pixels[clear], cumulants) - np.outer(sums[clear], _SLOPES), axis=1)
    is_chance = bounds + np.log(_SHAPES * labels.size) > np.log(len(clear))
    if is_chance.mean() < 0.5:
        return
    for number in clear[is_chance]:
        places = np.argwhere(labels == number + 1)
        planes, *sides = np.ptp(places, axis=0) + 1
        place = tuple(places[shown[*places.T].argmax()].tolist())
        yield Finding(
            "chance", place, "", float(squares[number] ** 0.5), int(max(sides)), int(planes)
        )
