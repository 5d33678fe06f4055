"""The check of a result against its raw data."""

import re

import dask.array as da
import numpy as np
import pytest
import tifffile
from scipy import ndimage, signal
from skimage import data

import napari_foe as foe
from napari_foe.check.windows import line_sums

from common import noisy, photograph

CLEAN = photograph(192)
IMAGE = noisy(CLEAN, 10)
PSF = np.outer(*[signal.windows.gaussian(13, 1.6)] * 2) / (2 * np.pi * 1.6**2)


def kinds(image, result, psf=None, **options):
    return {each.kind for each in foe.check(image, result, psf, **options).findings}


def own(image, **options):
    return foe.check(image, foe.denoise(image, model="fast", **options), **options)


def test_a_good_result_and_the_truth_pass():
    assert own(IMAGE).passed and foe.check(IMAGE, CLEAN).passed
    assert "passed" in str(foe.check(da.from_array(IMAGE), da.from_array(CLEAN), sigma=10))


@pytest.mark.parametrize(("strength", "words"), [(5, "Lower the"), (0.2, "Raise the")])
def test_advice_undoes_the_strength(strength, words):
    assert words in str(own(IMAGE, strength=strength))


@pytest.mark.parametrize("sigma", [2, 60])
def test_a_wrong_sigma_does_not_vouch_for_itself(sigma):
    assert not (check := own(IMAGE, sigma=sigma)).passed and "let it be found" in str(check)


@pytest.mark.parametrize(("photons", "verdict"), [(5, "failed"), (40, "passed")])
def test_a_cluster_that_an_emccd_makes_by_chance_is_no_feature(photons, verdict):
    random, light = np.random.default_rng(0), np.full((24, 96, 96), 0.15)
    counts = random.gamma(random.poisson(light) + 1e-9) + random.normal(0, 0.2, light.shape)
    rod = np.s_[9, np.arange(40, 44), np.arange(30, 34)]
    counts[rod] = light[rod] = photons
    check = foe.check(counts, light, noise=foe.Noise(0.6, 2.0, 0.15, floor=0.2))
    assert check.verdict == verdict and all(each.kind == "chance" for each in check.findings)


def test_a_change_within_the_rounding_is_no_change_under_a_low_guess():
    raw, guess = CLEAN.astype("u1"), foe.SurveyedNoise(0.02, unsure=True)
    assert foe.check(raw, noisy(CLEAN, 0.1), noise=guess).verdict == "unchanged"


def test_a_dense_specimen_that_was_taken_for_correlated_noise_is_missed():
    random = np.random.default_rng(0)
    grain = ndimage.gaussian_filter(random.standard_normal((128, 128)), 2.5)
    raw = random.poisson(truth := 4000 + 300 * grain / grain.std())
    noise = foe.Noise(300, correlation=0.9)
    check = foe.check(raw, np.full(raw.shape, 4000.0), noise=noise)
    supported = float(re.search(r"at most σ = (\d+)", str(check))[1])
    assert check.verdict == "failed" and supported == pytest.approx(4000**0.5, rel=0.1)
    assert foe.check(raw, truth, noise=noise).passed


def test_noise_that_is_correlated_is_no_specimen():
    raw = CLEAN + 30 * ndimage.gaussian_filter(noisy(np.zeros(CLEAN.shape), 1), 0.8)
    assert foe.check(raw, CLEAN).passed


def test_an_image_that_comes_back_as_it_was_is_unchanged():
    for result in (IMAGE, 0.9 * IMAGE + 0.1 * CLEAN):
        check = foe.check(IMAGE, result)
        assert (check.verdict, check.passed, check.record()["verdict"]) == (
            "unchanged",
            False,
            "unchanged",
        )
    both = foe.check(np.stack([IMAGE, IMAGE]), np.stack([CLEAN, IMAGE]), channel_axis=0)
    assert both.passed and "Channel 1 came back unchanged" in str(both)


def exposed(random, light):
    """Return an exposure of a random detector: a CCD, an EMCCD, or an sCMOS with uneven read noise."""
    counts = random.poisson(light).astype(float)
    match random.integers(3):
        case 0:
            return counts
        case 1:
            return random.gamma(counts + 1e-9) + random.normal(0, 0.2, light.shape)
    return counts + random.normal(0, random.lognormal(0, 0.5, light.shape[-2:]), light.shape)


def test_noise_alone_passes_whatever_its_tails():
    verdicts = []
    for random in map(np.random.default_rng, range(60)):
        shape = (*[int(random.integers(4, 20))] * random.integers(2), *random.integers(40, 90, 2))
        light = np.full(shape, np.exp(random.uniform(np.log(0.05), np.log(200))))
        raw = exposed(random, light)
        verdicts.append(foe.check(raw, light, sigma=raw.std()).verdict)
    assert verdicts.count("passed") >= 0.97 * len(verdicts)


