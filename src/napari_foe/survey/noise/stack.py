"""What the planes of a stack tell beyond one of them: their own levels, and what they share."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.image import Image, Window
from napari_foe.physics.noise.maps import Map
from napari_foe.physics.noise.model import Noise
from napari_foe.survey.noise.cosines import Cutout, patches_of
from napari_foe.survey.noise.estimation import estimate
from napari_foe.survey.noise.evidence import gather
from napari_foe.survey.noise.patches import cutouts_of
from napari_foe.survey.noise.readings import Level, level_of, readings_of
from napari_foe.survey.noise.variation import field_at, plane_factors

#: The most planes whose level is measured: at first in a lazy image, and in any image.
_FEW, _MANY = 64, 4096
#: Planes that share less of their variance than this are as good as independent.
_LEAST_SHARED = 0.15


def relative_level(cutouts: Sequence[Cutout], noise: Noise, plane: tuple[int, int]) -> Level | None:
    """Return the variance in `cutouts` as a multiple of what `noise` says; None if they are blank."""
    scaled = [cutout.in_units(noise.level, noise.sigma) for cutout in cutouts]
    patches = patches_of(scaled, (-math.inf, math.inf), sparse=noise.gain > noise.floor)
    if patches is None or len(patches.mean) < 20:
        return None
    stabiliser = noise.stabiliser()
    variance = (
        np.ones(len(patches.mean)) if stabiliser is None else stabiliser.variance(patches.mean)
    )
    if noise.field is not None:
        variance = variance * field_at(noise.field.values, patches, plane) ** 2
    return level_of(readings_of(patches.over(variance), noise.shape), np.arange(len(variance)))


def with_plane_levels(image: Image, region: Window, noises: Sequence[Noise]) -> list[Noise]:
    """Return `noises`, one a colour, with a factor for each plane if the planes differ."""
    lazy = not isinstance(image.data, np.ndarray)
    factors = _plane_factors(image, region, noises, _FEW if lazy else _MANY)
    if factors is None:
        return list(noises)
    # Between the planes that were read, only a smooth trend can be filled in.
    erratic = np.abs(np.diff(np.log(factors.ravel()), 2)).max(initial=0) > 0.3
    if lazy and erratic and factors.size < math.prod(image.shape[a] for a in _stack_axes(image)):
        better = _plane_factors(image, region, noises, _MANY)
        factors = factors if better is None else better
    rounded = np.reshape([float(f"{each:.3g}") for each in factors.ravel()], (*factors.shape, 1, 1))
    planes = Map("planes", rounded)
    return [replace(noise, planes=planes) if noise.sigma else noise for noise in noises]


def _stack_axes(image: Image) -> list[int]:
    return [axis for axis in image.stack_axes if axis != image.channel_axis]


def _plane_factors(
    image: Image, region: Window, noises: Sequence[Noise], most: int
) -> Doubles | None:
    """Return the factors on σ for a grid of at most so many planes; None if they are all alike."""
    axes, plane = _stack_axes(image), (image.shape[image.plane[0]], image.shape[image.plane[1]])
    counts = [image.shape[axis] for axis in axes]
    while math.prod(counts) > most:
        counts[int(np.argmax(counts))] = max(counts) * 3 // 4
    colour = int(np.argmax([noise.sigma for noise in noises]))
    pixels = int(np.clip(plane[0] * plane[1] // 4, 128**2, 256**2))
    levels: list[Level | None] = []
    for patch in np.ndindex(*counts):
        window = list(region)
        for axis, index, count in zip(axes, patch, counts, strict=True):
            window[axis] = slice(at := int((index + 0.5) * image.shape[axis] / count), at + 1)
        inside = all(region[a].start <= window[a].start < region[a].stop for a in axes)
        cutouts = cutouts_of(image, tuple(window), pixels) if inside else []
        cutouts = [cutout._replace(pixels=cutout.pixels[..., colour]) for cutout in cutouts]
        levels.append(relative_level(cutouts, noises[colour], plane))
    variances = plane_factors(levels, relative=False)
    return None if variances is None else np.sqrt(variances).reshape(counts)


def with_differences(
    noise: Noise, pairs: Sequence[tuple[Cutout, Doubles]], plane: tuple[int, int]
) -> Noise:
    """Return `noise` improved by `pairs` of a cutout and the same pixels of the next plane.

    A difference between planes holds none of a still picture, however fine its texture. But neither
    does it hold noise that the planes share, so a low reading counts only against a doubtful one.
    """
    with np.errstate(over="ignore"):
        differences = [
            p._replace(
                pixels=(p.pixels / 2 - other / 2) * math.sqrt(2), light=p.pixels / 2 + other / 2
            )
            for p, other in pairs
        ]
    own = relative_level([cutout for cutout, _ in pairs], noise, plane)
    if own is None:
        return noise
    between = relative_level(differences, noise, plane)
    ratio = 0.0 if between is None else between.variance / own.variance
    if between is not None and (
        noise.unsure or (own.error > 0.12 and between.error < own.error / 2)
    ):
        other = estimate(gather(differences, plane)).noise
        if other.sigma and not other.unsure and (noise.unsure or ratio < 1):
            return replace(other, stuck=noise.stuck, defects=noise.defects, stripes=noise.stripes)
    shared = min(round(1 - ratio, 2), 0.99)
    return replace(noise, shared=shared) if shared > _LEAST_SHARED and not noise.unsure else noise
