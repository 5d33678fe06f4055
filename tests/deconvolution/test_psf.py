"""PSFs: their checks, their cleaning, resampling, the optics and beads."""

import dataclasses

import numpy as np
import pytest
from scipy import ndimage, signal, special

import napari_foe as foe
from napari_foe.optics import sampling
from napari_foe.optics.kernels import cropped


def gaussian(shape, widths, shift=0.0):
    grid = np.indices(shape).T - np.array(shape) // 2 - shift
    values = np.exp(-np.sum((grid / widths) ** 2, axis=-1).T / 2)
    return values / values.sum()


def moments(kernel):
    """Return the centre, from the middle voxel, and the standard deviation along each axis."""
    grid = (np.indices(kernel.shape).T - np.array(kernel.shape) // 2).T
    centre = np.array([np.average(along, weights=kernel) for along in grid])
    return centre, np.sqrt([np.average(along**2, weights=kernel) for along in grid] - centre**2)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.zeros((5, 5)), "no light"),
        (-np.ones((5, 5)), "no light"),
        (np.empty((0, 5)), "empty"),
        (np.full((5, 5), np.nan), "finite"),
        (np.full((5, 5), np.inf), "finite"),
        (np.ones(5), "two axes or three"),
        (np.ones((2, 3, 5, 5)), "two axes or three"),
    ],
)
def test_bad_values_are_refused(values, message):
    with pytest.raises(ValueError, match=message):
        foe.deconvolve(np.ones((16, 16)), values)


@pytest.mark.parametrize("shape", [(15, 15), (16, 16), (16, 21), (256, 256), (14, 32, 32)])
@pytest.mark.parametrize(("level", "noise"), [(0, 0), (0.1, 0), (5, 0), (0.3, 0.003), (0, 0.003)])
def test_size_and_background_do_not_change_the_kernel(shape, level, noise):
    spot = gaussian(shape, 1.5)
    values = np.random.default_rng(0).normal(spot / spot.max() + level, noise) * 1e4
    kernel = foe.PSF(values).kernel
    centre, widths = moments(kernel)
    assert kernel.sum() == pytest.approx(1) and kernel.min() >= 0
    assert all(side % 2 and side < 25 for side in kernel.shape)
    np.testing.assert_allclose(centre, 0, atol=0.03)
    np.testing.assert_allclose(widths, 1.5, rtol=0.04)


@pytest.mark.parametrize(
    "values",
    [
        np.ones((9, 9)),
        np.eye(9),
        gaussian((7, 7), 3),
        gaussian((9, 9), 12),
        1 / (4 + np.sum((np.indices((21, 21)) - 10) ** 2, axis=0)),
        [[1, 1, 1], [1, 4, 1], [1, 1, 1]],
    ],
    ids=["box", "diagonal", "cut bell", "flat bell", "long tails", "small"],
)
def test_a_kernels_own_light_is_not_taken_for_background(values):
    np.testing.assert_allclose(foe.PSF(values).kernel, values / np.sum(values), atol=1e-12)


def test_the_haze_of_a_widefield_psf_outlasts_its_background():
    clean = foe.Optics("widefield", 1.0, 520, 1.33).psf((0.6, 0.2, 0.2)).values
    lifted = foe.PSF(clean + clean.max() / 50).kernel
    np.testing.assert_allclose(moments(lifted)[1], moments(clean)[1], rtol=0.02)


@pytest.mark.parametrize("shape", [(32, 32), (21, 25), (12, 24, 24)])
def test_a_psf_in_the_corner_or_far_off_centre_is_centred(shape):
    spot = gaussian(shape, 1.2)
    shifted = np.roll(spot, (4, -6), (-2, -1)) + 0.01 * spot.max()
    for values in (np.fft.ifftshift(spot), np.fft.ifftshift(spot, (-2, -1)), shifted):
        centre, widths = moments(foe.PSF(values).kernel)
        np.testing.assert_allclose(centre, 0, atol=0.02)
        np.testing.assert_allclose(widths, 1.2, rtol=0.04)
    assert moments(foe.PSF(gaussian(shape, 1.5, 1.0)).kernel)[0][-1] == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("spacing", [(0.5, 0.05, 0.05), (0.15, 0.2, 0.13)])
def test_resampling_keeps_the_size_in_micrometres(spacing):
    psf = foe.PSF(gaussian((24, 32, 32), 3), (0.3, 0.1, 0.1)).resampled(spacing)
    centre, widths = moments(psf.kernel)
    np.testing.assert_allclose(centre, 0, atol=1e-3)
    np.testing.assert_allclose(widths * spacing, (0.9, 0.3, 0.3), rtol=0.03)
    assert "resampled from 0.3 × 0.1 × 0.1 µm" in str(psf)


