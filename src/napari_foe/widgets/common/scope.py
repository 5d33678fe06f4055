"""Which pixels of a layer the user means, read from the viewer without touching any pixel."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_foe.image import Image, Window
from napari_foe.image.arrays import as_array, is_dask
from napari_foe.io.units import unit_named

WHOLE, PLANE, VISIBLE, RECTANGLE = "Whole layer", "Current plane", "Visible region", "Rectangle"
#: A channel axis that is to be found from the layer's labels, or else from its noise.
AUTOMATIC = "automatic"


@dataclass(frozen=True)
class Selection:
    """A part of a layer's full-resolution data."""

    #: The layer's own array, and the image in it.
    data: Any
    image: Image
    guess_channels: bool
    region: Window
    #: The index of the viewed plane, on every axis of the layer.
    point: tuple[int, ...]
    #: Labels data that is not 0 at the pixels to fill in, or None.
    marks: Any = None

    def masked(self) -> Image:
        """Return the image with its mask. This may read `marks`, so it belongs in a worker."""
        marks = None if self.marks is None else as_array("mask", self.marks)
        mask = None if marks is None else (marks if is_dask(marks) else np.asarray(marks)) == 0
        return self.image.with_mask(mask)

    def matches(self, other: "Selection") -> bool:
        """Return whether `other` selects from the same arrays in the same way."""
        same = self.data is other.data and self.marks is other.marks
        ways = [(s.image.axes, s.guess_channels, s.region, s.point) for s in (self, other)]
        return same and ways[0] == ways[1]

    def viewed(self) -> Window:
        """Return the region's part of the viewed plane."""
        image, region = self.image, self.image.region(self.region)
        place = [self.point[axis] - region[axis].start for axis in image.stack_axes]
        return image.plane_at(region, place)


def full_data(layer: Any) -> Any:
    """Return a layer's finest level. A pyramid taken as an array would give its coarsest."""
    return layer.data[0] if layer.multiscale else layer.data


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
    given = None if isinstance(channel_axis, str) or layer.rgb else channel_axis
    image = Image.of(data, None, given, layer.rgb, plane, layer.axis_labels)
    if channel_axis is None:
        image = replace(image, axes=image.axes.replace("C", "Q"))
    units = tuple(unit_named(str(unit)) for unit in layer.units)
    return Selection(
        data,
        replace(image, spacing=tuple(map(float, layer.scale)), units=units),
        channel_axis == AUTOMATIC,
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
