"""The data term ½ ‖W^½ (A y − noisy)‖², without an operator A and with one."""

import numpy as np

from napari_foe._utils.hints import Singles, Values
from napari_foe.experts.kernels import vectors
from napari_foe.experts.kernels.layout import Layout, single
from napari_foe.optics.operators import Operator


class DirectData:
    """The case A = I. `typical` is about the weight that a missing pixel would have."""

    def __init__(self, layout: Layout, noisy: Singles, weights: Values, typical: Singles | float):
        self._layout, self._noisy = layout, noisy
        self.diagonal = layout.flat(weights)
        self._typical = typical

    def linearise(self, y: Singles, gradient: Singles) -> float:
        return self._layout.vector_pass(vectors.fit_data, y, self._noisy, self.diagonal, gradient)

    def multiply(self, v: Singles, out: Singles) -> float:
        return 0.0

    def add_bound(self, out: Singles) -> None:
        out += np.maximum(self.diagonal, self._typical)


class OperatorData:
    """The image is observed through an `operator` whose entries are not negative."""

    def __init__(self, layout: Layout, noisy: Values, weights: Values, operator: Operator) -> None:
        self._layout, self._operator = layout, operator
        self._noisy, self._weights = single(noisy), single(weights)
        self.diagonal = layout.zeros()

    def linearise(self, y: Singles, gradient: Singles) -> float:
        gradient.fill(0)
        return self._add(self._operator.apply(self._layout.image(y)) - self._noisy, gradient) / 2

    def multiply(self, v: Singles, out: Singles) -> float:
        return self._add(self._operator.apply(self._layout.image(v)), out)

    def add_bound(self, out: Singles) -> None:
        """Add the matrix's row sums, which majorise it since no entry is negative."""
        self.multiply(self._layout.flat(1.0), out)

    def _add(self, residual: Values, out: Singles) -> float:
        weighted = self._weights * residual
        self._layout.image(out)[:] += self._operator.adjoint(weighted)
        return float(np.sum(weighted * residual, dtype=np.float64))
