"""Zeiss's CZI files."""

import threading
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from napari_foe.image import Image
from napari_foe.io.contents import Calibration
from napari_foe.io.lazy import lazy_planes
from napari_foe.io.optics import INDICES, KINDS
from napari_foe.io.vendors.common import described, in_micrometres, vendor_format

#: Zeiss's dimensions with their roles. H is the element of an Airyscan detector, or a pattern's phase.
_ROLES = {"T": "T", "H": "A", "Z": "Z", "C": "C"}
_TYPES = {"8": "u1", "24": "u1", "16": "u2", "48": "u2", "32Float": "f4", "96Float": "f4"}
_LOCK = threading.Lock()


@lru_cache(2)
def _opened(path: Path, _modified: int) -> Any:
    from pylibCZIrw import czi

    return czi.CziReader(str(path))


def _plane(
    path: Path,
    area: dict[str, Any],
    fixed: dict[str, int],
    starts: dict[str, int],
    index: tuple[int, ...],
) -> np.ndarray:
    place = fixed | {
        axis: first + step for (axis, first), step in zip(starts.items(), index, strict=True)
    }
    with _LOCK:
        return np.asarray(
            _opened(path, path.stat().st_mtime_ns).read(plane=place, **area)[..., ::-1]
        )


def _images(path: Path) -> list[Image]:
    """Return an image for each scene, view and illumination. A scene's tiles lie where they belong."""
    file = _opened(path, path.stat().st_mtime_ns)
    root, box = ElementTree.fromstring(file.raw_metadata), file.total_bounding_box_no_pyramid
    spans = {axis: range(*box[axis]) for axis in _ROLES if axis in box}
    others = {axis: range(*ends) for axis, ends in box.items() if axis not in (*_ROLES, "X", "Y")}
    kinds = set(file.pixel_types.values())
    rgb = any(kind.startswith("Bgr") for kind in kinds)
    dtype = np.result_type(
        *(_TYPES[kind.removeprefix("Gray").removeprefix("Bgr")] for kind in kinds)
    )
    channels = root.findall("Metadata/Information/Image/Dimensions/Channels/Channel")
    scenes = file.scenes_bounding_rectangle_no_pyramid or {
        None: file.total_bounding_rectangle_no_pyramid
    }
    images = []
    for (scene, rectangle), *fixed in product(sorted(scenes.items()), *others.values()):
        area, starts = (
            {"scene": scene, "roi": tuple(rectangle)},
            {a: s.start for a, s in spans.items()},
        )
        read = partial(_plane, path, area, dict(zip(others, fixed, strict=True)), starts)
        own = root.find(
            f"Metadata/Information/Image/Dimensions/S/Scenes/Scene[@Index='{scene or 0}']"
        )
        images.append(
            described(
                lazy_planes(
                    read,
                    list(map(len, spans.values())),
                    (rectangle.h, rectangle.w, 1 + 2 * rgb),
                    dtype,
                ),
                "".join(_ROLES[axis] for axis in spans) + "YXS",
                _calibration(root, own, rectangle),
                [each.get("Name", "") for each in channels],
                [each.findtext("Color", "")[-6:].upper() for each in channels],
                [_optics(root, each) for each in channels],
                None if own is None else own.get("Name"),
            )
        )
    return images


def _number(element: Element, path: str) -> float:
    return float(element.findtext(path) or 0)


def _calibration(root: Element, scene: Element | None, rectangle: Any) -> dict[str, Calibration]:
    """Return the steps, and the stage's position at the corner of a `scene`."""
    steps = {
        a: 1e6 * _number(root, f"Metadata/Scaling/Items/Distance[@Id='{a}']/Value") for a in "XYZ"
    }
    origin = {"X": rectangle.x * steps["X"], "Y": rectangle.y * steps["Y"], "Z": 0.0}
    if scene is not None:
        listed = next((each.attrib for each in scene.iterfind("Positions/Position")), {})
        centre = listed or dict(
            zip("XY", filter(None, scene.findtext("CenterPosition", "").split(",")), strict=False)
        )
        halves = {"X": rectangle.w / 2, "Y": rectangle.h / 2, "Z": 0}
        origin |= {a: float(centre[a]) - halves[a] * steps[a] for a in "XYZ" if a in centre}
    found = {axis: in_micrometres(steps[axis], origin[axis]) for axis in "XYZ"}
    if step := _number(
        root, "Metadata/Information/Image/Dimensions/T/Positions/Interval/Increment"
    ):
        found["T"] = Calibration(step, "second")
    return found


def _optics(root: Element, channel: Element) -> dict[str, Any]:
    settings = "Metadata/Information/Image/ObjectiveSettings"
    used = next(
        (f"[@Id='{each.get('Id')}']" for each in root.iterfind(f"{settings}/ObjectiveRef")), ""
    )
    objective = f"Metadata/Information/Instrument/Objectives/Objective{used}"
    return {
        "kind": KINDS.get(channel.findtext("AcquisitionMode", "")),
        "numerical_aperture": _number(root, f"{objective}/LensNA"),
        "refractive_index": _number(root, f"{settings}/RefractiveIndex")
        or INDICES.get(root.findtext(f"{objective}/Immersion", "")),
        "wavelength": _number(channel, "EmissionWavelength"),
        "excitation": _number(channel, "ExcitationWavelength"),
        "pinhole": round(_number(channel, "PinholeSizeAiry"), 2),
    }


FORMAT = vendor_format("CZI", _images)
