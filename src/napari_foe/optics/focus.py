"""The vectorial intensity around the focus of an objective, by defocus and radius."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from napari_foe.optics.kernels import Kernel


class Focus(NamedTuple):
    """An objective that looks through its `immersion` at a point `depth` µm deep in a `specimen`.

    Both media are given by their refractive indices. The theory is that of Richards and Wolf
    (Proceedings of the Royal Society A 253, 1959), with the interface of Török et al. (Journal of
    the Optical Society of America A 12, 1995).
    """

    aperture: float
    immersion: float
    specimen: float
    depth: float

    def intensity(self, wavelength: float, z: Kernel, radii: Kernel) -> Kernel:
        """Return |I₀|² + 2|I₁|² + |I₂|² with the objective moved by `z` µm into the specimen."""
        aperture, outer, inner, depth = self
        wavenumber, lowest = 2e3 * math.pi / wavelength, min(outer, inner)
        widest = math.asin(min(aperture / lowest, 1))
        phase = radii[-1] * aperture + (np.abs(z).max() + depth * (inner != outer)) * outer
        # Gauss–Legendre over the angle in the rarer medium: smooth up to the critical angle.
        nodes, weights = special.roots_legendre(int(min(wavenumber * phase, 2000)) + 24)
        angles = (nodes + 1) * widest / 2
        across = lowest * np.sin(angles)
        before, after = np.sqrt(outer**2 - across**2), np.sqrt(inner**2 - across**2)
        paths = np.outer(z + depth * outer / inner, before) - depth * after
        waves = (
            np.exp(1j * wavenumber * paths) * weights * np.cos(angles) * across / np.sqrt(before)
        )
        # The Fresnel transmission coefficients; p is divided by the specimen's index.
        s = 2 * before / (before + after)
        p = 2 * before / (before * inner / outer + after * outer / inner) / inner
        phases = wavenumber * np.outer(across, radii)
        zeroth, first = special.j0(phases), special.j1(phases)
        second = np.divide(2 * first, phases, out=np.ones_like(phases), where=phases > 0) - zeroth
        parts = (s + p * after, zeroth), (math.sqrt(2) * p * across, first), (s - p * after, second)
        return np.asarray(sum(np.abs((waves * part) @ bessel) ** 2 for part, bessel in parts))

    @property
    def smear(self) -> float:
        """About how far, in µm, the index mismatch stretches the focus along the axis."""
        return 2 * self.depth * abs(self.immersion - self.specimen)

    def best(self, wavelength: float) -> float:
        """Return the z at which the point looks brightest."""
        z = np.linspace(-1, 1, 801) * 2 * self.smear
        return float(z[self.intensity(wavelength, z, np.zeros(1)).argmax()]) if self.smear else 0.0


def through_hole(light: Kernel, radii: Kernel, hole: float) -> Kernel:
    """Return each plane's radial `light` convolved with a pinhole of radius `hole`."""
    step = hole / max(math.ceil(hole / radii[1]), 16)
    rings = np.arange(step / 2, radii[-1], step)[:, None]
    # Of a ring of light, this is half the angle that lies inside the hole.
    cosines = (rings**2 + radii**2 - hole**2) / (2 * rings * np.maximum(radii, 1e-12))
    inside = 2 * step * rings * np.arccos(np.clip(cosines, -1, 1))
    return np.asarray([np.interp(rings.ravel(), radii, plane) for plane in light] @ inside)


def through_disk(laser: Kernel, radii: Kernel, hole: float, pitch: float) -> Kernel:
    """Return what a spinning disk multiplies the emitted light by (Conchello and Lichtman, 1994).

    The `laser` comes through pinholes that lie a `pitch` apart. The emission goes back through the
    same pinhole or, out of focus, through its neighbours (crosstalk).
    """
    cell = 0.525 * pitch  # the circle with the area that each hole has in a hexagonal grid
    whole = 2 * np.pi * radii[1] * (laser @ radii).max()
    crosstalk = np.maximum(whole - through_hole(laser, radii, cell), 0) * np.pi * hole**4 / cell**2
    return np.asarray(through_hole(through_hole(laser, radii, hole), radii, hole) + crosstalk)
