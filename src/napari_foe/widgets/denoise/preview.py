"""Debouncing previews, and caching their estimates from one to the next."""

import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from magicgui.widgets import CheckBox
from napari import Viewer
from napari.layers import Layer
from qtpy.QtCore import QTimer

from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.settings import Settings
from napari_foe.widgets.common.scope import Selection

#: The debounce interval for panning and zooming.
_CAMERA_DEBOUNCE_MS = 300


class _Resolved(NamedTuple):
    """The settings that a preview of a selection was asked for, and those that it estimated."""

    selection: Selection
    asked: Settings
    axes: str
    found: Settings


class Preview:
    """The Preview box. While it is ticked, `start` is called after a setting or the view changes.

    `start` is told whether only the camera has moved.
    """

    def __init__(self, viewer: Viewer, start: Callable[[bool], None]) -> None:
        self.box = CheckBox(text="Preview", tooltip="Work on what is in view as settings change")
        self._start, self._only_camera = start, True
        self._resolved = weakref.WeakKeyDictionary[Layer, _Resolved]()
        self._timer = QTimer(self.box.native)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._fire)
        self.box.changed.connect(self.changed, max_args=0)
        camera = getattr(viewer, "scene", viewer).camera
        for event in (viewer.dims.events.point, viewer.dims.events.order):
            event.connect(self.changed)
        for event in (camera.events.center, camera.events.zoom):
            event.connect(self._camera_moved)

    def changed(self) -> None:
        """Schedule a preview. Changes within one turn of the event loop are coalesced."""
        if self.box.value:
            self._only_camera = False
            self._timer.start(0)

    def cancel(self) -> None:
        """Cancel the scheduled preview."""
        self._timer.stop()
        self._only_camera = True

    def is_shown(self, layer: Layer, selection: Selection) -> bool:
        """Return whether the last preview of `layer` was of this `selection`."""
        return layer in self._resolved and self._resolved[layer].selection.matches(selection)

    def remember(self, layer: Layer, selection: Selection, asked: Settings, plan: Plan) -> None:
        """Cache the noise and the linked axes that `plan` has estimated."""
        self._resolved[layer] = _Resolved(selection, asked, plan.image.axes, plan.settings)

    def resolved(
        self, layer: Layer, selection: Selection, settings: Settings
    ) -> tuple[Selection, Settings]:
        """Return the arguments with the cached estimates, if only the strength has changed."""
        if not self.is_shown(layer, selection):
            return selection, settings
        last = self._resolved[layer]
        if replace(last.asked, strength=settings.strength) != settings:
            return selection, settings
        image = replace(selection.image, axes=last.axes)
        settings = replace(settings, noise=last.found.noise, linked_axes=last.found.linked_axes)
        return replace(selection, image=image, guess_channels=False), settings

    def _camera_moved(self) -> None:
        if self.box.value and self._only_camera:
            self._timer.start(_CAMERA_DEBOUNCE_MS)

    def _fire(self) -> None:
        only_camera, self._only_camera = self._only_camera, True
        if self.box.value:
            self._start(only_camera)
