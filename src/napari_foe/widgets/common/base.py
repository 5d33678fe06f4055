"""The widgets' base class: layer choice, Run and Stop, progress, and cancellation."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar, NamedTuple, TypeGuard

from magicgui.widgets import Container, ProgressBar, PushButton, Widget
from napari import Viewer
from napari.layers import Image as ImageLayer
from napari.layers import Layer
from napari.utils.events import Event
from napari.utils.notifications import show_error
from psygnal import Signal

from napari_foe.widgets.common import controls
from napari_foe.widgets.common.lifetime import CloseWatcher, make_canvas_current
from napari_foe.widgets.common.outputs import OutputLayer, OutputLayers, is_output
from napari_foe.widgets.common.runner import COMPILING, Run, Runner, Work

#: The entry of the Image list that stands for all the layers that are selected.
SELECTED = "selected layers"

LayerKinds = type[Layer] | tuple[type[Layer], ...]


class Task(NamedTuple):
    """A job for a widget's worker thread."""

    work: Callable[[Run], Work]
    #: The status message after Stop.
    stopped: str
    #: The task is cancelled if one of these is deleted.
    layers: Sequence[Layer] = ()
    #: Called when the task finishes, fails or is cancelled.
    ended: Callable[[], None] = lambda: None
    #: Any other task may cancel a preview.
    is_preview: bool = False


