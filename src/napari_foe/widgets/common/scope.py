"""Which pixels of a layer the user means, read from the viewer without touching any pixel."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_foe.image.source import Source, Window, as_array, is_dask
from napari_foe.io.picture import Picture, named_axes, unit_named
from napari_foe.pipeline.job import Job

WHOLE, PLANE, VISIBLE, RECTANGLE = "Whole layer", "Current plane", "Visible region", "Rectangle"
#: A channel axis that is to be found from the layer's labels, or else from its noise.
AUTOMATIC = "automatic"


@dataclass(frozen=True)
class Selection:
    """A part of a layer's full-resolution data."""

    data: Any
    rgb: bool
    axes: tuple[int, int]
    channel_axis: int | str | None
    region: Window
    #: The index of the viewed plane, on every axis of the layer.
    point: tuple[int, ...]
    #: Labels data that is not 0 at the pixels to fill in, or None.
    marks: Any = None

    def source(self) -> Source:
        """Return the source. This may read `marks`, so it belongs in a worker."""
        axis = None if isinstance(self.channel_axis, str) else self.channel_axis
        marks = None if self.marks is None else as_array("mask", self.marks)
        mask = None if marks is None else (marks if is_dask(marks) else np.asarray(marks)) == 0
        return Source(self.data, mask, None if self.rgb else axis, self.rgb, self.axes)

    def matches(self, other: "Selection") -> bool:
        """Return whether `other` selects from the same arrays in the same way."""
        same = self.data is other.data and self.marks is other.marks
        return same and replace(self, data=0, marks=0) == replace(other, data=0, marks=0)

    def viewed(self, source: Source) -> Window:
        """Return the region's part of the viewed plane."""
        region = source.region(self.region)
        place = [self.point[axis] - region[axis].start for axis in source.stack_axes]
        return source.plane_at(region, place)


def full_data(layer: Any) -> Any:
    """Return a layer's finest level. A pyramid taken as an array would give its coarsest."""
    return layer.data[0] if layer.multiscale else layer.data


def axis_names(layer: Any) -> list[str]:
    """Return the lower-case name of each of a layer's axes."""
    names = getattr(full_data(layer), "dims", layer.axis_labels)
    return [str(name).lower() for name in names[: layer.ndim]]


def select(
    viewer: Any,
    layer: Any,
    scope: str,
    shapes: Any = None,
    marks: Any = None,
    channel_axis: int | str | None = AUTOMATIC,
) -> Selection:
    """Return the part of `layer` that `scope` names. The plane is the pair of displayed axes."""
    data, hidden = full_data(layer), viewer.dims.ndim - layer.ndim
    shape = np.array(data.shape[: layer.ndim])
    first, second = sorted([axis - hidden for axis in viewer.dims.order if axis >= hidden][-2:])
    plane = [first, second]
    point = np.clip(np.rint(layer.world_to_data(viewer.dims.point)), 0, shape - 1).astype(int)
    start, stop = np.zeros_like(shape), shape.copy()
    if scope != WHOLE:
        start, stop = point.copy(), point + 1
        corners = _corners(viewer, layer, scope, shapes)
        start[plane], stop[plane] = np.clip(corners, 0, shape)[:, plane]
        if (start >= stop).any():
            raise ValueError(f"The {scope.lower()} holds no pixel of the image.")
    if channel_axis == AUTOMATIC:
        names = enumerate(axis_names(layer))
        named = (a for a, name in names if name in ("c", "ch", "channel", "channels"))
        channel_axis = next((axis for axis in named if axis not in plane), AUTOMATIC)
    return Selection(
        data,
        layer.rgb,
        (first, second),
        channel_axis,
        tuple(map(slice, start.tolist(), stop.tolist())),
        tuple(point.tolist()),
        None if marks is None else full_data(marks),
    )


def _corners(viewer: Any, layer: Any, scope: str, shapes: Any) -> Any:
    """Return the first pixel of `scope`, and the one after its last, on every axis."""
    if scope == RECTANGLE:
        kinds = enumerate(shapes.shape_type if shapes is not None else ())
        if not (rectangles := [index for index, kind in kinds if kind == "rectangle"]):
            raise ValueError("Draw a rectangle on a Shapes layer, and choose that layer as Shapes.")
        chosen = [index for index in rectangles if index in shapes.selected_data] or rectangles
        here = viewer.dims.point[: viewer.dims.ndim - shapes.ndim]
        world = [(*here, *shapes.data_to_world(corner)) for corner in shapes.data[chosen[-1]]]
        points = np.round([layer.world_to_data(corner) for corner in world], 4)
        return np.ceil([points.min(axis=0), points.max(axis=0)]).astype(int)
    if scope == VISIBLE and viewer.dims.ndisplay == 2:
        factors = layer.downsample_factors[layer.data_level]
        return np.rint((layer.corner_pixels + np.array([[0], [1]])) * factors).astype(int)
    return np.array([[0] * layer.ndim, full_data(layer).shape[: layer.ndim]])


def middle(window: Window, axes: tuple[int, int], side: int) -> Window:
    """Return the middle of `window`, no more than `side` pixels along each of `axes`."""
    spans = list(window)
    for axis in axes:
        first = spans[axis].start + max((spans[axis].stop - spans[axis].start - side) // 2, 0)
        spans[axis] = slice(first, min(first + side, spans[axis].stop))
    return tuple(spans)


def describer(layer: Any) -> Callable[[Job], Picture]:
    """Return what a file should say of `layer`, once a job has settled the meaning of its axes."""
    names = [{"t": "T", "time": "T", "z": "Z"}.get(name, "Q") for name in axis_names(layer)]
    sizes = list(zip(map(float, layer.scale), map(unit_named, map(str, layer.units)), strict=True))

    def describe(job: Job) -> Picture:
        source = job.source
        letters = {source.channel_axis: "C", source.axes[0]: "Y", source.axes[1]: "X"}
        axes = "".join(
            letters.get(axis, name) for axis, name in enumerate(names + ["C"] * source.rgb)
        )
        axes = named_axes(axes)
        return Picture(source.data, axes, dict(zip(axes, sizes, strict=False)))

    return describe
