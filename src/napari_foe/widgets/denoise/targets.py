"""The controls that say which pixels to work on, and what their axes mean."""

from collections.abc import Sequence
from dataclasses import replace

from magicgui.widgets import Widget
from napari.layers import Image as ImageLayer
from napari.layers import Labels, Shapes

from napari_foe.image import Image
from napari_foe.noise.model import Noise
from napari_foe.pipeline.settings import Settings
from napari_foe.widgets.common import controls, scope
from napari_foe.widgets.common.base import SolverWidget
from napari_foe.widgets.common.scope import Selection


class TargetForm:
    """The `plain` controls of the scope, and the `folded` ones of the mask and the axes."""

    def __init__(self, widget: SolverWidget) -> None:
        self._widget = widget
        scopes = controls.named([scope.WHOLE, scope.PLANE, scope.VISIBLE, scope.RECTANGLE])
        self.scope = controls.Choice("Scope", "The part of the image to work on", scopes)
        self.shapes = widget.layer_choice("Shapes", "Its selected rectangle, or its last", Shapes)
        self.labels = widget.layer_choice(
            "Pixels to replace",
            "Pixels that are painted on this Labels layer are made anew from those around them",
            Labels,
            True,
        )
        self.channel_axis = controls.Choice(
            "Channel axis", "Each channel has its own noise", self._channel_axes
        )
        self.as_displayed = controls.Choice(
            "Image planes",
            "Automatic takes the axes that are labelled y and x, or else the last two",
            [("automatic", False), ("as displayed", True)],
        )
        self.plain: list[Widget] = [self.scope, self.shapes]
        self.folded: list[Widget] = [self.channel_axis, self.as_displayed, self.labels]
        self.scope.changed.connect(self.show_shapes, max_args=0)

    def show_shapes(self) -> None:
        """Show the choice of a Shapes layer only if it is needed."""
        self.shapes.visible = self.scope.value == scope.RECTANGLE

    def image(self) -> Image | None:
        """Return the image of the first chosen layer, if there is one that can be worked on."""
        try:
            return self.select(self._widget.chosen_layers()[0], scope.WHOLE).image
        except (ValueError, TypeError, IndexError):
            return None

    def select(self, layer: ImageLayer, extent: str, shapes: Shapes | None = None) -> Selection:
        """Return the part of `layer` that `extent` names, by the chosen `shapes` or by these."""
        choices = (each.value for each in (self.labels, self.channel_axis, self.as_displayed))
        shapes = self.shapes.value if shapes is None else shapes
        return scope.select(self._widget.viewer, layer, extent, shapes, *choices)

    def _channel_axes(self, _: object) -> controls.Entries:
        layers = [] if self._widget.layer.value is None else self._widget.chosen_layers()
        shape = layers[0].level_shapes[0][: layers[0].ndim] if layers else ()
        axes = [(f"axis {axis} ({side} long)", axis) for axis, side in enumerate(shape)]
        return [("automatic", scope.AUTOMATIC), ("none", None), *(axes if axes[2:] else [])]


def part_name(selection: Selection, extent: str) -> str:
    """Return the layer-name suffix for the result of a region, or "" for the whole layer."""
    image = selection.image
    if extent == scope.WHOLE:
        return ""
    others = [axis for axis in range(len(selection.index)) if axis not in selection.displayed]
    positions = [f"{scope.axis_name(image, axis)} at {selection.index[axis]}" for axis in others]
    words = ", ".join(positions if extent == scope.PLANE else [extent.lower(), *positions])
    return f" ({words})" if words else ""


def settings_of_each(settings: Settings, images: Sequence[Image]) -> list[Settings]:
    """Return each image's settings. A noise list that covers all their channels is split up."""
    noises = [] if isinstance(settings.noise, Noise | None) else list(settings.noise)
    per_channel = len(images) > 1 and len(noises) == sum(image.channels for image in images)
    each = []
    for image in images:
        own = replace(settings, dtype=_dtype(settings, image))
        if per_channel:
            own, noises = replace(own, noise=noises[: image.channels]), noises[image.channels :]
        each.append(own)
    return each


def _dtype(settings: Settings, image: Image) -> str | None:
    """Keep the dtype of an integer RGB picture: few programs can open floating-point RGB."""
    if settings.dtype is None and image.rgb and image.data.dtype.kind in "iu":
        return str(image.data.dtype.name)
    return None if settings.dtype is None else str(settings.dtype)
