"""Strandmark and Agarwal's linear solver: sparse Cholesky of the normal equations, by CHOLMOD."""

from typing import Any

import numpy as np
from scipy.sparse import csc_matrix

from napari_foe._utils.hints import Doubles, Singles
from napari_foe._utils.memory import require_memory
from napari_foe.experts.kernels.filters import CHUNK
from napari_foe.experts.linear.conjugate_gradients import ConjugateGradients
from napari_foe.experts.objective import Objective


class Cholmod(ConjugateGradients):
    """Exact solutions of (H + damping) δ = −g, for the single bank of the papers.

    With several scales, the factor of the finest one preconditions a few conjugate-gradient steps.
    """

    tolerance, slack = 5e-4, 0.0

    def __init__(self, objective: Objective) -> None:
        if len(objective.problem.shape) > 2 or objective.problem.operator is not None:
            raise ValueError(
                'linear_solver="cholmod" solves single planes with no blur. Use "cg", or pass '
                "linked_axes=() to denoise()."
            )
        super().__init__(objective)
        self._preconditioner = _Factor(objective)
        self._iterations = 1 if objective.problem.is_single_bank else 4
        self.momentum, self.ramp = 0.8, 1.0


class _Factor:
    """The Cholesky factor of the data term and the finest bank. Its pattern is analysed once."""

    def __init__(self, objective: Objective) -> None:
        self._library = _import_cholmod()
        self._objective, self._term = objective, objective.banks[0]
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

    def update(self, damping: float) -> None:
        objective, stencil = self._objective, self._stencil()
        stencil[0] += objective.layout.image(objective.data.diagonal)
        stencil[0] += damping
        lower = csc_matrix((stencil.transpose(1, 2, 0)[self._present], self._rows, self._starts))
        if hasattr(self._library, "analyze"):  # scikit-sparse 0.4
            if self._factor is None:
                self._factor = self._library.analyze(lower)
            self._factor.cholesky_inplace(lower)
            self._solve = self._factor.solve_A
        else:
            if self._factor is None:
                self._factor = self._library.CholeskyFactor(lower, lower=True)
            self._factor.factorize(lower)
            self._solve = self._factor.solve

    def apply(self, residual: Singles, out: Singles) -> None:
        layout = self._objective.layout
        solution = self._solve(layout.image(residual).astype(np.float64).ravel())
        layout.image(out)[:] = solution.reshape(layout.shape)

    def _stencil(self) -> Doubles:
        """Return, for each offset, the image of H's entries between a pixel and that neighbour."""
        term, layout, size = self._term, self._term.layout, self._term.bank.size
        filters = term.passes.bank.filters.astype(np.float64)
        chunks = term.weights.reshape(-1, filters.shape[1], CHUNK).transpose(1, 0, 2)
        weights = chunks.reshape(filters.shape[1], -1).astype(np.float64)
        stencil = np.zeros((len(self._offsets), layout.length))
        taps = list(np.ndindex(size, size))
        for first, (top, left) in enumerate(taps):
            at = term.passes.bank.taps[0, first]
            products = (filters[first] * filters[first:]) @ weights
            for (down, across), entries in zip(taps[first:], products, strict=True):
                offset = self._offsets.index((down - top, across - left))
                stencil[offset, at : at + layout.positions] += entries
        rows = stencil[:, : layout.shape[0] * layout.stride].reshape(
            len(stencil), -1, layout.stride
        )
        height, width = self._objective.layout.shape
        margin = (layout.shape[0] - height) // 2
        return rows[:, margin : margin + height, margin : margin + width]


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
