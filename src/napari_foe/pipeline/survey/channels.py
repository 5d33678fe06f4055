"""Finding channels where nothing names them: along an axis, or as the colours of a picture."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.ndimage import gaussian_filter

from napari_foe.image import Image, Window
from napari_foe.image.sampling import Sampler
from napari_foe.image.windows import with_span
from napari_foe.noise.finding import find_noises
from napari_foe.noise.model import Noise
from napari_foe.noise.surveyed import SurveyedNoise

_MOST_CHANNELS = 6
#: Two noises whose σ differ by more than this factor are not one.
_DIFFERENT = 1.25
#: In nine training photographs of ten, each colour's detail is more correlated than this with another's.
_RELATED = 0.5


def may_be_channels(image: Image, axis: int, most: int = _MOST_CHANNELS) -> bool:
    """Return whether nothing names an `axis`, and it is short enough to hold the image's channels."""
    unnamed = image.channel_axis is None and image.axes[axis] == "Q"
    return unnamed and 2 <= image.shape[axis] <= most


def with_channels(
    image: Image, region: Window, given: Noise | Sequence[Noise] | None, linked: Collection[int]
) -> Image:
    """Return `image` with an unnamed axis as its channels, if it has none and one looks like them.

    That is the only axis with a plane for each `given` noise, or else a short one along which the
    noise clearly changes. It is none of those that the user has `linked`.
    """
    if image.channel_axis is not None or isinstance(given, Noise):
        return image
    axes = [axis for axis, role in enumerate(image.axes) if role == "Q" and axis not in linked]
    if given is None:
        axes = [axis for axis in axes if may_be_channels(image, axis)]
    else:
        axes = [axis for axis in axes if image.shape[axis] == len(given) > 1]
    if given is not None and len(axes) == 1:
        return image.with_axes(axes[0])
    uneven = {}
    for axis in axes:
        noises = find_noises(image.with_axes(axis), with_span(region, axis, 0, image.shape[axis]))
        if any(_differ(*pair) for pair in combinations([n for n in noises if n.sigma], 2)):
            uneven[axis] = sum(noise.typical[1:2] == (0,) for noise in noises)
    # The right axis leaves the planes of each channel alike.
    return image.with_axes(min(uneven, key=uneven.__getitem__)) if uneven else image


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


def with_dyes(sampler: Sampler, noises: Sequence[SurveyedNoise]) -> list[SurveyedNoise]:
    """Return the `noises` of three colours, marked `apart` if one is uncorrelated with the others.

    Even and odd rows share the signal and not the noise, so their cross-covariance is the signal's.
    """
    if len(noises) != 3 or noises[0].picture or noises[0].apart or noises[0].colour_correlation:
        return list(noises)
    products, units = np.zeros((3, 3)), [noise.sigma or np.inf for noise in noises]
    for cutout in (each for _, cutouts in sampler.sample(1, 100_000) for each in cutouts):
        rows = cutout.pixels[: len(cutout.pixels) // 2 * 2]
        with np.errstate(all="ignore"):
            halves = np.clip(np.array([rows[::2], rows[1::2]]) / units, -1e30, 1e30)
        near, far = (gaussian_filter(halves, (0, s / 2, s, 0)) for s in (1.5, 4))
        even, odd = np.nan_to_num(near - far).reshape(2, -1, 3)
        products += even.T @ odd + odd.T @ even
    sizes = np.sqrt(np.maximum(np.diag(products), 1e-100))
    likeness = products / np.outer(sizes, sizes) - 2 * np.eye(3)
    return [replace(noise, apart=likeness.max(axis=1).min() < _RELATED) for noise in noises]
