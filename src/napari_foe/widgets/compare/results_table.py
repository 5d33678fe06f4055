"""The table of a comparison."""

import csv
import math
from typing import NamedTuple

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem

from napari_foe._utils.storage import PathLike, replacing
from napari_foe.solving.catalogue import solver_name

_COLUMNS = ("solver", "energy", "seconds", "gap %", "PSNR")
_FORMATS = (",.0f", ".2f", ".2f", ".2f")


class Row(NamedTuple):
    """One solver's latest result. An unknown number is NaN."""

    solver: str
    energy: float = math.nan
    seconds: float = math.nan
    psnr: float = math.nan
    status: str = "waiting"


class ResultsTable(QTableWidget):
    """Each solver's energy, time, gap to the best lower bound, and PSNR.

    The names take the width that the numbers leave, and wrap, so that no column is cut off.
    """

    def __init__(self) -> None:
        super().__init__(0, len(_COLUMNS))
        self.setHorizontalHeaderLabels(_COLUMNS)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setTextElideMode(Qt.TextElideMode.ElideNone)
        self.setStyleSheet("QHeaderView::section { padding: 1px; } * { font-size: 8pt; }")
        horizontal, vertical = self.horizontalHeader(), self.verticalHeader()
        assert horizontal is not None and vertical is not None
        vertical.hide()
        horizontal.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        horizontal.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        horizontal.sectionResized.connect(self.resizeRowsToContents)
        self.setMinimumHeight(110)
        self.rows: dict[str, Row] = {}
        self.bound = math.nan

    def begin(self, solvers: list[str]) -> None:
        """Start a table of `solvers`."""
        self.rows, self.bound = {name: Row(name) for name in solvers}, math.nan
        self.setRowCount(len(solvers))
        self._draw()

    def put(self, row: Row, bound: float | None = None) -> None:
        """Replace a solver's row, and keep its lower `bound` if that is the best."""
        self.rows[row.solver] = row
        self.bound = self.bound if bound is None or bound < self.bound else bound
        self._draw()

    def close_open_rows(self) -> None:
        """Mark the solvers that have not ended as stopped."""
        for row in list(self.rows.values()):
            if row.status in ("waiting", "running"):
                self.put(row._replace(status="stopped"))

    def save(self, path: PathLike) -> None:
        """Write the table as CSV, at full precision and with the solvers' Python names."""
        with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(["solver", "energy", "seconds", "gap_percent", "psnr_db", "status"])
            for row in self.rows.values():
                writer.writerow([row.solver, *self._numbers(row, ("",) * 4), row.status])

    def _numbers(self, row: Row, formats: tuple[str, ...]) -> list[str]:
        gap = 100 * (row.energy / self.bound - 1) if self.bound > 0 else math.nan
        numbers = zip((row.energy, row.seconds, gap, row.psnr), formats, strict=True)
        return ["" if math.isnan(number) else format(number, style) for number, style in numbers]

    def _draw(self) -> None:
        used = {0, 1, 2}
        for index, row in enumerate(self.rows.values()):
            name = solver_name(row.solver) + (
                "" if row.status == "converged" else f": {row.status}"
            )
            for column, text in enumerate([name, *self._numbers(row, _FORMATS)]):
                self.setItem(index, column, QTableWidgetItem(text))
                used |= {column} if text else set()
        for column in range(len(_COLUMNS)):
            self.setColumnHidden(column, column not in used)
        self.resizeRowsToContents()
