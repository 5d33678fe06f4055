"""A linear solver whose step at a pixel depends on that pixel's surroundings alone."""

import math

import numpy as np

from napari_foe.experts.kernels.filters import Floats
from napari_foe.experts.kernels.vectors import advance, combine, divide, dot, next_direction
from napari_foe.experts.model import Model
from napari_foe.experts.objective import Objective

#: The reciprocal roots of the Chebyshev polynomial of degree 4 on [0.045, 1], shortest first.
_LENGTHS = (1 / np.interp(np.cos(np.pi * np.arange(0.5, 4) / 4), (-1, 1), (0.045, 1))).tolist()


def settling_steps(model: Model, curvature: float) -> int:
    """Return the number of outer steps after which an image that is denoised no longer improves."""
    return max(round((1.0 if model.coarser else 0.8) * math.sqrt(curvature)), 4)


class Chebyshev:
    """Approximate solutions of (H + damping) δ = −g, by a fixed polynomial in D⁻¹H.

    Conjugate gradients choose their step lengths from sums over the whole image. Here the lengths
    are fixed, and the diagonal D bounds H pixel by pixel, so a tile takes the same path as the
    whole image would, long before either has converged.
    """

    momentum, warm_up, tolerance = 0.6, 2.0, 3e-5

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        zeros = objective.layout.zeros
        self._residual, self._direction, self._product, self._bound = (zeros() for _ in range(4))

    def solve(self, damping: float, step: Floats) -> float:
        """Write δ to `step`, and return about the fall in energy that the damped model predicts."""
        objective, run = self._objective, self._objective.layout.vector_pass
        residual, direction, product = self._residual, self._direction, self._product
        self._bound.fill(damping)
        objective.add_bound(self._bound)
        run(combine, residual, -1.0, objective.gradient, 0.0, objective.gradient)
        for done, length in enumerate(_LENGTHS[:-1]):
            run(divide, product, residual, self._bound)
            run(next_direction, direction, 0.0, product, objective.data.diagonal, damping, product)
            objective.multiply(direction, product)
            run(advance, length, float(done > 0), step, direction, residual, product)
        run(divide, direction, residual, self._bound)
        run(combine, step, 1.0, step, _LENGTHS[-1], direction)
        return abs(run(dot, objective.gradient, step)) / 2