def test_resampling_needs_sizes_that_make_sense():
    psf = foe.PSF(gaussian((9, 9), 1), (0.1, 0.1))
    assert psf.resampled((0.1001, 0.1)) is psf
    with pytest.raises(ValueError, match="Check the units"):
        psf.resampled((100, 100))
    with pytest.raises(ValueError, match="not known"):
        foe.PSF(psf.values).resampled((1, 1))


def test_a_low_aperture_gives_airys_pattern_and_its_axial_profile():
    values = foe.Optics("widefield", 0.1, 500, 1.0).psf((25, 0.3, 0.3)).values
    z, y, x = np.array(values.shape) // 2
    values = values / values[z, y, x]
    across = 2 * np.pi * 0.1 / 0.5 * 0.3 * np.arange(1, 30)
    np.testing.assert_allclose(
        values[z, y, x + 1 : x + 30], (2 * special.j1(across) / across) ** 2, atol=0.01
    )
    np.testing.assert_allclose(values[z : z + 9, y, x], np.sinc(np.arange(9) / 4) ** 2, atol=0.01)
    # Defocus spreads the light, and loses none.
    np.testing.assert_allclose(values[z + 4].sum(), values[z].sum(), rtol=0.03)


def test_a_high_aperture_is_the_sum_of_its_plane_waves():
    """Of a beam that is polarised along x, by Fourier transform; the other polarisation is its turn."""
    kx, ky = np.meshgrid(*[np.fft.fftfreq(1024, 0.02) * 0.5 / 1.515] * 2)
    inside = np.hypot(kx, ky) < 1.4 / 1.515
    kz = np.sqrt(np.maximum(1 - kx**2 - ky**2, 1e-9))
    pupil = (
        inside / np.sqrt(kz) * np.exp(2j * np.pi * 1.515 / 0.5 * kz * np.c_[[0, 0.3]][..., None])
    )
    parts = (1 - kx**2 / (1 + kz), -kx * ky / (1 + kz), -kx)
    light = sum(np.abs(np.fft.fft2(pupil * part)[:, :20, :20]) ** 2 for part in parts)
    light += light.swapaxes(1, 2)
    values = foe.Optics("widefield", 1.4, 500, 1.515).psf((0.3, 0.02, 0.02)).values
    z, y, x = np.array(values.shape) // 2
    part = values[z : z + 2, y : y + 20, x : x + 20]
    np.testing.assert_allclose(part / part.max(), light / light.max(), atol=0.015)


def test_a_confocal_multiplies_what_the_laser_lights_by_what_passes_the_pinhole():
    def plane(*arguments, **options):
        values = foe.Optics(*arguments, 1.33, **options).psf((0.025, 0.025)).values
        first = len(values) // 2 - 25
        return values[first:-first, first:-first] / values.max()

    laser, emitted = plane("widefield", 1.0, 450), plane("widefield", 1.0, 550)
    hole = np.hypot(*np.indices((21, 21)) - 10) * 0.025 <= 0.6 * 0.61 * 0.55
    expected = laser * ndimage.convolve(emitted, hole * 1.0)
    confocal = plane("confocal", 1.0, 550, excitation=450, pinhole=0.6)
    np.testing.assert_allclose(confocal, expected / expected.max(), atol=0.015)


def fall_to(values, share, step):
    """Return how far from its peak a PSF falls to this `share` of it, along z and along x."""
    z, y, x = np.unravel_index(values.argmax(), values.shape)
    lines = [line / line[0] for line in (values[z:, y, x], values[z, y, x:])]
    ends = [np.argmax(line < share) for line in lines]
    return np.multiply(
        step,
        [np.interp(-share, -e[: n + 1], range(n + 1)) for e, n in zip(lines, ends, strict=True)],
    )


@pytest.mark.parametrize("aperture", [0.6, 1.0])
def test_a_two_photon_focus_has_the_size_that_zipfel_gives(aperture):
    """Zipfel, Williams and Webb, Nature Biotechnology 21, 2003. Their fit is within a few per cent."""
    psf = foe.Optics("two-photon", aperture, 520, 1.33, excitation=920).psf((0.15, 0.04, 0.04))
    across = 0.32 / aperture if aperture <= 0.7 else 0.325 / aperture**0.91
    along = 0.532 / (1.33 - np.sqrt(1.33**2 - aperture**2))
    expected = np.array([along, across]) * 0.92 / 2**0.5
    np.testing.assert_allclose(fall_to(psf.values, 1 / np.e, (0.15, 0.04)), expected, rtol=0.05)


