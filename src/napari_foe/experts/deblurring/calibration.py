"""The prior for one blurred image, and the problem that it makes of each block."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_foe.experts.deblurring import spectrum
from napari_foe.experts.deblurring.light import with_light_of
from napari_foe.experts.deblurring.start import wiener_start
from napari_foe.experts.model import Model
from napari_foe.experts.problem import FoEProblem
from napari_foe.experts.tuning import statistics
from napari_foe.operators.convolution import Convolution
from napari_foe.operators.observation import Observation, Posed, Values
from napari_foe.psf.kernels import reach


class Factors(NamedTuple):
    """What a prior that was trained to denoise is multiplied by, to deconvolve."""

    filters: float
    weight: float
    #: The weight is also multiplied by this, for each halving of the scale.
    coarser: float = 1.0


#: For a PSF of two axes and of three. `benchmarks/fit_deconvolution.py` fits them.
FACTORS = {2: Factors(0.5, 0.5), 3: Factors(0.5, 0.5)}
K = dict(floor=50.0, under=3.0, rounds=8, expo=1.0, mode="pilot", light=True)
#: The scene has free pixels beyond the image until less than this share of the light comes from
#: further out. Along each axis of a PSF of two axes or three, they are at most so many.
_BEYOND_MARGIN, _WIDEST_MARGINS = 0.01, {2: (32, 32), 3: (16, 8, 8)}
#: Light is kept within this many pixels, or twice the distance that holds most of the PSF's.
_LEAST_SPAN, _MOST_SPAN = 16, 48


class Deblurring:
    """How one colour is deconvolved. `samples` of it, and its `floor`, are in units of σ."""

    def __init__(
        self,
        model: Model,
        kernel: Values,
        samples: Sequence[Observation],
        floor: float,
        strength: float,
    ) -> None:
        self.kernel, self._strength = kernel, strength
        self._floor = floor / strength
        self._margins = tuple(map(min, reach(kernel, _BEYOND_MARGIN), _WIDEST_MARGINS[kernel.ndim]))
        self._spans = [min(max(2 * far, _LEAST_SPAN), _MOST_SPAN) for far in reach(kernel, 0.1)]
        law = spectrum.fitted([sample.values for sample in samples], kernel)
        self._law = law._replace(amplitude=law.amplitude * K["under"] / strength**2)
        linked = samples[0].values.ndim - 2 if model.depth > 1 else 0
        pilots = [self._pilot(sample, law, floor) for sample in samples] if model.tuning else []
        factors = FACTORS[kernel.ndim]
        #: One for each linked axis, or else one for planes.
        self.priors = []
        for axis in range(max(linked, 1)):
            stacks = [np.moveaxis(pilot, axis, 0) for pilot in pilots]
            prior = model.tuned(statistics(stacks, bool(linked))) if stacks else model
            weight = factors.weight / max(linked, 1)
            scales = range(len(prior.banks))
            self.priors.append(
                prior.multiplied((factors.filters, weight * factors.coarser**n) for n in scales)
            )

    def _pilot(self, sample: Observation, law: spectrum.PowerLaw, floor: float) -> Values:
        """Return what a sample would look like with its noise but without its blur."""
        values, weights, scale = sample
        blur = Convolution(self.kernel, values.shape, (0,) * self.kernel.ndim)
        sharp = wiener_start(values, np.asarray(weights), blur, law, floor, 1)
        if K["mode"] == "data":
            sharp = values
        if scale is not None and K["mode"] == "local":
            sharp = (sharp - (floor if math.isfinite(floor) else sharp.mean())) / scale
        return sharp + np.random.default_rng(0).standard_normal(values.shape, np.float32)

    @property
    def halo(self) -> tuple[int, ...]:
        """How far a block must look, along each axis of the PSF, beyond what the prior needs."""
        return tuple(min(2 * far, _MOST_SPAN) for far in reach(self.kernel, 0.05))

    def pose(self, observation: Observation) -> Posed:
        """Return the problem of a block, whose values have been divided by the strength."""
        values, weights, scale = observation
        blur = Convolution(self.kernel, values.shape, self._margins)
        floor = self._floor_of(observation)

        def on_scene(array: Values | float) -> Values | float:
            widths = [(margin, margin) for margin in blur.margins]
            return (
                np.pad(np.broadcast_to(array, values.shape), widths, "edge")
                if np.ndim(array)
                else array
            )

        problem = FoEProblem(
            values,
            self.priors,
            1.0,
            data_weights=weights,
            noise_scale=None if scale is None else on_scene(scale ** K["expo"]),
            operator=blur,
            floor=on_scene(floor) if math.isfinite(self._floor) else None,
            floor_weight=K["floor"] * float(np.sum(self.kernel**2)),
        )

        def solution(scene: Values) -> Values:
            if not K["light"]:
                return np.maximum(scene[blur.inside], floor)
            return with_light_of(
                values, weights > 0, scene[blur.inside], self.kernel, floor, self._spans
            )

        start = wiener_start(values, np.asarray(weights), blur, self._law, floor, K["rounds"])
        return Posed(problem, start, solution)

    def _floor_of(self, observation: Observation) -> Values | float:
        """Return the floor, which gives way around anything that is clearly darker."""
        if (expected := self._floor) == -math.inf:
            return expected
        values, _, scale = observation
        depth = (expected - ndimage.uniform_filter(values, 5, axes=(-2, -1))) * self._strength
        darker = depth > 6 / 5 * (1 if scale is None else np.maximum(scale, 0.5))
        if not darker.any():
            return expected
        sides = [2 * margin + 5 for margin in self._margins]
        around = ndimage.maximum_filter(darker, sides, axes=range(-len(sides), 0))
        return np.where(around, -np.inf, expected)
