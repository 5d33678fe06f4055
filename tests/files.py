"""What the tests of files and of the command share."""

import json
import os
import struct
from pathlib import Path
from xml.sax.saxutils import quoteattr

import ngff_zarr
import numpy as np
import ome_types
import PIL.Image
import pytest
import tifffile
import yaozarrs
import zarr

import napari_foe as foe
from napari_foe.cli.main import main
from napari_foe.io.formats import format_of

from common import step

CLEAN, NOISY = step((40, 48))
GREY = NOISY.astype("u1")
#: Three planes of two channels, whose noise differs tenfold.
STACK = (step((3, 2, 40, 48))[1] * [[[10]], [[100]]]).astype("u2")
PHOTO = step((3, 40, 48))[1].transpose(1, 2, 0).astype("u1", order="C")


def denoise(*arguments):
    """Run the command with the quick model, and return its exit status."""
    words = list(map(str, arguments))
    return main(["denoise", *words, *([] if "split-moves" in words else ["--model", "fast"])])


def expected(image, sigma=None, **options):
    return foe.denoise(image, sigma, model="fast", **options)


def images(path):
    return list(format_of(Path(path)).read(Path(path)).images.values())


def pixels(path):
    """Return the pixels of a file's only image, read without our own readers."""
    if str(path).endswith(".zarr"):
        return zarr.open_array(f"{path}/0", mode="r")[...]
    return tifffile.imread(path)


def listing(folder="."):
    """Return all names in a folder, hidden ones too."""
    return sorted(os.listdir(folder))  # noqa: PTH208


def valid_xml(xml):
    """Return the model of OME-XML that its schema accepts."""
    ome_types.validate_xml(xml.encode())
    return ome_types.from_xml(xml.encode())


def valid_store(path, kind="image"):
    """Return the attributes of an OME-Zarr that two validators accept."""
    yaozarrs.validate_zarr_store(str(Path(path).absolute()))
    attributes = zarr.open_group(path, mode="r").attrs.asdict()
    if kind:
        ngff_zarr.validate(attributes, version="0.5" if "ome" in attributes else "0.4", model=kind)
    return attributes.get("ome", attributes)


def ome_zarr(path, data, axes, scale=None, zarr_format=2, levels=1, chunks="auto", **attributes):
    """Write an OME-Zarr image by hand."""
    kinds = {"t": "time", "c": "channel"}
    listed = [{"name": axis, "type": kinds.get(axis, "space")} for axis in axes]
    units = {"space": {"unit": "micrometer"}, "time": {"unit": "second"}, "channel": {}}
    listed = [axis | units[axis["type"]] for axis in listed]
    group, datasets = zarr.open_group(path, mode="w", zarr_format=zarr_format), []
    names = {"dimension_names": list(axes)} if zarr_format == 3 else {}
    for level in range(levels):
        step = 2**level
        group.create_array(f"s{level}", data=data[..., ::step, ::step], chunks=chunks, **names)
        steps = np.multiply(scale or 1.0, [1] * (data.ndim - 2) + [step, step]).tolist()
        changes = [{"type": "scale", "scale": steps}]
        datasets.append({"path": f"s{level}", "coordinateTransformations": changes})
    pyramid = {"axes": listed, "datasets": datasets}
    if zarr_format == 2:
        group.attrs.update({"multiscales": [pyramid | {"version": "0.4"}], **attributes})
    else:
        group.attrs["ome"] = {"version": "0.5", "multiscales": [pyramid], **attributes}
    return group


def pillow_pages(path, planes, **options):
    first, *others = map(PIL.Image.fromarray, planes)
    first.save(path, save_all=True, append_images=others, **options)


def write_czi(name, planes, **metadata):
    """Write `planes`, by their scene, z and channel, and perhaps their time."""
    czi = pytest.importorskip("pylibCZIrw.czi", reason="pylibCZIrw has no wheel for this Python")
    with czi.create_czi(name) as file:
        for (scene, *place), plane in planes.items():
            file.write(plane, (100 * scene, 0), dict(zip("ZCT", place, strict=False)), scene=scene)
        file.write_metadata(scale_x=2e-7, scale_y=2e-7, scale_z=1e-6, **metadata)


def write_lif(name, *series):
    """Write a LIF of bytes by hand. A series is its name, its pixels (Z, Y, X), and what else it has."""
    elements, blocks = "", b""
    for number, (label, pixels, more) in enumerate(series):
        # The dimensions' numbers are 1 to 3 for x, y and z, and 10 for tiles.
        strides = zip(more.get("ids", (3, 2, 1)), pixels.shape, pixels.strides, strict=False)
        dimensions = "".join(
            f'<DimensionDescription DimID="{key}" NumberOfElements="{side}" Origin="0" '
            f'Length="{1e-6 * (side - 1)}" Unit="m" BitInc="0" BytesInc="{stride}"/>'
            for key, side, stride in strides
        )
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="{tag}" Resolution="{bits}" Min="0" Max="1" '
            f'NameOfMeasuredQuantity="" Unit="" LUTName="Gray" IsLUTInverted="0" BitInc="0" '
            f'BytesInc="{at}"/>'
            for at, (tag, bits) in enumerate(more.get("channels", [(0, 8)]))
        )
        body, key = more.get("body", pixels.tobytes()), f"MemBlock_{number}"
        elements += (
            f"<Element Name={quoteattr(label)}><Data><Image><ImageDescription><Channels>{channels}"
            f"</Channels><Dimensions>{dimensions}</Dimensions></ImageDescription>{more.get('xml', '')}"
            f'</Image></Data><Memory Size="{len(body)}" MemoryBlockID="{key}"/></Element>'
        )
        blocks += struct.pack("<IIBQBI", 112, 0, 42, len(body), 42, len(key))
        blocks += key.encode("utf-16-le") + body
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project">'
        f"<Children>{elements}</Children></Element></LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 112, 2 * len(xml) + 5, 42, len(xml))
    Path(name).write_bytes(header + xml.encode("utf-16-le") + blocks)


def provenance(path):
    if str(path).endswith(".zarr"):
        return zarr.open_group(path, mode="r").attrs["napari_foe"]
    with tifffile.TiffFile(path) as file:
        return json.loads(file.pages.first.tags[65010].value)
