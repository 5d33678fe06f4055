"""What `estimate_noise` finds, against the noise that was put in."""

import io

import dask.array as da
import numpy as np
import PIL.Image
import pytest
import tifffile
from scipy import fft, ndimage
from skimage import data

import napari_foe as foe
from napari_foe.noise.maps import Extent
from napari_foe.noise.spectrum import Whitening, correlations

from common import Counted, noisy, photograph

CLEAN = photograph(384)
WHITE = noisy(0 * CLEAN, 1)


def poisson(light, seed=0):
    return np.random.default_rng(seed).poisson(light)


def sigmas(noise, shape):
    """Return the σ that the maps of `noise` give each pixel."""
    factors = [each.at(Extent.whole(shape)) for each in (noise.field, noise.planes) if each]
    return np.broadcast_to(noise.sigma * np.prod(np.broadcast_arrays(1, *factors), axis=0), shape)


@pytest.mark.parametrize("sigma", [3, 8, 25, 60])
@pytest.mark.parametrize("clean", [CLEAN, data.camera()], ids=["face", "with grass"])
def test_white_noise_is_found_as_nothing_more(clean, sigma):
    noise = foe.estimate_noise(noisy(clean, sigma))
    assert noise.sigma == pytest.approx(sigma, rel=0.06)
    assert noise == foe.Noise(noise.sigma, level=noise.level)


@pytest.mark.parametrize("peak", [6, 50, 1000])
def test_gain_and_offset(peak):
    noise = foe.estimate_noise(noisy(300 + 12 * poisson(peak * (0.05 + CLEAN / 255)), 6))
    assert noise.gain == pytest.approx(12, rel=0.1)
    assert noise.offset == pytest.approx(300 - 6**2 / 12, abs=0.05 * 12 * peak)


@pytest.mark.parametrize("mean", [0.05, 0.3])
def test_single_photons(mean):
    noise = foe.estimate_noise(poisson(mean * CLEAN / CLEAN.mean()).astype("u2"))
    assert (noise.gain, noise.offset) == (pytest.approx(1, abs=0.05), pytest.approx(0, abs=0.01))


def test_one_bit_counts():
    noise = foe.estimate_noise(poisson(CLEAN / 400) > 0)
    chances = np.array([0.1, 0.2, 0.35])
    assert noise.variance(chances) == pytest.approx(chances * (1 - chances), rel=0.15)


def test_a_variance_that_follows_no_line():
    """A logarithm of counts is noisiest in the dark."""
    light = 10 * np.exp(ndimage.gaussian_filter(CLEAN, 2) / 60)
    noise = foe.estimate_noise(np.log(poisson(light) + 0.5))
    counts = np.array([20, 60, 200])
    assert noise.variance(np.log(counts)) == pytest.approx(1 / counts, rel=0.3)


@pytest.mark.parametrize("widths", [(0.6, 0.6), (1, 1), (2, 2), (0, 1.5), (1.5, 0), (0, 0.45)])
def test_correlation_along_each_axis(widths):
    grain = ndimage.gaussian_filter(WHITE, widths)
    grain /= grain.std()
    noise = foe.estimate_noise(CLEAN + 15 * grain)
    true = np.mean(grain[1:] * grain[:-1]), np.mean(grain[:, 1:] * grain[:, :-1])
    assert noise.sigma == pytest.approx(15, rel=0.15)
    assert correlations(noise.spectrum) == pytest.approx(true, abs=0.07)
    assert noise.correlation == pytest.approx(np.mean(true), abs=0.07)


