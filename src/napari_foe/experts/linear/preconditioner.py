"""A circulant preconditioner: the normal equations with each weight replaced by its mean.

That matrix is a convolution, so two FFTs invert it. It takes out the ill-conditioning
that comes from filters of very different strength, which is most of it.
"""

from typing import Protocol

import numpy as np
from scipy import fft

from napari_foe._utils.hints import Singles
from napari_foe._utils.parallel import spread, strips
from napari_foe.experts.objective import Objective


class Preconditioner(Protocol):
    """An approximate inverse of the damped normal equations."""

    def update(self, damping: float) -> None:
        """Take the weights of the objective's last point."""

    def apply(self, residual: Singles, out: Singles) -> None:
        """Write the preconditioned `residual` to `out`."""


class FourierPreconditioner:
    """Multiplies by 1 / (mean data weight + damping + Σ_k w_k |b̂_k|²), for mean weights w_k."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        layout, model = objective.layout, objective.problem.model
        self._shape = [fft.next_fast_len(max(side, 2 * model.size), True) for side in layout.shape]
        self._data = float(layout.image(objective.data.diagonal).mean())

    def update(self, damping: float) -> None:
        """Take the weights of the objective's last point."""
        objective, (height, width) = self._objective, self._shape
        size = objective.problem.model.size
        lags = np.zeros((size, width), np.float32)
        lags[:, np.arange(1 - size, size)] = objective.banks[0].mean_autocorrelation()[
            0, size - 1 :
        ]
        spectrum = fft.hfft(fft.rfft(lags), height, axis=0)
        # Rounding must not make the spectrum negative where it is near zero.
        np.maximum(spectrum, 1e-6 * spectrum.max(), out=spectrum)
        spectrum += self._data + damping
        self._inverse = np.reciprocal(spectrum, out=spectrum)

    def apply(self, residual: Singles, out: Singles) -> None:
        """Write the preconditioned `residual` to `out`."""
        layout, (height, width) = self._objective.layout, self._shape
        rows, columns = layout.shape
        source, target = layout.image(residual), layout.image(out)
        if len(strips(rows, rows * width)) == 1:  # too small for threads, so save the calls
            whole = fft.rfft2(source, self._shape)
            whole *= self._inverse
            target[:] = fft.irfft2(whole, self._shape, overwrite_x=True)[:rows, :columns]
            return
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
