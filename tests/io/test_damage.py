"""Files that an interrupted copy has cut off or left with zeros, and input beyond the limits."""

import struct
import zlib
from pathlib import Path

import imageio.v3 as imageio
import mrc
import mrcfile
import numpy as np
import pytest
import tifffile
import zarr

from napari_foe.io.formats import format_of

from common import python, step
from files import denoise, listing, ome_zarr, pillow_pages, write_czi, write_lif

PAGES = step((10, 20, 24))[1].astype("u2")
BYTES, TIME = PAGES.astype("u1"), {"axes": "TYX"}


def tiff(**options):
    return lambda path: tifffile.imwrite(path, PAGES, **options)


def our_result(path):
    tifffile.imwrite("raw.tif", PAGES, imagej=True, metadata=TIME)
    assert denoise("raw.tif", path, "--dtype", "uint16") == 0


WRITERS = {
    "ome.tif": tiff(ome=True, metadata=TIME),
    "ome zlib.tif": tiff(ome=True, compression="zlib", metadata=TIME),
    "big-endian BigTIFF.tif": tiff(bigtiff=True, byteorder=">", metadata=None),
    "zlib.tif": tiff(compression="zlib"),
    "lzw.tif": tiff(compression="lzw", metadata=None),
    "packbits.tif": tiff(compression="packbits", metadata=None),
    "plain.tif": tiff(),
    "bare.tif": tiff(metadata=None),
    "tiled.tif": tiff(tile=(16, 16), metadata=None),
    "imagej.tif": tiff(imagej=True, metadata=TIME),
    "one header.tif": tiff(imagej=True, truncate=True, metadata=TIME),
    "pillow.tif": lambda path: pillow_pages(path, PAGES),
    "libtiff.tif": lambda path: pillow_pages(path, PAGES, compression="tiff_lzw"),
    "result.tif": our_result,
    "result.ome.tif": our_result,
    "a.png": lambda path: imageio.imwrite(path, PAGES[0]),
    "a.jpg": lambda path: imageio.imwrite(path, BYTES[0]),
    "a.pgm": lambda path: Path(path).write_bytes(b"P5 24 20 255\n" + BYTES[0].tobytes()),
    "a.mrc": lambda path: mrcfile.write(path, PAGES),
    "a.dv": lambda path: mrc.imwrite(path, PAGES),
    "a.czi": lambda path: write_czi(path, {(0, z, 0): PAGES[z, ..., None] for z in range(10)}),
    "a.lif": lambda path: write_lif(path, ("a", BYTES[:5], {}), ("b", BYTES[5:], {})),
}


def contents_of(path):
    """Return the notes on a file, the axes of its images, and all their planes."""
    contents = format_of(path).read(path)
    images = contents.images.values()
    planes = [np.asarray(each.data[...]).reshape(-1, 20, 24) for each in images]
    return contents.notes, [(each.axes, each.shape) for each in images], np.concatenate(planes)


@pytest.mark.parametrize("zeros", [False, True], ids=["cut", "zeros"])
@pytest.mark.parametrize("name", WRITERS)
def test_no_plane_and_no_axis_is_lost_in_silence(name, zeros):
    WRITERS[name](name)
    content, (notes, shapes, planes) = Path(name).read_bytes(), contents_of(Path(name))
    assert not notes
    random, noticed = np.random.default_rng(0), 0
    # Half of the places are near the end, where many writers keep their headers.
    lost = [*random.integers(1, len(content), 20), *np.geomspace(1, len(content), 20).astype(int)]
    for number, count in enumerate(lost):
        path = Path(f"{number} {name}")
        path.write_bytes(content[:-count] + bytes(count * zeros))
        try:
            notes, found_shapes, found = contents_of(path)
        except ValueError as error:
            assert "damaged or incomplete" in str(error) or "not a PGM" in str(error), count
            noticed += 1
            continue
        noticed += bool(notes)
        if not notes:
            assert found_shapes == shapes, count
            # Zeros within the last plane cannot be told from a dark border.
            np.testing.assert_array_equal(
                found[: -1 if zeros else None], planes[: -1 if zeros else None]
            )
            assert found[-1].any(), count
    assert noticed


