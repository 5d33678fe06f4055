"""The probes against plain NumPy, and what they keep of planted features."""

import numba
import numpy as np
import pytest
from scipy import ndimage

import napari_foe as foe
from napari_foe.physics.probes import (
    areas,
    feature_kernels,
    kernels,
    line_kernels,
    lines,
    pyramid,
    waves,
)
from napari_foe.survey.noise.patches import Cutout, patches_of

from common import noisy, photograph, rms


def white(*shape, seed=0):
    return noisy(np.zeros(shape), 1, seed).astype("f4")


@pytest.mark.parametrize("shape", [(2, 23, 30), (1, 1, 9), (1, 4, 1), (3, 11, 101), (9, 200, 192)])
def test_a_window_keeps_what_is_inside(shape):
    planes = white(*shape)
    sums, shares = (
        ndimage.gaussian_filter(each, 1.3, mode="constant", radius=4, axes=(1, 2))
        for each in (planes, np.ones(shape))
    )
    np.testing.assert_allclose(pyramid.blurred(planes, 1.3), sums / shares, atol=1e-5)
    np.testing.assert_allclose(pyramid.blurred(planes.astype(float), 1.3), sums / shares, atol=1e-5)


def test_every_level_of_noise_has_the_precision_that_is_claimed():
    for level, means in enumerate(pyramid.pyramid(white(200, 40, 52))):
        gains = np.outer(pyramid.precision(level, 40), pyramid.precision(level, 52))
        assert rms(means * gains) == pytest.approx(1, abs=0.15)


def test_the_scan_finds_the_strongest_contrast():
    variances = np.random.default_rng(0).uniform(0.5, 2, 9)
    data, gains = white(9, 3, 150), 1 + white(3, 150) ** 2
    for probes, weights in areas._probes(variances):
        expected = np.zeros(data.shape)
        for first, start, stop, last in probes:
            taps, others = np.zeros(9), last - first - (stop - start)
            taps[first:last], taps[start:stop] = -1 / max(others, 1), 1 / (stop - start)
            contrast = gains * np.tensordot(taps, data, 1) / np.sqrt(taps**2 @ variances)
            covered = expected[start:stop]
            np.copyto(covered, contrast, where=np.abs(contrast) > np.maximum(np.abs(covered), 2))
        best, _ = kernels.scan(data, gains, probes, weights, 2.0)
        assert expected.any()
        np.testing.assert_allclose(best, expected, atol=1e-4)


def test_noise_alone_gets_nothing_back():
    noise = white(20, 90, 90)
    assert rms(areas.lost_areas(noise, noise, None)) < 0.002
    assert waves.lost_waves(noise[0], np.ones_like(noise[0])) == 0


def test_patches_sum_what_numpy_sums():
    pixels = noisy(photograph(30), 5).clip(196)
    patches = patches_of([Cutout(pixels)], (196.0, np.inf), sparse=False)
    detail = np.abs(np.diff(np.diff(pixels), axis=0))
    for number, (top, left) in enumerate(patches.centre.astype(int) - 4):
        own, fine = (each[top : top + 8, left : left + 8] for each in (pixels, detail))
        assert patches.mean[number] == pytest.approx(own.mean())
        assert patches.black[number] == (np.mean(own == 196) > 0.04)
        assert patches.spikiness[number] == pytest.approx(np.mean(fine**2) / fine.mean() ** 2)


@pytest.mark.parametrize("seed", range(18))
def test_a_planted_event_keeps_its_light(seed):
    """A whole frame is planted at 8 σ in its own mean, and a soft spot or patch at 12."""
    random = np.random.default_rng(seed)
    down, across = np.mgrid[:80, :80] - random.uniform(25, 55, (2, 1, 1))
    width = [random.uniform(1, 2.5), random.uniform(3, 10), np.inf][seed % 3]
    event, first = np.zeros((20, 80, 80)), random.integers(14)
    event[first : first + random.integers(1, 7)] = np.exp(-(down**2 + across**2) / (2 * width**2))
    clean = seed % 2 * ndimage.gaussian_filter(photograph(80), 1) / 20
    raw = noisy(clean + event * (12 if seed % 3 < 2 else 8) / np.linalg.norm(event), 1, seed)
    assert np.vdot(foe.denoise(raw, 1) - clean, event) > 0.85 * np.vdot(raw - clean, event)


