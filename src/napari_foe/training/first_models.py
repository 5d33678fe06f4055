"""The untrained models from which training starts."""

import numpy as np

from napari_foe.experts.bank import FilterBank
from napari_foe.experts.guide.architecture import Design
from napari_foe.experts.guide.weights import Guide
from napari_foe.experts.model import Model
from napari_foe.training.simulator.draws import Random

#: The widths and the blocks of the two guides.
LARGE, SMALL = ((32, 64, 96, 96), (3, 3, 2, 1)), ((24, 32, 48, 48), (2, 2, 2, 1))
#: The α of a guided expert. At full gain it lets go of a response of several times the noise's σ.
_ALPHA = 8.0


def first_model(
    random: Random, shape: tuple[int, ...], count: int, sizes: tuple[tuple[int, ...], ...] | None
) -> Model:
    """Return random filters of this `shape`: under a guide of these `sizes`, or else one bank alone."""
    if sizes is None:
        return Model(3 * _filters(random, shape, count), np.full(count, 0.3))
    widths, blocks = sizes
    first, *coarser = (_filters(random, shape, count) for _ in widths)
    design, alpha = Design(widths, blocks, (count,) * len(widths), len(shape) > 2), [_ALPHA] * count
    banks = tuple(FilterBank(each, np.array(alpha)) for each in coarser)
    return Model(first, np.array(alpha), coarser=banks, guide=_guide(random, design))


def _filters(random: Random, shape: tuple[int, ...], count: int) -> np.ndarray:
    """Return filters that are strongest in the middle. In a stack, a third are differences of planes."""
    window = np.hanning(shape[-1] + 2)[1:-1]
    filters = random.standard_normal((count, *shape)) * np.outer(window, window)
    if len(shape) > 2:
        filters[: count // 3] -= filters[: count // 3].mean(axis=1, keepdims=True)
        filters[count // 3 : 2 * count // 3, ::2] *= 0.1
    filters -= filters.reshape(count, -1).mean(axis=1).reshape(-1, *[1] * len(shape))
    return np.asarray((filters.T / np.linalg.norm(filters.reshape(count, -1), axis=1)).T / 2)


def _guide(random: Random, design: Design) -> Guide:
    parts = []
    for name, rows, columns in design.layers():
        gain = 0.1 if name.endswith(("b", "output")) else 1.0 if name.endswith("a") else 0.6
        biases = np.zeros(rows)
        if name.endswith("output"):
            biases.reshape(4, -1)[:, 1], biases.reshape(4, -1)[:, design.shares :] = 0.5, -1.0
        parts += [random.normal(0, gain / columns**0.5, rows * columns), biases]
    return Guide(*design, np.concatenate(parts))
