"""`Noise` and its parts: the formulas against independent ones, records, and words."""

import json
import pickle

import numpy as np
import pytest
from scipy import integrate, ndimage, stats

import napari_foe as foe
from napari_foe.image import Image
from napari_foe.noise.maps import Extent, Map
from napari_foe.noise.spectrum import Bell, Spectrum, Whitening, correlations
from napari_foe.noise.surveyed import describe_noise
from napari_foe.pipeline.plan import Plan
from napari_foe.pipeline.provenance import as_python, provenance

from common import noisy

FULL = foe.Noise(
    2, 0.5, 10, 0.3, 0.4, floor=1, curve=[(0, 1), (5, 2)], spectrum=Spectrum(0.3, 2),
    hue_spectrum=Spectrum(0.1, 0.1, 1.6, 0.2), field=[[1, 2], [3, 4]], planes=[[[1]], [[2]]],
    stuck=[0, 255], picture=[[[1, 2]]], clipped=[0, None], shared=0.2, stripes="rows", unsure=True,
)  # fmt: skip
CAMERA = foe.Noise.from_camera([[2, 2.2]], [[100, 103]], 9)


@pytest.mark.parametrize("noise", [foe.Noise(3), FULL, CAMERA])
def test_a_noise_survives_json_and_pickling(noise, tmp_path):
    again = foe.Noise(**json.loads(json.dumps(noise.record())))
    assert again == noise == pickle.loads(pickle.dumps(noise))
    assert hash(again) == hash(noise)
    foe.Settings(noise=noise).save(tmp_path / "settings.json")
    assert foe.Settings.load(tmp_path / "settings.json").noise == noise


def test_provenance_repeats_what_was_found_and_names_a_large_map():
    image = noisy(np.zeros((8, 80, 80)), np.linspace(1, 5, 8)[:, None, None])
    plan = Plan(Image.of(image), foe.Settings(model="fast", linked_axes=()))
    script = {"image": image}
    exec(as_python(json.loads(json.dumps(provenance(plan))), "image"), script)
    assert plan.noises[0].typical
    np.testing.assert_array_equal(script["result"], plan.run())

    camera = foe.Noise.from_camera(2, image[0], 9)
    record = provenance(Plan(Image.of(image[1]), foe.Settings(noise=camera)))
    assert record["noise"]["camera"]["offset"]["shape"] == [80, 80]
    with pytest.raises(ValueError, match="map for offset was too large"):
        foe.Noise(**record["noise"])


def test_a_plain_noise_is_stored_as_five_numbers():
    names = ["sigma", "gain", "level", "correlation", "colour_correlation"]
    assert foe.Noise(1, 2, 3, 0.4, 0.5).record() == dict(
        zip(names, [1, 2, 3, 0.4, 0.5], strict=True)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"field": [[1, 0]]}, "field must be finite and greater than 0"),
        ({"curve": [(3, 1), (1, 2)]}, "rising intensities"),
        ({"spectrum": 4}, "spectrum must be"),
        ({"spectrum": {"down": 0, "across": 1}}, "down must be from"),
        ({"stripes": "diagonal"}, "stripes must be one of"),
        ({"correlation": 1}, "below 1"),
    ],
)
def test_bad_parts_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        foe.Noise(1, **options)


def test_the_variance_of_a_camera():
    noise = foe.Noise.from_camera(gain=2, offset=100, variance=9)
    assert noise.variance([90, 100, 150]) == pytest.approx([9, 9, 109])


@pytest.mark.parametrize("photons", [0.5, 2, 5, 40])
def test_the_inverse_of_anscombes_transform_is_unbiased(photons):
    noise, counts = foe.Noise(sigma=3 * 10**0.5, gain=3, level=130), np.arange(200)
    chances, values = stats.poisson.pmf(counts, photons), noise.stabilise(100 + 3 * counts)
    assert (noise.restore(chances @ values) - 100) / 3 == pytest.approx(photons, rel=0.02)
    if photons >= 2:
        assert chances @ (values - chances @ values) ** 2 == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_the_stabiliser_is_the_integral_of_one_over_sigma(seed):
    random = np.random.default_rng(seed)
    curve = np.column_stack([np.sort(random.normal(0, 5, 4)), random.uniform(0.2, 3, 4)])
    noise, values = foe.Noise(1, curve=curve), random.normal(0, 8, 6)
    stabiliser = noise.stabiliser()
    paths = np.linspace(0, values, 20_000)
    expected = integrate.trapezoid(noise.variance(paths) ** -0.5, paths, axis=0)
    assert stabiliser.forward(values) == pytest.approx(expected, rel=1e-4)
    assert stabiliser.inverse(stabiliser.forward(values)) == pytest.approx(values)
    assert noise.variance(curve[:, 0]) == pytest.approx(curve[:, 1] ** 2)


def test_whitening_removes_the_correlation_and_can_be_undone():
    grain = ndimage.gaussian_filter(noisy(np.zeros((256, 256)), 1), 0.6)
    grain /= grain.std()
    correlation = np.mean(grain[1:] * grain[:-1])
    assert correlations(Bell(correlation)) == pytest.approx([correlation] * 2, abs=1e-3)
    whitening = Whitening(Bell(correlation))
    white = whitening.apply(grain)
    assert white.std() == pytest.approx(1, abs=0.07)
    assert np.mean(white[1:] * white[:-1]) == pytest.approx(0, abs=0.05)
    np.testing.assert_allclose(whitening.undo(white), grain, atol=1e-12)


def test_a_map_is_stretched_alike_for_any_block():
    values = np.random.default_rng(0).uniform(1, 2, (3, 5))
    expected = ndimage.zoom(values, 10, order=1, grid_mode=True, mode="nearest")
    window = np.s_[1:2, 7:19, 33:50]
    np.testing.assert_allclose(
        Map("", values).at(Extent(window, (4, 30, 50)))[0], expected[window[1:]]
    )


def test_plain_words():
    assert describe_noise(foe.Noise(0)) == "No noise was found."
    assert "along rows" in str(foe.Noise(1, spectrum=Spectrum(50, 0.2)))
    text = describe_noise(FULL, mended=1200)
    for part in (
        "from 2 to 8 over the field",
        "could not be told",
        "rows seem",
        "1,200 hot or dead",
    ):
        assert part in text
