"""The checks of a result: a verdict, before and after, the residual, and a clean image."""

from functools import partial
from typing import NamedTuple

import numpy as np
from magicgui.widgets import CheckBox
from napari.layers import Image as ImageLayer

from napari_foe.image import Image, Window, shape_of
from napari_foe.image.arrays import Array
from napari_foe.image.windows import middle
from napari_foe.pipeline import quality
from napari_foe.pipeline.checking.verdict import judge
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.readouts import subtract
from napari_foe.widgets.common import controls
from napari_foe.widgets.common.base import SolverWidget
from napari_foe.widgets.common.marks import full_data
from napari_foe.widgets.common.outputs import OutputLayer
from napari_foe.widgets.common.runner import Call, Run, Runner, Work
from napari_foe.widgets.denoise.results import Results

_RESIDUAL_SIDE = 1024


class _Checked(NamedTuple):
    """One result, as a worker may read it."""

    name: str
    plan: Plan
    result: Image
    viewed: Window


class CheckPanel:
    """Checks the results in a worker of its own, whenever they, the plane or a choice change."""

    def __init__(self, widget: SolverWidget, results: Results) -> None:
        self._outputs, self._results = widget.outputs, results
        self.clean = widget.layer_choice(
            "Clean image", "To measure PSNR and SSIM against", ImageLayer, True
        )
        self.flip_button = controls.button("Before / after", "Hide or show the result", self.flip)
        self.residual = CheckBox(text="Residual layer", tooltip="Show the input less the result")
        self.verdict, self.scores = controls.text_label(), controls.text_label()
        top = controls.row(self.flip_button, self.residual)
        self.form = controls.form([top, controls.form([self.clean]), self.scores], labels=False)
        self.runner = Runner(self.form.native, widget.report_any)
        #: Whether the residual layer has yet to be made for the current result.
        self._residual_due = False
        for signal in (self.residual.changed, results.changed):
            signal.connect(self._result_changed, max_args=0)
        for signal in (self.clean.changed, results.moved):
            signal.connect(self._check, max_args=0)

    def flip(self) -> None:
        """Swap between the results and their sources."""
        self.residual.value = False  # whose layer would cover both
        layers = [outcome.layer for outcome in self._results.outcomes]
        after = not any(layer.visible for layer in layers)
        for layer in layers:
            layer.visible = after

    def _result_changed(self) -> None:
        self._residual_due = self.residual.value
        if not self.residual.value:
            self._outputs.hide("residual")
        self._check()

    def _check(self) -> None:
        self.runner.cancel()
        current, complete = self._results.current, []
        if current is None or not current.is_complete:
            self.verdict.value = self.scores.value = ""
            return
        for outcome in (current, *(each for each in self._results.outcomes if each is not current)):
            if outcome.is_complete:
                viewed = self._results.viewed(outcome)
                complete.append(
                    _Checked(outcome.source.name, outcome.plan, outcome.result(), viewed)
                )
        clean = None if self.clean.value is None else full_data(self.clean.value)
        residual = self._outputs.of(current.source, "residual") if self._residual_due else None
        self.runner.start(partial(self._work, complete, clean, residual))

    def _work(
        self, checked: list[_Checked], clean: Array | None, residual: OutputLayer | None, _: Run
    ) -> Work:
        verdicts = [(each.name, judge(*each[1:])) for each in checked]
        name, verdict = min(verdicts, key=lambda pair: pair[1].is_good)
        named = verdicts[1:] and not verdict.is_good
        text = f"{name}: {verdict.text}" if named else verdict.text
        yield Call(partial(setattr, self.verdict, "value", text))
        scores = "" if clean is None else quality.scores(*checked[0][1:], clean)
        yield Call(partial(setattr, self.scores, "value", scores))
        if residual is not None:
            yield from self._subtract(checked[0], residual)

    def _subtract(self, checked: _Checked, residual: OutputLayer) -> Work:
        _, plan, result, viewed = checked
        source, in_memory = plan.image, isinstance(result.data, np.ndarray)
        region = plan.region if in_memory else middle(viewed, source.plane, _RESIDUAL_SIDE)
        difference = np.zeros(shape_of(region), np.float32)
        yield from subtract(plan, result, region, difference)
        reach = 3 * plan.noises_of(viewed)[0].sigma or 1.0
        shown = np.ascontiguousarray(difference[..., :3]) if source.rgb else difference
        yield Call(partial(self._show, residual, shown, region, residual.is_intact(), reach))

    def _show(
        self, residual: OutputLayer, data: np.ndarray, region: Window, reuse: bool, reach: float
    ) -> None:
        self._residual_due = False
        look = {"colormap": "gray", "gamma": 1.0, "blending": "translucent", "opacity": 1.0}
        record = {"residual": True}
        residual.open(data, region, record, reuse, True, contrast_limits=(-reach, reach), **look)
        residual.seal()
