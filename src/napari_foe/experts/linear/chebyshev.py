"""A linear solver whose step at a pixel depends on that pixel's surroundings alone."""

import math

import numpy as np

from napari_foe.experts.kernels.filters import Floats, spread_weights
from napari_foe.experts.kernels.vectors import advance, combine, divide, dot, turn
from napari_foe.experts.objective import Objective

#: The reciprocal roots of the Chebyshev polynomial of degree 4 on [0.045, 1], shortest first.
_LENGTHS = (1 / np.interp(np.cos(np.pi * np.arange(0.5, 4) / 4), (-1, 1), (0.045, 1))).tolist()
#: Along an edge, where few filters hold all the weight, the curvature is a greater multiple of the
#: diagonal than on a flat image: this many times greater, and in any case up to this multiple.
_HEADROOM, _LEAST_MULTIPLE = 2.9, 5.0


def settling_steps(curvature: float) -> int:
    """Return the number of outer steps after which a denoised image no longer improves."""
    return max(round(0.8 * math.sqrt(curvature)), 4)


class Chebyshev:
    """Approximate solutions of (H + damping) δ = −g, by a fixed polynomial in D⁻¹H.

    Conjugate gradients choose their step lengths from sums over the whole image. Here the lengths
    are fixed, and the diagonal D bounds H pixel by pixel, so a tile takes the same path as the
    whole image would, long before either has converged.
    """

    inertia, patience, tolerance = 0.6, 2.0, 3e-5

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        zeros, model = objective.layout.zeros, objective.problem.model
        self._residual, self._direction, self._product, self._bound = (zeros() for _ in range(4))
        energies = np.sum(model.filters**2, axis=(1, 2))
        profile = np.tensordot(model.flat_weights, model.filters**2, 1) + 1e-30
        multiple = max(_HEADROOM * model.curvature / profile.sum(), _LEAST_MULTIPLE)
        self._energies = energies * min(multiple, model.size**2)
        # In strong texture a lone response near zero holds its full weight among weights near zero,
        # and no multiple of the diagonal covers that. About one filter's own curvature does.
        self._lone = 1.5 * objective.problem.weight * float(np.mean(model.flat_weights * energies))
        self._profile = np.array(profile.T / profile.sum(), np.float32, order="C")

    def solve(self, damping: float, step: Floats) -> float:
        """Write δ to `step`, and return about the fall in energy that the damped model predicts."""
        objective, run = self._objective, self._objective.layout.vector_pass
        residual, direction, product = self._residual, self._direction, self._product
        self._bound.fill(1 + damping + self._lone * objective.scale**2)
        energies = (self._energies * objective.scale**2).astype(np.float32)
        objective.layout.filter_pass(
            spread_weights, objective.bank, objective.weights, energies, self._profile, self._bound
        )
        run(combine, residual, -1.0, objective.gradient, 0.0, objective.gradient)
        for done, length in enumerate(_LENGTHS[:-1]):
            run(divide, product, residual, self._bound)
            run(turn, direction, 0.0, product, objective.known, damping, product)
            objective.multiply(direction, product)
            run(advance, length, float(done > 0), step, direction, residual, product)
        run(divide, direction, residual, self._bound)
        run(combine, step, 1.0, step, _LENGTHS[-1], direction)
        return abs(run(dot, objective.gradient, step)) / 2
