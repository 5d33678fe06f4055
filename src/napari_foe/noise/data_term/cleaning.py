"""Camera calibration, outlier repair and destriping of a block of one colour, in image units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_foe._utils.hints import Doubles, Flags
from napari_foe._utils.parallel import spread
from napari_foe.image import Image, Window
from napari_foe.noise.data_term.outliers import (
    CERTAIN_PROMINENCE,
    HEAVY_TAIL_THRESHOLD,
    MIN_SPILL,
    THRESHOLD,
    Outliers,
    find_outliers,
    in_flat_surroundings,
    neighbour_spill,
    stays_in,
)
from napari_foe.noise.data_term.stripes import row_offsets
from napari_foe.noise.maps import Extent
from napari_foe.noise.model import Noise

#: Values are clipped at this many σ, so that their squares stay finite.
HUGE = 1e60
_ANSCOMBE_OFFSET = 3 / 8
#: An outlier is compared with the same pixel in this many linked planes on either side.
_MAX_LAG = 2


class Treatment(NamedTuple):
    """The settings that concern the noise. See `denoise` for their meaning."""

    strength: float = 1.0
    hot_pixels: str = "mend"
    stripes: str | None = None
    line_shift: str = "remove"
    #: The user's strength, even where a guided prior takes it as a weight and `strength` is 1.
    latitude: float = 1.0


class Place(NamedTuple):
    """Where a block lies in its image."""

    #: The shape of the whole image.
    shape: tuple[int, ...]
    #: What the block holds of the image, with its halo: a slice for each of the image's axes.
    window: tuple[slice, ...]
    #: The image's axes that the block's are: (*linked, rows, columns).
    axes: tuple[int, ...]
    #: The image's axis of channels or colours.
    channel_axis: int | None = None
    #: The measured factor on the noise's σ in each plane, of shape (*linked, 1, 1).
    levels: Doubles | None = None

    @classmethod
    def of(
        cls, image: Image, window: Window, linked: Sequence[int], levels: Doubles | None
    ) -> "Place":
        """Return the place of a `window` of `image`."""
        return cls(image.shape, window, (*linked, *image.plane), image.channel_axis, levels)

    def _mapped_axes(self) -> list[int]:
        plane = self.axes[-2:]
        return [a for a in range(len(self.shape)) if a not in (*plane, self.channel_axis)] + [
            *plane
        ]

    @property
    def extent(self) -> Extent:
        """The block's place along the axes that a noise's maps have."""
        axes = self._mapped_axes()
        return Extent(tuple(self.window[a] for a in axes), tuple(self.shape[a] for a in axes))

    def fitted(self, mapped: Doubles) -> Doubles:
        """Return the values of a map at `extent` with only the block's axes."""
        return mapped[tuple(slice(None) if a in self.axes else 0 for a in self._mapped_axes())]


class Cleaned(NamedTuple):
    """Arrays of shape (*linked, rows, columns), or that broadcast to it."""

    #: NaN where missing. An outlier holds the median of its neighbours.
    pixels: Doubles
    outliers: Flags
    #: The outliers that are hot or dead pixels, rather than samples of heavy-tailed noise.
    defects: Flags
    #: The factor on the noise's σ from its maps of the field and the planes; None without them.
    factor: Doubles | None
    #: What a camera's map adds to the variance of each pixel, over σ²; None without one.
    read_excess: Doubles | None


def clean(pixels: Doubles, noise: Noise, treatment: Treatment, place: Place) -> Cleaned:
    """Apply a camera's maps to `pixels`, mend their outliers and remove their stripes.

    `noise` must have a σ above 0. The variance of a pixel whose true intensity is x is then
    ``noise.variance(x) * factor**2 + noise.sigma**2 * read_excess``.
    """
    of_planes, excess = place.levels, None
    if noise.planes is not None:
        of_planes = place.fitted(noise.planes.at(place.extent))
    factor = of_planes
    if noise.field is not None:
        factor = place.fitted(noise.field.at(place.extent)) * (1 if factor is None else factor)
    if noise.camera is not None:
        in_plane = Extent(place.extent.window[-2:], place.extent.shape[-2:])
        pixels = noise.camera.correct(pixels, in_plane)
        excess = (noise.camera.read_variance(in_plane) - noise.floor**2) / noise.sigma**2
    raw, pixels = pixels, pixels.copy()
    outliers, defects = np.zeros((2, *pixels.shape), bool)
    levels = np.ones((*pixels.shape[:-2], 1, 1))
    if of_planes is not None:
        levels *= of_planes.mean((-2, -1), keepdims=True)

    def clean_plane(index: tuple[int, ...]) -> None:
        if treatment.hot_pixels == "mend":
            scale = 1.0 if factor is None else np.broadcast_to(factor, pixels.shape)[index]
            near = _planes_near(raw, index)
            rows, columns, _, sizes, _ = mend(pixels[index], near, noise, scale)
            outliers[index][rows, columns] = True
            defects[index][rows, columns] = sizes > THRESHOLD
        for lines, orient in (("rows", np.asarray), ("columns", np.transpose)):
            if treatment.stripes in (lines, "both"):
                plane = orient(pixels[index])
                offsets = row_offsets(in_sigmas(plane, noise) / levels[index])
                with np.errstate(over="ignore"):
                    plane -= noise.sigma * (levels[index] * offsets[:, None])

    spread(clean_plane, list(np.ndindex(pixels.shape[:-2])))
    return Cleaned(pixels, outliers, defects, factor, excess)


