"""The panel that checks a result: before and after, the residual, and a clean image."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, ComboBox

from napari_foe.image import Image, Window, relative, shape_of
from napari_foe.noise import quality
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.provenance import KEY
from napari_foe.widgets.common import controls
from napari_foe.widgets.common.outputs import Output, Outputs
from napari_foe.widgets.common.runner import Call, Run, Runner, Work
from napari_foe.widgets.common.scope import full_data, middle

_CHECKED_SIDE = 1024


@dataclass(frozen=True)
class Outcome:
    """A run's layers, its plan, and the plane that was in view."""

    source: Any
    layer: Any
    plan: Plan
    viewed: Window
    #: The Labels layer that marked missing pixels, or None.
    marks: Any


class CheckPanel:
    """Checks the last `outcome`, in a worker of its own, whenever that or a choice changes."""

    def __init__(
        self, clean: ComboBox, outputs: Outputs, report: Callable[[Exception], None]
    ) -> None:
        self.outcome: Outcome | None = None
        self.clean, self._outputs = clean, outputs
        self.flip_button = controls.button("Before / after", "Hide or show the result", self.flip)
        self.residual = CheckBox(text="Residual layer", tooltip="Show the input less the result")
        self.verdict, self.scores = controls.text_label(), controls.text_label()
        top = controls.row(self.flip_button, self.residual)
        self.form = controls.form(
            [top, self.verdict, controls.form([clean]), self.scores], labels=False
        )
        self.runner = Runner(self.form.native, lambda error: report(error) if error else None)
        for control in (self.residual, self.clean):
            control.changed.connect(self.check, max_args=0)

    def forget(self) -> None:
        """Drop the outcome, and what was said of it."""
        self.runner.cancel()
        self.outcome, self.verdict.value, self.scores.value = None, "", ""

    def flip(self) -> None:
        """Swap between the result and its source."""
        if outcome := self.outcome:
            outcome.layer.visible = after = not outcome.layer.visible
            outcome.source.visible = not (after and shows_through(outcome))

    def check(self) -> None:
        """Work out what the panel shows."""
        if not (outcome := self.outcome) or not outcome.layer.metadata[KEY].get("complete"):
            return
        clean = None if self.clean.value is None else full_data(self.clean.value)
        residual = self._outputs.of(outcome.source, "residual")
        if not self.residual.value:
            residual.hide()
        wanted = residual if self.residual.value else None
        self.runner.start(partial(self._work, outcome, full_data(outcome.layer), clean, wanted))

    def _work(
        self, outcome: Outcome, data: Any, clean: Any, residual: Output | None, _: Run
    ) -> Work:
        plan, source = outcome.plan, outcome.plan.image
        window = middle(outcome.viewed, source.plane, _CHECKED_SIDE)
        noisy = source.read(window)
        denoised = _read(data, source, relative(window, plan.region))
        colour = min(1, noisy.shape[2] - 1)
        noise = plan.noises_of(window)[colour]
        verdict = quality.describe_residual(noisy[..., colour], denoised[..., colour], noise)
        yield Call(partial(setattr, self.verdict, "value", verdict))
        scores = "" if clean is None else _scores(noisy, denoised, clean, source, window)
        yield Call(partial(setattr, self.scores, "value", scores))
        if residual is not None:
            region = plan.region if isinstance(data, np.ndarray) else window
            difference = np.empty(shape_of(region), np.float32)
            for plane in source.planes(region):
                kept = _read(data, source, relative(plane, plan.region))
                with np.errstate(over="ignore"):
                    removed = np.nan_to_num(source.read(plane) - kept)
                    source.arranged(difference[relative(plane, region)])[...] = removed
                yield None
            reach = 3 * noise.sigma or 1.0
            shown = np.ascontiguousarray(difference[..., :3]) if source.rgb else difference
            yield Call(partial(_show, residual, shown, region, residual.is_intact(), reach))


def shows_through(outcome: Outcome) -> bool:
    """Return whether the source would add to a result that covers all of it."""
    blends = outcome.source.blending in ("additive", "minimum")
    return blends and outcome.plan.shape == outcome.plan.image.shape


def _read(data: Any, like: Image, window: Window) -> Any:
    return Image.of(data, rgb=like.rgb, plane=like.plane).read(window)


def _scores(noisy: Any, denoised: Any, clean: Any, source: Image, window: Window) -> str:
    if tuple(clean.shape) != source.shape:
        return f"The clean layer must have the image's shape {source.shape}, not {clean.shape}."
    truth = _read(clean, source, window)
    peak = quality.peak_of(truth, clean.dtype)
    psnrs, ssims = (
        [score(image, truth, peak) for image in (noisy, denoised)]
        for score in (quality.psnr, quality.ssim)
    )
    return (
        f"PSNR {psnrs[0]:.2f} → {psnrs[1]:.2f} dB (peak {peak:.4g})\n"
        f"SSIM {ssims[0]:.3f} → {ssims[1]:.3f}"
    )


def _show(residual: Output, data: Any, region: Window, reuse: bool, reach: float) -> None:
    look = {"colormap": "gray", "gamma": 1.0, "blending": "translucent"}
    residual.open(data, region, {"residual": True}, reuse, contrast_limits=(-reach, reach), **look)
    residual.seal()
