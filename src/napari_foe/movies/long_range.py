"""What is clear in a stack only over a longer range than its guide sees: gratings and broad events.

This is the one step after the solver. It gives back a part of the residual, by soft thresholds on two
fixed transforms. So it is continuous in the data, and fits no shape.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from napari_foe._utils.hints import Singles, Values
from napari_foe._utils.parallel import spread
from napari_foe.image.smoothing import enlarged, expanded, halved, precision
from napari_foe.solving.observation import Observation

#: Steady patterns are sought in windows of twice these sides, for curved ones and straight.
_HOPS = 8, 16
#: The factor on their threshold. It is lower, since one mean has fewer chance peaks than many planes.
_STEADY = 0.88
#: An event is a change in so many planes, against the mean of the planes within a reach of it.
_DURATIONS, _REACH = (1, 3), 10
#: An event becomes clear between these sizes, in its own σ. They fall by a factor at each coarser level,
#: where the chance peaks of noise are fewer and fainter.
_EVENT, _EASE = (5.0, 6.5), 0.92
#: Its loss comes to count between these sizes in the same σ, and between these shares of its light.
_LOSS, _SHARE = (0.7, 1.7), (0.08, 0.2)
#: The guide keeps what changes gradually. An event makes these shares of its change in one step.
_SUDDEN = 0.8, 1.1
#: Up to these shares of the greatest change nearby, a change is only a side lobe of that one.
_SIDE_LOBE = 0.25, 0.5
#: The mean power of 3×3 frequencies, in units of the noise's, from which they begin to count and count
#: whole. Noise passes the first in about one frequency of a hundred million.
_CLEAR = 5.5, 7.5


def lost_part(observation: Observation, minimum: Values) -> Singles:
    """Return what the `minimum` of an energy has lost of a stack, or of several along its first axis."""
    values, weights, _ = observation
    trust = np.broadcast_to(np.sqrt(weights, dtype=np.float32), values.shape)
    residual = np.subtract(values, minimum, dtype=np.float32)
    planes = (each.reshape(-1, *values.shape[-2:]) for each in (residual, trust))
    found = _gratings(*planes).reshape(values.shape)
    return found + _events(values, residual - found, trust * trust)


def _events(values: Values, residual: Singles, weights: Singles) -> Singles:
    """Return the `residual`'s local means, where the `values` change clearly and it shares in that.

    This is the multiresolution support of Starck, Murtagh and Bijaoui (1995), on a Gaussian pyramid
    from a width of 4 pixels to the whole plane.
    """
    shape, depth = values.shape, max(max(values.shape[-2:]) - 1, 2).bit_length()
    trusts, *sums = (
        halved(np.asarray(each, np.float32).reshape(-1, *shape[-2:]), depth)
        for each in (weights, weights * (values - values.mean()), weights * residual)
    )
    apart = np.abs(np.subtract.outer(*[np.arange(shape[0])] * 2))
    around, *windows = (
        (each / each.sum(axis=1, keepdims=True)).astype(np.float32)
        for each in (apart <= _REACH, *(apart <= duration // 2 for duration in _DURATIONS))
    )

    def mean(kind: int, level: int) -> Singles:
        return np.asarray(sums[kind][level] / np.maximum(trusts[level], 1e-6))

    found = np.zeros_like(trusts[depth])
    for level in range(depth, 1, -1):
        rows, columns = (precision(level + 1, side) ** 2 for side in shape[-2:])
        variance = 1 / np.maximum(trusts[level] * np.outer(rows, columns), 1e-6)
        variance, data, left = (
            each.reshape(shape[0], -1) for each in (variance, mean(0, level), mean(1, level))
        )
        support = np.zeros_like(data)
        peaks = ndimage.maximum_filter1d(np.abs(data - around @ data), 2 * _REACH + 1, axis=0)
        steps = np.abs(np.diff(data, axis=0, prepend=data[:1]))
        for duration, window in zip(_DURATIONS, windows, strict=True):
            contrast = window - around
            sigma = np.sqrt(contrast**2 @ variance + 1e-12)
            size = np.abs(change := contrast @ data) / sigma
            loss = np.sign(change) * (contrast @ left) / sigma
            own = _ramp(size / _EASE ** (level - 2), *_EVENT)
            own *= _ramp(np.abs(change) / (peaks + 1e-6), *_SIDE_LOBE)
            step = ndimage.maximum_filter1d(steps, duration + 2, axis=0)
            own *= _ramp(step / (np.abs(change) + 1e-6), *_SUDDEN)
            own *= _ramp(loss, *_LOSS) * _ramp(loss / (size + 1e-6), *_SHARE)
            support = np.maximum(support, ndimage.maximum_filter1d(own, duration, axis=0))
        support = ndimage.maximum_filter(support.reshape(trusts[level].shape), 3, axes=(1, 2))
        # An event's edge is finer than the width at which it is clearest.
        found, support = (expanded(each, trusts[level - 1]) for each in (found, support))
        found += support * (mean(1, level - 1) - found)
    return enlarged([trusts[0], found]).reshape(shape)


def _ramp(values: Singles, low: float, high: float) -> Singles:
    return np.clip((values - low) / (high - low), 0, 1)


def _gratings(residual: Singles, trust: Singles) -> Singles:
    """Return the periodic patterns of a `residual`: the steady ones, then each plane's own."""
    residual = residual * trust
    weights = np.maximum(np.einsum("tij,tij->ij", trust, trust), 1e-3)
    mean, steady = np.einsum("tij,tij->ij", residual, trust) / weights, np.zeros_like(weights)
    for hop in _HOPS:
        steady += lost_waves(mean - steady, _STEADY * weights**-0.5, hop)

    def of_plane(t: int) -> Singles:
        own = lost_waves(residual[t] - trust[t] * steady, 1.0)
        return np.asarray(steady + own / np.maximum(trust[t], np.sqrt(weights / len(trust))))

    return np.array(spread(of_plane, range(len(trust))))


