"""How far the minimum of the energy lies from a target, and how that depends on the model."""

import math

import numpy as np

from napari_foe._utils.hints import Singles
from napari_foe.experts.bank import FilterBank
from napari_foe.experts.first_guess import first_guess
from napari_foe.experts.linear.chebyshev import Chebyshev
from napari_foe.experts.model import Model
from napari_foe.experts.objective import Objective
from napari_foe.experts.problem import FoEProblem
from napari_foe.experts.trust_region import descend, last_point
from napari_foe.physics.observation import Observation
from napari_foe.training.crops import Crop
from napari_foe.training.parameters import Parameters

_PATCHES_AT_ONCE = 2048
#: Added to the Hessian. A descent of a few steps does not follow a nearly flat valley to its end.
_DAMPING = 0.15


def loss_and_gradients(model: Model, crop: Crop, effort: int) -> tuple[float, list[Parameters]]:
    """Return the log squared error of the energy's minimum, and its gradient by each bank's arrays.

    At the minimum x the energy's gradient g(x, θ) is 0, so the gradient of a loss L is −vᵀ ∂g/∂θ,
    where the true Hessian takes v to ∂L/∂x. The descent to x takes `effort` steps, and the search
    for v half as many again.
    """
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
    gradients = []
    for bank, _, level in objective.problem.banks():
        images = [layout.image(y), layout.image(v)]
        seen = images if level is None else map(level.apply, images)
        gradients.append(_mixed_derivative(bank, *seen))
    return math.log(squared / error[inner].size), gradients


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


def _mixed_derivative(bank: FilterBank, y: Singles, v: Singles) -> Parameters:
    """Return the gradient of F = vᵀ g(y) = Σ_P Σ_j α_j c_j / (1 + s_j) by the bank's arrays.

    Here r = B y and q = B v are filter responses, s = pooling · r²/2 and c = pooling · (r q).
    """
    count = len(bank.filters)
    y_all, v_all = (
        bank.patches(image.reshape(-1, *image.shape[-2:]))
        .transpose(3, 4, 5, 0, 1, 2)
        .reshape(bank.filters[0].size, -1)
        for image in (y, v)
    )
    filters = bank.filters.reshape(count, -1).astype(np.float32)
    pooling = (np.eye(count) if bank.pooling is None else bank.pooling).astype(np.float32)
    weighted_pooling = pooling.T * bank.alpha.astype(np.float32)
    by_filter, by_pooling = np.zeros(filters.shape), np.zeros(pooling.shape)
    by_alpha = np.zeros(len(pooling))
    for at in range(0, y_all.shape[1], _PATCHES_AT_ONCE):
        y_patches, v_patches = (each[:, at : at + _PATCHES_AT_ONCE] for each in (y_all, v_all))
        r, q = filters @ y_patches, filters @ v_patches
        squares, products = r * r / 2, r * q
        inverse = 1 / (1 + pooling @ squares)
        ratios = inverse * (pooling @ products)
        by_s = inverse * ratios  # and by c it is `inverse`; both lack the factor α, and this a sign
        weights = weighted_pooling @ inverse
        by_r = weights * q - r * (weighted_pooling @ by_s)
        by_filter += by_r @ y_patches.T + (weights * r) @ v_patches.T
        by_alpha += ratios.sum(axis=1)
        by_pooling += inverse @ products.T - by_s @ squares.T
    return {
        "filters": by_filter.reshape(bank.filters.shape),
        "alpha": by_alpha,
        "pooling": bank.alpha[:, None] * by_pooling,
    }
