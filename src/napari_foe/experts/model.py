"""A Fields of Experts prior: its filters and its experts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.checks import frozen, one_of, positive, real_array

MAX_SIZE = 31
MAX_FILTERS = 1024


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """The prior Σ_P Σ_j α_j log(1 + ½ Σ_k pooling_jk (b_k · x_P)²), over all patches P.

    Without `pooling` each filter is its own expert, which is Roth and Black's formula.

    Parameters
    ----------
    filters
        The b_k, of shape (K, m, m).
    alpha
        The experts' weights, of shape (J,). A negative one reshapes the penalty of the others.
    pooling
        How much each expert listens to each filter, of shape (J, K). None is negative.
    units
        What the filters were trained on: "sigma" for images divided by their noise level, or
        "8-bit" for grey levels 0..255. `denoise` reads it; a problem takes the filters as they are.
    """

    filters: NDArray[np.float64]
    alpha: NDArray[np.float64]
    pooling: NDArray[np.float64] | None = None
    units: Literal["sigma", "8-bit"] = "sigma"

    def __post_init__(self) -> None:
        one_of("units", self.units, ("sigma", "8-bit"))
        shape = self._own("filters").shape
        if len(shape) != 3 or shape[1] != shape[2]:
            raise ValueError(f"filters must have shape (count, size, size), not {shape}.")
        alpha = self._own("alpha")
        check_limits(shape[1], max(shape[0], alpha.size))
        pooling = (shape[0],) * 2
        if self.pooling is not None:
            pooling = self._own("pooling", signed=False).shape
        if alpha.ndim != 1 or pooling != (alpha.size, shape[0]):
            raise ValueError(
                f"{shape[0]} filters do not match alpha of shape {alpha.shape}: give one weight a "
                "filter, or pooling of shape (weights, filters)."
            )

    def _own(self, name: str, *, signed: bool = True) -> NDArray[Any]:
        array = frozen(real_array(name, getattr(self, name)).astype(np.float64))
        if not np.isfinite(array).all():
            raise ValueError(f"{name} must be finite, but holds NaN or infinity.")
        if not signed and array.min() < 0:
            raise ValueError(f"{name} must not be negative, but holds {array.min()}.")
        object.__setattr__(self, name, array)
        return array

    def __repr__(self) -> str:
        filters = f"{len(self.filters)} filters of {self.size}×{self.size}"
        return f"<Model: {filters}, {len(self.alpha)} experts, in {self.units} units>"

    @property
    def size(self) -> int:
        """The side m of a filter."""
        return int(self.filters.shape[1])

    @cached_property
    def flat_weights(self) -> NDArray[np.float64]:
        """Each filter's weight w_k in the normal equations of a flat image."""
        weights = self.alpha if self.pooling is None else self.alpha @ self.pooling
        return frozen(np.maximum(weights, 0))

    @cached_property
    def curvature(self) -> float:
        """The prior's largest curvature, which it has on a flat image: max_ω Σ_k w_k |b̂_k(ω)|²."""
        power = np.abs(np.fft.rfft2(self.filters, (4 * self.size,) * 2)) ** 2
        return float(np.einsum("k,kij->ij", self.flat_weights, power).max())

    @cached_property
    def autocorrelations(self) -> NDArray[np.float64]:
        """Each filter's autocorrelation, for 0 to m − 1 rows down and 1 − m to m − 1 across."""
        side = (2 * self.size - 1,) * 2
        lags = np.fft.irfft2(np.abs(np.fft.rfft2(self.filters, side)) ** 2, side)
        return frozen(np.fft.fftshift(lags[:, : self.size], axes=2))

    def patch_energies(self, patches: NDArray[Any]) -> NDArray[np.float64]:
        """Return the prior's energy of each patch in an array of shape (..., m, m)."""
        squares = np.tensordot(patches, self.filters, ((-2, -1), (1, 2))) ** 2 / 2
        if self.pooling is not None:
            squares = squares @ self.pooling.T
        energies: NDArray[np.float64] = np.log1p(squares) @ self.alpha
        return energies

    def scaled(self, factor: float) -> "Model":
        """Return the model with its filters times `factor`.

        ``model.scaled(1 / sigma)`` turns a model in units of σ into one in an image's own units.
        """
        return replace(self, filters=self.filters * positive("factor", factor))


def check_limits(size: int, count: int) -> None:
    """Refuse a filter size or a number of filters or experts that the kernels do not support."""
    if not (1 <= size <= MAX_SIZE and 1 <= count <= MAX_FILTERS):
        raise ValueError(
            f"A model may have 1 to {MAX_FILTERS} filters and experts, of size 1 to {MAX_SIZE}, "
            f"not {count} of size {size}."
        )
