"""Finding the channels of an image that does not name them."""

from collections.abc import Sequence
from itertools import combinations

from napari_foe.image import Image, Window
from napari_foe.image.windows import with_span
from napari_foe.noise.model import Noise
from napari_foe.noise.sampling import find_noise

_MOST_CHANNELS = 6
#: Two noises whose σ differ by more than this factor are not one.
_DIFFERENT = 1.25


def with_channels(image: Image, region: Window, noise: Noise | Sequence[Noise] | None) -> Image:
    """Return `image` with an unnamed axis as its channels, if it has none and one looks like them.

    That is an axis with one plane for each given `noise`, or else a short one along which the noise
    clearly changes. Without this, channels that were saved as a plain stack would share one noise.
    """
    if image.channel_axis is not None or isinstance(noise, Noise):
        return image
    for axis, (role, length) in enumerate(zip(image.axes, image.shape, strict=True)):
        if role == "Q" and noise is not None and length == len(noise) > 1:
            return image.with_axes(axis)
        if role == "Q" and noise is None and 1 < length <= _MOST_CHANNELS:
            split = image.with_axes(axis)
            noises = find_noise(split, with_span(region, axis, 0, length))
            if any(_differ(*pair) for pair in combinations([n for n in noises if n.sigma], 2)):
                return split
    return image


def _differ(first: Noise, second: Noise) -> bool:
    """Return whether two noises differ by more than their brightness explains.

    The brighter planes of a z-stack or a bleaching movie have more photon noise, and are no channels.
    """

    def explains(law: Noise, other: Noise, gain: float) -> bool:
        variance = 1 + gain / law.sigma * ((other.level - law.level) / law.sigma)
        return (
            variance > 0 and 1 / _DIFFERENT <= variance**0.5 * law.sigma / other.sigma <= _DIFFERENT
        )

    return not any(explains(first, second, gain) for gain in (0.0, first.gain, second.gain))
