"""Planes help one another as far as they are alike, and no further."""

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import napari_foe as foe
from napari_foe.image import Image
from napari_foe.pipeline.plan import Plan

from common import noisy, photograph, rms

SCENE = photograph(128)
STILL = np.stack([SCENE[40:104, 30:94]] * 10)
UNRELATED = np.stack([
    picture()[top : top + 64, 150:214].astype(float)
    for top in (60, 200) for picture in (data.camera, data.brick, data.coins, data.moon)
])  # fmt: skip


def linked(image, sigma=None, **options):
    settings = foe.Settings(noise=sigma and foe.Noise(sigma), **options)
    return Plan(Image.of(image), settings).linked


def gain(clean, sigma=25, **options):
    """Return the dB that each plane gains over being denoised alone."""
    image = noisy(clean, sigma)
    errors = [
        np.mean((foe.denoise(image, sigma, linked_axes=axes, **options) - clean) ** 2, (-2, -1))
        for axes in ((), "auto")
    ]
    return 10 * np.log10(errors[0] / errors[1])


@pytest.mark.parametrize(("model", "least"), [("default", 3.5), ("fast", 3)])
def test_a_still_scene_gains_much(model, least):
    assert gain(STILL, model=model).mean() > least


def test_a_panning_scene_and_two_planes_gain():
    assert gain(np.stack([SCENE[40:104, t : t + 64] for t in range(10)])).mean() > 1
    assert gain(STILL[:2]).min() > 0.7
    assert gain(np.stack([SCENE[40:104, t : t + 64] for t in (0, 1)])).min() > -0.01


def test_unrelated_pictures_are_denoised_one_by_one():
    assert linked(noisy(UNRELATED, 25), 25) == ()
    assert linked(image := noisy(UNRELATED, 25)) == ()
    assert (foe.denoise(image, 25) == [foe.denoise(plane, 25) for plane in image]).all()


def test_nothing_crosses_a_cut():
    movie = np.concatenate([STILL[:6], np.stack([UNRELATED[2]] * 6)])
    assert gain(movie).min() > 1
    step, error = movie[6] - movie[5], foe.denoise(noisy(movie, 25), 25)[5] - movie[5]
    assert abs(np.vdot(step, error) / np.vdot(step, step)) < 0.03


def test_both_axes_of_a_movie_of_volumes_are_linked_and_both_help():
    clean = np.stack([STILL[:5, :40, :40]] * 5)
    image = noisy(clean, 25)
    assert linked(image, 25) == (0, 1)
    errors = [rms(foe.denoise(image, 25, linked_axes=a), clean) for a in ("auto", (0,), (1,))]
    assert errors[0] < 0.95 * min(errors[1:])


def test_a_large_movie_of_volumes_links_only_its_better_axis():
    volume = np.stack([photograph(300)[2 * z :, :256][:256] for z in range(20)])
    grain = da.random.default_rng(0).normal(0, 25, (40, *volume.shape), chunks=(1, 1, -1, -1))
    assert linked(grain + volume, 25) == (0,)


@pytest.mark.parametrize("draw", range(4))
def test_the_halos_of_a_movie_of_volumes_stay_a_modest_part_of_the_work(draw, random):
    times, planes, side = random.integers((6, 8, 130), (60, 30, 300))
    grain = da.random.default_rng(draw).normal(
        0, 25, (times, planes, side, side), chunks=(1, 1, -1, -1)
    )
    plan = Plan(Image.of(grain + photograph(side)), foe.Settings(noise=foe.Noise(25)))
    assert plan.linked and plan.blocks.overhead < 4


def test_only_the_axis_that_helps_is_linked():
    assert linked(noisy(np.stack([UNRELATED] * 7), 25), 25) == (0,)
    assert linked(noisy(np.stack([UNRELATED] * 7, axis=1), 25), 25) == (1,)


@pytest.mark.parametrize("sigma", [None, 25])
@pytest.mark.parametrize("kind", ["repeated", "resampled", "fixed pattern"])
def test_shared_noise_does_not_pass_for_a_still_picture(kind, sigma):
    own = noisy(np.zeros(STILL.shape), 25)
    grain = {
        "repeated": own[:2].repeat(5, axis=0),
        "resampled": ndimage.zoom(own[:4], (2.5, 1, 1), order=1),
        "fixed pattern": 0.5 * own + 0.87 * noisy(np.zeros((64, 64)), 25, 1),
    }[kind]
    errors = [rms(foe.denoise(STILL + grain, sigma, linked_axes=a), STILL) for a in ("auto", ())]
    assert errors[0] < 1.02 * errors[1]


def test_a_lone_flash_keeps_its_frame_and_its_height():
    rows, columns = np.ogrid[-32:32, -32:32]
    flash = np.zeros(STILL.shape)
    flash[4] = 6 * np.exp(-(rows**2 + columns**2) / (2 * 1.5**2))
    image = noisy(0 * flash, 1)
    trace = (foe.denoise(image + flash, 1) - foe.denoise(image, 1))[:, 32, 32] / 6
    assert trace[4] > 0.7
    assert np.abs(np.delete(trace, 4)).max() < 0.12


@pytest.mark.parametrize("wrap", [np.asarray, lambda array: da.from_array(array, 20)])
def test_blocks_leave_no_seam(wrap):
    image = noisy(np.stack([SCENE[40:104, 20:100]] * 28), 25)
    whole = foe.denoise(image, 25, model="fast")
    tiled = foe.denoise(wrap(image), 25, model="fast", tile=40)
    assert np.abs(tiled - whole).max() < 0.1 * 25


def test_a_plane_alone_is_as_in_the_whole():
    image = noisy(np.stack([SCENE[40:88, 30:78]] * 20), 25)
    alone = foe.denoise(image, 25, region=np.s_[9:10])
    assert rms(alone, foe.denoise(image, 25)[9]) < 0.04 * 25


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "small-3x3", "linked_axes": (0,)}, "no prior for stacks"),
        ({"solver": foe.LevenbergMarquardt("cholmod"), "linked_axes": (0,)}, "single planes"),
        ({"solver": foe.FusionMoves(), "model": "small-2x2"}, "whole grey levels"),
    ],
)
def test_what_cannot_be_honoured_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        foe.denoise(STILL, 1, **options)


def test_a_model_for_planes_alone_links_nothing():
    assert linked(noisy(STILL, 25), model="small-3x3") == ()
