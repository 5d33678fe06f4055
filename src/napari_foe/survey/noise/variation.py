"""How the variance of the noise changes over the field and between planes, beyond the brightness."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Doubles, Flags
from napari_foe.survey.noise.brightness import Response, fit_response
from napari_foe.survey.noise.patches import Patches
from napari_foe.survey.noise.variances import FLAT, Level, Readings, level_of

#: The least side of a square of the map in pixels, and the most squares along an axis.
_SQUARE, _MOST_SQUARES = 24, 48
#: Variances that differ by less than these factors are as good as equal.
_UNEVEN_FIELD, _UNEVEN_PLANES = 1.8, 1.4


class Levels(NamedTuple):
    """The variance as a product of three factors, of which the last two may be absent."""

    response: Response
    field: Doubles | None
    planes: Doubles | None  #: one for each plane of the sample
    variance: Doubles  #: the product, for each patch

    def at(self, patches: Patches, plane: tuple[int, int]) -> Doubles:
        """Return the product for other `patches` of the same sample."""
        by_plane = 1 if self.planes is None else self.planes[patches.plane]
        by_place = 1 if self.field is None else field_at(self.field, patches, plane)
        return self.response.at(patches.mean) * by_plane * by_place

    def times(self, factor: float) -> "Levels":
        """Return the levels of noise with this `factor` on its variance."""
        return self._replace(response=self.response.times(factor), variance=self.variance * factor)


def fit_levels(
    patches: Patches, readings: Readings, plane: tuple[int, int], clipped: Flags, least: float
) -> Levels:
    """Fit the three factors in turn, for planes of the shape `plane`.

    The brightness gets the first chance to explain a change, since photon noise is by far the most
    common cause. Where it fails, what it had explained by coincidence is given back.
    """
    response = fit_response(readings, clipped, least)
    by_light = response.at(readings.light)
    by_plane = by_place = np.ones(len(by_light))
    planes = _fit_planes(patches, readings.over(by_light))
    if planes is not None:
        by_plane = planes[patches.plane]
    field = _fit_field(patches, readings.over(by_light * by_plane), plane, clipped)
    if planes is None and field is None:
        return Levels(response, None, None, by_light)
    by_light = np.full(len(by_light), np.median(by_light))
    for _ in range(3):
        if planes is not None:
            planes = _fit_planes(patches, readings.over(by_light * by_place))
            by_plane = np.ones(len(by_light)) if planes is None else planes[patches.plane]
        if field is not None:
            field = _fit_field(patches, readings.over(by_light * by_plane), plane, clipped)
            by_place = np.ones(len(by_light)) if field is None else field_at(field, patches, plane)
        response = fit_response(readings.over(by_plane * by_place), clipped, 0.0)
        by_light = response.at(readings.light)
    return Levels(response, field, planes, by_light * by_plane * by_place)


def _plane_factors(levels: list[Level | None]) -> Doubles | None:
    """Return each plane's variance, relative to the typical one; None if they are about equal.

    A plane with no level gets that of its neighbours.
    """
    known = [number for number, level in enumerate(levels) if level is not None]
    if len(known) < 2:
        return None
    _, variance, error, _ = np.transpose([level for level in levels if level is not None])
    logs = np.log(variance)
    if np.max(logs - 2 * error) - np.min(logs + np.minimum(error, 0.2)) < math.log(_UNEVEN_PLANES):
        return None
    middle = np.median(logs)
    # Texture only ever adds to a reading, so an uncertain one is taken at its low end.
    logs = np.maximum(logs - np.maximum(error - 0.1, 0), np.minimum(logs, middle)) - middle
    return np.asarray(np.exp(np.interp(np.arange(len(levels)), known, logs)))


def _fit_planes(patches: Patches, readings: Readings) -> Doubles | None:
    groups = (np.flatnonzero(patches.plane == number) for number in range(patches.plane.max() + 1))
    return _plane_factors([level_of(readings, group) if len(group) else None for group in groups])


def _fit_field(
    patches: Patches, readings: Readings, plane: tuple[int, int], clipped: Flags
) -> Doubles | None:
    """Return a map of the variance over its typical value, or None if it is as good as even."""
    shape = tuple(int(np.clip(side // _SQUARE, 1, _MOST_SQUARES)) for side in plane)
    square = np.ravel_multi_index((patches.centre * shape / plane).astype(int).T, shape)
    fine = np.minimum(readings.fine, 6 * readings.around)
    count, total, coarse, first, second = (
        np.bincount(square, each, math.prod(shape)).reshape(shape)
        for each in (np.ones(len(square)), fine, readings.coarse, np.log(fine), np.log(fine) ** 2)
    )
    count = np.maximum(count, 1)
    scatter = second / count - (first / count) ** 2
    # Only noise is as strong at fine scales as at coarse ones, and in all patches of a square alike.
    cut = np.bincount(square, clipped, count.size).reshape(shape) > count / 3
    plain = ~cut & (count >= 9) & (scatter <= 3.6 / readings.size)
    sure = plain & (coarse <= FLAT * total)
    number = int(np.count_nonzero(sure))
    if number < 10 or readings.size < 20:
        return None
    logs = np.log(np.where(plain, total / count, 1))
    few = min(number // 8, max(4, number // 25))
    low, middle, high = np.sort(logs[sure])[[few, number // 2, -1 - few]]
    if high - low < math.log(_UNEVEN_FIELD) * 34 / readings.size:
        return None
    return np.asarray(np.exp(_filled(logs, plain & (coarse <= 1.25 * FLAT * total)) - middle))


def _filled(logs: Doubles, known: Flags) -> Doubles:
    """Return a whole, steady map from the squares that are `known`.

    A quadratic surface carries the vignetting into squares that texture hides. The median of the rest
    keeps the steps between the tiles of a mosaic, and drops a lone textured square.
    """
    down, across = np.meshgrid(*(np.linspace(-1, 1, side) for side in logs.shape), indexing="ij")
    terms = np.dstack([down**0, down, across, down**2, down * across, across**2])
    normal = terms[known].T @ terms[known] + np.diag([0, 0.1, 0.1, 0.1, 0.1, 0.1])
    surface = terms @ np.linalg.solve(normal, terms[known].T @ logs[known])
    nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    rest = ndimage.median_filter((logs - surface)[tuple(nearest)], 3, mode="nearest")
    return np.asarray(np.clip(surface + rest, logs[known].min(), logs[known].max() + 0.2))


def field_at(field: Doubles, patches: Patches, plane: tuple[int, int]) -> Doubles:
    """Return the value of a map of the `field` at each patch."""
    positions = patches.centre * field.shape / plane - 0.5
    return np.asarray(ndimage.map_coordinates(field, positions.T, order=1, mode="nearest"))
