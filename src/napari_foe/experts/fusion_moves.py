"""Fusion moves on integer images: the baselines of Strandmark and Agarwal's paper."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter

from napari_foe._utils.checks import one_of, whole_number
from napari_foe._utils.hints import Doubles
from napari_foe._utils.memory import require_memory
from napari_foe.experts.objective import Objective
from napari_foe.experts.problem import FoEProblem
from napari_foe.pairwise.maxflow.roof_duality import Monomials, reduce_to_quadratic, roof_dual
from napari_foe.solving import Solver, Step, Steps

#: The range of σ of the Gaussian blur in a proposal, in pixels.
_BLUR_RANGE = 0.3, 0.8
#: Stop when this many moves together gain less than `_TOLERANCE` of the energy. A random image
#: helps only a few pixels, so it takes more patience.
_PATIENCE = {"blur-random": 30, "gradient": 6}
_TOLERANCE = 1e-3


@dataclass(frozen=True)
class FusionMoves(Solver):
    """Each pixel keeps its value or takes a proposal's, as QPBO decides. For 2×2 filters.

    Images are whole numbers from 0 to 255, or in the noisy image's range if that is wider.

    Parameters
    ----------
    proposals
        "blur-random" offers a blur of the current image and a uniform random image in turn.
        "gradient" offers a step down the energy's gradient.
    seed
        Seeds the random images, blur widths and step lengths.

    References
    ----------
    Ishikawa, "Higher-order clique reduction in binary graph cut", CVPR 2009, and "Higher-order
    gradient descent by fusion-move graph cut", ICCV 2009.
    """

    proposals: Literal["blur-random", "gradient"] = "gradient"
    seed: int = 0
    solves: ClassVar[type] = FoEProblem

    def __post_init__(self) -> None:
        one_of("proposals", self.proposals, _PATIENCE)
        whole_number("seed", self.seed, least=0)

    @property
    def holds_gil(self) -> bool:
        return True

    def steps(self, problem: FoEProblem, start: Doubles) -> Steps:
        if (size := problem.model.size) != 2:
            raise ValueError(
                f"FusionMoves needs 2×2 filters, and this model's are {size}×{size}. "
                "Use LevenbergMarquardt, which takes any size."
            )
        if not problem.is_single_bank or problem.noise_scale is not None:
            raise ValueError(
                "FusionMoves solves one plane at one scale, with even noise. "
                "Use LevenbergMarquardt."
            )
        require_memory(
            7000 * start.size, f"Fusing {start.size:,} pixels", "Use LevenbergMarquardt."
        )
        limits = np.rint([min(problem.noisy.min(), 0), max(problem.noisy.max(), 255)])
        x = np.clip(np.rint(start), *limits)
        patience = _PATIENCE[self.proposals]
        energies = deque([problem.energy(x)], maxlen=patience + 1)
        yield Step(x, energies[-1])
        propose = _blur_random if self.proposals == "blur-random" else _gradient
        random = np.random.default_rng(self.seed)
        while len(energies) <= patience or energies[0] - energies[-1] > _TOLERANCE * energies[-1]:
            for proposal in propose(problem, x, limits, random):
                x = fuse(problem, x, np.clip(np.rint(proposal), *limits))
                energies.append(problem.energy(x))
                yield Step(x, energies[-1])
        return None


def _blur_random(
    problem: FoEProblem, x: Doubles, limits: Doubles, random: np.random.Generator
) -> Iterator[Doubles]:
    yield gaussian_filter(x, random.uniform(*_BLUR_RANGE))
    yield random.uniform(limits[0], limits[1], x.shape)


def _gradient(
    problem: FoEProblem, x: Doubles, limits: Doubles, random: np.random.Generator
) -> Iterator[Doubles]:
    """Yield one step, of a random length from the longest that is useful to the safe one."""
    objective = Objective(problem)
    objective.evaluate(y := objective.flat(x))
    length = (1 + objective.curvature) ** -random.uniform(0.15, 0.85)
    yield objective.image(y - length * objective.gradient)


def fuse(problem: FoEProblem, x: Doubles, proposal: Doubles) -> Doubles:
    """Return a mix of `x` and `proposal` whose energy is no higher than that of `x`."""
    linear, quadratic = reduce_to_quadratic(x.size, _polynomial(problem, x, proposal))
    return np.where(roof_dual(linear, quadratic)[: x.size].reshape(x.shape) == 1, proposal, x)


def _polynomial(problem: FoEProblem, x: Doubles, proposal: Doubles) -> Iterator[Monomials]:
    """Yield the energy's change as a pseudo-Boolean polynomial, where 1 takes the proposal."""
    pixels = np.arange(x.size).reshape(x.shape)
    squares = (proposal - problem.noisy) ** 2 - (x - problem.noisy) ** 2
    yield pixels.reshape(1, -1), (problem.data_weights * squares).ravel() / (2 * problem.sigma**2)
    if min(x.shape) < 2:
        return
    kept, taken, corners = (
        sliding_window_view(image, (2, 2)).reshape(-1, 2, 2) for image in (x, proposal, pixels)
    )
    choices = np.array(list(np.ndindex(2, 2, 2, 2)), bool)
    patches = (np.where(choice.reshape(2, 2), taken, kept) for choice in choices)
    table = problem.weight * np.array(list(map(problem.model.patch_energies, patches)))
    table = table.reshape(2, 2, 2, 2, -1)
    for axis in range(4):  # Möbius inversion turns a table of values into one of coefficients
        table = np.diff(table, axis=axis, prepend=0)
    for choice, coefficients in zip(choices[1:], table.reshape(16, -1)[1:], strict=True):
        yield corners.reshape(-1, 4).T[choice], coefficients
