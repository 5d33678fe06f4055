"""Kinds of input that go wrong in denoisers, for both methods."""

import dask.array as da
import numpy as np
import pytest
import xarray
import zarr

import napari_foe as foe

from common import Counted, both_methods, noisy, photograph, psnr, rms, step

pytestmark = [both_methods, pytest.mark.filterwarnings("ignore:No noise was found")]
CLEAN, NOISY = step()


@pytest.mark.parametrize(
    ("scale", "offset"), [(1 / 255, 0), (1, -500), (1e-30, 0), (1e100, 0), (1, 1e9), (16, 1000)]
)
def test_the_result_follows_scale_and_offset(method, scale, offset):
    moved = foe.denoise(NOISY * scale + offset, method=method)
    assert rms((moved - offset) / scale, foe.denoise(NOISY, method=method)) < 0.1


def test_sixteen_bit_input_keeps_its_units(method):
    result = foe.denoise((NOISY * 16 + 1000).astype("u2"), method=method)
    assert result.dtype == np.float32
    assert rms((result - 1000) / 16, CLEAN) < 2.5


@pytest.mark.filterwarnings("ignore:.*were clipped")
@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint64"])
def test_integer_output_is_rounded_and_clipped(method, dtype):
    image = np.clip(noisy((CLEAN > 100) * 255, 30), 0, 255).astype("u1")
    exact = foe.denoise(image.astype(float), 30, method=method)
    result = foe.denoise(image, 30, method=method, dtype=dtype)
    assert result.dtype == dtype
    assert (
        result == np.rint(exact).clip(0 if dtype[0] == "u" else -128, float(np.iinfo(dtype).max))
    ).all()


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f4", ">f8", ">u2", "i1", "i8", "?", np.longdouble])
def test_any_dtype_is_as_its_values_in_float64(method, dtype):
    image = (NOISY.astype(int) if dtype == "i1" else NOISY).astype(dtype)
    expected = foe.denoise(image.astype(float), method=method)
    np.testing.assert_allclose(foe.denoise(image, method=method), expected, rtol=1e-6, atol=1e-4)


@pytest.mark.parametrize("how", ["mask", "masked array"])
def test_missing_pixels_are_filled_in(method, how):
    holes = np.zeros((64, 64), bool)
    holes[5, 5] = holes[9, 9] = holes[30:36, 45:52] = holes[50] = True
    image, options = np.where(holes, 9999, NOISY), {}
    image[5, 5], image[9, 9] = np.nan, np.inf
    if how == "mask":
        options["mask"] = ~holes
    else:
        image = np.ma.array(image, mask=holes)
    error = np.abs(foe.denoise(image, method=method, **options) - CLEAN)
    assert np.percentile(error[holes], 95) < 8
    assert rms(error[~holes]) < 2.5


@pytest.mark.parametrize("image", [CLEAN * 0, CLEAN * 0 + 7, CLEAN, np.indices((64, 64)).sum(0)])
def test_an_image_without_noise_is_left_alone(method, image):
    np.testing.assert_allclose(foe.denoise(image, method=method), image, atol=1e-3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 64), (64, 1), (2, 2), (9, 5), (131, 97)])
def test_tiny_and_odd_sizes(method, shape):
    image = noisy(np.full(shape, 50.0), 10)
    for sigma in (None, 10):
        result = foe.denoise(image, sigma, method=method)
        assert result.shape == shape
        assert rms(result, 50) <= rms(image, 50) * (0.7 if image.size > 4 else 1.001)


def test_one_extreme_pixel_does_not_spoil_the_rest(method):
    image = NOISY.copy()
    image[20, 10] = 1e12
    assert rms(foe.denoise(image, method=method), CLEAN) < 3
    error = foe.denoise(image, method=method, hot_pixels="keep") - CLEAN
    assert error[20, 10] == pytest.approx(1e12, rel=1e-3)
    error[20, 10] = 0
    assert rms(error) < 3


@pytest.mark.parametrize("sigma", [1, 20])
@pytest.mark.parametrize("clean", [np.linspace(0, 255, 160) + np.zeros((130, 1)), photograph(150)])
def test_tiles_leave_no_seam(method, clean, sigma):
    def both(**options):
        return (foe.denoise(image, method=method, tile=tile, **options) for tile in (None, 48))

    image = noisy(clean, sigma)
    whole, tiled = both()
    assert abs(psnr(whole, clean) - psnr(tiled, clean)) < 0.05
    assert rms(whole, tiled) < 0.05 * sigma
    if method == "split-moves":
        # A truncated prior has many local minima, so a few pixels differ, anywhere in a tile.
        # A convex one has none, and leaves only the seams to differ.
        assert np.mean(np.abs(whole - tiled) > 0.1 * sigma) < 0.005
        whole, tiled = both(prior=foe.TruncatedLinear(np.inf))
    assert np.abs(whole - tiled).max() < 0.1 * sigma


@pytest.mark.parametrize("wrap", [da.from_array, zarr.array, xarray.DataArray])
def test_lazy_input_equals_numpy(method, wrap):
    stack = step((3, 40, 50))[1]
    result = foe.denoise(wrap(stack), method=method)
    assert isinstance(result, da.Array) == (wrap is da.from_array)
    assert (np.asarray(result) == foe.denoise(stack, method=method)).all()


def test_a_lazy_stack_is_not_read_whole(method):
    planes = Counted(step((50, 64, 64))[1])
    result = foe.denoise(da.from_array(planes, (1, -1, -1)), method=method, linked_axes=())
    assert 0 < (sampled := len(planes.reads)) <= 7
    result[7].compute()
    assert len(planes.reads) == sampled + 1


def test_a_result_too_large_for_memory_is_refused_at_once(method):
    with pytest.raises(ValueError, match=r"needs \d+.\d GB"):
        foe.denoise(np.broadcast_to(NOISY, (10**9, 64, 64)), 10, method=method)
