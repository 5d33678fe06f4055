"""The one inference of axes, and that every way of naming them reaches it."""

import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st

import napari_foe as foe
from napari_foe.image import Image
from napari_foe.image.axes import infer_axes, roles_of

from common import step


@pytest.mark.parametrize(
    ("shape", "named", "options", "expected"),
    [
        ((9, 40, 50), "", {}, "QYX"),
        ((2, 40, 50), "IYX", {}, "QYX"),
        ((2, 40, 50), "IYX", {"channel_axis": 0}, "CYX"),
        ((5, 40, 50), "ZYX", {"channel_axis": 0}, "CYX"),
        ((5, 2, 40, 50), "ZCYX", {"channel_axis": 0}, "CQYX"),
        ((40, 50, 5), "QYX", {"channel_axis": -1}, "YXC"),
        ((4, 40, 50), "SYX", {"rgb": True}, "SYX"),
        ((3, 40, 50), "CYX", {"rgb": True}, "SYX"),
        ((7, 40, 50, 3), "T", {"rgb": True}, "TYXS"),
        ((6, 8, 40, 50), "PHYX", {}, "PHYX"),
        ((40, 50, 3), "QQT", {}, "YXT"),
        ((40, 50, 3), "YXQ", {}, "YXQ"),
        ((2, 40, 50), "CTX", {}, "CYX"),
        ((9, 40, 50), "ZYX", {"plane": (0, -1)}, "YQX"),
        ((9, 40, 50), "ZXY", {"plane": (1, 2)}, "ZXY"),
        ((9, 9, 40, 50), "ZZ", {}, "ZQYX"),
    ],
)
def test_a_flag_goes_before_names_and_names_before_places(shape, named, options, expected):
    assert infer_axes(shape, named, **options) == expected


@given(st.text("TZCPQIHYX", min_size=3, max_size=5), st.integers(-3, 2))
def test_a_channel_axis_always_counts_and_leaves_a_plane(named, axis):
    axes = infer_axes((6,) * len(named), named, axis)
    assert axes[axis] == "C"
    assert [axes.count(role) for role in "CYX"] == [1, 1, 1]


def test_names_are_read_as_people_write_them():
    assert roles_of(["Time", " z", "Channel", "row", "col", "-1", "axis 0", 3]) == "TZCYXQQQ"


def test_colours_that_a_flag_calls_channels_have_no_alpha():
    image = Image(np.zeros((4, 40, 50)), "SYX", rgb=True)
    assert (image.with_axes().channels, image.with_axes(0).channels) == (3, 4)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "dims", [("y", "x", "channel"), ("channel", "y", "x"), ("y", "time", "x"), ("y", "x", "time")]
)
def test_an_xarrays_names_decide(dims, lazy):
    [other] = set(dims) - {"y", "x"}
    sigmas = (2, 40, 10) if other == "channel" else (10, 10, 10)
    stack = np.stack([step((40, 48), sigma, seed)[1] for seed, sigma in enumerate(sigmas)])
    options = {"model": "fast", "linked_axes": ()}
    expected = foe.denoise(stack, channel_axis=0 if other == "channel" else None, **options)
    named = xarray.DataArray(stack, dims=(other, "y", "x")).transpose(*dims)
    result = np.asarray(foe.denoise(named.chunk() if lazy else named, **options))
    np.testing.assert_allclose(np.moveaxis(result, dims.index(other), 0), expected, atol=1e-3)


@pytest.mark.parametrize("axes", ["SYX", "YSX", "YXS"])
def test_colours_are_read_last_wherever_they_are_stored(axes):
    pixels = np.random.default_rng(0).random((5, 6, 4))
    image = Image(np.moveaxis(pixels, 2, axes.index("S")), axes, rgb=True)
    assert (image.read(image.region()) == pixels[..., :3]).all()


@pytest.mark.parametrize("known", [2, 0.5])
def test_a_second_mask_keeps_all_that_both_know(known):
    first, second = np.full((2, 4, 4), known)
    first[0], second[:, 0] = 0, 0
    both = Image.of(np.ones((4, 4)), first).with_mask(second).mask
    np.testing.assert_array_equal(both, first * second != 0)
