"""Levenberg–Marquardt for the Fields of Experts energy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from napari_foe._utils.checks import one_of, positive, whole_number
from napari_foe.experts.linear.chebyshev import Chebyshev
from napari_foe.experts.linear.cholmod import Cholmod
from napari_foe.experts.linear.conjugate_gradients import ILL_CONDITIONED, ConjugateGradients
from napari_foe.experts.linear.diagonal import Diagonal
from napari_foe.experts.objective import Objective
from napari_foe.experts.problem import FoEProblem
from napari_foe.experts.trust_region import LinearSolver, descend, last_point
from napari_foe.solving import Solver, Step, Steps

_LINEAR_SOLVERS: dict[str, Callable[[Objective], LinearSolver]] = {
    "cg": ConjugateGradients,
    "chebyshev": Chebyshev,
    "cholmod": Cholmod,
    "diagonal": Diagonal,
}


class Continuation(NamedTuple):
    """The schedule of continuation (graduated non-convexity) for an ill-conditioned energy.

    It begins with the start under a Gaussian `blur`, if that has less energy. Stages of `steps`
    steps follow, whose curvature rises from `first` by a factor of up to `growth` each.
    """

    blur: float
    first: float
    growth: float
    steps: int


#: Fitted to Roth's filters on open photographs, by `benchmarks/fit_continuation.py`.
CONTINUATION = Continuation(1.0, 3000.0, 20.0, 3)


@dataclass(frozen=True)
class LevenbergMarquardt(Solver):
    """Damped Gauss–Newton steps on the energy, seen as robustified non-linear least squares.

    Each step solves (AᵀWA/σ² + Σ_k B_kᵀ diag(α_k / (1 + ½r²)) B_k + λ) δ = −gradient. An
    ill-conditioned energy is first solved from a blurred start and with weaker filters, which is
    quicker and ends lower.

    Parameters
    ----------
    linear_solver
        "cg" takes a few conjugate-gradient steps. "chebyshev" takes steps that depend only on a
        pixel's surroundings, so that tiles agree; `denoise` uses it. "cholmod", the paper's choice,
        factorises the matrix; it is far slower, and needs scikit-sparse. "diagonal" takes many
        cheap steps with strong momentum, and little memory; `deconvolve` uses it.
    tolerance
        Stop when a step lowers the energy per pixel by less. The default is 1e-5 for "cg",
        3e-5 for "chebyshev", 1e-6 for "diagonal", and 5e-4 for the costly steps of "cholmod".
    max_steps
        Stop after this many steps on the true energy, with the status "step limit".

    References
    ----------
    Strandmark and Agarwal, "Continuous optimization for Fields of Experts denoising works", 2014.
    """

    linear_solver: Literal["cg", "chebyshev", "cholmod", "diagonal"] = "cg"
    tolerance: float | None = None
    max_steps: int = 500
    solves: ClassVar[type] = FoEProblem

    def __post_init__(self) -> None:
        one_of("linear_solver", self.linear_solver, _LINEAR_SOLVERS)
        if self.tolerance is not None:
            positive("tolerance", self.tolerance, zero=True)
        whole_number("max_steps", self.max_steps, least=1)

    @property
    def holds_gil(self) -> bool:
        return self.linear_solver == "cholmod"

    def steps(self, problem: FoEProblem, start: NDArray[np.float64]) -> Steps:
        objective = Objective(problem, self.linear_solver != "diagonal")
        linear = _LINEAR_SOLVERS[self.linear_solver](objective)
        y = objective.flat(start)
        yield Step(start, energy := objective.evaluate(y))
        ill_conditioned = (
            problem.operator is None
            and not problem.model.guide
            and objective.curvature > ILL_CONDITIONED
        )
        if ill_conditioned:
            smooth = objective.flat(
                blurred := gaussian_filter(start, CONTINUATION.blur, axes=(-2, -1))
            )
            if (lower := objective.evaluate(smooth)) < energy:
                y, energy = smooth, lower
                yield Step(blurred, energy)
            else:
                objective.evaluate(y)
        for factor in _softenings(objective.curvature) if ill_conditioned else ():
            objective.soften(factor)
            points = descend(objective, linear, y, objective.evaluate(y), 0.0)
            y = last_point(points, CONTINUATION.steps, y)
            objective.soften(1.0)
            yield Step(objective.image(y), energy := objective.evaluate(y))
        tolerance = linear.tolerance if self.tolerance is None else self.tolerance
        points = descend(objective, linear, y, energy, tolerance * start.size, self.max_steps)
        for count, (y, energy) in enumerate(points, 1):
            yield Step(objective.image(y), energy)
            if count == self.max_steps:
                return "step limit"
        return None


def _softenings(curvature: float) -> list[float]:
    """Return what to divide the filters by in each stage of continuation."""
    excess = curvature / CONTINUATION.first
    stages = min(math.ceil(math.log(excess, CONTINUATION.growth)), 12)
    return [excess ** (left / stages / 2) for left in range(stages, 0, -1)]
