"""The reader's statistics against SciPy, and what must hold for any specimen and any noise."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import fft, ndimage, stats
from skimage import data

import napari_foe as foe
from napari_foe.image.sampling import Cutout
from napari_foe.noise.plane_levels import Level, factor_of
from napari_foe.noise.reading.cells import cells_of
from napari_foe.noise.surveyed import SurveyedNoise
from napari_foe.training.simulator.recordings import (
    SCENES,
    crowd,
    grain,
    receding,
    recording,
    rough,
)

from common import noisy, photograph, rms

pytestmark = pytest.mark.filterwarnings("ignore:The noise could not be told|No noise was found")


def test_a_cell_has_the_mean_the_power_and_the_skewness_of_its_pixels():
    pixels = np.random.default_rng(0).poisson(photograph(48) / 20) * 3.0 + 500
    cells = cells_of([Cutout(pixels)], pixels.shape)
    down, across = np.indices((16, 16))
    finest = (np.hypot(down, across) >= 15) & (down * across > 0)
    for cell, (top, left) in enumerate(np.rint(cells.place * 48 - 8).astype(int)):
        own, features = pixels[top : top + 16, left : left + 16], cells.features[cell]
        assert cells.zero + cells.unit * cells.light[cell] == pytest.approx(own.mean())
        power = np.mean(fft.dctn(own, norm="ortho")[finest] ** 2)
        assert cells.unit**2 * np.exp(4 * features[9]) == pytest.approx(power, rel=1e-4)
        assert np.isclose(features, np.arcsinh(stats.skew(own, None)), atol=1e-4).any()


@pytest.mark.parametrize(("gain", "offset"), [(1e-30, 0), (7, -1e4), (1e100, 3e100)])
def test_the_units_make_no_difference(gain, offset):
    counts = np.random.default_rng(0).poisson(photograph(100) / 10)
    plain, scaled = foe.estimate_noise(counts), foe.estimate_noise(counts * float(gain) + offset)
    assert (scaled.sigma / gain, scaled.gain / gain) == pytest.approx(
        (plain.sigma, plain.gain), 1e-3
    )


#: Texture that is as fine as noise and fills the field cannot be told from it, and is left out.
SPECIMENS = {draw: odds for draw, odds in SCENES.items() if draw not in (rough, receding)}


@pytest.mark.parametrize("seed", range(12))
def test_a_result_is_no_further_from_the_truth_than_its_raw_image(seed):
    random = np.random.default_rng(seed)
    for planes in (1, 1, 1, 1, 8):
        shape = planes, *random.integers(64, 160 if planes == 1 else 80, 2).tolist()
        image = recording(random, shape, SPECIMENS)
        raw, truth = image.pixels.squeeze(), image.clean.squeeze()
        assert rms(foe.denoise(raw), truth) <= 1.01 * rms(raw, truth), image.traits


def test_no_field_that_is_full_of_spots_or_of_grain_is_erased():
    random = np.random.default_rng(0)
    for _ in range(300):
        image = recording(random, (1, *random.integers(64, 128, 2).tolist()), {crowd: 2, grain: 1})
        raw, truth = image.pixels[0], image.clean[0]
        error = rms(foe.denoise(raw, model="fast"), truth)
        assert error < max(1.2 * rms(raw, truth), 0.3 * truth.std()), image.traits


@pytest.mark.parametrize("draw", range(6))
def test_a_crowd_of_undersampled_spots_is_not_taken_for_photons(draw, random):
    places = random.random(random.integers(100, 200, 2)) < random.uniform(0.04, 0.08)
    spots = ndimage.gaussian_filter(
        places * random.lognormal(0, 0.4, places.shape), 0.55 + draw / 20
    )
    light = random.uniform(1, 20) + random.uniform(100, 400) * spots
    raw = random.poisson(light)
    assert rms(foe.denoise(raw, model="fast"), light) < 1.1 * rms(raw, light)


@pytest.mark.parametrize("width", [0.6, 0.8, 1.0])
def test_spots_on_exact_zeros_are_not_the_noise_of_a_padded_field(width):
    random, points = np.random.default_rng(0), np.zeros((120, 120))
    points[10::20, 10::20] = random.uniform(1e4, 3e4, (6, 6))
    raw = random.poisson((ndimage.gaussian_filter(points, width) - 100).clip(0))
    assert foe.denoise(raw)[points > 0] == pytest.approx(raw[points > 0], rel=0.05)


def is_gradual(images):
    """Return whether σ at coarse scales changes by under 30% a step, or 50% beside a low guess."""
    noises = [foe.estimate_noise(each) for each in images]
    low = np.full(1, 0.15)
    powers = [n.sigma**2 * (n.shape.power(low, low).item() if n.shape else 1) for n in noises]
    sure = np.array([not each.unsure for each in noises])
    steps = np.exp(np.abs(np.diff(np.log(powers))) / 2)
    return (steps < np.where(sure[1:] & sure[:-1], 1.3, 1.5)).all()


@pytest.mark.parametrize("seed", range(4))
def test_the_estimate_has_no_cliff_as_the_contrast_the_density_or_the_crop_changes(seed):
    random = np.random.default_rng(seed)
    width, chance, noise = (
        random.uniform(1.2, 3),
        random.random((200, 200)),
        noisy(np.zeros((200, 200)), 1, seed + 9),
    )

    def image(density, contrast):
        spots = ndimage.gaussian_filter(1.0 * (chance < density), width)
        return noise + contrast * spots / spots.std()

    assert is_gradual(image(0.2, each) for each in np.geomspace(0.1, 50, 30))
    assert is_gradual(image(each, 6) for each in np.geomspace(0.001, 0.5, 30))
    assert is_gradual(image(0.2, 6)[:side, :side] for side in range(48, 200, 5))


@pytest.mark.parametrize("seed", range(3))
def test_grass_in_perspective_is_no_noise(seed):
    top, left = np.random.default_rng(seed).integers((330, 0), (380, 380))
    grass = data.camera()[top : top + 128, left : left + 128]
    assert rms(foe.denoise(grass), grass) < 4


def dense_specimens(random):
    """Yield photon counts without an empty place."""
    gravel = ndimage.gaussian_filter(1.0 * data.gravel()[:256, :256], 3)
    yield 5000 * (1 + 0.1 * stats.zscore(gravel, None))
    height = ndimage.gaussian_filter(random.normal(size=(257, 257)), 2.5)
    yield 3000 * (1 + 0.08 * stats.zscore(height[1:, 1:] - height[:-1, :-1], None))
    yield 20 + 4000 * ndimage.gaussian_filter(1.0 * (random.random((256, 256)) < 0.1), 1.6)


@pytest.mark.parametrize("seed", range(3))
def test_a_dense_specimen_is_no_correlated_noise(seed):
    random = np.random.default_rng(seed)
    for light in dense_specimens(random):
        noise = foe.estimate_noise(counts := random.poisson(light))
        assert noise.shape is None and noise.sigma == pytest.approx(light.mean() ** 0.5, rel=0.1)
        assert rms(foe.denoise(counts, model="fast"), light) < 0.6 * rms(counts, light)


@pytest.mark.parametrize("frames", [2, 3, 5])
def test_a_sliding_mean_is_found_and_its_planes_are_linked(frames):
    still = np.stack([ndimage.gaussian_filter(photograph(96), 1)] * 24)
    movie = ndimage.uniform_filter1d(noisy(still, 30), frames, 0)
    assert foe.estimate_noise(movie).span == pytest.approx(frames, rel=0.3)
    linked, apart = (foe.denoise(movie, model="fast", linked_axes=axes) for axes in ("auto", ()))
    assert rms(linked, still) < 0.8 * rms(apart, still)


def test_noise_that_falls_with_the_brightness():
    counts = np.random.default_rng(0).poisson(3 + ndimage.gaussian_filter(photograph(), 1) / 5)
    variance = foe.estimate_noise(1000 - counts).variance(1000 - np.array([8, 20, 40]))
    assert variance == pytest.approx([8, 20, 40], rel=0.2)


def test_dark_spots_of_great_contrast_get_no_absurd_variance(random):
    for _ in range(60):
        places = random.random(random.integers(64, 128, 2)) < random.uniform(0.001, 0.003)
        light = ndimage.gaussian_filter(places * 10 ** random.uniform(5, 7), random.uniform(1, 2))
        inverted = -np.rint(random.poisson(light + random.uniform(1, 30)) / 12)
        assert foe.estimate_noise(inverted).variance(inverted).max() <= np.ptp(inverted) ** 2


def test_edges_that_move_are_not_the_noise_of_a_still_scene(random):
    for _ in range(10):
        blobs = ndimage.gaussian_filter(random.normal(size=(8, 70, 70)), (1.5, 2, 2))
        scene = -200.0 * (blobs > 1.2 * blobs.std()) + photograph(70)
        levels = random.uniform(0.7, 1.6, (8, 1, 1))
        assert foe.estimate_noise(scene + levels * random.normal(size=scene.shape)).sigma < 5


def test_no_plane_rises_above_a_low_guess():
    noise = SurveyedNoise(1.0, typical=(0, 0, 5))
    assert factor_of(Level(0, 2 * np.log(3)), [noise]) == pytest.approx(3)
    assert factor_of(Level(0, 2 * np.log(3)), [replace(noise, unsure=True)]) == 1
    assert factor_of(Level(0, -2 * np.log(3)), [replace(noise, unsure=True)]) == pytest.approx(
        1 / 3
    )
