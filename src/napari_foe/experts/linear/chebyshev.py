"""A linear solver whose step at a pixel depends on that pixel's surroundings alone."""

import math
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Singles
from napari_foe.experts.kernels.vectors import advance, combine, divide, dot, next_direction
from napari_foe.experts.model import Model
from napari_foe.experts.objective import Objective


class Stage(NamedTuple):
    """One outer step: the Chebyshev polynomial of a `degree` on [low, high], and its momentum."""

    degree: int
    low: float
    high: float
    momentum: float

    @property
    def lengths(self) -> list[float]:
        """The reciprocal roots of the polynomial, shortest first."""
        nodes = np.cos(np.pi * np.arange(0.5, self.degree) / self.degree)
        return [float(1 / root) for root in np.interp(nodes, (-1, 1), (self.low, self.high))]


_STEADY = Stage(4, 0.045, 1.0, 0.6)
#: The first steps for a model of several scales, by the highest curvature that each set is for.
#: `benchmarks/fit_steps.py` fitted them to the training images.
WARM_UPS = {
    25.0: (Stage(4, 0.02, 0.87, 0.35), Stage(4, 0.01, 0.85, 0.49)),
    50.0: (
        Stage(5, 0.028, 0.87, 0.5),
        Stage(5, 0.012, 1.15, 0.33),
        Stage(5, 0.012, 1.1, 0.4),  # shorter than fitted, or nearly clean images would reject it
        Stage(4, 0.027, 0.9, 0.6),
    ),
}


def _warm_up_for(curvature: float) -> float:
    """Return the key of the warm-up that suits a `curvature`, which rounding may have raised."""
    return min((most for most in WARM_UPS if curvature <= 1.001 * most), default=max(WARM_UPS))


def settling_steps(model: Model, curvature: float) -> int:
    """Return the number of outer steps after which an image that is denoised hardly improves."""
    if model.coarser:
        most = _warm_up_for(curvature)
        return round(len(WARM_UPS[most]) * math.sqrt(max(curvature / most, 1)))
    return max(round(0.8 * math.sqrt(curvature)), 4)


class Chebyshev:
    """Approximate solutions of (H + damping) δ = −g, by a fixed polynomial in D⁻¹H.

    Conjugate gradients choose their step lengths from sums over the whole image. Here the lengths
    are fixed, and the diagonal D bounds H pixel by pixel, so a tile takes the same path as the
    whole image would, long before either has converged.
    """

    tolerance, slack = 3e-5, 0.0

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        scales = objective.problem.model.coarser
        warm_up = WARM_UPS[_warm_up_for(objective.curvature)] if scales else ()
        self._stages = chain(warm_up, repeat(_STEADY))
        self.momentum, self.ramp = 0.0, 0.0 if warm_up else 2.0
        zeros = objective.layout.zeros
        self._residual, self._direction, self._product, self._bound = (zeros() for _ in range(4))

    def solve(self, damping: float, step: Singles) -> float:
        """Write δ to `step`, and return about the fall in energy that the damped model predicts."""
        objective, run = self._objective, self._objective.layout.vector_pass
        residual, direction, product = self._residual, self._direction, self._product
        stage = next(self._stages)
        self.momentum, (*lengths, last) = stage.momentum, stage.lengths
        self._bound.fill(damping)
        objective.add_bound(self._bound)
        run(combine, residual, -1.0, objective.gradient, 0.0, objective.gradient)
        for done, length in enumerate(lengths):
            run(divide, product, residual, self._bound)
            run(next_direction, direction, 0.0, product, objective.data.diagonal, damping, product)
            objective.multiply(direction, product)
            run(advance, length, float(done > 0), step, direction, residual, product)
        run(divide, direction, residual, self._bound)
        run(combine, step, 1.0, step, last, direction)
        return abs(run(dot, objective.gradient, step)) / 2
