"""Finding the noise, stabilising it, and judging a residual by it."""

import numpy as np
import pytest
from scipy import ndimage, stats
from skimage import data

import napari_foe as foe
from napari_foe.noise.quality import describe_residual

from common import noisy, photograph, rms

CLEAN = photograph(384)


@pytest.mark.parametrize("sigma", [5, 25, 60])
def test_white_noise(sigma):
    noise = foe.estimate_noise(noisy(CLEAN, sigma))
    assert (noise.sigma, noise.gain, noise.correlation) == (pytest.approx(sigma, rel=0.05), 0, 0)


@pytest.mark.parametrize("peak", [6, 50, 1000])
def test_gain_and_offset(peak):
    photons = np.random.default_rng(0).poisson(peak * (0.05 + CLEAN / 255))
    noise = foe.estimate_noise(noisy(300 + 12 * photons, 6))
    assert noise.gain == pytest.approx(12, rel=0.15)
    assert noise.offset == pytest.approx(300 - 6**2 / 12, abs=0.08 * 12 * peak)


@pytest.mark.parametrize("width", [0.6, 1.0])
def test_correlated_noise(width):
    grain = ndimage.gaussian_filter(noisy(0 * CLEAN, 1), width)
    grain *= 15 / grain.std()
    noise = foe.estimate_noise(CLEAN + grain)
    assert noise.sigma == pytest.approx(15, rel=0.2)
    assert noise.correlation == pytest.approx(np.mean(grain[1:] * grain[:-1]) / 225, abs=0.1)
    assert rms(foe.denoise(CLEAN + grain, model="fast"), CLEAN) < 0.72 * 15


@pytest.mark.parametrize(
    "image",
    [
        np.pad(noisy(CLEAN, 10), 300),
        np.minimum(noisy(CLEAN, 10), 170),
        noisy(data.brick(), 10),
        noisy(CLEAN + 30 * np.sin(2.5 * np.arange(384)), 10),
    ],
    ids=["padding", "saturation", "texture", "stripes"],
)
def test_what_must_not_fool_it(image):
    noise = foe.estimate_noise(image)
    assert (noise.sigma, noise.correlation) == (pytest.approx(10, rel=0.1), 0)


def test_a_drawing_in_two_tones_has_no_noise():
    assert foe.estimate_noise(255 * (noisy(np.zeros((24, 18)), 1) > 1)).sigma == 0


@pytest.mark.parametrize("photons", [0.5, 2, 5, 40])
def test_the_inverse_is_unbiased(photons):
    noise, counts = foe.Noise(sigma=3 * 10**0.5, gain=3, level=130), np.arange(200)
    chances, values = stats.poisson.pmf(counts, photons), noise.stabilise(100 + 3 * counts)
    assert (noise.restore(chances @ values) - 100) / 3 == pytest.approx(photons, rel=0.02)
    if photons >= 2:
        assert chances @ (values - chances @ values) ** 2 == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("strength", "verdict"), [(1, "looks like noise"), (5, "holds structure"), (0.2, "may be left")]
)
def test_the_residual_is_judged(strength, verdict):
    result = foe.denoise(image := noisy(CLEAN, 10), 10, model="fast", strength=strength)
    assert verdict in describe_residual(image, result, foe.Noise(10))
