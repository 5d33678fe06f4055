"""A microscope's own file in the window, and napari's own saving after a run."""

import numpy as np
import pytest
import tifffile
from npe2 import PluginManifest

import napari_foe as foe
from napari_foe.io.optics import optics_in

from common import step


def test_from_an_nd2_to_a_saved_deconvolution_with_no_typing(
    viewer, dock, run, press, finish, data, tmp_path
):
    widget = dock("Fields of Experts deconvolution")
    [layer] = viewer.open(data / "vendor/arcadia_zstack.nd2", plugin="napari-foe")
    assert layer.contrast_limits == [(plane := np.asarray(layer.data[5])).min(), plane.max()]
    finish(widget)
    output = run(widget)
    optics = output.metadata["napari_foe"]["psf"][0]["origin"]["optics"]
    assert (optics["kind"], optics["excitation"], optics["wavelength"]) == (
        "spinning-disk",
        488,
        512,
    )
    press(widget, "Save…", tmp_path / "out.ome.tif")
    finish(widget)
    saved = foe.open_image(tmp_path / "out.ome.tif")
    assert saved.spacing == pytest.approx((6, 0.323, 0.323), rel=0.01) == layer.scale.tolist()
    output.save(str(tmp_path / "layer.zarr"), plugin="napari-foe")
    for each in (saved, foe.open_image(tmp_path / "layer.zarr")):
        assert optics_in(each) == [{"wavelength": 512, "excitation": 488}]


@pytest.mark.parametrize("plugin", ["napari-foe", "napari"])
def test_saved_results_keep_their_channels_wavelengths(
    viewer, experts, press, finish, tmp_path, plugin, npe2pm
):
    npe2pm.register(PluginManifest.from_distribution("napari"))
    metadata = {"axes": "CYX", "Channel": [{"Name": "a"}, {"Name": "b", "EmissionWavelength": 600}]}
    tifffile.imwrite(tmp_path / "in.ome.tif", step((2, 40, 40))[1].astype("u1"), metadata=metadata)
    viewer.layers.selection = viewer.open(tmp_path / "in.ome.tif", plugin=plugin)
    experts.run()
    finish(experts)
    press(experts, "Save…", tmp_path / "out.ome.tif")
    finish(experts)
    assert optics_in(foe.open_image(tmp_path / "out.ome.tif")) == [{}, {"wavelength": 600}]


@pytest.mark.parametrize("plugin", ["napari-foe", "napari"])
def test_a_fiji_stack_without_a_z_step_is_asked_for_one(
    viewer, dock, finish, tmp_path, plugin, npe2pm
):
    npe2pm.register(PluginManifest.from_distribution("napari"))
    stack, metadata = step((5, 40, 40))[1].astype("u1"), {"axes": "ZYX", "unit": "um"}
    tifffile.imwrite(tmp_path / "in.tif", stack, imagej=True, resolution=(8, 8), metadata=metadata)
    widget = dock("Fields of Experts deconvolution")
    layers = viewer.open(tmp_path / "in.tif", plugin=plugin)
    finish(widget)
    with pytest.raises(ValueError, match="how large its voxels are"):
        widget.psf.sources(layers)[0]()


def test_each_channel_of_each_scene_is_a_layer_with_its_own_optics(viewer, dock, run, finish, data):
    pytest.importorskip("pylibCZIrw", reason="pylibCZIrw has no wheel for this Python")
    widget = dock("Fields of Experts deconvolution")
    layers = viewer.open(data / "vendor/ndevio_3T-4C-3Z-2pos.czi", plugin="napari-foe")
    assert (
        len(layers) == 8
        and layers[6].name.endswith("P1 AF488")
        and layers[6].axis_labels == tuple("tzyx")
    )
    layers[6].name = "renamed"
    viewer.layers.selection.active = layers[6]
    widget.scope.value = "Current plane"
    finish(widget)
    assert run(widget).metadata["napari_foe"]["psf"][0]["origin"]["optics"]["wavelength"] == 517


def test_a_run_changes_nothing_for_other_layers_and_its_result_keeps_its_scale(
    viewer, experts, finish, tmp_path, npe2pm
):
    npe2pm.register(PluginManifest.from_distribution("napari"))
    source = viewer.add_image(step()[1])
    experts.results.changed.connect(
        lambda: experts.results.outcomes and setattr(source, "scale", (0.5, 0.5))
    )
    experts.run()
    output = finish(experts)
    assert output.scale.tolist() == [0.5, 0.5]
    tifffile.imwrite(old := str(tmp_path / "old.tif"), np.zeros((4, 4)))
    assert (
        source.save(old, plugin="napari") == [old] and (tifffile.imread(old) == source.data).all()
    )
    output.save(str(tmp_path / "result.tif"))
    assert foe.open_image(tmp_path / "result.tif").spacing == (0.5, 0.5)
