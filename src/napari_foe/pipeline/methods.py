"""The methods. Each turns an observation with unit noise into a problem, and has a solver."""

import copy
import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.experts.deblurring.posing import Deblurring, halo_of
from napari_foe.experts.denoising import in_sigma_units, pose, solver_for
from napari_foe.experts.fusion_moves import FusionMoves
from napari_foe.experts.levenberg_marquardt import LevenbergMarquardt
from napari_foe.experts.model import Model
from napari_foe.experts.model_files import load_model
from napari_foe.experts.tuning import statistics
from napari_foe.pairwise.denoising import PRIORS, labelled
from napari_foe.pairwise.moves.split_moves import SplitMoves
from napari_foe.physics.data_term.scaling import typical_sigma
from napari_foe.physics.observation import Observation, Posed
from napari_foe.physics.probes.clear import with_what_is_clear
from napari_foe.pipeline.settings import Settings
from napari_foe.solving import Solver
from napari_foe.survey.linking import Link
from napari_foe.survey.survey import ChannelSurvey

#: How many pixels the prior looks beyond a block's edge, for planes and for stacks.
_HALO_OF_PLANES, _HALO_OF_STACKS = 32, 16
#: The probes look further. Only the default blocks of a stack cannot afford that.
_HALO_OF_PROBES = 96
#: Under a blur: how many planes it looks, and for a PSF of two axes and of three, the steps after
#: which the picture hardly improves. Every block takes them all, so that neighbours agree.
_BLURRED_REACH, _BLURRED_STEPS = 6, {2: 14, 3: 7}


class Method(Protocol):
    """An energy with calibrated weights, and its solver, for one channel. It can be pickled."""

    solver: Solver
    #: How far a block must look beyond its edge, along (*linked axes, rows, columns).
    halo: tuple[int, ...]
    #: In the plane, a block with its halo must begin at a multiple of this.
    alignment: int
    #: About how many steps a block takes; only progress bars read it.
    steps: int

    def tuned_to(self, survey: ChannelSurvey) -> "Method":
        """Return the method with the weights that suit a `survey`. Only that one can `pose`."""

    def pose(self, observation: Observation, component: int) -> Posed:
        """Return the problem of a colour `component`, counted among those that have noise."""


def method_for(settings: Settings, links: Sequence[Link], kernels: Sequence[Doubles]) -> Method:
    """Return the method of a channel with these `links`, and with `kernels` if it is blurred."""
    if settings.method != "foe":
        return Pairwise(settings)
    model = in_sigma_units(load_model(settings.model))
    if model.depth > 1:
        raise ValueError("model must be one for planes. Pass the model whose stack this is.")
    model = model.stack if links and model.stack else model
    if kernels:
        return Deconvolution(settings, model, links, kernels)
    return Denoising(settings, model, links)


def check_settings(settings: Settings, blurred: bool) -> None:
    """Refuse the settings that cannot be honoured, in denoising or of a `blurred` image."""
    solver = settings.solver
    if blurred and settings.method != "foe":
        raise ValueError(
            f'Deconvolution needs method="foe": {settings.method} cannot model a blur.'
        )
    if blurred and solver and getattr(solver, "linear_solver", "") not in ("cg", "chebyshev"):
        raise ValueError(
            f'solver must be LevenbergMarquardt with "cg" or "chebyshev" to deconvolve, not {solver}.'
        )
    if isinstance(solver, FusionMoves):
        raise ValueError(
            "solver FusionMoves rounds to whole grey levels, which would spoil a picture in units "
            "of σ. Use it on a FoEProblem, or in Compare solvers."
        )


def obstacle_to_linking(settings: Settings) -> str | None:
    """Return why planes cannot be linked with these settings, or None if they can."""
    if settings.method != "foe":
        return "split moves work plane by plane"
    if load_model(settings.model).stack is None:
        return 'the model has no prior for stacks, as "default" and "fast" have'
    if getattr(settings.solver, "linear_solver", None) == "cholmod":
        return 'the linear solver "cholmod" takes single planes'
    return None