@pytest.mark.parametrize("slope", [0, 0.3, -0.6, 1])
def test_the_radon_scan_finds_a_line_and_the_fit_its_pixels(slope):
    plane, rows = white(90, 100) / 10, np.arange(20, 70)
    columns = np.floor(50.7 + slope * (rows - 45)).astype(int)
    plane[rows, columns] += 2
    size, (top, bottom, start, tilt, width) = next(lines._lines(plane))
    assert (top, bottom) == pytest.approx((20, 70), abs=1) and width == 1
    assert np.mean(np.floor(start + tilt * rows + 0.5) == columns) > 0.9
    rows = np.arange(top, bottom)
    along = plane[rows, np.floor(start + tilt * rows + 0.5).astype(int)]
    assert size == pytest.approx(along.sum() / len(rows) ** 0.5, rel=1e-4)


@pytest.mark.parametrize(("start", "slope"), [(-2.2, 0.77), (20.5, 0.0), (41.3, -0.9)])
def test_the_sums_along_a_line_are_those_of_its_pixels(start, slope):
    plane, sums = white(50, 40), np.zeros((4, 46))
    numba.njit(lambda *arguments: line_kernels._sum_along(*arguments))(plane, 5, start, slope, sums)
    away = np.arange(40) - (start + slope * np.arange(5, 50)[:, None])
    for width, own in zip((1, 2, 3, 5), sums, strict=True):
        inside = (away > -width / 2) & (away <= width / 2)
        np.testing.assert_allclose(own[1:], (plane[5:] * inside).sum(axis=1).cumsum(), atol=1e-4)


def test_the_best_span_is_that_of_brute_force():
    for seed in range(20):
        values = white(60, seed=seed) + 2.0 * (abs(np.arange(60) - 30) < 8)
        spans = [(a, b) for b in range(61) for a in range(b)]
        best = max(spans, key=lambda span: values[slice(*span)].sum() / np.sqrt(np.ptp(span)))
        assert line_kernels.best_span(values, 27, 33, 1, 60) == best


@pytest.mark.parametrize("seed", range(12))
def test_a_planted_line_keeps_its_light(seed):
    """It is 25 to 90 pixels long, lasts 1 to 5 planes, and stands 12 σ high in its own mean."""
    random = np.random.default_rng(seed)
    down, across = np.mgrid[:112, :112] - random.uniform(46, 66, (2, 1, 1))
    turn, line = random.uniform(0, np.pi), np.zeros((10, 112, 112), bool)
    along, beside = (down * np.sin(turn + a) + across * np.cos(turn + a) for a in (0, np.pi / 2))
    line[3 : random.integers(4, 9)] = (abs(along) < random.uniform(12, 45)) & (abs(beside) < 0.8)
    line = line if seed % 2 else line[3]
    raw = noisy(line * 12 / line.sum() ** 0.5, 1, seed)
    assert foe.denoise(raw, 1)[line].mean() > 0.85 * raw[line].mean()


def test_noise_and_rows_of_spots_are_no_lines():
    noise = white(4, 300, 300, seed=1)
    noise[:, 100, 50:250:40] += 12
    assert rms(lines.lost_lines(noise, noise, np.ones_like(noise))) == 0


