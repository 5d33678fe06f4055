"""The two denoising widgets, in a real viewer."""

import threading

import dask.array as da
import numpy as np
import pytest
import xarray
import zarr
from numba.core import event
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication, QPushButton

import napari_foe as foe
from napari_foe.widgets.common import scope
from napari_foe.widgets.common.outputs import OutputLayer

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
    assert (output.data == library(widget, image)).all()
    assert (layer.data == image).all()
    assert "σ = 2" in widget.findings.details.value


def test_the_curve_is_the_energy_of_each_step_and_falls(viewer, widget, run, monkeypatch):
    def noting(self, problem, start):
        raw.append(problem.energy(problem.noisy if kind is foe.LevenbergMarquardt else start))
        for each in steps(self, problem, start):
            energies.append(problem.energy(each.image))
            yield each

    kind = foe.LevenbergMarquardt if widget.settings.method == "foe" else foe.SplitMoves
    energies, raw, steps = [], [], kind.steps
    monkeypatch.setattr(kind, "steps", noting)
    viewer.add_image(noisy(photograph(64), 25))
    widget.settings.sigma.value = "25"
    run(widget)
    [curve] = widget.plot.graph.listDataItems()
    # The solver's own steps, and not the best so far, which could never rise.
    np.testing.assert_allclose(curve.yData, energies[-len(curve.yData) :], rtol=1e-4)
    assert len(curve.yData) >= 3 and curve.yData[-1] < curve.yData[0]
    # The curve may begin at a guide's start, which has done most of the work.
    assert curve.yData[-1] < 0.7 * raw[-1]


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
    widget.settings.sigma.value, widget.settings.noise.fields["gain"].value = "", "2"
    run(widget)
    assert "Gain goes with Noise σ" in errors.pop()
    widget.settings.sigma.value, widget.settings.noise.fields["gain"].value = "10", ""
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


def test_a_stack_fills_from_the_viewed_plane_with_one_noise(viewer, experts, run, monkeypatch):
    def note(self, target, pixels):
        planes.append(target[0].start)
        write(self, target, pixels)

    planes, write = [], OutputLayer.write
    monkeypatch.setattr(OutputLayer, "write", note)
    viewer.add_image(stack := step((7, 48, 48))[1])
    viewer.dims.set_current_step(0, 4)
    experts.settings.linked.value = ""
    assert (run(experts).data == foe.denoise(stack, linked_axes=())).all()
    assert list(dict.fromkeys(planes)) == [4, 0, 1, 2, 3, 5, 6]
    assert viewer.dims.current_step[0] == 4


@pytest.mark.parametrize("kind", ["pyramid", "dask", "zarr", "xarray", "rgb"])
def test_kinds_of_layer(viewer, widget, run, kind):
    image = noisy(np.dstack([CLEAN] * 3), 10).astype("u1") if kind == "rgb" else NOISY
    wrap = {"dask": da.from_array, "zarr": zarr.array, "xarray": xarray.DataArray}.get(
        kind, np.array
    )
    viewer.add_image([image, image[::2, ::2]] if kind == "pyramid" else wrap(image))
    options = {"rgb": True, "dtype": "u1"} if kind == "rgb" else {}
    np.testing.assert_array_equal(run(widget).data, library(widget, image, **options), strict=True)
    exec(widget.export.python(), names := {"viewer": viewer})
    assert (np.asarray(names["result"]) == widget.output.data).all()


def test_a_preview_follows_settings_and_reads_only_near_planes_in_its_worker(viewer, widget, qtbot):
    def shown(strength):
        record = widget.output.metadata["napari_foe"] if widget.output else {}
        return bool(record.get("complete")) and record["strength"] == strength

    planes = Counted(stack := step((100, 64, 64))[1])
    viewer.add_image(planes, contrast_limits=(0, 255))
    qtbot.wait(50)
    planes.reads.clear()
    widget.preview.value = True
    qtbot.waitUntil(lambda: shown(1), timeout=90_000)
    ours = [size for thread, size in planes.reads if thread is not threading.main_thread()]
    plan = widget.results.current.plan
    planes_needed = 1 + 2 * plan.methods[0].halo[0] if plan.linked else 1
    # A run of 32 is read to find motion and repeats.
    assert 64 * 64 <= sum(ours) <= 64 * 64 * (max(planes_needed, 32) + 1 if plan.linked else 1)
    for strength in (1.2, 1.5, 2):
        widget.settings.strength.value = strength
    qtbot.waitUntil(lambda: shown(2), timeout=90_000)
    plane = viewer.dims.current_step[0]
    assert len(viewer.layers) == 2
    expected = library(widget, stack, strength=2, region=np.s_[plane : plane + 1])
    assert (widget.output.data == expected).all()


def test_a_preview_that_is_cut_short_keeps_its_layer(viewer, experts, finish, qtbot):
    def cut_short():
        viewer.layers.events.inserted.disconnect(cut_short)
        QTimer.singleShot(0, experts.stop_button.native.click)

    viewer.add_image(NOISY, name="cells")
    viewer.layers.events.inserted.connect(cut_short)
    experts.preview.value = True
    qtbot.waitUntil(lambda: len(viewer.layers) == 2, timeout=90_000)
    finish(experts)
    before = viewer.layers[1].data
    experts.settings.strength.value = 2
    qtbot.waitUntil(lambda: viewer.layers[-1].data is not before, timeout=90_000)
    finish(experts)
    assert [layer.name for layer in viewer.layers] == ["cells", "cells preview"]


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
    assert "The check passed" in checks.verdict.value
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
    widget.targets.labels.value = viewer.add_labels(marks, name="{dead}")
    widget.settings.strength.value = 1.35
    output = run(widget)
    assert rms(output.data[20, 5:25], 60) < 5
    widget.export.copy_python()
    exec(QApplication.clipboard().text(), names := {"viewer": viewer})
    assert (names["result"] == output.data).all()
    record = output.metadata["napari_foe"]
    assert (record["version"], record["strength"]) == (foe.__version__, 1.35)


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
