"""Output layers: aligned with their source, reused between runs, and left alone once edited."""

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
from napari_foe.widgets.common.stacking import Stacking

_PLACEMENT_KEYS = ("scale", "rotate", "shear", "units", "axis_labels")
_DISPLAY_KEYS = (
    "colormap", "contrast_limits", "gamma", "blending", "opacity", "interpolation2d",
    "interpolation3d", "rendering", "depiction", "attenuation", "iso_threshold", "projection_mode",
)  # fmt: skip
#: About this many characters of each end of an elided name show in napari's layer list.
_ELIDED_LENGTH = 10
#: The checksum of a larger array is computed in a thread.
_MAX_SYNC_CHECKSUM_BYTES = 1 << 25


class ContrastLink:
    """Synchronises the contrast limits and the gamma of two layers, in both directions.

    The link lasts while it is referenced. It holds only weak references to the layers.
    """

    def __init__(self, leader: ImageLayer, follower: ImageLayer) -> None:
        self._layers = weakref.ref(leader), weakref.ref(follower)
        #: The ratio of the follower's contrast range to the leader's, and a re-entrancy guard.
        self._stretch, self._syncing = 1.0, False
        for layer in (leader, follower):
            layer.events.contrast_limits.connect(self._changed)
            layer.events.gamma.connect(self._changed)

    def joins(self, leader: ImageLayer, follower: ImageLayer) -> bool:
        """Return whether these are its layers."""
        return self._layers[0]() is leader and self._layers[1]() is follower

    def reach(self, top: float) -> None:
        """Stretch the limits of a grey follower up to `top`, and keep them in that ratio."""
        if (leader := self._layers[0]()) is not None and not leader.rgb:
            low, high = leader.contrast_limits
            self._stretch = max((top - low) / (high - low), 1.0)
            self._sync(leader)

    def _changed(self, event: Event) -> None:
        self._sync(event.source)

    def _sync(self, source: ImageLayer) -> None:
        leads = source is self._layers[0]()
        if self._syncing or (target := self._layers[leads]()) is None:
            return
        low, high = source.contrast_limits
        stretch, self._syncing = self._stretch if leads else 1 / self._stretch, True
        try:
            target.contrast_limits = low, high + (stretch - 1) * (high - low)
            target.gamma = source.gamma
        finally:
            self._syncing = False


def is_output(layer: Layer) -> bool:
    """Return whether one of our widgets made `layer`."""
    return KEY in layer.metadata


def checksum(data: object, start: int = 0) -> int:
    """Return the CRC-32 of a NumPy array, continued from `start`. Other data gives `start`."""
    if not isinstance(data, np.ndarray):
        return start
    return zlib.crc32(np.ascontiguousarray(data).reshape(-1).view(np.uint8).data, start)


def _transform(layer: Layer) -> list[object]:
    arrays = layer.scale, layer.translate, layer.rotate, layer.shear, layer.affine.affine_matrix
    return [np.asarray(array).tolist() for array in arrays]


def _save(
    layer: Callable[[], ImageLayer | None], path: str, plugin: str | None = None
) -> list[str]:
    """Save a result as `Layer.save` does. A TIFF goes to our writer, which keeps the scale."""
    ours = plugin is None and Path(path).suffix.lower() in (".tif", ".tiff")
    return list(ImageLayer.save(cast(ImageLayer, layer()), path, "napari-foe" if ours else plugin))


def _aligned_transform(source: ImageLayer, region: Window) -> dict[str, Any]:
    """Return the transform that aligns a layer with a `region` of its `source`."""
    settings = {name: getattr(source, name) for name in _PLACEMENT_KEYS}
    inner = CompositeAffine(
        source.scale, source.translate, rotate=source.rotate, shear=source.shear
    )
    settings["translate"] = inner([span.start for span in region[: source.ndim]])
    return settings | {"affine": source.affine.affine_matrix.copy()}


