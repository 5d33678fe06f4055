"""Fitting the noise's spectrum to the calmest blocks, and telling it from texture.

Even calm blocks hold some of the picture, whose power keeps rising towards low frequencies. So the
fit is the sum of a `Spectrum` and such a power law. Blocks of two sizes form a small pyramid: the
large ones see noise that is coarser than a small one.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import optimize

from napari_foe.noise.finding.blocks import ORDERS, RADIUS, SIDE, Blocks, basis
from napari_foe.noise.maps import Floats
from napari_foe.noise.spectrum import FREQUENCIES, Shape, Spectrum, low_pass

#: The picture's power falls with this power of the frequency.
_PICTURE_SLOPE = 3.0
#: The relative error of a coefficient's mean power that no number of blocks removes.
_MODEL_ERROR = 0.06
#: One half of the coefficients chooses the blocks in which the other half is measured.
_HALF = np.random.default_rng(0).permutation(len(RADIUS)) % 2 == 0
FEWEST = 30
#: A fit with a larger misfit has missed something, and not only by chance.
_POOR_FIT = 4.0


class Calm(NamedTuple):
    """The mean spectrum of the calmest blocks of one size."""

    side: int
    power: Floats
    error: float  #: of the logarithm of each power
    blocks: Blocks


class Fit(NamedTuple):
    """A spectrum, or None for white noise, with the variance of a pixel in the calm blocks."""

    spectrum: Spectrum | None
    variance: float
    misfit: float
    #: The logarithm of each coefficient's power over the fitted one, of noise and picture together.
    misses: Floats


@cache
def _response(side: int) -> Floats:
    """Return how much each frequency adds to each coefficient of a block, along one axis."""
    waves = np.exp(1j * np.pi * np.outer(np.arange(side), FREQUENCIES))
    return np.asarray(np.abs(basis(side) @ waves) ** 2 / len(FREQUENCIES))


def _seen(power: Floats, side: int) -> Floats:
    return np.asarray(_response(side) @ power @ _response(side).T).ravel()


def in_blocks(shape: Shape | None, side: int = SIDE) -> Floats:
    """Return the expected power of each coefficient of a block, for noise of unit variance."""
    return np.ones(len(RADIUS)) if shape is None else _seen(shape.power(*[FREQUENCIES] * 2), side)


@cache
def picture_power(side: int) -> Floats:
    """Return the power that a typical picture has in each coefficient, up to a factor."""
    return _seen(np.hypot(*np.meshgrid(FREQUENCIES, FREQUENCIES)) ** -_PICTURE_SLOPE, side)


def calmest(blocks: Blocks, side: int, share: float = 0.12) -> Calm:
    """Return the mean spectrum of the calmest `share` of the blocks.

    No coefficient has a say in whether it is measured, or the choice would bias the measurement.
    """
    count = min(
        max(int(share * len(blocks.mean)), FEWEST if side == SIDE else 12), len(blocks.mean)
    )
    around = np.log(blocks.surround.sum(axis=1) + 1e-300)
    power = np.empty(len(RADIUS))
    for half in (_HALF, ~_HALF):
        own = np.log(blocks.power @ ~half + 1e-300)
        rank = around + own + np.maximum(own - around, -1)
        chosen = np.argsort(rank, kind="stable")[:count]
        power[half] = blocks.power[chosen].mean(axis=0)[half]
    error = float(np.sqrt(4 / count + _MODEL_ERROR**2))
    return Calm(side, np.maximum(power, 1e-9 * power.max() + 1e-300), error, blocks.where(chosen))


def fit_white(calm: Calm) -> Fit:
    """Fit white noise and the picture's power law."""
    design = np.column_stack([np.ones(len(RADIUS)), picture_power(calm.side)])
    model = np.full(len(RADIUS), np.median(calm.power))
    for _ in range(8):
        weights = 1 / model / (1 + (np.log(calm.power / model) / calm.error / 2) ** 2) ** 0.25
        parts = optimize.nnls(design * weights[:, None], calm.power * weights)[0]
        model = design @ parts
    misses = np.log(calm.power / model)
    return Fit(None, float(parts[0]), _misfit(misses / calm.error), misses)


