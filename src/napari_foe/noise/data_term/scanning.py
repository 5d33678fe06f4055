"""A scanner's artefacts, which are corrected before denoising and may be put back afterwards.

A comb is a shift of every second line, from bidirectional scanning. A ripple is a sinusoid that
electrical interference adds, with a new phase in each frame.
"""

import numpy as np
from scipy import ndimage

from napari_foe._utils.hints import Doubles
from napari_foe.noise.kinds import Readout

#: A ripple's amplitude and phase are measured over a window of this width, in pixels.
RIPPLE_WIDTH = 14


def _shifted(planes: Doubles, top: int, shift: int) -> Doubles:
    """Return `planes` with the image's odd rows shifted cyclically to the right."""
    moved = planes.copy()
    odd = moved[..., (top + 1) % 2 :: 2, :]
    odd[...] = np.roll(odd, shift, axis=-1)
    return moved


def _ripple_in(planes: Doubles, frequencies: tuple[float, ...]) -> Doubles:
    """Return each plane's sinusoid of these `frequencies` (y, x), by complex demodulation."""
    down, across = (
        np.exp(2j * np.pi * f * np.arange(n))
        for f, n in zip(frequencies, planes.shape[-2:], strict=True)
    )
    known, carrier = np.isfinite(planes), np.outer(down, across).astype(np.complex64)

    def windowed(values: np.ndarray) -> np.ndarray:
        for _ in range(3):
            values = ndimage.uniform_filter(
                values, 2 * RIPPLE_WIDTH + 1, mode="constant", axes=(-2, -1)
            )
        return values

    coverage = np.maximum(windowed(known.astype(np.float32)), 1e-3)
    detail = np.where(known, planes - windowed(np.where(known, planes, 0)) / coverage, 0)
    return np.asarray(2 * (windowed(detail / carrier) / coverage * carrier).real)


class ScanCorrection:
    """The `pixels` of (..., rows, columns) from the row `top` on, without comb and ripple.

    Unless the comb is to come back, the pixels that the odd rows have vacated are missing.
    """

    def __init__(self, raw: Doubles, noise: Readout, top: int, with_comb: bool = False) -> None:
        self._comb, self._top = noise.comb * with_comb, top
        self._ripple = _ripple_in(raw, noise.ripple) if noise.ripple else None
        self.pixels = raw if self._ripple is None else raw - self._ripple
        if comb := noise.comb:
            self.pixels = _shifted(self.pixels, top, -comb)
        if comb and not with_comb:
            self.pixels[
                ..., (top + 1) % 2 :: 2, slice(-comb, None) if comb > 0 else slice(-comb)
            ] = np.nan

    def restore(self, clean: Doubles, with_ripple: bool) -> Doubles:
        """Return `clean` pixels with the artefacts that are to stay."""
        if self._comb:
            clean = _shifted(clean, self._top, self._comb)
        return clean + self._ripple if with_ripple and self._ripple is not None else clean
