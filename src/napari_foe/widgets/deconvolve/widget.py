"""The widget "Fields of Experts deconvolution"."""

from collections.abc import Callable
from functools import cache
from typing import TypeGuard

from magicgui.widgets import Container, Widget
from napari.layers import Image as ImageLayer
from napari.layers import Layer

from napari_foe.batch.psfs import Source, blurred_plan
from napari_foe.pipeline.provenance import KEY
from napari_foe.widgets.common import controls
from napari_foe.widgets.common.outputs import OutputLayer
from napari_foe.widgets.deconvolve.method_form import DeconvolutionForm
from napari_foe.widgets.deconvolve.psf_form import OPTICS, PSFForm, is_named_psf
from napari_foe.widgets.denoise.live import PlanMaker
from napari_foe.widgets.denoise.widget import DenoisingWidget


class DeconvolutionWidget(DenoisingWidget):
    """The denoising widget, with a PSF in its plans."""

    _form_type, _suffix = DeconvolutionForm, "deconvolved"
    settings: DeconvolutionForm

    def _own_controls(self) -> tuple[list[Widget], dict[str, Container[Widget]]]:
        self.psf = PSFForm(self)
        self._used = controls.text_label()
        show = controls.button(
            "Show the PSF", "Add the one that was used as a layer", self.show_psf
        )
        page = controls.form([self.psf.details, self._used, show], labels=False)
        self.settings.folded.append(self.settings.model.opening_button())
        self.psf.details.changed.connect(self._previews.changed, max_args=0)
        self.results.changed.connect(self._describe_psf)
        return self.psf.plain, {"PSF": page}

    def _lay_out(self) -> None:
        super()._lay_out()
        self.psf.source.changed.connect(self._source_changed, max_args=0)
        self.psf.update()
        self.settings.show_needed()
        self._source_changed()

    def _source_changed(self) -> None:
        if self.psf.source.value == OPTICS:
            self.show_tab("PSF")

    def _is_input(self, layer: Layer) -> TypeGuard[ImageLayer]:
        return super()._is_input(layer) and not is_named_psf(layer)

    def chosen_layers(self) -> list[ImageLayer]:
        """Return the chosen layers, without the PSF's if that is selected along with others."""
        layers = super().chosen_layers()
        used = self.psf.used_layer if "psf" in vars(self) else None
        return [layer for layer in layers if layer is not used] or layers

    def _plan_makers(self, layers: list[ImageLayer]) -> list[PlanMaker]:
        if self.psf.used_layer in layers:
            raise ValueError(
                "The PSF layer is the image itself. Choose another layer for one of them."
            )
        return list(map(_plan_maker, self.psf.sources(layers)))

    def _batch_plan_maker(self) -> PlanMaker:
        return _plan_maker(*self.psf.sources([None]))

    def _notes(self) -> dict[str, object]:
        return {"psf_layer": None if (layer := self.psf.used_layer) is None else layer.name}

    def _set_contrast(self, output: OutputLayer) -> None:
        output.widen_contrast()

    def _describe_psf(self) -> None:
        outcome = self.results.current
        self._used.value = "" if outcome is None else "\n".join(outcome.plan.operator.notes)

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
