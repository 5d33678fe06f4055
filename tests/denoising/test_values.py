"""Values that are not measurements, masks, and types that are easily spoilt."""

import warnings

import dask.array as da
import numpy as np
import pytest
from skimage import data as pictures

import napari_foe as foe
from napari_foe.pipeline import plan

from common import both_methods, noisy, psnr, rms, step

CLEAN, NOISY = step()


@both_methods
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_what_is_not_a_number_stays_and_does_not_spread(method, value):
    clean, stack = step((3, 64, 64))
    missing = np.zeros(stack.shape, bool)
    missing[:, :32] = missing[1] = missing[0, 50, 9] = True
    result = foe.denoise(np.where(missing, value, stack), method=method)
    np.testing.assert_array_equal(result[missing], value)
    assert rms(result[~missing], clean[~missing]) < 3
    assert rms(result[::2, 32], clean[0, 32]) < 4.5


def test_nan_is_zero_in_an_integer_result():
    result = foe.denoise(np.where(np.eye(64), np.nan, NOISY), model="fast", dtype="i2")
    assert ((result == 0) == np.eye(64)).all()


@both_methods
@pytest.mark.parametrize("tile", [None, 40])
def test_zero_padding_stays_and_does_not_darken_the_field(method, tile):
    canvas = np.pad((NOISY + 40).astype("u2"), ((50, 2), (9, 20)))
    result = foe.denoise(canvas, method=method, tile=tile)
    assert not result[canvas == 0].any()
    error = result[50:-2, 9:-20] - 40 - CLEAN
    assert rms(error) < 2.5
    assert abs(np.r_[error[0], error[-1], error[:, 0], error[:, -1]].mean()) < 1.5


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_a_hole_larger_than_a_tile_is_filled_as_without_tiles(wrap):
    image = noisy(np.linspace(1000, 1100, 240) + np.zeros((240, 1)), 10)
    known = np.pad(np.zeros((200, 200), bool), 20, constant_values=True)
    options = {"sigma": 10, "model": "small-2x2", "mask": wrap(known)}
    tiled = np.asarray(foe.denoise(wrap(image), tile=64, **options))
    np.testing.assert_allclose(tiled, foe.denoise(image, **options), atol=1)
    assert 980 < tiled.min() < tiled.max() < 1120


def test_a_hole_deeper_than_any_halo_gets_the_images_level(monkeypatch):
    monkeypatch.setattr(plan, "_DEEPEST_HOLE", 8)
    known = np.pad(np.zeros((260, 260), bool), 20, constant_values=True)
    image, middle = noisy(np.full(known.shape, 1000.0), 10), np.s_[140:160, 140:160]
    result = foe.denoise(image, 10, model="small-2x2", mask=known, region=middle)
    np.testing.assert_allclose(result, 1000, atol=5)


@both_methods
def test_under_a_bayer_mask_each_colour_keeps_its_own_pixels(method):
    clean = pictures.astronaut()[60:156, 180:276].astype(float)
    known = np.zeros(clean.shape, bool)
    known[::2, ::2, 0] = known[::2, 1::2, 1] = known[1::2, ::2, 1] = known[1::2, 1::2, 2] = True
    result = foe.denoise(noisy(clean, 3) * known, 3, rgb=True, mask=known, method=method)
    assert rms(result[known], clean[known]) < 4.5
    assert psnr(result, clean) > 24


def test_a_masked_dask_array_is_as_the_masked_numpy_array():
    holes = np.random.default_rng(0).random((2, 64, 64)) < 0.02
    masked = np.ma.array(np.where(holes, 65535, step(holes.shape)[1]).astype("u2"), mask=holes)
    expected = foe.denoise(masked, model="fast")
    assert rms(expected, CLEAN) < 4
    for lazy in (da.from_array(masked, 40), da.ma.masked_equal(da.from_array(masked.data), 65535)):
        assert foe.estimate_noise(lazy).sigma == pytest.approx(10, rel=0.1)
        assert (foe.denoise(lazy, model="fast").compute() == expected).all()


def test_a_mask_and_a_masked_array_both_count():
    image, known = NOISY.copy(), np.ones((64, 64), int)
    image[5:8, 5:8], image[20:23, 5:8], known[20:23, 5:8] = 999, 500, 0
    result = foe.denoise(np.ma.masked_equal(image, 999), model="fast", mask=known)
    assert np.abs(result - CLEAN)[:, :20].max() < 15


@both_methods
@pytest.mark.parametrize("dtype", ["i4", "u4", "i8"])
def test_large_integers_keep_their_last_digits(method, dtype):
    result = foe.denoise(np.rint(NOISY + 2**30).astype(dtype), method=method)
    assert result.dtype == np.float64
    assert rms(result - 2**30, CLEAN) < 2.5


def test_an_image_that_comes_back_unchanged_gives_a_warning():
    with pytest.warns(UserWarning, match="No noise was found, so the image") as caught:
        assert (foe.denoise(CLEAN) == CLEAN).all()
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="in channel 1,"):
        foe.denoise(np.stack([NOISY, CLEAN]), channel_axis=0, model="fast")
    with warnings.catch_warnings(action="error", category=UserWarning):
        foe.denoise(NOISY, model="fast")
