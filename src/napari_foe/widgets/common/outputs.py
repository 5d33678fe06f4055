"""Output layers: placed like their source, reused from run to run, and left alone once edited."""

import weakref
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
from napari.utils.transforms import CompositeAffine
from numpy.typing import NDArray

from napari_foe.image import Window
from napari_foe.pipeline.provenance import KEY

_PLACEMENT = ("scale", "rotate", "shear", "units", "axis_labels")
_APPEARANCE = (
    "colormap", "contrast_limits", "gamma", "blending", "opacity", "interpolation2d",
    "interpolation3d", "rendering", "depiction", "attenuation", "iso_threshold", "projection_mode",
)  # fmt: skip
#: A checksum of up to this many bytes is too quick to need a thread.
_QUICK_CHECKSUM = 1 << 25


def is_output(layer: Any) -> bool:
    """Return whether one of our widgets made `layer`."""
    return KEY in layer.metadata


def _checksum(data: Any) -> int:
    return zlib.crc32(data.reshape(-1).data) if isinstance(data, np.ndarray) else 0


def _place(layer: Any) -> list[Any]:
    arrays = layer.scale, layer.translate, layer.rotate, layer.shear, layer.affine.affine_matrix
    return [np.asarray(array).tolist() for array in arrays]


@contextmanager
def _view_kept(viewer: Any) -> Iterator[None]:
    """Leave the selection and the viewed plane as they are."""
    selected, point = list(viewer.layers.selection), viewer.dims.point
    yield
    viewer.layers.selection, viewer.dims.point = selected, point


class Output:
    """The layer in which one kind of result for one source is shown."""

    def __init__(self, viewer: Any, source: Any, suffix: str) -> None:
        self._viewer, self._source, self._suffix = viewer, weakref.ref(source), suffix
        self.layer: Any = None
        self._data: Any = None
        self._name, self._place = "", [None]
        self._sealed: Callable[[], int | None] = lambda: None

    def is_intact(self) -> bool:
        """Return whether the pixels are as we left them. This reads them all: call it in a worker."""
        return self._sealed() == _checksum(self._data)

    def is_ours(self) -> bool:
        """Return whether the layer is still there, with the name, data and place that we gave it."""
        layer = self.layer
        return (
            layer in self._viewer.layers
            and (layer.name, _place(layer)) == (self._name, self._place)
            and layer.data is self._data
        )

    def open(
        self, data: Any, region: Window, record: dict[str, Any], reuse: bool, **appearance: Any
    ) -> None:
        """Show `data` at `region` of the source: in our old layer if `reuse`, or else a new one."""
        source: Any = self._source()
        settings = {name: getattr(source, name) for name in _PLACEMENT}
        inner = CompositeAffine(
            source.scale, source.translate, rotate=source.rotate, shear=source.shear
        )
        settings["translate"] = inner([span.start for span in region[: source.ndim]])
        settings["affine"] = source.affine.affine_matrix.copy()
        if reuse and self.is_ours() and self.layer.ndim == source.ndim:
            if not self.layer.visible:
                with _view_kept(self._viewer):
                    self._viewer.layers.move(
                        self._viewer.layers.index(self.layer), len(self._viewer.layers)
                    )
                self.layer.visible = True
            self.layer.data = data
            for name, value in settings.items():
                if not np.array_equal(getattr(self.layer, name), value):
                    setattr(self.layer, name, value)
            self.layer.metadata[KEY] = record
        else:
            settings |= {name: getattr(source, name) for name in _APPEARANCE} | appearance
            self._add(
                data,
                source,
                name=f"{source.name} {self._suffix}",
                **settings,
                metadata={KEY: record},
            )
        self._data, self._name, self._place = self.layer.data, self.layer.name, _place(self.layer)
        self._sealed = lambda: None

    def _add(self, data: Any, source: Any, **settings: Any) -> None:
        with _view_kept(self._viewer):
            self.layer = self._viewer.add_image(
                data, rgb=source.rgb, multiscale=isinstance(data, list), **settings
            )
        if self.layer.contrast_limits == source.contrast_limits:
            self.layer.contrast_limits_range = source.contrast_limits_range

    def write(self, target: Window, pixels: NDArray[Any]) -> None:
        """Put `pixels`, which nobody else holds, at `target`."""
        if self.layer.data is not self._data:
            raise ValueError("Stopped, because the output layer was given other data.")
        if pixels.shape == self._data.shape:
            self._data = pixels
        else:
            self._data[target] = pixels
            if not self._in_view(target):
                return
        self.layer.data = self._data

    def _in_view(self, target: Window) -> bool:
        dims, layer = self._viewer.dims, self.layer
        if dims.ndisplay == 3 or any(dims.thickness):
            return True
        point, hidden = np.rint(layer.world_to_data(dims.point)), dims.ndim - layer.ndim
        sliced = (axis - hidden for axis in dims.not_displayed if axis >= hidden)
        return all(target[axis].start <= point[axis] < target[axis].stop for axis in sliced)

    def seal(self) -> None:
        """Remember the pixels as they are now, so that an edit can be told."""
        if getattr(self._data, "nbytes", 0) <= _QUICK_CHECKSUM:
            checksum = _checksum(self._data)
            self._sealed = lambda: checksum
        else:
            pool = ThreadPoolExecutor(1)
            self._sealed = pool.submit(_checksum, self._data).result
            pool.shutdown(wait=False)

    def hide(self) -> None:
        """Hide the layer until it is opened again, unless the user has made it their own.

        Removing it would stall the window, and can crash napari if it has yet to be drawn.
        """
        if self.is_ours():
            self.layer.visible = False


class Outputs:
    """A widget's outputs, by source and suffix. One whose layer or source is deleted is forgotten."""

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self._outputs: dict[tuple[Any, str], Output] = {}
        viewer.layers.events.removed.connect(self._forget)

    def of(self, source: Any, suffix: str) -> Output:
        """Return the output of `source` whose name ends in `suffix`."""
        return self._outputs.setdefault((source, suffix), Output(self._viewer, source, suffix))

    def _forget(self, event: Any) -> None:
        self._outputs = {
            key: output
            for key, output in self._outputs.items()
            if event.value is not key[0] and event.value is not output.layer
        }
