"""Compiled element-wise passes of the solver, over a band of flat float32 arrays.

Each fuses all that can be done in one read of its arrays. Sums are float32 within a chunk and
float64 across chunks.
"""

from napari_foe._utils.compiling import kernel
from napari_foe._utils.hints import Singles
from napari_foe._utils.simd import LANES, load, splat, store, total
from napari_foe.experts.kernels.filters import CHUNK


@kernel
def fit_data(
    start: int, stop: int, x: Singles, noisy: Singles, weights: Singles, gradient: Singles
) -> float:
    """Set gradient = weights · (x − noisy), and return the energy Σ weights · (x − noisy)² / 2."""
    energy = 0.0
    for at in range(start, stop, CHUNK):
        sums = splat(0.0)
        for i in range(at, at + CHUNK, LANES):
            residual = load(x, i) - load(noisy, i)
            weighted = load(weights, i) * residual
            store(gradient, i, weighted)
            sums += weighted * residual
        energy += total(sums)
    return energy / 2


@kernel
def combine(
    start: int, stop: int, out: Singles, a: float, u: Singles, b: float, v: Singles
) -> float:
    """Set out = a·u + b·v, and return its squared norm."""
    norm = 0.0
    for at in range(start, stop, CHUNK):
        sums = splat(0.0)
        for i in range(at, at + CHUNK, LANES):
            value = a * load(u, i) + b * load(v, i)
            store(out, i, value)
            sums += value * value
        norm += total(sums)
    return norm


@kernel
def next_direction(
    start: int, stop: int, direction: Singles, beta: float, residual: Singles,
    diagonal: Singles, damping: float, product: Singles,
) -> float:  # fmt: skip
    """Set p = beta·p + residual and product = (diagonal + damping)·p; return pᵀ product."""
    curvature = 0.0
    for at in range(start, stop, CHUNK):
        sums = splat(0.0)
        for i in range(at, at + CHUNK, LANES):
            value = beta * load(direction, i) + load(residual, i)
            scaled = (load(diagonal, i) + damping) * value
            store(direction, i, value)
            store(product, i, scaled)
            sums += value * scaled
        curvature += total(sums)
    return curvature


@kernel
def advance(
    start: int, stop: int, length: float, beta: float,
    step: Singles, direction: Singles, residual: Singles, product: Singles,
) -> float:  # fmt: skip
    """Set step = beta·step + length·direction, residual −= length·product; return |residual|²."""
    norm = 0.0
    for at in range(start, stop, CHUNK):
        sums = splat(0.0)
        for i in range(at, at + CHUNK, LANES):
            store(step, i, beta * load(step, i) + length * load(direction, i))
            value = load(residual, i) - length * load(product, i)
            store(residual, i, value)
            sums += value * value
        norm += total(sums)
    return norm


@kernel
def extrapolate(
    start: int,
    stop: int,
    momentum: float,
    y: Singles,
    step: Singles,
    previous: Singles,
    out: Singles,
) -> float:
    """With plain = y + step, set out = plain + momentum·(plain − previous), previous = plain."""
    for i in range(start, stop, LANES):
        plain = load(y, i) + load(step, i)
        store(out, i, plain + momentum * (plain - load(previous, i)))
        store(previous, i, plain)
    return 0.0


@kernel
def dot(start: int, stop: int, u: Singles, v: Singles) -> float:
    """Return uᵀ v."""
    product = 0.0
    for at in range(start, stop, CHUNK):
        sums = splat(0.0)
        for i in range(at, at + CHUNK, LANES):
            sums += load(u, i) * load(v, i)
        product += total(sums)
    return product


@kernel
def divide(start: int, stop: int, out: Singles, u: Singles, v: Singles) -> float:
    """Set out = u / v."""
    for i in range(start, stop, LANES):
        store(out, i, load(u, i) / load(v, i))
    return 0.0


@kernel
def downhill(
    start: int, stop: int, out: Singles, gradient: Singles, bound: Singles,
    share: float, diagonal: Singles, damping: float,
) -> float:  # fmt: skip
    """Set out = −gradient / (bound + share·diagonal + damping)."""
    for i in range(start, stop, LANES):
        store(out, i, load(gradient, i) / (-damping - load(bound, i) - share * load(diagonal, i)))
    return 0.0
