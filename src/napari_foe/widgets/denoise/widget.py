"""The two denoising widgets, and what the deconvolution widget shares with them."""

import weakref
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

import napari
from magicgui.widgets import Container, Widget
from napari.layers import Image as ImageLayer
from napari.utils.notifications import show_warning

from napari_foe._utils.storage import PathLike, Record
from napari_foe.image.arrays import Array
from napari_foe.image.blocks import TILE
from napari_foe.image.windows import middle
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.settings import Settings
from napari_foe.widgets.common import controls, scope, world
from napari_foe.widgets.common.base import SolverWidget, Task
from napari_foe.widgets.common.marks import full_data
from napari_foe.widgets.common.outputs import OutputLayer
from napari_foe.widgets.common.plot import EnergyPlot
from napari_foe.widgets.common.scope import Selection
from napari_foe.widgets.denoise.checking import CheckPanel
from napari_foe.widgets.denoise.exporting import ExportPanel
from napari_foe.widgets.denoise.findings import Findings
from napari_foe.widgets.denoise.learning import LearningPanel
from napari_foe.widgets.denoise.live import Checkpoint, Job, Live, PlanMaker
from napari_foe.widgets.denoise.preview import Preview
from napari_foe.widgets.denoise.results import LayerResult, Results
from napari_foe.widgets.denoise.settings_form import ExpertsForm, SettingsForm, SplitMovesForm
from napari_foe.widgets.denoise.targets import TargetForm, part_name, settings_of_each
from napari_foe.widgets.denoise.trace import TracePanel

_PREVIEW = "preview"


class DenoisingWidget(SolverWidget):
    """Works on layers, or on a part of them, live into layers of their own."""

    _takes_several = True
    _form_type: ClassVar[type[SettingsForm]]
    _suffix: ClassVar[str]

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__(napari_viewer)
        self.targets = TargetForm(self)
        self.settings = self._form_type(self.targets.image)
        self.results, self.plot = Results(self.viewer), EnergyPlot(self.viewer)
        self.findings = Findings(self, self.results, self.settings)
        self.checks = CheckPanel(self, self.results)
        self.trace = TracePanel(self, self.results)
        self.export = ExportPanel(
            self, self.results, self.settings, self._batch_plan_maker, self.write_zarr
        )
        self.export.batch_began.connect(self._clear_notes)
        self._previews = Preview(self.viewer, self._start_preview)
        self.preview, self.scope = self._previews.box, self.targets.scope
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

    def _own_controls(self) -> tuple[list[Widget], dict[str, Container[Widget]]]:
        """Return the plain controls, and the tabs, that only this kind of widget has."""
        return [], {}

    def show_tab(self, title: str) -> None:
        """Bring the tab with this `title` to the front."""
        titles = [self.tabs.tabText(index) for index in range(self.tabs.count())]
        self.tabs.setCurrentIndex(titles.index(title))

    def _lay_out(self) -> None:
        own, own_pages = self._own_controls()
        plain = controls.form([self.layer, *own, *self.targets.plain, *self.settings.plain])
        folded = controls.form([*self.settings.folded, *self.targets.folded])
        buttons = self.preview, self.run_button, self.stop_button, self.export.save_button
        notes = self.status, self.findings.line, self.findings.offer, self.checks.verdict
        self.extend([plain, controls.row(*buttons), self.progress, *notes])
        self.checks.form.native.layout().addWidget(self.plot.choices)
        pages = {"Check": self.checks.form, "Noise": self.findings.form, "More": folded}
        pages |= own_pages | {"Trace": self.trace.form, "Export": self.export.form}
        self.tabs = controls.tabs(pages)
        self.native.layout().addWidget(self.plot, 2)
        self.native.layout().addWidget(self.tabs, 3)
        self.targets.show_shapes()
        self.findings.update()
        for control in (self.layer, self.targets.channel_axis, self.targets.as_displayed):
            control.changed.connect(folded.reset_choices, max_args=0)
        noise = (
            self.settings.hot_pixels,
            self.settings.stripes,
            *self.settings.noise.fields.values(),
        )
        for signal in (plain.changed, folded.changed, *(each.changed for each in noise)):
            signal.connect(self._previews.changed, max_args=0)

    def _clear_notes(self) -> None:
        self.findings.line.value = self.checks.verdict.value = ""

    def _task(self) -> Task:
        self._previews.cancel()
        live = self._live(self.scope.value, self._suffix)
        self.outputs.hide(_PREVIEW)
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
        selections = [self._select(layer, extent, suffix) for layer in layers]
        settings = settings_of_each(self.settings.read(), [each.image for each in selections])
        job = partial(self._job, extent, suffix)
        jobs = list(map(job, layers, selections, settings, self._plan_makers(layers)))
        self.results.clear(len(jobs), suffix == _PREVIEW)
        self.plot.clear()
        return Live(jobs, self.plot.add, self.advance, animate=suffix != _PREVIEW)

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
            if preview:
                self._previews.remember(layer, selection, settings, plan)
            else:
                self.writing.append(output)
                if plan.unchanged:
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
        self.preview.value = False
        super()._closed()
        self.results.clear()


class ExpertsWidget(DenoisingWidget):
    """The widget "Fields of Experts denoising"."""

    _form_type, _suffix = ExpertsForm, "denoised"
    settings: ExpertsForm

    def _own_controls(self) -> tuple[list[Widget], dict[str, Container[Widget]]]:
        self.learning = LearningPanel(self, self.targets, self.settings.model)
        return [], {"Model": self.learning.form}


class SplitMovesWidget(DenoisingWidget):
    """The widget "Split-move denoising"."""

    _form_type, _suffix = SplitMovesForm, "split moves"
