"""A start for the moves, from a continuous relaxation of the energy.

This is graduated non-convexity (Blake and Zisserman, "Visual Reconstruction", 1987): the prior's
truncation is first smoothed so widely that the energy is nearly convex, and then sharpened while
gradient descent follows the minimum.
"""

import math

import numpy as np

from napari_foe._utils.compiling import greater, helper, kernel, lesser
from napari_foe._utils.hints import Singles
from napari_foe.pairwise.problem import Labels
from napari_foe.pairwise.terms import ABSENT, Terms

#: A term's influence function at distance d: max(0, min(slope · d, top, fade · (reach − d))).
Force = tuple[np.float32, np.float32, np.float32, np.float32]

_UNTRUNCATED = 1e9
_SOFTNESSES = np.geomspace(10, 1.1, 14)
_STEPS = 24


def relax(labels: Labels, noisy: Labels, terms: Terms) -> Labels:
    """Return a framed proposal for the framed `labels`."""
    present, known = ((image != ABSENT).astype(np.float32) for image in (labels, noisy))
    x, target = labels.astype(np.float32), noisy.astype(np.float32)
    data = _force(1.0, terms.quadratic_data, _UNTRUNCATED, 2.0)
    for softness in _SOFTNESSES:
        prior = _force(terms.weight, terms.quadratic_prior, terms.threshold, softness)
        curvature = data[0] + 8 * prior[0]
        momentum = min((1 - 2 / (math.sqrt(curvature / data[0]) + 1)) ** 2, 0.9)
        rate = 1.6 * (1 + momentum) / curvature
        _descend(x, target, known, present, data, prior, np.float32(rate), np.float32(momentum))
    return np.rint(x).astype(np.int32)


def _force(weight: float, quadratic: bool, threshold: float, softness: float) -> Force:
    """Return a term's derivative, fading from threshold / `softness` to threshold · `softness`."""
    near, reach = threshold / softness, threshold * softness
    slope = 2 * weight if quadratic else min(weight, 16) / softness
    top = 2 * weight * near if quadratic else weight
    return np.float32(slope), np.float32(top), np.float32(top / (reach - near)), np.float32(reach)


@helper
def _influence(force: Force, difference: np.float32) -> np.float32:
    slope, top, fade, reach = force
    most = greater(lesser(top, fade * (reach - abs(difference))), np.float32(0))
    return lesser(greater(slope * difference, -most), most)


@kernel
def _descend(
    x: Singles, target: Singles, known: Singles, present: Singles,
    data: Force, prior: Force, rate: np.float32, momentum: np.float32,
) -> None:  # fmt: skip
    """Take heavy-ball gradient steps on `x`. Indices count up from 0, so the loops vectorise."""
    velocity = np.zeros_like(x)
    for _ in range(_STEPS):
        for up in range(x.shape[0] - 2):
            row = up + 1
            for left in range(x.shape[1] - 2):
                here = x[row, left + 1]
                force = known[row, left + 1] * _influence(data, here - target[row, left + 1])
                force += present[row, left] * _influence(prior, here - x[row, left])
                force += present[row, left + 2] * _influence(prior, here - x[row, left + 2])
                force += present[up, left + 1] * _influence(prior, here - x[up, left + 1])
                force += present[up + 2, left + 1] * _influence(prior, here - x[up + 2, left + 1])
                velocity[row, left + 1] = momentum * velocity[row, left + 1] - rate * force
        for row in range(x.shape[0]):
            for column in range(x.shape[1]):
                x[row, column] += velocity[row, column]
