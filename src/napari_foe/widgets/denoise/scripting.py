"""Starting a live run from a script or napari's console."""

from typing import Any

from napari import Viewer
from napari.layers import Image as ImageLayer

from napari_foe._utils.checks import one_of, positive
from napari_foe.noise.model import Noise
from napari_foe.pipeline.settings import Settings
from napari_foe.widgets.denoise.widget import DenoisingWidget

_WIDGETS = {"foe": "Fields of Experts denoising", "split-moves": "Split-move denoising"}


def denoise_layer(
    viewer: Viewer,
    layer: ImageLayer | str | None = None,
    sigma: float | None = None,
    **settings: Any,
) -> DenoisingWidget:
    """Open the widget, set it up and click Run. Return at once, with the widget.

    The widget has `running`, `stop()` and, once the run has begun, the `output` layer.

    Parameters
    ----------
    viewer
        A napari viewer.
    layer
        An image layer or its name. The default is those that are selected.
    sigma, **settings
        As for `denoise`: method, model, strength, noise, prior, solver, tile, dtype, linked_axes,
        hot_pixels, stripes and line_shift.
    """
    noise = {} if sigma is None else {"noise": Noise(positive("sigma", sigma))}
    chosen = Settings(**settings, **noise)  # type: ignore[arg-type]
    one_of("method", chosen.method, _WIDGETS)
    source = viewer.layers[layer] if isinstance(layer, str) else layer
    name = _WIDGETS[chosen.method]
    widget: DenoisingWidget = viewer.window.add_plugin_dock_widget("napari-foe", name)[1]
    if source is not None:
        if source not in widget.layer.choices:
            raise ValueError(f"layer must be one of the viewer's image layers, not {layer!r}.")
        widget.layer.value = getattr(source, "__wrapped__", source)
    widget.settings.show(chosen)
    widget.run()
    return widget
