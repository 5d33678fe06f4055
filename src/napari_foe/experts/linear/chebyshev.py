"""Chebyshev iteration: a linear solver whose step at a pixel depends on a neighbourhood alone."""

import math
from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

from napari_foe._utils.hints import Singles
from napari_foe.experts.kernels.vectors import advance, combine, divide, dot, next_direction
from napari_foe.experts.model import Model
from napari_foe.experts.objective import Objective


class Polynomial(NamedTuple):
    """One outer step: the Chebyshev polynomial of a `degree` on [low, high], and its momentum."""

    degree: int
    low: float
    high: float
    momentum: float

    def recurrence(self) -> Iterator[tuple[float, float]]:
        """Yield β of p ← D⁻¹r + β·p, and the step length, for each iteration.

        See Saad, "Iterative Methods for Sparse Linear Systems", 2003, section 12.3.
        """
        centre, radius = (self.high + self.low) / 2, (self.high - self.low) / 2
        yield 0.0, (length := 1 / centre)
        for done in range(1, self.degree):
            beta = (radius * length) ** 2 / (4 if done > 1 else 2)
            yield beta, (length := 1 / (centre - beta / length))


_UNGUIDED = Polynomial(4, 0.045, 1.0, 0.6)


def _guided_polynomials(condition: float, linked: bool) -> Iterator[Polynomial]:
    """Yield a low degree, to update the weights, and then high ones for this `condition` number.

    Under a guide the energy is almost quadratic. A high degree leaves a tenth of the start's error,
    which is larger where planes are `linked`.
    """
    yield Polynomial(5, 0.04, 1.0, 0.0) if linked else Polynomial(2, 0.1, 1.0, 0.0)
    yield from repeat(Polynomial(round(1.35 * math.sqrt(condition)) + 1, 0.8 / condition, 1.0, 0.0))


def settling_steps(model: Model, curvature: float) -> int:
    """Return the number of outer steps after which the image is as good as at the minimum."""
    if model.guide:
        return 2
    return max(round(0.8 * math.sqrt(curvature)), 4) * (2 if model.coarser else 1)


class Chebyshev:
    """Approximate solutions of (H + damping) δ = −g, by a fixed polynomial in D⁻¹H.

    Conjugate gradients take their step lengths from inner products over the whole image. Here the
    lengths are fixed, and the diagonal preconditioner D bounds H pixel by pixel, so a tile has the
    same iterates as the whole image would, long before either has converged.
    """

    tolerance, slack = 3e-5, 0.0

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._polynomials: Iterator[Polynomial] = repeat(_UNGUIDED)
        if guide := objective.problem.model.guide:
            self._polynomials = _guided_polynomials(1 + objective.peak_curvature, guide.linked)
        self.momentum, self.ramp = 0.0, 2.0
        zeros = objective.layout.zeros
        self._residual, self._direction, self._product, self._bound = (zeros() for _ in range(4))

    def solve(self, damping: float, step: Singles) -> float:
        """Write δ to `step`, and return about the fall in energy that the damped model predicts."""
        objective, run = self._objective, self._objective.layout.vector_pass
        residual, direction, product = self._residual, self._direction, self._product
        polynomial = next(self._polynomials)
        self.momentum = polynomial.momentum
        self._bound.fill(damping)
        objective.add_bound(self._bound)
        run(combine, residual, -1.0, objective.gradient, 0.0, objective.gradient)
        for done, (beta, length) in enumerate(polynomial.recurrence(), 1):
            run(divide, product, residual, self._bound)
            run(next_direction, direction, beta, product, objective.data.diagonal, damping, product)
            if done < polynomial.degree:
                objective.multiply(direction, product)
            run(advance, length, float(done > 1), step, direction, residual, product)
        return abs(run(dot, objective.gradient, step)) / 2
