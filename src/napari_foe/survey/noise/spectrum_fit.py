"""Fitting the noise's spectrum to the flattest patches, and telling it from texture.

Even flat patches hold some of the picture, whose power keeps rising towards low frequencies. So the
fit is the sum of a `Spectrum` and such a power law. Patches of two sizes form a small pyramid: the
large ones see noise that is coarser than a small one.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import optimize

from napari_foe._utils.hints import Doubles
from napari_foe.physics.noise.spectrum import FREQUENCIES, Spectrum, SpectrumShape, low_pass
from napari_foe.survey.noise.patches import ORDERS, RADIUS, SIDE, Patches, basis

#: The picture's power falls with this power of the frequency, and that of the roughest texture.
_PICTURE_SLOPE, _ROUGH_SLOPE = 3.0, 1.0
#: The relative error of a coefficient's mean power that no number of patches removes.
_MODEL_ERROR = 0.06
#: One half of the coefficients chooses the patches in which the other half is measured.
_HALF = np.random.default_rng(0).permutation(len(RADIUS)) % 2 == 0
FEWEST = 30
#: A fit with a larger misfit has missed something, and not only by chance.
_POOR_FIT = 4.0


class FlatPatches(NamedTuple):
    """The mean spectrum of the flattest patches of one size."""

    side: int
    power: Doubles
    error: float  #: of the logarithm of each power
    patches: Patches


class Fit(NamedTuple):
    """A spectrum, or None for white noise, with the variance of a pixel in the flat patches."""

    spectrum: Spectrum | None
    variance: float
    misfit: float
    #: The logarithm of each coefficient's power over the fitted one, of noise and picture together.
    misses: Doubles


@cache
def _response(side: int) -> Doubles:
    """Return how much each frequency adds to each coefficient of a patch, along one axis."""
    waves = np.exp(1j * np.pi * np.outer(np.arange(side), FREQUENCIES))
    return np.asarray(np.abs(basis(side) @ waves) ** 2 / len(FREQUENCIES))


def _seen(power: Doubles, side: int) -> Doubles:
    return np.asarray(_response(side) @ power @ _response(side).T).ravel()


def in_patches(shape: SpectrumShape | None, side: int = SIDE) -> Doubles:
    """Return the expected power of each coefficient of a patch, for noise of unit variance."""
    return np.ones(len(RADIUS)) if shape is None else _seen(shape.power(*[FREQUENCIES] * 2), side)


@cache
def picture_power(side: int, slope: float = _PICTURE_SLOPE) -> Doubles:
    """Return the power that a typical picture has in each coefficient, up to a factor."""
    return _seen(np.hypot(*np.meshgrid(FREQUENCIES, FREQUENCIES)) ** -slope, side)


def flattest(patches: Patches, side: int, share: float = 0.12) -> FlatPatches:
    """Return the mean spectrum of the flattest `share` of the patches.

    No coefficient has a say in whether it is measured, or the choice would bias the measurement.
    """
    count = min(
        max(int(share * len(patches.mean)), FEWEST if side == SIDE else 12), len(patches.mean)
    )
    around = np.log(patches.surround.sum(axis=1) + 1e-300)
    power = np.empty(len(RADIUS))
    for half in (_HALF, ~_HALF):
        own = np.log(patches.power @ ~half + 1e-300)
        rank = around + own + np.maximum(own - around, -1)
        chosen = np.argsort(rank, kind="stable")[:count]
        power[half] = patches.power[chosen].mean(axis=0)[half]
    error = float(np.sqrt(4 / count + _MODEL_ERROR**2))
    return FlatPatches(
        side, np.maximum(power, 1e-9 * power.max() + 1e-300), error, patches.where(chosen)
    )


def fit_white(flat: FlatPatches, rough: bool = False) -> Fit:
    """Fit white noise and the picture's power law; if `rough`, also that of a texture such as grass."""
    slopes = (_PICTURE_SLOPE, _ROUGH_SLOPE)[: 1 + rough]
    design = np.column_stack([np.ones(len(RADIUS)), *(picture_power(flat.side, s) for s in slopes)])
    model = np.full(len(RADIUS), np.median(flat.power))
    for _ in range(8):
        weights = 1 / model / (1 + (np.log(flat.power / model) / flat.error / 2) ** 2) ** 0.25
        parts = optimize.nnls(design * weights[:, None], flat.power * weights)[0]
        model = design @ parts
    misses = np.log(flat.power / model)
    return Fit(None, float(parts[0]), _misfit(misses / flat.error), misses)


