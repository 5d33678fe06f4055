"""The expected error, against the actual one; and what would survive."""

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage, signal

import napari_foe as foe
from napari_foe.pipeline.api import plan_for
from napari_foe.pipeline.survival import survival
from napari_foe.pipeline.trials import Trial

from common import Counted, noisy, photograph, rms

SCENE = photograph(160)
PSF = np.outer(*[signal.windows.gaussian(13, 1.6)] * 2) / (2 * np.pi * 1.6**2)


def finished(work):
    try:
        while True:
            next(work)
    except StopIteration as end:
        return end.value


@pytest.mark.parametrize("kind", ["frame", "photons", "movie"])
def test_the_expected_error_is_the_actual_one_in_every_fifth(kind):
    truth = {"frame": SCENE, "photons": SCENE / 12, "movie": np.stack([SCENE[:80, :80] / 12] * 12)}[
        kind
    ]
    image = noisy(truth, 20) if kind == "frame" else np.random.default_rng(0).poisson(truth)
    expected, actual = foe.estimate_error(image).ravel(), (foe.denoise(image) - truth).ravel()
    for fifth in np.array_split(np.argsort(expected), 5):
        assert 0.6 < rms(expected[fifth]) / rms(actual[fifth]) < 1.67


def test_the_error_of_a_deconvolution_lies_where_it_is():
    truth = 2 + 3000 * ndimage.gaussian_filter(
        np.random.default_rng(0).random((128, 128)) < 0.01, 1.1, output=float
    )
    image = np.random.default_rng(1).poisson(ndimage.convolve(truth, PSF))
    expected, actual = foe.estimate_error(image, PSF), foe.deconvolve(image, PSF) - truth
    high = expected > np.percentile(expected, 80)
    assert 0.6 < rms(expected[high]) / rms(actual[high]) < 1.67
    assert rms(actual[high]) > 3 * rms(actual[~high])


def test_it_is_lazy_has_the_images_units_and_keeps_holes():
    stack = noisy(np.stack([SCENE[:64, :64], SCENE[64:128, :64], SCENE[:64, 64:128]]), 10)
    stack[1, 10:20, 10:20] = np.nan
    error, planes = foe.estimate_error(stack, model="fast"), Counted(stack)
    assert (np.isnan(error) == np.isnan(stack)).all() and error.dtype == np.float32
    lazy = foe.estimate_error(da.from_array(planes, (1, -1, -1)), model="fast")
    np.testing.assert_allclose(lazy.compute(), error, rtol=1e-4)
    scaled = foe.estimate_error(50 * stack + 7, model="fast")
    assert np.nanmedian(scaled / error) == pytest.approx(50, rel=0.02)


@pytest.mark.parametrize(
    "noise", [foe.Noise(3), foe.Noise(3, 2, 10, floor=1), foe.Noise(3, correlation=0.4)], ids=str
)
def test_a_simulated_exposure_has_the_noise(noise):
    plan = plan_for(noisy(np.full((256, 256), 20.0), 3), noise=noise)
    drawn = (
        Trial(plan, plan.region).recorded(np.full((256, 256, 1), 20.0), np.random.default_rng(0))[
            ..., 0
        ]
        - 20
    )
    assert abs(drawn.mean()) < 0.1 and drawn.std() == pytest.approx(noise.sigma_at(20), rel=0.02)
    assert np.mean(drawn[1:] * drawn[:-1]) / drawn.var() == pytest.approx(
        noise.correlation, abs=0.04
    )


def test_survival_is_what_planting_by_hand_gives():
    blank = noisy(np.zeros((144, 144)), 1)
    found = finished(survival(plan := plan_for(blank), plan.region))
    line = np.exp(-((np.arange(144) % 24 - 12) ** 2) / (2 * 1.3**2))
    for number, height in ((1, 0.5), (5, 8)):
        spots = height * np.outer(line, line)
        share = np.sum((foe.denoise(blank + spots) - foe.denoise(blank)) * spots) / np.sum(spots**2)
        assert found.shares["spots"][number] == pytest.approx(share, abs=0.15)
    assert found.blank.std() < 0.15 and "spots from" in str(found)
    for kind, shares in found.shares.items():
        assert found.trials >= 20 and max(found.margins[kind]) < 0.2
        assert (np.diff(shares) > -np.array(found.margins[kind][1:]) - 0.02).all()
