"""A small part of one channel, in units of its noise, by which the prior is chosen and tuned."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from scipy.ndimage import uniform_filter

from napari_foe._utils.hints import Values
from napari_foe._utils.parallel import check_cancelled
from napari_foe.image import Image, Window, shape_of
from napari_foe.image.windows import with_span
from napari_foe.physics.data_term.term import Place, Treatment, extra_halo, standardise
from napari_foe.physics.noise.model import Noise
from napari_foe.physics.observation import Observation
from napari_foe.pipeline.output import measured_pixels
from napari_foe.pipeline.settings import Settings

#: The sample of planes, and that along an axis, hold about this many pixels.
_PIXELS = 160_000
#: They come from this many places in a stack, and span this many planes along an axis.
_PLACES, _DEPTH = 3, 4
_MOST_TRIES = 24
_SIDE = 112
#: The most windows along each side of a plane among which to choose; fewer where that is huge.
_CANDIDATES, _CANDIDATES_IF_HUGE, _HUGE = 16, 6, 1 << 24
_GOLDEN = (math.sqrt(5) - 1) / 2


class Sample:
    """Reads from the planes that `region`, which lies in one channel, touches, and their neighbours.

    What it reads depends neither on the region's place within the plane nor on the blocks. If
    `image` is one plane that was cut from a larger image, `place` says where it lay, and `whole`
    may hold its observations, which are then not made again.
    """

    def __init__(
        self,
        image: Image,
        region: Window,
        noises: Sequence[Noise],
        treatment: Treatment,
        pixels: int = _PIXELS,
        place: Place | None = None,
        whole: Sequence[Observation] | None = None,
    ) -> None:
        self._image, self._region, self.noises = image, region, noises
        self._treatment, self._pixels, self._place = treatment._replace(strength=1.0), pixels, place
        self._whole, self._strength = whole, treatment.strength
        self._read: dict[int | None, list[list[Values]]] = {}

    def along(self, axis: int | None) -> list[list[Values]]:
        """Return, for each colour component, short stacks along `axis`, or planes if it is None.

        Their noise is white with σ = 1, and they are NaN where nothing is known.
        """
        if axis not in self._read:
            windows = self._windows(axis) if any(noise.sigma for noise in self.noises) else ()
            parts = [part for window in windows if (part := self._standardised(window, axis))]
            self._read[axis] = list(map(list, zip(*parts, strict=True)))
        return self._read[axis]

    def length(self, axis: int) -> int:
        """Return the number of planes that the image has along an `axis`."""
        return self._image.shape[axis]

    def _windows(self, axis: int | None) -> Iterator[Window]:
        image, region = self._image, self._region
        sides = [shape_of(region)[each] for each in image.stack_axes]
        depth = 1 if axis is None else min(_DEPTH, image.shape[axis])
        area, count = math.prod(image.shape[each] for each in image.plane), math.prod(sides)
        wanted = max(_PLACES, min(self._pixels // 3 // (area * depth), _MOST_TRIES))
        wanted = min(wanted, -(-count // depth))
        numbers = dict.fromkeys(int((0.5 + n * _GOLDEN) % 1 * count) for n in range(_MOST_TRIES))
        pixels = self._pixels // (wanted * depth)
        found: list[Window] = []
        for number in numbers:
            index = np.unravel_index(number, sides) if sides else ()
            planes = plane = image.plane_at(region, index)
            if axis is not None:
                first = min(max(plane[axis].start - 1, 0), image.shape[axis] - depth)
                planes = with_span(plane, axis, first, first + depth)
            if planes not in found and (parts := self._parts(plane, pixels)):
                found.append(planes)
                yield from (image.within(planes, *part) for part in parts)
                if len(found) == wanted:
                    return

    def _parts(self, plane: Window, pixels: int) -> list[tuple[slice, slice]]:
        """Return all of a plane if it has few `pixels`, or else windows from the liveliest down."""
        image = self._image
        height, width = sides = [image.shape[axis] for axis in image.plane]
        spans: list[list[slice]] = [[slice(0, side)] for side in sides]
        if height * width > pixels:
            most = _CANDIDATES_IF_HUGE if height * width > _HUGE else _CANDIDATES
            spans = [_spans(side, most) for side in sides]
        contrasts = []
        for rows, columns in (parts := list(product(*spans))):
            check_cancelled()
            window = image.within(plane, rows, columns)
            contrasts.append(_contrast(image.read(window)[::3, ::3]))
        ranked = [parts[index] for index in np.argsort(contrasts)[::-1] if contrasts[index] > 0]
        count = min(max(pixels // math.prod(shape_of(parts[0])), 1), len(ranked))
        return [ranked[int(len(ranked) * n / (count + 0.5))] for n in range(count)]

    def _already_standardised(self, window: Window) -> Sequence[Observation] | None:
        """Return a `window` of the whole plane's observations, unless its own would differ."""
        if self._whole is None or shape_of(window) == self._image.shape:
            return self._whole
        if any(extra_halo(self.noises, self._treatment, False)):
            return None
        part = tuple(window[axis] for axis in self._image.plane)
        return [
            Observation(
                values[part],
                np.broadcast_arrays(weights, values)[0][part],
                None if scale is None else np.broadcast_to(scale, values.shape)[part],
            )
            for values, weights, scale in self._whole
        ]

    def _standardised(self, window: Window, axis: int | None) -> list[Values]:
        check_cancelled()
        image, linked = self._image, () if axis is None else (axis,)
        if (parts := self._already_standardised(window)) is not None:
            return [_unit_noise(each) * self._strength for each in parts]
        pixels, _ = measured_pixels(image.cut(window), linked)
        if np.isnan(pixels).all():
            return []
        axes = (*linked, *image.plane)
        inner = tuple(slice(0, side) for side in pixels.shape[:-1])
        place = Place(image.shape, window, axes, inner, image.channel_axis)
        if self._place is not None:
            window = image.within(self._place.window, *(window[each] for each in image.plane))
            place = self._place._replace(window=window, inner=inner)
        observations = standardise(pixels, self.noises, self._treatment, place).observations
        return list(map(_unit_noise, observations))


