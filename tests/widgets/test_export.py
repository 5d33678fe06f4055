"""Settings, stores, folders and methods text."""

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from napari_builtins.io import napari_write_image
from PIL import Image
from qtpy.QtWidgets import QApplication

import napari_foe as foe
from napari_foe.widgets.common import runner

from common import noisy, step

CLEAN, NOISY = step()


def test_settings_go_to_a_file_and_back(viewer, experts, run, press, tmp_path):
    foe.save_model(foe.load_model("small-3x3"), model := tmp_path / "mine.json")
    chosen = foe.Settings(
        model=str(model), strength=1.234, noise=foe.Noise(1e-6, 2e-7, 3, floor=1e-7), tile=40,
        dtype="int16", solver=foe.LevenbergMarquardt(max_steps=3), linked_axes=(0, 1),
        hot_pixels="keep", stripes="columns",
    )  # fmt: skip
    chosen.save(tmp_path / "a.json")
    press(experts, "Load settings…", tmp_path / "a.json")
    viewer.add_image(NOISY)
    press(experts, "Save settings…", tmp_path / "b.json")
    assert foe.Settings.load(tmp_path / "b.json") == chosen
    experts.settings.show(foe.Settings())
    press(experts, "Open a model…", model)
    assert (run(experts).data == foe.denoise(NOISY, model="small-3x3")).all()


def test_a_store_from_a_side_view_has_the_layers_order_and_place(
    viewer, experts, press, finish, tmp_path, errors
):
    stack = step((3, 2, 40, 48))[1]
    place = {"scale": (2, 1, 0.5, 0.5), "translate": (4, 0, 7, -9)}
    viewer.add_image(stack, axis_labels=("z", "c", "y", "x"), **place)
    viewer.dims.order = (1, 2, 0, 3)
    press(experts, "Write to OME-Zarr…", path := tmp_path / "out.zarr")
    output, expected = finish(experts), foe.denoise(stack, channel_axis=1)
    assert isinstance(output.data, da.Array) and (output.data.compute() == expected).all()
    assert {name: tuple(getattr(output, name)) for name in place} == place
    [scales] = (store := zarr.open_group(path)).attrs["multiscales"]
    assert [axis["name"] for axis in scales["axes"]] == ["c", "z", "y", "x"]
    assert (store["0"][:] == expected.swapaxes(0, 1)).all()
    assert scales["datasets"][0]["coordinateTransformations"][1]["translation"] == [0, 4, 7, -9]
    experts.write_zarr(path)
    assert "exists" in errors.pop()


def test_a_large_plane_is_written_as_a_pyramid(viewer, experts, finish, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_foe.io.pyramid.SMALLEST_LEVEL", 20)
    viewer.add_image(image := noisy(np.dstack([CLEAN] * 3), 10), rgb=True)
    experts.write_zarr(tmp_path / "out.zarr")
    full, half, _ = finish(experts).data
    assert (full.compute() == foe.denoise(image, rgb=True)).all()
    np.testing.assert_allclose(half[0, 0], full[:2, :2].mean(axis=(0, 1)))


def test_a_photograph_can_be_saved_by_napari_as_png(viewer, experts, run, tmp_path):
    viewer.add_image(noisy(np.dstack([CLEAN] * 3), 10).astype("u1"))
    result = run(experts)
    napari_write_image(str(tmp_path / "a.png"), *result.as_layer_data_tuple()[:2])
    np.testing.assert_array_equal(Image.open(tmp_path / "a.png"), result.data, strict=True)


@pytest.fixture
def folder(tmp_path):
    (raw := tmp_path / "raw").mkdir()
    for seed in range(3):
        tifffile.imwrite(raw / f"{seed}.tif", step(seed=seed)[1].astype("f4"))
    return raw


def test_a_folder(experts, press, finish, folder, tmp_path, warnings):
    (folder / "broken.tif").write_bytes(b"II*\0")
    experts.settings.strength.value = 1.5
    press(experts, "Process a folder…", folder, tmp_path / "out")
    finish(experts)
    for seed in range(3):
        expected = foe.denoise(tifffile.imread(folder / f"{seed}.tif"), strength=1.5)
        assert (tifffile.imread(tmp_path / "out" / f"{seed}.tif") == expected).all()
    assert "3 done, 0 kept, 0 skipped, 1 failed" in experts.status.value
    assert "broken.tif" in experts.export.summary.value and "1 failed" in warnings[-1]
    experts.settings.strength.value = 1
    for overwrite, done in [(False, "0 done"), (True, "3 done")]:
        experts.export.overwrite.value = overwrite
        press(experts, "Process a folder…", folder, tmp_path / "out")
        finish(experts)
        assert done in experts.status.value
        assert ('Tick "overwrite' in experts.export.summary.value) != overwrite


def test_a_stopped_folder_goes_on(experts, finish, folder, tmp_path, qtbot):
    tifffile.imwrite(folder / "1.tif", step((60, 64, 64))[1].astype("f4"))
    experts.export.batch(folder, out := tmp_path / "out")
    qtbot.waitUntil((out / "0.tif").exists, timeout=90_000)
    experts.stop()
    qtbot.waitUntil(lambda: not runner._RUNS, timeout=90_000)
    assert [path.name for path in out.iterdir()] == ["0.tif"]
    experts.export.batch(folder, out)
    finish(experts)
    assert "2 done, 1 kept" in experts.status.value


def test_the_methods_text(viewer, widget, run, press, errors):
    press(widget, "Copy methods text")
    assert "Click Run first" in errors.pop()
    viewer.add_image(step((2, 48, 48))[1], name="<b>cells</b>")
    widget.settings.strength.value = 1.25
    run(widget)
    press(widget, "Copy methods text")
    text, plan = QApplication.clipboard().text(), widget.results.current.plan
    steps = max(len(curve.yData) for curve in widget.plot.graph.listDataItems()) - 1
    solver = "Levenberg–Marquardt" if widget.settings.method == "foe" else "Split moves"
    for words in (foe.__version__, "strength of 1.25", f"{solver}, which took up to {steps} steps"):
        assert words in text
    assert f'"<b>cells</b>", the noise was estimated from the data ({plan.noises[0]})' in text
    assert ("solved together" in text) == bool(plan.linked)