class Denoising:
    """The method "foe", with the `model` tuned to each colour component along each linked axis."""

    def __init__(self, settings: Settings, model: Model, links: Sequence[Link]) -> None:
        self._model = model
        self._priors: list[list[Model]] = []
        self.solver: Solver = settings.solver or solver_for(model)
        self.steps = min(solver_for(model).max_steps, 30)
        narrow = links and not settings.tile
        across = _HALO_OF_STACKS if narrow else max(3 * model.size, _HALO_OF_PROBES)
        # The samples of the prior's pyramid, and of the finer probes, are the same in any block.
        self.alignment = 8 if narrow else 64
        self.halo = (*(link.reach for link in links), across, across)

    def tuned_to(self, survey: ChannelSurvey) -> "Denoising":
        assert survey.statistics is not None
        method = copy.copy(self)
        axes = list(zip(survey.statistics, survey.links or [None], strict=True))
        method._priors = [
            [self._prior(rows[component : component + 1], link) for rows, link in axes]
            for component in range(
                max(len(survey.noises), len(survey.statistics[0]), 2 - len(survey.links))
            )
        ]
        return method

    def _prior(self, statistics: Sequence[Doubles], link: Link | None) -> Model:
        """Return the prior along one axis, tuned to a component's `statistics` if there are any."""
        prior = self._model.tuned(statistics[0]) if statistics else self._model
        if link is None or link.share == link.strengthening == 1:
            return prior
        # A stronger prior has a larger α at the same curvature.
        factors = link.strengthening**-0.5, link.strengthening * link.share
        return prior.multiplied([factors] * len(prior.banks))

    def pose(self, observation: Observation, component: int) -> Posed:
        posed = pose(self._priors[component], observation)
        return posed._replace(solution=lambda x: with_what_is_clear(observation, posed.solution(x)))


class Deconvolution:
    """The method "foe" for a channel whose colours are blurred, each by one of the `kernels`."""

    def __init__(
        self, settings: Settings, model: Model, links: Sequence[Link], kernels: Sequence[Doubles]
    ) -> None:
        self._model, self._kernels, self._strength = model, kernels, settings.strength
        self._colours: list[Deblurring] = []
        self.steps, self.alignment = _BLURRED_STEPS[kernels[0].ndim], 2 ** len(model.coarser)
        self.solver: Solver = settings.solver or LevenbergMarquardt("cg", 0.0, self.steps)
        across = _HALO_OF_STACKS if links else _HALO_OF_PLANES
        halo = np.array([_BLURRED_REACH] * len(links) + [across] * 2)
        halo[-kernels[0].ndim :] += np.max([halo_of(kernel) for kernel in kernels], axis=0)
        self.halo: tuple[int, ...] = tuple(halo.tolist())

    def tuned_to(self, survey: ChannelSurvey) -> "Deconvolution":
        assert survey.statistics is not None
        method = copy.copy(self)
        method._colours = []
        colours = zip(survey.noises, self._kernels, survey.light, strict=True)
        for noise, kernel, (background, mean) in colours:
            if noise.sigma:
                # Of colours that were mixed, the first component is their brightness.
                blank = statistics([np.zeros((2, 2, 2))], bool(survey.links))
                rows = [each[0] if each else blank for each in survey.statistics]
                floor = (
                    -math.inf if background is None else (background - noise.level) / noise.sigma
                )
                typical = typical_sigma(noise, kernel, mean or 0.0)
                method._colours.append(
                    Deblurring(self._model, kernel, rows, floor, typical, self._strength)
                )
        return method

    def pose(self, observation: Observation, component: int) -> Posed:
        return self._colours[component].pose(observation)


class Pairwise:
    """The method "split-moves", which works plane by plane."""

    def __init__(self, settings: Settings) -> None:
        self.prior = settings.prior or PRIORS["linear"]
        self.solver: Solver = settings.solver or SplitMoves()
        self.halo: tuple[int, ...] = (24, 24)
        self.alignment, self.steps = 1, 60

    def tuned_to(self, survey: ChannelSurvey) -> "Pairwise":
        return self

    def pose(self, observation: Observation, component: int) -> Posed:
        return labelled(self.prior, observation)
