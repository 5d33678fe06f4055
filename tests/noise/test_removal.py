"""What `denoise` makes of each kind of noise, against the truth and a Gaussian blur."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile
from scipy import ndimage
from skimage import data

import napari_foe as foe
from napari_foe.image import Image
from napari_foe.noise.data_term import scaling
from napari_foe.pipeline.plan import MENDED, Plan

from common import both_methods, noisy, photograph, rms

CLEAN = photograph(160)
WHITE = noisy(0 * CLEAN, 1)
CHANCE = np.random.default_rng(1).random(CLEAN.shape)
RAMP = np.linspace(-1, 1, 160)
FLAT_FIELD = 6 * (1 + 2 * RAMP**2 + 2 * RAMP[:, None] ** 2)
LINES = ndimage.gaussian_filter1d(WHITE, 1.5, axis=1) * 46


def denoise(image, *sigma, **options):
    method = options.get("method", "foe")
    return foe.denoise(image, *sigma, **({"model": "fast"} if method == "foe" else {}), **options)


def loss(image, other, truth):
    """Return by how many dB `image` is further from the `truth` than `other` is."""
    return 20 * np.log10(rms(image, truth) / rms(other, truth))


def best_blur(image, truth):
    blurs = (ndimage.gaussian_filter(image * 1.0, width) for width in np.geomspace(0.5, 11, 10))
    return min(blurs, key=lambda blur: rms(blur, truth))


def spots(width, period=16, side=128):
    points = np.zeros((side, side))
    points[period // 2 :: period, period // 2 :: period] = 1
    blurred = ndimage.gaussian_filter(points, width, mode="constant")
    return blurred / blurred.max(), points > 0


def test_noise_along_scan_lines_is_whitened():
    image = CLEAN + LINES
    assert loss(denoise(image), best_blur(image, CLEAN), CLEAN) < -1


@both_methods
@pytest.mark.parametrize("given", [False, True])
def test_a_level_that_varies_over_the_field(method, given):
    clean, sigmas = photograph(256), ndimage.zoom(FLAT_FIELD, 1.6)
    image = noisy(clean, sigmas)
    result = denoise(image, sigmas if given else None, method=method)
    assert loss(result, denoise(image, 6, method=method), clean) < -2.5
    centre = np.s_[100:156, 100:156]
    assert loss(result[centre], denoise(image, 25, method=method)[centre], clean[centre]) < -1


@both_methods
def test_planes_of_very_different_exposure(method):
    sigmas = np.array([3.0, 30, 30, 3, 12, 3, 30])
    stack = noisy(np.stack([CLEAN[:96, :96]] * 7), sigmas[:, None, None])
    result = denoise(stack, method=method, linked_axes=())
    for plane, raw, sigma in zip(result, stack, sigmas, strict=True):
        assert loss(plane, denoise(raw, sigma, method=method), CLEAN[:96, :96]) < 0.5


def test_sigma_as_an_array_follows_the_axes():
    sigmas = np.array([[5.0, 20], [10, 40], [30, 3]])[:, None, None, :]
    stack = noisy(np.zeros((3, 24, 32, 2)), sigmas)
    result = denoise(stack, sigmas, channel_axis=3, linked_axes=())
    for time, channel in np.ndindex(3, 2):
        sigma = sigmas[time, 0, 0, channel]
        alone = denoise(stack[time, ..., channel], sigma)
        assert rms(result[time, ..., channel], alone) < 0.03 * sigma
    with pytest.raises(ValueError, match=r"array for sigma must have the image's shape"):
        denoise(stack, np.ones((5, 5)), channel_axis=3)


@both_methods
def test_a_cameras_maps(method):
    random, light = np.random.default_rng(0), 2 + CLEAN / 20
    gain, offset = random.normal(2, 0.15, CLEAN.shape), random.normal(100, 5, CLEAN.shape)
    read = 2.5 * random.lognormal(0, 0.7, CLEAN.shape)
    frame = offset + gain * random.poisson(light) + read * WHITE
    noise, truth = foe.Noise.from_camera(gain, offset, read**2), 100 + 2 * light
    assert (
        loss(denoise(frame, noise=noise, method=method), denoise(frame, method=method), truth)
        < -0.3
    )
    with pytest.raises(ValueError, match="Crop the map"):
        denoise(frame[:100], noise=noise, method=method)


@pytest.mark.parametrize("mean", [0.05, 0.3, 3])
def test_few_photons_keep_their_light(mean):
    light = mean * ndimage.gaussian_filter(CLEAN, 3) / CLEAN.mean()
    counts = np.random.default_rng(0).poisson(light)
    result = denoise(counts)
    assert result.mean() == pytest.approx(counts.mean(), rel=0.04)
    assert rms(result, light) < 0.22 * rms(counts, light)


def test_the_dimmest_light_is_smoothed_widely_and_a_bright_spot_is_not():
    light = 0.08 * ndimage.gaussian_filter(photograph(256), 5) / 128
    light[100:103, 100:103] = 30
    counts, noise = np.random.default_rng(0).poisson(light), foe.Noise(0.3, 1, 0.09, floor=0.13)
    result = foe.denoise(counts, noise=noise)
    tiled = foe.denoise(counts, noise=noise, region=np.s_[150:, 171:])
    assert np.abs(tiled - result[150:, 171:]).max() < 0.05 * noise.sigma
    assert result[100:103, 100:103].mean() == pytest.approx(
        counts[100:103, 100:103].mean(), rel=0.1
    )
    assert loss(result[130:], ndimage.gaussian_filter(counts * 1.0, 5)[130:], light[130:]) < 0


def test_bright_spots_among_single_photons():
    points = np.random.default_rng(0).random((192, 192)) < 0.001
    light = 0.005 + 20 * 2 * np.pi * 1.5**2 * ndimage.gaussian_filter(points * 1.0, 1.5)
    counts = np.random.default_rng(1).poisson(light)
    result = denoise(counts)
    assert loss(result, denoise(counts, noise=foe.Noise(1, 1, 1)), light) < 0.5
    assert loss(result, counts, light) < -3


@both_methods
def test_clipped_noise_leaves_no_haze_on_black_or_white(method):
    clean = np.tile(np.repeat([2.0, 60, 128, 250], 40), (160, 1))
    result = denoise((clean + 20 * WHITE).clip(0, 255).round().astype("u1"), method=method)
    assert [result[:, :35].mean(), result[:, -35:].mean()] == pytest.approx([2, 250], abs=1.5)


def test_a_raw_scmos_frame_gets_no_black_specks(data):
    movie = tifffile.imread(data / "stacks" / "real" / "scmos.tif")
    truth = ndimage.median_filter(movie.mean(axis=0), 3)
    assert (denoise(movie[0]) - truth).min() > -2.2 * np.std(movie[0] - truth)


@both_methods
@pytest.mark.parametrize(
    ("spoil", "most"),
    [
        (lambda image: image + (CHANCE < 0.003) * (100 + 200_000 * CHANCE), 0.3),
        (lambda image: image - (CHANCE < 0.003) * 300, 0.3),
        (lambda image: np.where(CHANCE < 0.03, 255 * (CHANCE < 0.015), image), 0.7),
    ],
    ids=["hot", "dead", "salt and pepper"],
)
def test_outliers_cost_little(method, spoil, most):
    image = CLEAN + 10 * WHITE
    assert loss(denoise(spoil(image), method=method), denoise(image, method=method), CLEAN) < most


def test_outliers_are_counted_once_or_kept():
    image = 100 + WHITE
    hot = ([0, 40, 40, 41, 79, 80, 159], [0, 40, 41, 90, 80, 120, 7])
    image[hot] += 50
    plan = Plan(Image.of(image), foe.Settings(model="fast", tile=40))
    assert np.abs(plan.run() - 100).max() < 1.5
    assert plan.counts == {MENDED: 7}
    assert denoise(image, hot_pixels="keep")[hot].min() > 140


@pytest.mark.parametrize("seed", range(3))
def test_among_hot_pixels_a_narrow_spot_that_blinks_is_kept(seed):
    random = np.random.default_rng(seed)
    movie, hot = random.normal(size=(9, 96, 96)), np.s_[:, 8::16, 8::16]
    shape, centres = spots(0.6, 32, 96)
    movie[hot] += 12
    movie[4] += 12 * shape
    result = foe.denoise(movie, noise=foe.Noise(1, defects=True), linked_axes=(0,))
    assert (
        np.abs(result[hot]).max() < 1 and result[4, centres].min() > 0.7 * movie[4, centres].min()
    )


def test_a_spot_that_lights_only_two_pixels_is_no_hot_pixel(random):
    image = random.normal(size=(128, 128))
    for row, column in np.ndindex(6, 6):
        row, column, height = 12 + 20 * row, 12 + 20 * column, random.uniform(60, 300)
        down, across = random.permutation([0, random.choice([-1, 1])])
        image[row, column] += height
        image[row + down, column + across] += height * random.uniform(0.15, 0.7)
    assert (denoise(image)[12::20, 12::20] > 0.8 * image[12::20, 12::20]).all()


def test_a_real_hot_pixel(data):
    stack = tifffile.imread(data / "defects" / "hot_pixel.tif")[:, :160, 200:360]
    result = denoise(stack, channel_axis=0)
    assert result[:, 80, 82] == pytest.approx([13, 31], abs=4)


def test_the_detail_of_a_sharp_photograph_is_no_outlier():
    plan = Plan(Image.of(noisy(data.camera()[256:, 256:], 2)), foe.Settings(model="fast"))
    plan.run()
    assert plan.counts.get(MENDED, 0) < 256**2 / 2000


def test_a_thin_line_keeps_its_ends():
    image = WHITE[:48, :48].copy()
    image[20, 10:30] += 40
    assert denoise(image, 1)[20, 10:30].min() > 35


@pytest.mark.parametrize(("width", "period"), [(0.8, 16), (1.3, 16), (0.8, 7), (1.3, 9)])
@pytest.mark.parametrize("peak", [30, 100])
def test_spots_on_a_grid_keep_their_peak(width, period, peak):
    shape, centres = spots(width, period)
    assert denoise(noisy(peak * shape, 1))[centres].mean() > 0.95 * peak


@pytest.mark.parametrize("seed", range(3))
def test_scattered_narrow_spots_keep_their_peak(seed):
    random, (rows, columns) = np.random.default_rng(seed), np.indices((128, 128))
    centres = random.uniform(0, 127, (25 * 3**seed, 2))
    clean = sum(30 * np.exp(-((rows - r) ** 2 + (columns - c) ** 2) / 1.28) for r, c in centres)
    plan, at = (
        Plan(Image.of(noisy(clean, 1)), foe.Settings(model="fast")),
        np.rint(centres).astype(int),
    )
    assert np.mean(plan.run()[*at.T] / clean[*at.T]) > 0.95
    assert not plan.counts


@pytest.mark.parametrize(("name", "most"), [("grass", 2.35), ("gravel", 1.15)])
def test_clean_texture_is_left_nearly_alone(name, most):
    image = getattr(data, name)()
    noise = foe.estimate_noise(image)
    assert noise.unsure
    assert rms(foe.denoise(image[:256, :256], noise=noise), image[:256, :256]) < most


@both_methods
@pytest.mark.parametrize("stripes", ["rows", "columns", "both"])
def test_stripes_are_removed_on_request(method, stripes):
    clean = ndimage.gaussian_filter(CLEAN, 1) / 2
    rows, columns = noisy(np.zeros((160, 1)), 8, 1), noisy(np.zeros(160), 8, 2)
    image = clean + 12 * WHITE + rows * (stripes != "columns") + columns * (stripes != "rows")
    assert (
        loss(denoise(image, method=method, stripes=stripes), denoise(image, method=method), clean)
        < -1.5
    )


def test_removing_stripes_that_are_not_there_costs_little():
    image = CLEAN + 10 * WHITE
    assert loss(denoise(image, stripes="both"), denoise(image), CLEAN) < 0.25


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (CLEAN + LINES, {}),
        (CLEAN / 10 + FLAT_FIELD * WHITE, {}),
        (np.random.default_rng(0).poisson(CLEAN / 300), {}),
        (np.where(CHANCE < 0.03, 255, CLEAN + 10 * WHITE), {}),
        (CLEAN + 10 * WHITE + 8 * WHITE[:, :1], {"stripes": "rows"}),
    ],
    ids=["scan lines", "field", "photons", "salt", "stripes"],
)
def test_blocks_leave_no_seam(image, options):
    noise = foe.estimate_noise(image)
    whole, tiled = (denoise(image, noise=noise, tile=tile, **options) for tile in (None, 54))
    assert np.abs(whole - tiled).max() < 0.1 * noise.sigma


@pytest.mark.parametrize("shape", [(3, 5), (40, 1), (2, 3, 20, 31), (9, 200, 190)])
def test_light_is_put_back_under_a_mirrored_tent(shape):
    planes = expected = np.random.default_rng(0).normal(size=shape)
    for axis in (-1, -1, -2, -2):
        expected = ndimage.uniform_filter1d(expected, 9, axis)
    np.testing.assert_allclose(scaling._blurred(planes, 9), expected, atol=1e-12)


def test_no_more_is_removed_than_the_correlated_noise_that_was_read(random):
    grain = 100 + 30 * ndimage.gaussian_filter(random.normal(size=(128, 128)), 0.8)
    found = foe.estimate_noise(grain, background=np.ones(grain.shape, bool))
    low = replace(found, sigma=0.6 * found.sigma)
    assert 0.5 < rms(denoise(grain, noise=low), grain) / low.sigma < 1.1
    assert rms(denoise(grain, noise=low, strength=2), grain) / low.sigma > 1.2
    assert denoise(grain, noise=found).std() < 0.3 * grain.std()
