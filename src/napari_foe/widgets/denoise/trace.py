"""The raw and the denoised intensity of a point or a region, through a movie."""

import csv
from functools import partial
from typing import NamedTuple

import numpy as np
from napari import Viewer
from napari.layers import Points, Shapes
from numpy.typing import NDArray
from skimage.draw import polygon2mask

from napari_foe._utils.storage import PathLike, replacing
from napari_foe.image import Image, Window
from napari_foe.image.axes import UNRELATED
from napari_foe.image.windows import with_span
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.quality import means_along
from napari_foe.widgets.common import controls, world
from napari_foe.widgets.common.base import SolverWidget
from napari_foe.widgets.common.plot import COLOURS, GREY, Chart
from napari_foe.widgets.common.runner import Call, Run, Runner, Work
from napari_foe.widgets.common.scope import axis_name
from napari_foe.widgets.denoise.results import LayerResult, Results

_HELP = "Click Pick a point and then the image, or draw a region on a Shapes layer and choose that."
_LEGEND = f'<b style="color: {GREY}">raw</b> and <b style="color: {COLOURS[1]}">result</b>'


class TimeCourse(NamedTuple):
    """The mean intensity of some pixels in each plane along an axis."""

    #: The x-axis label for `places`, with the unit.
    label: str
    places: NDArray[np.float64]
    raw: NDArray[np.float64]
    result: NDArray[np.float64]
    #: The mean expected error of those pixels, if the result has an error map.
    error: NDArray[np.float64] | None = None


class TracePanel:
    """Plots the current result at the selected, or else the last, point or shape of a layer."""

    def __init__(self, widget: SolverWidget, results: Results) -> None:
        self._widget, self._results = widget, results
        self.where = widget.layer_choice(
            "At", "Its selected point or shape, or its last", (Points, Shapes), True
        )
        self.note, self.graph = controls.text_label(), Chart(widget.viewer)
        self.trace: TimeCourse | None = None
        pick = widget.button("Pick a point", "Then click on the image", self.pick)
        save = widget.button("CSV…", "Save both traces as a table", self._ask)
        path = widget.button("Motion", "Plot the path that the specimen took", self.plot_motion)
        self.form = controls.form(
            [controls.row(pick, self.where), self.note, controls.row(save, path)], labels=False
        )
        self.form.native.layout().insertWidget(2, self.graph)
        self.graph.setFixedHeight(160)
        self.runner = Runner(self.form.native, widget.report_any)
        #: The region of the current trace, so that moving a slider does not read it again.
        self._cache_key: object = None
        self.where.changed.connect(self._connect_layer)
        results.changed.connect(self._result_changed)
        results.error_mapped.connect(self._result_changed)
        results.moved.connect(self._update)
        self._update()

    def pick(self) -> None:
        """Add a Points layer, if none is chosen, and let the next click put a point on it."""
        viewer, source = self._widget.viewer, self._results.required_current().source
        if not isinstance(self.where.value, Points):
            transform = {"scale": source.scale[-2:], "units": source.units[-2:]}
            style = {"size": 6, "face_color": "transparent", "border_color": "yellow"}
            self.where.value = viewer.add_points(name="trace", ndim=2, **transform, **style)
        viewer.layers.selection.active = self.where.value
        self.where.value.mode = "add"

    def plot_motion(self) -> None:
        """Plot the specimen's y and x displacement in each plane."""
        plan = self._results.required_current().plan
        self.runner.cancel()
        self._cache_key = None
        self._show(None, str(plan.tracks) or "No motion was followed in this result.")
        if len(path := plan.tracks.path()):
            self.graph.setVisible(True)
            key = f'<b style="color: {COLOURS[0]}">down</b> and <b style="color: {COLOURS[1]}">right</b>'
            self.graph.label_bottom(
                f"{axis_name(plan.image, plan.linked[0])} (planes): pixels {key}"
            )
            for colour, shifts in zip(COLOURS, path[:, 1:].T, strict=False):
                self.graph.add_curve(colour, None, width=2).setData(path[:, 0], shifts)

    def save(self, path: PathLike) -> None:
        """Write the trace as CSV."""
        if self.trace is None:
            raise ValueError(f"There is no trace yet. {_HELP}")
        with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
            columns = [each for each in self.trace[1:] if each is not None]
            names = [self.trace.label, "raw", "result", "expected error"][: len(columns)]
            csv.writer(file).writerows([names, *np.transpose(columns).tolist()])

    def _ask(self) -> None:
        if path := controls.ask_path(self.form.native, "Save the trace", "*.csv", "trace.csv"):
            self.save(path)

    def _connect_layer(self, layer: Points | Shapes | None) -> None:
        if layer is not None:
            layer.events.data.connect(self._update)
            layer.events.highlight.connect(self._update)
        self._update()

    def _result_changed(self) -> None:
        self._cache_key = None
        self._update()

    def _update(self) -> None:
        outcome = self._results.current
        try:
            if outcome is None or not outcome.is_complete:
                raise ValueError("Run on a whole movie first.")
            axis = _trace_axis(outcome.plan)
            corners = _corners(self._widget.viewer, outcome, self.where.value)
            window, inside = _region_mask(outcome.plan, self._results.viewed(outcome), corners)
        except ValueError as reason:
            self.runner.cancel()
            self._cache_key = None
            self._show(None, str(reason))
            return
        window = with_span(window, axis, 0, 1)
        if self._cache_key != (key := (window, inside.tobytes())):
            self._cache_key = key
            self.runner.start(
                partial(self._work, outcome.plan, outcome.results(), axis, window, inside)
            )

    def _work(
        self,
        plan: Plan,
        results: list[Image],
        axis: int,
        window: Window,
        inside: NDArray[np.bool_],
        _: Run,
    ) -> Work:
        image, means = plan.image, []
        for pair in means_along(plan, results, axis, window, inside):
            means.append(pair)
            yield None
        places = np.arange(len(means), dtype=float) + plan.region[axis].start
        label = f"{axis_name(image, axis)} (planes)"
        if unit := image.units[axis]:
            places = image.origin[axis] + image.spacing[axis] * places
            label = f"{axis_name(image, axis)} ({unit}s)"
        yield Call(partial(self._show, TimeCourse(label, places, *np.transpose(means)), ""))

    def _show(self, trace: TimeCourse | None, note: str) -> None:
        if trace is None and self.trace is None and note == self.note.value:
            return
        self.trace, self.note.value, self.note.visible = trace, note, bool(note)
        self.graph.setVisible(trace is not None)
        self.graph.remove_curves()
        if trace is not None:
            self.graph.label_bottom(f"{trace.label}: {_LEGEND}")
            self.graph.add_curve(GREY, None).setData(trace.places, trace.raw)
            self.graph.add_curve(COLOURS[1], None, width=2).setData(trace.places, trace.result)
            if trace.error is not None:
                self.graph.add_band(COLOURS[1], trace.places, trace.result, trace.error)


