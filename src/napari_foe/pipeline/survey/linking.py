"""The choice of the linked axes: those along which neighbouring planes are correlated."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from napari_foe._utils.hints import Values
from napari_foe.experts.tuning import band_powers, change_powers
from napari_foe.image import Image
from napari_foe.image.blocks import TILE, Blocks
from napari_foe.movies.motion import SPOT_WIDTH
from napari_foe.movies.repeats import SIDE
from napari_foe.noise.model import Noise
from napari_foe.pipeline.survey.channels import may_be_channels
from napari_foe.pipeline.survey.picture import Picture

#: The least predicted gain of linking, in dB. Below it, the prior for planes does as well.
_LEAST_BENEFIT = 0.1
#: The least gain that is predicted for a low-rank axis, even if a few planes are outliers.
_OF_REPEATS = 1.5
#: With only two planes the prior for stacks is at its weakest, so the gain must reach this.
_LEAST_FOR_TWO = 1.0
#: A second axis makes the work several times as long, so it needs this share of the first's gain.
_LEAST_SHARE = 0.2
#: The typical halo along one of two linked axes, and the largest overhead that their blocks may have.
_TYPICAL_REACH, _MOST_OVERHEAD = 5, 2.5
#: If planes differ by less than this share of their noise power, they have much of it in common.
_LEAST_OWN_NOISE = 0.7
#: A band with less power than this above the noise is taken to hold this much of a still picture.
_FAINTEST = 0.02
#: Up to so many unnamed planes are channels too, if those three apart are as alike as neighbours.
_MOST_UNORDERED = 8


def _pair_powers(stacks: Sequence[Values]) -> tuple[Values, Values]:
    sums = [(stack[1:] + stack[:-1]) * math.sqrt(0.5) for stack in stacks]
    return band_powers(sums, 4), change_powers(stacks, 1, 4)


def _shares_noise(stacks: Sequence[Values], noise: Noise) -> bool:
    """Return whether the noise of neighbouring planes is too correlated to be averaged."""
    if noise.span > 1 and noise.span * (1 - noise.shared) > _LEAST_OWN_NOISE:
        return False  # a sliding mean explains it, and the data term allows for that
    if (noise.shape or noise.gain) and noise.shared < 1 - _LEAST_OWN_NOISE:
        return False  # stabilised or whitened noise may be weaker than 1 in the finest band
    sums, differences = _pair_powers([stack[:, :128, :128] for stack in stacks])
    return bool(differences[0, 0] < _LEAST_OWN_NOISE * min(sums[0, 0], 1))


def _differ(stacks: Sequence[Values]) -> bool:
    """Return whether neighbouring planes differ by more than noise, even in a few faint spots.

    Those raise the kurtosis of the smoothed difference, which is 3 for Gaussian noise.
    """
    changes = [np.diff(stack, axis=0) for stack in stacks]
    steps = np.concatenate([np.diff(each).ravel() for each in changes])
    smooth = np.concatenate(
        [gaussian_filter(c, SPOT_WIDTH, mode="constant", axes=(1, 2)).ravel() for c in changes]
    )
    steps, smooth = steps[np.isfinite(steps)], smooth[np.isfinite(smooth)]
    if not (smooth.size and steps.size and (power := np.mean(steps**2)) > 1e-200):
        return False
    squares = smooth**2 * (8 * math.pi * SPOT_WIDTH**2 / power)
    return bool(np.mean(squares**2) > 3.3 + 100 / math.sqrt(smooth.size))


def _is_ordered(stacks: Sequence[Values]) -> bool:
    """Return whether planes differ more, the further apart they are, as along depth or time."""
    near, far = (np.maximum(change_powers(stacks, lag, 4)[1:, 1] - 1, 0).sum() for lag in (1, 3))
    return bool(far > 1.5 * near + 0.3)


def benefit(stacks: Sequence[Values]) -> float:
    """Return how many dB a Wiener filter would gain from pairs of planes, in unit-noise `stacks`.

    It would filter the sum and the difference of two planes, band by band, instead of the planes.
    Those have the same power if the planes are unrelated, and then nothing is gained.
    """
    sums, differences = _pair_powers(stacks)
    if not differences[0].any():  # no two neighbouring planes are known in the same place
        return 0.0
    excess = np.maximum(np.array([sums, differences])[..., 1:] - 1, 0)
    excess[0] = np.maximum(excess[0], excess[1]) + 2 * _FAINTEST * 4.0 ** np.arange(4)[:, None]

    def error(signal: Values) -> float:
        return float(np.mean((signal / (1 + signal)).sum(axis=-1) @ 0.25 ** np.arange(4)))

    return 10 * math.log10(error(excess.mean(axis=0)) / error(excess))


def likeness_along(picture: Picture, axis: int) -> float:
    """Return the `benefit` of an axis for a channel: that of its first colour component.

    Noise that planes share would pass for a still picture, so then there is none. Nor is there if
    the planes may be channels, unless they show the very same picture.
    """
    if not (components := picture.along(axis)) or _shares_noise(components[0], picture.noises[0]):
        return 0.0
    image, stacks = picture.sampler.image, components[0]
    unordered = may_be_channels(image, axis, _MOST_UNORDERED) and not (
        axis in picture.rearranged or _is_ordered(stacks)
    )
    if (unordered or may_be_channels(image, axis)) and _differ(stacks):
        return 0.0
    return round(max(benefit(components[0]), _OF_REPEATS * picture.repeats(axis)), 4)


def correlated_axes(image: Image, likeness: Mapping[int, float]) -> tuple[int, ...]:
    """Return the best one or two of the axes whose `likeness` is given, if any helps."""
    least = max(_LEAST_BENEFIT, _LEAST_SHARE * max(likeness.values()))
    best = sorted(likeness, key=likeness.__getitem__)[-2:]
    best = [a for a in best if likeness[a] >= max(least, _LEAST_FOR_TWO * (image.shape[a] == 2))]
    halos = dict.fromkeys(best, _TYPICAL_REACH) | dict.fromkeys(image.plane, SIDE)
    if best[1:] and Blocks(image, image.region(), halos, SIDE, TILE).overhead > _MOST_OVERHEAD:
        best = best[1:]
    return tuple(sorted(best))


class Link(NamedTuple):
    """How the prior for stacks acts along one axis."""

    #: Its share of the prior, which is larger where planes are more alike.
    share: float
    #: Its halo in planes, which is widest in a static scene.
    reach: int


def links_of(likeness: Sequence[float]) -> tuple[Link, ...]:
    """Return the link along each of the axes that have this `likeness`."""
    shares = np.add(likeness, _LEAST_BENEFIT) / np.sum(np.add(likeness, _LEAST_BENEFIT))
    return tuple(
        Link(share, math.ceil(min(3 + 4 * alike, 11) * math.sqrt(share)))
        for share, alike in zip(shares.tolist(), likeness, strict=True)
    )
