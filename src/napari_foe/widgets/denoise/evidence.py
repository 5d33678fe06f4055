"""Evidence that takes work of its own: the error map, and what would survive."""

from contextlib import closing
from functools import partial

import numpy as np
from qtpy.QtWidgets import QHBoxLayout, QLabel, QWidget

from napari_foe.image import Window
from napari_foe.image.arrays import Array
from napari_foe.pipeline.error_map import ErrorPlan
from napari_foe.pipeline.lazy import lazy_result
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.provenance import provenance
from napari_foe.pipeline.survival import HEIGHTS, Survival, survival
from napari_foe.widgets.common import controls
from napari_foe.widgets.common.base import SolverWidget, Task
from napari_foe.widgets.common.clock import Clock
from napari_foe.widgets.common.plot import COLOURS, Chart
from napari_foe.widgets.common.runner import Call, Run, Work, shown
from napari_foe.widgets.denoise.results import LayerResult, Results

#: The side of the blank control's picture on the screen.
_BLANK = 96


class EvidencePanel:
    """Two buttons, and the survival curves with their blank control."""

    def __init__(self, widget: SolverWidget, results: Results) -> None:
        self._widget, self._results = widget, results
        buttons = controls.row(
            widget.task_button("Error map", "A layer of each pixel's expected error", self.map_error),
            widget.task_button(
                "What would survive?", "Plant faint features here, and see what comes back", self.plant
            ),
        )  # fmt: skip
        self.note, self.graph, self._blank = controls.text_label(), Chart(widget.viewer), QLabel()
        self._blank.setToolTip(
            "A blank field with this noise, after the same treatment, from −1 σ to 1 σ"
        )
        self.form, self._pictures = controls.form([buttons, self.note], labels=False), QWidget()
        row = QHBoxLayout(self._pictures)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self.graph, 1)
        row.addWidget(self._blank)
        self.form.native.layout().insertWidget(1, self._pictures)
        self.graph.setLogMode(x=True)
        self.graph.getAxis("bottom").setTicks([[(np.log10(each), f"{each:g}") for each in HEIGHTS]])
        results.changed.connect(self._forget)
        self._forget()

    def _complete(self) -> LayerResult:
        if not (outcome := self._results.required_current()).is_complete:
            raise ValueError("The result is not complete. Let Run finish first.")
        return outcome

    def map_error(self) -> None:
        """Add the expected error of the current result as a layer. That of a lazy result is lazy."""
        outcome = self._complete()
        work = partial(self._mapping, outcome, isinstance(outcome.result().data, np.ndarray))
        self._widget.start(lambda: Task(work, "There is no error map.", [outcome.source]))

    def _mapping(self, outcome: LayerResult, in_memory: bool, run: Run) -> Work:
        plan, clock = ErrorPlan(outcome.plan, outcome.result()), Clock(run)
        errors: Array = plan.blank() if in_memory else lazy_result(plan)
        if isinstance(errors, np.ndarray):
            with closing(plan.filling(errors)) as shares:
                for share in shares:
                    text = clock.with_time_left("Estimating the error", share)
                    yield Call(partial(self._widget.advance, share, text), "progress")
        yield Call(partial(self._show_error, outcome, plan, errors))
        yield Call(partial(self._widget.advance, 1.0, clock.summary()), "progress")

    def _show_error(self, outcome: LayerResult, plan: Plan, errors: Array) -> None:
        top = max(noise.sigma for noise in plan.noises)
        if isinstance(errors, np.ndarray):
            top = float(
                np.percentile(np.nan_to_num(errors.flat[:: errors.size // 100_000 | 1]), 99.8)
            )
        look = {"colormap": "magma", "gamma": 1.0, "blending": "translucent", "opacity": 1.0}
        data = errors[..., :3] if plan.image.rgb else errors
        output = self._widget.outputs.of(outcome.source, "expected error")
        output.open(
            data, plan.region, provenance(plan), False, True, contrast_limits=(0, top or 1), **look
        )
        output.seal()
        outcome.error = errors
        self._results.error_mapped.emit()

    def plant(self) -> None:
        """Show what would survive in the middle of the viewed plane."""
        outcome = self._complete()
        work = partial(self._planting, outcome.plan, self._results.viewed(outcome))
        self._widget.start(lambda: Task(work, "Nothing was planted.", [outcome.source]))

    def _planting(self, plan: Plan, viewed: Window, run: Run) -> Work:
        clock = Clock(run)
        found = yield from shown(survival(plan, viewed), self._widget.advance, "Planting features")
        yield Call(partial(self._show_survival, found))
        yield Call(partial(self._widget.advance, 1.0, clock.summary()), "progress")

    def _show_survival(self, found: Survival) -> None:
        self.note.value = str(found)
        self.graph.remove_curves()
        self.graph.label_with_key("σ of {}", found.shares)
        self.graph.setLabels(left="% kept")
        for colour, (kind, shares) in zip(COLOURS, found.shares.items(), strict=False):
            kept, margins = 100 * np.array([shares, found.margins[kind]])
            self.graph.add_band(colour, np.log10(HEIGHTS), kept, margins)
            self.graph.add_curve(colour, None, width=2).setData(HEIGHTS, kept)
        grey = (1 + found.blank[:_BLANK, :_BLANK]) / 2
        self._blank.setPixmap(controls.pixmap(np.dstack([grey] * 3), *grey.shape[::-1]))
        self._pictures.setVisible(True)
        self.note.visible = True

    def _forget(self) -> None:
        self._pictures.setVisible(False)
        self.note.value, self.note.visible = "", False
