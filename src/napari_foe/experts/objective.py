"""A Fields of Experts problem as the compiled kernels evaluate it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.memory import require_memory
from napari_foe._utils.parallel import spread, strips
from napari_foe.experts.kernels import filters as kernels
from napari_foe.experts.kernels import vectors as vector_kernels
from napari_foe.experts.kernels.filters import Floats
from napari_foe.experts.kernels.layout import Layout, zeros
from napari_foe.experts.problem import FoEProblem


class Objective:
    """The energy as a function of the flat float32 image y = (x − level) / σ.

    In these units the data term's curvature is 1, and float32 is precise enough whatever the
    image's offset. `evaluate` leaves the `gradient` and the Gauss–Newton `weights` of its point.
    """

    def __init__(self, problem: FoEProblem) -> None:
        require_memory(
            problem.noisy.size * (4 * len(problem.model.filters) + 100),
            f"Solving {problem.noisy.size:,} pixels with {len(problem.model.filters)} filters",
            "Use denoise(), which works in tiles.",
        )
        self.problem = problem
        self.layout = layout = Layout(problem.noisy.shape, problem.model)
        sample = problem.noisy[::7, ::7][problem.known[::7, ::7]]
        self._level = float(sample.mean()) if sample.size else 0.0
        self.noisy = self.flat(problem.noisy)
        self.known = layout.flat(problem.known)
        self.gradient = layout.zeros()
        self.weights = zeros(layout.positions * len(problem.model.filters))
        self.soften(1.0)

    def soften(self, factor: float) -> None:
        """From now on, evaluate the energy that has its filters divided by `factor`."""
        problem = self.problem
        #: What the model's filters are multiplied by.
        self.scale = problem.sigma / factor
        self.bank = self.layout.bank(self.scale, problem.weight, self._level / problem.sigma)
        #: The prior's largest curvature, and so about the condition of the linear systems.
        self.curvature = problem.weight * problem.model.curvature * self.scale * self.scale

    def flat(self, image: NDArray[Any]) -> Floats:
        """Return the y of an image x."""
        return self.layout.flat((image - self._level) * (1 / self.problem.sigma))

    def image(self, y: Floats) -> NDArray[np.float64]:
        """Return the image x of a y."""
        source, image = self.layout.image(y), np.empty(self.layout.shape)

        def convert(rows: slice) -> None:
            np.multiply(source[rows], self.problem.sigma, out=image[rows], dtype=np.float64)
            image[rows] += self._level

        spread(convert, strips(len(image), image.size))
        return image

    def evaluate(self, y: Floats) -> float:
        """Return the energy at `y`, and linearise there."""
        layout = self.layout
        data = layout.vector_pass(vector_kernels.fit_data, y, self.noisy, self.known, self.gradient)
        return data + layout.filter_pass(
            kernels.reweight, self.bank, layout.inside, y, self.weights, self.gradient
        )

    def multiply(self, v: Floats, out: Floats) -> float:
        """Add H v to `out` and return vᵀ H v, for the prior's Gauss–Newton matrix H."""
        return self.layout.filter_pass(kernels.multiply, self.bank, self.weights, v, out)
