"""The microscopes' own files, against their libraries and against what they say of themselves."""

import sys
from pathlib import Path

import liffile
import mrc
import mrcfile
import nd2
import numpy as np
import pytest
import tifffile

import napari_foe as foe
from napari_foe.cli.main import main
from napari_foe.io.optics import objective_named, optics_in
from napari_foe.io.vendors import zeiss

from files import (
    PHOTO,
    STACK,
    denoise,
    expected,
    images,
    listing,
    pixels,
    valid_store,
    valid_xml,
    write_czi,
)

czi = pytest.importorskip("pylibCZIrw.czi", reason="pylibCZIrw has no wheel for this Python")

#: The number of images; and of the first its axes, its voxel size and its channels.
FILES = {
    "arcadia_multichannel.nd2": (1, "CYX", (0.323, 0.323), ("Mono", "DAPI", "FITC BP", "TRITC BP")),
    "arcadia_timelapse.nd2": (1, "TYX", (0.5, 0.325, 0.325), ("GFP 488 nm",)),
    "arcadia_zstack.nd2": (1, "ZYX", (6, 0.323, 0.323), ("FITC BP",)),
    "pims_cluster.nd2": (1, "TZCYX", (0.5, 1, 0.168, 0.168), ("5-FAM/pH 9.0", "FM 4-64/2% CHAPS")),
    "ndevio_rgb.nd2": (1, "YXS", (0.343, 0.343, 1), ("Brightfield",)),
    "ndevio_3T-4C-3Z-2pos.czi": (
        2,
        "TZCYX",
        (2.54, 1, 0.62, 0.62),
        ("AF647", "AF568", "AF488", "DAPI"),
    ),
    "neubias_two_scenes.czi": (2, "ZYX", (0.3, 0.196, 0.196), ("ChA",)),
    "czitools_celldivision_zstd.czi": (1, "TZCYX", (1, 1, 1), ()),
    "czitools_scenes_mosaic.czi": (3, "TZCYX", (1, 1, 1.6, 1.6), ("DAPI", "EGFP")),
    "czitools_airyscan.czi": (1, "ACYX", (0.0353, 0.0353), ("ChA-T1", "ChA-T2")),
    "omio_line_scan.czi": (1, "YX", (0.1, 0.207), ("Ch1",)),
    "omio.lsm": (1, "CYX", (1.038, 1.038), ("Ch1-T1", "Ch2-T2", "T PMT-T2")),
    "ome_tiles.lif": (4, "TZCYX", (8.271, 6.228, 1, 3.968, 3.968), ()),
    "readlif_xz.lif": (3, "TCYX", (0.14, 0.14), ()),
    "readlif_lambda.lif": (3, "EYX", (10, 0.105, 0.105), ()),
    "toxo.dv": (1, "CZYX", (0.3, 0.1326, 0.1326), ("525 nm", "632 nm")),
    "EMD-3197.map": (1, "ZYX", (11.4, 11.4, 11.4), ()),
    "EMD-3001.map": (1, "YXZ", (0.3925, 0.44825, 0.45875), ()),
    "scanimage3.tif": (1, "TYX", (0.1229, 1, 1), ()),
}


def by_its_library(path):
    """Return the pixels of a file's first image."""
    if path.suffix == ".czi":
        with czi.open_czi(str(path)) as file:
            box, scene = file.total_bounding_box, 0 if file.scenes_bounding_rectangle else None
            axes = [axis for axis in "THZC" if axis in box]
            places = np.ndindex(*(box[axis][1] for axis in axes))
            return np.array(
                [file.read(plane=dict(zip(axes, at, strict=True)), scene=scene) for at in places]
            )
    if path.suffix == ".lif":
        return liffile.imread(path)[:, 0] if "tiles" in path.name else liffile.imread(path)
    if "rgb" in path.name:  # nd2 leaves the colours in the file's order, which is BGR
        return nd2.imread(path)[..., ::-1]
    readers = {".nd2": nd2.imread, ".dv": mrc.imread, ".map": mrcfile.read}
    return readers.get(path.suffix, tifffile.imread)(str(path))


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_read_as_its_library_reads_it(data, name):
    count, axes, spacing, channels = FILES[name]
    image, *others = images(path := data / "vendor" / name)
    assert (1 + len(others), image.axes, image.channel_names[: len(channels)]) == (
        count,
        axes,
        channels,
    )
    assert image.spacing[-len(spacing) :] == pytest.approx(spacing, rel=0.01)
    # The library gives zeros for the detectors that the Airyscan's sum channels do not have.
    pixels = np.nan_to_num(np.ravel(image.data)) if "airyscan" in name else np.ravel(image.data)
    np.testing.assert_array_equal(pixels, by_its_library(path).ravel())


@pytest.mark.parametrize(
    "name",
    [
        "pims_cluster.nd2",
        "ndevio_rgb.nd2",
        "neubias_two_scenes.czi",
        "omio_line_scan.czi",
        "EMD-3001.map",
    ],
)
def test_a_result_validates_and_keeps_the_meaning(data, name):
    path = data / "vendor" / name
    assert denoise(path, "out") == 0
    with tifffile.TiffFile(result := f"out/{path.stem}.ome.tif") as file:
        valid_xml(file.ome_metadata)
    for old, new in zip(images(path), images(result), strict=True):
        order = [old.axes.index(axis) for axis in new.axes]
        assert new.spacing == pytest.approx(np.take(old.spacing, order))
        assert new.rgb or new.channel_names == old.channel_names
        if old.units[-1]:
            assert new.origin == pytest.approx(np.take(old.origin, order))


