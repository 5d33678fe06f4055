"""How the variance of the noise depends on the brightness: not at all, on a line, or on a curve."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.hints import Doubles, Flags
from napari_foe.survey.noise.variances import Readings, level_of

_ENOUGH, _BINS = 40, 10
#: A variance that misses the line by less than this factor is not worth a curve.
_WORTH_A_CURVE = 1.35
#: A bin with a larger relative error holds too much texture to show that the noise is stronger.
_RELIABLE = 0.25


class Response(NamedTuple):
    """The variance as a function of the brightness."""

    line: Doubles  #: the slope, and the variance at 0
    floor: float  #: the least variance
    knots: Doubles | None = None  #: (n, 2) brightnesses and variances that take the line's place

    def times(self, factor: float) -> "Response":
        """Return the response of noise with this `factor` on its variance."""
        knots = None if self.knots is None else self.knots * [1, factor]
        return Response(self.line * factor, self.floor * factor, knots)

    def at_least(self, variance: float) -> "Response":
        """Return the response with no less than this `variance` anywhere."""
        knots = None if self.knots is None else np.maximum(self.knots, [-np.inf, variance])
        return Response(self.line, max(self.floor, variance), knots)

    def at(self, light: Doubles) -> Doubles:
        """Return the variance at each brightness."""
        if self.knots is not None:
            return np.asarray(np.interp(light, *self.knots.T))
        return np.asarray(np.maximum(np.polyval(self.line, light), self.floor))


def constant(variance: float) -> Response:
    """Return the response of noise that is the same at every brightness."""
    return Response(np.array([0, variance]), variance)


def fit_response(readings: Readings, clipped: Flags, least: float) -> Response:
    """Return the simplest response that suits the patches. No variance of a curve is under `least`.

    Clipping at black looks like a variance that rises with the light. So a rise counts only if the
    patches that are not `clipped` agree.
    """
    bins = free = _bins(readings, np.arange(len(clipped)))
    if clipped.any() and np.count_nonzero(~clipped) >= max(len(clipped) / 10, _ENOUGH):
        free = _bins(readings, np.flatnonzero(~clipped))
    even = constant(float(_fit(free, 0)[0]))
    if len(bins) < 3:
        return even
    line = _fit(bins, 1)
    darkest = max(float(np.polyval(line, bins[0, 0])), bins[0, 1] / 2)
    rising = Response(line, darkest)
    rises = line[0] > 0 and np.polyval(line, bins[-1, 0]) > 1.25 * darkest
    clear = _misfit(bins, even) > 3 + 1.5 * _misfit(bins, rising)
    # Clipping leaves at least a third of the variance where the true brightness is not negative.
    suits = _misfit(free, rising) < 1 + _misfit(free, even) or bins[0, 1] < even.floor / 8
    if rises and clear and suits:
        return _bent(bins, rising, least)
    return even if _bent(free, even, least).knots is None else _bent(bins, even, least)


def _bent(bins: Doubles, simple: Response, least: float) -> Response:
    """Return a curve through the bins if they clearly leave the `simple` response, or else that."""
    light, variance, error, unevenness = bins.T
    expected = np.maximum(simple.at(light), least)
    misses = np.log(np.maximum(variance, least) / expected)
    # Texture can only add to a bin, and makes it uneven.
    error = np.where(misses > 0, error + 3 * unevenness, error)
    clear = np.abs(misses) > np.log(_WORTH_A_CURVE) + 2 * error
    if np.count_nonzero(clear & ((misses < 0) | (error < _RELIABLE))) < 2:
        return simple
    used = ((misses < 0) | (error < 2 * _RELIABLE)) & np.r_[
        True, np.diff(light) > 1e-6 * np.ptp(light)
    ]
    # Neighbours steady each knot, the more so the less reliable it is.
    steps = np.abs(np.subtract.outer(*[np.arange(np.count_nonzero(used))] * 2))
    weights = 0.1**steps / np.clip(error[used], 0.1, 0.2) ** 2
    smooth = expected[used] * np.exp(weights @ misses[used] / weights.sum(axis=1))
    return (
        simple._replace(knots=np.column_stack([light[used], smooth])) if len(smooth) > 1 else simple
    )


def _bins(readings: Readings, patches: NDArray[np.intp]) -> Doubles:
    """Return rows of `Level`s, from dark to bright."""
    order = patches[np.argsort(readings.light[patches], kind="stable")]
    light = readings.light[order]
    steps = np.linspace(light[0], light[int(0.995 * len(light))], _BINS)
    cuts = [0]
    for cut in np.unique(
        np.r_[np.searchsorted(light, steps), np.arange(_BINS) * len(light) // _BINS]
    ):
        if cut - cuts[-1] >= max(_ENOUGH, len(light) // 200) and len(light) - cut >= _ENOUGH:
            cuts.append(cut)
    bins = np.array([level_of(readings, part) for part in np.split(order, cuts[1:])])
    return np.asarray(bins[np.argsort(bins[:, 0], kind="stable")])


def _fit(bins: Doubles, degree: int) -> Doubles:
    """Fit a polynomial to the variances, so that a few textured bins do not count."""
    light, variance, error, _ = bins.T
    design, weights = np.vander(light, degree + 1), 1 / (error * variance)
    for _ in range(10):
        line = np.linalg.lstsq(design * weights[:, None], variance * weights, rcond=None)[0]
        misses = (design @ line / variance - 1) / (2 * error)
        weights = 1 / (error * variance * np.hypot(1, misses))
    return np.asarray(line)


def _misfit(bins: Doubles, response: Response) -> float:
    light, variance, error, _ = bins.T
    return float(2 * np.sum(np.log(np.hypot(1, (response.at(light) / variance - 1) / (2 * error)))))