class SolverWidget(Container[Widget]):
    """A form that runs one task at a time. Subclasses lay it out and implement `_task`."""

    #: Whether Run takes all selected layers, and not just one.
    _takes_several: ClassVar[bool] = False
    #: Emitted when a task starts or ends.
    task_changed = Signal()

    def __init__(self, viewer: Viewer) -> None:
        super().__init__(labels=False)
        # napari passes a PublicOnlyProxy, whose layers are proxies too and fail identity checks.
        self.viewer: Viewer = getattr(viewer, "__wrapped__", viewer)
        self.outputs = OutputLayers(self.viewer)
        #: The layers that were last selected in napari's list, other than results.
        self._selected = weakref.WeakSet[ImageLayer]()
        self.layer = controls.Choice(
            "Image", "The layer to work on. It is never changed.", self._image_choices
        )
        self._layer_choices = [self.layer]
        self._task_buttons: list[PushButton] = []
        self.run_button = self.task_button("Run", "Start", self.run)
        self.stop_button = controls.button("Stop", "Stop, and keep what is done", self.stop)
        self.stop_button.enabled = False
        self.progress = ProgressBar(max=1000)
        self.status = controls.text_label()
        #: The outputs that the task is writing to. They are partial if it ends now.
        self.writing: list[OutputLayer] = []
        self._running: Task | None = None
        self._quiet = False
        self._runner = Runner(self.native, self._ended, self._say_compiling)
        self._watcher = CloseWatcher(self.native, self._closed)
        self.native.destroyed.connect(self._runner.cancel)
        events = self.viewer.layers.events
        events.inserted.connect(self._layers_changed)
        events.renamed.connect(self._layers_changed)
        events.removing.connect(self._layer_removing)
        events.removed.connect(self._layer_removed)
        self.viewer.layers.selection.events.changed.connect(self._follow_selection)
        self._follow_selection()

    @property
    def running(self) -> bool:
        """Whether a task is running."""
        return self._runner.running

    @property
    def busy(self) -> bool:
        """Whether a task other than a preview is running."""
        return self._running is not None and not self._running.is_preview

    def button(self, text: str, tooltip: str, action: Callable[[], object]) -> PushButton:
        """Return a button whose errors become messages."""
        return controls.button(text, tooltip, self.reporting()(action))

    def task_button(self, text: str, tooltip: str, action: Callable[[], object]) -> PushButton:
        """Return a button that starts a task. It is disabled while the widget is `busy`."""
        self._task_buttons.append(button := self.button(text, tooltip, action))
        return button

    def run(self) -> None:
        """Do what the Run button does."""
        self.start(self._task)

    def stop(self) -> None:
        """Do what the Stop button does."""
        with self.reporting():
            self._runner.flush()
        if self._running is not None:
            self._halt(f"Stopped. {self._running.stopped}")

    def _task(self) -> Task:
        """Validate the form, and return the task for Run."""
        raise NotImplementedError

    def chosen_layers(self) -> list[ImageLayer]:
        """Return the layers that the Image list stands for, from the bottom up."""
        if (chosen := self.layer.value) is None:
            raise ValueError("No image layer is chosen. Open an image, and choose it as Image.")
        return self._selected_layers() if chosen == SELECTED else [chosen]

    def start(self, prepare: Callable[[], Task], quiet: bool = False) -> None:
        """Cancel any running task, and start the one that `prepare` returns.

        If `quiet`, as while a number is half typed, errors raise no notification.
        """
        self._quiet = quiet
        with self.reporting():
            self._halt("")
            self._running = prepare()
            self._runner.start(self._running.work)
            self.advance(0.0, "Starting…")
            self._enable_buttons()

    def advance(self, share: float, message: str) -> None:
        """Set the progress bar to `share`, from 0 to 1, and the status to `message`."""
        # QProgressBar repaints synchronously. Suspend updates, so that the window repaints once.
        self.progress.native.setUpdatesEnabled(False)
        self.progress.value, self.status.value = round(share * self.progress.max), message
        self.progress.native.setUpdatesEnabled(True)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Turn an error into a message."""
        try:
            yield
        except Exception as error:
            self.report(error)

    def report(self, error: Exception) -> None:
        """Show `error` in the widget and as a notification."""
        self.status.value = message = str(error) or type(error).__name__
        if not self._quiet:
            show_error(message)
        self._quiet = False

    def report_any(self, error: Exception | None) -> None:
        """Report the `error` from a panel's own worker, if there is one."""
        if error is not None:
            self.report(error)

    def layer_choice(
        self,
        label: str,
        tooltip: str,
        kind: LayerKinds,
        optional: bool = False,
    ) -> controls.Choice:
        """Return a self-updating combo box of the viewer's layers of one `kind`."""

        def layers(_: object) -> list[tuple[str, Layer | None]]:
            found = [(layer.name, layer) for layer in self.viewer.layers if isinstance(layer, kind)]
            return [("none", None), *found] if optional else [*found]

        self._layer_choices.append(box := controls.Choice(label, tooltip, layers))
        return box

    def _enable_buttons(self) -> None:
        self.stop_button.enabled = self.running
        for button in self._task_buttons:
            button.enabled = not self.busy
        self.task_changed.emit()

    def _halt(self, message: str | None = None) -> None:
        self._runner.cancel()
        task, self._running = self._running, None
        while self.writing:
            self.writing.pop().seal(partial=task is None or not task.is_preview)
        self._enable_buttons()
        if message is not None:
            self.status.value = message
        if task is not None:
            task.ended()

    def _ended(self, error: Exception | None) -> None:
        self._halt()
        if error:
            self.report(error)
        self._quiet = False

    def _say_compiling(self) -> None:
        self.status.value = COMPILING

    def _selected_layers(self) -> list[ImageLayer]:
        return [layer for layer in self.viewer.layers if layer in self._selected]

    def _image_choices(self, _: object) -> list[tuple[str, Layer | str]]:
        images = [(each.name, each) for each in self.viewer.layers if isinstance(each, ImageLayer)]
        count = len(self._selected_layers()) if self._takes_several else 0
        return [*images, (f"the {count} selected layers", SELECTED)] if count > 1 else [*images]

    def _layers_changed(self) -> None:
        for box in self._layer_choices:
            box.reset_choices()

    def _layer_removing(self) -> None:
        make_canvas_current(self.viewer)

    def _layer_removed(self, event: Event) -> None:
        if self._running is not None:
            used = [*self._running.layers, *(output.layer for output in self.writing)]
            if any(event.value is layer for layer in used):
                self._halt("Stopped, because a layer that it used was deleted.")
        self._layers_changed()

    def _is_input(self, layer: Layer) -> TypeGuard[ImageLayer]:
        """Return whether selecting `layer` in napari's list should choose it as Image."""
        return isinstance(layer, ImageLayer) and not is_output(layer)

    def _follow_selection(self) -> None:
        sources = set(filter(self._is_input, self.viewer.layers.selection))
        if sources and sources != set(self._selected):
            self._selected = weakref.WeakSet(sources)
            self._layers_changed()
            if layers := self._selected_layers():
                self.layer.value = SELECTED if SELECTED in self.layer.choices else layers[-1]

    def _closed(self) -> None:
        if self.running:
            self._halt("Stopped, because the widget was closed.")
