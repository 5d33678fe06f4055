"""The standardised residual. The noise that a run claims counts only as far as the data allow.

The finest Haar band of the raw data holds all of the noise there, and that of the residual holds no
more. So the two bound the noise's variance, whatever was claimed.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from napari_foe._utils.hints import Doubles, Flags, Singles
from napari_foe.image.smoothing import enlarged, halved

#: Single pixels are winsorised at this many σ, so that no outlier decides a wider window.
CLIP = 4.0
#: The frequencies of a claimed spectrum along each axis, in units of the highest.
FREQUENCIES = (np.arange(32) + 0.5) / 32
#: Chance raises the local power of the finest band by this factor, so only more of it counts.
_POWER_MARGIN = 1.3
#: Beyond this factor, that power is sharp structure that was lost, and no longer noise.
_MAX_EXCESS = 16
#: A spectrum is flat if its parts agree within the first factor. It is smooth if it falls by the
#: second from the low frequencies to the middle ones, as under a Gaussian blur of one pixel.
_FLAT_RATIO, _SMOOTH_RATIO = 1.5, 3.5
_TILE, _TILES, _SAMPLE, _MIN_SAMPLES = 32, 64, 1 << 16, 100


class Pair(NamedTuple):
    """One colour of some planes and of their result: (planes, rows, columns), in the same units."""

    raw: Singles
    #: The prediction of `raw` without noise: the result, or the result blurred by the PSF.
    explained: Singles
    #: Where the two can be compared. They are equal elsewhere.
    known: Flags
    #: The variance that the run claims for each pixel. It broadcasts to their shape.
    variance: Singles
    #: The power spectrum that it claims, on the grid of `FREQUENCIES` and with a mean of 1.
    spectrum: Doubles | None = None
    #: The quantisation variance of the raw data.
    rounding: float = 0.0


class Residual(NamedTuple):
    """The raw data less the result, in units of the noise."""

    values: Singles
    #: The noise's σ in the units of the pair, which broadcasts to their shape.
    sigma: Singles
    #: Its spectrum, or None if it is white.
    spectrum: Doubles | None
    #: The variance that the finest band supports, over the claimed one.
    level: float
    #: The 90th percentile of the factor by which `sigma` was raised beyond that.
    leeway: float
    #: The bias of a mean, in σ, that winsorising the outliers can cause.
    offset: float


def standardised(pair: Pair) -> Residual:
    """Return the residual of a `pair`, in units of the noise that the data support."""
    sigma, spectrum = np.sqrt(pair.variance), pair.spectrum
    values = (pair.raw - pair.explained) / sigma
    if spectrum is not None and _has_white_noise(
        values, pair.rounding / float(pair.variance.mean())
    ):
        spectrum = None
    if spectrum is None:
        (level, by_light), fine = _supported_levels(pair, values, sigma), 1.0
    else:  # the finest band of a filtered noise is too weak, and too little known, to bound it
        level, by_light, gain = (
            max(_winsorised(sample_of(values)), 1),
            1.0,
            np.sin(np.pi / 2 * FREQUENCIES) ** 2,
        )
        measured = float(np.mean(finest_band(values[len(values) // 2, None]) ** 2)) / level
        fine = max(float(gain @ spectrum @ gain / gain.sum() ** 2), measured)
    excess = by_light * _local_excess(values / np.sqrt(level * by_light, dtype=np.float32), fine)
    scale = np.sqrt(level * np.minimum(excess, _MAX_EXCESS), dtype=np.float32)
    values = np.clip(values / scale, -1e3, 1e3)
    leeway = float(np.quantile(sample_of(scale, 1024), 0.9)) / level**0.5
    sizes = np.abs(sample_of(values))
    return Residual(
        values,
        sigma * scale,
        spectrum,
        level,
        leeway,
        min(float(np.mean(sizes * (sizes > CLIP))), 0.3),
    )


def sample_of(values: np.ndarray, count: int = _SAMPLE) -> np.ndarray:
    """Return about `count` of the `values`, at a stride that is coprime with their number."""
    step = max(values.size // count, 1)
    while np.gcd(step, values.size) > 1:
        step += 1
    return values.reshape(-1)[::step]


def finest_band(planes: Singles) -> Singles:
    """Return the diagonal Haar details. White noise keeps its variance in them."""
    rows, columns = (side // 2 * 2 for side in planes.shape[1:])
    steps = planes[:, :rows:2] - planes[:, 1:rows:2]
    return np.asarray((steps[..., :columns:2] - steps[..., 1:columns:2]) * np.float32(0.5))


def _supported_levels(pair: Pair, values: Singles, sigma: Singles) -> tuple[float, Singles | float]:
    """Return the factor on the claimed variance nearest to 1 that the finest bands allow.

    Return also one for each pixel, if the noise grows with the intensity by more than is claimed.
    """
    rows = np.arange(0, values.shape[1] - 1, 2 * max(values.size // (4 * _SAMPLE), 1))
    some, corners = np.s_[:, np.add.outer(rows, (0, 1)).ravel()], np.s_[:, rows, 1::2]
    removed = finest_band(np.where(pair.known[some], values[some], np.float32("nan")))
    seen = finest_band(pair.raw[some]) / np.broadcast_to(sigma, values.shape)[corners]
    removed, seen, light = (a[~np.isnan(removed)] for a in (removed, seen, pair.explained[corners]))
    if len(removed) < _MIN_SAMPLES:
        return 1.0, 1.0
    # Hot pixels and lost edges are not noise, so the lower bound is robust. Single photons are.
    lower_bound = min(_winsorised(removed), 8 * float(np.median(sample_of(removed, 4096) ** 2)))
    level = max(min(1, float(np.mean(seen**2))), lower_bound, 1e-4)
    ends = [len(light) >> n for n in range(0, 12, 2) if len(light) >> n >= _MIN_SAMPLES // 2]
    ranked = np.argpartition(-light, ends[1:] or 0)
    bins = [ranked[first:last] for last, first in zip(ends, [*ends[1:], 0], strict=True)]
    excess = np.maximum([_winsorised(removed[each]) / level for each in bins], 1)
    # Where the result varies by less than the noise, its brightest parts are only noise peaks.
    if excess.max() < _POWER_MARGIN**2 or light.var() < level * pair.variance.mean():
        return level, 1.0
    return level, np.interp(pair.explained, [light[a].mean() for a in bins], excess).astype(
        np.float32
    )


def _winsorised(values: Singles) -> float:
    """Return the variance of `values` about 0, iteratively winsorised at 3 σ."""
    squares, variance = values**2, np.inf
    for _ in range(4):
        variance = float(np.minimum(squares, 9 * variance).mean())
    return variance


def _local_excess(values: Singles, fine: float) -> Singles:
    """Return the factor on the variance wherever the finest band has more power than `fine`."""
    if min(values.shape[1:]) < 2:
        return np.ones((1, 1, 1), np.float32)
    details = np.minimum(finest_band(values) ** 2, np.float32(CLIP**2))
    details = np.pad(details, [(0, 0), *((0, side % 2) for side in values.shape[1:])], "edge")
    *finer, power = halved(details, 1)
    excess = np.maximum(power * np.float32(1 / (_POWER_MARGIN * fine)), 1)
    return enlarged([values, *finer, excess])


def _has_white_noise(values: Singles, rounding: float) -> bool:
    """Return whether the Welch spectrum is white, or smooth over a white floor above `rounding`.

    The smooth part is then the specimen. Filtered noise may have a white floor too, but its power
    reaches to the middle frequencies, which optics pass only weakly.
    """
    if min(values.shape[1:]) < _TILE:
        return bool(min(values.shape[1:]) < 2)  # a single line has no spectrum in the plane
    tiles = sliding_window_view(values, (_TILE, _TILE), (1, 2))[:, :: _TILE // 2, :: _TILE // 2]
    chosen = sample_of(np.arange(np.prod(tiles.shape[:3])), _TILES)
    taper = np.hanning(_TILE + 2)[1:-1]
    taper = np.outer(taper, taper) / np.sum(taper**2)
    power = np.mean(
        np.abs(fft.rfft2(tiles[np.unravel_index(chosen, tiles.shape[:3])] * taper)) ** 2, 0
    )
    down, across = 2 * np.abs(fft.fftfreq(_TILE))[:, None], 2 * fft.rfftfreq(_TILE)
    sectors = [
        power[(down > 0.7) & (across < 0.3)].mean(),
        power[(down < 0.3) & (across > 0.7)].mean(),
        power[(down > 0.7) & (across > 0.7)].mean(),
    ]
    radius, floor = np.hypot(down, across), min(sectors)
    coarse, middle = power[radius < 0.2].mean(), power[abs(radius - 0.4) < 0.1].mean()
    is_white = max(coarse, middle) < _FLAT_RATIO * floor
    return bool(
        max(sectors) < _FLAT_RATIO * floor > 4 * rounding
        and (is_white or coarse > _SMOOTH_RATIO * middle)
    )
