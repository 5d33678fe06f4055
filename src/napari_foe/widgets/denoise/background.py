"""Measuring the noise in a rectangle that the user draws where there is no specimen."""

from collections.abc import Sequence
from functools import partial

from napari.layers import Shapes

from napari_foe.image.windows import with_span
from napari_foe.noise.background import with_background
from napari_foe.noise.finding import find_noises
from napari_foe.noise.model import Noise
from napari_foe.pipeline.survey.channels import with_channels
from napari_foe.widgets.common import scope
from napari_foe.widgets.common.base import SolverWidget, Task
from napari_foe.widgets.common.runner import Call, Run, Work
from napari_foe.widgets.denoise.noise_form import NoiseForm
from napari_foe.widgets.denoise.targets import TargetForm

_LAYER = "background"


class Background:
    """A `button` that first adds a Shapes layer to draw on, and then fills the noise fields."""

    def __init__(self, widget: SolverWidget, targets: TargetForm, noise: NoiseForm) -> None:
        self._widget, self._targets, self._noise = widget, targets, noise
        self.button = widget.task_button(
            "Measure on the background",
            "Draw a rectangle where there is no specimen, and have the noise measured in it",
            self._clicked,
        )

    def _clicked(self) -> None:
        viewer, layers = self._widget.viewer, self._widget.chosen_layers()
        drawn = (each for each in viewer.layers if isinstance(each, Shapes) and each.name == _LAYER)
        if (shapes := next(drawn, None)) is None:
            shapes = viewer.add_shapes(name=_LAYER, face_color="transparent", edge_color="yellow")
        if "rectangle" in shapes.shape_type:
            chosen = [self._targets.select(layer, scope.RECTANGLE, shapes) for layer in layers]
            work = partial(self._measuring, chosen)
            self._widget.start(lambda: Task(work, "The noise was not measured."))
        else:
            viewer.layers.selection.active, shapes.mode = shapes, "add_rectangle"
            self._widget.advance(0, "Draw a rectangle where there is no specimen, and click again.")

    def _measuring(self, selections: Sequence[scope.Selection], _: Run) -> Work:
        noises: list[Noise] = []
        for selection in selections:
            image, box = selection.described(), selection.region
            if selection.guess_channels:
                image = with_channels(image, image.region(), None, ())
            if (axis := image.channel_axis) is not None:
                box = with_span(box, axis, 0, image.region()[axis].stop)
            noises += with_background(image, box, find_noises(image, image.region()))
        yield Call(partial(self._show, noises))

    def _show(self, noises: Sequence[Noise]) -> None:
        self._noise.show(noises)
        self._widget.advance(1.0, "The noise was measured. It is used until you empty Noise σ.")
