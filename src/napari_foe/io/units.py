"""Units and axes as files name them."""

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


def calibration(axes: str, scale: dict[str, tuple[float, str | None]]) -> dict[str, Any]:
    """Return the `spacing` and `units` of an `Image`, from a step and a unit by axis letter."""
    spacing, units = zip(*(scale.get(axis, (1.0, None)) for axis in axes), strict=True)
    return {"spacing": spacing, "units": units}
