"""FFT convolution with unknown boundaries: the scene extends beyond the image's border."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import fft

from napari_foe._utils.compiling import kernel
from napari_foe._utils.hints import Values
from napari_foe._utils.parallel import run_all, spread, strips

#: How many values of a spectrum are mixed across planes at once, so that they stay in cache.
_CHUNK = 128


@kernel
def _mix(start: int, stop: int, taps: Values, rows: np.ndarray, waves: Values, out: Values) -> None:
    """Add Σ_i taps[rows[o, i]] · waves[:, i] to each out[:, o], from `start` to `stop`.

    A row of −1 stands for zeros. Real and imaginary parts alternate in `waves`, and share a tap.
    """
    own = np.zeros((len(taps), _CHUNK), taps.dtype)
    source, sums = np.zeros((rows.shape[1], _CHUNK), taps.dtype), np.zeros(_CHUNK, taps.dtype)
    for at in range(start, stop, _CHUNK):
        count = min(_CHUNK, stop - at)
        for row in range(len(taps)):
            given = taps[row, at // 2 :]
            for j in range(count // 2):
                own[row, 2 * j] = own[row, 2 * j + 1] = given[j]
        for stack in range(len(waves)):
            for i in range(rows.shape[1]):
                given = waves[stack, i, at:]
                for j in range(count):
                    source[i, j] = given[j]
            for o in range(len(rows)):
                target = out[stack, o, at:]
                for j in range(_CHUNK):
                    sums[j] = 0
                for i in range(rows.shape[1]):
                    row = rows[o, i]
                    if row >= 0:
                        for j in range(_CHUNK):
                            sums[j] += own[row, j] * source[i, j]
                for j in range(count):
                    target[j] += sums[j]


class Convolution:
    """Convolution with a `kernel` of odd sides, from a scene to an image of this `shape`.

    The scene is larger than the image by `margins` on either side of each axis. Where the kernel
    reaches further, the scene's edge is replicated or, along z, may be `mirrored`. The kernel acts
    on the last two or three axes. The default margins are its whole radius.

    Each plane is transformed by itself, and the planes are then mixed frequency by frequency. That
    needs no padding along z, and gives the same bits on any number of threads.
    """

    def __init__(
        self,
        kernel: Values,
        shape: tuple[int, ...],
        margins: Sequence[int] | None = None,
        mirrored: bool = False,
    ) -> None:
        if kernel.ndim > min(len(shape), 3) or not all(side % 2 for side in kernel.shape):
            raise ValueError(f"kernel must have odd sides that fit {shape}, not {kernel.shape}.")
        self.kernel, self.output_shape = kernel, shape
        reach = [side // 2 for side in kernel.shape]
        own = tuple(map(min, reach, reach if margins is None else margins))
        self.margins = (0,) * (len(shape) - kernel.ndim) + own
        self.input_shape = tuple(n + 2 * m for n, m in zip(shape, self.margins, strict=True))
        #: The part of the scene that the image shows.
        self.inside = tuple(slice(m, m + n) for n, m in zip(shape, self.margins, strict=True))
        self._reach, self._beyond = reach[-2:], np.subtract(reach, own)[-2:].tolist()
        self._sizes = tuple(
            fft.next_fast_len(side + 2 * far, real=True)
            for side, far in zip(shape[-2:], self._reach, strict=True)
        )
        self._spectra: dict[np.dtype, list[Values]] = {}
        self._planes, self._rows = kernel[None], np.zeros((1, 1), np.intp)
        if kernel.ndim == 3:
            self._planes, self._rows = _across_planes(kernel, shape[-3], own[0], mirrored)

    def apply(self, image: Values) -> Values:
        """Return the blurred image of a scene."""
        widths = [(0, 0), *((width, width) for width in self._beyond)]
        waves = self._transformed(image, lambda planes: np.pad(planes, widths, "edge"))
        seen = [
            slice(far, far + n) for far, n in zip(self._reach, self.output_shape[-2:], strict=True)
        ]
        return self._restored(self._mixed(waves, self._rows, 1j), seen, self.output_shape)

    def adjoint(self, image: Values) -> Values:
        """Return the transpose of `apply` on `image`."""
        widths = [(0, 0), *((far, 0) for far in self._reach)]
        waves = self._transformed(image, lambda planes: np.pad(planes, widths))
        seen = [
            slice(n + 2 * far) for far, n in zip(self._reach, self.output_shape[-2:], strict=True)
        ]
        return self._restored(self._mixed(waves, self._rows.T.copy(), -1j), seen, self.input_shape)

    def _transformed(self, image: Values, padded: Callable[[Values], Values]) -> np.ndarray:
        """Return the spectra of the planes of `image`, once they are `padded`."""
        planes, (height, width) = image.reshape(-1, *image.shape[-2:]), self._sizes
        waves = np.empty((len(planes), height, width // 2 + 1), np.result_type(image, np.complex64))

        def fill(part: slice) -> None:
            rows = fft.rfft(padded(planes[part]), width)
            waves[part, : rows.shape[1]], waves[part, rows.shape[1] :] = rows, 0
            waves[part] = fft.fft(waves[part], axis=1, overwrite_x=True)

        spread(fill, strips(len(waves), waves.size * 2))
        return waves

    def _mixed(self, waves: np.ndarray, rows: np.ndarray, phase: complex) -> np.ndarray:
        """Return the spectra as `rows` mixes them. Imaginary taps are multiplied by `phase`."""
        real, length = waves.real.dtype, waves[0].size
        if real not in self._spectra:
            self._spectra[real] = _spectra(self._planes.astype(real), self._sizes)
        waves = waves.reshape(-1, rows.shape[1], length)
        out = np.zeros((len(waves), len(rows), length), waves.dtype)
        for number, taps in enumerate(self._spectra[real]):
            arrays = taps, rows, (waves * phase if number else waves).view(real), out.view(real)
            bands = strips(length, out.size)
            run_all([partial(_mix, 2 * b.start, 2 * min(b.stop, length), *arrays) for b in bands])
        return out.reshape(-1, self._sizes[0], self._sizes[1] // 2 + 1)

    def _restored(self, waves: np.ndarray, seen: Sequence[slice], shape: tuple[int, ...]) -> Values:
        """Return the `seen` part of the inverse FFTs. Beyond `shape`, it is summed to the edge."""
        image = np.empty((len(waves), *shape[-2:]), waves.real.dtype)

        def fill(part: slice) -> None:
            rows = fft.ifft(waves[part], axis=1, overwrite_x=True)[:, seen[0]]
            planes = fft.irfft(rows, self._sizes[1])[..., seen[1]]
            for axis in (1, 2):
                if width := (planes.shape[axis] - image.shape[axis]) // 2:
                    lines = np.moveaxis(planes, axis, 0)
                    lines[width] += lines[:width].sum(axis=0)
                    lines[-width - 1] += lines[-width:].sum(axis=0)
                    planes = np.moveaxis(lines[width:-width], 0, axis)
            image[part] = planes

        spread(fill, strips(len(waves), waves.size * 2))
        return image.reshape(shape)


def _across_planes(
    kernel: Values, count: int, margin: int, mirrored: bool
) -> tuple[Values, np.ndarray]:
    """Return 2-D kernels, and the index of the one from each scene plane to each image plane.

    Each is the sum of the `kernel`'s planes that land on one plane of the scene, after padding.
    """
    reach, depth = len(kernel) // 2, count + 2 * margin
    sources = np.pad(np.arange(depth), reach, "symmetric" if mirrored else "edge")
    sums: dict[tuple[int, ...], int] = {}
    rows = np.full((count, depth), -1, np.intp)
    for seen in range(count):
        landings = sources[seen + margin :][: len(kernel)][::-1]
        for plane in set(landings.tolist()):
            taps = tuple(np.flatnonzero(landings == plane).tolist())
            rows[seen, plane] = sums.setdefault(taps, len(sums))
    return np.array([kernel[list(taps)].sum(axis=0) for taps in sums]), rows


def _spectra(planes: Values, sizes: Sequence[int]) -> list[Values]:
    """Return the real parts of centred kernels' spectra, and any imaginary parts."""
    places = [
        (np.arange(n) - n // 2) % size for n, size in zip(planes.shape[1:], sizes, strict=True)
    ]
    symmetric = np.allclose(planes, planes[:, ::-1, ::-1], 0, 1e-7 * planes.max())
    parts = np.empty((2 - symmetric, len(planes), sizes[0] * (sizes[1] // 2 + 1)), planes.dtype)
    for number, plane in enumerate(planes):
        wrapped = np.zeros(sizes, planes.dtype)
        wrapped[np.ix_(*places)] = plane
        waves = fft.rfft2(wrapped).ravel()
        parts[:, number] = (waves.real, waves.imag)[: len(parts)]
    return list(parts)


def mirrored_blur(image: Values, kernel: Values) -> Values:
    """Return `image` blurred with mirrored borders, where a symmetric kernel conserves light."""
    blur = Convolution(kernel, image.shape)
    return blur.apply(np.pad(image, [(width, width) for width in blur.margins], "symmetric"))
