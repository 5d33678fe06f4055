"""The description of an image, whether it comes from an array, xarray, a layer or a file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, SupportsInt

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_foe.image.arrays import Array, Placed, as_array, is_dask, split_masked
from napari_foe.image.axes import UNRELATED, axis_index, infer_axes, roles_of
from napari_foe.image.reading import Reader
from napari_foe.image.windows import Window, with_span

#: The largest magnitude of a pixel. Sums of its square still fit in a float64.
LARGEST_VALUE = 1e150


@dataclass(frozen=True, eq=False)
class Image:
    """Pixels, which may be lazy, and their meaning. Making one reads no pixel.

    `Image.of` checks what a user passes, and infers the axes.
    """

    data: Array
    #: The role of each axis, as a letter: see `image.axes`.
    axes: str
    #: Of the data's shape, and 0 at the pixels to fill in. None if there are none.
    mask: Array | None = None
    #: For each axis: its step (1 if unknown), the step's unit as OME-Zarr names it (None if
    #: unknown), and the position of the first pixel, in that unit.
    spacing: tuple[float, ...] = ()
    units: tuple[str | None, ...] = ()
    origin: tuple[float, ...] = ()
    channel_names: tuple[str, ...] = ()
    #: Whether the axis S is red, green, blue and perhaps alpha.
    rgb: bool = False
    #: A file's own metadata, by format, which an output of the same format inherits.
    native: dict[str, Any] = field(default_factory=dict)
    #: Whether a user has given the spacing, which then overrides that in `native`.
    recalibrated: bool = False

    def __post_init__(self) -> None:
        if len(self.axes) != len(self.shape):
            raise ValueError(f"The axes {self.axes} do not fit an image of shape {self.shape}.")
        for name, unknown in (("spacing", 1.0), ("units", None), ("origin", 0.0)):
            given = tuple(getattr(self, name))
            vars(self)[name] = given + (unknown,) * (len(self.axes) - len(given))

    @classmethod
    def of(
        cls,
        array: Array | ArrayLike,
        mask: Array | ArrayLike | None = None,
        channel_axis: int | None = None,
        rgb: bool = False,
        plane: Sequence[int] | None = None,
        names: Sequence[object] = (),
    ) -> "Image":
        """Return the image in any `array`, with the arguments of `denoise`.

        `names` are a layer's axis labels. An xarray's own dimensions override them.
        """
        if isinstance(array, Image):
            return array.with_axes(channel_axis, plane).with_mask(mask)
        values, known = split_masked(array)
        data = as_array("image", values)
        named = roles_of(getattr(array, "dims", names))
        axes = infer_axes(tuple(data.shape), named, channel_axis, bool(rgb), plane)
        return cls(data, axes, known, rgb=bool(rgb)).with_mask(mask)

    def with_axes(
        self, channel_axis: int | None = None, plane: Sequence[int] | None = None
    ) -> "Image":
        """Return the image with these roles, and those of its own that agree with them.

        Colours that are called channels become plain channels.
        """
        if channel_axis is not None:
            channel_axis = axis_index("channel_axis", channel_axis, len(self.shape))
        rgb = self.rgb and channel_axis != self.channel_axis
        axes = infer_axes(self.shape, self.axes, channel_axis, rgb, plane)
        names = self.channel_names if channel_axis in (None, self.channel_axis) else ()
        image = replace(self, axes=axes, rgb=rgb, channel_names=names)
        if {"Y", "X"} <= set(self.axes) and image.plane == self.plane:
            vars(image)["reader"] = self.reader
        return image

    def with_spacing(self, steps: Mapping[int, float], unit: str) -> "Image":
        """Return the image with these `steps` along some axes, in place of what its file says."""
        axes = range(len(self.axes))
        spacing = tuple(steps.get(axis, self.spacing[axis]) for axis in axes)
        return replace(
            self,
            spacing=spacing,
            units=tuple(unit if axis in steps else self.units[axis] for axis in axes),
            origin=tuple(self.origin[a] * spacing[a] / self.spacing[a] for a in axes),
            recalibrated=True,
        )

    def with_mask(self, mask: Array | ArrayLike | None, name: str = "mask") -> "Image":
        """Return the image with only those pixels known that are true in `mask` as well."""
        if mask is None:
            return self
        flags, everything = as_array(name, mask), range(len(self.shape))
        spatial = [axis for axis in everything if axis != self.channel_axis]
        for axes in (everything, spatial, self.plane):
            if tuple(flags.shape) == tuple(self.shape[axis] for axis in axes):
                flags = flags if is_dask(flags) else np.asarray(flags)
                flags = flags[tuple(slice(None) if axis in axes else None for axis in everything)]
                both = flags if self.mask is None else (self.mask[...] != 0) & (flags != 0)
                return replace(self, mask=np.broadcast_to(both, self.shape))
        raise ValueError(
            f"{name} must have the image's shape {self.shape} or that of a plane, "
            f"not {flags.shape}."
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return tuple(self.data.shape)

    @property
    def plane(self) -> tuple[int, int]:
        """The axes of the rows and the columns: Y and X, in the order in which they are stored."""
        first, second = sorted(self.axes.index(role) for role in "YX")
        return first, second

    @property
    def plane_shape(self) -> tuple[int, int]:
        """The number of rows and of columns."""
        return self.shape[self.plane[0]], self.shape[self.plane[1]]

    @property
    def channel_axis(self) -> int | None:
        """The axis of the colours, or else of the channels."""
        roles = "S" if self.rgb else "CS"
        return next((self.axes.index(role) for role in roles if role in self.axes), None)

    @property
    def channels(self) -> int:
        """The number of channels or colours that have a noise of their own."""
        return 3 if self.rgb else 1 if self.channel_axis is None else self.shape[self.channel_axis]

    @property
    def stack_axes(self) -> list[int]:
        """The axes along which planes follow one another: all but the plane's and the colours'."""
        inside = "YXS" if self.rgb else "YX"
        return [axis for axis, role in enumerate(self.axes) if role not in inside]

    @property
    def series_axes(self) -> list[int]:
        """The `stack_axes` within one channel."""
        return [axis for axis in self.stack_axes if axis != self.channel_axis]

    @property
    def linkable_axes(self) -> list[int]:
        """The axes of several planes that may be correlated, and so can be denoised jointly."""
        return [a for a in self.stack_axes if self.axes[a] not in UNRELATED and self.shape[a] > 1]

    @cached_property
    def reader(self) -> Reader:
        """The source of the raw values of a window."""
        return Reader(self.data, self.plane)

    def region(self, region: Window | slice | None = None) -> Window:
        """Return `region` with a start and a stop on every axis. The default is everything."""
        given = () if region is None else region if isinstance(region, tuple) else (region,)
        if len(given) <= len(self.shape) and all(isinstance(span, slice) for span in given):
            given += (slice(None),) * (len(self.shape) - len(given))
            spans = [range(*s.indices(side)) for s, side in zip(given, self.shape, strict=True)]
            colours = self.axes.index("S") if self.rgb else None
            whole = colours is None or len(spans[colours]) == self.shape[colours]
            if whole and all(span and span.step == 1 for span in spans):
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
        """Return these `rows` and `columns` of the planes of `window`."""
        spans = dict(zip(self.plane, (rows, columns), strict=True))
        return tuple(spans.get(axis, span) for axis, span in enumerate(window))

    def cut(self, window: Window) -> "Image":
        """Return the pixels and the mask in `window`, in memory and without metadata."""
        mask = None if self.mask is None else np.asarray(self.mask[window])
        return Image(self.reader.read(window), self.axes, mask, rgb=self.rgb)

    def with_data(self, data: Array, region: Window) -> "Image":
        """Return an image of other `data`, with the metadata of a `region` of this one."""
        if tuple(data.shape) == self.shape:
            return replace(self, data=data, mask=None)
        starts = [span.start for span in region]
        channels = region[self.axes.index("C")] if "C" in self.axes else slice(None)
        return replace(
            self,
            data=data,
            mask=None,
            origin=tuple(np.add(self.origin, np.multiply(starts, self.spacing)).tolist()),
            channel_names=self.channel_names[channels],
            native={k: v[channels] for k, v in self.native.items() if k in ("colours", "optics")},
        )

    def placed(self, window: Window, shape: tuple[int, ...]) -> "Image":
        """Undo `cut`: return an image of the full `shape`, of which only `window` can be read."""
        mask = None if self.mask is None else Placed(np.asarray(self.mask), window, shape)
        return Image(Placed(np.asarray(self.data), window, shape), self.axes, mask, rgb=self.rgb)

    def channels_in(self, window: Window) -> slice:
        """Return which of the `channels` or colours a `window` holds."""
        axis = None if self.rgb else self.channel_axis
        return slice(0, self.channels) if axis is None else window[axis]

    def by_channel(self, region: Window) -> dict[int, Window]:
        """Return the part of `region` in each of its channels. Colours are all channel 0."""
        if self.rgb or (axis := self.channel_axis) is None:
            return {0: region}
        numbers = range(region[axis].start, region[axis].stop)
        return {number: with_span(region, axis, number, number + 1) for number in numbers}

    def arranged(self, values: np.ndarray, linked: Sequence[int] = ()) -> np.ndarray:
        """Return a view of a window's `values` as (*linked, rows, columns, colours), less alpha.

        The window is one plane thick along all other axes.
        """
        kept = [*linked, *self.plane, *([self.axes.index("S")] if self.rgb else [])]
        others = [axis for axis in range(values.ndim) if axis not in kept]
        view = values.transpose(*others, *kept).squeeze(tuple(range(len(others))))
        return view[..., :3] if self.rgb else view[..., None]

    def read(self, window: Window, linked: Sequence[int] = ()) -> NDArray[np.float64]:
        """Return an `arranged` float64 copy of `window`, with NaN where a pixel is not known."""
        with np.errstate(over="ignore", invalid="ignore"):
            pixels = self.arranged(self.reader.read(window), linked).astype(np.float64, order="C")
        pixels[np.isinf(pixels)] = np.nan
        if self.mask is not None:
            pixels[self.arranged(np.asarray(self.mask[window]), linked) == 0] = np.nan
        if self.data.dtype.itemsize >= 8 and (np.abs(pixels) > LARGEST_VALUE).any():
            raise ValueError(
                f"The image has values up to {np.nanmax(np.abs(pixels)):.0e}, and beyond "
                f"±{LARGEST_VALUE:.0e} their variance overflows. Scale the image or, if they mark "
                "missing pixels, replace them with NaN."
            )
        return pixels
