"""PNG files. Pillow would cut 16-bit colour down to 8 bits, so it only reads their metadata."""

import json
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL.PngImagePlugin import PngImageFile

from napari_foe._utils.storage import Record
from napari_foe.image import Image
from napari_foe.io.contents import Contents, Format, image_of
from napari_foe.io.damage import decoding
from napari_foe.io.output import Output
from napari_foe.io.pictures import shown
from napari_foe.pipeline.provenance import KEY

_SIGNATURE_BYTES = 8
_KEYWORD = f"{KEY}\0".encode()
#: The colour-space chunks. Any chunk whose type ends in lower case is safe to copy too.
_COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP")


def _chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    start = _SIGNATURE_BYTES
    while start + 8 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, start)
        yield kind, content[start + 8 : start + 8 + length]
        start += length + 12


def _read(path: Path) -> Contents:
    content = path.read_bytes()
    with decoding("its PNG data", ValueError), PngImageFile(path) as picture:
        if picture.n_frames > 1:
            raise ValueError(f"it is an animation of {picture.n_frames} frames. Save it as a TIFF.")
        native, indexed = shown.photo_metadata(picture), picture.mode == "P"
        data = imagecodecs.png_decode(content)
    if data.ndim == 3 and (indexed or data.shape[2] == 2):
        data = shown.without_empty_colours(data)
    native["png"] = [
        (kind, body)
        for kind, body in _chunks(content)
        if (kind in _COLOUR_CHUNKS or kind[3:].islower()) and not body.startswith(_KEYWORD)
    ]
    return Contents.of([image_of(data, "YXS"[: data.ndim], rgb=data.ndim == 3, native=native)])


def _metadata_chunks(image: Image) -> list[tuple[bytes, bytes]]:
    if "png" in image.native:
        return list(image.native["png"])
    chunks = []
    if icc := image.native.get("icc"):
        chunks.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(icc)))
    if exif := shown.exif_of(image):
        chunks.append((b"eXIf", exif.removeprefix(b"Exif\0\0")))
    if (dpi := image.native.get("dpi")) and max(dpi) / 0.0254 < 2**31:
        chunks.append((b"pHYs", struct.pack(">IIB", *(round(dots / 0.0254) for dots in dpi), 1)))
    return chunks


def _encode(pixels: NDArray[Any], output: Output) -> bytes:
    plain = bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels)))
    (_, header), *rest = _chunks(plain)
    chunks = [
        *_metadata_chunks(output.image),
        (b"tEXt", _KEYWORD + json.dumps(output.final_record()).encode()),
    ]
    if "lut" in output.image.native and pixels.itemsize == 1:  # colour type 3: indexed
        header = header[:9] + b"\3" + header[10:]
        chunks.append((b"PLTE", output.image.native["lut"].T.tobytes()))
    return plain[:_SIGNATURE_BYTES] + b"".join(
        struct.pack(f">I4s{len(body)}sI", len(body), kind, body, zlib.crc32(kind + body))
        for kind, body in [(b"IHDR", header), *chunks, *rest]
    )


def _record_of(path: Path) -> Record | None:
    with PngImageFile(path) as picture:
        record: Record | None = json.loads(picture.info.get(KEY, "null"))
    return record


FORMAT = Format(
    "PNG",
    _read,
    _record_of,
    shown.writer(_encode),
    lambda image, dtype: shown.one_picture("PNG", image, dtype, colour=True),
)