def fit_coloured(flats: list[FlatPatches]) -> Fit:
    """Fit a `Spectrum` and the picture's power law to patches of one size or both."""
    small = flats[0]
    unit = float(np.mean(small.power))
    measured = np.log(np.concatenate([flat.power for flat in flats]) / unit)
    errors = np.repeat([flat.error for flat in flats], len(RADIUS))

    def misses(logs: Doubles) -> Doubles:
        coarse, fine, down, across, steepness, *pictures = np.exp(logs)
        noise = coarse * low_pass(FREQUENCIES / down, FREQUENCIES / across, steepness, fine)
        model = [
            _seen(noise, flat.side) + picture * picture_power(flat.side)
            for flat, picture in zip(flats, np.cumsum(pictures), strict=True)
        ]
        return np.asarray((measured - np.log(np.concatenate(model))) / errors)

    grid = small.power.reshape(SIDE - 1, -1) / unit
    # Start from the Gaussian bell that falls as far between the first and the fourth coefficient.
    falls = [np.log2(each[0] / each[3]) for each in (grid.mean(axis=1), grid.mean(axis=0))]
    cutoffs = 0.5 / np.sqrt(np.maximum(falls, 0.05))
    start = [grid[:2, :2].mean(), np.clip(grid[-1, -1] / grid[0, 0] / 2, 1e-4, 5), *cutoffs, 2]
    least, most = [1e-3, 1e-5, 0.05, 0.05, 1.6], [1e4, 10, 20, 20, 8]
    bounds = np.log([least + [1e-9] * len(flats), most + [10] * len(flats)])
    guess = np.clip(np.log(start + [1e-3] * len(flats)), bounds[0] + 0.01, bounds[1] - 0.01)
    found = optimize.least_squares(
        misses, guess, bounds=bounds, loss="soft_l1", f_scale=2, ftol=3e-3, max_nfev=30
    )
    coarse, fine, down, across, steepness = np.exp(found.x[:5])
    mean = low_pass(FREQUENCIES / down, FREQUENCIES / across, steepness, fine).mean()
    spectrum = Spectrum(*(float(f"{each:.3g}") for each in (down, across, steepness, fine)))
    errors_off = found.fun[: len(RADIUS)]
    return Fit(spectrum, float(unit * coarse * mean), _misfit(errors_off), errors_off * small.error)


def blended(flat: FlatPatches, fit: Fit, white: float, share: float) -> tuple[Spectrum, float]:
    """Return the spectrum and the variance this `share` of the way from `white` noise to a `fit`.

    They also cover what a poor fit leaves out. A camera that interpolates leaves ripples at fine scales
    that no bell follows, and whitening would amplify those into strokes.
    """
    assert fit.spectrum is not None
    weak = (in_patches(fit.spectrum) < 1) & (RADIUS > SIDE / 2)
    missed = float((flat.power * (1 - np.exp(-fit.misses))).max(where=weak, initial=0))
    added = share * missed * min(max(fit.misfit / _POOR_FIT * 2 - 1, 0), 1) + (1 - share) * white
    peak = share * fit.variance * float(fit.spectrum.power(np.zeros(1), np.zeros(1))[0, 0])
    fine = (fit.spectrum.fine * peak + added) / (peak + added)
    return replace(fit.spectrum, fine=float(f"{fine:.3g}")), share * fit.variance + added


def fit_scan_lines(patches: Patches) -> Spectrum | None:
    """Return a mild correlation along one axis, as a slow amplifier causes, if there is one.

    It is too slight to show in a few flat patches. But it can be read from all `patches`, whose powers
    are relative to their noise, since a picture on the whole favours neither axis.
    """
    totals = patches.power.mean(axis=1)
    plain = patches.power[(totals < 4) & (patches.surround.mean(axis=1) < 1.5)]
    if len(plain) < 10 * FEWEST:
        return None
    grid, cosines = plain.mean(axis=0).reshape(SIDE - 1, -1), np.cos(np.pi * ORDERS / SIDE)
    profiles = grid[:, 3:].mean(axis=1), grid[3:].mean(axis=0)
    # The power is 1 + 2 ρ cos(π f), and a patch of n pixels holds n − 1 pairs of neighbours.
    down, across = (
        p @ cosines / p.mean() / (2 * cosines @ cosines) * SIDE / (SIDE - 1) for p in profiles
    )
    excess = abs(across - down)
    if excess < 0.035 + 1.5 / np.sqrt(len(plain)) or min(down, across) > excess / 2:
        return None
    fine = round(max(1 - 2.2 * excess, 0) / (1 + 2.2 * excess), 3)
    return Spectrum(100, 0.47, 2.3, fine) if across > down else Spectrum(0.47, 100, 2.3, fine)


def _misfit(misses: Doubles) -> float:
    """Return about the mean square, except that a few large misses count for little."""
    return float(np.mean(8 * (np.sqrt(1 + misses**2 / 4) - 1)))
