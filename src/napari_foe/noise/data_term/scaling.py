"""One colour of a block in the units of its noise, with the weight of each pixel."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage, special

from napari_foe._utils.compiling import helper, kernel
from napari_foe._utils.hints import Doubles, Flags, Singles
from napari_foe._utils.parallel import by_strips
from napari_foe.image.filling import inpaint
from napari_foe.image.smoothing import enlarged, halved
from napari_foe.noise.data_term.cleaning import HUGE, Cleaned, in_sigmas
from napari_foe.noise.data_term.discrepancy import unexplained
from napari_foe.noise.model import Noise
from napari_foe.noise.spectrum import Tabulated, power_through

#: Values further than this many σ from the block's median are left as they are: their noise is
#: negligible, and neither float32 nor the labels could hold them. Deconvolution needs more range.
_MAX_RANGE, _MAX_RANGE_BLURRED = 15_000.0, 1e6
#: The σ in pixels of the Gaussian that gives a pilot estimate of the intensity, under a blur.
_PILOT_WIDTH = 1.2
#: The offset, in photons, that bounds the slope of the stabilising transform in the dark.
_SOFTENING = 0.02
#: Photons a pixel: fully smeared below the first count, and not at all above the second.
_SPARSE = (0.1, 1.0)
_BINOMIAL = np.array([1, 2, 1]) / 4
#: The local intensity is averaged over about this many pixels. Over fewer, a chance cluster of
#: photons would count as bright, escape smearing, and become a spot.
_LIGHT_SPAN = 9
#: The bias of the inverse transform depends on the intensity below about this many photons. A
#: guided filter over 2⁴ pixels, with this regularisation ε, estimates it.
_DIM_PHOTONS, _HALVINGS, _GUIDED_EPSILON = 0.5, 4, 0.01
#: The weight of the median that replaces an outlier. With 0, split moves would have ties there.
_OUTLIER_WEIGHT = 0.3
#: Distances μ from the clipping level in σ, and the censored normal's means μ Φ(μ) + φ(μ).
_MU = np.linspace(0, 4.5, 46)
_MEANS = _MU * special.ndtr(_MU) + np.exp(-(_MU**2) / 2) / np.sqrt(2 * np.pi)


class Scaled:
    """The `values` in units of σ, their `weights`, their noise's `scale`, and the inverse map.

    Signal-dependent noise is variance-stabilised. But a blur is linear in the intensity, not in its
    square root, so with a `kernel` the values stay linear.
    """

    def __init__(self, cleaned: Cleaned, noise: Noise, kernel: Doubles | None = None) -> None:
        self._noise, self._blurred = noise, kernel is not None
        present = ~np.isnan(cleaned.pixels)
        self.known = present & ~cleaned.outliers
        linear = inpaint(in_sigmas(cleaned.pixels, noise), present)
        # A tabulated spectrum is free to fit a specimen, so its results are held to the noise.
        self._data = linear if isinstance(noise.shape, Tabulated) and kernel is None else None
        self._stabiliser = None if self._blurred else noise.stabiliser(_SOFTENING)
        self._spread: Doubles | None = None
        self._centre, limit = 0.0, _MAX_RANGE_BLURRED
        #: The σ around each pixel, where that is not 1 everywhere.
        self.scale = cleaned.factor
        if kernel is None:
            values, limit = self._stabilised(linear), _MAX_RANGE
            sample = values[present]
            # A whole number, so that split moves round a pixel to the same label in any block.
            some = sample[:: len(sample) // 1000 + 1]
            self._centre = float(np.rint(np.median(some))) if some.size else 0.0
        else:
            values = self._under_blur(linear, kernel)
        values = values - self._centre
        self._beyond = present & ((values > limit) | (values < -limit))
        self._far_pixels = cleaned.pixels[self._beyond]
        self.values: Doubles = np.clip(values, -limit, limit, out=values)
        #: The inverse of each value's variance, apart from the `scale`.
        self.weights: Doubles | Flags = self.known
        if cleaned.outliers.any():
            self.weights = self.known + _OUTLIER_WEIGHT * cleaned.outliers
        if cleaned.read_excess is not None:
            response = noise.stabiliser(_SOFTENING)
            usual = 1 if response is None else response.variance(_blurred(linear, 3))
            self.weights = self.weights / np.maximum(1 + cleaned.read_excess / usual, 0.5)

    def _stabilised(self, linear: Doubles) -> Doubles:
        if (stabiliser := self._stabiliser) is None:
            return linear
        photon = self._noise.gain / self._noise.sigma
        if stabiliser.variance(np.array(-HUGE)) < _SPARSE[1] * photon**2:
            counts = stabiliser.variance(_blurred(linear, _LIGHT_SPAN)) / photon**2 - _SOFTENING
            self._spread = np.interp(np.log(np.maximum(counts, 1e-9)), np.log(_SPARSE), [1, 0])
            linear = self._smeared(linear, self._spread)
        return by_strips(stabiliser.forward, linear)

    def _under_blur(self, values: Doubles, kernel: Doubles) -> Doubles:
        """Return the linear values less the bias of clipping at black, and complete the `scale`.

        The scale leaves out shot noise, which a deconvolution has in its likelihood.
        """
        noise = self._noise
        variance = np.asarray(power_through(kernel, noise.shape))
        if noise.curve or noise.clipped[0] is not None:
            # A pixel's own value would give too much weight to those that happen to be dark.
            near = values.clip(-_MAX_RANGE_BLURRED, _MAX_RANGE_BLURRED).astype(np.float32)
            pilot = ndimage.gaussian_filter(near, _PILOT_WIDTH, truncate=2.5, axes=(-2, -1))
            if noise.curve and (response := noise.stabiliser()):
                variance = variance * response.variance(pilot)
            values = (
                values + unclipped(pilot, replace(noise, clipped=(noise.clipped[0], None))) - pilot
            )
        if variance.ndim or variance != 1:
            root = np.sqrt(np.maximum(variance, 1e-3))
            self.scale = np.broadcast_to(
                root * (1 if self.scale is None else self.scale), values.shape
            )
        return values

    def _smeared(self, values: Doubles, shares: Doubles) -> Doubles:
        """Smooth the given `shares` of the `values` with a binomial kernel, conserving their sum.

        No transform can make a count of 0 or 1 look Gaussian, and the prior would keep each
        photon as a spot. Where they are so few, there is no fine detail to lose.
        """
        dark = -self._noise.sigma / self._noise.gain
        smooth = moved = shares * (values - dark)
        for axis in (-2, -1):
            smooth = ndimage.correlate1d(smooth, _BINOMIAL, axis)
        return np.asarray(values - moved + smooth)

    def restore(self, solution: Doubles, latitude: float) -> Doubles:
        """Return the pixels, in the image's units, for a `solution` in the units of `values`.

        They may differ from the data by `latitude` times the noise's σ.
        """
        optional = {"shares": self._spread, "data": self._data, "scale": self.scale}
        given = {
            n: np.broadcast_to(a, solution.shape) for n, a in optional.items() if a is not None
        }

        def of_planes(solution: Doubles, values: Doubles, known: Flags, *more: Doubles) -> Doubles:
            own, noise = dict(zip(given, more, strict=True)), self._noise
            linear = self._restored(solution, values, known, own.get("shares"))
            if "data" in own:
                residual = np.where(known, own["data"] - linear, 0)
                variance = self._stabiliser.variance(linear) if self._stabiliser else 1.0
                scale = latitude * own.get("scale", 1)
                linear += unexplained(residual, known * variance * scale**2)
            with np.errstate(over="ignore"):
                pixels = noise.level + noise.sigma * (
                    linear if self._blurred else unclipped(linear, noise)
                )
            if self._blurred:  # rounding must not leave counts just below 0
                pixels[np.abs(pixels) < 1e-6 * noise.sigma] = 0
            return pixels

        known = self.known & ~self._beyond
        pixels = by_strips(of_planes, solution, self.values, known, *given.values())
        pixels[self._beyond] = self._far_pixels
        return pixels

    def _restored(
        self, solution: Doubles, values: Doubles, known: Flags, shares: Doubles | None
    ) -> Doubles:
        linear = stable = solution + self._centre
        if (stabiliser := self._stabiliser) is not None:
            linear = stabiliser.inverse(stable)
            # The algebraic inverse is biased (Jensen's inequality). The bias is the local mean of
            # each pixel's remainder from the tangent, which has little noise for any photon law.
            slope = np.sqrt(stabiliser.variance(linear))
            # Denoising dims peaks by more than it fills troughs; a smoothed slope corrects that.
            bound = self._noise.gain / self._noise.sigma / 2
            slope += np.clip(_blurred(slope, _LIGHT_SPAN) - slope, -bound, bound)
            tangent = linear + slope * (values - solution)
            remainder = np.where(known, stabiliser.inverse(values + self._centre) - tangent, 0)
            photons = (
                np.maximum(stabiliser.variance(linear) / (2 * bound) ** 2, 0)
                if bound
                else 0 * linear
            )
            linear += _guided_filter(remainder, 1 / (1 + photons / _DIM_PHOTONS))
            if shares is not None:
                linear += linear - self._smeared(linear, shares)
        return np.asarray(linear)


def _guided_filter(values: Doubles, regressor: Doubles) -> Singles:
    """Return the local linear fit of `values` to a `regressor` (He, Sun and Tang, ECCV 2010)."""
    y, u = (each.astype(np.float32).reshape(-1, *each.shape[-2:]) for each in (values, regressor))
    levels = halved(u, _HALVINGS)
    mean, square, product = (halved(each, _HALVINGS)[-1] for each in (y, u * u, u * y))
    slope = (product - mean * levels[-1]) / (square - levels[-1] ** 2 + _GUIDED_EPSILON)
    a, b = (enlarged([*levels[:-1], np.asarray(e)]) for e in (slope, mean - slope * levels[-1]))
    return np.asarray((a * u + b).reshape(values.shape))


def _blurred(planes: Doubles, span: int) -> Doubles:
    """Return `planes` under a triangular filter of radius `span` − 1 pixels.

    A running sum would be quicker, but would carry the rounding of a huge value along its row.
    """
    tent = np.convolve(np.ones(span), np.ones(span)) / span**2
    return by_strips(partial(_correlated, tent), planes)


def _correlated(taps: Doubles, planes: Doubles) -> Doubles:
    padded = np.pad(
        planes.reshape(-1, *planes.shape[-2:]), [(0, 0), *[(len(taps) // 2,) * 2] * 2], "symmetric"
    )
    return _valid_correlation(np.ascontiguousarray(padded, float), taps).reshape(planes.shape)


@kernel
def _valid_correlation(padded: Doubles, taps: Doubles) -> Doubles:
    """Return the separable correlation of the `padded` planes with `taps`, in "valid" mode."""
    count, rows, columns = padded.shape
    means = np.zeros((count, rows + 1 - len(taps), columns + 1 - len(taps)))
    line = np.empty(columns)
    for t, i in np.ndindex(means.shape[:2]):
        line[:] = 0
        for k in range(len(taps)):
            _axpy(line, taps[k], padded[t, i + k])
        for k in range(len(taps)):
            _axpy(means[t, i], taps[k], line[k:])
    return means


@helper
def _axpy(target: Doubles, factor: float, source: Doubles) -> None:
    for j in range(len(target)):
        target[j] += factor * source[j]


def unclipped(means: Doubles, noise: Noise) -> Doubles:
    """Return the intensities whose clipped `noise` has these `means`, both in σ from its level."""
    for end, sign in zip(noise.clipped, (1, -1), strict=True):
        if end is not None:
            end = (end - noise.level) / noise.sigma
            distance = sign * (means - end)
            means = np.where(
                distance < _MEANS[-1], end + sign * np.interp(distance, _MEANS, _MU), means
            )
    return means
