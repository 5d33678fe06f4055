"""What a denoising keeps of planted features, and that it adds nothing beside them."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import napari_foe as foe

from common import noisy, photograph, rms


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


def shares(kind, frames, size, count, ground=0.0):
    """Return the share of its light that is kept of each feature with this `size` in its own mean."""
    random, kept = np.random.default_rng([frames, size]), []
    for _ in range(count):
        where = planted(random, kind, frames)
        raw = random.standard_normal(where.shape)
        raw[where] += size / where.sum() ** 0.5 - raw[where].mean()
        kept.append((foe.denoise(raw + ground, 1) - ground)[where].mean() / raw[where].mean())
    return np.array(kept)


KINDS = [(kind, n) for kind in ("spot", "line", "patch") for n in (1, 16)] + [("frame", 16)]


@pytest.mark.parametrize(("kind", "frames"), KINDS)
def test_the_clearer_a_feature_is_the_more_of_its_light_it_keeps(kind, frames):
    """Noise alone makes spots of 5 σ and lines of 7 σ, so at 8 σ a feature may still fade."""
    faint, clear, bright = (shares(kind, frames, n, 30 if frames == 1 else 10) for n in (8, 12, 20))
    assert np.median(faint) < np.median(bright) + 0.05
    assert np.median(clear) > 0.8 and np.median(bright) > 0.9
    assert bright.min() > (0.5 if kind == "line" and frames > 1 else 0.85)
    assert max(each.max() for each in (faint, clear, bright)) < 1.25


@pytest.mark.parametrize(("kind", "frames"), [each for each in KINDS if each[0] != "line"])
def test_features_of_12_sigma_on_an_uneven_background_keep_their_light(kind, frames):
    """In one plane, a wide patch cannot always be told from the hill that it lies on."""
    down, across = np.mgrid[:88, :88]
    ground = 3 * np.exp(-((down - 30) ** 2 + (across - 60) ** 2) / (2 * 45**2))
    kept = shares(kind, frames, 12, 16 if frames == 1 else 6, ground)
    assert np.median(kept) > (0.75 if (kind, frames) == ("patch", 1) else 0.85)


def texture(random):
    """Return a random piece of stained tissue, whose detail is about as strong as the noise."""
    top, left = random.integers(400, size=2)
    tissue = data.immunohistochemistry()[top : top + 88, left : left + 88].mean(axis=-1)
    return ndimage.gaussian_filter(tissue / 25, 1.5)


@pytest.mark.parametrize("kind", ["spot", "line", "patch"])
def test_every_feature_of_12_sigma_in_a_texture_keeps_its_light_within_two_pixels(kind):
    random = np.random.default_rng(0)
    for _ in range(25):
        where, noise = planted(random, kind, 1), random.standard_normal((88, 88))
        ground = texture(random) + noise - where * noise[where].mean()
        light = where * random.uniform(12, 30) / where.sum() ** 0.5
        added = foe.denoise(ground + light, 1) - foe.denoise(ground, 1)
        near = ndimage.binary_dilation(where, np.ones((5, 5)))
        assert 0.85 < added[near].sum() / light.sum() < 1.5


@pytest.mark.parametrize("frames", [1, 16])
def test_lines_of_16_sigma_in_a_texture_keep_most_of_their_light_within_their_outline(frames):
    ground = texture(np.random.default_rng(1))
    assert np.median(shares("line", frames, 16, 20 if frames == 1 else 6, ground)) > 0.75


def test_a_faint_line_takes_back_the_light_that_was_spread_around_it():
    random, totals = np.random.default_rng(0), []
    for _ in range(20):
        where, raw = planted(random, "line", 1), random.standard_normal((88, 88))
        raw[where] += 12 / where.sum() ** 0.5 - raw[where].mean()
        near = ndimage.binary_dilation(where, np.ones((5, 5)))
        totals.append(foe.denoise(raw, 1)[near].sum() / raw[where].sum())
    assert 0.9 < np.mean(totals) < 1.15


def test_what_is_given_back_to_a_still_scene_adds_no_noise_to_its_noisiest_frames():
    scene, sigmas = ndimage.gaussian_filter(photograph(96), 1) / 40, np.ones((40, 1, 1))
    sigmas[30:32] = 6
    errors = foe.denoise(np.random.default_rng(0).normal(scene, sigmas, (40, 96, 96))) - scene
    assert rms(errors[30:32]) < 1.05 * rms(errors[:30])


def test_a_faint_event_gives_back_what_it_has_lent_to_the_frames_around_it():
    movie, area = noisy(np.zeros((24, 88, 88)), 1), np.hypot(*np.mgrid[-44:44, -44:44]) < 9
    movie[10:14, area] += (height := 10 / np.sqrt(4 * area.sum()))
    raw, ours = (each[:, area].mean(axis=1) for each in (movie, foe.denoise(movie, 1)))
    others = np.r_[:10, 14:24]
    assert ours[10:14].mean() > 0.85 * raw[10:14].mean()
    assert ours[others].mean() - raw[others].mean() < 0.03 * height


@pytest.mark.parametrize("seed", range(18))
def test_a_planted_event_keeps_its_light(seed):
    """A whole frame is planted at 8 σ in its own mean, a soft patch at 12 and a spot at 16."""
    random = np.random.default_rng(seed)
    down, across = np.mgrid[:80, :80] - random.uniform(25, 55, (2, 1, 1))
    width = [random.uniform(1, 2.5), random.uniform(3, 10), np.inf][seed % 3]
    event, first = np.zeros((20, 80, 80)), random.integers(14)
    event[first : first + random.integers(1, 7)] = np.exp(-(down**2 + across**2) / (2 * width**2))
    clean = seed % 2 * ndimage.gaussian_filter(photograph(80), 1) / 20
    raw = noisy(clean + event * (16, 12, 8)[seed % 3] / np.linalg.norm(event), 1, seed)
    assert np.vdot(foe.denoise(raw, 1) - clean, event) > 0.85 * np.vdot(raw - clean, event)


@pytest.mark.parametrize("seed", range(6))
def test_a_long_line_in_a_plane_keeps_its_light(seed):
    """It is 25 to 90 pixels long, and stands 20 σ high in its own mean."""
    random = np.random.default_rng(seed)
    down, across = np.mgrid[:112, :112] - random.uniform(46, 66, (2, 1, 1))
    turn = random.uniform(0, np.pi)
    along, beside = (down * np.sin(turn + a) + across * np.cos(turn + a) for a in (0, np.pi / 2))
    line = (abs(along) < random.uniform(12, 45)) & (abs(beside) < 0.8)
    raw = noisy(line * 20 / line.sum() ** 0.5, 1, seed)
    assert foe.denoise(raw, 1)[line].mean() > 0.85 * raw[line].mean()


def test_spots_in_a_stack_leave_little_speckle_in_the_planes_around_them():
    random, spots = np.random.default_rng(0), np.zeros((24, 128, 128))
    spots[random.integers(4, 20, 16), *(16 + 32 * np.indices((4, 4)).reshape(2, -1))] = 1
    spots = ndimage.gaussian_filter(spots * random.uniform(100, 900, spots.shape), 1.4)
    errors = foe.denoise(noisy(spots, 1), 1) - spots
    assert np.abs(errors[spots < 0.1]).max() < 1.5


@pytest.mark.parametrize("seed", [0, 4, 8])
def test_faint_blobs_get_no_lines_and_no_ragged_tops(seed):
    places = np.zeros((320, 320))
    places[20::40, 20::40] = 1
    truth = sum(
        height * 2 * np.pi * width**2 * ndimage.gaussian_filter(places, width)
        for height, width in ((1.3, 7), (1.5, 2.5))
    )
    error = foe.denoise(noisy(truth, 1, seed), 1) - truth
    assert np.abs(error - ndimage.gaussian_filter(error, 1)).max() < 0.35
