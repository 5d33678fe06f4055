"""Conjugate gradients for the normal equations, with a circulant preconditioner."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy import fft

from napari_foe._utils.hints import Singles
from napari_foe._utils.parallel import spread, strips
from napari_foe.experts.kernels.vectors import advance, combine, dot, next_direction
from napari_foe.experts.objective import Objective

#: Above this curvature of the prior, preconditioning and continuation pay for themselves.
ILL_CONDITIONED = 300.0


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


class Effort(NamedTuple):
    """The iterations of one solve, its over-relaxation, and the momentum that suits such steps."""

    iterations: int
    #: The quadratic model majorises the energy, so any factor below 2 still lowers it.
    relaxation: float
    momentum: float
    ramp: float


#: `benchmarks/fit_continuation.py` fitted the first two to Roth's filters on open photographs.
EFFORTS = {
    "well conditioned": Effort(3, 1.0, 0.55, 0.5),
    "ill conditioned": Effort(3, 1.25, 0.9, 0.5),
    "blurred": Effort(4, 1.0, 0.8, 2.0),
}


class ConjugateGradients:
    """Approximate solutions of (H + damping) δ = −g at the objective's last point.

    The weights change with every step of the outer loop, so a close solution would be wasted: a few
    iterations do, and a few more for ill-conditioned systems.
    """

    tolerance, slack = 1e-5, 0.0

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        zeros = objective.layout.zeros
        self._residual, self._direction, self._product = zeros(), zeros(), zeros()
        self._preconditioner: Preconditioner | None = None
        kind = "well conditioned"
        if objective.problem.operator is not None:
            kind = "blurred"
        elif objective.curvature > ILL_CONDITIONED:
            if objective.problem.is_single_bank:
                self._preconditioner = FourierPreconditioner(objective)
            kind = "ill conditioned"
        self._iterations, self._relaxation, self.momentum, self.ramp = EFFORTS[kind]

    def solve(self, damping: float, step: Singles) -> float:
        """Write δ to `step`, and return the fall in energy that the damped model predicts."""
        objective, run = self._objective, self._objective.layout.vector_pass
        residual, direction, product = self._residual, self._direction, self._product
        if self._preconditioner:
            self._preconditioner.update(damping)
        norm = run(combine, residual, -1.0, objective.gradient, 0.0, objective.gradient)
        previous = predicted = 0.0
        for done in range(self._iterations):
            search = residual
            if self._preconditioner:
                search = product  # free until `next_direction` has read it
                self._preconditioner.apply(residual, search)
                norm = run(dot, residual, search)
            beta = norm / previous if done else 0.0
            curvature = run(
                next_direction, direction, beta, search, objective.data.diagonal, damping, product
            )
            curvature += objective.multiply(direction, product)
            if not (curvature > 0 and norm > 0):
                break
            length, previous = norm / curvature, norm
            predicted += length * norm / 2
            norm = run(advance, length, float(done > 0), step, direction, residual, product)
        if (factor := self._relaxation) != 1:
            run(combine, step, factor, step, 0.0, step)
        return predicted * factor * (2 - factor)