def test_a_pass_says_from_what_height_a_spot_is_found():
    random, found = np.random.default_rng(0), 0
    blank = np.zeros((96, 96))
    for _ in range(40):
        raw, centre = random.normal(blank), random.uniform(10, 86, (2, 1, 1))
        spot = np.exp(-np.sum((np.indices(blank.shape) - centre) ** 2, 0) / (2 * (5 / 2.355) ** 2))
        check = foe.check(raw, blank, sigma=1)
        assert f"{check.sensitivity:g} σ" in str(check)
        found += not foe.check(raw + check.sensitivity * spot, blank, sigma=1).passed
        assert foe.check(raw + check.sensitivity / 8 * spot, blank, sigma=1).passed
    assert found >= 0.9 * 40


def planted(kind, random, shape):
    """Return a feature of one `kind` in (planes, rows, columns), with unit norm."""
    time, down, across = np.indices(shape) - random.uniform(0.3, 0.7, (3, 1, 1, 1)) * np.reshape(
        shape, (3, 1, 1, 1)
    )
    angle, brief = random.uniform(0, np.pi), abs(time) < random.uniform(0.5, 3)
    along, beside = (
        down * np.sin(angle) + across * np.cos(angle),
        down * np.cos(angle) - across * np.sin(angle),
    )
    feature = {
        "line": brief * (abs(along) < random.uniform(8, 25)) * np.exp(-(beside**2) / 2),
        "flash": brief * 1.0,
        "oscillation": (np.hypot(down, across) < 7) * np.sin(time * random.uniform(1.5, 2.8)),
        "grating": (np.hypot(down, across) < 24) * np.sin(along * random.uniform(1, 2.5)),
    }[kind]
    return feature / np.linalg.norm(feature)


@pytest.mark.parametrize(
    ("kind", "size", "found"),
    [
        ("line", 15, "lost"),
        ("flash", 15, "lost"),
        ("oscillation", 15, "oscillation"),
        ("grating", 30, "pattern"),
    ],
)
@pytest.mark.parametrize("linked", [(0,), ()])
def test_what_is_clear_only_over_many_pixels_is_missed(kind, size, found, linked):
    for random in map(np.random.default_rng, range(3)):
        raw = random.normal(size * planted(kind, random, (40, 64, 64)))
        assert found in kinds(raw, np.zeros(raw.shape), sigma=1, linked_axes=linked)


@pytest.mark.parametrize("length", [8, 16])
def test_the_sums_along_lines_are_those_of_straight_lines(length):
    ramp = np.tile(np.arange(64, dtype="f4"), (1, length, 1))  # its sum tells where a line runs
    [(_, sums)] = line_sums(ramp, (length,))
    rises = np.arange(1 - length, length)
    np.testing.assert_allclose(sums[:, 0, 0, 32], length * (32 + rises / 2))


def test_a_narrow_spot_is_no_hot_pixel():
    raw, blank = noisy(np.zeros((64, 64)), 1), np.zeros((64, 64))
    raw[20, 30] += 200
    check = foe.check(raw, blank, sigma=1)
    assert check.passed and check.corrections == ("1 hot or dead pixel replaced",)
    for each in (raw, blank):
        each[[19, 21, 20, 20], [30, 30, 29, 31]] += 12
    assert foe.check(raw, blank, sigma=1).findings[0][:2] == ("lost", (20, 30))


def test_a_finding_lies_within_the_image_and_is_no_wider():
    raw = noisy(np.zeros((60, 45)), 1)
    found = foe.check(raw, np.full(raw.shape, 0.4), sigma=1).findings[0]
    assert found.width <= 60 and 10 < found.place[0] < 50 and 8 < found.place[1] < 37


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (2, 3), (7, 1, 9), (20, 5, 5), (3, 33, 17)])
def test_any_small_image_has_a_verdict(shape):
    raw = noisy(np.zeros(shape), 1)
    for noise in (foe.Noise(1), foe.Noise(1, 0.5, 0, 0.5)):
        assert foe.check(raw, raw, noise=noise).verdict == "unchanged"
        assert foe.check(raw + 40, np.zeros(shape), noise=noise).count or raw.size < 8


def test_what_is_removed_on_purpose_is_no_loss():
    image = IMAGE + noisy(np.zeros((192, 1)), 8, 1)
    image[5::20, 7::23] += 500
    check = own(image, stripes="rows")
    assert check.passed and "pixels replaced; stripes removed from rows" in str(check)


