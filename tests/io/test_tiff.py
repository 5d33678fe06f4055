"""TIFF files: their axes, their damage, their sets, and their metadata."""

import json
import os
import re
import struct
import uuid
from pathlib import Path

import numpy as np
import ome_types
import PIL.Image
import pytest
import tifffile
from ome_types import model

from napari_foe.batch.inputs import images_in

from common import noisy, step
from files import (
    CLEAN,
    GREY,
    NOISY,
    PHOTO,
    STACK,
    denoise,
    expected,
    images,
    listing,
    pillow_pages,
    pixels,
    provenance,
    valid_store,
    valid_xml,
)

PAGES = step((20, 40, 48))[1].astype("u2")


def test_pages_of_different_noise_are_channels_as_in_the_library():
    pages = np.stack([noisy(CLEAN, 2), noisy(CLEAN, 40, 1)]).astype("f4")
    pillow_pages("in.tif", pages)
    assert (
        denoise("in.tif", "guessed.tif") == denoise("in.tif", "told.tif", "--channel-axis", 0) == 0
    )
    for name in ("guessed.tif", "told.tif"):
        assert (pixels(name) == expected(pages, channel_axis=0)).all()


def test_five_real_channels_are_found(data):
    path = data / "defects" / "five_channels.tif"
    assert denoise(path, "out.tif") == 0
    assert (pixels("out.tif") == expected(tifffile.imread(path), channel_axis=0)).all()


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {}])
def test_a_channel_flag_overrides_a_files_own_axes(options):
    tifffile.imwrite("in.tif", STACK[0], metadata={"axes": "ZYX"}, **options)
    for name in ("out.tif", "out.zarr"):
        assert denoise("in.tif", name, "--channel-axis", 0) == 0
        assert images(name)[0].axes == "CYX"
        assert (pixels(name) == expected(STACK[0], channel_axis=0)).all()
    if options.get("ome"):
        assert valid_xml(tifffile.tiffcomment("out.tif")).images[0].pixels.size_c == 2


@pytest.mark.parametrize("flag", [(), ("--channel-axis", 0)])
@pytest.mark.parametrize("count", [3, 4])
def test_planes_that_tifffile_stored_as_colour_are_channels(flag, count):
    tifffile.imwrite("in.tif", PAGES[:count], photometric="rgb", planarconfig="separate")
    assert denoise("in.tif", "out.tif", *flag) == 0
    assert (pixels("out.tif") == expected(PAGES[:count], channel_axis=0)).all()


@pytest.mark.parametrize("count", [4, 5])
def test_channels_may_come_last(count):
    image = np.moveaxis(PAGES[:count], 0, -1)
    tifffile.imwrite("in.tif", image)
    assert denoise("in.tif", "out.tif", "--channel-axis", -1) == 0
    assert (pixels("out.tif") == expected(image, channel_axis=-1)).all()
    if count == 4:  # tifffile has called the fourth alpha
        assert denoise("in.tif", "unflagged.tif") == 0
        assert (pixels("unflagged.tif") == pixels("out.tif")).all()


def test_a_plain_tiff_keeps_the_order_of_its_axes():
    movie = PAGES[:5].transpose(1, 2, 0)
    tifffile.imwrite("movie.tif", movie, photometric="minisblack", metadata={"axes": "YXT"})
    assert denoise("movie.tif", "out") == 0
    assert (pixels("out/movie.tif") == expected(movie, axes=(0, 1))).all()
    options = {"photometric": "rgb", "planarconfig": "separate", "metadata": {"axes": "SYX"}}
    tifffile.imwrite("planar.tif", PHOTO.transpose(2, 0, 1), **options)
    right = expected(PHOTO, rgb=True, dtype="u1")
    for name, order in {"a.tif": (2, 0, 1), "a.ome.tif": (0, 1, 2), "a.png": (0, 1, 2)}.items():
        assert denoise("planar.tif", name) == 0
        [image] = images(name)
        assert image.rgb
        assert (image.data == right.transpose(order)).all()


def test_complex_numbers_are_refused(capsys):
    tifffile.imwrite("in.tif", NOISY + 1j)
    assert denoise("in.tif", "out.tif") == 1
    assert "real numbers" in capsys.readouterr().err


