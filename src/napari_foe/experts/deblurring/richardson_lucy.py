"""Plain Richardson–Lucy deconvolution, as a reference that readers and reviewers know."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from napari_foe._utils.checks import whole_number
from napari_foe._utils.hints import Singles, Values
from napari_foe.experts.deblurring.posing import blur_for
from napari_foe.optics.kernels import Kernel
from napari_foe.optics.operators.convolution import Convolution
from napari_foe.solving import Solver, Step, Steps
from napari_foe.solving.observation import Light, Observation, Posed


@dataclass(frozen=True, eq=False)
class CountsProblem:
    """Poisson's deviance of the `known` `counts`, which are a blurred scene plus a `pedestal`."""

    counts: Singles
    known: Singles
    blur: Convolution
    pedestal: float

    def expected(self, image: ArrayLike) -> Values:
        """Return the mean counts of a scene."""
        return np.maximum(self.blur.apply(np.asarray(image, np.float32)), 0) + np.float32(
            self.pedestal
        )

    def deviance(self, expected: Values) -> float:
        """Return the energy of a scene that has these `expected` counts."""
        return float(np.sum(self.known * special.kl_div(self.counts, expected), dtype=float))

    def energy(self, image: ArrayLike) -> float:
        return self.deviance(self.expected(image))

    def starting_image(self, start: ArrayLike | None) -> Singles:
        return np.full(
            self.blur.input_shape, self.counts.mean() if start is None else start, np.float32
        )


@dataclass(frozen=True)
class RichardsonLucy(Solver):
    """Richardson–Lucy's multiplicative steps, with no prior, for `deconvolve`.

    Parameters
    ----------
    iterations
        The number of steps. More give a sharper and noisier result.

    References
    ----------
    Richardson, Journal of the Optical Society of America 62, 1972. Lucy, Astronomical Journal 79, 1974.
    """

    iterations: int = 30
    solves: ClassVar[type] = CountsProblem

    def __post_init__(self) -> None:
        vars(self)["iterations"] = whole_number("iterations", self.iterations, least=1)

    def steps(self, problem: CountsProblem, start: np.ndarray) -> Steps:
        scene, seen = start, np.maximum(problem.blur.adjoint(problem.known), np.float32(1e-3))
        for _ in range(self.iterations):
            yield Step(scene, problem.deviance(expected := problem.expected(scene)))
            ratios = problem.known * problem.counts / expected
            scene = scene * np.maximum(problem.blur.adjoint(ratios), 0) / seen
        yield Step(scene, problem.energy(scene))
        return None


def pose_counts(observation: Observation, kernel: Kernel, light: Light) -> Posed:
    """Return the problem of a block, from a flat scene. The scene just outside is solved for too."""
    values, weights, _ = observation
    blur = blur_for(kernel, values.shape)
    pedestal = max(light.dark / light.gain, 1e-3) if light.gain else 3 * light.dark**0.5
    counts = np.maximum(values - light.background + pedestal, 0).astype(np.float32)
    known = np.broadcast_to(weights > 0, values.shape).astype(np.float32)
    problem = CountsProblem(counts, known, blur, pedestal)
    start = problem.starting_image(max(light.typical - light.background, light.dark**0.5))
    return Posed(problem, start, lambda scene: scene[blur.inside] + np.float64(light.background))