def test_tiles_are_separate_images_at_their_places(data):
    tiles = images(data / "vendor/ome_tiles.lif")
    assert tiles[1].origin[-2:] == pytest.approx((286.4, 53.6), abs=0.1)
    assert tiles[1].native["colours"] == ("00FF00", "FF0000")


@pytest.mark.parametrize(
    ("name", "optics"),
    [
        ("arcadia_zstack.nd2", ("spinning-disk", 0.75, 512, 1.0)),
        ("pims_cluster.nd2", ("confocal", 0.95, 525, 1.0)),
        ("neubias_two_scenes.czi", ("confocal", 1.4, 578.6, 1.518)),
        ("ome_tiles.lif", ("confocal", 0.22, 538, 1.0)),
        ("toxo.dv", ("widefield", 1.35, 525, 1.515)),
    ],
)
def test_the_optics_fill_in_the_psf(data, name, optics):
    image = foe.open_image(data / "vendor" / name, 0)
    found = foe.Optics(**optics_in(image)[0])
    own = found.numerical_aperture, found.wavelength, found.refractive_index
    assert (found.kind, own) == (optics[0], pytest.approx(optics[1:], rel=1e-3))
    assert image.psf()[0].kernel.ndim == 3


def test_the_command_deconvolves_with_nothing_more(data):
    assert (
        main(["deconvolve", str(data / "vendor/arcadia_zstack.nd2"), "out/", "--model", "fast"])
        == 0
    )
    assert images("out/arcadia_zstack.ome.tif")[0].spacing[0] == 6


@pytest.mark.parametrize(
    ("name", "fields"),
    [("Plan-Apochromat 20x/0.8 M27", (0.8, 1)), ("C-Apochromat 40x/1.2 W Korr", (1.2, 1.333)),
     ("Olympus 60X/1.30 Sil", (1.3, None)), ("unknown", (None, None))],
)  # fmt: skip
def test_an_objectives_name(name, fields):
    assert tuple(objective_named(name).values()) == fields


@pytest.mark.parametrize(
    "name",
    [
        "pims_cluster.nd2",
        "neubias_two_scenes.czi",
        "ome_tiles.lif",
        "omio.lsm",
        "toxo.dv",
        "EMD-3001.map",
        "scanimage3.tif",
    ],
)
def test_a_cut_file_is_refused(data, name, capsys):
    whole = (data / "vendor" / name).read_bytes()
    Path(name).write_bytes(whole[: len(whole) * 6 // 10])
    assert denoise(name, "out.tif") == 1
    assert "damaged or incomplete" in capsys.readouterr().err and listing() == [name]


def test_a_czi_of_two_scenes_is_lazy_and_becomes_two_images(monkeypatch):
    planes = {(s, z, c): STACK[z, c, ..., None] + s for s, z, c in np.ndindex(2, 3, 2)}
    write_czi("in.czi", planes, channel_names={0: "DAPI", 1: "GFP"})
    with monkeypatch.context() as patch:
        patch.setattr(czi.CziReader, "read", None)
        second = foe.open_image("in.czi", 1)
    assert (np.asarray(second) == STACK + 1).all() and second.channel_names == ("DAPI", "GFP")
    with pytest.raises(ValueError, match="2 separate images"):
        foe.open_image("in.czi")
    assert denoise("in.czi", "out.zarr") == 0
    valid_store("out.zarr/1")
    assert images("out.zarr")[1].spacing == pytest.approx((1, 1, 0.2, 0.2))


def test_a_colour_czi_has_red_first():
    write_czi("in.czi", {(0, 0, 0): np.ascontiguousarray(PHOTO[..., ::-1])})
    assert (image := foe.open_image("in.czi")).rgb and (np.asarray(image) == PHOTO).all()


def test_a_script_opens_denoises_and_saves():
    mrcfile.write("in.mrc", volume := STACK[:, 0].astype("f4"), voxel_size=(2, 3, 5))
    result = foe.denoise(foe.open_image("in.mrc"), model="fast")
    foe.save_image("out.ome.tif", result)
    again = foe.open_image("out.ome.tif")
    assert (again.axes, again.spacing, again.units[0]) == ("ZYX", (5, 3, 2), "angstrom")
    assert (np.asarray(again) == np.asarray(result)).all() and again.native["provenance"][
        "model"
    ] == "fast"
    assert result.data.std() < volume.std() and foe.check(foe.open_image("in.mrc"), again).passed
    foe.save_image("part.zarr", foe.denoise(again, 5, region=np.s_[1:, 8:]))
    assert images("part.zarr")[0].origin == (5, 24, 0)


def test_a_lazy_result_is_saved_block_by_block():
    write_czi("in.czi", {(0, z, c): STACK[z, c, ..., None] for z, c in np.ndindex(3, 2)})
    foe.save_image("out.tif", foe.denoise(foe.open_image("in.czi"), model="fast", linked_axes=()))
    np.testing.assert_allclose(pixels("out.tif"), expected(STACK, channel_axis=1, linked_axes=()))


def test_a_deltavision_file():
    mrc.imwrite("in.dv", STACK[:, :1], metadata={"dx": 0.1, "dy": 0.1, "dz": 0.25, "wave0": 525})
    image = foe.open_image("in.dv")
    assert (np.asarray(image) == STACK[:, 0]).all() and image.spacing == pytest.approx(
        (0.25, 0.1, 0.1)
    )


def test_without_the_extra_the_error_says_what_to_install(monkeypatch, capsys):
    Path("raw").mkdir()
    write_czi("raw/in.czi", {(0, 0, 0): STACK[0, 0, ..., None]})
    zeiss._opened.cache_clear()
    monkeypatch.setitem(sys.modules, "pylibCZIrw", None)
    assert denoise("raw", "out") == 1 and "napari-foe[formats]" in capsys.readouterr().err
