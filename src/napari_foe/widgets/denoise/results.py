"""The results of a widget's last run, and which of them the user is looking at."""

import math
from dataclasses import dataclass, replace

import numpy as np
from napari import Viewer
from napari.layers import Image as ImageLayer
from napari.layers import Labels
from napari.utils.events import Event
from psygnal import Signal

from napari_foe._utils.storage import Record
from napari_foe.image import Image, Window
from napari_foe.image.arrays import Array
from napari_foe.image.windows import with_span
from napari_foe.io.layers.writing import LayerData
from napari_foe.io.optics import OPTICS_KEY
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.provenance import KEY
from napari_foe.widgets.common import scope, world
from napari_foe.widgets.common.marks import full_data
from napari_foe.widgets.common.original import channel_optics, is_calibrated

#: A view narrower than this many pixels does not crop the region.
_MIN_VIEW_SIDE = 16


@dataclass(eq=False)
class LayerResult:
    """One source, the layer with its result, and the plan that leads from one to the other."""

    source: ImageLayer
    layer: ImageLayer
    plan: Plan
    #: The Labels layer that marked the pixels to replace.
    labels: Labels | None
    #: The expected error of the result, once that has been asked for.
    error: Array | None = None

    @property
    def record(self) -> Record:
        """The result's provenance."""
        return self.layer.metadata[KEY]  # type: ignore[no-any-return]

    @property
    def is_complete(self) -> bool:
        """Whether every block has been solved."""
        return bool(self.layer.metadata.get(KEY, {}).get("complete"))

    def result(self) -> Image:
        """Return the result, with the axes of the plan's image."""
        return Image(full_data(self.layer), self.plan.image.axes, rgb=self.plan.image.rgb)

    def results(self) -> list[Image]:
        """Return the `result` and, if it is known, its `error`."""
        result = self.result()
        return [result] if self.error is None else [result, replace(result, data=self.error)]

    def to_save(self) -> LayerData:
        """Return the layer data tuple, with the source file's axes, calibration and optics."""
        data, settings, kind = self.layer.as_layer_data_tuple()
        image, own, count = self.plan.image, scope.image_of(self.layer), self.layer.ndim
        if image.plane == own.plane and image.axes != own.axes:
            settings["axis_labels"] = tuple(image.axes[:count].lower())
        if is_calibrated(image) and not is_calibrated(own):
            starts = [span.start for span in self.plan.region]
            settings["scale"] = image.spacing[:count]
            settings["units"] = [unit or "pixel" for unit in image.units[:count]]
            settings["translate"] = np.add(image.origin, np.multiply(starts, image.spacing))[:count]
        source = self.source
        optics = channel_optics(image, source.name, source.source.path, source.metadata)
        return data, settings | {"metadata": settings["metadata"] | {OPTICS_KEY: optics}}, kind


class Results:
    """The `outcomes` of the last run or preview, one for each source."""

    #: Emitted when an outcome is added, removed or completed, or `current` changes.
    changed = Signal()
    #: Emitted when the current outcome's `error` is set.
    error_mapped = Signal()
    #: Emitted when the sliders move.
    moved = Signal()

    def __init__(self, viewer: Viewer) -> None:
        self._viewer = viewer
        self.outcomes: list[LayerResult] = []
        #: The outcome whose source or result was last selected, or else the newest.
        self.current: LayerResult | None = None
        #: The outcomes of the last run that was not a preview, and how many are still pending.
        self.of_run: list[LayerResult] = []
        self._pending = 0
        viewer.layers.events.removed.connect(self._layer_removed)
        viewer.layers.selection.events.active.connect(self._follow_selection)
        viewer.dims.events.point.connect(self._sliders_moved)

    def add(self, outcome: LayerResult) -> None:
        """Add an outcome whose run is starting."""
        self.outcomes.append(outcome)
        if not outcome.record["preview"]:
            self.of_run.append(outcome)
            self._pending -= 1
        self.current = outcome
        self.changed.emit()

    def complete(self, source: ImageLayer, record: Record) -> None:
        """Merge `record` into the provenance of the finished result of `source`."""
        for outcome in self.outcomes:
            if outcome.source is source:
                outcome.record.update(record)
        self.changed.emit()

    @property
    def is_complete(self) -> bool:
        """Whether the last run has completed the result of every source."""
        return not self._pending and all(outcome.is_complete for outcome in self.of_run)

    def clear(self, awaited: int = 0, preview: bool = False) -> None:
        """Clear the outcomes at the start of a run or `preview` that will add `awaited` more."""
        self.outcomes, self.current = [], None
        if not preview:
            self.of_run, self._pending = [], awaited
        self.changed.emit()

    def required(self) -> list[LayerResult]:
        """Return the outcomes. Raise if there are none."""
        if not self.outcomes:
            raise ValueError("There is no result yet. Click Run first.")
        return self.outcomes

    def required_current(self) -> LayerResult:
        """Return the current outcome. Raise if there is none."""
        return self.current or self.required()[-1]

    def viewed(self, outcome: LayerResult) -> Window:
        """Return the plane of an outcome's region that is nearest to the view, in its source."""
        index = world.viewed_index(self._viewer, outcome.source)
        return scope.plane_near(outcome.plan.image, outcome.plan.region, index)

    def in_view(self, outcome: LayerResult) -> Window:
        """Return the visible part of the `viewed` plane, or all of it if none is visible."""
        window, corners = self.viewed(outcome), world.visible_corners(self._viewer, outcome.source)
        for axis in {*outcome.plan.image.plane} & {
            *world.displayed_axes(self._viewer, outcome.source)
        }:
            start = max(math.floor(corners[:, axis].min()), window[axis].start)
            stop = min(math.ceil(corners[:, axis].max()) + 1, window[axis].stop)
            if stop - start >= _MIN_VIEW_SIDE and self._viewer.dims.ndisplay == 2:
                window = with_span(window, axis, start, stop)
        return window

    def _sliders_moved(self) -> None:
        if self.outcomes:
            self.moved.emit()

    def _follow_selection(self) -> None:
        active = self._viewer.layers.selection.active
        for outcome in self.outcomes:
            if outcome is not self.current and active in (outcome.source, outcome.layer):
                self.current = outcome
                self.changed.emit()

    def _layer_removed(self, event: Event) -> None:
        kept, self.of_run = (
            [each for each in outcomes if event.value not in (each.source, each.layer)]
            for outcomes in (self.outcomes, self.of_run)
        )
        if len(kept) < len(self.outcomes):
            self.outcomes = kept
            if self.current not in kept:
                self.current = kept[-1] if kept else None
            self.changed.emit()
