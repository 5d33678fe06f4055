"""PGM files. Pillow would stretch their values to the full range of 8 or 16 bits."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.storage import Record
from napari_foe.io.contents import Contents, Format, image_of
from napari_foe.io.damage import DamageError, trailing_zeros_note
from napari_foe.io.output import Output
from napari_foe.io.pictures import shown
from napari_foe.pipeline.provenance import KEY

_SEPARATOR = rb"(?:\s|#[^\r\n]*+)++"
_HEADER = re.compile(rb"P([25])" + (_SEPARATOR + rb"(\d+)") * 3 + rb"\s")
_MARKER = f"# {KEY} ".encode()


def _read(path: Path) -> Contents:
    content = path.read_bytes()
    if not (header := _HEADER.match(content)) or not 0 < int(header[4]) < 65536:
        raise ValueError("it is not a PGM file.")
    width, height, maxval = map(int, header.groups()[1:])
    body, dtype = content[header.end() :], np.dtype(">u2" if maxval > 255 else "u1")
    if header[1] == b"2":
        values, rest = np.array(body.split()).astype(dtype), b""
    else:
        count = min(len(body) // dtype.itemsize, width * height)
        values, rest = np.frombuffer(body, dtype, count), body[count * dtype.itemsize :]
    if values.size != width * height or rest.strip():
        raise DamageError(f"it does not hold one picture of {width} × {height} pixels")
    comments = [
        text for text in re.findall(rb"#[^\r\n]*", header[0]) if not text.startswith(_MARKER)
    ]
    data = values.reshape(height, width).astype(dtype.name)
    image = image_of(data, "YX", native={"pgm": (maxval, comments)})
    return Contents.of([image], trailing_zeros_note(path, image))


def _encode(pixels: NDArray[Any], output: Output) -> bytes:
    maxval, comments = output.image.native.get("pgm", (0, []))
    if not maxval or (maxval > 255) != (pixels.itemsize == 2):
        maxval = np.iinfo(pixels.dtype).max
    size = f"{pixels.shape[1]} {pixels.shape[0]}\n{maxval}\n".encode()
    header = b"\n".join(
        [b"P5", _MARKER + json.dumps(output.final_record()).encode(), *comments, size]
    )
    return header + bytes(np.minimum(pixels, maxval).astype(f">u{pixels.itemsize}").data)


def _record_of(path: Path) -> Record | None:
    with path.open("rb") as file:
        _, line = file.readline(8), file.readline()
    record: Record | None = json.loads(line[len(_MARKER) :]) if line.startswith(_MARKER) else None
    return record


FORMAT = Format(
    "PGM",
    _read,
    _record_of,
    shown.writer(_encode),
    lambda image, dtype: shown.one_picture("PGM", shown.upright(image), dtype, colour=False),
)
