import pytest
from napari.utils.notifications import notification_manager
from npe2 import PluginManifest

from napari_foe.cli.demo import has_display
from napari_foe.widgets.common.runner import cancel_all


@pytest.fixture(autouse=True, scope="session")
def _display():
    if not has_display():
        pytest.skip("there is no display: scripts/test.py makes one")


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
        checks = getattr(widget, "checks", None)
        qtbot.waitUntil(
            lambda: not (widget.running or (checks and checks.runner.running)), timeout=90_000
        )
        return checks and widget.output

    return wait


@pytest.fixture
def run(finish):
    """Click Run, wait, and return the output."""

    def click(widget):
        widget.run_button.native.click()
        return finish(widget)

    return click
