"""Zeiss's CZI files."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from napari_foe.image import Image
from napari_foe.io.contents import Calibration
from napari_foe.io.lazy import lazy_planes
from napari_foe.io.optics import INDICES, KINDS
from napari_foe.io.vendors.common import described, in_micrometres, missing_planes, vendor_format

#: Our axis letters for CZI dimensions. H is an Airyscan detector element, or a SIM phase.
_ROLES = {"T": "T", "H": "A", "Z": "Z", "C": "C"}
_PIXEL_TYPES = {"8": "u1", "24": "u1", "16": "u2", "48": "u2", "32Float": "f4", "96Float": "f4"}
_LOCK = threading.Lock()


@lru_cache(2)
def _opened(path: Path, _mtime: int) -> Any:
    from pylibCZIrw import czi

    return czi.CziReader(str(path))


def _plane(
    path: Path,
    area: dict[str, Any],
    first: dict[str, int],
    pixel_types: dict[int, str],
    index: tuple[int, ...],
) -> np.ndarray:
    coord = first | {axis: first[axis] + step for axis, step in zip(_ROLES, index, strict=True)}
    with _LOCK:
        return np.asarray(
            _opened(path, path.stat().st_mtime_ns).read(
                plane=coord, pixel_type=pixel_types[coord["C"]], **area
            )[..., ::-1]
        )


def _images(path: Path) -> Iterator[Image | str]:
    """Yield an image for each scene, view and illumination. A scene's tiles form one mosaic."""
    file, kinds, subblocks = _opened(path, path.stat().st_mtime_ns), {}, defaultdict(list)

    def add_subblock(_: int, block: Any) -> bool:
        coord, box = block.coordinate.to_dict(), block.logicalRect
        row = [*(coord.pop(axis, 0) for axis in _ROLES), box.x, box.y, box.x + box.w, box.y + box.h]
        subblocks[coord.pop("S", None), tuple(coord.items())].append(row)
        kinds[row[3]] = block.pixelType.name
        return True

    with _LOCK:
        file.enumerate_subblocks_subset(add_subblock, only_layer0=True)
    root, rgb = (
        ElementTree.fromstring(file.raw_metadata),
        any("Bgr" in kind for kind in kinds.values()),
    )
    dtype = np.result_type(
        *(_PIXEL_TYPES[k.removeprefix("Gray").removeprefix("Bgr")] for k in kinds.values())
    )
    indices = np.concatenate(list(subblocks.values()))[:, :4]
    starts, sides = indices.min(axis=0), (np.ptp(indices, axis=0) + 1).tolist()
    first, axes = dict(zip(_ROLES, starts.tolist(), strict=True)), "".join(_ROLES.values())
    for axis, side in zip((*_ROLES, "S"), (*sides, len({s for s, _ in subblocks})), strict=True):
        if side < (declared := _number(root, f"Metadata/Information/Image/Size{axis}")):
            yield f"It holds only {side} of the {declared:g} steps along {axis} that it declares."
    channels = root.findall("Metadata/Information/Image/Dimensions/Channels/Channel")
    channels = channels if len(channels) == sides[-1] else channels[first["C"] :][: sides[-1]]
    for scene, fixed in sorted(subblocks):
        rows, tiles = np.array(subblocks[scene, fixed]), np.zeros(sides, int)
        np.add.at(tiles, tuple((rows[:, :4] - starts).T), 1)
        corner = rows[:, 4:6].min(axis=0)
        box = (*corner.tolist(), *(rows[:, 6:].max(axis=0) - corner).tolist())
        read = partial(_plane, path, {"scene": scene, "roi": box}, first | dict(fixed), kinds)
        own = root.find(
            f"Metadata/Information/Image/Dimensions/S/Scenes/Scene[@Index='{scene or 0}']"
        )
        name = f"Scene {scene or 0}" if len(subblocks) > 1 else "It"
        yield from missing_planes(name, tiles == tiles.max(), axes)
        yield described(
            lazy_planes(read, sides, (box[3], box[2], 1 + 2 * rgb), dtype, tiles > 0, rgb),
            axes + "YXS",
            _calibration(root, own, box, first),
            [each.get("Name", "") for each in channels],
            [each.findtext("Color", "")[-6:].upper() for each in channels],
            [_optics(root, each) for each in channels],
            None if own is None else own.get("Name"),
        )


def _number(element: Element, path: str) -> float:
    return float(element.findtext(path) or 0)


def _calibration(
    root: Element, scene: Element | None, box: tuple[int, ...], first: dict[str, int]
) -> dict[str, Calibration]:
    """Return the spacing, and the stage position of the corner of a scene's `box` (x, y, w, h)."""
    steps = {
        a: 1e6 * _number(root, f"Metadata/Scaling/Items/Distance[@Id='{a}']/Value") for a in "XYZ"
    }
    origin = {"X": box[0] * steps["X"], "Y": box[1] * steps["Y"], "Z": first["Z"] * steps["Z"]}
    if scene is not None:
        listed = next((each.attrib for each in scene.iterfind("Positions/Position")), {})
        centre = listed or dict(
            zip("XY", filter(None, scene.findtext("CenterPosition", "").split(",")), strict=False)
        )
        halves = {"X": box[2] / 2, "Y": box[3] / 2, "Z": -first["Z"]}
        origin |= {a: float(centre[a]) - halves[a] * steps[a] for a in "XYZ" if a in centre}
    found = {axis: in_micrometres(steps[axis], origin[axis]) for axis in "XYZ"}
    if step := _number(
        root, "Metadata/Information/Image/Dimensions/T/Positions/Interval/Increment"
    ):
        found["T"] = Calibration(step, "second", first["T"] * step)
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
