"""Periodic patterns in a residual, such as the stripes of structured illumination.

They can be clear over many periods, and in no part that a guide sees. This is a Wiener-like filter of
the short-time Fourier transform: it is continuous in the data, and fits no shape.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from napari_foe._utils.hints import Singles

#: The mean power of 3×3 frequencies, in units of the noise's, from which they begin to count and count
#: whole. Noise passes the first in about one frequency of a hundred million.
_CLEAR = 5.5, 7.5


def lost_waves(residual: Singles, sigma: Singles | float, hop: int = 32) -> Singles | float:
    """Return the frequencies of a plane's `residual` that are clear of noise of this `sigma`.

    They are sought in windows of two `hop`s. A pattern varies in strength and direction over a window,
    so the frequencies next to each count too.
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
    weights = np.interp(powers[clear], _CLEAR, (0, 1)).astype(np.float32)
    weights = ndimage.maximum_filter(weights, 3, mode=modes, axes=(1, 2))
    found = np.zeros_like(padded)
    for n, part in zip(clear, fft.irfft2(weights * waves[clear]) * (taper * hop), strict=True):
        found[rows[n] * hop :, columns[n] * hop :][: 2 * hop, : 2 * hop] += part
    return sigma * found[hop:, hop:][: len(residual), : residual.shape[1]]
