"""The two denoising widgets, and what the deconvolution widget shares with them."""

import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

import napari
from magicgui.widgets import Widget
from napari.layers import Image as ImageLayer
from napari.utils.notifications import show_warning
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from napari_foe._utils.storage import PathLike, Record
from napari_foe.image import Image, Window
from napari_foe.image.arrays import Array
from napari_foe.image.blocks import TILE
from napari_foe.image.windows import middle
from napari_foe.pipeline.forecast import Forecast, forecast, warm_up
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.settings import Settings
from napari_foe.widgets.common import controls, scope, world
from napari_foe.widgets.common.base import SolverWidget, Task
from napari_foe.widgets.common.controls import Fold
from napari_foe.widgets.common.marks import full_data
from napari_foe.widgets.common.outputs import OutputLayer
from napari_foe.widgets.common.plot import EnergyPlot
from napari_foe.widgets.common.scope import Selection
from napari_foe.widgets.denoise.checking import CheckPanel
from napari_foe.widgets.denoise.exporting import ExportPanel
from napari_foe.widgets.denoise.findings import Findings
from napari_foe.widgets.denoise.forecasting import ForecastLine, Forecasts
from napari_foe.widgets.denoise.learning import LearningPanel
from napari_foe.widgets.denoise.live import Checkpoint, Job, Live, PlanMaker
from napari_foe.widgets.denoise.preview import Preview
from napari_foe.widgets.denoise.results import LayerResult, Results
from napari_foe.widgets.denoise.settings_form import ExpertsForm, SettingsForm, SplitMovesForm
from napari_foe.widgets.denoise.strengths import InView, StrengthChooser
from napari_foe.widgets.denoise.targets import TargetForm, part_name, settings_of_each
from napari_foe.widgets.denoise.trace import TracePanel

_PREVIEW = "preview"

Forecaster = Callable[[Image, Settings, Window], Forecast]


