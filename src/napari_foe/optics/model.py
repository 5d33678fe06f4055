"""A point spread function, with its voxel size and where it came from."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_foe._utils.checks import frozen, positive, real_array
from napari_foe.optics import kernels
from napari_foe.optics.background import without_background
from napari_foe.optics.kernels import Kernel

#: Voxel sizes whose relative difference is below this are the same.
_SIZE_TOLERANCE = 0.005
_MAX_RATIO = 30


@dataclass(frozen=True, eq=False, repr=False, init=False)
class PSF:
    """The image of a point of light. `deconvolve` takes a plain array just as well.

    Parameters
    ----------
    values
        An array of (rows, columns) or (planes, rows, columns), of any size and sum. Its centre is
        at ``shape // 2``, unless its light lies far from there. It may have a background level
        and noise. Another PSF is copied.
    spacing
        The size of its voxels along each axis, in µm, if that is known.
    origin
        Where it came from, as plain data. It is kept in the provenance of a result.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_foe as foe
    >>> y, x = np.ogrid[-32:32, -32:32]
    >>> psf = foe.PSF(100 + 900 * np.exp(-(y**2 + x**2) / 32), spacing=(0.05, 0.05))
    >>> psf.kernel.shape, psf.resampled((0.1, 0.1)).kernel.shape
    ((29, 29), (15, 15))
    """

    values: Kernel
    spacing: tuple[float, ...] | None
    origin: dict[str, Any]

    def __init__(
        self,
        values: "ArrayLike | PSF",
        spacing: Sequence[float] | None = None,
        origin: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(values, PSF):
            spacing = values.spacing if spacing is None else spacing
            origin, values = origin or values.origin, values.values
        array = real_array("psf", values).astype(np.float64, order="C")
        if array.ndim not in (2, 3):
            raise ValueError(
                f"psf must have two axes or three, but has shape {array.shape}. For several "
                "channels, give a list with a PSF for each."
            )
        if not np.isfinite(array).all():
            raise ValueError("psf must be finite, but holds NaN or infinity.")
        if not array.max() > 0:
            raise ValueError("psf holds no light: none of its values is above 0.")
        sizes = None if spacing is None else voxel_sizes(spacing, array.ndim)
        if array.ndim == 3 and len(array) == 1:
            array, sizes = array[0], sizes and sizes[1:]
        origin = dict(origin or {"source": "array"})
        vars(self).update(values=frozen(array), spacing=sizes, origin=origin)

    @cached_property
    def kernel(self) -> Kernel:
        """What the image is taken to be blurred with.

        That is the values less their background, centred, trimmed to odd sides and summing to 1.
        """
        light = without_background(kernels.unwrapped(self.values / self.values.max()))
        return frozen(kernels.trimmed(kernels.centred(light)))

    def resampled(self, spacing: Sequence[float]) -> "PSF":
        """Return the PSF for voxels of this size, in µm. Its own `spacing` must be known."""
        if self.spacing is None:
            raise ValueError("This PSF's own voxel size is not known. Give it as PSF(spacing=).")
        wanted = voxel_sizes(spacing, self.values.ndim)
        ratios = np.divide(wanted, self.spacing)
        if np.abs(ratios - 1).max() < _SIZE_TOLERANCE:
            return self
        if max(ratios.max(), 1 / ratios.min()) > _MAX_RATIO:
            raise ValueError(
                f"The PSF has voxels of {_sizes(self.spacing)} µm and the image of {_sizes(wanted)} "
                "µm, which is too different to resample. Check the units of both."
            )
        origin = {"source": "resampled", "of": self.origin, "from": self.spacing, "to": wanted}
        return PSF(kernels.resampled(self.kernel, ratios.tolist()), wanted, origin)

    def record(self) -> dict[str, Any]:
        """Return the description, the origin and a hash of the values, for a provenance."""
        numbers = str(self.values.shape).encode() + self.values.astype("<f8").tobytes()
        return {
            "description": str(self),
            "sha256": hashlib.sha256(numbers).hexdigest(),
            "shape": list(self.values.shape),
            "spacing": self.spacing and list(self.spacing),
            "origin": _plain(self.origin),
        }

    def __str__(self) -> str:
        size = f" of {_sizes(self.spacing)} µm" if self.spacing else ""
        unit = "voxels" if self.values.ndim == 3 else "pixels"
        return f"{_sizes(self.values.shape)} {unit}{size}, {_described(self.origin)}"

    def __repr__(self) -> str:
        return f"<PSF: {self}>"


def voxel_sizes(spacing: Sequence[float], count: int | None = None) -> tuple[float, ...]:
    """Return a checked `spacing` for this `count` of axes, which by default is two or three."""
    if np.ndim(spacing) != 1 or len(spacing) not in ((count,) if count else (2, 3)):
        raise ValueError(
            f"spacing must be {count or '2 or 3'} sizes in µm, in the order (z,) y, x, not {spacing}."
        )
    return tuple(positive("spacing", size) for size in spacing)


def _sizes(numbers: Sequence[float]) -> str:
    return " × ".join(f"{number:.4g}" for number in numbers)


def _described(origin: Mapping[str, Any]) -> str:
    match origin.get("source"):
        case "optics":
            optics = origin["optics"]
            words = {
                "pinhole": ", pinhole {:g} AU" * (optics["kind"] in ("confocal", "spinning-disk")),
                "excitation": ", excited at {:g} nm" * (optics["kind"] == "two-photon"),
                "sheet": ", sheet {:g} µm" * (optics["kind"] == "light-sheet"),
                "specimen_index": ", specimen's index {:g}",
                "depth": ", {:g} µm deep",
            }
            more = "".join(
                text.format(optics[key]) for key, text in words.items() if optics.get(key)
            )
            return (
                f"computed for {optics['kind']}, NA {optics['numerical_aperture']:g}, "
                f"{optics['wavelength']:g} nm, index {optics['refractive_index']:g}{more}"
            )
        case "beads":
            return f"averaged over {origin['count']} bead(s), {_described(origin['of'])}"
        case "resampled":
            return f"{_described(origin['of'])}, resampled from {_sizes(origin['from'])} µm"
    channel = f" (channel {origin['channel']})" if "channel" in origin else ""
    return f"from {origin.get('path') or origin.get('name') or 'an array'}{channel}"


def _plain(value: object) -> object:
    """Return `value` as JSON would give it back."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
