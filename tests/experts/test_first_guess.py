"""The solver's starting image, against the same Wiener filter in plain SciPy."""

import numpy as np
import pytest
from scipy import ndimage

import napari_foe as foe
from napari_foe.experts.denoising import pose, solver_for
from napari_foe.experts.first_guess import first_guess
from napari_foe.experts.tuning import statistics
from napari_foe.physics.observation import Observation

from common import noisy, photograph, rms


def blurred(image, spacing):
    taps = np.zeros(2 * spacing + 1)
    taps[::spacing] = 0.25, 0.5, 0.25
    for axis in range(image.ndim) if spacing == 1 else (-2, -1):
        image = ndimage.correlate1d(image, taps, axis)
    return image


def plain_guess(image, scale):
    point, kept = np.pad(np.ones((1,) * image.ndim), 8), 0
    for spacing in (1, 2, 4):
        band, response = (each - blurred(each, spacing) for each in (image, point))
        noise = 1.5 * np.sum(response**2) * scale**2
        kept += band * np.maximum(1 - noise / (blurred(band**2, spacing) + 1e-30), 0)
        image, point = image - band, point - response
    return image + kept


@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (5, 20, 9), (2, 3, 9, 9), (700, 600)], ids=str)
def test_it_is_a_local_wiener_filter_whatever_the_offset(shape):
    random = np.random.default_rng(0)
    image, scale = 1e7 + random.normal(0, 1.5, shape), random.uniform(0.5, 2, shape[-2:])
    guess = first_guess(Observation(image, scale**-2, scale))
    np.testing.assert_allclose(guess, plain_guess(image, scale), 0, 1e-4)


def test_a_spike_is_kept_only_as_far_as_it_has_weight():
    image, weights = np.pad([[30.0]], 12), np.ones((25, 25))
    assert first_guess(Observation(image, weights))[12, 12] > 29
    weights[12, 12] = 0.02
    assert first_guess(Observation(image, weights))[12, 12] < 1


@pytest.mark.parametrize("name", ["default", "fast"])
def test_the_few_steps_from_it_do_as_well_as_many_from_the_noisy_image(name):
    image, model = noisy(clean := photograph(128) / 60, 1), foe.load_model(name)
    observation = Observation(image, np.ones(image.shape, bool))
    problem, start, _ = pose(model.tuned(statistics([image], False)), observation)
    few = foe.minimize(problem, solver_for(model), start)
    many = foe.minimize(problem, foe.LevenbergMarquardt(), image)
    assert rms(few.image, clean) < 1.025 * rms(many.image, clean)
