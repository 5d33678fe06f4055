"""The default linear solver of Levenberg–Marquardt: truncated, matrix-free conjugate gradients."""

from typing import NamedTuple

from napari_foe._utils.hints import Singles
from napari_foe.experts.kernels.vectors import advance, combine, dot, next_direction
from napari_foe.experts.linear.preconditioner import FourierPreconditioner, Preconditioner
from napari_foe.experts.objective import Objective

#: Above this curvature of the prior, preconditioning and continuation pay for themselves.
ILL_CONDITIONED = 300.0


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
