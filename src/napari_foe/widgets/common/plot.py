"""The live plot of energies."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import qtpy  # noqa: F401  (first, so that pyqtgraph takes the Qt binding that napari uses)
from pyqtgraph import PlotWidget, mkPen
from qtpy.QtCore import QSize, Qt, QTimer
from qtpy.QtWidgets import QCheckBox, QComboBox, QHBoxLayout, QVBoxLayout, QWidget

from napari_foe._utils.storage import PathLike, replacing

STEP, TIME, LOG_TIME = "against step", "against time", "against log time"

_MOST_CURVES = 12
_COLOURS = (
    "#5ab4ff", "#ff9a3c", "#5fd35f", "#ff5c5c", "#c39bff", "#f2e34c", "#ff8fd0", "#3fe0d0", "#b08968",
    "#b0b0b0",
)  # fmt: skip


@dataclass
class _Curve:
    item: Any
    points: list[tuple[float, float]] = field(default_factory=list)


class EnergyPlot(QWidget):
    """Curves of energy against step or time, on linear or logarithmic axes."""

    def __init__(self, against: str = STEP) -> None:
        super().__init__()
        self.graph = PlotWidget(background="#1e2127")
        self.graph.setMinimumHeight(150)
        self.graph.setMenuEnabled(False)
        self.graph.showGrid(True, True, 0.2)
        self.graph.addLegend(offset=(2, -2), verSpacing=-9, labelTextSize="8pt", labelTextColor="w")
        for side in ("left", "bottom"):
            self.graph.getAxis(side).enableAutoSIPrefix(False)
        self.against, self.logarithmic = QComboBox(), QCheckBox("log energy")
        self.against.addItems([STEP, TIME, LOG_TIME])
        self.against.setCurrentText(against)
        self._curves: dict[Hashable, _Curve] = {}
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        for signal in (self._timer.timeout, self.against.activated, self.logarithmic.toggled):
            signal.connect(self.redraw)
        choices, layout = QHBoxLayout(), QVBoxLayout(self)
        choices.addWidget(self.against)
        choices.addWidget(self.logarithmic)
        layout.setContentsMargins(0, 4, 0, 0)
        layout.addWidget(self.graph, 1)
        layout.addLayout(choices)
        self.redraw()

    def sizeHint(self) -> QSize:
        """Ask for a narrow dock: pyqtgraph would take half of the window."""
        return QSize(340, 260)

    def clear(self) -> None:
        """Remove every curve."""
        self._curves.clear()
        self.graph.clear()
        self.graph.enableAutoRange()

    def add(
        self,
        key: Hashable,
        seconds: float,
        energy: float,
        name: str | None = None,
        bound: bool = False,
    ) -> None:
        """Add a point to the curve `key`. Only named curves have colours of their own."""
        if key not in self._curves:
            if len(self._curves) == _MOST_CURVES:
                self.graph.removeItem(self._curves.pop(next(iter(self._curves))).item)
            colour = _COLOURS[len(self._curves) % len(_COLOURS) if name else 0]
            pen = mkPen("w", style=Qt.PenStyle.DashLine) if bound else mkPen(colour, width=2)
            self._curves[key] = _Curve(self.graph.plot(pen=pen, name=name))
        self._curves[key].points.append((seconds, energy))
        if not self._timer.isActive():
            self._timer.start(0)

    def save(self, path: PathLike) -> None:
        """Write the plot as a PNG file."""
        self.redraw()
        with replacing(path) as partial:
            if not self.graph.grab().save(str(partial), "PNG"):
                raise OSError(f"{path} could not be written.")

    def redraw(self, *_: object) -> None:
        """Draw every curve with the chosen axes."""
        against = self.against.currentText()
        self.graph.setLogMode(against == LOG_TIME, self.logarithmic.isChecked())
        self.graph.setLabels(left="energy", bottom="step" if against == STEP else "seconds")
        for curve in self._curves.values():
            seconds, energies = np.array(curve.points).T
            curve.item.setData(np.arange(len(seconds)) if against == STEP else seconds, energies)