class DenoisingWidget(SolverWidget):
    """Works on layers, or on a part of them, live into layers of their own."""

    _takes_several = True
    _form_type: ClassVar[type[SettingsForm]]
    _suffix: ClassVar[str]
    _is_blurred: ClassVar[bool] = False

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__(napari_viewer)
        self.targets = TargetForm(self)
        self.settings = self._form_type(self.targets.image)
        self.results, self.plot = Results(self.viewer), EnergyPlot(self.viewer)
        self.findings = Findings(self, self.results, self.settings, self.targets)
        self.checks = CheckPanel(self, self.results)
        self.trace = TracePanel(self, self.results)
        self.export = ExportPanel(
            self, self.results, self.settings, self._batch_plan_maker, self.write_zarr
        )
        self.export.batch_began.connect(self._clear_notes)
        self._previews = Preview(self.viewer, self._start_preview)
        self.preview, self.scope = self._previews.box, self.targets.scope
        self.strengths = StrengthChooser(self, self.settings.strength, self._view)
        warm = partial(warm_up, self.settings.method, self._is_blurred)
        self.forecast = ForecastLine(self, self._forecasts, warm)
        self._checkpoints = weakref.WeakKeyDictionary[OutputLayer, Checkpoint]()
        self._lay_out()

    @property
    def output(self) -> ImageLayer | None:
        """The layer that the current or last run writes to; of several, the current one."""
        return None if self.results.current is None else self.results.current.layer

    def _plan_makers(self, layers: list[ImageLayer]) -> list[PlanMaker]:
        """Return what makes the plan of each of `layers`."""
        return [Plan] * len(layers)

    def _batch_plan_maker(self) -> PlanMaker:
        """Return what makes the plan of each image in a folder."""
        return Plan

    def _notes(self) -> Record:
        """Return what only this kind of widget adds to the provenance."""
        return {}

    def _set_contrast(self, output: OutputLayer) -> None:
        """Adjust the look of a finished result. A denoised one keeps that of its source."""

    def _forecasters(self, layers: list[ImageLayer]) -> list[Forecaster]:
        """Return what gives the forecast for each of `layers`."""
        return [forecast] * len(layers)

    def _own_controls(self) -> tuple[list[Widget | QWidget], list[Fold]]:
        """Return what only this kind of widget has: beneath the image's choice, and folded away."""
        return [], []

    def unfold(self, title: str) -> None:
        """Open the section with this `title`, and bring it into view."""
        self.folds[title].heading.setChecked(True)
        self._bring_into_view(self.folds[title])

    def _bring_into_view(self, fold: Fold) -> None:
        def scroll() -> None:
            self._scroller.ensureWidgetVisible(fold, 0, 0)
            self._scroller.ensureWidgetVisible(fold.heading, 0, 0)

        timer = QTimer(fold)  # the layout needs a moment
        timer.setSingleShot(True)
        timer.timeout.connect(scroll)
        timer.timeout.connect(timer.deleteLater)
        timer.start(30)

    def _lay_out(self) -> None:
        """Answer the user's questions from the top down: which image, Run, did it work, keep it."""
        own, own_folds = self._own_controls()
        self._knob = knob = controls.row(*self.settings.knobs, self.strengths.button)
        knob.label = "Strength"
        which = controls.form([self.layer, *self.targets.plain])
        plain = controls.form([*self.settings.plain, knob])
        more = controls.form([*self.settings.folded, *self.targets.folded])
        buttons = controls.row(self.preview, self.run_button, self.stop_button)
        said = self.checks.verdict, self.checks.findings, self.findings.line, self.findings.offer
        folds = [
            Fold("Did it work?", *said, self.checks.form, folded=False),
            Fold("Keep it", self.export.keeping, folded=False),
            Fold("Evidence", self.checks.further),
            Fold("Trace", self.trace.form),
            Fold("Folders and scripts", self.export.form),
            Fold("Noise", self.findings.form),
            Fold("More settings", more),
            *own_folds,
        ]
        self.folds = {fold.heading.text(): fold for fold in folds}
        self._scroller = controls.Scroller(controls.column(folds))
        self.plot.choices.hide()
        self.plot.setMaximumHeight(self.plot.graph.minimumHeight() + 10)
        run = (
            self.forecast.line,
            buttons,
            controls.row(self.progress, self.checks.badge),
            self.status,
            self.plot,
        )
        for part in (which, *own, plain, *run, self._scroller):
            self.native.layout().addWidget(getattr(part, "native", part), part is self._scroller)
        self.native.layout().setSpacing(4)
        self._forms = which, plain, more, buttons
        self.export.batch_began.connect(partial(self.unfold, "Folders and scripts"))
        self.targets.show_shapes()
        self.findings.update()
        for control in (self.layer, self.targets.channel_axis, self.targets.as_displayed):
            control.changed.connect(more.reset_choices, max_args=0)
        noise = self.settings.noise
        fields = (
            noise.sigma,
            *noise.fields.values(),
            self.settings.hot_pixels,
            self.settings.line_shift,
            self.settings.stripes,
        )
        for signal in (
            which.changed,
            plain.changed,
            more.changed,
            *(each.changed for each in fields),
        ):
            signal.connect(self._form_changed, max_args=0)
        for event in (self.viewer.scene.camera.events.zoom, self.viewer.dims.events.order):
            event.connect(self.forecast.update)

    def _form_changed(self) -> None:
        self._previews.changed()
        self.forecast.update()

    def _selections(self, extent: str, suffix: str) -> tuple[list[Selection], list[Settings]]:
        selections = [self._select(layer, extent, suffix) for layer in self.chosen_layers()]
        return selections, settings_of_each(
            self.settings.read(), [each.image for each in selections]
        )

    def _forecasts(self) -> Forecasts:
        def of_one(tell: Forecaster, chosen: Selection, settings: Settings) -> Forecast:
            return tell(replace(chosen, marks=None).described(), settings, chosen.region)

        parts = self._forecasters(self.chosen_layers()), *self._selections(self.scope.value, "")
        return [partial(of_one, *each) for each in zip(*parts, strict=True)]

    def _view(self) -> InView:
        layers = self.chosen_layers()
        parts = layers, *self._selections(scope.VISIBLE, ""), self._plan_makers(layers)
        views, current = list(map(InView, *parts)), self.results.current
        return next((view for view in views if current and view.layer is current.source), views[0])

    def _clear_notes(self) -> None:
        self.findings.line.value = ""
        self.checks.show_verdict(None)

    def _task(self) -> Task:
        self._previews.cancel()
        live = self._live(self.scope.value, self._suffix)
        self.outputs.hide(_PREVIEW)
        self.strengths.hide()
        stopped = "The result is partial, and Run continues it."
        return Task(live.in_memory, stopped, self.chosen_layers(), self._run_ended)

    def _run_ended(self) -> None:
        if self.results.is_complete:
            self._checkpoints.clear()

    def _start_preview(self, only_camera: bool) -> None:
        extent = scope.VISIBLE if self.scope.value == scope.WHOLE else self.scope.value

        def task() -> Task:
            work = self._live(extent, _PREVIEW).in_memory
            return Task(work, "The preview is not finished.", self.chosen_layers(), is_preview=True)

        if self.layer.value is None or self.busy:
            return
        if only_camera and (self.output is None or not self._view_has_changed(extent)):
            return
        self.start(task, quiet=True)

    def _view_has_changed(self, extent: str) -> bool:
        """Return whether the last run was a preview, and of other pixels than are now in view."""
        try:
            layer = self.chosen_layers()[0]
            shown = self._previews.is_shown(layer, self._select(layer, extent, _PREVIEW))
        except ValueError:
            return False
        return not shown and self.results.outcomes[0].record.get("preview", False)

    def write_zarr(self, path: PathLike) -> None:
        """Write the result for the whole layer to a new OME-Zarr store, and open that lazily."""

        def task() -> Task:
            target = Path(path) if str(path).endswith(".zarr") else Path(f"{path}.ome.zarr")
            if target.exists():
                raise ValueError(f"{target} exists. Choose a new name.")
            if len(layers := self.chosen_layers()) > 1:
                raise ValueError("Choose one layer as Image, or process the folder of its file.")
            live = self._live(scope.WHOLE, f"{self._suffix} (OME-Zarr)")
            return Task(partial(live.to_zarr, target), "Nothing was written.", layers)

        self.start(task)

    def _select(self, layer: ImageLayer, extent: str, suffix: str) -> Selection:
        selection = self.targets.select(layer, extent)
        if suffix != _PREVIEW:
            return selection
        return replace(selection, region=middle(selection.region, selection.displayed, TILE))

    def _live(self, extent: str, suffix: str) -> Live:
        layers = self.chosen_layers()
        selections, settings = self._selections(extent, suffix)
        job = partial(self._job, extent, suffix)
        jobs = list(map(job, layers, selections, settings, self._plan_makers(layers)))
        self.results.clear(len(jobs), suffix == _PREVIEW)
        self.plot.clear()
        return Live(jobs, self.plot.add_part, self.advance, animate=suffix != _PREVIEW)

    def _job(
        self, extent: str, suffix: str, layer: ImageLayer, selection: Selection,
        settings: Settings, make_plan: PlanMaker,
    ) -> Job:  # fmt: skip
        preview, labels = suffix == _PREVIEW, self.targets.labels.value
        if preview:
            output, checkpoint = self.outputs.of(layer, suffix), Checkpoint()
        else:
            name, part = suffix + part_name(selection, extent), repr(selection.region)
            output = self.outputs.of(layer, name, part)
            checkpoint = self._checkpoints.setdefault(output, Checkpoint())
        notes: Record = {
            "layer": layer.name,
            "mask_layer": None if labels is None else labels.name,
            "noise_source": "found" if settings.noise is None else "given",
            "preview": preview,
            "complete": False,
            **self._notes(),
        }

        def opened(plan: Plan, data: Array | list[Array], record: Record, reuse: bool) -> None:
            along = {"linked_along": [scope.axis_name(plan.image, axis) for axis in plan.linked]}
            if plan.image.recalibrated and not preview:
                world.calibrate(self.viewer, layer, plan.image)
            result = output.open(data, plan.region, record | notes | along, reuse)
            output.link_contrast(layer)
            self.writing.append(output)
            if preview:
                self._previews.remember(layer, selection, settings, plan)
            elif plan.unchanged:
                show_warning(f"{layer.name}: {plan.unchanged}")
            self.results.add(LayerResult(layer, result, plan, labels))

        def completed(record: Record) -> None:
            if full_data(layer) is not selection.data:
                raise ValueError(f"{layer.name} was given other data during the run. Click Run.")
            self.writing.clear()
            output.follow_source()
            output.seal()
            self._set_contrast(output)
            self.results.complete(layer, record)
            self.plot.redraw()

        pair = self._previews.resolved(layer, selection, settings) if preview else None
        chosen = pair or (selection, settings)
        return Job(layer.name, *chosen, make_plan, output, checkpoint, opened, completed)

    def _closed(self) -> None:
        self.preview.value = self.checks.curtain.box.value = False
        super()._closed()
        self.forecast.close()
        self.strengths.hide()
        self.results.clear()


class ExpertsWidget(DenoisingWidget):
    """The widget "Fields of Experts denoising"."""

    _form_type, _suffix = ExpertsForm, "denoised"
    settings: ExpertsForm

    def _own_controls(self) -> tuple[list[Widget | QWidget], list[Fold]]:
        self.learning = LearningPanel(self, self.targets, self.settings.model)
        return [], [Fold("A model of your own", self.learning.form)]


class SplitMovesWidget(DenoisingWidget):
    """The widget "Split-move denoising"."""

    _form_type, _suffix = SplitMovesForm, "split moves"
