"""The unconstrained numbers that training moves, and the prior that they stand for.

Autograd differentiates the way from one to the other, so its `np` is used here.
The names of a coarser bank's numbers end in its level, as in "shapes/1".
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import autograd.numpy as np
from autograd import grad
from autograd.tracer import getval

from napari_foe._utils.hints import Doubles, Flags
from napari_foe.experts.bank import FilterBank
from napari_foe.experts.kernels.folding import atoms_of
from napari_foe.experts.model import Model
from napari_foe.experts.tuning import Tuning

Parameters = dict[str, Doubles]

#: An expert of a symmetric bank of K filters listens to this many times √K of them, on average.
_LINKS = 1.6
#: The share of itself that a link loses at each step while it is too weak to count.
_FADING = 0.01
_FIXED = ("signs", "links", "centre")
_TUNING = ("centre", "inputs", "biases", "outputs")


def level_name(name: str, level: int) -> str:
    """Return what the numbers called `name` are called in the bank at this `level`."""
    return f"{name}/{level}" if level else name


class BankArrays(NamedTuple):
    """The arrays of a `FilterBank`, unchecked, since autograd may be tracing them."""

    filters: Any
    alpha: Any
    pooling: Any


def _per_filter(values: Any) -> Any:
    return np.sum(values, axis=tuple(range(1, values.ndim)), keepdims=True)


def _centred(filters: Any) -> Any:
    return filters - _per_filter(filters) / filters[0].size


def _norms(filters: Any) -> Any:
    return np.sqrt(_per_filter(filters**2) + 1e-24)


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
    roots = getval(parameters[level_name("root_pooling", level)])
    most = min(int(parameters.get(level_name("links", level), roots.size)), roots.size)
    linked: Flags = roots >= np.sort(roots, axis=None)[-most]
    return linked


def banks_of(parameters: Parameters, statistics: Doubles | None = None) -> list[BankArrays]:
    """Return the banks that `parameters` stand for, tuned to any `statistics` but not yet capped."""
    banks: list[BankArrays] = []
    logs, used = None, 0
    if statistics is not None and "outputs" in parameters:
        centre, inputs, biases, outputs = (parameters[name] for name in _TUNING)
        logs = outputs @ (np.tanh(inputs @ (statistics - centre) + biases) - np.tanh(biases))
    while level_name("shapes", level := len(banks)) in parameters:
        shapes, log_norms, signs, log_alpha = (
            parameters[level_name(name, level)]
            for name in ("shapes", "log_norms", "signs", "log_alpha")
        )
        if logs is not None:
            own, used = logs[used:], used + len(shapes) + len(signs)
            log_norms = log_norms + np.reshape(own[: len(shapes)], log_norms.shape)
            log_alpha = log_alpha + own[len(shapes) : len(shapes) + len(signs)]
        pooling = None
        if (roots := parameters.get(level_name("root_pooling", level))) is not None:
            # A link that is left out moves as the weakest one that counts would, so that it can return.
            linked, fixed = _linked(parameters, level), getval(roots)
            pooling = np.where(linked, roots**2, 2 * fixed[linked].min() * (roots - fixed))
        filters = _centred(shapes) / _norms(_centred(shapes)) * np.exp(log_norms)
        banks.append(BankArrays(filters, signs * np.exp(log_alpha), pooling))
    return banks


def model_of(parameters: Parameters, curvature: float) -> Model:
    """Return the prior that `parameters` stand for. A tuning caps it at this `curvature`."""
    first, *coarser = banks_of(parameters)
    model = Model(*first, coarser=tuple(FilterBank(*bank) for bank in coarser))
    if "outputs" not in parameters:
        return model
    centre, inputs, biases, outputs = (parameters[name] for name in _TUNING)
    return replace(model, tuning=Tuning(centre, inputs, biases, outputs, curvature))


def gradient_of(function: Callable[[Parameters], Any], parameters: Parameters) -> Parameters:
    """Return the gradient of a `function` by those of the `parameters` that training moves."""
    moved = {name: each for name, each in parameters.items() if not name.startswith(_FIXED)}
    return dict(
        grad(lambda values: function(parameters | {name: values[name] for name in moved}))(moved)
    )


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
