"""The same pixels give the same result, however they are stored and cut."""

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from scipy import ndimage
from skimage import data

import napari_foe as foe
from napari_foe.image import Image, blocks
from napari_foe.pipeline.plan import APART, LEVELLED, Plan

from common import Counted, noisy, photograph, rms
from files import denoise, pixels

SCENE = ndimage.gaussian_filter(photograph(256), 1)


def changing_stack(seed):
    """Return a stack whose light and noise change along the way, and the σ of each plane."""
    random = np.random.default_rng(seed)
    count, (height, width) = random.integers(20, 50), random.integers(48, 90, 2)
    time, (top, left) = np.arange(count), random.integers(0, 120, 2)
    drift = (time * random.choice([0, 0.3, 0.8])).astype(int)
    scene = np.stack([SCENE[top : top + height, left + at :][:, :width] for at in drift])
    light = np.exp(random.uniform(-2, 0) * time / count) * random.uniform(0.05, 0.5)
    read = random.uniform(1, 3) * np.exp(random.uniform(-1, 1) * time / count)
    for factors, most in ((light, 40), (read, 8)):
        first = random.integers(count)
        factors[first : first + random.integers(1, 12)] *= most ** random.uniform(-0.5, 1)
    photons, read = scene * light[:, None, None], read[:, None, None]
    sigmas = np.sqrt(photons.mean(axis=(1, 2), keepdims=True) + read**2)
    return random.normal(100 + random.poisson(photons), read).astype("f4"), sigmas


@pytest.mark.parametrize("seed", range(8))
def test_arrays_files_and_tiles_agree(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (stack, sigmas), random = changing_stack(seed), np.random.default_rng(seed)
    linked = "none" if seed % 4 == 3 else "auto"
    options = {"model": "fast", "linked_axes": () if linked == "none" else linked}
    whole = foe.denoise(stack, **options)
    chunks = tuple(random.integers(1, stack.shape).tolist())
    results = [foe.denoise(da.from_array(stack, chunks), **options).compute()]
    tifffile.imwrite("in.tif", stack)
    zarr.create_array("in.zarr", data=stack, chunks=chunks)
    for source in ("in.tif", "in.zarr"):
        assert denoise(source, f"out.{source}", "--linked-axes", linked) == 0
        results.append(pixels(f"out.{source}"))
    for result in results:
        assert np.abs((result - whole) / sigmas).max() < 0.001
    tile = max(stack.shape[1:]) // (2 if seed > 1 else 3) + int(random.integers(1, 5))
    tiled = foe.denoise(stack, tile=tile, **options)
    assert np.abs((tiled - whole) / sigmas).max() < 0.1
    lazy = foe.denoise(da.from_array(stack, chunks), tile=tile, **options)
    assert np.abs((lazy.compute() - tiled) / sigmas).max() < 0.001


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array, zarr.array])
def test_a_few_noisy_frames_are_found_by_their_block(wrap, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 50 * 48**2)
    clean, sigmas = np.stack([SCENE[60:108, 60:108]] * 120), np.full((120, 1, 1), 5.0)
    sigmas[100:106] = 30
    result = foe.denoise(wrap(noisy(clean, sigmas)), model="fast")
    assert rms(np.asarray(result)[100:106], clean[0]) < 5


@pytest.mark.parametrize("linked", ["auto", ()], ids=str)
@pytest.mark.parametrize("first", [22, 50, 58, 90])
@pytest.mark.parametrize("dark", [0, 0.5])
def test_a_movie_that_is_dark_but_for_twelve_frames(first, linked, dark):
    light, lit, random = (
        np.full((120, 64, 64), 1.0 * dark),
        np.s_[first : first + 12],
        np.random.default_rng(0),
    )
    light[lit] = SCENE[40:104, 30:94] / 5
    movie = random.normal(100 + 2 * random.poisson(light), 1.5).round().astype("u2")
    within, alone = (
        foe.denoise(each, model="fast", linked_axes=linked) for each in (movie, movie[lit])
    )
    assert rms(within[lit], 100 + 2 * light[lit]) < 1.15 * rms(alone, 100 + 2 * light[lit])


def test_planes_that_differ_are_counted_once():
    light, sigmas = np.zeros((60, 48, 48)), np.ones((60, 1, 1))
    light[14:18], sigmas[52:55] = SCENE[40:88, 30:78], 4
    plan = Plan(Image.of(noisy(light, sigmas)), foe.Settings(model="fast", tile=30))
    plan.run()
    assert plan.counts == {APART: 4, LEVELLED: 3}


@pytest.mark.parametrize(("side", "tile"), [(192, 191), (192, 100), (1100, None)])
def test_unlike_planes_keep_their_own_priors_in_any_tile(side, tile):
    pictures = [ndimage.gaussian_filter(data.camera(), 4), data.grass(), data.brick()]
    stack = noisy(
        np.stack([np.pad(each, (0, 600), "symmetric")[:side, :side] for each in pictures]), 25
    )
    alone = [foe.denoise(plane, 25, model="fast", tile=2048) for plane in stack]
    for each in (stack, da.from_array(stack, 150)):
        assert np.abs(foe.denoise(each, 25, model="fast", tile=tile) - np.array(alone)).max() < 2.5


def test_a_long_linked_stack_stays_lazy(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 30 * 48**2)
    planes = Counted(noisy(np.stack([SCENE[:48, :48]] * 600), 20))
    result = foe.denoise(da.from_array(planes, (1, -1, -1)), model="fast")
    assert len(planes.reads) < 40 + 32  # the run in which motion and repeats are sought
    planes.reads.clear()
    result[310].compute()
    assert len(planes.reads) < 120


def test_a_noise_that_was_found_gives_what_finding_it_gives():
    stack, _ = changing_stack(1)
    noise = foe.estimate_noise(stack)
    assert noise.planes is not None
    assert (foe.denoise(stack, noise=noise, model="fast") == foe.denoise(stack, model="fast")).all()