def _name_for(source: Layer, suffix: str, viewer: Viewer) -> str:
    """Return the name of an output. napari's layer list elides the middle of a long one.

    So if `source` differs from another layer only at its end, as channels do, `suffix` goes first.
    """
    start = source.name[:_ELIDED_LENGTH]
    others = (each.name for each in viewer.layers if each is not source and not is_output(each))
    alike = len(source.name) > _ELIDED_LENGTH and any(name.startswith(start) for name in others)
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
        self._name = self._base_name = ""
        self._own_transform: list[object] = []
        self._region: Window = ()
        self._checksum: Callable[[], int | None] = lambda: None
        self._link: ContrastLink | None = None

    def is_intact(self) -> bool:
        """Return whether the pixels are as at `seal`. Reads them all, so call it in a worker."""
        return self._checksum() == checksum(self.data)

    def own_layer(self) -> ImageLayer | None:
        """Return the layer if it still has the name, data and transform that we gave it."""
        if (layer := self.layer) is None or layer not in self._viewer.layers:
            return None
        unchanged = (layer.name, _transform(layer)) == (self._name, self._own_transform)
        return layer if unchanged and layer.data is self.data else None

    def open(
        self, data: Array | list[Array], region: Window, record: Record, reuse: bool,
        on_top: bool = False, **appearance: object,
    ) -> ImageLayer:  # fmt: skip
        """Show `data` at `region` of the source: in our old layer if `reuse`, or else a new one."""
        source = self._source()
        assert source is not None, "the work on a layer ends when the layer is deleted"
        settings, self._region = _aligned_transform(source, region), region
        layer = self.own_layer() if reuse else None
        if layer is not None and layer.ndim == source.ndim:
            self._rename(self._base_name)
            layer.data = data
            _apply(layer, settings)
            layer.metadata[KEY] = record
        else:
            settings |= {name: getattr(source, name) for name in _DISPLAY_KEYS} | appearance
            settings |= {"rgb": source.rgb, "multiscale": isinstance(data, list)}
            name = _name_for(source, self._suffix, self._viewer)
            optics = {key: value for key, value in source.metadata.items() if key == OPTICS_KEY}
            layer = ImageLayer(data, name=name, metadata={KEY: record} | optics, **settings)
            if layer.contrast_limits == source.contrast_limits:
                layer.contrast_limits_range = source.contrast_limits_range
            vars(layer)["save"] = partial(_save, weakref.ref(layer))
        Stacking.of(self._viewer).show(layer, source, on_top)
        self.layer, self.data, self._own_transform = layer, layer.data, _transform(layer)
        self._name = self._base_name = layer.name
        self._checksum = lambda: None
        return layer

    def write(self, target: Window, pixels: np.ndarray) -> None:
        """Write `pixels` at `target`. Takes ownership of the array."""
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
        """Take a checksum, to detect later edits. If `partial`, say so in the layer's name."""
        if partial:
            self._rename(f"{self._base_name} (partial)")
        if getattr(self.data, "nbytes", 0) <= _MAX_SYNC_CHECKSUM_BYTES:
            now = checksum(self.data)
            self._checksum = lambda: now
        else:
            pool = ThreadPoolExecutor(1)
            self._checksum = pool.submit(checksum, self.data).result
            pool.shutdown(wait=False)

    def follow_source(self) -> None:
        """Copy the source's current transform and units to the layer."""
        if (layer := self.own_layer()) is not None and (source := self._source()) is not None:
            _apply(layer, _aligned_transform(source, self._region))
            self._own_transform = _transform(layer)

    def link_contrast(self, other: ImageLayer) -> None:
        """Link the layer's contrast limits and gamma with those of `other`."""
        if self.layer is not None and not (self._link and self._link.joins(other, self.layer)):
            self._link = ContrastLink(other, self.layer)

    def widen_contrast(self) -> None:
        """Stretch the linked contrast, if that of the source would saturate the result."""
        if self._link is None or not isinstance(self.data, np.ndarray):
            return
        sample = self.data.flat[:: self.data.size // 200_000 * 2 + 1]
        if (finite := sample[np.isfinite(sample)]).size:
            self._link.reach(float(np.percentile(finite, 99.9)))

    def _rename(self, name: str) -> None:
        if self.layer is not None and self.layer.name == self._name != name:
            self.layer.name = name
            self._name = self.layer.name

    def hide(self) -> None:
        """Hide the layer until it is opened again, unless the user has modified it.

        Removing it would block the GUI thread.
        """
        if (layer := self.own_layer()) is not None:
            Stacking.of(self._viewer).hide(layer)


class OutputLayers:
    """A widget's outputs, by source and suffix. Deleting a layer or its source drops its entry."""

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
