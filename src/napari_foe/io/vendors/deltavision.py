"""DeltaVision files."""

from pathlib import Path

import numpy as np

from napari_foe.image import Image
from napari_foe.io.contents import Calibration
from napari_foe.io.optics import objective_named
from napari_foe.io.vendors.common import described, in_micrometres, vendor_format


def _images(path: Path) -> list[Image]:
    import mrc

    with mrc.DVFile(path) as file:
        header, sizes, lens, shape = file.hdr, file.sizes, file.lens, file.data.shape
        offset, dtype, times = file.data.offset, file.dtype, []
        if file.ext_hdr and sizes["T"] > 1:
            times = [file.ext_hdr.frame(n).timeStampSeconds for n in range(header.n_sections)]
    waves = [getattr(header, f"wave{n + 1}") for n in range(min(header.nc, 5))]
    steps = header.dx, header.dy, header.dz
    calibration = dict(zip("XYZ", map(in_micrometres, steps), strict=True))
    if times:
        firsts = np.reshape(times, shape[:-2]).swapaxes(0, list(sizes).index("T"))[:, 0, 0]
        if step := float(firsts[-1] - firsts[0]) / (len(firsts) - 1):
            calibration["T"] = Calibration(step, "second")
    optics = [{"kind": "widefield", "wavelength": wave, **objective_named(lens)} for wave in waves]
    # The library's own map ends with its file.
    data, names = (
        np.memmap(path, dtype, "r", offset, shape),
        [f"{wave} nm" * bool(wave) for wave in waves],
    )
    return [described(data, "".join(sizes), calibration, names, (), optics)]


FORMAT = vendor_format("DeltaVision", _images)
