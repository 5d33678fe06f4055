"""What deconvolution must know of the light in an image: how bright it is, and how dark it can be."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Doubles
from napari_foe.survey.sampling import Sampler
from napari_foe.survey.surveyed import SurveyedNoise

#: The sample takes this many planes, and about this many pixels.
_PLANES, _PIXELS = 8, 600_000
#: An image with less noise than this share of its range is taken to have that much.
_LEAST_NOISE = 1e-3
#: Levels are means over squares of this side.
_SIDE = 9


def parts_of(sampler: Sampler) -> list[Doubles]:
    """Return the pixels, with a last axis of colours, from which the light is measured."""
    sample = sampler.sample(min(_PLANES, sampler.plane_count), _PIXELS)
    return [cutout.pixels for _, cutouts in sample for cutout in cutouts]


def light_of(parts: Sequence[Doubles], noise: SurveyedNoise) -> tuple[float | None, float]:
    """Return the intensity below which the sharp image is not expected to go, if any, and the mean."""
    levels = np.concatenate([[], *map(_levels, parts)])
    if not (levels.size and noise.sigma):
        return None, noise.level
    floor = _floor(levels, noise)
    return floor if math.isfinite(floor) else None, float(np.sum(levels / levels.size))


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
    least = max(_LEAST_NOISE * (high - low), 12**-0.5 * (whole_counts and high > low))
    if noise.sigma and noise.sigma_at(high) >= least:
        return noise
    return SurveyedNoise(float(least), level=float(middle))


def _floor(levels: Doubles, noise: SurveyedNoise) -> float:
    """Return the floor for an image with these `levels`; -inf if there is none.

    That is the level of the background, if the image is light on an even one. Otherwise it is the
    offset that photon noise shows, or 0 for an image that is not negative.
    """
    least, dark, dim, bright = np.quantile(levels, (0.001, 0.01, 0.15, 0.999))
    error = math.hypot(noise.sigma_at(dark), noise.gain) / _SIDE
    if dim - dark < 2 * error and bright - dim > 5 * max(dim - least, error):
        # In noise alone, the two lie 1.3 σ apart, and this limit is 2.2 σ above the mean.
        error = min(error, float(dim - dark) / 1.3)
        return max(
            float(np.median(levels[levels <= dark + 4.5 * error])), 0.0 if least >= 0 else -math.inf
        )
    if dark < -4 * error:
        return -math.inf
    return max(min(noise.offset, float(dark) - 2 * error), 0.0)


def _levels(part: Doubles) -> Doubles:
    """Return the means of the squares of `part` in which most pixels are known."""
    known = np.isfinite(part)
    if not known.any():
        return np.empty(0)
    if known.all():
        return np.asarray(ndimage.uniform_filter(part, _SIDE, axes=(-2, -1))[..., ::3, ::3].ravel())
    sums, shares = (_levels(each) for each in (np.where(known, part, 0), known * 1.0))
    return np.asarray(sums[shares > 0.4] / shares[shares > 0.4])
