"""Reading the optical parameters from an image's metadata."""

import re
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from napari_foe.image import Image
from napari_foe.io.units import converted, unit_named

#: The usual refractive index of each of OME's immersions.
INDICES = {"Oil": 1.515, "Water": 1.333, "WaterDipping": 1.333, "Air": 1.0, "Glycerol": 1.47}
_IMMERSION_NAMES = {
    "oil": "Oil",
    "w": "Water",
    "water": "Water",
    "glyc": "Glycerol",
    "sil": "",
    "silicone": "",
}
KINDS = {
    "WideField": "widefield",
    "LaserScanningConfocalMicroscopy": "confocal",
    "SpinningDiskConfocal": "spinning-disk",
    "MultiPhotonMicroscopy": "two-photon",
    "SPIM": "light-sheet",
    "SweptFieldConfocal": "confocal",
}
#: A pinhole diameter up to this many µm is taken as back-projected: no physical one is so small.
_MAX_BACK_PROJECTED = 8.0
#: The key in a layer's metadata for the result of `optics_in`.
OPTICS_KEY = "napari_foe_optics"


def optics_in(image: Image) -> list[dict[str, Any]]:
    """Return, for each channel, those fields of `Optics` that the metadata gives."""
    if len(known := image.native.get("optics", ())) == image.channels:
        return [dict(each) for each in known]
    if "ome" not in image.native:
        return [{} for _ in range(image.channels)]
    root = ElementTree.fromstring(image.native["ome"]["xml"])
    own = root.findall("{*}Image")[image.native["ome"]["index"]]
    channels = own.findall("{*}Pixels/{*}Channel")
    if len(channels) != image.channels:
        channels = [Element("Channel")] * image.channels
    found = (_channel(channel, *_objective(root, own)) for channel in channels)
    return [{name: value for name, value in each.items() if value} for each in found]


def objective_named(name: str) -> dict[str, float | None]:
    """Return the NA and the immersion's index from an objective's `name`, such as "63x/1.4 Oil"."""
    found = re.search(r"[\dxX] ?/ ?(\d\.\d+)", name)
    aperture, words = float(found[1]) if found else None, re.findall(r"[a-z]+", name.lower())
    medium = next((_IMMERSION_NAMES[word] for word in words if word in _IMMERSION_NAMES), None)
    if medium is None and aperture:  # only oil gives the highest apertures, and air the lowest
        medium = "Oil" if aperture >= 1.35 else "Air" if aperture < 1 and "imm" not in words else ""
    return {"numerical_aperture": aperture, "refractive_index": INDICES.get(medium or "")}


def in_airy_units(
    diameter: float | None, magnification: float, aperture: float | None, wavelength: float | None
) -> float | None:
    """Convert a pinhole's `diameter` in µm to Airy units, given the total `magnification`."""
    if not (diameter and magnification and aperture and wavelength):
        return None
    units = diameter / magnification * aperture / (1.22e-3 * wavelength)
    return round(units, 2) if 0.1 < units < 20 else None


def _objective(root: Element, image: Element) -> tuple[float, float | None, float]:
    """Return the NA, the immersion's index and the magnification."""
    settings = next((each.attrib for each in image.iterfind("{*}ObjectiveSettings")), {})
    objectives = [each.attrib for each in root.iterfind("{*}Instrument/{*}Objective")]
    if settings or objectives[1:]:
        objectives = [each for each in objectives if each.get("ID") == settings.get("ID")]
    objective = next(iter(objectives), {})
    index = float(settings.get("RefractiveIndex", 0)) or INDICES.get(objective.get("Immersion", ""))
    return float(objective.get("LensNA", 0)), index, float(objective.get("NominalMagnification", 0))


def _channel(
    channel: Element, aperture: float, index: float | None, magnification: float
) -> dict[str, Any]:
    def length(key: str, unit: str) -> float:
        own = unit_named(channel.get(f"{key}Unit", unit))
        return converted(float(channel.get(key, 0)), own, unit_named(unit)) or 0.0

    kind, pinhole = KINDS.get(channel.get("AcquisitionMode", "")), length("PinholeSize", "µm")
    wavelength = length("EmissionWavelength", "nm")
    if pinhole <= _MAX_BACK_PROJECTED:  # already back-projected into the specimen
        magnification = 1
    elif kind != "spinning-disk":  # a scan head magnifies too, by a factor that OME does not record
        magnification = 0
    return {
        "kind": kind,
        "numerical_aperture": aperture,
        "refractive_index": index,
        "wavelength": wavelength,
        "excitation": length("ExcitationWavelength", "nm"),
        "pinhole": in_airy_units(pinhole, magnification, aperture, wavelength),
    }
