"""The panel that checks a result: findings, before and after, residual, PSNR and SSIM."""

from functools import partial
from typing import NamedTuple

import numpy as np
from magicgui.widgets import CheckBox
from napari.layers import Image as ImageLayer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QSizePolicy

from napari_foe.batch.notes import checks_in
from napari_foe.check.outcome import Check, Finding, worst
from napari_foe.image import Image, Window, shape_of
from napari_foe.image.arrays import Array
from napari_foe.image.windows import middle
from napari_foe.pipeline import quality
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.quality import subtract
from napari_foe.widgets.common import controls, world
from napari_foe.widgets.common.base import SolverWidget
from napari_foe.widgets.common.marks import full_data
from napari_foe.widgets.common.outputs import OutputLayer
from napari_foe.widgets.common.runner import Call, Run, Runner, Work
from napari_foe.widgets.denoise.curtain import Curtain
from napari_foe.widgets.denoise.evidence import EvidencePanel
from napari_foe.widgets.denoise.results import LayerResult, Results

_RESIDUAL_SIDE = 1024
#: The mark and the colour of each label of a check.
_BADGES = {
    "passed": ("✓", "#1d7d35"),
    "failed": ("✗", "#c62f26"),
    "unchanged": ("=", "#9a6400"),
    "not checked": ("?", "#666666"),
}


class _Snapshot(NamedTuple):
    """A snapshot of one result that a worker can safely read."""

    plan: Plan
    result: Image
    viewed: Window


class CheckPanel:
    """Shows the check's findings. Its own worker computes the residual and the scores."""

    def __init__(self, widget: SolverWidget, results: Results) -> None:
        self._viewer, self._outputs, self._results = widget.viewer, widget.outputs, results
        self.clean = widget.layer_choice(
            "Clean image", "To measure PSNR and SSIM against", ImageLayer, True
        )
        self.flip_button = controls.button("Before / after", "Hide or show the result", self.flip)
        self.residual = CheckBox(text="Residual layer", tooltip="Show the input less the result")
        #: The verdict as a badge that is always visible, and in full.
        self.badge, self.verdict, self.scores = controls.note(), controls.note(), controls.note()
        self.badge.native.setWordWrap(False)
        self.badge.native.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.curtain, self.evidence = Curtain(widget, results), EvidencePanel(widget, results)
        viewing = controls.row(self.curtain.box, self.residual, self.flip_button)
        #: The basic controls are in `form`, and the advanced ones in `further`.
        self.form = controls.form([viewing], labels=False)
        parts = [self.evidence.form, controls.form([self.clean]), self.scores]
        self.further = controls.form(parts, labels=False)
        self.findings = QListWidget()
        self.findings.setWordWrap(True)
        self.findings.setSpacing(3)
        self.findings.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.findings.setToolTip("Click a finding to go there")
        self.findings.itemClicked.connect(self._go_to)
        self.findings.setMaximumHeight(90)
        self._listed: list[tuple[LayerResult, Finding]] = []
        self.runner = Runner(self.form.native, widget.report_any)
        #: Whether the residual layer has yet to be made for the current result.
        self._residual_stale = False
        for signal in (self.residual.changed, results.changed):
            signal.connect(self._result_changed, max_args=0)
        for signal in (self.clean.changed, results.moved):
            signal.connect(self._start_worker, max_args=0)
        self._show_findings()

    def flip(self) -> None:
        """Toggle between the results and their sources."""
        self.residual.value = self.curtain.box.value = False  # whose layers would cover both
        layers = [outcome.layer for outcome in self._results.outcomes]
        after = not any(layer.visible for layer in layers)
        for layer in layers:
            layer.visible = after

    def show_verdict(self, check: Check | None, name: str = "") -> None:
        """Show a `check` of the layer with this `name`, or none."""
        if check is None:
            self.verdict.value = self.badge.value = ""
            self.findings.hide()
            return
        mark, colour = _BADGES[check.label]
        self.badge.value, self.verdict.value = (
            f"{mark} {check.label}",
            " ".join([name + check.headline, *check.notes]),
        )
        style = "color: white; font-weight: bold; padding: 1px 6px; border-radius: 3px"
        self.badge.native.setStyleSheet(f"background: {colour}; {style}")
        self.verdict.native.setStyleSheet(f"border-left: 4px solid {colour}; padding-left: 3px")

    def _show_findings(self) -> None:
        """List the findings of all results, and show the worst verdict."""
        outcomes = [each for each in self._results.outcomes if each.is_complete]
        outcomes.sort(key=lambda each: each is not self._results.current)
        checks = [(each, check) for each in outcomes for check in checks_in([each.record])]
        self._listed = [(each, finding) for each, check in checks for finding in check.findings]
        names = {each: f"{each.source.name}: " * (len(outcomes) > 1) for each in outcomes}
        self.findings.clear()
        self.findings.addItems([f"{names[each]}{finding}" for each, finding in self._listed])
        self.findings.setVisible(bool(self._listed))
        shown = worst(check for _, check in checks) if checks else None
        self.show_verdict(shown, next((names[each] for each, own in checks if own is shown), ""))

    def _go_to(self, item: QListWidgetItem) -> None:
        outcome, finding = self._listed[self.findings.row(item)]
        side = min(
            max(8 * finding.width, 2 * finding.length, 64), max(outcome.plan.image.plane_shape)
        )
        world.look_at(self._viewer, outcome.source, finding.place, side)

    def _result_changed(self) -> None:
        self._show_findings()
        self._residual_stale = self.residual.value
        if not self.residual.value:
            self._outputs.hide("residual")
        self._start_worker()

    def _start_worker(self) -> None:
        self.runner.cancel()
        if (current := self._results.current) is None or not current.is_complete:
            self.scores.value = ""
            return
        snapshot = _Snapshot(current.plan, current.result(), self._results.viewed(current))
        clean = None if self.clean.value is None else full_data(self.clean.value)
        residual = self._outputs.of(current.source, "residual") if self._residual_stale else None
        self.runner.start(partial(self._work, snapshot, clean, residual))

    def _work(
        self, snapshot: _Snapshot, clean: Array | None, residual: OutputLayer | None, _: Run
    ) -> Work:
        scores = "" if clean is None else quality.scores(*snapshot, clean)
        yield Call(partial(setattr, self.scores, "value", scores))
        if residual is not None:
            yield from self._subtract(snapshot, residual)

    def _subtract(self, snapshot: _Snapshot, residual: OutputLayer) -> Work:
        plan, result, viewed = snapshot
        source, in_memory = plan.image, isinstance(result.data, np.ndarray)
        region = plan.region if in_memory else middle(viewed, source.plane, _RESIDUAL_SIDE)
        difference = np.zeros(shape_of(region), np.float32)
        yield from subtract(plan, result, region, difference)
        limit = 3 * plan.noises_of(viewed)[0].sigma or 1.0
        shown = np.ascontiguousarray(difference[..., :3]) if source.rgb else difference
        yield Call(partial(self._show, residual, shown, region, residual.is_intact(), limit))

    def _show(
        self, residual: OutputLayer, data: np.ndarray, region: Window, reuse: bool, limit: float
    ) -> None:
        self._residual_stale = False
        style = {"colormap": "gray", "gamma": 1.0, "blending": "translucent", "opacity": 1.0}
        record = {"residual": True}
        residual.open(data, region, record, reuse, True, contrast_limits=(-limit, limit), **style)
        residual.seal()
