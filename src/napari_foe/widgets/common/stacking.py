"""A result's position in the layer list, and what it hides, so that channels stay a composite."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from napari import Viewer
from napari.layers import Image as ImageLayer
from napari.layers import Layer

from napari_foe.widgets.common import world
from napari_foe.widgets.common.marks import full_data


def _blends(layer: Layer) -> bool:
    """Return whether the layers beneath `layer` show through it."""
    return layer.opacity < 1 or not layer.blending.startswith(("translucent", "opaque"))


class Stacking:
    """Keeps each result above its source. All widgets of a viewer share one instance.

    With additive blending a result would be summed with its noisy source. So while it is in view,
    its source and that source's earlier results are hidden, and afterwards they are restored.
    """

    def __init__(self, viewer: Viewer) -> None:
        self._viewer = weakref.proxy(viewer)
        #: For each result, its source; for each source, its result that is on the screen.
        self._sources = weakref.WeakKeyDictionary[Layer, weakref.ref[Layer]]()
        self._shown = weakref.WeakKeyDictionary[Layer, weakref.ref[Layer]]()
        self._hidden = weakref.WeakSet[Layer]()
        self._updating = False
        dims = viewer.dims.events
        for event in (dims.point, dims.order, dims.ndisplay, viewer.layers.events.removed):
            event.connect(self.update)

    @staticmethod
    def of(viewer: Viewer) -> "Stacking":
        """Return the stacking of `viewer`."""
        if viewer not in _STACKINGS:
            _STACKINGS[viewer] = Stacking(viewer)
        return _STACKINGS[viewer]

    def show(self, result: ImageLayer, source: Layer, on_top: bool = False) -> None:
        """Add or move `result` to the lowest place where nothing opaque covers it."""
        layers = self._viewer.layers
        beneath = [
            index
            for index, layer in enumerate(layers)
            if layer is not result and isinstance(layer, ImageLayer)
            if on_top or layer in self._family(source) or (layer.visible and not _blends(layer))
        ]
        position = max(beneath, default=-1) + 1
        if result not in layers:
            with self._preserving_view():
                layers.insert(position, result)
            result.events.visible.connect(self.update)
        elif layers.index(result) < position:
            with self._preserving_view():
                layers.move(layers.index(result), position)
        self._sources[result] = weakref.ref(source)
        self._hidden.discard(result)
        if not result.visible:
            result.visible = True
        self.update()

    def hide(self, result: Layer) -> None:
        """Hide `result` until it is shown again."""
        self._hidden.discard(result)
        result.visible = False

    def update(self) -> None:
        """Hide and restore layers, but only for the sources whose displayed result has changed."""
        if self._updating:
            return
        self._updating = True
        try:
            for source in {each() for each in self._sources.values()} | set(self._shown):
                if source is not None:
                    self._update(source)
        finally:
            self._updating = False

    def _update(self, source: Layer) -> None:
        family = [layer for layer in self._family(source) if _blends(layer)]
        shown = next(filter(self._is_on_screen, reversed(family)), source)
        if shown is self._shown.get(source, lambda: source)():
            return
        self._shown[source] = weakref.ref(shown)
        covered = family[: family.index(shown)] if shown in family else []
        for layer in family:
            if layer in covered and layer.visible:
                self._hidden.add(layer)
                layer.visible = False
            elif layer not in covered and layer in self._hidden:
                self._hidden.discard(layer)
                layer.visible = True

    def _family(self, source: Layer) -> list[ImageLayer]:
        """Return `source` and its results, from the bottom up."""
        return [
            layer
            for layer in self._viewer.layers
            if layer is source or (layer in self._sources and self._sources[layer]() is source)
        ]

    def _is_on_screen(self, layer: ImageLayer) -> bool:
        everything = tuple(slice(0, side) for side in full_data(layer).shape)
        wanted = layer.visible or layer in self._hidden
        return wanted and world.is_in_view(self._viewer, layer, everything)

    @contextmanager
    def _preserving_view(self) -> Iterator[None]:
        """Preserve the layer selection and the sliders' position."""
        selected, point = list(self._viewer.layers.selection), self._viewer.dims.point
        self._updating = True
        try:
            yield
            self._viewer.layers.selection, self._viewer.dims.point = selected, point
        finally:
            self._updating = False


_STACKINGS = weakref.WeakKeyDictionary[Viewer, Stacking]()
