"""Which pixels a run takes, in viewers whose view, units and layers do not line up."""

import dask.array as da
import numpy as np
import pytest

import napari_foe as foe
from napari_foe.widgets.common import scope
from napari_foe.widgets.common.marks import known_pixels

from common import noisy, photograph, rms, step

STACK = step((12, 40, 48))[1]


def test_the_view_does_not_change_the_result(viewer, experts, run):
    viewer.add_image(STACK, name="cells")
    viewer.dims.order = (1, 0, 2)
    whole = run(experts)
    assert (whole.data == foe.denoise(STACK)).all()
    viewer.dims.set_current_step(1, 7)
    experts.scope.value = scope.PLANE
    side = run(experts)
    assert side.name == "cells denoised (y at 7)" and side.data.shape == (12, 1, 48)
    assert rms(side.data, whole.data[:, 7:8]) < 0.5


def test_planes_can_be_taken_as_displayed(viewer, experts, run):
    viewer.add_image(stack := np.moveaxis(STACK[:5], 0, -1).copy(), rgb=False)
    viewer.dims.order = (2, 0, 1)
    experts.targets.as_displayed.value = True
    assert (run(experts).data == foe.denoise(stack, axes=(0, 1))).all()


def test_each_part_gets_a_layer_of_its_own(viewer, experts, run):
    viewer.add_image(STACK[:4], name="cells", axis_labels=("z", "y", "x"))
    whole = run(experts)
    kept, experts.scope.value = whole.data.copy(), scope.PLANE
    for plane in (1, 2, 1):
        viewer.dims.set_current_step(0, plane)
        run(experts)
    names = {"cells", "cells denoised", "cells denoised (z at 1)", "cells denoised (z at 2)"}
    assert {layer.name for layer in viewer.layers} == names
    np.testing.assert_array_equal(whole.data, kept)


def test_the_shown_plane_beside_a_layer_in_other_units(viewer, experts, run):
    planes = noisy(100 * np.arange(20.0)[:, None, None] + np.zeros((32, 32)), 5)
    viewer.add_image(np.zeros((20, 32, 32)), scale=(1000,) * 3, units=("nm",) * 3)
    viewer.add_image(planes, units=("um",) * 3)
    viewer.dims.set_current_step(0, 5)
    experts.scope.value = scope.PLANE
    output = run(experts)
    assert output.data.mean() == pytest.approx(500, abs=2) and output.translate[0] == 5


@pytest.mark.parametrize("moved", ["labels", "image"])
def test_pixels_to_replace_go_by_their_place_in_the_world(viewer, experts, run, moved):
    image, marks = step()[1], np.zeros((64, 64), int)
    image[20:23, 10:20], marks[15:18, 3:13] = 999, 1
    viewer.add_image(image, translate=(-5, -7) if moved == "image" else (0, 0))
    labels = viewer.add_labels(marks, translate=(5, 7) if moved == "labels" else (0, 0))
    experts.targets.labels.value = labels
    assert (run(experts).data == foe.denoise(image, mask=image != 999)).all()
    exec(experts.export.python(), names := {"viewer": viewer})
    assert (names["result"] == experts.output.data).all()


def test_labels_on_any_grid_mark_the_pixels_that_napari_shows_them_on(viewer):
    random = np.random.default_rng(0)
    image = viewer.add_image(np.zeros((3, 20, 24)), scale=(2, 0.5, 0.7), translate=(1, 2, -3))
    for shape in [(9, 11), (4, 30, 9)]:
        place = {"scale": random.uniform(0.4, 2, len(shape)), "rotate": random.uniform(0, 40)}
        labels = viewer.add_labels(random.integers(0, 2, shape), **place)
        known = np.asarray(known_pixels(viewer, image, labels))
        assert 0 < known.mean() < 1
        for pixel in random.integers(0, known.shape, (150, 3)):
            at = np.rint(labels.world_to_data(image.data_to_world(pixel))).astype(int)
            inside = ((at >= 0) & (at < shape)).all()
            assert known[tuple(pixel)] == (not inside or labels.data[tuple(at)] == 0)


def look_at(viewer, centre, side):
    canvas = viewer.window._qt_viewer.canvas
    canvas.size = (300, 300)
    canvas.view.camera.rect = (centre[1] - side / 2, centre[0] - side / 2, side, side)
    canvas.on_draw(None)


def test_the_visible_region(viewer, experts, run):
    viewer.add_image(noisy(photograph(), 9))
    look_at(viewer, (100, 150), 60)
    experts.scope.value = scope.VISIBLE
    output = run(experts)
    assert 60 <= min(output.data.shape) <= max(output.data.shape) < 200
    assert output.extent.world.mean(axis=0) == pytest.approx((100, 150), abs=2)


def test_the_preview_of_a_pyramid_with_large_chunks_follows_the_view(viewer, experts, qtbot):
    def is_around(centre):
        output = experts.output
        return bool(output) and np.allclose(output.extent.world.mean(axis=0), centre, atol=3)

    finest = da.broadcast_to(da.from_array(noisy(np.zeros(4096), 9)), (4096, 4096), 4096)
    viewer.add_image([finest, finest[::8, ::8]], contrast_limits=(-30, 30))
    experts.settings.sigma.value = "9"
    look_at(viewer, (300, 3500), 60)
    experts.preview.value = True
    qtbot.waitUntil(lambda: is_around((300, 3500)), timeout=90_000)
    look_at(viewer, (900, 200), 60)
    qtbot.waitUntil(lambda: is_around((900, 200)), timeout=90_000)
    assert max(experts.output.data.shape) < 200


def test_a_layer_that_is_renamed_stays_chosen(viewer, experts):
    viewer.add_image(STACK[0], name="first")
    chosen, changes = viewer.add_image(STACK[1], name="second"), []
    experts.layer.changed.connect(changes.append)
    chosen.name = "treated"
    assert experts.layer.value is chosen and experts.layer.current_choice == "treated"
    assert not changes
    viewer.layers.remove(chosen)
    assert changes and experts.layer.value.name == "first"
