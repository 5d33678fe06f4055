"""The check, the error map, survival and the report, as the window shows them."""

import time

import numpy as np
import tifffile
from pyqtgraph import FillBetweenItem
from qtpy.QtWidgets import QApplication

import napari_foe as foe
from napari_foe.io.layers import read_layers
from napari_foe.widgets.common.clock import Clock
from napari_foe.widgets.common.runner import Run

from common import noisy, photograph

MOVIE = noisy(np.stack([photograph(96)] * 6), 15)


def test_a_finding_leads_to_its_place(viewer, dock, run):
    stack = noisy(np.zeros((4, 96, 96)), 5)
    stack[3, 68:73, 18:23] += 18
    viewer.add_image(stack, scale=(2, 0.5, 0.5), name="<i>cells")
    widget = dock("Split-move denoising")
    widget.settings.strength.value = 5
    record = run(widget).metadata["napari_foe"]["check"]
    assert not record["passed"] and "Lower the strength" in widget.checks.verdict.value
    widget.checks.findings.itemClicked.emit(widget.checks.findings.item(0))
    assert viewer.dims.current_step[0] == 3
    np.testing.assert_allclose(viewer.scene.camera.center[-2:], (35, 10), atol=1.6)


def test_the_error_is_a_layer_and_a_band(viewer, experts, run, press, finish):
    viewer.add_image(MOVIE, name="cells")
    run(experts)
    press(experts, "Error map")
    finish(experts)
    assert (viewer.layers["cells expected error"].data == foe.estimate_error(MOVIE)).all()
    experts.trace.where.value = viewer.add_points([[40, 50]])
    finish(experts)
    assert (
        experts.trace.trace.error == viewer.layers["cells expected error"].data[:, 40, 50]
    ).all()
    assert any(isinstance(item, FillBetweenItem) for item in experts.trace.graph.plotItem.items)


def test_survival_and_a_report(viewer, experts, run, press, finish, tmp_path):
    viewer.add_image(MOVIE, name="<script>cells")
    run(experts)
    press(experts, "What would survive?")
    finish(experts)
    curves = experts.checks.evidence.graph.listDataItems()
    assert len(curves) == 3 and all(curve.yData[-1] > 85 for curve in curves)
    assert (
        sum(isinstance(i, FillBetweenItem) for i in experts.checks.evidence.graph.plotItem.items)
        == 3
    )
    viewer.dims.set_current_step(0, 4)
    press(experts, "Write a report…", tmp_path / "report")
    finish(experts)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;script&gt;cells" in page and "<script>" not in page and "The check passed" in page
    assert "What was in view" in page and "from plane 4, row" in page


def test_the_methods_text_is_that_of_a_folder_or_of_a_reopened_result(
    viewer, experts, run, press, finish, tmp_path
):
    viewer.add_image(MOVIE[0], name="earlier")
    run(experts)
    (tmp_path / "raw").mkdir()
    tifffile.imwrite(tmp_path / "raw" / "later.tif", MOVIE[1])
    experts.settings.strength.value = 1.1
    press(experts, "Process a folder…", tmp_path / "raw", tmp_path / "out")
    finish(experts)
    press(experts, "Copy methods text")
    text = QApplication.clipboard().text()
    assert "later.tif" in text and "earlier" not in text and not experts.checks.verdict.value
    viewer.layers.clear()
    [(data, settings, _)] = read_layers(tmp_path / "out" / "later.tif")
    viewer.add_image(data, **settings)
    QApplication.clipboard().clear()
    press(experts, "Copy methods text")
    assert QApplication.clipboard().text() == text and "strength of 1.1" in text


def test_compiling_is_not_counted_as_solving(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    clock = Clock(run := Run())
    now[0] += 7
    clock.with_time_left("Working", 0.0)
    run.on_start(None)
    now[0] += 30
    run.on_end(None)
    now[0] += 2
    assert clock.with_time_left("Working", 0.5) == "Working, about 2 s left"


def test_the_motion_is_said_and_plotted_and_can_be_ignored(viewer, experts, run, press):
    scene = photograph(160)
    viewer.add_image(noisy(np.stack([scene[20:100, 2 * t :][:, :80] for t in range(12)]), 15))
    run(experts)
    assert "follow the motion" in experts.findings.line.value
    press(experts, "Motion")
    down, across = (curve.yData for curve in experts.trace.graph.listDataItems())
    np.testing.assert_allclose([down, across], [np.zeros(12), -2 * np.arange(12)], atol=0.4)
    experts.settings.motion.value = "none"
    assert "motion_found" not in run(experts).metadata["napari_foe"]
