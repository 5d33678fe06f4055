"""Finding channels along an axis that nothing names."""

from collections.abc import Collection, Sequence
from itertools import combinations

from napari_foe.image import Image, Window
from napari_foe.image.windows import with_span
from napari_foe.physics.noise.model import Noise
from napari_foe.survey.finding import find_noises

_MOST_CHANNELS = 6
#: Two noises whose σ differ by more than this factor are not one.
_DIFFERENT = 1.25


def with_channels(
    image: Image, region: Window, given: Noise | Sequence[Noise] | None, linked: Collection[int]
) -> Image:
    """Return `image` with an unnamed axis as its channels, if it has none and one looks like them.

    That is the only axis with a plane for each `given` noise, or else a short one along which the
    noise clearly changes. It is none of those that the user has `linked`.
    """
    if image.channel_axis is not None or isinstance(given, Noise):
        return image
    lengths = range(2, _MOST_CHANNELS + 1) if given is None else {len(given)} - {1}
    axes = [
        axis
        for axis, length in enumerate(image.shape)
        if image.axes[axis] == "Q" and axis not in linked and length in lengths
    ]
    if given is not None and len(axes) == 1:
        return image.with_axes(axes[0])
    for axis in axes:
        split = image.with_axes(axis)
        noises = find_noises(split, with_span(region, axis, 0, image.shape[axis]))
        if any(_differ(*pair) for pair in combinations([n for n in noises if n.sigma], 2)):
            return split
    return image


def _differ(first: Noise, second: Noise) -> bool:
    """Return whether two noises differ by more than their brightness explains.

    The brighter planes of a z-stack or a bleaching movie have more photon noise, and are no channels.
    """
    rise = (second.level - first.level) / first.sigma
    ratio = second.sigma / first.sigma
    for gain in (0.0, first.gain, second.gain):
        variance = 1 + gain / first.sigma * rise
        if variance > 0 and 1 / _DIFFERENT <= variance**0.5 / ratio <= _DIFFERENT:
            return False
    return True
