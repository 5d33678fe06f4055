"""The two methods. Each turns an observation with unit noise into a problem, and has a solver."""

import copy
from collections.abc import Callable
from typing import Protocol

from napari_foe._utils.hints import Doubles
from napari_foe.experts.denoising import in_sigma_units, pose, solver_for
from napari_foe.experts.fusion_moves import FusionMoves
from napari_foe.experts.model import Model
from napari_foe.experts.model_files import load_model
from napari_foe.experts.tuning import PLANE_STATISTICS, statistics
from napari_foe.pairwise.denoising import PRIORS, labelled
from napari_foe.pairwise.moves.split_moves import SplitMoves
from napari_foe.physics.observation import Observation, Posed
from napari_foe.pipeline.settings import Settings
from napari_foe.solving import Solver
from napari_foe.survey import linking
from napari_foe.survey.sampling import Sample

#: How many pixels a block looks beyond its edge, for planes and for stacks.
_HALO_OF_PLANES, _HALO_OF_STACKS = 32, 16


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


class Denoiser(Method, Protocol):
    """A method that must see a sample of the image before it poses a problem."""

    def tuned_to(self, sample: Sample) -> Method:
        """Return the method with the weights that suit `sample`."""


class FieldsOfExperts:
    """The method "foe", with the model tuned to each colour component along each linked axis."""

    def __init__(self, settings: Settings, linked: tuple[int, ...], sample: Sample) -> None:
        if isinstance(settings.solver, FusionMoves):
            raise ValueError(
                "solver FusionMoves rounds to whole grey levels, which would spoil a picture in units "
                "of σ. Use it on a FoEProblem, or in Compare solvers."
            )
        model = in_sigma_units(load_model(settings.model))
        if model.depth > 1:
            raise ValueError("model must be one for planes. Pass the model whose stack this is.")
        if linked and (obstacle := obstacle_to_linking(settings)):
            raise ValueError(f"linked_axes cannot be {linked}: {obstacle}.")
        #: The prior before it is tuned.
        self.model = model = model.stack if linked and model.stack else model
        shares = linking.shares(sample, linked) if linked[1:] else [1.0]
        self._shares = dict(zip(linked or [None], shares, strict=True))
        #: For each colour component, a prior for each linked axis, or the one for planes.
        self._priors: list[tuple[Model, ...]] = []
        self.solver: Solver = settings.solver or solver_for(model)
        self.steps = min(solver_for(model).max_steps, 30)
        self.alignment = 2 ** len(model.coarser)
        across = _HALO_OF_STACKS if linked else max(3 * model.size, _HALO_OF_PLANES)
        along = [linking.reach(sample, axis, self._shares[axis]) for axis in linked]
        self.halo = (*along, across, across)

    def tuned_to(self, sample: Sample) -> "FieldsOfExperts":
        method = copy.copy(self)
        only, *others = self._shares
        more = 1.0 if only is None or others else linking.shortness(sample, only)
        by_axis = [
            _tuned(self.model, self._measured(sample, axis), share, more)
            for axis, share in self._shares.items()
        ]
        method._priors = list(zip(*by_axis, strict=True))
        return method

    def _measured(self, sample: Sample, axis: int | None) -> list[Doubles]:
        """Return the statistics of each colour component, of which a frozen noise's go first.

        If that was frozen with other linked axes, only what it says of single planes is used.
        """
        components = sample.along(axis) if self.model.tuning else []
        measured = [statistics(parts, axis is not None) for parts in components]
        if picture := sample.noises[0].picture:
            alike = len(picture) == len(self._shares)
            rows = picture[list(self._shares).index(axis) if alike else 0]
            for own, kept in zip(measured, rows, strict=False):
                count = len(own) if alike and len(kept) == len(own) else PLANE_STATISTICS
                own[: len(kept[:count])] = kept[:count]
        return measured

    def pose(self, observation: Observation, component: int) -> Posed:
        return pose(self._priors[component], observation)


def _tuned(model: Model, measured: list[Doubles], share: float, more: float) -> list[Model]:
    """Return a `share` of the prior for each of the three colour components that there may be.

    Its α is `more` times as large, at the same curvature.
    """
    priors = [model.tuned(each) for each in measured]
    if more > 1:
        priors = [each.multiplied([(more**-0.5, more)] * len(each.banks)) for each in priors]
    priors += [model] * (3 - len(priors))
    return [
        each if share == 1 else each.multiplied([(1.0, share)] * len(each.banks)) for each in priors
    ]


def obstacle_to_linking(settings: Settings) -> str | None:
    """Return why the method "foe" cannot link planes with these settings, or None if it can."""
    if load_model(settings.model).stack is None:
        return 'the model has no prior for stacks, as "default" and "fast" have'
    if getattr(settings.solver, "linear_solver", None) == "cholmod":
        return 'the linear solver "cholmod" takes single planes'
    return None


class Pairwise:
    """The method "split-moves", which works plane by plane."""

    def __init__(self, settings: Settings, linked: tuple[int, ...], sample: Sample) -> None:
        self.prior = settings.prior or PRIORS["linear"]
        self.solver: Solver = settings.solver or SplitMoves()
        self.halo: tuple[int, ...] = (24, 24)
        self.alignment, self.steps = 1, 60

    def tuned_to(self, sample: Sample) -> "Pairwise":
        return self

    def pose(self, observation: Observation, component: int) -> Posed:
        return labelled(self.prior, observation)


#: Each is made from the settings, the linked axes and a sample of the channel.
METHODS: dict[str, Callable[[Settings, tuple[int, ...], Sample], Denoiser]] = {
    "foe": FieldsOfExperts,
    "split-moves": Pairwise,
}
