"""The noise that is measured where the user says that there is no specimen."""

import numpy as np
import pytest
from scipy import ndimage

import napari_foe as foe
from napari_foe.noise.spectrum import correlations

from common import noisy, rms

EMPTY = np.zeros((160, 200), bool)
EMPTY[13:140, 7:80] = True


def speckled(random):
    """Return a specimen that cannot be told from noise, beside a slope of illumination."""
    return 100 + np.arange(200) / 20 + (np.arange(200) > 85) * random.normal(0, 30, EMPTY.shape)


@pytest.mark.parametrize("widths", [(0, 0), (0.7, 0.7), (0, 1.2)])
@pytest.mark.parametrize("seed", range(3))
def test_level_and_correlation_are_those_of_the_background(widths, seed):
    random = np.random.default_rng(seed)
    grain = ndimage.gaussian_filter(random.normal(size=EMPTY.shape), widths)
    grain /= grain.std()
    noise = foe.estimate_noise(speckled(random) + 4 * grain, background=EMPTY)
    assert noise.sigma_at(102) == pytest.approx(4, rel=0.06) and not (noise.field or noise.unsure)
    true = np.mean(grain[1:] * grain[:-1]), np.mean(grain[:, 1:] * grain[:, :-1])
    assert (correlations(noise.shape) if noise.shape else (0, 0)) == pytest.approx(true, abs=0.07)


def test_speckle_is_kept_once_the_background_is_marked():
    truth = speckled(np.random.default_rng(0))
    image = noisy(truth, 4, 1)
    result = foe.denoise(image, noise=foe.estimate_noise(image, background=EMPTY))
    assert rms(result[~EMPTY], truth[~EMPTY]) < 4 and rms(result[EMPTY], truth[EMPTY]) < 1


def test_the_photon_law_stays_and_can_be_frozen():
    light = 5 + 200 * ndimage.gaussian_filter(1.0 * (np.arange(200) > 100), 5) + 0 * EMPTY
    counts = np.random.default_rng(0).poisson(light)
    noise = foe.estimate_noise(counts, background=EMPTY, freeze=True)
    assert noise.variance([5, 205]) == pytest.approx([5, 205], rel=0.15) and noise.light


def test_one_plane_of_a_long_stack_can_be_marked_and_each_channel_is_measured():
    stack = noisy(np.zeros((300, 2, 20, 24)), np.reshape([3, 9], (2, 1, 1)))
    background = np.zeros((300, 20, 24), bool)
    background[171] = True
    noises = foe.estimate_noise(stack, channel_axis=1, background=background)
    assert [each.sigma for each in noises] == pytest.approx([3, 9], rel=0.12)


def test_colours_that_share_their_noise():
    image = noisy(np.full((*EMPTY.shape, 3), 100), 6) + noisy(np.zeros((*EMPTY.shape, 1)), 8, 1)
    noise = foe.estimate_noise(image, rgb=True, background=EMPTY)[0]
    assert (noise.sigma, noise.colour_correlation) == pytest.approx((10, 0.64), rel=0.05)


@pytest.mark.parametrize(
    ("background", "message"),
    [
        (EMPTY & False, "nowhere True"),
        (EMPTY & (np.arange(200) < 15), "square of 16"),
        (EMPTY[1:], "background must have the image's shape"),
    ],
)
def test_a_bad_background_is_named(background, message):
    with pytest.raises(ValueError, match=message):
        foe.estimate_noise(noisy(EMPTY * 0, 1), background=background)
