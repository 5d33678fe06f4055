"""Rectangular parts of an array."""

from collections.abc import Sequence

#: A slice of every axis, each with a start and a stop and no step.
Window = tuple[slice, ...]


def shape_of(window: Window) -> tuple[int, ...]:
    """Return the shape of what `window` selects."""
    return tuple(span.stop - span.start for span in window)


def relative(window: Window, origin: Window) -> Window:
    """Return where `window` lies in the array that `origin` selects."""
    pairs = zip(window, origin, strict=True)
    return tuple(slice(span.start - of.start, span.stop - of.start) for span, of in pairs)


def contains(outer: Window, inner: Window) -> bool:
    """Return whether all of `inner` lies in `outer`."""
    return all(a.start <= b.start and b.stop <= a.stop for a, b in zip(outer, inner, strict=True))


def with_span(window: Window, axis: int, start: int, stop: int) -> Window:
    """Return `window` with another span along one `axis`."""
    return (*window[:axis], slice(start, stop), *window[axis + 1 :])


def middle(window: Window, axes: Sequence[int], side: int) -> Window:
    """Return `window` with at most this `side` along each of the `axes`, about its centre."""
    for axis in axes:
        start = window[axis].start + max(shape_of(window)[axis] - side, 0) // 2
        window = with_span(window, axis, start, min(start + side, window[axis].stop))
    return window


def around(window: Window, axis: int, centre: int, side: int, limits: Window) -> Window:
    """Return `window` with up to this `side` about `centre` on `axis`, shifted into `limits`."""
    start = max(min(centre - side // 2, limits[axis].stop - side), limits[axis].start)
    return with_span(window, axis, start, min(start + side, limits[axis].stop))
