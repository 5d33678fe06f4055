"""`deconvolve` on scenes that SciPy has blurred."""

import pickle

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from scipy import ndimage, signal
from skimage import restoration

import napari_foe as foe
from napari_foe.image import Image
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.provenance import as_python, provenance

from common import noisy, photograph, psnr, rms


def bell(*widths):
    grid = np.ogrid[*(slice(-round(3 * width), round(3 * width) + 1) for width in widths)]
    values = np.exp(
        -sum((along / width) ** 2 for along, width in zip(grid, widths, strict=True)) / 2
    )
    return values / values.sum()


def through(scene, psf):
    """Return the part of `scene` that a camera sees, and how it sees it."""
    seen = tuple(
        slice(side // 2, n - side // 2) for side, n in zip(psf.shape, scene.shape, strict=True)
    )
    return scene[seen], np.maximum(signal.fftconvolve(scene, psf, "valid"), 0)


def spots(shape, count, photons, seed=0):
    random, scene = np.random.default_rng(seed), np.zeros(shape)
    scene[*random.integers(4, np.subtract(shape, 4), (count, len(shape))).T] = photons
    return ndimage.gaussian_filter(scene, 0.8)


def counted(light, seed=0):
    return np.random.default_rng(seed).poisson(light).astype(np.uint16)


HOOK = np.zeros((9, 9))
HOOK[4, 1:8] = HOOK[2:4, 7] = HOOK[5, 1] = 0.1
TRUTH, SHAKEN = through(photograph(88), HOOK)
SHAKEN = noisy(SHAKEN, 3)
VOLUME, STACK = through(5 + spots((18, 40, 44), 25, 4000), bell(1.3, 1, 1.3))
STACK = counted(STACK)


def test_it_beats_richardson_lucy_at_any_stop_even_away_from_the_borders():
    result, inner = foe.deconvolve(SHAKEN, HOOK), np.s_[16:-16, 16:-16]
    peers = (restoration.richardson_lucy(SHAKEN, HOOK, n, clip=False) for n in (3, 6, 12, 25, 50))
    assert (result.shape, result.dtype) == (SHAKEN.shape, np.float64)
    assert psnr(result[inner], TRUTH[inner]) > 1 + max(psnr(p[inner], TRUTH[inner]) for p in peers)


def test_a_stack_gets_sharper_along_every_axis_and_keeps_its_light():
    result = foe.deconvolve(STACK, bell(1.3, 1, 1.3))
    assert result.dtype == np.float32 and rms(result, VOLUME) < 0.5 * rms(STACK, VOLUME)
    assert result.sum() == pytest.approx(VOLUME.sum(), rel=0.02)  # the raw stack lacks 6%
    for axis in range(3):
        steps = [np.diff(each * 1.0, axis=axis) for each in (result, STACK, VOLUME)]
        assert rms(steps[0], steps[2]) < 0.6 * rms(steps[1], steps[2])


def test_borders_neither_wrap_nor_ring():
    scene = np.add.outer(np.linspace(10, 120, 76), np.linspace(10, 120, 76))
    truth, blurred = through(scene, bell(2, 2))
    assert np.abs(foe.deconvolve(noisy(blurred, 2), bell(2, 2)) - truth).max() < 4


@pytest.mark.parametrize("photons", [150, 20_000])
def test_spots_keep_their_light_and_do_not_dig_below_the_offset(photons):
    truth, light = through(spots((110, 110), 14, photons), bell(1.7, 1.7))
    frame = noisy(100 + 2.0 * counted(light), 1.5).round()
    result = foe.deconvolve(frame, bell(1.7, 1.7))
    assert result.min() > 99.8
    assert (result - 100).sum() == pytest.approx(2 * truth.sum(), rel=0.02, abs=0.1 * frame.size)
    assert result.max() - 100 > 1.3 * 2 * light.max()


def test_an_even_background_is_no_floor_for_a_dark_particle():
    scene = 500 + spots((120, 120), 12, 20_000)
    scene[60:63, 60:63] = 100
    truth, blurred = through(scene, bell(1.3, 1.3))
    result = foe.deconvolve(noisy(blurred, 3), bell(1.3, 1.3))
    assert result[truth == 100].mean() < blurred[truth == 100].mean() - 30


def test_signed_data_has_no_floor_and_units_do_not_matter():
    plain = foe.deconvolve(SHAKEN - 1000, HOOK, 3) + 1000
    assert psnr(plain, TRUTH) > psnr(SHAKEN, TRUTH) + 3
    assert rms(foe.deconvolve((SHAKEN - 1000) * 1e-9, HOOK * 1e30, 3e-9) * 1e9 + 1000, plain) < 0.1


def test_an_image_without_noise_is_sharpened_and_a_blank_one_is_kept():
    truth, blurred = through(photograph(72), bell(1.3, 1.3))
    assert psnr(foe.deconvolve(blurred, bell(1.3, 1.3)), truth) > psnr(blurred, truth) + 3
    with pytest.warns(UserWarning, match="comes back as it is"):
        assert (foe.deconvolve(np.full((20, 20), 7.0), HOOK) == 7).all()


def test_strength_smooths():
    results = [foe.deconvolve(SHAKEN, HOOK, 3, strength=each) for each in (0.5, 1, 2)]
    weak, usual, strong = (np.abs(np.diff(each)).mean() for each in results)
    assert weak > 1.05 * usual > 1.1 * strong


def test_an_even_size_a_background_and_a_psf_as_large_as_the_image():
    large = np.full(SHAKEN.shape, 0.02)
    large[36:45, 36:45] += HOOK
    assert rms(foe.deconvolve(SHAKEN, large, 3), foe.deconvolve(SHAKEN, HOOK, 3)) < 0.01


def test_a_psf_in_the_corner_gives_the_same_result():
    spot = np.pad(bell(1.3, 1.3), 6)
    expected = foe.deconvolve(SHAKEN[:40, :40], spot, 3)
    for psf in (np.fft.ifftshift(spot), np.roll(spot, 5, 1)):
        np.testing.assert_allclose(foe.deconvolve(SHAKEN[:40, :40], psf, 3), expected, atol=0.01)


def test_richardson_lucy_is_offered_with_its_iterations():
    psf = bell(1.3, 1, 1.3)
    few, many = (
        foe.deconvolve(STACK, psf, method="richardson-lucy", iterations=n) for n in (3, 40)
    )
    assert rms(many, VOLUME) < 0.7 * rms(few, VOLUME) < 0.7 * rms(STACK, VOLUME)
    assert many.sum() == pytest.approx(VOLUME.sum(), rel=0.03)
    with pytest.raises(ValueError, match="needs none"):
        foe.deconvolve(STACK, psf, iterations=5)
    with pytest.raises(ValueError, match="needs a PSF"):
        foe.denoise(STACK, method="richardson-lucy")


@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (3, 2), (2, 5, 4)])
def test_tiny_images(shape):
    result = foe.deconvolve(noisy(np.full(shape, 50), 2), bell(*[2] * len(shape)), 2)
    assert result.shape == shape and np.abs(result - 50).max() < 8


