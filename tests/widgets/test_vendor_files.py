"""A microscope's own file in the window, and napari's own saving after a run."""

import numpy as np
import pytest
import tifffile
from npe2 import PluginManifest

import napari_foe as foe

from common import step


def test_from_an_nd2_to_a_saved_deconvolution_with_no_typing(
    viewer, dock, run, press, finish, data, tmp_path
):
    widget = dock("Fields of Experts deconvolution")
    [layer] = viewer.open(data / "vendor/arcadia_zstack.nd2", plugin="napari-foe")
    assert layer.contrast_limits == [(plane := np.asarray(layer.data[5])).min(), plane.max()]
    finish(widget)
    output = run(widget)
    assert output.metadata["napari_foe"]["psf"][0]["origin"]["optics"]["wavelength"] == 512
    press(widget, "Save…", tmp_path / "out.ome.tif")
    finish(widget)
    saved = foe.open_image(tmp_path / "out.ome.tif")
    assert saved.spacing == pytest.approx((6, 0.323, 0.323), rel=0.01) == layer.scale.tolist()


def test_each_channel_of_each_scene_is_a_layer_with_its_own_optics(viewer, dock, run, finish, data):
    widget = dock("Fields of Experts deconvolution")
    layers = viewer.open(data / "vendor/ndevio_3T-4C-3Z-2pos.czi", plugin="napari-foe")
    assert (
        len(layers) == 8
        and layers[6].name.endswith("P1 AF488")
        and layers[6].axis_labels == tuple("tzyx")
    )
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
