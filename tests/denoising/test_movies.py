"""Movies that move, that repeat, and that a scanner has spoiled."""

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage, signal

import napari_foe as foe
from napari_foe.image import Image, blocks
from napari_foe.movies.motion import find_motion
from napari_foe.movies.repeats import LocalLowRank
from napari_foe.movies.warping import Motion, grid_shape
from napari_foe.pipeline.plan import Plan
from napari_foe.solving.observation import Observation

from common import noisy, photograph, rms

SCENE = ndimage.gaussian_filter(photograph(240), 1.0) / 16
STILL = np.stack([SCENE[60:140, 60:156]] * 24)


def gain(result, other, truth):
    return 20 * np.log10(rms(other, truth) / rms(result, truth))


def counted(light, seed=0):
    return np.random.default_rng(seed).poisson(np.maximum(light, 0))


def filmed(shifts, side=80):
    """Return frames in which the specimen lies further down and right by `shifts`."""
    grid = np.indices((side, side)) + 80.0
    return np.stack(
        [ndimage.map_coordinates(SCENE, grid - each, mode="reflect") for each in shifts]
    )


def motion_of(kind):
    random, time = np.random.default_rng(1), np.arange(20.0).reshape(-1, 1, 1, 1)
    fields = ndimage.gaussian_filter(random.normal(size=(2, 80, 80)), (0, 20, 20))
    return {
        "drift": time * np.reshape([0.3, -0.45], (2, 1, 1)),
        "panning": time * np.reshape([0.5, 3], (2, 1, 1)),
        "shaking": random.normal(0, 2, (20, 2, 1, 1)),
        "flow": 3 * fields / fields.std() * np.sin(time / 2),
    }[kind]


def cells(frames, side=48, seed=0):
    random, movie = np.random.default_rng(seed), np.ones((frames, side, side))
    for centre in random.uniform(0, side, (8, 2)):
        trace = signal.lfilter([1], [1, -0.85], random.random(frames) < 0.03)
        body = np.exp(-(np.sum((np.indices((side, side)).T - centre) ** 2, axis=-1).T ** 2) / 300)
        movie += body * (0.5 + trace[:, None, None])
    return 3 * movie


def test_warping_is_scipys_and_comes_back():
    frames, random = filmed(np.zeros((2, 2, 1, 1)), 48), np.random.default_rng(0)
    shifts = ndimage.gaussian_filter(
        random.normal(0, 6, (2, 2, *grid_shape((48, 48)))), (0, 0, 3, 3)
    )
    motion, inner = Motion(shifts.astype("f4"), (48, 48), (48, 48)), np.s_[..., 10:-10, 10:-10]
    still, _ = motion.registered(frames)
    grid = np.indices((48, 48))
    places = grid + [ndimage.map_coordinates(each, grid / 8, order=1) for each in shifts[1]]
    np.testing.assert_allclose(
        still[1][inner], ndimage.map_coordinates(frames[1], places)[inner], atol=0.1
    )
    np.testing.assert_allclose(motion.moving(still)[inner], frames[inner], atol=0.15)


@pytest.mark.parametrize("kind", ["drift", "panning", "shaking"])
def test_the_path_is_found_to_a_fraction_of_a_pixel(kind):
    shifts = motion_of(kind)
    plan = Plan(Image.of(counted(filmed(shifts))), foe.Settings(model="fast"))
    plan.run()
    errors = np.diff(plan.tracks.path()[:, 1:] - shifts[..., 0, 0], axis=0)
    assert rms(errors) < 0.2 and "The specimen moved" in str(plan.tracks)


@pytest.mark.parametrize(
    ("kind", "least"), [("drift", 4.2), ("panning", 2), ("shaking", 3.5), ("flow", 2)]
)
def test_planes_are_linked_along_the_motion_and_not_registered(kind, least):
    movie = counted(truth := filmed(motion_of(kind)))
    result = foe.denoise(movie)
    assert gain(result, foe.denoise(movie, linked_axes=()), truth) > least
    assert gain(result, foe.denoise(movie, motion="none"), truth) > least / 3


def test_no_motion_is_found_in_noise_a_still_movie_or_a_z_stack():
    depth = 12 * ndimage.gaussian_filter(noisy(np.zeros(STILL.shape), 1, 3), 2)
    for truth in (0 * STILL, STILL, depth):
        assert find_motion(noisy(truth, 1), 24) is None


def test_a_bright_moving_scene_keeps_its_finest_detail():
    truth = np.stack([40 * photograph(128)[:64, n : n + 64] for n in range(0, 24, 2)]) / 16
    movie = noisy(truth, 1)
    assert rms(foe.denoise(movie, 1), truth) < rms(foe.denoise(movie, 1, linked_axes=()), truth)