def test_whitening_does_not_amplify_the_ripples_of_an_interpolating_camera():
    grain = ndimage.uniform_filter(WHITE, 3)
    grain /= grain.std()
    noise = foe.estimate_noise(CLEAN + 15 * grain)
    white = Whitening(noise.shape).apply(15 * grain / noise.sigma)
    side = min(white.shape) // 8 * 8
    power = fft.dctn(white[:side, :side], norm="ortho") ** 2
    assert power.reshape(8, side // 8, 8, -1).mean(axis=(1, 3)).max() < 1.7


@pytest.mark.parametrize(("sigma", "quality"), [(7, 70), (12, 50), (5, 80)])
def test_the_noise_before_jpeg(sigma, quality):
    file = io.BytesIO()
    picture = noisy(30 + 0.75 * CLEAN, sigma).clip(0, 255).round().astype("u1")
    PIL.Image.fromarray(picture).save(file, "JPEG", quality=quality)
    cropped = np.array(PIL.Image.open(file))[3:, 5:]
    assert foe.estimate_noise(cropped).sigma == pytest.approx(sigma, rel=0.2)


def test_colours_with_their_own_and_with_common_noise():
    clean = data.astronaut()[:256, 128:384].astype(float)
    own = foe.estimate_noise(noisy(clean, [8, 12, 20]), rgb=True)
    assert [noise.sigma for noise in own] == pytest.approx([8, 12, 20], rel=0.08)
    assert own[0].colour_correlation == 0
    common = foe.estimate_noise(noisy(clean, 9) + 12 * WHITE[:256, :256, None], rgb=True)[1]
    assert common.sigma == pytest.approx(15, rel=0.05)
    assert common.colour_correlation == pytest.approx(12**2 / 15**2, abs=0.05)


def test_each_colour_under_a_bayer_mask():
    known = np.zeros((128, 128, 3), bool)
    known[::2, ::2, 0] = known[::2, 1::2, 1] = known[1::2, ::2, 1] = known[1::2, 1::2, 2] = True
    image = noisy(np.dstack([CLEAN[:128, :128] / 4] * 3), [8, 12, 20])
    noises = foe.estimate_noise(image, mask=known, rgb=True)
    assert [noise.sigma for noise in noises] == pytest.approx([8, 12, 20], rel=0.12)


RAMP = np.linspace(-1, 1, 384)
TILES = np.kron([[8, 16, 8], [24, 8, 12], [8, 8, 20]], np.ones((128, 128)))


@pytest.mark.parametrize(
    "true", [8 * (1 + RAMP**2 + RAMP[:, None] ** 2), TILES], ids=["flat", "tiles"]
)
def test_a_level_that_varies_over_the_field(true):
    found = sigmas(foe.estimate_noise(0.3 * CLEAN + true * WHITE), true.shape)
    assert np.percentile(np.abs(np.log(found / true)), 75) < 0.12


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
@pytest.mark.parametrize("levels", [np.linspace(4, 30, 12), [3, 30, 30, 3, 3, 30, 10, 3]])
def test_a_level_for_each_plane(levels, wrap):
    true = np.reshape(levels, (-1, 1, 1))
    stack = noisy(np.stack([CLEAN[:128, :128]] * len(true)), true)
    found = sigmas(foe.estimate_noise(wrap(stack)), stack.shape)
    assert found[:, 0, 0] == pytest.approx(levels, rel=0.12)


def test_a_long_lazy_stack_whose_noise_rises_is_not_read_whole():
    true = np.linspace(5, 20, 400)
    planes = Counted(noisy(np.zeros((400, 64, 64)), true[:, None, None]))
    noise = foe.estimate_noise(da.from_array(planes, (1, -1, -1)))
    assert sigmas(noise, planes.shape)[:, 0, 0] == pytest.approx(true, rel=0.1)
    assert len(planes.reads) < 80


def test_differences_between_planes_see_through_texture():
    stack = noisy(np.stack([data.grass()[:192, :192]] * 4), 5)
    noise = foe.estimate_noise(stack)
    assert (noise.sigma, noise.unsure) == (pytest.approx(5, rel=0.06), False)


@pytest.mark.parametrize("shared", [0, 0.5, 0.99])
def test_noise_that_planes_share_is_still_noise(shared):
    scene = CLEAN[:192, :192] + 10 * shared**0.5 * WHITE[:192, :192]
    noise = foe.estimate_noise(noisy(np.stack([scene] * 6), 10 * (1 - shared) ** 0.5, 1))
    assert noise.sigma == pytest.approx(10, rel=0.06)
    assert noise.shared == pytest.approx(shared, abs=0.06)


@pytest.mark.parametrize("seed", range(6))
def test_a_small_field_on_a_large_canvas(seed):
    canvas = np.zeros((4000, 4000), "f4")
    top, left = np.random.default_rng(seed).integers(0, 3700, 2)
    canvas[top : top + 300, left : left + 300] = noisy(CLEAN[:300, :300], 10)
    assert foe.estimate_noise(canvas).sigma == pytest.approx(10, rel=0.06)


@pytest.mark.parametrize(
    "image",
    [
        np.pad(noisy(CLEAN, 10), 300),
        np.pad(noisy(0 * CLEAN[:100, :100], 10), 100),
        np.minimum(noisy(CLEAN, 10), 170),
        np.maximum(noisy(CLEAN, 10), 20),
        noisy(data.brick(), 10),
        noisy(CLEAN + 30 * np.sin(2.5 * np.arange(384)), 10),
        np.where(WHITE[::-1] > 2, 255, noisy(CLEAN, 10, 1)),
    ],
    ids=["padding", "dark padding", "saturation", "black", "texture", "grating", "salt"],
)
def test_what_must_not_fool_it(image):
    noise = foe.estimate_noise(image)
    assert (noise.sigma, noise.gain, noise.correlation) == (pytest.approx(10, rel=0.1), 0, 0)


@pytest.mark.parametrize("size", [24, 200])
def test_a_drawing_in_two_tones_has_no_noise(size):
    assert foe.estimate_noise(255 * (CLEAN[:size, :size] > CLEAN[:size, :size].mean())).sigma == 0


def test_heavy_tails():
    read = 1.2 * np.random.default_rng(1).lognormal(0, 0.5, CLEAN.shape)
    assert foe.estimate_noise(poisson(CLEAN / 40) + read * WHITE).heavy_tails
    assert not foe.estimate_noise(poisson(CLEAN / 40) + 1.5 * WHITE).heavy_tails


def test_coarse_counts(data):
    """The truth is the scatter between neighbouring planes, which show nearly the same."""
    stack = tifffile.imread(data / "blur" / "grid.tif").astype(float)
    noise = foe.estimate_noise(stack)
    light, steps = (stack[1:] + stack[:-1]) / 2, np.diff(stack, axis=0)
    assert np.mean(noise.variance(light)) ** 0.5 == pytest.approx(steps.std() / 2**0.5, rel=0.12)
    assert noise.sigma >= 0.5


@pytest.mark.parametrize(
    ("shape", "seen"), [((384, 1), "rows"), ((1, 384), "columns"), ((1, 1), None)]
)
def test_stripes_are_seen_and_not_counted(shape, seen):
    noise = foe.estimate_noise(noisy(CLEAN, 12) + noisy(np.zeros(shape), 5, 1))
    assert (noise.sigma, noise.correlation, noise.stripes) == (pytest.approx(12, rel=0.05), 0, seen)


@pytest.mark.parametrize("seed", range(4))
def test_the_gain_of_narrow_spots_on_a_photon_or_two(seed):
    random, spots = np.random.default_rng(seed), np.zeros((24, 96, 96))
    spots[*random.integers(0, spots.shape, (150, 3)).T] = random.uniform(500, 1500, 150)
    light = 1 + seed / 4 + ndimage.gaussian_filter(spots, (1.3, 1.0, 1.0))
    assert foe.estimate_noise(random.poisson(light)).gain == pytest.approx(1, abs=0.4)


def test_grass_under_a_clean_sky_is_no_photon_noise():
    for left in range(260, 384, 20):
        assert not foe.estimate_noise(data.camera()[170:298, left : left + 128]).gain > 0.5
