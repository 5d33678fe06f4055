"""Output layers: placed like their source, reused from run to run, and left alone once edited."""

import weakref
import zlib
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from napari import Viewer
from napari.layers import Image as ImageLayer
from napari.layers import Layer
from napari.utils.events import Event
from napari.utils.transforms import CompositeAffine

from napari_foe._utils.storage import Record
from napari_foe.image import Window
from napari_foe.image.arrays import Array
from napari_foe.io.optics import OPTICS_KEY
from napari_foe.pipeline.provenance import KEY
from napari_foe.widgets.common import world
from napari_foe.widgets.common.contrast import ContrastLink
from napari_foe.widgets.common.stacking import Stacking

_PLACEMENT = ("scale", "rotate", "shear", "units", "axis_labels")
_APPEARANCE = (
    "colormap", "contrast_limits", "gamma", "blending", "opacity", "interpolation2d",
    "interpolation3d", "rendering", "depiction", "attenuation", "iso_threshold", "projection_mode",
)  # fmt: skip
#: About so many letters of each end of a name fit in napari's list of layers.
_SHOWN = 10
#: A checksum of up to this many bytes is too quick to need a thread.
_QUICK_CHECKSUM = 1 << 25


def is_output(layer: Layer) -> bool:
    """Return whether one of our widgets made `layer`."""
    return KEY in layer.metadata


def checksum(data: object, start: int = 0) -> int:
    """Return a checksum of an array in memory, which goes on from `start`; else `start` itself."""
    if not isinstance(data, np.ndarray):
        return start
    return zlib.crc32(np.ascontiguousarray(data).reshape(-1).view(np.uint8).data, start)


def _place(layer: Layer) -> list[object]:
    arrays = layer.scale, layer.translate, layer.rotate, layer.shear, layer.affine.affine_matrix
    return [np.asarray(array).tolist() for array in arrays]


def _save(
    layer: Callable[[], ImageLayer | None], path: str, plugin: str | None = None
) -> list[str]:
    """Save a result as `Layer.save` does. A TIFF goes to our writer, which keeps the scale."""
    ours = plugin is None and Path(path).suffix.lower() in (".tif", ".tiff")
    return list(ImageLayer.save(cast(ImageLayer, layer()), path, "napari-foe" if ours else plugin))


def _placement(source: ImageLayer, region: Window) -> dict[str, Any]:
    """Return the settings that put a layer on a `region` of its `source`."""
    settings = {name: getattr(source, name) for name in _PLACEMENT}
    inner = CompositeAffine(
        source.scale, source.translate, rotate=source.rotate, shear=source.shear
    )
    settings["translate"] = inner([span.start for span in region[: source.ndim]])
    return settings | {"affine": source.affine.affine_matrix.copy()}


def _name_for(source: Layer, suffix: str, viewer: Viewer) -> str:
    """Return the name of an output. napari's list shows only both ends of a long one.

    So if the `source` differs from another layer only at its end, as channels do, that stays the end.
    """
    start = source.name[:_SHOWN]
    others = (each.name for each in viewer.layers if each is not source and not is_output(each))
    alike = len(source.name) > _SHOWN and any(name.startswith(start) for name in others)
    return f"{suffix} {source.name}" if alike else f"{source.name} {suffix}"


