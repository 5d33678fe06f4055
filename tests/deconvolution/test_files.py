"""``napari-foe deconvolve``, and PSFs from files and from metadata."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import napari_foe as foe
from napari_foe.batch.psfs import OpticsRequest, psfs_for
from napari_foe.cli.main import main
from napari_foe.io.formats import format_of, record_in
from napari_foe.io.optics import optics_in
from napari_foe.io.psf import voxel_size
from napari_foe.pipeline.provenance import as_python

from common import noisy, photograph

IMAGE = noisy(ndimage.gaussian_filter(photograph(40), 1.2), 3).astype("f4")
STACK = np.stack([IMAGE[:24, :24]] * 4)
INSTRUMENT = """<Instrument ID="Instrument:0">
<Objective ID="Objective:0" LensNA="0.3" Immersion="Air"/>
<Objective ID="Objective:1" LensNA="1.2" Immersion="Water"/></Instrument>"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def deconvolve(*arguments):
    return main(["deconvolve", "--sigma", "3", *arguments])


def read(name):
    (image,) = format_of(Path(name)).read(Path(name)).images.values()
    return image.with_axes()


def spot(side, width):
    return ndimage.gaussian_filter(np.pad([[1.0]], side // 2), width).astype("f4")


def write(name, values, size=None, axes="YX"):
    sizes = {"resolution": (1 / size,) * 2} if size else {}
    metadata = {"axes": axes} | ({"unit": "um", "spacing": 0.4} if size else {})
    tifffile.imwrite(name, values, imagej=True, metadata=metadata, **sizes)


def write_with_optics(name):
    channels = {"EmissionWavelength": [460, 0.6], "EmissionWavelengthUnit": ["nm", "µm"]}
    channels["AcquisitionMode"] = ["LaserScanningConfocalMicroscopy"] * 2
    sizes = {"PhysicalSizeX": 150, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.15}
    metadata = {"axes": "CZYX", "Channel": channels, "PhysicalSizeZ": 0.5, **sizes}
    tifffile.imwrite(
        name, np.stack([STACK] * 2), photometric="minisblack", ome=True, metadata=metadata
    )
    xml = tifffile.tiffcomment(name).replace("<Image ", f"{INSTRUMENT}<Image ", 1)
    xml = xml.replace("<Pixels ", '<ObjectiveSettings ID="Objective:1"/><Pixels ', 1)
    tifffile.tiffcomment(name, xml.encode())


def repeated(name, image):
    names = {"image": image}
    exec(as_python(record_in(Path(name)), "image"), names)
    return names["result"]


@pytest.mark.parametrize("output", ["out.tif", "out.zarr"])
def test_the_command_gives_the_librarys_result_and_knows_its_psf(output, capsys):
    write("in.tif", IMAGE)
    write("it's a psf.tif", spot(11, 1.2))
    arguments = "in.tif", output, "--psf", "it's a psf.tif"
    assert deconvolve(*arguments) == 0
    result = read(output).cut(read(output).region()).data
    np.testing.assert_array_equal(result, foe.deconvolve(IMAGE, spot(11, 1.2), 3))
    np.testing.assert_array_equal(result, repeated(output, IMAGE))
    assert "PSF: 11 × 11 pixels, from" in capsys.readouterr().err
    assert deconvolve(*arguments) == 0 and "is kept" in capsys.readouterr().err
    write("it's a psf.tif", spot(11, 1.3))
    assert deconvolve(*arguments) == 1 and "--overwrite" in capsys.readouterr().err


def test_a_psf_at_another_pixel_size_is_resampled():
    write("in.tif", IMAGE, 0.2)
    write("psf.tif", spot(25, 2.4), 0.1)
    assert deconvolve("in.tif", "out.tif", "--psf", "psf.tif") == 0
    result = tifffile.imread("out.tif")
    assert np.std(result - foe.deconvolve(IMAGE, spot(13, 1.2), 3)) < 1
    np.testing.assert_array_equal(result, repeated("out.tif", IMAGE))


def test_a_file_with_channels_gives_a_psf_for_each():
    write("in.tif", both := np.stack([IMAGE] * 2), axes="CYX")
    write("psf.tif", psfs := np.stack([spot(11, 1.0), spot(11, 1.4)]), axes="CYX")
    assert deconvolve("in.tif", "out.tif", "--psf", "psf.tif") == 0
    np.testing.assert_array_equal(tifffile.imread("out.tif"), foe.deconvolve(both, list(psfs), 3))
    np.testing.assert_array_equal(tifffile.imread("out.tif"), repeated("out.tif", both))


def test_beads_give_the_psf():
    write("in.tif", IMAGE, 0.1)
    write("beads.tif", noisy(100 + 1e5 * np.tile(spot(41, 1.2), (2, 2)), 2).astype("f4"), 0.1)
    assert deconvolve("in.tif", "out.tif", "--beads", "beads.tif", "--bead-diameter", "0.05") == 0
    assert "4 bead(s)" in record_in(Path("out.tif"))["psf"][0]["description"]
    assert np.std(tifffile.imread("out.tif") - foe.deconvolve(IMAGE, spot(13, 1.2), 3)) < 1
    np.testing.assert_array_equal(tifffile.imread("out.tif"), repeated("out.tif", IMAGE))


def test_the_optics_come_from_the_metadata_unless_they_are_given():
    write_with_optics("in.ome.tif")
    image = read("in.ome.tif")
    shared = {"kind": "confocal", "numerical_aperture": 1.2, "refractive_index": 1.333}
    assert optics_in(image) == [shared | {"wavelength": pytest.approx(n)} for n in (460, 600)]
    assert voxel_size(image) == pytest.approx((0.5, 0.15, 0.15))
    _, red = psfs_for(image, OpticsRequest({"numerical_aperture": 1.0, "pinhole": [1, 2]}))
    expected = foe.Optics("confocal", 1.0, 600, 1.333, pinhole=2).psf((0.5, 0.15, 0.15))
    np.testing.assert_allclose(red.values, expected.values, atol=1e-9)
    assert deconvolve("in.ome.tif", "out.ome.tif") == 1
    assert deconvolve("in.ome.tif", "out.ome.tif", "--pinhole", "1") == 0
    np.testing.assert_array_equal(
        tifffile.imread("out.ome.tif"), repeated("out.ome.tif", np.stack([STACK] * 2))
    )


OPTICS = "--microscope widefield --na 1.4 --wavelength 520 --refractive-index 1.515"


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (f"{OPTICS} --voxel-size 0.3,0.1,0.1", 0, "computed for widefield, NA 1.4"),
        (OPTICS, 1, "how large its voxels are"),
        ("--na 1.4 --voxel-size 0.1,0.1", 1, "kind of microscope or the emission wavelength or"),
        ("--psf shifted.tif --method richardson-lucy --iterations 5", 0, "21 × 21 pixels"),
        ("--psf shifted.tif --iterations 5", 2, "needs none"),
        (f"{OPTICS} --voxel-size 0.3,0.1,0.1".replace("widefield", "confocal"), 1, "the pinhole"),
        ("--psf absent.tif", 2, "absent.tif does not exist"),
        ("--psf dark.tif", 2, "dark.tif cannot be used as a PSF: psf holds no light"),
        ("--psf shifted.tif --na 1.4", 2, "only one of them"),
        ("--psf shifted.tif --method split-moves", 2, "cannot model a blur"),
    ],
)
def test_what_the_command_says(options, status, message, capsys):
    write("in.tif", IMAGE)
    write("dark.tif", np.zeros((9, 9), "f4"))
    write("shifted.tif", np.roll(spot(21, 1), 6, 0))
    assert deconvolve("in.tif", "out.tif", *options.split()) == status
    assert message in capsys.readouterr().err
    assert Path("out.tif").exists() == (status == 0)


