"""The widget "Compare solvers"."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial

import napari
import numpy as np
from magicgui.widgets import CheckBox, FloatSpinBox
from napari.layers import Image as ImageLayer
from napari.layers import Labels

from napari_foe import __version__
from napari_foe._utils.checks import positive
from napari_foe._utils.storage import PathLike, Record
from napari_foe.experts.problem import FoEProblem
from napari_foe.image import Image, Window, shape_of
from napari_foe.image.arrays import Array
from napari_foe.pairwise.denoising import PRIORS
from napari_foe.pairwise.problem import PairwiseProblem
from napari_foe.pipeline import quality
from napari_foe.pipeline.contest import EXPERTS, Contest
from napari_foe.solving import Result, Solver, iterate, minimize
from napari_foe.solving.catalogue import solver_name, variants
from napari_foe.solving.observation import Posed
from napari_foe.widgets.common import controls, scope
from napari_foe.widgets.common.base import SolverWidget, Task
from napari_foe.widgets.common.controls import Numbers
from napari_foe.widgets.common.marks import full_data
from napari_foe.widgets.common.model_choice import ModelChoice
from napari_foe.widgets.common.outputs import OutputLayer
from napari_foe.widgets.common.plot import LOG_TIME, EnergyPlot
from napari_foe.widgets.common.runner import Call, Run, Work
from napari_foe.widgets.compare.results_table import ResultsTable, Row

_REDRAW_SECONDS = 0.25
_DEFAULT_SOLVERS = ("LevenbergMarquardt", "FusionMoves", "SplitMoves", "ICM", "TRWS")


@dataclass
class _Benchmark:
    """One problem, and what its solvers are measured by."""

    posed: Posed
    #: A tiny problem of the same kind, to load the compiled kernels before timing starts.
    rehearsal: Posed
    shape: tuple[int, ...]
    score: Callable[[np.ndarray], float]
    limit: float


class CompareWidget(SolverWidget):
    """Runs the ticked solvers on one problem, one after another so that none slows another."""

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__(napari_viewer)
        energies = [(f"truncated {name}", name) for name in PRIORS]
        energies.append(("Fields of Experts", EXPERTS))
        self.energy = controls.Choice("Energy", "What is minimised", energies, value=Contest.energy)
        self.model = ModelChoice(str(Contest.model), "The filters of the prior")
        self._open_model = self.model.opening_button()
        self.scope = controls.Choice(
            "Scope", "The part to solve", controls.named([scope.PLANE, scope.VISIBLE])
        )
        self.limit = FloatSpinBox(
            value=10, label="Seconds each", min=0.01, max=1e5, tooltip="Time limit"
        )
        self.sigma = Numbers("Noise σ", "In the image's units")
        self.weight = Numbers("Weight", "Of the prior, on grey levels 0 to 255")
        self.threshold = Numbers("Threshold", "Of a truncated prior, in grey levels; may be inf")
        self.labels_layer = self.layer_choice(
            "Pixels to replace", "Painted pixels count as missing", Labels, True
        )
        self.clean = self.layer_choice("Clean image", "To measure PSNR against", ImageLayer, True)
        self.chosen = controls.text_label()
        self._solvers = {
            k: each for k, each in variants() if each.solves in (FoEProblem, PairwiseProblem)
        }
        self.ticks = {
            label: CheckBox(text=solver_name(label), value=label in _DEFAULT_SOLVERS)
            for label in self._solvers
        }
        self.plot, self.table = EnergyPlot(self.viewer, LOG_TIME), ResultsTable()
        self._lay_out()

    def _lay_out(self) -> None:
        ticks = controls.form([*self.ticks.values(), self._open_model], labels=False)
        ticks.native.layout().setSpacing(0)
        exports = controls.row(
            self.button("Export CSV…", "The table", partial(self._ask, "csv", self.save_csv)),
            self.button("Export PNG…", "The plot", partial(self._ask, "png", self.save_png)),
        )
        plain = controls.form([self.layer, self.energy, self.model, self.limit])
        buttons = controls.row(self.run_button, self.stop_button)
        self.extend([plain, buttons, self.progress, self.status, self.chosen])
        numbers = [self.sigma, self.weight, self.threshold]
        fields = controls.form([self.scope, *numbers, self.labels_layer, self.clean])
        more = controls.form([fields, exports], labels=False)
        self.tabs = controls.tabs({"Solvers": ticks, "Table": self.table, "More": more})
        self.native.layout().addWidget(self.plot, 5)
        self.native.layout().addWidget(self.tabs, 3)
        self.energy.changed.connect(self._energy_changed, max_args=0)
        self._energy_changed()

    def _applicable_solvers(self, experts: bool) -> list[str]:
        return [k for k, each in self._solvers.items() if (each.solves is FoEProblem) == experts]

    def _energy_changed(self) -> None:
        self.model.visible = self._open_model.visible = experts = self.energy.value == EXPERTS
        for label, tick in self.ticks.items():
            tick.visible = label in self._applicable_solvers(experts)

    def _task(self) -> Task:
        [layer] = self.chosen_layers()
        suited = self._applicable_solvers(self.energy.value == EXPERTS)
        if not (labels := [label for label in suited if self.ticks[label].value]):
            raise ValueError("Tick at least one solver.")
        if layer.rgb:
            raise ValueError("Solvers are compared on one channel. Split the RGB layer first.")
        if (sigma := self.sigma.number()) is not None:
            positive(self.sigma.label, sigma)
        numbers = sigma, self.weight.number(), self.threshold.number()
        contest = Contest(self.energy.value, self.model.value, *numbers)
        marked = self.labels_layer.value
        selection = scope.select(self.viewer, layer, self.scope.value, None, marked, None, True)
        clean = None if self.clean.value is None else full_data(self.clean.value)
        outputs = {label: self.outputs.of(layer, solver_name(label)) for label in labels}
        self.plot.clear()
        self.table.begin(labels)
        self.chosen.value = ""
        self.tabs.setCurrentWidget(self.table)
        work = partial(self._work, contest, selection, clean, outputs, self.limit.value)
        return Task(work, "Each layer holds its best image.", [layer], self.table.close_open_rows)

    def _work(
        self, contest: Contest, selection: scope.Selection, clean: Array | None,
        outputs: dict[str, OutputLayer], limit: float, run: Run,
    ) -> Work:  # fmt: skip
        source, region = selection.described(), selection.region
        plane = source.read(region)[..., 0]
        shape = shape_of(region)
        rehearsal, _ = contest.pose(np.arange(36.0).reshape(6, 6) ** 2 % 17)
        posed, chosen = contest.pose(plane)
        benchmark = _Benchmark(posed, rehearsal, shape, _scorer(clean, source, region), limit)
        yield Call(partial(setattr, self.chosen, "value", f"{chosen}."))
        for index, (label, output) in enumerate(outputs.items()):
            record = {
                "version": __version__,
                **asdict(chosen),
                "solver": repr(self._solvers[label]),
            }
            data = np.nan_to_num(plane).astype(np.float32).reshape(shape)
            opening = partial(self._open, output, data, region, record, output.is_intact())
            yield Call(partial(self.advance, index / len(outputs), solver_name(label)))
            try:
                solver = run.host(self._solvers[label])
                minimize(benchmark.rehearsal.problem, solver)
                yield from self._solve(benchmark, label, solver, output, opening)
            except (ValueError, ImportError) as refusal:
                yield Call(partial(self.table.put, Row(label, status=str(refusal))))
        yield Call(partial(self.advance, 1.0, "Done."))

    def _solve(
        self,
        benchmark: _Benchmark,
        label: str,
        solver: Solver,
        output: OutputLayer,
        open_layer: Callable[[], None],
    ) -> Work:
        next_redraw = 0.0
        with closing(iterate(benchmark.posed.problem, solver, None, benchmark.limit)) as results:
            for result in results:
                if not next_redraw:
                    yield Call(open_layer, wait=True)
                yield Call(partial(self._plot, label, result))
                if result.status != "running" or time.perf_counter() > next_redraw:
                    image = benchmark.posed.solution(result.image.astype(np.float64))
                    row = Row(
                        label, result.energy, result.seconds, benchmark.score(image), result.status
                    )
                    pixels = image.astype(np.float32).reshape(benchmark.shape)
                    yield Call(partial(self.table.put, row, result.lower_bound))
                    # Drawing competes with the solver for a core, so wait with its clock paused.
                    yield Call(partial(output.write, (), pixels), wait=True)
                    next_redraw = time.perf_counter() + _REDRAW_SECONDS
        yield Call(lambda: self.writing.pop().seal())

    def _open(
        self, output: OutputLayer, data: np.ndarray, region: Window, record: Record, reuse: bool
    ) -> None:
        output.open(data, region, record, reuse, on_top=True, blending="translucent")
        self.writing.append(output)

    def _plot(self, label: str, result: Result) -> None:
        self.plot.add(label, result.seconds, result.energy, solver_name(label))
        if result.lower_bound is not None:
            self.plot.add("bound", result.seconds, result.lower_bound, "lower bound", bound=True)

    def save_csv(self, path: PathLike) -> None:
        """Write the table."""
        self.table.save(path)

    def save_png(self, path: PathLike) -> None:
        """Write the plot."""
        self.plot.save(path)

    def _ask(self, suffix: str, save: Callable[[str], None]) -> None:
        if path := controls.ask_path(self.native, "Export", f"*.{suffix}", f"solvers.{suffix}"):
            save(path)


def _scorer(clean: Array | None, source: Image, region: Window) -> Callable[[np.ndarray], float]:
    """Return the function from an image to its PSNR."""
    if clean is None:
        return lambda _: math.nan
    if tuple(clean.shape) != source.shape:
        raise ValueError(f"The clean layer must have the shape {source.shape}, not {clean.shape}.")
    truth = Image.of(clean, plane=source.plane).read(region)[..., 0]
    return partial(quality.psnr, clean=truth, peak=quality.peak_of(truth, clean.dtype))
