"""The unconstrained numbers that training moves, and the prior that they stand for.

The names of a coarser bank's numbers end in its level, as in "shapes/1".
"""

from dataclasses import replace

import numpy as np
from scipy import fft

from napari_foe.experts.bank import Doubles, FilterBank
from napari_foe.experts.model import Model
from napari_foe.experts.tuning import Tuning

Parameters = dict[str, Doubles]

_PENALTY = 8.0
_HIDDEN = 24
_TUNING = ("centre", "inputs", "biases", "outputs")


def _cosines(shape: tuple[int, ...]) -> Doubles:
    """Return the non-constant DCT atoms, from low frequencies to high."""
    orders = sorted(np.ndindex(shape), key=lambda order: sum(n**2 for n in order))[1:]
    atoms = np.zeros((len(orders), *shape))
    atoms[range(len(orders)), *np.transpose(orders)] = 1
    return np.asarray(fft.idctn(atoms, axes=range(1, atoms.ndim), norm="ortho"))


def first_bank(
    shape: tuple[int, ...], count: int, pooled: bool, random: np.random.Generator
) -> FilterBank:
    """Return a bank to start from, of slightly mixed DCT atoms."""
    atoms = _cosines(shape)
    if len(shape) == 3 and shape[1] == 5 and count >= 26:  # first a complete, more local basis
        atoms = np.concatenate(
            [np.pad(_cosines((3, 3, 3)), [(0, 0), (0, 0), (1, 1), (1, 1)]), atoms]
        )
    mixes = np.eye(len(atoms))[np.arange(count) % len(atoms)]
    spread = 1 / np.sqrt(atoms[0].size)
    mixes += random.normal(0, 0.1 * spread, mixes.shape)
    mixes[len(atoms) :] += random.normal(0, spread, mixes[len(atoms) :].shape)
    filters, alpha = 4 * np.tensordot(mixes, atoms, 1), np.full(count, 0.8 / count)
    if len(shape) == 3 and count > 4:  # and the change of one pixel from plane to plane
        filters[-2:] *= 0.1
        filters[-2:, :, shape[1] // 2, shape[2] // 2] += [[3, -3, 0], [0, 3, -3]]
    if not pooled:
        return FilterBank(filters, alpha)
    # Each filter gets an expert, and a weaker negative one that also listens to other filters.
    own = np.eye(count) + random.uniform(0, 0.4 / count, (count, count))
    context = 0.3 * own + 0.03 * random.random((count, count)) ** 4
    return FilterBank(filters, np.r_[1.3 * alpha, -0.3 * alpha], np.r_[own, context])


def first_model(
    shape: tuple[int, ...], count: int, pooled: bool, scales: int, random: np.random.Generator
) -> Model:
    """Return a prior to start from. Coarser banks have half the filters, of at most 5×5."""
    bank = first_bank(shape, count, pooled, random)
    smaller = tuple(min(side, 5) for side in shape)
    coarser = tuple(first_bank(smaller, -(-count // 2), pooled, random) for _ in range(scales - 1))
    model = Model(bank.filters, bank.alpha, bank.pooling, coarser=coarser)
    return model.multiplied([(1.0, 1.0), (0.7, 0.2), (0.5, 0.1)][:scales]) if coarser else model


def first_tuning(
    model: Model, statistics: Doubles, curvature: float, random: np.random.Generator
) -> Tuning:
    """Return a tuning that changes nothing yet, for images whose `statistics` are these rows."""
    count = statistics.shape[1]
    inputs = random.normal(0, 0.4 / np.sqrt(count), (_HIDDEN, count))
    outputs = np.zeros((sum(len(b.filters) + len(b.alpha) for b in model.banks), _HIDDEN))
    return Tuning(
        statistics.mean(axis=0), inputs, random.normal(0, 0.5, _HIDDEN), outputs, curvature
    )


def _name(name: str, level: int) -> str:
    return f"{name}/{level}" if level else name


def _per_filter(values: Doubles) -> Doubles:
    return np.asarray(np.sum(values, axis=tuple(range(1, values.ndim)), keepdims=True))


def _centred(filters: Doubles) -> Doubles:
    return np.asarray(filters - _per_filter(filters) / filters[0].size)


def _norms(filters: Doubles) -> Doubles:
    return np.asarray(np.sqrt(_per_filter(filters**2)) + 1e-12)


def parameters_of(model: Model) -> Parameters:
    """Return the parameters that stand for `model`, with the mean taken off each filter."""
    parameters: Parameters = {}
    for level, bank in enumerate(model.banks):
        norms = _norms(shapes := _centred(bank.filters))
        own = {
            "shapes": shapes / norms,
            "log_norms": np.log(norms),
            "log_alpha": np.log(np.abs(bank.alpha) + 1e-12),
            "signs": np.where(bank.alpha < 0, -1.0, 1.0),
        }
        if bank.pooling is not None:
            own["root_pooling"] = np.sqrt(bank.pooling)
        parameters |= {_name(name, level): value for name, value in own.items()}
    if model.tuning is not None:
        parameters |= {name: getattr(model.tuning, name) for name in _TUNING}
    return parameters


def model_of(parameters: Parameters, curvature: float) -> Model:
    """Return the prior that `parameters` stand for. A tuning caps it at this `curvature`."""
    banks: list[FilterBank] = []
    while _name("shapes", level := len(banks)) in parameters:
        shapes, log_norms, signs, log_alpha = (
            parameters[_name(name, level)] for name in ("shapes", "log_norms", "signs", "log_alpha")
        )
        roots = parameters.get(_name("root_pooling", level))
        pooling = None if roots is None else roots**2
        banks.append(FilterBank(shapes * np.exp(log_norms), signs * np.exp(log_alpha), pooling))
    model = Model(banks[0].filters, banks[0].alpha, banks[0].pooling, coarser=tuple(banks[1:]))
    if "outputs" not in parameters:
        return model
    centre, inputs, biases, outputs = (parameters[name] for name in _TUNING)
    return replace(model, tuning=Tuning(centre, inputs, biases, outputs, curvature))


def by_logarithms(bank: FilterBank, gradient: Parameters) -> Parameters:
    """Turn a `gradient` by a bank's arrays into one that does not change when the bank is scaled.

    It is by the filters' unit shapes, by the logarithms of their norms and of α, and by the roots of
    the pooling.
    """
    norms = _norms(bank.filters)
    by_norm = _per_filter(gradient["filters"] * bank.filters)
    changed = {
        "shapes": _centred(gradient["filters"] * norms) - by_norm * bank.filters / norms,
        "log_norms": by_norm,
        "log_alpha": gradient["alpha"] * bank.alpha,
    }
    if bank.pooling is not None:
        changed["root_pooling"] = 2 * gradient["pooling"] * np.sqrt(bank.pooling)
    return changed


def pull_back(model: Model, statistics: Doubles, gradients: list[Parameters]) -> Parameters:
    """Return the gradient by the parameters of `model`, from each tuned bank's `by_logarithms`."""
    pulled = {
        _name(name, level): value
        for level, gradient in enumerate(gradients)
        for name, value in gradient.items()
    }
    if (tuning := model.tuning) is not None:
        parts = [each[name].ravel() for each in gradients for name in ("log_norms", "log_alpha")]
        by_output, hidden, resting = (
            np.concatenate(parts),
            tuning.hidden(statistics),
            np.tanh(tuning.biases),
        )
        by_hidden = by_output @ tuning.outputs
        pulled |= {
            "outputs": np.outer(by_output, hidden - resting),
            "inputs": np.outer(by_hidden * (1 - hidden**2), statistics - tuning.centre),
            "biases": by_hidden * (resting**2 - hidden**2),
        }
    return pulled


def constrained(parameters: Parameters) -> Parameters:
    """Return `parameters` with shapes of unit length and zero mean, and no negative root."""
    changed = dict(parameters)
    for name, value in parameters.items():
        if "shapes" in name:
            changed[name] = _centred(value) / _norms(_centred(value))
        elif "root_pooling" in name:
            changed[name] = np.abs(value)
    return changed


def curvature_penalty_gradient(bank: FilterBank, curvature: float) -> Parameters:
    """Return the gradient of 8 · mean_ω max(0, c(ω) / `curvature` − 0.85)², for the curvature c.

    The gradient of the loss is only right at a converged minimum, and an ill-conditioned energy
    converges slowly, so the curvature is capped. This penalty bends only the frequencies that come
    near the cap, where the cap itself would shrink every filter alike.
    """
    pooling = np.eye(len(bank.alpha)) if bank.pooling is None else bank.pooling
    excess = np.clip(bank.curvatures / curvature - 0.85, 0, 1)
    weighted = fft.ifft(bank.spectra * (2 * _PENALTY * excess / curvature), axis=1)[:, : bank.depth]
    filtered = fft.irfft2(weighted, bank.frequencies[1:])[..., : bank.size, : bank.size]
    by_weight = _per_filter(filtered * bank.kernels).ravel()
    return {
        "filters": (2 * bank.flat_weights * filtered.T).T.reshape(bank.filters.shape),
        "alpha": pooling @ by_weight,
        "pooling": np.outer(bank.alpha, by_weight),
    }
