"""DeltaVision files."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from napari_foe.image import Image
from napari_foe.io.contents import Calibration
from napari_foe.io.optics import INDICES
from napari_foe.io.vendors.common import described, in_micrometres, vendor_format

#: The axis order, outermost first, by the header's ``img_seq``. P is the panels.
_AXIS_ORDERS = (
    "PCTZ", "PTZC", "PTCZ", "TCPZ", "TPCZ", "TPZC", "ZTPC", "ZTCP", "ZCTP", "TCZP", "TZCP", "TZPC",
    "ZPTC", "ZPCT", "ZCPT",
)  # fmt: skip
#: The ``img_type`` whose header has a panel count at byte 880.
_PANELLED_TYPE = 100


def _images(path: Path) -> Iterator[Image]:
    """Yield an image for each stage position. Older files count those among their time points."""
    import mrc
    from mrc.lenses import D as LENSES

    with mrc.DVFile(path) as file:
        header, offset, dtype = file.hdr, file.data.offset, file.dtype
    order = "<" if np.fromfile(path, "<i2", 1, offset=96)[0] == header.dvid else ">"
    panels = int(np.fromfile(path, f"{order}i4", 1, offset=880)[0])
    panels = panels if header.img_type == _PANELLED_TYPE and 0 < panels <= header.nz else 1
    sizes = {"P": panels, "T": header.nt, "C": header.nc, "Z": header.nz // panels}
    stored = _AXIS_ORDERS[header.img_seq if 0 <= header.img_seq < len(_AXIS_ORDERS) else 0]
    shape, first = [sizes[axis] for axis in stored], [stored.index("P"), stored.index("T")]
    if math.prod(shape) != header.n_sections:
        raise ValueError(f"its {header.n_sections} planes do not make the axes {sizes}")
    data = np.memmap(path, dtype, "r", offset, (*shape, header.height, header.width))
    # A section's extended header has integers, then floats: photosensor, time, stage x and y.
    records, length = np.zeros((*shape, 3)), header.n_ints + header.n_floats
    if header.n_floats >= 4 and header.ext_hdr_len >= 4 * length * header.n_sections:
        floats = np.fromfile(path, f"{order}f4", length * header.n_sections, offset=1024)
        records = floats.reshape(*shape, length)[..., header.n_ints + 1 : header.n_ints + 4]
    lens = LENSES.get(header.lens_num, {})
    objective = {
        "kind": "widefield",
        "numerical_aperture": lens.get("lensNA"),
        "refractive_index": INDICES.get(lens.get("immersion", "")),
    }
    wavelengths = [getattr(header, f"wave{n + 1}") for n in range(min(header.nc, 5))]
    optics = [objective | {"wavelength": wave} for wave in wavelengths]
    names = [f"{wave} nm" * bool(wave) for wave in wavelengths]
    axes = stored.replace("P", "") + "YX"
    for panel, record in zip(
        *(np.moveaxis(a, first, (0, 1)) for a in (data, records)), strict=True
    ):
        for visits in _visits(record[:, 0, 0, 1:], max(header.width * header.dx / 4, 1)):
            times, xs, ys = record[visits, 0, 0].astype(float).T.tolist()
            steps, origin = (header.dx, header.dy, header.dz), (xs[0], ys[0], 0)
            calibration = dict(zip("XYZ", map(in_micrometres, steps, origin), strict=True))
            if span := times[-1] - times[0]:
                calibration["T"] = Calibration(span / (len(times) - 1), "second")
            own = np.moveaxis(panel[visits], 0, axes.index("T"))
            yield described(own, axes, calibration, names, (), optics)


def _visits(stage_xy: np.ndarray, drift: float) -> Iterator[slice | list[int]]:
    """Yield each stage position's time points. The stage may move by `drift` between visits."""
    positions: list[list[int]] = []
    for time, xy in enumerate(stage_xy):
        near = (each for each in positions if math.dist(stage_xy[each[-1]], xy) <= drift)
        if (visits := next(near, None)) is None:
            positions.append(visits := [])
        visits.append(time)
    for visits in positions:
        steps = set(np.diff(visits).tolist()) or {1}
        # Unlike a list of indices, a slice keeps the data memory-mapped.
        yield slice(visits[0], visits[-1] + 1, steps.pop()) if len(steps) == 1 else visits


FORMAT = vendor_format("DeltaVision", _images)
