"""Saving layers from napari, and opening our own files there."""

from collections import deque

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from napari.components import ViewerModel
from npe2 import PluginManifest

import napari_foe as foe
from napari_foe.batch.streaming import write_result
from napari_foe.image import Image
from napari_foe.io.layers import open_levels
from napari_foe.pipeline.plan import Plan

from common import ROOT
from files import (
    GREY,
    PHOTO,
    STACK,
    denoise,
    expected,
    images,
    ome_zarr,
    pixels,
    valid_store,
    valid_xml,
    write_lif,
)

RECORD = {"version": "0.1.0", "method": "foe", "strength": 2}
PLACE = {"scale": [2, 0.5, 0.25], "translate": [4, 0, -3], "units": ["um", "um", "nm"]}
every_format = pytest.mark.parametrize("name", ["out.tif", "out.ome.tif", "out.zarr"])


@pytest.fixture
def viewer(npe2pm):
    npe2pm.register(PluginManifest.from_distribution("napari"))
    npe2pm.register(PluginManifest.from_file(ROOT / "src" / "napari_foe" / "napari.yaml"))
    return ViewerModel()


def reopened(path):
    return ViewerModel().open(path, plugin="napari-foe")


def assert_same(new, old):
    levels = zip(
        *([each.data] if not each.multiscale else each.data for each in (new, old)), strict=True
    )
    np.testing.assert_array_equal(*map(np.asarray, next(levels)))
    for name in ("name", "rgb", "units", "axis_labels", "metadata", "contrast_limits"):
        assert getattr(new, name) == getattr(old, name), name
    corners = np.eye(old.ndim + 1, old.ndim)
    np.testing.assert_allclose(*([each.data_to_world(at) for at in corners] for each in (new, old)))


@every_format
def test_a_result_comes_back_in_its_place(viewer, name):
    layer = viewer.add_image(STACK[:, 0].astype("f4"), name="=a <b> µ", **PLACE)
    layer.metadata["napari_foe"] = RECORD
    assert layer.save(name, plugin="napari-foe") == [name]
    assert_same(*reopened(name), layer)
    [image] = images(name)
    assert (image.axes, image.units) == ("ZYX", ("micrometer", "micrometer", "nanometer"))
    np.testing.assert_allclose([image.spacing, image.origin], [PLACE["scale"], PLACE["translate"]])


@every_format
def test_layers_on_one_grid_become_channels(viewer, name):
    options = {"name": ["DAPI", "GFP"], "colormap": ["blue", "green"]}
    layers = viewer.add_image(
        STACK, channel_axis=1, **options, **{k: [v] * 2 for k, v in PLACE.items()}
    )
    for index, layer in enumerate(layers):
        layer.metadata = {"napari_foe": RECORD | {"strength": index}}
    viewer.layers.save(name, plugin="napari-foe")
    for new, old in zip(reopened(name), layers, strict=True):
        assert_same(new, old)
        assert (new.colormap.name, new.blending) == (old.colormap.name, old.blending)
    [image] = images(name)
    assert (image.channel_names, image.native["colours"]) == (("DAPI", "GFP"), ("0000FF", "00FF00"))
    if name == "out.zarr":
        valid_store(name)
    elif name == "out.ome.tif":
        assert valid_xml(tifffile.tiffcomment(name)).images[0].pixels.physical_size_z == 2


