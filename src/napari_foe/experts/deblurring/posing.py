"""The problem that a deconvolution makes of each block.

The scene is ``background + unit · u² / 4``, so it cannot go below its background. The prior acts on u,
in which photon noise is equally strong everywhere.
"""

import math
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Flags, Singles, Values
from napari_foe.experts.deblurring.prior import conditions, prior_for
from napari_foe.experts.deblurring.trust import fallback, misfit_of
from napari_foe.experts.kernels.layout import Layout, single
from napari_foe.experts.model import Model
from napari_foe.experts.problem import FoEProblem
from napari_foe.experts.terms.photons import PhotonData
from napari_foe.image.smoothing import blurred
from napari_foe.optics.darkness import depths_below
from napari_foe.optics.kernels import Kernel, reach
from napari_foe.optics.operators.convolution import Convolution
from napari_foe.optics.photons import Photons
from napari_foe.solving.observation import Light, Observation, Posed

#: The scene has free pixels beyond the image until less than this share of the light comes from
#: further out. Along each axis of a PSF of two axes or three, they are at most so many.
_BEYOND_MARGIN, _WIDEST_MARGINS = 0.01, {2: (32, 32), 3: (3, 6, 6)}
_WIDEST_HALO = 48
#: A stack is thin if more than this share of the light in its middle plane comes from outside.
_THIN = 0.35
#: The variance in the dark is at least that of this many photons.
_DARKEST = 0.05
#: The matched filter of noise stays below so many of its σ.
_BY_CHANCE = 5.0
#: The most stiffness, and the height in σ at which half of it is left. They trade the peaks of faint
#: bodies against the light of faint spots. A voxel's height is the highest in this window.
_STIFFNESS, _FAINT, _AROUND = 0.045, 2.5, (5, 7, 7)


class Schedule(NamedTuple):
    """The steps without the prior, which are quick, and then those with it."""

    warm_up: int
    steps: int


def effort_for(kernel: Kernel) -> Schedule:
    """Return the steps after which the picture hardly improves. A wider blur takes more."""
    warm_up = min(round(3 + 0.45 / math.sqrt(np.sum(kernel**2))), 22)
    return Schedule(warm_up, 16 + round(2.4 * warm_up) if kernel.ndim == 3 else 64)


def halo_of(kernel: Kernel) -> tuple[int, ...]:
    """Return what a PSF adds to a block's halo, along each of its axes."""
    return tuple(min(2 * far, _WIDEST_HALO) for far in reach(kernel, 0.05))


def _margins(kernel: Kernel) -> tuple[int, ...]:
    return tuple(map(min, reach(kernel, _BEYOND_MARGIN), _WIDEST_MARGINS[kernel.ndim]))


def blur_for(kernel: Kernel, shape: tuple[int, ...]) -> Convolution:
    """Return the blur to an image of this `shape`, from a scene that goes on beyond it.

    Most of the light in a thin stack comes from outside, and the data cannot tell from where. So the
    specimen is taken to go on as its mirror image, which keeps the light that was measured.
    """
    if kernel.ndim == 3 and 2 * reach(kernel, _THIN)[0] + 1 > shape[-3]:
        return Convolution(kernel, shape, (0, *_margins(kernel)[1:]), mirrored=True)
    return Convolution(kernel, shape, _margins(kernel))


