"""The role of each axis. Arrays, xarray, layers and files all get theirs here.

A role is a letter, as in tifffile: T time, Z depth, Y and X the plane, C channels, S the samples of
a colour, P positions, E a spectrum, H lifetimes, A angles or detectors, and Q an unnamed axis.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from napari_foe._utils.checks import whole_number

_NAMES = {
    "T": ("t", "time", "times", "timepoint", "frame", "frames"),
    "Z": ("z", "depth", "slice", "slices", "plane", "planes", "pln"),
    "Y": ("y", "row", "rows", "height"),
    "X": ("x", "col", "cols", "column", "columns", "width"),
    "C": ("c", "ch", "chan", "channel", "channels", "band", "bands", "wavelength"),
    "S": ("s", "rgb", "rgba", "color", "colour", "sample", "samples"),
    "P": ("p", "pos", "position", "positions", "fov", "well", "site", "scene", "tile"),
    "E": ("spectrum", "lambda"),
    "H": ("lifetime",),
    "A": ("detector", "angle"),
}
_ROLES = {name: letter for letter, names in _NAMES.items() for name in names}
#: Planes along these never show the same thing: channels, colours, positions, tiles and regions.
UNRELATED = "CSPMR"


def roles_of(names: Iterable[object]) -> str:
    """Return the roles that xarray's dimensions, or a layer's axis labels, stand for."""
    return "".join(_ROLES.get(str(name).strip().lower(), "Q") for name in names)


def label_of(role: str) -> str:
    """Return the axis label that stands for a `role`."""
    return _NAMES.get(role, (role.lower(),))[0]


def axis_index(name: str, axis: object, count: int) -> int:
    """Return an `axis` of an array that has `count` of them, counted from the front."""
    return whole_number(name, axis, least=-count, most=count - 1) % count


def infer_axes(
    shape: tuple[int, ...],
    named: str = "",
    channel_axis: int | None = None,
    rgb: bool = False,
    plane: Sequence[int] | None = None,
) -> str:
    """Return the role of every axis, with one Y and one X among them.

    The user's `channel_axis`, `rgb` and `plane` take precedence. Next come the roles that the data
    has `named`, which may leave out trailing axes. Failing those, the plane is the last two axes.

    Examples
    --------
    >>> infer_axes((5, 2, 64, 64), channel_axis=1)
    'QCYX'
    >>> infer_axes((64, 64, 9), roles_of(["y", "x", "time"]))
    'YXT'
    """
    named = named.replace("I", "Q").ljust(len(shape), "Q")  # I is tifffile's sequence of pages
    roles = ["Q" if role in named[:axis] else role for axis, role in enumerate(named)]
    if channel_axis is not None:
        channel_axis = axis_index("channel_axis", channel_axis, len(shape))
    if rgb:
        _assign(roles, _colour_axis(shape, named, channel_axis), "S")
    elif channel_axis is not None:
        _assign(roles, channel_axis, "C")
    if len(shape) - (rgb or channel_axis is not None) < 2:
        raise ValueError(
            f"image needs two axes beside any channels, but has shape {shape}. "
            "For a single row, pass image[None]."
        )
    reserved = roles.index("S") if rgb else channel_axis
    if plane is not None:
        chosen = sorted({axis_index("axes", axis, len(shape)) for axis in np.ravel(plane)})
        if len(chosen) != 2 or reserved in chosen:
            raise ValueError(f"axes must be two different axes, not channels, but is {plane}.")
        if {roles[axis] for axis in chosen} != {"Y", "X"}:
            roles = ["Q" if role in "YX" else role for role in roles]
            roles[chosen[0]], roles[chosen[1]] = "YX"
        return "".join(roles)
    if set(roles) == {"Q"} and len(shape) > 2 and shape[-1] in (3, 4) and min(shape[-3:-1]) >= 32:
        raise ValueError(
            f"image has shape {shape}, which looks like colour. Pass rgb=True or "
            "channel_axis=-1, or axes=(-2, -1) if its planes really are that narrow."
        )
    missing = [role for role in "YX" if role not in roles]
    free = [axis for axis, role in enumerate(roles) if role not in "YX" and axis != reserved]
    free.sort(key=lambda axis: (roles[axis] == "Q", roles[axis] not in UNRELATED, axis))
    for axis, role in zip(sorted(free[len(free) - len(missing) :]), missing, strict=True):
        roles[axis] = role
    return "".join(roles)


def _colour_axis(shape: tuple[int, ...], named: str, channel_axis: int | None) -> int:
    last = len(shape) - 1
    fitting = (named.index(r) for r in "SC" if r in named and shape[named.index(r)] in (3, 4))
    axis = next(fitting, last)
    if len(shape) < 3 or shape[axis] not in (3, 4):
        raise ValueError(
            f"rgb=True needs a last axis of 3 or 4, but image has shape {shape}. "
            "For other channels, use channel_axis."
        )
    if channel_axis not in (None, axis):
        raise ValueError(
            f"The channels of an RGB image are its colours, along axis {axis}: leave out "
            f"channel_axis={channel_axis}."
        )
    return axis


def _assign(roles: list[str], axis: int, role: str) -> None:
    """Give `role` to one `axis` alone. If that was in the plane, the plane is no longer known."""
    cleared = role + ("YX" if roles[axis] in "YX" else "")
    roles[:] = ["Q" if each in cleared else each for each in roles]
    roles[axis] = role
