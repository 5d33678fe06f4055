"""What stands clear of the noise in the raw data is in the result, and nothing else is."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage, special
from skimage import data as samples

import napari_foe as foe
from napari_foe.movies.repeats import LocalLowRank
from napari_foe.solving.observation import Observation

from common import both_methods, noisy, photograph, rms
from files import denoise, pixels

SCENE = ndimage.gaussian_filter(photograph(256), 1.5)
unsure = pytest.mark.filterwarnings("ignore:The noise could not be told", "ignore:No noise was")


def spots(places, width, shape):
    """Return Gaussian spots of unit light, each summed over the pixels."""
    rows, columns = (
        np.diff(special.ndtr((np.arange(n + 1) - at[:, None]) / width))
        for n, at in zip(shape, places.T, strict=True)
    )
    return rows.T @ columns


def grid(count, pitch, random):
    return np.indices((count, count)).reshape(2, -1).T * pitch + random.uniform(
        12, 20, (count**2, 2)
    )


def best_blur(image, truth, depths=(0,)):
    widths = (0.7, 1, 1.4, 2, 3, 4.5, 7)
    sizes = [(depth, width, width)[-image.ndim :] for depth in depths for width in widths]
    return min(rms(ndimage.gaussian_filter(image * 1.0, size), truth) for size in sizes)


@unsure
@pytest.mark.parametrize(("corner", "side"), [(100, 256), (0, 128), (300, 128), (200, 190)])
def test_clean_tissue_does_not_melt(corner, side):
    tissue = samples.immunohistochemistry()[corner:, corner:][:side, :side]
    assert rms(foe.denoise(tissue, rgb=True), tissue) < 1.5


def test_a_noise_that_may_be_texture_is_said_to_be_so(tmp_path, capsys):
    tissue = samples.immunohistochemistry()[100:356, 100:356]
    with pytest.warns(UserWarning, match="could not be told from fine texture"):
        foe.denoise(tissue, rgb=True)
    tifffile.imwrite(tmp_path / "in.tif", tissue)
    assert denoise(tmp_path / "in.tif", tmp_path / "out.tif") == 0
    assert "could not be told from fine texture" in capsys.readouterr().err


@both_methods
@pytest.mark.parametrize("width", [0.3, 0.4, 0.45, 0.6])
def test_narrow_spots_are_not_hot_pixels(method, width, random):
    places = grid(6, 26, random)
    light, at = (
        2000 * spots(places, width, random.integers(160, 200, 2)),
        tuple(places.astype(int).T),
    )
    result = foe.denoise(random.poisson(light + 20) + 100, method=method)
    assert ((result[at] - 120) / light[at]).min() > 0.8


@pytest.mark.parametrize("light", [0.3, 3, 30])
@pytest.mark.parametrize("shape", [(200, 200), (10, 64, 64)], ids=["plane", "stack"])
def test_a_blank_field_grows_no_specks(light, shape, random):
    result = foe.denoise(random.poisson(light, random.integers(shape, np.multiply(shape, 1.5))))
    assert np.abs(result - light).max() < 0.6 * light**0.5


def test_faint_spots_are_as_easy_to_count_as_in_the_raw_frame(random):
    def found(image):
        response = ndimage.gaussian_filter(image, 1.3) - ndimage.gaussian_filter(image, 4)
        peaks = np.argwhere(response == ndimage.maximum_filter(response, 7))
        peaks = peaks[np.argsort(-response[tuple(peaks.T)])[:600]]
        true = np.linalg.norm(peaks[:, None] + 0.5 - places, axis=-1).min(1) < 2.5
        return true[np.cumsum(~true) <= 5].sum()

    places, shape = grid(16, 22, random), (365, 365)
    light = 2 + ndimage.gaussian_filter(photograph(365), 8) / 40
    for number, photons in enumerate([45, 55, 70, 100]):
        light = light + photons * spots(places[number::4], 1.3, shape)
    raw = random.poisson(light)
    assert found(foe.denoise(raw)) >= found(raw * 1.0)


def test_one_brighter_frame_of_a_real_movie_stays_brighter(data):
    movie = tifffile.imread(data / "stacks/real/calcium.tif").astype(float)
    movie[10] *= 1.2
    raw, ours = (each.mean(axis=(1, 2)) for each in (movie, foe.denoise(movie)))
    assert ours[10] - ours[[9, 11]].mean() == pytest.approx(raw[10] - raw[[9, 11]].mean(), rel=0.1)


@pytest.mark.parametrize("rise", [0.3, 0.6])
def test_a_calcium_event_keeps_its_height_and_its_frame(rise, random):
    cell, time = np.hypot(*np.mgrid[-32:32, -32:32]) < 9, np.arange(60)
    course = rise * np.exp((30 - time) / 4) * (time >= 30)
    movie = random.poisson(1.5 + cell * (1.5 + 3 * course[:, None, None]))
    raw, ours = (each[:, cell].mean(1) for each in (movie, foe.denoise(movie)))
    raw, ours = raw - raw[:25].mean(), ours - ours[:25].mean()
    assert ours[30:33].sum() == pytest.approx(raw[30:33].sum(), rel=0.15)
    assert ours[29] < 0.3 * ours[30]


@unsure
def test_the_stripes_of_real_structured_illumination_stay(data):
    frames = tifffile.imread(data / "defects/sim_raw.tif").astype(float)
    raw, ours = (
        each - ndimage.gaussian_filter(each, 2, axes=(-2, -1))
        for each in (frames, foe.denoise(frames))
    )
    assert np.sum(raw * ours) > 0.85 * np.sum(raw**2)


def test_faint_stripes_stay(random):
    rows, columns = np.indices(random.integers(80, 120, 2))
    light = 10 + SCENE[rows, columns] / 15
    angles = [(a, p) for a in (0.2, 1.2, 2.3) for p in (0, 2.1, 4.2)]
    stripes = (
        0.2
        * light
        * [np.cos(1.6 * (rows * np.sin(a) + columns * np.cos(a)) + p) for a, p in angles]
    )
    result = foe.denoise(random.poisson(light + stripes))
    assert np.sum(result * stripes) > 0.85 * np.sum(stripes**2)


def test_unnamed_channels_lend_each_other_nothing(random):
    places = grid(5, 24, random).round() + 0.5
    own, at = 21 * spots(places, 1.3, (128, 128)), tuple(places.astype(int).T)
    shared = noisy(np.stack([SCENE[:128, :128] / 20] * 2), 1)
    change = foe.denoise(shared + np.stack([own, 0 * own]), 1)[1] - foe.denoise(shared[1], 1)
    assert abs(change[at].mean()) < 0.02


def test_dyes_in_a_colour_image_lend_each_other_nothing(random):
    blobs = [300 * spots(random.uniform(0, 128, (40, 2)), width, (128, 128)) for width in (2, 3)]
    dyes = 20 + np.dstack([*blobs, SCENE[:128, :128] / 10])
    error = foe.denoise(noisy(dyes, 4), rgb=True) - foe.denoise(
        noisy(dyes * [0, 1, 1], 4), rgb=True
    )
    assert abs(np.sum(error[..., 1] * blobs[0])) < 0.01 * np.sum(blobs[0] ** 2)


def test_labels_in_a_batch_come_back_as_they_are(tmp_path, capsys):
    labels = ndimage.label(ndimage.gaussian_filter(noisy(0 * SCENE, 1), 2) > 0.1)[0].astype("u2")
    (tmp_path / "in").mkdir()
    tifffile.imwrite(tmp_path / "in/labels.tif", labels)
    assert denoise(tmp_path / "in", tmp_path / "out") == 0
    assert (pixels(tmp_path / "out/labels.tif") == labels).all()
    assert "unchanged" in capsys.readouterr().err


def test_the_seam_of_a_mosaic_keeps_no_noise(random):
    sigma = np.where(np.arange(256) < 130, 6, 18) * np.where(np.arange(256) < 120, 1, 1.4)[:, None]
    image = random.normal(SCENE / 2, sigma)
    result = foe.denoise(image)
    assert rms(result, SCENE / 2) < best_blur(image, SCENE / 2)
    assert rms((result - SCENE / 2)[:, 126:142]) < 0.3 * rms(sigma[:, 126:142])


def test_one_bit_counts_are_better_than_blurred(random):
    chance = 1 - np.exp(-SCENE / 300)
    counts = (random.random(SCENE.shape) < chance).astype("u1")
    assert rms(foe.denoise(counts), chance) < best_blur(counts, chance)


def test_a_type_that_cannot_hold_the_image_is_refused(tmp_path, capsys):
    tifffile.imwrite(tmp_path / "in.tif", noisy(2000 + 130 * SCENE, 300).astype("u2"))
    assert denoise(tmp_path / "in.tif", tmp_path / "out.tif", "--dtype", "uint8") == 1
    assert "uint8 cannot hold" in capsys.readouterr().err
    assert not (tmp_path / "out.tif").exists()


def test_peaks_that_a_type_clips_are_counted():
    psf = spots(np.array([[7.5, 7.5]]), 2, (15, 15))
    image = (
        noisy(10 + 5500 * spots(np.array([[24.5, 24.5]]), 2.1, (48, 48)), 1).round().astype("u1")
    )
    count = np.count_nonzero(foe.deconvolve(image, psf) > 255.5)
    with pytest.warns(
        UserWarning, match=rf"^{count} pixel\(s\) of the result did not fit in uint8"
    ):
        foe.deconvolve(image, psf, dtype="u1")


@pytest.mark.parametrize("step", [0.7, 2])
def test_moving_particles_are_located_as_well_as_in_the_raw_movie(step, random):
    def error(movie):
        misses, offsets = [], np.arange(-3, 4) + 0.5
        for frame, places in zip(movie - 2.0, paths, strict=True):
            for place in places:
                (top, left), at = place.astype(int), place
                down, across = top + offsets[:, None], left + offsets
                for _ in range(10):
                    mass = frame[top - 3 : top + 4, left - 3 : left + 4]
                    mass = mass * np.exp(-((down - at[0]) ** 2 + (across - at[1]) ** 2) / 3.4)
                    at = np.array([np.sum(mass * down), np.sum(mass * across)]) / mass.sum()
                misses.append(at - place)
        return rms(np.array(misses))

    turns = random.uniform(0, 2 * np.pi, (20, 16))
    paths = 14 + grid(4, 32, random) + step * np.dstack([np.cos(turns), np.sin(turns)]).cumsum(0)
    raw = random.poisson([2 + 106 * spots(places, 1.3, (160, 160)) for places in paths])
    assert error(foe.denoise(raw)) < 1.02 * error(raw)


def test_a_faint_tomogram_with_a_missing_wedge_is_better_than_blurred(random):
    shape = random.integers((30, 60, 60), (40, 80, 80))
    centres = random.uniform(0, 1, (25, 3)) * shape
    balls = sum(np.linalg.norm(np.indices(shape).T - each, axis=-1).T < 5 for each in centres)
    depth, across = np.fft.fftfreq(shape[0])[:, None, None], np.fft.fftfreq(shape[2])
    truth = np.fft.ifftn(np.fft.fftn(balls) * (abs(depth) <= 1.73 * abs(across))).real
    raw = random.normal(truth, truth.std() / 0.05**0.5)
    blurs = (ndimage.gaussian_filter(raw, width) for width in (1.4, 2, 2.5, 3, 4))
    assert rms(foe.denoise(raw), truth) < min(rms(each, truth) for each in blurs)


def test_granules_stay_apart(random):
    """Dark granules of 5 σ, as in an electron micrograph, lie in pairs with a gap of three pixels."""
    granules = np.zeros((160, 160))
    for row, column in grid(6, 25, random).astype(int):
        granules[row - 2 : row + 3, column - 6 : column + 7] = np.r_[[1] * 5, [0] * 3, [1] * 5]
    gaps = ndimage.binary_erosion(ndimage.binary_closing(granules, np.ones((1, 5))) > granules)
    result = foe.denoise(random.normal(100 - 20 * granules, 10))
    assert result[gaps].mean() - result[granules > 0].mean() > 0.7 * 20


def test_a_dense_faint_grain_becomes_soft_and_grows_no_strokes(random):
    grain = ndimage.gaussian_filter(random.normal(size=random.integers(160, 240, 2)), 1.2)
    grain *= 0.35 / grain.std()
    result = foe.denoise(image := random.normal(grain))
    for axis in (0, 1):
        ours, true = (np.quantile(abs(np.diff(each, 2, axis)), 0.999) for each in (result, grain))
        assert ours < true
    assert rms(result, grain) < 1.05 * best_blur(image, grain)  # which is near the optimum here


@pytest.mark.parametrize(("share", "photons"), [(0.01, 3000), (0.02, 500), (0.005, 10_000)])
def test_a_crowd_of_spots_is_no_correlated_noise(share, photons, random):
    places = random.random(random.integers(110, 160, 2)) < share
    light = 2 + photons * ndimage.gaussian_filter(places, 1.9, output=float)
    image = random.poisson(light)
    assert rms(foe.denoise(image), light) < 0.7 * rms(image, light)


def test_blank_movies_get_no_time_courses():
    """A chance course in one patch would show as a blot that flickers."""
    for seed in range(12):
        movie = noisy(np.zeros((24, 144, 144)), 1, seed)
        assert LocalLowRank(Observation(movie, np.ones(movie.shape, bool))).rank == 0


def test_a_large_blank_field_has_no_specks_on_its_border_either(random):
    for shape in random.integers(400, 600, (4, 2)):
        assert np.abs(foe.denoise(random.normal(size=shape), 1)).max() < 0.5


def test_a_spot_that_lights_two_pixels_alone_is_no_pair_of_hot_pixels(random):
    light, (row, column) = np.zeros(random.integers(64, 120, 2)), random.integers(5, 55, 2)
    peaks = random.uniform(700, 1200, 2)
    light[row : row + 2, column : column + 2] = np.outer([1, 0.025], peaks)
    result = foe.denoise(random.normal(light))
    assert result[row, column : column + 2] == pytest.approx(peaks, rel=0.05)
