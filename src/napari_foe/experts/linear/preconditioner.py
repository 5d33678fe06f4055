"""The inverse of the normal equations with every weight replaced by its mean over the image.

That matrix is a convolution, so two Fourier transforms invert it. It takes out the stiffness that
comes from filters of very different strength, which is most of it.
"""

import numpy as np
from scipy import fft

from napari_foe._utils.parallel import spread, strips
from napari_foe.experts.kernels.filters import CHUNK, Floats
from napari_foe.experts.objective import Objective

_SAMPLED_CHUNKS = 64


class FourierPreconditioner:
    """Multiplies by 1 / (known + damping + Σ_k w_k |b̂_k|²), for mean weights w_k."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        layout, model = objective.layout, objective.problem.model
        self._shape = [fft.next_fast_len(max(side, 2 * model.size), True) for side in layout.shape]
        self._known = float(objective.problem.known.mean())
        self._every = layout.positions // CHUNK // _SAMPLED_CHUNKS | 1

    def update(self, damping: float) -> None:
        """Take the weights of the objective's last point."""
        objective, (height, width) = self._objective, self._shape
        model = objective.problem.model
        weights = objective.weights.reshape(-1, len(model.filters), CHUNK)[:: self._every]
        means = np.einsum("ckp->k", weights) / max(len(weights) * CHUNK, 1) * objective.scale**2
        lags = np.zeros((model.size, width), np.float32)
        lags[:, np.arange(1 - model.size, model.size)] = np.einsum(
            "k,kij->ij", means, model.autocorrelations
        )
        spectrum = fft.hfft(fft.rfft(lags), height, axis=0)
        # Rounding must not make a stiff model's spectrum negative where it is near zero.
        np.maximum(spectrum, 1e-6 * spectrum.max(), out=spectrum)
        spectrum += self._known + damping
        self._inverse = np.reciprocal(spectrum, out=spectrum)

    def apply(self, residual: Floats, out: Floats) -> None:
        """Write the preconditioned `residual` to `out`."""
        layout, (height, width) = self._objective.layout, self._shape
        rows, columns = layout.shape
        source, target = layout.image(residual), layout.image(out)
        spectrum = np.empty((rows, width // 2 + 1), np.complex64)

        def forward(band: slice) -> None:
            spectrum[band] = fft.rfft(source[band], width)

        def divide(band: slice) -> None:
            waves = fft.fft(spectrum[:, band], height, axis=0)
            waves *= self._inverse[:, band]
            spectrum[:, band] = fft.ifft(waves, axis=0, overwrite_x=True)[:rows]

        def back(band: slice) -> None:
            target[band] = fft.irfft(spectrum[band], width)[:, :columns]

        # Not SciPy's own `workers`, whose number changes the rounding.
        for work, axis in ((forward, 0), (divide, 1), (back, 0)):
            spread(work, strips(spectrum.shape[axis], 2 * spectrum.size))
