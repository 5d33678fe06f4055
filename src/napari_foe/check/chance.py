"""Chance clusters of photons that a result shows as features.

Such a cluster is in the raw data too, so no test of the residual finds it. Under Gaussian noise it
is never significant. But an EMCCD's or a PMT's gain has an exponential tail, with clusters of 20 σ.
"""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage, special

from napari_foe.check.outcome import Finding
from napari_foe.check.residual import Pair, sample_of
from napari_foe.image.smoothing import enlarged, halved

#: A feature is a connected component of pixels this many σ above the background. It is tested if
#: its L2 norm, in σ, exceeds the second number.
_PIXEL_THRESHOLD, _MIN_NORM = 3.0, 12.0
#: A tail is heavy if this fraction of the pixels exceed this many σ: 100 times a Gaussian's.
_TAIL_START, _HEAVY_TAIL = 4.5, 3.4e-4
#: The connected shapes of up to five pixels that begin at one place (the fixed polyplets).
_SHAPES = 773
#: Where the cumulant generating function (CGF) is evaluated.
_TILTS = np.geomspace(0.05, 2, 16)


def chance_clusters(pair: Pair) -> Iterator[Finding]:
    """Yield the result's strong features, if noise alone is expected to make as many.

    The expected number is that of all small shapes, times the Chernoff bound on the feature's sum S
    of n raw pixels: min over t of exp(n K(t) − t S), where K is the noise's empirical CGF.
    """
    if pair.spectrum is not None:
        return
    noise = (sample_of(pair.raw) - sample_of(pair.explained)) / np.sqrt(sample_of(pair.variance))
    if np.mean(noise > _TAIL_START * max(noise.std(), 1)) < _HEAVY_TAIL:
        return
    background, variance = (
        enlarged(halved(np.broadcast_to(a, pair.raw.shape), 3))
        for a in (pair.explained, pair.variance)
    )
    seen, shown = ((each - background) / np.sqrt(variance) for each in pair[:2])
    labels, count = ndimage.label(shown > _PIXEL_THRESHOLD, np.ones((3, 3, 3)))
    inside = np.flatnonzero(labels)
    pixels, sums, squares = (
        np.bincount(labels.flat[inside] - 1, each, count)
        for each in (None, seen.flat[inside], shown.flat[inside] ** 2)
    )
    if not len(strong := np.flatnonzero(squares > _MIN_NORM**2)):
        return
    others = sample_of(seen)[sample_of(labels) == 0]
    cumulants = special.logsumexp(np.outer(_TILTS, others), axis=1) - np.log(len(others))
    bounds = np.min(np.outer(pixels[strong], cumulants) - np.outer(sums[strong], _TILTS), axis=1)
    is_chance = bounds + np.log(_SHAPES * labels.size) > np.log(len(strong))
    if is_chance.mean() < 0.5:
        return
    for number in strong[is_chance]:
        places = np.argwhere(labels == number + 1)
        planes, *sides = np.ptp(places, axis=0) + 1
        place = tuple(places[shown[*places.T].argmax()].tolist())
        yield Finding(
            "chance", place, "", float(squares[number] ** 0.5), int(max(sides)), int(planes)
        )
