"""The methods. Each has a recipe that turns a block into problems, and a solver for those."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.experts.deblurring.posing import Deblurring, effort_for, halo_of
from napari_foe.experts.deblurring.prior import trained_model
from napari_foe.experts.deblurring.richardson_lucy import RichardsonLucy, pose_counts
from napari_foe.experts.denoising import at_strength, in_sigma_units, pose, solver_for
from napari_foe.experts.fusion_moves import FusionMoves
from napari_foe.experts.levenberg_marquardt import LevenbergMarquardt
from napari_foe.experts.model import Model
from napari_foe.experts.model_files import load_model
from napari_foe.movies.repeats import SIDE
from napari_foe.movies.series import Series
from napari_foe.movies.stages import Align, Decompose, Deinterleave, Restore
from napari_foe.noise.model import Noise
from napari_foe.pairwise.denoising import PRIORS, labelled
from napari_foe.pairwise.moves.split_moves import SplitMoves
from napari_foe.pipeline.recipe import Deblur, Recipe, Solve, Stabilise
from napari_foe.pipeline.settings import Settings
from napari_foe.pipeline.survey.linking import Link
from napari_foe.pipeline.survey.survey import ChannelSurvey
from napari_foe.solving import Solver
from napari_foe.solving.observation import Light
from napari_foe.solving.stage import Stage

#: The halo of a deconvolution's prior, in pixels, for planes and for stacks.
_HALO_OF_PLANES, _HALO_OF_STACKS = 48, 16
#: The halo of a denoising guide. The default blocks of a stack can afford only the second.
_HALOS_OF_GUIDES = 96, 32
#: A deconvolution's halo along a linked axis, in planes.
_BLURRED_REACH = 6
#: A survey that was frozen without a background gets one so many σ below its typical intensity.
_FAR_BELOW = 300.0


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
        """Return the method with the weights that suit a `survey`. Only its recipe can pose."""

    def recipe(self) -> Recipe:
        """Return the stages of each block."""


def model_for(settings: Settings, blurred: bool) -> Model:
    """Return the model that `settings` name. A guide cannot deconvolve, so another stands in for it."""
    model = load_model(settings.model)
    return trained_model() if blurred and model.guide else model


def method_for(settings: Settings, links: Sequence[Link], kernels: Sequence[Doubles]) -> Method:
    """Return the method of a channel with these `links`, and with `kernels` if it is blurred."""
    if settings.method == "split-moves":
        return Pairwise(settings)
    if settings.method == "richardson-lucy":
        return Classic(settings, links, kernels)
    model = in_sigma_units(model_for(settings, bool(kernels)))
    if model.depth > 1:
        raise ValueError("model must be one for planes. Pass the model whose stack this is.")
    model = model.stack if links and model.stack else model
    if kernels:
        return Deconvolution(settings, model, links, kernels)
    return Denoising(settings, model, links)


def check_settings(settings: Settings, blurred: bool) -> None:
    """Refuse the settings that cannot be honoured, in denoising or of a `blurred` image."""
    solver = settings.solver
    if not blurred and settings.method == "richardson-lucy":
        raise ValueError('The method "richardson-lucy" needs a PSF. Use it to deconvolve.')
    if blurred and settings.method == "split-moves":
        raise ValueError(
            f'Deconvolution needs method="foe": {settings.method} cannot model a blur.'
        )
    if blurred and solver and getattr(solver, "linear_solver", "") == "cholmod":
        raise ValueError('The linear solver "cholmod" cannot be used to deconvolve. Take another.')
    if isinstance(solver, FusionMoves):
        raise ValueError(
            "solver FusionMoves rounds to whole grey levels, which would spoil a picture in units "
            "of σ. Use it on a FoEProblem, or in Compare solvers."
        )


def obstacle_to_linking(settings: Settings) -> str | None:
    """Return why planes cannot be linked with these settings, or None if they can."""
    if settings.method != "foe":
        return f"the method {settings.method} works plane by plane"
    if load_model(settings.model).stack is None:
        return 'the model has no prior for stacks, as "default" and "fast" have'
    if getattr(settings.solver, "linear_solver", None) == "cholmod":
        return 'the linear solver "cholmod" takes single planes'
    return None


class Denoising:
    """The method "foe", with the `model` as the prior along each linked axis."""

    def __init__(self, settings: Settings, model: Model, links: Sequence[Link]) -> None:
        self._model = model = at_strength(model, settings.strength)
        self._planes = at_strength(in_sigma_units(load_model(settings.model)), settings.strength)
        self._series, self._follows_motion = Series(), settings.motion == "auto"
        #: For each colour component, the prior along each axis.
        self._priors: list[list[Model]] = []
        usual = solver_for(model, settings.strength)
        self.solver: Solver = settings.solver or usual
        self.steps = min(usual.max_steps, 30)
        across = max(3 * model.size, _HALOS_OF_GUIDES[bool(links and not settings.tile)])
        # The pyramids' samples, the patches of a basis and the windows of waves are those of any block.
        self.alignment = SIDE
        self.halo = (*(link.reach for link in links), across, across)

    def tuned_to(self, survey: ChannelSurvey) -> "Denoising":
        assert survey.statistics is not None
        method = copy.copy(self)
        # The pictures of a temporal basis differ too much for one prior without a guide.
        method._series = Series(
            survey.series.period, survey.series.repeats and bool(self._planes.guide)
        )
        if len(self.halo) == 3:
            method.halo = (survey.links[0].reach * survey.series.period, *self.halo[1:])
        axes = list(zip(survey.statistics, survey.links or [None], strict=True))
        method._priors = [
            [method._prior(rows[component : component + 1], link) for rows, link in axes]
            for component in range(len(survey.noises))
        ]
        return method

    def _prior(self, statistics: Sequence[Doubles], link: Link | None) -> Model:
        """Return the prior along one axis, tuned to a component's `statistics` if there are any."""
        prior = self._model.tuned(statistics[0]) if statistics else self._model
        if link is None or link.share == 1:
            return prior
        return prior.multiplied([(1.0, link.share)] * len(prior.banks))

    def recipe(self) -> Recipe:
        (period, repeats), axes = self._series, len(self.halo) - 2
        stages: dict[Stage[Any], bool] = {
            Stabilise(): True,
            Deinterleave(period): axes == 1 and period > 1,
            Align(repeats): axes == 1 and self._follows_motion,
            Restore(): axes > 0 and self._model.guide is not None,
            Decompose(self._planes): axes == 1 and repeats,
        }
        solve = Solve([partial(pose, priors) for priors in self._priors])
        return Recipe([*(stage for stage, used in stages.items() if used), solve])


