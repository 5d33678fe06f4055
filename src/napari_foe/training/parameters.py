"""The unconstrained numbers that training moves, and the prior that they stand for.

The names of a coarser bank's numbers end in its level, as in "shapes/1".
"""

from dataclasses import replace

import numpy as np
from scipy import fft

from napari_foe._utils.hints import Doubles, Flags
from napari_foe.experts.bank import FilterBank
from napari_foe.experts.kernels.folding import atoms_of
from napari_foe.experts.model import Model
from napari_foe.experts.tuning import Tuning

Parameters = dict[str, Doubles]

_PENALTY = 8.0
#: An expert of a symmetric bank of K filters listens to this many times √K of them, on average.
_LINKS = 1.6
#: The share of itself that a link loses at each step while it is too weak to count.
_FADING = 0.01
_TUNING = ("centre", "inputs", "biases", "outputs")


def level_name(name: str, level: int) -> str:
    """Return what the numbers called `name` are called in the bank at this `level`."""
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
        if atoms_of(bank):
            own["links"] = np.array(_LINKS * np.sqrt(len(bank.filters)) * len(bank.alpha))
        parameters |= {level_name(name, level): value for name, value in own.items()}
    if model.tuning is not None:
        parameters |= {name: getattr(model.tuning, name) for name in _TUNING}
    return parameters


def _linked(parameters: Parameters, level: int) -> Flags:
    """Return where the pooling of a bank counts: at its strongest links, if their number is limited."""
    roots = parameters[level_name("root_pooling", level)]
    most = min(int(parameters.get(level_name("links", level), roots.size)), roots.size)
    return np.asarray(roots >= np.sort(roots, axis=None)[-most])


def model_of(parameters: Parameters, curvature: float) -> Model:
    """Return the prior that `parameters` stand for. A tuning caps it at this `curvature`."""
    banks: list[FilterBank] = []
    while level_name("shapes", level := len(banks)) in parameters:
        shapes, log_norms, signs, log_alpha = (
            parameters[level_name(name, level)]
            for name in ("shapes", "log_norms", "signs", "log_alpha")
        )
        roots = parameters.get(level_name("root_pooling", level))
        pooling = None if roots is None else (roots * _linked(parameters, level)) ** 2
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
        # A link that is left out moves as the weakest one that counts would, so that it can return.
        weakest = bank.pooling.min(where=bank.pooling > 0, initial=1)
        changed["root_pooling"] = 2 * gradient["pooling"] * np.sqrt(bank.pooling.clip(weakest))
    return changed


def pull_back(model: Model, statistics: Doubles, gradients: list[Parameters]) -> Parameters:
    """Return the gradient by the parameters of `model`, from each tuned bank's `by_logarithms`."""
    pulled = {
        level_name(name, level): value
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
    """Return `parameters` with shapes of unit length and zero mean, and no negative root.

    Links that are left out fade, so that only a steady gradient brings one back.
    """
    changed = dict(parameters)
    for name, value in parameters.items():
        if "shapes" in name:
            changed[name] = _centred(value) / _norms(_centred(value))
        elif "root_pooling" in name:
            linked = _linked(parameters | {name: np.abs(value)}, int(name.partition("/")[2] or 0))
            changed[name] = np.abs(value) * np.where(linked, 1, 1 - _FADING)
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