def _planes_near(pixels: Doubles, index: tuple[int, ...]) -> Doubles:
    """Return the plane at this `index` among its neighbours along the last linked axis."""
    if not index:
        return pixels[None]
    return np.asarray(pixels[index[:-1]][max(index[-1] - _MAX_LAG, 0) : index[-1] + _MAX_LAG + 1])


def in_sigmas(pixels: Doubles, noise: Noise) -> Doubles:
    """Return ``(pixels - level) / sigma``, clipped at ±`HUGE`."""
    with np.errstate(over="ignore"):
        scaled = np.subtract(pixels, noise.level, dtype=float)
        scaled /= noise.sigma
    return np.clip(scaled, -HUGE, HUGE, out=scaled)


def stabilised(pixels: Doubles, noise: Noise) -> Doubles:
    """Return `pixels` variance-stabilised to σ = 1, the scale on which outliers are tested."""
    # With the Anscombe offset, one or two photons in the dark are no outlier.
    stabiliser, scaled = noise.stabiliser(_ANSCOMBE_OFFSET), in_sigmas(pixels, noise)
    return scaled if stabiliser is None else stabiliser.forward(scaled)


def _unstabilised(stable: Doubles, noise: Noise) -> Doubles:
    """Return the pixels that `stabilised` turns into these values."""
    stabiliser = noise.stabiliser(_ANSCOMBE_OFFSET)
    with np.errstate(over="ignore"):
        return noise.level + noise.sigma * (
            stable if stabiliser is None else stabiliser.inverse(stable)
        )


def mend(plane: Doubles, near: Doubles, noise: Noise, factor: Doubles | float) -> Outliers:
    """Replace the defects of `plane` in place, and return them. `near` includes the plane."""
    found, _ = defects_in(plane, near, noise, factor)
    # Where the neighbours were clipped at HUGE, their median is not known.
    found = found.where(np.abs(found.guesses) < np.sqrt(HUGE) / 1e6)
    plane[found.rows, found.columns] = _unstabilised(found.guesses, noise)
    return found


def defects_in(
    plane: Doubles, near: Doubles, noise: Noise, factor: Doubles | float
) -> tuple[Outliers, Flags]:
    """Return the outliers that are no light, and which of all light one neighbour, as spots do."""
    stuck = stabilised(np.array(noise.stuck), noise).tolist()
    threshold = HEAVY_TAIL_THRESHOLD if noise.heavy_tails else THRESHOLD
    found = find_outliers(stable := stabilised(plane, noise), factor, stuck, threshold)
    if not len(found.rows):
        return found, np.zeros(0, bool)
    linear, sigmas = in_sigmas(plane, noise), np.broadcast_to(factor, plane.shape)[*found[:2]]
    if (stabiliser := noise.stabiliser(_ANSCOMBE_OFFSET)) is not None:
        sigmas = sigmas * np.sqrt(stabiliser.variance(stabiliser.inverse(found.guesses)))
    spill, error, lopsided = neighbour_spill(linear, found, sigmas)
    expected = np.full(len(spill), noise.defects)
    if len(near) > 1:
        # A defect is in every plane, so their mean gives a less noisy estimate of its width.
        mean = in_sigmas(np.sum(near / len(near), axis=0), noise)
        persists, pooled = stays_in(mean, linear, found), sigmas / np.sqrt(len(near))
        spill, error = np.where(persists, neighbour_spill(mean, found, pooled)[:2], (spill, error))
        expected &= persists
    expected |= noise.heavy_tails or noise.camera is not None
    # A bright outlier may be a real spot. Unless expected, it must be significantly too narrow.
    margin = np.where(stable[found.rows, found.columns] > found.guesses, 2, -1) * error
    certain = (spill + margin < MIN_SPILL) & (found.prominence > CERTAIN_PROMINENCE) & ~expected
    certain[certain] = (
        in_flat_surroundings(stable, found.where(certain)) if certain.any() else False
    )
    narrow = certain | (expected & (spill < MIN_SPILL + 3 * error))
    # Among many defects, some lie beside an edge or one another by chance.
    defective = np.isinf(found.sizes) | (narrow & (noise.defects | ~lopsided))
    return found.where(defective), lopsided
