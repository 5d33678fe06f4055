"""One noise estimate for each channel of an image, from a small sample of it."""

import math

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.image import Image, Window
from napari_foe.image.windows import with_span
from napari_foe.physics.noise.model import Noise
from napari_foe.survey.noise.colour import estimate_colours
from napari_foe.survey.noise.cosines import Cutout
from napari_foe.survey.noise.estimation import Estimate, estimate
from napari_foe.survey.noise.evidence import gather
from napari_foe.survey.noise.patches import cutouts_of, same_cutouts, scattered
from napari_foe.survey.noise.stack import with_differences, with_plane_levels

#: The sample takes this many planes, and then the neighbour of one for each axis of the stack.
_PLANES, _MOST_TRIES = 4, 64
_PIXELS = 270_000
#: If the noise changes over the field, this many pixels are read to map it.
_PIXELS_FOR_A_MAP = 4_200_000


def find_noise(image: Image, region: Window) -> tuple[Noise, ...]:
    """Return each channel's noise, from the planes that `region` touches. Others get none."""
    if image.rgb or (axis := image.channel_axis) is None:
        return tuple(_channel_noise(image, region))
    return tuple(
        _channel_noise(image, with_span(region, axis, channel, channel + 1))[0]
        if region[axis].start <= channel < region[axis].stop
        else Noise(0.0)
        for channel in range(image.channels)
    )


def _channel_noise(image: Image, region: Window) -> list[Noise]:
    """Return the noise of one channel, or of the three colours."""
    plane = (image.shape[image.plane[0]], image.shape[image.plane[1]])
    sample = _sample(image, region, _PIXELS)
    found = _estimate(sample, plane, image.rgb)
    if any(each.noise.field for each in found) and math.prod(plane) * len(sample) > _PIXELS:
        sample = _sample(image, region, _PIXELS_FOR_A_MAP)
        found = _estimate(sample, plane, image.rgb)
    noises = [each.noise for each in found]
    long = [axis for axis in image.stack_axes if region[axis].stop - region[axis].start > 1]
    if not long or not any(noise.sigma for noise in noises):
        return noises
    uneven = any(each.uneven_planes for each in found)
    if not image.rgb and not uneven:
        for axis in long:
            better = with_differences(noises[0], _pairs(image, region, sample[0], axis), plane)
            noises = [better] if better.shared >= noises[0].shared else noises
    # Reading every plane is cheap only in memory. Elsewhere the sample must give cause for it.
    if uneven or isinstance(image.data, np.ndarray):
        return with_plane_levels(image, region, noises)
    return noises


Sampled = tuple[Window, list[Cutout]]


def _sample(image: Image, region: Window, pixels: int) -> list[Sampled]:
    """Read cutouts from a few planes spread through `region`, passing over blank ones."""
    sides = [region[axis].stop - region[axis].start for axis in image.stack_axes]
    count, area = math.prod(sides), math.prod(image.shape[axis] for axis in image.plane)
    wanted = min(count, max(_PLANES, min(16_000 // area, _MOST_TRIES)))
    sample: list[Sampled] = []
    for number in scattered(count, _MOST_TRIES):
        plane = image.plane_at(region, np.unravel_index(number, sides) if sides else ())
        if cutouts := cutouts_of(image, plane, pixels // wanted, len(sample)):
            sample.append((plane, cutouts))
            if len(sample) == wanted:
                break
    return sample


def _estimate(sample: list[Sampled], plane: tuple[int, int], rgb: bool) -> list[Estimate]:
    cutouts = [cutout for _, some in sample for cutout in some]
    if not cutouts:
        return [Estimate(Noise(0.0))] * (3 if rgb else 1)
    if rgb:
        return estimate_colours(cutouts, plane)
    return [
        estimate(
            gather([cutout._replace(pixels=cutout.pixels[..., 0]) for cutout in cutouts], plane)
        )
    ]


def _pairs(
    image: Image, region: Window, sampled: Sampled, axis: int
) -> list[tuple[Cutout, Doubles]]:
    """Return some `sampled` cutouts, each with its pixels in the next plane along `axis`."""
    plane, cutouts = sampled
    first = cutouts[0]
    near = [p for p in cutouts if max(abs(p.top - first.top), abs(p.left - first.left)) < 1024]
    index = plane[axis].start + (1 if plane[axis].stop < region[axis].stop else -1)
    others = same_cutouts(image, with_span(plane, axis, index, index + 1), near)
    pairs = zip(near, others, strict=True)
    return [
        (cutout._replace(pixels=cutout.pixels[..., 0]), other[..., 0]) for cutout, other in pairs
    ]
