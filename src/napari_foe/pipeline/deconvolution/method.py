"""Deconvolution as the method of one channel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe.experts.deblurring.posing import Deblurring
from napari_foe.experts.denoising import in_sigma_units
from napari_foe.experts.levenberg_marquardt import LevenbergMarquardt
from napari_foe.experts.model_files import load_model
from napari_foe.physics.data_term.cleaning import Place, Treatment, clean
from napari_foe.physics.noise.model import Noise
from napari_foe.physics.observation import Observation, Posed
from napari_foe.physics.psf.kernels import Kernel
from napari_foe.pipeline.deconvolution.observing import Units
from napari_foe.pipeline.deconvolution.survey import floor_of
from napari_foe.pipeline.settings import Settings
from napari_foe.solving import Solver

#: For a PSF of two axes and of three: the steps after which the picture hardly improves. Every block
#: takes them all, so that neighbours agree.
STEPS = {2: 14, 3: 7}
#: How far the prior looks, beyond the PSF: in pixels, for planes and for stacks, and in planes.
_HALO_OF_PLANES, _HALO_OF_STACKS, _HALO_IN_PLANES = 32, 16, 6


class Part(NamedTuple):
    """A window of the image: its pixels as a block has them, and its place."""

    pixels: Doubles
    place: Place


class Deconvolution:
    """The `Method` of a channel of which these are `parts`. Each of its colours has a kernel."""

    def __init__(
        self,
        settings: Settings,
        linked: tuple[int, ...],
        parts: Sequence[Part],
        noises: Sequence[Noise],
        kernels: Sequence[Kernel],
    ) -> None:
        model = in_sigma_units(load_model(settings.model))
        if model.depth > 1:
            raise ValueError("model must be one for planes. Pass the model whose stack this is.")
        model = model.stack if linked and model.stack else model
        treatment = Treatment(1.0, settings.hot_pixels, settings.stripes)
        #: Of each colour; None for one that is blank.
        self.units: list[Units | None] = []
        #: The intensity below which each colour that has units is not expected to go.
        self.floors: list[float] = []
        self._colours: list[Deblurring] = []
        for colour, (noise, kernel) in enumerate(zip(noises, kernels, strict=True)):
            if not noise.sigma:
                self.units.append(None)
                continue
            cleaned = [clean(p.pixels[..., colour], noise, treatment, p.place) for p in parts]
            self.units.append(units := Units(noise, kernel, cleaned))
            self.floors.append(floor := floor_of([each.pixels for each in cleaned], noise))
            samples = list(map(units.observation, cleaned))
            self._colours.append(
                Deblurring(model, kernel, samples, float(units.of(floor)), settings.strength)
            )
        self.steps, self.alignment = STEPS[kernels[0].ndim], 2 ** len(model.coarser)
        self.solver: Solver = settings.solver or LevenbergMarquardt("cg", 0.0, self.steps)
        halo = np.array(
            [_HALO_IN_PLANES] * len(linked) + [_HALO_OF_STACKS if linked else _HALO_OF_PLANES] * 2
        )
        if self._colours:
            blur = np.max([each.halo for each in self._colours], axis=0)
            halo[-len(blur) :] += blur
        self.halo: tuple[int, ...] = tuple(halo.tolist())

    def pose(self, observation: Observation, component: int) -> Posed:
        """Return the problem of a block's colour `component`, counted among those with units."""
        return self._colours[component].pose(observation)


def check_settings(settings: Settings) -> None:
    """Refuse the settings that only denoising can honour."""
    if settings.method != "foe":
        raise ValueError(
            f'Deconvolution needs method="foe": {settings.method} cannot model a blur.'
        )
    solver = settings.solver
    if solver and not (
        isinstance(solver, LevenbergMarquardt) and solver.linear_solver != "cholmod"
    ):
        raise ValueError(
            f'solver must be LevenbergMarquardt with "cg" or "chebyshev" to deconvolve, not {solver}.'
        )
