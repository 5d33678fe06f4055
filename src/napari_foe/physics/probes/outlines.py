"""The rule for one feature: it keeps its light within every outline that the data allows it.

Noise leaves a faint feature's outline and duration in doubt, so no single fit can be trusted with its
light. Each outline that fits nearly as well as the best is therefore a probe p, with the constraint

    p · (data − result) ≤ tolerance · (p · feature) + slack,

and the solution is moved to the nearest picture that meets them all. What that adds is a sum of a few
simple shapes, and never the residual itself, so it brings no speckle along.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Doubles, Singles, Values
from napari_foe._utils.simd import LANES
from napari_foe.physics.probes.line_kernels import best_span
from napari_foe.physics.probes.outline_kernels import climb, project, rivals, running_sums

#: The share of its light that the best outline may lose.
_TOLERANCE = 0.03
#: Any other may also lose this share of what its size falls short of the best, up to so many σ.
_SLACK = 0.4, 2.0
#: An outline counts if its square size, in σ², is less than this below the best, or if it has that size.
#: The second are parts of a strong feature, such as the peak of a long event.
_DOUBT, _CLEAR = 20.0, 8.0
#: The prior spreads light over a rim of this share of a feature's radius, plus so many samples.
_RIM = 0.4, 3.0
#: So many σ of a surplus of light around a feature are left, since they may be chance.
_CHANCE = 0.35
#: The moves of an outline, in the order of its numbers.
_MOVES = np.array([
    [1, 0, 0, 0, 0, 0, 0], [0, 1, 0, 0, 0, 0, 0],  # along and across
    [0, 0, 1, 1, 0, 0, 0],  # larger
    [0.7, 0, 0.7, 0, 0, 0, 0], [-0.7, 0, 0.7, 0, 0, 0, 0],  # either end
    [0, 0.7, 0, 0.7, 0, 0, 0], [0, -0.7, 0, 0.7, 0, 0, 0],  # either side
    [0, 0, 0, 0, 2.5, 0, 0], [0, 0, 0, 0, 0, 4, 0],  # turned, and softer
    [0, 0, -0.3, -0.3, 0, 0, 2],  # more angular, with the same area
])  # fmt: skip
_BOTH_WAYS = np.r_[np.zeros((1, 7)), _MOVES, -_MOVES]
#: A fit tries all moves at each of these lengths.
_STEPS = np.array([0.3, 0.3, 0.2, 0.12, 0.06])
#: The rivals of an outline lie along each move, and are spread evenly between them.
_MIXTURES = np.outer(np.arange(1, 41), np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29])) % 1 - 0.5
_RIVALS = np.r_[
    _BOTH_WAYS[:1], np.kron([[0.12], [0.26], [0.5]], _BOTH_WAYS[1:]), _MIXTURES @ _MOVES / 3
]
#: Where a span may begin or end, in its own lengths from where the best one does.
_ENDS = np.array([0, 0.05, 0.1, 0.2, 0.33, 0.5, 1])


class Family(NamedTuple):
    """The outlines that are tried for a feature. `outline_kernels` says what their numbers mean."""

    places: Singles  #: of the samples, from `places_of`
    start: Doubles  #: the outline that a fit begins with
    hard: float  #: the least width of an edge, in samples
    #: What it must gain, in σ², to be longer, harder or more angular. Optics make things round and soft.
    costs: Doubles


def places_of(rows: np.ndarray, columns: np.ndarray) -> Singles:
    """Return the places of samples as the kernels take them, with far ones to fill the last vector."""
    places = np.full((2, rows.size + -rows.size % LANES), 1e5, np.float32)
    places[:, : rows.size] = rows.ravel(), columns.ravel()
    return places


class Feature:
    """A bright feature, fitted with an outline of a `family` and with a span of planes near `span`.

    Each row of `planes` holds the samples of one plane, less their background, and in its own σ. The
    `sigmas` of the planes matter only by their ratios: the same light is more σ in a cleaner plane.
    """

    def __init__(
        self, planes: Singles, sigmas: Values, family: Family, span: tuple[int, int]
    ) -> None:
        self._gains = np.asarray(sigmas.mean() / sigmas, np.float32)[:, None]
        #: What the planes before each are worth, as a number of planes with the mean noise.
        self._times = np.r_[0, np.cumsum(self._gains**2, dtype=float)]
        self._planes, self._costs, self._outline = planes, family.costs, family.start.copy()
        picture, count = np.zeros(family.places.shape[1], np.float32), planes.shape[1]
        self._given = picture, family.places, family.hard
        for steps in (_STEPS, _STEPS[2:]):
            self._span = start, stop = span
            picture[:count] = (planes[start:stop] * self._gains[start:stop]).sum(axis=0)
            picture /= math.sqrt(self._times[stop] - self._times[start])
            score, shape = climb(*self._given, self._outline, _BOTH_WAYS, steps, family.costs)
            if (span := best_span(planes @ shape[:count], *span, 1, len(planes))) == self._span:
                break
        self._shape, self._best = shape[:count], float(picture @ shape)
        #: Its size under the best outline, in σ, less the costs of that.
        self.size = math.sqrt(max(score, 0))

    def lost(self, residual: Singles, spared: float = 0.0) -> Singles:
        """Return the part of the `residual` that is its own, if each probe is `spared` so many σ more.

        The prior had spread that light around it, and into the other planes. As far as those have too
        much, it is taken from there.
        """
        projected = self._projection(spared)
        lost = projected(residual)
        if (gained := float((lost / self._gains).sum())) <= 0:
            return lost
        surplus = self._surplus(residual - lost, gained)
        return projected(residual + surplus) - surplus if surplus.any() else lost

    def _surplus(self, residual: Singles, most: float) -> Singles:
        """Return what the other planes and its rim have too much, up to the `most` light.

        Light is counted as it is in the image, which is in σ over the gain.
        """
        found, own = np.zeros_like(residual), np.zeros((len(residual), 1), bool)
        own[slice(*self._span)] = True
        for planes, shape in ((~own, self._shape), (own, self._rim())):
            place = self._gains * planes * shape
            if norm := math.sqrt(np.square(place).sum()):
                size, light = -(residual * place).sum() / norm, (place / self._gains).sum()
                height = min(max(size - _CHANCE, 0) / norm, most / light)
                found, most = found + height * place, most - height * light
        return found

    def _rim(self) -> Singles:
        """Return the shape of the rim that lies around its outline."""
        more = _RIM[0] * min(self._outline[2:4]) + _RIM[1]
        wider = self._outline * (1, 1, 1, 1, 1, 0, 1) + (0, 0, more, more, 0, 0, 0)
        (wide,) = rivals(*self._given[:2], more, wider, _BOTH_WAYS[:1], -math.inf)
        outside = np.maximum(1 - 3 * self._shape / self._shape.max(), 0)
        return np.asarray(wide[: len(outside)] * outside)

    def _projection(self, spared: float) -> Callable[[Singles], Singles]:
        """Return the map from a residual to the least light that leaves no probe too much of it."""
        least = math.sqrt(max(self._best**2 - _DOUBT, 0))
        shapes, (starts, stops) = self._shapes(least), self._spans()
        norms = np.sqrt(self._times[stops] - self._times[starts])[:, None]

        def under_probes(planes: Singles) -> Doubles:
            sums = running_sums(np.ascontiguousarray(planes * self._gains, np.float32), shapes)
            return np.asarray((sums[stops] - sums[starts]) / norms)

        sizes = under_probes(self._planes)
        allowed = (
            _TOLERANCE * sizes + np.clip(_SLACK[0] * (self._best - sizes), 0, _SLACK[1]) + spared
        )
        allowed[sizes < min(least, _CLEAR)] = np.inf

        def projected(residual: Singles) -> Singles:
            broken = (excess := under_probes(residual) - allowed) > 0
            used = broken.any(axis=0)
            (span, shape), own = np.nonzero(broken[:, used]), shapes[used]
            heights = np.zeros((len(residual), len(own)), np.float32)
            probes = np.c_[shape, starts[span], stops[span]]
            project(own, probes, self._times, excess[broken], heights)
            used = heights.any(axis=0)
            return self._gains * heights[:, used] @ own[used, : residual.shape[1]]

        return projected

    def _shapes(self, least: float) -> Singles:
        """Return the shapes of at `least` this size, around the best outline and the best sharp one."""
        sharp = self._outline * (1, 1, 1, 1, 1, 0, 1)
        climb(*self._given, sharp, _BOTH_WAYS, _STEPS[1:], self._costs * (1, -3, 1))
        return np.vstack([rivals(*self._given, e, _RIVALS, least) for e in (self._outline, sharp)])

    def _spans(self) -> tuple[np.ndarray, np.ndarray]:
        """Return where the spans of planes that are tried begin, and where they stop."""
        if len(self._planes) == 1:
            return np.zeros(1, np.intp), np.ones(1, np.intp)
        away = np.r_[1, 2, np.rint(_ENDS * (self._span[1] - self._span[0]))].astype(np.intp)
        ends = np.unique(np.add.outer(self._span, np.r_[away, -away]).clip(0, len(self._planes)))
        starts, stops = np.nonzero(ends[:, None] < ends)
        return ends[starts], ends[stops]
