"""Nikon's ND2 files."""

import re
import threading
import weakref
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_foe.image import Image
from napari_foe.io.contents import Calibration
from napari_foe.io.lazy import lazy_planes
from napari_foe.io.optics import in_airy_units
from napari_foe.io.vendors.common import (
    described,
    hexadecimal,
    in_micrometres,
    missing_planes,
    vendor_format,
)

#: Microscope kinds by modality flag, in order of precedence.
_KINDS = {
    "multiphoton": "two-photon",
    "spinningDiskConfocal": "spinning-disk",
    "laserScanConfocal": "confocal",
    "sweptFieldConfocalPinhole": "confocal",
    "fluorescence": "widefield",
}
#: Spinning disks that the description may name while the flags say only "fluorescence".
_SPINNING_DISKS = r"\b(?:CSU|X-?Light|Crest|Dragonfly)"
_LOCK = threading.Lock()


class _OpenFile:
    """An ND2 file that is closed when this object is garbage-collected."""

    def __init__(self, path: Path, _mtime: int) -> None:
        import nd2

        self.file: Any = nd2.ND2File(path)
        weakref.finalize(self, self.file.close)


_opened = lru_cache(2)(_OpenFile)


def _frame(path: Path, numbers: np.ndarray, index: tuple[int, ...]) -> np.ndarray:
    with _LOCK:
        opened = _opened(path, path.stat().st_mtime_ns)
        frame = np.array(opened.file.read_frame(int(numbers[index])))
        return frame[..., ::-1] if "S" in opened.file.sizes else frame  # colours are stored as BGR


def _stored_frames(path: Path) -> list[int]:
    """Return the frame indices in the chunk map, whose offset is in the file's last 8 bytes."""
    with path.open("rb") as file:
        file.seek(-8, 2)
        file.seek(int.from_bytes(file.read(8), "little"))
        return list(map(int, re.findall(rb"ImageDataSeq\|(\d+)!", file.read())))


def _images(path: Path) -> Iterator[Image | str]:
    """Yield an image for each stage position. A frame holds all channels."""
    opened = _opened(path, path.stat().st_mtime_ns)
    file = opened.file
    loops = {axis: side for axis, side in file.sizes.items() if axis not in "CYXS"}
    frame = {axis: side for axis, side in file.sizes.items() if axis in "CYXS"}
    numbers = np.arange(np.prod([1, *loops.values()])).reshape(tuple(loops.values()))
    positions = np.moveaxis(numbers, list(loops).index("P"), 0) if "P" in loops else numbers[None]
    stack = "".join(axis if axis in "TZ" else "Q" for axis in loops if axis != "P")
    stored = range(file.attributes.sequenceCount) if file.is_legacy else _stored_frames(path)
    channels = [] if file.is_legacy else file.metadata.channels
    texts = re.split(r"Plane #\d+:", description := file.text_info.get("description", ""))[1:]
    texts = texts if len(texts) == len(channels) else [description] * len(channels)
    for number, own in enumerate(map(np.asarray, positions)):
        held = np.asarray(np.isin(own, stored))
        yield from missing_planes(f"Position {number}" if "P" in loops else "It", held, stack)
        if held.any():
            read, plane = partial(_frame, path, own), list(frame.values())
            yield described(
                lazy_planes(read, own.shape, plane, file.dtype, held, "S" in frame),
                stack + "".join(frame),
                _calibration(file, own, held, stack) if channels else {},
                [each.channel.name for each in channels],
                [hexadecimal(*each.channel.color[:3]) for each in channels],
                list(map(_optics, channels, texts)),
                file.frame_metadata(int(own.flat[0])).channels[0].position.name
                if channels
                else None,
            )


def _calibration(
    file: Any, numbers: np.ndarray, held: np.ndarray, stack: str
) -> dict[str, Calibration]:
    """Return the calibration of the position whose frames have these `numbers`."""
    first = file.frame_metadata(int(numbers.flat[0])).channels[0]
    sizes = zip(first.volume.axesCalibration, first.volume.axesCalibrated, strict=True)
    found = {
        axis: in_micrometres(step * known, origin)
        for axis, (step, known), origin in zip(
            "XYZ", sizes, first.position.stagePositionUm, strict=True
        )
    }
    if "T" in stack:
        frames, present = (np.moveaxis(each, stack.index("T"), -1) for each in (numbers, held))
        steps = int(np.flatnonzero(present[(0,) * (present.ndim - 1)]).max(initial=0))
        last = file.frame_metadata(int(frames.flat[steps])).channels[0]
        if (span := last.time.relativeTimeMs - first.time.relativeTimeMs) > 0:
            found["T"] = Calibration(span / 1000 / steps, "second")
    return found


def _optics(channel: Any, text: str) -> dict[str, Any]:
    """Return a channel's optics. The device settings in `text` override the filters' metadata."""
    microscope, excitation = channel.microscope, channel.channel.excitationLambdaNm
    kind = next((_KINDS[each] for each in _KINDS if each in microscope.modalityFlags), None)
    if kind == "widefield" and re.search(_SPINNING_DISKS, text):
        modes = set(re.findall(rf"{_SPINNING_DISKS}.*Observation Mode: *(Confocal|Wide)", text))
        kind = {("Confocal",): "spinning-disk", ("Wide",): "widefield"}.get(tuple(modes))
    pinhole, magnification = microscope.pinholeDiameterUm, microscope.objectiveMagnification or 0
    if kind == "spinning-disk":
        disks = set(re.findall(r"Disk Position: *(\d+) ?[µμu]m", text))
        pinhole = float(disks.pop()) if len(disks) == 1 else pinhole
        changer = re.search(r"SoRa Magnification:[^(]*\(([\d.]+)x\)", text)
        magnification *= (microscope.zoomMagnification or 1) * (float(changer[1]) if changer else 1)
    if lasers := set(re.findall(r"ExW: *([\d.]+); Power: *[\d.]+; On", text)):
        excitation = float(lasers.pop()) if len(lasers) == 1 else None
    aperture, wavelength = microscope.objectiveNumericalAperture, channel.channel.emissionLambdaNm
    return {
        "kind": kind,
        "numerical_aperture": aperture,
        "refractive_index": microscope.immersionRefractiveIndex,
        "wavelength": wavelength,
        "excitation": excitation,
        "pinhole": in_airy_units(pinhole, magnification, aperture, wavelength),
    }


FORMAT = vendor_format("ND2", _images)