@pytest.mark.parametrize(
    ("size", "mode", "pinholes"),
    [
        (1.22 * 0.6 / 1.2, "LaserScanningConfocalMicroscopy", [1.3, 1.0]),  # as in the specimen
        (60 * 0.61, "SpinningDiskConfocal", [1.3, 1.0]),  # a disk lies in the objective's image
        (93.4, "LaserScanningConfocalMicroscopy", [None, None]),  # behind a scan head's own optics
    ],
)
def test_a_pinhole_is_read_only_if_its_magnification_is_known(size, mode, pinholes, capsys):
    write_with_optics("in.ome.tif")
    xml = tifffile.tiffcomment("in.ome.tif").replace("<Channel ", f'<Channel PinholeSize="{size}" ')
    xml = xml.replace("LensNA", 'NominalMagnification="60" LensNA')
    tifffile.tiffcomment(
        "in.ome.tif", xml.replace("LaserScanningConfocalMicroscopy", mode).encode()
    )
    assert [each.get("pinhole") for each in optics_in(read("in.ome.tif"))] == pinholes
    if None in pinholes:
        assert deconvolve("in.ome.tif", "out.ome.tif") == 1
        assert "does not give the pinhole" in capsys.readouterr().err


@pytest.mark.parametrize("output", ["out.tif", "out.ome.tif", "out.zarr"])
def test_a_missing_z_step_is_asked_for_and_a_given_voxel_size_is_kept(output, capsys):
    metadata = {"unit": "um", "axes": "ZYX"}
    tifffile.imwrite(
        "in.tif", STACK.astype("f4"), imagej=True, resolution=(8, 8), metadata=metadata
    )
    arguments = (
        "in.tif",
        output,
        *OPTICS.split(),
        "--method",
        "richardson-lucy",
        "--iterations",
        "2",
    )
    assert deconvolve(*arguments) == 1 and "voxel size" in capsys.readouterr().err
    assert deconvolve(*arguments, "--voxel-size", "0.3,0.1,0.1") == 0
    assert voxel_size(read(output)) == pytest.approx((0.3, 0.1, 0.1))
