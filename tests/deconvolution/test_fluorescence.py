"""What deconvolution must get right in stacks as microscopes give them."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage, signal

import napari_foe as foe
from napari_foe.optics.kernels import cropped

from common import rms

WIDEFIELD = cropped(
    foe.Optics("widefield", 1.4, 520, 1.515).psf((0.3, 0.1, 0.1)).kernel, (9, 20, 20)
)
CONFOCAL = foe.Optics("confocal", 1.4, 520, 1.515).psf((0.2, 0.08, 0.08)).kernel


def counted(scene, psf, background, seed=0):
    light = signal.fftconvolve(scene, psf, "same").clip(0) + background
    return np.random.default_rng(seed).poisson(light).astype(float)


def blobs(shape, count, width, seed=0):
    random, scene = np.random.default_rng(seed), np.zeros(shape)
    scene[*random.integers(2, np.subtract(shape, 2), (count, 3)).T] = random.uniform(1, 2, count)
    scene = ndimage.gaussian_filter(scene, (0.7 * width, width, width))
    return scene / scene.max()


def nucleus(shape):
    away = np.linalg.norm((np.indices(shape).T - np.array(shape) / 2) * (3, 1, 1), axis=-1).T
    grain = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=shape), 1.5)
    return ndimage.gaussian_filter((away < 13) * np.exp(3 * grain), 0.7)


def test_the_background_around_a_nucleus_stays_flat_and_grows_no_spots():
    scene = 1500 * nucleus((24, 64, 64))
    result = foe.deconvolve(counted(scene, WIDEFIELD, 30), WIDEFIELD)
    empty = ndimage.maximum_filter(scene, (5, 9, 9)) < 1
    np.testing.assert_allclose(np.mean(result, (1, 2), where=empty), 30, atol=6)
    assert result[empty].max() < 300


def test_a_real_widefield_stack_gets_no_hole_and_no_bright_ends(data):
    stack = tifffile.imread(data / "blur/dapi.tif")[:, ::2, ::2] * 1.0
    result = foe.deconvolve(stack, foe.Optics("widefield", 1.45, 461, 1.512).psf((0.3, 0.26, 0.26)))
    means = result.mean(axis=(1, 2))
    assert max(means[0], means[-1]) < min(stack[0].mean(), stack[-1].mean()) * 1.3
    assert result.min() > 0.5 * stack.min() or np.mean(result < 1.001 * result.min()) < 0.5


@pytest.mark.parametrize("masked", [False, True])
def test_a_saturated_bead_stays_one_spot(masked):
    scene = np.zeros((17, 40, 40))
    scene[8, 20, 20] = 6e5
    scene = ndimage.gaussian_filter(scene, 0.8)
    image = np.minimum(counted(scene, CONFOCAL, 100), 4095)
    assert np.count_nonzero(image == 4095) > 20
    result = foe.deconvolve(image, CONFOCAL, mask=image < 4095 if masked else None)
    assert result.argmax() == scene.argmax()
    assert rms(result, scene + 100) < 0.6 * rms(image, scene + 100)


def test_a_deskewed_stack_is_as_good_as_one_that_was_never_skewed():
    scene = 600 * blobs((14, 48, 80), 40, 1.1)
    image = counted(scene, CONFOCAL, 20) + 100
    edges, columns = 1.7 * np.arange(14)[:, None, None], np.arange(80)
    share = np.clip(np.minimum(columns - edges + 1, edges + 57 - columns), 0, 1) * np.ones(
        image.shape
    )
    plain, skewed = (
        foe.deconvolve(each, CONFOCAL) - 120 - scene for each in (image, image * share)
    )
    inner = (
        ndimage.minimum_filter(share, (3, 1, 5)) == 1
    )  # the whole stack has more around the rest
    assert rms(skewed[inner]) < 1.12 * rms(plain[inner])
    assert rms(skewed[share > 0]) < 0.2 * rms((image - 120 - scene)[share > 0])


@pytest.mark.parametrize("planes", [3, 7])
def test_each_plane_of_a_thin_stack_keeps_its_light(planes):
    scene = np.broadcast_to(300 * blobs((5, 64, 64), 60, 1.5)[2], (31, 64, 64))
    wide = np.pad(scene, [(0, 0), (20, 20), (20, 20)], "wrap")
    image = counted(wide, WIDEFIELD, 5)[12 : 12 + planes, 20:-20, 20:-20]
    sums = foe.deconvolve(image, WIDEFIELD).sum(axis=(1, 2))
    np.testing.assert_allclose(sums / (scene[0] + 5).sum(), 1, atol=0.12)


def test_tiles_leave_no_seam_under_a_widefield_psf():
    image = counted(900 * blobs((10, 40, 220), 90, 1.5), WIDEFIELD, 10)
    whole, tiled = (foe.deconvolve(image, WIDEFIELD, tile=tile) for tile in (None, 110))
    change = (tiled - whole)[..., 108:112]
    assert rms(change) < 0.005 * rms(whole[..., 108:112])
    assert abs(np.diff(change).mean()) < 0.001 * whole.mean()


def test_one_bright_bead_changes_nothing_far_away():
    scene, psf = 300 * blobs((5, 150, 150), 500, 1.2)[2], WIDEFIELD[9]
    dim = counted(scene, psf / psf.sum(), 10)
    scene[25, 25] = 3e5
    bright = np.where(np.arange(150)[:, None] < 60, counted(scene, psf / psf.sum(), 10), dim)
    errors = [rms(foe.deconvolve(each, psf)[80:], scene[80:] + 10) for each in (dim, bright)]
    assert errors[1] == pytest.approx(errors[0], rel=0.03)


@pytest.mark.parametrize("psf", [WIDEFIELD, CONFOCAL], ids=["widefield", "confocal"])
def test_a_blank_field_grows_no_spots_and_a_clear_spot_keeps_its_light(psf):
    scene = np.zeros((16, 56, 56))
    sigmas = np.abs(foe.deconvolve(counted(scene, psf, 25), psf) - 25) / 5
    assert sigmas[1:-1].max() < 1 and sigmas.max() < 1.5  # the end planes are the least certain
    scene[8, 28, 28] = 12 * 5 / np.linalg.norm(psf)
    result = foe.deconvolve(counted(scene, psf, 25), psf)
    assert (result[3:14, 22:35, 22:35] - 25).sum() > 0.7 * scene.sum()


def balls(random, axes, radii, heights):
    """Return a body of each radius and height, each in its own cell, and each one's surroundings."""
    cell = (random.integers(16, 22), *random.integers(30, 38, 2))[-axes:]
    away = np.linalg.norm(np.indices(cell).T - np.array(cell) / 2 + random.random(axes), axis=-1).T
    bodies = [height * (away < radius) for radius, height in zip(radii, heights, strict=True)]
    return np.concatenate(bodies, -1), [away < radius + 3 for radius in radii]


