"""How far the minimum of the energy lies from a target, and how that depends on the model."""

import math
from functools import cache
from typing import Any

import autograd.numpy as anp
import numpy as np

from napari_foe._utils.hints import Doubles, Singles, Values
from napari_foe.experts.bank import FilterBank
from napari_foe.experts.first_guess import first_guess
from napari_foe.experts.linear.chebyshev import Chebyshev, settling_steps
from napari_foe.experts.objective import Objective
from napari_foe.experts.problem import FoEProblem
from napari_foe.experts.trust_region import descend, last_point
from napari_foe.physics.observation import Observation
from napari_foe.training.crops import Crop
from napari_foe.training.parameters import BankArrays, Parameters, banks_of, gradient_of, model_of

#: The weight of the penalty on the curvature, and the share of the cap at which it sets in.
_PENALTY, _ONSET = 8.0, 0.85
#: Added to the Hessian. A descent of a few steps does not follow a nearly flat valley to its end.
_DAMPING = 0.15


def loss_and_gradient(
    parameters: Parameters, crop: Crop, curvature: float
) -> tuple[float, Parameters]:
    """Return the log squared error of the energy's minimum, and its gradient by the `parameters`.

    At the minimum x the energy's gradient g(x, θ) is 0, so the gradient of a loss L is that of
    vᵀ g(x, θ) for fixed x and v, where the true Hessian takes v to −∂L/∂x. The prior is capped at
    this `curvature`.
    """
    model = model_of(parameters, curvature)
    effort = max(settling_steps(model, curvature), 4) + 2
    model = model.multiplied(model.factors(crop.statistics)).capped(curvature)
    objective = Objective(FoEProblem(crop.noisy, model, 1.0))
    layout = objective.layout
    observation = Observation(crop.noisy, np.ones(crop.noisy.shape, bool))
    y = objective.flat(first_guess(observation) if model.coarser else crop.noisy)
    points = descend(objective, Chebyshev(objective), y, objective.evaluate(y), 0.0)
    y = last_point(points, effort, y)
    x, margin = objective.image(y), 0 if model.coarser else model.size - 1
    inner = np.s_[..., margin : x.shape[-2] - margin, margin : x.shape[-1] - margin]
    error = np.zeros_like(x)
    error[inner] = (x - crop.target)[inner]
    squared = (0 if crop.noisy_target else np.sum(error**2)) + crop.floor * error[inner].size
    v = _solve_hessian(objective, y, layout.flat(-2 * error / squared), 3 * effort // 2)
    patches = [
        [
            patches_of(bank, each if level is None else level.apply(each))
            for each in map(layout.image, (y, v))
        ]
        for bank, _, level in objective.problem.banks()
    ]

    def along_v(values: Parameters) -> Any:
        pairs = zip(banks_of(values, crop.statistics), model.banks, patches, strict=True)
        return sum(
            slope_along(_capped(bank, plain, curvature), *seen) for bank, plain, seen in pairs
        )

    return math.log(squared / error[inner].size), gradient_of(along_v, parameters)


def curvature_penalty(parameters: Parameters, statistics: Doubles, curvature: float) -> Any:
    """Return the mean square by which the curvature exceeds most of its cap, over the frequencies.

    The gradient of the loss is only right at a converged minimum, and an ill-conditioned energy
    converges slowly, so the curvature is capped. This penalty bends only the frequencies that come
    near the cap, where the cap itself would shrink every filter alike.
    """
    total = 0.0
    for bank in banks_of(parameters, statistics):
        excess = anp.maximum(_curvatures(bank) / curvature - _ONSET, 0)
        total = total + _PENALTY * anp.mean(anp.where(excess < 1, excess**2, 2 * excess - 1))
    return total


def _curvatures(bank: BankArrays, frequencies: slice = slice(None)) -> Any:
    """Return `FilterBank.curvatures` at these of its flattened `frequencies`."""
    weights = bank.alpha if bank.pooling is None else bank.alpha @ bank.pooling
    filters = anp.reshape(bank.filters, (len(weights), -1))
    return anp.maximum(weights, 0) @ sum(
        (filters @ each[:, frequencies]) ** 2 for each in _waves(bank.filters.shape[1:])
    )


@cache
def _waves(shape: tuple[int, ...]) -> tuple[Doubles, Doubles]:
    """Return the real and the imaginary part of the spectrum of each tap of a filter."""
    taps = np.eye(math.prod(shape))
    spectra = FilterBank(taps.reshape(-1, *shape), np.ones(len(taps))).spectra.reshape(
        len(taps), -1
    )
    return spectra.real.copy(), spectra.imag.copy()


def _capped(bank: BankArrays, plain: FilterBank, curvature: float) -> BankArrays:
    """Return a `bank` as `Model.capped` does, given the `plain` bank that this gave."""
    if plain.curvatures.max() < (1 - 1e-9) * curvature:
        return bank
    peak = slice(at := int(plain.curvatures.argmax()), at + 1)
    return bank._replace(filters=bank.filters * anp.sqrt(curvature / _curvatures(bank, peak)[0]))


def patches_of(bank: FilterBank, image: Values) -> Values:
    """Return every patch of an `image` as a column."""
    patches = bank.patches(image.reshape(-1, *image.shape[-2:]))
    return patches.transpose(3, 4, 5, 0, 1, 2).reshape(bank.filters[0].size, -1)


def slope_along(bank: BankArrays, y: Values, v: Values) -> Any:
    """Return the derivative of a bank's penalty along `v`, at `y`. Both are given as `patches_of`."""
    filters = anp.reshape(bank.filters, (len(bank.filters), -1)).astype(np.float32)
    pooling = (np.eye(len(bank.alpha)) if bank.pooling is None else bank.pooling).astype(np.float32)
    responses, changes = filters @ y, filters @ v
    ratios = pooling @ (responses * changes) / (1 + pooling / 2 @ (responses * responses))
    return bank.alpha.astype(np.float32) @ anp.sum(ratios, axis=1)


def _solve_hessian(objective: Objective, y: Singles, right: Singles, steps: int) -> Singles:
    """Solve H v = `right` by conjugate gradients, with H from differences of the gradient.

    The objective must have been evaluated at `y` last.
    """
    gradient = objective.gradient.copy()
    v, residual, direction = np.zeros_like(right), right.copy(), right.copy()
    norm = first = float(residual @ residual)
    for _ in range(steps):
        if norm <= 1e-10 * first:
            break
        length = float(direction @ direction)
        nudge = 1e-3 * math.sqrt(len(y) / length)
        objective.evaluate(y + nudge * direction)
        product = (objective.gradient - gradient) / nudge + _DAMPING * direction
        curvature = float(direction @ product)
        if curvature < 0.3 * length:  # nearly a saddle, where the minimum jumps instead of moving
            break
        v += norm / curvature * direction
        residual -= norm / curvature * product
        norm, previous = float(residual @ residual), norm
        direction = residual + norm / previous * direction
    return v
