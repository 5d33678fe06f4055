"""The steps of training one prior, whatever its crops come from."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe._utils.parallel import run_all, spread
from napari_foe.experts.denoising import pose, solver_for
from napari_foe.experts.model import Model
from napari_foe.physics.observation import Observation
from napari_foe.solving import minimize
from napari_foe.training import parameters as space
from napari_foe.training.adam import Adam
from napari_foe.training.crops import Crop, Crops
from napari_foe.training.loss import curvature_penalty, loss_and_gradient
from napari_foe.training.symmetry import mirrors_of, symmetrised

#: The share of the learning rate that each kind of parameter gets. Shapes get 2 over their side.
_RATE_SHARES = {"root_pooling": 0.5, "outputs": 0.08, "inputs": 0.08, "biases": 0.3}


@dataclass
class Descent:
    """A prior's optimiser, its source of crops, and the cap on its curvature."""

    adam: Adam
    crops: Crops
    curvature: float

    def __post_init__(self) -> None:
        self._mirrors = mirrors_of(space.model_of(self.adam.parameters, self.curvature))

    def model(self, parameters: space.Parameters | None = None) -> Model:
        """Return the prior as it stands, or for other `parameters`."""
        model = space.model_of(parameters or self.adam.parameters, self.curvature)
        return model if model.tuning else model.capped(self.curvature)

    def step(self, rate: float, random: np.random.Generator) -> None:
        """Move the parameters against the gradient of one batch: four planes, or two stacks."""
        adam, model = self.adam, space.model_of(self.adam.parameters, self.curvature)
        batch = self.crops.draw(random, 4 if model.depth == 1 else 2)
        start, most = adam.parameters, self.curvature
        # The penalty on the curvature is taken for one crop of the batch, which is enough on average.
        penalty = partial(curvature_penalty, statistics=batch[0].statistics, curvature=most)
        *losses, total = run_all(
            [partial(_gradient, start, crop, most) for crop in batch]
            + [partial(space.gradient_of, penalty, start)]
        )
        for loss in map(adam.clipped, losses):
            total = {name: part + loss[name] / len(batch) for name, part in total.items()}
        shares = _RATE_SHARES | {"shapes": 2 / math.sqrt(model.filters[0].size)}
        total = symmetrised(total, self._mirrors)
        adam.update(total, {name: rate * shares.get(name.split("/")[0], 1) for name in total})
        adam.parameters = symmetrised(space.constrained(adam.parameters), self._mirrors)


def _gradient(parameters: space.Parameters, crop: Crop, curvature: float) -> space.Parameters:
    return loss_and_gradient(parameters, crop, curvature)[1]


def denoised(model: Model, crops: list[Crop]) -> list[Doubles]:
    """Return each crop as `denoise` would give it with `model`."""

    def solve(crop: Crop) -> Doubles:
        observation = Observation(crop.noisy, np.ones(crop.noisy.shape, bool))
        problem, start, solution = pose(model.tuned(crop.statistics), observation)
        return np.asarray(solution(np.asarray(minimize(problem, solver_for(model), start).image)))

    return spread(solve, crops)


def schedule(share: float, step: int) -> float:
    """Return the share of the learning rate at this `share` of a run: it warms up, then decays."""
    return min(1, (step + 1) / 20) * (1 + math.cos(math.pi * share)) / 2
