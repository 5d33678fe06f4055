"""ImageJ's files, with ImageJ itself as the judge of what they and their results mean."""

import json

import imageio.v3 as imageio
import numpy as np
import pytest
import tifffile

from napari_foe.io.layers import write_layers

from files import PHOTO, STACK, denoise, images, pixels, valid_store, valid_xml


def same_meaning(before, after, *keys):
    for key in keys:
        assert after[key] == pytest.approx(before[key]), key
    assert after["means"] == pytest.approx(before["means"], rel=0.01)


def test_a_hyperstack_keeps_all_that_imagej_knows(imagej):
    before = imagej("hyperstack", "in.tif")
    assert denoise("in.tif", "out.tif") == 0
    keys = "czt", "steps", "units", "corner", "labels", "luts"
    same_meaning(before, imagej("describe", "out.tif"), *keys)


def test_imagejs_calibration_reaches_the_ome_formats(imagej):
    """ImageJ leaves out a spacing of 1, and escapes the Greek mu."""
    assert imagej("hyperstack", "in.tif")["corner"][0] == -3
    assert denoise("in.tif", "out.zarr") == denoise("in.tif", "out.ome.tif") == 0
    attributes = valid_store("out.zarr")
    [pyramid] = attributes["multiscales"]
    units = ["minute", None, "micrometer", "nanometer", "micrometer"]
    assert [axis.get("unit") for axis in pyramid["axes"]] == units
    scale, shift = pyramid["datasets"][0]["coordinateTransformations"]
    assert scale["scale"] == pytest.approx([3, 1, 1, 500, 0.25])
    assert shift["translation"] == [0, 0, 0, 0, -3]
    assert [channel["color"] for channel in attributes["omero"]["channels"]] == ["FF0000", "00FFFF"]
    stored = valid_xml(tifffile.tiffcomment("out.ome.tif")).images[0].pixels
    assert (stored.physical_size_z, stored.physical_size_y_unit.value) == (1, "nm")
    assert stored.planes[0].position_x == -3


@pytest.mark.parametrize("kind", ["signed", *(f"function {n}" for n in (0, 1, 4, 5, 6, 7, 21))])
def test_calibrated_intensities_measure_the_same(imagej, kind):
    before = imagej(kind, "in.tif")
    stored = f"uint{before['bits']}"
    assert denoise("in.tif", "a.tif") == denoise("in.tif", "b.tif", "--dtype", stored) == 0
    for name in ("a.tif", "b.tif"):
        assert imagej("describe", name)["means"] == pytest.approx(before["means"], rel=0.015)


def test_signed_intensities_are_kept_or_refused_in_other_formats(imagej, capsys):
    assert imagej("signed", "in.tif")["means"] == pytest.approx([-500], abs=1)
    assert denoise("in.tif", "out.zarr") == 0
    assert pixels("out.zarr")[:, :20].mean() == pytest.approx(-500, abs=1)
    assert denoise("in.tif", "out.png") == denoise("in.tif", "a.ome.tif", "--dtype", "uint16") == 1
    assert capsys.readouterr().err.count("signed or calibrated") == 2


@pytest.mark.parametrize("kind", ["red", "green", "inverted", "inverted 16-bit"])
def test_a_lookup_table_is_kept(imagej, kind):
    before = imagej(kind, "in.tif")
    assert denoise("in.tif", "out.tif") == 0
    same_meaning(before, imagej("describe", "out.tif"), "luts")


@pytest.mark.parametrize("kind", ["8-bit color", "green", "inverted"])
def test_the_picture_is_the_one_that_imagej_shows(imagej, kind):
    shown = imagej(kind, "in.tif")["colour"]
    assert denoise("in.tif", "out.png") == 0
    colours = imageio.imread("out.png", mode="RGB")[4:36, 4:20].mean(axis=(0, 1))
    assert colours == pytest.approx(shown, abs=2)


def test_a_photograph_opens_in_imagej(imagej):
    tifffile.imwrite("in.tif", PHOTO)
    assert denoise("in.tif", "out.tif") == 0
    assert imagej("describe", "out.tif")["bits"] == 24


def test_micro_managers_units_order_and_names(imagej):
    data, names = STACK.swapaxes(0, 1), ["DAPI", "GFP µ"]
    text = "ImageJ=1.51\nimages=6\nchannels=2\nslices=3\norder=zct\nhyperstack=true\nunit=um\n"
    info = tifffile.imagej_metadata_tag({"Info": json.dumps({"ChNames": names})}, "<")
    options = {"resolution": (40000, 40000), "resolutionunit": "CENTIMETER", "extratags": info}
    tifffile.imwrite(
        "in.tif", data, description=text, metadata=None, photometric="minisblack", **options
    )
    assert imagej("describe", "in.tif")["steps"][:2] == pytest.approx([0.25, 0.25])
    assert denoise("in.tif", "out.tif") == denoise("in.tif", "out.zarr") == 0
    after = imagej("describe", "out.tif")
    assert (after["czt"], after["labels"]) == ([2, 3, 1], names * 3)
    assert after["steps"][:3] == pytest.approx([0.25, 0.25, 1])
    assert after["means"] == pytest.approx([600, 6000] * 3, rel=0.03)
    [image] = images("out.zarr")
    assert (image.axes, image.channel_names) == ("CZYX", tuple(names))
    assert (image.spacing[2:], image.units[2:]) == ((0.25, 0.25), ("micrometer",) * 2)


def test_layers_saved_as_tif_have_their_scale_in_imagej(imagej):
    place = {"scale": [2, 0.5, 0.25], "translate": [4, 0, -3], "units": ["micrometer"] * 3}
    layers = [(STACK[:, n], place | {"name": name}, "image") for n, name in enumerate("ab")]
    write_layers("out.tif", layers)
    found = imagej("describe", "out.tif")
    assert (found["czt"], found["labels"], found["units"][0]) == ([2, 3, 1], ["a", "b"] * 3, "µm")
    np.testing.assert_allclose([found["steps"][:3], found["corner"]], [[0.25, 0.5, 2], [-3, 0, 4]])
