"""Choosing the crop that a report shows, and rendering it."""

import base64
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import PIL.Image
from scipy import ndimage

from napari_foe._utils.hints import Doubles
from napari_foe.image import Image, Window, relative, shape_of
from napari_foe.image.smoothing import halved
from napari_foe.image.windows import around, middle, with_span
from napari_foe.noise.model import Noise
from napari_foe.pipeline.plan import Plan

#: The σ, in pixels, of the Gaussian blur that a result is compared with.
BLUR = 1.5
#: The display range of the residual is ± this many σ.
RESIDUAL = 3.0
#: The number of planes and the side searched for detail, and the most planes in a side view.
_SAMPLES, _SEARCH_SIDE, _MAX_DEPTH = 9, 2048, 128


class Quartet(NamedTuple):
    """Four renderings of one crop, as PNG data URLs."""

    raw: str
    result: str
    residual: str
    blurred: str


def most_detailed_crop(image: Image, within: Window, side: int) -> Window:
    """Return the square crop of one plane of `within` with the strongest band-pass response."""
    within, best = middle(within, image.plane, _SEARCH_SIDE), (-np.inf, within)
    counts = [shape_of(within)[axis] for axis in image.stack_axes]
    total = int(np.prod(counts))
    for number in sorted({(2 * n + 1) * total // (2 * _SAMPLES) for n in range(_SAMPLES)}):
        window = plane = image.plane_at(within, np.unravel_index(number, counts) if counts else ())
        pixels = _median_filled(image.read(plane)).mean(-1)
        coarse = halved((pixels / (np.abs(pixels).max() or 1)).astype(np.float32)[None], 2)[-1][0]
        detail = np.abs(coarse - ndimage.gaussian_filter(coarse, 2)) * np.abs(pixels).max()
        scores = ndimage.uniform_filter(detail, max(side // 4, 1), mode="constant")
        for axis, at in zip(
            image.plane, np.unravel_index(scores.argmax(), scores.shape), strict=True
        ):
            window = around(window, axis, plane[axis].start + 4 * int(at), side, plane)
        best = max(best, (scores.max(), window), key=lambda each: each[0])
    return best[1]


class Fields:
    """Renders a `result` in and around a `window` of one plane, with shared contrast limits."""

    def __init__(self, plan: Plan, result: Image, window: Window) -> None:
        self._plan, self._result, self._window = plan, result, window
        self._noises: Sequence[Noise] = plan.noises_of(window)
        shown = np.stack([self._read(window)[n] for n in (1, 2)])
        finite = shown[np.isfinite(shown)]
        # The limits include the blurred data, so that a result that has lost all signal looks flat.
        low, high = np.percentile(finite, (0.2, 99.9)) if finite.size else (0, 1)
        self._limits = low - min(self._noises[0].sigma_at(low), high - low) / 2, high

    def from_above(self) -> Quartet:
        """Return the pictures of the window."""
        return self._quartet(*self._read(self._window))

    def from_the_side(self, axis: int) -> Quartet:
        """Return the orthogonal section along `axis`, through the window's middle row."""
        plan, rows = self._plan, self._plan.image.plane[0]
        band = middle(self._window, [rows], 2 * round(4 * BLUR) + 1)
        band = around(band, axis, band[axis].start, _MAX_DEPTH, plan.region)
        sections = [each[:, each.shape[1] // 2] for each in self._read(band, axis)]
        units, steps = plan.image.units, plan.image.spacing
        stretch = steps[axis] / steps[rows] if units[axis] == units[rows] else 1
        height = int(
            np.clip(round(max(stretch, sections[0].shape[1] / 6 / len(sections[0]))), 1, 8)
        )
        return self._quartet(*(each.repeat(height, 0) for each in sections))

    def side_by_side(self, window: Window) -> str:
        """Return one picture of `window`: the raw data on the left, the result on the right."""
        raw, result, _ = self._read(window)
        return picture(np.hstack([raw, np.full_like(raw[:, :2], np.inf), result]), *self._limits)

    def _read(self, window: Window, *along: int) -> tuple[Doubles, Doubles, Doubles]:
        """Return the raw data, the result and the blurred raw data of a `window`."""
        raw, part = self._plan.image.read(window, along), self._result.region()
        axes = _axis_map(self._plan, self._result)
        for axis, span in enumerate(relative(window, self._plan.region)):
            part = with_span(part, axes[axis], span.start, span.stop) if axis in axes else part
        result = self._result.read(part, [axes[axis] for axis in along])
        return raw, result, ndimage.gaussian_filter(_median_filled(raw), BLUR, axes=(-3, -2))

    def _quartet(self, raw: Doubles, result: Doubles, blurred: Doubles) -> Quartet:
        sigma = np.sqrt(
            np.stack([n.variance(result[..., c]) for c, n in enumerate(self._noises)], -1)
        )
        residual = picture((raw - result) / np.where(sigma > 0, sigma, 1), -RESIDUAL, RESIDUAL)
        before, after, blur = (picture(each, *self._limits) for each in (raw, result, blurred))
        return Quartet(before, after, residual, blur)


def _axis_map(plan: Plan, result: Image) -> dict[int, int]:
    """Map each non-singleton axis of `plan` to that of `result`. A file may reorder them."""
    own = [axis for axis, side in enumerate(plan.shape) if side > 1]
    free = [axis for axis, side in enumerate(result.shape) if side > 1]
    axes = dict[int, int]()
    for axis in sorted(own, key=lambda each: plan.image.axes[each] not in result.axes):
        named = [each for each in free if result.axes[each] == plan.image.axes[axis]]
        free.remove(axes.setdefault(axis, (named or free)[0]))
    return axes


def _median_filled(pixels: Doubles) -> Doubles:
    finite = np.isfinite(pixels)
    return np.where(finite, pixels, np.median(pixels[finite]) if finite.any() else 0)


def picture(pixels: Doubles, low: float, high: float) -> str:
    """Return (rows, columns, colours) as a PNG data URL, with contrast limits `low` and `high`."""
    levels = np.nan_to_num((pixels - low) / (high - low or 1)).clip(0, 1) * 255
    grey = levels.round().astype(np.uint8)[..., slice(None) if pixels.shape[-1] > 1 else 0]
    PIL.Image.fromarray(grey).save(file := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
