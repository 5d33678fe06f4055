"""Exporting results, settings, scripts, methods text and reports, and processing folders."""

import re
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import starmap
from pathlib import Path

from magicgui.widgets import CheckBox
from napari.layers import Image as ImageLayer
from napari.layers import Labels
from napari.utils.notifications import show_warning
from psygnal import Signal

from napari_foe._utils.storage import PathLike, Record
from napari_foe.batch.batch import Batch
from napari_foe.batch.report import Reported, check_report_path, report_on_batch, report_on_results
from napari_foe.io.formats import is_result
from napari_foe.io.layers import saving_layers
from napari_foe.io.layers.writing import LayerData
from napari_foe.pipeline.methods_text import methods_text
from napari_foe.pipeline.provenance import KEY, as_python
from napari_foe.pipeline.settings import Settings
from napari_foe.widgets.common import controls
from napari_foe.widgets.common.base import SolverWidget, Task
from napari_foe.widgets.common.clock import Clock
from napari_foe.widgets.common.marks import Marks
from napari_foe.widgets.common.runner import Call, Run, Work, shown
from napari_foe.widgets.denoise.live import PlanMaker
from napari_foe.widgets.denoise.results import LayerResult, Results
from napari_foe.widgets.denoise.settings_form import SettingsForm

_JSON_FILTER = "Settings (*.json)"
_IMAGE_FILTER = "OME-TIFF (*.ome.tif *.tif);;OME-Zarr (*.zarr)"


