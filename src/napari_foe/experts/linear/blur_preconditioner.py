"""An approximate inverse of the normal equations of a deconvolution.

With equal weights everywhere, they would be a convolution whose spectrum is the blur's power plus
the mean spectra of the banks. What differs from pixel to pixel, which is the strength of the noise
and the pull of the floor, is taken out by scaling before and after it.
"""

import numpy as np

from napari_foe._utils.hints import Singles
from napari_foe.experts.kernels.layout import single
from napari_foe.experts.objective import Objective
from napari_foe.experts.terms.prior import BankTerm
from napari_foe.physics.operators import fourier
from napari_foe.physics.operators.convolution import Convolution, transfer

#: This share of the floor's mean curvature goes into the spectrum; the scaling sees to the rest.
_FLOOR_SHARE = 0.3


class BlurPreconditioner:
    """Multiplies by S F⁻¹ diag(1 / spectrum) F S, for the Fourier transform F and a diagonal S."""

    def __init__(self, objective: Objective, blur: Convolution) -> None:
        self._objective, problem = objective, objective.problem
        self._sizes = fourier.fast_shape(problem.shape)
        self._frequencies = fourier.frequencies(self._sizes)
        self._power = np.abs(transfer(blur.kernel, self._sizes)) ** 2
        scale = problem.noise_scale
        typical = np.ones(problem.shape, np.float32) if scale is None else scale**-2
        self._mean = float(typical.mean(dtype=np.float64))
        # The scene's outermost pixels stand for all that lies beyond, and so weigh more.
        self._weights = np.maximum(typical, blur.adjoint(single(problem.data_weights)))

    def update(self, damping: float) -> None:
        """Take the weights of the objective's last point."""
        objective = self._objective
        prior = sum(map(self._spectrum, objective.banks)) / np.float32(self._mean)
        spectrum = self._power + np.maximum(prior, 0) + np.float32(damping / self._mean)
        held = objective.layout.image(objective.data.diagonal) / self._weights
        spectrum += np.float32(_FLOOR_SHARE * held.mean(dtype=np.float64))
        self._inverse = np.reciprocal(spectrum, out=spectrum)
        usual = 1 / float(self._inverse.mean(dtype=np.float64))
        self._scale = (self._weights * (1 + held / np.float32(usual))) ** np.float32(-0.5)

    def apply(self, residual: Singles, out: Singles) -> None:
        """Write the preconditioned `residual` to `out`."""
        layout = self._objective.layout
        whole = [slice(side) for side in layout.shape]
        scaled = fourier.filtered(
            layout.image(residual) * self._scale, self._inverse, self._sizes, whole
        )
        np.multiply(scaled, self._scale, out=layout.image(out))

    def _spectrum(self, bank: BankTerm) -> Singles:
        """Return the spectrum of a bank's mean matrix on the scene, less its aliases."""
        lags, step = bank.mean_autocorrelation(), 1 if bank.level is None else bank.level.step
        grid = self._frequencies
        depth = grid[bank.axis].ravel() if len(lags) > 1 else np.zeros(1)
        planes, rows, columns = (
            _waves(along, count, each)
            for along, count, each in zip(
                (depth, grid[-2].ravel(), grid[-1].ravel()),
                lags.shape,
                (1, step, step),
                strict=True,
            )
        )
        partial = rows @ np.einsum("zk,kij->zij", planes, lags)
        spectrum = partial.real @ columns.real.T - partial.imag @ columns.imag.T
        shape = [1] * (len(grid) - 2) + list(spectrum.shape[1:])
        shape[bank.axis] *= len(depth)
        return np.asarray(spectrum.reshape(shape))


def _waves(frequencies: np.ndarray, count: int, step: int) -> np.ndarray:
    """Return the matrix from `count` lags at a level of the pyramid to the scene's `frequencies`."""
    waves = np.exp(-1j * step * np.outer(frequencies, np.arange(count) - count // 2))
    for halving in range(step.bit_length() - 1):
        waves *= np.cos(2**halving * frequencies[:, None] / 2) ** 6  # the power of [1, 3, 3, 1] / 8
    return np.asarray(waves.astype(np.complex64))