def test_the_courses_span_what_numpys_svd_finds():
    random = np.random.default_rng(0)
    pictures = ndimage.gaussian_filter(random.normal(0, 8, (3, 32, 32)), (0, 2, 2))
    truth = np.tensordot(random.normal(size=(60, 3)), pictures, 1)
    repeats = LocalLowRank(Observation(movie := noisy(truth, 1), np.ones(truth.shape, bool)))
    strengths = np.linalg.svd((movie - movie.mean(axis=0)).reshape(60, -1), compute_uv=False)
    assert repeats.rank == 3
    changes, [courses] = repeats.changes.reshape(60, -1), repeats._courses
    residual = changes - courses @ (courses.T @ changes)
    assert np.linalg.norm(residual) == pytest.approx(np.linalg.norm(strengths[3:]), rel=0.01)


def test_a_calcium_movie_beats_its_best_truncated_svd():
    movie = counted(truth := cells(240))
    u, s, v = np.linalg.svd(movie.reshape(240, -1), full_matrices=False)
    peers = [((u[:, :n] * s[:n]) @ v[:n]).reshape(truth.shape) for n in range(1, 12)]
    assert gain(foe.denoise(movie), min(peers, key=lambda each: rms(each, truth)), truth) > 3


def test_a_still_movie_beats_its_mean_and_keeps_what_happens_once():
    truth = np.stack([SCENE[60:124, 60:124]] * 100)
    points = np.zeros(truth.shape)
    points[30, 20, 40] = points[np.arange(50, 70), 45, np.arange(10, 50, 2)] = 1
    events, movie = 53 * ndimage.gaussian_filter(points, (0, 1.3, 1.3)), noisy(truth, 1)
    plain = foe.denoise(movie)
    assert gain(plain, movie.mean(axis=0), truth) > 1
    ours, raw = (
        np.sum((each - truth) * events, axis=(1, 2))
        for each in (foe.denoise(movie + events), movie + events)
    )
    assert ours[30] > 0.85 * raw[30] and ours[50:70].sum() > 0.85 * raw[50:70].sum()


def test_voltage_spikes_keep_their_height():
    cell = np.hypot(*np.mgrid[-20:20, -20:20]) < 8
    spikes = np.arange(200) % 23 == 9
    movie = counted(30 * (0.3 + cell * (1 + 0.1 * spikes[:, None, None])))
    raw, ours = (each[:, cell].mean(axis=1) for each in (movie, foe.denoise(movie)))
    assert np.cov(ours, spikes)[0, 1] > 0.85 * np.cov(raw, spikes)[0, 1]


def test_a_moving_specimen_keeps_a_line_of_the_detector_and_gets_no_other():
    truth = filmed(np.random.default_rng(0).normal(0, 2, (32, 2, 1, 1)))
    truth[..., 30] += 0.4
    columns = (foe.denoise(noisy(truth, 1), 1) - truth).mean(axis=1)
    ridges = columns[:, 1:-1] - (columns[:, 2:] + columns[:, :-2]) / 2
    assert np.abs(ridges[:, 4:-4]).max() < 0.15


def test_spectral_bands_are_linked():
    dyes = np.stack([SCENE[n : n + 80, n : n + 80] for n in (0, 70, 150)])
    truth = np.tensordot(np.exp(-(((np.arange(24)[:, None] - [5, 11, 18]) / 3) ** 2)), dyes, 1)
    bands = noisy(truth, 1)
    assert gain(foe.denoise(bands), foe.denoise(bands, linked_axes=()), truth) > 3


def test_blocks_of_a_long_movie_leave_no_seam_and_dask_gives_the_same(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 312_000)
    movie = counted(truth := cells(200, 72))
    cuts = Plan(Image.of(movie), foe.Settings(model="fast")).blocks.cuts(0)
    result = foe.denoise(movie, model="fast")
    np.testing.assert_array_equal(
        foe.denoise(da.from_array(movie, 30), model="fast").compute(), result
    )
    errors = np.sqrt(np.mean((result - truth) ** 2, axis=(1, 2)))
    seam = cuts[1].kept.start
    # The error follows the cells' activity, so the frames nearby are the yardstick.
    assert errors[seam - 1 : seam + 1].max() < 1.3 * np.median(errors[seam - 8 : seam + 8])
    assert rms(*(result - truth)[seam - 1 : seam + 1]) < 1.5 * np.median(errors)


def test_lines_that_a_scanner_has_shifted_are_found():
    truth = STILL.copy()
    truth[:, 1::2] = SCENE[61:140:2, 58:154]
    found = foe.estimate_noise(movie := counted(truth))
    assert found.comb == 2 and found.gain == pytest.approx(1, rel=0.15)
    plain, removed = rms(foe.denoise(counted(STILL)), STILL), foe.denoise(movie)
    assert rms(foe.denoise(movie, line_shift="keep"), truth) < 1.19 * plain
    assert rms(removed, STILL) < 1.19 * plain
    check = foe.check(movie, removed)
    assert check.passed and "the shift of every second line removed" in check.corrections


