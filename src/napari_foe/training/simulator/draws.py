"""Random numbers, fields and coordinates for the simulator."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, ndimage

from napari_foe._utils.hints import Singles, Values

Random = np.random.Generator
Sides = tuple[int, ...]
Choice = TypeVar("Choice")


def log_uniform(random: Random, low: float, high: float) -> float:
    """Return a number whose logarithm is uniform."""
    return float(low * (high / low) ** random.random())


def pick(random: Random, odds: Mapping[Choice, float]) -> Choice:
    """Return one of the keys, with a probability in proportion to its value."""
    ends = np.cumsum(list(odds.values()))
    return list(odds)[int(np.searchsorted(ends, random.random() * ends[-1]))]


def white(random: Random, shape: Sides) -> Singles:
    """Return white Gaussian noise of σ = 1."""
    return random.standard_normal(shape, np.float32)


def field(random: Random, shape: Sides, widths: Sequence[float], slope: float = 0.0) -> Singles:
    """Return a Gaussian random field of unit variance, blurred by these `widths` along the axes.

    With a `slope`, its amplitude also falls as that power of the frequency.
    """
    sides = [fft.next_fast_len(side + side // 8, True) for side in shape]
    axes = [*map(fft.fftfreq, sides[:-1]), fft.rfftfreq(sides[-1])]
    scaled = (np.float32(2 * np.pi * w * f) ** 2 for w, f in zip(widths, axes, strict=True))
    squares = sum(np.ix_(*scaled), np.float32(0))
    amplitude = np.exp(-np.minimum(squares / 2, 30)) * (squares + 0.003) ** (-slope / 2)
    parts = white(random, (*amplitude.shape, 2)).view(np.complex64)[..., 0]
    values = fft.irfftn(parts * amplitude, sides)[*map(slice, shape)]
    return standardised(values)


def standardised(values: Values) -> Singles:
    """Return `values` with a mean of 0 and a variance of 1."""
    return np.asarray((values - values.mean()) / (values.std() + 1e-12), np.float32)


def single(values: ArrayLike) -> Singles:
    """Return `values` in float32."""
    return np.asarray(values, np.float32)


def mirrored(random: Random, image: Values) -> Values:
    """Return `image` flipped along a random set of axes."""
    return np.flip(image, tuple(np.flatnonzero(random.random(image.ndim) < 0.5).tolist()))


def blurred(values: Singles, widths: Sequence[float]) -> Singles:
    """Return `values` under a Gaussian blur of these `widths` along the axes."""
    widths = [width * (side > 1) for width, side in zip(widths, values.shape, strict=True)]
    return np.asarray(ndimage.gaussian_filter(values, widths, truncate=3))


def turned(
    random: Random, shape: Sides, centre: Sequence[float] | None = None
) -> tuple[Singles, Singles]:
    """Return the coordinates of a plane, rotated at random about `centre` or a random point."""
    angle = (
        random.uniform(0, 2 * np.pi) if random.random() < 0.85 else random.integers(4) * np.pi / 2
    )
    top, left = random.uniform(0, shape[-2:]) if centre is None else centre
    rows = np.arange(shape[-2], dtype=np.float32)[:, None] - float(top)
    columns = np.arange(shape[-1], dtype=np.float32) - float(left)
    cosine, sine = float(np.cos(angle)), float(np.sin(angle))
    return cosine * rows + sine * columns, cosine * columns - sine * rows


def splatted(shape: Sides, places: np.ndarray, weights: np.ndarray | float) -> Singles:
    """Return points of these `weights` at `places`, splatted with multilinear interpolation."""
    padded, corners = np.add(shape, 2), np.floor(places).astype(int)
    inside = ((corners >= -1) & (corners < shape)).all(axis=1)
    fractions, weights = (places - corners)[inside], np.broadcast_to(weights, len(places))[inside]
    offsets = np.indices((2,) * len(shape)).reshape(len(shape), -1).T[:, None]
    shares = np.where(offsets, fractions, 1 - fractions).prod(axis=-1) * weights
    cells = np.ravel_multi_index(np.moveaxis(corners[inside] + 1 + offsets, -1, 0), padded)
    sums = np.bincount(cells.ravel(), shares.ravel(), padded.prod()).reshape(padded)
    return np.asarray(sums[(slice(1, -1),) * len(shape)], np.float32)


def edge(distance: Values, softness: float = 0.5) -> Singles:
    """Return a smooth step from 1, where `distance` is negative, to 0."""
    return np.asarray(0.5 - 0.5 * np.tanh(distance / softness))
