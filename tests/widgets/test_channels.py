"""Several layers in one run, and how their results are stacked."""

import numpy as np
import pytest
import tifffile

import napari_foe as foe
from napari_foe.widgets.common import scope

from common import noisy, step

SIGMAS = {"a": 3, "b": 10, "c": 20}
CHANNELS = np.array([noisy(step((4, 48, 48))[0], sigma, sigma) for sigma in SIGMAS.values()])


@pytest.fixture
def channels(viewer):
    place = {"scale": (0.5, 0.1, 0.1), "units": ("um",) * 3, "axis_labels": ("z", "y", "x")}
    layers = viewer.add_image(CHANNELS, channel_axis=0, name=list(SIGMAS), **place)
    viewer.layers.select_all()
    return layers


def seen(viewer):
    """Return the names of the layers that add to the picture, from the bottom up."""
    names = []
    for layer in (layer for layer in viewer.layers if layer.visible):
        names = [*names, layer.name] if layer.blending == "additive" else [layer.name]
    return names


def test_from_a_composite_to_a_calibrated_file(viewer, channels, experts, press, finish, tmp_path):
    press(experts, "Run")
    finish(experts)
    assert seen(viewer) == ["a denoised", "b denoised", "c denoised"]
    assert viewer.layers.selection == set(channels)
    press(experts, "Save…", tmp_path / "result")
    finish(experts)
    with tifffile.TiffFile(tmp_path / "result.ome.tif") as file:
        saved, axes, xml = file.asarray(), file.series[0].axes, file.ome_metadata
    assert 'PhysicalSizeZ="0.5"' in xml and 'PhysicalSizeX="0.1"' in xml
    for channel, pixels in zip(CHANNELS, np.moveaxis(saved, axes.index("C"), 0), strict=True):
        assert (pixels == foe.denoise(channel)).all()
    for names in (["a", "b", "c"], ["a denoised", "b denoised", "c denoised"]):
        press(experts, "Before / after")
        assert seen(viewer) == names


def test_one_channel_hides_no_other(viewer, channels, experts, run):
    experts.layer.value = channels[0]
    run(experts)
    assert seen(viewer) == ["a denoised", "b", "c"] and experts.layer.value is channels[0]
    experts.layer.value = channels[1]
    result = run(experts)
    assert seen(viewer) == ["a denoised", "b denoised", "c"]
    viewer.layers.remove(result)
    assert seen(viewer) == ["a denoised", "b", "c"]


def test_one_plane_stands_in_for_its_source_only_there(viewer, channels, experts, run):
    experts.layer.value, experts.scope.value = channels[1], scope.PLANE
    viewer.dims.set_current_step(0, 2)
    run(experts)
    assert not channels[1].visible
    viewer.dims.set_current_step(0, 3)
    assert channels[1].visible


def test_a_result_is_not_put_under_an_opaque_layer(viewer, experts, run):
    source, _ = viewer.add_image(CHANNELS[1, 0], name="a"), viewer.add_image(CHANNELS[2, 0])
    viewer.layers.selection.active = source
    run(experts)
    assert seen(viewer) == ["a denoised"]


def test_the_noise_line_follows_the_selected_layer(viewer, channels, experts, run):
    run(experts)
    for name, sigma in SIGMAS.items():
        viewer.layers.selection.active = viewer.layers[f"{name} denoised"]
        assert f"found in {name}: σ = " in experts.findings.line.value
        assert float(experts.settings.sigma.native.placeholderText().split()[0]) == pytest.approx(
            sigma, rel=0.15
        )


def test_frozen_noise_goes_to_each_channel_of_another_image(viewer, channels, experts, run, finish):
    run(experts)
    found = [foe.estimate_noise(channel, freeze=True) for channel in CHANNELS]
    experts.findings.freeze.value = True
    finish(experts)
    assert experts.findings.freeze.value
    viewer.layers.selection = viewer.add_image(2 * CHANNELS, channel_axis=0)
    run(experts)
    for outcome, channel, noise in zip(experts.results.outcomes, CHANNELS, found, strict=True):
        assert (outcome.layer.data == foe.denoise(2 * channel, noise=noise)).all()
        assert outcome.record["noise_source"] == "given"
    experts.findings.freeze.value = False
    assert experts.settings.read().noise is None
