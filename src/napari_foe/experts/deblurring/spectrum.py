"""The power spectrum of the sharp scene, from samples of its blurred and noisy image."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Values
from napari_foe.physics.operators import fourier
from napari_foe.physics.operators.convolution import transfer

_AMPLITUDES = np.geomspace(1e-4, 1e10, 113)
_EXPONENTS = np.arange(1.0, 2.6, 0.25)


class PowerLaw(NamedTuple):
    """The spectrum ``amplitude / |ω|^(2 · exponent)``, where the noise has a power of 1."""

    amplitude: float
    exponent: float

    def penalty(self, sizes: Sequence[int]) -> Values:
        """Return the reciprocal of the spectrum, for a `fourier.transform` of these `sizes`."""
        return _squared_frequencies(sizes) ** np.float32(self.exponent) / np.float32(self.amplitude)


def fitted(samples: Sequence[Values], kernel: Values) -> PowerLaw:
    """Return the likeliest law for `samples` of a scene that has been blurred by `kernel`.

    Frequencies at which the blur and the law are alike are pooled, so that all laws can be tried.
    """
    pools = []
    for sample in samples:
        sizes = sample.shape[-kernel.ndim :]
        window = np.ones(sizes, np.float32)
        for along in np.ix_(*map(_taper, sizes)):
            window *= along
        level = sample.mean(axis=tuple(range(-kernel.ndim, 0)), keepdims=True)
        waves = fourier.transform((sample - level).astype(np.float32) * window, sizes)
        power = (np.abs(waves) ** 2).reshape(-1, *waves.shape[-kernel.ndim :]).mean(axis=0)
        grids = (
            power / np.sum(window**2),
            np.abs(transfer(kernel, sizes)) ** 2,
            _squared_frequencies(sizes),
        )
        power, passed, squares = columns = [grid.ravel()[1:] for grid in grids]
        keys = (3 * np.log(passed + 1e-12) + 90).astype(int) * 128 + (
            5 * np.log(squares) + 100
        ).astype(int)
        counts = np.bincount(keys)
        pools.append(
            np.array([counts, *(np.bincount(keys, each) for each in columns)])[:, counts > 0]
        )
    counts, *sums = np.concatenate([np.empty((4, 0)), *pools], axis=1)
    power, passed, squares = (each / counts for each in sums)
    expected = 1 + _AMPLITUDES[:, None, None] * (passed / squares ** _EXPONENTS[:, None])
    misfit = np.einsum("aek,k->ae", np.log(expected) + power / expected, counts)
    best = np.unravel_index(misfit.argmin(), misfit.shape)
    return PowerLaw(float(_AMPLITUDES[best[0]]), float(_EXPONENTS[best[1]]))


def _taper(side: int) -> Values:
    """Return a window that keeps the borders of a sample from passing for detail."""
    distances = np.minimum(np.arange(side), np.arange(side)[::-1]) + 0.5
    return np.asarray(np.sin(np.pi / 2 * np.minimum(4 * distances / side, 1)) ** 2, np.float32)


def _squared_frequencies(sizes: Sequence[int]) -> Values:
    """Return the spectrum of the Laplacian, which is |ω|² at low frequencies."""
    parts = [(4 * np.sin(each / 2) ** 2).astype(np.float32) for each in fourier.frequencies(sizes)]
    return np.asarray(sum(parts[1:], parts[0]))
