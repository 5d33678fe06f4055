"""The choice of the axes along which planes help one another."""

import math
from collections.abc import Sequence

import numpy as np

from napari_foe._utils.hints import Values
from napari_foe.experts.tuning import band_powers, change_powers
from napari_foe.image import Image
from napari_foe.physics.noise.model import Noise
from napari_foe.pipeline.blocks import TILE, Blocks
from napari_foe.survey.sampling import Sample

#: Linking must promise this many dB. Below that, the prior for single planes does as well.
_LEAST_BENEFIT = 0.1
#: With only two planes the prior for stacks is at its weakest, so they must be much alike.
_LEAST_FOR_TWO = 1.0
#: A second axis makes the work several times as long, so it must promise this share of the first.
_LEAST_SHARE = 0.2
#: Nor may the halos along both, which are about so wide, multiply the work by more than this.
_TYPICAL_HALOS, _MOST_OVERHEAD = (4, 20), 5.0
#: If planes differ by less than this share of their noise power, they have much of it in common.
_LEAST_OWN_NOISE = 0.7
#: A band with less power than this above the noise is taken to hold this much of a still picture.
_FAINTEST = 0.02


def _pair_powers(stacks: Sequence[Values]) -> tuple[Values, Values]:
    sums = [(stack[1:] + stack[:-1]) * math.sqrt(0.5) for stack in stacks]
    return band_powers(sums, 4), change_powers(stacks, 1, 4)


def _shares_noise(stacks: Sequence[Values], noise: Noise) -> bool:
    """Return whether neighbouring planes differ by too little to have noise of their own."""
    if (noise.shape or noise.gain) and noise.shared < 1 - _LEAST_OWN_NOISE:
        return False  # evened or whitened noise may be weaker than 1 in the finest band
    sums, differences = _pair_powers([stack[:, :128, :128] for stack in stacks])
    return bool(differences[0, 0] < _LEAST_OWN_NOISE * min(sums[0, 0], 1))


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


def axis_benefit(sample: Sample, axis: int) -> float:
    """Return the `benefit` of an axis for a channel: that of its first colour component.

    Noise that planes share would pass for a still picture, so then there is none.
    """
    if not (components := sample.along(axis)) or _shares_noise(components[0], sample.noises[0]):
        return 0.0
    return benefit(components[0])


def alike_axes(
    image: Image, samples: Sequence[Sample], candidates: Sequence[int]
) -> tuple[int, ...]:
    """Return the best one or two of the `candidates`, if any helps one of the channels' `samples`."""
    benefits = {axis: max(axis_benefit(each, axis) for each in samples) for axis in candidates}
    least = max(_LEAST_BENEFIT, _LEAST_SHARE * max(benefits.values()))
    best = sorted(candidates, key=benefits.__getitem__)[-2:]
    best = [a for a in best if benefits[a] >= max(least, _LEAST_FOR_TWO * (image.shape[a] == 2))]
    halos = dict.fromkeys(best, _TYPICAL_HALOS[0]) | dict.fromkeys(image.plane, _TYPICAL_HALOS[1])
    if best[1:] and Blocks(image, image.region(), halos, 1, TILE).overhead > _MOST_OVERHEAD:
        best = best[1:]
    return tuple(sorted(best))


def reach(sample: Sample, axis: int, share: float) -> int:
    """Return how many planes away still count, with this `share` of the prior: most in a still scene."""
    return math.ceil(min(3 + 4 * axis_benefit(sample, axis), 11) * math.sqrt(share))


def shortness(sample: Sample, axis: int) -> float:
    """Return how much more noise the prior must take within the planes, for lack of more of them.

    It was trained on six planes or more, and counts on as many where they are alike. The numbers
    suit still movies of two to four frames that are made from the training images.
    """
    lack = max(6 / sample.length(axis), 1.0) ** 0.87
    # A frozen noise promises the same prior for every image, so this one's likeness may not count.
    likeness = 0.6 if sample.noises[0].picture else min(axis_benefit(sample, axis) / 1.5, 1)
    return float(1 + (lack - 1) * likeness)


def shares(sample: Sample, linked: Sequence[int]) -> list[float]:
    """Return the weight of the prior along each linked axis: more where planes are more alike."""
    benefits = [axis_benefit(sample, axis) + _LEAST_BENEFIT for axis in linked]
    return [each / sum(benefits) for each in benefits]
