"""Keeping a prior the same for an image that is mirrored or turned by a right angle.

Such a prior has an eighth of the numbers to learn, and the solver's quickest kernels.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from napari_foe._utils.hints import Doubles
from napari_foe.experts.bank import FilterBank
from napari_foe.experts.model import Model
from napari_foe.training.parameters import Parameters, level_name

Order = NDArray[np.intp]

#: Numbers that are this close, relative to the largest, are the same but for a file's rounding, or
#: for that of float64.
_TOLERANCE, _TWINS = 1e-4, 1e-9


class Mirror(NamedTuple):
    """A reflection of filters, and which filter and expert of a bank each one then becomes."""

    reflect: Callable[[Doubles], Doubles]
    filters: Order
    signs: Doubles
    experts: Order


def reflections(ndim: int) -> Iterator[Callable[[Doubles], Doubles]]:
    """Yield the mirrors along each axis of filters with `ndim` axes, and last the diagonal one."""
    for axis in range(-1, -ndim - 1, -1):
        yield partial(np.flip, axis=axis)
    yield partial(np.swapaxes, axis1=-1, axis2=-2)


def _matching(rows: Doubles, choices: Doubles) -> Order | None:
    """Return the number of the choice that equals each of the `rows`, if each has its own.

    Training can make two experts the same. Such twins take their choices in order.
    """
    distances = cdist(rows, choices, "chebyshev") / np.abs(rows).max()
    nearest = distances <= distances.min(axis=1, keepdims=True) + _TWINS
    first = nearest.argmax(axis=1)
    earlier = np.tril(first[:, None] == first, -1).sum(axis=1)
    order: Order = (nearest.cumsum(axis=1) > earlier[:, None]).argmax(axis=1)
    close = distances[range(len(rows)), order].max() <= _TOLERANCE
    return order if close and len(set(order % len(rows))) == len(rows) else None


def _mirror(bank: FilterBank, reflect: Callable[[Doubles], Doubles]) -> Mirror | None:
    count = len(bank.filters)
    flat = bank.filters.reshape(count, -1)
    matches = _matching(reflect(bank.filters).reshape(count, -1), np.r_[flat, -flat])
    if matches is None or bank.pooling is None:
        return None
    filters, weights = matches % count, bank.alpha[:, None]
    experts = _matching(np.c_[bank.pooling[:, filters], weights], np.c_[bank.pooling, weights])
    signs = np.where(matches < count, 1.0, -1.0)
    return None if experts is None else Mirror(reflect, filters, signs, experts)


def mirrors_of(model: Model) -> list[list[Mirror]]:
    """Return the mirror of each bank for each reflection, or nothing unless `model` has them all."""
    found = [
        [mirror for bank in model.banks if (mirror := _mirror(bank, reflect))]
        for reflect in reflections(model.filters.ndim - 1)
    ]
    return found if all(len(each) == len(model.banks) for each in found) else []


def symmetrised(values: Parameters, mirrors: list[list[Mirror]]) -> Parameters:
    """Return parameters, or a gradient, averaged with all their mirror images."""
    for banks in mirrors:
        images: Parameters = {}
        outputs: list[int] = []
        for level, (reflect, filters, signs, experts) in enumerate(banks):
            shapes, norms, alpha, roots = (
                level_name(name, level)
                for name in ("shapes", "log_norms", "log_alpha", "root_pooling")
            )
            images[shapes] = (reflect(values[shapes][filters]).T * signs).T
            images[norms], images[alpha] = values[norms][filters], values[alpha][experts]
            images[roots] = values[roots][experts][:, filters]
            outputs += (len(outputs) + np.r_[filters, len(filters) + experts]).tolist()
        if "outputs" in values:
            images["outputs"] = values["outputs"][outputs]
        values = values | {name: (values[name] + image) / 2 for name, image in images.items()}
    return values
