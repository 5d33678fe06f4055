"""A split view with a draggable divider: raw data on the left, the result on the right."""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from magicgui.widgets import CheckBox
from qtpy.QtCore import QEvent, QObject, QPoint, QRect, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QRegion
from qtpy.QtWidgets import QWidget

from napari_foe.image import Window
from napari_foe.image.arrays import Array
from napari_foe.image.windows import middle, relative
from napari_foe.widgets.common import world
from napari_foe.widgets.common.base import SolverWidget
from napari_foe.widgets.common.lifetime import canvas_of
from napari_foe.widgets.common.outputs import OutputLayer
from napari_foe.widgets.denoise.results import LayerResult, Results

_SUFFIX = "curtain"
#: Of a larger plane, only the middle has a curtain.
_MAX_SIDE = 4096
#: In screen pixels: the handle's width, its tag's height, and the line's grab radius.
_WIDTH, _TAG_HEIGHT, _GRIP = 112, 22, 6


class Halves:
    """An array that is `before` up to a `position` along an `axis`, and `after` from there on."""

    def __init__(self, before: Array, after: Array) -> None:
        self._before, self._after = before, after
        self.shape, self.dtype, self.ndim = tuple(after.shape), after.dtype, len(after.shape)
        self.size = int(np.prod(self.shape))
        self.axis, self.position, self.reversed = 0, 0.0, False

    def __getitem__(self, key: Any) -> np.ndarray:
        left = (np.arange(self.shape[self.axis]) < self.position) != self.reversed
        left = np.broadcast_to(left.reshape(-1, *[1] * (self.ndim - 1 - self.axis)), self.shape)
        before, after = np.asarray(self._before[key]), np.asarray(self._after[key])
        return np.where(left[key], before.astype(self.dtype), after)

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)


def _lazy_crop(data: Array, window: Window) -> Array:
    """Return a `window` of `data`, without reading it."""
    lazy = data if isinstance(data, np.ndarray | da.Array) else da.from_array(data, name=False)
    return lazy[window]  # type: ignore[no-any-return]


class Handle(QWidget):
    """The divider on `canvas`, at a fraction `share` of its width. Calls `moved` when it moves."""

    def __init__(self, canvas: QWidget, moved: Callable[[], None]) -> None:
        super().__init__(canvas)
        self._canvas, self._moved, self.share = canvas, moved, 0.5
        self.setCursor(Qt.CursorShape.SplitHCursor)
        self.setStyleSheet("background: transparent;")
        canvas.installEventFilter(self)
        self.place(0.5)

    @property
    def column(self) -> float:
        """The divider's x on the canvas, in screen pixels."""
        return self.share * self._canvas.width()

    def place(self, share: float) -> None:
        """Move the divider to this fraction of the canvas's width."""
        self.share, height = min(max(share, 0.01), 0.99), self._canvas.height()
        self.setGeometry(round(self.column) - _WIDTH // 2, 0, _WIDTH, height)
        self.setMask(QRegion(_WIDTH // 2 - _GRIP, 0, 2 * _GRIP, height) | QRegion(self._tag()))

    def _tag(self) -> QRect:
        return QRect(0, 8, _WIDTH, _TAG_HEIGHT)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:  # type: ignore[override]
        if event.type() == QEvent.Type.Resize:
            self.place(self.share)
            self._moved()
        return False

    def mousePressEvent(self, event: QMouseEvent) -> None:  # type: ignore[override]
        event.accept()  # or the canvas would pan

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:  # type: ignore[override]
        event.accept()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:  # type: ignore[override]
        self.place(self.mapToParent(QPoint(event.pos())).x() / max(self._canvas.width(), 1))
        self._moved()

    def paintEvent(self, _: object) -> None:
        with QPainter(self) as painter:
            painter.fillRect(_WIDTH // 2 - 2, 0, 4, self.height(), QColor("black"))
            painter.fillRect(_WIDTH // 2 - 1, 0, 2, self.height(), QColor("white"))
            painter.fillRect(tag := self._tag(), QColor("white"))
            painter.setPen(QColor("black"))
            for left, text in ((0, "◂ raw"), (_WIDTH // 2, "result ▸")):
                half = QRect(left, tag.top(), _WIDTH // 2, _TAG_HEIGHT)
                painter.drawText(half, Qt.AlignmentFlag.AlignCenter, text)


class Curtain:
    """While its `box` is ticked, each finished result is covered by a layer of two `Halves`."""

    def __init__(self, widget: SolverWidget, results: Results) -> None:
        self._viewer, self._outputs, self._results = widget.viewer, widget.outputs, results
        self.box = CheckBox(
            text="Curtain", tooltip="Drag it across the image: raw to the left of it"
        )
        self.handle: Handle | None = None
        self._drawn: list[tuple[OutputLayer, Halves]] = []
        for signal in (self.box.changed, results.changed):
            signal.connect(self._rebuild, max_args=0)
        camera, dims = self._viewer.scene.camera.events, self._viewer.dims.events
        for event in (camera.center, camera.zoom, dims.order):
            event.connect(self._update_splits)
        dims.ndisplay.connect(self._rebuild)

    def _rebuild(self) -> None:
        outcomes = [each for each in self._results.outcomes if each.is_complete]
        if self._viewer.dims.ndisplay == 3 or not self.box.value:
            outcomes = []
        self._drawn = []
        self._outputs.hide(_SUFFIX)
        if outcomes and self.handle is None and (canvas := canvas_of(self._viewer)):
            self.handle = Handle(canvas, self._update_splits)
            self.handle.show()
        elif not outcomes and self.handle is not None:
            self.handle.hide()
            self.handle.deleteLater()
            self.handle = None
        self._drawn = list(map(self._open_layer, outcomes))

    def _open_layer(self, outcome: LayerResult) -> tuple[OutputLayer, Halves]:
        plan, output = outcome.plan, self._outputs.of(outcome.source, _SUFFIX)
        region = middle(plan.region, plan.image.plane, _MAX_SIDE)
        after = _lazy_crop(outcome.result().data, relative(region, plan.region))
        halves = Halves(_lazy_crop(plan.image.data, region), after)
        style = {n: getattr(outcome.layer, n) for n in ("contrast_limits", "colormap", "gamma")}
        output.open(halves, region, {"curtain": True}, True, **style)
        output.link_contrast(outcome.layer)
        self._update_split(output, halves)
        return output, halves

    def _update_splits(self) -> None:
        for each in self._drawn:
            self._update_split(*each)

    def _update_split(self, output: OutputLayer, halves: Halves) -> None:
        if (layer := output.own_layer()) is None or self.handle is None:
            return
        height = self.handle.height() / 2
        here, beside = (
            world.to_data(self._viewer, layer, self._viewer.canvas_to_world((height, column)))
            for column in (self.handle.column, self.handle.column + 1)
        )
        axis = int(np.abs(beside - here).argmax())
        split = axis, float(np.ceil(here[axis])), bool(beside[axis] < here[axis])
        if split != (halves.axis, halves.position, halves.reversed):
            halves.axis, halves.position, halves.reversed = split
            layer.refresh(thumbnail=False, extent=False)
