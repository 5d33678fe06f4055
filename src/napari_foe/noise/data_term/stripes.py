"""Removing the offsets that a sensor adds to whole rows or columns."""

import numpy as np
from scipy import linalg, ndimage

from napari_foe._utils.hints import Doubles

#: How many lines away the solution still depends on the data.
REACH = 160
#: The stripes' strength is measured over this many lines.
_SPAN = 97
#: Changes that are slower than about this many lines always count as the picture.
_SLOWEST = 20.0
#: The least that a picture is taken to change between two lines, in σ.
_PICTURE = 0.03
#: A mean over this many pixels of a line shows the picture through the noise.
_RUN = 25


def row_offsets(plane: Doubles) -> Doubles:
    """Return the offset of each row of a `plane` that is in units of σ, and NaN where missing.

    The steps d between rows are measured where the picture is flattest. The offsets o then minimise
    Σ (o[i+1] − o[i] − d[i])² / η[i]² + Σ o[i]² / τ[i]², where η is the error of a step and τ the
    strength of the stripes. So an edge, or a picture with no stripes, is left nearly as it is.
    """
    if min(plane.shape) < 3:
        return np.zeros(len(plane))
    steps, errors = _steps(np.diff(plane, axis=0))
    # An offset raises one step and lowers the next, which neither a ramp nor an edge does.
    jumps = steps - ndimage.median_filter(steps, 15, mode="mirror")
    opposed = np.pad(-jumps[1:] * jumps[:-1], 1, "edge")
    strengths = ndimage.uniform_filter1d(opposed, _SPAN, mode="mirror")
    bounds = np.r_[errors, errors[-1]] * _SLOWEST**2
    strengths = np.clip(np.maximum(strengths, opposed / 8), 1e-6, bounds)
    weights = 1 / errors
    diagonal = 1 / strengths + np.r_[weights, 0] + np.r_[0, weights]
    pulls = np.r_[0, weights * steps] - np.r_[weights * steps, 0]
    return np.asarray(linalg.solveh_banded([np.r_[0, -weights], diagonal], pulls))


def _steps(differences: Doubles) -> tuple[Doubles, Doubles]:
    """Return the common part of each row of `differences`, and the variance of its error."""
    known = np.isfinite(differences)
    ranked, count = np.sort(differences, axis=1), known.sum(axis=1)
    steps = np.where(count > 0, ranked[np.arange(len(ranked)), count // 2], 0)
    for _ in range(2):
        misses = np.where(known, differences - steps[:, None], 0).clip(-20, 20)
        # Columns count for less where the picture changes. Noise alone gives a difference the power 2.
        picture = ndimage.uniform_filter1d(misses, _RUN, axis=1) ** 2 - 2 / _RUN
        weights = known / (2 + 30 * np.maximum(ndimage.uniform_filter(picture, (7, 9)), 0))
        total = weights.sum(axis=1) + 1e-9
        steps = steps + (weights * misses).sum(axis=1) / total
    # Most of the noise in one step is taken back by the next, so it counts for less than its variance.
    busy = np.maximum((weights * picture).sum(axis=1) / total, 0)
    return steps, _PICTURE**2 + 0.7 / total + 0.03 * busy