LAYERS = {
    "colour": (PHOTO, {"rotate": 30}),
    "colour movie": (np.stack([PHOTO, PHOTO // 2]), {"axis_labels": ["t", "y", "x"]}),
    "z before time": (STACK, {"axis_labels": ["z", "t", "y", "x"], "scale": [2, 3, 1, 1]}),
    "channels last": (PHOTO / 7, {"rgb": False, "axis_labels": ["y", "x", "channel"]}),
    "one plane thick": (STACK[:1, :, :, :], {"translate": [5, 0, 0, 0]}),
    "flipped": (GREY > 100, {"scale": [-2, 1]}),
    "lazy pyramid": ([da.from_array(GREY), da.from_array(GREY[::2, ::2])], {}),
    "stored": (zarr.array(STACK, chunks=(3, 1, 16, 16)), {"contrast_limits": [0, 900]}),
}


@every_format
@pytest.mark.parametrize("kind", LAYERS)
def test_any_layer_comes_back_as_it_was(viewer, kind, name):
    layer = viewer.add_image(LAYERS[kind][0], **LAYERS[kind][1])
    layer.save(name, plugin="napari-foe")
    assert_same(*reopened(name), layer)


@every_format
def test_an_axis_in_seconds_is_time(viewer, name):
    viewer.add_image(STACK[:, 0], scale=[0.5, 1, 1], units=["ms", "um", "um"]).save(
        name, plugin="napari-foe"
    )
    [image] = images(name)
    assert (image.axes, image.spacing[0], image.units[0]) == ("TYX", 0.5, "millisecond")


def test_a_plain_tif_takes_what_ome_cannot_hold(viewer):
    layer = viewer.add_image(np.arange(64).reshape((2,) * 6), scale=[3] * 6)
    layer.save("out.tif", plugin="napari-foe")
    assert_same(*reopened("out.tif"), layer)


@every_format
def test_unlike_layers_and_positions_are_separate_images(viewer, name):
    layers = viewer.add_image(GREY, name="a"), viewer.add_image(STACK[0], name="b", **PLACE)
    viewer.layers.save(name, plugin="napari-foe")
    for new, old in zip(reopened(name), layers, strict=True):
        assert_same(new, old)
    viewer.add_image(STACK[0], axis_labels=["position", "y", "x"]).save(name, plugin="napari-foe")
    assert [image.axes for image in images(name)] == ["YX", "YX"]
    for position, layer in enumerate(reopened(name)):
        assert layer.translate[0] == position
        assert (np.asarray(layer.data) == STACK[0, position]).all()


@every_format
def test_the_commands_result_opens_as_calibrated_channels(viewer, name):
    omero = {"channels": [{"label": "a", "color": "FF8000"}, {"label": "b", "color": "00FF00"}]}
    ome_zarr("in.zarr", STACK[0], "cyx", [1, 0.5, 0.25], omero=omero)
    assert denoise("in.zarr", name) == 0
    layers = reopened(name)
    assert [layer.name for layer in layers] == ["out a", "out b"]
    assert layers[0].colormap.colors[-1] == pytest.approx([1, 0.5, 0, 1], abs=0.01)
    for layer, right in zip(layers, expected(STACK[0], channel_axis=0), strict=True):
        assert (np.asarray(layer.data) == right).all()
        assert (layer.scale.tolist(), str(layer.units[0])) == ([0.5, 0.25], "micrometer")
        assert layer.metadata["napari_foe"]["source"]["name"] == "in.zarr"


@every_format
def test_a_photographs_result_opens_in_colour(viewer, name):
    tifffile.imwrite("in.tif", PHOTO)
    assert denoise("in.tif", name) == 0
    [layer] = reopened(name)
    assert layer.rgb
    assert (np.asarray(layer.data) == expected(PHOTO, rgb=True, dtype="u1")).all()


@pytest.mark.parametrize("name", ["result-0.1.0.tif", "result-0.1.0.zarr"])
def test_the_first_releases_results_open(viewer, name):
    [layer] = reopened(ROOT / "tests" / "stored" / name)
    assert (layer.scale.tolist(), layer.metadata["napari_foe"]["version"]) == ([0.5, 0.25], "0.1.0")


def test_other_files_are_never_replaced(viewer):
    tifffile.imwrite("other.ome.tif", GREY)
    ome_zarr("other.zarr", GREY, "yx")
    [layer] = viewer.open("other.ome.tif")
    with pytest.raises(FileExistsError, match="not written by napari-foe"):
        layer.save("other.ome.tif", plugin="napari-foe")
    layer.save("raw.tif", plugin="napari-foe")
    assert denoise("other.zarr", "raw.tif", "--overwrite") == 1
    assert (pixels("raw.tif") == GREY).all()


@pytest.mark.parametrize("name", ["out.ome.tif", "out.zarr"])
def test_a_region_is_written_in_its_place_and_in_the_layers_order(name):
    volume, region = STACK[:, 0], np.s_[1:, 8:, :20]
    image = Image(volume, "ZYX", None, (2, 0.5, 0.25), ("micrometer",) * 3, (4, 0, -3))
    deque(write_result(name, Plan(image, foe.Settings(model="fast"), region)), 0)
    [found] = images(name)
    assert (found.axes, found.origin) == ("ZYX", (6, 4, -3))
    assert (pixels(name) == expected(volume, region=region)).all()


@pytest.mark.parametrize("name", ["out.tif", "out.zarr"])
@pytest.mark.parametrize("axes", ["ZTYX", "QCYX", "TPYX", "YXS", "YXC"])
def test_a_written_result_opens_with_its_images_axes(name, axes):
    image = Image(STACK if len(axes) == 4 else PHOTO, axes, rgb="S" in axes)
    plan = Plan(image, foe.Settings(model="fast", noise=foe.Noise(10), linked_axes=()))
    deque(write_result(name, plan), 0)
    [level] = open_levels(name, plan.image)
    np.testing.assert_array_equal(level, plan.run())


def test_a_fiji_tiff_opens_as_in_fiji(viewer):
    ramp = np.arange(256, dtype="u1")
    tables = [np.stack([0 * ramp, ramp, ramp]), np.stack([ramp, ramp[::-1], ramp // 2])]
    metadata = {"axes": "ZCYX", "unit": "um", "spacing": 2, "LUTs": tables}
    metadata |= {"Ranges": (5, 900, 0, 9000), "Labels": ["DAPI", "GFP"] * 3}
    tifffile.imwrite("in.tif", STACK, imagej=True, resolution=(4, 4), metadata=metadata)
    first, second = layers = reopened("in.tif")
    for channel, layer in enumerate(layers):
        assert (layer.data == STACK[:, channel]).all() and layer.axis_labels == ("z", "y", "x")
        assert (layer.scale.tolist(), str(layer.units[0])) == ([2, 0.25, 0.25], "micrometer")
    assert (first.name, first.colormap.name, first.contrast_limits) == ("in DAPI", "cyan", [5, 900])
    assert second.colormap.colors[:, :3] == pytest.approx(tables[1].T / 255)
    tifffile.imwrite("bare.tif", STACK, imagej=True, metadata={"axes": "ZCYX"})
    assert [layer.colormap.name for layer in reopened("bare.tif")] == ["red", "green"]


@pytest.mark.parametrize("in_memory", [1 << 28, 0])
def test_ome_scanimage_and_signed_tiffs_open_with_their_meaning(viewer, in_memory, monkeypatch):
    monkeypatch.setattr("napari_foe.io.tiff.reading._IN_MEMORY", in_memory)
    metadata = {"axes": "TCYX", "PhysicalSizeX": 0.5, "Channel": {"Color": [65535, 16711935]}}
    tifffile.imwrite("in.ome.tif", STACK, metadata=metadata)
    found = [(layer.colormap.name, layer.scale[2]) for layer in reopened("in.ome.tif")]
    assert found == [("blue", 0.5), ("green", 0.5)]
    text = "state.acq.numberOfChannelsSave=2\rstate.acq.frameRate=4"
    with tifffile.TiffWriter("scan.tif") as file:
        for page in STACK.reshape(6, 40, 48):
            file.write(page, description=text, metadata=None)
    _, second = reopened("scan.tif")
    assert (np.asarray(second.data) == STACK[:, 1]).all() and second.scale[0] == 0.25
    signed = {"cf": 0, "c0": -32768, "c1": 1, "axes": "ZYX"}
    tifffile.imwrite("signed.tif", STACK[:, 0], imagej=True, metadata=signed)
    assert (np.asarray(reopened("signed.tif")[0].data[1, 5:]) == STACK[1, 0, 5:] - 32768.0).all()


def planes_in_reach(viewer, layer, axis):
    """Return the indices of `layer` at the steps of a slider."""
    start, _, step = viewer.dims.range[axis]
    points = start + step * np.arange(viewer.dims.nsteps[axis])
    return set(np.rint((points - layer.translate[axis]) / layer.scale[axis]).tolist())


@pytest.mark.parametrize("seed", range(12))
def test_the_slider_reaches_every_plane_at_any_stage_position(viewer, seed):
    random = np.random.default_rng(seed)
    step, count = random.choice([0.1, 0.3, 0.7]), int(random.integers(2, 12))
    starts = [4016.68, *random.uniform(4010, 4020, seed % 3)]
    with tifffile.TiffWriter("in.ome.tif") as file:
        for start in starts:
            planes = {"PositionZ": [start] * count, "PositionZUnit": ["µm"] * count}
            metadata = {"axes": "ZYX", "PhysicalSizeZ": step, "Plane": planes}
            file.write(np.stack([GREY] * count), photometric="minisblack", metadata=metadata)
    for layer, start in zip(viewer.open("in.ome.tif", plugin="napari-foe"), starts, strict=True):
        assert planes_in_reach(viewer, layer, 0) >= set(range(count))
        assert layer.scale[0] == pytest.approx(step, rel=1e-9)
        assert layer.translate[0] == pytest.approx(start, abs=step / 2 if starts[1:] else 1e-9)


def test_a_movie_and_a_stack_of_one_file_do_not_share_a_slider(viewer):
    with tifffile.TiffWriter("in.ome.tif") as file:
        for axes in ("TYX", "ZYX"):
            file.write(STACK[:, 0], photometric="minisblack", metadata={"axes": axes})
    movie, stack = viewer.open("in.ome.tif", plugin="napari-foe")
    assert (movie.axis_labels, stack.axis_labels) == (tuple("tzyx"), tuple("zyx"))
    assert (movie.data[:, 0] == stack.data).all()


def test_the_series_of_a_lambda_scan_share_the_slider_of_wavelengths(viewer, data):
    layers = viewer.open(data / "vendor/readlif_lambda.lif", plugin="napari-foe")
    assert {layer.axis_labels[-3:] for layer in layers} == {("spectrum", "y", "x")}
    assert viewer.dims.nsteps[:3] == (2, 11, 51)
    assert viewer.dims.range[2] == pytest.approx((490, 740, 5))
    for layer in layers:
        assert planes_in_reach(viewer, layer, -3) >= set(range(layer.data.shape[-3]))


def test_napari_is_told_of_a_series_that_is_left_out_and_its_name_is_no_markup(viewer):
    write_lif("in.lif", ("a", GREY[None], {}), ("<b>b", GREY[None], {"body": b""}))
    with pytest.warns(UserWarning, match='in.lif: The series "‹b>b" is left out'):
        assert len(reopened("in.lif")) == 1