def test_a_light_sheet_cuts_a_gaussian_out_of_the_widefield_psf():
    values = foe.Optics("light-sheet", 0.1, 500, 1.0, sheet=6).psf((1, 1, 1)).values
    sums, z = values.sum(axis=(1, 2)), np.arange(-4, 5)
    middle = len(sums) // 2
    np.testing.assert_allclose(sums[middle + z] / sums[middle], 0.5 ** (z / 3) ** 2, rtol=0.01)


def test_a_spinning_disk_is_the_sum_over_its_pinholes():
    """By Conchello and Lichtman's formula, on a hexagonal grid of pinholes."""
    spacing, hole = (0.8, 0.1, 0.1), 0.61 * 0.52 / 0.9
    wide = foe.Optics("widefield", 0.9, 520, 1.33).psf(spacing).values
    disk = foe.Optics("spinning-disk", 0.9, 520, 1.33, pinhole_spacing=4).psf(spacing).values
    y, x = np.mgrid[-110:111, -110:111] * 0.1
    lattice = [
        (8 * hole * (i + j / 2), 8 * hole * j * 0.75**0.5)
        for i in range(-7, 8)
        for j in range(-5, 6)
    ]
    discs = [
        np.clip((hole - np.hypot(y - a, x - b)) / 0.1 + 0.5, 0, 1) for a, b in [(0, 0), *lattice]
    ]
    pairs = signal.fftconvolve(sum(discs[1:]), discs[0], "same")
    expected = [
        plane * signal.fftconvolve(plane, pairs, "same") for plane in wide[len(wide) // 2 :][:7]
    ]
    near = [
        each[:7, each.shape[1] // 2 - 12 :, each.shape[1] // 2 - 12 :][:, :25, :25]
        for each in (disk[len(disk) // 2 :], np.array(expected))
    ]
    ours, theirs = (each.sum(axis=(1, 2)) / each[0].sum() for each in near)
    np.testing.assert_allclose(ours, theirs, rtol=0.2, atol=0.005)
    np.testing.assert_allclose(*(each / each.max() for each in near), atol=0.015)


def test_a_specimen_of_another_index_is_gibson_and_lannis():
    """Their scalar formula (Journal of the Optical Society of America A 8, 1991), on the axis."""
    optics = foe.Optics("widefield", 1.1, 520, 1.515, specimen_index=1.33, depth=25)
    values = optics.psf((0.2, 0.03, 0.03)).values
    axis = values[:, values.shape[1] // 2, values.shape[2] // 2]
    sines, z = np.linspace(0, 1.1, 3000), np.arange(10, 50, 0.01)[:, None]
    paths = 25 * np.sqrt(1.33**2 - sines**2) - z * np.sqrt(1.515**2 - sines**2)
    light = np.abs(np.exp(2j * np.pi / 0.52 * paths) @ sines) ** 2
    expected = light[light.argmax() + 20 * np.arange(-15, 16)] / light.max()
    np.testing.assert_allclose(axis[len(axis) // 2 - 15 :][:31] / axis.max(), expected, atol=0.08)
    backwards = dataclasses.replace(optics, depth=-25).psf((0.2, 0.1, 0.1)).values
    np.testing.assert_allclose(backwards[::-1], optics.psf((0.2, 0.1, 0.1)).values, atol=1e-9)


def test_water_under_oil_makes_the_psf_far_longer():
    psfs = (
        foe.Optics("widefield", 1.4, 520, 1.515, specimen_index=n, depth=10) for n in (1.33, None)
    )
    deep, matched = (each.psf((0.05, 0.1, 0.1)).values.max(axis=(1, 2)) for each in psfs)
    assert np.sum(deep > deep.max() / 2) > 1.6 * np.sum(matched > matched.max() / 2)


@pytest.mark.parametrize(
    ("arguments", "spacing", "message"),
    [
        (("widefield", 1.4, 520, 1.33), (0.1, 0.1), "below the immersion"),
        (("widefield", 1.4, 0.52, 1.515), (0.1, 0.1), "in nm"),
        (("two-photon", 1.0, 520, 1.33), (0.1, 0.1), "needs excitation"),
        (("light-sheet", 1.0, 520, 1.33), (0.1, 0.1), "needs sheet"),
        (("sted", 1.4, 520, 1.515), (0.1, 0.1), "kind must be"),
        (("confocal", 1.4, 520, 1.515, 488, 50), (0.1, 0.1), "Airy units"),
        (("widefield", 1.4, 520, 1.515), (300, 130, 130), "is in µm"),
        (("widefield", 1.4, 520, 1.515), (0.1,), "2 or 3 sizes"),
    ],
)
def test_impossible_optics_are_refused(arguments, spacing, message):
    with pytest.raises(ValueError, match=message):
        foe.Optics(*arguments).psf(spacing)


WIDTHS = np.array([1.8, 1.2, 1.5])
SHAPE = 24, 80, 110


def slide(places, photons=4e4):
    centred = np.subtract(places, np.array(SHAPE) // 2)
    light = sum(gaussian(SHAPE, WIDTHS, place) for place in centred) * photons
    return np.random.default_rng(0).poisson(light + 10) + 100


def test_beads_are_centred_and_averaged_without_the_bad_ones():
    good = [(11.4, 15.5, 15.3), (12.5, 60.2, 20.5), (9.7, 16.6, 55.5)]
    pair, clump, cut = [(12, 55, 60), (12, 60, 68)], [(12, 20, 92)] * 2, [(12, 79, 100)]
    image = slide([*good, *pair, *clump, *cut])
    image[3, 40, 40] = 3000
    psf = foe.psf_from_beads(image, (0.2, 0.1, 0.1))
    centre, widths = moments(psf.kernel)
    assert (psf.origin["count"], psf.spacing) == (3, (0.2, 0.1, 0.1))
    np.testing.assert_allclose(centre, 0, atol=0.08)
    np.testing.assert_allclose(widths, WIDTHS, rtol=0.04)


def test_the_beads_own_size_is_taken_out():
    ball = np.linalg.norm(np.indices((5, 5, 5)) - 2, axis=0) <= 2.3
    image = ndimage.convolve(slide([(12, 40, 50)], 1e6) * 1.0, ball * 1.0)
    assert (moments(foe.psf_from_beads(image).kernel)[1] > 1.1 * WIDTHS).all()
    psf = foe.psf_from_beads(image, (0.1,) * 3, diameter=0.48)
    np.testing.assert_allclose(moments(psf.kernel)[1], WIDTHS, rtol=0.06)


def test_an_image_without_usable_beads_is_refused():
    with pytest.raises(ValueError, match="No bead was found"):
        foe.psf_from_beads(slide([(12, 40, 50)], 0))
    with pytest.raises(ValueError, match="saturated"):
        foe.psf_from_beads(np.minimum(slide([(12, 40, 50)]), 255))
    with pytest.raises(ValueError, match="needs the voxel size"):
        foe.psf_from_beads(slide([(12, 40, 50)]), diameter=0.1)


@pytest.mark.parametrize(("peak", "bleaching"), [(60, 0), (600, 0.5), (6, 0)])
def test_faint_beads_or_a_bleaching_background_give_a_good_psf_or_none(peak, bleaching):
    true = foe.Optics("widefield", 1.4, 520, 1.515).psf((0.25, 0.1, 0.1)).kernel
    points = np.zeros((21, 220, 220))
    points[10, 40::70, 40::70] = peak / true.max()
    fog = 30 * np.linspace(1, 1 - bleaching, 21)[:, None, None]
    image = np.random.default_rng(0).poisson(signal.fftconvolve(points, true, "same") + fog)
    if peak < 10:
        with pytest.raises(ValueError, match=r"too faint|No bead"):
            foe.psf_from_beads(image)
        return
    kernel = foe.psf_from_beads(image).kernel
    assert min(kernel.shape) > 12
    seen = cropped(true, np.array(kernel.shape) // 2)
    assert kernel.max() == pytest.approx(seen.max(), rel=0.2)
    assert np.abs(kernel - seen).sum() < 0.45


def test_the_widths_of_a_psf_at_half_of_its_height():
    z, y, x = np.ogrid[-8:9, -12:13, -12:13]
    psf = foe.PSF(np.exp(-((z / 0.55) ** 2 + (y / 2) ** 2 + (x / 3) ** 2) / 2))
    assert sampling.widths_of(psf) == pytest.approx([1.24, 2.355 * 2, 2.355 * 3], rel=0.02)
    assert sampling.sampling_note(psf).startswith("Sampled too coarsely along z: the PSF is 1.2 ")
    assert sampling.sampling_note(foe.PSF(psf.values[8])) is None


@pytest.mark.parametrize("kind", ["widefield", "confocal", "two-photon"])
def test_nyquists_steps_reach_the_highest_frequencies_that_the_optics_pass(kind):
    optics = foe.Optics(kind, 1.2, 520, 1.333, 900 if kind == "two-photon" else 488, pinhole=0.1)
    along, across = optics.nyquist
    passed = np.abs(np.fft.fftn(optics.psf((along / 2, across / 2, across / 2)).values))
    for axis in (0, 2):
        highest = np.moveaxis(passed, axis, 0).max(axis=(1, 2))
        frequencies = 4 * np.abs(np.fft.fftfreq(len(highest)))
        assert highest[frequencies > 1.1].max() < 1e-3 < highest[frequencies > 0.55].max()
