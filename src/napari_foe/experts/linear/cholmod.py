"""The paper's linear solver: the normal equations as a sparse matrix, factorised by CHOLMOD."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_matrix

from napari_foe._utils.memory import require_memory
from napari_foe.experts.kernels.filters import CHUNK, Floats
from napari_foe.experts.objective import Objective


class Cholmod:
    """Exact solutions of (H + damping) δ = −g. The pattern of H is fixed, and analysed once."""

    inertia, patience, tolerance = 0.8, 1.0, 5e-4

    def __init__(self, objective: Objective) -> None:
        self._library = _import_cholmod()
        self._objective = objective
        self._factor: Any = None
        (height, width), size = objective.layout.shape, objective.problem.model.size
        pixels = height * width
        require_memory(
            pixels * size**2 * (48 + 10 * np.log2(pixels)),
            f"CHOLMOD on {height}×{width} pixels with {size}×{size} filters",
            'Use linear_solver="cg".',
        )
        #: The (down, across) offsets from a pixel to the later ones that share a patch with it.
        self._offsets = [(0, across) for across in range(size)] + [
            (down, across) for down in range(1, size) for across in range(1 - size, size)
        ]
        down, across = np.array(self._offsets).T
        rows, columns = np.ogrid[:height, :width]
        rows, columns = rows[..., None] + down, columns[..., None] + across
        self._present = (rows < height) & (columns >= 0) & (columns < width)
        self._rows = (rows * width + columns)[self._present]
        self._starts = np.r_[0, np.cumsum(self._present.sum(axis=2))]

    def solve(self, damping: float, step: Floats) -> float:
        """Write δ to `step`, and return the fall in energy that the damped model predicts."""
        layout = self._objective.layout
        entries = self._stencil(damping).transpose(1, 2, 0)[self._present]
        lower = csc_matrix((entries, self._rows, self._starts))
        downhill = -layout.image(self._objective.gradient).astype(np.float64).ravel()
        solution = self._solve(lower, downhill)
        layout.image(step)[:] = solution.reshape(layout.shape)
        return float(downhill @ solution) / 2

    def _solve(self, lower: Any, right: NDArray[np.float64]) -> Any:
        if hasattr(self._library, "analyze"):  # scikit-sparse 0.4
            if self._factor is None:
                self._factor = self._library.analyze(lower)
            self._factor.cholesky_inplace(lower)
            return self._factor.solve_A(right)
        if self._factor is None:
            self._factor = self._library.CholeskyFactor(lower, lower=True)
        self._factor.factorize(lower)
        return self._factor.solve(right)

    def _stencil(self, damping: float) -> NDArray[np.float64]:
        """Return, for each offset, the image of H's entries between a pixel and that neighbour."""
        objective, layout = self._objective, self._objective.layout
        (height, width), size = layout.shape, objective.problem.model.size
        filters = objective.bank.filters.astype(np.float64)
        chunks = objective.weights.reshape(-1, filters.shape[1], CHUNK).transpose(1, 0, 2)
        weights = chunks.reshape(filters.shape[1], -1).astype(np.float64)
        stencil = np.zeros((len(self._offsets), layout.length))
        stencil[0] = objective.known + damping
        taps = list(np.ndindex(size, size))
        for first, (top, left) in enumerate(taps):
            at = objective.bank.taps[first]
            products = (filters[first] * filters[first:]) @ weights
            for (down, across), entries in zip(taps[first:], products, strict=True):
                offset = self._offsets.index((down - top, across - left))
                stencil[offset, at : at + layout.positions] += entries
        return stencil[:, : height * layout.stride].reshape(-1, height, layout.stride)[..., :width]


def _import_cholmod() -> Any:
    try:
        from sksparse import cholmod
    except ImportError as error:
        raise ImportError(
            'linear_solver="cholmod" needs scikit-sparse. Install it with "conda install -c '
            'conda-forge scikit-sparse", or with SuiteSparse and "pip install '
            'scikit-sparse". The default, "cg", needs nothing.'
        ) from error
    return cholmod
