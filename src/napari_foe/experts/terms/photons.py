"""The data term of a deconvolution: the likelihood of light that is the square of the unknown."""

import math

import numpy as np

from napari_foe._utils.compiling import kernel
from napari_foe._utils.hints import Singles
from napari_foe._utils.parallel import spread, strips
from napari_foe.experts.kernels.layout import Layout, single
from napari_foe.experts.problem import FoEProblem


@kernel
def _fit(
    expected: Singles, noisy: Singles, weights: Singles, dark: float, gain: float, top: float,
    slopes: Singles,
) -> float:  # fmt: skip
    """Return the sum of `Photons.deviance` times the `weights`, and write its `slopes`."""
    energy = 0.0
    for i in range(len(expected)):
        light, seen = max(expected[i], 0), max(noisy[i], 0)
        light = min(light, seen) if seen >= top else light
        slopes[i] = weights[i] * (light - noisy[i]) / (dark + gain * light)
        step = (light - seen) / (dark + gain * seen)
        z = gain * step
        rest = (z - math.log(1 + z)) / (z * z) if abs(z) > 0.03 else 0.5 - z * (1 / 3 - z / 4)
        energy += weights[i] * step * ((light - seen) * rest + (seen - noisy[i]) * (1 - z * rest))
    return energy


class PhotonData:
    """The image is A (y² / 4), with the noise of the problem's `photons`."""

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
        energies = spread(
            lambda part: _fit(*(each[part] for each in flat[:3]), *self._photons, flat[3][part]),
            strips(slopes.size, slopes.size),
        )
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
