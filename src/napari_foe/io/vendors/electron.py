"""MRC files, of electron microscopy and tomography."""

from pathlib import Path

import numpy as np

from napari_foe.image import Image
from napari_foe.io.contents import Calibration
from napari_foe.io.vendors.common import described, vendor_format


def _images(path: Path) -> list[Image]:
    import mrcfile

    with mrcfile.mmap(path) as file:
        header, sizes = file.header.copy(), file.voxel_size
        data = np.memmap(path, file.data.dtype, "r", file.data.offset, file.data.shape)
    stored = [int(header[name]) for name in ("maps", "mapr", "mapc")]
    axes = "".join("XYZ"[n - 1] for n in stored) if sorted(stored) == [1, 2, 3] else "ZYX"
    calibration = {
        axis: Calibration(step, "angstrom", float(header.origin[axis.lower()]))
        for axis in "XYZ"
        if (step := float(sizes[axis.lower()])) > 0
    }
    return [described(data, f"Q{axes}"[-data.ndim :], calibration)]


FORMAT = vendor_format("MRC", _images)
