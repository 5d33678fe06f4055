"""Settling what the settings leave open: the channels, their noise, and the linked axes."""

from collections.abc import Sequence
from itertools import combinations

from napari_foe.image import Image, Window
from napari_foe.image.axes import UNRELATED, axis_index
from napari_foe.image.windows import with_span
from napari_foe.physics.noise.given import check_fit
from napari_foe.physics.noise.model import Noise
from napari_foe.pipeline.methods import obstacle_to_linking
from napari_foe.pipeline.settings import Settings
from napari_foe.survey import linking
from napari_foe.survey.noise.channels import find_noise
from napari_foe.survey.sampling import Sample

_MOST_CHANNELS = 6
#: Two noises whose σ differ by more than this factor are not one.
_DIFFERENT = 1.25


def with_channels(image: Image, region: Window, settings: Settings) -> Image:
    """Return `image` with an unnamed axis as its channels, if it has none and one looks like them.

    That is the only axis with a plane for each given noise, or else a short one along which the noise
    clearly changes. Without this, channels that were saved as a plain stack would share one noise.
    """
    given = settings.noise
    if image.channel_axis is not None or isinstance(given, Noise):
        return image
    lengths = range(2, _MOST_CHANNELS + 1 if given is None else len(given) + 1)
    linked = _chosen_axes(image, settings)
    axes = [
        axis
        for axis, length in enumerate(image.shape)
        if image.axes[axis] == "Q" and axis not in linked and length in lengths
        if given is None or length == len(given)
    ]
    if given is not None and len(axes) == 1:
        return image.with_axes(axes[0])
    for axis in axes:
        split = image.with_axes(axis)
        noises = find_noise(split, with_span(region, axis, 0, image.shape[axis]))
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


def noises(image: Image, region: Window, settings: Settings) -> tuple[Noise, ...]:
    """Return the noise of each channel or colour, as given or as found."""
    noise = settings.noise or find_noise(image, region)
    each = (noise,) * image.channels if isinstance(noise, Noise) else tuple(noise)
    if len(each) != image.channels:
        raise ValueError(
            f"noise or sigma has {len(each)} values, but the image has {image.channels} "
            "channel(s). Give one, or one for each, with channel_axis or rgb."
        )
    check_fit(each, image)
    return each


def linked_axes(image: Image, settings: Settings, samples: Sequence[Sample]) -> tuple[int, ...]:
    """Return the axes along which planes are solved together, in order. None is one plane long."""
    allowed = [axis for axis in image.stack_axes if image.axes[axis] not in UNRELATED]
    candidates = [axis for axis in allowed if image.shape[axis] > 1]
    if settings.linked_axes == "auto":
        able = candidates and settings.method == "foe" and not obstacle_to_linking(settings)
        return linking.alike_axes(image, samples, candidates) if able else ()
    if not (chosen := _chosen_axes(image, settings)) <= set(allowed):
        raise ValueError(
            "linked_axes cannot hold the plane's own axes, channels or positions. In this image, "
            f"with axes {image.axes}, choose among {tuple(allowed)}, not {settings.linked_axes}."
        )
    return tuple(axis for axis in candidates if axis in chosen)


def _chosen_axes(image: Image, settings: Settings) -> set[int]:
    given = () if isinstance(settings.linked_axes, str) else settings.linked_axes
    return {axis_index("linked_axes", axis, len(image.shape)) for axis in given}
