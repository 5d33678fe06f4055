"""What the three widgets share: a layer choice, Run and Stop, progress, and an orderly end."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from magicgui.widgets import ComboBox, Container, ProgressBar
from napari.layers import Image, Layer
from napari.utils.notifications import show_error
from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QDockWidget

from napari_foe.widgets.common import controls
from napari_foe.widgets.common.outputs import Output, is_output
from napari_foe.widgets.common.runner import COMPILING, Run, Runner, Work


class _CloseWatcher(QObject):
    """Calls back when a widget is closed, or its dock is closed or removed. napari tells neither."""

    def __init__(self, widget: Any, closed: Callable[[], None]) -> None:
        super().__init__(widget)
        self._closed = closed
        widget.installEventFilter(self)

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.Close:
            self._closed()
        elif event.type() == QEvent.Type.ParentChange:
            if isinstance(watched.parent(), QDockWidget):
                watched.parent().installEventFilter(self)
            elif watched.parent() is None:
                self._closed()
        return False


class SolverWidget(Container[Any]):
    """A form that runs work on an image layer. Subclasses lay it out, and say what `_begin` does."""

    def __init__(self, viewer: Any) -> None:
        super().__init__(labels=False)
        # napari hands over a proxy, whose layers are not the layers themselves.
        self.viewer = getattr(viewer, "__wrapped__", viewer)
        self._layer_choices: list[ComboBox] = []
        self.layer = self._layer_choice(
            "Image", "The layer to denoise. It is never changed.", Image
        )
        self.run_button = controls.button("Run", "Start", self.run)
        self.stop_button = controls.button("Stop", "Stop, and keep the best image", self.stop)
        self.stop_button.enabled = False
        self.progress = ProgressBar(max=1000)
        self.status = controls.text_label()
        #: The layer of the current or last run, and the outputs that it writes to.
        self._source: Any = None
        self._quiet = False
        self._writing: list[Output] = []
        self._runner = Runner(self.native, self._ended, self._say_compiling)
        self._watcher = _CloseWatcher(self.native, self._closed)
        self.native.destroyed.connect(self._runner.cancel)
        layers = self.viewer.layers
        layers.events.inserted.connect(self._layers_changed)
        layers.events.renamed.connect(self._layers_changed)
        layers.events.removed.connect(self._layer_removed)
        layers.selection.events.active.connect(self._follow_selection)
        self._follow_selection()

    @property
    def running(self) -> bool:
        """Whether a run goes on."""
        return self._runner.running

    def run(self) -> None:
        """Do what the Run button does."""
        self._attempt(self._begin)

    def stop(self) -> None:
        """Do what the Stop button does."""
        if self.running:
            with self._reporting():
                self._runner.flush()
            self._halt("Stopped. The output holds the best image so far.")

    def _begin(self, layer: Any) -> Callable[[Run], Work]:
        """Check the form, and return the work for `layer`."""
        raise NotImplementedError

    def _finished(self) -> None:
        """Follow up on work that has come to its end."""

    def _attempt(self, begin: Callable[[Any], Callable[[Run], Work]], quiet: bool = False) -> None:
        """Start work. If `quiet`, as while a number is half typed, errors raise no notification."""
        self._quiet = quiet
        with self._reporting():
            self._halt("")
            if (layer := self.layer.value) is None:
                raise ValueError("No image layer is chosen. Open an image, and choose it as Image.")
            self._source = layer
            self._runner.start(begin(layer))
            self._advance(0.0, "Starting…")
            self.run_button.enabled, self.stop_button.enabled = False, True

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._report(error)

    def _report(self, error: Exception) -> None:
        self.status.value = message = str(error) or type(error).__name__
        if not self._quiet:
            show_error(message)
        self._quiet = False

    def _halt(self, message: str | None = None) -> None:
        self._runner.cancel()
        for output in self._writing:
            output.seal()
        self._writing = []
        self.run_button.enabled, self.stop_button.enabled = True, False
        if message is not None:
            self.status.value = message

    def _ended(self, error: Exception | None) -> None:
        self._halt()
        if error:
            self._report(error)
        else:
            self._quiet = False
            with self._reporting():
                self._finished()

    def _advance(self, share: float, message: str) -> None:
        # A progress bar would repaint the window at once, and then again for all else that changed.
        self.progress.native.setUpdatesEnabled(False)
        self.progress.value, self.status.value = round(share * self.progress.max), message
        self.progress.native.setUpdatesEnabled(True)

    def _say_compiling(self) -> None:
        self.status.value = COMPILING

    def _layer_choice(
        self, label: str, tooltip: str, kind: type[Layer], optional: bool = False
    ) -> ComboBox:
        def layers(_: object) -> list[tuple[str, Any]]:
            found = [(layer.name, layer) for layer in self.viewer.layers if isinstance(layer, kind)]
            return [("", None), *found] if optional else found

        self._layer_choices.append(box := controls.Choice(label, tooltip, layers))
        return box

    def _layers_changed(self) -> None:
        for box in self._layer_choices:
            box.reset_choices()

    def _layer_removed(self, event: Any) -> None:
        used = [self._source, *(output.layer for output in self._writing)]
        if self.running and any(event.value is layer for layer in used):
            self._halt("Stopped, because a layer that it used was deleted.")
        if event.value is self._source:
            self._source = None
        self._layers_changed()

    def _follow_selection(self) -> None:
        active = self.viewer.layers.selection.active
        if isinstance(active, Image) and not is_output(active):
            self._layers_changed()
            if active in self.layer.choices:
                self.layer.value = active

    def _closed(self) -> None:
        if self.running:
            self._halt("Stopped, because the widget was closed.")
