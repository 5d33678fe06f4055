"""The spectrum and the statistics of the sharp scene, from the statistics of its blurred image.

No pixel is needed for that, so a frozen survey gives every image the same prior under any PSF.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Doubles, Values
from napari_foe.experts import tuning
from napari_foe.physics.operators import fourier
from napari_foe.physics.operators.convolution import transfer

_AMPLITUDES = np.geomspace(1e-4, 1e10, 449)
_EXPONENTS = np.arange(1.0, 2.6, 0.25)
#: The grid of frequencies on which the powers of Haar bands are summed.
_GRID = 16, 96, 96


class PowerLaw(NamedTuple):
    """The spectrum ``amplitude / |ω|^(2 · exponent)``, where the noise has a power of 1."""

    amplitude: float
    exponent: float

    def penalty(self, sizes: Sequence[int]) -> Values:
        """Return the reciprocal of the spectrum, for a `fourier.transform` of these `sizes`."""
        return _squared_frequencies(sizes) ** np.float32(self.exponent) / np.float32(self.amplitude)


class Scene:
    """The scene whose image, blurred by a `kernel`, has the `measured` statistics of a tuning.

    For a kernel of three axes, those must have been measured along its first.
    """

    def __init__(self, measured: Doubles, kernel: Values) -> None:
        self._sizes = _GRID[-kernel.ndim :]
        self._passed = np.abs(transfer(kernel, self._sizes)).astype(float) ** 2
        self._squares = _squared_frequencies(self._sizes).astype(float)
        self._squares.flat[0] = np.inf
        shapes = np.array([self._bands(self._passed / self._squares**each) for each in _EXPONENTS])
        seen = tuning.excess_powers(measured)[: shapes.shape[1], :2] + tuning.LEAST_EXCESS
        expected = np.multiply.outer(_AMPLITUDES, shapes[..., :2]) + tuning.LEAST_EXCESS
        # Coarse bands have few coefficients, and a mere ramp of light adds to the straight ones.
        trust = np.outer(0.5 ** _LEVELS[: len(seen)], [1, 0.3])
        misfit = np.einsum("aebc,bc->ae", np.log(expected / seen) ** 2, trust)
        amplitude, exponent = np.unravel_index(misfit.argmin(), misfit.shape)
        #: The likeliest spectrum.
        self.law = PowerLaw(float(_AMPLITUDES[amplitude]), float(_EXPONENTS[exponent]))

    def statistics(self, measured: Doubles, blurred: bool, sigma: float) -> Doubles:
        """Return those that a Wiener filter's result has beside noise of this `sigma`.

        They were `measured` of the image, along an axis that is `blurred` or is not.
        """
        power = self.law.amplitude / self._squares**self.law.exponent
        through = power * self._passed
        before, after = self._bands(through), self._bands(power * through / (1 + through))
        seen = tuning.excess_powers(measured)
        rows = np.arange(len(seen)) if blurred else _LEVELS[: len(seen)]
        # Where the image shows nothing, the law decides. It says nothing of changes in time.
        doubt = tuning.LEAST_EXCESS * (rows == np.arange(len(seen)))[:, None]
        sharp = after[rows] * (seen + doubt) / (before[rows] + tuning.LEAST_EXCESS)
        return tuning.statistics_of(1 + sharp / sigma**2)

    def _bands(self, spectrum: Doubles) -> Doubles:
        """Return the `band_powers` of a Gaussian field with this `spectrum`, and of its changes."""
        *depth, down, across = (each.ravel() for each in fourier.frequencies(self._sizes))
        planes = [spectrum.reshape(-1, *spectrum.shape[-2:]).mean(axis=0)]
        for along in depth:
            planes += [
                np.tensordot(1 - np.cos(n * along), spectrum, 1) / len(along) for n in tuning.LAGS
            ]
        halves = np.where(np.isclose(np.sin(across), 0), 1, 2) / np.prod(self._sizes[-2:])
        rows, columns, powers = _haar(down), _haar(across) * halves, []
        for plane, count in zip(planes, _COUNTS, strict=False):
            bands = (rows @ plane @ columns.swapaxes(1, 2))[:count]
            straight = (bands[:, 0, 1] + bands[:, 1, 0]) / 2
            powers.append(np.c_[bands[:, 1, 1], straight, straight])
        return np.concatenate(powers)


#: The number of levels of the planes and of each change, and so the level of each row of powers.
_COUNTS = [tuning.PLANE_LEVELS] + [tuning.CHANGE_LEVELS] * len(tuning.LAGS)
_LEVELS = np.concatenate([np.arange(count) for count in _COUNTS])


def _haar(frequencies: Doubles) -> Doubles:
    """Return the power that the sum and the difference of each level pass of these `frequencies`."""
    cosines = np.cos(np.outer(2 ** np.arange(tuning.PLANE_LEVELS), frequencies))
    coarser = np.cumprod(np.r_[np.ones_like(cosines[:1]), 1 + cosines[:-1]], axis=0)
    return np.stack([coarser * (1 + cosines), coarser * (1 - cosines)], axis=1)


def _squared_frequencies(sizes: Sequence[int]) -> Values:
    """Return the spectrum of the Laplacian, which is |ω|² at low frequencies."""
    parts = [(4 * np.sin(each / 2) ** 2).astype(np.float32) for each in fourier.frequencies(sizes)]
    return np.asarray(sum(parts[1:], parts[0]))