def bell(random, axes):
    widths = random.uniform(1.4, 2.1) * random.uniform(0.9, 1.1, axes)
    return ndimage.gaussian_filter(np.pad(np.ones([1] * axes), 7), widths)


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("background", [30, 1000])
def test_faint_bodies_do_not_collapse_into_points(axes, background, random):
    height, psf = random.uniform(2.5, 4) * background**0.5, bell(random, axes)
    scene, _ = balls(random, axes, random.uniform(3, 5, 5), [height] * 4 + [20 * height])
    result = foe.deconvolve(counted(scene, psf, background, random), psf) - background
    peaks = [each.max() / height for each in np.split(result, 5, -1)[:4]]
    # The edge of such a body is not resolved. A Gaussian as wide is twice as high, or in a stack thrice.
    assert 0.7 < np.median(peaks) < (1.7 if axes == 2 else 2.2)


@pytest.mark.parametrize(
    "psf", [WIDEFIELD[9], WIDEFIELD, CONFOCAL], ids=["plane", "wide", "confocal"]
)
def test_bodies_of_unlike_size_and_brightness_keep_their_light(psf, random):
    scene, around = balls(random, psf.ndim, random.uniform(4, 7, 4), random.uniform(60, 600, 4))
    result = foe.deconvolve(counted(scene, psf / psf.sum(), 10, random), psf) - 10
    for ours, true, near in zip(
        np.split(result, 4, -1), np.split(scene, 4, -1), around, strict=True
    ):
        assert ours[near].sum() == pytest.approx(true.sum(), rel=0.1)


def test_a_light_sheet_that_was_deskewed_by_interpolation_gains(random):
    z, y, x = np.ogrid[-5:6, -5:6, -9:10]
    psf = np.exp(-(z**2) / 6 - (y**2 + (x - random.uniform(0.4, 0.9) * z) ** 2) / 3.5)
    scene = 300 * blobs((16, *random.integers(56, 72, 2)), 80, 1.2, random)
    light = signal.fftconvolve(scene, psf / psf.sum(), "same").clip(0) + 5
    shifts = [(0, each) for each in random.uniform(0.2, 0.8) * np.arange(16) % 1]

    def moved(planes, sign):
        pairs = zip(planes, sign * np.array(shifts), strict=True)
        return np.array([ndimage.shift(*pair, order=1, mode="nearest") for pair in pairs])

    raw = moved(1.0 * random.poisson(moved(light, -1)), 1)
    assert rms(foe.deconvolve(raw, psf), scene + 5) < 0.8 * rms(raw, scene + 5)