class Deconvolution:
    """The method "foe" for a channel whose colours are blurred, each by one of the `kernels`."""

    def __init__(
        self, settings: Settings, model: Model, links: Sequence[Link], kernels: Sequence[Doubles]
    ) -> None:
        self._model, self._kernels, self._strength = model, kernels, settings.strength
        own = in_sigma_units(load_model(settings.model))
        self._along = trained_model("deconvolution-time") if own.guide else own.stack
        self._colours: list[Deblurring] = []
        # Every block takes all the steps, so that neighbours agree.
        self.steps = max(effort_for(kernel).steps for kernel in kernels)
        self.steps //= 1 + (settings.model == "fast")
        self.solver: Solver = settings.solver or LevenbergMarquardt("diagonal", 0.0, self.steps)
        self.halo, self.alignment = _blurred_halo(links, kernels), 2 ** len(model.coarser)

    def tuned_to(self, survey: ChannelSurvey) -> "Deconvolution":
        method, colours = copy.copy(self), _colours(survey, self._kernels, self._strength)
        unblurred = len(survey.links) + 2 - self._kernels[0].ndim
        others = [self._along] * unblurred if self._along else []
        method._colours = [Deblurring(self._model, *each, others) for each in colours]
        return method

    def recipe(self) -> Recipe:
        return Recipe([Stabilise(), Deblur([each.pose for each in self._colours])])


class Classic:
    """The method "richardson-lucy"."""

    def __init__(
        self, settings: Settings, links: Sequence[Link], kernels: Sequence[Doubles]
    ) -> None:
        solver = settings.solver or RichardsonLucy()
        assert isinstance(solver, RichardsonLucy)
        self.solver: Solver = solver
        self._kernels, self._strength = kernels, settings.strength
        self._colours: list[tuple[Doubles, Light]] = []
        self.halo, self.alignment, self.steps = _blurred_halo(links, kernels), 1, solver.iterations

    def tuned_to(self, survey: ChannelSurvey) -> "Classic":
        method = copy.copy(self)
        method._colours = _colours(survey, self._kernels, self._strength)
        return method

    def recipe(self) -> Recipe:
        posers = [partial(pose_counts, kernel=k, light=light) for k, light in self._colours]
        return Recipe([Stabilise(), Solve(posers)])


def _colours(
    survey: ChannelSurvey, kernels: Sequence[Doubles], strength: float
) -> list[tuple[Doubles, Light]]:
    """Return the kernel and the light of each colour that has noise."""
    colours = zip(survey.noises, kernels, survey.light, strict=True)
    return [(kernel, _light(n, light, strength)) for n, kernel, light in colours if n.sigma]


def _blurred_halo(links: Sequence[Link], kernels: Sequence[Doubles]) -> tuple[int, ...]:
    halo = np.array(
        [_BLURRED_REACH] * len(links) + [_HALO_OF_STACKS if links else _HALO_OF_PLANES] * 2
    )
    halo[-kernels[0].ndim :] += np.max([halo_of(kernel) for kernel in kernels], axis=0)
    return tuple(halo.tolist())


def _light(noise: Noise, light: Sequence[float | None], strength: float) -> Light:
    """Return the `light` of a survey in the units of an observation."""
    background, typical = light[0], noise.level if light[1] is None else light[1]
    details = tuple(each or 0.0 for each in light[2:])
    background = typical - _FAR_BELOW * noise.sigma if background is None else background
    low, middle = ((each - noise.level) / noise.sigma / strength for each in (background, typical))
    if noise.curve:  # the observation's weights have it
        return Light(low, middle, 1.0, 0.0, details)
    dark = (noise.sigma_at(background) / noise.sigma) ** 2
    return Light(low, middle, dark, noise.gain / noise.sigma * strength, details)


class Pairwise:
    """The method "split-moves", which works plane by plane."""

    def __init__(self, settings: Settings) -> None:
        self.prior = settings.prior or PRIORS["linear"]
        self.solver: Solver = settings.solver or SplitMoves()
        self.halo: tuple[int, ...] = (24, 24)
        self.alignment, self.steps = 1, 60

    def tuned_to(self, survey: ChannelSurvey) -> "Pairwise":
        return self

    def recipe(self) -> Recipe:
        return Recipe([Stabilise(), Solve([partial(labelled, self.prior)] * 3)])
