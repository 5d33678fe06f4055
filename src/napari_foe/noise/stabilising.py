"""The variance-stabilising transform, after which noise does not depend on the intensity."""

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.hints import Doubles


class Stabiliser:
    """The transform f with the slope f′(x) = 1 / √v(x), for a variance v that is piecewise linear.

    The variance has the given values at the `knots`. It is constant below the first, and rises by
    `slope` beyond the last. With one knot this is the generalised Anscombe transform. f(0) is 0.
    """

    def __init__(self, knots: Doubles, variances: Doubles, slope: float) -> None:
        widths, roots = np.diff(knots), np.sqrt(variances)
        heights = np.r_[0, np.cumsum(2 * widths / (roots[:-1] + roots[1:]))]
        # Piece k ends at knot k. The first two pieces both have the first knot as their origin.
        self._knots, self._roots = np.r_[knots[0], knots], np.r_[roots[0], roots]
        self._slopes = np.r_[0, np.diff(variances) / widths, slope]
        self._heights = np.r_[0, heights]
        self._is_line = len(knots) == 1
        self._heights -= self.forward(np.zeros(1))

    def variance(self, values: Doubles) -> Doubles:
        """Return v(`values`)."""
        if self._is_line:
            return np.asarray(
                self._roots[1] ** 2 + self._slopes[1] * np.maximum(values - self._knots[1], 0)
            )
        return self._variance(values, _piece(self._knots, values))

    def forward(self, values: Doubles) -> Doubles:
        """Return f(`values`)."""
        piece = 1 if self._is_line else _piece(self._knots, values)
        mean_root = (self._roots[piece] + np.sqrt(self.variance(values))) / 2
        return np.asarray(self._heights[piece] + (values - self._knots[piece]) / mean_root)

    def inverse(self, stabilised: Doubles) -> Doubles:
        """Return the values that `forward` turns into these."""
        piece = 1 if self._is_line else _piece(self._heights, stabilised)
        rise = stabilised - self._heights[piece]
        mean_root = self._roots[piece] + self._slopes[piece] / 4 * np.maximum(rise, 0)
        return np.asarray(self._knots[piece] + rise * mean_root)

    def _variance(self, values: Doubles, piece: NDArray[np.intp]) -> Doubles:
        rise = self._slopes[piece] * (values - self._knots[piece])
        return np.asarray(self._roots[piece] ** 2 + rise)


def _piece(origins: Doubles, values: Doubles) -> NDArray[np.intp]:
    return np.asarray(np.searchsorted(origins[1:], values))
