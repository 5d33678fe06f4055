"""An image of any kind, lazy or not, as planes that can be read a window at a time."""

import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any, SupportsInt

import numpy as np
from numpy.typing import NDArray

from napari_foe._utils.checks import real_array, whole_number

#: A slice of every axis. It selects part of one plane, with all of its colours.
Window = tuple[slice, ...]

#: A plane of up to this many pixels is read in one piece.
WHOLE_PLANE = 1 << 24


def shape_of(window: Window) -> tuple[int, ...]:
    """Return the shape of what `window` selects."""
    return tuple(span.stop - span.start for span in window)


def is_dask(array: Any) -> bool:
    """Return whether `array` is a Dask array, without importing Dask."""
    return "dask.array" in sys.modules and isinstance(array, sys.modules["dask.array"].Array)


def as_array(name: str, value: Any) -> Any:
    """Return `value` as a non-empty array of real numbers, without reading it if it is lazy."""
    if "xarray" in sys.modules and isinstance(value, sys.modules["xarray"].DataArray):
        value = value.data if value.chunks else value.variable
    if isinstance(value, np.ma.MaskedArray):
        return real_array(
            name, np.ma.filled(value.astype(np.result_type(value, np.float32)), np.nan)
        )
    if isinstance(value, np.ndarray) or not isinstance(getattr(value, "dtype", None), np.dtype):
        return real_array(name, value)
    if not math.prod(value.shape) > 0:
        raise ValueError(f"{name} is empty, or of unknown size: its shape is {value.shape}.")
    real_array(name, np.zeros(1, value.dtype))
    return value


