"""A blur that neither wraps around nor takes the scene to end at the image's border."""

from collections.abc import Sequence

import numpy as np

from napari_foe._utils.hints import Values
from napari_foe.physics.operators import fourier


class Convolution:
    """Convolution with a `kernel` of odd sides, from a scene to an image of this `shape`.

    The scene is larger than the image by `margins` on either side of each axis. Where the kernel
    reaches further than that, the scene is taken to go on as its outermost pixels are. The kernel
    acts on the last axes, and the default margins are its whole reach.
    """

    def __init__(
        self, kernel: Values, shape: tuple[int, ...], margins: Sequence[int] | None = None
    ) -> None:
        if kernel.ndim > len(shape) or not all(side % 2 for side in kernel.shape):
            raise ValueError(f"kernel must have odd sides that fit {shape}, not {kernel.shape}.")
        self.kernel, self.output_shape = kernel, shape
        reach = [side // 2 for side in kernel.shape]
        leading = len(shape) - kernel.ndim
        self.margins = (0,) * leading + tuple(
            map(min, reach, reach if margins is None else margins)
        )
        self.input_shape = tuple(n + 2 * m for n, m in zip(shape, self.margins, strict=True))
        #: The part of the scene that the image shows.
        self.inside = tuple(slice(m, m + n) for n, m in zip(shape, self.margins, strict=True))
        self._beyond = [0] * leading + np.subtract(reach, self.margins[leading:]).tolist()
        seen = shape[leading:]
        extended = [side + 2 * r for side, r in zip(seen, reach, strict=True)]
        self._sizes = fourier.fast_shape(extended)
        self._seen, self._extended = ([slice(n) for n in each] for each in (seen, extended))
        self._spectra: dict[np.dtype, tuple[fourier.Waves, fourier.Waves]] = {}

    def apply(self, image: Values) -> Values:
        """Return the blurred image of a scene."""
        if any(self._beyond):
            image = np.pad(image, [(width, width) for width in self._beyond], "edge")
        return fourier.filtered(image, self._gains(image.dtype)[0], self._sizes, self._seen)

    def adjoint(self, image: Values) -> Values:
        """Return the transpose of `apply` on `image`."""
        scene = fourier.filtered(image, self._gains(image.dtype)[1], self._sizes, self._extended)
        for axis, width in enumerate(self._beyond):
            if width:
                lines = np.moveaxis(scene, axis, 0)
                lines[width] += lines[:width].sum(axis=0)
                lines[-width - 1] += lines[-width:].sum(axis=0)
                scene = np.moveaxis(lines[width:-width], 0, axis)
        return scene

    def _gains(self, dtype: np.dtype) -> tuple[fourier.Waves, fourier.Waves]:
        """Return the spectra by which `apply` and `adjoint` multiply, in this precision."""
        if dtype not in self._spectra:
            backward = fourier.transform(np.flip(self.kernel).astype(dtype), self._sizes)
            self._spectra[dtype] = backward.conj(), backward
        return self._spectra[dtype]


def transfer(kernel: Values, sizes: Sequence[int]) -> fourier.Waves:
    """Return the spectrum of a kernel about its centre, on a periodic grid of any `sizes`."""
    shape = (1,) * (len(sizes) - kernel.ndim) + kernel.shape
    places = np.ix_(*((np.arange(n) - n // 2) % size for n, size in zip(shape, sizes, strict=True)))
    wrapped = np.zeros(sizes, np.float32)
    np.add.at(wrapped, places, kernel.reshape(shape).astype(np.float32))
    return fourier.transform(wrapped, sizes)


def mirrored_blur(image: Values, kernel: Values) -> Values:
    """Return `image` blurred with mirrored borders, over which a symmetric kernel loses no light."""
    blur = Convolution(kernel, image.shape)
    return blur.apply(np.pad(image, [(width, width) for width in blur.margins], "symmetric"))
