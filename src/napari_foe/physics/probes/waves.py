"""Regular patterns, such as the stripes of structured illumination, that a solution has lost."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from napari_foe._utils.hints import Singles

#: The power of a frequency, in units of the noise's, from which it begins to count and counts whole.
#: Noise passes the first in one frequency of 200 million.
_CLEAR = 19.0, 27.0
#: Patterns are sought in windows of twice this side, which overlap by half.
_HOP = 32
_TAPER = np.outer(*[np.sin(np.pi * (np.arange(2 * _HOP, dtype=np.float32) + 0.5) / (2 * _HOP))] * 2)


def lost_waves(residual: Singles, sigma: Singles) -> Singles | float:
    """Return the frequencies of a plane's `residual` that are clear of noise of this `sigma`.

    A pattern varies in strength over the picture, so the frequencies next to each count too.
    """
    padded = np.pad(residual / sigma, [(_HOP, _HOP + -side % _HOP) for side in residual.shape])
    windows = sliding_window_view(padded, _TAPER.shape)[::_HOP, ::_HOP]
    waves = fft.rfft2(windows * _TAPER, overwrite_x=True)
    powers, least = np.abs(waves), _HOP * np.sqrt(_CLEAR[0])
    if not len(places := np.argwhere(powers.max(axis=(2, 3)) > least)):
        return 0.0
    found = np.zeros_like(padded)
    for row, column in places:
        weights = np.interp((powers[row, column] / _HOP) ** 2, _CLEAR, (0, 1))
        weights = ndimage.maximum_filter(weights, 3, mode=("wrap", "nearest"))
        window = found[row * _HOP :, column * _HOP :][: 2 * _HOP, : 2 * _HOP]
        window += _TAPER * fft.irfft2(weights * waves[row, column])
    return sigma * found[_HOP:, _HOP:][: len(residual), : residual.shape[1]]
