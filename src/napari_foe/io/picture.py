"""An image from a file, with what must be kept about it."""

from dataclasses import dataclass, field
from typing import Any

#: Units by their OME-Zarr names, with their OME-TIFF symbols first and ImageJ's spellings after.
UNITS = {
    "angstrom": ("Å",),
    "nanometer": ("nm",),
    "micrometer": ("µm", "um", "micron", "microns", "\\u00B5m"),
    "millimeter": ("mm",),
    "centimeter": ("cm",),
    "meter": ("m",),
    "inch": ("in", "inch"),
    "microsecond": ("µs",),
    "millisecond": ("ms", "msec"),
    "second": ("s", "sec"),
    "minute": ("min",),
    "hour": ("h", "hr"),
}


def unit_named(symbol: str | None) -> str | None:
    """Return the OME-Zarr name of a unit, or None if it is not one that we know."""
    return next((name for name, symbols in UNITS.items() if symbol in (name, *symbols)), None)


def named_axes(axes: str) -> str:
    """Return `axes` with the unknown ones called Z, T and C, from the inside out, where free."""
    for index in reversed(range(len(axes))):
        if axes[index] not in "TCZYXS" and (free := [axis for axis in "ZTC" if axis not in axes]):
            axes = axes[:index] + free[0] + axes[index + 1 :]
    return axes


@dataclass(frozen=True)
class Picture:
    """Pixels, perhaps lazy, and their meaning."""

    data: Any
    #: A letter an axis, as in tifffile: T, C, Z, Y, X, S for colours, and others for the unknown.
    axes: str
    #: The step along an axis, and its unit, by the axis's letter.
    scale: dict[str, tuple[float, str | None]] = field(default_factory=dict)
    channel_names: tuple[str, ...] = ()
    rgb: bool = False
    #: What a file of the same format takes over as it is, by format.
    native: dict[str, Any] = field(default_factory=dict)
