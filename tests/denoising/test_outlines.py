"""The outlines of features, and the projection that keeps their light, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import ndimage, optimize

from napari_foe.physics.probes import outline_kernels
from napari_foe.physics.probes.outlines import Feature, places_of
from napari_foe.physics.probes.zones import Zone

from common import rms

DOWN, ACROSS = np.mgrid[-18:19, -18:19].reshape(2, -1)


def drawn(row, column, length, width, angle, softness, corners, hard=0.4):
    turned = ((DOWN - row) + 1j * (ACROSS - column)) * np.exp(-1j * angle)
    u, v, narrow = abs(turned.real), abs(turned.imag), min(length, width)
    depth = np.min([length - u, width - v, (corners - np.hypot(u / length, v / width)) * narrow], 0)
    t = np.clip(depth / (hard + softness * narrow) + 0.5, 0, 1)
    return t * t * (3 - 2 * t) / np.linalg.norm(t * t * (3 - 2 * t))


@pytest.mark.parametrize("seed", range(5))
def test_an_outline_is_drawn_as_its_formula_says(seed):
    outline = np.random.default_rng(seed).uniform(
        [-3, -3, 1, 1, 0, 0, 1], [3, 3, 9, 5, 3, 2.2, 1.5]
    )
    places = places_of(DOWN, ACROSS)
    (shape,) = outline_kernels.rivals(0 * places[0], places, 0.4, outline, np.zeros((1, 7)), 0.0)
    np.testing.assert_allclose(shape[: len(DOWN)], drawn(*outline), atol=1e-5)
    assert not shape[len(DOWN) :].any()


@pytest.mark.parametrize("seed", range(5))
def test_the_projection_is_the_nearest_point_that_meets_every_constraint(seed):
    random = np.random.default_rng(seed)
    shapes = random.random((6, 32), np.float32) ** 4
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True)
    probes = np.array([(n, *span) for n in range(6) for span in ((0, 2), (1, 4), (2, 3))])
    rows, gains = np.zeros((len(probes), 4, 32)), random.uniform(0.3, 2, (4, 1))
    for row, (shape, start, stop) in zip(rows, probes, strict=True):
        row[start:stop] = shapes[shape] * gains[start:stop] / np.linalg.norm(gains[start:stop])
    rows, excess = rows.reshape(len(rows), -1), random.uniform(-2, 6, len(probes))
    times, heights = np.r_[0, np.cumsum(gains**2)], np.zeros((4, 6), np.float32)
    outline_kernels.project(shapes, probes, times, excess.copy(), heights)
    constraints = optimize.LinearConstraint(rows, excess)
    nearest = optimize.minimize(lambda x: x @ x, np.zeros(128), constraints=constraints).x
    found = (gains * heights @ shapes).ravel()
    assert np.all(rows @ found > excess - 0.05)
    assert rms(found - nearest) < 0.03 * rms(nearest)


@pytest.mark.parametrize(
    "outline", [(1, -2, 6, 6, 0, 0, 1), (0, 1, 5, 5, 0, 2.2, 1), (-1, 0, 9, 4, 0.4, 0.5, 1)]
)
def test_a_feature_without_noise_comes_back_in_its_shape_and_its_planes(outline):
    planes = np.outer([0, 0, 0, 1, 1, 1, 1, 0, 0], 10 * drawn(*outline)).astype("f4")
    feature = Feature(planes, np.ones(9), Zone(4, (37, 37), (18, 18)).family, (2, 6))
    assert feature.size == pytest.approx(20, abs=0.5)
    assert rms(feature.lost(planes, 0) - planes) < 0.2 * rms(planes)
    assert not feature.lost(0.02 * planes, 0).any()
    assert not feature.lost(0.2 * planes, 4).any()


def test_a_feature_comes_back_equally_bright_in_planes_of_unlike_noise():
    sigmas = np.array([1, 1, 4, 1, 0.5, 1])
    light = np.outer(np.ones(6), 10 * drawn(0, 0, 6, 6, 0, 0, 1))
    planes = (light / sigmas[:, None]).astype("f4")
    lost = Feature(planes, sigmas, Zone(4, (37, 37), (18, 18)).family, (0, 6)).lost(planes)
    np.testing.assert_allclose(lost.sum(axis=1) * sigmas, light.sum(axis=1), rtol=0.15)


def test_the_light_that_was_blurred_out_of_an_outline_goes_back_into_it():
    disc = 30 * drawn(0, 0, 4, 4, 0, 0, 1).astype("f4").reshape(1, 37, 37)
    residual = (disc - ndimage.gaussian_filter(disc, 2)).reshape(1, -1)
    feature = Feature(disc.reshape(1, -1), np.ones(1), Zone(4, (37, 37), (18, 18)).family, (0, 1))
    lost = feature.lost(residual)
    assert lost[lost > 0].sum() > 0.7 * residual[residual > 0].sum()
    assert abs(lost.sum()) < 0.35 * lost[lost > 0].sum()


def test_a_zone_keeps_the_noise_white_and_takes_off_a_curved_background():
    zone, noise = (
        Zone(16, (130, 147), (58, 73)),
        np.random.default_rng(0).normal(size=(9, 130, 147)),
    )
    samples = zone.sampled(noise)
    assert samples.size < noise.size / 15 and samples.std() == pytest.approx(1, abs=0.03)
    np.testing.assert_allclose(zone.sampled(zone.spread(samples)), samples, atol=1e-4)
    down, across = np.mgrid[:130, :147] / 100
    ground = zone.sampled((3 + down * across - 2 * down**2 + across)[None])
    assert rms(zone.flattened(ground)) < 0.005 * ground.std()
