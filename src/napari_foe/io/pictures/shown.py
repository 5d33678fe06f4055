"""What PNG, PGM and JPEG share: EXIF metadata, orientation, and writing one picture."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from napari_foe._utils.memory import require_memory
from napari_foe.image import Image
from napari_foe.io.contents import Contents
from napari_foe.io.destination import Destination
from napari_foe.io.intensity import measured
from napari_foe.io.output import Output, fill

_ORIENTATION_TAG = 274


def without_empty_colours(pixels: NDArray[Any]) -> NDArray[Any]:
    """Return a grey image if the last axis is grey with opaque alpha, or three equal colours."""
    if pixels.shape[-1] == 2:
        opaque = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
        if (pixels[..., 1] != opaque).any():
            raise ValueError("it is grey with transparency. Save it without, or as RGBA.")
    elif pixels.shape[-1] != 3 or (pixels != pixels[..., :1]).any():
        return pixels
    return pixels[..., 0]


def photo_metadata(picture: PIL.Image.Image) -> dict[str, Any]:
    """Return ``Image.native`` for a Pillow image. Refuse one that would not fit in memory."""
    width, height = picture.size
    require_memory(
        4 * len(picture.getbands()) * width * height,
        f"A picture of {width:,} × {height:,} pixels",
        "If it is really that large, convert it to a TIFF or OME-Zarr.",
    )
    return {
        "orientation": picture.getexif().get(_ORIENTATION_TAG),
        "exif": picture.info.get("exif"),
        "icc": picture.info.get("icc_profile"),
        "dpi": tuple(map(float, dpi)) if min(dpi := picture.info.get("dpi", [0])) > 0 else None,
    }


def exif_of(image: Image) -> bytes | None:
    """Return the image's EXIF block, or a new one if it has only an orientation."""
    if "exif" in image.native or "orientation" not in image.native:
        return image.native.get("exif")
    exif = PIL.Image.Exif()
    exif[_ORIENTATION_TAG] = int(image.native["orientation"])
    return exif.tobytes()


def upright(image: Image) -> Image:
    """Apply a picture's EXIF orientation, for a format that cannot store it."""
    orientation = image.native.get("orientation", 1)
    if orientation not in range(2, 9) or image.axes not in ("YX", "YXS"):
        return image
    data, spacing = np.asarray(image.data), image.spacing
    if orientation > 4:
        data, spacing = data.swapaxes(0, 1), (spacing[1], spacing[0], *spacing[2:])
    flipped = [(), (1,), (0, 1), (0,)][(orientation - 1) % 4]
    stale = ("orientation", "exif", "levels")
    native = {key: value for key, value in image.native.items() if key not in stale}
    return replace(image, data=np.flip(data, flipped), spacing=spacing, native=native)


def one_picture(name: str, image: Image, dtype: str | None, colour: bool) -> tuple[Image, str]:
    """Return `image` and the dtype as a PNG or PGM stores them. Refuse what does not fit."""
    dtype = np.dtype(dtype or image.data.dtype).name
    if image.axes == "SYX":
        image = Image(
            np.moveaxis(np.asarray(image.data), 0, -1), "YXS", rgb=True, native=image.native
        )
    if dtype not in ("uint8", "uint16") or not (
        image.axes == "YX" or (colour and image.axes == "YXS")
    ):
        raise ValueError(
            f"{name} holds one 8-bit or 16-bit picture, not {dtype} with axes {image.axes}. "
            "Write a .tif instead."
        )
    image = measured(image, dtype)
    if "white" in image.native:
        image = replace(image, data=image.native["white"] - np.asarray(image.data, np.float32))
    return image, dtype


def writer(
    encode: Callable[[NDArray[Any], Output], bytes],
) -> Callable[[Destination, Contents, Mapping[str, Output]], Iterator[float]]:
    """Return the writer of a format that can `encode` the pixels of a whole result."""

    def write(
        destination: Destination, contents: Contents, outputs: Mapping[str, Output]
    ) -> Iterator[float]:
        [output] = outputs.values()
        pixels = np.empty(output.image.shape, output.dtype)
        for share, _ in fill(pixels, output, range(pixels.ndim)):
            yield share
        destination.partial.write_bytes(encode(pixels, output))

    return write
