"""Fitting a prior to one image: what is measured of the image, and the map from that to weights.

All measurements are of pixels in units of the noise's σ, so that pure noise has a power of 1 in
every band of an orthonormal Haar transform, and whatever lies above 1 is the picture.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from napari_foe._utils.checks import positive
from napari_foe._utils.hints import Doubles, Values
from napari_foe.experts.bank import own_array

PLANE_LEVELS, CHANGE_LEVELS = 5, 3
#: How many planes apart the differences are that tell how quickly a stack changes.
LAGS = 1, 3
#: An excess of power below this cannot be told from a slightly wrong σ.
LEAST_EXCESS = 0.1
#: The power that lasts from plane to plane does not depend on σ, so far less of it can be told.
_LEAST_LASTING = 0.01
#: The numbers of `statistics` for planes, and for stacks.
PLANE_STATISTICS = 3 * PLANE_LEVELS
STACK_STATISTICS = PLANE_STATISTICS + (3 * len(LAGS) + 2) * CHANGE_LEVELS
#: A prior for deconvolution reads so many numbers in their place: see `deblurring.prior`.
DETAILS = 4
BLUR_CONDITIONS = 8 + DETAILS


def band_powers(samples: Sequence[Values], levels: int = PLANE_LEVELS) -> Doubles:
    """Return three powers for each level of the Haar transform of planes that are NaN where missing.

    They are the mean square of the diagonal details, that of the horizontal and vertical ones, and
    the same from their mean magnitude, which is lower where the picture is sparse.
    """
    sums, counts = np.zeros((levels, 3)), np.zeros((levels, 1))
    for sample in samples:
        for level, (diagonal, *straight) in zip(range(levels), haar_details(sample), strict=False):
            present = np.isfinite(diagonal)
            diagonal, edges = diagonal[present], np.abs([band[present] for band in straight])
            sums[level] += np.sum(diagonal**2), np.sum(edges**2) / 2, edges.sum() / 2
            counts[level] += diagonal.size
    powers = sums / np.maximum(counts, 1)
    powers[:, 2] = powers[:, 2] ** 2 * math.pi / 2
    for level in (np.flatnonzero(counts[1:] < 4) + 1).tolist():
        # The image is too small for this level, so go on as photographs do.
        powers[level] = 1 + 4 * np.maximum(powers[level - 1] - 1, 0)
    return powers


def haar_details(planes: Values) -> Iterator[tuple[Values, Values, Values]]:
    """Yield the diagonal details of each level of the Haar transform, and the two straight ones."""
    while min(planes.shape[-2:]) > 1:
        planes = planes[..., : planes.shape[-2] // 2 * 2, : planes.shape[-1] // 2 * 2] / 2
        upper, lower = planes[..., ::2, :], planes[..., 1::2, :]
        sums, steps = upper + lower, upper - lower
        planes = sums[..., ::2] + sums[..., 1::2]
        left, right = steps[..., ::2], steps[..., 1::2]
        yield left - right, left + right, sums[..., ::2] - sums[..., 1::2]


def change_powers(stacks: Sequence[Values], lag: int, levels: int = CHANGE_LEVELS) -> Doubles:
    """Return the `band_powers` of what changes over `lag` planes, or as many as there are."""
    lags = [min(lag, len(stack) - 1) for stack in stacks]
    changes = [(s[n:] - s[:-n]) * math.sqrt(0.5) for s, n in zip(stacks, lags, strict=True)]
    return band_powers(changes, levels)


def statistics(samples: Sequence[Values], linked: bool) -> Doubles:
    """Return what a `Tuning` reads of an image. If `linked`, samples are (planes, rows, columns)."""
    changes = [change_powers(samples, lag) for lag in LAGS if linked]
    return statistics_of(np.concatenate([band_powers(samples), *changes]))


def statistics_of(powers: Doubles) -> Doubles:
    """Return the statistics for the `band_powers` of planes, followed by any of their changes."""
    excess = np.maximum(powers.ravel() - 1, 0) + LEAST_EXCESS
    if len(powers) > PLANE_LEVELS:
        changes = powers[PLANE_LEVELS:].reshape(len(LAGS), CHANGE_LEVELS, -1)
        lasting = (powers[:CHANGE_LEVELS] - changes.mean(axis=0))[:, :2]
        least = _LEAST_LASTING * 2.0 ** np.arange(CHANGE_LEVELS)[:, None]
        excess = np.r_[excess, (np.maximum(lasting, 0) + least).ravel()]
    return np.asarray(np.log(excess))


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """A small network from an image's `statistics` to factors for a model's filters and experts.

    With s the statistics less `centre`, the logarithms of the factors are
    ``outputs @ (tanh(inputs @ s + biases) − tanh(biases))``: for each bank in turn, one for each
    filter and then one for each expert. No bank is left with more than this `curvature`.
    """

    centre: Doubles
    inputs: Doubles
    biases: Doubles
    outputs: Doubles
    curvature: float

    def __post_init__(self) -> None:
        centre, inputs, biases, outputs = (
            own_array(self, name).shape for name in ("centre", "inputs", "biases", "outputs")
        )
        if (
            len(centre) != 1
            or len(biases) != 1
            or inputs != biases + centre
            or outputs[1:] != biases
        ):
            raise ValueError("the arrays of tuning do not match one another in shape.")
        object.__setattr__(self, "curvature", positive("curvature", self.curvature))

    def factors(self, measured: Doubles) -> Doubles:
        """Return the factors for an image with these statistics."""
        hidden = np.tanh(self.inputs @ (measured - self.centre) + self.biases)
        return np.asarray(np.exp(self.outputs @ (hidden - np.tanh(self.biases))))
