"""A TIFF's photometric interpretation: intensities, RGB samples or palette indices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPageSeries

from napari_foe.io.pictures.shown import without_empty_colours

_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_SUPPORTED = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
#: A palette is a LUT for intensities if its mean step, out of 255, is below this. ImageJ's
#: Fire has 2, and the palettes that it makes for photographs have 20 or more.
_MAX_LUT_STEP = 10


def as_shown(
    series: TiffPageSeries, data: NDArray[Any], axes: str
) -> tuple[NDArray[Any], str, dict[str, Any]]:
    """Return pixels, their axes, and keys for ``native``. A remaining S axis is RGB or RGBA."""
    page = series.keyframe
    kind = page.photometric
    if kind == PHOTOMETRIC.YCBCR and page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
        kind = PHOTOMETRIC.RGB  # the decoder has converted it
    if kind not in _SUPPORTED:
        name = "CMYK" if kind == PHOTOMETRIC.SEPARATED else getattr(kind, "name", kind)
        raise ValueError(f"its colours are stored as {name}. Convert it to RGB or grey first.")
    native: dict[str, Any] = {}
    if page.colormap is not None and page.colormap.ndim == 2:
        table = (page.colormap >> 8 if page.colormap.max() > 255 else page.colormap).astype("u1")
        if kind == PHOTOMETRIC.PALETTE and not _is_smooth_lut(table):
            data = without_empty_colours(table.T[data.astype(np.intp)])
            return data, axes + "S" * (data.ndim - len(axes)), native
        if table.shape == (3, 256) and (table == np.arange(256)[::-1]).all():
            kind = PHOTOMETRIC.MINISWHITE
        elif table.shape == (3, 256) and (table != np.arange(256)).any():
            native |= {"lut": table, "colours": (bytes(table[:, -1]).hex().upper(),)}
    if kind == PHOTOMETRIC.MINISWHITE:
        native["white"] = 2**page.bitspersample - 1
    if "S" not in axes:
        return data, axes, native
    at, alpha = axes.index("S"), bool(page.extrasamples) and page.extrasamples[0] in _ALPHA
    if kind == PHOTOMETRIC.RGB and data.shape[at] == 3 + alpha and not _is_channels(series, at):
        native["alpha"] = page.extrasamples or None
        return data, axes, native
    if kind != PHOTOMETRIC.RGB and alpha and data.shape[at] == 2:
        return without_empty_colours(np.moveaxis(data, at, -1)), axes.replace("S", ""), native
    return data, axes.replace("S", "Q" if "C" in axes else "C"), native


def _is_smooth_lut(table: NDArray[np.uint8]) -> bool:
    """Return whether a palette is a smooth LUT, so that its indices can be averaged."""
    steps = np.abs(np.diff(table.astype(int))).mean(axis=0)
    used = np.trim_zeros(steps, "b")
    return bool(used.size and used.mean() < _MAX_LUT_STEP)


def _is_channels(series: TiffPageSeries, samples: int) -> bool:
    """Return whether the RGB samples are really three or four channels.

    tifffile writes any array with such an axis as RGB, unless it is told the axes.
    """
    page = series.keyframe
    if '"axes"' in (page.shaped_description or "") or page.software != "tifffile.py":
        return False
    return samples < series.ndim - 1 or (series.shape[samples] == 4 and series.dtype != np.uint8)
