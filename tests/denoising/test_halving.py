"""Large smooth stacks, which are solved at half their resolution."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

import napari_foe as foe
from napari_foe.experts import halving
from napari_foe.survey import picture

from common import noisy, rms


def spots(width, shape=(16, 128, 128), count=30):
    light, random = np.zeros(shape), np.random.default_rng(0)
    light[tuple(random.integers(0, shape, (count, 3)).T)] = 60 * width**2
    return ndimage.gaussian_filter(light, (1.3, width, width))


def surveyed(stack, halved):
    noise = foe.estimate_noise(stack, freeze=True)
    return replace(noise, linked=(-1,), series=((1, 0.0, halved),))


@pytest.mark.parametrize("length", [64, 75])
def test_halving_keeps_a_slow_wave_and_leaves_white_noise(length):
    down, up = halving._halving(length)
    wave = 3 + np.cos(np.pi * 9 * (np.arange(length) + 0.5) / length)
    np.testing.assert_allclose(up @ down @ wave, wave, atol=0.03)
    inner = (2 * down @ down.T)[:-10, :-10]
    np.testing.assert_allclose(inner, np.eye(len(inner)), atol=0.01)


def test_the_finest_octave_holds_three_quarters_of_the_noise():
    assert rms(halving.finest_octave(noisy(np.zeros((4, 96, 96)), 1))) ** 2 == pytest.approx(
        0.75, abs=0.02
    )


@pytest.mark.parametrize("smooth", [True, False])
def test_only_a_smooth_stack_is_halved_and_it_loses_nothing(smooth, monkeypatch):
    truth = spots(1.6)
    if not smooth:
        truth += 1.5 * ndimage.gaussian_filter(noisy(0 * truth, 1, 5), (1.3, 0, 0))
    stack = noisy(truth, 1)
    whole = foe.denoise(stack)
    monkeypatch.setattr(picture, "WORTH_HALVING", stack.size)
    noise = foe.estimate_noise(stack, freeze=True)
    assert noise.series[0][2] is smooth
    assert rms(foe.denoise(stack, noise=noise), truth) < 1.02 * rms(whole, truth)


def test_a_sharp_spot_in_a_halved_stack_keeps_its_shape_and_does_not_ring():
    truth = np.zeros((16, 97, 110))
    truth[8, 40, 61] = 250
    truth = ndimage.gaussian_filter(truth, (1, 0.7, 0.7))
    stack = noisy(truth, 1)
    result = foe.denoise(stack, noise=surveyed(stack, True), hot_pixels="keep")
    assert result.max() == pytest.approx(truth.max(), rel=0.1)
    assert np.abs(result[truth < 0.01]).max() < 1


def test_halved_blocks_meet_without_a_seam_and_dask_gives_the_same():
    stack = noisy(spots(1.6, (12, 150, 171)), 1)
    noise = surveyed(stack, True)
    whole, tiled = (foe.denoise(stack, noise=noise, tile=tile) for tile in (None, 96))
    assert rms(whole, tiled) < 0.01 < rms(whole, foe.denoise(stack, noise=surveyed(stack, False)))
    assert (foe.denoise(da.from_array(stack, 50), noise=noise).compute() == whole).all()


def test_time_courses_must_beat_half_the_resolution_to_get_a_share(monkeypatch):
    monkeypatch.setattr(picture, "WORTH_HALVING", 0)
    truth = 2 * spots(1.6, (32, 200, 200), 60)
    noise = foe.estimate_noise(stack := noisy(truth, 1), freeze=True)
    assert noise.series == ((1, 0.0, True),)
    blended = replace(noise, series=((1, 0.5, False),))
    assert rms(foe.denoise(stack, noise=noise), truth) < rms(
        foe.denoise(stack, noise=blended), truth
    )
