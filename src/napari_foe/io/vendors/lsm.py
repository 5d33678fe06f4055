"""Zeiss's LSM files, which are TIFFs with their metadata in the CZ_LSMINFO tag."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_foe.image import Image
from napari_foe.io.contents import Calibration
from napari_foe.io.optics import objective_named
from napari_foe.io.tiff.damage import check_complete
from napari_foe.io.tiff.reading import pixels_of
from napari_foe.io.vendors.common import described, hexadecimal, in_micrometres, vendor_format


def _images(path: Path) -> list[Image]:
    """Return an image for each stage position and tile."""
    with tifffile.TiffFile(path) as file:
        check_complete(file)
        series, info = file.series[0], file.lsm_metadata or {}
        data, axes = pixels_of(series), series.axes.replace("S", "C")
    position_axes = [at for at, axis in enumerate(axes) if axis in "PM"]
    data = np.moveaxis(data, position_axes, range(len(position_axes))) if position_axes else data
    stages = [info.get(key, np.zeros((1, 3))) for key in ("Positions", "TilePositions")]
    channels, images = info.get("ChannelColors", {}), []
    for index in np.ndindex(data.shape[: len(position_axes)]):
        numbers = dict(zip((axes[at] for at in position_axes), index, strict=True))
        stage = np.sum(
            [at[numbers.get(axis, 0) % len(at)] for axis, at in zip("PM", stages, strict=True)],
            axis=0,
        )
        calibration = {
            axis: in_micrometres(round(1e6 * info[f"VoxelSize{axis}"], 9), 1e6 * float(position))
            for axis, position in zip("XYZ", stage, strict=True)
        }
        if step := info.get("TimeIntervall"):
            calibration["T"] = Calibration(step, "second")
        images.append(
            described(
                data[index] if index else data, axes.replace("P", "").replace("M", ""), calibration,
                channels.get("ColorNames", ()),
                [hexadecimal(*each[:3]) for each in channels.get("Colors", ())],
                _optics(info.get("ScanInformation", {})),
            )
        )  # fmt: skip
    return images


def _optics(scan: dict[str, Any]) -> list[dict[str, Any]]:
    """Return each detector's optics. The emission is assumed near the blue end of its band."""
    found = []
    for track in scan.get("Tracks", ()):
        lasers = [each.get("Wavelength") for each in track.get("IlluminationChannels", ())]
        for detector in track.get("DetectionChannels", ()) if track.get("Acquire", 1) else ():
            low, high = (detector.get(f"SpiWavelength{end}", 0) for end in ("Start", "Stop"))
            fields = {
                "kind": "confocal" if detector.get("PinholeDiameter") else None,
                "wavelength": round(min(low + 40, (low + high) / 2)),
                "excitation": max(
                    (round(each) for each in lasers if each and each < high), default=None
                ),
            }
            found.append(fields | objective_named(scan.get("Objective", "")))
    return found


FORMAT = vendor_format("LSM", _images)
