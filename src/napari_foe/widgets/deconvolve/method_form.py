"""The deconvolution settings: those of denoising, or Richardson–Lucy's iteration count."""

from collections.abc import Callable
from dataclasses import replace

from magicgui.widgets import SpinBox

from napari_foe.experts.deblurring.richardson_lucy import RichardsonLucy
from napari_foe.image import Image
from napari_foe.pipeline.settings import Settings
from napari_foe.widgets.common.controls import Choice
from napari_foe.widgets.denoise.settings_form import ExpertsForm

_RICHARDSON_LUCY = "richardson-lucy"


class DeconvolutionForm(ExpertsForm):
    """Adds the `choice` of a method, and its `iterations`."""

    def __init__(self, image: Callable[[], Image | None]) -> None:
        super().__init__(image)
        self.choice = Choice(
            "Method",
            "Richardson–Lucy is the classic method, for comparison",
            [("Fields of Experts", "foe"), ("Richardson–Lucy", _RICHARDSON_LUCY)],
        )
        self.iterations = SpinBox(
            value=RichardsonLucy.iterations, label="Iterations", min=1, max=10_000,
            tooltip="More give a sharper and noisier result.",
        )  # fmt: skip
        self.folded.remove(self.motion)
        self.folded.insert(0, self.choice)
        self.knobs.append(self.iterations)
        self.choice.changed.connect(self.show_needed, max_args=0)

    def show_needed(self) -> None:
        """Show either the iterations or the strength, whichever the chosen method uses."""
        self.iterations.visible = classic = self.choice.value == _RICHARDSON_LUCY
        self.strength.visible = not classic

    def read(self) -> Settings:
        if self.choice.value != _RICHARDSON_LUCY:
            return super().read()
        solver = RichardsonLucy(self.iterations.value)
        return replace(super().read(), method=_RICHARDSON_LUCY, solver=solver, strength=1.0)

    def show(self, settings: Settings) -> None:
        classic = settings.method == _RICHARDSON_LUCY
        super().show(replace(settings, method="foe", solver=None) if classic else settings)
        self.choice.value = settings.method
        if isinstance(settings.solver, RichardsonLucy):
            self.iterations.value = settings.solver.iterations
