"""The two denoising widgets, in a real viewer."""

import threading

import dask.array as da
import numpy as np
import pytest
import xarray
import zarr
from numba.core import event
from qtpy.QtWidgets import QApplication, QPushButton

import napari_foe as foe
from napari_foe.widgets.common import scope
from napari_foe.widgets.common.outputs import Output

from common import Counted, noisy, photograph, rms, step

CLEAN, NOISY = step()


def library(widget, image, **options):
    return foe.denoise(image, method=widget.settings.method, **options)


def test_run_clears_the_picture_live(viewer, widget, finish):
    image = noisy(photograph(), 25)
    layer, frames = viewer.add_image(image.copy()), []
    viewer.layers.events.inserted.connect(
        lambda added: added.value.events.data.connect(lambda e: frames.append(e.value.copy()))
    )
    buttons = {button.text(): button for button in widget.native.findChildren(QPushButton)}
    buttons["Run"].click()
    assert (buttons["Run"].isEnabled(), buttons["Stop"].isEnabled()) == (False, True)
    output = finish(widget)
    assert (buttons["Run"].isEnabled(), buttons["Stop"].isEnabled()) == (True, False)
    assert len({frame.tobytes() for frame in frames}) >= 3
    energies = widget.plot.graph.listDataItems()[0].yData
    assert (np.diff(energies) <= 0).all() and energies[-1] < 0.7 * energies[0]
    assert (output.data == library(widget, image)).all()
    assert (layer.data == image).all()
    assert "σ = 2" in widget.found.value


@pytest.mark.parametrize("solver", [None, foe.SplitMoves(maxflow="pymaxflow")], ids=repr)
def test_stop_keeps_the_best_image(viewer, dock, qtbot, solver):
    if solver:
        pytest.importorskip("maxflow")
    clean = np.tile(photograph(), (4, 4))
    viewer.add_image(image := noisy(clean, 25))
    widget = foe.denoise_layer(viewer, method="split-moves" if solver else "foe", solver=solver)
    qtbot.waitUntil(
        lambda: bool(widget.output) and rms(widget.output.data, image) > 3, timeout=90_000
    )
    widget.stop_button.native.click()
    assert not widget.running and widget.run_button.enabled
    kept = widget.output.data.copy()
    qtbot.wait(200)
    assert (widget.output.data == kept).all() and rms(kept, clean) < 24.9
    assert not widget.output.metadata["napari_foe"]["complete"]


def test_errors_are_notified_and_leave_it_usable(viewer, widget, run, errors):
    run(widget)
    assert "No image layer" in errors.pop()
    viewer.add_image(NOISY)
    for text in ("-1", "1,5"):
        widget.settings.sigma.value = text
        run(widget)
        assert "Noise σ must be" in errors.pop()
    widget.settings.sigma.value = "10"
    assert (run(widget).data == library(widget, NOISY, sigma=10)).all()


def test_any_error_in_the_worker_ends_the_run(viewer, experts, run, errors, monkeypatch):
    def fail(*_):
        raise NotImplementedError("no way")

    monkeypatch.setattr(foe.LevenbergMarquardt, "steps", fail)
    viewer.add_image(NOISY)
    run(experts)
    assert errors.pop() == "no way" and experts.run_button.enabled


@pytest.mark.parametrize("dtype", ["f2", ">u2", "i1"])
def test_awkward_dtypes_and_missing_values(viewer, widget, run, dtype):
    image = (NOISY / 2).astype(dtype)
    image[5, 5] = np.nan if dtype == "f2" else 0
    viewer.add_image(image)
    np.testing.assert_array_equal(run(widget).data, library(widget, image))


def test_the_output_keeps_place_and_look_also_for_a_rectangle(viewer, widget, run):
    layer = viewer.add_image(
        step((3, 64, 64))[1], scale=(5, 0.5, 2), translate=(1, 7, -9), rotate=25,
        affine=[[1, 0, 0, 0], [0, 1, 0.2, 3], [0, 0, 1, 4], [0, 0, 0, 1]], units=("s", "um", "um"),
        axis_labels=("t", "y", "x"), colormap="magma", contrast_limits=(20, 150), gamma=0.7,
    )  # fmt: skip
    whole = run(widget).data
    corners = [[1, 9.5, 19.5], [1, 9.5, 49.5], [1, 29.5, 49.5], [1, 29.5, 19.5]]
    placement = {
        name: getattr(layer, name) for name in ("scale", "translate", "rotate", "affine", "units")
    }
    viewer.add_shapes([corners], shape_type="rectangle", **placement)
    widget.scope.value = scope.RECTANGLE
    output = run(widget)
    assert rms(output.data, whole[1:2, 10:30, 20:50]) < 1
    np.testing.assert_allclose(output.data_to_world((0, 2, 3)), layer.data_to_world((1, 12, 23)))
    for name in ("units", "axis_labels", "colormap", "contrast_limits", "gamma"):
        assert getattr(output, name) == getattr(layer, name)


