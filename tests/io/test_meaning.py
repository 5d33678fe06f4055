"""Vendors' files that their libraries read with another meaning than the format gives them."""

import re
import struct
import tomllib
from pathlib import Path
from types import SimpleNamespace

import liffile
import mrc
import mrcfile
import nd2
import numpy as np
import pytest
import tifffile
from packaging.requirements import Requirement

import napari_foe as foe
from napari_foe.io.formats import format_of
from napari_foe.io.optics import optics_in
from napari_foe.io.vendors import nikon

from common import ROOT, rms
from files import (
    CLEAN,
    PHOTO,
    STACK,
    denoise,
    images,
    pixels,
    valid_store,
    valid_xml,
    write_czi,
    write_lif,
)

VOLUME = STACK[:, 0]
BYTES = (VOLUME // 10).astype("u1")


def notes_on(path):
    return " ".join(format_of(Path(path)).read(Path(path)).notes)


def patch(path, offset, layout, *values):
    with Path(path).open("r+b") as file:
        file.seek(offset)
        file.write(struct.pack(layout, *values))


def test_an_nd2s_spinning_disk_and_laser_are_those_of_its_description(data):
    """It has 50 µm pinholes, a 20x/0.75 objective, light of 512 nm, and one laser that is on."""
    [optics] = optics_in(foe.open_image(data / "vendor/arcadia_zstack.nd2"))
    assert (optics["kind"], optics["excitation"]) == ("spinning-disk", 488)
    assert optics["pinhole"] == pytest.approx(50 / 20 / (1.22 * 0.512 / 0.75), abs=0.01)


def test_what_an_nd2_leaves_open_is_asked_for(data):
    """Only its last channel says whether the disk was in the light, and none says which disk."""
    image = foe.open_image(data / "vendor/arcadia_multichannel.nd2")
    found = [
        [each.get(key) for each in optics_in(image)] for key in ("kind", "excitation", "pinhole")
    ]
    assert found == [[None, None, None, "spinning-disk"], [None, 405, 488, 561], [None] * 4]
    with pytest.raises(ValueError, match="does not give the kind of microscope for channel 0"):
        image.psf(wavelength=500)


@pytest.mark.parametrize(
    ("text", "zoom", "kind", "pinhole"),
    [
        ("Microscope: Ti2", 1, "widefield", None),
        ("CSU-W1, Observation Mode: Widefield", 1, "widefield", None),
        ("CSU-X1, Shutter(CSU): Open", 1, None, None),
        (
            "CSU-W1, Observation Mode: Confocal\nCSU-W1, Disk Position: 25 µm",
            1.5,
            "spinning-disk",
            0.5,
        ),
    ],
)
def test_an_nd2s_devices(text, zoom, kind, pinhole):
    microscope = SimpleNamespace(
        modalityFlags=["fluorescence"], pinholeDiameterUm=None, objectiveMagnification=60,
        zoomMagnification=zoom, objectiveNumericalAperture=1.1, immersionRefractiveIndex=1.33,
    )  # fmt: skip
    light = SimpleNamespace(emissionLambdaNm=500, excitationLambdaNm=470)
    found = nikon._optics(SimpleNamespace(microscope=microscope, channel=light), text)
    assert (found["kind"], found["pinhole"], found["excitation"]) == (kind, pinhole, 470)


def test_a_colour_nd2_has_red_first(data):
    stored = (path := data / "vendor/ndevio_rgb.nd2").read_bytes()
    blue_green_red = np.asarray(foe.open_image(path))[..., ::-1]
    assert blue_green_red.tobytes() in stored


def test_an_aborted_nd2_names_its_missing_planes_and_keeps_them_out_of_the_others(data, capsys):
    whole = (path := data / "vendor/pims_cluster.nd2").read_bytes()
    Path("in.nd2").write_bytes(re.sub(rb"ImageDataSeq(\|2[789]!)", rb"NeverWritten\1", whole))
    with pytest.warns(UserWarning, match=r"lacks 3 of its 30 planes.*t=2 z=7, t=2 z=8, t=2 z=9\."):
        image = foe.open_image("in.nd2")
    missing = np.arange(30).reshape(3, 10) >= 27
    assert (np.asarray(image)[~missing] == nd2.imread(path)[~missing]).all()
    assert denoise("in.nd2", "out.tif") == 0 and "lacks 3 of its 30" in capsys.readouterr().err
    assert (np.isnan(pixels("out.tif")) == missing[..., None, None, None]).all()


@pytest.mark.parametrize("name", ["out.ome.tif", "out.zarr"])
def test_a_result_keeps_the_wavelengths_of_those_channels_that_have_one(data, name):
    assert denoise(data / "vendor/arcadia_multichannel.nd2", name) == 0
    found = optics_in(foe.open_image(name))
    assert [each.get("wavelength") for each in found] == [None, 450, 512, 595]
    assert [each.get("excitation") for each in found] == [None, 405, 488, 561]
    valid_store(name) if name == "out.zarr" else valid_xml(tifffile.tiffcomment(name))


def test_an_aborted_czi_names_its_missing_planes_and_keeps_them_out_of_the_others(capsys):
    places = [(s, z, 0, t) for t, s, z in np.ndindex(2, 2, 3)][:-2]
    write_czi("in.czi", {place: VOLUME[place[1], ..., None] for place in places})
    assert re.fullmatch(r"Scene 1 lacks 2 of its 6 planes.*t=1 z=1, t=1 z=2\.", notes_on("in.czi"))
    assert denoise("in.czi", "out.tif") == 0 and "Scene 1 lacks" in capsys.readouterr().err
    first, second = (np.asarray(each.data) for each in images("out.tif"))
    assert np.isfinite(first).all() and np.isnan(second[1, 1:]).all()
    assert rms(second[1, 0], 10 * CLEAN) < 40


def test_a_czi_that_declares_more_time_points_says_so():
    write_czi("in.czi", {(0, 0, 0, t): VOLUME[t, ..., None] for t in range(3)})
    Path("in.czi").write_bytes(Path("in.czi").read_bytes().replace(b"<SizeT>3<", b"<SizeT>9<"))
    assert "only 3 of the 9 steps along T" in notes_on("in.czi")


@pytest.mark.parametrize("counts", [(3, 2, 2), (1, 1, 1)])
def test_a_czis_axes_need_not_start_at_0(counts):
    stack = np.stack([STACK, STACK + 1])[: counts[2], : counts[0], : counts[1]]
    planes = {(0, z + 5, c + 1, t + 2): stack[t, z, c, ..., None] for z, c, t in np.ndindex(counts)}
    write_czi("in.czi", planes)
    np.testing.assert_array_equal(foe.open_image("in.czi"), stack.squeeze(), strict=True)


@pytest.mark.parametrize(
    ("stamp", "flags", "least", "signed"),
    [(1146047817, 0, -9, False), (1146047817, 1, 0, True), (0, 0, 0, False), (0, 0, -9, True)],
)
def test_an_mrcs_bytes_are_signed_only_if_it_says_so(stamp, flags, least, signed):
    mrcfile.write("in.mrc", BYTES.view("i1"))
    patch("in.mrc", 152, "<2i", stamp, flags)
    patch("in.mrc", 76, "<2f", least, 127)
    right = BYTES.view("i1") if signed else BYTES
    np.testing.assert_array_equal(foe.open_image("in.mrc"), right, strict=True)


@pytest.mark.parametrize("name", ["out.ome.tif", "out.zarr"])
def test_the_images_of_an_mrc_stack_are_not_mixed(name):
    mrcfile.write("in.mrc", VOLUME, voxel_size=2)
    patch("in.mrc", 88, "<i", 0)
    assert denoise("in.mrc", name) == 0
    for image in map(foe.open_image, ("in.mrc", name)):
        assert (image.axes, image.spacing) == ("PYX", (1, 2, 2))
    assert image.native["provenance"]["linked_axes"] == []


@pytest.mark.parametrize(
    ("origin", "imod", "right"),
    [
        ((0, 0, 0), (0, 0), (30, 6, -2)),
        ((7, 8, 9), (0, 0), (9, 8, 7)),
        ((7, 8, 9), (1146047817, 4), (9, 8, 7)),
        ((7, 8, 9), (1146047817, 0), (-9, -8, -7)),  # IMOD's own sign, unless that bit is set
    ],
)
def test_an_mrcs_origin(origin, imod, right):
    mrcfile.write("in.mrc", VOLUME, voxel_size=(2, 3, 5))
    patch("in.mrc", 16, "<3i", -1, 2, 6)
    patch("in.mrc", 152, "<2i", *imod)
    patch("in.mrc", 196, "<3f", *origin)
    assert foe.open_image("in.mrc").origin == right


def test_an_mrcs_starts_are_those_of_its_columns_rows_and_sections(data):
    image = foe.open_image(data / "vendor/EMD-3001.map")
    assert np.divide(image.origin, image.spacing) == pytest.approx((-12, -21, 0))


@pytest.mark.parametrize("dtype", ["<u2", ">u2", ">f4"])
def test_an_mrc_needs_no_machine_stamp(dtype):
    mrcfile.write("in.mrc", VOLUME.astype(dtype), voxel_size=2)
    patch("in.mrc", 208, "8x")
    image = foe.open_image("in.mrc")
    assert (np.asarray(image) == VOLUME).all() and image.spacing == (2, 2, 2)


def deltavision(planes, times, stage=(), order="<", sequence=0, panels=0):
    """Write one channel by hand, with lens 10203, a second between planes, and each plane's x and y."""
    records = np.zeros((len(stage), 8 + 32), f"{order}f4")
    records[:, 9], records[:, 10:12] = np.arange(len(stage)), np.reshape(stage, (-1, 2))
    Path("in.dv").write_bytes(
        bytes(1024) + records.tobytes() + planes.astype(f"{order}u2").tobytes()
    )
    for offset, layout, *values in [
        (0, "4i", 48, 40, len(planes), 6), (40, "3f", 0.5, 0.5, 2), (92, "ih", records.nbytes, -16224),
        (128, "2h", 8, 32), (160, "2h", 100 * bool(panels), 10203), (180, "2h", times, sequence),
        (196, "2h", 1, 525), (880, "i", panels),
    ]:  # fmt: skip
        patch("in.dv", offset, order + layout, *values)


PLANES = STACK.reshape(6, 40, 48)


@pytest.mark.parametrize("order", "<>")
def test_a_deltavisions_time_points_may_be_stage_positions(order):
    deltavision(
        PLANES, 6, [(100, 50), (400, 50), (100.2, 50), (400, 50.1), (100, 50), (400, 50)], order
    )
    assert mrc.imread("in.dv").shape == (6, 40, 48)
    for first, (image, x) in enumerate(zip(images("in.dv"), (100, 400), strict=True)):
        assert (image.axes, image.spacing, image.origin) == ("TYX", (2, 0.5, 0.5), (0, 50, x))
        assert isinstance(image.data, np.memmap) and (image.data == PLANES[first::2]).all()


def test_a_deltavision_movie_that_follows_a_cell_is_one_movie_and_its_lens_is_in_oil():
    deltavision(PLANES, 6, [(100 + 2 * t, 50) for t in range(6)])
    [optics] = optics_in(image := foe.open_image("in.dv"))
    assert image.shape == PLANES.shape
    assert (optics["numerical_aperture"], optics["refractive_index"]) == (0.8, 1.515)


def test_a_deltavisions_panels_are_separate_images():
    deltavision(PLANES, 1, sequence=9, panels=2)
    for first, image in zip((0, 1), images("in.dv"), strict=True):
        assert image.axes == "ZYX" and (image.data == PLANES[first::2]).all()


def test_every_readable_series_of_a_lif_is_read_and_the_others_are_named(capsys):
    colour = {"ids": (2, 1), "channels": [(3, 8), (2, 8), (1, 8)]}
    write_lif(
        "in.lif", ("twin", BYTES, {}), ("twin", BYTES + 1, {}), ("empty", BYTES, {"body": b""}),
        ("colour", PHOTO[..., ::-1].copy(), colour), ("mixed", BYTES, {"channels": [(0, 8), (0, 16)]}),
    )  # fmt: skip
    before, found = Path("in.lif").read_bytes(), images("in.lif")
    assert [each.native["name"] for each in found] == ["twin", "twin (2)", "colour"]
    for image, right in zip(found, (BYTES, BYTES + 1, PHOTO), strict=True):
        np.testing.assert_array_equal(image.data, right)
    assert denoise("in.lif", "out.tif") == 0 and Path("in.lif").read_bytes() == before
    assert re.findall('series "(.*)" is left out', capsys.readouterr().err) == ["empty", "mixed"]


@pytest.mark.parametrize(
    ("flags", "y_and_x"),
    [("", (20, 10)), ('FlipX="1"', (20, -10)), ('SwapXY="1"', (10, 20)),
     ('SwapXY="1" FlipY="1"', (-10, 20))],
)  # fmt: skip
def test_a_lifs_stage_may_be_swapped_and_then_flipped(flags, y_and_x):
    tiles = "".join(f'<Tile PosX="{n}e-5" PosY="{2 * n}e-5"/>' for n in range(3))
    scan = f'<Attachment Name="TileScanInfo" {flags}>{tiles}</Attachment>'
    write_lif("in.lif", ("scan", BYTES, {"ids": (10, 2, 1), "xml": scan}))
    assert (tile := images("in.lif")[1]).origin == pytest.approx(y_and_x)
    assert (tile.data == BYTES[1]).all()


def test_a_lambda_scans_optics_are_those_of_the_scan(data):
    with liffile.LifFile(path := data / "vendor/readlif_lambda.lif") as file:
        scans = [each.attrib for each in file.xml_element.iter("LambdaDefinition")]
    found = [optics_in(image)[0] for image in images(path)]
    for number in (0, 2):
        ends = [float(scans[number][f"LambdaDetection{end}"]) for end in ("Begin", "End")]
        assert found[number]["wavelength"] == np.mean(ends)
    assert (found[1]["excitation"], found[1]["wavelength"]) == ((490 + 560) / 2, (570 + 650) / 2)


@pytest.mark.parametrize(
    ("version", "platform", "machine", "has_wheel"),
    [
        ("3.13", "linux", "x86_64", True), ("3.11", "linux", "aarch64", True),
        ("3.12", "darwin", "arm64", True), ("3.12", "win32", "AMD64", True),
        ("3.14", "linux", "x86_64", False), ("3.12", "darwin", "x86_64", False),
        ("3.12", "win32", "ARM64", False),
    ],
)  # fmt: skip
def test_the_czi_reader_is_installed_only_where_it_has_a_wheel(
    version, platform, machine, has_wheel
):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    [reader] = (Requirement(r) for r in project["optional-dependencies"]["formats"] if "CZI" in r)
    place = {"python_version": version, "sys_platform": platform, "platform_machine": machine}
    assert reader.marker.evaluate(place) == has_wheel
