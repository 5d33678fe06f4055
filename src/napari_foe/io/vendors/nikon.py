"""Nikon's ND2 files."""

import threading
import weakref
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_foe.image import Image
from napari_foe.io.contents import Calibration
from napari_foe.io.lazy import lazy_planes
from napari_foe.io.optics import in_airy_units
from napari_foe.io.vendors.common import described, hexadecimal, in_micrometres, vendor_format

#: The first of a channel's modality flags that is here decides.
_KINDS = {
    "multiphoton": "two-photon",
    "spinningDiskConfocal": "spinning-disk",
    "laserScanConfocal": "confocal",
    "sweptFieldConfocalPinhole": "confocal",
    "fluorescence": "widefield",
}
_LOCK = threading.Lock()


class _Open:
    """A file that is closed when this is dropped."""

    def __init__(self, path: Path, _modified: int) -> None:
        import nd2

        self.file: Any = nd2.ND2File(path)
        weakref.finalize(self, self.file.close)


_opened = lru_cache(2)(_Open)


def _frame(path: Path, numbers: np.ndarray, index: tuple[int, ...]) -> np.ndarray:
    with _LOCK:
        held = _opened(path, path.stat().st_mtime_ns)
        return np.array(held.file.read_frame(int(numbers[index])))


def _images(path: Path) -> list[Image]:
    """Return an image for each stage position. A frame holds all channels."""
    held = _opened(path, path.stat().st_mtime_ns)
    file = held.file
    loops = {axis: side for axis, side in file.sizes.items() if axis not in "CYXS"}
    frame = {axis: side for axis, side in file.sizes.items() if axis in "CYXS"}
    numbers = np.arange(np.prod([1, *loops.values()])).reshape(tuple(loops.values()))
    positions = np.moveaxis(numbers, list(loops).index("P"), 0) if "P" in loops else numbers[None]
    stack = "".join(axis if axis in "TZ" else "Q" for axis in loops if axis != "P")
    _frame(path, numbers.ravel(), (-1,))  # which a cut file lacks
    channels = [] if file.is_legacy else file.metadata.channels
    return [
        described(
            lazy_planes(partial(_frame, path, own), own.shape, list(frame.values()), file.dtype),
            stack + "".join(frame),
            _calibration(file, own, stack) if channels else {},
            [each.channel.name for each in channels],
            [hexadecimal(*each.channel.color[:3]) for each in channels],
            list(map(_optics, channels)),
            file.frame_metadata(int(own.flat[0])).channels[0].position.name if channels else None,
        )
        for own in map(np.asarray, positions)
    ]


def _calibration(file: Any, numbers: np.ndarray, stack: str) -> dict[str, Calibration]:
    """Return the calibration of the position whose frames have these `numbers`."""
    first = file.frame_metadata(int(numbers.flat[0])).channels[0]
    steps = zip(first.volume.axesCalibration, first.volume.axesCalibrated, strict=True)
    found = {
        axis: in_micrometres(step * known, place)
        for axis, (step, known), place in zip(
            "XYZ", steps, first.position.stagePositionUm, strict=True
        )
    }
    if "T" in stack:
        times = np.moveaxis(numbers, stack.index("T"), 0)
        last = file.frame_metadata(int(np.ravel(times[-1])[0])).channels[0]
        if (span := last.time.relativeTimeMs - first.time.relativeTimeMs) > 0:
            found["T"] = Calibration(span / 1000 / (len(times) - 1), "second")
    return found


def _optics(channel: Any) -> dict[str, Any]:
    microscope = channel.microscope
    return in_airy_units(
        {
            "kind": next(
                (_KINDS[each] for each in _KINDS if each in microscope.modalityFlags), None
            ),
            "numerical_aperture": microscope.objectiveNumericalAperture,
            "refractive_index": microscope.immersionRefractiveIndex,
            "wavelength": channel.channel.emissionLambdaNm,
            "excitation": channel.channel.excitationLambdaNm,
            "pinhole_size": microscope.pinholeDiameterUm,
            "magnification": microscope.objectiveMagnification,
        }
    )


FORMAT = vendor_format("ND2", _images)