def test_the_plane_is_the_pair_of_displayed_axes(viewer, experts, run):
    viewer.add_image(stack := noisy(np.zeros((30, 20, 40)), 5))
    viewer.dims.order = (1, 0, 2)
    viewer.dims.set_current_step(1, 7)
    experts.scope.value = scope.PLANE
    assert (run(experts).data[:, 0] == foe.denoise(stack[:, 7])).all()


def test_the_visible_region(viewer, experts, run):
    viewer.add_image(noisy(photograph(), 9))
    viewer.window._qt_viewer.canvas.size = (300, 300)
    camera = viewer.window._qt_viewer.canvas.view.camera
    camera.rect = (120, 70, 60, 60)
    viewer.window._qt_viewer.canvas.on_draw(None)
    experts.scope.value = scope.VISIBLE
    output = run(experts)
    assert max(output.data.shape) < 200
    assert output.extent.world.mean(axis=0) == pytest.approx((100, 150), abs=2)


def test_a_stack_fills_from_the_viewed_plane_with_one_noise(viewer, experts, run, monkeypatch):
    def note(self, target, pixels):
        planes.append(target[0].start)
        write(self, target, pixels)

    planes, write = [], Output.write
    monkeypatch.setattr(Output, "write", note)
    viewer.add_image(stack := step((7, 48, 48))[1])
    viewer.dims.set_current_step(0, 4)
    assert (run(experts).data == foe.denoise(stack)).all()
    assert list(dict.fromkeys(planes)) == [4, 0, 1, 2, 3, 5, 6]
    assert viewer.dims.current_step[0] == 4


@pytest.mark.parametrize("kind", ["pyramid", "dask", "zarr", "xarray", "rgb"])
def test_kinds_of_layer(viewer, widget, run, kind):
    image = noisy(np.dstack([CLEAN] * 3), 10).astype("u1") if kind == "rgb" else NOISY
    wrap = {"dask": da.from_array, "zarr": zarr.array, "xarray": xarray.DataArray}.get(
        kind, np.array
    )
    viewer.add_image([image, image[::2, ::2]] if kind == "pyramid" else wrap(image))
    assert (run(widget).data == library(widget, image, rgb=kind == "rgb")).all()
    exec(widget.python(), names := {"viewer": viewer})
    assert (np.asarray(names["result"]) == widget.output.data).all()


def test_a_preview_follows_settings_and_reads_one_plane_off_the_main_thread(viewer, widget, qtbot):
    def shown(strength):
        record = widget.output.metadata["napari_foe"] if widget.output else {}
        return bool(record.get("complete")) and record["strength"] == strength

    planes = Counted(stack := step((50, 64, 64))[1])
    viewer.add_image(planes, contrast_limits=(0, 255))
    qtbot.wait(50)
    planes.reads.clear()
    widget.preview.value = True
    qtbot.waitUntil(lambda: shown(1), timeout=90_000)
    ours = [size for thread, size in planes.reads if thread is not threading.main_thread()]
    assert ours == [64 * 64]
    for strength in (1.2, 1.5, 2):
        widget.settings.strength.value = strength
    qtbot.waitUntil(lambda: shown(2), timeout=90_000)
    plane = viewer.dims.current_step[0]
    assert len(viewer.layers) == 2
    assert (widget.output.data[0] == library(widget, stack[plane], strength=2)).all()


def test_run_hides_the_preview_and_the_next_preview_is_on_top(viewer, experts, run, qtbot):
    viewer.add_image(NOISY, name="cells")
    experts.preview.value = True
    qtbot.waitUntil(lambda: len(viewer.layers) == 2, timeout=90_000)
    preview, output = viewer.layers["cells preview"], run(experts)
    assert not preview.visible
    experts.settings.strength.value = 2
    qtbot.waitUntil(lambda: preview.visible, timeout=90_000)
    assert list(viewer.layers)[1:] == [output, preview]


@pytest.mark.parametrize("change", ["none", "rename", "edit", "replace", "move"])
def test_a_second_run_reuses_only_an_untouched_output(viewer, experts, run, change):
    viewer.add_image(NOISY)
    first = run(experts)
    if change == "rename":
        first.name = "mine"
    elif change == "edit":
        first.data[3, 3] = 0
    elif change == "replace":
        first.data = first.data * 2
    elif change == "move":
        first.translate = (5, 5)
    kept, experts.settings.strength.value = first.data.copy(), 2
    second = run(experts)
    assert (second is first) == (change == "none") != (first.data == kept).all()