class Deblurring:
    """How one colour is deconvolved, under a `model` for the blurred axes.

    `others` are the priors of any linked axes that are not blurred. If there are such, and
    the PSF has two axes, they need no `model` beside them.
    """

    def __init__(
        self, model: Model, kernel: Kernel, light: Light, others: Sequence[Model] = ()
    ) -> None:
        dark = max(light.dark, _DARKEST * light.gain**2)
        height = max(light.typical - light.background, 0)
        self._kernel, self._background, self._sigma = kernel, light.background, math.sqrt(dark)
        # Without photons, the unit is the one for which the noise of u is 1 at the typical level.
        self.unit = unit = light.gain + dark / max(height, 3 * self._sigma)
        self._photons = Photons(dark / unit**2, light.gain / unit)
        self.conditions = conditions(kernel, self._photons, height / unit, light.details)
        models = [*others, model] if kernel.ndim == 3 or not others else others
        self._priors = [
            prior_for(each, kernel, self.conditions, 1 / len(models)) for each in models
        ]

    def pose(self, observation: Observation) -> Posed:
        """Return the problem of a block. Where its brightest value repeats, it is saturated."""
        values, weights, scale = observation
        blur = blur_for(self._kernel, values.shape)
        widths = [(margin, margin) for margin in blur.margins]
        background: float | Values = self._background
        dips = self._dips(observation)
        above = (values - background) / self.unit
        top = float(values.max(where=weights > 0, initial=-np.inf))
        saturated = (values == top) & (weights > 0)
        if dips is not None:
            above += blur.apply(np.pad(dips, widths, "edge")) / self.unit
            background = background - dips
        photons = self._photons
        if 1 < np.count_nonzero(saturated) < saturated.size / 2:
            above[saturated] = top = float(np.float32(above.max()))
            photons = photons._replace(top=top)
        if scale is not None:
            scale = np.pad(np.broadcast_to(scale, values.shape), widths, "edge")
        problem = FoEProblem(
            above, self._priors, 1.0, data_weights=weights, noise_scale=scale, operator=blur,
            photons=photons, stiffness=self._stiffness(above * (weights > 0), widths, scale),
        )  # fmt: skip

        early, start = _warm_up(problem, _domed(above, saturated | (weights == 0)), self._kernel)
        early_misfit = cache(partial(misfit_of, problem, early))

        def solution(root: Values) -> Values:
            if saturated.all():  # it is blank
                return values
            scene = np.square(root[blur.inside])
            if (final := misfit_of(problem, root)).max() > 1:
                share = fallback(early_misfit(), final, values.shape[-2:])
                scene += share * (np.square(early[blur.inside]) - scene)
            return np.asarray(background + self.unit / 4 * scene)

        return Posed(problem, start, solution)

    def _stiffness(
        self, light: Values, widths: Sequence[tuple[int, int]], scale: Values | None
    ) -> Values | None:
        """Return the weight of a quadratic penalty, wherever a stack has only faint `light`.

        There the data cannot tell a small body from a point, and the experts alone prefer the point.
        """
        if self._kernel.ndim < 3:
            return None
        factor = 1.0 if scale is None else scale
        heights = np.pad(single(light), widths, "edge") / (math.sqrt(self._photons.dark) * factor)
        heights = ndimage.uniform_filter(heights, 3, axes=(-3, -2, -1))
        heights = ndimage.maximum_filter(heights, _AROUND, axes=(-3, -2, -1)) / _FAINT
        weight = min(float(np.linalg.norm(self._kernel)), _STIFFNESS) / factor**2
        return np.asarray(weight / (1 + np.square(np.square(heights.clip(0, 100)))))

    def _dips(self, observation: Observation) -> Values | None:
        """Return a smooth lowering of the background around objects that are darker than it."""
        values, weights, scale = observation
        sigma = self._sigma * (1.0 if scale is None else scale)
        depths = depths_below(single(values), self._background, sigma) * (weights > 0)
        if not depths.any():
            return None
        axes, far = range(-self._kernel.ndim, 0), np.add(_margins(self._kernel), 2)
        around = ndimage.maximum_filter(depths, 4 * far + 1, axes=axes)
        for _ in range(2):
            around = ndimage.uniform_filter(around, 2 * far + 1, axes=axes)
        return np.asarray(around, np.float32)


def _domed(light: Values, unknown: Flags) -> Values:
    """Return `light` with a dome on each flat top that is `unknown`.

    The data say little of the middle of a saturated spot, which would otherwise stay behind its rim.
    """
    if not unknown.any():
        return light
    around, inside = (
        blurred(single(e).reshape(-1, *e.shape[-2:]), w).reshape(e.shape)
        for e, w in ((light, 3), (unknown, 1))
    )
    return np.asarray(
        light * np.clip(light / np.maximum(around, 1), 1, 5) ** (2 * inside * unknown)
    )


def _warm_up(problem: FoEProblem, filled: Values, kernel: Kernel) -> tuple[Singles, Singles]:
    """Return the scene's root before half of the steps on the data alone, and after all.

    That is Richardson–Lucy with momentum. Its flat start leaves less noise than the image would.
    """
    blur, layout, photons = problem.operator, Layout(problem.shape), problem.photons
    assert blur is not None and photons is not None
    trust = np.ones(filled.shape, np.float32)
    # Of a flat scene, the first step makes this mean of the pixels around.
    scene = (matched := blur.adjoint(single(filled))) / np.maximum(blur.adjoint(trust), 1e-4)
    y = layout.flat(np.sqrt(2 * (scene + np.hypot(scene, 0.3 * math.sqrt(photons.dark)))))
    # No voxel can hold more light than the matched filter finds there. Without this limit, the steps
    # gather the noise of an empty field into spots that the prior cannot undo.
    power, steps = float(np.sum(kernel**2)), effort_for(kernel).warm_up
    usual = np.clip(
        np.median(matched[::2, ::2]), 0, math.sqrt(photons.dark) / 2
    )  # an error of the background
    clear = np.maximum(matched - usual - _BY_CHANCE * math.sqrt(photons.dark * power), 0)
    most = np.sqrt(4 * layout.image(y) ** 2 + 4 * clear / power)
    data, aim, gradient, bound = PhotonData(layout, problem), y, layout.zeros(), layout.zeros()
    for step in range(steps):
        if step == 5 * steps // 11:
            early = np.minimum(layout.image(y), most)
        data.linearise(y, gradient)
        if step in (0, 2) or step % 8 == 5:
            bound.fill(0.02)
            data.add_bound(bound)
        before, aim = aim, y - gradient / (bound + data.diagonal)
        y = aim + np.float32((step + 1) / (step + 4)) * (aim - before)
    return early, np.clip(layout.image(y), -most, most)
