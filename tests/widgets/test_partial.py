"""Runs that are stopped, or whose input changes under them."""

import threading

import numpy as np
import pytest
import zarr

import napari_foe as foe
from napari_foe._utils.parallel import spread, thread_count
from napari_foe.pipeline.plan import Plan
from napari_foe.widgets.common import runner

from common import step

STACK = step((8, 32, 32))[1]


class Gate:
    """Holds the worker as it begins its fourth block, and notes the plane of each."""

    def __init__(self, monkeypatch):
        def steps(plan, block, *arguments, **named):
            self.planes.append(block.target[0].start)
            if len(self.planes) == 4:
                self.reached.set()
                self.open.wait(60)
            return usual(plan, block, *arguments, **named)

        usual, self.planes = Plan.steps, []
        self.reached, self.open = threading.Event(), threading.Event()
        monkeypatch.setattr(Plan, "steps", steps)


@pytest.fixture
def held(viewer, experts, qtbot, monkeypatch):
    """Start a run, plane by plane from the first, and return when three planes are done."""

    def start(data):
        gate, layer = Gate(monkeypatch), viewer.add_image(data, name="cells")
        viewer.dims.set_current_step(0, 0)
        experts.settings.show(foe.Settings(linked_axes=(), noise=foe.Noise(10)))
        experts.run()
        qtbot.waitUntil(gate.reached.is_set, timeout=90_000)
        return gate, layer

    return start


def expected(stack, **options):
    return foe.denoise(stack[...], 10, linked_axes=(), **options)


def test_stop_leaves_a_partial_result_that_run_continues(experts, held, run, errors):
    gate, _ = held(STACK)
    experts.stop()
    gate.open.set()
    partial = experts.output
    assert partial.name == "cells denoised (partial)" and "Run continues" in experts.status.value
    experts.export.save_button.native.click()
    assert "not complete" in errors.pop()
    assert run(experts) is partial and partial.name == "cells denoised"
    assert gate.planes == [0, 1, 2, 3, 3, 4, 5, 6, 7]
    assert partial.metadata["napari_foe"]["complete"] and (partial.data == expected(STACK)).all()


def test_other_settings_start_afresh(experts, held, run):
    gate, _ = held(STACK)
    experts.stop()
    gate.open.set()
    experts.settings.strength.value = 2
    assert (run(experts).data == expected(STACK, strength=2)).all()


@pytest.mark.parametrize("change", ["done plane", "later plane", "zarr", "new data"])
def test_an_input_that_is_edited_meanwhile(experts, held, finish, run, errors, change):
    gate, layer = held(zarr.array(STACK) if change == "zarr" else STACK.copy())
    if change == "new data":
        layer.data = STACK[::-1]
    else:
        layer.data[6 if change == "later plane" else 1] += 50
    gate.open.set()
    output = finish(experts)
    assert "during the run" in errors.pop()
    assert output.name.endswith("(partial)") and not output.metadata["napari_foe"]["complete"]
    assert run(experts).name == "cells denoised"
    assert (output.data == expected(layer.data)).all()


def test_stop_ends_the_worker_inside_a_step(viewer, experts, qtbot, monkeypatch):
    def long_step(*_):
        spread(lambda item: (begun.append(item), threading.Event().wait(0.01)), range(6000))
        yield

    begun = []
    monkeypatch.setattr(foe.LevenbergMarquardt, "steps", long_step)
    viewer.add_image(STACK[0])
    experts.run()
    qtbot.waitUntil(lambda: bool(begun), timeout=90_000)
    experts.stop()
    by_then = len(begun)
    qtbot.waitUntil(lambda: not runner._RUNS, timeout=90_000)
    assert len(begun) <= by_then + thread_count()


def test_an_unchanged_image_is_notified(viewer, widget, run, warnings):
    viewer.add_image(flat := step()[0], name="drawn")
    np.testing.assert_array_equal(run(widget).data, flat)
    assert [text for text in warnings if text.startswith("drawn: No noise was found")]
