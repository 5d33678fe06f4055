"""A strip of the middle of the view at four strengths, one of which is chosen by a click."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from magicgui.widgets import FloatSpinBox
from napari.layers import Image as ImageLayer
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QHBoxLayout, QToolButton, QWidget

from napari_foe.image.windows import middle
from napari_foe.pipeline.settings import Settings
from napari_foe.widgets.common import controls
from napari_foe.widgets.common.base import SolverWidget, Task
from napari_foe.widgets.common.runner import Call, Run, Work
from napari_foe.widgets.common.scope import Selection
from napari_foe.widgets.denoise.live import PlanMaker

STRENGTHS = 0.7, 1.0, 1.4, 2.0
#: The side of a picture on the screen. It shows at most as many pixels, so that their grain is seen.
_SIDE = 76


class InView(NamedTuple):
    """What is on the screen of a layer, and how it would be worked on."""

    layer: ImageLayer
    selection: Selection
    settings: Settings
    make_plan: PlanMaker


class StrengthStrip:
    """The `button` that fills the `strip`, whose pictures set the `strength`."""

    def __init__(
        self, widget: SolverWidget, strength: FloatSpinBox, view: Callable[[], InView]
    ) -> None:
        self._widget, self._strength, self._view = widget, strength, view
        self.button = widget.task_button(
            "Try four", "Show the middle of the view at four strengths, to choose from", self.fill
        )
        self.strip, self.pictures = QWidget(), [QToolButton() for _ in STRENGTHS]
        row = QHBoxLayout(self.strip)
        row.setContentsMargins(0, 0, 0, 0)
        row.setSpacing(2)
        for picture, value in zip(self.pictures, STRENGTHS, strict=True):
            picture.setText(f"{value:g}")
            picture.setToolTip(f"Use a strength of {value:g}")
            picture.setCheckable(True)
            picture.setIconSize(QSize(_SIDE, _SIDE))
            picture.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
            picture.setStyleSheet(
                "QToolButton { border: 2px solid transparent; padding: 0; background: transparent; }"
                "QToolButton:checked { border-color: #3b97e8; }"
            )
            picture.clicked.connect(self._choose)
            row.addWidget(picture)
        strength.changed.connect(self._mark, max_args=0)
        widget.layer.changed.connect(self.hide, max_args=0)
        self.hide()

    def hide(self) -> None:
        """Put the strip away."""
        self.strip.setHidden(True)

    def fill(self) -> None:
        """Make the four pictures."""

        def task() -> Task:
            view = self._view()
            return Task(partial(self._work, view), "Not all strengths were tried.", [view.layer])

        self._widget.start(task)

    def _work(self, view: InView, _: Run) -> Work:
        chosen, settings = view.selection, view.settings
        region, image = middle(chosen.region, chosen.displayed, _SIDE), chosen.described()
        for number, value in enumerate(STRENGTHS):
            yield Call(partial(self._widget.advance, number / len(STRENGTHS), f"Trying {value:g}"))
            plan = view.make_plan(
                image, replace(settings, strength=value), region, chosen.guess_channels
            )
            settings = replace(settings, noise=plan.settings.noise, linked_axes=plan.linked)
            result = plan.run()
            kept = (*chosen.displayed, *[result.ndim - 1] * view.layer.rgb)
            plane = result[tuple(slice(None) if a in kept else 0 for a in range(result.ndim))]
            yield Call(partial(self._show, number, view.layer, plane))
        yield Call(
            partial(self._widget.advance, 1.0, "Click the picture that you like, and then Run.")
        )

    def _show(self, number: int, layer: ImageLayer, plane: np.ndarray) -> None:
        if not number:
            for picture in self.pictures:
                picture.setIcon(QIcon())
        low, high = layer.contrast_limits
        colours = np.nan_to_num((plane - low) / (high - low)).clip(0, 1) ** layer.gamma
        if not layer.rgb:
            colours = layer.colormap.map(colours.ravel()).reshape(*plane.shape, 4)
        width, height = (
            max(_SIDE * side // max(plane.shape[:2]), 1) for side in plane.shape[1::-1]
        )
        self.pictures[number].setIcon(QIcon(controls.pixmap(colours, width, height)))
        self.strip.setHidden(False)
        self._mark()

    def _choose(self) -> None:
        for picture, value in zip(self.pictures, STRENGTHS, strict=True):
            if picture.isChecked() and value != self._strength.value:
                self._strength.value = value
                break
        self._mark()

    def _mark(self) -> None:
        for picture, value in zip(self.pictures, STRENGTHS, strict=True):
            picture.setChecked(value == self._strength.value)
