"""ScanImage's TIFF metadata. Versions 3, 4, 5 and 2020 differ in their keys."""

import re
from typing import Any

import numpy as np
from tifffile import TiffPage

from napari_foe.io.contents import Calibration
from napari_foe.io.damage import DamageError


def is_scanimage(first: TiffPage) -> bool:
    """Return whether ScanImage wrote the file with this `first` page."""
    return first.is_scanimage or "scanimage.SI" in first.description


def arranged(first: TiffPage, pages: Any) -> tuple[Any, str, dict[str, Calibration]]:
    """Return `pages` as a hyperstack without flyback frames, with its axes and calibration."""
    text = f"{first.description}\n{first.software}".replace("true", "1").replace("false", "0")
    fields = dict(re.findall(r"([\w.]+) ?= ?([^\r\n]*)", text))

    def numbers(*names: str) -> list[float]:
        texts = (text for name in names for key, text in fields.items() if key.endswith(name))
        return [float(each) for each in re.findall(r"-?\d+\.?\d*(?:e-?\d+)?", next(texts, ""))]

    def number(*names: str, default: int = 0) -> Any:
        return next(iter(numbers(*names)), default)

    listed = numbers("hChannels.channelSave", ".channelsSave")
    channels = int(number("acq.numberOfChannelsSave")) or len(listed) or 1
    if len(pages) % channels:
        raise DamageError(f"its {len(pages)} pages do not make {channels} channels")
    averaged = number(".numAvgFramesSave", ".logAverageFactor", ".acqNumAveragedFrames") or 1
    rate = number("acq.frameRate", ".scanFrameRate") / averaged
    slices = int(number(".numberOfZSlices", ".actualNumSlices", ".numSlices", ".stackNumSlices"))
    repeats = int(number("acq.numberOfFrames", ".framesPerSlice", ".acqNumFrames") // averaged) or 1
    period = int(number(".numFramesPerVolumeWithFlyback"))
    fast = "fast" in fields.get("SI.hStackManager.stackMode", "")
    if not period and number("hFastZ.enable", ".fastZEnable"):
        discards = number(".fastZDiscardFlybackFrames") * number(".fastZNumDiscardFrames")
        period, repeats, fast = int(number(".numFramesPerVolume") or slices + discards), 1, True
    planes, calibration = len(pages) // channels, dict[str, Calibration]()
    step = number("acq.zStepSize", ".actualStackZStepSize", ".stackZStepSize")
    if step and np.allclose(np.diff(np.unique(numbers("hStackManager.zs"))), abs(step), 0.01):
        calibration["Z"] = Calibration(abs(step), "micrometer")
    if slices < 2 or not number("hStackManager.enable", default=1):
        slices = repeats = period = 1
        fast = True
    if planes % (period := max(period, slices * repeats)):  # it may begin or end within a volume
        return pages.reshape(planes, channels, *pages.shape[1:]), "QCYX", {}
    volumes = pages.reshape(-1, period, channels, *pages.shape[1:])[:, : slices * repeats]
    data = volumes.reshape(-1, slices, repeats, *volumes.shape[2:])
    # Time is the volumes if there are several, and else the frames of each slice.
    axes = "TZQCYX" if planes > period and (rate or slices > 1) else "QZTCYX"
    if rate and (fast or planes == period):
        calibration["T"] = Calibration((1 if planes == period else period) / rate, "second")
    return data, axes, calibration