def test_a_description_left_from_another_shape_does_not_lose_planes(capsys):
    tifffile.imwrite("in.tif", PAGES, metadata=None, description='{"shape": [48, 40, 20]}')
    assert denoise("in.tif", "out.tif") == 1
    assert "damaged or incomplete" in capsys.readouterr().err


def test_a_lifetime_axis_keeps_its_role():
    tifffile.imwrite("in.ome.tif", PAGES[:5], metadata={"axes": "HYX"})
    assert denoise("in.ome.tif", "out.zarr") == denoise("in.ome.tif", "out.ome.tif") == 0
    assert valid_store("out.zarr")["multiscales"][0]["axes"][0] == {"name": "h", "type": "lifetime"}
    assert denoise("out.zarr", "back.ome.tif") == 0
    for name in ("out.ome.tif", "back.ome.tif"):
        valid_xml(tifffile.tiffcomment(name))
        with tifffile.TiffFile(name) as file:
            assert file.series[0].axes == "HYX"


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"tile": (16, 16)}])
def test_a_small_file_that_claims_to_be_large_is_refused(options, capsys):
    tifffile.imwrite("in.tif", PAGES[0], metadata=None, **options)
    with tifffile.TiffFile("in.tif", mode="r+") as file:
        for name in ("ImageWidth", "ImageLength"):
            file.pages.first.tags[name].overwrite(6000)
    assert denoise("in.tif", "out.tif") == 1
    assert "damaged or incomplete" in capsys.readouterr().err


@pytest.mark.parametrize("declared", [10, 30])
def test_a_header_that_disagrees_with_the_pages_is_refused(declared, capsys):
    tifffile.imwrite("in.tif", PAGES, ome=True, metadata={"axes": "ZYX"})
    xml = tifffile.tiffcomment("in.tif").replace('"20"', f'"{declared}"')
    tifffile.tiffcomment("in.tif", xml)
    assert denoise("in.tif", "out.tif") == 1
    assert f"{declared} planes" in capsys.readouterr().err


def ome_set(folder, companion=False):
    """Write three planes as three files, and return their paths."""
    Path(folder).mkdir()
    names, keys = [f"z{z}.ome.tif" for z in range(3)], [uuid.uuid4().urn for _ in range(4)]
    blocks = [
        model.TiffData(first_z=z, ifd=0, plane_count=1, uuid={"file_name": name, "value": keys[z]})
        for z, name in enumerate(names)
    ]
    sizes = {"size_x": 48, "size_y": 40, "size_z": 3, "size_c": 1, "size_t": 1}
    stored = model.Pixels(dimension_order="XYZCT", type="uint16", tiff_data_blocks=blocks, **sizes)
    whole = {"images": [model.Image(name="the set", pixels=stored)]}
    if companion:
        Path(folder, "set.companion.ome").write_text(model.OME(**whole, uuid=keys[3]).to_xml())
        whole = {"binary_only": {"metadata_file": "set.companion.ome", "uuid": keys[3]}}
    for z, name in enumerate(names):
        xml = model.OME(**whole, uuid=keys[z]).to_xml().strip()
        tifffile.imwrite(Path(folder, name), PAGES[z], description=xml, metadata=None)
    return [Path(folder, name) for name in names]


@pytest.mark.parametrize("companion", [False, True])
def test_a_set_of_files_is_one_image(companion, capsys):
    paths = ome_set("set", companion)
    assert denoise("set", "out") == denoise(paths[2], "out") == 0
    assert listing("out") == ["z0.ome.tif"]
    assert "1 done, 0 kept, 0 skipped" in capsys.readouterr().err
    assert (pixels("out/z0.ome.tif") == expected(PAGES[:3])).all()
    assert valid_xml(tifffile.tiffcomment("out/z0.ome.tif")).images[0].name == "the set"
    assert [name for name, _ in images_in("set")] == ["z0.ome.tif"]


@pytest.mark.parametrize("companion", [False, True])
def test_a_set_with_a_file_missing_or_cut_is_refused(companion, capsys):
    paths = ome_set("set", companion)
    os.truncate(paths[1], 3000)
    assert denoise(paths[0], "out.tif") == 1
    assert "only 2 of its 3 planes" in capsys.readouterr().err
    paths[1].unlink()
    assert denoise("set", "out") == 1
    assert re.search("1 failed.*cannot be found: z1.ome.tif", capsys.readouterr().err, re.DOTALL)