def test_nan_stays_a_mask_fills_in_and_a_hot_pixel_is_mended():
    image, mask = SHAKEN.copy(), np.ones(SHAKEN.shape, bool)
    image[10:20, 10:20], image[60, 20], image[40:42, 50:52], mask[40:42, 50:52] = (
        np.nan,
        5000,
        900,
        False,
    )
    result = foe.deconvolve(image, HOOK, 3, mask=mask)
    np.testing.assert_array_equal(np.isnan(result), np.isnan(image))
    assert np.sqrt(np.nanmean((result - foe.deconvolve(SHAKEN, HOOK, 3)) ** 2)) < 2


def test_each_channel_has_its_own_psf():
    other = noisy(through(photograph(88), bell(1.3, 1.3))[1], 3)
    expected = [foe.deconvolve(SHAKEN, HOOK, 3), foe.deconvolve(other, bell(1.3, 1.3), 3)]
    psfs = [HOOK, bell(1.3, 1.3)]
    np.testing.assert_allclose(foe.deconvolve(np.stack([SHAKEN, other]), psfs, 3), expected)
    last = foe.deconvolve(np.dstack([SHAKEN, other]), np.dstack(psfs), 3, channel_axis=-1)
    np.testing.assert_allclose(last, np.dstack(expected))


def test_colours_are_deconvolved_and_alpha_is_kept():
    image = np.dstack([SHAKEN, SHAKEN, np.zeros_like(SHAKEN), np.full_like(SHAKEN, 9)])[:48, :48]
    result = foe.deconvolve(image, HOOK, rgb=True)
    assert psnr(result[..., 1], TRUTH[:48, :48]) > psnr(image[..., 1], TRUTH[:48, :48]) + 2
    np.testing.assert_allclose(result[..., 2:], image[..., 2:], atol=0.01)


