"""The prior for one blurred image, and the problem that it makes of each block."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Doubles, Values
from napari_foe.experts.deblurring.light import with_light
from napari_foe.experts.deblurring.spectrum import Scene
from napari_foe.experts.deblurring.start import wiener_start
from napari_foe.experts.kernels.layout import single
from napari_foe.experts.model import Model
from napari_foe.experts.problem import FoEProblem
from napari_foe.experts.tuning import PLANE_STATISTICS
from napari_foe.physics.observation import Observation, Posed
from napari_foe.physics.operators.convolution import Convolution, mirrored_blur
from napari_foe.physics.psf.kernels import Kernel, reach


class Factors(NamedTuple):
    """What a prior that was trained to denoise is multiplied by, to deconvolve."""

    filters: float
    weight: float


#: For a PSF of two axes and of three. `benchmarks/fit_deconvolution.py` fits them.
FACTORS = {2: Factors(0.25, 0.9), 3: Factors(0.2, 0.99)}
#: Undoing a blur amplifies the noise, so the prior is tuned as for this many times σ.
_AMPLIFICATION = 3.0
#: The floor is this many times as stiff as the data are against a change of one pixel.
_FLOOR_STIFFNESS = 50.0
#: A pixel is clearly darker than the floor if the mean of this square around it is this many of
#: that mean's standard deviations below.
_SQUARE, _CLEARLY = 5, 6.0
#: The scene has free pixels beyond the image until less than this share of the light comes from
#: further out. Along each axis of a PSF of two axes or three, they are at most so many.
_BEYOND_MARGIN, _WIDEST_MARGINS = 0.01, {2: (32, 32), 3: (16, 8, 8)}
#: Light is kept within the distance that holds most of the PSF's, but within these limits.
_LEAST_SPAN, _MOST_SPAN = 10, 24
_MOST_ROUNDS = 24


def halo_of(kernel: Kernel) -> tuple[int, ...]:
    """Return how far a block must look, along each axis of a PSF, beyond what the prior needs."""
    return tuple(min(2 * far, 2 * _MOST_SPAN) for far in reach(kernel, 0.05))


class Deblurring:
    """How one colour is deconvolved, given its `statistics` along each linked axis, or of planes.

    Its `floor`, and the `typical` standard deviation of its pixels, are in units of its noise's σ.
    """

    def __init__(
        self,
        model: Model,
        kernel: Kernel,
        statistics: Sequence[Doubles],
        floor: float,
        typical: float,
        strength: float,
    ) -> None:
        self._kernel, self._strength, self._typical = kernel, strength, typical
        self._floor = floor / typical / strength
        widest = _WIDEST_MARGINS[kernel.ndim]
        self._margins = tuple(map(min, reach(kernel, _BEYOND_MARGIN), widest))
        self._spans = [min(max(far, _LEAST_SPAN), _MOST_SPAN) for far in reach(kernel, 0.1)]
        scene = Scene(statistics[-1], kernel)
        self._law = scene.law._replace(amplitude=scene.law.amplitude / strength**2)
        self._priors = _priors(model, scene, statistics, kernel.ndim)

    def pose(self, observation: Observation) -> Posed:
        """Return the problem of a block, whose values have been divided by the strength."""
        values, weights, scale = observation
        if (typical := self._typical) != 1:
            scale = np.asarray((1 if scale is None else scale) / typical)
            values, weights = values / typical, weights * typical**2
            observation = Observation(values, weights, scale)
        kernel, floor = self._kernel, self._floor_of(observation)
        blur, sharpness = Convolution(kernel, values.shape, self._margins), np.sum(kernel**2)
        widths = [(margin, margin) for margin in blur.margins]
        least = np.pad(floor, widths, "edge") if np.ndim(floor) else floor
        if scale is not None:
            scale = np.pad(np.broadcast_to(scale, values.shape), widths, "edge")
        problem = FoEProblem(
            values, self._priors, 1.0, data_weights=weights, noise_scale=scale, operator=blur,
            floor=least if math.isfinite(self._floor) else None,
            floor_weight=_FLOOR_STIFFNESS * float(sharpness),
        )  # fmt: skip

        def solution(scene: Values) -> Values:
            scene = np.maximum(scene, least)
            sharp, level = scene[blur.inside], scene.mean()
            # A stack is thin, and much light crosses its top and bottom. What leaves it counts as
            # if it came back, so that the result has the light that was measured.
            again = (
                mirrored_blur(single(sharp - level), kernel)
                if kernel.ndim == 3
                else blur.apply(single(scene - level))
            )
            return typical * with_light(
                sharp, again + level, observation, kernel, floor, self._spans
            )

        # The wider the blur, the longer it takes to find which pixels rest on the floor.
        rounds = min(math.ceil(0.7 / math.sqrt(sharpness)), _MOST_ROUNDS)
        return Posed(
            problem, wiener_start(values, weights, blur, self._law, floor, rounds), solution
        )

    def _floor_of(self, observation: Observation) -> Values | float:
        """Return the floor of a block, which gives way around anything that is clearly darker."""
        values, _, scale = observation
        if self._floor == -math.inf:
            return self._floor
        depth = (
            self._floor - ndimage.uniform_filter(values, _SQUARE, axes=(-2, -1))
        ) * self._strength
        darker = depth > _CLEARLY / _SQUARE * (1 if scale is None else np.maximum(scale, 0.5))
        if not darker.any():
            return self._floor
        sides = [2 * margin + _SQUARE for margin in self._margins]
        around = ndimage.maximum_filter(darker, sides, axes=range(-len(sides), 0))
        return np.where(around, -np.inf, self._floor)


def _priors(model: Model, scene: Scene, statistics: Sequence[Doubles], axes: int) -> list[Model]:
    """Return a prior for each linked axis, or else one for planes, under a PSF of so many `axes`."""
    if model.depth == 1:
        statistics = [statistics[-1][:PLANE_STATISTICS]]
    filters, weight = FACTORS[axes]
    factors = [(filters, weight / len(statistics))] * len(model.banks)
    sharp = (
        scene.statistics(each, axes == 3 and each is statistics[-1], _AMPLIFICATION)
        for each in statistics
    )
    return [model.tuned(each).multiplied(factors) for each in sharp]
