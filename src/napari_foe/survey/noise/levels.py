"""How the variance of the noise changes with the brightness, between planes and over the field.

It is a product of one factor for each. A factor counts by its `support`, and most are absent.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Doubles
from napari_foe.physics.data_term.clipping import variance_left
from napari_foe.survey.noise.patches import SIDE, Patches
from napari_foe.survey.noise.scoring import misfit, support
from napari_foe.survey.noise.variances import Level, Variances, levels_of

#: The brightness is cut into about twice so many bins, of at least so many patches.
_BINS, _ENOUGH = 8, 16
#: The least side of a square of the field's map in pixels, and the most squares along an axis.
_SQUARE, _MOST_SQUARES = 20, 48
#: The errors, as logarithms of the variance, that are not worth a line, a curve or a factor.
_LINE, _CURVE, _FACTOR = 0.06, 0.15, 0.12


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


class Levels(NamedTuple):
    """The variance as a product of three factors, of which the last two may be absent."""

    response: Response
    field: Doubles | None = None
    planes: Doubles | None = None  #: one for each plane of the sample

    def at(self, patches: Patches, plane: tuple[int, int]) -> Doubles:
        """Return the product for `patches` of the sample, whose planes have this shape."""
        by_plane = 1 if self.planes is None else self.planes.take(patches.plane, mode="clip")
        by_place = 1 if self.field is None else field_at(self.field, patches, plane)
        return self.response.at(patches.mean) * by_plane * by_place

    def times(self, factor: float) -> "Levels":
        """Return the levels of noise with this `factor` on its variance."""
        return self._replace(response=self.response.times(factor))


def fit_levels(
    patches: Patches, variances: Variances, plane: tuple[int, int], black: float, least: float
) -> Levels:
    """Return the product that fits best. Noise may be cut off at `black`, and no curve is under `least`.

    Brightness and place may go together, as in a mosaic, so where both count, each gets to go first.
    """

    def miss(levels: Levels) -> float:
        logs = np.log(variances.variance / levels.at(patches, plane))
        return float(np.minimum(np.abs(logs), 1) @ variances.flatness)

    levels = _in_turn(patches, variances, plane, black, least, None)
    uneven = levels.field is not None and levels.field.max() > 2 * levels.field.min()
    if not (uneven and (levels.response.line[0] or levels.response.knots is not None)):
        return levels
    other = _in_turn(patches, variances, plane, black, least, _fit_field(patches, variances, plane))
    return other if miss(other) < 0.9 * miss(levels) else levels  # a map has far more freedom


def _in_turn(
    patches: Patches, variances: Variances, plane: tuple[int, int], black: float, least: float,
    field: Doubles | None,
) -> Levels:  # fmt: skip
    """Fit the three factors in turn, from a first `field` if any, and beginning with the brightness."""
    levels, flat = Levels(constant(1.0), field), constant(1.0)
    for round_ in range(3):
        others = levels._replace(response=flat).at(patches, plane)
        response, clipping = _fit_response(variances.over(others), black, least)
        rest = variances.over(clipping)
        # A curve through planes of unlike noise means nothing, until they are levelled.
        sure = response if round_ else response._replace(knots=None)
        planes = _fit_planes(patches, rest.over(Levels(sure, levels.field).at(patches, plane)))
        response = response if planes is None else sure
        # Coarse counts vary with how near the light is to a step, which a map would take for noise.
        rest = rest.over(Levels(response, None, planes).at(patches, plane))
        field = None if least else _fit_field(patches, rest, plane)
        if planes is None and field is None and levels.planes is None and levels.field is None:
            return Levels(response)
        levels = Levels(response, field, planes)
    others = levels._replace(response=flat).at(patches, plane)
    return levels._replace(response=_fit_response(variances.over(others), black, least)[0])


def _fit_response(
    variances: Variances, black: float, least: float
) -> tuple[Response, Doubles | float]:
    """Return a constant, a line or a curve, and the share of it that clipping leaves to each patch."""
    bins = _bins(variances)
    even, left = float(_fit(bins, np.ones((len(bins.light), 1)))[0]), np.ones(len(bins.light))
    for _ in range(3 * math.isfinite(black)):  # clipping at black looks like a rise with the light
        left = variance_left((bins.light - black) / math.sqrt(even))
        even = float(_fit(bins, left[:, None])[0])
    line, share = np.array([0, even]), 0.0
    if len(bins.light) > 2 and (fitted := _fit(bins, np.vander(bins.light, 2)))[0] > 0:
        darkest = max(float(np.polyval(fitted, bins.light[0])), bins.variance[0] / 2)
        gain = misfit(bins.misses(even * left, _LINE)) + _skew(variances, even)
        gain -= misfit(bins.misses(Response(fitted, darkest).at(bins.light), _LINE))
        share = support(gain, 2 + len(bins.light) / 3)
        line += share * (fitted - line)
    response = Response(
        line, max(float(np.polyval(line, bins.light[0])), bins.variance[0] / 2 if share else 0)
    )
    expected = np.maximum(response.at(bins.light) * (1 if share else left), least)
    bins = bins._replace(variance=np.maximum(bins.variance, least))
    if bend := support(misfit(bins.misses(expected, _CURVE)), 10 + len(bins.light)):
        # Neighbours steady each knot, the more so the less reliable it is.
        steps = np.abs(np.subtract.outer(*[np.arange(len(expected))] * 2))
        weights = 0.1**steps / np.maximum(bins.doubt, 0.1) ** 2
        logs = weights @ bins.departures(expected) / weights.sum(axis=1)
        return response._replace(knots=np.c_[bins.light, expected * np.exp(bend * logs)]), 1.0
    return response, 1.0 if share else variance_left((variances.light - black) / math.sqrt(even))


def _skew(variances: Variances, even: float) -> float:
    """Return the χ² by which a blank field of this `even` variance shows the skew of photon noise.

    There only the noise moves a patch's mean, and a patch that happens to be brighter is noisier too.
    """
    low, middle, high = np.percentile(variances.light, [16, 50, 84])
    blank = min(2.2 - ((high - low) * SIDE / 2) ** 2 / even, 1)
    plain = (np.abs(variances.light - middle) < 1.5 * (high - low)) & (variances.texture < 1)
    if blank <= 0 or np.count_nonzero(plain) < _ENOUGH:
        return 0.0
    light, variance = variances.light[plain], np.minimum(variances.variance[plain], 3 * even)
    return float(blank * len(light) / 2 * max(np.corrcoef(light, variance)[0, 1], 0) ** 2)


def _bins(variances: Variances) -> Level:
    """Return the levels from dark to bright, in bins of equal width and in bins of equal number."""
    light = np.sort(variances.light)
    edges = np.r_[
        np.linspace(light[0], light[int(0.995 * len(light))], _BINS),
        light[:: -(-len(light) // _BINS)],
    ]
    enough, cuts, kept = max(_ENOUGH, len(light) // 200), [0], []
    for edge in np.unique(edges):
        cut = np.searchsorted(light, edge - 1e-9)
        if cut - cuts[-1] >= enough and len(light) - cut >= enough:
            cuts.append(int(cut))
            kept.append(edge - 1e-9)
    return levels_of(variances, np.searchsorted(kept, variances.light, "right"))


def _fit(bins: Level, design: Doubles) -> Doubles:
    """Fit the columns of a `design` to the variances, so that a few wild bins do not count."""
    expected = bins.variance
    for _ in range(6):
        errors = np.hypot(np.where(bins.variance >= expected, bins.doubt, bins.error), _LINE)
        weights = 1 / (
            errors
            * np.sqrt(expected * bins.variance)
            * np.hypot(1, bins.misses(expected, _LINE) / 3)
        )
        parts = np.linalg.lstsq(design * weights[:, None], bins.variance * weights, rcond=None)[0]
        expected = np.maximum(design @ parts, bins.variance / 100)
    return np.asarray(parts)


def _departures(levels: Level) -> tuple[Doubles, Doubles, float]:
    """Return how far the log of each level is from the typical one, its weight, and their `support`."""
    weights, logs = np.hypot(levels.doubt, _FACTOR) ** -2, np.log(levels.variance)
    typical = float(np.quantile(logs, 0.5, weights=weights, method="inverted_cdf"))
    cost = 5 + float(np.sum(np.where(weights > 0.25 * weights.max(), 1, 0.3)))
    share = support(misfit(levels.misses(math.exp(typical), _FACTOR)), cost)
    return levels.departures(math.exp(typical)), weights, share


def _fit_planes(patches: Patches, variances: Variances) -> Doubles | None:
    """Return each plane's variance over the typical one, or None if they are as good as equal."""
    logs, weights, share = _departures(levels_of(variances, patches.plane))
    return np.exp(share * logs * (weights > 0)) if share else None


