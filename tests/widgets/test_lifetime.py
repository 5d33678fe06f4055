"""Deleting, closing and quitting in the middle of a run."""

import ctypes
import gc
import os
import random
import sys
import threading
import weakref
from contextlib import suppress
from itertools import cycle

import numpy as np
import psutil
import pytest
import tifffile
from dask import threaded
from qtpy.QtCore import QCoreApplication, QEvent
from qtpy.QtWidgets import QAbstractButton, QAbstractSpinBox, QComboBox, QLineEdit, QTabWidget

import napari_foe as foe
from napari_foe.widgets.common import controls, runner
from napari_foe.widgets.common.base import SolverWidget

from common import python, step

NAMES = ("Fields of Experts denoising", "Split-move denoising", "Compare solvers")
DECONVOLUTION = "Fields of Experts deconvolution"
PSF = np.outer([1, 3, 1], [1, 3, 1]).astype("f4")
CONTROLS = (QAbstractButton, QAbstractSpinBox, QComboBox, QLineEdit, QTabWidget)


@pytest.mark.parametrize("what", ["input", "output", "dock", "close button"])
def test_the_run_stops_and_nothing_comes_back(viewer, widget, qtbot, what):
    layer = viewer.add_image(step((200, 128, 128))[1])
    widget.run()
    qtbot.waitUntil(lambda: widget.output is not None, timeout=90_000)
    if what == "dock":
        viewer.window.remove_dock_widget(widget.native.parent())
    elif what == "close button":
        widget.native.parent().title.close_button.click()
    else:
        viewer.layers.remove(layer if what == "input" else widget.output)
    left = list(viewer.layers)
    assert not widget.running
    qtbot.waitUntil(lambda: not runner._RUNS, timeout=90_000)
    assert list(viewer.layers) == left


def test_two_widgets_at_once(viewer, dock, finish):
    viewer.add_image(step((3, 64, 64))[1])
    widgets = list(map(dock, NAMES[:2]))
    for widget in widgets:
        widget.run()
    together = [finish(widget).data.copy() for widget in widgets]
    for widget, expected in zip(widgets, together, strict=True):
        widget.run()
        assert (finish(widget).data == expected).all()


def answer_folder(folder):
    return lambda _, caption: str(folder / ("out" if "results" in caption else "raw"))


def answer_path(folder, choose):
    """Write under a new name, and open the file of the kind that is asked for."""
    foe.Settings(model="fast", strength=1.2).save(folder / "settings")
    foe.save_model(foe.load_model("small-2x2"), folder / "model")
    tifffile.imwrite(folder / "psf.tif", PSF)
    files = {"Load settings": "settings", "Open a model": "model", "Open a PSF": "psf.tif"}

    def answer(_parent, caption, _pattern, suggestion=None):
        return str(
            folder / (f"{choose.random()}{suggestion[-9:]}" if suggestion else files[caption])
        )

    return answer


def controls_of(widget):
    """Return all that can be clicked, chosen or typed in, by a name that every widget agrees on."""
    found = {}
    for each in widget.native.findChildren(CONTROLS):
        text = each.text() if isinstance(each, QAbstractButton) else type(each).__name__
        if text and not isinstance(each.parent(), QAbstractSpinBox):
            found[type(each).__name__, each.toolTip() or text] = each
    return found


def operate(control, widget, choose):
    if not control.isEnabled():
        widget.stop() if widget.running else widget.run()
    if isinstance(control, QAbstractButton):
        control.click()
    elif isinstance(control, QLineEdit):
        control.setText(choose.choice(["", "0.5", "20", "20 30", "-1", "x"]))
    elif isinstance(control, QAbstractSpinBox):
        control.stepBy(choose.choice([-5, 5]))
    elif control.count():
        index = choose.randrange(control.count())
        if isinstance(control, QTabWidget) or "roth" not in control.itemText(index):  # a download
            control.setCurrentIndex(index)


def add_anything(viewer, _widget, choose):
    choose.choice([
        lambda: viewer.add_points([[20, 20]]),
        lambda: viewer.add_shapes([[[2, 2], [30, 40]]], shape_type="rectangle"),
        lambda: viewer.add_labels(np.eye(48, dtype=int)),
    ])()  # fmt: skip


ACTIONS = (
    lambda _, widget, __: widget.run_button.native.click(),
    lambda _, widget, __: widget.stop_button.native.click(),
    lambda viewer, _, choose: viewer.layers and viewer.layers.remove(choose.choice(viewer.layers)),
    lambda viewer, _, choose: viewer.dims.set_current_step(0, choose.randrange(2)),
    add_anything,
)


