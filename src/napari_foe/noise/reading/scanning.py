"""Detecting a scanner's comb and ripple, which would otherwise pass for noise."""

from collections.abc import Sequence

import numpy as np
from scipy import fft, ndimage

from napari_foe._utils.hints import Doubles
from napari_foe.image.sampling import Cutout

_MAX_SHIFT, _CROP_SIDE = 8, 160
#: A comb must explain this fraction of the differences between lines, with this t statistic.
_MIN_COMB_GAIN, _COMB_T_THRESHOLD = 0.05, 3.5
#: A ripple's peak power over the median around it, and its fraction of the total power.
_RIPPLE_THRESHOLDS = 60.0, 0.02


def _normalised_crop(pixels: Doubles) -> Doubles:
    """Return a corner of `pixels` near unit scale, with 0 where they are missing."""
    part = pixels[:_CROP_SIDE, :_CROP_SIDE]
    if not (known := np.isfinite(part)).any():
        return np.zeros(part.shape)
    part = part / (np.abs(part[known]).max() or 1)
    return np.where(known, part - part[known].mean(), 0)


def comb_in(cutouts: Sequence[Cutout]) -> int:
    """Return by how many pixels the odd rows lie to the right of the even ones.

    Shifting them back must bring most rows closer to their neighbours, by a t-test, at a fine and
    at a coarse scale. So neither a lone spot nor a fine grating passes for a comb.
    """
    parts = [
        _normalised_crop(c.pixels[c.top % 2 :])
        for c in cutouts
        if min(c.pixels.shape) >= 4 * _MAX_SHIFT
    ]
    if not parts:
        return 0
    fine, coarse = (
        np.concatenate([_row_errors(each, width) for each in parts]) for width in (0.7, 2.5)
    )
    best = int(fine.sum(axis=0).argmin())
    gains = np.array([each[:, _MAX_SHIFT] - each[:, best] for each in (fine, coarse)])
    significant = gains.sum(axis=1) > _COMB_T_THRESHOLD * np.linalg.norm(gains, axis=1)
    matters = gains[0].sum() > _MIN_COMB_GAIN * fine[:, _MAX_SHIFT].sum()
    return best - _MAX_SHIFT if significant.all() and matters else 0


def _row_errors(pixels: Doubles, width: float) -> Doubles:
    """Return the squared difference of each odd row to its neighbours, at each shift."""
    lines, margin = ndimage.gaussian_filter1d(pixels, width, truncate=2.5), _MAX_SHIFT
    # The mean of the rows above and below is not shifted by a structure that merely slants.
    odd, even = lines[1:-1:2], (lines[:-2:2] + lines[2::2])[:, None, margin:-margin] / 2
    residuals = np.lib.stride_tricks.sliding_window_view(odd, even.shape[-1], axis=1) - even
    return np.asarray(np.einsum("isj,isj->is", residuals, residuals))


def ripple_in(pairs: Sequence[tuple[Doubles, Doubles]]) -> tuple[float, ...]:
    """Return the frequency (y, x), in cycles a pixel, of a sinusoid by which `pairs` differ."""
    changes = [_normalised_crop(first / 2 - second / 2) for first, second in pairs]
    changes = [each for each in changes if each.shape == changes[0].shape]
    if not changes or min(shape := changes[0].shape) < 32:
        return ()
    window = np.outer(*map(np.hanning, shape))
    power = np.mean([np.abs(fft.fft2(each * window)) ** 2 for each in changes], axis=0)
    grid = np.ix_(*map(fft.fftfreq, shape))
    # A specimen that moves or bleaches has its changes at low frequencies.
    peak = np.unravel_index((power * (np.hypot(*grid) > 4 / min(shape))).argmax(), shape)
    around = np.roll(power, np.subtract(6, peak), (0, 1))[:13, :13]
    core = around[5:8, 5:8]
    if (
        not core[1, 1] > _RIPPLE_THRESHOLDS[0] * np.median(around)
        or 2 * core.sum() < _RIPPLE_THRESHOLDS[1] * power.sum()
    ):
        return ()
    steps = np.array([core.sum(axis=1), core.sum(axis=0)]) @ [-1, 0, 1] / core.sum()
    return tuple(
        round(float(fft.fftfreq(n)[at] + step / n), 5)
        for n, at, step in zip(shape, peak, steps, strict=True)
    )
