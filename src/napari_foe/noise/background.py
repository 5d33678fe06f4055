"""The noise of a region that the user marks as background, where all variation is noise."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from napari_foe.image import Image, Window
from napari_foe.image.arrays import Array
from napari_foe.image.sampling import Cutout, Sampler, in_colour
from napari_foe.noise.reading.cells import SIDE, cut
from napari_foe.noise.reading.colour import components, of_colours
from napari_foe.noise.spectrum import Tabulated, around_knots, mean_correlation
from napari_foe.noise.surveyed import SurveyedNoise

_MAX_PLANES, _MAX_PIXELS = 8, 8_000_000


def marked(image: Image, background: Array | ArrayLike) -> tuple[Image, Window]:
    """Return the `image` masked to its `background`, and the bounding box of that."""
    flags = np.asarray(replace(image, mask=None).with_mask(background, "background").mask, bool)
    if not flags.any():
        raise ValueError("background is nowhere True. It must be True where there is no specimen.")
    axes = range(flags.ndim)
    occupied = [np.flatnonzero(flags.any(tuple({*axes} - {axis}))).tolist() for axis in axes]
    return image.with_mask(background), tuple(slice(each[0], each[-1] + 1) for each in occupied)


def with_background(
    image: Image, box: Window, noises: Sequence[SurveyedNoise]
) -> tuple[SurveyedNoise, ...]:
    """Return the `noises` of an `image` with the σ and the spectrum measured in a `box`.

    The dependence of the variance on the intensity keeps its estimated shape.
    """
    measured = list(noises)
    for own in image.by_channel(box).values():
        sampler, colours = Sampler(image, own, own), image.channels_in(own)
        cutouts = [each for _, some in sampler.sample(_MAX_PLANES, _MAX_PIXELS) for each in some]
        if image.rgb and (noises[0].colour_correlation or noises[0].hue_spectrum):
            measured[colours] = [of_colours(*map(_measured, components(cutouts)))] * 3
        else:
            measured[colours] = [
                _rescaled(noise, _measured(in_colour(cutouts, colour)))
                for colour, noise in enumerate(noises[colours])
            ]
    return tuple(measured)


def _measured(cutouts: Sequence[Cutout]) -> SurveyedNoise:
    """Return stationary Gaussian noise, from the DCT periodogram of complete background cells."""
    planes = [each.pixels for each in cutouts if min(each.pixels.shape) >= SIDE]
    cells = cut(planes) if planes else np.full((SIDE, SIDE, 1), np.nan)
    if not (cells := cells[..., ~np.isnan(cells).any((0, 1))]).size:
        raise ValueError(
            f"The background must hold a square of {SIDE} × {SIDE} pixels that is not blank. "
            "Mark a larger one, within the image."
        )
    unit = float(np.abs(cells).max()) or 1.0
    power = np.mean(fft.dctn(cells / unit, axes=(0, 1), norm="ortho") ** 2, axis=-1) + 1e-60
    power[:2, :2] = power[1, 1]  # the others hold the offset, and any slope of the illumination
    means, counts = around_knots(power / power.mean())
    logs = np.log(means + 0.005 * means.max())
    # James–Stein shrinkage towards white noise, for which this reduced χ² is near 1.
    chi_square = np.mean(counts * cells.shape[-1] / 2 * logs**2)
    spectrum = Tabulated((logs * (1 - 3 / chi_square)).round(2)) if chi_square > 3 else None
    sigma, level = unit * math.sqrt(power.mean()), unit * float(np.mean(cells / unit))
    return SurveyedNoise(sigma, 0, level, mean_correlation(spectrum), spectrum=spectrum)


def _rescaled(found: SurveyedNoise, measured: SurveyedNoise) -> SurveyedNoise:
    if found.unsure or not found.sigma:
        return measured
    factor = measured.sigma / found.sigma_at(measured.level)
    return replace(
        found,
        sigma=found.sigma * factor,
        gain=found.gain * factor**2,
        floor=found.floor * factor,
        correlation=measured.correlation,
        spectrum=measured.spectrum,
        field=None,
        planes=None,
        typical=(),
    )
