"""The data term: from a block's pixels to observations with noise of σ = 1, and back.

Each colour is cleaned of outliers and stripes, and scaled by its noise. Without a blur, the colours
are then rotated to luminance and chrominance, and the noise of each is whitened.
"""

import sys
from collections.abc import Sequence

import numpy as np

from napari_foe._utils.hints import Doubles, Values
from napari_foe._utils.parallel import check_cancelled
from napari_foe.image.filling import inpaint
from napari_foe.noise.colour import to_opponent
from napari_foe.noise.data_term import stripes
from napari_foe.noise.data_term.cleaning import Place, Treatment, clean
from napari_foe.noise.data_term.scaling import Scaled
from napari_foe.noise.data_term.scanning import RIPPLE_WIDTH, ScanCorrection
from napari_foe.noise.model import Noise
from napari_foe.noise.spectrum import SpectrumShape, Whitening
from napari_foe.solving.observation import Observation

#: Colours are denoised together only if this share of the pixels that have one have all three.
_COMPLETE_SHARE = 0.9
#: A sliding mean divides σ by √span. Undercorrection leaves blotches, so this exceeds 0.5.
_SPAN_POWER = 0.6


def extra_halo(noises: Sequence[Noise], treatment: Treatment) -> tuple[int, int]:
    """Return how many rows and columns a `DataTerm` needs around a block, beyond the method's.

    Mending and scaling look only a few pixels far, which any method's halo covers.
    """
    shapes = {shape for noise in noises for shape in (noise.shape, noise.hue_spectrum) if shape}
    halo = max((Whitening(shape).reach for shape in shapes), default=0)
    halo += max(abs(noise.comb) + 2 * RIPPLE_WIDTH * bool(noise.ripple) for noise in noises)
    # An offset is measured along the whole of its line.
    across, along = halo + stripes.REACH, sys.maxsize // 4
    by_stripes = {"rows": (across, along), "columns": (along, across), "both": (along, along)}
    return by_stripes.get(treatment.stripes or "", (halo, halo))


class DataTerm:
    """A block as `observations`, one for each colour component that has noise.

    `pixels` has the shape (*linked, rows, columns, colours), and is NaN where missing.
    Each colour has one of the `noises` and, if it was blurred, one of the `kernels`.
    """

    def __init__(
        self,
        pixels: Doubles,
        noises: Sequence[Noise],
        treatment: Treatment,
        place: Place,
        kernels: Sequence[Doubles] = (),
    ) -> None:
        sliding = noises[0].span ** _SPAN_POWER if pixels.ndim > 3 and not kernels else 1
        self._pixels, self._strength = pixels, treatment.strength * sliding
        self._latitude = max(treatment.latitude, 1) * sliding
        self._colours: dict[int, Scaled] = {}
        self._scans: dict[int, ScanCorrection] = {}
        self._with_ripple = not treatment.stripes
        #: Where a hot or dead pixel was replaced.
        self.mended = np.zeros(pixels.shape[:-1], bool)
        for colour, noise in enumerate(noises):
            if noise.sigma:
                top = place.window[place.axes[-2]].start
                self._scans[colour] = ScanCorrection(
                    pixels[..., colour], noise, top, treatment.line_shift == "keep"
                )
                plane = self._scans[colour].pixels
                cleaned = clean(plane, noise, treatment, place)
                check_cancelled()
                self._colours[colour] = Scaled(cleaned, noise, kernels[colour] if kernels else None)
                self.mended |= cleaned.defects
        weights = [each.weights for each in self._colours.values()]
        scales = [each.scale for each in self._colours.values()]
        self._mix = None if kernels else _opponent_matrix(pixels, noises)
        self._before = [None if kernels else noises[colour].shape for colour in self._colours]
        self._after: list[SpectrumShape | None] = [None] * len(weights)
        if self._mix is not None:
            if (hue := noises[0].hue_spectrum) is not None:
                self._before, self._after = self._after, [noises[0].shape, hue, hue]
            # An outlier in one colour is no reason to drop the other two, so its median stands.
            complete = ~np.isnan(pixels).any(axis=-1) & np.logical_or.reduce(weights)
            weights, scales = [complete] * 3, [_rms(scales)] * 3
        planes = _whitened([each.values for each in self._colours.values()], self._before)
        planes = _whitened(_mixed(self._mix, planes), self._after)
        if self._strength != 1:
            planes = [plane / self._strength for plane in planes]
        self.observations = [
            Observation(plane, weight if scale is None else weight / scale**2, scale)
            for plane, weight, scale in zip(planes, weights, scales, strict=True)
        ]

    def restore(self, solutions: Sequence[Values]) -> Doubles:
        """Return new pixels, in the image's units, for one solution of each observation."""
        planes = [np.multiply(each, self._strength, dtype=np.float64) for each in solutions]
        planes = _whitened(planes, self._after, undo=True)
        if self._mix is not None:
            planes = _mixed(np.asarray(np.linalg.inv(self._mix), np.float64), planes)
        planes = _whitened(planes, self._before, undo=True)
        picture = np.empty_like(self._pixels)
        for colour in {*range(picture.shape[-1])} - self._colours.keys():
            plane = self._pixels[..., colour]
            picture[..., colour] = inpaint(plane, ~np.isnan(plane))
        for (colour, scaled), plane in zip(self._colours.items(), planes, strict=True):
            picture[..., colour] = scaled.restore(plane, self._latitude)
        for colour, scan in self._scans.items():
            picture[..., colour] = scan.restore(picture[..., colour], self._with_ripple)
        return picture


def _opponent_matrix(pixels: Doubles, noises: Sequence[Noise]) -> Doubles | None:
    """Return the opponent-colour matrix, or None if the colours must stay apart."""
    if len(noises) != 3 or noises[0].apart or not all(noise.sigma for noise in noises):
        return None
    known = ~np.isnan(pixels)
    if known.all(axis=-1).sum() < _COMPLETE_SHARE * known.any(axis=-1).sum():
        return None
    return to_opponent(noises[0].colour_correlation)


def _rms(scales: Sequence[Doubles | None]) -> Doubles | None:
    if all(scale is None for scale in scales):
        return None
    return np.asarray(np.sqrt(sum(1 if scale is None else scale**2 for scale in scales) / 3))


def _mixed(matrix: Doubles | None, planes: list[Doubles]) -> list[Doubles]:
    if matrix is None:
        return planes
    return [a * planes[0] + b * planes[1] + c * planes[2] for a, b, c in matrix]


def _whitened(
    planes: list[Doubles], shapes: list[SpectrumShape | None], undo: bool = False
) -> list[Doubles]:
    step = Whitening.undo if undo else Whitening.apply
    pairs = zip(planes, shapes, strict=True)
    return [plane if shape is None else step(Whitening(shape), plane) for plane, shape in pairs]
