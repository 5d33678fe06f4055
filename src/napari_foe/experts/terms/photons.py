"""The data term of a deconvolution: the likelihood of light that is the square of the unknown."""

import numpy as np

from napari_foe._utils.compiling import greater, kernel, lesser
from napari_foe._utils.hints import Singles
from napari_foe._utils.parallel import spread, strips
from napari_foe.experts.kernels.layout import Layout, single
from napari_foe.experts.problem import FoEProblem


@kernel
def _slopes(
    expected: Singles, noisy: Singles, weights: Singles, photons: Singles,
    slopes: Singles, rises: Singles,
) -> None:  # fmt: skip
    """Write the weighted `slopes` of `Photons.deviance`, and by which share the variance `rises`."""
    dark, gain, top, zero = photons[0], photons[1], photons[2], np.float32(0)
    for i in range(len(expected)):
        light, seen = greater(expected[i], zero), greater(noisy[i], zero)
        light = lesser(light, seen) if seen >= top else light
        slopes[i] = weights[i] * (light - noisy[i]) / (dark + gain * light)
        rises[i] = gain * (light - seen) / (dark + gain * seen)


@kernel
def _deviances(
    expected: Singles, noisy: Singles, weights: Singles, photons: Singles, rises: Singles, logs: Singles
) -> None:  # fmt: skip
    """Replace the `logs` of 1 + `rises` by the weighted `Photons.deviance`."""
    dark, gain, top, zero, one = photons[0], photons[1], photons[2], np.float32(0), np.float32(1)
    for i in range(len(expected)):
        light, seen, z = greater(expected[i], zero), greater(noisy[i], zero), rises[i]
        step = (lesser(light, seen) if seen >= top else light) - seen
        series = np.float32(1 / 2) - z * (np.float32(1 / 3) - z * np.float32(1 / 4))
        rest = (z - logs[i]) / (z * z) if abs(z) > np.float32(0.03) else series
        logs[i] = (
            weights[i]
            * step
            / (dark + gain * seen)
            * (step * rest + (seen - noisy[i]) * (one - z * rest))
        )


class PhotonData:
    """The shifted Poisson likelihood of the image A (y² / 4), for the problem's `photons`."""

    def __init__(self, layout: Layout, problem: FoEProblem) -> None:
        assert problem.operator is not None and problem.photons is not None
        self._layout, self._operator, self._photons = layout, problem.operator, problem.photons
        self._noisy, self._weights = single(problem.noisy), single(problem.data_weights)
        self._weights /= problem.sigma**2
        #: Where the square is convex, this is the curvature that Gauss–Newton leaves out.
        self.diagonal = layout.zeros()

    def linearise(self, y: Singles, gradient: Singles) -> float:
        self._half = self._layout.image(y) / 2
        self._expected = self._operator.apply(self._half * self._half)
        slopes = np.empty_like(self._expected)
        flat = [each.reshape(-1) for each in (self._expected, self._noisy, self._weights, slopes)]

        def fit(part: slice) -> float:
            expected, noisy, weights, out = (each[part] for each in flat)
            given = expected, noisy, weights, single(self._photons)
            _slopes(*given, out, rises := np.empty_like(out))
            _deviances(*given, rises, logs := np.log1p(np.maximum(rises, np.float32(-1 + 1e-7))))
            return float(logs.sum(dtype=float))

        energies = spread(fit, strips(slopes.size, slopes.size))
        back = self._operator.adjoint(slopes)
        gradient.fill(0)
        np.multiply(self._half, back, out=self._layout.image(gradient))
        np.abs(np.multiply(back, 0.5, out=back), out=self._layout.image(self.diagonal))
        return sum(energies)

    def multiply(self, v: Singles, out: Singles) -> float:
        change = self._operator.apply(self._half * self._layout.image(v))
        weighted = self._curvatures() * change
        self._layout.image(out)[:] += self._half * self._operator.adjoint(weighted)
        return float(np.sum(weighted * change, dtype=np.float64))

    def add_bound(self, out: Singles) -> None:
        """Add the bound that follows from Jensen's inequality. Richardson–Lucy rests on the same."""
        light = np.maximum(self._expected, 0)
        self._layout.image(out)[:] += np.abs(self._operator.adjoint(self._curvatures() * light))

    def _curvatures(self) -> Singles:
        """Return the mean of each pixel's observed curvature and its expected one."""
        dark, gain, _ = self._photons
        variance, seen = (dark + gain * np.maximum(e, 0) for e in (self._expected, self._noisy))
        return np.asarray(self._weights * (variance + seen) / (2 * variance**2), np.float32)
