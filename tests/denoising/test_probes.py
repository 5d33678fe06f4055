"""The probes against plain NumPy."""

from functools import partial

import numba
import numpy as np
import pytest
from scipy import ndimage

from napari_foe.physics.probes import (
    areas,
    kernels,
    line_kernels,
    line_search,
    lines,
    pyramid,
    texture,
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
    areas.take_areas(noise, left := noise.copy(), None)
    assert rms(noise - left) < 0.002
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


@pytest.mark.parametrize("slope", [0, 0.3, -0.6, 1])
def test_the_radon_scan_finds_a_line_and_the_fit_its_pixels(slope):
    plane, rows = white(90, 100) / 10, np.arange(20, 70)
    columns = np.floor(50.7 + slope * (rows - 45)).astype(int)
    plane[rows, columns] += 2
    size, (top, bottom, start, tilt, width), _ = next(line_search.lines_in(plane))
    assert (top, bottom) == pytest.approx((20, 70), abs=1) and width == 1
    assert np.mean(np.floor(start + tilt * rows + 0.5) == columns) > 0.9
    rows = np.arange(top, bottom)
    along = plane[rows, np.floor(start + tilt * rows + 0.5).astype(int)]
    assert size == pytest.approx(along.sum() / len(rows) ** 0.5, rel=1e-4)


@pytest.mark.parametrize(("start", "slope"), [(-2.2, 0.77), (20.5, 0.0), (41.3, -0.9)])
def test_the_sums_along_a_line_are_those_of_its_pixels(start, slope):
    plane, sums = white(50, 40), np.zeros((4, 46))
    numba.njit(lambda *arguments: line_kernels._sum_along(*arguments))(
        plane, 5, start, slope, 1.0, sums
    )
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


@pytest.mark.parametrize("shape", [(40, 52), (7, 9), (8, 64)])
def test_an_octave_is_weighted_by_the_median_variance_around_each_cell(shape):
    octave = white(*shape) * np.linspace(0.1, 2, shape[1], dtype="f4")
    padded = np.pad(octave**2, [(0, -side % 8) for side in shape])
    own = padded.reshape(len(padded) // 8, 8, -1, 8).mean(axis=(1, 3))
    median = partial(np.nanquantile, q=0.5, method="lower")
    power = 1 / (1 + ndimage.generic_filter(own, median, 3, mode="constant", cval=np.nan) / 0.5)
    weights = np.kron(power**0.5 * np.minimum(0.3 / (power * own), 1), np.ones((8, 8)))
    expected = octave * weights[: shape[0], : shape[1]]
    texture._whiten(octave, 8, 0.5, 0.3)
    np.testing.assert_allclose(octave, expected, rtol=1e-4)


def test_a_thin_line_stands_out_of_a_coarse_texture_once_that_is_whitened():
    coarse, line = (
        ndimage.gaussian_filter(white(1, 128, 128), (0, 4, 4)),
        np.zeros((128, 128), "f4"),
    )
    coarse, line[20:110, 60] = coarse / coarse.std(), 0.5
    without, found = texture.faint_detail(coarse), texture.faint_detail(coarse + line)
    assert without.std() < 0.15 and (found - without)[line > 0].mean() > 0.3


def test_the_median_contrast_is_that_of_numpy():
    planes, gains = white(9, 20, 30), np.linspace(0.5, 2, 600, dtype="f4").reshape(20, 30)
    contrast = 0.7 * planes[3:5].sum(axis=0) - 0.2 * planes[[1, 2, 5, 6, 7]].sum(axis=0)
    found = kernels.median_contrast(planes, gains, (1, 3, 5, 8), np.array([0.7, 0.2], "f4"))
    assert found == pytest.approx(np.median(abs(contrast * gains)), abs=1 / 32)


def test_noise_and_rows_of_spots_are_no_lines():
    noise = white(4, 300, 300, seed=1)
    noise[:, 100, 50:250:40] += 12
    assert rms(lines.lost_lines(noise, noise, np.ones_like(noise))) == 0
