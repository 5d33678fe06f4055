"""Parsing the image metadata in an OME-XML document."""

from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from napari_foe.io.contents import Calibration
from napari_foe.io.units import converted, unit_named

#: For each axis: its step's Pixels attribute, its position's Plane attribute, the default unit.
AXES = {
    "X": ("PhysicalSizeX", "PositionX", "µm"),
    "Y": ("PhysicalSizeY", "PositionY", "µm"),
    "Z": ("PhysicalSizeZ", "PositionZ", "µm"),
    "T": ("TimeIncrement", "DeltaT", "s"),
}


@dataclass(frozen=True)
class Described:
    """The metadata of one Image element."""

    xml: str
    index: int
    name: str | None
    calibration: dict[str, Calibration]
    names: list[str]
    colours: tuple[str, ...] | None

    def native(self, axes: str | None) -> dict[str, Any]:
        """Return the keys for ``Image.native``. `axes` are the image's, as a TIFF stores them."""
        own = {"xml": self.xml, "index": self.index, "axes": axes}
        return {"ome": own, "name": self.name, "colours": self.colours}


def described(xml: str | None, storage: str = "TiffData") -> list[Described]:
    """Return the images whose Pixels element has a child named `storage`."""
    found = []
    for index, image in enumerate(ElementTree.fromstring(xml or "").iterfind("{*}Image")):
        pixels = image.find("{*}Pixels")
        if pixels is not None and pixels.find(f"{{*}}{storage}") is not None:
            channels = pixels.findall("{*}Channel")
            names = [channel.get("Name", "") for channel in channels]
            codes = [int(each.attrib["Color"]) for each in channels if "Color" in each.attrib]
            colours = tuple(f"{code >> 8 & 0xFFFFFF:06X}" for code in codes)
            found.append(
                Described(
                    xml or "",
                    index,
                    image.get("Name"),
                    _calibration(pixels),
                    names if any(names) else [],
                    colours if colours and len(colours) == len(channels) else None,
                )
            )
    return found


def _calibration(pixels: ElementTree.Element) -> dict[str, Calibration]:
    planes = pixels.iterfind("{*}Plane")
    first = next((p.attrib for p in planes if not any(int(p.get(f"The{a}", 0)) for a in "ZTC")), {})
    found = {}
    for axis, (step_key, position_key, default) in AXES.items():
        step = float(pixels.get(step_key, 0))
        unit = unit_named(pixels.get(f"{step_key}Unit", default)) if step > 0 else None
        # A stage position with no unit is in OME's "reference frame", whose scale is unknown.
        position_unit = unit_named(first.get(f"{position_key}Unit", "s" if axis == "T" else None))
        origin = converted(float(first.get(position_key, 0)), position_unit, unit) or 0.0
        found[axis] = Calibration(step if step > 0 else 1.0, unit, origin)
    return found
