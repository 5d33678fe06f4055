"""Denoising one tile: to unit noise, through the solver, and back to the image's units."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

from napari_foe.image.filling import fill_smoothly
from napari_foe.noise.colour import to_opponent
from napari_foe.noise.model import Noise
from napari_foe.pipeline.methods import Method
from napari_foe.solving import Result, Solver, iterate

#: Values further than this many σ from the tile's median are left as they are: their noise is
#: nothing beside them, and neither float32 nor the labels could hold them.
_REACH = 15_000.0
_LIGHT_SPAN = 25


class Tile:
    """Pixels of shape (rows, columns, colours), NaN where missing, as problems to solve."""

    def __init__(
        self, pixels: NDArray[Any], noises: Sequence[Noise], strength: float, method: Method
    ) -> None:
        self._pixels, self._noises = pixels, noises
        self._noisy = [colour for colour, noise in enumerate(noises) if noise.sigma]
        self._scales = [strength * noise.coarseness for noise in noises]
        self._centres: dict[int, float] = {}
        self._beyond: dict[int, NDArray[np.bool_]] = {}
        known = list(np.moveaxis(~np.isnan(pixels), 2, 0))
        planes = [self._normalise(colour, known[colour]) for colour in self._noisy]
        for colour in set(range(pixels.shape[2])) - set(self._noisy):
            pixels[..., colour] = fill_smoothly(pixels[..., colour], known[colour])
        known = [known[colour] for colour in self._noisy]
        self._mix = to_opponent(noises[0].colour_correlation) if len(planes) == 3 else None
        if self._mix is not None:
            planes, known = _mixed(self._mix, planes), [np.logical_and.reduce(known)] * 3
        self.posed = [method.pose(*pair) for pair in zip(planes, known, strict=True)]

    def _normalise(self, colour: int, known: NDArray[np.bool_]) -> NDArray[Any]:
        with np.errstate(over="ignore"):
            plane = self._noises[colour].stabilise(self._pixels[..., colour])
            plane /= self._scales[colour]
        np.clip(plane, -1e300, 1e300, out=plane)
        sample = plane[known]
        centre = float(np.median(sample[:: len(sample) // 1000 + 1])) if sample.size else 0.0
        plane -= centre
        self._centres[colour], self._beyond[colour] = centre, np.abs(plane) > _REACH
        return fill_smoothly(np.clip(plane, -_REACH, _REACH, out=plane), known)

    def solve(self, solver: Solver) -> Generator[list[Result], None, None]:
        """Yield the newest result of each colour, with all of them stepping side by side."""
        with ExitStack() as stack:
            runs = [
                stack.enter_context(closing(iterate(problem, solver, start)))
                for problem, start, _ in self.posed
            ]
            results = [next(run) for run in runs]
            yield results
            while any(result.status == "running" for result in results):
                results = [next(run, last) for run, last in zip(runs, results, strict=True)]
                yield results

    def picture(self, results: Sequence[Result]) -> NDArray[Any]:
        """Return the pixels that `results` stand for."""
        planes = [posed.plane(r.image) for posed, r in zip(self.posed, results, strict=True)]
        if self._mix is not None:
            planes = _mixed(np.linalg.inv(self._mix), planes)
        picture = self._pixels.copy()
        for colour, plane in zip(self._noisy, planes, strict=True):
            with np.errstate(over="ignore"):
                even = (plane + self._centres[colour]) * self._scales[colour]
                restored = self._noises[colour].restore(even)
            np.copyto(picture[..., colour], restored, where=~self._beyond[colour])
            if self._noises[colour].gain:
                picture[..., colour] += _lost_light(self._pixels[..., colour], picture[..., colour])
        return picture


def _lost_light(noisy: NDArray[Any], denoised: NDArray[Any]) -> NDArray[Any]:
    """Return the local mean of what was removed, so that intensities can still be measured.

    Smoothing square roots dims a picture a little, and real detectors are not exactly Poisson.
    """
    removed = np.nan_to_num(noisy - denoised, copy=False)
    return np.asarray(uniform_filter(uniform_filter(removed, _LIGHT_SPAN), _LIGHT_SPAN))


def _mixed(matrix: NDArray[Any], planes: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    return [a * planes[0] + b * planes[1] + c * planes[2] for a, b, c in matrix]