def _fit_field(patches: Patches, variances: Variances, plane: tuple[int, int]) -> Doubles | None:
    """Return a map of the variance over its typical value, or None if it is as good as even.

    A quadratic surface carries vignetting into squares that texture hides. The median of the rest keeps
    the steps between the tiles of a mosaic, and drops a lone textured square.
    """
    shape = tuple(int(np.clip(side // _SQUARE, 1, _MOST_SQUARES)) for side in plane)
    squares = np.ravel_multi_index((patches.centre * shape / plane).astype(int).T, shape)
    levels = levels_of(variances, squares, math.prod(shape))
    # One square of a texture may look flat by chance, so its surroundings count too.
    around = ndimage.median_filter(levels.texture.reshape(shape), 3, mode="nearest").ravel()
    share = _departures(levels._replace(texture=np.maximum(levels.texture, 4 * around)))[2]
    logs, known = _departures(levels)[0], (np.hypot(levels.doubt, around / 4) < 0.3).reshape(shape)
    # A wide texture raises every patch in it, by about this much in the training photographs.
    logs -= np.minimum(1.25 * ndimage.minimum_filter(around.reshape(shape), 3).ravel(), 0.4)
    if not share or np.count_nonzero(known) < 10:
        return None
    down, across = np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij")
    terms = np.dstack([down**0, down, across, down**2, down * across, across**2])
    logs = logs.reshape(shape)
    normal = terms[known].T @ terms[known] + np.diag([0] + [0.1] * 5)
    surface = terms @ np.linalg.solve(normal, terms[known].T @ logs[known])
    nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    rest = ndimage.median_filter((logs - surface)[tuple(nearest)], 3, mode="nearest")
    # A square across a step reads as its quieter side, which would leave a strip of noise. So an
    # unknown square takes its plain mean, as far as the squares around it go.
    means = np.bincount(squares, variances.variance, logs.size) / np.maximum(
        np.bincount(squares, None, logs.size), 1
    )
    plain = np.log(np.maximum(means / levels.variance, 1)).reshape(shape) + logs - surface
    rest = np.where(known, rest, np.clip(plain, rest, ndimage.maximum_filter(rest, 3)))
    logs = share * np.clip(surface + rest, logs[known].min(), logs[known].max())
    return np.exp(logs) if np.ptp(logs) > 2 * _FACTOR else None


def field_at(field: Doubles, patches: Patches, plane: tuple[int, int]) -> Doubles:
    """Return the value of a map of the `field` at each patch."""
    positions = patches.centre * field.shape / plane - 0.5
    return np.asarray(ndimage.map_coordinates(field, positions.T, order=1, mode="nearest"))