def fit_coloured(calms: list[Calm]) -> Fit:
    """Fit a `Spectrum` and the picture's power law to blocks of one size or both."""
    small = calms[0]
    unit = float(np.mean(small.power))
    measured = np.log(np.concatenate([calm.power for calm in calms]) / unit)
    errors = np.repeat([calm.error for calm in calms], len(RADIUS))

    def misses(logs: Floats) -> Floats:
        coarse, fine, down, across, steepness, *pictures = np.exp(logs)
        noise = coarse * low_pass(FREQUENCIES / down, FREQUENCIES / across, steepness, fine)
        model = [
            _seen(noise, calm.side) + picture * picture_power(calm.side)
            for calm, picture in zip(calms, np.cumsum(pictures), strict=True)
        ]
        return np.asarray((measured - np.log(np.concatenate(model))) / errors)

    grid = small.power.reshape(SIDE - 1, -1) / unit
    # Start from the Gaussian bell that falls as far between the first and the fourth coefficient.
    falls = [np.log2(each[0] / each[3]) for each in (grid.mean(axis=1), grid.mean(axis=0))]
    cutoffs = 0.5 / np.sqrt(np.maximum(falls, 0.05))
    start = [grid[:2, :2].mean(), np.clip(grid[-1, -1] / grid[0, 0] / 2, 1e-4, 5), *cutoffs, 2]
    least, most = [1e-3, 1e-5, 0.05, 0.05, 1.6], [1e4, 10, 20, 20, 8]
    bounds = np.log([least + [1e-9] * len(calms), most + [10] * len(calms)])
    guess = np.clip(np.log(start + [1e-3] * len(calms)), bounds[0] + 0.01, bounds[1] - 0.01)
    found = optimize.least_squares(
        misses, guess, bounds=bounds, loss="soft_l1", f_scale=2, ftol=3e-3, max_nfev=30
    )
    coarse, fine, down, across, steepness = np.exp(found.x[:5])
    mean = low_pass(FREQUENCIES / down, FREQUENCIES / across, steepness, fine).mean()
    spectrum = Spectrum(*(float(f"{each:.3g}") for each in (down, across, steepness, fine)))
    errors_off = found.fun[: len(RADIUS)]
    return Fit(spectrum, float(unit * coarse * mean), _misfit(errors_off), errors_off * small.error)


def with_ripples_covered(calm: Calm, fit: Fit) -> tuple[Spectrum | None, float]:
    """Return the spectrum with enough white noise added to cover what a poor `fit` leaves out.

    The second value is the factor by which that raises the variance. A camera that interpolates
    leaves ripples at fine scales that no bell follows. Whitening would amplify them into strokes.
    """
    if fit.spectrum is None or fit.misfit < _POOR_FIT:
        return fit.spectrum, 1.0
    weak = (in_blocks(fit.spectrum) < 1) & (RADIUS > SIDE / 2)
    missed = calm.power * (1 - np.exp(-fit.misses)) / fit.variance
    added = float(missed.max(where=weak, initial=0))
    peak = float(fit.spectrum.power(np.zeros(1), np.zeros(1))[0, 0])
    fine = (fit.spectrum.fine * peak + added) / (peak + added)
    return replace(fit.spectrum, fine=float(f"{fine:.3g}")), 1 + added


def fit_scan_lines(blocks: Blocks) -> Spectrum | None:
    """Return a mild correlation along one axis, as a slow amplifier causes, if there is one.

    It is too slight to show in a few calm blocks. But it can be read from all `blocks`, whose powers
    are relative to their noise, since a picture on the whole favours neither axis.
    """
    totals = blocks.power.mean(axis=1)
    plain = blocks.power[(totals < 4) & (blocks.surround.mean(axis=1) < 1.5)]
    if len(plain) < 10 * FEWEST:
        return None
    grid, cosines = plain.mean(axis=0).reshape(SIDE - 1, -1), np.cos(np.pi * ORDERS / SIDE)
    profiles = grid[:, 3:].mean(axis=1), grid[3:].mean(axis=0)
    # The power is 1 + 2 ρ cos(π f), and a block of n pixels holds n − 1 pairs of neighbours.
    down, across = (
        p @ cosines / p.mean() / (2 * cosines @ cosines) * SIDE / (SIDE - 1) for p in profiles
    )
    excess = abs(across - down)
    if excess < 0.035 + 1.5 / np.sqrt(len(plain)) or min(down, across) > excess / 2:
        return None
    fine = round(max(1 - 2.2 * excess, 0) / (1 + 2.2 * excess), 3)
    return Spectrum(100, 0.47, 2.3, fine) if across > down else Spectrum(0.47, 100, 2.3, fine)


def _misfit(misses: Floats) -> float:
    """Return about the mean square, except that a few large misses count for little."""
    return float(np.mean(8 * (np.sqrt(1 + misses**2 / 4) - 1)))
