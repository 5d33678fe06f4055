"""Detecting a scanner's comb and ripple, which would otherwise pass for noise."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from napari_foe._utils.hints import Doubles
from napari_foe.image.sampling import Cutout

_MAX_SHIFT, _CROP_SIDE = 8, 160
#: A comb must explain this fraction of the differences between lines, with these t statistics over
#: the rows and the frequencies. The second lies above those of simulated gratings.
_MIN_COMB_GAIN, _COMB_T_THRESHOLDS = 0.05, (3.5, 1.8)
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

    The shift is the peak of their cross-correlation. Undoing it must bring the odd rows closer to
    their neighbours, by t-tests over the rows, at two scales, and over the frequencies. So neither
    a lone spot nor a grating passes for a comb.
    """
    parts = [_normalised_crop(each.pixels[each.top % 2 :]) for each in cutouts]
    if not (parts := [each for each in parts if min(each.shape) >= 4 * _MAX_SHIFT]):
        return 0
    lines = [fft.rfft(each * np.hanning(each.shape[1]) ** 0.5, _CROP_SIDE) for each in parts]
    # The mean of the rows above and below is not shifted by a structure that merely slants.
    odd = np.concatenate([each[1:-1:2] for each in lines])
    even = np.concatenate([each[:-2:2] + each[2::2] for each in lines]) / 2
    angles, cross = 2 * np.pi * fft.rfftfreq(_CROP_SIDE), 2 * odd * even.conj()
    fine, coarse = (np.exp(-((width * angles) ** 2)) for width in (0.7, 2.5))
    changes = np.expm1(1j * np.outer(np.arange(-_MAX_SHIFT, _MAX_SHIFT + 1), angles))
    best = int((changes @ (fine * cross.sum(axis=0))).real.argmax())
    gains = (cross * changes[best]).real
    # The peak itself must be significant too: sharpening leaves a trough at no shift.
    by_row = gains @ fine, gains @ coarse, (gains + cross.real) @ fine
    padding = (_CROP_SIDE / parts[0].shape[1]) ** 0.5  # it makes the frequencies dependent
    tests = [(each, _COMB_T_THRESHOLDS[0]) for each in by_row]
    tests.append((gains.sum(axis=0) * fine, _COMB_T_THRESHOLDS[1] * padding))
    significant = all(each.sum() > least * np.linalg.norm(each) for each, least in tests)
    matters = np.sum(gains @ fine) > _MIN_COMB_GAIN * np.sum(np.abs(odd - even) ** 2 @ fine)
    return best - _MAX_SHIFT if significant and matters else 0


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