@pytest.mark.parametrize("seed", range(2))
def test_pixels_that_every_frame_lacks_are_filled_in_from_their_neighbours(seed):
    known = np.random.default_rng(seed).random(STILL.shape[1:]) > 0.03
    known[1::2, -2:] = False
    errors = foe.denoise(counted(STILL, seed), mask=known) - STILL
    assert rms(errors[:, ~known]) < 2 * rms(errors[:, known])


def test_neither_a_lone_spot_nor_a_fine_grating_passes_for_shifted_lines():
    random, (rows, columns) = np.random.default_rng(0), np.indices(SCENE.shape)
    for left in range(2, 20):
        spot = 500 * np.exp(-((rows - 20) ** 2 + (columns - left) ** 2) / random.uniform(1, 8))
        stripes = 1 + 0.8 * np.cos(random.uniform(2, 3) * rows + random.uniform(0.8, 2) * columns)
        assert not any(foe.estimate_noise(counted(x)).comb for x in (3 + spot, 9 * SCENE * stripes))


def test_a_bare_grating_that_nearly_alternates_from_row_to_row_is_no_comb(random):
    rows, columns = np.indices(random.integers(64, 200, 2))
    for down, across in random.uniform((1.8, 0.3), (3, 0.9), (30, 2)):
        light = 100 + 60 * np.cos(down * rows + across * columns)
        assert not foe.estimate_noise(random.poisson(light)).comb


def test_a_ripple_is_found_and_kept_or_removed():
    rows, columns = np.indices(STILL.shape[1:])
    phases = np.random.default_rng(0).uniform(0, 7, (24, 1, 1))
    ripple = 4.5 * np.sin(0.31 * rows + 0.9 * columns + phases)
    movie, plain = counted(STILL) + ripple, rms(foe.denoise(counted(STILL)), STILL)
    assert foe.estimate_noise(movie).gain == pytest.approx(1, rel=0.15)
    assert rms(foe.denoise(movie), STILL + ripple) < 1.26 * plain
    assert rms(foe.denoise(movie, stripes="rows"), STILL) < 1.5 * plain


@pytest.mark.parametrize("seed", range(3))
def test_a_band_of_stimulus_light_costs_the_other_frames_next_to_nothing(seed):
    """Its edges are a time course of their own, which takes a little noise along."""
    movie, others = counted(STILL, seed), np.arange(24) % 6 != 2
    lit = movie.copy()
    lit[~others, 30:45] = 255
    errors = [
        rms(each, STILL[others]) for each in (foe.denoise(lit)[others], foe.denoise(movie[others]))
    ]
    assert errors[0] < 1.1 * errors[1]


def test_channels_that_alternate_are_each_linked_with_themselves():
    truth = STILL.copy()
    truth[1::2] = SCENE[140:220, 20:116] / 2
    movie = counted(truth)
    result = foe.denoise(movie)
    for first in (0, 1):
        assert rms(result[first::2], truth[first::2]) < 1.1 * rms(
            foe.denoise(movie[first::2]), truth[first::2]
        )


def test_the_dark_edge_of_a_scan_does_not_move_with_the_specimen():
    random = np.random.default_rng(0)
    scene = 10 + 30 * ndimage.gaussian_filter(random.standard_normal((128, 140)), 2.5)
    truth = np.stack([scene[:, left : left + 128] for left in (0, *[7] * 9)]).clip(1)
    truth[..., :3] *= 0.3
    result = foe.denoise(random.poisson(truth))
    assert abs(np.mean((result - truth)[0], axis=0)).max() < 1.2


@pytest.mark.filterwarnings("ignore:No noise was found")
def test_a_linked_channel_without_noise_comes_back_as_it_is():
    mask = np.broadcast_to(STILL[0] > STILL.mean(), STILL.shape)
    movie = np.stack([counted(STILL), mask])[:, :8]
    assert (foe.denoise(movie, channel_axis=0, model="fast")[1] == movie[1]).all()


def test_a_movie_in_a_temporal_basis_is_the_same_on_any_number_of_threads():
    movie = counted(cells(60, 96) * np.linspace(0.2, 30, 96) ** 2)
    plan = Plan(Image.of(movie), foe.Settings())
    assert len(next(plan.steps(next(iter(plan.blocks)))).results) == 2
    with foe.threads(1):
        alone = plan.run()
    with foe.threads(2):
        np.testing.assert_array_equal(plan.run(), alone)


@pytest.mark.parametrize("seed", range(3))
def test_a_faint_vibration_of_the_whole_field_is_kept(seed):
    random, scene = np.random.default_rng(seed), ndimage.gaussian_filter(photograph(96), 1)
    truth = np.stack(
        [ndimage.shift(scene, random.normal(0, 0.1, 2), mode="reflect") for _ in range(50)]
    )
    vibration = truth - truth.mean(axis=0)
    result = foe.denoise(random.normal(truth, np.linalg.norm(vibration) / 31))
    assert np.vdot(result, vibration) > 0.7 * np.vdot(vibration, vibration)
