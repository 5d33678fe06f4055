"""``napari-foe denoise`` and ``demo``, on files as they come from other programs."""

import os

import imagecodecs
import imageio.v3 as imageio
import numpy as np
import pytest
import tifffile
import zarr
from distributed import LocalCluster

import napari_foe as foe
from napari_foe.cli.main import main
from napari_foe.image import Image
from napari_foe.io import images
from napari_foe.pipeline.plan import Plan

from common import both_methods, rms, step

CLEAN, NOISY = step()
STACK = (step((3, 2, 40, 48))[1] * [[[10]], [[100]]]).astype("u2")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def denoise(*arguments):
    return main(["denoise", *map(str, arguments), "--model", "fast"])


def pictures(path):
    return [each for _, each in images.contents(path) if isinstance(each, Image)]


@both_methods
@pytest.mark.parametrize(
    "options", [{"compression": "lzw"}, {"compression": "zstd"}, {"byteorder": ">"}]
)
def test_tiff_variants_give_the_librarys_result(method, options):
    tifffile.imwrite("in.tif", image := NOISY.astype("u2"), **options)
    assert denoise("in.tif", "out.tif", "--method", method) == 0
    assert (tifffile.imread("out.tif") == foe.denoise(image, method=method, model="fast")).all()


@both_methods
@pytest.mark.parametrize("suffix", [".tif", ".zarr"])
def test_missing_values_and_tiny_planes(method, suffix, tmp_path):
    tifffile.imwrite("holes.tif", np.where(np.eye(64), np.nan, NOISY).astype("f2"))
    tifffile.imwrite("row.tif", NOISY[:1])
    for name in ("holes", "row"):
        assert denoise(f"{name}.tif", f"{name}-out{suffix}", "--method", method) == 0
        assert np.nanstd(pictures(tmp_path / f"{name}-out{suffix}")[0].data[:] - CLEAN[0]) < 8


@pytest.mark.parametrize("name", ["in.png", "in.pgm"])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_small_formats_keep_their_depth(name, dtype, tmp_path):
    imageio.imwrite(name, image := (NOISY * (1 if dtype == "u1" else 200)).astype(dtype))
    assert denoise(name, "out") == 0
    assert (imageio.imread(f"out/{name}") == foe.denoise(image, model="fast", dtype=dtype)).all()


def test_sixteen_bit_colour_png(tmp_path):
    image = (step((3, 40, 48))[1].transpose(1, 2, 0) * 200).astype("u2", order="C")
    (tmp_path / "in.png").write_bytes(imagecodecs.png_encode(image))
    assert denoise("in.png", "out.png") == 0
    result = imagecodecs.png_decode((tmp_path / "out.png").read_bytes())
    assert (result == foe.denoise(image, model="fast", rgb=True, dtype="u2")).all()


def test_imagej_metadata_is_kept():
    metadata = {"axes": "ZCYX", "spacing": 2.5, "unit": "um", "mode": "composite"}
    tifffile.imwrite(
        "in.tif", STACK, imagej=True, resolution=(4, 4), metadata=metadata, byteorder=">"
    )
    assert denoise("in.tif", "out.tif") == 0
    with tifffile.TiffFile("out.tif") as file:
        assert (file.series[0].axes, file.pages.first.resolution) == ("ZCYX", (4, 4))
        assert (file.imagej_metadata["spacing"], file.imagej_metadata["unit"]) == (2.5, "um")
        assert (file.asarray() == foe.denoise(STACK, model="fast", channel_axis=1)).all()


def test_ome_metadata_survives_a_trip_through_zarr():
    names = ["DAPI <&> µ", "=GFP"]
    metadata = {
        "axes": "TCYX",
        "PhysicalSizeX": 0.2,
        "PhysicalSizeY": 0.3,
        "Channel": {"Name": names},
    }
    tifffile.imwrite("in.ome.tif", STACK, metadata=metadata)
    assert denoise("in.ome.tif", "between.zarr") == denoise("between.zarr", "out.ome.tif") == 0
    group = zarr.open_group("between.zarr", mode="r")
    [pyramid] = group.attrs["multiscales"]
    assert [axis["name"] for axis in pyramid["axes"]] == list("tcyx")
    assert pyramid["datasets"][0]["coordinateTransformations"][0]["scale"] == [1, 1, 0.3, 0.2]
    assert (group["0"][:] == foe.denoise(STACK, model="fast", channel_axis=1)).all()
    pixels = tifffile.xml2dict(tifffile.tiffcomment("out.ome.tif"))["OME"]["Image"]["Pixels"]
    assert [channel["Name"] for channel in pixels["Channel"]] == names
    assert (pixels["PhysicalSizeX"], pixels["PhysicalSizeXUnit"], pixels["SizeT"]) == (0.2, "µm", 3)


