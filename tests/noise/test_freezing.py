"""A frozen noise treats the same pixels alike, whatever else is in the image."""

import numpy as np
import pytest

import napari_foe as foe

from common import noisy, photograph, rms


@pytest.mark.parametrize("depth", [(), (4,)], ids=["plane", "stack"])
def test_control_and_treated_get_the_same_prior(depth):
    control = noisy(np.broadcast_to(photograph(192)[:64] / 8, (*depth, 64, 192)), 10)
    treated = control.copy()
    treated[..., 120:] += 3 * photograph(72)[:64]
    linked = tuple(range(len(depth)))

    def difference(noise):
        pair = (foe.denoise(each, noise=noise, linked_axes=linked) for each in (control, treated))
        return rms(*(each[..., :40] for each in pair))

    noise = foe.estimate_noise(control, freeze=True)
    assert difference(noise) < 0.02 < difference(foe.Noise(noise.sigma)) / 5


def test_freezing_keeps_the_result_of_the_image_itself_and_each_channel():
    image = noisy(np.stack([photograph(96), photograph(96) / 10]), [[[5]], [[20]]])
    noises = foe.estimate_noise(image, channel_axis=0, freeze=True)
    assert noises[0].picture != noises[1].picture
    assert (
        rms(foe.denoise(image, noise=noises, channel_axis=0), foe.denoise(image, channel_axis=0))
        < 0.01
    )


def test_a_noise_frozen_on_a_plane_serves_a_stack():
    stack = noisy(np.zeros((4, 48, 48)), 10)
    noise = foe.estimate_noise(stack[0], freeze=True)
    assert rms(foe.denoise(stack, noise=noise, linked_axes=(0,))) < 2