def planted(random, kind, frames):
    """Return where a feature with a sharp edge, of a random size, place and duration, lies."""
    down, across = np.mgrid[:88, :88] - random.uniform(30, 58, (2, 1, 1))
    turn, size = random.uniform(0, np.pi), np.exp(random.uniform(0, 1))
    along, beside = (down * np.sin(turn + a) + across * np.cos(turn + a) for a in (0, np.pi / 2))
    where = np.zeros((frames, 88, 88), bool)
    where[frames // 3 :][: random.integers(1, 6)] = {
        "spot": np.hypot(down, across) < 1.2 * size,
        "line": (abs(along) < 5 * size**2) & (abs(beside) < random.uniform(0.5, 1.5)),
        "patch": np.hypot(down, across) < 3 * size**2,
        "frame": down < np.inf,
    }[kind]
    return where if frames > 1 else where[0]


@pytest.mark.parametrize(
    ("kind", "frames"),
    [(kind, n) for kind in ("spot", "line", "patch") for n in (1, 16)] + [("frame", 16)],
)
def test_features_of_8_sigma_keep_their_light(kind, frames):
    """At 8 σ the noise itself blurs an outline, so single cases scatter around the median."""
    random, shares = np.random.default_rng(frames), []
    for _ in range(7):
        where = planted(random, kind, frames)
        raw = random.standard_normal(where.shape)
        raw[where] += 8 / where.sum() ** 0.5 - raw[where].mean()
        shares.append(foe.denoise(raw, 1)[where].mean() / raw[where].mean())
    if kind == "line":  # noise alone makes lines of 7 σ, so some at 8 σ cannot be told from those
        assert np.median(shares) > 0.75
    else:
        assert np.median(shares) > 0.85 and min(shares) > 0.5


@pytest.mark.parametrize("sides", [(1, 2), (2, 1), (2, 2)])
def test_every_spot_of_8_sigma_between_pixels_keeps_its_light(sides):
    movie, spots = white(24, 120, 120), []
    for number, (row, column) in enumerate(20 + 40 * np.argwhere(np.ones((3, 3)))):
        spot = np.s_[number : 2 * number + 1, row : row + sides[0], column : column + sides[1]]
        movie[spot] += 8 / np.sqrt(movie[spot].size) - movie[spot].mean()
        spots.append(spot)
    result = foe.denoise(movie, 1, linked_axes=(0,), hot_pixels="keep")
    assert min(result[spot].mean() / movie[spot].mean() for spot in spots) > 0.85


def test_spots_in_a_stack_leave_no_speckle_in_the_planes_around_them():
    random, spots = np.random.default_rng(0), np.zeros((24, 128, 128))
    spots[random.integers(4, 20, 16), *(16 + 32 * np.indices((4, 4)).reshape(2, -1))] = 1
    spots = ndimage.gaussian_filter(spots * random.uniform(100, 900, spots.shape), 1.4)
    errors = foe.denoise(noisy(spots, 1), 1) - spots
    assert np.abs(errors[spots < 0.1]).max() < 1


def test_faint_blobs_get_no_lines_and_no_ragged_tops():
    places = np.zeros((320, 320))
    places[20::40, 20::40] = 1
    truth = sum(
        height * 2 * np.pi * width**2 * ndimage.gaussian_filter(places, width)
        for height, width in ((1.3, 7), (1.5, 2.5))
    )
    error = foe.denoise(noisy(truth, 1), 1) - truth
    assert np.abs(error - ndimage.gaussian_filter(error, 1)).max() < 0.35


def test_a_tilted_ground_is_taken_off_and_a_disc_is_found():
    down, across = np.arange(-9, 10) / 2, np.arange(-9, 10) / 2
    disc = np.exp(-((((down[:, None] - 0.5) ** 2 + across**2) / 1.35**2) ** 2))
    planes = np.float32([disc + 3 + 0.2 * down[:, None] - 0.1 * across])
    feature_kernels.flatten(planes, planes, down, across, 3.0, True)
    np.testing.assert_allclose(planes[0], disc, atol=1e-4)
    found = feature_kernels.best_disc(planes[0], planes[0], down, across, np.array([1, 1.35, 2]))
    np.testing.assert_allclose(found, disc / np.linalg.norm(disc), atol=1e-3)
