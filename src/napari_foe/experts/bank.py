"""A bank of filters with its experts: the prior at one scale."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from napari_foe._utils.checks import frozen, real_array
from napari_foe._utils.hints import Doubles, Values

MAX_SIZE = 31
MAX_FILTERS = 1024
#: The planes that a 3-D filter spans: its own, and one on either side.
DEPTH = 3


@dataclass(frozen=True, eq=False, repr=False)
class FilterBank:
    """The penalty Σ_j α_j log(1 + ½ Σ_k pooling_jk (b_k · x_P)²) of a patch P. See `Model`.

    Without pooling, these are the Student-t experts of Roth and Black, "Fields of Experts", 2009.
    """

    filters: Doubles
    alpha: Doubles
    pooling: Doubles | None = None

    def __post_init__(self) -> None:
        shape = own_array(self, "filters").shape
        if len(shape) < 3 or shape[1:-2] not in ((), (DEPTH,)) or shape[-2] != shape[-1]:
            raise ValueError(
                f"filters must have shape (count, size, size) or (count, {DEPTH}, size, size), "
                f"not {shape}."
            )
        alpha = own_array(self, "alpha")
        check_limits(shape[-1], max(shape[0], alpha.size))
        pooling: tuple[int, ...] = (shape[0],) * 2
        if self.pooling is not None:
            pooling = own_array(self, "pooling").shape
            if self.pooling.min() < 0:
                raise ValueError(f"pooling must not be negative, but holds {self.pooling.min()}.")
        if alpha.ndim != 1 or pooling != (alpha.size, shape[0]):
            raise ValueError(
                f"{shape[0]} filters do not match alpha of shape {alpha.shape}: give one weight a "
                "filter, or pooling of shape (weights, filters)."
            )

    @property
    def size(self) -> int:
        """The side m of a filter."""
        return int(self.filters.shape[-1])

    @property
    def kernels(self) -> Doubles:
        """The filters with an axis for their planes: (K, depth, m, m)."""
        return self.filters.reshape(len(self.filters), -1, self.size, self.size)

    @property
    def depth(self) -> int:
        """The number of planes that a filter spans."""
        return int(self.kernels.shape[1])

    @cached_property
    def flat_weights(self) -> Doubles:
        """Each filter's weight w_k in the normal equations of a flat image."""
        weights = self.alpha if self.pooling is None else self.alpha @ self.pooling
        return frozen(np.maximum(weights, 0))

    @property
    def frequencies(self) -> tuple[int, int, int]:
        """The shape of the grid of frequencies ω on which `spectra` are sampled."""
        return 8 if self.depth > 1 else 1, 4 * self.size, 4 * self.size

    @cached_property
    def spectra(self) -> NDArray[np.complex128]:
        """The filters' real Fourier transforms b̂_k(ω)."""
        planes = fft.rfft2(self.kernels, self.frequencies[1:])
        return np.asarray(fft.fft(planes, self.frequencies[0], axis=1))

    @cached_property
    def curvatures(self) -> Doubles:
        """The prior's curvature on a flat image, at each frequency: Σ_k w_k |b̂_k(ω)|²."""
        power = self.spectra.real**2 + self.spectra.imag**2
        return np.asarray(np.einsum("k,k...->...", self.flat_weights, power))

    @property
    def curvature(self) -> float:
        """The prior's largest curvature, which it has on a flat image."""
        return float(self.curvatures.max())

    @cached_property
    def autocorrelations(self) -> Doubles:
        """Each filter's centred autocorrelation, of shape (K, 2·depth − 1, 2m − 1, 2m − 1)."""
        shape = [2 * side - 1 for side in self.kernels.shape[1:]]
        lags = fft.irfftn(np.abs(fft.rfftn(self.kernels, shape)) ** 2, shape)
        return frozen(fft.fftshift(lags, axes=(1, 2, 3)))

    def patches(self, planes: Values) -> Values:
        """Return a view (planes, rows, columns, depth, m, m) of the patches of a 3-D array.

        The first and the last plane are replicated as padding.
        """
        extended = np.pad(planes, [(self.depth // 2,) * 2, (0, 0), (0, 0)], "edge")
        return sliding_window_view(extended, self.kernels.shape[1:])

    def patch_energies(self, patches: Values) -> Doubles:
        """Return the penalty of each patch in an array whose last axes are those of a filter."""
        filters = np.moveaxis(self.filters, 0, -1)
        return self.penalties(np.tensordot(patches, filters, filters.ndim - 1))

    def penalties(self, responses: Doubles) -> Doubles:
        """Return the penalty of each patch, from filter `responses` of shape (..., K)."""
        squares = responses**2 / 2
        if self.pooling is not None:
            squares = squares @ self.pooling.T
        return np.asarray(np.log1p(squares) @ self.alpha)


@cache
def tap_responses(level: int, depth: int, size: int) -> NDArray[np.complex128]:
    """Return each tap's frequency response at a pyramid `level`, on a coarse frequency grid."""
    down, across = np.linspace(0, 1, 13) ** 1.5 * np.pi, np.linspace(-1, 1, 21) * np.pi
    across *= np.sqrt(np.abs(across) / np.pi)

    def along(frequencies: Doubles, taps: int, halvings: int) -> NDArray[np.complex128]:
        response = np.prod([np.cos(2.0**n * frequencies / 2) ** 3 for n in range(halvings)], axis=0)
        return np.asarray(response * np.exp(1j * 2**halvings * np.outer(range(taps), frequencies)))

    planes = along(np.linspace(-np.pi, np.pi, 2 * depth - 1), depth, 0)
    return np.asarray(
        np.kron(planes, np.kron(along(down, size, level), along(across, size, level)))
    )


@cache
def tap_response_bounds(level: int, depth: int, size: int) -> NDArray[np.complex128]:
    """Return `tap_responses` on a finer grid, scaled up to bound aliasing by Gershgorin's theorem."""
    across = np.linspace(-1, 1, 57) * np.abs(np.linspace(-1, 1, 57)) * np.pi

    def along(frequencies: Doubles) -> NDArray[np.complex128]:
        aliases = frequencies + 2 * np.pi * np.arange(2**level)[:, None] / 2**level
        response = (
            np.prod(np.abs(np.cos(np.multiply.outer(2 ** np.arange(level) / 2, aliases))), 0) ** 3
        )
        phases = np.exp(1j * 2**level * np.outer(range(size), frequencies))
        return np.asarray(np.sqrt(response[0] * response.sum(axis=0)) * phases)

    planes = np.exp(1j * np.outer(range(depth), np.arange(4 * depth - 3) * np.pi / 4 - np.pi))
    return np.asarray(np.kron(planes, np.kron(along(across[28:]), along(across))))


def own_array(holder: object, name: str) -> Doubles:
    """Replace a field of a frozen dataclass by a checked, read-only copy, and return that."""
    array = frozen(real_array(name, getattr(holder, name)).astype(np.float64))
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but holds NaN or infinity.")
    object.__setattr__(holder, name, array)
    return array


def check_limits(size: int, count: int) -> None:
    """Refuse a filter size or a number of filters or experts that the kernels do not support."""
    if not (1 <= size <= MAX_SIZE and 1 <= count <= MAX_FILTERS):
        raise ValueError(
            f"A model may have 1 to {MAX_FILTERS} filters and experts, of size 1 to {MAX_SIZE}, "
            f"not {count} of size {size}."
        )
