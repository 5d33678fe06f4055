"""The check of a result against its raw data."""

import dask.array as da
import numpy as np
import pytest
import tifffile
from scipy import ndimage, signal
from skimage import data

import napari_foe as foe

from common import noisy, photograph

CLEAN = photograph(192)
IMAGE = noisy(CLEAN, 10)
PSF = np.outer(*[signal.windows.gaussian(13, 1.6)] * 2) / (2 * np.pi * 1.6**2)


def kinds(image, result, psf=None, **options):
    return {each.kind for each in foe.check(image, result, psf, **options).findings}


def own(image, **options):
    return foe.check(image, foe.denoise(image, model="fast", **options), **options)


def test_a_good_result_and_the_truth_pass():
    assert own(IMAGE).passed and foe.check(IMAGE, CLEAN).passed
    assert "passed" in str(foe.check(da.from_array(IMAGE), da.from_array(CLEAN), sigma=10))


@pytest.mark.parametrize(("strength", "words"), [(5, "Lower the"), (0.2, "Raise the")])
def test_advice_undoes_the_strength(strength, words):
    assert words in str(own(IMAGE, strength=strength))


@pytest.mark.parametrize("sigma", [3, 60])
def test_a_wrong_sigma_does_not_vouch_for_itself(sigma):
    assert not (check := own(IMAGE, sigma=sigma)).passed and "let it be found" in str(check)


def test_what_is_removed_on_purpose_is_no_loss():
    image = IMAGE + noisy(np.zeros((192, 1)), 8, 1)
    image[5::20, 7::23] += 500
    assert own(image, stripes="rows").passed


@pytest.mark.parametrize("seed", range(8))
def test_a_feature_that_is_lost_or_invented_is_found_at_its_place(seed):
    random = np.random.default_rng(seed)
    truth = np.broadcast_to(3 + ndimage.gaussian_filter(CLEAN, 6)[:80, :96] / 20, (2, 12, 80, 96))
    place, width = (1, *random.integers((2, 20, 20), (10, 60, 76))), random.uniform(1, 5)
    light = np.zeros(truth.shape)
    light[place] = 1
    light = ndimage.gaussian_filter(light, width, axes=(2, 3))
    light *= 22 * np.sqrt(truth[place]) / np.linalg.norm(light)
    for kind, raw, result in (("lost", truth + light, truth), ("invented", truth, truth + light)):
        found = foe.check(random.poisson(raw), result, channel_axis=0).findings[0]
        assert (found.kind, found.bright, found.place[:2]) == (kind, True, place[:2])
        assert np.abs(np.subtract(found.place, place)).max() <= 2 * width
        assert f"channel 1, plane {place[1]}, row" in str(found)


def test_a_flattened_frame_of_a_real_movie_is_found(data):
    movie = tifffile.imread(data / "stacks/real/calcium.tif").astype(float)
    flat = foe.denoise(movie, model="fast")
    movie[10] *= 1.2
    assert foe.check(movie, flat).findings[0].place[0] == 10


def test_smoothing_a_lost_pattern_and_noise_that_is_left():
    assert "smoothed" in kinds(IMAGE, ndimage.gaussian_filter(IMAGE, 2))
    assert "pattern" in kinds(
        IMAGE + 4 * np.sin(np.add.outer(np.arange(192), 2 * np.arange(192))), CLEAN, sigma=10
    )
    assert kinds(blank := noisy(np.zeros((96, 96)), 1), blank) >= {"left"}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_melted_tissue_fails_and_clean_tissue_passes():
    tissue = data.immunohistochemistry()[100:356, 100:356]
    assert not foe.check(tissue, foe.denoise(tissue, 29.7, rgb=True), rgb=True).passed
    assert foe.check(tissue, foe.denoise(tissue, rgb=True), rgb=True).passed
    labels = np.kron(np.arange(16).reshape(4, 4), np.ones((16, 16), "u2"))
    assert foe.check(labels, labels).passed
    assert not foe.check(labels, ndimage.gaussian_filter(labels * 1.0, 2)).passed


def test_a_deconvolution_is_checked_through_its_psf():
    scene = 2 + 60 * ndimage.binary_dilation(
        np.random.default_rng(0).random((128, 128)) < 0.002, iterations=2
    )
    image = np.random.default_rng(1).poisson(ndimage.convolve(scene * 1.0, PSF))
    result = foe.deconvolve(image, PSF)
    assert foe.check(image, result, PSF).passed
    assert not foe.check(image, ndimage.convolve(result, PSF), PSF).passed
    result[8:120:9, 8:120:9] += 10 * (result[8:120:9, 8:120:9] < 3)
    assert "specks" in kinds(image, result, PSF)


def test_holes_regions_and_other_shapes():
    image = IMAGE.copy()
    image[40:70, 50:90], image[:, :20] = np.nan, 0
    assert own(image).passed and own(image, region=np.s_[30:130, 10:150]).passed
    with pytest.raises(ValueError, match=r"shape \(192, 192\)"):
        foe.check(IMAGE, CLEAN[1:])


def test_a_hole_in_the_result_is_a_loss():
    assert kinds(IMAGE, np.where(CLEAN.max() == CLEAN, np.nan, CLEAN)) == {"missing"}


def test_one_plane_of_a_blurred_stack_is_not_judged():
    stack, psf = noisy(np.stack([CLEAN[:40, :40]] * 12), 5), np.stack([PSF] * 7)
    check = foe.check(stack, stack[5:6], psf, region=np.s_[5:6])
    assert not (check.passed or check.findings) and "could not be checked" in str(check)