@pytest.mark.parametrize("seed", range(8))
def test_a_feature_that_is_lost_or_invented_is_found_at_its_place(seed):
    random = np.random.default_rng(seed)
    truth = np.broadcast_to(3 + ndimage.gaussian_filter(CLEAN, 6)[:80, :96] / 20, (2, 12, 80, 96))
    place, width = (1, *random.integers((2, 20, 20), (10, 60, 76))), random.uniform(1, 5)
    light = np.zeros(truth.shape)
    light[place] = 1
    light = ndimage.gaussian_filter(light, width, axes=(2, 3))
    light *= 22 * np.sqrt(truth[place]) / np.linalg.norm(light)
    for kind, raw, result in (("lost", truth + light, truth), ("invented", truth, truth + light)):
        found = foe.check(random.poisson(raw), result, channel_axis=0).findings[0]
        assert (found.kind, found.bright, found.place[:2]) == (kind, True, place[:2])
        assert np.abs(np.subtract(found.place, place)).max() <= 2 * width
        assert f"channel 1, plane {place[1]}, row" in str(found)


def test_a_flattened_frame_of_a_real_movie_is_found(data):
    movie = tifffile.imread(data / "stacks/real/calcium.tif").astype(float)
    flat = foe.denoise(movie, model="fast")
    movie[10] *= 1.2
    assert foe.check(movie, flat).findings[0].place[0] == 10


def test_smoothing_and_a_lost_pattern():
    assert "smoothed" in kinds(IMAGE, ndimage.gaussian_filter(IMAGE, 2))
    assert "pattern" in kinds(
        IMAGE + 4 * np.sin(np.add.outer(np.arange(192), 2 * np.arange(192))), CLEAN, sigma=10
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_melted_tissue_fails_and_clean_tissue_passes():
    tissue = data.immunohistochemistry()[100:356, 100:356]
    assert not foe.check(tissue, foe.denoise(tissue, 29.7, rgb=True), rgb=True).passed
    assert not foe.check(tissue, foe.denoise(tissue, rgb=True), rgb=True).count
    labels = np.kron(np.arange(16).reshape(4, 4), np.ones((16, 16), "u2"))
    assert foe.check(labels, labels).verdict == "unchanged"
    assert not foe.check(labels, ndimage.gaussian_filter(labels * 1.0, 2)).passed


def test_a_deconvolution_is_checked_through_its_psf():
    scene = 2 + 60 * ndimage.binary_dilation(
        np.random.default_rng(0).random((128, 128)) < 0.002, iterations=2
    )
    image = np.random.default_rng(1).poisson(ndimage.convolve(scene * 1.0, PSF))
    result = foe.deconvolve(image, PSF)
    assert foe.check(image, result, PSF).passed
    assert not foe.check(image, ndimage.convolve(result, PSF), PSF).passed
    result[8:120:9, 8:120:9] += 10 * (result[8:120:9, 8:120:9] < 3)
    assert not foe.check(image, result, PSF).passed


def test_a_psf_that_does_not_fit_is_told_from_a_lost_feature():
    random, scene = np.random.default_rng(0), np.full((128, 128), 20.0)
    scene[16::32, 16::32] += 2e4
    raw, wider = random.poisson(ndimage.convolve(scene, PSF)), ndimage.gaussian_filter(PSF, 1)
    check = foe.check(raw, scene, wider)
    assert check.passed and "The PSF does not fit" in str(check) and "beads" in str(check)
    assert foe.check(raw, scene, PSF).passed and not foe.check(raw, scene, PSF).remarks
    scene[48, 80] = 20
    assert foe.check(raw, scene, wider).findings[0][:2] == ("lost", (48, 80))


def test_faint_bodies_that_have_collapsed_to_points_are_a_misfit():
    points = np.zeros((192, 192))
    points[12::24, 12::24] = 2500
    raw = np.random.default_rng(0).poisson(
        300 + ndimage.gaussian_filter(ndimage.convolve(points, PSF), 1.6)
    )
    assert kinds(raw, 300 + points, PSF) == {"misfit"}


def test_holes_regions_and_other_shapes():
    image = IMAGE.copy()
    image[40:70, 50:90], image[:, :20] = np.nan, 0
    assert own(image).passed and own(image, region=np.s_[30:130, 10:150]).passed
    with pytest.raises(ValueError, match=r"shape \(192, 192\)"):
        foe.check(IMAGE, CLEAN[1:])


def test_a_hole_in_the_result_is_a_loss():
    assert kinds(IMAGE, np.where(CLEAN.max() == CLEAN, np.nan, CLEAN)) == {"missing"}


def test_one_plane_of_a_blurred_stack_is_not_judged():
    stack, psf = noisy(np.stack([CLEAN[:40, :40]] * 12), 5), np.stack([PSF] * 7)
    check = foe.check(stack, stack[5:6], psf, region=np.s_[5:6])
    assert not (check.passed or check.findings) and "could not be checked" in str(check)
