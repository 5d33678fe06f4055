"""The simulator's examples are what their fields say."""

import numpy as np
import pytest

from napari_foe.training.simulator import detectors
from napari_foe.training.simulator.draws import splatted
from napari_foe.training.simulator.examples import Simulator
from napari_foe.training.simulator.pictures import Pictures

from common import photograph, rms

SIMULATOR = Simulator({Pictures([photograph(90)], (0.5, 2)): 1}, specimens=2, blanks=1)


@pytest.mark.parametrize("shape", [(1, 60, 71), (1, 17, 16), (2, 30, 41), (9, 33, 40)], ids=str)
def test_examples_have_unit_noise_and_unit_filters(shape):
    random, sigmas, labelled = np.random.default_rng(0), [], 0
    for _ in range(150):
        noisy, clean, trust, patterns, labels, allowances = example = SIMULATOR.example(
            random, shape
        )
        assert all(each.shape == shape and np.isfinite(each).all() for each in example[:5])
        sigmas.append(rms((noisy - clean) * trust))
        assert not patterns[labels == 0].any() and not allowances[labels.max() + 1 :].any()
        if (trust == 1).all() and labels.any():
            norms = np.bincount(labels.ravel(), patterns.ravel() ** 2)
            np.testing.assert_allclose(norms[norms > 0], 1, rtol=1e-3)
            labelled += 1
    assert labelled > 10 and np.median(sigmas) == pytest.approx(1, abs=0.05)


def test_a_seed_fixes_an_example():
    first, second = (SIMULATOR.example(np.random.default_rng(5), (3, 20, 20)) for _ in range(2))
    assert all((a == b).all() for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize("seed", range(12))
def test_a_camera_has_the_variance_of_its_parts_and_its_noise_has_no_bias(seed):
    random, camera = np.random.default_rng(seed), detectors.camera(seed)
    counts = camera.exposed(random, np.full((1, 300, 300), 2.0))
    assert counts.mean() == pytest.approx(2, rel=0.02)
    assert counts.var() == pytest.approx(2 * (1 + camera.excess) + camera.read**2, rel=0.06)
    scene = np.repeat(np.float32([0, 1, 4]), 200 * 200).reshape(3, 200, 200)
    assert np.abs(detectors.photon_noise(random, scene, 0.1).mean(axis=(1, 2))).max() < 0.06


def test_splatting_keeps_the_light_and_the_centre():
    image = splatted((5, 6), np.array([[1.25, 3.5]]), 2.0)
    assert image.sum() == 2 and (np.indices((5, 6)) * image).sum((1, 2)).tolist() == [2.5, 7]
