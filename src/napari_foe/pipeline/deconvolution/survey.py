"""What a few windows of a blurred image tell: where its detail is, and how dark it can be."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Doubles
from napari_foe._utils.parallel import check_cancelled
from napari_foe.image import Image, Window
from napari_foe.physics.noise.model import Noise

#: The longest sides of a window of planes, and of one along one linked axis or more.
_SIDES = {0: (320, 320), 1: (40, 128, 128), 2: (8, 12, 80, 80)}
_MOST_CANDIDATES = 64
#: Windows are ranked by their contrast, and these are taken, as shares of the way down.
_RANKS = 0.0, 0.1, 0.35, 1.0
#: An image with less noise than this share of its range is taken to have that much.
_LEAST_NOISE = 1e-3
#: Levels are means over squares of this side.
_SIDE = 9


def windows_of(image: Image, region: Window, linked: tuple[int, ...]) -> list[Window]:
    """Return windows of the planes of `region`, which lies in one channel, from the liveliest down.

    They do not depend on the region's place along the axes that are solved together.
    """
    solved = (*linked, *image.plane)
    longest = _SIDES.get(len(linked), (3,) * len(linked) + (48, 48))
    spans = [
        [slice(at, at + 1) for at in range(span.start, span.stop)]
        if axis in image.stack_axes
        else [span]
        for axis, span in enumerate(region)
    ]
    for axis, most in zip(solved, longest, strict=True):
        edges = (
            np.linspace(0, image.shape[axis], -(-image.shape[axis] // most) + 1)
            .astype(int)
            .tolist()
        )
        spans[axis] = list(map(slice, edges, edges[1:]))
    counts = [len(along) for along in spans]
    if math.prod(counts) <= _MOST_CANDIDATES:
        windows = list(product(*spans))
    else:
        numbers = np.random.default_rng(0).choice(
            math.prod(counts), _MOST_CANDIDATES, replace=False
        )
        places = zip(*np.unravel_index(np.sort(numbers), counts), strict=True)
        windows = [tuple(map(list.__getitem__, spans, place)) for place in places]
    if len(windows) == 1:
        return windows
    contrasts = np.array([_contrast(image.read(window, linked)) for window in windows])
    ranked = [n for n in np.argsort(-contrasts, kind="stable") if contrasts[n] > 0] or [0]
    chosen = dict.fromkeys(ranked[math.ceil(rank * (len(ranked) - 1))] for rank in _RANKS)
    return [windows[number] for number in chosen]


def _contrast(pixels: Doubles) -> float:
    check_cancelled()
    known = pixels[..., ::2, ::2, :] / pixels.size
    known = known[np.isfinite(known)]
    return float(np.abs(known - known.mean()).sum()) if known.size else 0.0


def with_least_noise(noise: Noise, parts: Sequence[Doubles], whole_counts: bool) -> Noise:
    """Return `noise`, or a little more if there is next to none: no PSF is exact enough for that."""
    values = np.concatenate([part[np.isfinite(part)] for part in parts])
    if not values.size:
        return noise
    low, middle, high = np.quantile(values[:: values.size // 50_000 + 1], (0.001, 0.5, 0.999))
    if high == low:
        low, high = values.min(), values.max()
    least = max(_LEAST_NOISE * (high - low), 12**-0.5 * (whole_counts and high > low))
    if noise.sigma and np.sqrt(noise.variance(high)) >= least:
        return noise
    return Noise(float(least), level=float(middle))


def floor_of(parts: Sequence[Doubles], noise: Noise) -> float:
    """Return the intensity below which the sharp image is not expected to go; -inf if there is none.

    That is the level of the background, if the image is light on an even one. Otherwise it is the
    offset that photon noise shows, or 0 for an image that is not negative.
    """
    levels = np.concatenate([_levels(part) for part in parts])
    if not levels.size:
        return -math.inf
    least, dark, dim, bright = np.quantile(levels, (0.001, 0.01, 0.15, 0.999))
    error = math.sqrt(noise.variance(dark) + noise.gain**2) / _SIDE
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
