"""The widget "Fields of Experts deconvolution"."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TypeGuard

from magicgui.widgets import Widget
from napari.layers import Image as ImageLayer
from napari.layers import Layer
from qtpy.QtWidgets import QWidget

from napari_foe.batch.psfs import Source, blurred_plan, with_psfs
from napari_foe.image import Image, Window
from napari_foe.optics.model import PSF
from napari_foe.pipeline.forecast import Forecast, forecast
from napari_foe.pipeline.provenance import KEY
from napari_foe.pipeline.settings import Settings
from napari_foe.widgets.common import controls
from napari_foe.widgets.common.controls import Fold
from napari_foe.widgets.common.outputs import OutputLayer
from napari_foe.widgets.common.scope import WHOLE
from napari_foe.widgets.deconvolve.method_form import DeconvolutionForm
from napari_foe.widgets.deconvolve.psf_form import PSFForm, is_named_psf
from napari_foe.widgets.deconvolve.psf_view import PSFView
from napari_foe.widgets.denoise.live import PlanMaker
from napari_foe.widgets.denoise.widget import DenoisingWidget, Forecaster


class DeconvolutionWidget(DenoisingWidget):
    """The denoising widget, with a PSF in its plans."""

    _form_type, _suffix = DeconvolutionForm, "deconvolved"
    settings: DeconvolutionForm

    _is_blurred = True

    def _own_controls(self) -> tuple[list[Widget | QWidget], list[Fold]]:
        self.psf = PSFForm(self)
        self.psf_view = PSFView(self._first_psfs)
        show = controls.button(
            "Show the PSF", "Add the one that was used as a layer", self.show_psf
        )
        self.settings.folded.append(controls.row(self.settings.model.opening_button(), show))
        for signal in (self.psf.changed, self.layer.changed):
            signal.connect(self._psf_changed, max_args=0)
        return [self.psf.frame, self.psf_view.frame], []

    def _lay_out(self) -> None:
        super()._lay_out()
        self.psf.update()
        self.psf_view.update()
        self.settings.show_needed()
        self.settings.choice.changed.connect(self._show_knob, max_args=0)

    def _show_knob(self) -> None:
        self.strengths.button.visible = has_strength = self.settings.choice.value == "foe"
        self._knob.label = "Strength" if has_strength else "Iterations"
        self.strengths.hide()

    def _psf_changed(self) -> None:
        self.psf_view.update()
        self._form_changed()

    def _first_psfs(self) -> Callable[[], Sequence[PSF]]:
        layers = self.chosen_layers()
        chosen, source = self.targets.select(layers[0], WHOLE), self._sources(layers)[0]
        return lambda: with_psfs(replace(chosen, marks=None).described(), source())[1]

    def _forecasters(self, layers: list[ImageLayer]) -> list[Forecaster]:
        return [partial(_forecast, source) for source in self._sources(layers)]

    def _is_input(self, layer: Layer) -> TypeGuard[ImageLayer]:
        return super()._is_input(layer) and not is_named_psf(layer)

    def chosen_layers(self) -> list[ImageLayer]:
        """Return the chosen layers, without the PSF's if that is selected along with others."""
        layers = super().chosen_layers()
        used = self.psf.used_layer if "psf" in vars(self) else None
        return [layer for layer in layers if layer is not used] or layers

    def _plan_makers(self, layers: list[ImageLayer]) -> list[PlanMaker]:
        return list(map(_plan_maker, self._sources(layers)))

    def _sources(self, layers: list[ImageLayer]) -> list[Callable[[], Source]]:
        if self.psf.used_layer in layers:
            raise ValueError(
                "The PSF layer is the image itself. Choose another layer for one of them."
            )
        return self.psf.sources(layers)

    def _batch_plan_maker(self) -> PlanMaker:
        return _plan_maker(*self.psf.sources([None]))

    def _notes(self) -> dict[str, object]:
        return {"psf_layer": None if (layer := self.psf.used_layer) is None else layer.name}

    def _set_contrast(self, output: OutputLayer) -> None:
        output.widen_contrast()

    def _closed(self) -> None:
        super()._closed()
        self.psf_view.runner.cancel()

    def show_psf(self) -> None:
        """Add the PSF of the viewed channel as a layer, at the image's corner."""
        with self.reporting():
            outcome = self.results.required_current()
            plan = outcome.plan
            psf = plan.operator.psfs[plan.image.channels_in(self.results.viewed(outcome)).start]
            axes, source = plan.operator.axes, outcome.source
            place = {name: [getattr(source, name)[a] for a in axes] for name in ("scale", "units")}
            self.viewer.add_image(
                psf.kernel.copy(), name=f"PSF of {source.name}", gamma=0.5, colormap="magma",
                metadata={KEY: {"psf": [psf.record()]}}, **place,
            )  # fmt: skip


def _plan_maker(source: Callable[[], Source]) -> PlanMaker:
    """Return what makes plans with the PSF from `source`, which is read once, in the worker."""
    once = cache(source)
    return lambda *arguments: blurred_plan(once(), *arguments)


def _forecast(
    source: Callable[[], Source], image: Image, settings: Settings, region: Window
) -> Forecast:
    image, psfs = with_psfs(image, source())
    return forecast(image, settings, region, psfs)
