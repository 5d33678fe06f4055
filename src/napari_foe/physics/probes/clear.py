"""The last step of a denoising: the prior gives way to what stands clear of the noise."""

import math

import numpy as np

from napari_foe._utils.hints import Singles, Values
from napari_foe._utils.parallel import spread
from napari_foe.physics.observation import Observation
from napari_foe.physics.probes.areas import take_areas
from napari_foe.physics.probes.lines import lost_lines
from napari_foe.physics.probes.particles import lost_shifts
from napari_foe.physics.probes.specks import lost_spots, specks_in
from napari_foe.physics.probes.waves import lost_waves


def caution_for(pixels: int) -> float:
    """Return how many σ further noise reaches in an image of so many `pixels` than in half a million."""
    return 0.18 * math.log(max(pixels, 100_000) / 500_000)


def with_what_is_clear(observation: Observation, solution: Values, caution: float) -> Values:
    """Return `solution` less its specks, and plus the part of the residual that is the picture's."""
    values, weights, scale = observation
    shape = values.shape if values.ndim > 2 else (1, *values.shape)
    sigma = np.broadcast_to(np.float32(1 if scale is None else scale), shape)
    variance = None if scale is None else sigma**2
    left = np.subtract(values, solution, dtype=np.float32, order="C").reshape(shape)
    if weights.dtype != bool or not weights.all():  # a pixel counts as far as it is trusted
        left *= np.minimum(weights * sigma**2, 1)
    result = solution + left
    data = result.astype(np.float32, copy=False)
    planes = (-1, *shape[-2:])
    left.reshape(planes)[...] += _specks(
        solution.reshape(planes), data, sigma.reshape(planes), values.ndim == 2
    )

    def take_waves(index: tuple[int, ...]) -> None:
        left[index] -= lost_waves(left[index], sigma[index])

    spread(take_waves, list(np.ndindex(shape[:-2])))
    for axis in range(len(shape) - 2):
        for index in np.ndindex(shape[:axis] + shape[axis + 1 : -2]):
            stack = (*index[:axis], slice(None), *index[axis:])
            raw, rest = (np.ascontiguousarray(each[stack]) for each in (data, left))
            rest -= lost_lines(raw, rest, sigma[stack], caution)
            take_areas(raw, rest, None if variance is None else variance[stack], caution)
            left[stack] = rest - lost_shifts(raw, rest, sigma[stack]) if len(rest) > 1 else rest
    return np.asarray((result - left).reshape(values.shape))


def _specks(solution: Values, data: Singles, sigma: Singles, single: bool) -> Singles | float:
    """Return the specks in a `solution`, less the faint spots that a `single` plane lacks."""
    kept = np.ascontiguousarray(solution, np.float32)
    specks = specks_in(kept, sigma)
    return specks - lost_spots(data, kept - specks, sigma) if single else specks
