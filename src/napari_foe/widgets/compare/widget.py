"""The widget "Compare solvers"."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import napari
import numpy as np
from magicgui.widgets import CheckBox, FloatSpinBox
from napari.layers import Image, Labels
from qtpy.QtWidgets import QGridLayout

from napari_foe import __version__
from napari_foe import image as images
from napari_foe._utils.checks import positive
from napari_foe._utils.storage import PathLike
from napari_foe.experts.model_files import MODEL_NAMES
from napari_foe.experts.problem import FoEProblem
from napari_foe.image import shape_of
from napari_foe.noise import quality
from napari_foe.operators.observation import Posed
from napari_foe.pairwise.calibration import PRIORS
from napari_foe.solving import Result, Solver, iterate, minimize
from napari_foe.solving.catalogue import SOLVERS, variants
from napari_foe.widgets.common import controls, scope
from napari_foe.widgets.common.base import SolverWidget
from napari_foe.widgets.common.controls import Numbers
from napari_foe.widgets.common.outputs import Output, Outputs
from napari_foe.widgets.common.plot import LOG_TIME, EnergyPlot
from napari_foe.widgets.common.runner import Call, Run, Work
from napari_foe.widgets.compare.contest import EXPERTS, Contest
from napari_foe.widgets.compare.results_table import ResultsTable, Row

_FRAME_SECONDS = 0.25


@dataclass
class _Race:
    """One problem, and what its solvers are measured by."""

    posed: Posed
    #: A tiny problem of the same kind, on which code is loaded before the clock starts.
    rehearsal: Posed
    shape: tuple[int, ...]
    score: Callable[[Any], float]
    limit: float


class CompareWidget(SolverWidget):
    """Runs the ticked solvers on one problem, one after another so that none slows another."""

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__(napari_viewer)
        energies = [(f"truncated {name}", name) for name in PRIORS]
        energies.append(("Fields of Experts", EXPERTS))
        self.energy = controls.Choice("Energy", "What is minimised", energies, value=Contest.energy)
        self.model = controls.Choice(
            "Model", "Its filters", controls.named(MODEL_NAMES), value=Contest.model
        )
        self.scope = controls.Choice(
            "Scope", "The part to solve", controls.named([scope.PLANE, scope.VISIBLE])
        )
        self.limit = FloatSpinBox(
            value=10, label="Seconds each", min=0.01, max=1e5, tooltip="Time limit"
        )
        self.sigma = Numbers("Noise σ", "In the image's units")
        self.weight = Numbers("Weight", "Of the prior, on grey levels 0 to 255")
        self.threshold = Numbers("Threshold", "Of a truncated prior, in grey levels; may be inf")
        self.marks = self._layer_choice("Fill in", "Labelled pixels are missing", Labels, True)
        self.clean = self._layer_choice("Clean image", "To measure PSNR against", Image, True)
        self._solvers = dict(variants())
        self.ticks = {
            label: CheckBox(text=label, value=label in ("SplitMoves", "ICM", "TRWS") or
                            (label in SOLVERS and solver.solves is FoEProblem))
            for label, solver in self._solvers.items()
        }  # fmt: skip
        self.plot, self.table = EnergyPlot(LOG_TIME), ResultsTable()
        self._outputs = Outputs(self.viewer)
        self._lay_out()

    def _lay_out(self) -> None:
        ticks = controls.form([], labels=False)
        ticks.native.layout().addLayout(grid := QGridLayout())
        for experts in (False, True):
            for index, label in enumerate(self._suited(experts)):
                grid.addWidget(self.ticks[label].native, *divmod(index, 2))
        exports = controls.row(
            controls.button("Export CSV…", "The table", partial(self._ask, "csv", self.save_csv)),
            controls.button("Export PNG…", "The plot", partial(self._ask, "png", self.save_png)),
        )
        plain = controls.form([self.layer, self.energy, self.model, self.limit])
        buttons = controls.row(self.run_button, self.stop_button)
        self.extend([plain, ticks, buttons, self.progress, self.status])
        folded = [self.scope, self.sigma, self.weight, self.threshold, self.marks, self.clean]
        self._folded = controls.form([*folded, exports])
        self.native.layout().addWidget(
            controls.tabs({"Energy": self.plot, "More": self._folded}), 3
        )
        self.native.layout().addWidget(self.table, 1)
        self.energy.changed.connect(self._energy_changed, max_args=0)
        self._energy_changed()

    def _suited(self, experts: bool) -> list[str]:
        return [k for k, each in self._solvers.items() if (each.solves is FoEProblem) == experts]

    def _energy_changed(self) -> None:
        self.model.visible = experts = self.energy.value == EXPERTS
        for label, tick in self.ticks.items():
            tick.visible = label in self._suited(experts)

    def _begin(self, layer: Any) -> Callable[[Run], Work]:
        suited = self._suited(self.energy.value == EXPERTS)
        if not (labels := [label for label in suited if self.ticks[label].value]):
            raise ValueError("Tick at least one solver.")
        if layer.rgb:
            raise ValueError("Solvers are compared on one channel. Split the RGB layer first.")
        if (sigma := self.sigma.number()) is not None:
            positive(self.sigma.label, sigma)
        numbers = sigma, self.weight.number(), self.threshold.number()
        contest = Contest(self.energy.value, self.model.value, *numbers)
        selection = scope.select(self.viewer, layer, self.scope.value, None, self.marks.value, None)
        clean = None if self.clean.value is None else scope.full_data(self.clean.value)
        outputs = {label: self._outputs.of(layer, label) for label in labels}
        self.plot.clear()
        self.table.begin(labels)
        return partial(self._work, contest, selection, clean, outputs, self.limit.value)

    def _work(
        self, contest: Contest, selection: scope.Selection, clean: Any,
        outputs: dict[str, Output], limit: float, run: Run,
    ) -> Work:  # fmt: skip
        source, region = selection.masked(), selection.region
        plane = source.read(region)[..., 0]
        shape = shape_of(region)
        rehearsal = contest.pose(np.arange(36.0).reshape(6, 6) ** 2 % 17)
        race = _Race(contest.pose(plane), rehearsal, shape, _scorer(clean, source, region), limit)
        for index, (label, output) in enumerate(outputs.items()):
            record = {
                "version": __version__,
                **asdict(contest),
                "solver": repr(self._solvers[label]),
            }
            data = np.nan_to_num(plane).astype(np.float32).reshape(shape)
            opening = partial(self._open, output, data, region, record, output.is_intact())
            yield Call(partial(self._advance, index / len(outputs), f"Running {label}"))
            try:
                solver = run.host(self._solvers[label])
                minimize(race.rehearsal.problem, solver)
                yield from self._solve(race, label, solver, output, opening)
            except (ValueError, ImportError) as refusal:
                yield Call(partial(self.table.put, Row(label, status=str(refusal))))
        yield Call(partial(self._advance, 1.0, "Done."))

    def _solve(
        self, race: _Race, label: str, solver: Solver, output: Output, opening: Callable[[], None]
    ) -> Work:
        due = 0.0
        with closing(iterate(race.posed.problem, solver, None, race.limit)) as results:
            for result in results:
                if not due:
                    yield Call(opening, wait=True)
                yield Call(partial(self._plot, label, result))
                if result.status != "running" or time.perf_counter() > due:
                    image = race.posed.solution(result.image)
                    row = Row(
                        label, result.energy, result.seconds, race.score(image), result.status
                    )
                    pixels = image.astype(np.float32).reshape(race.shape)
                    yield Call(partial(self.table.put, row, result.lower_bound))
                    # Drawing takes a core from the solver, so it happens while its clock is still.
                    yield Call(partial(output.write, (), pixels), wait=True)
                    due = time.perf_counter() + _FRAME_SECONDS

    def _open(self, output: Output, *arguments: Any) -> None:
        output.open(*arguments)
        self._writing.append(output)

    def _plot(self, label: str, result: Result) -> None:
        self.plot.add(label, result.seconds, result.energy, label)
        if result.lower_bound is not None:
            self.plot.add("bound", result.seconds, result.lower_bound, "lower bound", bound=True)

    def _halt(self, message: str | None = None) -> None:
        super()._halt(message)
        self.table.close_open_rows()

    def save_csv(self, path: PathLike) -> None:
        """Write the table."""
        self.table.save(path)

    def save_png(self, path: PathLike) -> None:
        """Write the plot."""
        self.plot.save(path)

    def _ask(self, suffix: str, save: Callable[[str], None]) -> None:
        with self._reporting():
            if path := controls.ask_path(self.native, "Export", f"*.{suffix}", f"solvers.{suffix}"):
                save(path)


def _scorer(clean: Any, source: images.Image, region: Any) -> Callable[[Any], float]:
    """Return the function from an image to its PSNR."""
    if clean is None:
        return lambda _: math.nan
    if tuple(clean.shape) != source.shape:
        raise ValueError(f"The clean layer must have the shape {source.shape}, not {clean.shape}.")
    truth = images.Image.of(clean, plane=source.plane).read(region)[..., 0]
    return partial(quality.psnr, clean=truth, peak=quality.peak_of(truth, clean.dtype))