@pytest.mark.parametrize("name", ["ome.tif", "imagej.tif", "bare.tif", "pillow.tif", "libtiff.tif"])
@pytest.mark.parametrize("zeros", [False, True])
def test_the_command_refuses_a_tiff_without_its_last_40_percent(name, zeros, capsys):
    WRITERS[name](name)
    content = Path(name).read_bytes()
    kept = content[: len(content) * 6 // 10]
    Path(name).write_bytes(kept.ljust(len(content) * zeros, b"\0"))
    assert denoise(name, "out.tif") == 1
    assert "damaged or incomplete" in capsys.readouterr().err and listing() == [name]


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"ome": True}, {"compression": "zlib"}])
@pytest.mark.parametrize("count", [1, 5])
def test_a_whole_tiff_of_zeros_is_not_damaged(options, count):
    tifffile.imwrite(path := Path("in.tif"), 0 * PAGES[:count], **options)
    assert contents_of(path)[2].shape == (count, 20, 24)


def test_planes_of_zeros_at_the_end_are_named_by_the_command(capsys):
    Path("raw").mkdir()
    mrcfile.write("raw/a.mrc", PAGES * (np.arange(10) < 7).astype("u2")[:, None, None])
    for _ in ("done", "kept"):
        assert denoise("raw", "out") == 0
        summary = capsys.readouterr().err.partition("look at raw/a.mrc")[2]
        assert "The last 3 plane(s) of a.mrc hold only zeros" in summary


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_zarr_with_half_a_chunk_is_refused(zarr_format, zeros, capsys):
    ome_zarr("in.zarr", PAGES, "zyx", zarr_format=zarr_format, chunks=(5, 20, 24))
    chunk = max(Path("in.zarr/s0").rglob("*[0-9]"), key=lambda path: (path.is_file(), path))
    content = chunk.read_bytes()
    chunk.write_bytes(content[: len(content) // 2].ljust(len(content) * zeros, b"\0"))
    assert denoise("in.zarr", "out.tif") == 1
    assert "damaged or incomplete: a chunk of s0" in capsys.readouterr().err


LIMITS = """
import contextlib, resource, sys, dask.array as da, numpy as np, zarr, napari_foe as foe
from napari_foe.cli.main import main
from napari_foe.image.reading import Reader

resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
read, values = Reader.read, []

def counted(self, window):
    values.append((pixels := read(self, window)).size)
    assert sum(values) < 1e6, "it goes on reading"
    return pixels

def refusal(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except ValueError as error:
        print(error)

Reader.read, stack = counted, np.random.default_rng(0).normal(100, 10, (3, 64, 64))
refusal(foe.open_image, "empty.zarr")
refusal(foe.denoise, zarr.open("empty.zarr"))
refusal(foe.denoise, zarr.zeros((9000,) * 3, chunks=(64,) * 3, dtype="u1"))
refusal(foe.denoise, da.from_zarr("empty.zarr"))
refusal(foe.estimate_noise, zarr.open("empty.zarr"))
refusal(foe.open_image, "huge.png")
refusal(foe.denoise, stack * 1e298)
refusal(foe.denoise, stack, mask=stack < 0)
refusal(foe.denoise, da.from_array(stack), mask=da.from_array(stack < 0, 32))
refusal(foe.estimate_noise, np.ma.array(stack, mask=True))
with contextlib.redirect_stderr(sys.stdout):
    assert main(["denoise", "empty.zarr", "out.zarr"]) == main(["denoise", "huge.png", "out.png"]) == 1
"""


def test_input_beyond_the_limits_is_refused_unread_under_a_cap_on_memory():
    zarr.create_array("empty.zarr", shape=(100_000,) * 3, chunks=(1000,) * 3, dtype="u1")
    imageio.imwrite("huge.png", BYTES[0])
    content = Path("huge.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 900_000, 900_000) + content[24:29]
    crc = struct.pack(">I", zlib.crc32(header))
    Path("huge.png").write_bytes(content[:12] + header + crc + content[33:])
    causes = [
        "holds no pixel", "GB of memory", "GB of memory", "at most 1e+12", "at most 1e+12",
        "900,000 × 900,000 pixels needs", "variance overflows", *["no known pixel"] * 3,
        "holds no pixel", "900,000 × 900,000 pixels needs",
    ]  # fmt: skip
    for cause, line in zip(causes, python(LIMITS).splitlines(), strict=True):
        assert cause in line
    assert listing() == ["empty.zarr", "huge.png"]
