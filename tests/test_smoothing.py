"""Local means and sums against plain NumPy."""

import numpy as np
import pytest
from scipy import ndimage

from napari_foe.image import smoothing
from napari_foe.movies.long_range import stft_shrinkage

from common import noisy, rms


def white(*shape, seed=0):
    return noisy(np.zeros(shape), 1, seed).astype("f4")


@pytest.mark.parametrize("shape", [(2, 23, 30), (1, 1, 9), (1, 4, 1), (3, 11, 101), (9, 200, 192)])
def test_a_window_keeps_what_is_inside(shape):
    planes = white(*shape)
    sums, shares = (
        ndimage.gaussian_filter(each, 1.3, mode="constant", radius=4, axes=(1, 2))
        for each in (planes, np.ones(shape))
    )
    np.testing.assert_allclose(smoothing.blurred(planes, 1.3), sums / shares, atol=1e-5)
    np.testing.assert_allclose(
        smoothing.blurred(planes.astype(float), 1.3), sums / shares, atol=1e-5
    )


def test_every_level_of_noise_has_the_precision_that_is_claimed():
    for level, means in enumerate(smoothing.pyramid(white(200, 40, 52))):
        gains = np.outer(smoothing.precision(level, 40), smoothing.precision(level, 52))
        assert rms(means * gains) == pytest.approx(1, abs=0.15)


def test_noise_alone_has_no_regular_pattern():
    noise = white(90, 90)
    assert stft_shrinkage(noise, np.ones_like(noise)) == 0