def _trace_axis(plan: Plan) -> int:
    """Return the axis of time, or else the first along which the result has several planes."""
    image = plan.image
    axes = [a for a in image.stack_axes if plan.shape[a] > 1 and image.axes[a] not in UNRELATED]
    if not axes:
        raise ValueError("A trace needs the result of a whole movie or stack.")
    return min(axes, key=lambda axis: image.axes[axis] != "T")


def _corners(
    viewer: Viewer, outcome: LayerResult, layer: Points | Shapes | None
) -> NDArray[np.float64]:
    """Return the rows and columns of a point, or of the corners of a shape, in the source."""
    if layer is None or not len(layer.data):
        raise ValueError(_HELP)
    index = max((each for each in layer.selected_data if each < len(layer.data)), default=-1)
    corners = np.atleast_2d(layer.data[index])
    if isinstance(layer, Shapes) and layer.shape_type[index] == "ellipse":  # of its bounding box
        angles = np.linspace(0, 2 * np.pi, 64)[:, None]
        first, second = (corners[1] - corners[0]) / 2, (corners[3] - corners[0]) / 2
        corners = corners.mean(axis=0) + np.cos(angles) * first + np.sin(angles) * second
    vertices = [
        world.to_data(viewer, outcome.source, world.to_world(viewer, layer, c)) for c in corners
    ]
    return np.array(vertices)[:, outcome.plan.image.plane]


def _region_mask(
    plan: Plan, viewed: Window, corners: NDArray[np.float64]
) -> tuple[Window, NDArray[np.bool_]]:
    """Return the bounding box of `corners` in the `viewed` plane, and the polygon's mask in it."""
    spans = [plan.region[axis] for axis in plan.image.plane]
    first = np.maximum(np.rint(corners.min(axis=0)), [span.start for span in spans]).astype(int)
    last = np.minimum(np.rint(corners.max(axis=0)) + 1, [span.stop for span in spans]).astype(int)
    shape = np.maximum(last - first, 0)
    inside = np.ones(shape, bool) if len(corners) == 1 else polygon2mask(shape, corners - first)
    if not inside.any():
        raise ValueError("That point or shape holds no pixel of the result.")
    return plan.image.within(viewed, *map(slice, first.tolist(), last.tolist())), inside
