"""A frozen noise treats the same pixels alike, whatever else is in the image."""

import json

import numpy as np
import pytest
from scipy import ndimage

import napari_foe as foe
from napari_foe.image import Image
from napari_foe.pipeline.plan import Plan

from common import Counted, noisy, photograph, rms


@pytest.mark.parametrize("depth", [(), (4,)], ids=["plane", "stack"])
def test_control_and_treated_get_the_same_prior(depth):
    control = noisy(np.broadcast_to(photograph(192)[:64] / 8, (*depth, 64, 192)), 10)
    control += ndimage.gaussian_filter(noisy(0 * control, 60 * len(depth), 1), 4, axes=(-2, -1))
    treated = control.copy()
    treated[..., 120:] += 3 * photograph(72)[:64]
    linked = tuple(range(len(depth)))

    def difference(noise):
        pair = (foe.denoise(each, noise=noise, linked_axes=linked) for each in (control, treated))
        # The guide looks about a hundred pixels far.
        return rms(*(each[..., :16] for each in pair))

    noise = foe.estimate_noise(control, freeze=True)
    assert difference(noise) < 0.02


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


@pytest.mark.parametrize("depth", [(), (6,)], ids=["plane", "stack"])
def test_control_and_treated_get_the_same_energy_in_deconvolution(depth):
    psf = ndimage.gaussian_filter(np.pad(np.ones((1,) * (2 + len(depth))), 3), 1)
    light = np.broadcast_to(
        5 + ndimage.gaussian_filter(photograph(192)[:48], 1) / 20, (*depth, 48, 192)
    )
    control = np.random.default_rng(0).poisson(light)
    treated = control.copy()
    treated[..., 120:] = np.random.default_rng(1).poisson(
        30 + 3 * photograph(72)[:48], (*depth, 48, 72)
    )
    noise = foe.estimate_noise(control, freeze=True)

    def difference(noise, solver=None):
        pair = (
            foe.deconvolve(each, psf, noise=noise, solver=solver) for each in (control, treated)
        )
        # The guide looks about a hundred pixels far.
        return rms(*(each[..., :16] for each in pair)) / noise.sigma

    # The lengths of conjugate-gradient steps depend on the whole block, and Chebyshev's do not.
    assert difference(noise, foe.LevenbergMarquardt("chebyshev", 0, 7)) < 0.01
    assert difference(noise) < difference(foe.estimate_noise(control)) / 2


def test_nothing_is_measured_of_an_image_with_a_frozen_survey():
    control = noisy(np.stack([photograph(64)] * 8), 10)
    noise, unrelated = foe.estimate_noise(control, freeze=True), Counted(noisy(0 * control, 30, 1))
    for psf in (None, np.ones((3, 3)), np.ones((3, 3, 3))):
        plan = Plan(Image.of(unrelated), foe.Settings(noise=noise), psf=psf)
        assert plan.linked == (0,) and not unrelated.reads


def test_a_frozen_survey_fits_the_last_axes_of_another_stack():
    volume = noisy(np.stack([photograph(48)] * 6), 10)
    noise = foe.estimate_noise(volume, freeze=True)
    movie = foe.denoise(np.stack([volume] * 3), noise=noise, model="fast")
    assert (movie == foe.denoise(volume, noise=noise, model="fast")).all()


def test_a_frozen_survey_comes_back_from_its_record_and_a_plain_noise_has_none():
    noise = foe.estimate_noise(noisy(np.stack([photograph(48)] * 3), 10), freeze=True)
    again = foe.Noise(**json.loads(json.dumps(noise.record())))
    assert again == noise and again.picture and isinstance(again, foe.Noise)
    assert not hasattr(foe.Noise(1), "picture")