def micro_manager(folder, data):
    """Write (position, time, Y, X) as Micro-Manager does: a file for each position, with an index."""
    Path(folder).mkdir()
    positions, frames, height, width = data.shape
    summary = {"MicroManagerVersion": "2.0", "Prefix": "run", "PixelSize_um": 0.25}
    summary = json.dumps(summary | {"Positions": positions, "Frames": frames, "Slices": 1}).encode()
    summary += b" " * (len(summary) % 2)
    for position, movie in enumerate(data):
        body, index = b"", []
        for frame, plane in enumerate(movie):
            at = 40 + len(summary) + len(body)
            end = at + 162 + plane.nbytes
            index += [0, 0, frame, position, at]
            tags = {256: width, 257: height, 258: 16, 259: 1, 262: 1, 273: at + 162, 274: 1}
            tags |= {277: 1, 278: height, 279: plane.nbytes, 284: 1, 296: 1}
            entries = b"".join(struct.pack("<HHII", code, 4, 1, v) for code, v in tags.items())
            entries += struct.pack("<HHII", 51123, 2, 8, end)
            following = struct.pack("<I", end + 8 if frame + 1 < frames else 0)
            body += b"\x0d\0" + entries + following + plane.tobytes() + b'{"a": 1}'
        first = 40 + len(summary)
        header = (42, first, 54773648, first + len(body), 0, 0, 0, 0, 2355492, len(summary))
        index = struct.pack(f"<{2 + len(index)}I", 3453623, frames, *index)
        content = b"II" + struct.pack("<H9I", *header) + summary + body + index
        Path(folder, f"run_MMStack_Pos{position}.tif").write_bytes(content)


def test_micro_managers_positions_are_separate_images(capsys):
    data = STACK.swapaxes(0, 1)
    micro_manager("run", data)
    assert denoise("run", "out") == denoise("run", "out.zarr") == 0
    [name] = listing("out")
    assert valid_store("out.zarr", None) == {"bioformats2raw.layout": 3}
    assert len(valid_xml(Path("out.zarr/OME/METADATA.ome.xml").read_text()).images) == 2
    for path in (f"out/{name}", "out.zarr"):
        for image, movie in zip(images(path), data, strict=True):
            assert (image.axes, image.spacing[1:]) == ("TYX", pytest.approx((0.25, 0.25)))
            assert (image.data[...] == expected(movie)).all()
    Path("run/run_MMStack_Pos1.tif").unlink()
    assert denoise("run", "again") == 1
    assert "only 3 of the 6 planes" in capsys.readouterr().err


def test_all_that_an_ome_tiff_says_is_kept():
    channels = {"Name": ["DAPI <&> µ", "=GFP"], "Color": [65535, 16711935]}
    channels |= {"EmissionWavelength": [461.0, 510.0]}
    planes = {"DeltaT": [0.0, 0.1, 5.0, 5.1, 11.0, 11.1], "PositionX": [7.5] * 6}
    planes["PositionXUnit"] = ["nm"] * 6
    metadata = {"axes": "TCYX", "Name": "well 3", "AcquisitionDate": "2024-02-01T10:00:00"}
    metadata |= {"PhysicalSizeX": 250.0, "PhysicalSizeXUnit": "pm", "SignificantBits": 15}
    metadata |= {"Channel": channels, "Plane": planes, "MapAnnotation": {"mouse": "17"}}
    with tifffile.TiffWriter("in.ome.tif") as writer:
        writer.write(STACK, subifds=1, metadata=metadata, tile=(16, 16), compression="zlib")
        writer.write(STACK[..., ::4, ::4], subfiletype=1)
        writer.write(GREY, metadata={"Name": "overview"})
    assert denoise("in.ome.tif", "out.ome.tif") == 0
    before, after = (valid_xml(tifffile.tiffcomment(f"{n}.ome.tif")) for n in ("in", "out"))
    changed = {"pixels": {"type", "significant_bits", "big_endian"}}
    for old, new in zip(before.images, after.images, strict=True):
        assert new.model_dump(exclude=changed) == old.model_dump(exclude=changed)
        assert (new.pixels.type.value, new.pixels.significant_bits) == ("float", None)
    assert after.structured_annotations == before.structured_annotations
    with tifffile.TiffFile("out.ome.tif") as file:
        fine, coarse = (level.asarray() for level in file.series[0].levels)
        assert (file.series[1].asarray() == expected(GREY)).all()
    assert (fine == expected(STACK, channel_axis=1)).all()
    np.testing.assert_allclose(coarse, fine.reshape(3, 2, 10, 4, 12, 4).mean((3, 5)), rtol=1e-5)
    [image, _] = images("out.ome.tif")
    assert (image.units[3], image.origin[3]) == ("picometer", pytest.approx(7500))


