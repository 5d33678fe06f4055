"""The table of a comparison."""

import csv
import math
from typing import NamedTuple

from qtpy.QtWidgets import QAbstractItemView, QTableWidget, QTableWidgetItem

from napari_foe._utils.storage import PathLike, replacing


class Row(NamedTuple):
    """One solver's standing. A number that is not known is NaN."""

    solver: str
    energy: float = math.nan
    seconds: float = math.nan
    psnr: float = math.nan
    status: str = "waiting"


class ResultsTable(QTableWidget):
    """Each solver's energy, time, gap to the best lower bound, and PSNR."""

    def __init__(self) -> None:
        super().__init__(0, 6)
        self.setHorizontalHeaderLabels(["solver", "energy", "seconds", "gap %", "PSNR", "status"])
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.verticalHeader().hide()  # type: ignore[union-attr]
        self.setMinimumHeight(110)
        self.rows: dict[str, Row] = {}
        self.bound = math.nan

    def begin(self, solvers: list[str]) -> None:
        """Start a table of `solvers`."""
        self.rows, self.bound = {name: Row(name) for name in solvers}, math.nan
        self.setRowCount(len(solvers))
        self._draw()

    def put(self, row: Row, bound: float | None = None) -> None:
        """Replace a solver's row, and take note of a lower `bound`."""
        self.rows[row.solver] = row
        self.bound = self.bound if bound is None else bound
        self._draw()

    def close_open_rows(self) -> None:
        """Mark the solvers that have not ended as stopped."""
        for row in list(self.rows.values()):
            if row.status in ("waiting", "running"):
                self.put(row._replace(status="stopped"))

    def save(self, path: PathLike) -> None:
        """Write the table as CSV, with every digit."""
        with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(["solver", "energy", "seconds", "gap_percent", "psnr_db", "status"])
            writer.writerows(self._cells(row, [""] * 4) for row in self.rows.values())

    def _cells(self, row: Row, formats: list[str]) -> list[str]:
        gap = 100 * (row.energy / self.bound - 1) if self.bound > 0 else math.nan
        numbers = zip((row.energy, row.seconds, gap, row.psnr), formats, strict=True)
        texts = ("" if math.isnan(number) else format(number, style) for number, style in numbers)
        return [row.solver, *texts, row.status]

    def _draw(self) -> None:
        for index, row in enumerate(self.rows.values()):
            for column, text in enumerate(self._cells(row, [",.0f", ".2f", ".2f", ".2f"])):
                self.setItem(index, column, QTableWidgetItem(text))
        self.resizeColumnsToContents()
        self.resizeRowsToContents()