def samples_of(
    image: Image, region: Window, noises: Sequence[Noise], settings: Settings, pixels: int = _PIXELS
) -> dict[int, Sample]:
    """Return a sample, not yet read, of each channel in `region`. Colours are all channel 0."""
    treatment = Treatment(settings.strength, settings.hot_pixels, settings.stripes)
    if image.rgb or (axis := image.channel_axis) is None:
        return {0: Sample(image, region, noises, treatment, pixels)}
    return {
        n: Sample(image, with_span(region, axis, n, n + 1), noises[n : n + 1], treatment, pixels)
        for n in range(region[axis].start, region[axis].stop)
    }


def _spans(side: int, most: int) -> list[slice]:
    """Return windows that cover a `side`, or the `most` that are allowed, evenly spread."""
    length = min(side, _SIDE)
    starts = np.linspace(0, side - length, min(-(-side // length), most)).astype(int).tolist()
    return [slice(start, start + length) for start in starts]


def _contrast(pixels: Values) -> float:
    """Return the mean deviation of the pixels that are known."""
    known = pixels[np.isfinite(pixels)] / pixels.size
    return float(np.abs(known - known.mean()).sum()) if known.size else 0.0


def _unit_noise(observation: Observation) -> Values:
    """Return the values with a mean noise power of 1, and NaN in holes too wide for a guess."""
    values, weights, scale = observation
    if scale is not None:
        values = values / np.sqrt(np.mean(np.square(scale)))
    if (known := np.broadcast_to(weights > 0, values.shape)).all():
        return values
    return np.where(uniform_filter(known * 1.0, 5, axes=(-2, -1)) > 0.15, values, np.nan)
