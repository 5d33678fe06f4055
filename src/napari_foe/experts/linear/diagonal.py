"""The cheapest linear solver: the matrix is replaced by a diagonal that bounds it."""

import numpy as np

from napari_foe._utils.hints import Singles
from napari_foe.experts.kernels.vectors import dot, downhill
from napari_foe.experts.objective import Objective


class Diagonal:
    """Steps δ = −g / (D + damping), which rely on momentum for their speed.

    Under a blur, a product with the matrix costs as much as a new linearisation, so many such steps
    beat a few exact ones. Each depends on a pixel's neighbourhood alone, and the matrix is never
    stored.
    """

    ramp, tolerance = 1.0, 1e-6
    #: Momentum may raise the energy by this fraction, since a restart would slow the whole image.
    slack = 3e-3

    def __init__(self, objective: Objective) -> None:
        self._objective, self._bound, self._count = objective, objective.layout.zeros(), 0
        # The wider a blur, the slower its slowest modes converge, and the more momentum they take.
        kernel = getattr(objective.problem.operator, "kernel", 1.0)
        self.momentum = 1 - float(np.clip(1.3 * np.linalg.norm(np.ravel(kernel)), 0.04, 0.11))

    def solve(self, damping: float, step: Singles) -> float:
        """Write δ to `step`, and return the fall in energy that the damped model predicts."""
        objective, bound, run = self._objective, self._bound, self._objective.layout.vector_pass
        blurred = objective.problem.photons is not None
        if self._count in (0, 1, 2, 4) or self._count % 8 == 0:  # the bound changes slowly
            bound.fill(0)
            objective.data.add_bound(bound)
            # A blur's curvature is at low frequencies, and the prior's at high ones.
            (np.hypot if blurred else np.add)(bound, objective.prior_bound(), out=bound)
        self._count += 1
        diagonal, gradient = objective.data.diagonal, objective.gradient
        run(downhill, step, gradient, bound, float(blurred), diagonal, damping)
        return -run(dot, gradient, step) / 2