def test_a_renamed_ome_tiff_is_still_read():
    path = ome_set("set")[0]
    document = ome_types.from_tiff(path)
    stored = document.images[0].pixels
    stored.size_z, stored.physical_size_x, document.uuid = 1, 0.5, None
    del stored.tiff_data_blocks[1:]
    tifffile.imwrite(
        "new.tif", PAGES[0], description=document.to_xml().strip().encode(), metadata=None
    )
    assert images("new.tif")[0].spacing == (1, 0.5)


@pytest.mark.parametrize(
    ("count", "unit", "size"),
    [
        (72, "INCH", None),
        (300, "INCH", None),
        (28.346, "CENTIMETER", None),
        (4e4, "CENTIMETER", 0.25),
    ],
)
def test_a_print_size_is_no_pixel_size(count, unit, size):
    tifffile.imwrite("in.tif", NOISY, resolution=(count, count), resolutionunit=unit)
    assert denoise("in.tif", "out.zarr") == denoise("in.tif", "out.tif") == 0
    [image] = images("out.zarr")
    assert image.units == (size and "centimeter",) * 2
    assert image.spacing == pytest.approx([size / 1e4 if size else 1] * 2)
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages.first.resolution == pytest.approx((count, count))


def test_a_plain_tiffs_tags_are_kept():
    tags = [(315, "s", 0, "Ada", True), (274, "H", 1, 6, True), (33550, "d", 3, (1, 2, 0), True)]
    options = {"description": "my notes", "iccprofile": b"profile", "metadata": {"mouse": 17}}
    tifffile.imwrite("in.tif", PHOTO, extratags=tags, byteorder=">", **options)
    assert denoise("in.tif", "out.tif") == 0
    with tifffile.TiffFile("out.tif") as file:
        page = file.pages.first
        assert [page.tags[code].value for code in (315, 274, 33550)] == ["Ada", 6, (1, 2, 0)]
        assert (page.description, page.iccprofile) == ("my notes", b"profile")
        assert file.shaped_metadata[0]["mouse"] == 17
    with PIL.Image.open("out.tif") as picture:
        assert picture.mode == "RGB"
    assert (pixels("out.tif") == expected(PHOTO, rgb=True, dtype="u1")).all()
    assert provenance("out.tif")["source"]["name"] == "in.tif"


@pytest.mark.parametrize(("mode", "named"), [("YCbCr", "YCBCR"), ("CMYK", "CMYK"), ("LAB", "LAB")])
def test_other_colour_spaces_are_refused_by_name(mode, named, capsys):
    PIL.Image.fromarray(PHOTO).convert(mode).save("in.tif")
    assert denoise("in.tif", "out.tif") == 1
    assert named in capsys.readouterr().err


def test_jpeg_compression_gives_its_colours():
    tifffile.imwrite("in.tif", (PHOTO // [1, 2, 4]).astype("u1"), compression="jpeg")
    assert denoise("in.tif", "out.tif") == 0
    assert pixels("out.tif").mean((0, 1)) == pytest.approx([120, 60, 30], abs=2)


def test_a_large_file_is_mapped_and_written_in_tiles(monkeypatch):
    monkeypatch.setattr("napari_foe.io.tiff.reading._IN_MEMORY", 0)
    for name, options in {"raw.tif": {}, "packed.tif": {"compression": "zlib"}}.items():
        tifffile.imwrite(name, STACK[0], **options)
        assert isinstance(images(name)[0].data, np.memmap)
        assert denoise(name, "out", "--tile", 24) == 0
        assert (pixels(f"out/{name}") == expected(STACK[0], tile=24)).all()


def test_a_large_set_is_read_in_place(monkeypatch):
    monkeypatch.setattr("napari_foe.io.tiff.reading._IN_MEMORY", 0)
    [image] = images(path := ome_set("set")[0])
    assert not isinstance(image.data, np.ndarray)
    assert (image.data[1:3, 5:17, 30:] == PAGES[1:3, 5:17, 30:]).all()
    assert denoise(path, "out.tif") == 0
    assert (pixels("out.tif") == expected(PAGES[:3])).all()
