"""Destriping: estimating the offsets that a sensor adds to whole rows or columns."""

import numpy as np
from scipy import linalg, ndimage

from napari_foe._utils.hints import Doubles

#: How many lines away the solution still depends on the data.
REACH = 160
#: The variance of the offsets is estimated over this many lines.
_VARIANCE_SPAN = 97
#: Changes that are slower than about this many lines always count as signal.
_MAX_STRIPE_WIDTH = 20.0
#: The least that the signal is taken to change between two lines, in σ.
_MIN_STEP_ERROR = 0.03
#: The signal is estimated by a running mean over this many pixels of a line.
_RUN_LENGTH = 25


def row_offsets(plane: Doubles) -> Doubles:
    """Return the offset of each row of a `plane` that is in units of σ, and NaN where missing.

    The steps d between rows are measured where the signal is flattest. The offsets o then minimise
    Σ (o[i+1] − o[i] − d[i])² / η[i]² + Σ o[i]² / τ[i]², where η is the error of a step and τ the
    offsets' standard deviation. So an edge, or an image with no stripes, is left nearly as it is.
    """
    if min(plane.shape) < 3:
        return np.zeros(len(plane))
    steps, errors = _steps(np.diff(plane, axis=0))
    # An offset raises one step and lowers the next, which neither a ramp nor an edge does.
    jumps = steps - ndimage.median_filter(steps, 15, mode="mirror")
    anticorrelation = np.pad(-jumps[1:] * jumps[:-1], 1, "edge")
    variances = ndimage.uniform_filter1d(anticorrelation, _VARIANCE_SPAN, mode="mirror")
    bounds = np.r_[errors, errors[-1]] * _MAX_STRIPE_WIDTH**2
    variances = np.clip(np.maximum(variances, anticorrelation / 8), 1e-6, bounds)
    weights = 1 / errors
    diagonal = 1 / variances + np.r_[weights, 0] + np.r_[0, weights]
    right_side = np.r_[0, weights * steps] - np.r_[weights * steps, 0]
    return np.asarray(linalg.solveh_banded([np.r_[0, -weights], diagonal], right_side))


def _steps(differences: Doubles) -> tuple[Doubles, Doubles]:
    """Return the reweighted mean of each row of `differences`, and the variance of its error."""
    known = np.isfinite(differences)
    ranked, count = np.sort(differences, axis=1), known.sum(axis=1)
    steps = np.where(count > 0, ranked[np.arange(len(ranked)), count // 2], 0)
    for _ in range(2):
        residual = np.where(known, differences - steps[:, None], 0).clip(-20, 20)
        # Down-weight columns where the signal changes. A difference of pure noise has variance 2.
        contrast = ndimage.uniform_filter1d(residual, _RUN_LENGTH, axis=1) ** 2 - 2 / _RUN_LENGTH
        weights = known / (2 + 30 * np.maximum(ndimage.uniform_filter(contrast, (7, 9)), 0))
        total = weights.sum(axis=1) + 1e-9
        steps = steps + (weights * residual).sum(axis=1) / total
    # Successive steps have anticorrelated noise, so it counts for less than its variance.
    texture = np.maximum((weights * contrast).sum(axis=1) / total, 0)
    return steps, _MIN_STEP_ERROR**2 + 0.7 / total + 0.03 * texture
