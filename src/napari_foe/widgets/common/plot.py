"""Plots that follow napari's theme, and the live plot of energies."""

import html
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

import numpy as np
import qtpy  # noqa: F401  (first, so that pyqtgraph takes the Qt binding that napari uses)
from napari import Viewer
from napari.utils.theme import get_theme
from pyqtgraph import FillBetweenItem, LegendItem, PlotDataItem, PlotWidget, mkPen
from qtpy.QtCore import QSize, Qt, QTimer
from qtpy.QtWidgets import QCheckBox, QComboBox, QHBoxLayout, QLabel, QVBoxLayout, QWidget

from napari_foe._utils.hints import Values
from napari_foe._utils.storage import PathLike, replacing

STEP, TIME, LOG_TIME = "against step", "against time", "against log time"
#: Distinct colours that show on both light and dark themes.
COLOURS = (
    "#3b97e8", "#ee7f1b", "#37a937", "#e5484d", "#a273e6", "#c2a800", "#e86ab4", "#17b0a5", "#a97c55",
)  # fmt: skip
GREY = "#8c8c8c"

_MAX_CURVES = 12
_MIN_HEIGHT, _LEGEND_ROW_HEIGHT = 110, 17


class Chart(PlotWidget):
    """Axes with a legend beneath them, where it hides no curve."""

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self.setMenuEnabled(False)
        self.showGrid(True, True, 0.15)
        self.legend = LegendItem(verSpacing=-6, frame=False)
        self.getPlotItem().layout.addItem(self.legend, 4, 0, 1, 2)
        self.remove_curves()
        for side in ("left", "bottom"):
            self.getAxis(side).enableAutoSIPrefix(False)
        self.label_bottom(" ")
        self.getAxis("bottom").setHeight(2 * self.fontMetrics().height() + 4)
        # pyqtgraph puts the label a little beneath its axis.
        self.getPlotItem().layout.setContentsMargins(1, 4, 4, 5)
        self.legend.layout.setContentsMargins(8, 2, 0, 0)
        viewer.events.theme.connect(self._follow_theme)
        self._follow_theme()

    def sizeHint(self) -> QSize:
        """Ask for a narrow dock: pyqtgraph would take half of the window."""
        return QSize(340, 150)

    def label_bottom(self, markup: str) -> None:
        """Label the x axis. pyqtgraph centres a label only when its axis is resized."""
        self.setLabels(bottom=markup)
        self.getAxis("bottom").resizeEvent()

    def label_with_key(self, text: str, names: Iterable[str]) -> None:
        """Label the x axis. The curves' `names`, in their colours, replace the `{}` in `text`."""
        pairs = zip(COLOURS, names, strict=False)
        key = (f'<b style="color: {colour}">{html.escape(name)}</b>' for colour, name in pairs)
        self.label_bottom(text.format(", ".join(key)))

    def add_curve(self, colour: str, name: str | None, **pen: object) -> PlotDataItem:
        """Return a new, empty curve. One with a `name` is in the legend."""
        curve = self.plot(pen=mkPen(colour, **pen), name=name)
        if name:
            self.legend.addItem(curve, name)
            self._fit_legend()
        return curve

    def add_band(self, colour: str, places: Values, middle: Values, reach: Values) -> None:
        """Shade the band `middle` ± `reach`."""
        edges = (PlotDataItem(places, np.nan_to_num(middle + sign * reach)) for sign in (-1, 1))
        self.addItem(FillBetweenItem(*edges, brush=f"{colour}50"))

    def remove_curves(self) -> None:
        """Remove all curves, and re-enable auto-range."""
        self.clear()
        self.legend.clear()
        self._fit_legend()
        self.enableAutoRange()

    def _fit_legend(self) -> None:
        height = _LEGEND_ROW_HEIGHT * len(self.legend.items)
        self.legend.setFixedHeight(height)
        self.setMinimumHeight(_MIN_HEIGHT + height)

    def _follow_theme(self) -> None:
        theme = get_theme(self._viewer.theme)
        self.setBackground(theme.background.as_hex())
        text = theme.text.as_hex()
        self.legend.setLabelTextColor(text)
        self.legend.setLabelTextSize("8pt")
        for _, label in self.legend.items:
            label.setText(label.text)
        for side in ("left", "bottom"):
            self.getAxis(side).setPen(text)
            self.getAxis(side).setTextPen(text)


@dataclass
class _Curve:
    item: PlotDataItem
    points: list[tuple[float, float]] = field(default_factory=list)


class EnergyPlot(QWidget):
    """Curves of energy against step or time, on linear or logarithmic axes."""

    def __init__(self, viewer: Viewer, against: str = STEP) -> None:
        super().__init__()
        self.graph = Chart(viewer)
        self.graph.setLabels(left="energy")
        self.against, self.logarithmic = QComboBox(), QCheckBox("log energy")
        self.against.addItems([STEP, TIME, LOG_TIME])
        self.against.setCurrentText(against)
        self._curves: dict[Hashable, _Curve] = {}
        #: The layers or channels that the curves are of, in the order of their colours.
        self._owners: list[str] = []
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        for signal in (self._timer.timeout, self.against.activated, self.logarithmic.toggled):
            signal.connect(self.redraw)
        #: The axis controls. They sit beneath the plot unless a widget reparents them.
        self.choices = QWidget()
        row, layout = QHBoxLayout(self.choices), QVBoxLayout(self)
        row.addWidget(QLabel("Plot"))
        row.addWidget(self.against, 1)
        row.addWidget(self.logarithmic)
        for each in (row, layout):
            each.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.graph, 1)
        layout.addWidget(self.choices)
        self.redraw()

    def clear(self) -> None:
        """Remove every curve."""
        self._curves.clear()
        self._owners.clear()
        self.graph.remove_curves()

    def add_part(self, key: Hashable, seconds: float, energy: float, owner: str) -> None:
        """Add a point to the curve `key`, which has the colour of its `owner`."""
        if owner not in self._owners:
            self._owners.append(owner)
        self.add(key, seconds, energy, colour=self._owners.index(owner))

    def add(
        self,
        key: Hashable,
        seconds: float,
        energy: float,
        name: str | None = None,
        bound: bool = False,
        colour: int = 0,
    ) -> None:
        """Add a point to the curve `key`. A named curve takes the next colour, not `colour`."""
        if key not in self._curves:
            if len(self._curves) == _MAX_CURVES:
                self.graph.removeItem(self._curves.pop(next(iter(self._curves))).item)
            if bound:
                item = self.graph.add_curve(GREY, name, style=Qt.PenStyle.DashLine)
            else:
                number = len(self._curves) if name else colour
                item = self.graph.add_curve(COLOURS[number % len(COLOURS)], name, width=2)
            self._curves[key] = _Curve(item)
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
        axis = "step" if against == STEP else "seconds"
        self.graph.label_with_key(axis + ", of {}" * any(self._owners), self._owners)
        for curve in self._curves.values():
            seconds, energies = np.array(curve.points).T
            curve.item.setData(np.arange(len(seconds)) if against == STEP else seconds, energies)
