"""Units of length and time, as the formats spell them."""

import unicodedata
from typing import NamedTuple


class Unit(NamedTuple):
    """A unit. Its key in `UNITS` is its name in OME-Zarr and in napari."""

    symbol: str  #: as in OME-XML
    size: float  #: in metres or seconds
    spellings: tuple[str, ...] = ()  #: what people type into ImageJ


LENGTHS = {
    "picometer": Unit("pm", 1e-12),
    "angstrom": Unit("Å", 1e-10, ("A", "ångström")),
    "nanometer": Unit("nm", 1e-9, ("nanometre",)),
    "micrometer": Unit("µm", 1e-6, ("um", "micron", "micrometre")),
    "millimeter": Unit("mm", 1e-3, ("millimetre",)),
    "centimeter": Unit("cm", 1e-2, ("centimetre",)),
    "inch": Unit("in", 0.0254, ("inches",)),
    "meter": Unit("m", 1.0, ("metre",)),
    "kilometer": Unit("km", 1e3, ("kilometre",)),
}
TIMES = {
    "picosecond": Unit("ps", 1e-12),
    "nanosecond": Unit("ns", 1e-9),
    "microsecond": Unit("µs", 1e-6, ("us", "usec")),
    "millisecond": Unit("ms", 1e-3, ("msec",)),
    "second": Unit("s", 1.0, ("sec",)),
    "minute": Unit("min", 60.0),
    "hour": Unit("h", 3600.0, ("hr",)),
    "day": Unit("d", 86400.0),
}
UNITS = LENGTHS | TIMES


def _normalised(text: str) -> str:
    """Normalise `text`: Unicode has two code points for µ, and two for Å."""
    return unicodedata.normalize("NFKC", text.strip())


_NAMES = {
    _normalised(spelling): name
    for name, unit in UNITS.items()
    for spelling in (name, unit.symbol, *unit.spellings)
}


def unit_named(spelling: object) -> str | None:
    """Return the name of a unit, or None for pixels and for what we do not know."""
    text = _normalised(str(spelling))
    word = text.lower() if len(text) > 2 else text  # "Mm" is not "mm"
    return _NAMES.get(word) or (_NAMES.get(word.removesuffix("s")) if len(word) > 3 else None)


def converted(value: float, unit: str | None, wanted: str | None) -> float | None:
    """Return `value` in the `wanted` unit, or None if the units are incompatible."""
    if unit == wanted:
        return value
    for kind in (LENGTHS, TIMES):
        if unit in kind and wanted in kind:
            return value * kind[unit].size / kind[wanted].size
    return None
