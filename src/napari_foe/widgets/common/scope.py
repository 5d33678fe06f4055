"""The region of a layer to process, derived from the viewer's state without reading pixels."""

from dataclasses import dataclass, replace

import numpy as np
from napari import Viewer
from napari.layers import Image as ImageLayer
from napari.layers import Labels, Shapes

from napari_foe.image import Image, Window
from napari_foe.image.arrays import Array
from napari_foe.image.axes import roles_of
from napari_foe.io.units import unit_named
from napari_foe.widgets.common import world
from napari_foe.widgets.common.marks import Marks, full_data
from napari_foe.widgets.common.original import with_file_metadata

WHOLE, PLANE, VISIBLE, RECTANGLE = "Whole layer", "Current plane", "Visible region", "Rectangle"
#: A channel axis that is to be found from the layer's labels or file, or else from its noise.
AUTOMATIC = "automatic"


@dataclass(frozen=True)
class Selection:
    """A part of a layer's full-resolution data."""

    #: The layer's own array, and the image in it.
    data: Array
    image: Image
    guess_channels: bool
    region: Window
    #: The displayed axes, and the sliders' position as an index on every axis.
    displayed: tuple[int, int]
    index: tuple[int, ...]
    marks: Marks | None = None
    #: The file that the layer was opened from.
    path: str | None = None

    def described(self) -> Image:
        """Return the image with its mask and file metadata. Does I/O, so call it in a worker."""
        image = with_file_metadata(self.image, self.path, self.guess_channels)
        return image if self.marks is None else image.with_mask(self.marks.known())

    def matches(self, other: "Selection") -> bool:
        """Return whether `other` selects from the same arrays in the same way."""
        labels = [None if each.marks is None else each.marks.labels for each in (self, other)]
        ways = [(each.image.axes, each.guess_channels, each.region) for each in (self, other)]
        return self.data is other.data and labels[0] is labels[1] and ways[0] == ways[1]


def image_of(
    layer: ImageLayer,
    channel_axis: int | str | None = AUTOMATIC,
    plane: tuple[int, int] | None = None,
) -> Image:
    """Return the image in `layer`. Its `plane` follows the axis labels, and not the view."""
    data = full_data(layer)
    given = None if isinstance(channel_axis, str) or layer.rgb else channel_axis
    unlabelled = set(roles_of(getattr(data, "dims", layer.axis_labels))) == {"Q"}
    if plane is None and given is None and unlabelled:
        plane = layer.ndim - 2, layer.ndim - 1  # napari has already decided whether it is RGB
    image = Image.of(data, None, given, layer.rgb, plane, layer.axis_labels)
    return replace(
        image,
        axes=image.axes.replace("C", "Q") if channel_axis is None else image.axes,
        spacing=tuple(map(float, layer.scale)),
        units=tuple(unit_named(str(unit)) for unit in layer.units),
        origin=tuple(map(float, layer.translate)),
    )


def select(
    viewer: Viewer,
    layer: ImageLayer,
    scope: str,
    shapes: Shapes | None = None,
    labels: Labels | None = None,
    channel_axis: int | str | None = AUTOMATIC,
    as_displayed: bool = False,
) -> Selection:
    """Return the part of `layer` that `scope` names.

    If `as_displayed`, the image's planes are those of the view, whatever its axes are called.
    """
    displayed = world.displayed_axes(viewer, layer)
    image = image_of(layer, channel_axis, displayed if as_displayed else None)
    shape = np.array(image.shape[: layer.ndim])
    index = np.clip(world.viewed_index(viewer, layer), 0, shape - 1)
    start, stop = np.zeros_like(shape), shape.copy()
    if scope != WHOLE:
        start, stop, across = index.copy(), index + 1, list(displayed)
        corners = np.clip(_bounds(viewer, layer, scope, shapes), 0, shape)
        start[across], stop[across] = corners[:, across]
        if (start >= stop).any():
            raise ValueError(f"The {scope.lower()} holds no pixel of {layer.name}.")
    return Selection(
        full_data(layer),
        image,
        channel_axis == AUTOMATIC,
        image.region(tuple(map(slice, start.tolist(), stop.tolist()))),
        displayed,
        tuple(index.tolist()),
        None if labels is None else Marks.of(viewer, layer, labels),
        layer.source.path,
    )


def _bounds(viewer: Viewer, layer: ImageLayer, scope: str, shapes: Shapes | None) -> np.ndarray:
    """Return the start and the exclusive stop of `scope` on every axis."""
    if scope == RECTANGLE:
        kinds = enumerate(shapes.shape_type if shapes is not None else ())
        rectangles = [index for index, kind in kinds if kind == "rectangle"]
        if shapes is None or not rectangles:
            raise ValueError("Draw a rectangle on a Shapes layer, and choose that layer as Shapes.")
        chosen = [index for index in rectangles if index in shapes.selected_data] or rectangles
        corners = (world.to_world(viewer, shapes, corner) for corner in shapes.data[chosen[-1]])
        points = np.round([world.to_data(viewer, layer, corner) for corner in corners], 4)
        return np.asarray(np.ceil([points.min(axis=0), points.max(axis=0)]), int)
    if scope == VISIBLE and viewer.dims.ndisplay == 2:
        points = world.visible_corners(viewer, layer) + 0.5
        return np.array([np.floor(points.min(axis=0)), np.ceil(points.max(axis=0))], int)
    return np.array([[0] * layer.ndim, full_data(layer).shape[: layer.ndim]])


def plane_near(image: Image, region: Window, index: tuple[int, ...]) -> Window:
    """Return the plane of `region` that lies nearest to `index`."""
    spans = ((index[axis], region[axis]) for axis in image.stack_axes)
    return image.plane_at(region, [min(max(at, s.start), s.stop - 1) - s.start for at, s in spans])


def axis_name(image: Image, axis: int) -> str:
    """Return what a user would call an `axis`."""
    return {"T": "time", "Z": "z", "Y": "y", "X": "x"}.get(image.axes[axis], f"axis {axis}")
