"""Leica's LIF files."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from napari_foe.image import Image
from napari_foe.io.contents import Calibration
from napari_foe.io.damage import DamageError, decoding
from napari_foe.io.vendors.common import described, in_micrometres, vendor_format

#: Our axis letters for liffile's dimensions. Emission (λ) and excitation (Λ) scans are both E.
_ROLES = {"λ": "E", "Λ": "E", **{axis: axis for axis in "TZCYXSA"}}
_COLOURS = {
    "Red": "FF0000", "Green": "00FF00", "Blue": "0000FF", "Cyan": "00FFFF", "Magenta": "FF00FF",
    "Yellow": "FFFF00", "Gray": "FFFFFF",
}  # fmt: skip


def _images(path: Path) -> Iterator[Image | str]:
    """Yield the images of each series that can be read, and a note on each of the others."""
    import liffile

    with liffile.LifFile(path) as file:
        for folder in file.xml_element.iter("Children"):  # liffile may keep one series of a name
            seen = Counter[str]()
            for element in folder.iterfind("Element"):
                seen[name := element.attrib["Name"]] += 1
                element.set("Name", f"{name} ({seen[name]})" if seen[name] > 1 else name)
        for series in file.images:
            if not isinstance(series, liffile.LifImage):
                yield f'The series "{series.path}" is left out: it holds raw photon times.'
                continue
            try:
                with decoding("its pixels"):
                    yield from list(_tiles(series))
            except DamageError as error:
                yield f'The series "{series.path}" is left out: {error}'


def _tiles(series: Any) -> Iterator[Image]:
    """Yield the image of a `series`, or one for each of its tiles."""
    if series.ndim < 2 or not series.size:
        raise ValueError("they make no picture")
    # liffile converts BGR to RGB in place, which needs a copy-on-write memory map.
    data = series.asarray(out="memmap", mode="c" if "S" in series.dims else "r")
    dims, element = list(series.dims), series.xml_element
    channels = element.findall("Data/Image/ImageDescription/Channels/ChannelDescription")
    tiles = np.moveaxis(data, dims.index("M"), 0) if "M" in dims else data[None]
    positions, dims = _stage_positions(element), [d for d in dims if d != "M"]
    axes = ""
    for dim in dims:
        axes += role if (role := _ROLES.get(dim, "Q")) not in axes else "Q"
    calibration = {}
    for dim, axis in zip(dims, axes, strict=True):
        if len(at := series.coords.get(dim, ())) > 1 and axis in "XYZTE":
            factor, unit = {"T": (1, "second"), "E": (1e9, "nanometer")}.get(
                axis, (1e6, "micrometer")
            )
            if step := abs(float(at[-1] - at[0])) / (len(at) - 1) * factor:
                calibration[axis] = Calibration(step, unit, float(at[0]) * factor * (axis == "E"))
    bands = _bands(element, len(channels))
    names = [band.get("DyeName", "").removeprefix("Leica/") for band in bands]
    colours = [_COLOURS.get(each.get("LUTName", "")) for each in channels]
    optics = [_optics(element, band, series.coords) for band in bands]
    for number, tile in enumerate(tiles):
        moved = {
            axis: in_micrometres(calibration[axis].spacing, position)
            for axis, position in (positions[number] if number < len(positions) else {}).items()
            if axis in calibration
        }
        yield described(
            tile, axes, calibration | moved, names, colours, optics,
            f"{series.path} tile {number}" if len(tiles) > 1 else series.path,
        )  # fmt: skip


def _stage_positions(element: Element) -> list[dict[str, float]]:
    """Return each tile's position in µm along the image's axes, which may not be the stage's."""
    scan = next(element.iterfind("Data/Image/Attachment[Tile]"), Element("none"))
    stage = dict(zip("XYZ", "YXZ" if scan.get("SwapXY") == "1" else "XYZ", strict=True))
    factors = {axis: -1e6 if scan.get(f"Flip{axis}") == "1" else 1e6 for axis in "XYZ"}
    return [
        {axis: factors[axis] * float(tile.get(f"Pos{stage[axis]}", 0)) for axis in "XYZ"}
        for tile in scan.iterfind("Tile")
    ]


def _settings(element: Element) -> list[Element]:
    """Return the settings of each step of a sequential scan, or else those of the only scan."""
    steps = element.findall(
        "Data/Image/Attachment//LDM_Block_Sequential_List/*[@NumericalAperture]"
    )
    return steps or element.findall("Data/Image/Attachment/*[@NumericalAperture]")[:1]


def _bands(element: Element, count: int) -> list[dict[str, str]]:
    """Return each channel's spectral band, if the number of active detectors is `count`."""
    bands = []
    for settings in _settings(element):
        known = {
            each.get("Channel"): each.attrib for each in settings.iterfind(".//Spectro/MultiBand")
        }
        active = (each for each in settings.iter("Detector") if each.get("IsActive") == "1")
        bands += [known.get(each.get("Channel"), {}) for each in active]
    return bands if len(bands) == count else [{}] * count


def _optics(
    element: Element, band: dict[str, str], coords: dict[str, np.ndarray]
) -> dict[str, Any]:
    """Return a channel's optics, at the centre of its `band` or of its emission scan."""
    settings = next(iter(_settings(element)), Element("none"))
    kinds = {"ATLConfocalSettingDefinition": "confocal", "ATLCameraSettingDefinition": "widefield"}
    low, high = (float(band.get(f"{end}World", 0)) for end in ("Left", "Right"))
    # A step of an emission scan is recorded by the lower end of its band.
    wavelength = (1e9 * float(coords["λ"].mean()) if "λ" in coords else low) + (high - low) / 2
    # The pinhole is given in the Airy units of one wavelength.
    pinhole = float(settings.get("PinholeAiry", 0))
    pinhole *= float(settings.get("EmissionWavelengthForPinholeAiryCalculation", 580))
    return {
        "kind": kinds.get(settings.tag),
        "numerical_aperture": float(settings.get("NumericalAperture", 0)),
        "refractive_index": float(settings.get("RefractionIndex", 0)),
        "wavelength": round(wavelength),
        "excitation": round(1e9 * coords["Λ"].mean()) if "Λ" in coords else None,
        "pinhole": wavelength and round(pinhole / wavelength, 2),
    }


FORMAT = vendor_format("LIF", _images)