def test_channels_that_a_file_does_not_name_are_found():
    tifffile.imwrite("in.tif", STACK[0])
    assert denoise("in.tif", "out.tif") == 0
    assert (tifffile.imread("out.tif") == foe.denoise(STACK[0], model="fast", channel_axis=0)).all()


def test_a_settings_file_and_its_overrides():
    tifffile.imwrite("in.tif", NOISY)
    foe.Settings(strength=2, noise=foe.Noise(4), dtype="u1").save("settings.json")
    assert denoise("in.tif", "out.tif", "--settings", "settings.json", "--sigma", 6) == 0
    expected = foe.denoise(NOISY, 6, model="fast", strength=2, dtype="u1")
    assert (tifffile.imread("out.tif") == expected).all()


def test_nothing_is_overwritten_unasked(tmp_path):
    tifffile.imwrite("in.tif", NOISY)
    (tmp_path / "out.tif").write_text("mine")
    (tmp_path / "notes.zarr").mkdir()
    os.link("in.tif", "alias.tif")
    for target in ("in.tif", ".", "alias.tif", "notes.zarr"):
        assert denoise("in.tif", target, "--overwrite") != 0
    assert denoise("in.tif", "out.tif") == 1
    assert (tmp_path / "out.tif").read_text() == "mine"
    assert denoise("in.tif", "out.tif", "--overwrite") == 0
    assert (tifffile.imread("in.tif") == NOISY).all()


def test_a_batch_outlives_a_bad_file_and_resumes(tmp_path, capsys):
    for name in ("a [1].tif", "b.tif", "c.TIF"):
        tifffile.imwrite(name, NOISY)
    os.truncate("b.tif", 5000)
    assert denoise(".", "out") == 1
    assert "b.tif" in capsys.readouterr().err
    assert sorted(os.listdir("out")) == ["a [1].tif", "c.TIF"]  # noqa: PTH208
    written = (tmp_path / "out" / "a [1].tif").stat().st_mtime_ns
    tifffile.imwrite("b.tif", NOISY)
    assert denoise("*.tif", "out") == 0
    assert (tmp_path / "out" / "a [1].tif").stat().st_mtime_ns == written
    assert denoise("*.tif", "out", "--strength", 2) == 1


@pytest.mark.parametrize("name", ["out.zarr", "out.tif"])
def test_an_interrupted_output_is_hidden_and_a_zarr_resumes(name, tmp_path, monkeypatch):
    def counted(self, *arguments):
        if len(calls) == 40:
            calls.append("break")
            raise KeyboardInterrupt
        calls.append(self)
        return run(self, *arguments)

    stack, calls, run = step((60, 24, 24))[1], [], Plan.solve
    zarr.save_array("in.zarr", stack)
    expected = foe.denoise(stack, model="fast")
    monkeypatch.setattr(Plan, "solve", counted)
    with foe.threads(1):
        assert denoise("in.zarr", name) == 130
        assert not (tmp_path / name).exists()
        assert denoise("in.zarr", name) == 0
    assert (pictures(tmp_path / name)[0].data[:] == expected).all()
    assert (len(calls) < 90) == name.endswith(".zarr")


def test_a_scheduler_does_the_work():
    zarr.save_array("in.zarr", stack := STACK[:, 0])
    with LocalCluster(n_workers=1, dashboard_address=None, host="127.0.0.1") as cluster:
        assert denoise("in.zarr", "out.zarr", "--scheduler", cluster.scheduler_address) == 0
        assert cluster.scheduler.n_tasks >= 3
    assert (zarr.open_array("out.zarr/0")[:] == foe.denoise(stack, model="fast")).all()


def test_every_reference_file_keeps_its_shape_and_axes(data, tmp_path, capsys):
    folders = data / "formats", data / "formats" / "companion", data / "microscopy"
    assert denoise(*folders, "out") == 1
    assert "shapes_lzw_palette.tif: its pixels are indices" in capsys.readouterr().err
    for path in (path for folder in folders for path in images.images_in(folder)):
        if "palette" not in path.name:
            for old, new in zip(
                pictures(path), pictures(tmp_path / "out" / path.name), strict=True
            ):
                assert (new.axes, new.data.shape) == (old.axes, old.data.shape)
                assert (new.channel_names, new.spacing, new.units) == (
                    old.channel_names,
                    old.spacing,
                    old.units,
                )
                assert np.mean(new.data) == pytest.approx(np.mean(old.data), rel=0.01)


def test_the_demo_draws_a_picture_without_a_display(monkeypatch):
    monkeypatch.setattr("napari_foe.cli.demo.has_display", lambda: False)
    assert main(["demo"]) == 0
    before, after, _ = np.hsplit(imageio.imread("napari-foe-demo.png")[40:].astype(float), 3)
    assert rms(np.diff(after)) < 0.5 * rms(np.diff(before))
