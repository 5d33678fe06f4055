"""Several layers in one run, and how their results are stacked."""

import numpy as np
import pytest
import tifffile
import xarray
from napari.components import ViewerModel
from npe2 import PluginManifest

import napari_foe as foe
from napari_foe.pipeline.methods_text import methods_text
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


def test_from_a_composite_to_a_calibrated_file(
    viewer, channels, experts, press, finish, tmp_path, errors
):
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
    press(experts, "Save…", tmp_path / "result")
    assert "result.ome.tif exists" in errors.pop()
    for names in (["a", "b", "c"], ["a denoised", "b denoised", "c denoised"]):
        press(experts, "Before / after")
        assert seen(viewer) == names
    for name, sigma in SIGMAS.items():
        viewer.layers.selection.active = viewer.layers[f"{name} denoised"]
        assert f"Found in {name}: " in experts.findings.line.value
        assert float(experts.settings.sigma.native.placeholderText().split()[0]) == pytest.approx(
            sigma, rel=0.15
        )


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
        assert 'estimated on "a, b, c", and frozen' in methods_text([outcome.record])
    experts.findings.freeze.value = False
    assert experts.settings.read().noise is None


@pytest.fixture
def hyperstack(tmp_path, npe2pm):
    """An ImageJ file whose channels have the same noise, so that only the file can name them."""
    npe2pm.register(PluginManifest.from_distribution("napari"))
    stack = noisy(np.broadcast_to(step((48, 48))[0], (4, 3, 48, 48)), 10).astype("f4")
    sizes = {"resolution": (10, 10), "metadata": {"axes": "ZCYX", "spacing": 0.3, "unit": "um"}}
    tifffile.imwrite(path := tmp_path / "cells.tif", stack, imagej=True, **sizes)
    return str(path), stack


def test_axes_and_sizes_that_naparis_reader_drops_come_from_the_file(
    viewer, experts, run, press, finish, hyperstack, tmp_path
):
    path, stack = hyperstack
    [layer] = viewer.open(path, plugin="napari")
    assert (run(experts).scale == layer.scale).all()
    assert "linked along z" in experts.findings.line.value
    press(experts, "Save…", tmp_path / "result")
    finish(experts)
    with tifffile.TiffFile(tmp_path / "result.ome.tif") as file:
        saved, axes, xml = file.asarray(), file.series[0].axes, file.ome_metadata
    assert 'PhysicalSizeZ="0.3"' in xml and 'PhysicalSizeX="0.1"' in xml
    saved = saved.transpose([axes.index(axis) for axis in "ZCYX"])
    named = xarray.DataArray(stack, dims=tuple("zcyx"))
    np.testing.assert_allclose(saved, foe.denoise(named), atol=0.05)


def test_the_layer_and_the_controls_go_before_the_file(hyperstack):
    viewer = ViewerModel()
    [layer] = viewer.open(hyperstack[0], plugin="napari")

    def described(**choices):
        return scope.select(viewer, layer, scope.WHOLE, **choices).described()

    assert (described().axes, described().spacing) == ("ZCYX", (0.3, 1, 0.1, 0.1))
    assert described(channel_axis=None).axes == "ZQYX"
    assert described(channel_axis=0).axes == "CQYX"
    layer.scale, layer.axis_labels = (2, 1, 5, 5), ("t", "-3", "y", "x")
    assert (described().axes, described().spacing) == ("TCYX", (2, 1, 5, 5))
    layer.data = layer.data[:2]
    assert described().axes == "TQYX"
    layer, *_ = viewer.open(hyperstack[0], plugin="napari", channel_axis=1)
    assert (described().axes, described().spacing) == ("ZYX", (0.3, 0.1, 0.1))


def test_the_last_axis_can_be_chosen_as_the_channels():
    layer = ViewerModel().add_image(np.zeros((40, 40, 5)))
    assert scope.image_of(layer, 2).axes == "YXC"