def lost_waves(residual: Singles, sigma: Singles | float, hop: int = 32) -> Singles | float:
    """Return the frequencies of a plane's `residual` that are clear of noise of this `sigma`.

    This is a Wiener-like filter of the short-time Fourier transform. Its windows are two `hop`s wide.
    A pattern varies in strength and direction over a window, so neighbouring frequencies count too.
    """
    taper = np.outer(
        *[np.sin(np.pi * (np.arange(2 * hop, dtype=np.float32) + 0.5) / (2 * hop))] * 2
    )
    padded = np.pad(residual / sigma, [(hop, hop + -side % hop) for side in residual.shape])
    windows = sliding_window_view(padded, taper.shape)[::hop, ::hop]
    waves = fft.rfft2(windows * (taper / hop), overwrite_x=True)
    # A mean of nine cannot pass the threshold unless one of them is well above it.
    rows, columns = np.nonzero(np.abs(waves).max(axis=(2, 3)) ** 2 > 2 * _CLEAR[0])
    waves, modes = waves[rows, columns], ("wrap", "nearest")
    powers = ndimage.uniform_filter(np.abs(waves) ** 2, 3, mode=modes, axes=(1, 2))
    # Offsets of whole rows or columns raise a line of frequencies, and a pattern only a few on it.
    lines = np.median(powers, axis=1, keepdims=True), np.median(powers, axis=2, keepdims=True)
    powers /= np.maximum(np.maximum(*lines) / 1.5, 1)
    if not len(clear := np.flatnonzero(powers.max(axis=(1, 2), initial=0) > _CLEAR[0])):
        return 0.0
    weights = _ramp(powers[clear], *_CLEAR)
    weights = ndimage.maximum_filter(weights, 3, mode=modes, axes=(1, 2))
    found = np.zeros_like(padded)
    for n, part in zip(clear, fft.irfft2(weights * waves[clear]) * (taper * hop), strict=True):
        found[rows[n] * hop :, columns[n] * hop :][: 2 * hop, : 2 * hop] += part
    return np.asarray(sigma * found[hop:, hop:][: len(residual), : residual.shape[1]], np.float32)
