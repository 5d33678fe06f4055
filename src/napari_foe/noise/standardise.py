"""From a block's pixels to observations with white noise of σ = 1, and back to the image's units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

from napari_foe.image import Window
from napari_foe.image.filling import fill_smoothly
from napari_foe.noise.colour import to_opponent
from napari_foe.noise.model import Noise
from napari_foe.operators.observation import Observation, Values

#: Values further than this many σ from the block's median are left as they are: their noise is
#: nothing beside them, and neither float32 nor the labels could hold them.
_REACH = 15_000.0
_LIGHT_SPAN = 25
#: Colours are denoised together only if this share of the pixels that have one have all three.
_COMPLETE_SHARE = 0.9


class Treatment(NamedTuple):
    """The settings that concern the noise. See `denoise` for their meaning."""

    strength: float = 1.0
    hot_pixels: str = "mend"
    stripes: str | None = None


class Place(NamedTuple):
    """Where a block lies in its image."""

    #: The shape of the whole image.
    shape: tuple[int, ...]
    #: What the block holds of the image, with its halo: a slice for each of the image's axes.
    window: Window
    #: The image's axes that the block's are: (*linked, rows, columns).
    axes: tuple[int, ...]
    #: The part of the block that is kept, which is all but the halo: a slice for each of `axes`.
    inner: Window


def extra_halo(noises: Sequence[Noise], treatment: Treatment) -> int:
    """Return how many rows and columns `standardise` needs around a block, beyond the method's."""
    return 0


def standardise(
    pixels: NDArray[np.float64], noises: Sequence[Noise], treatment: Treatment, place: Place
) -> "Standardised":
    """Return the observations in `pixels`, which it may write to.

    `pixels` has the shape (*linked, rows, columns, colours), and is NaN where missing. There is one
    of `noises` for each colour.
    """
    return Standardised(pixels, noises, treatment.strength)


class Standardised:
    """A block as `observations`, one for each colour component that has noise."""

    def __init__(
        self, pixels: NDArray[np.float64], noises: Sequence[Noise], strength: float
    ) -> None:
        #: What was done in the block's inner part, such as pixels mended. A plan sums them by name.
        self.counts: dict[str, int] = {}
        self._pixels, self._noises = pixels, noises
        self._noisy = [colour for colour, noise in enumerate(noises) if noise.sigma]
        self._scales = [strength * noise.coarseness for noise in noises]
        self._centres: dict[int, float] = {}
        self._beyond: dict[int, NDArray[np.bool_]] = {}
        known = list(np.moveaxis(~np.isnan(pixels), -1, 0))
        planes = [self._normalise(colour, known[colour]) for colour in self._noisy]
        for colour in set(range(pixels.shape[-1])) - set(self._noisy):
            pixels[..., colour] = fill_smoothly(pixels[..., colour], known[colour])
        known = [known[colour] for colour in self._noisy]
        self._mix = None
        if len(planes) == 3:
            complete = np.logical_and.reduce(known)
            if complete.sum() >= _COMPLETE_SHARE * np.logical_or.reduce(known).sum():
                self._mix = to_opponent(noises[0].colour_correlation)
                planes, known = _mixed(self._mix, planes), [complete] * 3
        self.observations = [Observation(*pair) for pair in zip(planes, known, strict=True)]

    def _normalise(self, colour: int, known: NDArray[np.bool_]) -> Values:
        with np.errstate(over="ignore"):
            plane = self._noises[colour].stabilise(self._pixels[..., colour])
            plane /= self._scales[colour]
        np.clip(plane, -1e300, 1e300, out=plane)
        sample = plane[known]
        centre = float(np.median(sample[:: len(sample) // 1000 + 1])) if sample.size else 0.0
        plane -= centre
        self._centres[colour], self._beyond[colour] = centre, np.abs(plane) > _REACH
        return fill_smoothly(np.clip(plane, -_REACH, _REACH, out=plane), known)

    def restore(self, solutions: Sequence[Values]) -> NDArray[np.float64]:
        """Return new pixels, in the image's units, for one solution of each observation."""
        if self._mix is not None:
            solutions = _mixed(np.linalg.inv(self._mix), solutions)
        picture = self._pixels.copy()
        for colour, plane in zip(self._noisy, solutions, strict=True):
            with np.errstate(over="ignore"):
                even = (plane + self._centres[colour]) * self._scales[colour]
                restored = self._noises[colour].restore(even)
            np.copyto(picture[..., colour], restored, where=~self._beyond[colour])
            if self._noises[colour].gain:
                picture[..., colour] += _lost_light(self._pixels[..., colour], picture[..., colour])
        return picture


def _lost_light(noisy: Values, denoised: Values) -> Values:
    """Return each plane's local mean of what was removed, so that intensities can still be measured.

    Smoothing square roots dims a picture a little, and real detectors are not exactly Poisson.
    """
    removed = np.nan_to_num(noisy - denoised, copy=False)
    for _ in range(2):
        removed = uniform_filter(removed, _LIGHT_SPAN, axes=(-2, -1))
    return np.asarray(removed)


def _mixed(matrix: Values, planes: Sequence[Values]) -> list[Values]:
    return [a * planes[0] + b * planes[1] + c * planes[2] for a, b, c in matrix]
