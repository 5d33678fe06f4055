"""The priors that training starts from."""

from collections.abc import Iterator
from itertools import count as counting

import numpy as np
from numpy.polynomial.hermite_e import HermiteE
from scipy import fft

from napari_foe._utils.hints import Doubles
from napari_foe.experts.bank import FilterBank
from napari_foe.experts.model import Model
from napari_foe.experts.tuning import Tuning
from napari_foe.training.symmetry import reflections

_HIDDEN = 24
#: Derivatives of a Gaussian, the most useful first: the order, the width from 0 for the narrowest
#: to 1 for the widest, and the angle in degrees, or None for a round one.
_PLANE_SHAPES = (
    (2, 0.1, None), (1, 0.1, 0), (1, 0.1, 45), (2, 0.5, 0), (2, 0.5, 45), (2, 0.6, None),
    (1, 1, 0), (1, 1, 45), (2, 0.1, 0), (3, 0.5, 0), (3, 0.5, 45), (2, 1, 22), (2, 1, None),
    (2, 0.1, 45), (3, 0.9, 22), (4, 0.6, 22), (1, 0.6, 22), (2, 0, None), (4, 1, 0), (4, 1, 45),
    (3, 0.3, 22),
)  # fmt: skip
#: The same for stacks, after the order of the derivative across the planes.
_STACK_SHAPES = (
    (2, 0, 0, None), (1, 0, 0, None), (0, 2, 0.1, None), (0, 1, 0.1, 0), (0, 2, 0.6, 45),
    (1, 0, 1, None), (2, 0, 0.7, None), (0, 2, 0.6, 0), (0, 1, 0.8, 45), (1, 1, 0.6, 0),
    (0, 2, 0.8, None), (2, 1, 0.2, 0), (1, 2, 0.6, None), (2, 2, 0.2, None), (0, 1, 1, 0),
    (1, 1, 0.8, 45), (1, 2, 0.6, 45), (1, 2, 0.6, 0), (0, 3, 0.6, 0), (0, 3, 0.6, 45),
    (2, 2, 0.6, 45), (2, 2, 0.6, 0), (2, 1, 0.8, 45),
)  # fmt: skip
_ACROSS_PLANES = (0.5, 1, 0.5), (-1, 0, 1), (-0.5, 1, -0.5)


def _cosines(shape: tuple[int, ...]) -> Doubles:
    """Return the non-constant DCT atoms, from low frequencies to high."""
    orders = sorted(np.ndindex(shape), key=lambda order: sum(n**2 for n in order))[1:]
    atoms = np.zeros((len(orders), *shape))
    atoms[range(len(orders)), *np.transpose(orders)] = 1
    return np.asarray(fft.idctn(atoms, axes=range(1, atoms.ndim), norm="ortho"))


def _mixed_cosines(shape: tuple[int, ...], count: int, random: np.random.Generator) -> Doubles:
    atoms = _cosines(shape)
    mixes = np.eye(len(atoms))[np.arange(count) % len(atoms)]
    spread = 1 / np.sqrt(atoms[0].size)
    mixes += random.normal(0, 0.1 * spread, mixes.shape)
    mixes[len(atoms) :] += random.normal(0, spread, mixes[len(atoms) :].shape)
    return np.asarray(np.tensordot(mixes, atoms, 1))


def _derivative(size: int, order: int, width: float, angle: float | None) -> Doubles:
    rows, columns = (np.mgrid[:size, :size] - size // 2) / (0.5 + width * (size / 5 - 0.4))
    if angle is None:
        squares = rows**2 + columns**2
        bell, factor = np.exp(-squares / 2), squares if order else 1.0
    else:
        cosine, sine = np.cos(np.radians(angle)), np.sin(np.radians(angle))
        across, along = columns * cosine + rows * sine, rows * cosine - columns * sine
        bell, factor = np.exp(-(across**2) / 2 - along**2 / 3), HermiteE.basis(order)(across)
    return np.asarray(bell * (factor - (np.sum(bell * factor) / bell.sum() if order else 0)))


def _orbits(shape: tuple[int, ...], random: np.random.Generator) -> Iterator[list[Doubles]]:
    """Yield filters of unit length for ever, each with its mirror images, which come in pairs."""
    table = _PLANE_SHAPES if len(shape) == 2 else _STACK_SHAPES
    for n in counting():
        *across, order, width, angle = table[n % len(table)]
        assert order is not None and width is not None
        width += random.uniform(0, 0.3 if n >= len(table) else 0.03)
        kernel = _derivative(shape[-1], int(order), width, angle)
        for each in across:
            kernel = np.multiply.outer(_ACROSS_PLANES[int(each or 0)], kernel)
        orbit = [kernel / np.linalg.norm(kernel)]
        for reflect in reflections(len(shape)):
            images = [reflect(each) for each in orbit]
            if not any(abs(np.vdot(images[0], each)) > 1 - 1e-9 for each in orbit):
                orbit += images
        yield orbit


def _symmetric_bank(shape: tuple[int, ...], count: int, random: np.random.Generator) -> FilterBank:
    """Each filter gets an expert, and a weaker negative one that listens to filters like it."""
    filters: list[Doubles] = []
    orbits = _orbits(shape, random)
    while len(filters) < count:
        if len(filters) + len(orbit := next(orbits)) <= count:
            filters += orbit
    powers = np.abs(fft.fftn(filters, [3 * side for side in shape])).reshape(count, -1) ** 2
    powers /= np.linalg.norm(powers, axis=1, keepdims=True)
    likeness, alpha = (powers @ powers.T).round(9), np.full(count, 0.8 / count)
    own = np.eye(count) + 0.4 * likeness / likeness.sum(axis=1, keepdims=True)
    pooling = np.r_[own, 0.3 * own + 0.02 * likeness]
    return FilterBank(4 * np.array(filters), np.r_[1.3 * alpha, -0.3 * alpha], pooling)


def first_bank(
    shape: tuple[int, ...], count: int, pooled: bool, random: np.random.Generator
) -> FilterBank:
    """Return a bank to start from. If pooled and of odd size, it has mirror symmetry."""
    if pooled and shape[-1] % 2:
        return _symmetric_bank(shape, count, random)
    filters, alpha = 4 * _mixed_cosines(shape, count, random), np.full(count, 0.8 / count)
    if not pooled:
        return FilterBank(filters, alpha)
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
