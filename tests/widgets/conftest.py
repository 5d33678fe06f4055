import gc

import pytest
from napari.utils.notifications import notification_manager
from npe2 import PluginManifest
from qtpy.QtWidgets import QAbstractButton

from napari_foe.cli.demo import has_display
from napari_foe.pipeline import forecast
from napari_foe.widgets.common import controls
from napari_foe.widgets.common.runner import Runner, cancel_all


@pytest.fixture(autouse=True, scope="session")
def _display():
    if not has_display():
        pytest.skip("there is no display: scripts/test.py makes one")


@pytest.fixture(autouse=True, scope="package")
def _quick_collections():
    """napari collects garbage at each removal of a layer. Spare it the libraries' own objects."""
    for method, blurred in ("foe", False), ("foe", True), ("split-moves", False):
        forecast.warm_up(method, blurred)
    gc.collect()
    gc.freeze()


@pytest.fixture
def viewer(make_napari_viewer):
    yield make_napari_viewer()
    cancel_all()


@pytest.fixture(autouse=True)
def errors():
    """The messages of napari's error notifications. A test must take out those that it expects."""
    messages = []

    def note(notification):
        if str(notification.severity) == "error":
            messages.append(notification.message)

    notification_manager.notification_ready.connect(note)
    yield messages
    notification_manager.notification_ready.disconnect(note)
    assert not messages


@pytest.fixture
def dock(viewer, npe2pm):
    """Open a widget through the manifest."""
    npe2pm.register(PluginManifest.from_distribution("napari-foe"))
    return lambda name: viewer.window.add_plugin_dock_widget("napari-foe", name)[1]


@pytest.fixture(params=["Fields of Experts denoising", "Split-move denoising"], ids=["foe", "cuts"])
def widget(request, dock):
    return dock(request.param)


@pytest.fixture
def experts(dock):
    return dock("Fields of Experts denoising")


@pytest.fixture
def finish(qtbot):
    """Wait until a widget has nothing left to do, and return its output."""

    def wait(widget):
        runners = widget.native.findChildren(Runner)
        qtbot.waitUntil(lambda: not any(each.running for each in runners), timeout=120_000)
        return getattr(widget, "output", None)

    return wait


@pytest.fixture
def run(finish):
    """Click Run, wait, and return the output."""

    def click(widget):
        widget.run_button.native.click()
        return finish(widget)

    return click


@pytest.fixture
def press(monkeypatch):
    """Click the button with this text, and answer its file dialogs with these paths."""

    def click(widget, text, *paths):
        answers = iter(paths)
        for dialog in ("ask_path", "ask_folder"):
            monkeypatch.setattr(controls, dialog, lambda *_: str(next(answers)))
        [button] = [b for b in widget.native.findChildren(QAbstractButton) if b.text() == text]
        assert button.isEnabled()
        button.click()

    return click


@pytest.fixture
def warnings():
    """The messages of napari's warning notifications."""
    messages = []

    def note(notification):
        if str(notification.severity) == "warning":
            messages.append(notification.message)

    notification_manager.notification_ready.connect(note)
    yield messages
    notification_manager.notification_ready.disconnect(note)
