"""How far the minimum of the energy lies from a clean crop, and how that depends on the model."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from napari_foe.experts.kernels.filters import Floats
from napari_foe.experts.linear.chebyshev import Chebyshev
from napari_foe.experts.model import Model
from napari_foe.experts.objective import Objective
from napari_foe.experts.problem import FoEProblem
from napari_foe.experts.trust_region import descend, last_point
from napari_foe.training.parameters import Parameters

#: The error, in units of σ², below which a crop no longer counts as better.
_ERROR_FLOOR = 0.1


def loss_and_slopes(
    model: Model, clean: NDArray[Any], noisy: NDArray[Any], effort: int
) -> tuple[float, Parameters]:
    """Return the log squared error of the energy's minimum, and its slopes by the model's arrays.

    Both images are in units of σ. At the minimum x the gradient g(x, θ) is 0, so the slope of a
    loss L is −vᵀ ∂g/∂θ, where the true Hessian takes v to ∂L/∂x. The descent to x takes `effort`
    steps, and the search for v twice as many.
    """
    objective = Objective(FoEProblem(noisy, model, 1.0))
    y = objective.noisy.copy()
    points = descend(objective, Chebyshev(objective), y, objective.evaluate(y), 0.0)
    y = last_point(points, effort, y)
    x = objective.image(y)
    inner = tuple(slice(model.size - 1, side + 1 - model.size) for side in x.shape)
    error = np.zeros_like(x)
    error[inner] = (x - clean)[inner]
    squared = np.sum(error**2) + _ERROR_FLOOR * error[inner].size
    v = _solve_hessian(objective, y, objective.layout.flat(2 * error / squared), 2 * effort)
    slopes = _mixed_derivative(model, objective.layout.image(y), objective.layout.image(v))
    return math.log(squared / error[inner].size), {name: -slope for name, slope in slopes.items()}


def _solve_hessian(objective: Objective, y: Floats, right: Floats, steps: int) -> Floats:
    """Solve H v = `right` by conjugate gradients, with H from differences of the gradient."""
    objective.evaluate(y)
    gradient = objective.gradient.copy()
    v, residual, direction = np.zeros_like(right), right.copy(), right.copy()
    norm = float(residual @ residual)
    for _ in range(steps):
        if norm == 0:
            break
        length = float(direction @ direction)
        nudge = 1e-3 * math.sqrt(len(y) / length)
        objective.evaluate(y + nudge * direction)
        product = (objective.gradient - gradient) / nudge
        curvature = float(direction @ product)
        if curvature < 0.1 * length:  # nearly a saddle, where the minimum jumps instead of moving
            break
        v += norm / curvature * direction
        residual -= norm / curvature * product
        norm, previous = float(residual @ residual), norm
        direction = residual + norm / previous * direction
    return v


def _mixed_derivative(model: Model, y: Floats, v: Floats) -> Parameters:
    """Return the slopes of F = vᵀ g(y) = Σ_P Σ_j α_j c_j / (1 + s_j) by the model's arrays.

    Here r = B y and q = B v are filter responses, s = pooling · r²/2 and c = pooling · (r q).
    """
    count, window = len(model.filters), (model.size, model.size)
    y_patches, v_patches = (
        sliding_window_view(image, window).transpose(2, 3, 0, 1).reshape(model.size**2, -1)
        for image in (y, v)
    )
    filters = model.filters.reshape(count, -1).astype(np.float32)
    pooling = (np.eye(count) if model.pooling is None else model.pooling).astype(np.float32)
    r, q = filters @ y_patches, filters @ v_patches
    squares, products = r * r / 2, r * q
    inverse = 1 / (1 + pooling @ squares)
    by_alpha = inverse * (pooling @ products)
    by_c = model.alpha.astype(np.float32)[:, None] * inverse
    by_s = -by_c * by_alpha
    weights = pooling.T @ by_c
    by_r = weights * q + r * (pooling.T @ by_s)
    by_filter = by_r @ y_patches.T + (weights * r) @ v_patches.T
    return {
        "filters": by_filter.reshape(model.filters.shape),
        "alpha": by_alpha.sum(axis=1),
        "pooling": by_c @ products.T + by_s @ squares.T,
    }
