"""Fourier transforms of real arrays that give the same bits on any number of threads.

SciPy's own `workers` change the rounding, so these go axis by axis, in strips that depend on the
shape alone. That also skips the lines that are only padding, or that nobody wants.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from napari_foe._utils.hints import Doubles, Values
from napari_foe._utils.parallel import spread, strips

Waves = NDArray[np.complexfloating]


def fast_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """Return the least shape that holds `shape` and is quick to transform."""
    return (*map(fft.next_fast_len, shape[:-1]), fft.next_fast_len(shape[-1], real=True))


def frequencies(sizes: Sequence[int]) -> list[Doubles]:
    """Return the angular frequencies of a `transform`, as an open grid."""
    along = [*map(fft.fftfreq, sizes[:-1]), fft.rfftfreq(sizes[-1])]
    return [2 * np.pi * each for each in np.ix_(*along)]


def transform(image: Values, sizes: Sequence[int]) -> Waves:
    """Return the spectrum of the last axes of `image`, padded with zeros to these `sizes`."""
    spectrum = _along(partial(fft.rfft, n=sizes[-1]), image, -1)
    for axis in range(-2, -len(sizes) - 1, -1):
        spectrum = _along(partial(fft.fft, n=sizes[axis], axis=axis), spectrum, axis)
    return spectrum


def filtered(
    image: Values, gains: Waves | Values, sizes: Sequence[int], kept: Sequence[slice] = ()
) -> Values:
    """Return the `kept` part of the image whose `transform` is that of `image` times `gains`."""
    waves = transform(image, sizes)
    waves *= gains
    return inverse(waves, sizes, kept)


def inverse(spectrum: Waves, sizes: Sequence[int], kept: Sequence[slice] = ()) -> Values:
    """Return the image, or the `kept` part of it, whose `transform` is given. That is overwritten."""
    waves: np.ndarray = spectrum
    kept = kept or [slice(None)] * len(sizes)

    def back(axis: int, lines: np.ndarray) -> np.ndarray:
        if axis == -1:
            return np.asarray(fft.irfft(lines, sizes[-1])[..., kept[-1]])
        return np.asarray(
            fft.ifft(lines, axis=axis, overwrite_x=True)[..., kept[axis], *[np.s_[:]] * ~axis]
        )

    for axis in range(-len(sizes), 0):
        waves = _along(partial(back, axis), waves, axis)
    return waves


def _along(work: Callable[[np.ndarray], np.ndarray], array: np.ndarray, axis: int) -> np.ndarray:
    """Return ``work(array)``, for `work` that treats each line along `axis` by itself."""
    across = int(axis % array.ndim == 0)
    before = (slice(None),) * across
    parts = [(*before, part) for part in strips(array.shape[across], array.size // 2)]
    if len(parts) == 1:
        return work(array)
    first = work(array[*before, :1].copy())  # only for the shape and the type of the result
    shape = (*array.shape[: array.ndim + axis], *first.shape[axis:])
    out = np.empty((*shape[:across], array.shape[across], *shape[across + 1 :]), first.dtype)
    spread(lambda part: np.copyto(out[part], work(array[part])), parts)
    return out
