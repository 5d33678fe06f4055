"""The two denoising widgets."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import napari
from magicgui.widgets import CheckBox
from napari.layers import Image, Labels, Shapes
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication

from napari_foe._utils.storage import PathLike
from napari_foe.pipeline.blocks import TILE
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.provenance import KEY, as_python
from napari_foe.pipeline.settings import Settings
from napari_foe.widgets.common import controls, scope
from napari_foe.widgets.common.base import SolverWidget
from napari_foe.widgets.common.outputs import Outputs
from napari_foe.widgets.common.plot import EnergyPlot
from napari_foe.widgets.common.runner import Run, Work
from napari_foe.widgets.denoise.checking import CheckPanel, Outcome, shows_through
from napari_foe.widgets.denoise.live import LiveJob
from napari_foe.widgets.denoise.settings_form import ExpertsForm, SettingsForm, SplitMovesForm

_PREVIEW_DELAY_MS = 0  # enough to make one run of the changes that come together
_SETTINGS_FILES = "Settings (*.json)"


class _Previewed(NamedTuple):
    """The noise that the last preview found, which the next need not look for again."""

    selection: scope.Selection | None = None
    noise: Any = None

    def noise_of(self, selection: scope.Selection) -> Any:
        return self.noise if self.selection and self.selection.matches(selection) else None


class DenoisingWidget(SolverWidget):
    """Denoises a layer, or part of one, live into a layer of its own."""

    _form_type: ClassVar[type[SettingsForm]]
    _suffix: ClassVar[str]

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__(napari_viewer)
        self.settings, self.plot = self._form_type(), EnergyPlot()
        self._outputs = Outputs(self.viewer)
        scopes = controls.named([scope.WHOLE, scope.PLANE, scope.VISIBLE, scope.RECTANGLE])
        self.scope = controls.Choice("Scope", "A plane is the pair of displayed axes", scopes)
        self.shapes = self._layer_choice("Shapes", "Its selected rectangle, or its last", Shapes)
        self.marks = self._layer_choice("Fill in", "Labelled pixels are missing", Labels, True)
        self.channel_axis = controls.Choice("Channel axis", "Each has its own noise", self._axes)
        self.preview = CheckBox(
            text="Preview", tooltip="Denoise what is in view as settings change"
        )
        self.found = controls.text_label()
        clean = self._layer_choice("Clean image", "To measure PSNR and SSIM against", Image, True)
        self.checks = CheckPanel(clean, self._outputs, self._report)
        self._timer = QTimer(self.native)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._start_preview)
        self._previewing, self._previewed = False, _Previewed()
        self._lay_out()

    def _lay_out(self) -> None:
        plain = controls.form([self.layer, self.scope, self.shapes, *self.settings.plain])
        folded = controls.form([self.marks, self.channel_axis, *self.settings.folded])
        keeping = [
            controls.button(
                "Copy as Python", "A script that repeats the last run", self.copy_python
            ),
            controls.button(
                "Save settings…", "The command line takes this file too", self._ask_save
            ),
            controls.button("Load settings…", "From a saved file", self._ask_load),
            controls.button("Write to OME-Zarr…", "The whole layer, of any size", self._ask_zarr),
        ]
        buttons = controls.row(self.preview, self.run_button, self.stop_button)
        self.extend([plain, self.found, buttons, self.progress, self.status])
        pages = {
            "Check": self.checks.form,
            "More": folded,
            "Keep": controls.form(keeping, labels=False),
        }
        self.tabs = controls.tabs({"Energy": self.plot, **pages})
        self.native.layout().addWidget(self.tabs, 1)
        self.shapes.visible = False
        self.layer.changed.connect(self.channel_axis.reset_choices, max_args=0)
        for changing in (plain, folded, self.preview):
            changing.changed.connect(self._changed, max_args=0)
        self.viewer.dims.events.point.connect(self._changed)
        self.viewer.dims.events.order.connect(self._changed)

    @property
    def output(self) -> Any:
        """The layer that the current or last run writes to, or None."""
        return self.checks.outcome and self.checks.outcome.layer

    def _axes(self, _: object) -> list[tuple[str, Any]]:
        shape = () if (layer := self.layer.value) is None else layer.level_shapes[0][: layer.ndim]
        axes = [(f"axis {axis} ({side} long)", axis) for axis, side in enumerate(shape)]
        return [("automatic", scope.AUTOMATIC), ("none", None), *(axes if axes[2:] else [])]

    def _live(self, layer: Any, extent: str, suffix: str) -> LiveJob:
        settings, marks = self.settings.read(), self.marks.value
        selection = scope.select(
            self.viewer, layer, extent, self.shapes.value, marks, self.channel_axis.value
        )
        estimating = self._previewing and settings.noise is None
        if self._previewing:
            region = scope.middle(selection.region, selection.image.plane, TILE)
            selection = replace(selection, region=region)
            settings = replace(
                settings, noise=settings.noise or self._previewed.noise_of(selection)
            )
        output = self._outputs.of(layer, suffix)

        def opened(plan: Plan, data: Any, record: dict[str, Any], reuse: bool) -> None:
            names = {"layer": layer.name, "mask_layer": None if marks is None else marks.name}
            output.open(data, plan.region, record | names | {"complete": False}, reuse)
            self._writing = [output]
            if estimating:
                self._previewed = _Previewed(selection, plan.settings.noise)
            outcome = Outcome(layer, output.layer, plan, selection.viewed(), marks)
            self.checks.outcome = outcome
            if shows_through(outcome) and not self._previewing:
                layer.visible = False
            self.found.value = "\n".join(map(str, dict.fromkeys(plan.noises_of(outcome.viewed))))

        self.checks.forget()
        self.plot.clear()
        animate = not self._previewing
        return LiveJob(selection, settings, output, opened, self.plot.add, self._advance, animate)

    def _begin(self, layer: Any) -> Callable[[Run], Work]:
        self._timer.stop()
        self._previewing = False
        self._outputs.of(layer, "preview").hide()
        return self._live(layer, self.scope.value, self._suffix).in_memory

    def _finished(self) -> None:
        if self.output is not None:
            self.output.metadata[KEY]["complete"] = True
        self.plot.redraw()
        self.checks.check()

    def _changed(self) -> None:
        self.shapes.visible = self.scope.value == scope.RECTANGLE
        if self.preview.value and (self._previewing or not self.running):
            self._timer.start(_PREVIEW_DELAY_MS)

    def _start_preview(self) -> None:
        def begin(layer: Any) -> Callable[[Run], Work]:
            self._previewing = True
            extent = scope.VISIBLE if self.scope.value == scope.WHOLE else self.scope.value
            return self._live(layer, extent, "preview").in_memory

        if self.preview.value and self.layer.value is not None:
            self._attempt(begin, quiet=True)

    def write_zarr(self, path: PathLike) -> None:
        """Denoise the whole layer into a new OME-Zarr store, and open that lazily."""

        def begin(layer: Any) -> Callable[[Run], Work]:
            target = Path(path) if str(path).endswith(".zarr") else Path(f"{path}.ome.zarr")
            if target.exists():
                raise ValueError(f"{target} exists. Choose a new name.")
            self._previewing = False
            live = self._live(layer, scope.WHOLE, f"{self._suffix} (OME-Zarr)")
            return partial(live.to_zarr, target)

        self._attempt(begin)

    def python(self) -> str:
        """Return a script for napari's console that repeats the last run exactly."""
        if (outcome := self.checks.outcome) is None:
            raise ValueError("There is no result to repeat yet. Click Run first.")

        def data(layer: Any) -> str:
            return f"viewer.layers[{layer.name!r}].data{'[0]' if layer.multiscale else ''}"

        mask = None if outcome.marks is None else f"{data(outcome.marks)}[...] == 0"
        return as_python(outcome.layer.metadata[KEY], data(outcome.source), mask)

    def copy_python(self) -> None:
        """Put `python` on the clipboard."""
        with self._reporting():
            QApplication.clipboard().setText(self.python())  # type: ignore[union-attr]
            self.status.value = "Copied. Paste it into napari's console."

    def _ask_save(self) -> None:
        with self._reporting():
            settings = self.settings.read()
            if path := controls.ask_path(self.native, "Save", _SETTINGS_FILES, "settings.json"):
                settings.save(path)

    def _ask_load(self) -> None:
        with self._reporting():
            if path := controls.ask_path(self.native, "Load settings", _SETTINGS_FILES):
                self.settings.show(Settings.load(path))

    def _ask_zarr(self) -> None:
        if path := controls.ask_path(
            self.native, "Write", "OME-Zarr (*.zarr)", "denoised.ome.zarr"
        ):
            self.write_zarr(path)

    def _layer_removed(self, event: Any) -> None:
        outcome = self.checks.outcome
        if outcome and (event.value is outcome.source or event.value is outcome.layer):
            self.checks.forget()
        self._previewed = _Previewed()
        super()._layer_removed(event)

    def _closed(self) -> None:
        self.preview.value = False
        self.checks.runner.cancel()
        super()._closed()


class ExpertsWidget(DenoisingWidget):
    """The widget "Fields of Experts denoising"."""

    _form_type, _suffix = ExpertsForm, "denoised"


class SplitMovesWidget(DenoisingWidget):
    """The widget "Split-move denoising"."""

    _form_type, _suffix = SplitMovesForm, "split moves"
