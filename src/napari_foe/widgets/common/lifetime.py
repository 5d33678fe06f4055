"""Noticing that a widget is closed, and keeping the removal of layers safe beside it."""

from collections.abc import Callable

from napari import Viewer
from napari.qt import QtViewer
from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QApplication, QDockWidget, QMainWindow, QWidget


class CloseWatcher(QObject):
    """Calls back when a widget is closed, or its dock is closed or removed. napari tells neither."""

    def __init__(self, widget: QWidget, closed: Callable[[], None]) -> None:
        super().__init__(widget)
        self._closed = closed
        #: A new dock has no parent either, until it is put into the window.
        self._docked = False
        widget.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:  # type: ignore[override]
        if event.type() == QEvent.Type.Close:
            self._closed()
        elif event.type() == QEvent.Type.ParentChange:
            if isinstance(parent := watched.parent(), QDockWidget):
                parent.installEventFilter(self)
            elif parent is None and (self._docked or not isinstance(watched, QDockWidget)):
                self._closed()
            self._docked |= isinstance(watched, QDockWidget) and parent is not None
        return False


def make_canvas_current(viewer: Viewer) -> None:
    """Make the canvas's OpenGL context the current one. Call this before a layer is removed.

    On a removal, napari sends its waiting drawing commands to whichever context is current. After Qt
    has repainted a dock that is Qt's own, and the graphics driver crashes.
    """
    if canvas := canvas_of(viewer):
        canvas.makeCurrent()  # type: ignore[attr-defined]


def canvas_of(viewer: Viewer) -> QWidget | None:
    """Return the Qt widget on which a `viewer` draws, if it has a window."""
    windows = (each for each in QApplication.topLevelWidgets() if isinstance(each, QMainWindow))
    views = (view for window in windows for view in window.findChildren(QtViewer))
    own = getattr(viewer, "__wrapped__", viewer)  # a plugin is given a proxy
    return next((view.canvas.native for view in views if view.viewer is own), None)
