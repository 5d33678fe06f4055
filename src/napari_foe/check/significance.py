"""Detection thresholds, corrected for multiple testing and for non-Gaussian tails."""

from typing import NamedTuple

import numpy as np
from scipy import special

from napari_foe._utils.hints import Values

#: The family-wise error rate: the most probability that noise alone fails a result of any size.
FALSE_ALARMS = 0.01
#: Upper bounds on the number of windows for each pixel, and on the number of their classes.
_WINDOWS, _CLASSES = 32, 256
#: Where the cumulant generating function (CGF) is evaluated.
_TILTS = np.geomspace(0.02, 4, 24)


class Thresholds(NamedTuple):
    """A weighted Bonferroni correction, for a `part` of a result of so many `pixels`.

    Of the `FALSE_ALARMS`, 45% are shared evenly by all windows. As many are shared by the classes,
    which lowers the threshold of a class that has few windows. The rest go to the test of a PSF.
    """

    pixels: int
    part: int

    def of(self, count: int) -> float:
        """Return the threshold, in Gaussian σ, of a class that has `count` windows in the part."""
        tests = self.pixels * min(_WINDOWS, _CLASSES * count / self.part)
        return -float(special.ndtri(0.45 * FALSE_ALARMS / 2 / tests))

    @property
    def of_misfit(self) -> float:
        """The threshold of the part's one-sided test for a result that is too sharp."""
        return -float(special.ndtri(0.1 * FALSE_ALARMS * self.part / self.pixels))


class Tails:
    """The Chernoff bound on a window's sum, from the empirical CGF of some pixels."""

    def __init__(self, pixels: Values) -> None:
        counts, edges = np.histogram((pixels - pixels.mean()) / max(float(pixels.std()), 1), 48)
        tilts = np.multiply.outer(np.outer((-1, 1), _TILTS), (edges[1:] + edges[:-1]) / 2)
        self._cumulants = np.log((np.exp(tilts) - tilts) @ counts / counts.sum()).max(0)

    def raised(self, threshold: float, pixels: float) -> float:
        """Return the equivalent of a Gaussian `threshold`, for a window of so many `pixels`."""
        # A box window of this size has the skewness of the Gaussian window.
        count = min(pixels * 9 / 16, 1e4)
        bounds = (count * self._cumulants + threshold**2 / 2) / (_TILTS * count**0.5)
        return max(float(bounds.min()), threshold)


def gamma_z_scores(powers: Values, shape: Values | float) -> Values:
    """Return z-scores of gamma `powers` of mean 1, by the Wilson–Hilferty (1931) cube root."""
    return np.asarray((np.cbrt(powers) - 1 + 1 / (9 * shape)) * 3 * np.sqrt(shape))
