"""The two methods, each as a way to turn a plane with unit noise into a problem and back."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from napari_foe.experts.calibration import in_sigma_units, padded_problem, solver_for
from napari_foe.experts.linear.chebyshev import settling_steps
from napari_foe.experts.model_files import load_model
from napari_foe.pairwise.calibration import LABELS_A_SIGMA, PRIORS, labelled_problem
from napari_foe.pairwise.moves.split_moves import SplitMoves
from napari_foe.pipeline.settings import Settings
from napari_foe.solving import Problem, Solver

Image = NDArray[Any]


class Posed(NamedTuple):
    """A problem, where to start it, and the way from its solutions back to the plane."""

    problem: Problem
    start: Image
    plane: Callable[[Image], Image]


class Method(Protocol):
    """An energy with calibrated weights, and its solver."""

    solver: Solver
    #: How far a tile must look beyond its edge.
    overlap: int
    #: About how many steps a plane takes; only progress bars read it.
    steps: int

    def pose(self, noisy: Image, known: NDArray[np.bool_]) -> Posed:
        """Return the problem of a plane that has a first guess where it is not `known`."""


class FieldsOfExperts:
    """The method "foe"."""

    def __init__(self, settings: Settings) -> None:
        self.model = in_sigma_units(load_model(settings.model))
        self.solver: Solver = settings.solver or solver_for(self.model)
        self.overlap = max(3 * self.model.size, 24)
        self.steps = min(settling_steps(self.model.curvature), 30)

    def pose(self, noisy: Image, known: NDArray[np.bool_]) -> Posed:
        problem, start, inside = padded_problem(noisy, known, self.model)
        return Posed(problem, start, lambda image: image[inside])


class Pairwise:
    """The method "split-moves"."""

    def __init__(self, settings: Settings) -> None:
        self.prior = settings.prior or PRIORS["linear"]
        self.solver: Solver = settings.solver or SplitMoves()
        self.overlap, self.steps = 24, 60

    def pose(self, noisy: Image, known: NDArray[np.bool_]) -> Posed:
        problem, labels = labelled_problem(noisy, known, self.prior)
        # Moving the plane by the change in its labels keeps their rounding as a dither.
        return Posed(problem, labels, lambda image: noisy + (image - labels) / LABELS_A_SIGMA)


METHODS: dict[str, Callable[[Settings], Method]] = {"foe": FieldsOfExperts, "split-moves": Pairwise}
