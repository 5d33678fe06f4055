"""The sentence that judges a result."""

import numpy as np
import pytest
import tifffile
from skimage import data

import napari_foe as foe
from napari_foe.pipeline.checking.residual import kind_of

from common import noisy, photograph

CLEAN = photograph(192)
IMAGE = noisy(CLEAN, 10)


def verdict(image, noise=None, **options):
    noise = noise or foe.estimate_noise(image)
    return kind_of(image, foe.denoise(image, noise=noise, model="fast", **options), noise)


@pytest.mark.parametrize(("strength", "kind"), [(1, "good"), (5, "smoothed"), (0.2, "noisy")])
def test_the_strength_is_judged(strength, kind):
    assert verdict(IMAGE, strength=strength) == kind


@pytest.mark.parametrize(("sigma", "kind"), [(3, "noisy"), (60, "smoothed"), (0, "unchanged")])
def test_a_wrong_sigma_does_not_vouch_for_itself(sigma, kind):
    assert verdict(IMAGE, foe.Noise(sigma)) == kind


def test_what_is_removed_on_purpose_is_no_structure():
    image = IMAGE + noisy(np.zeros((192, 1)), 8, 1)
    image[5::20, 7::23] += 500
    assert verdict(image, stripes="rows") == "good"


def test_lost_spots_are_noticed():
    image = IMAGE.copy()
    for row, column in np.ndindex(3, 3):
        image[20 + 60 * row :, 20 + 60 * column :][:3, :3] += 50
    assert kind_of(image, CLEAN, foe.Noise(10)) == "smoothed"


def test_texture_is_admitted_to():
    assert verdict(data.gravel()[:192, :192]) == "unsure"


def test_poor_results_on_real_frames_are_not_approved(data):
    assert verdict(tifffile.imread(data / "stacks" / "real" / "calcium.tif")[0]) == "dim"
    assert verdict(tifffile.imread(data / "blur" / "grid.tif")[10], foe.Noise(0.27)) == "noisy"
