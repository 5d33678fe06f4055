"""Conversions between a layer's data coordinates and the viewer's world coordinates.

napari keeps the viewer's position in one unit for all layers, but a layer's own `world_to_data` and
`data_to_world` work in that layer's unit. These functions convert.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from napari import Viewer
from napari.layers import Layer
from numpy.typing import ArrayLike, NDArray

from napari_foe.image import Image, Window

Position = NDArray[np.float64]

#: The side of a typical canvas, in screen pixels.
_CANVAS_SIDE = 600


def _unit_factors(viewer: Viewer, layer: Layer) -> Position:
    """Return the per-axis factors from the layer's units to the viewer's."""
    if (units := getattr(viewer.dims, "units", None)) is None:
        return np.ones(layer.ndim)
    pairs = zip(layer.units, units[-layer.ndim :], strict=True)
    return np.array([(1.0 * own).to(shared).magnitude for own, shared in pairs])


def to_world(viewer: Viewer, layer: Layer, position: ArrayLike) -> Position:
    """Return a data `position` in world coordinates. Axes that `layer` lacks take `dims.point`."""
    world = np.array(viewer.dims.point, float)
    world[-layer.ndim :] = layer.data_to_world(position) * _unit_factors(viewer, layer)
    return world


def to_data(viewer: Viewer, layer: Layer, world: ArrayLike) -> Position:
    """Return a `world` position in the data coordinates of `layer`."""
    own = np.asarray(world, float)[-layer.ndim :] / _unit_factors(viewer, layer)
    return np.asarray(layer.world_to_data(own), float)


def viewed_index(viewer: Viewer, layer: Layer) -> tuple[int, ...]:
    """Return the sliders' position as an index on every axis. It may lie outside the layer."""
    return tuple(np.rint(to_data(viewer, layer, viewer.dims.point)).astype(int).tolist())


def displayed_axes(viewer: Viewer, layer: Layer) -> tuple[int, int]:
    """Return the two displayed axes of `layer`, in the layer's order."""
    missing = viewer.dims.ndim - layer.ndim
    first, second = sorted([axis - missing for axis in viewer.dims.order if axis >= missing][-2:])
    return first, second


def is_in_view(viewer: Viewer, layer: Layer, window: Window) -> bool:
    """Return whether the current slice intersects a `window` of `layer`."""
    if viewer.dims.ndisplay == 3 or any(viewer.dims.thickness):
        return True
    index, displayed = viewed_index(viewer, layer), displayed_axes(viewer, layer)
    sliced = (axis for axis in range(layer.ndim) if axis not in displayed)
    return all(window[axis].start <= index[axis] < window[axis].stop for axis in sliced)


def visible_corners(viewer: Viewer, layer: Layer) -> Position:
    """Return the corners of the canvas in the data coordinates of `layer`."""
    height, width = viewer.canvas.viewbox_size(viewer.layers)
    corners = (viewer.canvas_to_world((y, x)) for y, x in product((0, height), (0, width)))
    return np.array([to_data(viewer, layer, corner) for corner in corners])


def calibrate(viewer: Viewer, layer: Layer, image: Image) -> None:
    """Give `layer` the voxel size of its `image`, so that a calibrated result aligns with it.

    The same plane stays in view.
    """
    count, viewed = layer.ndim, viewed_index(viewer, layer)
    layer.units = [unit or "pixel" for unit in image.units[:count]]
    if not np.array_equal(layer.scale, image.spacing[:count]):
        layer.scale, layer.translate = image.spacing[:count], image.origin[:count]
        viewer.dims.point = tuple(to_world(viewer, layer, viewed))
        viewer.reset_view()


def look_at(viewer: Viewer, layer: Layer, place: Sequence[int], width: float) -> None:
    """Centre the sliders and the camera on `place` in `layer`, with `width` pixels in view."""
    here = np.array(place[: layer.ndim], float)
    centre, corner = (to_world(viewer, layer, here + step) for step in (0, width))
    viewer.dims.point = tuple(centre)
    shown = list(viewer.dims.displayed)
    viewer.scene.camera.center = tuple(centre[shown])
    viewer.scene.camera.zoom = _CANVAS_SIDE / np.abs(corner - centre)[shown].max()
