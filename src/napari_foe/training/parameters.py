"""The unconstrained numbers that training moves, and the model that they stand for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct

from napari_foe.experts.model import Model

Parameters = dict[str, NDArray[Any]]

_PENALTY = 8.0


def first_model(size: int, count: int, pooled: bool, random: np.random.Generator) -> Model:
    """Return a model to start from: the non-constant DCT atoms, from low frequencies to high."""
    waves = dct(np.eye(size), norm="ortho", axis=0)
    pairs = sorted(np.ndindex(size, size), key=lambda pair: pair[0] ** 2 + pair[1] ** 2)[1:]
    atoms = np.array([np.outer(waves[row], waves[column]) for row, column in pairs])
    mixes = np.eye(len(atoms))[np.arange(count) % len(atoms)]
    mixes += random.normal(0, 0.1 / size, mixes.shape)
    mixes[len(atoms) :] += random.normal(0, 1 / size, mixes[len(atoms) :].shape)
    filters, alpha = 4 * np.tensordot(mixes, atoms, 1), np.full(count, 0.8 / count)
    if not pooled:
        return Model(filters, alpha)
    # Each filter gets an expert, and a weaker negative one that also listens to other filters.
    own = np.eye(count) + random.uniform(0, 0.4 / count, (count, count))
    context = 0.3 * own + 0.03 * random.random((count, count)) ** 4
    return Model(filters, np.r_[1.3 * alpha, -0.3 * alpha], np.r_[own, context])


def parameters_of(model: Model) -> Parameters:
    """Return the parameters that stand for `model`, with the mean taken off each filter."""
    shapes = model.filters - model.filters.mean(axis=(1, 2), keepdims=True)
    norms = np.sqrt(np.sum(shapes**2, axis=(1, 2), keepdims=True)) + 1e-12
    parameters = {
        "shapes": shapes / norms,
        "log_norms": np.log(norms),
        "log_alpha": np.log(np.abs(model.alpha) + 1e-12),
        "signs": np.where(model.alpha < 0, -1.0, 1.0),
    }
    if model.pooling is not None:
        parameters["root_pooling"] = np.sqrt(model.pooling)
    return parameters


def model_of(parameters: Parameters) -> Model:
    """Return the model that `parameters` stand for."""
    filters = parameters["shapes"] * np.exp(parameters["log_norms"])
    pooling = parameters["root_pooling"] ** 2 if "root_pooling" in parameters else None
    return Model(filters, parameters["signs"] * np.exp(parameters["log_alpha"]), pooling)


def pull_back(parameters: Parameters, slopes: Parameters) -> Parameters:
    """Turn `slopes` with respect to a model's arrays into those with respect to `parameters`."""
    shapes = parameters["shapes"]
    by_shape = slopes["filters"] * np.exp(parameters["log_norms"])
    by_norm = np.sum(by_shape * shapes, axis=(1, 2), keepdims=True)
    pulled = {
        "shapes": by_shape - by_norm * shapes - by_shape.mean(axis=(1, 2), keepdims=True),
        "log_norms": by_norm,
        "log_alpha": slopes["alpha"] * parameters["signs"] * np.exp(parameters["log_alpha"]),
    }
    if "root_pooling" in parameters:
        pulled["root_pooling"] = 2 * slopes["pooling"] * parameters["root_pooling"]
    return pulled


def constrained(parameters: Parameters, curvature: float) -> Parameters:
    """Return `parameters` with unit, zero-mean shapes, and a model no stiffer than `curvature`.

    The slope of the loss is only right at a converged minimum, and a stiff energy converges slowly:
    without this cap, training diverges.
    """
    shapes = parameters["shapes"] - parameters["shapes"].mean(axis=(1, 2), keepdims=True)
    shapes /= np.sqrt(np.sum(shapes**2, axis=(1, 2), keepdims=True)) + 1e-12
    parameters = parameters | {"shapes": shapes}
    excess = max(model_of(parameters).curvature / curvature, 1.0)
    return parameters | {"log_norms": parameters["log_norms"] - np.log(excess) / 2}


def stiffness_slopes(model: Model, curvature: float) -> Parameters:
    """Return the slopes of 8 · mean_ω max(0, c(ω) / `curvature` − 0.85)², for the curvature c.

    This penalty bends only the frequencies that come near the cap, where the cap itself would
    shrink every filter alike.
    """
    side = 4 * model.size
    pooling = np.eye(len(model.alpha)) if model.pooling is None else model.pooling
    weights = model.flat_weights
    spectra = np.fft.fft2(model.filters, (side, side))
    power = np.abs(spectra) ** 2
    excess = np.maximum(np.tensordot(weights, power, 1) / curvature - 0.85, 0)
    by_curvature = 2 * _PENALTY * excess / curvature
    by_weight = np.mean(power * by_curvature, axis=(1, 2))
    by_filter = np.fft.ifft2(spectra * by_curvature).real[:, : model.size, : model.size]
    return {
        "filters": 2 * weights[:, None, None] * by_filter,
        "alpha": pooling @ by_weight,
        "pooling": np.outer(model.alpha, by_weight),
    }
