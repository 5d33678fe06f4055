"""The residual step, on a minimum that has lost everything."""

import numpy as np
import pytest

from napari_foe.movies.long_range import residual_correction
from napari_foe.solving.observation import Observation

from common import noisy, rms

SHAPE = (24, 70, 90)
ROWS, COLUMNS = np.indices(SHAPE[1:])


def given_back(scene, minimum=0.0, seed=0, weights=True):
    values = noisy(scene, 1, seed)
    return residual_correction(Observation(values, np.broadcast_to(weights, values.shape)), minimum)


def event(width, planes):
    """Return a Gaussian blob of unit norm that lasts so many `planes`."""
    blob = np.zeros(SHAPE)
    blob[9 : 9 + planes] = np.exp(-((ROWS - 33) ** 2 + (COLUMNS - 48) ** 2) / (2 * width**2))
    return blob / np.linalg.norm(blob)


@pytest.mark.parametrize("seed", range(5))
def test_of_noise_next_to_nothing_is_given_back(seed):
    assert np.abs(given_back(np.zeros(SHAPE), seed=seed)).max() < 0.15


@pytest.mark.parametrize("planes", [1, 3, 5])
@pytest.mark.parametrize("width", [8, 20, np.inf])
def test_a_broad_event_is_given_back_to_its_own_planes(width, planes):
    pattern = event(width, planes)
    found = given_back(-20 * pattern)
    assert np.vdot(found, pattern) == pytest.approx(-20, abs=5)
    light = np.sum(found * pattern[9], axis=(1, 2))
    assert abs(light[:8].mean()) < 0.1 * abs(light[9])


def test_an_event_that_was_kept_gets_little_noise_back():
    scene = 40 * event(8, 3)
    assert rms(given_back(scene, scene)) < 0.03


def test_what_is_given_back_grows_without_a_jump():
    pattern = event(10, 1)
    light = [np.vdot(given_back(size * pattern), pattern) for size in np.arange(2, 12, 0.1)]
    assert light[0] < 0.5 and light[-1] > 8 and np.abs(np.diff(light)).max() < 0.6


def test_missing_values_do_not_count():
    scene, known = 100 * event(3, 1), event(3, 1) < 1e-4
    assert np.abs(given_back(scene, weights=known)).max() < 0.15


def test_a_steady_grating_is_given_back():
    grating = np.broadcast_to(0.3 * np.cos(1.1 * ROWS + 0.6 * COLUMNS), SHAPE)
    assert np.vdot(given_back(grating), grating) > 0.85 * np.vdot(grating, grating)