def test_the_frames_of_a_time_lapse_help_one_another():
    truth, blurred = through(photograph(56), HOOK)
    movie = noisy(np.stack([blurred] * 6), 10)
    alone = foe.deconvolve(movie, HOOK, 10, linked_axes=())
    assert psnr(foe.deconvolve(movie, HOOK, 10), truth) > psnr(alone, truth) + 0.5


def test_z_is_found_by_name_or_by_place_in_a_time_lapse():
    small, psf = STACK[:8, :20, :24], bell(1.3, 1, 1.3)
    expected = foe.deconvolve(small, psf, 4)
    assert rms(foe.deconvolve(np.stack([small] * 2), psf, 4)[1], expected) < 0.5
    named = xr.DataArray(small.transpose(1, 2, 0), dims=("y", "x", "z"))
    for given in (psf.transpose(1, 2, 0), xr.DataArray(psf, dims=("z", "y", "x"))):
        np.testing.assert_allclose(foe.deconvolve(named, given, 4).transpose(2, 0, 1), expected)
    both = foe.deconvolve(np.stack([small] * 2), psf, 4, linked_axes=[0])
    assert rms(both[0], VOLUME[:8, :20, :24]) < rms(small, VOLUME[:8, :20, :24])


@pytest.mark.parametrize(
    "options",
    [{"model": "small-3x3"}, {"solver": foe.LevenbergMarquardt("chebyshev", max_steps=9)}],
)
def test_other_models_and_solvers_deconvolve_stacks(options):
    assert rms(foe.deconvolve(STACK, bell(1.3, 1, 1.3), **options), VOLUME) < 0.7 * rms(
        STACK, VOLUME
    )


def test_blocks_agree_with_the_whole_and_dask_with_blocks():
    truth, blurred = through(photograph(256)[40:112], HOOK)
    image = noisy(blurred, 3)
    whole, tiled = foe.deconvolve(image, HOOK), foe.deconvolve(image, HOOK, tile=124)
    assert abs(psnr(tiled, truth) - psnr(whole, truth)) < 0.05
    assert rms(np.diff(tiled - whole)[:, 123]) < 0.1 * rms(np.diff(whole - truth))
    lazy = foe.deconvolve(da.from_array(image, 50), HOOK, tile=124)
    assert isinstance(lazy, da.Array)
    np.testing.assert_array_equal(lazy.compute(), tiled)
    assert rms(foe.deconvolve(image, HOOK, region=np.s_[:, 100:130]), whole[:, 100:130]) < 0.5


@pytest.mark.parametrize(
    ("image", "psf", "options", "message"),
    [
        (SHAKEN, bell(1, 1, 1), {}, "no z-stack"),
        (xr.DataArray(STACK, dims=("t", "y", "x")), bell(1, 1, 1), {}, "no z-stack"),
        (SHAKEN, [HOOK, HOOK], {}, "2 PSFs, but the image has 1"),
        (STACK[:2], [HOOK, bell(1, 1, 1)], {}, "all have two axes"),
        (SHAKEN, "psf.tif", {}, "load_psf"),
        (SHAKEN, HOOK, {"method": "split-moves"}, "cannot model a blur"),
        (SHAKEN, HOOK, {"solver": foe.LevenbergMarquardt("cholmod")}, "to deconvolve"),
    ],
)
def test_what_does_not_fit_is_refused(image, psf, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        foe.deconvolve(image, psf, **options)


def test_a_plan_steps_downhill_reblurs_and_can_be_sent_and_repeated():
    plan = Plan(Image.of(SHAKEN), foe.Settings(strength=1.1), psf=HOOK)
    (block,) = plan.blocks
    light = pickle.loads(pickle.dumps(plan.without_pixels()))
    steps = list(light.steps(block, plan.image.cut(block.outer)))
    energies, result = [step.energy for step in steps], steps[-1].pixels()
    assert energies == sorted(energies, reverse=True) and energies[-1] < energies[0]
    assert rms(through(result, HOOK)[1], SHAKEN[4:-4, 4:-4]) == pytest.approx(3, rel=0.2)
    names = {"image": SHAKEN, "kernel": HOOK}
    exec(as_python(provenance(plan), "image", psf="kernel"), names)
    np.testing.assert_array_equal(names["result"], result)