class Source:
    """An image, its mask, and the meaning of its axes. See `denoise` for the arguments."""

    def __init__(
        self,
        image: Any,
        mask: Any = None,
        channel_axis: int | None = None,
        rgb: bool = False,
        axes: Sequence[int] | None = None,
    ) -> None:
        self.data = as_array("image", image)
        self.shape: tuple[int, ...] = tuple(self.data.shape)
        self.rgb, self.channel_axis = bool(rgb), self._channel_axis(channel_axis, rgb)
        self.axes = self._plane_axes(axes)
        self.mask = None if mask is None else self._broadcast(as_array("mask", mask))
        self._last: tuple[Window, NDArray[Any]] | None = None

    def _axis(self, name: str, axis: Any) -> int:
        count = len(self.shape)
        return whole_number(name, axis, least=-count, most=count - 1) % count

    def _channel_axis(self, axis: int | None, rgb: bool) -> int | None:
        if not rgb:
            return None if axis is None else self._axis("channel_axis", axis)
        if len(self.shape) < 3 or self.shape[-1] not in (3, 4):
            raise ValueError(
                f"rgb=True needs a last axis of 3 or 4, but image has shape {self.shape}. "
                "For other channels, use channel_axis."
            )
        if axis is not None and self._axis("channel_axis", axis) != len(self.shape) - 1:
            raise ValueError(f"With rgb=True the channels are last: leave out channel_axis={axis}.")
        return len(self.shape) - 1

    def _plane_axes(self, axes: Sequence[int] | None) -> tuple[int, int]:
        spatial = [axis for axis in range(len(self.shape)) if axis != self.channel_axis]
        if len(spatial) < 2:
            raise ValueError(
                f"image needs two axes beside any channels, but has shape {self.shape}. "
                "For a single row, pass image[None]."
            )
        if axes is None:
            colourful = len(spatial) == len(self.shape) > 2 and self.shape[-1] in (3, 4)
            if colourful and min(self.shape[-3:-1]) >= 32:
                raise ValueError(
                    f"image has shape {self.shape}, which looks like colour. Pass rgb=True or "
                    "channel_axis=-1, or axes=(-2, -1) if its planes really are that narrow."
                )
            return spatial[-2], spatial[-1]
        chosen = sorted({self._axis("axes", axis) for axis in np.ravel(axes)})
        if len(chosen) != 2 or self.channel_axis in chosen:
            raise ValueError(f"axes must be two different axes, not channels, but is {axes}.")
        return chosen[0], chosen[1]

    def _broadcast(self, mask: Any) -> Any:
        everything = range(len(self.shape))
        spatial = [axis for axis in everything if axis != self.channel_axis]
        for axes in (everything, spatial, self.axes):
            if tuple(mask.shape) == tuple(self.shape[axis] for axis in axes):
                mask = mask if is_dask(mask) else np.asarray(mask)
                spread = tuple(slice(None) if axis in axes else None for axis in everything)
                return np.broadcast_to(mask[spread], self.shape)
        raise ValueError(
            f"mask must have the image's shape {self.shape} or that of a plane, not {mask.shape}."
        )

    def with_channel_axis(self, axis: int | None) -> "Source":
        """Return the same image and mask with channels along `axis`. Colours stay as they are."""
        return self if self.rgb else Source(self.data, self.mask, axis, False, self.axes)

    @property
    def channels(self) -> int:
        """The number of channels that have a noise of their own."""
        return 3 if self.rgb else 1 if self.channel_axis is None else self.shape[self.channel_axis]

    @property
    def stack_axes(self) -> list[int]:
        """The axes along which planes are independent."""
        return [axis for axis in range(len(self.shape) - self.rgb) if axis not in self.axes]

    def region(self, region: Any = None) -> Window:
        """Return `region` with a start and a stop on every axis. The default is everything."""
        given = () if region is None else region if isinstance(region, tuple) else (region,)
        if len(given) <= len(self.shape) - self.rgb and all(isinstance(s, slice) for s in given):
            given += (slice(None),) * (len(self.shape) - len(given))
            spans = [range(*s.indices(side)) for s, side in zip(given, self.shape, strict=True)]
            if all(span and span.step == 1 for span in spans):
                return tuple(slice(span.start, span.stop) for span in spans)
        raise ValueError(
            f"region must be slices with no step that select pixels of shape {self.shape}, such as "
            f"np.s_[3:4, :100], and leave colours whole, not {region!r}."
        )

    def planes(self, region: Window) -> Iterator[Window]:
        """Yield the part of `region` in each of its planes."""
        for place in np.ndindex(*(region[a].stop - region[a].start for a in self.stack_axes)):
            yield self.plane_at(region, place)

    def plane_at(self, region: Window, place: Sequence[SupportsInt]) -> Window:
        """Return the part of `region` in the plane at this `place` in it."""
        window = list(region)
        for axis, step in zip(self.stack_axes, place, strict=True):
            window[axis] = slice(first := region[axis].start + int(step), first + 1)
        return tuple(window)

    def within(self, window: Window, rows: slice, columns: slice) -> Window:
        """Return these `rows` and `columns` of the plane of `window`."""
        spans = {self.axes[0]: rows, self.axes[1]: columns}
        return tuple(spans.get(axis, span) for axis, span in enumerate(window))

    def read(self, window: Window) -> NDArray[np.float64]:
        """Return a float64 copy of `window`, as (rows, columns, colours), NaN where missing."""
        with np.errstate(over="ignore", invalid="ignore"):
            pixels = self._fetch(window).astype(np.float64)
        pixels = pixels.reshape(*(pixels.shape[axis] for axis in self.axes), -1)
        values = pixels[..., :3]  # never the alpha channel
        values[np.isinf(values)] = np.nan
        if self.mask is not None:
            values[np.asarray(self.mask[window]).reshape(pixels.shape)[..., :3] == 0] = np.nan
        return pixels

    def _fetch(self, window: Window) -> NDArray[Any]:
        """Keep a lazy image's last plane, or each of its tiles would read its chunks again."""
        height, width = (self.shape[axis] for axis in self.axes)
        if isinstance(self.data, np.ndarray) or height * width > WHOLE_PLANE:
            return np.asarray(self.data[window])
        plane, last = self.within(window, slice(0, height), slice(0, width)), self._last
        if last is None or last[0] != plane:
            self._last = last = plane, np.asarray(self.data[plane])
        return last[1][self.within((slice(None),) * len(window), *(window[a] for a in self.axes))]