def test_random_sequences_use_every_control_and_leave_nothing_behind(
    viewer, dock, qtbot, finish, errors, pytestconfig, tmp_path, monkeypatch
):
    choose, images, widgets, sizes, uses = random.Random(0), [], [], [], {}
    names = cycle([*NAMES, DECONVOLUTION])
    (tmp_path / "raw").mkdir()
    tifffile.imwrite(tmp_path / "raw" / "a.tif", step((128, 128))[1].astype("f4"))
    monkeypatch.setattr(controls, "ask_folder", answer_folder(tmp_path))
    monkeypatch.setattr(controls, "ask_path", answer_path(tmp_path, choose))

    failures, report = [], SolverWidget.report
    monkeypatch.setattr(
        SolverWidget, "report", lambda self, e: (failures.append(type(e)(*e.args)), report(self, e))
    )

    def use_a_control(_viewer, widget, choose):
        """Use one of those that have been used least."""
        found = controls_of(widget)
        name = min(found, key=lambda name: (uses.setdefault(name, 0), choose.random()))
        uses[name] += 1
        operate(found[name], widget, choose)

    def sequence():
        images.append(weakref.ref(image := step((2, 2, 48, 48))[1]))
        viewer.layers.selection = viewer.add_image(image, channel_axis=0)[: choose.choice([1, 2])]
        if (name := next(names)) == DECONVOLUTION:
            selected = list(viewer.layers.selection)
            viewer.add_image(PSF, name="PSF")
            viewer.layers.selection = selected
        widget = dock(name)
        widgets.append(weakref.ref(widget))
        widget.run()
        if (
            name != "Compare solvers"
            and choose.random() < 0.4
            and len(viewer.layers.selection) == 1
        ):
            finish(widget)
        for action in choose.sample([*choose.choices(ACTIONS, k=2), *[use_a_control] * 7], 9):
            qtbot.wait(choose.choice([1, 5, 20]))
            action(viewer, widget, choose)
        if choose.random() < 0.5:
            viewer.window.remove_dock_widget(widget.native.parent())
        widget.stop()
        viewer.layers.clear()

    with suppress(ImportError):  # what PyTorch loads at its first step is no leak
        foe.adapt(step((128, 128))[1], max_seconds=1)
    before = set(threading.enumerate())
    half = pytestconfig.getoption("--sequences") // 2
    # A leak grows in every round. The first use of a control loads code, and grows in only one.
    while len(sizes) < 2 or (len(sizes) < 5 and sizes[-1] - sizes[-2] >= 40e6):
        for _ in range(half):
            sequence()
        # What an open panel holds depends on what it happens to show.
        for widget in list(viewer.window.dock_widgets.values()):
            viewer.window.remove_dock_widget(widget.native.parent())
        widget = None
        qtbot.waitUntil(
            lambda: not runner._RUNS and not runner._pool().activeThreadCount(), timeout=90_000
        )
        QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        gc.collect()
        if sys.platform == "linux":  # glibc keeps what training has freed
            ctypes.CDLL(None).malloc_trim(0)
        sizes.append(psutil.Process().memory_info().rss)
    assert not [error for error in failures if not isinstance(error, ValueError | OSError)]
    errors.clear()
    assert len(uses) > 80 and not [name for name, count in uses.items() if not count]
    # Only the idle pools that the process shares may stay: ours, Dask's and zarr's.
    pools = (f"napari-foe-{os.getpid()}", "Dummy", "zarr_io", "asyncio_")
    started = (
        set(threading.enumerate()) - before - getattr(threaded.default_pool, "_threads", set())
    )
    assert not [thread.name for thread in started if not thread.name.startswith(pools)]
    assert sum(image() is not None for image in images) <= 3
    assert len({id(widget()) for widget in widgets if widget() is not None}) <= 4  # the open docks
    assert sizes[-1] - sizes[-2] < 40e6


@pytest.mark.parametrize("ending", ["viewer.close()", ""])
def test_quitting_in_the_middle_exits_cleanly(ending):
    if not ending:
        pytest.importorskip("napari", "0.10")  # 0.7 aborts by itself if a viewer is left open
    pytest.importorskip("maxflow")
    output = python(f"""
import napari, numpy, napari_foe as foe
from qtpy.QtWidgets import QApplication
viewer = napari.Viewer()
viewer.add_image(numpy.random.default_rng(0).random((500, 256, 256)))
solver = foe.SplitMoves(maxflow="pymaxflow")
widgets = foe.denoise_layer(viewer), foe.denoise_layer(viewer, method="split-moves", solver=solver)
while not all(widget.output for widget in widgets):
    QApplication.processEvents()
print([widget.running for widget in widgets])
{ending}
""")
    assert "[True, True]" in output


@pytest.mark.parametrize("ending", ["viewer.close()", ""])
def test_quitting_during_a_write_ends_it_and_leaves_no_result(ending, tmp_path):
    output = python(f"""
import atexit, dask.array, napari, napari_foe as foe
from qtpy.QtWidgets import QApplication
from napari_foe.pipeline.plan import Plan

def counted(*arguments, steps=Plan.steps):
    begun.append(1)
    return steps(*arguments)

begun, Plan.steps = [], counted
viewer = napari.Viewer()
viewer.add_image(dask.array.random.random((5000, 64, 64), chunks=(1, 64, 64)))
widget = foe.denoise_layer(viewer, linked_axes=())
widget.write_zarr({str(tmp_path / "out.zarr")!r})
while len(begun) < 8:
    QApplication.processEvents()
atexit.register(lambda: print("blocks", len(begun)))
{ending}
""")
    assert int(output.split("blocks")[1]) < 1000 and not (tmp_path / "out.zarr").exists()


def test_removing_layers_beside_a_preview_does_not_crash():
    output = python("""
import napari, numpy
from qtpy.QtTest import QTest
viewer = napari.Viewer()
widget = viewer.window.add_plugin_dock_widget("napari-foe", "Fields of Experts denoising")[1]
widget.preview.value = True
for round in range(4):
    source = viewer.add_image(numpy.random.default_rng(round).random((64, 64)))
    while widget.output is None:
        QTest.qWait(5)
    QTest.qWait(20 * round)
    widget.native.repaint()
    viewer.layers.remove(source)
    viewer.layers.clear()
print(len(viewer.layers), "layers")
viewer.close()
""")
    assert "0 layers" in output
