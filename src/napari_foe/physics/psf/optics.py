"""The PSF of an objective that has no aberrations."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
from scipy import special

from napari_foe._utils.checks import one_of, positive
from napari_foe._utils.parallel import check_cancelled
from napari_foe.physics.psf.kernels import Kernel
from napari_foe.physics.psf.model import PSF, voxel_sizes

KINDS = ("widefield", "confocal")
#: How far a PSF is computed: along z in distances to the first dark point on the axis, and across
#: in Airy radii. A widefield PSF in three dimensions goes as far across as its cone of light.
_EXTENT = {"widefield": (12.0, 12.0), "confocal": (3.0, 5.0)}
#: The most planes and pixels on either side of the centre.
_MOST_PLANES, _MOST_PIXELS = 48, 96
#: Over this outer share of its extent a PSF fades out, since a sudden end would cause ringing.
_FADING = 0.5


@dataclass(frozen=True)
class Optics:
    """A fluorescence microscope, focused into a medium of the same index as its immersion.

    The light is unpolarised, and follows the vectorial theory of Richards and Wolf (Proceedings of
    the Royal Society A 253, 1959), which holds at high apertures too.

    Parameters
    ----------
    kind
        "widefield" or "confocal".
    numerical_aperture
        The NA that is engraved on the objective.
    wavelength
        The wavelength of the emitted light, in nm.
    refractive_index
        Of the immersion medium: 1 for air, 1.33 for water, and 1.515 for oil.
    excitation
        For a confocal, the laser's wavelength in nm. The default is `wavelength`.
    pinhole
        For a confocal, the pinhole's diameter in Airy units.

    Examples
    --------
    >>> import napari_foe as foe
    >>> optics = foe.Optics("confocal", 1.4, 520, 1.515, excitation=488)
    >>> optics.psf((0.2, 0.08, 0.08)).values.shape
    (19, 31, 31)
    """

    kind: str
    numerical_aperture: float
    wavelength: float
    refractive_index: float
    excitation: float | None = None
    pinhole: float = 1.0

    def __post_init__(self) -> None:
        one_of("kind", self.kind, KINDS)
        for name, value in asdict(self).items():
            if name != "kind" and not (name == "excitation" and value is None):
                vars(self)[name] = positive(name, value)
        for name in ("wavelength", "excitation"):
            if not 100 <= (value := getattr(self, name) or self.wavelength) <= 3000:
                raise ValueError(f"{name} must be in nm, from 100 to 3000, not {value:g}.")
        if not 1 <= self.refractive_index <= 2.5:
            raise ValueError(
                f"refractive_index must be from 1 to 2.5, not {self.refractive_index}."
            )
        if not 0.01 <= self.numerical_aperture < self.refractive_index:
            raise ValueError(
                f"numerical_aperture must be from 0.01 to below the immersion's refractive index, "
                f"{self.refractive_index:g}, not {self.numerical_aperture:g}. Oil has 1.515."
            )
        if not 0.01 <= self.pinhole <= 20:
            raise ValueError(
                f"pinhole must be in Airy units, from 0.01 to 20, not {self.pinhole:g}."
            )

    @property
    def airy_radius(self) -> float:
        """The distance in µm from the focus to the first dark ring."""
        return 0.61e-3 * self.wavelength / self.numerical_aperture

    @property
    def focal_depth(self) -> float:
        """The distance in µm from the focus to the first dark point on the axis."""
        index = self.refractive_index
        return 1e-3 * self.wavelength / (index - math.sqrt(index**2 - self.numerical_aperture**2))

    def psf(self, spacing: Sequence[float]) -> PSF:
        """Return the PSF for voxels of this size in µm: (z, y, x), or (y, x) for the focal plane."""
        *depth, height, width = sizes = voxel_sizes(spacing)
        if not 1 / 40 <= min(height, width) / self.airy_radius <= 100:
            raise ValueError(
                f"Pixels of {min(height, width):g} µm do not suit optics that resolve "
                f"{self.airy_radius:.2g} µm. Check that the voxel size is in µm."
            )
        along, across = np.multiply(_EXTENT[self.kind], (self.focal_depth, self.airy_radius))
        planes = min(math.ceil(along / depth[0]), _MOST_PLANES) if depth else 0
        z = np.arange(planes + 1) * (depth[0] if depth else 0.0)
        if self.kind == "widefield":
            slope = math.tan(math.asin(self.numerical_aperture / self.refractive_index))
            across = max(across, min(slope, 1.5) * z[-1])
        across = min(across, _MOST_PIXELS * min(height, width))
        radii = np.arange(0, across + 2 * max(height, width), self.airy_radius / 16)
        light = self._intensity(self.wavelength, z, radii)
        if self.kind == "confocal":
            light = self._through_pinhole(z, radii)
            light *= self._intensity(self.excitation or self.wavelength, z, radii)
        light *= (
            _fading(radii / max(across, height, width))
            * _fading(np.arange(planes + 1) / (planes + 1))[:, None]
        )
        half = self._in_pixels(light, radii, across, (height, width))
        values = np.concatenate([half[:0:-1], half]) if depth else half[0]
        origin = {"source": "optics", "optics": asdict(self), "spacing": sizes}
        return PSF(values / values.sum(), sizes, origin)

    def _intensity(self, wavelength: float, z: Kernel, radii: Kernel) -> Kernel:
        """Return |I₀|² + 2|I₁|² + |I₂|² of Richards and Wolf's integrals, by defocus and radius."""
        wavenumber = 2e3 * math.pi * self.refractive_index / wavelength
        widest = math.asin(self.numerical_aperture / self.refractive_index)
        phase = wavenumber * (radii[-1] * math.sin(widest) + z[-1] * (1 - math.cos(widest)))
        nodes, weights = special.roots_legendre(int(min(phase, 2000)) + 24)
        angles = (nodes + 1) * widest / 2
        sine, cosine = np.sin(angles), np.cos(angles)
        waves = np.exp(1j * wavenumber * np.outer(z, cosine)) * weights * np.sqrt(cosine) * sine
        turns = wavenumber * np.outer(sine, radii)
        zeroth, first = special.j0(turns), special.j1(turns)
        second = np.divide(2 * first, turns, out=np.ones_like(turns), where=turns > 0) - zeroth
        parts = ((1 + cosine, zeroth), (math.sqrt(2) * sine, first), (1 - cosine, second))
        return np.asarray(sum(np.abs((waves * part) @ bessel) ** 2 for part, bessel in parts))

    def _through_pinhole(self, z: Kernel, radii: Kernel) -> Kernel:
        """Return the emitted light that passes the pinhole, for a point at each of the `radii`."""
        hole = self.pinhole * self.airy_radius
        step = hole / max(math.ceil(hole / radii[1]), 16)
        rings = np.arange(step / 2, radii[-1] + hole, step)[:, None]
        # Of the ring of light around the point, this is the angle that lies inside the pinhole.
        cosines = (rings**2 + radii**2 - hole**2) / (2 * rings * np.maximum(radii, 1e-12))
        inside = rings * np.arccos(np.clip(cosines, -1, 1))
        return np.asarray(self._intensity(self.wavelength, z, rings.ravel()) @ inside)

    def _in_pixels(
        self, light: Kernel, radii: Kernel, across: float, pixel: Sequence[float]
    ) -> Kernel:
        """Return each plane's light, which is given at these `radii`, summed over each pixel."""
        places, shape = [], []
        for size in pixel:
            half, parts = (
                math.ceil(across / size),
                2 * min(int(4 * size / self.airy_radius), 100) + 1,
            )
            count = (2 * half + 1) * parts
            places.append((np.arange(count) - count // 2) * size / parts)
            shape += [2 * half + 1, parts]
        distances, planes = np.hypot(*np.ix_(*places)), []
        for along in light:
            check_cancelled()
            planes.append(
                np.interp(distances, radii, along, right=0).reshape(shape).sum(axis=(1, 3))
            )
        return np.array(planes)


def _fading(shares: Kernel) -> Kernel:
    return np.asarray(np.sin(np.pi / 2 * np.clip((1 - shares) / _FADING, 0, 1)) ** 2)
