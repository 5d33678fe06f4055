"""Finding a scanner's comb and ripple, which would otherwise pass for noise."""

from collections.abc import Sequence

import numpy as np
from scipy import fft, ndimage

from napari_foe._utils.hints import Doubles
from napari_foe.image.sampling import Cutout

_WIDEST_COMB, _SIDE = 8, 160
#: A comb must explain this share of the differences between lines, by so many standard errors.
_LEAST_COMB, _CLEAR_COMB = 0.05, 3.5
#: A ripple has so many times the power of the frequencies around it, and this share of all.
_LEAST_RIPPLE = 60.0, 0.02


def _part(pixels: Doubles) -> Doubles:
    """Return a corner of `pixels` near unit scale, with 0 where they are missing."""
    part = pixels[:_SIDE, :_SIDE]
    if not (known := np.isfinite(part)).any():
        return np.zeros(part.shape)
    part = part / (np.abs(part[known]).max() or 1)
    return np.where(known, part - part[known].mean(), 0)


def comb_in(cutouts: Sequence[Cutout]) -> int:
    """Return by how many pixels the odd rows lie to the right of the even ones.

    Shifting them back must bring most rows closer to their neighbours, by a t-test, both in their fine
    detail and in their coarse. So neither a lone spot nor a fine grating passes for a comb.
    """
    parts = [
        _part(c.pixels[c.top % 2 :]) for c in cutouts if min(c.pixels.shape) >= 4 * _WIDEST_COMB
    ]
    if not parts:
        return 0
    fine, coarse = (
        np.concatenate([_misfits(each, width) for each in parts]) for width in (0.7, 2.5)
    )
    best = int(fine.sum(axis=0).argmin())
    gains = np.array([each[:, _WIDEST_COMB] - each[:, best] for each in (fine, coarse)])
    clear = gains.sum(axis=1) > _CLEAR_COMB * np.linalg.norm(gains, axis=1)
    matters = gains[0].sum() > _LEAST_COMB * fine[:, _WIDEST_COMB].sum()
    return best - _WIDEST_COMB if clear.all() and matters else 0


def _misfits(pixels: Doubles, width: float) -> Doubles:
    """Return the squared difference of each odd row to its neighbours, at each shift."""
    lines, far = ndimage.gaussian_filter1d(pixels, width, truncate=2.5), _WIDEST_COMB
    # The mean of the rows above and below is not shifted by anything that merely slants.
    odd, even = lines[1:-1:2], (lines[:-2:2] + lines[2::2])[:, None, far:-far] / 2
    misses = np.lib.stride_tricks.sliding_window_view(odd, even.shape[-1], axis=1) - even
    return np.asarray(np.einsum("isj,isj->is", misses, misses))


def ripple_in(pairs: Sequence[tuple[Doubles, Doubles]]) -> tuple[float, ...]:
    """Return the cycles a pixel, down and across, of a wave by which `pairs` of planes differ."""
    changes = [_part(first / 2 - second / 2) for first, second in pairs]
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
        not core[1, 1] > _LEAST_RIPPLE[0] * np.median(around)
        or 2 * core.sum() < _LEAST_RIPPLE[1] * power.sum()
    ):
        return ()
    steps = np.array([core.sum(axis=1), core.sum(axis=0)]) @ [-1, 0, 1] / core.sum()
    return tuple(
        round(float(fft.fftfreq(n)[at] + step / n), 5)
        for n, at, step in zip(shape, peak, steps, strict=True)
    )
