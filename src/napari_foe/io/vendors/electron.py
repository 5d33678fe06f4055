"""MRC files from electron microscopy and tomography: MRC2014, with IMOD's extensions."""

import math
from pathlib import Path

import numpy as np

from napari_foe.image import Image
from napari_foe.io.contents import Calibration
from napari_foe.io.vendors.common import described, vendor_format

#: IMOD's stamp at byte 152, and bits of the flags that follow it.
_IMOD_STAMP, _SIGNED_BYTES, _STANDARD_ORIGIN, _FOUR_BITS = 1146047817, 1, 4, 16


def _images(path: Path) -> list[Image]:
    from mrcfile import dtypes, utils

    # The machine stamp may be absent or wrong. In the wrong byte order, the sizes are huge.
    order = min("<>", key=lambda o: math.prod(np.fromfile(path, f"{o}u4", 3).tolist()))
    header = np.fromfile(path, dtypes.HEADER_DTYPE.newbyteorder(order), 1).view(np.recarray)[0]
    stamp, flags = np.fromfile(path, f"{order}i4", 2, offset=152)
    dtype, imod = utils.dtype_from_mode(header.mode).newbyteorder(order), stamp == _IMOD_STAMP
    if imod and flags & _FOUR_BITS:
        raise ValueError("it packs two pixels into a byte")
    if header.mode == 0 and (
        not flags & _SIGNED_BYTES if imod else 0 <= header.dmin <= header.dmax
    ):
        dtype = np.dtype("u1")
    data = np.memmap(
        path, dtype, "r", 1024 + int(header.nsymbt), utils.data_shape_from_header(header)
    )
    stored = [int(header[name]) for name in ("maps", "mapr", "mapc")]
    axes = "".join("XYZ"[n - 1] for n in stored) if sorted(stored) == [1, 2, 3] else "ZYX"
    starts = dict(zip(axes, (header.nzstart, header.nystart, header.nxstart), strict=True))
    has_origin = header.map[:3] == b"MAP" and any(
        header.origin.tolist()
    )  # older headers have no origin
    sign, calibration = -1 if imod and not flags & _STANDARD_ORIGIN else 1, {}
    for axis, key in zip("XYZ", "xyz", strict=True):
        if (
            header[f"m{key}"] > 0
            and (step := float(header.cella[key]) / int(header[f"m{key}"])) > 0
        ):
            origin = sign * float(header.origin[key]) if has_origin else int(starts[axis]) * step
            calibration[axis] = Calibration(step, "angstrom", origin)
    # Space group 0 is a stack of separate images, and those from 401 are stacks of volumes.
    axes = "PYX" if header.ispg == 0 else f"P{axes}"
    return [described(data, axes[-data.ndim :], calibration)]


FORMAT = vendor_format("MRC", _images)
