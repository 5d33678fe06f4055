"""Deleting, closing and quitting in the middle of a run."""

import gc
import random
import threading
import weakref

import psutil
import pytest
from qtpy.QtCore import QCoreApplication, QEvent

from napari_foe.widgets.common import runner

from common import python, step

NAMES = ("Fields of Experts denoising", "Split-move denoising", "Compare solvers")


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


def test_random_sequences_leave_nothing_behind(viewer, dock, qtbot, errors, pytestconfig):
    choose, images, widgets, sizes = random.Random(0), [], [], []

    def sequence():
        viewer.add_image(image := step((2, 96, 96))[1])
        images.append(weakref.ref(image))
        widget = dock(choose.choice(NAMES))
        widgets.append(weakref.ref(widget))
        widget.run()
        for action in choose.choices(["run", "stop", "delete", "close", "wait"], k=3):
            qtbot.wait(choose.choice([1, 5, 40]))
            if action == "close":
                viewer.window.remove_dock_widget(widget.native.parent())
                break
            if action == "delete" and viewer.layers:
                viewer.layers.remove(choose.choice(viewer.layers))
            elif action in ("run", "stop"):
                getattr(widget, f"{action}_button").native.click()
        viewer.layers.clear()

    before = set(threading.enumerate())
    half = pytestconfig.getoption("--sequences") // 2
    for _ in range(2):
        for _ in range(half):
            sequence()
        qtbot.waitUntil(
            lambda: not runner._RUNS and not runner._pool().activeThreadCount(), timeout=90_000
        )
        QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        gc.collect()
        sizes.append(psutil.Process().memory_info().rss)
    assert all("No image layer" in message for message in errors)
    errors.clear()
    started = [t for t in set(threading.enumerate()) - before if not t.name.startswith("Dummy")]
    assert all(thread.name.startswith("napari-foe") for thread in started)  # the shared, idle pool
    assert sum(image() is not None for image in images) <= 3
    assert sum(widget() is not None for widget in widgets) <= 4
    assert sizes[1] - sizes[0] < 40e6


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
