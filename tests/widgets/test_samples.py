"""The sample data."""

import numpy as np
import pytest
from scipy.signal import fftconvolve

import napari_foe as foe

from common import rms


@pytest.mark.parametrize("key", ["photograph", "micrograph"])
def test_the_pictures(viewer, dock, key):
    [layer] = viewer.open_sample("napari-foe", key)
    assert bool(foe.estimate_noise(layer.data).gain) == (key == "micrograph")


@pytest.mark.parametrize("key", ["z-stack", "movie"])
def test_simulated_specimens_say_so_and_are_calibrated(viewer, dock, key):
    layers = viewer.open_sample("napari-foe", key)
    assert all("(simulated)" in layer.name and layer.units[-1] == "micrometer" for layer in layers)
    assert foe.estimate_noise(layers[-1].data).sigma > 5
    assert viewer.dims.current_step == tuple((side - 1) // 2 for side in layers[-1].data.shape)


def test_the_stack_is_blurred_by_its_psf():
    stack, inner = foe.samples.dim_stack(), np.s_[5:-5, 6:-6, 6:-6]
    for sharp, blurred, noisy in zip(*stack[:3], strict=True):
        assert rms(fftconvolve(sharp, stack.psf, "same")[inner], blurred[inner]) < 0.05
        assert noisy.mean() == pytest.approx(blurred.mean(), abs=0.1)
