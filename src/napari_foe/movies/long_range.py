"""Recovering gratings and broad events, which are significant only beyond the guide's range.

This is the one step after the solver. It adds back a part of the residual, by soft thresholds on
two fixed transforms. So it is continuous in the data, and fits no shape.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from napari_foe._utils.hints import Singles, Values
from napari_foe._utils.parallel import spread
from napari_foe.image.smoothing import enlarged, expanded, halved, precision
from napari_foe.solving.observation import Observation

#: Steady patterns are sought by STFTs with these hops, for curved patterns and for straight ones.
_HOPS = 8, 16
#: The factor on their threshold: one mean plane makes fewer tests than many planes.
_STEADY_FACTOR = 0.88
#: An event is a change that lasts so many planes, against the mean of the planes within the reach.
_DURATIONS, _BASELINE = (1, 3), 10
#: Each pair below is the ends of a ramp from 0 to 1. This one is on an event's z-score, and falls
#: by the factor at each coarser level, where there are fewer tests.
_EVENT_RAMP, _LEVEL_FACTOR = (5.0, 6.5), 0.92
#: On the part of it that is in the residual: as a z-score, and as a fraction of the event.
_LOSS_RAMP, _FRACTION_RAMP = (0.7, 1.7), (0.08, 0.2)
#: On the largest step between planes, over the change. The guide keeps what changes gradually.
_STEP_RAMP = 0.8, 1.1
#: On the change over the greatest one nearby, of which a small one is only a side lobe.
_SIDE_LOBE_RAMP = 0.25, 0.5
#: On the mean power of 3×3 frequencies, over the noise's. Noise exceeds the first in about one
#: frequency of a hundred million.
_POWER_RAMP = 5.5, 7.5


def residual_correction(observation: Observation, minimum: Values) -> Singles:
    """Return the signal in the residual of a `minimum`, for a stack or several along axis 0."""
    values, weights, _ = observation
    inv_sigma = np.broadcast_to(np.sqrt(weights, dtype=np.float32), values.shape)
    residual = np.subtract(values, minimum, dtype=np.float32)
    planes = (each.reshape(-1, *values.shape[-2:]) for each in (residual, inv_sigma))
    found = _gratings(*planes).reshape(values.shape)
    return found + _events(values, residual - found, inv_sigma * inv_sigma)


def _events(values: Values, residual: Singles, weights: Singles) -> Singles:
    """Return the `residual`'s local means, where both it and the `values` change significantly.

    This is the multiresolution support of Starck, Murtagh and Bijaoui (1995), on a Gaussian pyramid
    from a width of 4 pixels to the whole plane.
    """
    shape, depth = values.shape, max(max(values.shape[-2:]) - 1, 2).bit_length()
    totals, *sums = (
        halved(np.asarray(each, np.float32).reshape(-1, *shape[-2:]), depth)
        for each in (weights, weights * (values - values.mean()), weights * residual)
    )
    lags = np.abs(np.subtract.outer(*[np.arange(shape[0])] * 2))
    baseline, *windows = (
        (each / each.sum(axis=1, keepdims=True)).astype(np.float32)
        for each in (lags <= _BASELINE, *(lags <= duration // 2 for duration in _DURATIONS))
    )

    def mean(kind: int, level: int) -> Singles:
        return np.asarray(sums[kind][level] / np.maximum(totals[level], 1e-6))

    found = np.zeros_like(totals[depth])
    for level in range(depth, 1, -1):
        rows, columns = (precision(level + 1, side) ** 2 for side in shape[-2:])
        variance = 1 / np.maximum(totals[level] * np.outer(rows, columns), 1e-6)
        variance, data, residual_mean = (
            each.reshape(shape[0], -1) for each in (variance, mean(0, level), mean(1, level))
        )
        support = np.zeros_like(data)
        peaks = ndimage.maximum_filter1d(np.abs(data - baseline @ data), 2 * _BASELINE + 1, axis=0)
        steps = np.abs(np.diff(data, axis=0, prepend=data[:1]))
        for duration, window in zip(_DURATIONS, windows, strict=True):
            contrast = window - baseline
            sigma = np.sqrt(contrast**2 @ variance + 1e-12)
            z_score = np.abs(change := contrast @ data) / sigma
            loss = np.sign(change) * (contrast @ residual_mean) / sigma
            own = _ramp(z_score / _LEVEL_FACTOR ** (level - 2), *_EVENT_RAMP)
            own *= _ramp(np.abs(change) / (peaks + 1e-6), *_SIDE_LOBE_RAMP)
            step = ndimage.maximum_filter1d(steps, duration + 2, axis=0)
            own *= _ramp(step / (np.abs(change) + 1e-6), *_STEP_RAMP)
            own *= _ramp(loss, *_LOSS_RAMP) * _ramp(loss / (z_score + 1e-6), *_FRACTION_RAMP)
            support = np.maximum(support, ndimage.maximum_filter1d(own, duration, axis=0))
        support = ndimage.maximum_filter(support.reshape(totals[level].shape), 3, axes=(1, 2))
        # An event's edge is finer than the scale at which it is most significant.
        found, support = (expanded(each, totals[level - 1]) for each in (found, support))
        found += support * (mean(1, level - 1) - found)
    return enlarged([totals[0], found]).reshape(shape)


def _ramp(values: Singles, low: float, high: float) -> Singles:
    return np.clip((values - low) / (high - low), 0, 1)


def _gratings(residual: Singles, inv_sigma: Singles) -> Singles:
    """Return the periodic patterns of a `residual`: the steady ones, then each plane's own."""
    residual = residual * inv_sigma
    weights = np.maximum(np.einsum("tij,tij->ij", inv_sigma, inv_sigma), 1e-3)
    mean = np.einsum("tij,tij->ij", residual, inv_sigma) / weights
    steady = np.zeros_like(weights)
    for hop in _HOPS:
        steady += stft_shrinkage(mean - steady, _STEADY_FACTOR * weights**-0.5, hop)

    def of_plane(t: int) -> Singles:
        own = stft_shrinkage(residual[t] - inv_sigma[t] * steady, 1.0)
        return np.asarray(
            steady + own / np.maximum(inv_sigma[t], np.sqrt(weights / len(inv_sigma)))
        )

    return np.array(spread(of_plane, range(len(inv_sigma))))


