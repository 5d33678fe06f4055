"""The steps of training one prior, whatever its crops come from."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_foe._utils.hints import Doubles
from napari_foe._utils.parallel import spread
from napari_foe.experts.denoising import pose, solver_for
from napari_foe.experts.linear.chebyshev import settling_steps
from napari_foe.experts.model import Model
from napari_foe.physics.observation import Observation
from napari_foe.solving import minimize
from napari_foe.training import parameters as space
from napari_foe.training.adam import Adam
from napari_foe.training.crops import Crop, Crops
from napari_foe.training.loss import loss_and_gradients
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
        pairs = spread(lambda crop: gradients(model, crop, self.curvature)[1:], batch)
        parts = [part for loss, penalty in pairs for part in (adam.clipped(loss), penalty)]
        total = {name: np.sum([part[name] for part in parts], 0) / len(batch) for name in parts[0]}
        shares = _RATE_SHARES | {"shapes": 2 / math.sqrt(model.filters[0].size)}
        total = symmetrised(total, self._mirrors)
        adam.update(total, {name: rate * shares.get(name.split("/")[0], 1) for name in total})
        adam.parameters = symmetrised(space.constrained(adam.parameters), self._mirrors)


def gradients(
    model: Model, crop: Crop, curvature: float
) -> tuple[float, space.Parameters, space.Parameters]:
    """Return a crop's loss, its gradient by the parameters, and that of the curvature's penalty."""
    tuned = model.multiplied(model.factors(crop.statistics))
    capped = tuned.capped(curvature)
    loss, by_banks = loss_and_gradients(capped, crop, max(settling_steps(model, curvature), 4) + 2)
    by_loss = list(map(space.by_logarithms, capped.banks, by_banks))
    by_penalty = [
        space.by_logarithms(bank, space.curvature_penalty_gradient(bank, curvature))
        for bank in tuned.banks
    ]
    pull_back = partial(space.pull_back, model, crop.statistics)
    return loss, pull_back(by_loss), pull_back(by_penalty)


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
