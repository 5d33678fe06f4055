"""The background and the typical intensity of an image, which a deconvolution needs."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Doubles
from napari_foe.experts.tuning import DETAILS, haar_details
from napari_foe.image.padding import with_rim, zero_padding
from napari_foe.image.sampling import Sampler
from napari_foe.noise.data_term.cleaning import stabilised
from napari_foe.noise.surveyed import SurveyedNoise
from napari_foe.optics.darkness import depths_below

#: The sample takes this many planes, and about this many pixels.
_PLANES, _PIXELS = 24, 900_000
#: An image with less noise than this share of its range is taken to have that much.
_LEAST_NOISE = 1e-3
#: Levels are means over squares of this side.
_SIDE = 9
#: The background follows from these quantiles of the levels. In noise alone they lie the first number
#: of its σ apart, and the lower lies the second below the mean.
_QUANTILES, _GAP, _BELOW = (0.005, 0.07), 1.1, 2.5
#: In a small sample, their distance may be so many times greater by chance.
_SLACK = 1.3
#: Under haze, the background lies about so many times the distance of the two below them.
_HAZE = 1.5


def parts_of(sampler: Sampler) -> list[Doubles]:
    """Return the pixels, with a last axis of colours, from which the light is measured."""
    sample = sampler.sample(min(_PLANES, sampler.plane_count), _PIXELS)
    parts = [cutout.pixels for _, cutouts in sample for cutout in cutouts]
    parts = [np.where(with_rim(zero_padding(part))[..., None], np.nan, part) for part in parts]
    # The outermost pixels may have been blended with padding that was then cut off.
    return [part[1:-1, 1:-1] if min(part.shape[:2]) > _SIDE else part for part in parts]


def light_of(parts: Sequence[Doubles], noise: SurveyedNoise) -> tuple[float | None, ...]:
    """Return the intensity below which the sharp image is not expected to go, and a typical one.

    The `_details` follow.
    """
    levels = np.concatenate([[], *map(_levels, parts)])
    if not (levels.size and noise.sigma):
        return None, noise.level
    # One very bright bead must not count.
    typical = float(np.sum(np.minimum(levels, np.quantile(levels, 0.9)) / levels.size))
    dark, dim = np.quantile(levels, _QUANTILES).tolist()
    sigma = math.hypot(noise.sigma_at(dim), noise.gain / 2)
    error = min(sigma * noise.coarseness / _SIDE, (dim - dark) / _GAP)
    # An even background spreads the darkest levels by its noise alone. Where they spread more, they
    # hold haze or tissue, and the background lies further down.
    haze = math.sqrt(max((dim - dark) ** 2 - (_SLACK * _GAP * error) ** 2, 0))
    background = (
        dark + _BELOW * error * error / math.hypot(error, haze / _GAP, 1e-300) - _HAZE * haze
    )
    background -= max(depths_below(part, background, sigma).max() for part in parts)
    lowest = noise.offset - (typical - noise.offset) / 10 if noise.gain else -math.inf
    lowest = max(lowest, 0.0) if dark > -4 * sigma / _SIDE else lowest
    return (
        float(max(background, min(lowest, dark + _BELOW * error))),
        typical,
        *_details(parts, noise),
    )


def _details(parts: Sequence[Doubles], noise: SurveyedNoise) -> list[float]:
    """Return the log of the picture's power over the noise's, at four scales, less a lone bead's."""
    bands: list[list[Doubles]] = [[np.ones(1)] for _ in range(DETAILS)]
    for part in parts:
        for band, (_, *edges) in zip(bands, haar_details(stabilised(part, noise)), strict=False):
            band.append(np.square(edges).ravel())
    powers = []
    for squares in map(np.concatenate, bands):
        squares = squares[np.isfinite(squares)]
        power = np.minimum(
            squares, max(2 * np.quantile(squares[:: len(squares) // 30_000 + 1], 0.97), 9)
        )
        powers.append(round(math.log(max(power.mean() - 0.9, 0) + 0.1), 3))
    return powers


def with_least_noise(
    noise: SurveyedNoise, parts: Sequence[Doubles], whole_counts: bool
) -> SurveyedNoise:
    """Return `noise`, or a little more if there is next to none: no PSF is exact enough for that."""
    values = np.concatenate([[], *(part[np.isfinite(part)] for part in parts)])
    if not values.size:
        return noise
    low, middle, high = np.quantile(values[:: values.size // 50_000 + 1], (0.001, 0.5, 0.999))
    if high == low:
        low, high = values.min(), values.max()
    if not (noise.gain or noise.curve) and middle > noise.sigma > 0:
        # A background with a few bright spots shows no gain. This is the least that it can have.
        blank = np.interp((middle - low) / noise.sigma, (4, 6), (1, 0))
        bright = np.interp((values.max() - middle) / noise.sigma, (10, 30), (0, 1))
        if gain := float(blank * bright * noise.sigma**2 / middle):
            return replace(noise, gain=gain, level=float(middle), floor=noise.sigma / 2)
    least = max(_LEAST_NOISE * (high - low), 12**-0.5 * (whole_counts and high > low))
    if noise.sigma and noise.sigma_at(high) >= least:
        return noise
    return SurveyedNoise(float(least), level=float(middle))


def _levels(part: Doubles) -> Doubles:
    """Return the means of the squares of `part` in which most pixels are known."""
    known = np.isfinite(part)
    if not known.any():
        return np.empty(0)
    if known.all():
        return np.asarray(ndimage.uniform_filter(part, _SIDE, axes=(-2, -1))[..., ::3, ::3].ravel())
    sums, shares = (_levels(each) for each in (np.where(known, part, 0), known * 1.0))
    return np.asarray(sums[shares > 0.4] / shares[shares > 0.4])