class ExportPanel:
    """The buttons for `keeping` a result, and the `form` for folders and scripts."""

    #: Emitted when a batch starts, which makes the notes on the last layer stale.
    batch_began = Signal()

    def __init__(
        self, widget: SolverWidget, results: Results, settings: SettingsForm,
        plan_maker: Callable[[], PlanMaker], write_zarr: Callable[[PathLike], None],
    ) -> None:  # fmt: skip
        self._widget, self._results, self._settings = widget, results, settings
        self._plan_maker, self._write_zarr = plan_maker, write_zarr
        button, task_button = widget.button, widget.task_button
        self.save_button = task_button(
            "Save…", "Write the results to one file, with their scale", self._ask_save
        )
        self.subfolders = CheckBox(text="with subfolders", tooltip="Process those too")
        self.overwrite = CheckBox(
            text="overwrite earlier results",
            tooltip="In the results' folder. Files that this plugin did not write are never replaced.",
        )
        self.series = CheckBox(
            text="numbered files are one stack", tooltip="One file for each plane"
        )
        self.summary = controls.note()
        #: The folder that was processed, until a layer is run or selected.
        self._last_batch: Batch | None = None
        for signal in (results.changed, widget.viewer.layers.selection.events.active):
            signal.connect(self._forget_batch)
        methods = button("Copy methods text", "A paragraph for a paper", self.copy_methods)
        report = task_button(
            "Write a report…", "A page with the evidence, for a reviewer", self._ask_report
        )
        self.keeping = controls.row(self.save_button, methods, report)
        rows = (
            (
                task_button(
                    "Process a folder…", "Every image, with these settings", self._ask_batch
                ),
                task_button("Write to OME-Zarr…", "Work on a layer into a file", self._ask_zarr),
            ),
            (self.subfolders, self.overwrite),
            (
                self.series,
                button("Copy as Python", "A script that repeats the run", self.copy_python),
            ),
            (
                button("Save settings…", "The command takes them too", self._ask_save_settings),
                button("Load settings…", "From a saved file", self._ask_load_settings),
            ),
        )
        self.form = controls.form([self.summary, *starmap(controls.row, rows)], labels=False)

    def save(self, path: PathLike) -> None:
        """Write the last run's results to one OME-TIFF or OME-Zarr, as its channels."""
        outcomes, target = self._finished_results(), Path(path)
        if target.suffix.lower() not in (".tif", ".tiff", ".zarr"):
            target = Path(f"{path}.ome.tif")
            if target.exists():  # the dialog has asked about another name
                raise ValueError(f"{target} exists. Choose it, or type a new name.")
        work = partial(self._saving, target, [outcome.to_save() for outcome in outcomes])
        layers = [outcome.layer for outcome in outcomes]
        self._widget.start(lambda: Task(work, "Nothing was written.", layers))

    def _saving(self, path: Path, layers: list[LayerData], _: Run) -> Work:
        yield from shown(saving_layers(path, layers), self._widget.advance, "Saving")
        yield Call(partial(self._widget.advance, 1.0, f"Saved {path}."), "progress")

    def _finished_results(self) -> list[LayerResult]:
        if not self._results.of_run:
            raise ValueError("There is no result yet. Click Run first.")
        if not self._results.is_complete:
            raise ValueError("The result is not complete. Let Run finish first.")
        return self._results.of_run

    def python(self) -> str:
        """Return a script for napari's console that repeats the current result exactly."""
        outcome = self._results.required_current()
        source, labels, imports, mask = outcome.source, outcome.labels, "", None
        if labels is not None and Marks.of(self._widget.viewer, source, labels).is_aligned:
            mask = f"{_data_code(labels)}[...] == 0"
        elif labels is not None:
            imports = "from napari_foe.widgets.common.marks import known_pixels\n"
            mask = f"known_pixels(viewer, {_layer_code(source)}, {_layer_code(labels)})"
        psf = f"viewer.layers[{outcome.record.get('psf_layer')!r}].data"
        return imports + as_python(outcome.record, _data_code(source), mask, psf)

    def copy_python(self) -> None:
        """Put `python` on the clipboard."""
        controls.copy(self.python())
        self._widget.status.value = "Copied. Paste it into napari's console."

    def _forget_batch(self) -> None:
        self._last_batch = None

    def _records(self) -> list[Record]:
        """Return the provenance of what was last done or selected: a folder, a file or a run."""
        if self._last_batch is not None:
            if records := [record for each in self._last_batch.outcomes for record in each.records]:
                return records
            raise ValueError("No file of the folder has a result.")
        active = self._widget.viewer.layers.selection.active
        record = None if active is None else active.metadata.get(KEY)
        ours = any(
            each.layer is active for each in (*self._results.of_run, *self._results.outcomes)
        )
        if (
            record
            and is_result(record)
            and record.get("complete", True)
            and not (ours or record.get("error_map"))
        ):
            return [record]
        return [outcome.record for outcome in self._finished_results()]

    def copy_methods(self) -> None:
        """Copy the methods text for the last run, the last batch or the selected result."""
        controls.copy(text := methods_text(self._records()))
        self._widget.status.value, self.summary.value = "Copied the methods text.", text

    def report(self, path: PathLike) -> None:
        """Write the report on the last run, or on the folder that was processed since."""
        target = Path(path) if Path(path).suffix else Path(f"{path}.html")
        check_report_path(target)
        if (batch := self._last_batch) is not None:
            work, layers = partial(report_on_batch, batch, target), []
        else:
            outcomes = self._finished_results()
            parts = [
                Reported(
                    o.source.name, o.plan, o.result(), [dict(o.record)], self._results.in_view(o)
                )
                for o in outcomes
            ]
            work, layers = partial(report_on_results, parts, target), [o.layer for o in outcomes]

        def writing(_: Run) -> Work:
            yield from shown(work(), self._widget.advance, "Writing the report")
            yield Call(partial(self._widget.advance, 1.0, f"Wrote {target}."), "progress")

        self._widget.start(lambda: Task(writing, "No report was written.", layers))

    def _ask_report(self) -> None:
        if self._last_batch is None:
            self._finished_results()
        if path := controls.ask_path(
            self._widget.native, "Write a report", "*.html", "report.html"
        ):
            self.report(path)

    def batch(self, folder: PathLike, output: PathLike) -> None:
        """Process every image in `folder` with the widget's settings, into the folder `output`."""

        def task() -> Task:
            settings = self._settings.read()
            if settings.linked_axes not in ("auto", ()):
                raise ValueError(
                    "A file's axes may be numbered unlike the layer's. For a folder, set Linked "
                    "planes to automatic or none."
                )
            batch = partial(
                Batch,
                [folder],
                output,
                settings,
                self._plan_maker(),
                overwrite=self.overwrite.value,
                recursive=self.subfolders.value,
                series=self.series.value,
            )
            self.summary.value = ""
            self.batch_began.emit()
            stopped = "Finished files are kept, and the same two folders go on from there."
            return Task(partial(self._batching, batch), stopped)

        self._widget.start(task)

    def _batching(self, make_batch: Callable[[], Batch], run: Run) -> Work:
        batch, clock = make_batch(), Clock(run)
        with closing(batch.run()) as states:
            for state in states:
                share = (state.number + state.share) / state.count
                text = f"{state.source.name}, {state.number + 1} of {state.count}"
                message = clock.with_time_left(text, share)
                yield Call(partial(self._widget.advance, share, message), "progress")
                if state.outcome is not None:
                    yield Call(partial(self._show_summary, batch.summary()), "summary")
        yield Call(partial(setattr, self, "_last_batch", batch))
        counts, *warnings = batch.summary().splitlines()
        yield Call(partial(self._show_summary, batch.summary()), "summary")
        yield Call(partial(self._widget.advance, 1.0, f"{counts} {clock.summary()}"), "progress")
        if warnings:
            yield Call(partial(show_warning, f"{counts} The panel lists what needs a look."))

    def _show_summary(self, text: str) -> None:
        text = text.replace("add --series", f'tick "{self.series.text}"')
        self.summary.value = text.replace("Add --overwrite", f'Tick "{self.overwrite.text}"')

    def _ask_save(self) -> None:
        source = self._finished_results()[0].source
        opened = source.source.path
        stem = source.name if opened is None else Path(opened).stem
        name = re.sub(r"[^\w.-]+", "_", stem.removesuffix(".ome")).strip("_.") or "image"
        suggestion = Path(opened or "").parent / f"{name}_result.ome.tif"
        if path := controls.ask_path(self._widget.native, "Save", _IMAGE_FILTER, str(suggestion)):
            self.save(path)

    def _ask_zarr(self) -> None:
        parent = self._widget.native
        if path := controls.ask_path(parent, "Write", "OME-Zarr (*.zarr)", "result.ome.zarr"):
            self._write_zarr(path)

    def _ask_save_settings(self) -> None:
        settings = self._settings.read()
        if path := controls.ask_path(self._widget.native, "Save", _JSON_FILTER, "settings.json"):
            settings.save(path)

    def _ask_load_settings(self) -> None:
        if path := controls.ask_path(self._widget.native, "Load settings", _JSON_FILTER):
            self._settings.show(Settings.load(path))

    def _ask_batch(self) -> None:
        ask = partial(controls.ask_folder, self._widget.native)
        if (folder := ask("The folder of images")) and (output := ask("A folder for the results")):
            self.batch(folder, output)


def _layer_code(layer: ImageLayer | Labels) -> str:
    return f"viewer.layers[{layer.name!r}]"


def _data_code(layer: ImageLayer | Labels) -> str:
    return f"{_layer_code(layer)}.data{'[0]' if layer.multiscale else ''}"
