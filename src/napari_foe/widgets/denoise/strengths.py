"""A dialog that shows the centre of the view raw and at four strengths, to choose one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from magicgui.widgets import FloatSpinBox
from napari.layers import Image as ImageLayer
from qtpy.QtCore import QPoint, QSize, Qt
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QDialog, QGridLayout, QLabel, QPushButton, QToolButton

from napari_foe.image.windows import middle
from napari_foe.pipeline.settings import Settings
from napari_foe.widgets.common import controls
from napari_foe.widgets.common.base import SolverWidget, Task
from napari_foe.widgets.common.runner import Call, Run, Work
from napari_foe.widgets.common.scope import Selection
from napari_foe.widgets.denoise.live import PlanMaker

STRENGTHS = 0.7, 1.0, 1.4, 2.0
#: A thumbnail's side in screen pixels, and its crop's in image pixels: zoomed, so noise shows.
_THUMBNAIL_SIDE, _CROP_SIDE = 256, 128
_ADVICE = (
    "Click the strongest picture in which all that you can see in the raw data is still there, and "
    "then Run."
)


class InView(NamedTuple):
    """The visible part of a layer, and how it would be processed."""

    layer: ImageLayer
    selection: Selection
    settings: Settings
    make_plan: PlanMaker


class StrengthChooser:
    """The `button` that fills the `window`, whose `pictures` set the `strength`."""

    def __init__(
        self, widget: SolverWidget, strength: FloatSpinBox, view: Callable[[], InView]
    ) -> None:
        self._widget, self._strength, self._view = widget, strength, view
        self.button = widget.task_button(
            "Try four", "Show the middle of the view at four strengths, to choose from", self.fill
        )
        self.window = QDialog(widget.native)
        self.window.setWindowTitle("Choose a strength")
        self.raw, self.pictures = _button("Raw"), [_button(f"{value:g}") for value in STRENGTHS]
        for picture in self.pictures:
            picture.setCheckable(True)
            picture.setToolTip(f"Use a strength of {picture.text()}")
            picture.clicked.connect(self._choose)
        advice, close, grid = QLabel(_ADVICE), QPushButton("Close"), QGridLayout(self.window)
        advice.setWordWrap(True)
        close.clicked.connect(self.hide)
        cells = self.raw, *self.pictures[:2], controls.column([advice, close]), *self.pictures[2:]
        for number, cell in enumerate(cells):
            grid.addWidget(cell, *divmod(number, 3))
        strength.changed.connect(self._sync_checked, max_args=0)
        widget.layer.changed.connect(self.hide, max_args=0)

    def hide(self) -> None:
        """Hide the dialog."""
        self.window.hide()

    def fill(self) -> None:
        """Make the four pictures."""

        def task() -> Task:
            view = self._view()
            return Task(partial(self._work, view), "Not all strengths were tried.", [view.layer])

        self._widget.start(task)

    def _work(self, view: InView, _: Run) -> Work:
        chosen, settings = view.selection, view.settings
        region, image = middle(chosen.region, chosen.displayed, _CROP_SIDE), chosen.described()
        kept = (*chosen.displayed, *[len(image.shape) - 1] * view.layer.rgb)
        plane = tuple(slice(None) if axis in kept else 0 for axis in range(len(image.shape)))
        yield Call(partial(self._begin, view.layer, image.reader.read(region)[plane]))
        for number, value in enumerate(STRENGTHS):
            yield Call(partial(self._widget.advance, number / len(STRENGTHS), f"Trying {value:g}"))
            plan = view.make_plan(
                image, replace(settings, strength=value), region, chosen.guess_channels
            )
            settings = replace(settings, noise=plan.settings.noise, linked_axes=plan.linked)
            yield Call(partial(_render, self.pictures[number], view.layer, plan.run()[plane]))
        yield Call(
            partial(self._widget.advance, 1.0, "Click the picture that you like, and then Run.")
        )

    def _begin(self, layer: ImageLayer, raw: np.ndarray) -> None:
        for picture in self.pictures:
            picture.setIcon(QIcon())
        _render(self.raw, layer, raw)
        self._sync_checked()
        if self.window.isHidden():  # away from the panel, whose Run is needed next
            self.window.move(self._widget.native.window().geometry().topLeft() + QPoint(8, 40))
            self.window.show()

    def _choose(self) -> None:
        for picture, value in zip(self.pictures, STRENGTHS, strict=True):
            if picture.isChecked() and value != self._strength.value:
                self._strength.value = value
                break
        self._sync_checked()

    def _sync_checked(self) -> None:
        for picture, value in zip(self.pictures, STRENGTHS, strict=True):
            picture.setChecked(value == self._strength.value)


def _button(text: str) -> QToolButton:
    picture = QToolButton()
    picture.setText(text)
    picture.setIconSize(QSize(_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    picture.setMinimumSize(_THUMBNAIL_SIDE + 8, _THUMBNAIL_SIDE + 30)
    picture.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
    picture.setStyleSheet(
        "QToolButton { border: 3px solid transparent; padding: 0; background: transparent; }"
        "QToolButton:checked { border-color: #3b97e8; }"
    )
    return picture


def _render(picture: QToolButton, layer: ImageLayer, plane: np.ndarray) -> None:
    """Render `plane` on `picture` with the contrast limits, gamma and colormap of `layer`."""
    low, high = layer.contrast_limits
    colours = np.nan_to_num((plane.astype(float) - low) / (high - low)).clip(0, 1) ** layer.gamma
    if not layer.rgb:
        colours = layer.colormap.map(colours.ravel()).reshape(*plane.shape, 4)
    zoom = _THUMBNAIL_SIDE // max(plane.shape[:2])
    picture.setIcon(QIcon(controls.pixmap(colours, zoom * plane.shape[1], zoom * plane.shape[0])))
