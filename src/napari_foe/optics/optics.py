"""The PSF of a fluorescence microscope, from its optics."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass

import numpy as np

from napari_foe._utils.checks import finite, one_of, positive
from napari_foe._utils.parallel import check_cancelled
from napari_foe.optics.focus import Focus, through_disk, through_hole
from napari_foe.optics.kernels import Kernel
from napari_foe.optics.model import PSF, voxel_sizes

#: How far a PSF is computed: along z in distances to the first dark point on the axis, and across
#: in Airy radii. One that has haze goes as far across as its cone of light.
_EXTENT = {
    "widefield": (18.0, 12.0),
    "confocal": (3.0, 5.0),
    "spinning-disk": (8.0, 8.0),
    "two-photon": (2.0, 3.0),
    "light-sheet": (12.0, 12.0),
}
KINDS = tuple(_EXTENT)
_SCANNING = "confocal", "spinning-disk", "two-photon"
#: The field that a kind cannot do without, beyond the first four.
NEEDS = {
    "confocal": "pinhole", "spinning-disk": "pinhole", "two-photon": "excitation",
    "light-sheet": "sheet",
}  # fmt: skip
#: The most planes and pixels on either side of the centre.
_MAX_PLANES, _MAX_PIXELS = 48, 96
#: A PSF is apodised over this outer fraction of its extent, since truncation would cause ringing.
_TAPER_FRACTION = 0.5


@dataclass(frozen=True)
class Optics:
    """A fluorescence microscope with a perfect objective.

    The light is unpolarised, and follows a vectorial theory, which holds at high apertures too.

    Parameters
    ----------
    kind
        "widefield", "confocal", "spinning-disk", "two-photon" or "light-sheet".
    numerical_aperture
        The NA that is engraved on the objective.
    wavelength
        The wavelength of the emitted light, in nm.
    refractive_index
        Of the immersion medium: 1 for air, 1.33 for water, and 1.515 for oil.
    excitation
        The laser's wavelength in nm. A two-photon microscope needs it. For a confocal or a spinning
        disk, the default is `wavelength`.
    pinhole
        For a confocal or a spinning disk, the pinhole's diameter in Airy units.
    specimen_index
        The refractive index of the specimen or its mounting medium. The default is the immersion's.
    depth
        How far the middle of the stack lies beyond the coverslip, in µm. It matters where the two
        indices differ. Make it negative for a stack whose planes run towards the coverslip.
    sheet
        For a light sheet, its thickness at half of its brightness, in µm.
    pinhole_spacing
        For a spinning disk, the distance between pinholes, in their diameters. Yokogawa's have 5.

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
    _: KW_ONLY
    specimen_index: float | None = None
    depth: float = 0.0
    sheet: float | None = None
    pinhole_spacing: float = 5.0

    def __post_init__(self) -> None:
        one_of("kind", self.kind, KINDS)
        for name, value in asdict(self).items():
            if value is None and name in ("excitation", "specimen_index", "sheet"):
                if name == NEEDS.get(self.kind):
                    raise ValueError(f"A {self.kind} microscope needs {name}.")
            elif name != "kind":
                vars(self)[name] = (finite if name == "depth" else positive)(name, value)
        for name in ("wavelength", "excitation"):
            if not 100 <= (value := getattr(self, name) or self.wavelength) <= 3000:
                raise ValueError(f"{name} must be in nm, from 100 to 3000, not {value:g}.")
        limits = {
            "refractive_index": (1, 2.5, ""), "specimen_index": (1, 2.5, ""),
            "pinhole": (0.01, 20, " Airy units"), "depth": (-2000, 2000, " µm"),
            "sheet": (0.1, 100, " µm"), "pinhole_spacing": (2, 50, " diameters"),
        }  # fmt: skip
        for name, (least, most, unit) in limits.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise ValueError(f"{name} must be from {least} to {most}{unit}, not {value:g}.")
        if not 0.01 <= self.numerical_aperture < self.refractive_index:
            raise ValueError(
                f"numerical_aperture must be from 0.01 to below the immersion's refractive index, "
                f"{self.refractive_index:g}, not {self.numerical_aperture:g}. Oil has 1.515."
            )

    @property
    def _imaging_wavelength(self) -> float:
        """In nm. A two-photon microscope forms its image with the laser alone."""
        return (self.excitation if self.kind == "two-photon" else None) or self.wavelength

    @property
    def airy_radius(self) -> float:
        """The distance in µm from the focus to the first dark ring."""
        return 0.61e-3 * self._imaging_wavelength / self.numerical_aperture

    @property
    def focal_depth(self) -> float:
        """The distance in µm from the focus to the first dark point on the axis."""
        index = self.refractive_index
        return (
            1e-3
            * self._imaging_wavelength
            / (index - math.sqrt(index**2 - self.numerical_aperture**2))
        )

    @property
    def nyquist(self) -> tuple[float, float]:
        """The largest steps in µm, along z and in the plane, that sample all that the optics pass.

        A lens passes up to 2 NA / λ cycles a µm across, and (n − √(n² − NA²)) / λ along its axis.
        Cutoffs of excitation and detection add (Sheppard, Optik 72, 1986); a step is ½ cycle.
        """
        laser, index = self.excitation or self.wavelength, self.refractive_index
        waves = 1e3 / self._imaging_wavelength + 1e3 / laser * (self.kind in _SCANNING)
        along = waves * (index - math.sqrt(index**2 - self.numerical_aperture**2))
        along += 1 / self.sheet if self.kind == "light-sheet" and self.sheet else 0
        return 0.5 / along, 0.25 / (waves * self.numerical_aperture)

    def psf(self, spacing: Sequence[float]) -> PSF:
        """Return the PSF for voxels of this size in µm: (z, y, x), or (y, x) for one in focus."""
        *depth, height, width = sizes = voxel_sizes(spacing)
        if not 1 / 40 <= min(height, width) / self.airy_radius <= 100:
            raise ValueError(
                f"Pixels of {min(height, width):g} µm do not suit optics that resolve "
                f"{self.airy_radius:.2g} µm. Check that the voxel size is in µm."
            )
        along, across = np.multiply(_EXTENT[self.kind], (self.focal_depth, self.airy_radius))
        indices = self.refractive_index, self.specimen_index or self.refractive_index
        focus = Focus(self.numerical_aperture, *indices, abs(self.depth))
        along = min(
            along + focus.smear,
            2.5 * self.sheet if self.kind == "light-sheet" and self.sheet else math.inf,
        )
        planes = min(math.ceil(along / depth[0]), _MAX_PLANES) if depth else 0
        z = np.arange(-planes, planes + 1) * math.copysign(depth[0] if depth else 0.0, self.depth)
        slope = min(math.tan(math.asin(self.numerical_aperture / self.refractive_index)), 1.5)
        hazy = self.kind in ("widefield", "spinning-disk", "light-sheet")
        across = max(across + focus.smear / 4, slope * abs(z[0]) * hazy)
        across = min(across, _MAX_PIXELS * min(height, width))
        hole = self.pinhole * self.airy_radius
        beyond = {"confocal": hole, "spinning-disk": hole * (self.pinhole_spacing + 2)}.get(
            self.kind, 0
        )
        radii = np.arange(0, across + 2 * max(height, width) + beyond, self.airy_radius / 24)
        light = self._light(focus, z, radii)
        light *= _taper(radii / max(across, height, width))
        light *= _taper(np.abs(np.arange(-planes, planes + 1)) / (planes + 1))[:, None]
        values = self._in_pixels(light, radii, across, (height, width))
        values = values if depth else values[0]
        origin = {"source": "optics", "optics": asdict(self), "spacing": sizes}
        return PSF(values / values.sum(), sizes, origin)

    def _light(self, focus: Focus, z: Kernel, radii: Kernel) -> Kernel:
        """Return the PSF by defocus and radius. It is brightest at a defocus of 0."""
        moved, hole = z + focus.best(self._imaging_wavelength), self.pinhole * self.airy_radius
        light = focus.intensity(self._imaging_wavelength, moved, radii)
        match self.kind:
            case "two-photon":
                return light**2
            case "light-sheet":
                assert self.sheet is not None
                return np.asarray(light * 0.5 ** (2 * z[:, None] / self.sheet) ** 2)
            case "widefield":
                return light
        laser = focus.intensity(self.excitation or self.wavelength, moved, radii)
        if self.kind == "confocal":
            return laser * through_hole(light, radii, hole)
        return light * through_disk(laser, radii, hole, 2 * hole * self.pinhole_spacing)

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


def _taper(shares: Kernel) -> Kernel:
    return np.asarray(np.sin(np.pi / 2 * np.clip((1 - shares) / _TAPER_FRACTION, 0, 1)) ** 2)