def stft_shrinkage(residual: Singles, sigma: Singles | float, hop: int = 32) -> Singles | float:
    """Return the frequencies of a plane's `residual` that exceed noise of this `sigma`.

    This is a Wiener-like filter of the short-time Fourier transform, with windows two `hop`s wide.
    A pattern varies in strength and direction over a window, so neighbouring frequencies count too.
    """
    taper = np.outer(
        *[np.sin(np.pi * (np.arange(2 * hop, dtype=np.float32) + 0.5) / (2 * hop))] * 2
    )
    padded = np.pad(residual / sigma, [(hop, hop + -side % hop) for side in residual.shape])
    windows = sliding_window_view(padded, taper.shape)[::hop, ::hop]
    spectra = fft.rfft2(windows * (taper / hop), overwrite_x=True)
    # A mean of nine cannot pass the threshold unless one of them is well above it.
    rows, columns = np.nonzero(np.abs(spectra).max(axis=(2, 3)) ** 2 > 2 * _POWER_RAMP[0])
    spectra, modes = spectra[rows, columns], ("wrap", "nearest")
    powers = ndimage.uniform_filter(np.abs(spectra) ** 2, 3, mode=modes, axes=(1, 2))
    # Offsets of whole rows or columns raise a line of frequencies, and a pattern only a few on it.
    lines = np.median(powers, axis=1, keepdims=True), np.median(powers, axis=2, keepdims=True)
    powers /= np.maximum(np.maximum(*lines) / 1.5, 1)
    if not len(hits := np.flatnonzero(powers.max(axis=(1, 2), initial=0) > _POWER_RAMP[0])):
        return 0.0
    weights = _ramp(powers[hits], *_POWER_RAMP)
    weights = ndimage.maximum_filter(weights, 3, mode=modes, axes=(1, 2))
    found = np.zeros_like(padded)
    for n, part in zip(hits, fft.irfft2(weights * spectra[hits]) * (taper * hop), strict=True):
        found[rows[n] * hop :, columns[n] * hop :][: 2 * hop, : 2 * hop] += part
    return np.asarray(sigma * found[hop:, hop:][: len(residual), : residual.shape[1]], np.float32)