def _apply(layer: ImageLayer, settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        if not np.array_equal(getattr(layer, name), value):
            setattr(layer, name, value)


class OutputLayer:
    """The layer in which one kind of result for one source is shown."""

    def __init__(self, viewer: Viewer, source: ImageLayer, suffix: str) -> None:
        self._viewer, self._source, self._suffix = viewer, weakref.ref(source), suffix
        self.layer: ImageLayer | None = None
        #: The array that we gave the layer.
        self.data: Any = None
        self._name = self._whole_name = ""
        self._place: list[object] = []
        self._region: Window = ()
        self._sealed: Callable[[], int | None] = lambda: None
        self._link: ContrastLink | None = None

    def is_intact(self) -> bool:
        """Return whether the pixels are as we left them. This reads them all: call it in a worker."""
        return self._sealed() == checksum(self.data)

    def own_layer(self) -> ImageLayer | None:
        """Return the layer if it is still there, with the name, data and place that we gave it."""
        if (layer := self.layer) is None or layer not in self._viewer.layers:
            return None
        unchanged = (layer.name, _place(layer)) == (self._name, self._place)
        return layer if unchanged and layer.data is self.data else None

    def open(
        self, data: Array | list[Array], region: Window, record: Record, reuse: bool,
        on_top: bool = False, **appearance: object,
    ) -> ImageLayer:  # fmt: skip
        """Show `data` at `region` of the source: in our old layer if `reuse`, or else a new one."""
        source = self._source()
        assert source is not None, "the work on a layer ends when the layer is deleted"
        settings, self._region = _placement(source, region), region
        layer = self.own_layer() if reuse else None
        if layer is not None and layer.ndim == source.ndim:
            self._rename(self._whole_name)
            layer.data = data
            _apply(layer, settings)
            layer.metadata[KEY] = record
        else:
            settings |= {name: getattr(source, name) for name in _APPEARANCE} | appearance
            settings |= {"rgb": source.rgb, "multiscale": isinstance(data, list)}
            name = _name_for(source, self._suffix, self._viewer)
            optics = {key: value for key, value in source.metadata.items() if key == OPTICS_KEY}
            layer = ImageLayer(data, name=name, metadata={KEY: record} | optics, **settings)
            if layer.contrast_limits == source.contrast_limits:
                layer.contrast_limits_range = source.contrast_limits_range
            vars(layer)["save"] = partial(_save, weakref.ref(layer))
        Stacking.of(self._viewer).show(layer, source, on_top)
        self.layer, self.data, self._place = layer, layer.data, _place(layer)
        self._name = self._whole_name = layer.name
        self._sealed = lambda: None
        return layer

    def write(self, target: Window, pixels: np.ndarray) -> None:
        """Put `pixels`, which nobody else holds, at `target`."""
        if self.layer is None or self.layer.data is not self.data:
            raise ValueError("Stopped, because the output layer was given other data.")
        if pixels.shape == self.data.shape:
            self.data = pixels
        else:
            self.data[target] = pixels
            if not world.is_in_view(self._viewer, self.layer, target):
                return
        self.layer.data = self.data

    def seal(self, partial: bool = False) -> None:
        """Remember the pixels as they are now, so that an edit can be told. Name a `partial` result."""
        if partial:
            self._rename(f"{self._whole_name} (partial)")
        if getattr(self.data, "nbytes", 0) <= _QUICK_CHECKSUM:
            now = checksum(self.data)
            self._sealed = lambda: now
        else:
            pool = ThreadPoolExecutor(1)
            self._sealed = pool.submit(checksum, self.data).result
            pool.shutdown(wait=False)

    def follow_source(self) -> None:
        """Take over the scale and the units that the source has been given meanwhile."""
        if (layer := self.own_layer()) is not None and (source := self._source()) is not None:
            _apply(layer, _placement(source, self._region))
            self._place = _place(layer)

    def link_contrast(self, other: ImageLayer) -> None:
        """Keep the contrast of the layer that of an `other`, whichever of the two is changed."""
        if self.layer is not None and not (self._link and self._link.joins(other, self.layer)):
            self._link = ContrastLink(other, self.layer)

    def widen_contrast(self) -> None:
        """Stretch the linked contrast, if that of the source would saturate the result."""
        if self._link is None or not isinstance(self.data, np.ndarray):
            return
        some = self.data.flat[:: self.data.size // 200_000 * 2 + 1]
        if (known := some[np.isfinite(some)]).size:
            self._link.reach(float(np.percentile(known, 99.9)))

    def _rename(self, name: str) -> None:
        if self.layer is not None and self.layer.name == self._name != name:
            self.layer.name = name
            self._name = self.layer.name

    def hide(self) -> None:
        """Hide the layer until it is opened again, unless the user has made it their own.

        Removing it would stall the window.
        """
        if (layer := self.own_layer()) is not None:
            Stacking.of(self._viewer).hide(layer)


class OutputLayers:
    """A widget's outputs, by source and suffix. One whose layer or source is deleted is forgotten."""

    def __init__(self, viewer: Viewer) -> None:
        self._viewer = viewer
        self._outputs: dict[tuple[Layer, str, Hashable], OutputLayer] = {}
        viewer.layers.events.removed.connect(self._forget)

    def of(self, source: ImageLayer, suffix: str, part: Hashable = None) -> OutputLayer:
        """Return the output for a `part` of `source`, whose name ends in `suffix`."""
        output = OutputLayer(self._viewer, source, suffix)
        return self._outputs.setdefault((source, suffix, part), output)

    def hide(self, suffix: str) -> None:
        """Hide the outputs with this `suffix`, of all sources."""
        for key, output in self._outputs.items():
            if key[1] == suffix:
                output.hide()

    def _forget(self, event: Event) -> None:
        self._outputs = {
            key: output
            for key, output in self._outputs.items()
            if event.value is not key[0] and event.value is not output.layer
        }
