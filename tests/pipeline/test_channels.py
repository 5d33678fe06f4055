"""Channels that an image does not name."""

import numpy as np
import pytest

import napari_foe as foe
from napari_foe.image import Image
from napari_foe.pipeline.plan import Plan

from common import photograph, step

PAIR = np.stack([step(sigma=sigma, seed=sigma)[1] for sigma in (2, 40)])


def axes(image, region=None, **settings):
    return Plan(image, foe.Settings(model="fast", **settings), region).image.axes


def test_planes_with_different_noise_are_channels():
    expected = foe.denoise(PAIR, channel_axis=0, model="fast")
    assert (foe.denoise(PAIR, model="fast") == expected).all()
    assert (foe.denoise(PAIR, model="fast", region=np.s_[1:]) == expected[1:]).all()


def test_the_guess_finds_its_axis_among_others():
    movie = np.stack([step((2, 64, 64), sigma, sigma)[1] for sigma in (2, 40)], axis=1)
    assert axes(Image.of(movie)) == "QCYX"
    assert axes(Image.of(movie), noise=[foe.Noise(2), foe.Noise(40)]) == "QCYX"


def test_a_named_axis_keeps_its_role():
    assert axes(Image(PAIR, "ZYX")) == "ZYX"


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("exposures", [(1, 1), (1, 1, 1, 1, 1, 1), (1, 0.6, 0.35), (0.3, 1, 0.3)])
def test_a_short_stack_that_only_fades_is_no_set_of_channels(exposures, seed):
    light = np.multiply.outer(exposures, 5 + photograph(128) / 4)
    stack = 100 + 3 * np.random.default_rng(seed).poisson(light)
    assert axes(Image.of(stack)) == "QYX"


def test_a_sigma_for_each_plane_of_one_short_axis_makes_it_the_channels():
    expected = foe.denoise(PAIR, [2, 40], channel_axis=0, model="fast")
    assert (foe.denoise(PAIR, [2, 40], model="fast") == expected).all()
    with pytest.raises(ValueError, match="with channel_axis"):
        foe.denoise(step((2, 2, 64, 64))[1], [2, 40])