def test_checking_a_result(viewer, experts, run, finish):
    clean, layer = (
        viewer.add_image(photograph(), name="clean"),
        viewer.add_image(noisy(photograph(), 20)),
    )
    output, checks = run(experts), experts.checks
    checks.clean.value, checks.residual.value = clean, True
    finish(experts)
    np.testing.assert_allclose(viewer.layers[-1].data, layer.data - output.data, atol=1e-4)
    assert "looks like noise" in checks.verdict.value
    assert (
        f"→ {20 * np.log10(np.ptp(clean.data) / rms(output.data, clean.data)):.2f} dB"
        in checks.scores.value
    )
    for visible in (False, True):
        checks.flip_button.native.click()
        assert output.visible == visible


def test_labels_are_filled_in_and_any_name_survives_copy_as_python(viewer, widget, run):
    marks = np.zeros((64, 64), int)
    marks[20, 5:25] = 3
    viewer.add_image(np.where(marks, 999, NOISY), name="it's \"<b>\"\n')#\\")
    widget.marks.value = viewer.add_labels(marks, name="{dead}")
    widget.settings.strength.value = 1.35
    output = run(widget)
    assert rms(output.data[20, 5:25], 60) < 5
    widget.copy_python()
    exec(QApplication.clipboard().text(), names := {"viewer": viewer})
    assert (names["result"] == output.data).all()
    record = output.metadata["napari_foe"]
    assert (record["version"], record["strength"]) == (foe.__version__, 1.35)


def test_settings_go_to_a_file_and_back(viewer, experts, run, tmp_path, monkeypatch):
    def press(text, path):
        monkeypatch.setattr("napari_foe.widgets.common.controls.ask_path", lambda *_: str(path))
        next(b for b in experts.native.findChildren(QPushButton) if b.text() == text).click()

    foe.save_model(foe.load_model("small-3x3"), model := tmp_path / "mine.json")
    chosen = foe.Settings(
        model=str(model), strength=1.234, noise=foe.Noise(1e-6, 2e-7, 3), tile=40, dtype="int16",
        solver=foe.LevenbergMarquardt(max_steps=3),
    )  # fmt: skip
    chosen.save(tmp_path / "a.json")
    press("Load settings…", tmp_path / "a.json")
    press("Save settings…", tmp_path / "b.json")
    assert foe.Settings.load(tmp_path / "b.json") == chosen
    experts.settings.show(foe.Settings())
    press("Open a model…", model)
    viewer.add_image(NOISY)
    assert (run(experts).data == foe.denoise(NOISY, model="small-3x3")).all()


def test_writing_to_ome_zarr_opens_the_result_lazily(viewer, widget, finish, tmp_path, errors):
    stack = step((2, 3, 40, 48))[1]
    viewer.add_image(stack, axis_labels=("c", "z", "y", "x"), scale=(1, 2, 0.5, 0.5))
    widget.write_zarr(path := tmp_path / "out.zarr")
    output = finish(widget)
    assert isinstance(output.data, da.Array) and tuple(output.scale) == (1, 2, 0.5, 0.5)
    assert (output.data.compute() == library(widget, stack, channel_axis=0)).all()
    widget.write_zarr(path)
    assert "exists" in errors.pop()


def test_a_large_plane_is_written_as_a_pyramid(viewer, experts, finish, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_foe.io.ome_zarr._SMALLEST_LEVEL", 20)
    viewer.add_image(image := noisy(np.dstack([CLEAN] * 3), 10), rgb=True)
    experts.write_zarr(tmp_path / "out.zarr")
    full, half, _ = finish(experts).data
    assert (full.compute() == foe.denoise(image, rgb=True)).all()
    np.testing.assert_allclose(half[0, 0], full[:2, :2].mean(axis=(0, 1)))


def test_it_says_when_it_waits_for_the_compiler(viewer, experts, qtbot, finish, monkeypatch):
    def compiling(self, *arguments):
        with event.trigger_event("numba:compile", {"dispatcher": None, "args": ()}):
            seen.wait(60)
        yield from steps(self, *arguments)

    seen, steps = threading.Event(), foe.LevenbergMarquardt.steps
    monkeypatch.setattr(foe.LevenbergMarquardt, "steps", compiling)
    viewer.add_image(NOISY)
    experts.run()
    qtbot.waitUntil(lambda: experts.status.value.startswith("Compiling"), timeout=30_000)
    seen.set()
    assert rms(finish(experts).data, CLEAN) < 3


@pytest.mark.parametrize("key", ["photograph", "micrograph"])
def test_samples(viewer, dock, key):
    [layer] = viewer.open_sample("napari-foe", key)
    assert bool(foe.estimate_noise(layer.data).gain) == (key == "micrograph")
