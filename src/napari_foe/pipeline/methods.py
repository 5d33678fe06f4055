"""The two methods. Each turns an observation with unit noise into a problem, and has a solver."""

from collections.abc import Callable
from typing import Protocol

from napari_foe.experts.calibration import in_sigma_units, pose, solver_for
from napari_foe.experts.linear.chebyshev import settling_steps
from napari_foe.experts.model_files import load_model
from napari_foe.operators.observation import Observation, Posed
from napari_foe.pairwise.calibration import PRIORS, labelled
from napari_foe.pairwise.moves.split_moves import SplitMoves
from napari_foe.pipeline.settings import Settings
from napari_foe.solving import Solver


class Method(Protocol):
    """An energy with calibrated weights, and its solver, for one channel. It can be pickled."""

    solver: Solver
    #: How far a block must look beyond its edge, along (*linked axes, rows, columns).
    halo: tuple[int, ...]
    #: In the plane, a block with its halo must begin at a multiple of this.
    alignment: int
    #: About how many steps a block takes; only progress bars read it.
    steps: int

    def pose(self, observation: Observation, component: int) -> Posed:
        """Return the problem of a block's colour `component`, which is 0 for a grey image."""


class FieldsOfExperts:
    """The method "foe"."""

    def __init__(self, settings: Settings, linked: int) -> None:
        self.model = in_sigma_units(load_model(settings.model))
        self.solver: Solver = settings.solver or solver_for(self.model)
        self.halo: tuple[int, ...] = (6,) * linked + (max(3 * self.model.size, 24),) * 2
        self.alignment = 1
        self.steps = min(settling_steps(self.model.curvature), 30)

    def pose(self, observation: Observation, component: int) -> Posed:
        return pose(self.model, observation)


class Pairwise:
    """The method "split-moves", which works plane by plane."""

    def __init__(self, settings: Settings, linked: int) -> None:
        self.prior = settings.prior or PRIORS["linear"]
        self.solver: Solver = settings.solver or SplitMoves()
        self.halo: tuple[int, ...] = (24, 24)
        self.alignment, self.steps = 1, 60

    def pose(self, observation: Observation, component: int) -> Posed:
        return labelled(self.prior, observation)


#: Each is made from the settings and the number of linked axes.
METHODS: dict[str, Callable[[Settings, int], Method]] = {
    "foe": FieldsOfExperts,
    "split-moves": Pairwise,
}
