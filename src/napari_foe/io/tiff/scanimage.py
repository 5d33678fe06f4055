"""What ScanImage's TIFF files say of their pages."""

import re
from typing import Any

from tifffile import TiffFile

from napari_foe.io.contents import Calibration


def layout(file: TiffFile, pages: int) -> tuple[dict[str, int], dict[str, Calibration]] | None:
    """Return the axes that so many `pages` make, and their calibration; None for other files."""
    first = file.pages.first
    if not first.is_scanimage:
        return None
    fields = dict(re.findall(r"([\w.]+) ?= ?([^\r\n]*)", f"{first.description}\n{first.software}"))

    def numbers(*names: str) -> list[float]:
        texts = (text for key, text in fields.items() if key.endswith(names))
        return [float(each) for each in re.findall(r"-?\d+\.?\d*(?:e-?\d+)?", next(texts, ""))]

    def number(*names: str) -> Any:
        return next(iter(numbers(*names)), 0)

    channels = int(number("acq.numberOfChannelsSave")) or len(numbers("hChannels.channelSave")) or 1
    slices = int(number("acq.numberOfZSlices", "hStackManager.actualNumSlices")) or 1
    if "false" in fields.get("SI.hStackManager.enable", ""):
        slices = 1
    if pages % channels:
        raise ValueError(f"it is incomplete: its {pages} pages do not make {channels} channels.")
    planes, calibration = pages // channels, dict[str, Calibration]()
    if step := number("acq.zStepSize", "hStackManager.actualStackZStepSize"):
        calibration["Z"] = Calibration(abs(step), "micrometer")
    if slices > 1:  # with more frames than slices, only the pages' own times would tell their order
        return {"Z" if planes == slices else "Q": planes, "C": channels}, calibration
    if not (rate := number("acq.frameRate", "hRoiManager.scanFrameRate")):
        return {"Q": planes, "C": channels}, {}
    averaged = number("acq.numAvgFramesSave", "hScan2D.logAverageFactor") or 1
    return {"T": planes, "C": channels}, {"T": Calibration(averaged / rate, "second")}
