"""Leica's LIF files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from napari_foe.image import Image
from napari_foe.io.contents import Calibration
from napari_foe.io.vendors.common import described, in_micrometres, vendor_format

#: The roles of liffile's dimensions. Both kinds of wavelength make a spectrum. Others have no role.
_ROLES = {"λ": "E", "Λ": "E", **{axis: axis for axis in "TZCYXSA"}}
_COLOURS = {
    "Red": "FF0000", "Green": "00FF00", "Blue": "0000FF", "Cyan": "00FFFF", "Magenta": "FF00FF",
    "Yellow": "FFFF00", "Gray": "FFFFFF",
}  # fmt: skip


def _images(path: Path) -> list[Image]:
    import liffile

    with liffile.LifFile(path) as file:
        series = (each for each in file.images if isinstance(each, liffile.LifImage))
        return [tile for each in series if each.ndim > 1 for tile in _tiles(each)]


def _tiles(series: Any) -> Iterator[Image]:
    """Yield the image of a `series`, or one for each of its tiles."""
    data, dims, element = series.asarray(out="memmap"), list(series.dims), series.xml_element
    channels = element.findall("Data/Image/ImageDescription/Channels/ChannelDescription")
    tiles = np.moveaxis(data, dims.index("M"), 0) if "M" in dims else data[None]
    places, dims = element.findall("Data/Image/Attachment/Tile"), [d for d in dims if d != "M"]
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
    optics = [_optics(element, band) for band in bands]
    for number, tile in enumerate(tiles):
        stage = places[number].attrib if number < len(places) else {}
        moved = {
            axis: in_micrometres(calibration[axis].spacing, 1e6 * float(stage[f"Pos{axis}"]))
            for axis in "XYZ"
            if f"Pos{axis}" in stage and axis in calibration
        }
        yield described(
            tile, axes, calibration | moved, names, colours, optics,
            f"{series.path} tile {number}" if len(tiles) > 1 else series.path,
        )  # fmt: skip


def _settings(element: Element) -> list[Element]:
    """Return the microscope's settings: those of each step of a sequential scan, or the only ones."""
    steps = element.findall(
        "Data/Image/Attachment//LDM_Block_Sequential_List/*[@NumericalAperture]"
    )
    return steps or element.findall("Data/Image/Attachment/*[@NumericalAperture]")[:1]


def _bands(element: Element, count: int) -> list[dict[str, str]]:
    """Return the spectral band of each channel, if the active detectors are just so many."""
    bands = []
    for settings in _settings(element):
        known = {each.get("Channel"): each.attrib for each in settings.iter("MultiBand")}
        active = (each for each in settings.iter("Detector") if each.get("IsActive") == "1")
        bands += [known.get(each.get("Channel"), {}) for each in active]
    return bands if len(bands) == count else [{}] * count


def _optics(element: Element, band: dict[str, str]) -> dict[str, Any]:
    settings = next(iter(_settings(element)), Element("none"))
    kinds = {"ATLConfocalSettingDefinition": "confocal", "ATLCameraSettingDefinition": "widefield"}
    wavelength = (float(band.get("LeftWorld", 0)) + float(band.get("RightWorld", 0))) / 2
    # The pinhole is given in the Airy units of one wavelength.
    pinhole = float(settings.get("PinholeAiry", 0))
    pinhole *= float(settings.get("EmissionWavelengthForPinholeAiryCalculation", 580))
    return {
        "kind": kinds.get(settings.tag),
        "numerical_aperture": float(settings.get("NumericalAperture", 0)),
        "refractive_index": float(settings.get("RefractionIndex", 0)),
        "wavelength": round(wavelength),
        "pinhole": wavelength and round(pinhole / wavelength, 2),
    }


FORMAT = vendor_format("LIF", _images)
